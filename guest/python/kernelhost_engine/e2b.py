"""What code written for E2B's code interpreter expects of its kernel."""

from __future__ import annotations

import datetime
import functools
import numbers
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any

from IPython.display import display

from . import rich

COLUMNS_TYPE = "application/vnd.kernelhost.columns+json"
HOME = "/home/user"

MAX_SIZE = 2 << 20  # of one value as JSON, roughly
NUMBER_SIZE = 8

_cells: list[None] = []  # an entry for each of E2B's that is running


class Unfit(Exception):
    """The value is too large, or JSON has no form for it."""


def data_of(value: Any) -> dict[str, Any]:
    """A table or a container comes whole or not at all, since E2B's results cannot mark a cut."""
    with suppress(Unfit):
        if isinstance(value, (dict, list)):
            return {"application/json": _Copier().container(value)}
        if rich.is_a(value, "pandas", "Series"):
            return {COLUMNS_TYPE: _Copier().columns(_pandas_columns(value.to_frame()))}
        if rich.is_a(value, "pandas", "DataFrame"):
            return {COLUMNS_TYPE: _Copier().columns(_pandas_columns(value))}
        if rich.is_a(value, "polars", "DataFrame"):
            columns = zip(value.columns, map(rich.with_nanoseconds, value))
            return {COLUMNS_TYPE: _Copier().columns(columns)}
    return rich.data_of(value)


def _pandas_columns(frame: Any) -> Iterator[tuple[Any, Any]]:
    """With the index too, unless that only numbers the rows."""
    index = frame.index
    if any(name is not None for name in index.names) or index.dtype.kind not in "iu":
        for level, name in enumerate(index.names):
            if name is None:
                name = "index" if index.nlevels == 1 else f"level_{level}"
            yield name, index.get_level_values(level)
    yield from frame.items()


class _Copier:
    def __init__(self) -> None:
        self.size = 0

    def scalar(self, value: Any) -> Any:
        value = rich.strict(value)
        self.size += NUMBER_SIZE + (len(value) if isinstance(value, str) else 0)
        if self.size > MAX_SIZE:
            raise Unfit
        return value

    def columns(self, named: Iterator[tuple[Any, Any]]) -> dict[str, list[Any]]:
        table: dict[str, list[Any]] = {}
        for label, values in named:
            name = key = self.scalar(rich.name_of(label))
            twins = 0
            while key in table:
                twins += 1
                key = f"{name}.{twins}"
            table[key] = list(map(self.scalar, values))
        return table

    def container(self, value: Any) -> Any:
        self.scalar(None)
        if isinstance(value, dict):
            copy = {self.scalar(rich.name_of(k)): self.container(v) for k, v in value.items()}
            if len(copy) < len(value):
                raise Unfit
            return copy
        if isinstance(value, (list, tuple)) or rich.is_a(value, "numpy", "ndarray"):
            return list(map(self.container, value))
        plain = (type(None), str, numbers.Real, datetime.date, datetime.time)
        if isinstance(value, plain) or rich.is_a(value, "numpy", "generic"):
            return self.scalar(value)
        raise Unfit


@contextmanager
def habits() -> Iterator[None]:
    """The workspace goes by E2B's name for it, and an image that is saved is shown."""
    with suppress(OSError):
        if os.path.samefile(".", HOME):
            os.chdir(HOME)
    _watch_pillow()
    _cells.append(None)
    try:
        yield
    finally:
        _cells.pop()


@functools.cache
def _watch_pillow() -> None:
    rich.imports().watch("PIL.Image", _show_when_saved)


def _show_when_saved(module: ModuleType) -> None:
    usual = module.Image.save

    @functools.wraps(usual)
    def save(image: Any, fp: Any, *arguments: Any, **options: Any) -> None:
        usual(image, fp, *arguments, **options)
        # matplotlib saves through this too, and shows its figure by itself.
        if _cells and isinstance(fp, str) and "dpi" not in options:
            display(image)

    module.Image.save = save
