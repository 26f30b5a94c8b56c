"""A cell's value as strict JSON. What has no faithful form is an error, never a guess or a cut."""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import json
import math
import numbers
import uuid
from collections.abc import Iterable, Mapping, Set, ValuesView
from pathlib import PurePath
from typing import Any

from .rich import is_a, with_nanoseconds

MAX_SIZE = 900 * 2**10  # the supervisor shortens a reply of more than 1 MiB
MAX_DEPTH = 50
TOO_LARGE = f"The value is more than {MAX_SIZE >> 10} KiB of JSON. Return less, or write a file."


class UnexpectedValue(Exception):
    pass


def as_json(value: Any) -> Any:
    plain = _Converter().convert(value, "value", 0)
    if len(json.dumps(plain, ensure_ascii=False).encode(errors="replace")) > MAX_SIZE:
        raise UnexpectedValue(TOO_LARGE)
    return plain


def _has_labels(index: Any) -> bool:
    """Whether a pandas index says more than where each row once stood."""
    return any(name is not None for name in index.names) or (
        len(index) > 0 and index.dtype.kind not in "iu"
    )


def _from_numpy(value: Any) -> Any:
    if value.dtype.kind == "M":  # item() would give nanoseconds as a number
        return None if str(value) == "NaT" else str(value)
    if value.dtype.kind == "m":
        return value.astype("timedelta64[us]").item()
    if value.dtype.names:
        return {name: value[name] for name in value.dtype.names}
    return float(value) if value.dtype.kind == "f" else value.item()


class _Pairs(list):  # type: ignore[type-arg]
    """An object's members, among which a name may still come twice."""


class _Converter:
    def __init__(self) -> None:
        self._room = MAX_SIZE // 2  # each item takes two bytes at least

    def convert(self, value: Any, path: str, depth: int) -> Any:
        self._room -= 1
        if self._room < 0:
            raise UnexpectedValue(TOO_LARGE)
        if depth > MAX_DEPTH:
            raise UnexpectedValue(f"The value holds itself, or is nested past {MAX_DEPTH} levels.")
        if value is None or type(value) in (str, int, bool):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else None
        if type(value) is _Pairs:
            return self._object(value, path, depth)
        items = self._items(value)
        if items is None:
            return self.convert(self._simpler(value, path), path, depth + 1)
        return [self.convert(item, f"{path}[{i}]", depth + 1) for i, item in enumerate(items)]

    def _object(self, members: _Pairs, path: str, depth: int) -> dict[str, Any]:
        result = {}
        for key, member in members:
            name = self.convert(key, f"a key of {path}", depth + 1)
            if isinstance(name, (list, dict)):
                raise UnexpectedValue(f"{path} has the key {key!r}. Flatten it into one string.")
            name = name if isinstance(name, str) else json.dumps(name)
            if name in result:
                raise UnexpectedValue(f'{path} has the key "{name}" twice. Rename one.')
            result[name] = self.convert(member, f"{path}.{name}", depth + 1)
        return result

    @staticmethod
    def _items(value: Any) -> Iterable[Any] | None:
        """Of what becomes an array."""
        if isinstance(value, (list, tuple, range, ValuesView)):
            return value
        if isinstance(value, Set):
            return sorted(value, key=repr) if isinstance(value, (set, frozenset)) else value
        if is_a(value, "pandas", "DataFrame"):
            frame = value.reset_index(allow_duplicates=True) if _has_labels(value.index) else value
            rows = frame.itertuples(index=False, name=None)
            return (_Pairs(zip(frame.columns, row)) for row in rows)
        if is_a(value, "polars", "DataFrame"):
            return (_Pairs(zip(value.columns, row)) for row in zip(*map(with_nanoseconds, value)))
        if is_a(value, "pandas", "Series"):
            return None if _has_labels(value.index) else value
        if is_a(value, "numpy", "matrix"):
            return value.A
        if is_a(value, "numpy", "ndarray"):
            return value if value.ndim else None
        if is_a(value, "pandas.api.extensions", "ExtensionArray") or is_a(value, "pandas", "Index"):
            return value
        return with_nanoseconds(value) if is_a(value, "polars", "Series") else None

    @staticmethod
    def _simpler(value: Any, path: str) -> Any:
        if type(value).__name__ in ("NAType", "NaTType", "MaskedConstant"):
            return None
        if isinstance(value, Mapping) or is_a(value, "pandas", "Series"):
            return _Pairs(value.items())
        if is_a(value, "numpy", "ndarray"):
            return value[()]
        if is_a(value, "numpy", "generic"):
            return _from_numpy(value)
        if isinstance(value, enum.Enum):
            return value.value
        if isinstance(value, numbers.Integral):
            return int(value)
        if isinstance(value, (numbers.Real, decimal.Decimal)):
            return float(value)
        if isinstance(value, (datetime.date, datetime.time)):
            return value.isoformat()
        if isinstance(value, datetime.timedelta):
            return value.total_seconds()
        if (
            isinstance(value, (str, PurePath, uuid.UUID))
            or is_a(value, "pandas", "Period")
            or is_a(value, "pandas", "Interval")
        ):
            return str.__str__(str(value))
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        raise UnexpectedValue(
            f"{path} is of type {type(value).__name__}, which JSON cannot hold. End the cell with "
            "numbers, text, lists, dicts, arrays or a data frame."
        )
