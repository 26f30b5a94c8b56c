"""
Another Jupyter kernel as a child of the engine, for %%kernel.

jupyter_client's own blocking client would patch or start an event loop, so this holds the sockets.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
import weakref
from typing import Any, NoReturn

from IPython.display import clear_output, publish_display_data
from jupyter_client.connect import write_connection_file
from jupyter_client.kernelspec import KernelSpecManager, NoSuchKernel
from jupyter_client.session import Session
from zmq.constants import DEALER, SUB
from zmq.sugar.context import Context

from .link import Refused

POLL_MS = 100
MAX_LAST_WORDS = 500

# How a language is told that a variable of the environment has changed, and that it is gone.
JAVASCRIPT = "process.env[{0}] = {1};", "delete process.env[{0}];"
ENVIRONMENT = {
    "javascript": JAVASCRIPT,
    "typescript": JAVASCRIPT,
    "r": ("Sys.setenv({0} = {1});", "Sys.unsetenv({0});"),
    "java": ("System.setProperty({0}, {1});", "System.clearProperty({0});"),
}


class Result:
    def __init__(self, bundle: dict[str, Any]) -> None:
        self.bundle = bundle

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        return self.bundle


def _error(content: dict[str, Any]) -> Exception:
    members = {"_render_traceback_": lambda _: content.get("traceback", [])}
    return type(content.get("ename") or "Error", (Exception,), members)(content.get("evalue", ""))


def _end(process: subprocess.Popen[bytes], context: Any) -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    context.destroy(linger=0)


class OtherKernel:
    """It ends with the last reference to it."""

    def __init__(self, name: str) -> None:
        specs = KernelSpecManager()
        try:
            self.spec = specs.get_kernel_spec(name)
        except NoSuchKernel:
            there = ", ".join(sorted(specs.find_kernel_specs()))
            raise Refused(
                f'There is no kernel "{name}" beside this Python, only {there}.'
            ) from None
        self.session = Session()
        self.log = tempfile.TemporaryFile()
        self.environment: dict[str, str] = {}  # as the kernel was last told it
        with tempfile.NamedTemporaryFile(suffix=".json") as file:
            _, ports = write_connection_file(file.name, ip="127.0.0.1", key=self.session.key)
            self._start(file.name, ports)

    def _start(self, file: str, ports: Any) -> None:
        argv = [
            word.replace("{connection_file}", file).replace(
                "{resource_dir}", self.spec.resource_dir
            )
            for word in self.spec.argv
        ]
        env = {"NO_COLOR": "1", **os.environ, **self.spec.env}
        self.process = subprocess.Popen(
            argv,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=self.log,
            start_new_session=True,
        )
        context = Context()
        self.end = weakref.finalize(self, _end, self.process, context)
        self.shell, self.control = context.socket(DEALER), context.socket(DEALER)
        self.iopub = context.socket(SUB)
        self.iopub.rcvhwm = 0
        self.iopub.subscribe(b"")
        for channel in "shell", "control", "iopub":
            getattr(self, channel).connect(f"tcp://127.0.0.1:{ports[channel + '_port']}")
        while not self.iopub.poll(POLL_MS):  # until then, output would be lost
            self.session.send(self.shell, "kernel_info_request", {})
            self._receive(self.shell)

    def __reduce__(self) -> NoReturn:
        raise ValueError(f"the variables of {self.spec.display_name} end with its process")

    def _receive(self, socket: Any) -> dict[str, Any]:
        while not socket.poll(POLL_MS):
            if (status := self.process.poll()) is not None:
                self.log.seek(max(self.log.seek(0, os.SEEK_END) - MAX_LAST_WORDS, 0))
                raise Refused(
                    f"{self.spec.display_name} ended with status {status}, and its variables are "
                    f"gone.\n{self.log.read().decode(errors='replace')}".rstrip()
                )
        return self.session.recv(socket)[1]

    def _tell_environment(self) -> None:
        now = dict(os.environ)
        if forms := ENVIRONMENT.get(self.spec.language.lower()):
            changes = [
                forms[name not in now].format(json.dumps(name), json.dumps(now.get(name)))
                for name in {*now, *self.environment}
                if now.get(name) != self.environment.get(name)
            ]
            if changes:
                self._execute("\n".join(changes), silent=True)
        self.environment = now

    def _execute(self, code: str, silent: bool) -> Result | None:
        content = {
            "code": code,
            "silent": False,
            "store_history": not silent,
            "user_expressions": {},
            "allow_stdin": False,
            "stop_on_error": False,
        }
        request = self.session.send(self.shell, "execute_request", content)
        result = error = None
        while True:
            message = self._receive(self.iopub)
            kind, content = message["msg_type"], message["content"]
            if message["parent_header"].get("msg_id") != request["msg_id"]:
                continue
            if content.get("execution_state") == "idle":
                break
            if kind == "error":
                error = _error(content)
            elif kind == "execute_result":
                result = Result(content["data"])
            elif silent:
                continue
            elif kind == "stream":
                (sys.stderr if content["name"] == "stderr" else sys.stdout).write(content["text"])
            elif kind in ("display_data", "update_display_data"):
                publish_display_data(content["data"], content.get("metadata"))
            elif kind == "clear_output":
                clear_output(content.get("wait", False))
        while self.shell.poll(0):
            self.shell.recv_multipart()  # replies say no more than the output did
        if error:
            raise error
        return result

    def run(self, code: str) -> Result | None:
        try:
            self._tell_environment()
            return self._execute(code, silent=False)
        except KeyboardInterrupt:
            if self.spec.interrupt_mode == "message":
                self.session.send(self.control, "interrupt_request", {})
            else:
                os.killpg(self.process.pid, signal.SIGINT)
            raise


def run_in(namespace: dict[str, Any], name: str, code: str) -> Result | None:
    """The kernel is a variable, so it goes with its context, and a snapshot names it as unsaved."""
    variable = f"_{name}_kernel"
    kernel = namespace.get(variable)
    if not isinstance(kernel, OtherKernel):
        kernel = namespace[variable] = OtherKernel(name)
    try:
        return kernel.run(code)
    except Refused:
        del namespace[variable]
        raise


def end_those_in(namespace: dict[str, Any]) -> None:
    """At once, since a traceback may still refer to one."""
    for value in list(namespace.values()):
        if type(value) is OtherKernel:
            value.end()
