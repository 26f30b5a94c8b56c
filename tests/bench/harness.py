"""What the benchmarks share: a result row, a lean ZeroMQ client and a reading of memory."""

import hashlib
import hmac
import json
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import zmq
from jupyter_client import write_connection_file
from support import load

# Between starts, so that each meets a quiet machine and a full stock.
PAUSE_SECONDS = 0.2


@dataclass
class Row:
    name: str
    ours: float
    peer: float  # or None, where the target is absolute
    unit: str
    target: str  # or None, for a figure that only explains another
    met: bool
    headline: tuple = ()  # its title and its peer, if it is drawn in the chart


def timed(action):
    """Milliseconds."""
    return load.timed(action) * 1e3


def pss(pid):
    """In MB. A process that has ended since it was listed has none."""
    with suppress(FileNotFoundError, ProcessLookupError):
        for line in Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines():
            if line.startswith("Pss:"):
                return int(line.split()[1]) * 1024 / 1e6
    return 0


def family(pid):
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


class LeanKernel:
    """A kernel and a client that does no more than the protocol asks, so the kernel is measured."""

    def __init__(self, user, argv):
        self.key = uuid.uuid4().hex.encode()
        path = user.folder / f"{uuid.uuid4().hex}.json"
        _, info = write_connection_file(str(path), ip="127.0.0.1", key=self.key)
        self.context = zmq.Context()
        self.shell = self.context.socket(zmq.DEALER)
        self.iopub = self.context.socket(zmq.SUB)
        self.iopub.subscribe(b"")
        for socket, port in (self.shell, "shell_port"), (self.iopub, "iopub_port"):
            socket.rcvhwm, socket.reconnect_ivl, socket.rcvtimeo = 0, 2, 120_000
            socket.connect(f"tcp://127.0.0.1:{info[port]}")
        with open("/dev/null", "wb") as null:
            self.process = user.spawn([*argv, "-f", path], stdout=null, stderr=null)
        while True:
            self._send("kernel_info_request", {})
            self.shell.recv_multipart()
            if self.iopub.poll(10):
                return

    def close(self):
        self.process.terminate()
        self.process.wait()
        self.context.destroy(linger=0)

    def _send(self, kind, content):
        request = uuid.uuid4().hex
        header = {"msg_id": request, "msg_type": kind, "session": "bench", "username": ""}
        header |= {"version": "5.3", "date": "2026-01-01T00:00:00Z"}
        parts = [json.dumps(header).encode(), b"{}", b"{}", json.dumps(content).encode()]
        signature = hmac.new(self.key, b"".join(parts), hashlib.sha256).hexdigest().encode()
        self.shell.send_multipart([b"<IDS|MSG>", signature, *parts])
        return request.encode()

    def run(self, code):
        """Waits for the reply and for idle, and returns the raw content of each iopub message."""
        request = self._send("execute_request", {"code": code, "silent": False})
        contents = []
        while True:
            parent, _, content = self.iopub.recv_multipart()[-3:]
            if request in parent:
                contents.append(content)
                if b'"execution_state"' in content and b'"idle"' in content:
                    break
        reply = json.loads(self.shell.recv_multipart()[-1])
        assert reply["status"] == "ok", reply
        return contents
