"""A template: imports once, then forks an engine into each new jail and never runs a cell.

    template --fork--> spare: waits for a keeper, joins its jail --fork_into_jail--> engine

A default template has more to import than its first session should wait for. So it forks a stand-in
that serves meanwhile, in the same way, and ends when the template is ready.

guest/confine/fork_into_jail.c puts the engine in the jail's PID namespace, as a child of its init.
kernelhost/privileged/template.c is the other side.
"""

from __future__ import annotations

import ctypes
import gc
import importlib.util
import os
import select
import signal
import socket
import sys
import tempfile
import time
from collections import ChainMap
from contextlib import suppress
from typing import NoReturn

from . import fork_safety
from .checkpoints import fork
from .engine import Engine
from .import_record import ImportRecord
from .kernel import run_startup_file
from .libc import flush_c_streams
from .link import Refused
from .native_settings import stop_pools
from .preloaded import Preloaded
from .sharing import settle_memory
from .slow_imports import SlowImports
from .warm_up import COMMON_MODULES, rehearse

CONFINE_LIBRARY = "/run/kernelhost/confine.so"
READY, UNFIT, FORKED = b"r", b"u", b"ok"
MAX_DESCRIPTORS = 32
MAX_REASON = 900

# Seconds that a new engine has the processor to itself, unless another keeper is waiting.
HEAD_START = 0.02

# Seconds that a server's first sessions have before the common modules are imported.
FIRST_SESSIONS = 2

# The only files that an import may leave open. Each fork opens them again in its own jail.
STATELESS_DEVICES = {"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"}


def serve(engine: Engine, arguments: list[str], socket_number: int) -> int:
    """Returns only in a new engine, with the socket on which its init will equip it."""
    keepers = socket.socket(fileno=socket_number)
    library = ctypes.PyDLL(CONFINE_LIBRARY)
    enter, fork_into_jail = library.kernelhost_enter, library.kernelhost_fork_into_jail
    enter.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t)
    fork_into_jail.argtypes = (ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)
    library.kernelhost_thread_state.restype = ctypes.c_void_p

    engine.snapshots  # noqa: B018  (imported here, so that no wake has to compile it)
    record = ImportRecord()
    modules = [name for name in arguments if not name.startswith("--")]
    try:
        _preload(engine, record, modules, {socket_number})
        fork_safety.check_children()
    except Refused as why:
        _decline(keepers, str(why))
    common = list(filter(_is_installed, COMMON_MODULES)) if "--common" in arguments else []
    shift = None  # between the template and its stand-in, whose turn ends when it is closed
    is_stand_in = False
    if common:
        pair = socket.socketpair()
        is_stand_in = fork() == 0
        shift = pair[is_stand_in]
        pair[not is_stand_in].close()
        if not is_stand_in:
            _add_common_modules(engine, record, common, keepers, shift)

    preloaded = engine.preloaded = Preloaded(record)
    del record
    if for_operator := "--log-imports" in arguments:
        SlowImports(engine.shell, engine.kernel.log)
    run_startup_file(engine.shell)
    gc.collect()
    devices = {fd: path for fd, path in _open_files({0, 1, 2}).items() if path in STATELESS_DEVICES}
    sys.stdout.flush()  # or every fork would inherit what an import printed
    flush_c_streams()
    thread_state = library.kernelhost_thread_state()  # holds for every fork, as addresses do
    settle_memory()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if shift and not is_stand_in:
        shift.close()
        packages = {name.partition(".")[0] for name in common if name in preloaded.modules}
        if for_operator:
            _log(f"the template has also imported {', '.join(sorted(packages))}")
    else:
        keepers.send(READY)

    reply, handoff, *entry = _await_keeper(keepers, shift if is_stand_in else None, preloaded)
    try:
        reason = ctypes.create_string_buffer(MAX_REASON)
        if enter((ctypes.c_int * len(entry))(*entry), len(entry), reason, len(reason)) < 0:
            _finish(reply, reason.value)
        for fd, path in devices.items():
            fork_safety.replace_descriptor(fd, os.open(path, os.O_RDWR))
    except OSError as error:
        _finish(reply, f"the template's fork cannot join its jail: {error}".encode())
    # Python's own fork handlers are not run again: they ran for the spare, which serves only once.
    if fork_into_jail(thread_state, reply, FORKED) < 0:
        _finish(reply, b"the template cannot fork inside the jail")
    os.close(reply)
    return handoff


