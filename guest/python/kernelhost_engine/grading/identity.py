"""Tells whether two interpreters mean the same module, function or class, and what code reads."""

from __future__ import annotations

import dis
import importlib
import sys
import zlib
from collections.abc import Iterable, Iterator
from functools import reduce
from types import CodeType, FunctionType, ModuleType
from typing import Any

NOTEBOOK = "__main__"  # the module of all that a cell defines


def identify(value: Any, known_as: str = "") -> str:
    """Gives "MODULE:NAME" for a library's, a checksum for a cell's, and "" for anything else."""
    if isinstance(value, ModuleType):
        return f"{value.__name__}:"
    if not callable(value):
        return ""
    module, name = getattr(value, "__module__", None), getattr(value, "__qualname__", "")
    if module == NOTEBOOK:
        outline = repr([_outline(code) for code in code_of(value)])
        return str(zlib.crc32(outline.encode())) if name else ""
    if module and name and find_loaded(module, name) is value:
        return f"{module}:{name}"

    # Such as a NumPy ufunc, or a method that a module offers as a function.
    names = (getattr(value, "__name__", ""), known_as)
    places = [
        f"{module}:{name}"
        for module, loaded in list(sys.modules.items())
        if module != NOTEBOOK and type(loaded) is ModuleType
        for name in names
        if vars(loaded).get(name) is value
    ]
    return min(sorted(places), key=len, default="")


def is_library(identity: str) -> bool:
    return ":" in identity


def load(identity: str) -> Any:
    module, _, name = identity.partition(":")
    return reduce(getattr, filter(None, name.split(".")), importlib.import_module(module))


def find_loaded(module: str, name: str) -> Any:
    """Runs nothing, so the names may be hostile. None if there is no such thing."""
    found = sys.modules.get(module)
    for part in name.split("."):
        found = vars(found).get(part) if isinstance(found, (ModuleType, type)) else None
    return found


def _outline(code: CodeType) -> Any:
    constants = [c for c in code.co_consts if not isinstance(c, (CodeType, frozenset))]
    return code.co_code, code.co_names, constants


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


def code_of(value: Any) -> Iterator[CodeType]:
    """Of a function or a class that a cell defined, through the usual decorators."""
    for member in vars(value).values() if isinstance(value, type) else [value]:
        inner = (getattr(member, name, None) for name in ("__wrapped__", "__func__", "fget"))
        for function in (member, *inner):
            if isinstance(function, FunctionType) and function.__module__ == NOTEBOOK:
                yield from nested(function.__code__)


def globals_read(codes: Iterable[CodeType]) -> set[str]:
    steps = (step for code in codes for step in dis.get_instructions(code))
    return {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
