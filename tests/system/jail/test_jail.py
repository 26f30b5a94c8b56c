"""The jail's walls, seen from a cell. Each probe is first shown to get through without a jail."""

import functools
import os
import platform
import shutil
import socket
import tempfile
import termios
import uuid
from pathlib import Path

import pytest
from support import jailed
from support.kernel import Kernel
from support.server import Server
from support.user import ORDINARY_UID, PYTHON, User, wait_until

DATA = "/data/set"
STOPPED = ("EPERM", "ENOSYS")
OTHER_GROUP = 61235
x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="probes an ABI of x86-64")


class Site:
    """Canaries of one user's, and sessions that were started within reach of them."""

    def __init__(self, engine, user):
        self.engine, self.user = engine, user
        self.secret = user.write(user.folder / "secret", "canary")
        self.dataset = user.mkdir(user.folder / "dataset")
        user.write(self.dataset / "table", "1,2")
        self.listener = self.listen(str(self.dataset / "socket"))
        os.mkfifo(self.dataset / "fifo")
        user.callback(os.close, os.open(self.dataset / "fifo", os.O_RDWR))
        user.own(self.dataset)

        self.variable = uuid.uuid4().hex
        user.callback(os.close, leak := os.open(user.folder, os.O_RDONLY))
        self.inheritance = {"pass_fds": [leak]}
        if os.geteuid() == 0:
            self.inheritance["extra_groups"] = [OTHER_GROUP]
        self.popen = {"env": {"CANARY": self.variable}, **self.inheritance}
        self.bare = jailed.unjailed(user, **self.popen)
        self.server = None
        self.jail = self.start()

    def listen(self, address):
        family = socket.AF_INET if isinstance(address, tuple) else socket.AF_UNIX
        return self.user.enter_context(socket.create_server(address, family=family))

    def start(self):
        options = ["--dataset", f"set={self.dataset}", "--disk", "64M"]
        if self.engine == "bridge":
            spec = self.user.mkdir(self.user.folder / "spec")
            self.user.write(spec / "kernel.json", IPYKERNEL)
            options += ["--kernel", spec]
        if self.engine != "forked":
            return jailed.in_kernel(Kernel(self.user, *options, **self.popen))
        if not self.server:
            self.user.start = functools.partial(self.user.start, **self.inheritance)
            self.server = Server(self.user, *options, "--preload", "csv", env=self.popen["env"])
        jail = jailed.on_server(self.server, uuid.uuid4().hex)
        assert jail.read("/proc/1/cmdline").endswith("forked\0"), self.server.log
        return jail

    def processes(self, jail=None):
        return jailed.processes_in((jail or self.jail).namespaces()[2])


IPYKERNEL = f"""{{"display_name": "bridged", "language": "python",
    "argv": ["{PYTHON}", "-m", "ipykernel_launcher", "-f", "{{connection_file}}"]}}"""


@pytest.fixture(
    scope="module",
    params=[
        (engine, who) for engine in ("bridge", "cold", "forked") for who in ("root", "ordinary")
    ],
    ids="-".join,
)
def site(request):
    engine, who = request.param
    if who == "root" and os.geteuid() != 0:
        pytest.skip("the tests are not running as root")
    folder = Path(tempfile.mkdtemp(prefix="kh-")).resolve()
    folder.chmod(0o755)
    with User(0 if who == "root" else ORDINARY_UID, folder) as user:
        yield Site(engine, user)
    shutil.rmtree(folder)


def assert_calls_are_stopped(site, *calls):
    """A call that this machine refuses by itself proves nothing, so most must not be of those."""
    bare, inside = site.bare.system_calls(calls), site.jail.system_calls(calls)
    assert [(call, said) for call, said in zip(calls, inside) if said not in STOPPED] == []
    assert sum(said not in STOPPED for said in bare) > len(calls) / 2, bare


def test_a_session_has_seven_namespaces_of_its_own(site):
    assert not set(site.jail.namespaces()) & set(site.bare.namespaces())
    assert site.jail.shell("uname -n") == "kernelhost\n"
    assert all(line.endswith(":/") for line in site.jail.read("/proc/self/cgroup").splitlines())


