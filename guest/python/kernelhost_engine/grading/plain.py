"""Plain data: the types that cross between jails by value, each as a name and a list of parts.

The receiver builds a value from its own class, so the value compares as that class does, whatever
the sender's was. A subclass is not plain.
"""

from __future__ import annotations

import ast
import collections
import datetime
import decimal
import fractions
import pathlib
import sys
from binascii import a2b_base64, b2a_base64
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import attrgetter
from typing import Any, Callable, NamedTuple

SCALARS = frozenset({type(None), bool, int, float, str})  # JSON has these itself

Parts = Sequence[Any]
Split = Callable[[Any], Iterable[Any]]
Refill = Callable[[Any, Parts], Any]


class Kind(NamedTuple):
    name: str
    cls: type
    split: Split
    build: Callable[..., Any] | None  # from the parts; None to start empty and be refilled
    refill: Refill | None  # changes a value in place; None if it is immutable


_by_class: dict[type, Kind] = {}
_by_name: dict[str, Kind] = {}


def kind_of(cls: type) -> Kind | None:
    if cls not in _by_class:
        _notice_libraries()
    return _by_class.get(cls)


def kind_named(name: str) -> Kind:
    library = name.partition(".")[0]
    if library in ("numpy", "pandas"):
        __import__(library)
        _notice_libraries()
    return _by_name[name]


def _add(
    cls: type, split: Split, build: Callable[..., Any] | None, refill: Refill | None = None
) -> None:
    name = f"{cls.__module__.partition('.')[0]}.{cls.__qualname__}"
    _by_class[cls] = _by_name[name] = Kind(name, cls, split, build, refill)


def _add_record(cls: type, fields: str) -> None:
    _add(cls, attrgetter(*fields.split()), cls)


def _add_constant(value: Any) -> None:
    _add(type(value), lambda _: (), lambda: value)


def split_mapping(mapping: Any) -> Iterable[Any]:
    return chain.from_iterable(mapping.items())


def refill_mapping(mapping: Any, parts: Parts) -> None:
    mapping.clear()
    for key, value in zip(parts[::2], parts[1::2]):
        mapping[key] = value


def _refill_sequence(sequence: Any, parts: Parts) -> None:
    sequence.clear()
    sequence.extend(parts)


def _refill_set(members: set[Any], parts: Parts) -> None:
    members.clear()
    members.update(parts)


def _refill_defaultdict(mapping: Any, parts: Parts) -> None:
    mapping.default_factory = parts[0]
    refill_mapping(mapping, parts[1:])


def _split_bytes(data: bytes) -> Parts:
    return [b2a_base64(data, newline=False).decode()]


def _add_standard_library() -> None:
    for cls in SCALARS:  # for the classes themselves, as in defaultdict(int)
        _add(cls, lambda value: [value], lambda value: value)
    _add_constant(...)
    _add_constant(NotImplemented)
    _add(bytes, _split_bytes, a2b_base64)
    _add(tuple, iter, lambda *parts: parts)
    _add(frozenset, iter, lambda *parts: frozenset(parts))
    _add(list, iter, None, _refill_sequence)
    _add(set, iter, None, _refill_set)
    _add(bytearray, iter, None, _refill_sequence)
    for mapping in (dict, collections.OrderedDict, collections.Counter):
        _add(mapping, split_mapping, None, refill_mapping)
    _add(
        collections.defaultdict,
        lambda mapping: [mapping.default_factory, *split_mapping(mapping)],
        None,
        _refill_defaultdict,
    )
    _add(
        collections.deque,
        lambda queue: [queue.maxlen, *queue],
        lambda maxlen, *items: collections.deque(items, maxlen),
        lambda queue, parts: _refill_sequence(queue, parts[1:]),
    )
    _add(type({}.keys()), iter, lambda *keys: dict.fromkeys(keys).keys())
    _add(type({}.values()), iter, lambda *values: dict(enumerate(values)).values())
    _add(type({}.items()), iter, lambda *items: dict(items).items())

    _add_record(complex, "real imag")
    _add_record(range, "start stop step")
    _add_record(slice, "start stop step")
    _add_record(fractions.Fraction, "numerator denominator")
    _add_record(datetime.date, "year month day")
    _add_record(datetime.time, "hour minute second microsecond tzinfo")
    _add_record(datetime.datetime, "year month day hour minute second microsecond tzinfo")
    _add_record(datetime.timedelta, "days seconds microseconds")
    _add(datetime.timezone, lambda zone: [zone.utcoffset(None)], datetime.timezone)
    for spelled in (decimal.Decimal, pathlib.PosixPath):
        _add(spelled, lambda value: [str(value)], spelled)


def _split_items(array: Any) -> Any:
    return tuple(array.ravel().tolist()) if array.dtype.hasobject else array.tobytes()


def _join_items(dtype: Any, items: Any) -> Any:
    numpy = __import__("numpy")
    if not dtype.hasobject:
        return numpy.frombuffer(bytearray(items), dtype)
    array = numpy.empty(len(items), dtype)
    for index, item in enumerate(items):
        array[index] = item
    return array


