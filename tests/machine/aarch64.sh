#!/bin/sh
# PID 1 of a root whose packages are unpacked but not configured. It reports each scene.
export PATH=/usr/sbin:/usr/bin:/sbin:/bin KERNELHOST=/usr/bin/kernelhost KERNELHOST_WAIT=600
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs devtmpfs /dev
mkdir /dev/pts /dev/shm
mount -t devpts devpts /dev/pts
mount -t tmpfs tmpfs /dev/shm
mount -t cgroup2 -o nsdelegate cgroup2 /sys/fs/cgroup
ln -s /proc/self/fd /dev/fd
insmod /lib/modules/*/kernel/fs/overlayfs/overlay.ko
ip link set lo up
echo root:x:0:0::/root:/bin/sh >/etc/passwd
echo root:x:0: >/etc/group
ln -s blas/libblas.so.3 lapack/liblapack.so.3 /usr/lib/aarch64-linux-gnu
ldconfig

scene() {
    name=$1
    shift
    "$@" >/tmp/output 2>&1
    { echo "@@ $name $?"; cat /tmp/output; } >/dev/ttyS0
}

cd /checkout
scene machine uname -m
scene check kernelhost check --probe --json
scene unit test_jail
python3 -c 'import ipykernel.ipkernel' # so that each jail need not compile it
scene system python3 -m pytest -q --timeout=900 --tb=short \
    tests/system/jail/test_jail.py tests/system/jail/test_quotas.py
echo b >/proc/sysrq-trigger
