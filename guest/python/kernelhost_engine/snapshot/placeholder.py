"""What stands in for an object that did not come back, and which variables hold one."""

from __future__ import annotations

import gc
from collections.abc import Container
from types import ModuleType
from typing import Any, NoReturn

OPERATIONS = """
    call iter next len bool contains getitem setitem delitem enter exit aiter anext await eq ne lt
    le gt ge add radd sub rsub mul rmul truediv rtruediv floordiv mod pow matmul and or xor neg abs
    int float index fspath array instancecheck mro_entries
"""


class NotRestored(Exception):
    reason = ""


class Lost:
    """Any use of it is an error that says what was lost. Cells are never run again to remake it."""

    def __init__(self, kind: str, reason: str) -> None:
        vars(self).update(_kind=kind, _reason=reason)

    def __repr__(self) -> str:
        return f"<{self._kind} that was not restored: {self._reason}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return Lost, (self._kind, self._reason)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        error = NotRestored(f"This {self._kind} was not restored: {self._reason}. Make it again.")
        error.reason = self._reason
        raise error

    __setattr__ = _refuse


for _operation in OPERATIONS.split():
    setattr(Lost, f"__{_operation}__", Lost._refuse)


def kind_of(value: Any) -> str:
    return value._kind if type(value) is Lost else type(value).__name__


def explain(error: BaseException) -> str:
    if isinstance(error, NotRestored):
        return error.reason
    return (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")[:200]


class Finder:
    """Searches values for the objects in `reasons`, which is by id. It stops at `borders`."""

    def __init__(self, reasons: dict[int, str], borders: Container[int]) -> None:
        self._reasons, self._borders = reasons, borders
        self._clean: set[int] = set()

    def reason_within(self, value: Any) -> str | None:
        seen: set[int] = set()
        waiting = [value] if self._reasons else []
        while waiting:
            each = waiting.pop()
            if (key := id(each)) in self._reasons:
                return self._reasons[key]
            if key in seen or key in self._clean or key in self._borders or _is_imported(each):
                continue
            if referents := gc.get_referents(each):
                seen.add(key)
                waiting += referents
        self._clean |= seen
        return None


def _is_imported(value: Any) -> bool:
    """What is saved by name holds nothing that was lost."""
    if issubclass(type(value), type):
        return value.__module__ != "__main__"
    return type(value) is ModuleType or type(value) is dict and "__spec__" in value