def _add_numpy(numpy: Any) -> None:
    def split(array: Any) -> Parts:
        return array.dtype, array.shape, _split_items(array)

    def build(dtype: Any, shape: Any, items: Any) -> Any:
        return _join_items(dtype, items).reshape(shape)

    def refill(array: Any, parts: Parts) -> None:
        if array.shape != parts[1]:
            array.resize(parts[1], refcheck=True)
        array[...] = build(*parts)

    _add(numpy.ndarray, split, build, refill)
    for scalar in set(numpy.sctypeDict.values()):
        if scalar is not numpy.object_:
            _add(scalar, lambda value: split(numpy.array(value)), lambda *parts: build(*parts)[()])
        _add(
            type(numpy.dtype(scalar)),
            lambda dtype: [str(dtype.descr) if dtype.names else dtype.str],
            lambda text: numpy.dtype(ast.literal_eval(text) if text[0] == "[" else text),
        )


def _split_column(column: Any) -> Parts:
    """Of a Series or an Index."""
    if isinstance(column.dtype, __import__("numpy").dtype):
        return column.dtype, _split_items(column.to_numpy())
    return column.dtype, tuple(column.array.to_numpy(dtype=object))


def _join_column(dtype: Any, items: Any) -> Any:
    if isinstance(dtype, __import__("numpy").dtype):
        return _join_items(dtype, items)
    return __import__("pandas").array(list(items), dtype=dtype)


def _add_indexes(pandas: Any) -> None:
    def split(index: Any) -> Parts:
        return index.name, getattr(index, "freqstr", None), *_split_column(index)

    def build(name: Any, frequency: str | None, dtype: Any, items: Any) -> Any:
        index = pandas.Index(_join_column(dtype, items), dtype, name=name, tupleize_cols=False)
        if frequency and not isinstance(index, pandas.PeriodIndex):
            index.freq = frequency
        return index

    subclasses = [pandas.Index]
    for cls in subclasses:  # which differ between versions
        subclasses += [sub for sub in cls.__subclasses__() if sub.__module__.startswith("pandas")]
        _add(cls, split, build)
    _add(
        pandas.RangeIndex,
        attrgetter("start", "stop", "step", "name"),
        lambda start, stop, step, name: pandas.RangeIndex(start, stop, step, name=name),
    )
    _add(
        pandas.MultiIndex,
        lambda index: [
            tuple(index.levels),
            tuple(tuple(codes.tolist()) for codes in index.codes),
            tuple(index.names),
        ],
        lambda levels, codes, names: pandas.MultiIndex(levels, codes, names=names),
    )


def _add_pandas(pandas: Any) -> None:
    def series(name: Any, index: Any, dtype: Any, items: Any) -> Any:
        return pandas.Series(_join_column(dtype, items), index, dtype, name, copy=False)

    def frame(index: Any, names: Any, *columns: Any) -> Any:
        # Objects go in as a Series, of which pandas does not try to make strings or dates.
        arrays = [series(None, None, *c) if c[0] == "O" else _join_column(*c) for c in columns]
        made = pandas.DataFrame(dict(enumerate(arrays)), pandas.RangeIndex(len(index)))
        made.index, made.columns = index, names
        return made

    def refill_series(old: Any, parts: Parts) -> None:
        old._update_inplace(series(*parts))
        old.name = parts[0]

    _add_indexes(pandas)
    _add(pandas.Series, lambda s: [s.name, s.index, *_split_column(s)], series, refill_series)
    _add(
        pandas.DataFrame,
        lambda f: [f.index, f.columns, *(_split_column(column) for _, column in f.items())],
        frame,
        lambda old, parts: old._update_inplace(frame(*parts)),
    )
    for name, cls in vars(pandas).items():
        if name.endswith("Dtype"):
            _add(cls, lambda dtype: [str(dtype)], pandas.api.types.pandas_dtype)
    for cls in (pandas.Categorical, *map(vars(pandas.arrays).get, pandas.arrays.__all__)):
        _add(cls, lambda array: _split_column(pandas.Series(array)), _join_column)
    _add_record(pandas.CategoricalDtype, "categories ordered")
    _add_record(pandas.Interval, "left right closed")
    _add_constant(pandas.NA)
    _add_constant(pandas.NaT)
    _add(pandas.Timedelta, lambda span: [span.asm8], pandas.Timedelta)
    _add(pandas.Period, lambda period: [str(period), period.freqstr], pandas.Period)
    _add(
        pandas.Timestamp,
        lambda moment: [moment.asm8, moment.tz and str(moment.tz)],
        lambda utc, zone: pandas.Timestamp(utc).tz_localize("UTC").tz_convert(zone),
    )


_libraries = {"numpy": _add_numpy, "pandas": _add_pandas}  # those not yet added


def _notice_libraries() -> None:
    """Imports nothing, since a value cannot exist before its library is loaded."""
    for name in [name for name in _libraries if name in sys.modules]:
        _libraries.pop(name)(sys.modules[name])


_add_standard_library()
_notice_libraries()
