"""Debian's own Linux in a virtual machine."""

import re
import socket
import subprocess
import time

from support.user import CHECKOUT, PROGRAM

BUILD = PROGRAM.parent
OPTIONS = "root=/dev/nvme0n1 rw rootwait quiet panic=-1 mitigations=off"
SHELL_PORT = 2222

# Each emulator with a console and a port for the report, and Linux's name for that console.
X86_64 = "qemu-system-x86_64 -serial stdio -serial chardev:report", "ttyS0"
AARCH64 = (
    "qemu-system-aarch64 -M virt -cpu cortex-a57 -serial stdio -device pci-serial,chardev=report",
    "ttyAMA0",
)


def prepare(folder, disk_size, devices, options, kind=X86_64):
    """Makes a disk of folder/root, and returns the command that boots from it in that folder."""
    disk = ["/sbin/mke2fs", "-qt", "ext4", "-d", "root", "disk", disk_size]
    subprocess.run(disk, cwd=folder, check=True)
    emulator, console = kind
    kernel = next(folder.glob("root/boot/vmlinuz-*"), BUILD / "linux/vmlinuz")
    machine = f"""
        {emulator} -nodefaults -display none -no-reboot -kernel {kernel} {devices}
        -chardev file,id=report,path=report
        -drive file=disk,format=raw,if=none,id=disk,cache=unsafe -device nvme,drive=disk,serial=0
    """
    return [*machine.split(), "-append", f"{OPTIONS} console={console} {options}"]


def boot(folder, disk_size, megabytes, options, kind=X86_64):
    """Returns the exit status and output of each scene that the machine reports."""
    argv = prepare(folder, disk_size, f"-m {megabytes}", options, kind)
    subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, check=True)
    parts = re.split(r"^@@ (\S+) (\d+)\n", (folder / "report").read_text(), flags=re.M)[1:]
    return {parts[i]: (int(parts[i + 1]), parts[i + 2]) for i in range(0, len(parts), 3)}


def output(scenes, name):
    """The output of a scene that must have succeeded."""
    status, text = scenes[name]
    assert status == 0, text
    return text


def eventually(condition):
    """Slowly, since the emulated processor has better things to do."""
    for _ in range(200):
        try:
            if found := condition():
                return found
        except (OSError, ValueError):  # a forwarded port hangs up until something listens
            pass
        time.sleep(3)
    raise AssertionError("gave up waiting")


class Node:
    """
    A machine with systemd and container engines, which takes commands until the user's context
    ends. Its ports are fixed and open to anyone, so it insists on a network that is loopback alone.
    """

    def __init__(self, user, files, ports):
        assert socket.if_nameindex() == [(1, "lo")], "run this under `unshare --net`"
        root = user.folder / "root"
        subprocess.run(["cp", "-a", BUILD / "roots/node", root], check=True)
        subprocess.run(
            ["cp", "-rL", CHECKOUT / "tests/machine/node", *files, root / "opt"], check=True
        )
        forwards = "".join(f",hostfwd=tcp:127.0.0.1:{n}-:{n}" for n in [SHELL_PORT, *ports])
        devices = f"-m 4G -smp 2 -nic user,model=virtio-net-pci{forwards}"
        argv = prepare(user.folder, "8G", devices, "init=/opt/node/init")
        machine = user.spawn(argv, cwd=user.folder, stdin=subprocess.DEVNULL)
        eventually(lambda: machine.poll() is not None or self.attempt("true", 10)[0] == 0)
        assert machine.poll() is None, "the machine stopped as it booted"

    def attempt(self, command, seconds=900):
        """The exit status and the output of a shell command."""
        with socket.create_connection(("127.0.0.1", SHELL_PORT), seconds) as shell:
            shell.sendall(f"({command}\n) </dev/null; echo @$?; exit\n".encode())
            text, _, status = shell.makefile().read().rpartition("@")
        return int(status), text

    def run(self, command):
        status, text = self.attempt(command)
        assert status == 0, text
        return text
