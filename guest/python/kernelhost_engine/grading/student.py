"""The student's side. It stands in for the test: it looks names up and calls what it is told to."""

from __future__ import annotations

import builtins
import importlib
import inspect
import io
import marshal
import os
import pickle
import random
from collections.abc import Iterator
from contextlib import redirect_stderr, redirect_stdout, suppress
from types import CodeType, FunctionType
from typing import Any

from IPython.core.getipython import get_ipython

from .conversation import Conversation, Ended
from .identity import NOTEBOOK, code_of, globals_read, identify, load
from .plain import Parts

MAX_PRINTED = 16 * 2**20  # between two messages
PATCHABLE = ("input", "print")
PYPLOT = "__pyplot__"

OPERATORS = "add sub mul matmul truediv floordiv mod pow and or xor lshift rshift"
ARITHMETIC = frozenset(
    {f"__{side}{name}__" for name in OPERATORS.split() for side in ("", "r", "i")}
    | {"__neg__", "__pos__", "__abs__", "__invert__"}
)
CONVERSIONS = frozenset(
    f"__{name}__"
    for name in "repr str format float int index complex round array len iter next reversed "
    "getitem dir".split()
)
ACTIONS = frozenset(
    f"__{name}__"
    for name in "call setitem delitem contains enter exit instancecheck subclasscheck".split()
)
JUDGEMENTS = frozenset(f"__{name}__" for name in "eq ne lt le gt ge bool".split())
SPECIAL = ARITHMETIC | CONVERSIONS | ACTIONS | JUDGEMENTS


def list_files() -> dict[str, int]:
    """The workspace's, each with the time of its last change."""
    found = {}
    for folder, _, names in os.walk(get_ipython().starting_dir):
        for path in (os.path.join(folder, name) for name in names):
            with suppress(OSError):
                found[path] = os.stat(path).st_ctime_ns
    return found


class Recorder(io.TextIOBase):
    """The referee prints it again, so that a test can capture it."""

    encoding = "UTF-8"

    def __init__(self, name: str, student: Student) -> None:
        self.name = name
        self.student = student

    def write(self, text: str) -> int:
        printed = self.student.printed
        if not printed or printed[-1][0] != self.name:
            printed.append((self.name, io.StringIO()))
        return printed[-1][1].write(text) if printed[-1][1].tell() < MAX_PRINTED else len(text)


class Student(Conversation):
    def __init__(self) -> None:
        super().__init__(1)
        self.printed: list[tuple[str, io.StringIO]] = []
        self.files: dict[str, int] = {}

    def note_files(self) -> None:
        self.files = list_files()

    def serve(self) -> None:
        """Until the test is over."""
        shell = get_ipython()
        self.names = shell.user_ns
        self.unpatched = {name: getattr(builtins, name) for name in PATCHABLE}
        self.forget_data()
        self.printed.clear()
        try:
            with (
                redirect_stdout(Recorder("stdout", self)),
                redirect_stderr(Recorder("stderr", self)),
            ):
                self.converse(("return", None))
        except Ended:
            pass
        finally:
            vars(builtins).update(self.unpatched)
            shell.events.trigger("post_execute")  # or the test's plots would show in the next cell

    def export(self, value: Any) -> Parts:
        ancestors = type(value).__mro__
        special = SPECIAL.intersection(name for cls in ancestors[:-1] for name in vars(cls))
        lineage = tuple((str(cls.__module__), cls.__qualname__) for cls in ancestors)
        return "handle", lineage, tuple(special)

    def adopt(self, kind: str, parts: Parts) -> Any:
        if kind == "library":
            return load(parts[0])
        if kind == "pickle":
            return pickle.loads(parts[0])
        if kind == "function":
            names = {"__name__": NOTEBOOK, "__builtins__": builtins, **dict(parts[1])}
            return FunctionType(marshal.loads(parts[0]), names)
        if kind == "callback":

            def callback(*arguments: Any, **keywords: Any) -> Any:
                return self.converse(("call", callback, arguments, tuple(keywords.items())))

            return callback
        return object()

    def remarks(self) -> Any:
        printed, self.printed = self.printed, []
        return tuple((name, text.getvalue()) for name, text in printed)

    def hear(self, remarks: Any) -> None:
        bindings, patched, generators = remarks
        self.names.update(bindings)
        vars(builtins).update(self.unpatched, **dict(patched))
        for module, state in generators:
            (random.setstate if module == "random" else load(module + ":set_state"))(state)

    def give_up(self, error: Exception) -> str:
        return self.pack((("give up", f"{type(error).__name__}: {error}"), ()))

    def perform(self, operation: str, *arguments: Any) -> Any:
        return getattr(self, f"do_{operation}")(*arguments)

    def _own_code(self) -> Iterator[CodeType]:
        for value in list(self.names.values()):
            with suppress(Exception):
                if callable(value) and value.__module__ == NOTEBOOK:
                    yield from code_of(value)

    def _has(self, name: str) -> bool:
        """IPython puts names there too, such as an `open` of its own."""
        ipythons = get_ipython().user_ns_hidden
        return name in self.names and ipythons.get(name, ipythons) is not self.names[name]

    def do_begin(self, given: Any) -> Any:
        """Takes the identities of the instructor's public code. Returns those that differ here,
        and all the names that the student's functions might use."""
        theirs = dict(given)
        shadowed = {
            n for n in vars(builtins).keys() & self.names.keys() if n[0] != "_" and self._has(n)
        }
        ours = {name: self.do_identify(name) for name in shadowed.union(theirs)}
        alike = (self.names[name] for name in theirs if ours[name] == theirs[name])
        self.classes = {cls.__name__: cls for cls in alike if is_written_class(cls)}
        differing = tuple(
            item for item in ours.items() if item[1] != theirs.get(item[0], f"builtins:{item[0]}")
        )
        return differing, tuple({name for code in self._own_code() for name in code.co_names})

    def do_identify(self, name: str) -> str | None:
        return identify(self.names[name], name) if self._has(name) else None

    def do_get(self, name: str) -> tuple[Any, ...]:
        if name == PYPLOT:
            return (importlib.import_module("matplotlib.pyplot"),)
        return (self.names[name],) if self._has(name) else ()

    def do_delete(self, name: str) -> None:
        self.names.pop(name, None)

    def do_define(self, source: str, name: str) -> None:
        exec(compile(source, "<test>", "exec", dont_inherit=True), self.names)
        if is_written_class(self.names.get(name)):
            self.classes[name] = self.names[name]

    def do_call(self, function: Any, arguments: Any, keywords: Any) -> Any:
        return function(*arguments, **dict(keywords))

    def do_special(self, name: str, value: Any, arguments: Any) -> Any:
        method = next(vars(cls)[name] for cls in type(value).__mro__ if name in vars(cls))
        return method.__get__(value, type(value))(*arguments)

    def do_listen(self, _: None) -> None:
        """For the remarks that come with it."""

    def do_names(self, _: None) -> Any:
        return tuple(self.names)

    def do_reads(self, _: None) -> Any:
        return tuple(globals_read(self._own_code()))

    def do_written(self, _: None) -> Any:
        return tuple(path for path, time in list_files().items() if time != self.files.get(path))

    do_getattr = staticmethod(getattr)
    do_setattr = staticmethod(setattr)
    do_type = staticmethod(type)
    do_source = staticmethod(inspect.getsource)


def is_written_class(value: Any) -> bool:
    return isinstance(value, type) and value.__module__ == NOTEBOOK


student = Student()