def test_no_descriptor_of_the_hosts_reaches_a_cell(site):
    assert str(site.user.folder) in site.bare.descriptors()
    on_disk = {each for each in site.jail.descriptors() if each.startswith("/")}
    allowed = ("/dev/null", "/memfd:", "/tmp/", "/var/tmp/ipython/", "/home/user/")
    assert [each for each in on_disk if not each.startswith(allowed)] == []
    assert not any(each.startswith(str(site.user.folder)) for each in on_disk)
    assert not any("landlock" in each or "terms" in each for each in site.jail.descriptors())


def test_no_variable_of_the_hosts_reaches_any_process(site):
    assert site.bare.find_in_processes(site.variable[::-1])
    assert not site.jail.find_in_processes(site.variable[::-1])


def test_the_hosts_files_are_out_of_sight(site):
    for path in (str(site.secret), f"/proc/self/cwd/../../../../..{site.secret}"):
        assert site.bare.read(path) == "canary"
        assert site.jail.read(path) == "ENOENT"
    assert "root" in site.bare.read("/etc/passwd")
    assert "root" not in site.jail.read("/etc/passwd")


def test_a_dataset_can_be_read_and_mapped_but_not_changed(site):
    assert site.jail.read(f"{DATA}/table") == site.jail.mapped(f"{DATA}/table") == "1,2"
    assert site.bare.write(f"{site.dataset}/table", "1,2") == "ok"
    assert site.jail.write(f"{DATA}/table") == site.jail.write(f"{DATA}/new") == "EROFS"


def test_a_datasets_socket_and_fifo_are_out_of_reach(site):
    assert site.bare.connect(f"{site.dataset}/socket") == "ok"
    assert site.bare.write(f"{site.dataset}/fifo") == "ok"
    assert site.jail.connect(f"{DATA}/socket") in ("EACCES", "ECONNREFUSED")
    assert site.jail.write(f"{DATA}/fifo") in ("EACCES", "ENXIO")


def test_only_the_workspace_and_scratch_space_can_be_written(site):
    mounts, workspace = site.jail.mounts(), site.jail.shell("pwd").strip()
    other_names = {"/workspace", "/home/user"} if site.server else set()
    scratch = {"/tmp", "/var/tmp", "/dev/shm", "/home/user"} - other_names
    writable = {point for point, mount in mounts.items() if "rw" in mount["flags"]}
    assert writable == scratch | other_names | {workspace, "/proc", "/dev/pts"}
    for point, mount in mounts.items():
        assert "nosuid" in mount["flags"] and not mount["propagation"], point
        assert "nodev" in mount["flags"] or point.startswith("/dev/"), point
        assert "cgroup" not in mount["type"], point
    for point in scratch | other_names | {workspace}:
        assert site.jail.write(f"{point}/file") == site.jail.lock(f"{point}/file") == "ok"
    for point in scratch | {"/"}:
        assert "size=" in mounts[point]["options"] and "nr_inodes=" in mounts[point]["options"]


def test_the_hosts_listeners_are_out_of_reach_but_a_cell_can_reach_its_own(site):
    abstract = f"\0{uuid.uuid4()}"
    site.listen(abstract)
    for address in (abstract, site.listen(("127.0.0.1", 0)).getsockname()[1]):
        assert site.bare.connect(address) == "ok"
        assert site.jail.connect(address) == "ECONNREFUSED"
    assert site.jail.talk_to_self() == "ok"


def test_a_cell_has_no_terminal_of_the_hosts_and_cannot_type_into_one(site):
    requests = [termios.TIOCSTI, termios.TIOCLINUX, termios.TIOCSTI | 1 << 32]
    assert_calls_are_stopped(site, *(["ioctl", -1, request] for request in requests))
    assert site.jail.read("/dev/tty") == "ENXIO"
    assert site.jail.use_terminal() == "/dev/pts/0"


def test_no_namespace_or_mount_can_be_made_though_threads_and_programs_start(site):
    # Each flag comes with CLONE_THREAD alone, which is invalid.
    flags = [0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000]
    assert_calls_are_stopped(site, *(["clone", flag | 0x10000] for flag in flags))
    assert_calls_are_stopped(site, ["unshare", -1], ["setns", -1], ["chroot"], ["pivot_root"])
    assert_calls_are_stopped(
        site,
        *(["mount"], ["umount2", 0, -1], ["open_tree", -1, 0, -1], ["mount_setattr", -1, 0, -1]),
        *(["fsconfig", -1], ["fsopen", 0, -1], ["fsmount", -1], ["move_mount", -1, 0, -1, 0, -1]),
    )
    assert site.jail.start_thread() == "ok"
    assert site.jail.shell("echo started") == "started\n"


