"""A template's modules, as a cache of what the session's own `import` would give.

They wait outside sys.modules. An import takes one with all that it needs, provided that what those
saw as they were imported still holds: the variables that they read, the files that they looked for,
and where their names lead. Otherwise they are dropped, and Python imports them anew.
import_record.py gathers those facts.
"""

from __future__ import annotations

import copy
import ctypes
import itertools
import os
import shutil
import site
import sys
from collections.abc import Iterable
from functools import lru_cache
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from types import ModuleType
from typing import TYPE_CHECKING, Any, Callable

from .libc import memory_file
from .libraries import announce_imports
from .native_settings import NativeSettings

if TYPE_CHECKING:
    from .import_record import ImportRecord

# Packages that remember another from their first use, though they do not import it with themselves.
REMEMBERS = {"pyarrow": "pandas"}


class Preloaded:
    """The first finder in sys.meta_path."""

    def __init__(self, record: ImportRecord) -> None:
        self.modules = {name: sys.modules.pop(name) for name in record.modules()}
        self._needs = record.needs(self.modules)
        self._variables = record.variables_read(self.modules)
        self._absent_files = record.absent_files(self.modules)
        self._top_names = record.top_names(self.modules)
        self._places = {name: _place(name) for name in set().union(*self._top_names.values())}
        self._attributes = set(self._remove_from_parents())
        self._path = {folder: _stamp(folder) for folder in sys.path}
        self._native = NativeSettings()
        self._extensions: set[str] = set()  # files of dropped modules, which stay loaded
        sys.meta_path.insert(0, self)

    def _remove_from_parents(self) -> Iterable[str]:
        """`import matplotlib` alone must not give matplotlib.pyplot."""
        tops = [name for name in self.modules if "." not in name]
        with_top = {top: self._closure(top) for top in tops}
        for name, module in self.modules.items():
            parent, _, leaf = name.rpartition(".")
            if parent and name not in with_top.get(name.partition(".")[0], ()):
                members = getattr(self.modules.get(parent, sys.modules.get(parent)), "__dict__", {})
                if name not in self._needs.get(parent, ()) and members.get(leaf) is module:
                    del members[leaf]
                    yield name

    def _closure(self, name: str) -> dict[str, None]:
        found, waiting = {name: None}, [name]
        while waiting:
            for needed in self._needs[waiting.pop()]:
                if needed not in found and needed in self.modules:
                    found[needed] = None
                    waiting.append(needed)
        return found

    # Whether they are still right

    def suits_session(self) -> bool:
        """Whether a new interpreter would begin as this one did, and import the same."""
        own_packages = [os.environ.get("KERNELHOST_PACKAGES", "")]
        if site.ENABLE_USER_SITE and site.USER_SITE and site.USER_SITE not in self._path:
            own_packages.append(site.USER_SITE)
        return not (
            any(map(os.path.isdir, own_packages))
            or self._native.fixed_and_changed()
            or self._has_moved(self._places)
            or self._stale([*self._variables, *self._absent_files])
        )

    def _stale(self, names: Iterable[str]) -> set[str]:
        return {
            name
            for name in names
            if (name in self._variables and _differ(self._variables[name]))
            or (name in self._absent_files and any(map(os.path.exists, self._absent_files[name])))
        }

    def _has_moved(self, names: Iterable[str]) -> bool:
        """Whether any of these top-level names now leads somewhere else."""
        if any(key not in sys.path or _stamp(key) != stamp for key, stamp in self._path.items()):
            return True
        added = [str(folder) for folder in sys.path if folder not in self._path]
        listings = [_names_in(os.path.abspath(folder), _stamp(folder)) for folder in added]
        return any(
            _place(name) != self._places[name]
            for listing in listings
            for name in (names if listing is None else listing.intersection(names))
        )

    # The finder

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in self.modules:
            wanted = self._closure(name)
            tops = {top for each in wanted for top in self._top_names.get(each, ())}
            if tops and self._has_moved(tops):
                self._drop(set(self.modules))
            elif stale := self._stale(wanted) | (wanted.keys() & sys.modules.keys()):
                self._drop(stale)
            else:
                return self._spec_for(name, wanted)
        spec = PathFinder.find_spec(name, path) if self._extensions else None
        if spec and spec.origin in self._extensions:
            spec.loader = SecondCopy(name, spec.origin)
            return spec
        return None

    def invalidate_caches(self) -> None:
        _names_in.cache_clear()

    def _spec_for(self, name: str, wanted: Iterable[str]) -> ModuleSpec:
        module = self.modules[name]
        spec = copy.copy(getattr(module, "__spec__", None)) or ModuleSpec(name, None)
        spec.name = name
        spec.loader = Ready(module, lambda: self._hand_over(wanted))  # type: ignore[assignment]
        return spec

    def _hand_over(self, wanted: Iterable[str]) -> None:
        taken = {name: self.modules.pop(name) for name in wanted if name in self.modules}
        sys.modules.update(taken)
        for name in self._attributes.intersection(taken):
            parent, _, leaf = name.rpartition(".")
            if sys.modules.get(parent):
                setattr(sys.modules[parent], leaf, taken[name])
        self._native.apply(taken)
        announce_imports()

    def _drop(self, stale: set[str]) -> None:
        """And whatever needs them."""
        dropped = {}
        while stale:
            dropped.update({name: self.modules.pop(name) for name in stale})
            stale = {
                name
                for name in self.modules
                if not stale.isdisjoint(self._needs[name]) or REMEMBERS.get(name) in stale
            }
        files = (getattr(module, "__dict__", {}).get("__file__") for module in dropped.values())
        self._extensions.update(file for file in files if file and file.endswith(".so"))
        self._native.apply(dropped)  # their libraries stay loaded
        _forget_pybind11_types()


