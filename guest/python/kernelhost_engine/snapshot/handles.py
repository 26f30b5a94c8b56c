"""Open files, locks, pools and the other small things that pickle refuses."""

from __future__ import annotations

import fcntl
import gc
import io
import os
import threading
import weakref
from itertools import chain
from typing import Any

from .definitions import set_attributes, update_dictionary


def reopen(path: str, mode: str, flags: int, position: int, name: Any) -> io.FileIO:
    """Never with the flags of its mode, since "w" would empty the file."""
    file = io.FileIO(path, mode, opener=lambda path, _: os.open(path, flags | os.O_CLOEXEC))
    file.name = name
    if file.seekable():
        file.seek(position)
    return file


def make_closed(mode: str, name: Any, encoding: str | None, buffered: bool) -> Any:
    raw = reopen(os.devnull, mode, os.O_RDWR, 0, name)
    kind = (
        "BufferedRandom" if "+" in mode else "BufferedReader" if "r" in mode else "BufferedWriter"
    )
    file: Any = getattr(io, kind)(raw) if buffered else raw
    if encoding:
        file = io.TextIOWrapper(file, encoding)
        file.mode = mode
    file.close()
    return file


def _closed(file: Any) -> Any:
    about = getattr(file, "mode", "r"), getattr(file, "name", None), getattr(file, "encoding", None)
    return make_closed, (*about, not isinstance(file, io.FileIO))


def _reduce_raw(_: Any, file: io.FileIO) -> Any:
    if file.closed:
        return _closed(file)
    path = os.readlink(f"/proc/self/fd/{file.fileno()}")
    if not path.startswith("/") or not os.path.exists(path):
        raise ValueError("it is open on a pipe, or on a file that has no name")
    flags = fcntl.fcntl(file, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND)
    return reopen, (path, file.mode, flags, file.tell() if file.seekable() else 0, file.name)


def seek(file: Any, position: int) -> None:
    file.seek(position)


def _reduce_buffered(_: Any, file: Any) -> Any:
    if file.closed:
        return _closed(file)
    if file.writable():
        file.flush()
    return type(file), (file.raw,), file.tell(), None, None, seek


def make_text(buffer: Any, settings: dict[str, Any], mode: str | None, position: int) -> Any:
    file = io.TextIOWrapper(buffer, **settings)
    if mode:
        file.mode = mode  # type: ignore[misc]
    file.seek(position)
    return file


def _reduce_text(_: Any, file: io.TextIOWrapper) -> Any:
    if file.closed:
        return _closed(file)
    try:
        position = file.tell()
    except OSError:
        raise ValueError("a file that is halfway through a loop does not tell its place") from None
    settings = {name: getattr(file, name) for name in ("encoding", "errors", "line_buffering")}
    # Its `newline` argument is no attribute, but is the only such string that it holds first.
    texts = [each for each in gc.get_referents(file) if type(each) is str]
    after_encoding = texts[1] if len(texts) > 1 else None
    settings["newline"] = after_encoding if after_encoding in ("", "\n", "\r", "\r\n") else None
    return make_text, (file.buffer, settings, getattr(file, "mode", None), position)


def closed(file: Any) -> Any:
    file.close()
    return file


def _reduce_in_memory(_: Any, file: Any) -> Any:
    return (closed, (type(file)(),)) if file.closed else None


def make_lock(held: bool) -> Any:
    lock = threading.Lock()
    if held:
        lock.acquire()
    return lock


def make_pool(cls: Any, arguments: tuple[Any, ...], ended: bool) -> Any:
    pool = cls(*arguments)
    if ended:
        pool.shutdown()
    return pool


def _reduce_pool(saver: Any, pool: Any) -> Any:
    if not pool._work_queue.empty() and not pool._shutdown:
        saver.note(pool, "the work that was waiting in a pool is not done")
    start = getattr(pool, "_initializer", None), getattr(pool, "_initargs", ())
    arguments = pool._max_workers, pool._thread_name_prefix, *start
    return make_pool, (type(pool), arguments, pool._shutdown)


def _reduce_future(_: Any, future: Any) -> None:
    if not future.done():
        raise ValueError("its work was still running")


def match_again(pattern: Any, text: Any, start: int, end: int, spans: Any) -> Any:
    direct = (way(text, start, end) for way in (pattern.match, pattern.fullmatch))
    found = chain(direct, pattern.finditer(text, start, end))
    return next(each for each in found if each and each.regs == spans)


def spent_generator() -> Any:
    generator: Any = (each for each in "")
    generator.close()
    return generator


def _reduce_generator(_: Any, generator: Any) -> Any:
    if generator.gi_frame:
        raise ValueError("Python cannot save a generator that has not finished")
    names = {"__name__": generator.__name__, "__qualname__": generator.__qualname__}
    return spent_generator, (), names, None, None, set_attributes


def dead_reference() -> Any:
    return weakref.ref(set())


def _reduce_reference(_: Any, reference: Any) -> Any:
    target = reference()
    return (dead_reference, ()) if target is None else (weakref.ref, (target,))


def _reduce_weak_mapping(_: Any, mapping: Any) -> Any:
    return type(mapping), (), None, None, iter(list(mapping.items()))


def _reduce_local(_: Any, local: Any) -> Any:
    return object_of_thread, (type(local),), vars(local), None, None, update_dictionary


def object_of_thread(cls: Any) -> Any:
    return threading.local.__new__(cls)


def _refuse(reason: str) -> Any:
    def reducer(*_: Any) -> None:
        raise ValueError(reason)

    return reducer


REDUCERS = {
    "_io.FileIO": _reduce_raw,
    "_io.BufferedReader": _reduce_buffered,
    "_io.BufferedWriter": _reduce_buffered,
    "_io.BufferedRandom": _reduce_buffered,
    "_io.TextIOWrapper": _reduce_text,
    "_io.BytesIO": _reduce_in_memory,
    "_io.StringIO": _reduce_in_memory,
    "_thread.lock": lambda _, lock: (make_lock, (lock.locked(),)),
    "_thread.RLock": lambda _, lock: (threading.RLock, ()),
    "_thread._local": _reduce_local,
    "concurrent.futures.thread.ThreadPoolExecutor": _reduce_pool,
    "concurrent.futures._base.Future": _reduce_future,
    "re.Match": lambda _, m: (match_again, (m.re, m.string, m.pos, m.endpos, m.regs)),
    "builtins.generator": _reduce_generator,
    "builtins.weakref": _reduce_reference,
    "weakref.ReferenceType": _reduce_reference,
    "weakref.WeakKeyDictionary": _reduce_weak_mapping,
    "weakref.WeakValueDictionary": _reduce_weak_mapping,
    "threading.Thread+": _refuse("a thread ends with its kernel"),
    "subprocess.Popen+": _refuse("a process ends with its kernel"),
    "socket.socket+": _refuse("a connection ends with its kernel"),
    "tempfile.TemporaryDirectory": _refuse("a temporary folder ends with its kernel"),
    "ipywidgets.widgets.widget.Widget+": _refuse("a widget belongs to the page that showed it"),
}
