"""Pickles values one after another into one stream, so that what they share stays shared."""

from __future__ import annotations

import copyreg
import pickle
import sys
from typing import Any, Callable

from . import arrays, databases, definitions, handles
from .packs import address_of
from .placeholder import Lost, explain

OUT_OF_BAND_MIN = 32 * 2**10

Reducer = Callable[["Saver", Any], Any]

# By the full name of a type, so that no library is imported to know it. With a "+" the reducer is
# for subclasses too. One that returns None leaves the object to pickle.
REDUCERS: dict[str, Reducer] = {
    **definitions.REDUCERS,
    **arrays.REDUCERS,
    **handles.REDUCERS,
    **databases.REDUCERS,
}


class Anchor:
    """Keeps a place at the start of the stream for an object that the loading engine has too."""

    def __reduce__(self) -> tuple[Any, ...]:
        return anchored, ()


def anchored() -> None:
    """The loader has its own version of this."""


class Saver(pickle.Pickler):
    def __init__(self, file: Any, anchors: list[Any]) -> None:
        super().__init__(file, 5, buffer_callback=self._take_buffer)
        self.buffers: list[memoryview] = []
        self.buffer_order: list[int] = []  # indexes into that, as the stream uses them
        self.reasons: dict[int, str] = {}  # by id, for objects that will not be as they were
        self.latest_reason: str | None = None
        self.shared: dict[str, Any] = {}  # for reducers that must relate objects to each other
        self._buffer_at: dict[tuple[int, int], int] = {}
        self._reducers: dict[type, Reducer | None] = {}
        self._globals: dict[type, dict[int, tuple[str, str]]] = {}

        places = [Anchor() for _ in anchors]
        self.dump(places)
        memo = self.memo.copy()
        for place, anchor in zip(places, anchors):
            if id(anchor) not in memo:
                memo[id(anchor)] = memo.pop(id(place))[0], anchor
        self.memo = memo  # type: ignore[assignment]

    def note(self, value: Any, reason: str) -> None:
        """Records that an object will not come back whole."""
        self.reasons[id(value)] = self.latest_reason = reason

    def _take_buffer(self, buffer: pickle.PickleBuffer) -> bool:
        view = buffer.raw()
        if len(view) < OUT_OF_BAND_MIN:
            return True
        index = self._buffer_at.setdefault((address_of(view), len(view)), len(self.buffers))
        if index == len(self.buffers):
            self.buffers.append(view)
        self.buffer_order.append(index)
        return False

    def reducer_override(self, value: Any) -> Any:
        try:
            return self._reduce(value)
        except (RecursionError, MemoryError):
            raise
        except Exception as error:
            reason = explain(error).replace("cannot pickle", "Python cannot save a")
            self.note(value, reason)
            return Lost, (type(value).__name__, reason)

    def _reduce(self, value: Any) -> Any:
        kind = type(value)
        if kind not in self._reducers:
            self._reducers[kind] = _reducer_for(kind)
            self._globals[kind] = _library_globals(kind)
        if place := self._globals[kind].get(id(value)):
            return definitions.module_global, (*place, kind.__name__)
        reducer = self._reducers[kind]
        if reducer and (reduced := reducer(self, value)) is not None:
            return reduced
        registered = copyreg.dispatch_table.get(kind)  # type: ignore[attr-defined]
        reduced = registered(value) if registered else value.__reduce_ex__(5)
        if isinstance(reduced, str):
            return definitions.reduce_named(value, reduced)
        return reduced


def _reducer_for(kind: type) -> Reducer | None:
    names = [f"{each.__module__}.{each.__qualname__}" for each in kind.__mro__]
    found = (REDUCERS.get(key) for key in [names[0], *(f"{name}+" for name in names)])
    return next(filter(None, found), None)


def _library_globals(kind: type) -> dict[int, tuple[str, str]]:
    """The instances that an installed library keeps, such as os.environ. A copy would be wrong."""
    home = str(kind.__module__)
    if kind is object:
        homes = [name for name in list(sys.modules) if definitions.is_installed(name)]
    elif home != "builtins" and not issubclass(kind, type) and definitions.is_installed(home):
        homes = [home]
    else:
        return {}
    return {
        id(value): (module, name)
        for module in homes
        for name, value in list(vars(sys.modules[module]).items())
        if type(value) is kind
    }
