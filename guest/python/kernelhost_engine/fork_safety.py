"""Whether a fork of this process could be gone on with later, without a hang or damaged data.

A fork has none of its parent's threads and children, and shares its open files. Each refusal is a
clause that names the cause and, where there is one, the remedy.
"""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import select
import stat
import struct
import threading
import time
from contextlib import suppress
from typing import NamedTuple

from .libc import copy_pipe_content
from .link import Refused

F_SETPIPE_SZ, F_GETPIPE_SZ = 1031, 1032
OMP_PAUSE_SOFT = 1
SEMAPHORE_SIZE = 32
STACK_SCAN_MAX = 64 * 2**10

# Housekeepers that nothing waits for, and pools that their library remakes after a fork.
HARMLESS_PYTHON_THREADS = ("TMonitor",)
HARMLESS_THREAD_NAMES = ("jemalloc_bg_thd", "polars-ooc-clea")
HARMLESS_THREAD_OWNERS = ("libarrow", "pyarrow", "numexpr")
RUNTIME_LIBRARIES = ("libc.", "libc-", "libpthread", "libstdc++", "libgcc", "ld-")

# A joined thread can be listed for a moment longer.
THREAD_EXIT_CHECKS = 10
THREAD_EXIT_SECONDS = 0.002

SHARED_WRITABLE = re.compile(rb" rw.s ")
GOMP = re.compile(rb"/libgomp[^/\n]*\n")


class Mapping(NamedTuple):
    start: int
    end: int
    permissions: str
    path: str


class Holdings:
    """What a fork shares with its parent, and can be given a copy of."""

    def __init__(self) -> None:
        self.offsets: dict[int, int] = {}  # of files that are open for reading
        self.pipes: dict[int, list[int]] = {}  # whose every open end is here, by inode
        self.semaphores: dict[int, bytes] = {}  # by address

    def make_private(self) -> None:
        """Else a file's offset and locks, or a pipe's ends, would be held by two processes."""
        for fd in self.offsets:
            with suppress(OSError):
                replace_descriptor(
                    fd, os.open(f"/proc/self/fd/{fd}", fcntl.fcntl(fd, fcntl.F_GETFL))
                )
        for fds in self.pipes.values():
            _copy_pipe([fd for fd in fds if os.path.lexists(f"/proc/self/fd/{fd}")])

    def restore_offsets(self) -> None:
        for fd, offset in self.offsets.items():
            with suppress(OSError):
                os.lseek(fd, offset, os.SEEK_SET)

    def restore(self) -> None:
        self.restore_offsets()
        for address, content in self.semaphores.items():  # a killed engine may have held one
            ctypes.memmove(address, content, len(content))


def replace_descriptor(fd: int, source: int) -> None:
    os.dup2(source, fd, os.get_inheritable(fd))
    os.close(source)


class Inspector:
    def __init__(self) -> None:
        self._harmless: set[str] = set()  # thread ids

    def before_fork(self, ours: set[int], despite_children: bool = False) -> Holdings:
        """`ours` are descriptors that every fork may share."""
        _check_python_threads()
        if not despite_children:
            check_children()
        holdings = Holdings()
        for fd in open_descriptors() - ours:
            _check_descriptor(fd, holdings)
        for fds in holdings.pipes.values():
            _check_pipe(fds)
        _check_mappings(holdings)
        return holdings

    def after_fork(self) -> None:
        """Runs after, since libraries such as OpenBLAS stop their own threads for a fork."""
        for _ in range(THREAD_EXIT_CHECKS):
            owner = self._first_unknown_thread()
            if owner is None:
                return
            time.sleep(THREAD_EXIT_SECONDS)
        raise Refused(f"{owner} has threads running, and would wait for them after a rollback")

    def _first_unknown_thread(self) -> str | None:
        known = {str(thread.native_id) for thread in threading.enumerate()}
        self._harmless &= (present := set(os.listdir("/proc/self/task")))
        for thread in present - known - self._harmless:
            with suppress(FileNotFoundError, ProcessLookupError):
                name = _read(f"/proc/self/task/{thread}/comm").decode(errors="replace").strip()
                if name not in HARMLESS_THREAD_NAMES:
                    owner = _owner_of(_library_of(thread))
                    if not owner.startswith(HARMLESS_THREAD_OWNERS):
                        return owner or f'a library ("{name}")'
                self._harmless.add(thread)
        return None


def check_children() -> None:
    with suppress(ChildProcessError):
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        raise Refused("the kernel has child processes; wait for them or close their pool")


def open_descriptors() -> set[int]:
    listed = map(int, os.listdir("/proc/self/fd"))
    return {fd for fd in listed if os.path.lexists(f"/proc/self/fd/{fd}")}


