"""A running kernel and the real jupyter_client talking to it."""

import json
import time
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil
import zmq
from jupyter_client import BlockingKernelClient, write_connection_file

from support.user import PYTHON, WAIT

ENGINES = {"engine": ["--python", PYTHON], "bridge": ["--kernel", "python3"]}
OUTPUTS = ("stream", "display_data", "update_display_data", "execute_result", "error")


@dataclass
class Cell:
    reply: dict
    messages: list  # all of iopub from busy to idle

    def of_type(self, kind):
        return [m["content"] for m in self.messages if m["msg_type"] == kind]

    def stream(self, name):
        return "".join(c["text"] for c in self.of_type("stream") if c["name"] == name)

    @property
    def outputs(self):
        return [m for m in self.messages if m["msg_type"] in OUTPUTS]

    @property
    def stdout(self):
        return self.stream("stdout")

    @property
    def stderr(self):
        return self.stream("stderr")

    @property
    def status(self):
        return self.reply["content"]["status"]

    @property
    def error(self):
        """The content of the last error output, or None."""
        return (self.of_type("error") or [None])[-1]

    @property
    def value(self):
        """The text of the cell's value, or None. The cell must have succeeded."""
        assert self.status == "ok", self.reply["content"]
        return next((c["data"]["text/plain"] for c in self.of_type("execute_result")), None)

    @property
    def verdict(self):
        return self.reply["metadata"]["kernelhost"]


class Client:
    def __init__(self, connection_file):
        self.client = BlockingKernelClient(connection_file=str(connection_file))
        self.client.load_connection_file()
        self.client.context.setsockopt(zmq.RCVHWM, 0)  # a slow test must not lose output
        self.client.start_channels(hb=False)
        self.seen = []

    def close(self):
        self.client.stop_channels()
        self.client.context.destroy(linger=0)

    def socket(self, channel):
        """A blocking view of a channel's socket, which older clients make asynchronous."""
        return zmq.Socket.shadow(getattr(self.client, f"{channel}_channel").socket.underlying)

    def has_message(self, channel, milliseconds):
        return self.socket(channel).poll(milliseconds)

    def wait_for_ready(self, process=None):
        """Asks until a request's statuses arrive, which shows that iopub is subscribed."""
        deadline = time.monotonic() + WAIT
        while True:
            request = self.client.kernel_info()
            while not self.has_message("shell", 100):
                assert process is None or process.poll() is None, "the kernel exited"
                assert time.monotonic() < deadline, "the kernel did not answer"
            self.info = self.reply(request)["content"]
            while self.has_message("iopub", 200):
                message = self.client.get_iopub_msg(timeout=WAIT)
                if _is_for(message, request) and _is_idle(message):
                    return

    def reply(self, request, channel="shell"):
        while True:
            message = getattr(self.client, f"get_{channel}_msg")(timeout=WAIT)
            if _is_for(message, request):
                return message

    def wait_for(self, request, condition):
        """Reads iopub until a message of that request meets the condition."""
        for message in self.seen:
            if _is_for(message, request) and condition(message):
                return message
        while True:
            self.seen.append(message := self.client.get_iopub_msg(timeout=WAIT))
            if _is_for(message, request) and condition(message):
                return message

    def wait_for_output(self, request, text):
        self.wait_for(request, lambda m: text in m["content"].get("text", ""))

    def send(self, kind, content=None, channel="shell", header=None, metadata=None, buffers=None):
        message = self.client.session.msg(kind, content or {}, metadata=metadata)
        message["header"].update(header or {})
        self.client.session.send(self.socket(channel), message, buffers=buffers)
        return message["header"]["msg_id"]

    def submit(self, code, **options):
        return self.client.execute(code, **options)

    def finish(self, request, channel="shell"):
        self.wait_for(request, _is_idle)
        messages = [m for m in self.seen if _is_for(m, request)]
        self.seen = [m for m in self.seen if not _is_for(m, request)]
        return Cell(self.reply(request, channel), messages)

    def run(self, code, **options):
        return self.finish(self.submit(code, **{"stop_on_error": False, **options}))

    def ask(self, kind, content=None, channel="shell"):
        return self.reply(self.send(kind, content, channel), channel)["content"]

    def interrupt(self):
        assert self.ask("interrupt_request", channel="control")["status"] == "ok"


class Kernel(Client):
    """`kernelhost kernel OPTIONS`, or with `argv` any kernel; it ends with the user's context."""

    def __init__(self, user, *options, argv=None, transport="ipc", ready=True, **popen):
        name = uuid.uuid4().hex[:8]
        runtime = user.mkdir(user.folder / "runtime")
        self.connection_file = runtime / f"{name}.json"
        write_connection_file(
            str(self.connection_file),
            ip=str(runtime / name) if transport == "ipc" else "127.0.0.1",
            key=uuid.uuid4().hex.encode(),
            transport=transport,
        )
        user.own(self.connection_file)
        self.log_file = runtime / f"{name}.log"
        argv = argv or [user.program, "kernel", *options]
        with self.log_file.open("wb") as log:
            self.process = user.spawn(
                [*argv, "-f", self.connection_file], stderr=log, start_new_session=True, **popen
            )
        super().__init__(self.connection_file)
        user.callback(self.close)
        if ready:
            self.wait_for_ready(self.process)

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    @property
    def processes(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def process_named(self, name):
        return next(p for p in self.processes if p.name() == name)


def puppet_options(user):
    """The options that run support/puppet.py as the kernel."""
    spec = user.mkdir(user.folder / "puppet")
    source = Path(__file__).with_name("puppet.py").read_text()
    argv = [PYTHON, "-c", source, "{connection_file}"]
    described = {"argv": argv, "display_name": "Puppet", "language": "puppet"}
    user.write(spec / "kernel.json", json.dumps(described))
    return ["--kernel", spec]


def _is_for(message, request):
    return (message["parent_header"] or {}).get("msg_id") == request


def _is_idle(message):
    return message["content"].get("execution_state") == "idle"
