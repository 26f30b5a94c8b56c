"""Checkpoints: forks of the engine that sleep until init wakes one to take over.

guest/init/engine_handover.c is the other side, and keeps the list.
"""

from __future__ import annotations

import errno
import os
import random
import signal
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, Callable

from .link import Link, Message, Refused, discard_waiting
from .loop import Loop

INIT = 1
WAKE_SIGNAL = signal.SIGUSR1

# When memory runs out, Linux must kill the live engine first and init last.
LIVE_OOM_SCORE = b"1000"
PARKED_OOM_SCORE = b"1"


class Resumed(Exception):
    """Raised in the heir, from the place where its checkpoint was taken."""

    def __init__(self, testament: Message) -> None:
        self.testament = testament


class Checkpoints:
    def __init__(self, link: Link, loop: Loop) -> None:
        self.link = link
        self.loop = loop
        self.rescue = False  # whether every cell gets a rescue point
        self.rescue_is_due = False
        self.memory_changed = False  # by something other than a cell, since the rescue point
        self.has_rescue_point = False
        self.no_rescue: str | None = None  # why the last one that was wanted was refused
        self._no_rescue_told: str | None = None
        self._off: str | None = None
        self._inspector: Any = None

    def switch_off(self, reason: str) -> None:
        self._off = self.no_rescue = reason
        self.memory_changed = True

    def go_live(self) -> None:
        with suppress(PermissionError):  # it already leads one
            os.setsid()
        _set_oom_score(LIVE_OOM_SCORE)
        threading.main_thread()._native_id = os.getpid()  # type: ignore[attr-defined]
        discard_waiting(self.link.receipts)
        self.link.renew()
        self.link.tell("live", pid=os.getpid(), interpreter=sys.executable)
        self.rescue_is_due = self.rescue

    async def save(self, name: str | None) -> str:
        if not isinstance(name, (str, type(None))):
            raise Refused("A checkpoint's name must be a string.")
        try:
            pid = await self.loop.outside(lambda: self._park(reusable=True))
        except Refused as why:
            raise Refused(f"A checkpoint would not be safe now: {why}.") from None
        try:
            with _memory_gauges(pid) as gauges:
                return self.link.call("save", (), gauges, name=name, pid=pid)["name"]
        except Refused:
            os.kill(pid, signal.SIGKILL)
            raise

    def go_back(self, name: str | None, count: int, then: str, *frames: bytes) -> None:
        """Raises, or is killed. The heir gets `then` and the frames."""
        if not isinstance(name, (str, type(None))):
            raise Refused("A checkpoint's name must be a string.")
        self.link.call("return", frames, name=name, execution_count=count, then=then)

    def undo(self, count: int, *frames: bytes) -> None:
        self.link.call("undo", frames, execution_count=count, then="end")

    async def before_cell(self, wanted: bool) -> None:
        if self.rescue:
            wanted = self.rescue_is_due or self.memory_changed or self.loop.has_other_tasks()
        if wanted:
            await self.renew_rescue_point()
        self.has_rescue_point = (wanted or self.rescue) and not self.no_rescue
        # Init drops this one at the cell's reply, and the next is made while the user reads.
        self.rescue_is_due = self.rescue

    def keep_rescue_point(self) -> None:
        """Past the cell's reply, until the next cell."""
        self.rescue_is_due, self.memory_changed = False, True

    def warn_without_rescue(self) -> None:
        """Before the cell that would have needed it, and once for each cause."""
        if self.rescue and self.no_rescue and self.no_rescue != self._no_rescue_told:
            print(f"Rescue is off for now: {self.no_rescue}.", file=sys.stderr)
        self._no_rescue_told = self.no_rescue

    async def renew_rescue_point(self) -> None:
        self.rescue_is_due = self.memory_changed = False
        self.no_rescue = None
        try:
            pid = await self.loop.outside(lambda: self._park(reusable=False))
        except Refused as why:
            self.no_rescue = str(why)
            self.link.tell("rescue_point", reason=self.no_rescue)
        else:
            with _memory_gauges(pid, os.getpid()) as gauges:
                self.link.tell("rescue_point", gauges, pid=pid)

    def _fork_safely(self, ours: set[int]) -> tuple[int, Any]:
        """Also returns what the fork holds. It must wait to be told that it will not be killed."""
        from . import fork_safety  # most sessions never need it

        if self._off:
            raise Refused(self._off)
        self._inspector = self._inspector or fork_safety.Inspector()
        try:
            holdings = self._inspector.before_fork(
                self.link.descriptors | self.loop.descriptors | ours
            )
            pid = _fork_for_init(holdings.make_private)
        except OSError as error:
            raise Refused(f"the session cannot start a process ({error.strerror})") from None
        if pid:
            try:
                self._inspector.after_fork()
            except Refused:
                os.kill(pid, signal.SIGKILL)
                raise
        return pid, holdings

    def run_in_fork(self, job: Callable[[], None], ours: set[int]) -> None:
        """Returns once a copy of this process has been set to do that and exit."""
        reader, writer = os.pipe()
        with open(reader, "rb", 0) as gate, open(writer, "wb", 0) as opener:
            pid, holdings = self._fork_safely({reader, writer, *ours})
            if pid:
                opener.write(b"go")
                return
            try:
                opener.close()
                if gate.read(1):
                    holdings.restore_offsets()
                    job()
            finally:
                os._exit(0)

    def _park(self, reusable: bool) -> int:
        """Returns the parked process's id, and in its heir raises Resumed."""
        generator = random.getstate()  # Python reseeds it in every fork
        pid, holdings = self._fork_safely(set())
        if pid:
            return pid
        try:
            _sleep_until_needed(reusable, holdings.make_private)
            holdings.restore()
            random.setstate(generator)
            testament = self.link.next_answer()
            self.go_live()
        except BaseException:
            os._exit(1)
        raise Resumed(testament)


