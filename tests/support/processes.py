"""The processes, cgroups, mounts and descriptors that a server has on the machine."""

import contextlib
import os
import re
from pathlib import Path

import psutil

from support.user import wait_until

GONE = (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError)


def is_running(process):
    with contextlib.suppress(*GONE):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def children(process, name=None):
    """Oldest first. It asks Linux, since psutil would read every process on the machine."""
    found = []
    with contextlib.suppress(*GONE):
        for pid in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
            with contextlib.suppress(*GONE):
                child = psutil.Process(int(pid))
                if name in (None, child.name()) and is_running(child):
                    found.append(child)
    return found


def descendants(process):
    return [each for child in children(process) for each in (child, *descendants(child))]


def gateway_of(server):
    return psutil.Process(server.process.pid)


def warden_of(server):
    return children(gateway_of(server), "kh-warden")[0]


def launcher_of(server):
    return wait_until(lambda: children(warden_of(server), "kh-launcher"))[0]


def supervisors_of(launcher):
    """Oldest first."""
    spawners = children(launcher, "kh-spawner")
    return [each for spawner in spawners for each in children(spawner, "kh-supervisor")]


def supervisor_of(keeper):
    """The spawner's child that a keeper holds a pidfd of, once its first jail has started."""

    def held():
        for entry in Path(f"/proc/{keeper.pid}/fdinfo").iterdir():
            with contextlib.suppress(*GONE):
                found = re.search(r"^Pid:\s+(\d+)", entry.read_text(), re.M)
                if found and (process := psutil.Process(int(found[1]))).name() == "kh-supervisor":
                    return process

    return wait_until(held)


def template_of(launcher):
    """The launcher's one child that is no process of kernelhost's own, named or about to be."""

    def others():
        with contextlib.suppress(*GONE):
            return [
                each for each in children(launcher) if not each.name().startswith(("kh-", "exe"))
            ]

    (template,) = wait_until(others)
    return template


def cgroups_holding(pid):
    """Where a process's cgroups are, if each hierarchy is mounted in its usual place."""
    rows = (line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines())
    return [Path("/sys/fs/cgroup", controllers, path.lstrip("/")) for _, controllers, path in rows]


def cgroups_of(keeper):
    """Those that a keeper has made beneath the tests' own."""
    pattern = f"kernelhost-jail-{keeper.pid}-*"
    return [path for parent in cgroups_holding(os.getpid()) for path in parent.glob(pattern)]


def network_of(process):
    return os.readlink(f"/proc/{process.pid}/ns/net")


def sockets_of(process):
    found = set()
    for link in Path(f"/proc/{process.pid}/fd").iterdir():
        with contextlib.suppress(*GONE):
            found.add(os.readlink(link))
    return {each for each in found if each.startswith("socket:")}


def suspend(process):
    process.suspend()
    wait_until(lambda: process.status() == psutil.STATUS_STOPPED)


def resume(process):
    with contextlib.suppress(*GONE):
        process.resume()


def private_memory(process):
    info = process.memory_info()
    return info.rss - info.shared


class Family:
    """One session's processes. It is the newest session of the server, which must have answered."""

    def __init__(self, server, supervisor=None):
        self.gateway, self.launcher = gateway_of(server), launcher_of(server)
        wait_until(lambda: not children(self.launcher, "kh-launcher"))  # a keeper yet to be named
        self.keeper = wait_until(lambda: children(self.launcher, "kh-keeper"))[-1]
        self.supervisor = supervisor or supervisor_of(self.keeper)
        self.members = [self.keeper, self.supervisor]

    @property
    def init(self):
        return wait_until(lambda: children(self.keeper, "init"))[0]

    @property
    def engine(self):
        init = self.init
        return wait_until(lambda: children(init))[-1]

    @property
    def bridge(self):
        init = self.init
        return wait_until(lambda: children(init, "bridge"))[0]

    @property
    def kernel(self):
        bridge = self.bridge
        return wait_until(lambda: children(bridge))[0]

    @property
    def template(self):
        return template_of(self.launcher)

    @property
    def spare(self):
        """The template's fork that waits for the next session. The last may still be in a jail."""
        template = self.template

        def unused():
            with contextlib.suppress(*GONE, PermissionError):
                return [e for e in children(template) if network_of(e) == network_of(template)]

        return wait_until(unused)[0]

    def kill(self, role):
        victim = getattr(self, role)
        self.members += descendants(self.keeper)
        victim.kill()
        wait_until(lambda: not is_running(victim))

    def wait_until_gone(self):
        wait_until(lambda: not any(map(is_running, self.members)))
