#!/bin/sh
# PID 1 of the virtual machine. It runs each scene and reports it on the second serial port.
export PATH=/usr/bin
cgroups=/sys/fs/cgroup
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mount -t cgroup2 -o nsdelegate cgroup2 $cgroups
insmod /overlay.ko*
ip link set lo up

scene() {
    name=$1
    shift
    "$@" > /tmp/output 2>&1
    { echo "@@ $name $?"; cat /tmp/output; } > /dev/ttyS1
}

# Runs a command as the ordinary user, as the only process that it brings to that cgroup.
as_user_in() {
    sh -c 'echo 0 > "$0/cgroup.procs" && exec setpriv --reuid 1000 --regid 1000 --clear-groups "$@"' "$@"
}

delegate() {
    mkdir "$1" && chown 1000 "$1" "$1/cgroup.procs" "$1/cgroup.subtree_control"
}

# Waits up to a minute for a command to succeed.
eventually() {
    for try in $(seq 120); do
        "$@" > /dev/null && return
        sleep 0.5
    done
    return 1
}

# Fails if a cgroup or a controller goes away meanwhile, so nothing else may be at work.
list_jails() {
    find $cgroups -name 'kernelhost-jail-*'
}

scene root-check kernelhost check --probe --json
scene root-jails test_jail

mkdir /tmp/idle
echo '{"display_name": "", "argv": ["sh", "-c", "touch up; sleep 900"]}' > /tmp/idle/kernel.json
echo '{"transport": "ipc", "ip": "/tmp/idle/port", "key": "key", "shell_port": 1, "iopub_port": 2,
    "stdin_port": 3, "control_port": 4, "hb_port": 5}' > /tmp/connection.json
kernelhost kernel --kernel /tmp/idle --workspace /var/tmp -f /tmp/connection.json &
eventually test -e /var/tmp/up
scene living list_jails
kill $! && wait $!

delegate $cgroups/alone
scene delegated-check as_user_in $cgroups/alone kernelhost check --probe --json
delegate $cgroups/alone-again
scene delegated-jails as_user_in $cgroups/alone-again test_jail

delegate $cgroups/user
delegate $cgroups/user/shared
delegate $cgroups/user/named
echo +cpu +memory +pids > $cgroups/user/cgroup.subtree_control
sleep 900 &
neighbour=$!
echo $neighbour > $cgroups/user/shared/cgroup.procs
scene shared-check as_user_in $cgroups/user/shared kernelhost check --json
scene neighbour cat /proc/$neighbour/cgroup
scene named-check as_user_in $cgroups/user/shared kernelhost check --json --cgroup $cgroups/user/named

# A desktop: the user's systemd runs, and kernelhost starts in a cgroup that it shares.
export XDG_RUNTIME_DIR=/run/user/1000 HOME=/run/user/1000
mkdir -p /run/systemd/system $XDG_RUNTIME_DIR
chown 1000 $XDG_RUNTIME_DIR
manager=$cgroups/user/user@1000.service
delegate $manager
as_user_in $manager /lib/systemd/systemd --user &
eventually as_user_in $cgroups/user/shared busctl --user --no-pager status org.freedesktop.systemd1
scene scope-check as_user_in $cgroups/user/shared kernelhost check --json

# systemd removes the scope and its controllers in its own time.
echo 1 > $manager/cgroup.freeze
eventually grep 'frozen 1' $manager/cgroup.events
scene leftovers list_jails
reboot -f
