"""The engine's end of its sockets to init. guest/init/relay.h and engine_socket.h describe them."""

from __future__ import annotations

import array
import itertools
import json
import os
import socket
import struct
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from .libc import flush_c_streams, line_buffer_c_stdout, memory_file

Message = dict[str, Any]  # as jupyter_client has it, plus "channel", "frame" and "raw_header"

SHELL, CONTROL, STDIN, IOPUB, HOST = range(5)

FRAME_MAX = 128 * 2**20
INLINE_MAX = 64 * 2**10
HANDOFF_MAX = 256 * 2**10
NO_PARENT = b"{}"

TICKET = struct.Struct("=Q")
PREFIX = struct.Struct("<IBxH")
ONE_DESCRIPTOR = socket.CMSG_SPACE(4)
CLOSE_ON_EXEC = int(socket.MSG_CMSG_CLOEXEC)
DONT_WAIT = int(socket.MSG_DONTWAIT)
PEEK = int(socket.MSG_PEEK)

# A signal handler that prints can take the receipt that the code beneath it is waiting for.
RECEIPT_RECHECK = struct.pack("ll", 0, 100_000)

HEADER = (
    '{"msg_id":"%s_%d","msg_type":"%s","session":"%s","username":"user","date":"%s",'
    '"version":"5.3"}'
)

_decode_json = json.JSONDecoder(strict=False).raw_decode


class Refused(Exception):
    """Something asked of the engine that it will not do. The text is for the user."""

    def _render_traceback_(self) -> list[str]:
        return [f"Refused: {self}"]


def timestamp() -> str:
    second, nanoseconds = divmod(time.time_ns(), 10**9)
    return f"{_date_and_time(second)}.{nanoseconds // 1000:06}Z"


@lru_cache(maxsize=1)
def _date_and_time(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(second))


def encode(channel: int, parts: list[bytes]) -> bytes:
    sizes = list(map(len, parts))
    size = 4 * len(parts) + sum(sizes)
    if PREFIX.size + size > FRAME_MAX:
        raise Refused(
            f"A message of {size >> 20} MiB was left out: the limit is {FRAME_MAX >> 20} MiB."
        )
    prefix = struct.pack(f"<IBxH{len(parts)}I", size, channel, len(parts), *sizes)
    return b"".join([prefix, *parts])


def decode(frame: bytes) -> Message:
    _, channel, count = PREFIX.unpack_from(frame)
    start, parts = PREFIX.size + 4 * count, []
    for size in struct.unpack_from(f"<{count}I", frame, PREFIX.size):
        parts.append(frame[start : start + size])
        start += size
    header, parent, metadata, content = map(_parse, parts[:4])
    return {
        "header": header,
        "msg_id": header.get("msg_id"),
        "msg_type": header.get("msg_type", ""),
        "parent_header": parent,
        "metadata": metadata,
        "content": content,
        "buffers": [memoryview(part) for part in parts[4:]],
        "channel": channel,
        "frame": frame,
        "raw_header": parts[0],
    }


def _parse(part: bytes) -> dict[str, Any]:
    if part == b"{}":
        return {}
    try:
        return _decode_json(part.decode("utf-8", "replace").lstrip())[0]
    except (ValueError, RecursionError):  # sound JSON, but with a number too long for Python
        return {}


def _receive(source: socket.socket, flags: int = 0) -> Message:
    packet, attached, _, _ = source.recvmsg(INLINE_MAX, ONE_DESCRIPTOR, flags | CLOSE_ON_EXEC)
    if not packet:
        os._exit(1)  # init is gone, and with it the jail
    if not attached:
        return decode(packet[TICKET.size :])
    with open(array.array("i", attached[0][2])[0], "rb") as file:
        file.seek(0)
        return decode(file.read())


