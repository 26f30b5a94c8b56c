"""Turns values into JSON and back, so that two interpreters seem to share their objects.

A scalar is itself, and any other immutable value [KIND, PART...]. Everything else is [NUMBER], and
has an entry [NUMBER, KIND, PART...] in the first message that mentions it, and again whenever it
has changed. So aliases and cycles survive, and a function can change the list that it was given.
"""

from __future__ import annotations

import collections
import itertools
import json
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from . import plain
from .identity import NOTEBOOK, code_of, find_loaded
from .plain import SCALARS, Parts

FRAMES = "__frames__"  # on an error that crossed: its traceback over there, as text
WORDING = "__wording__"
MAX_FRAMES = 20
PACKAGE_FOLDER = __file__.rpartition("/")[0]

_dump = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class NotPlain(Exception):
    pass


@contextmanager
def _any_integer() -> Iterator[None]:
    limit = getattr(sys, "get_int_max_str_digits", int)()
    set_limit = getattr(sys, "set_int_max_str_digits", int)
    set_limit(0)
    try:
        yield
    finally:
        set_limit(limit)


def _is_bare_namedtuple(cls: type) -> bool:
    return cls.__bases__ == (tuple,) and hasattr(cls, "_fields") and not any(code_of(cls))


def _frames_of(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith(PACKAGE_FOLDER)]
    return "".join(f"In {f.name}, line {f.lineno}\n    {f.line}\n" for f in theirs[-MAX_FRAMES:])


def _make_error(cls: Any, arguments: Any, wording: str, frames: str, *members: Any) -> Any:
    if not issubclass(cls, (Exception, SystemExit)):
        raise TypeError("it is no error")
    error = cls.__new__(cls, *arguments)
    error.args = arguments
    if cls.__module__ == "builtins":
        with suppress(TypeError):
            error.__init__(*arguments)
    plain.refill_mapping(vars(error), [*members, FRAMES, str(frames), WORDING, str(wording)])
    return error


def _make_error_class(module: str, name: str, *bases: type) -> type:
    found = None if module == NOTEBOOK else find_loaded(module, name)
    if not (isinstance(found, type) and issubclass(found, (Exception, SystemExit))):
        found = type(name, bases or (Exception,), {"__module__": module, "__str__": _wording})
    if not issubclass(found, (Exception, SystemExit)):
        raise TypeError("it is no error")
    return found


def _wording(error: BaseException) -> str:
    return vars(error).get(WORDING) or BaseException.__str__(error)


