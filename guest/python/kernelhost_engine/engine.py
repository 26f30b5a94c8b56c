"""Takes requests from init one at a time and answers them."""

from __future__ import annotations

import asyncio
import inspect
import os
import re
import sys
import time
from collections.abc import Awaitable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import libraries
from .cell import Cell
from .checkpoints import Checkpoints, Resumed
from .contexts import Contexts
from .kernel import add_working_directory_to_path, make_kernel, pack
from .link import HOST, IOPUB, Link, Message, Refused, decode
from .loop import Loop
from .magics import SessionMagics
from .streams import Audience, OutStream

if TYPE_CHECKING:
    from .debugger import Debugger
    from .preloaded import Preloaded
    from .snapshot.orders import Orders

COMM_TYPES = ("comm_open", "comm_msg", "comm_close")
BUSY = b'{"execution_state":"busy"}'
IDLE = b'{"execution_state":"idle"}'

# What an interpreter, its C library and IPython read only as they start.
STARTUP_VARIABLES = re.compile("PYTHON|LD_|LANG|LC_|MALLOC_|GLIBC_|HOME$|TMPDIR$|IPY|JUPYTER")


class Engine:
    def __init__(self, link: Link) -> None:
        self.link = link
        self.audience = Audience()
        self.kernel = make_kernel(link)
        self.shell = self.kernel.shell
        self.magics = SessionMagics(self)
        self.shell.register_magics(self.magics)
        self._run_code, self.shell.run_code = self.shell.run_code, self._enter_code
        self.contexts = Contexts(self.shell)
        self.imports = libraries.ImportWatcher()
        self.imports.watch("matplotlib.font_manager", libraries.add_fallback_fonts)
        self.preloaded: Preloaded | None = None  # in a template's fork
        self._debugger: Debugger | None = None
        self.handlers = {
            "configure": self._configure,
            "guest_drop_context": self._drop_context,
            "snapshot_order": self._obey_order,
            "variables_request": self._list_variables,
            "execute_request": self._execute,
            "checkpoint_request": self._checkpoint,
            "rollback_request": self._rollback,
            "debug_request": self._debug,
            "shutdown_request": self._shut_down,
        }
        info = {"status": "ok", **self.kernel.kernel_info}
        self._ready = pack({"checkpoints": True, "kernel_info": info})
        self._configuration: str | None = None
        self._wakeup: asyncio.Future[None] | None = None
        self._request: Message | None = None
        self._handling = self._deaf = False
        self.is_blank = False  # it has a session, but has done nothing that it would miss
        self._started_wrong = False

    @cached_property
    def snapshots(self) -> Orders:
        from .snapshot.orders import Orders  # most sessions of a notebook never need it

        return Orders(self)

    def open(self, session: str | None = None) -> None:
        """Makes what must not be shared with a template. The link is attached."""
        self.loop = Loop()
        self.checkpoints = Checkpoints(self.link, self.loop)
        self.kernel.take_identity(session)
        self.loop.asyncio.add_reader(self.link.requests.fileno(), self._on_readable)

    def run(self, inherited_session: str | None = None) -> None:
        """A new interpreter that inherits a session has a configuration and a testament waiting."""
        self.open(inherited_session)
        sys.stdout = OutStream("stdout", self.link, self.audience)
        sys.stderr = OutStream("stderr", self.link, self.audience)
        self.streams = sys.stdout, sys.stderr
        add_working_directory_to_path()
        self.first_environment, self.first_path = dict(os.environ), list(sys.path)
        self.shell.history_manager.dir_hist[:] = [Path.cwd()]
        self.shell.starting_dir = os.getcwd()
        testament = None
        if inherited_session is None:
            self.checkpoints.go_live()
            self.link.post(self.link.frame(HOST, "ready", content=self._ready))
            self.is_blank = True
        else:
            self._apply(self.link.next_answer())
            testament = self.link.next_answer()
            self.checkpoints.go_live()
        self.loop.run(self._serve(testament))

    async def _serve(self, testament: Message | None) -> None:
        while not (self.shell.exit_now or self.link.in_child):
            try:
                await (self._take_over(testament) if testament else self.step())
                testament = None
            except Resumed as resumed:
                testament = resumed.testament

    async def step(self) -> None:
        self._handling = False
        if self.checkpoints.rescue_is_due:
            await self.checkpoints.renew_rescue_point()
        request = await self._next_request()
        self._handling = True
        handler = self.handlers.get(request["msg_type"], self._delegate)
        try:
            if self.is_blank and handler not in (self._configure, self._delegate, self._shut_down):
                self._begin_work(request)
            await handler(request)
        except Resumed:
            raise
        except (Exception, KeyboardInterrupt, SystemExit, asyncio.CancelledError) as error:
            self.loop.disarm()
            if not isinstance(error, Refused):
                self.kernel.log.exception("cannot handle %s", request["msg_type"])
            self.link.post(self.ending(request, failure(error)))

    def _begin_work(self, request: Message) -> None:
        """The last moment to give way to a new interpreter, if that would behave differently."""
        if (
            request["msg_type"] == "debug_request"
            and request["content"].get("command") == "debugInfo"
        ):
            return
        self.is_blank = False
        if self._started_wrong or (self.preloaded and not self.preloaded.suits_session()):
            count = self.shell.execution_count
            self.link.call("start_cold", [request["frame"]], execution_count=count, then="begin")

    # Waiting

    async def _next_request(self) -> Message:
        if self._deaf:
            self._deaf = False
            self.loop.asyncio.add_reader(self.link.requests.fileno(), self._on_readable)
        while self._request is None:
            self._wakeup = self.loop.asyncio.create_future()
            try:
                await self._wakeup
            except asyncio.CancelledError:
                self.loop.uncancel()
        request, self._request = self._request, None
        return request

    def _on_readable(self) -> None:
        """Reads no request before its turn, since a rollback would forget it."""
        if self._wakeup and not self._wakeup.done():
            if request := self.link.next_request():
                self._request = request
                self._wakeup.set_result(None)
        elif self._handling and not self.loop.has_job:
            waiting = self.link.next_request(peek=True)
            if waiting and waiting["msg_type"] in COMM_TYPES:
                self.link.next_request()
                self._comm_during_cell(waiting)
            elif waiting:
                self._deaf = True
                self.loop.asyncio.remove_reader(self.link.requests.fileno())

    def _comm_during_cell(self, request: Message) -> None:
        """A cell may be awaiting the very widget that this message is for."""
        cell = self.latest
        self.set_parent(request)
        self.link.send(self.status(request, BUSY))
        try:
            self.kernel.shell_handlers[request["msg_type"]](request["channel"], [], request)
        finally:
            self.set_parent(cell)
            speaker = self.link.frame(HOST, "speaker", cell["raw_header"])
            self.link.send(self.status(request, IDLE) + speaker)

    # Pieces of an answer

    def set_parent(self, request: Message) -> None:
        self.latest = request
        self.kernel.set_parent([], request, "shell")
        self.audience.set(request)

    def status(self, request: Message, state: bytes = BUSY) -> bytes:
        return self.link.frame(IOPUB, "status", request["raw_header"], state)

    def ending(self, request: Message, content: Any, metadata: Any = b"{}") -> bytes:
        """The reply, if the request is of a kind that has one, and idle."""
        if request["channel"] == HOST:
            return b""
        stem, _, suffix = request["msg_type"].rpartition("_")
        if suffix != "request":
            return self.status(request, IDLE)
        kind = pack(f"{stem}_reply").decode()[1:-1]
        reply = self.link.frame(
            request["channel"], kind, request["raw_header"], pack(content), pack(metadata)
        )
        return reply + self.status(request, IDLE)

    # Requests

    async def _configure(self, message: Message) -> None:
        if message["msg_id"] != self._configuration:  # init repeats it after a rescue
            self._apply(message)

    def _apply(self, message: Message) -> None:
        settings = message["content"]
        for name, value in (settings.get("env") or {}).items():
            self.first_environment[name] = value
            if os.environ.get(name) != value:
                os.environ[name] = value
                self._started_wrong |= bool(STARTUP_VARIABLES.match(name))
                if name == "TZ":
                    time.tzset()
        if self._configuration is None and os.environ.get("KERNELHOST_OWN_HOME"):
            from .settings import apply

            apply(self.shell)
        if self._configuration is None and settings.get("seed") is not None:
            libraries.seed(settings["seed"], self.imports)
        if name := os.environ.get("JPY_SESSION_NAME"):
            self.shell.user_ns["__session__"] = name
        self._configuration = message["msg_id"]
        self.checkpoints.rescue = self.checkpoints.rescue_is_due = bool(settings.get("rescue"))

    async def _drop_context(self, message: Message) -> None:
        self.contexts.drop(message["content"].get("id"))
        self.checkpoints.rescue_is_due = self.checkpoints.rescue
        reply = b'{"status":"ok"}'
        self.link.post(
            self.link.frame(HOST, "guest_drop_context_reply", message["raw_header"], reply)
        )

    async def _obey_order(self, _: Message) -> None:
        self.loop.forget_interrupt()
        with suppress(KeyboardInterrupt):
            self.loop.arm()
            self.snapshots.obey_latest()
        self.loop.disarm()

    async def _list_variables(self, request: Message) -> None:
        self.link.post(self.status(request))
        self.link.post(self.ending(request, {"status": "ok", **self.snapshots.variables()}))

    def _execute(self, request: Message) -> Awaitable[None]:
        return Cell(self, request).run()

    def _enter_code(self, *arguments: Any, **options: Any) -> Awaitable[bool]:
        self.loop.enter_cell()
        return self._run_code(*arguments, **options)

    async def _delegate(self, request: Message) -> None:
        """Completion, inspection, history and comms are ipykernel's own."""
        kind = request["msg_type"]
        busy = self.status(request)
        if kind in COMM_TYPES:
            self.set_parent(request)
            self.checkpoints.memory_changed = True
            busy += self.link.frame(HOST, "speaker", request["raw_header"])
        self.loop.forget_interrupt()
        self.link.send(busy)
        handler = self.kernel.shell_handlers.get(kind)
        if handler is None:
            raise Refused(f"The Python engine has no {kind}.")
        self.loop.arm()
        if inspect.isawaitable(result := handler(request["channel"], [], request)):
            await result
        self.loop.disarm()
        self.link.post(self.status(request, IDLE))

    async def _checkpoint(self, request: Message) -> None:
        self.link.post(self.status(request))
        name = await self.checkpoints.save(request["content"].get("name"))
        self.link.post(self.ending(request, {"status": "ok", "name": name}))

    async def _rollback(self, request: Message) -> None:
        self.link.post(self.status(request))
        self.checkpoints.go_back(
            request["content"].get("name"), self.shell.execution_count, "reply", request["frame"]
        )

    async def _debug(self, request: Message) -> None:
        from .debugger import Debugger

        self._debugger = self._debugger or Debugger(self)
        self._debugger.answer(request)

    async def _shut_down(self, request: Message) -> None:
        content = {"status": "ok", "restart": bool(request["content"].get("restart"))}
        self.link.tell("rescue_point")
        self.link.send(self.status(request) + self.ending(request, content))
        self.shell.exit_now = True

    async def _take_over(self, testament: Message) -> None:
        """Goes on from a checkpoint or from nothing, with what the engine before was doing."""
        will = testament["content"]
        history = self.shell.history_manager
        for _ in range(self.shell.execution_count, will.get("execution_count", 0)):
            history.input_hist_parsed.append("")  # so that In[n] is still cell n
            history.input_hist_raw.append("")
            self.shell.execution_count += 1
        if not testament["buffers"]:
            return
        self._handling = True
        request = decode(bytes(testament["buffers"][0]))
        if will["then"] == "begin":
            self._request = request
        elif will["then"] == "reply":
            self.link.post(self.ending(request, {"status": "ok", "name": will["name"]}))
        else:
            await Cell(self, request).resume(will, testament["buffers"][1:])


def failure(error: BaseException) -> dict[str, Any]:
    return {"status": "error", "ename": type(error).__name__, "evalue": str(error), "traceback": []}