class Link:
    """Safe to use from any thread, signal handler or forked child."""

    def __init__(self) -> None:
        self.session = ""
        self.log = 2
        self.speaker: object = None  # who last wrote text, if nothing was sent since
        self.renew()
        os.register_at_fork(after_in_child=self._become_child)

    def renew(self) -> None:
        """Makes this process the one that waits for receipts and answers."""
        self._become_child()
        self.in_child = False
        self._tickets = itertools.count(1)
        self._receipt = 0

    def _become_child(self) -> None:
        self.in_child = True
        self._id_stem = os.urandom(12).hex()
        self._ids = itertools.count()
        self._waiting = threading.RLock()

    def attach(self, handoff: int) -> None:
        """Takes the working directory, environment and descriptors that init has ready."""
        with socket.socket(fileno=handoff) as source:
            text, fds, _, _ = socket.recv_fds(source, HANDOFF_MAX, 9)
        for fd in fds:
            os.set_inheritable(fd, False)
        directory, *variables = text.split(b"\0")[:-1]
        os.chdir(directory)
        for name, _, value in (variable.partition(b"=") for variable in variables):
            if os.environb.get(name) != value:
                os.environb[name] = value
        for place, fd in enumerate(fds[:3]):
            os.dup2(fd, place)
        os.close(fds[0])
        line_buffer_c_stdout()
        self.adopt(fds[1:])

    def adopt(self, fds: list[int]) -> None:
        # Python's text goes by copies of 1 and 2, so it survives code that redirects those.
        self.pipes = {"stdout": fds[0], "stderr": fds[1]}
        self.log = fds[2]
        self.sockets = [socket.socket(fileno=fd) for fd in fds[3:]]
        self.requests, self.answers, self.receipts, self.debug_requests = self.sockets[:4]
        self.snapshots = self.sockets[4]
        self.snapshots.setblocking(False)
        self.receipts.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, RECEIPT_RECHECK)
        self.descriptors = {0, 1, 2, *fds}
        self.renew()

    def frame(
        self,
        channel: int,
        kind: str,
        parent: bytes = NO_PARENT,
        content: bytes = b"{}",
        metadata: bytes = b"{}",
        buffers: Any = (),
    ) -> bytes:
        header = HEADER % (self._id_stem, next(self._ids), kind, self.session, timestamp())
        return encode(channel, [header.encode(), parent, metadata, content, *buffers])

    def post(self, frames: bytes, receipt: bool = False, fds: Sequence[int] = ()) -> int:
        """Sends without waiting. With `receipt`, returns a ticket for `settle`."""
        ticket = next(self._tickets) if receipt and not self.in_child else 0
        self.speaker = None
        flush_c_streams()
        if fds:  # which only a short message has
            socket.send_fds(self.requests, [TICKET.pack(ticket) + frames], fds)
            return ticket
        if TICKET.size + len(frames) <= INLINE_MAX:
            self.requests.send(TICKET.pack(ticket) + frames)
            return ticket
        with open(memory_file(), "wb") as file:
            file.write(frames)
            file.flush()
            socket.send_fds(self.requests, [TICKET.pack(ticket)], [file.fileno()])
        return ticket

    def settle(self, ticket: int) -> None:
        """Waits until init has passed that packet on, so that no later text can overtake it."""
        with self._waiting:
            while self._receipt < ticket:
                with suppress(BlockingIOError):
                    self._receipt = TICKET.unpack(self.receipts.recv(TICKET.size))[0]

    def send(self, frames: bytes, fds: Sequence[int] = ()) -> None:
        with self._waiting:
            self.settle(self.post(frames, receipt=True, fds=fds))

    def tell(self, kind: str, fds: Sequence[int] = (), **content: Any) -> None:
        self.send(self.frame(HOST, kind, content=json.dumps(content).encode()), fds)

    def next_request(self, peek: bool = False) -> Message | None:
        try:
            return _receive(self.requests, DONT_WAIT | (PEEK if peek else 0))
        except BlockingIOError:
            return None

    def next_answer(self) -> Message:
        return _receive(self.answers)

    def next_debug_request(self) -> Message:
        return _receive(self.debug_requests)

    def ask(self, frame: bytes, reply_type: str, fds: Sequence[int] = ()) -> dict[str, Any]:
        """Sends one message and returns the content of the next answer of that type."""
        if self.in_child:
            raise Refused("Only the kernel's own process can do that, not a child of it.")
        discard_waiting(self.answers)
        self.send(frame, fds)
        while (answer := self.next_answer())["msg_type"] != reply_type:
            pass
        return answer["content"]

    def call(
        self, kind: str, buffers: Any = (), fds: Sequence[int] = (), **content: Any
    ) -> dict[str, Any]:
        """Asks init or the supervisor for something, and raises if they refuse."""
        frame = self.frame(HOST, kind, content=json.dumps(content).encode(), buffers=buffers)
        answer = self.ask(frame, kind.removesuffix("_request") + "_reply", fds)
        if answer.get("status") == "error":
            raise Refused(answer["evalue"])
        return answer


def discard_waiting(source: socket.socket) -> None:
    with suppress(BlockingIOError):
        while source.recv(1, DONT_WAIT):
            pass
