"""One execute_request, from busy to idle. A rollback hands it from one process to another."""

from __future__ import annotations

import asyncio
import inspect
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from IPython.core.async_helpers import _asyncio_runner

from .kernel import pack
from .link import HOST, IOPUB, Message, Refused, timestamp
from .magics import Order

if TYPE_CHECKING:
    from .engine import Engine

Reply = dict[str, Any]


class Cell:
    def __init__(self, engine: Engine, request: Message) -> None:
        self.engine = engine
        self.link = engine.link
        self.shell = engine.shell
        self.request = request
        self.content = content = request["content"]
        self.code = content.get("code")
        self.silent = bool(content.get("silent"))
        extras = request["metadata"].get("kernelhost")
        self.extras = extras if isinstance(extras, dict) else {}
        self.undo_on_error = self.extras.get("on_error") == "rollback"
        self.metadata: dict[str, Any] = {
            "started": timestamp(),
            "dependencies_met": True,
            "engine": self.link.session,
        }

    async def run(self) -> None:
        engine = self.engine
        frames = engine.status(self.request)
        if not isinstance(self.code, str):
            self.link.post(frames)
            engine.checkpoints.rescue_is_due = engine.checkpoints.rescue
            raise Refused("An execute_request needs its code as a string.")
        if not self.silent:
            content = pack({"code": self.code, "execution_count": self.shell.execution_count})
            frames += self.link.frame(IOPUB, "execute_input", self.request["raw_header"], content)
        ticket = self._begin(frames)
        if order := engine.magics.read_cell(self.code):
            engine.magics.opening = await self._obey(order, "run")
        await self._finish(ticket)

    async def resume(self, will: dict[str, Any], ending: list[memoryview]) -> None:
        """In the heir, after the process that began this cell asked for a rollback."""
        ticket = self._begin(b"")
        report = f'Memory is back at checkpoint "{will.get("name")}". Files are unchanged.'
        if will["then"] == "run":
            self.engine.magics.read_cell(self.code)
            self.engine.magics.opening = report
            await self._finish(ticket)
            return
        self.link.settle(ticket)
        if will["then"] == "report":
            print(report)
        self.link.post(bytes(ending[0]))

    def _begin(self, frames: bytes) -> int:
        self.engine.loop.forget_interrupt()
        cell = self.link.frame(HOST, "cell", self.request["raw_header"])
        ticket = self.link.post(frames + cell, receipt=True)
        self.engine.set_parent(self.request)
        return ticket

    async def _finish(self, ticket: int) -> None:
        checkpoints = self.engine.checkpoints
        await checkpoints.before_cell(self.undo_on_error)
        reply = await self._execute(ticket)
        if self.link.in_child:
            return  # the cell forked, and this is the child running off its end

        if reply["status"] == "ok" and (order := self.engine.magics.closing):
            outcome = await self._obey(order, "report", self._ending(reply))
            if isinstance(outcome, Refused):
                reply = self._failed(reply, outcome)
            else:
                print(outcome)
        if reply["status"] == "error" and self.undo_on_error:
            self._undo(reply)
        elif self.undo_on_error and "expect" in self.extras and checkpoints.has_rescue_point:
            checkpoints.keep_rescue_point()  # the supervisor has yet to judge the value
            self.metadata["kernelhost"] = {"undoable": True}
        self.link.post(self._ending(reply))

    def _ending(self, reply: Reply, **more: Any) -> bytes:
        metadata = {**self.metadata, "status": reply["status"], **more}
        return self.engine.ending(self.request, reply, metadata)

    async def _obey(self, order: Order, then: str, *ending: bytes) -> str | Refused:
        """Returns what to tell the user. A rollback that works does not return."""
        checkpoints = self.engine.checkpoints
        try:
            if order.magic == "rollback":
                count = self.shell.execution_count
                checkpoints.go_back(order.name, count, then, self.request["frame"], *ending)
            return f'Saved checkpoint "{await checkpoints.save(order.name)}".'
        except Refused as refusal:
            return refusal

    def _undo(self, reply: Reply) -> None:
        ending = self._ending(reply, kernelhost={"state": "rolled_back"})
        try:
            self.engine.checkpoints.undo(self.shell.execution_count, self.request["frame"], ending)
        except Refused as why:
            print(f"The cell was not undone, as there was no rescue point: {why}.", file=sys.stderr)

    @contextmanager
    def _extras_applied(self) -> Iterator[None]:
        with ExitStack() as stack:
            variables = self.extras.get("env")
            for name, value in variables.items() if isinstance(variables, dict) else ():
                stack.callback(_set_variable, name, os.environ.get(name))
                os.environ[name] = str(value)
            if isinstance(context := self.extras.get("context"), dict):
                stack.enter_context(self.engine.contexts.use(context))
            if style := self.extras.get("rich"):
                from . import rich

                stack.enter_context(rich.as_data(self.shell, style))
            if isinstance(size := self.extras.get("max_image"), int):
                from . import images

                stack.enter_context(images.at_most(self.shell, size))
            yield

    async def _execute(self, ticket: int) -> Reply:
        kernel, loop, shell = self.engine.kernel, self.engine.loop, self.shell
        reply: Reply = {"status": "ok", "user_expressions": {}}
        shell._last_traceback = None
        shell._last_traceback_during_displayhook = False
        kernel._forward_input(bool(self.content.get("allow_stdin")))
        try:
            with self._extras_applied() if self.extras else nullcontext():
                result = await self._run_in_shell(ticket)
            if not result.success or shell._last_traceback_during_displayhook:
                error = result.error_before_exec
                reply = self._describe(reply, result.error_in_exec if error is None else error)
            else:
                self._add_results(reply, result.result)
            loop.disarm()
        except (Exception, KeyboardInterrupt, SystemExit, asyncio.CancelledError) as error:
            loop.disarm()  # it struck outside the part that IPython guards
            reply = self._failed(reply, error)
        kernel._restore_input()
        loop.uncancel()
        reply["execution_count"] = shell.execution_count - 1
        reply["payload"] = shell.payload_manager.read_payload()
        shell.payload_manager.clear_payload()
        return reply

    def _add_results(self, reply: Reply, value: Any) -> None:
        if expressions := self.content.get("user_expressions"):
            reply["user_expressions"] = self.shell.user_expressions(expressions)
        if self.extras.get("value") or "expect" in self.extras:
            from .value import as_json

            reply["value"] = as_json(value)

    async def _run_in_shell(self, ticket: int) -> Any:
        """What shell.run_cell does, less compiling each cell twice to see whether it awaits."""
        shell = self.shell
        options = {
            "store_history": self.content.get("store_history", not self.silent),
            "silent": self.silent,
        }
        accepted = _parameters(type(shell).run_cell_async)
        if "cell_id" in accepted:
            options["cell_id"] = self.request["metadata"].get("cellId")
        if "cell_meta" in accepted:
            options["cell_meta"] = self.request["metadata"]

        if not self.silent:
            self.engine.checkpoints.warn_without_rescue()
        if shell.loop_runner is not _asyncio_runner or shell.trio_runner:
            self.link.settle(ticket)
            self.engine.loop.arm()
            return shell.run_cell(self.code, **options)
        try:
            options["transformed_cell"] = shell.transform_cell(self.code)
        except Exception:
            options.update(transformed_cell=self.code, preprocessing_exc_tuple=sys.exc_info())
        self.link.settle(ticket)
        self.engine.loop.arm()
        result = await shell.run_cell_async(self.code, **options)
        shell.events.trigger("post_execute")
        if not self.silent:
            shell.events.trigger("post_run_cell", result)
        return result

    def _failed(self, reply: Reply, error: BaseException) -> Reply:
        """Shows an error that was not raised by the user's code, and so has no frames."""
        kind = type(error)
        self.shell._showtraceback(kind, error, [f"{kind.__name__}: {error}"])
        return self._describe(reply, error)

    def _describe(self, reply: Reply, error: BaseException | None) -> Reply:
        try:
            text = str(error)
        except Exception:
            text = "<exception str() failed>"
        return {
            **reply,
            "status": "error",
            "ename": type(error).__name__,
            "evalue": text,
            "traceback": self.shell._last_traceback or [],
        }


@lru_cache
def _parameters(function: Any) -> frozenset[str]:
    return frozenset(inspect.signature(function).parameters)


def _set_variable(name: str, value: str | None) -> None:
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value
