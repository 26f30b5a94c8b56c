"""Watches a template's imports, and notes for each module what its result depended on."""

from __future__ import annotations

import builtins
import importlib.util
import io
import os
import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from functools import wraps
from types import FrameType
from typing import Any, Callable

# Read to find a program, pip's folder or the terminal's width. No result depends on them.
INCIDENTAL_VARIABLES = {"PATH", "PYTHONUSERBASE", "COLUMNS", "LINES"}

FILE_FUNCTIONS = [(os, "stat"), (os, "listdir"), (os, "scandir"), (io, "open"), (builtins, "open")]


def _callers() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(2)
    while frame:
        yield frame
        frame = frame.f_back


def _importer() -> str | None:
    """The innermost module that is being run."""
    running = (frame.f_globals for frame in _callers() if frame.f_code.co_name == "<module>")
    return next((each.get("__name__") for each in running if each.get("__spec__")), None)


class ImportRecord:
    def __init__(self) -> None:
        self._before = set(sys.modules)
        self._asked_for: set[str] = set()
        self._imports: defaultdict[str | None, set[str]] = defaultdict(set)
        self._variables: defaultdict[str | None, set[str]] = defaultdict(set)
        self._files: defaultdict[str | None, set[str]] = defaultdict(set)
        self._is_on = False

    @contextmanager
    def watching(self) -> Iterator[None]:
        with ExitStack() as stack:

            def spy_on(owner: Any, name: str, spy: Callable[..., Any]) -> None:
                real = getattr(owner, name)

                @wraps(real)
                def either(*arguments: Any, **options: Any) -> Any:
                    if self._is_on:  # a library may keep this function
                        return spy(real, *arguments, **options)
                    return real(*arguments, **options)

                stack.callback(setattr, owner, name, real)
                setattr(owner, name, either)

            spy_on(builtins, "__import__", self._import)
            spy_on(type(os.environ), "__getitem__", self._read_variable)
            for owner, name in FILE_FUNCTIONS:
                spy_on(owner, name, self._use_file)
            sys.meta_path.insert(0, self)
            stack.callback(sys.meta_path.remove, self)
            stack.callback(setattr, self, "_is_on", False)
            self._is_on = True
            yield

    def _user(self) -> str | None:
        """The module that is being run, or else the one whose first use this is."""
        names = (frame.f_globals.get("__name__") for frame in _callers())
        return _importer() or next((name for name in names if name in self._asked_for), None)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """Sees every first import, also from C, and those that fail."""
        self._asked_for.add(name)
        self._imports[_importer()].add(name)

    def _import(
        self,
        real: Callable[..., Any],
        name: str,
        globals: Any = None,
        locals: Any = None,
        fromlist: Any = (),
        level: int = 0,
    ) -> Any:
        module = real(name, globals, locals, fromlist, level)
        if level:
            name = importlib.util.resolve_name("." * level + name, globals["__package__"])
        members = (
            getattr(module, "__dict__", {}).get("__all__", ()) if fromlist == ("*",) else fromlist
        )
        self._imports[_importer()].update([name], (f"{name}.{each}" for each in members or ()))
        return module

    def _read_variable(self, real: Callable[..., Any], environment: Any, name: Any) -> Any:
        if sys._getframe(2).f_code.co_name != "__iter__":  # a copy of them all, as for a child
            self._variables[self._user()].add(os.fsdecode(name))
        return real(environment, name)

    def _use_file(self, real: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
        try:
            return real(*arguments, **options)
        except FileNotFoundError as error:
            if isinstance(error.filename, (str, bytes, os.PathLike)):
                self._files[self._user()].add(os.fsdecode(error.filename))
            raise

    # What was seen

    def modules(self) -> list[str]:
        """What was imported, and what those put into sys.modules beneath their own names."""
        new = [name for name in sys.modules if name not in self._before]
        asked_for = self._asked_for.intersection(new)
        return [name for name in new if name in asked_for or name.partition(".")[0] in asked_for]

    def needs(self, modules: Collection[str]) -> dict[str, tuple[str, ...]]:
        needs = {name: set(self._imports[name]) for name in modules}
        for name in needs:
            parent = name.rpartition(".")[0]
            needs[name].add(parent)
            while parent and parent not in needs:
                parent = parent.rpartition(".")[0]
            if parent and name not in self._asked_for:
                needs[parent].add(name)
        spelling = {name: name for name in needs}  # one string for each, so that few pages are read
        return {
            name: tuple(spelling[each] for each in needed if each in spelling)
            for name, needed in needs.items()
        }

    def variables_read(self, modules: Collection[str]) -> dict[str, dict[str, str | None]]:
        return {
            module: {name: os.environ.get(name) for name in names - INCIDENTAL_VARIABLES}
            for module, names in self._variables.items()
            if module and module in modules
        }

    def absent_files(self, modules: Collection[str]) -> dict[str, list[str]]:
        """Those that a session could have: in its own folders, or in a dataset."""
        here = os.getcwd() + "/"
        homes = (os.environ.get(name) for name in ("HOME", "XDG_CONFIG_HOME"))
        places = ("/data/", *(f"{home}/" for home in homes if home))
        found = {}
        for module, paths in self._files.items():
            absent = {path.removeprefix(here) for path in paths if not os.path.exists(path)}
            kept = [path for path in absent if path.startswith(places) or not os.path.isabs(path)]
            if kept and module and module in modules:
                found[module] = kept
        return found

    def top_names(self, modules: Collection[str]) -> dict[str, list[str]]:
        """For each module, the names to look up again: its own, and those that it did not find."""
        found = {}
        for module in modules:
            tried = self._imports[module] & self._asked_for
            names = [name for name in tried if name not in modules and name not in sys.modules]
            if tops := [name for name in (module, *names) if "." not in name]:
                found[module] = tops
        return found
