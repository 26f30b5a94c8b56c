"""ipykernel's own kernel and shell, never started, with the link in place of their sockets.

Libraries recognise a notebook by the shell's class and reach widgets through the kernel, so both
are the real ones.
"""

from __future__ import annotations

import importlib.util
import json
import logging
import os
import pdb
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from types import TracebackType
from typing import Any

from IPython.core import debugger
from IPython.core.error import UsageError
from jupyter_client import jsonutil
from jupyter_client.session import Session, extract_header
from tornado.ioloop import IOLoop
from traitlets.config import Config

from .formatting import format_plain_values_directly
from .link import IOPUB, NO_PARENT, STDIN, Link, Message, Refused

PACKAGE_FOLDER = os.path.dirname(__file__)
END_OF_INPUT = "\x04"
NEEDS_NO_DISPLAY = (None, "inline", "asyncio", "ipympl", "widget", "nbagg", "notebook", "webagg")

_encode = json.JSONEncoder(
    default=jsonutil.json_default, ensure_ascii=False, allow_nan=False, separators=(",", ":")
).encode


@contextmanager
def _debugpy_hidden() -> Iterator[None]:
    """ipykernel imports it on sight, which is slow. debugger.py does when a client attaches."""
    sys.modules["debugpy"] = None  # type: ignore[assignment]
    try:
        yield
    finally:
        del sys.modules["debugpy"]


with _debugpy_hidden():
    with suppress(ImportError):  # before ipykernel 6.5 it insists, and is left out
        import ipykernel.debugger  # noqa: F401
    from ipykernel.ipkernel import IPythonKernel as StockKernel


def pack(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    try:
        text = _encode(value)
    except (TypeError, ValueError):
        text = _encode(jsonutil.json_clean(value))
    return text.encode("utf-8", "replace")


class LinkSession(Session):
    """Its streams are the link's channel numbers."""

    link: Link

    def send(
        self,
        stream: int | None,
        msg_or_type: Message | str,
        content: Any = None,
        parent: Message | None = None,
        ident: Any = None,
        buffers: Any = None,
        track: bool = False,
        header: Message | None = None,
        metadata: Any = None,
    ) -> Message:
        message = msg_or_type
        if isinstance(message, str):
            message = self.msg(message, content, parent, header, metadata)
        kind = message["header"]["msg_type"]
        try:
            frame = self.link.frame(
                IOPUB if stream is None else stream,
                kind,
                pack(message["parent_header"]),
                pack(message["content"] or {}),
                pack(message["metadata"] or {}),
                [memoryview(part).tobytes() for part in buffers or message.get("buffers") or ()],
            )
        except Refused as refusal:
            print(refusal, file=sys.stderr)
            return message
        if kind == "execute_result":  # the reply is next, so there is no text to wait for
            self.link.post(frame)
        else:
            self.link.send(frame)
        return message

    def msg(
        self,
        msg_type: str,
        content: Any = None,
        parent: Message | None = None,
        header: Message | None = None,
        metadata: Any = None,
    ) -> Message:
        """The link writes the rest of the header when the message is sent."""
        header = header or {"msg_id": "", "msg_type": msg_type}
        return {
            "header": header,
            "msg_id": header["msg_id"],
            "msg_type": header["msg_type"],
            "parent_header": extract_header(parent),
            "content": {} if content is None else content,
            "metadata": metadata or {},
        }


class SessionLog(logging.Handler):
    """ipykernel's own complaints are for the operator, not for the notebook."""

    def __init__(self, link: Link) -> None:
        super().__init__()
        self.link = link

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            os.write(self.link.log, f"{self.format(record)}\n".encode(errors="replace"))


class IPythonKernel(StockKernel):
    @property
    def io_loop(self) -> IOLoop:
        return IOLoop.current()

    @cached_property  # IPython draws the banner's tip from `random`, which may have been seeded
    def kernel_info(self) -> dict[str, Any]:
        debugger = importlib.util.find_spec("debugpy") is not None
        features = ["debugger"] if debugger else []
        return {**super().kernel_info, "supported_features": features, "debugger": debugger}

    def _input_request(
        self, prompt: str, ident: Any, parent: Message, password: bool = False
    ) -> str:
        link = self.session.link
        content = pack({"prompt": prompt, "password": password})
        frame = link.frame(STDIN, "input_request", parent.get("raw_header", NO_PARENT), content)
        try:
            value = link.ask(frame, "input_reply").get("value", "")
        except KeyboardInterrupt:
            raise KeyboardInterrupt("Interrupted by user") from None
        if value == END_OF_INPUT:
            raise EOFError
        return value

    def take_identity(self, session: str | None) -> None:
        self.ident = self.session.session = self.session.link.session = session or str(uuid.uuid4())
        self.session.key = b""


def make_kernel(link: Link) -> IPythonKernel:
    config = Config()
    config.HistoryManager.hist_file = ":memory:"  # a file would need a thread to write it
    config.HistoryManager.connection_options = {"check_same_thread": False}
    config.IPKernelApp.name = "kernelhost"  # tqdm knows a notebook by this section
    log = logging.getLogger("IPKernelApp")
    log.propagate = False
    log.addHandler(SessionLog(link))
    session = LinkSession(config=config)
    session.link = link
    kernel = IPythonKernel.instance(config=config, session=session, iopub_socket=IOPUB, log=log)

    shell = kernel.shell
    format_plain_values_directly(shell.display_formatter)
    shell.enable_gui = _enable_gui
    find_exception = shell._get_exc_info
    shell._get_exc_info = lambda *given: _without_our_frames(*find_exception(*given))
    shell.extension_manager.load_extension("storemagic")
    shell.user_ns_hidden.update(shell.user_ns)

    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    debugger.Pdb = pdb.Pdb = debugger.InterruptiblePdb  # type: ignore[misc]
    pdb.set_trace = debugger.set_trace
    return kernel


def run_startup_file(shell: Any) -> None:
    path = os.environ.get("PYTHONSTARTUP", "")
    if os.path.isfile(path):
        with open(path, "rb") as file:
            exec(compile(file.read(), path, "exec"), shell.user_ns)
        shell.user_ns_hidden.update(shell.user_ns)


def add_working_directory_to_path() -> None:
    """After the standard library and before installed packages, as IPython has it."""
    installed = (i for i, folder in enumerate(sys.path) if folder.endswith("-packages"))
    if not getattr(sys.flags, "safe_path", False):
        sys.path.insert(next(installed, 0), "")


def _enable_gui(gui: str | None = None) -> None:
    if gui not in NEEDS_NO_DISPLAY:
        raise UsageError(f"A jail has no display for {gui} windows. Use %matplotlib inline.")


def _without_our_frames(
    kind: type, error: BaseException | None, traceback: TracebackType | None
) -> tuple[type, BaseException | None, TracebackType | None]:
    """Keeps the first entry, which IPython takes to be its own and skips."""
    _prune(traceback)
    seen = set()
    link = error
    while link is not None and id(link) not in seen:
        seen.add(id(link))
        _prune(link.__traceback__)
        link = link.__cause__ or link.__context__
    return kind, error, traceback


def _prune(entry: TracebackType | None) -> None:
    while entry and (following := entry.tb_next):
        if following.tb_frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
            entry.tb_next = following.tb_next
        else:
            entry = following
