"""What the engine does for other people's libraries, once and only if they are imported."""

from __future__ import annotations

import importlib.util
import random
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any, Callable

# Of each row, the first that is installed. DejaVu comes with matplotlib, and has Arabic and Hebrew.
FALLBACK_FONTS = (
    (
        "Noto Sans CJK SC",
        "Noto Sans CJK JP",
        "Noto Sans SC",
        "Source Han Sans SC",
        "WenQuanYi Micro Hei",
        "WenQuanYi Zen Hei",
        "Droid Sans Fallback",
    ),
    ("Noto Sans Arabic", "Noto Naskh Arabic", "DejaVu Sans"),
)


class ImportWatcher:
    """A finder that finds nothing itself, and calls back when a watched module has been run."""

    def __init__(self) -> None:
        self._callbacks: dict[str, Callable[[ModuleType], object]] = {}
        self._searching: set[str] = set()
        sys.meta_path.insert(0, self)

    def watch(self, name: str, callback: Callable[[ModuleType], object]) -> None:
        if name in sys.modules:
            callback(sys.modules[name])
        else:
            self._callbacks[name] = callback

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in self._callbacks or name in self._searching:
            return None
        self._searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._searching.discard(name)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_call_back(module: ModuleType) -> None:
                run(module)
                if name in self._callbacks:
                    self._callbacks.pop(name)(module)

            spec.loader.exec_module = run_and_call_back  # type: ignore[method-assign]
        return spec


def announce_imports() -> None:
    """For modules that have come into sys.modules without a search."""
    for watcher in sys.meta_path[:]:
        if isinstance(watcher, ImportWatcher):
            for name in [name for name in watcher._callbacks if name in sys.modules]:
                watcher._callbacks.pop(name)(sys.modules[name])


def seed(number: int, imports: ImportWatcher) -> None:
    """Gives the same sequences whether or not a template has imported NumPy already."""
    random.seed(number)
    imports.watch("numpy.random", lambda module: module.seed(number % 2**32))


def add_fallback_fonts(module: ModuleType) -> None:
    """Lets chart text fall back by glyph. An entry in rcParams would be lost to every style."""
    manager = module.fontManager
    find_fonts = getattr(manager, "_find_fonts_by_props", None)  # since matplotlib 3.6
    if find_fonts is None:
        return
    regular_last = sorted(manager.ttflist, key=lambda f: (f.style, f.weight) == ("normal", 400))
    installed = {font.name: font.fname for font in regular_last}
    firsts = (next(filter(None, map(installed.get, row)), None) for row in FALLBACK_FONTS)
    fallbacks = list(filter(None, firsts))

    def find_with_fallbacks(_: object, *arguments: Any, **options: Any) -> list[str]:
        found = find_fonts(*arguments, **options)
        return [*found, *(path for path in fallbacks if path not in found)]

    # On the class, because matplotlib writes the instance's attributes to its cache.
    type(manager)._find_fonts_by_props = find_with_fallbacks
