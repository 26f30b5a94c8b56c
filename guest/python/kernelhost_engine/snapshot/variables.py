"""A list of what a session holds. It runs none of the user's code, not even a __repr__."""

from __future__ import annotations

import reprlib
from types import FunctionType, ModuleType
from typing import Any

from .image import SCALARS, own_variables
from .placeholder import Lost, kind_of

MAX_LISTED = 1000
MAX_COLUMNS = 20
SUMMARY_MAX = 300

SHOWN_WHOLE = "datetime", "decimal", "fractions", "pathlib"
SIZED = list, tuple, dict, set, frozenset

_brief = reprlib.Repr()
_brief.maxstring = _brief.maxother = 80


def _summary(value: Any) -> str:
    kind = type(value)
    library = str(kind.__module__).partition(".")[0]
    if kind is ModuleType or kind is FunctionType or issubclass(kind, type):
        return value.__name__
    if base := next((each for each in SIZED if issubclass(kind, each)), None):
        count = base.__len__(value)  # type: ignore[attr-defined]
        return f"{count} item{'' if count == 1 else 's'}"
    if library in ("pandas", "polars") and kind.__name__ == "DataFrame":
        rows, width = value.shape
        columns = [f"{name}: {dtype}" for name, dtype in zip(value.columns, value.dtypes)]
        more = [f"and {width - MAX_COLUMNS} more"] if width > MAX_COLUMNS else []
        return f"{rows} rows; " + ", ".join(columns[:MAX_COLUMNS] + more)
    if library in ("numpy", "pandas", "polars") and hasattr(kind, "dtype"):
        return f"{value.dtype}, shape {value.shape}" if value.shape else str(value)
    if kind is Lost:
        return repr(value)
    return _brief.repr(value) if kind in SCALARS or library in SHOWN_WHOLE else ""


def describe(shell: Any) -> dict[str, Any]:
    variables = own_variables(shell, shell.user_ns)
    listed = []
    for name, value in list(variables.items())[:MAX_LISTED]:
        try:
            summary = _summary(value)
        except Exception:
            summary = ""
        if len(summary) > SUMMARY_MAX:
            summary = summary[: SUMMARY_MAX - 1] + "…"
        listed.append({"name": str(name), "type": kind_of(value), "summary": summary})
    return {"variables": listed, "truncated": len(variables) > MAX_LISTED}
