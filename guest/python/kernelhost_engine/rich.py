"""Figures and data frames as JSON too, beside their usual forms, for cells that ask for it."""

from __future__ import annotations

import datetime
import functools
import math
import numbers
import sys
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from types import ModuleType
from typing import Any

from .libraries import ImportWatcher

CHART_TYPE = "application/vnd.kernelhost.chart+json"
TABLE_TYPE = "application/vnd.kernelhost.table+json"

MAX_ROWS = 1000
MAX_COLUMNS = 100
MAX_CELLS = 20_000
MAX_TEXT = 500
MAX_EXACT = 2**53  # JavaScript rounds an integer past this

# The index of the frame that each of pandas' lines was drawn from.
INDEX_OF_LINE: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


@contextmanager
def as_data(shell: Any, style: object = True) -> Iterator[None]:
    """The style "e2b" adds what that product's SDK expects."""
    from . import e2b

    formatter = shell.display_formatter
    usual, describe = formatter.format, e2b.data_of if style == "e2b" else data_of

    def format_with_data(value: Any, *arguments: Any, **options: Any) -> tuple[Any, Any]:
        bundle, metadata = usual(value, *arguments, **options)
        if bundle:
            with suppress(Exception):  # an odd figure still has its picture
                bundle = {**describe(value), **bundle}
        return bundle, metadata

    imports()
    formatter.format = format_with_data
    try:
        with e2b.habits() if style == "e2b" else nullcontext():
            yield
    finally:
        formatter.format = usual


@functools.cache
def imports() -> ImportWatcher:
    watcher = ImportWatcher()
    watcher.watch("pandas.plotting._matplotlib.core", _remember_indexes)
    return watcher


def _remember_indexes(module: ModuleType) -> None:
    """pandas draws dates as periods and names as 0, 1, 2, and keeps no day, zone or name."""
    usual = getattr(module.LinePlot, "_append_legend_handles_labels", None)

    def remember(plot: Any, line: Any, *arguments: Any) -> Any:
        with suppress(Exception):
            if plot._kind in ("line", "area") and plot.use_index:
                INDEX_OF_LINE[line] = plot.data.index
        return usual and usual(plot, line, *arguments)

    module.LinePlot._append_legend_handles_labels = remember


def is_a(value: Any, module: str, name: str) -> bool:
    """Imports nothing: a library that is not loaded has made no values."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def data_of(value: Any) -> dict[str, Any]:
    if is_a(value, "matplotlib.figure", "Figure"):
        from .charts import describe_figure

        return {CHART_TYPE: describe_figure(value)}
    if is_a(value, "pandas", "DataFrame"):
        part = value.iloc[: _row_limit(value), :MAX_COLUMNS]
        table = _table(value, part.itertuples(index=False, name=None))
        keys = [list(map(_brief, k)) if isinstance(k, tuple) else _brief(k) for k in part.index]
        return {TABLE_TYPE: {**table, "index": keys}}
    if is_a(value, "polars", "DataFrame"):
        part = value[: _row_limit(value), :MAX_COLUMNS]
        return {TABLE_TYPE: _table(value, zip(*map(with_nanoseconds, part)))}
    return {}


def with_nanoseconds(column: Any) -> Any:
    """polars would drop them on the way to Python's times, so such a column becomes text."""
    if not is_a(column.dtype, "polars", "Datetime") or column.dtype.time_unit != "ns":
        return column
    return column.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + ("%:z" if column.dtype.time_zone else ""))


def _row_limit(frame: Any) -> int:
    return min(MAX_ROWS, MAX_CELLS // max(min(frame.shape[1], MAX_COLUMNS), 1))


def _table(frame: Any, rows: Any) -> dict[str, Any]:
    return {
        "columns": [_brief(name_of(name)) for name in frame.columns[:MAX_COLUMNS]],
        "rows": [list(map(_brief, row)) for row in rows],
        "total_rows": frame.shape[0],
        "total_columns": frame.shape[1],
    }


def _brief(value: Any) -> Any:
    value = strict(value)
    return value[:MAX_TEXT] + "…" if isinstance(value, str) and len(value) > MAX_TEXT else value


def name_of(label: Any) -> str:
    """A column's label, which may be any value or a tuple of them."""
    return str(tuple(map(strict, label)) if isinstance(label, tuple) else strict(label))


def strict(value: Any) -> Any:
    """One value as every JSON parser takes it whole. What is missing or infinite is null."""
    if value is None or type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if is_a(value, "numpy", "datetime64") or is_a(value, "numpy", "timedelta64"):
        return None if str(value) == "NaT" else str(value)
    if isinstance(value, bool) or is_a(value, "numpy", "bool_"):
        return bool(value)
    if isinstance(value, numbers.Integral):
        return int(value) if abs(int(value)) <= MAX_EXACT else str(value)
    if isinstance(value, numbers.Real):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, (datetime.date, datetime.time)):
        return value.isoformat()
    return str(value)
