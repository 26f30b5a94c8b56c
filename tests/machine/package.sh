#!/bin/bash
# Runs once in the virtual machine, and reports each scene's status and output on the second port.
API=http://127.0.0.1:8888

scene() {
    local output
    output=$("${@:2}" 2>&1)
    printf '@@ %s %d\n%s\n' "$1" $? "$output" >/dev/ttyS1
}

analyst() {
    setpriv --reuid analyst --regid analyst --init-groups env -C /home/analyst/work \
        HOME=/home/analyst XDG_RUNTIME_DIR=/run/user/1000 "$@"
}

execute() {
    curl -sS --retry 100 --retry-delay 1 --retry-connrefused -o /tmp/reply \
        "$API/healthz" 2>/dev/null
    curl -sS -H "Authorization: token $(cat /var/lib/kernelhost/token)" \
        --json "{\"code\": \"$1\"}" "$API/v1/sessions/one/execute"
}

owners() {
    ps -o user:20= -p "$(ss -Hltnp 'sport = 8888' | sed 's/.*pid=\([0-9]*\).*/\1/')"
}

upgrade() {
    local before
    before=$(systemctl show --value -p MainPID kernelhost)
    dpkg -i /kernelhost.deb && [ "$before" != "$(systemctl show --value -p MainPID kernelhost)" ]
}

systemctl start user@1000
scene check analyst kernelhost check --json
scene specs analyst python3 -m jupyter_client.kernelspecapp list --json
scene run analyst kernelhost run -q limits.ipynb -o - --memory 200M --pids 20 --allow-errors

scene disabled systemctl is-enabled kernelhost
install -D /usr/share/doc/kernelhost/examples/config.json /etc/kernelhost/config.json
scene start systemctl enable --now kernelhost
scene first execute 'x = 41'
scene owners owners
scene cgroups sh -c 'cat /sys/fs/cgroup/system.slice/kernelhost-sessions.service/*/memory.max'
scene restart systemctl restart kernelhost
scene restarted execute 'x + 1'
scene upgrade upgrade
scene upgraded execute 'x + 2'
scene remove dpkg --remove kernelhost
scene leftovers sh -c 'timeout 60 sh -c "while pgrep -u kernelhost; do sleep 1; done" >/dev/null'
scene journal journalctl -o cat -u kernelhost -u kernelhost-sessions
systemctl reboot --force
