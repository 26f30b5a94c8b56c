"""The referee's end of the conversation, and its handles on the student's objects.

A handle passes on what is done to it, but the object's own opinion of ==, < or truth is never
asked. An object that arrives where the solution gave plain data is a stranger: it can be turned
into plain data, and nothing else, since any of its methods could be a way to say "yes".

Where an object arrives is its origin, spelled like the code that got it: "make_stack().pop()".
"""

from __future__ import annotations

import marshal
import pickle
import sys
import types
from collections.abc import Iterable
from functools import lru_cache
from typing import Any, Callable, NamedTuple, NoReturn

from .conversation import Conversation
from .identity import NOTEBOOK, find_loaded, globals_read, identify, is_library, nested
from .plain import Parts
from .student import ACTIONS, ARITHMETIC, CONVERSIONS, JUDGEMENTS, SPECIAL

# Libraries look for these to learn where an object keeps its memory, or how it likes to be shown.
NEVER_ASKED = ("__array_", "__cuda_", "__dlpack", "__pandas_", "_repr_", "_ipython_", "_typ")
UNNAMED_CLASSES = {cls.__name__: cls for cls in vars(types).values() if isinstance(cls, type)}
MAX_ORIGIN = 6  # steps of it that count, so that a walk along a linked list comes to an end


class Undecided(BaseException):
    """The test cannot be judged. The student reads why, so it quotes nothing of theirs."""


class Facts(NamedTuple):
    remote: Remote
    number: int
    lineage: tuple[tuple[str, str], ...]  # its class and that one's ancestors
    special: frozenset[str]  # the special methods that it has
    origin: tuple[str, ...] = ()
    is_stranger: bool = False
    may_calculate: bool = False