class SharedObjects:
    """One side's table. A subclass says what becomes of the objects that are not plain."""

    def __init__(self, sign: int) -> None:
        self.fresh = itertools.count(sign, sign)  # so that the two sides' numbers never meet
        self.objects: dict[int, Any] = {}
        self.numbers: dict[int, int] = {}  # by id()
        self.entries: dict[int, str] = {}  # of what can change: as the other side last knew it
        self.settled: set[int] = set()  # the rest, once the other side knows of it
        self.classes: dict[str, type] = {}  # the instructor's, which both sides have alike
        self.work = 0  # bytes encoded and decoded

    def export(self, value: Any) -> Parts:
        """The kind and the parts of an object that is not plain."""
        raise NotPlain

    def adopt(self, kind: str, parts: Parts) -> Any:
        """What stands here for an object that the other side exported."""
        raise NotPlain

    def mention(self, value: Any) -> Any:
        """Sees each numbered object as a message mentions it, and may give another."""
        return value

    def check_attributes(self, values: Iterable[Any]) -> None:
        """Sees what the other side wants an object here to have as attributes, and may raise."""

    def accepts_change(self, number: int) -> bool:
        return True

    def enter(self, number: int, value: Any) -> None:
        self.objects[number] = value
        self.numbers[id(value)] = number

    def forget_data(self) -> None:
        """Both sides do it at the same point, so that a test does not pay for those before it."""
        for number in self.objects.keys() - self.settled:
            self.numbers.pop(id(self.objects.pop(number)), None)
        self.entries.clear()

    def _is_common(self, cls: type) -> bool:
        return self.classes.get(cls.__name__) is cls

    def _split_mutable(self, value: Any) -> Parts | None:
        cls = type(value)
        if kind := plain.kind_of(cls):
            return [kind.name, *kind.split(value)]
        if self._is_common(cls) and cls.__new__ is object.__new__ and not hasattr(cls, "__slots__"):
            return ["instance", cls, *plain.split_mapping(vars(value))]
        return None

    def _split_immutable(self, value: Any) -> Parts | None:
        cls = type(value)
        if kind := plain.kind_of(cls):
            return None if kind.refill else [kind.name, *kind.split(value)]
        if issubclass(cls, type) and self._is_common(value):
            return ["common class", value.__name__]
        if issubclass(cls, type) and (kind := plain.kind_of(value)):
            return ["plain class", kind.name]
        if issubclass(cls, (Exception, SystemExit)):
            members = plain.split_mapping(vars(value))
            return ["error", cls, value.args, str(value), _frames_of(value), *members]
        if _is_bare_namedtuple(cls):
            return ["namedtuple", cls, *value]
        return None

    def _split_settled(self, value: Any) -> Parts:
        if issubclass(type(value), type) and issubclass(value, (Exception, SystemExit)):
            bases = [base for base in value.__bases__ if issubclass(base, Exception)]
            return ["error class", value.__module__, value.__qualname__, *bases]
        if issubclass(type(value), type) and _is_bare_namedtuple(value):
            return ["namedtuple class", value.__name__, value._fields, value.__new__.__defaults__]
        return self.export(value)

    def _build(self, kind: str, parts: Parts) -> Any:
        if kind == "common class":
            return self.classes[parts[0]]
        if kind == "plain class":
            return plain.kind_named(parts[0]).cls
        if kind == "error":
            self.check_attributes(parts[4:])
            return _make_error(*parts)
        if kind == "error class":
            return _make_error_class(*parts)
        if kind == "namedtuple" and _is_bare_namedtuple(parts[0]):
            self.check_attributes(parts[1:])
            return tuple.__new__(parts[0], parts[1:])
        if kind == "namedtuple class":
            name, fields, defaults = parts
            return collections.namedtuple(name, fields, rename=True, defaults=defaults)
        if "." in kind and (build := plain.kind_named(kind).build):
            return build(*parts)
        return self.adopt(kind, parts)

    def pack(self, message: Any, also: Iterable[Any] = ()) -> str:
        """Brings the other side up to date on all that `message` and `also` reach."""
        reached: dict[int, None] = {}
        waiting: list[int] = []

        def encode_all(parts: Parts) -> Parts:
            return parts if SCALARS.issuperset(map(type, parts)) else list(map(encode, parts))

        def encode(value: Any) -> Any:
            if type(value) in SCALARS:
                return value
            if id(value) not in self.numbers:
                if parts := self._split_immutable(value):
                    return encode_all(parts)
                self.enter(next(self.fresh), value)
            number = self.numbers[id(value)]
            if number not in reached and number not in self.settled:
                reached[number] = None
                waiting.append(number)
            return [number]

        with _any_integer():
            body = _dump(encode(message))
            encode_all(list(also))
            changed, settled = {}, {}
            for number in waiting:  # which grows, so that a long chain takes no recursion
                value = self.objects[number]
                parts = self._split_mutable(value)
                entry = _dump([number, *encode_all(parts or self._split_settled(value))])
                self.work += len(entry)
                if not parts:
                    settled[number] = entry
                elif entry != self.entries.get(number):
                    changed[number] = entry
        self.entries.update(changed)
        self.settled.update(settled)
        return f"[{','.join([body, *settled.values(), *changed.values()])}]"

    def unpack(self, text: str) -> Any:
        """Raises any kind of Exception if the text is not what pack() makes."""
        self.work += len(text)
        with _any_integer():
            body, *listed = json.loads(text)
        entries = {entry[0]: entry for entry in listed}
        stale = [n for n in entries if n in self.objects and self.accepts_change(n)]

        def decode_all(parts: Parts) -> Parts:
            return parts if SCALARS.issuperset(map(type, parts)) else list(map(decode, parts))

        def decode(item: Any) -> Any:
            if type(item) in SCALARS:
                return item
            if type(item[0]) is str:
                return self._build(item[0], decode_all(item[1:]))
            if item[0] not in self.objects:
                make(*entries[item[0]])
            return self.mention(self.objects[item[0]])

        def make(number: int, kind: str, *parts: Any) -> None:
            if kind == "instance":
                self.enter(number, object.__new__(self.classes[parts[0][1]]))
                stale.append(number)
            elif "." in kind and not plain.kind_named(kind).build:
                self.enter(number, plain.kind_named(kind).cls())
                stale.append(number)
            else:
                self.enter(number, self._build(kind, decode_all(parts)))
                if "." not in kind:
                    self.settled.add(number)

        for number, entry in entries.items():
            if number not in self.objects:
                make(*entry)
        # Instances first, since a set or a dict may need their hashes.
        for number in sorted(stale, key=lambda number: entries[number][1] != "instance"):
            self._refill(self.objects[number], decode_all(entries[number][2:]))
        with _any_integer():
            self.entries.update((n, _dump(entries[n])) for n in entries.keys() - self.settled)
        return decode(body)

    def _refill(self, value: Any, parts: Parts) -> None:
        if self._is_common(type(value)):
            had = vars(value)
            pairs = zip(parts[1::2], parts[2::2])
            self.check_attributes(new for name, new in pairs if had.get(name) is not new)
            plain.refill_mapping(had, parts[1:])
        elif (kind := plain.kind_of(type(value))) and kind.refill:
            kind.refill(value, parts)
        else:
            raise NotPlain


def snapshot(value: Any, classes: dict[str, type]) -> str | None:
    """Equal for equal plain data, and None for anything else."""
    table = SharedObjects(1)
    table.classes = classes
    try:
        return table.pack(value)
    except NotPlain:
        return None
