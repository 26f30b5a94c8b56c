"""A whole image: an index, and the packs that its blobs are in.

The index is plain data. It lists the entries, which are the values in the stream: the variables of
each namespace, the outputs of past cells, and the settings.
"""

from __future__ import annotations

import builtins
import importlib
import io
import os
import pickle
import re
import sys
import warnings
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout, suppress
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, Callable, NamedTuple

from . import arrays, settings
from .loader import CarefulLoader, FastLoader
from .packs import Blob, BlobWriter, Packs, PackWriter
from .placeholder import Finder, Lost, explain, kind_of
from .saver import Saver

if TYPE_CHECKING:
    from ..engine import Engine

VERSION = 1
INDEX_SUFFIX = ".index"

MAIN, HISTORY, OUTPUT, SETTING = range(4)  # any other scope is the name of a context
HISTORY_NAME = re.compile(r"_{1,3}|_i{1,3}|_i?\d+")
ENGINE_NAMES = "__builtins__", "__builtin__", "__session__", "__warningregistry__"
SCALARS = type(None), bool, int, float, complex, str, bytes
SCALAR_MAX = 256
MEASURABLE = "builtins", "collections", "numpy", "pandas"

Problem = dict[str, str]  # name, type and reason


class Entry(NamedTuple):
    scope: int | str
    name: Any
    value: Any

    def problem(self, reason: str) -> list[Problem]:
        """Nobody asked for the history, so its placeholders go unmentioned."""
        if self.scope in (HISTORY, OUTPUT):
            return []
        kind = "setting" if self.scope == SETTING else kind_of(self.value)
        return [{"name": str(self.name), "type": kind, "reason": reason}]


def own_variables(shell: Any, namespace: dict[str, Any]) -> dict[str, Any]:
    """Those that cells made, as opposed to IPython."""
    hidden, is_context = shell.user_ns_hidden, namespace is not shell.user_ns
    return {
        name: value
        for name, value in list(namespace.items())
        if name not in ENGINE_NAMES
        and hidden.get(name, hidden) is not value
        and not (is_context and HISTORY_NAME.fullmatch(name))
    }


def _anchors(engine: Engine) -> list[Any]:
    """What belongs to the engine, and is swapped for the loading engine's own."""
    shell, history = engine.shell, engine.shell.history_manager
    own = [shell, engine.kernel, shell.user_module, sys.stdin, *engine.streams, vars(builtins)]
    lists = [sys.modules, sys.path, history.input_hist_parsed, history.output_hist]
    return [
        *own,
        *lists,
        shell.user_ns,
        *(each.variables for each in engine.contexts.known.values()),
    ]


@contextmanager
def _quietly() -> Iterator[None]:
    """What an import or a __setstate__ prints was not asked for by any cell."""
    with warnings.catch_warnings(), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        warnings.simplefilter("ignore")
        yield


def _read_index(folder: str, image: str) -> dict[str, Any]:
    with open(f"{folder}/{image}{INDEX_SUFFIX}", "rb") as file:
        index = pickle.loads(zlib.decompress(file.read()))
    if index["version"] > VERSION:
        raise ValueError("the image was made by a newer kernelhost")
    index["blobs"] = [Blob(*each) for each in index["blobs"]]
    return index


def _read_prepared_index(folder: str) -> dict[str, Any]:
    (image,) = [name for name in os.listdir(folder) if name.endswith(INDEX_SUFFIX)]
    index = _read_index(folder, image.removesuffix(INDEX_SUFFIX))
    for blob in index["blobs"]:
        blob.extents[:] = [(f"{folder}/{pack}", *place) for pack, *place in blob.extents]
    return index


# Saving


def _entries(engine: Engine, problems: list[Problem]) -> list[Entry]:
    shell = engine.shell
    entries = [Entry(MAIN, *each) for each in own_variables(shell, shell.user_ns).items()]
    for name, context in engine.contexts.known.items():
        entries += [Entry(name, *each) for each in own_variables(shell, context.variables).items()]
    hidden = shell.user_ns_hidden.items()
    entries += [Entry(HISTORY, name, each) for name, each in hidden if HISTORY_NAME.fullmatch(name)]
    entries += [Entry(OUTPUT, *each) for each in shell.history_manager.output_hist.items()]
    for name, setting in settings.present():
        try:
            with warnings.catch_warnings(record=True):
                entries.append(
                    Entry(SETTING, name, setting.get(sys.modules[setting.module], shell))
                )
        except Exception as error:
            problems += Entry(SETTING, name, None).problem(explain(error))
    return entries