class Handle:
    __slots__ = ("facts", "__weakref__")

    def __getattribute__(self, name: str) -> Any:
        facts = facts_of(self)
        if name == "__class__":
            return facts.remote.nearest_class(self)
        if name == "__array__":
            return object.__getattribute__(self, name)
        if name.startswith(NEVER_ASKED):
            raise AttributeError(name)
        return facts.remote.act(self, f".{name}", "getattr", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        facts_of(self).remote.act(self, "", "setattr", self, name, value)

    def __eq__(self, other: Any) -> bool:
        _refuse_if_own(self, "__eq__", "__ne__")
        if is_handle(other):
            return facts_of(self).number == facts_of(other).number
        return NotImplemented

    def __hash__(self) -> int:
        _refuse_if_own(self, "__eq__")
        return facts_of(self).number

    def __bool__(self) -> bool:
        _refuse_if_own(self, "__bool__", "__len__")
        return True

    def __lt__(self, other: Any) -> bool:
        _refuse_if_own(self, *JUDGEMENTS - {"__eq__", "__ne__", "__bool__"})
        return NotImplemented

    __le__ = __gt__ = __ge__ = __lt__


def is_handle(value: Any) -> bool:
    return issubclass(type(value), Handle)  # isinstance() would ask for __class__


def facts_of(handle: Any) -> Facts:
    return object.__getattribute__(handle, "facts")


def _refuse_if_own(handle: Handle, *names: str) -> None:
    facts = facts_of(handle)
    if not facts.special.isdisjoint(names):
        facts.remote.undecided("it turns on what an object of the answer says of itself", handle)


def _forwarder(name: str) -> Callable[..., Any]:
    def forward(handle: Handle, /, *arguments: Any, **keywords: Any) -> Any:
        facts = facts_of(handle)
        remote = facts.remote
        if name == "__call__":
            return remote.act(handle, "()", "call", handle, arguments, tuple(keywords.items()))
        if name in ARITHMETIC and not facts.may_calculate:
            remote.undecided("it calculates with an object that is not plain data", handle)
        if name in CONVERSIONS:
            return remote.request((*facts.origin, name), "special", name, handle, arguments)
        return remote.act(handle, name, "special", name, handle, arguments)

    return forward


@lru_cache(None)
def _handle_class(special: frozenset[str]) -> type:
    """With just the object's abilities, since callable() and iter() look at the class."""
    names = special & (ARITHMETIC | CONVERSIONS | ACTIONS) | {"__repr__", "__str__", "__dir__"}
    return type("Handle", (Handle,), {"__slots__": (), **{n: _forwarder(n) for n in names}})


def _make_handle(facts: Facts) -> Handle:
    handle: Handle = object.__new__(_handle_class(facts.special))
    object.__setattr__(handle, "facts", facts)
    return handle


class Remote(Conversation):
    """Lasts as long as the notebook. A subclass gives the remarks."""

    def __init__(self) -> None:
        super().__init__(-1)
        self.strangers: dict[int, Handle] = {}  # a second handle, for when it arrives as one
        self.callbacks: set[int] = set()  # the ids of the functions that the student may call
        self.origin: tuple[str, ...] = ()
        self.reset({}, learning=False, shielded=False)

    def reset(self, origins: dict[str, bool], *, learning: bool, shielded: bool) -> None:
        """`origins` has each place where the solution gave an object: whether a cell wrote its
        class. While `shielded`, the student cannot change the referee's data."""
        self.origins = origins
        self.learning = learning
        self.shielded = shielded
        self.doubt = self.detail = self.stranger = ""
        self.saw_change = False
        self.exchanges = 0

    def undecided(self, reason: str, handle: Handle | None = None) -> NoReturn:
        """Remembered too, since a test may catch anything."""
        if not self.doubt:
            self.doubt = reason
            self.detail = _describe(facts_of(handle)) if handle is not None else self.detail
        raise Undecided

    def request(self, origin: tuple[str, ...], *message: Any, also: Iterable[Any] = ()) -> Any:
        outer, self.origin = self.origin, origin
        self.exchanges += 1
        try:
            return self.converse(message, also)
        finally:
            self.origin = outer

    def act(self, handle: Handle, step: str, *message: Any, also: Iterable[Any] = ()) -> Any:
        facts = facts_of(handle)
        if facts.is_stranger:
            self.undecided("the answer gave an object where plain data was expected", handle)
        return self.request((*facts.origin, step), *message, also=also)

    def perform(self, operation: str, *arguments: Any) -> Any:
        """The student may call what a test passed in as a function, and do nothing else."""
        if operation == "give up":
            self.give_up(RuntimeError(arguments[0]))
        if operation != "call" or id(arguments[0]) not in self.callbacks:
            self.give_up(RuntimeError("the student's kernel asked for what it may not have"))
        self.exchanges += 1
        function, positional, keywords = arguments
        return function(*positional, **dict(keywords))

    def hear(self, remarks: Any) -> None:
        for name, text in remarks:
            (sys.stderr if name == "stderr" else sys.stdout).write(text)

    def give_up(self, error: Exception) -> NoReturn:
        self.detail = f"{type(error).__name__}: {error}"
        self.undecided("a value could not pass between the answer and the test")

    def check_attributes(self, values: Iterable[Any]) -> None:
        """With `str` as its attribute `equals`, plain data would have a method that agrees."""
        if any(callable(value) and not is_handle(value) for value in values):
            raise TypeError("plain data cannot have methods of its own")

    def accepts_change(self, number: int) -> bool:
        self.saw_change = True
        return number > 0 or not self.shielded

    def forget_data(self) -> None:
        """And the student's copies of the referee's objects, which may be out of date."""
        super().forget_data()
        for number in (number for number in self.settled if number < 0):
            if not isinstance(self.objects[number], type):
                self.numbers.pop(id(self.objects[number]), None)

    def export(self, value: Any) -> Parts:
        if is_library(identity := identify(value)):
            return "library", identity
        if (names := self._self_contained(value)) is not None:
            return "function", marshal.dumps(value.__code__), names
        if callable(value):
            self.callbacks.add(id(value))
            return ("callback",)
        try:
            pickled = pickle.dumps(value)
        except Exception:
            return ("opaque",)
        return ("opaque",) if NOTEBOOK.encode() in pickled else ("pickle", pickled)

    def _self_contained(self, function: Any) -> Parts | None:
        """The libraries that a function uses, if it needs nothing else. Such a one is sent whole,
        since `integrate(lambda x: x * x)` may call it a million times."""
        if type(function) is not types.FunctionType or function.__module__ != NOTEBOOK:
            return None
        if function.__closure__ or function.__defaults__ or function.__kwdefaults__:
            return None
        names = globals_read(nested(function.__code__))
        used = tuple((name, self.peek(name)) for name in names)
        return used if all(not is_handle(v) and is_library(identify(v)) for _, v in used) else None

    def peek(self, name: str) -> Any:
        """What a global name means, if that is known without asking the student."""
        raise NotImplementedError

    def enter(self, number: int, value: Any) -> None:
        if is_handle(value):
            object.__setattr__(value, "facts", facts_of(value)._replace(number=number))
        super().enter(number, value)

    def adopt(self, kind: str, parts: Parts) -> Handle:
        lineage = tuple((str(module), str(name)) for module, name in parts[0])
        return _make_handle(Facts(self, 0, lineage, SPECIAL.intersection(parts[1])))

    def mention(self, value: Any) -> Any:
        if not is_handle(value):
            return value
        facts = facts_of(value)
        origin = self.origin if len(self.origin) <= MAX_ORIGIN else (self.origin[0], "...")
        origin = origin[:2] if "..." in origin else origin
        place = "".join(origin)
        if self.learning:
            self.origins.setdefault(place, facts.lineage[0][0] == NOTEBOOK)
        facts = facts._replace(origin=origin, may_calculate=self.origins.get(place, False))
        if place not in self.origins:
            facts = facts._replace(is_stranger=True)
            self.stranger = self.stranger or _describe(facts)
            value = self.strangers.setdefault(facts.number, _make_handle(facts))
            self.numbers[id(value)] = facts.number
        object.__setattr__(value, "facts", facts)
        return value

    def _known_class(self, module: str, name: str) -> type | None:
        if module == NOTEBOOK:
            return self.classes.get(name)
        found = UNNAMED_CLASSES.get(name) if module == "builtins" else None
        found = find_loaded(module, name) or found
        if not isinstance(found, type) or found.__module__.startswith(("unittest", "mock")):
            return None  # a mock would agree with anything
        return found

    def nearest_class(self, handle: Handle) -> type:
        """For isinstance(): the first of its ancestors that the referee has too."""
        known = (self._known_class(*ancestor) for ancestor in facts_of(handle).lineage)
        found = next(filter(None, known), object)
        return object if issubclass(found, (type, Handle)) else found

    def class_of(self, handle: Handle) -> Any:
        facts = facts_of(handle)
        known = self._known_class(*facts.lineage[0])
        return known or self.request((*facts.origin, ".__class__"), "type", handle)


def _describe(facts: Facts) -> str:
    return f"{''.join(facts.origin)} is of type {facts.lineage[0][1]}"