def _log(text: str) -> None:
    os.write(2, f"\nkernelhost: {text}\n".encode(errors="replace"))


def _is_installed(name: str) -> bool:
    return importlib.util.find_spec(name.partition(".")[0]) is not None


def _preload(engine: Engine, record: ImportRecord, modules: list[str], ours: set[int]) -> None:
    """A question mark before a name lets the module be missing or broken."""
    before = set(sys.modules) - {"builtins", "sys"}
    for entry in modules:
        name = entry.lstrip("?")
        try:
            with record.watching():
                importlib.import_module(name)
        except (Exception, SystemExit) as error:
            if name == entry:
                raise Refused(f"cannot preload {name}: {type(error).__name__}: {error}") from None
        try:
            _check_forkable(ours)
        except Refused as why:
            raise Refused(f"{name} is not safe to preload: {why}") from None
    with record.watching():
        rehearse(engine, sys.modules.keys() - before)
    _check_forkable(ours)


def _add_common_modules(
    engine: Engine,
    record: ImportRecord,
    modules: list[str],
    keepers: socket.socket,
    shift: socket.socket,
) -> None:
    """Returns only if it has. Otherwise the stand-in serves for good."""
    time.sleep(FIRST_SESSIONS)
    try:
        _preload(
            engine, record, [f"?{name}" for name in modules], {keepers.fileno(), shift.fileno()}
        )
    except Refused as why:
        _log(f"the template keeps to its first modules, as {why}")
        shift.recv(1)
        os._exit(1)


def _open_files(ours: set[int]) -> dict[int, str]:
    return {fd: os.readlink(f"/proc/self/fd/{fd}") for fd in fork_safety.open_descriptors() - ours}


def _check_forkable(ours: set[int]) -> None:
    """Stricter than for a checkpoint, since these forks must have nothing in common."""
    ours = {0, 1, 2, *ours}
    stop_pools()
    if set(_open_files(ours).values()) - STATELESS_DEVICES:
        gc.collect()
    for path in set(_open_files(ours).values()) - STATELESS_DEVICES:
        raise Refused(f"it keeps {path} open")
    inspector = fork_safety.Inspector()
    if inspector.before_fork(ours, despite_children=True).semaphores:
        raise Refused("it has made a lock that processes share")
    if (trial := fork()) == 0:
        os._exit(0)
    os.waitpid(trial, 0)
    inspector.after_fork()


def _decline(keepers: socket.socket, reason: str) -> NoReturn:
    _log(f"sessions start cold: {reason[:MAX_REASON]}")
    keepers.send(UNFIT)
    os._exit(0)


def _finish(reply: int, text: bytes) -> NoReturn:
    try:
        os.write(reply, text)
    finally:
        os._exit(0)


def _is_wanted(keepers: socket.socket, within: float) -> bool:
    return bool(select.select([keepers], [], [], within)[0])


def _await_keeper(
    keepers: socket.socket, shift: socket.socket | None, preloaded: Preloaded
) -> list[int]:
    """Returns a keeper's descriptors, in a fork that was made before they were asked for.

    That fork has no other socket, and its 0, 1 and 2 are replaced when the link is attached.
    """
    while True:
        ours, spares = socket.socketpair()
        if fork() == 0:
            break
        spares.close()
        # Ours is closed when the spare has been taken.
        is_relieved = shift in select.select([ours, shift] if shift else [ours], [], [])[0]
        ours.close()
        if is_relieved:
            with suppress(ChildProcessError):
                os.wait()  # with SIGCHLD ignored, for every spare
            os._exit(0)
        _is_wanted(keepers, HEAD_START)

    ours.close()
    if shift:
        shift.close()
    _renew_secrets(preloaded)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if spares in select.select([keepers, spares], [], [])[0]:
        os._exit(0)  # the template is gone
    _, fds, _, _ = socket.recv_fds(keepers, 1, MAX_DESCRIPTORS)
    if not fds:
        os.kill(os.getppid(), signal.SIGKILL)  # the launcher is gone, or has given up on it
        os._exit(0)
    keepers.close()
    spares.close()
    return fds


def _renew_secrets(preloaded: Preloaded) -> None:
    """Python reseeds `random` itself in every fork."""
    modules = ChainMap(preloaded.modules, sys.modules)
    tempfile._name_sequence = None  # type: ignore[attr-defined]
    if numpy_random := modules.get("numpy.random"):
        numpy_random.seed()
    if process := modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