def _is_scalar(value: Any) -> bool:
    return type(value) in SCALARS and sys.getsizeof(value) <= SCALAR_MAX


def _rank(entry: Entry) -> float:
    """Definitions go first, since loading an object may call them.

    Then the large values, so that a change to a small one leaves their bytes where they were.
    """
    if issubclass(type(entry.value), (ModuleType, FunctionType, type)):
        return float("-inf")
    if entry.scope != SETTING and str(type(entry.value).__module__).startswith(MEASURABLE):
        with suppress(TypeError, OverflowError):
            return -(len(entry.value).bit_length() // 4)
    return 0


class _Checksummed:
    def __init__(self, writer: BlobWriter) -> None:
        self.writer, self.checksum = writer, 0

    def write(self, data: Any) -> None:
        self.checksum = zlib.crc32(data, self.checksum)
        self.writer.write(data)


def _pickle_all(
    entries: list[Entry], anchors: list[Any], open_stream: Callable[[], BlobWriter]
) -> tuple[Saver, _Checksummed, dict[int, str]]:
    """Also returns what went wrong, by the position of the entry."""
    reasons: dict[int, str] = {}
    while True:
        stream = _Checksummed(open_stream())
        saver = Saver(stream, anchors)
        for position, entry in enumerate(entries):
            saver.latest_reason = None
            try:
                saver.dump(entry.value)
            except ConnectionError:
                raise
            except Exception as error:  # the stream is spoilt, so it starts again without this one
                too_deep = isinstance(error, RecursionError)
                reasons[position] = "it is nested too deeply" if too_deep else explain(error)
                entries[position] = entry._replace(
                    value=Lost(kind_of(entry.value), reasons[position])
                )
                break
            if saver.latest_reason:
                reasons[position] = saver.latest_reason
        else:
            saver.dump(arrays.finish(saver))
            return saver, stream, reasons


def _problems(
    entries: list[Entry], known: dict[int, str], by_id: dict[int, str], anchors: list[Any]
) -> list[Problem]:
    """An object is written once, so later entries that hold it have to be searched."""
    finder = Finder(by_id, set(map(id, anchors)))
    problems: list[Problem] = []
    for position, entry in enumerate(entries):
        if entry.scope not in (HISTORY, OUTPUT):
            if reason := known.get(position) or finder.reason_within(entry.value):
                problems += entry.problem(reason)
    return problems


def save(
    engine: Engine, order: dict[str, Any], send: Callable[[Any], None]
) -> tuple[bytes, dict[str, Any]]:
    """Sends the new pack, and returns the index and the report."""
    shell, history = engine.shell, engine.shell.history_manager
    problems: list[Problem] = []
    entries = _entries(engine, problems)
    index = {
        "version": VERSION,
        "surroundings": settings.surroundings(engine, order["secrets"]),
        "contexts": {name: each.directory for name, each in engine.contexts.known.items()},
        "execution_count": shell.execution_count,
        "inputs": (history.input_hist_parsed, history.input_hist_raw),
        "order": [entry[:2] for entry in entries],
        "scalars": [tuple(entry) for entry in entries if _is_scalar(entry.value)],
    }
    entries = sorted((each for each in entries if not _is_scalar(each.value)), key=_rank)
    anchors = _anchors(engine)

    with closing(Packs(order.get("folder", ""))) as base, _quietly():
        try:
            earlier = _read_index(base.folder, order["base"])["blobs"]
            pack = PackWriter(order["image"], send, base, earlier)
        except Exception:  # there is no base, or it is damaged
            earlier, pack = [None], PackWriter(order["image"], send, base, [])
        saver, stream, reasons = _pickle_all(entries, anchors, lambda: BlobWriter(pack, earlier[0]))
        blobs = [stream.writer.finish([]), *map(pack.add, saver.buffers)]
    problems += _problems(entries, reasons, saver.reasons, anchors)
    index.update(
        entries=[entry[:2] for entry in entries],
        blobs=list(map(tuple, blobs)),
        buffer_order=saver.buffer_order,
        checksum=stream.checksum,
        not_saved=problems,
    )
    used = {extent[0] for blob in blobs for extent in blob.extents}
    borrowed = [name for name in used if name != pack.name and not os.path.isabs(name)]
    report = {"borrowed": sorted(borrowed), "problems": problems}
    return zlib.compress(pickle.dumps(index, 5), 1), report


# Loading


def _unpickle_all(
    kind: Any, index: dict[str, Any], packs: Packs, anchors: list[Any], place: Callable[..., None]
) -> tuple[list[Entry], list[Problem]]:
    stream, *buffers = map(packs.load, index["blobs"])
    if zlib.crc32(stream) != index["checksum"]:
        raise EOFError("the image is damaged")
    file = io.BytesIO(stream) if isinstance(stream, bytearray) else stream
    loader = kind(file, buffers=(buffers[each] for each in index["buffer_order"]))
    loader.anchors = iter(anchors)
    loader.load()
    entries, reasons = [], {}
    for position, (scope, name) in enumerate(index["entries"]):
        loader.latest_reason = None
        entries.append(Entry(scope, name, loader.load()))
        place(entries[-1])
        if loader.latest_reason:
            reasons[position] = loader.latest_reason
    loader.load()
    return entries, _problems(entries, reasons, loader.reasons, anchors)


def _restore_settings(shell: Any, entries: list[Entry], left_out: set[str]) -> list[Problem]:
    saved = {each.name: each for each in entries if each.scope == SETTING}
    problems: list[Problem] = []
    for name, setting in settings.SETTINGS.items():
        try:
            if name in saved and name not in left_out:
                setting.set(importlib.import_module(setting.module), shell, saved[name].value)
        except Exception as error:
            problems += saved[name].problem(explain(error))
    return problems


def _restore_history(shell: Any, index: dict[str, Any], entries: list[Entry], count: int) -> None:
    """`count` cells have run in the session, which may be more than the image knows of."""
    history, saved = shell.history_manager, index["execution_count"]
    shell.execution_count = max(saved, count + 1)
    for ours, theirs in zip((history.input_hist_parsed, history.input_hist_raw), index["inputs"]):
        ours[:] = theirs + [""] * (shell.execution_count - saved)  # so that In[n] is still cell n
    history.output_hist.update({each.name: each.value for each in entries if each.scope == OUTPUT})
    for _, name, value in (each for each in entries if each.scope == HISTORY):
        shell.user_ns_hidden[name] = value
        if (MAIN, name) not in index["order"]:
            shell.user_ns[name] = value
        if not name.strip("_"):
            setattr(shell.displayhook, name, value)


def _replace_variables(engine: Engine, index: dict[str, Any], packs: Packs) -> tuple[Any, Any]:
    shell = engine.shell
    namespaces = {MAIN: shell.user_ns}
    namespaces.update(engine.contexts.replace(index["contexts"]))
    for name in own_variables(shell, shell.user_ns):
        del shell.user_ns[name]

    def place(entry: Entry) -> None:
        if entry.scope in namespaces:
            namespaces[entry.scope][entry.name] = entry.value

    scalars = [Entry(*each) for each in index["scalars"]]
    for entry in scalars:
        place(entry)
    try:
        entries, problems = _unpickle_all(FastLoader, index, packs, _anchors(engine), place)
    except (Exception, SystemExit):
        entries, problems = _unpickle_all(CarefulLoader, index, packs, _anchors(engine), place)
    for scope, name in index["order"]:
        if scope in namespaces:
            namespaces[scope][name] = namespaces[scope].pop(name)
    return scalars + entries, problems


def load(engine: Engine, order: dict[str, Any]) -> dict[str, Any]:
    """Returns the report. If it raises, the variables are as they were."""
    shell = engine.shell
    folder = (prepared := order.get("prepared")) or order["folder"]
    index = _read_prepared_index(folder) if prepared else _read_index(folder, order["image"])
    before = dict(shell.user_ns), dict(engine.contexts.known)
    try:
        with closing(Packs(folder)) as packs, _quietly():
            settings.restore_surroundings(shell, index["surroundings"])
            entries, failures = _replace_variables(engine, index, packs)
    except BaseException:
        for current, earlier in zip((shell.user_ns, engine.contexts.known), before):
            current.clear()
            current.update(earlier)
        raise
    problems = {each["name"]: each for each in [*failures, *index["not_saved"]]}
    own = {name for name in settings.SETTINGS if prepared and name.endswith("random state")}
    with redirect_stderr(io.StringIO()):
        late = _restore_settings(shell, entries, {*problems, *own})
    # With no count a cell is running, and its notebook goes on counting.
    if "execution_count" in order and not prepared:
        _restore_history(shell, index, entries, order["execution_count"])
    return {"problems": [*problems.values(), *late], "execution_count": shell.execution_count - 1}