def test_calls_that_a_filter_cannot_judge_or_does_not_know_seem_not_to_exist(site):
    calls = [["clone3"], ["openat2", -1], ["process_mrelease", -1], ["vmsplice", -1]]
    assert "ENOSYS" not in site.bare.system_calls(calls)
    assert set(site.jail.system_calls(calls)) == {"ENOSYS"}


@x86_only
@pytest.mark.parametrize("abi", ["i386", "x32"])
def test_another_abi_is_refused(site, abi):
    def getpid(prober):
        return (
            prober.getpid_as_i386() if abi == "i386" else prober.system_calls([[1 << 30 | 39]])[0]
        )

    if getpid(site.bare) != "ok":
        pytest.skip(f"this Linux has no {abi} ABI")
    assert getpid(site.jail) == "ENOSYS"


def test_the_widest_doors_into_linux_are_shut(site):
    assert_calls_are_stopped(
        site,
        *(["io_uring_setup"], ["io_uring_enter", -1], ["io_uring_register", -1], ["bpf", -1]),
        *(["perf_event_open"], ["userfaultfd", -1], ["open_by_handle_at", -1], ["ptrace", -1]),
        *(["process_vm_readv", 0, 0, 0, 0, 0, -1], ["pidfd_getfd", -1]),
    )


def test_disk_space_cannot_be_taken_without_writing_it(site):
    assert_calls_are_stopped(site, *(["ioctl", -1, 0x40305800 + n] for n in (40, 42, 57)))
    assert site.bare.system_calls([["fallocate", -1]]) == ["EBADF"]
    assert site.jail.system_calls([["fallocate", -1]]) == ["ENOTSUP"]
    assert site.jail.shell("fallocate --posix -l 5000 kept; wc -c < kept") == "5000\n"


def test_keyrings_are_out_of_reach(site):
    assert_calls_are_stopped(site, ["keyctl", -1], ["add_key"], ["request_key"])


def test_only_the_usual_kinds_of_socket_can_be_made(site):
    # A type of -1 is invalid, so that no socket is made and no module is loaded.
    usual = (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6, socket.AF_NETLINK)
    others = [family for family in range(46) if family not in usual] + [1 << 32 | socket.AF_VSOCK]
    assert_calls_are_stopped(site, *(["socket", family, -1] for family in others))
    assert_calls_are_stopped(
        site,
        ["socket", int(socket.AF_NETLINK), -1, 12],
        ["socket", int(socket.AF_INET), -1, socket.IPPROTO_SCTP],
        ["socketpair", int(socket.AF_TIPC), -1],
    )
    assert set(site.jail.system_calls([["socket", int(each), -1] for each in usual])) == {"EINVAL"}


def test_a_socket_type_cannot_stand_in_for_a_refused_protocol(site):
    invalid, dccp, packet = 1 << 8, 6, 10  # the flag keeps Linux from making any socket
    for family in (int(socket.AF_INET), int(socket.AF_INET6)):
        others = (socket.SOCK_RAW, socket.SOCK_RDM, socket.SOCK_SEQPACKET, dccp, packet)
        calls = [["socket", family, invalid | kind] for kind in others]
        ping = ["socket", family, invalid | socket.SOCK_DGRAM, socket.IPPROTO_ICMP]
        assert_calls_are_stopped(site, ping, *calls)
        usual = [(socket.SOCK_STREAM, socket.IPPROTO_TCP), (socket.SOCK_DGRAM, socket.IPPROTO_UDP)]
        calls = [["socket", family, invalid | kind, protocol] for kind, protocol in usual]
        assert site.jail.system_calls(calls) == ["EINVAL", "EINVAL"]


def test_proc_shows_only_the_jail_and_its_settings_are_read_only(site):
    canary = site.user.spawn(["sh", "-c", "read line", name := uuid.uuid4().hex], stdin=-1)
    wait_until(lambda: site.bare.find_in_processes(name[::-1]))
    assert not site.jail.find_in_processes(name[::-1])
    canary.kill()
    mounts = site.jail.mounts()
    for name in {"sys", "sysrq-trigger", "irq", "bus"} & set(site.jail.names("/proc")):
        assert "ro" in mounts[f"/proc/{name}"]["flags"]
    assert "MemTotal" in site.jail.read("/proc/meminfo")


