"""The visual debugger: ipykernel's, over a plain socket to debugpy.

Nothing starts until a client sends `initialize`. From then on init passes requests to a thread of
their own, which answers while the engine's is stopped at a breakpoint.
"""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import json
import os
import queue
import socket
import threading
from typing import TYPE_CHECKING, Any, Callable

from IPython.core.inputtransformer2 import leading_empty_lines

from .kernel import PACKAGE_FOLDER, pack
from .link import IOPUB, NO_PARENT, Message, Refused

if TYPE_CHECKING:
    from .engine import Engine

OUR_FILES = os.path.dirname(os.path.dirname(PACKAGE_FOLDER)) + "/**"
PYDEVD_SETTINGS = {
    "PYDEVD_DISABLE_FILE_VALIDATION": "1",  # or it warns about Python's own frozen modules
    "PYDEVD_USE_FRAME_EVAL": "NO",
}
NO_CHECKPOINTS = "the debugger has been started, and runs until the kernel is restarted"


def _start_thread(run: Callable[[], None]) -> None:
    thread = threading.Thread(target=run, name="debugger", daemon=True)
    vars(thread).update(pydev_do_not_trace=True, is_pydev_daemon_thread=True)
    thread.start()


class Adapter:
    """One connection to debugpy, in the Debug Adapter Protocol. It has ipykernel's interface."""

    def __init__(self, address: tuple[str, int], on_event: Callable[[Message], None]) -> None:
        self._address, self._on_event = address, on_event
        self._socket = socket.create_connection(address)
        self._received: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        _start_thread(self._read)

    def get_host_port(self) -> tuple[str, int]:
        return self._address

    def close(self) -> None:
        self._socket.close()

    async def send_dap_request(self, request: Message) -> Message:
        self._write(request)
        while message := self._received.get():
            if message.get("command") == request["command"]:
                return message
            if message["type"] == "event" and request["command"] == "attach":
                # debugpy answers an attach only after this, which Jupyter's clients never send.
                self._write({"type": "request", "seq": 0, "command": "configurationDone"})
        self._received.put(None)
        raise Refused("debugpy has ended. Restart the kernel to debug again.")

    def _write(self, message: Message) -> None:
        body = pack(message)
        self._socket.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    def _read(self) -> None:
        try:
            with self._socket.makefile("rb") as stream:
                while header := stream.readline():
                    stream.readline()
                    message = json.loads(stream.read(int(header.partition(b":")[2])))
                    if message["type"] == "event":
                        self._on_event(message)
                    if message["type"] == "response" or message.get("event") == "initialized":
                        self._received.put(message)
        except OSError:
            pass
        finally:
            self._received.put(None)


class Debugger:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.link = engine.link
        self._stock: Any = None  # ipykernel's Debugger
        self._lock = threading.Lock()

    def answer(self, request: Message) -> None:
        asked = request["content"]
        reply = {"type": "response", "seq": 0, "request_seq": asked.get("seq"), "success": True}
        reply["command"] = asked.get("command")
        self.link.post(self.engine.status(request))
        try:
            with self._lock:
                reply.update(self._reply(asked))
        except Exception as error:
            why = str(error) if isinstance(error, Refused) else f"{type(error).__name__}: {error}"
            reply.update(success=False, message=why, body={})
        self.link.post(self.engine.ending(request, reply))

    def _reply(self, request: Message) -> Message:
        command = request.get("command")
        if not self._stock and command == "debugInfo":  # which clients send to every kernel
            return {"body": _info_before_start()}
        if not self._stock and command == "initialize":
            self._start_debugpy()
        if not self._stock or not (
            self._stock.is_started or command in ("initialize", "debugInfo")
        ):
            raise Refused("The debugger is not on. Send `initialize` first.")
        if command == "attach":
            rules = [{"path": OUR_FILES, "include": False}]
            request["arguments"] = {**request.get("arguments", {}), "rules": rules}
        try:
            self._stock.process_request(request).send(None)  # which blocks, and never suspends
        except StopIteration as finished:
            return finished.value
        raise Refused(f"This ipykernel's debugger cannot answer {command} here.")

    def _start_debugpy(self) -> None:
        if not importlib.util.find_spec("debugpy"):
            raise Refused("The debugger needs debugpy. Install it in the kernel's environment.")
        for name, value in PYDEVD_SETTINGS.items():
            os.environ.setdefault(name, value)
        import debugpy
        import ipykernel.debugger
        from ipykernel.compiler import get_tmp_directory

        stock = importlib.reload(ipykernel.debugger).Debugger  # debugpy was hidden the first time
        given = {"log": self.engine.kernel.log, "kernel_modules": [OUR_FILES], "just_my_code": True}
        parameters = inspect.signature(stock).parameters.values()
        wanted = [each for each in parameters if each.name in given or each.default is each.empty]
        made = stock(**{each.name: given.get(each.name) for each in wanted})
        made.start, made.stop = self._connect, self._disconnect

        os.makedirs(get_tmp_directory(), exist_ok=True)
        self.engine.checkpoints.switch_off(NO_CHECKPOINTS)
        debugpy.configure(subProcess=False)
        self._address = debugpy.listen(("127.0.0.1", 0))
        self._stock = made
        _start_thread(self._serve)
        self.link.tell("debugger")

    def _serve(self) -> None:
        while True:
            self.answer(self.link.next_debug_request())

    def _connect(self) -> bool:
        self._stock.debugpy_client = Adapter(self._address, self._on_event)
        # A breakpoint's line counts a cell's leading blank lines.
        transforms = self.engine.shell.input_transformer_manager.cleanup_transforms
        self._transforms = list(transforms)
        transforms[:] = [each for each in transforms if each is not leading_empty_lines]
        return True

    def _disconnect(self) -> None:
        self._stock.debugpy_client.close()
        self.engine.shell.input_transformer_manager.cleanup_transforms[:] = self._transforms

    def _on_event(self, event: Message) -> None:
        if event["event"] == "stopped":
            self._stock.stopped_threads = {*self._stock.stopped_threads, event["body"]["threadId"]}
        elif event["event"] == "continued":
            self._stock.stopped_threads = set()
        self.link.post(self.link.frame(IOPUB, "debug_event", NO_PARENT, pack(event)))


def _info_before_start() -> Message:
    from ipykernel.compiler import get_tmp_directory, get_tmp_hash_seed

    return {
        "isStarted": False,
        "hashMethod": "Murmur2",
        "hashSeed": get_tmp_hash_seed(),
        "tmpFilePrefix": get_tmp_directory() + os.sep,
        "tmpFileSuffix": ".py",
        "breakpoints": [],
        "stoppedThreads": [],
        "richRendering": True,
        "exceptionPaths": ["Python Exceptions"],
    }
