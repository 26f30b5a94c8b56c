"""The asyncio loop that cells run in, and what SIGINT means at each moment."""

from __future__ import annotations

import asyncio
import selectors
import signal
from _signal import signal as set_handler  # without the enum lookups, which cost more than the call
from collections.abc import Coroutine
from types import FrameType
from typing import Any, Callable, TypeVar

T = TypeVar("T")


class Loop:
    """Runs one task, the engine's, so that every cell sees the same context variables."""

    def __init__(self) -> None:
        # An epoll descriptor would be one object shared with every checkpoint.
        self.asyncio = asyncio.SelectorEventLoop(selectors.PollSelector())
        asyncio.set_event_loop(self.asyncio)
        self.descriptors = set(self.asyncio._selector.get_map())  # type: ignore[attr-defined]
        self.descriptors.add(self.asyncio._csock.fileno())  # type: ignore[attr-defined]
        self._job: tuple[Callable[[], Any], asyncio.Future[Any]] | None = None
        self._armed = self._interrupted = self._too_early = self.has_job = False

    def run(self, main: Coroutine[Any, Any, None]) -> None:
        self._task = self.asyncio.create_task(main)
        self._task.add_done_callback(lambda _: self.asyncio.stop())
        self.disarm()
        set_handler(signal.SIGURG, lambda *_: None)  # see guest/init/interrupter.h
        while not self._task.done():
            try:
                self.asyncio.run_forever()
            except (KeyboardInterrupt, SystemExit):
                pass  # that ended a task of the user's, which asyncio reports
            if self._job:
                self._do_job()
        self._task.result()

    def close(self) -> None:
        asyncio.set_event_loop(None)
        self.asyncio.close()

    async def outside(self, job: Callable[[], T]) -> T:
        """Runs a job while the loop is stopped: asyncio forgets a running loop across a fork."""
        done = self.asyncio.create_future()
        self._job = (job, done)
        self.has_job = True
        self.asyncio.stop()
        while not done.done():
            try:
                await asyncio.wait([done])
            except asyncio.CancelledError:  # by code that cancels every task it can find
                self.uncancel()
        self.has_job = False
        return done.result()

    def _do_job(self) -> None:
        assert self._job
        (job, done), self._job = self._job, None
        try:
            done.set_result(job())
        except Exception as error:
            done.set_exception(error)
        asyncio.set_event_loop(self.asyncio)

    def uncancel(self) -> None:
        while getattr(self._task, "uncancel", int)():  # Python 3.11 began to count cancellations
            pass

    def has_other_tasks(self) -> bool:
        return len(asyncio.all_tasks(self.asyncio)) > 1

    def forget_interrupt(self) -> None:
        self._interrupted = False

    def arm(self) -> None:
        """From here an interrupt reaches the user's code, as does one that came too early."""
        self._armed = self._too_early = True
        if self._interrupted:
            self._interrupted = False
            raise KeyboardInterrupt

    def enter_cell(self) -> None:
        """IPython's callbacks run first, and it goes on with the cell if one is interrupted."""
        missed, self._too_early = self._too_early and self._interrupted, False
        if missed:
            self._interrupted = False
            raise KeyboardInterrupt

    def disarm(self) -> None:
        self._armed = self._too_early = False
        set_handler(signal.SIGINT, self._on_interrupt)  # a cell may have set its own

    def _on_interrupt(self, number: int, frame: FrameType | None) -> None:
        if self._armed and asyncio._get_running_loop() is None:
            raise KeyboardInterrupt  # in a child that the cell forked
        running = asyncio.current_task(self.asyncio)
        if running is not None and running is not self._task:
            if self._armed:
                self.asyncio.call_soon_threadsafe(self._cancel_cell)
            raise KeyboardInterrupt  # a task that never yields would keep every cell waiting
        self._interrupted |= self._too_early or not self._armed
        if not self._armed:
            return
        if running is None:
            self.asyncio.call_soon_threadsafe(self._cancel_cell)
        else:
            raise KeyboardInterrupt

    def _cancel_cell(self) -> None:
        if self._armed:
            self._task.cancel()
