"""Harmless probes. Tests run this same source in a jail's kernel and in a plain Python."""

import contextlib
import ctypes
import errno
import fcntl
import json
import mmap
import os
import resource
import socket
import stat
import subprocess
import threading
from pathlib import Path

libc = ctypes.CDLL(None, use_errno=True)
seccomp = ctypes.CDLL("libseccomp.so.2")


def answer(name, arguments):
    """Prints what a probe returned, "ok" for None, or the name of the errno that stopped it."""
    try:
        result = globals()[name](*arguments)
    except OSError as error:
        result = errno.errorcode[error.errno]
    print(json.dumps("ok" if result is None else result))


def read(path):
    return Path(path).read_text()


def write(path, text="x"):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_NONBLOCK, 0o644)
    os.write(fd, text.encode())
    os.close(fd)


def names(path):
    return sorted(os.listdir(path))


def mapped(path):
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as view:
        return view[:].decode()


def connect(address):
    """`address` is a path, an abstract name, or a port on the loopback address."""
    is_port = isinstance(address, int)
    with socket.socket(socket.AF_INET if is_port else socket.AF_UNIX) as client:
        client.connect(("127.0.0.1", address) if is_port else address)


def talk_to_self():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect(listener.getsockname()[1])
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path := f"/tmp/{os.urandom(8).hex()}")
        listener.listen()
        connect(path)
        os.unlink(path)


def fill_sockets(count):
    """How many bytes that many loopback connections take while nobody reads them."""
    taken, block = 0, bytes(1 << 16)
    with contextlib.ExitStack() as held:
        listener = held.enter_context(socket.create_server(("127.0.0.1", 0), backlog=count))
        address = listener.getsockname()
        clients = [held.enter_context(socket.create_connection(address)) for _ in range(count)]
        for client in clients:
            held.enter_context(listener.accept()[0])
            with contextlib.suppress(BlockingIOError):
                for _ in range(48):
                    taken += client.send(block, socket.MSG_DONTWAIT)
    return taken


def scheduling_policy():
    return os.sched_getscheduler(0)


def system_calls(calls):
    """For each [name or number, *arguments], the name of its errno."""
    results = []
    for name, *arguments in calls:
        is_number = isinstance(name, int)
        number = name if is_number else seccomp.seccomp_syscall_resolve_name(name.encode())
        padded = [ctypes.c_long(each) for each in [number, *arguments, 0, 0, 0, 0, 0, 0][:7]]
        failed = libc.syscall(*padded) < 0
        results.append(errno.errorcode[ctypes.get_errno()] if failed else "ok")
    return results


def getpid_as_i386():
    """In a child, since a Linux without that ABI answers with a signal."""
    page = mmap.mmap(-1, 8, prot=mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(b"\xb8\x14\x00\x00\x00\xcd\x80\xc3")  # mov $20, %eax; int $0x80; ret
    call = ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))
    if (child := os.fork()) == 0:
        os._exit(max(-call(), 0))
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return errno.errorcode.get(status, "ok" if status == 0 else "killed")


def _processes():
    return [path for path in Path("/proc").iterdir() if path.name.isdigit()]


def _each_readable(function, paths):
    for path in paths:
        try:
            yield function(path)
        except OSError:
            continue


def descriptors():
    return list(_each_readable(os.readlink, Path("/proc/self/fd").iterdir()))


def find_in_processes(reversed_text):
    """Whether any process's environment or command line has the text."""
    paths = [process / name for process in _processes() for name in ("environ", "cmdline")]
    text = reversed_text[::-1].encode()
    return any(text in content for content in _each_readable(Path.read_bytes, paths))


def process_states():
    stats = _each_readable(Path.read_text, [process / "stat" for process in _processes()])
    return [line.rpartition(")")[2].split()[0] for line in stats]


def mounts():
    """The options of what is on top at each mount point, its propagation and its filesystem's."""
    table, lines = {}, read("/proc/self/mountinfo").splitlines()
    covered = {(fields[1], fields[4]) for fields in map(str.split, lines)}
    for line in lines:
        own, _, filesystem = line.partition(" - ")
        fields, (kind, _, options) = own.split(), filesystem.split()
        if (fields[0], fields[4]) in covered:
            continue
        table[fields[4]] = {
            "flags": fields[5].split(","),
            "propagation": fields[6:],
            "type": kind,
            "options": options,
        }
    return table


def namespaces():
    kinds = ("user", "mnt", "pid", "net", "ipc", "uts", "cgroup")
    return [os.readlink(f"/proc/self/ns/{kind}") for kind in kinds]


def shell(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout


def start_thread():
    thread = threading.Thread(target=int)
    thread.start()
    thread.join()


def use_terminal():
    leader, follower = os.openpty()
    name = os.ttyname(follower)
    os.close(leader)
    os.close(follower)
    return name


def segment(key, create):
    """Finds, or makes, a System V shared-memory segment."""
    if libc.shmget(key, 4096, 0o1666 if create else 0) < 0:
        raise OSError(ctypes.get_errno(), "shmget")


def set_id_bits(folder):
    """Tries each way to make a setuid or setgid file, and returns those that worked."""
    directory = os.open(folder, os.O_RDONLY)

    def opened(name, flags, mode):
        return os.open(name, os.O_WRONLY | flags, mode, dir_fd=directory)

    ways = {
        "chmod": lambda mode: os.chmod(f"{folder}/plain", mode),
        "fchmodat": lambda mode: os.chmod("plain", mode, dir_fd=directory),
        "fchmod": lambda mode: os.fchmod(plain, mode),
        "open": lambda mode: os.close(opened("new", os.O_CREAT, mode)),
        "tmpfile": lambda mode: os.close(opened(".", os.O_TMPFILE, mode)),
        "mknod": lambda mode: os.mknod(f"{folder}/node{mode}", stat.S_IFREG | mode),
    }
    plain, worked = opened("plain", os.O_CREAT, 0o644), []
    for name, way in ways.items():
        for mode in (0o4600, 0o2600):
            worked += _each_readable(lambda mode, way=way, name=name: way(mode) or name, [mode])
    os.close(plain)
    os.close(directory)
    return worked


def core_limit():
    return resource.getrlimit(resource.RLIMIT_CORE)


def lock(path):
    with open(path, "w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)


def own_pid():
    return os.getpid()
