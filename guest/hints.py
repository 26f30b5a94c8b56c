"""Adds a line to an error that the jail is the cause of, with the option that would mend it.

From inside there is no telling whether a path exists on the host, so a hint says only what the
jail shows. It serves ipykernel and the Python engine alike.
"""

from __future__ import annotations

import errno
import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

# Compiled libraries such as libpq and DuckDB give no errno, so their words must do.
NO_FILE = r"(?i)no such file|not found|not exist|non-existent|no files found|cannot open"
PATH = r"""(?<![\w.:/])(?:\.\./|~/|/)[^\s'"`,;:()\[\]]+"""
NO_HOST = (
    r"failure in name resolution|Name or service not known|Network is unreachable"
    r"|Connection refused|Could(?: not|n't) resolve host"
)
HOST = r"""(?:host name|resolve host|server at|server on|host=) ?['"]([\w.:-]+)['"]"""
PORT = r"""port[ =:]+['"]?(\d+)"""
WEB_CLIENTS = {"urllib", "urllib3", "http", "httpx", "httpcore", "aiohttp"}


def install(shell: Any) -> None:
    show_traceback, show_usage_error = shell._showtraceback, shell.show_usage_error

    def show_traceback_with_hint(kind: type, error: BaseException, lines: list[str]) -> None:
        show_traceback(kind, error, [*lines, *_hints(error)])

    def show_usage_error_with_hint(error: BaseException) -> None:
        show_usage_error(error)
        for hint in _hints(error):
            print(hint, file=sys.stderr)

    shell._showtraceback = show_traceback_with_hint
    shell.show_usage_error = show_usage_error_with_hint


def _hints(error: BaseException | None) -> list[str]:
    with suppress(Exception):  # an error's own __str__ may fail, and it must still be shown
        causes = list(_causes(error))
        if hint := _about_host(causes) or next(filter(None, map(_about_path, causes)), None):
            return [f"[kernelhost: {hint}]"]
    return []


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    seen = set()
    while error is not None and id(error) not in seen:
        seen.add(id(error))
        yield error
        error = error.__cause__ or error.__context__


def _within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def _is_outside(path: str) -> bool:
    """Whether the path falls on what the jail made for itself, and not on a folder of the host."""
    with open("/proc/self/mountinfo", errors="surrogateescape") as table:
        spelled = [line.split()[4] for line in table]
    points = [re.sub(r"\\(\d{3})", lambda code: chr(int(code[1], 8)), each) for each in spelled]
    point = max((each for each in points if _within(path, each)), key=len)
    workspace, temporary = os.environ["KERNELHOST_WORKSPACE"], "/var/tmp"
    if point == temporary and not _within(workspace, temporary):
        return False  # nobody expects the host's files there
    return point in ("/", "/tmp", temporary, os.environ["HOME"]) and point != workspace


def _paths_in(error: BaseException) -> list[str]:
    if isinstance(error, ModuleNotFoundError):
        added = (each for each in sys.path if not each.endswith((".zip", "-packages")))
        return [each for each in added if _is_near(os.path.realpath(each))]
    if isinstance(error, OSError) and isinstance(error.filename, (str, bytes, os.PathLike)):
        blocked = error.errno in (errno.ENOENT, errno.EROFS)
        return [os.fsdecode(error.filename2 or error.filename)] if blocked else []
    text = str(error)[:2000]
    return re.findall(PATH, text) if re.search(NO_FILE, text) else []


def _is_near(path: str) -> bool:
    """Whether a project that holds the workspace might well hold the path."""
    parent = os.path.dirname(os.environ["KERNELHOST_WORKSPACE"])
    common = os.path.commonpath([path, parent])
    too_wide = common in ("/", "/tmp", "/home", os.environ["HOME"])
    return not too_wide and common in (parent, os.path.dirname(parent))


def _about_path(error: BaseException) -> str | None:
    workspace = os.environ.get("KERNELHOST_WORKSPACE")
    if not workspace:
        return None  # on a server, the options are not the user's to change
    writing = getattr(error, "errno", None) == errno.EROFS
    for spelled in _paths_in(error):
        path = os.path.realpath(os.path.expanduser(spelled))
        if _is_outside(path):
            return f"{path} is outside the jail. {_remedy(spelled, path, workspace, writing)}"
        if writing and _within(path, workspace):
            return f"{path} is read-only in the jail, like .git, datasets and the environment."
        if writing:
            return f"{path} is read-only in the jail. Cells can write in {workspace}."
    return None


def _remedy(spelled: str, path: str, workspace: str, writing: bool) -> str:
    if spelled.startswith("..") or _is_near(path):
        return (
            f"The workspace is {workspace}; --project DIR or --project auto widens it, and "
            "--mount PATH shows one more folder."
        )
    if writing:
        return f"Cells can write in {workspace}."
    if _within(path, "/data"):
        return "--dataset NAME=PATH shows a folder at /data/NAME, and --mount PATH at its own path."
    return "--mount PATH shows a file or folder at its own path, read-only."


def _about_host(causes: list[BaseException]) -> str | None:
    text = "\n".join(str(each)[:2000] for each in causes)
    if not re.search(NO_HOST, text) or "kernelhost cannot" in text:
        return None  # in the second case the host is allowed, and the proxy has said what failed
    frames = [frame for each in causes for frame, _ in traceback.walk_tb(each.__traceback__)]
    host, port = (next(iter(re.findall(pattern, text)), None) for pattern in (HOST, PORT))
    for frame in frames:
        if frame.f_globals.get("__name__") == "socket" and "host" in frame.f_locals:
            host, port = frame.f_locals["host"], frame.f_locals.get("port")
    packages = {str(frame.f_globals.get("__name__")).partition(".")[0] for frame in frames}
    if packages & WEB_CLIENTS or re.search("https?://", text):
        ending = "" if str(port) in ("80", "443", "None") else f":{port}"
        option = f"--allow-host {host or 'HOST'}{ending}"
    else:
        option = f"--allow-tcp {host or 'HOST'}:{port or 'PORT'}"
    return (
        f"The jail has a network of its own. To reach a host outside it, kernelhost needs {option}."
    )
