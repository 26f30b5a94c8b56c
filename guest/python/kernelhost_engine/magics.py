"""%checkpoint, %rollback, %snapshot, %restore, %quota and %%kernel.

A process parked halfway through a cell could never leave it cleanly, so the engine obeys the first
two just before or just after the cell. As magics they only check their place and report.
"""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, NamedTuple

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class

from .link import Refused

if TYPE_CHECKING:
    from .engine import Engine

ORDER = re.compile(r"%(checkpoint|rollback)(?:\s+([^\s#-][^\s#]*))?\s*(?:#.*)?")


class Order(NamedTuple):
    magic: str
    name: str | None


@magics_class
class SessionMagics(Magics):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.shell)
        self.engine = engine
        self.link = engine.link
        self.opening: str | Refused | None = None  # what came of the first line's order
        self.closing: Order | None = None  # the last line's order, once the cell has reached it
        self._last: re.Match[str] | None = None

    def read_cell(self, code: str) -> Order | None:
        """Returns the order on the cell's first line."""
        self.opening = self.closing = self._last = None
        if "%checkpoint" not in code and "%rollback" not in code:
            return None
        lines = [line for line in code.strip().splitlines() if line.strip()[:1] not in ("", "#")]
        if len(lines) > 1:
            self._last = ORDER.fullmatch(lines[-1])
        first = ORDER.fullmatch(lines[0]) if lines else None
        return first and Order(first[1], first[2] and self.shell.var_expand(first[2]))

    def _take_order(self, magic: str, words: list[str]) -> None:
        outcome, self.opening = self.opening, None
        if isinstance(outcome, Refused):
            raise outcome
        if outcome:
            print(outcome)
        elif len(words) > 1 or words[:1] and words[0].startswith("-"):
            raise Refused(f"%{magic} takes one name at most. See %{magic}? for more.")
        elif self._last and self._last[1] == magic and not self.closing:
            self.closing = Order(magic, words[0] if words else None)
        else:
            raise Refused(f"%{magic} must be the first or the last line of its cell.")

    @line_magic
    def checkpoint(self, line: str) -> None:
        """Save the session's memory, so that %rollback can return to it.

        %checkpoint [NAME]    as the first or last line of a cell; without a name it gets a number
        %checkpoint -l        list the checkpoints
        %checkpoint -d NAME   delete one, and free its memory
        """
        words = line.partition("#")[0].split()
        if words == ["-l"]:
            names = [each["name"] for each in self.link.call("list")["checkpoints"]]
            print("\n".join(names) or "There are no checkpoints.")
        elif len(words) == 2 and words[0] == "-d":
            self.link.call("delete", name=words[1])
        else:
            self._take_order("checkpoint", words)

    @line_magic
    def rollback(self, line: str) -> None:
        """Return memory to a checkpoint. Files stay as they are, and child processes end.

        %rollback [NAME]      as the first or last line of a cell; without a name, the newest
        """
        self._take_order("rollback", line.partition("#")[0].split())

    @line_magic
    def snapshot(self, line: str) -> None:
        """Save the variables to disk, so that %restore can bring them back after a restart.

        %snapshot [NAME]      replaces any of that name; without one it is called "default"
        %snapshot -l          list the snapshots
        %snapshot -d NAME     delete one
        """
        self.engine.snapshots.snapshot_magic(line.partition("#")[0].split())

    @line_magic
    def restore(self, line: str) -> None:
        """Replace the variables with those of a snapshot. Files in a folder of yours stay.

        %restore [NAME]       without a name, the newest
        """
        self.engine.snapshots.restore_magic(line.partition("#")[0].split())

    @line_magic
    def quota(self, line: str) -> None:
        """Show this session's limits, what it uses of them, and its datasets."""
        if line.strip():
            raise UsageError("%quota takes no arguments.")
        from .quota import describe

        checkpoints = self.engine.checkpoints
        print(describe(self.link.call("usage_request"), self.link.call("list")["checkpoints"]))
        if checkpoints.rescue:
            print("rescue:", f"off, as {checkpoints.no_rescue}" if checkpoints.no_rescue else "on")

    @cell_magic
    def kernel(self, line: str, cell: str) -> object:
        """Run the cell in another kernel of this environment, which keeps its own variables.

        %%kernel NAME         as `jupyter kernelspec list` gives it
        """
        from .other_kernel import run_in

        return run_in(self.shell.user_ns, line.strip(), cell)
