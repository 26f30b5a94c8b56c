"""sys.stdout and sys.stderr. With no buffer, a crash or a fork loses and repeats nothing."""

from __future__ import annotations

import io
import json
import os
from collections.abc import Iterable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from .link import HOST, NO_PARENT, Link, Message


class Audience:
    """Whose output text is: the request that started this task, or else the latest one."""

    def __init__(self) -> None:
        self.latest = NO_PARENT
        self.own: ContextVar[bytes] = ContextVar("parent")

    def set(self, parent: Message) -> None:
        header = parent.get("header", parent)
        self.latest = parent.get("raw_header") or json.dumps(header, default=str).encode()
        self.own.set(self.latest)


class OutStream(io.TextIOBase):
    encoding = "UTF-8"

    def __init__(self, name: str, link: Link, audience: Audience) -> None:
        self.name = name
        self._content = json.dumps({"name": name}).encode()
        self._link = link
        self._copy = -1
        self._audience = audience

    def write(self, string: str) -> int:
        if not isinstance(string, str):
            raise TypeError(f"write() argument must be str, not {type(string)}")
        link, audience = self._link, self._audience
        speaker = (self.name, audience.own.get(audience.latest))
        if link.speaker != speaker:
            # The two pipes have no order between them, so init empties them at each change.
            if not link.in_child:
                link.send(link.frame(HOST, "speaker", speaker[1], self._content))
            link.speaker = speaker
        data = string.encode("utf-8", "replace")
        pipe = link.pipes[self.name]
        written = os.write(pipe, data)
        while written < len(data):
            written += os.write(pipe, memoryview(data)[written:])
        return len(string)

    def writelines(self, lines: Iterable[str]) -> None:  # type: ignore[override]
        for line in lines:
            self.write(line)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        """A copy, which code may open and close as its own."""
        pipe = self._link.pipes[self.name]
        with suppress(OSError):
            if os.path.sameopenfile(self._copy, pipe):
                return self._copy
        self._copy = os.dup(pipe)
        return self._copy

    def close(self) -> None:
        """A `with` block or a library may close it, and the next cell must still print."""

    def set_parent(self, parent: Message) -> None:
        self._audience.set(parent)

    @property
    def parent_header(self) -> dict[str, Any]:
        return json.loads(self._audience.own.get(self._audience.latest))
