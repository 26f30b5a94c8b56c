"""Init alone, with the test as its supervisor and its engine, for orders that are hard to force."""

import fcntl
import json
import os
import socket
import struct
from contextlib import ExitStack

import psutil
from support.kernel import WAIT
from support.user import PROGRAM

HOST = 4


def frame(kind, **content):
    header = {"msg_id": kind, "msg_type": kind, "session": "test"}
    parts = [json.dumps(part).encode() for part in (header, {}, {}, content)]
    body = struct.pack("<4I", *map(len, parts)) + b"".join(parts)
    return struct.pack("<IBxH", len(body), HOST, len(parts)) + body


def test_a_fork_that_goes_live_before_it_is_configured_stays_the_only_engine(tmp_path):
    other = tmp_path / "python"
    other.write_text("#!/bin/sh\nexec /bin/sleep 5\n")
    other.chmod(0o755)
    link, their_link = socket.socketpair()
    handoff, their_handoff = socket.socketpair(type=socket.SOCK_SEQPACKET)
    places = {3: their_link, 4: their_link, 5: their_handoff}  # 4 is only passed on
    copies = {place: fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, 10) for place, end in places.items()}
    moves = [(os.POSIX_SPAWN_DUP2, copy, place) for place, copy in copies.items()]
    init = os.posix_spawn(PROGRAM.parent / "guest/init", ["init", "forked"], {}, file_actions=moves)
    with ExitStack() as stack:
        stack.callback(os.waitpid, init, 0)
        for end in link, handoff, their_link, their_handoff:
            stack.enter_context(end)
        handoff.settimeout(WAIT)
        _, fds, _, _ = socket.recv_fds(handoff, 2**16, 16)
        for fd in *fds, *copies.values():
            stack.callback(os.close, fd)
        requests, receipts = fds[4], fds[6]

        live = frame("live", pid=os.getpid(), interpreter=str(other))
        os.write(requests, struct.pack("=Q", 1) + live)
        os.read(receipts, 8)
        link.sendall(frame("configure"))
        assert b"configure" in os.read(requests, 2**16)
        assert psutil.Process(init).children() == []
