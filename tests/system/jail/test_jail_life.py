"""What depends on how a jail was started or ended, and so cannot share a session."""

import os
import select
import signal
import subprocess
from pathlib import Path

import pytest
from support import jailed
from support.kernel import Kernel
from support.processes import cgroups_holding
from support.user import wait_until

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make the test's mounts")


class MountNamespace:
    """Where the test can mount things without changing the machine's own table."""

    def __init__(self, user):
        self.user = user
        user.identity = {}  # nsenter needs root, and changes user itself
        script = "mount --make-rshared / && echo && read line"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        holder = user.spawn(["unshare", "-m", "sh", "-c", script], **pipes)
        holder.stdout.readline()
        self.enter = ["nsenter", "-m", "-t", str(holder.pid)]
        self.as_user = [*self.enter, f"-S{user.uid}", f"-G{user.uid}", f"--wdns={user.work}"]

    def mount_tmpfs(self, path):
        self.user.mkdir(path)
        subprocess.run([*self.enter, "mount", "-t", "tmpfs", "none", path], check=True)
        subprocess.run([*self.as_user, "touch", path / "file"], check=True)

    def kernel(self, *options, prefix=()):
        argv = [*self.as_user, *prefix, self.user.program, "kernel", *options]
        return Kernel(self.user, argv=argv)


@needs_root
def test_mounts_beneath_a_dataset_are_read_only_and_later_ones_stay_out(user):
    dataset, host = user.mkdir(user.folder / "dataset"), MountNamespace(user)
    host.mount_tmpfs(dataset / "early")
    jail = jailed.in_kernel(host.kernel("--dataset", f"set={dataset}"))
    host.mount_tmpfs(dataset / "late")
    assert jail.names("/data/set/early") == ["file"]
    assert jail.write("/data/set/early/file") == jail.write("/data/set/early/new") == "EROFS"
    assert jail.names("/data/set/late") == []


@needs_root
def test_a_socket_that_can_be_neither_closed_nor_covered_stops_the_jail_from_starting(user):
    dataset, host = user.mkdir(user.folder / "dataset"), MountNamespace(user)
    host.mount_tmpfs(dataset / "mounted")
    os.mkfifo(dataset / "queue")
    old_linux = jailed.refusing("landlock_create_ruleset")
    cell = host.kernel("--dataset", f"set={dataset}", prefix=old_linux).run("1")
    assert 'dataset "set": queue in it is a socket or a FIFO' in cell.error["evalue"]


@needs_root
@pytest.mark.parametrize("times", ["noatime", "strictatime,nodiratime"])
def test_a_jail_starts_however_proc_keeps_access_times(user, times):
    host = MountNamespace(user)
    subprocess.run([*host.enter, "mount", "-o", f"remount,bind,{times}", "/proc"], check=True)
    check = user.spawn([*host.as_user, user.program, "check"], stdout=subprocess.PIPE, text=True)
    assert check.wait() == 0, check.stdout.read()


def test_files_made_in_a_private_folder_belong_to_its_owner(user):
    user.work.chmod(0o700)
    user.write(user.work / "mine", "old").chmod(0o600)
    jail = jailed.in_kernel(Kernel(user))
    assert jail.write("mine", "new") == jail.write("made") == "ok"
    assert (user.work / "mine").read_text() == "new"
    assert (user.work / "made").stat().st_uid == user.uid


def jail_cgroups(pid):
    found = [path for path in cgroups_holding(pid) if path.name.startswith("kernelhost-jail-")]
    assert all(path.exists() for path in found)
    return found


@pytest.mark.parametrize("victims", ["command", "all"])
def test_nothing_outlives_a_sigkill_and_the_next_start_sweeps_up(user, victims):
    kernel = Kernel(user)
    jail = jailed.in_kernel(kernel)
    jail.shell("setsid sh -c 'sleep 900 &' > /dev/null 2>&1")
    inside = jailed.processes_in(jail.namespaces()[2])
    cgroups = jail_cgroups(inside[1])
    keeper = int(jailed.status_of(inside[1])["PPid"][0])
    family = map(int, Path(f"/proc/{keeper}/task/{keeper}/children").read_text().split())
    ours = [kernel.process.pid, keeper, *(pid for pid in family if pid != inside[1])]
    pidfds = [os.pidfd_open(pid) for pid in inside.values()]
    assert len(pidfds) >= 3

    # Stopped first, so that none can tidy up after another.
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in ours[:1] if victims == "command" else ours[::-1]:
            os.kill(pid, number)
    for pidfd in pidfds:
        assert select.select([pidfd], [], [], 30)[0]
        os.close(pidfd)
    assert user.run("check").returncode == 0
    wait_until(lambda: not any(path.exists() for path in cgroups))
