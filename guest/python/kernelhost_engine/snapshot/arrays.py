"""NumPy arrays and pandas frames: out of band, and with views that stay views."""

from __future__ import annotations

import pickle
import sys
from collections import defaultdict
from contextlib import suppress
from typing import Any

from .definitions import Call, update_dictionary
from .packs import MAPPED_MIN, address_of

# The releases whose private bookkeeping of copy-on-write this file has been run against.
KNOWN_PANDAS = ("1.5", "2.2", "2.3", "3.0")

CARRIERS = "Window", "DummyArray"  # bases that are no array, but lead to one


class Window:
    """Shows NumPy a part of an array of objects, which its constructor would refuse."""

    def __init__(self, base: Any, offset: int, shape: Any, strides: Any) -> None:
        self.base = base
        data = _address(base) + offset, False
        self.__array_interface__ = dict(data=data, typestr="|O", shape=shape, strides=strides)


def _ndarray() -> Any:
    return sys.modules["numpy"].ndarray


def _address(array: Any) -> int:
    return _ndarray().__array_interface__.__get__(array)["data"][0]


def _owner(array: Any) -> Any:
    """The last array in the chain of bases."""
    owner, link = array, array.base
    while isinstance(link, _ndarray()) or type(link).__name__ in CARRIERS:
        if isinstance(link, _ndarray()):
            owner = link
        link = link.base
    return owner


def _is_plain(array: Any) -> bool:
    """Whether it is bytes with no pointer among them and no gap, in any order of its axes."""
    step = array.itemsize
    for stride, length in sorted(zip(array.strides, array.shape)):
        if length > 1 and stride != step:
            return False
        step *= length
    return array.dtype.kind in "biufcmMSUV" and not array.dtype.hasobject and step > 0


def _as_bytes(array: Any) -> Any:
    return _ndarray().view(array, _ndarray()).ravel("K").view("u1")


def make_array(cls: Any, data: Any, dtype: Any, shape: Any, strides: Any, writable: bool) -> Any:
    if len(data) >= MAPPED_MIN:
        return make_view(cls, data, 0, dtype, shape, strides, writable)
    array = _ndarray().__new__(cls, shape, dtype, strides=strides)  # it owns its memory, as it did
    memoryview(_as_bytes(array))[:] = data
    array.flags.writeable = writable
    return array


def make_view(
    cls: Any, owner: Any, offset: int, dtype: Any, shape: Any, strides: Any, writable: bool
) -> Any:
    if dtype.hasobject:
        view = sys.modules["numpy"].asarray(Window(owner, offset, shape, strides)).view(cls)
    else:
        data = _as_bytes(owner) if isinstance(owner, _ndarray()) else owner
        view = _ndarray().__new__(cls, shape, dtype, data, offset, strides)
    view.flags.writeable = writable and view.flags.writeable
    return view


def _memory_of(array: Any) -> tuple[Any, int] | None:
    """The object that this array is a view of, and its address, if it can be made one again."""
    owner = _owner(array)
    exporter = owner.base.obj if type(owner.base) is memoryview else owner.base
    if type(exporter) is bytearray and not array.dtype.hasobject:
        return exporter, address_of(memoryview(exporter))
    if owner is array or type(owner).__reduce__ is not _ndarray().__reduce__:
        return None
    if array.dtype.hasobject or owner.dtype.hasobject:
        is_in_order = owner.flags.c_contiguous or owner.flags.f_contiguous
        can_view = array.dtype == owner.dtype == "O" and is_in_order
    else:
        can_view = _is_plain(owner)
    return (owner, _address(owner)) if can_view else None


def _reduce_array(_: Any, array: Any) -> Any:
    if type(array).__reduce__ is not _ndarray().__reduce__ or not array.size:
        return None
    layout = array.dtype, array.shape, array.strides, array.flags.writeable
    rest = getattr(array, "__dict__", None) or None, None, None, update_dictionary
    if memory := _memory_of(array):
        return make_view, (type(array), memory[0], _address(array) - memory[1], *layout), *rest
    if _is_plain(array):
        return make_array, (type(array), pickle.PickleBuffer(_as_bytes(array)), *layout), *rest
    return None