@contextmanager
def _memory_gauges(*pids: int) -> Iterator[list[int]]:
    """For init, which Landlock keeps from opening these files of a forked engine."""
    fds = []
    with suppress(OSError):
        for pid in pids:
            fds.append(os.open(f"/proc/{pid}/smaps_rollup", os.O_RDONLY))
    try:
        yield fds
    finally:
        for fd in fds:
            os.close(fd)


def _sleep_until_needed(reusable: bool, prepare: Callable[[], None]) -> None:
    """Returns in the heir: a fork of the sleeper if it is to be kept, or else the sleeper."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals()) - {WAKE_SIGNAL}
    _set_oom_score(PARKED_OOM_SCORE)
    while True:
        if signal.sigwaitinfo([WAKE_SIGNAL]).si_pid != INIT:
            continue
        try:
            if not reusable or not _fork_for_init(prepare):
                break
        except OSError:
            break  # with no room for another process, the checkpoint is spent rather than useless
    while signal.sigtimedwait(signal.valid_signals(), 0):
        pass
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _fork_for_init(prepare: Callable[[], None]) -> int:
    """As os.fork, but the child is init's and in a session of its own, out of the user's sight.

    It starts with WAKE_SIGNAL blocked, so that init can send that at once.
    """
    reader, writer = os.pipe()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [WAKE_SIGNAL])
    try:
        middle = fork()
    except OSError:
        middle = -1
    if middle == 0:
        try:
            os.close(reader)
            os.setsid()
            prepare()
            if pid := fork():
                os.write(writer, b"%d" % pid)
                os._exit(0)
            os.close(writer)
        except BaseException:
            os._exit(1)
        return 0

    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    os.close(writer)
    with open(reader, "rb") as pipe:
        told = pipe.read()
    if middle > 0:
        with suppress(ChildProcessError):  # the user ignores SIGCHLD
            os.waitpid(middle, 0)
    if not told:
        raise BlockingIOError(errno.EAGAIN, "it is at its limit of processes or memory")
    return int(told)


def fork() -> int:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about threads, which fork_safety.py has judged
        return os.fork()


def _set_oom_score(score: bytes) -> None:
    with suppress(OSError), open("/proc/self/oom_score_adj", "wb", buffering=0) as file:
        file.write(score)
