"""A template: imports once, then forks an engine into each new jail and never runs a cell.

    template --fork--> spare: waits for a keeper, joins its jail --fork_into_jail--> engine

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
from typing import NoReturn

from . import fork_safety
from .checkpoints import fork
from .engine import Engine
from .kernel import run_startup_file
from .libc import flush_c_streams
from .link import Refused
from .sharing import settle_memory
from .warm_up import limber_up, rehearse

CONFINE_LIBRARY = "/run/kernelhost/confine.so"
READY, UNFIT, FORKED = b"r", b"u", b"ok"
MAX_DESCRIPTORS = 32
MAX_REASON = 900

# Seconds that a new engine has the processor to itself, unless another keeper is waiting.
HEAD_START = 0.02

# The only files that an import may leave open. Each fork opens them again in its own jail.
STATELESS_DEVICES = {"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"}


def serve(engine: Engine, modules: list[str], socket_number: int) -> int:
    """Returns only in a new engine, with the socket on which its init will equip it."""
    keepers = socket.socket(fileno=socket_number)
    library = ctypes.PyDLL(CONFINE_LIBRARY)
    enter, fork_into_jail = library.kernelhost_enter, library.kernelhost_fork_into_jail
    enter.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p, ctypes.c_size_t)
    fork_into_jail.argtypes = (ctypes.c_void_p, ctypes.c_int, ctypes.c_char_p)
    library.kernelhost_thread_state.restype = ctypes.c_void_p
    try:
        _preload(modules, keepers.fileno())
        rehearse(engine)
        run_startup_file(engine.shell)
        _check_forkable(keepers.fileno())
    except Refused as why:
        _decline(keepers, str(why))
    gc.collect()
    devices = _open_files({0, 1, 2, socket_number})
    sys.stdout.flush()  # or every fork would inherit what an import printed
    flush_c_streams()
    thread_state = library.kernelhost_thread_state()  # holds for every fork, as addresses do
    settle_memory()
    keepers.send(READY)

    reply, handoff, *entry = _await_keeper(engine, keepers)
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


def _preload(modules: list[str], socket_number: int) -> None:
    for entry in modules:
        name = entry.lstrip("?")
        try:
            if name != entry and not importlib.util.find_spec(name.partition(".")[0]):
                continue
            importlib.import_module(name)
        except (Exception, SystemExit) as error:
            raise Refused(f"cannot preload {name}: {type(error).__name__}: {error}") from None
        try:
            _check_forkable(socket_number)
        except Refused as why:
            raise Refused(f"{name} is not safe to preload: {why}") from None


def _open_files(ours: set[int]) -> dict[int, str]:
    return {fd: os.readlink(f"/proc/self/fd/{fd}") for fd in fork_safety.open_descriptors() - ours}


def _check_forkable(socket_number: int) -> None:
    """Stricter than for a checkpoint, since these forks must have nothing in common."""
    ours = {0, 1, 2, socket_number}
    if set(_open_files(ours).values()) - STATELESS_DEVICES:
        gc.collect()
    for path in set(_open_files(ours).values()) - STATELESS_DEVICES:
        raise Refused(f"it keeps {path} open")
    inspector = fork_safety.Inspector()
    if inspector.before_fork(ours).semaphores:
        raise Refused("it has made a lock that processes share")
    if (trial := fork()) == 0:
        os._exit(0)
    os.waitpid(trial, 0)
    inspector.after_fork()


def _decline(keepers: socket.socket, reason: str) -> NoReturn:
    """The first keeper logs the reason, and the launcher then sends no more."""
    _, fds, _, _ = socket.recv_fds(keepers, 1, MAX_DESCRIPTORS)
    keepers.send(UNFIT)
    _finish(fds[0], reason.encode(errors="replace")[:MAX_REASON])


def _finish(reply: int, text: bytes) -> NoReturn:
    try:
        os.write(reply, text)
    finally:
        os._exit(0)


def _is_wanted(keepers: socket.socket, within: float) -> bool:
    return bool(select.select([keepers], [], [], within)[0])


def _await_keeper(engine: Engine, keepers: socket.socket) -> list[int]:
    """Returns a keeper's descriptors, in a fork that was made before they were asked for.

    That fork has no other socket, and its 0, 1 and 2 are replaced when the link is attached.
    """
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while True:
        ours, spares = socket.socketpair()
        if fork() == 0:
            break
        spares.close()
        ours.recv(1)  # ends when the spare has been taken
        ours.close()
        _is_wanted(keepers, HEAD_START)

    ours.close()
    if not _is_wanted(keepers, 0):
        limber_up(engine)
    _renew_secrets()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if spares in select.select([keepers, spares], [], [])[0]:
        os._exit(0)  # the template is gone
    _, fds, _, _ = socket.recv_fds(keepers, 1, MAX_DESCRIPTORS)
    if not fds:
        os.kill(os.getppid(), signal.SIGKILL)  # the launcher is gone
        os._exit(0)
    keepers.close()
    spares.close()
    return fds


def _renew_secrets() -> None:
    """Python reseeds `random` itself in every fork."""
    tempfile._name_sequence = None  # type: ignore[attr-defined]
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
    if process := sys.modules.get("multiprocessing.process"):
        process.current_process().authkey = os.urandom(32)