class Ready:
    """The loader of a module that has been run already. In all else it is the module's own."""

    def __init__(self, module: ModuleType, hand_over: Callable[[], None]) -> None:
        self._module, self._hand_over = module, hand_over
        self._spec = getattr(module, "__spec__", None)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return self._module

    def exec_module(self, module: ModuleType) -> None:
        module.__spec__ = self._spec
        self._hand_over()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._spec and self._spec.loader, name)


class SecondCopy(ExtensionFileLoader):
    """An extension keeps state, and cannot be unloaded. A copy of its file has state of its own."""

    _spellings = itertools.count()  # dlopen takes a path that it has seen for the same library

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        with open(self.path, "rb") as original, open(memory_file(), "wb") as second:
            shutil.copyfileobj(original, second)
            second.flush()
            path = f"/proc/self/fd{'/' * next(self._spellings)}/{second.fileno()}"
            module = super().create_module(ModuleSpec(spec.name, self, origin=path))
        module.__spec__, module.__file__ = spec, self.path
        return module


def _forget_pybind11_types() -> None:
    """Its extensions share one register, which would refuse a second copy's classes."""
    python = ctypes.PyDLL(None)
    python.PyInterpreterState_Get.restype = python.PyInterpreterState_GetDict.restype = (
        ctypes.c_void_p
    )
    address = python.PyInterpreterState_GetDict(ctypes.c_void_p(python.PyInterpreterState_Get()))
    for holder in ctypes.cast(address, ctypes.py_object).value, vars(sys.modules["builtins"]):
        for key in [key for key in holder if str(key).startswith("__pybind11_")]:
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(holder.pop(key)))  # the first still use it


def _differ(variables: dict[str, str | None]) -> bool:
    return any(os.environ.get(name) != value for name, value in variables.items())


def _place(name: str) -> object:
    spec = PathFinder.find_spec(name)
    return spec and (spec.origin, list(spec.submodule_search_locations or ()))


def _stamp(folder: str) -> int | None:
    try:
        return os.stat(folder or ".").st_mtime_ns
    except OSError:
        return None


@lru_cache(maxsize=32)
def _names_in(folder: str, stamp: int | None) -> frozenset[str] | None:
    """What might be imported from there, or None if anything might, as from an archive."""
    try:
        return frozenset(name.partition(".")[0] for name in os.listdir(folder))
    except OSError:
        return frozenset() if stamp is None else None