def _read(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return file.readall()


def _check_python_threads() -> None:
    for thread in threading.enumerate():
        if thread is threading.current_thread() or type(thread) is threading._DummyThread:
            continue
        if type(thread).__name__ not in HARMLESS_PYTHON_THREADS:
            code = getattr(thread, "_target", None) or type(thread)
            package = (getattr(code, "__module__", None) or "__main__").partition(".")[0]
            of = "" if package in ("__main__", "threading", "builtins") else f" of {package}"
            raise Refused(
                f'the thread "{thread.name}"{of} is running; end it or shut down its pool'
            )


def _check_descriptor(fd: int, holdings: Holdings) -> None:
    status = os.fstat(fd)
    path = os.readlink(f"/proc/self/fd/{fd}")
    if stat.S_ISCHR(status.st_mode) and not os.isatty(fd):
        return
    if path.startswith("pipe:"):
        if not any(os.path.sameopenfile(fd, output) for output in (1, 2)):
            holdings.pipes.setdefault(status.st_ino, []).append(fd)
        return
    if stat.S_ISSOCK(status.st_mode):
        raise Refused("a socket is open; close it")
    if not path.startswith("/") or stat.S_IFMT(status.st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
        raise Refused(f"{path} is open, as it is while polars or a second event loop is in use")
    if not _reads(fd):
        raise Refused(f"{path} is open for writing; close it")
    if b"\nlock:" in _read(f"/proc/self/fdinfo/{fd}"):
        raise Refused(f"{path} is locked; close it")
    with suppress(OSError):
        holdings.offsets[fd] = os.lseek(fd, 0, os.SEEK_CUR)


def _reads(fd: int) -> bool:
    return fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def _check_pipe(fds: list[int]) -> None:
    if len(set(map(_reads, fds))) == 1:
        far_end_closed = select.poll()
        far_end_closed.register(fds[0], select.POLLHUP | select.POLLERR)
        if not far_end_closed.poll(0):
            raise Refused("a pipe to another process is open; close it")


def _copy_pipe(fds: list[int]) -> None:
    """`fds` leaves out any that a library's fork handler has closed."""
    reader, writer = os.pipe()
    if source := next(filter(_reads, fds), None):
        capacity = fcntl.fcntl(source, F_GETPIPE_SZ)
        if capacity > fcntl.fcntl(writer, F_GETPIPE_SZ):
            fcntl.fcntl(writer, F_SETPIPE_SZ, capacity)
        copy_pipe_content(source, writer, capacity)
    for fd in fds:
        flags = fcntl.fcntl(fd, fcntl.F_GETFL)
        replace_descriptor(fd, os.dup(reader if _reads(fd) else writer))
        fcntl.fcntl(fd, fcntl.F_SETFL, flags)
    os.close(reader)
    os.close(writer)


def _parse_mapping(line: bytes) -> Mapping:
    span, permissions, _, _, _, *path = line.decode(errors="replace").split(None, 5)
    start, end = (int(address, 16) for address in span.split("-"))
    return Mapping(start, end, permissions, "".join(path).strip())


def _mappings_matching(pattern: re.Pattern[bytes], text: bytes) -> list[Mapping]:
    """Parses only those lines: there are thousands, and this runs for every cell."""
    starts = (text.rfind(b"\n", 0, found.start()) + 1 for found in pattern.finditer(text))
    return [_parse_mapping(text[start : text.index(b"\n", start)]) for start in starts]


def _check_mappings(holdings: Holdings) -> None:
    text = _read("/proc/self/maps")
    for mapping in _mappings_matching(SHARED_WRITABLE, text):
        if not mapping.path.startswith("/dev/shm/sem."):
            what = "shared memory" if mapping.path.startswith("/dev/") else mapping.path
            raise Refused(f"{what} is mapped for writing, and would not be rolled back; close it")
        holdings.semaphores[mapping.start] = ctypes.string_at(mapping.start, SEMAPHORE_SIZE)

    # GNU OpenMP does not notice a fork, but starts new threads after being asked to drop its own.
    for path in {mapping.path for mapping in _mappings_matching(GOMP, text)}:
        with suppress(OSError, AttributeError):
            ctypes.CDLL(path, os.RTLD_NOLOAD).omp_pause_resource_all(OMP_PAUSE_SOFT)


def _owner_of(library: str) -> str:
    """The installed package that a library's file lies in, or else the library's own name."""
    _, installed, rest = library.rpartition("-packages/")
    return re.split("[./]", rest if installed else os.path.basename(library))[0].lstrip("_")


def _library_of(thread: str) -> str:
    """The library that a sleeping thread is waiting in, by the return addresses on its stack."""
    try:
        pointer = int(_read(f"/proc/self/task/{thread}/syscall").split()[-2], 16)
    except (PermissionError, IndexError):  # it is running
        return ""
    mappings = list(map(_parse_mapping, _read("/proc/self/maps").splitlines()))
    code = [
        mapping
        for mapping in mappings
        if "x" in mapping.permissions
        and not os.path.basename(mapping.path).startswith(RUNTIME_LIBRARIES)
    ]
    end = next((m.end for m in mappings if m.start <= pointer < m.end), pointer)
    try:
        with open("/proc/self/mem", "rb", buffering=0) as memory:
            stack = os.pread(memory.fileno(), min(end - pointer, STACK_SCAN_MAX) & ~7, pointer)
    except OSError:
        return ""
    for (address,) in struct.iter_unpack("P", stack):
        for mapping in code:
            if mapping.start <= address < mapping.end:
                return mapping.path
    return ""