def _reduce_memmap(saver: Any, array: Any) -> Any:
    if array.filename is None or array.mode == "c" or _owner(array) is not array:
        make, arguments, *_ = _reduce_array(saver, array)
        return make, arguments
    mode, order = "r" if array.mode == "r" else "r+", "C" if array.flags.c_contiguous else "F"
    return type(array), (array.filename, array.dtype, mode, array.offset, array.shape, order)


# pandas copies a block before it writes to one that another frame or index shares. It knows of the
# sharing from a list of its own, which is not pickled. Without it a write would reach both.


def _release() -> str:
    pandas = sys.modules["pandas"]
    if pandas.__version__.startswith("1.") and pandas.options.mode.copy_on_write:
        return "an early copy-on-write"
    return ".".join(pandas.__version__.split(".")[:2])


def _writes_through() -> bool:
    """Before pandas 3, a write to a view is meant to reach the frame that it is a view of."""
    pandas = sys.modules["pandas"]
    return pandas.__version__[:2] in ("1.", "2.") and pandas.options.mode.copy_on_write is not True


def _remember(saver: Any, value: Any) -> None:
    saver.shared.setdefault("pandas", []).append(value)


def _sharers(value: Any) -> list[tuple[Any, str]]:
    """The parts of a frame, series or index that have such a list, and the attribute for it."""
    if isinstance(value, sys.modules["pandas"].Index):  # a range makes its list when asked
        return [(value, "_references")] if "_references" in vars(value) else []
    return [(block, "refs") for block in getattr(value._mgr, "blocks", ())]


def finish(saver: Any) -> Call | None:
    """What must follow the last value in the stream."""
    if not (values := saver.shared.get("pandas")):
        return None
    groups = defaultdict(list)
    for value in values:
        for position, (part, attribute) in enumerate(_sharers(value)):
            if (sharing := getattr(part, attribute, None)) is not None:
                groups[id(sharing)].append((value, position))
    own = [(v, {k: x for k, x in vars(v).items() if not k.startswith("_")}) for v in values]
    shared = [group for group in groups.values() if len(group) > 1]
    return Call(share_again, _release(), list(values), shared, [pair for pair in own if pair[1]])


def _link(group: list[tuple[Any, int]]) -> None:
    sharing = type(sys.modules["pandas"].Series([0])._mgr.blocks[0].refs)()
    for value, position in group:
        for part, attribute in _sharers(value)[position : position + 1]:
            setattr(part, attribute, sharing)
            (sharing.add_reference if attribute == "refs" else sharing.add_index_reference)(part)


def share_again(release: str, values: list[Any], groups: list[Any], attributes: list[Any]) -> None:
    """Where it cannot be sure of the bookkeeping, it gives every frame its own copy."""
    for value, own in attributes:  # such as `frame.name = "x"`
        vars(value).update(own)
    with suppress(Exception):
        if release == _release() and release in KNOWN_PANDAS:
            for group in groups:
                _link(group)
            return
        if release == _release() and _writes_through():
            return
    for frame in values:
        if hasattr(frame, "_mgr"):
            frame.__setstate__(frame.copy().__getstate__())


def _reduce_arrow_column(_: Any, column: Any) -> Any:
    """Its own way is to join the chunks, which copies them."""
    if _release() not in KNOWN_PANDAS:
        return None
    return object.__new__, (type(column),), vars(column), None, None, update_dictionary


def _reduce_workbook(_: Any, workbook: Any) -> Any:
    return type(workbook), (getattr(workbook, "io", None) or workbook._io, workbook.engine)


REDUCERS = {
    "numpy.ndarray+": _reduce_array,
    "numpy.memmap": _reduce_memmap,
    "pandas.core.generic.NDFrame+": _remember,
    "pandas.core.indexes.base.Index+": _remember,
    "pandas.Index+": _remember,
    "pandas.core.arrays.arrow.array.ArrowExtensionArray+": _reduce_arrow_column,
    "pandas.arrays.ArrowExtensionArray+": _reduce_arrow_column,
    "pandas.io.excel._base.ExcelFile": _reduce_workbook,
    "pandas.ExcelFile": _reduce_workbook,
}
