"""Carries out the supervisor's orders to save and to load. kernelhost/snapshots/image.h has them.

Each order comes on a socket of its own, and its end there means that nobody waits any more.
"""

from __future__ import annotations

import json
import os
import random
import select
import signal
import socket
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Callable

from ..link import HOST, Refused, discard_waiting
from ..quota import size_text
from . import image, variables
from .placeholder import explain

if TYPE_CHECKING:
    from ..engine import Engine

RECORD = struct.Struct("<cQ")
PACK, INDEX, REPORT = b"P", b"I", b"R"
SEND_BUFFER = 4 * 2**20
MAX_REPORTED = 500
BACKGROUND_NICENESS = 10
DEFAULT_NAME = "default"


class Orders:
    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self._missing: list[tuple[image.Problem, int]] = []  # with the id of what took its place

    def obey_latest(self) -> None:
        """Any earlier one has been given up, and its announcement may have gone with an engine."""
        latest = None
        with suppress(BlockingIOError):
            while True:
                _, fds, _, _ = socket.recv_fds(self.engine.link.snapshots, 1, 1)
                if not fds:
                    break
                if latest:
                    latest.close()
                latest = socket.socket(fileno=fds[0])
        if not latest:
            return
        latest.setblocking(True)
        with latest, latest.makefile("rb") as lines, suppress(OSError):
            if line := lines.readline():
                order = json.loads(line)
                (self._save if order["do"] == "save" else self._load)(latest, order)

    def _report(self, host: socket.socket, order: Any, work: Callable[[], Any]) -> None:
        try:
            report = work()
        except (Exception, SystemExit) as error:
            report = {"error": explain(error)}
        if len(problems := report.get("problems", ())) > MAX_REPORTED:
            rest = {
                "name": f"{len(problems) - MAX_REPORTED} more",
                "type": "",
                "reason": "likewise",
            }
            problems[MAX_REPORTED:] = [rest]
        text = json.dumps(report, ensure_ascii=False)
        for name in order["secrets"]:
            if secret := self.engine.first_environment.get(name):
                text = text.replace(
                    json.dumps(secret, ensure_ascii=False)[1:-1], f"[redacted {name}]"
                )
        _send(host, REPORT, text.encode(errors="replace"))

    @contextmanager
    def _interrupted_at_end(self, host: socket.socket) -> Iterator[None]:
        """What the user's classes do as they are saved or loaded may never end."""
        done, stop = os.pipe()
        main = threading.get_ident()

        def watch() -> None:
            if done not in select.select([host, done], [], [])[0]:
                signal.pthread_kill(main, signal.SIGINT)

        watcher = threading.Thread(target=watch, daemon=True)
        try:
            watcher.start()
            yield
        finally:
            os.close(stop)
            with suppress(RuntimeError):
                watcher.join()
            os.close(done)

    def _save(self, host: socket.socket, order: dict[str, Any]) -> None:
        """In a fork if that is safe, so that nothing that befalls the saver harms the session."""
        engine = self.engine
        quiet = _is_only_thread() and not engine.loop.has_other_tasks()
        host.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SEND_BUFFER)

        def save() -> dict[str, Any]:
            index, report = image.save(engine, order, lambda data: _send(host, PACK, data))
            _send(host, INDEX, index)
            return {**report, "quiet": quiet}

        def save_here() -> dict[str, Any]:
            with self._interrupted_at_end(host):
                return save()

        def in_fork() -> None:
            random.setstate(generator)  # Python reseeds it in every fork
            os.nice(BACKGROUND_NICENESS if order["background"] else 0)
            with suppress(RuntimeError):
                threading.Thread(target=_exit_at_end, args=[host], daemon=True).start()
            self._report(host, order, save)

        generator = random.getstate()
        try:
            if order["background"] and not quiet:
                raise Refused("a thread or a task is running")
            engine.checkpoints.run_in_fork(in_fork, {host.fileno()})
        except Refused as why:
            busy = {"error": str(why), "busy": True}
            self._report(host, order, (lambda: busy) if order["background"] else save_here)

    def _load(self, host: socket.socket, order: dict[str, Any]) -> None:
        engine = self.engine

        def load() -> dict[str, Any]:
            report = image.load(engine, order)
            held = engine.shell.user_ns
            self._missing = [(each, id(held.get(each["name"]))) for each in report["problems"]]
            return report

        engine.checkpoints.memory_changed = True
        self._report(host, order, load)

    def variables(self) -> dict[str, Any]:
        held = self.engine.shell.user_ns
        missing = [each for each, was in self._missing if id(held.get(each["name"])) == was]
        return {**variables.describe(self.engine.shell), "not_restored": missing}

    # The magics

    def _call(self, verb: str, name: str | None = None) -> Any:
        link = self.engine.link
        if link.in_child:
            raise Refused("Only the kernel's own process can do that, not a child of it.")
        discard_waiting(link.answers)
        content = json.dumps({"do": verb, "name": name}).encode()
        link.send(link.frame(HOST, "snapshot_call", content=content))
        while True:
            if link.answers not in select.select([link.answers, link.snapshots], [], [])[0]:
                self.obey_latest()
            elif (answer := link.next_answer())["msg_type"] == "snapshot_call_reply":
                break
        if why := answer["content"].get("evalue"):
            raise Refused(f"{why[:1].upper()}{why[1:]}.")
        return answer["content"]["result"]

    def snapshot_magic(self, words: list[str]) -> None:
        if words == ["-l"]:
            print("\n".join(map(_row, self._call("list"))) or "There are no snapshots.")
        elif len(words) == 2 and words[0] == "-d":
            self._call("delete", words[1])
        else:
            name = _name_in("snapshot", words) or DEFAULT_NAME
            saved = self._call("save", name)
            print(f'Saved snapshot "{name}" ({size_text(saved["size"])}).')
            _list_problems("Not saved", saved["not_saved"])

    def restore_magic(self, words: list[str]) -> None:
        name = _name_in("restore", words)
        if not name and not (listed := self._call("list")):
            raise Refused("There are no snapshots. %snapshot makes one.")
        name = name or listed[-1]["id"]
        report = self._call("restore", name)
        print(f'Restored snapshot "{name}".')
        _list_problems("Not restored", report["problems"])


def _is_only_thread() -> bool:
    others = set(threading.enumerate()) - {threading.current_thread()}
    return all(type(each).__name__ in ("TMonitor", "_DummyThread") for each in others)


def _send(host: socket.socket, kind: bytes, data: Any) -> None:
    if len(data):
        host.sendall(RECORD.pack(kind, len(data)), socket.MSG_NOSIGNAL)
        host.sendall(data, socket.MSG_NOSIGNAL)


def _exit_at_end(host: socket.socket) -> None:
    with suppress(OSError):
        host.recv(1)
    os._exit(1)


def _name_in(magic: str, words: list[str]) -> str | None:
    if len(words) > 1 or words and words[0].startswith("-"):
        raise Refused(f"%{magic} takes one name at most. See %{magic}? for more.")
    return words[0] if words else None


def _row(snapshot: dict[str, Any]) -> str:
    if "error" in snapshot:
        return f"{snapshot['id']:20} {snapshot['error']}"
    created = datetime.fromisoformat(snapshot["created"].replace("Z", "+00:00")).astimezone()
    return f"{snapshot['id']:20} {created:%Y-%m-%d %H:%M}  {size_text(snapshot['size'])}"


def _list_problems(heading: str, problems: list[image.Problem]) -> None:
    for each in problems:
        print(f"{heading}: {each['name']} ({each['type']}): {each['reason']}.", file=sys.stderr)