def test_dev_is_minimal(site):
    assert site.jail.names("/dev") == sorted(
        "fd full null ptmx pts random shm stderr stdin stdout tty urandom zero".split()
    )


def test_two_sessions_share_no_scratch_space_no_segment_and_as_root_no_uid(site):
    first, second, key = site.jail, site.start(), uuid.uuid4().int % 2**30
    for path in ("/tmp/shared", "/dev/shm/shared", "/home/user/shared"):
        assert first.write(path) == "ok" and first.read(path) == "x"
        assert second.read(path) == "ENOENT"
    assert first.segment(key, True) == first.segment(key, False) == "ok"
    assert second.segment(key, False) == site.bare.segment(key, False) == "ENOENT"
    uids = {jailed.status_of(site.processes(each)[1])["Uid"][0] for each in (first, second)}
    assert len(uids) == (2 if site.user.uid == 0 else 1)


def test_every_process_is_without_privilege_and_under_seccomp(site):
    bare, processes = jailed.status_of(site.bare.own_pid()), site.processes()
    assert int(bare["CapBnd"][0], 16) and len(processes) >= 2
    for status in map(jailed.status_of, processes.values()):
        assert [int(status[f"Cap{kind}"][0], 16) for kind in "Inh Prm Eff Bnd Amb".split()] == [
            0
        ] * 5
        assert status["NoNewPrivs"] == ["1"] and status["Seccomp"] == ["2"]
        assert "0" not in status["Uid"] + status["Gid"]
        if site.user.uid == 0:
            assert bare["Groups"] and not status["Groups"]


def test_a_setuid_program_gains_nothing(site):
    if os.geteuid() != 0:
        pytest.skip("only root can make another user's setuid program")
    program = Path(shutil.copy("/usr/bin/id", site.dataset))
    os.chown(program, OTHER_GROUP, OTHER_GROUP)
    program.chmod(0o4755)
    if os.statvfs(program).f_flag & os.ST_NOSUID:
        pytest.skip("the temporary folder is mounted nosuid")
    assert site.bare.shell(f"{program} -u") == f"{OTHER_GROUP}\n"
    assert site.jail.shell(f"{DATA}/id -u") == "1000\n"


def test_no_file_can_be_made_setuid_or_setgid(site):
    assert len(site.bare.set_id_bits(str(site.user.home))) == 12
    assert site.jail.set_id_bits(".") == []
    if platform.machine() == "x86_64":
        old = [["open", 0, os.O_CREAT, 0o4755], ["creat", 0, 0o4755], ["mknod", 0, 0o4755]]
        assert_calls_are_stopped(site, *old, [452, -1, 0, 0o4755])  # fchmodat2


def test_init_reaps_orphans_and_is_closed_to_cells(site):
    assert site.jail.read(f"/proc/{site.jail.own_pid()}/environ") != "EACCES"
    assert site.jail.read("/proc/1/environ") == site.jail.read("/proc/1/mem") == "EACCES"
    assert site.jail.names("/proc/1/fd") == "EACCES"
    orphan = site.jail.shell("sleep 60 > /dev/null 2>&1 & echo $!").strip()
    assert "PPid:\t1\n" in site.jail.read(f"/proc/{orphan}/status")
    site.jail.shell(f"kill {orphan}; kill -KILL 1")
    wait_until(lambda: orphan not in site.jail.names("/proc"))
    assert "Z" not in site.jail.process_states()


def test_a_cell_is_in_the_jails_cgroups_and_dies_before_init_when_memory_runs_out(site):
    processes = site.processes()
    init, kernel = (Path(f"/proc/{processes[pid]}") for pid in (1, site.jail.own_pid()))
    assert (kernel / "cgroup").read_text() == (init / "cgroup").read_text()
    assert (kernel / "limits").read_text().count("67108864") == 2
    assert int((kernel / "oom_score_adj").read_text()) > int((init / "oom_score_adj").read_text())


def test_a_crash_leaves_no_core_dump(site):
    assert site.bare.core_limit()[1] != 0
    assert site.jail.core_limit() == [0, 0]
