"""Reads what a Saver wrote."""

from __future__ import annotations

import pickle
from types import FunctionType
from typing import Any, Callable

from .placeholder import Lost, explain

# How many items each opcode that runs other people's code takes from the stack, and whether the
# first of them is the object that it works on. None stands for all since the mark, and one more.
RISKY = {
    pickle.STACK_GLOBAL: (2, False),
    pickle.REDUCE: (2, False),
    pickle.NEWOBJ: (2, False),
    pickle.NEWOBJ_EX: (3, False),
    pickle.FROZENSET: (None, False),
    pickle.BUILD: (2, True),
    pickle.APPEND: (2, True),
    pickle.SETITEM: (3, True),
    pickle.APPENDS: (None, True),
    pickle.SETITEMS: (None, True),
    pickle.ADDITEMS: (None, True),
}

PlainUnpickler: Any = pickle._Unpickler  # type: ignore[attr-defined]


class Anchors:
    """Gives the objects that the stream starts with, in their order."""

    anchors: Any

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == (f"{__package__}.saver", "anchored"):
            return self.anchors.__next__
        return super().find_class(module, name)  # type: ignore[misc]


class FastLoader(Anchors, pickle.Unpickler):
    """Ends at the first failure."""

    reasons: dict[int, str] = {}
    latest_reason = None


def _guarded(step: Callable[[Any], None], taken: int | None, in_place: bool) -> Any:
    def attempt(self: CarefulLoader) -> None:
        stack, marks = self.metastack[-1] if taken is None else self.stack, len(self.metastack)
        kept = len(stack) - (in_place if taken is None else taken)
        operands = stack[kept:]
        try:
            return step(self)
        except MemoryError:
            raise
        except (Exception, SystemExit) as error:
            lost = self.placeholder(operands, in_place, error)
        if taken is None:
            del self.metastack[marks - 1 :]
        stack[kept:] = [lost]
        self.stack, self.append = stack, stack.append

    return attempt


class CarefulLoader(Anchors, PlainUnpickler):
    """Is slow, and puts a placeholder wherever an object fails to load."""

    dispatch = dict(PlainUnpickler.dispatch)
    for opcode, shape in RISKY.items():
        dispatch[opcode[0]] = _guarded(dispatch[opcode[0]], *shape)

    def __init__(self, file: Any, buffers: Any) -> None:
        super().__init__(file, buffers=buffers)
        self.reasons: dict[int, str] = {}
        self.latest_reason: str | None = None
        self._kept_alive: list[Any] = []  # so that the ids stay theirs
        self._places: dict[int, int] = {}

    def _memoize(self) -> None:
        self._places[id(self.stack[-1])] = len(self.memo)
        self.load_memoize()

    dispatch[pickle.MEMOIZE[0]] = _memoize

    def placeholder(self, operands: list[Any], in_place: bool, error: BaseException) -> Lost:
        first = operands[0] if operands else frozenset()
        if type(first) is Lost:  # such as the class, whose reason is the real one
            kind, reason = first._kind, first._reason
        elif isinstance(first, str) and not in_place:
            kind, reason = operands[1], explain(error)
        else:
            maker = first if isinstance(first, type) else type(first)
            kind = maker.__name__ if in_place or maker is first else "object"
            reason = explain(error)
        lost = Lost(kind, reason)
        if in_place and id(first) in self._places:  # nothing later may get the half-made object
            self.memo[self._places[id(first)]] = lost
        self._blame(lost, reason)
        if type(first) is FunctionType and hasattr(first, "fills_in"):
            self._blame(operands[1][0], reason)
        return lost

    def _blame(self, value: Any, reason: str) -> None:
        self._kept_alive.append(value)
        self.reasons[id(value)] = self.latest_reason = reason
