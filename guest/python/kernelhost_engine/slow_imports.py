"""Tells the operator's log which installed packages a template's fork had to import itself."""

from __future__ import annotations

import logging
import sys
import time
from typing import Any

WORTH_TELLING = 0.05  # seconds


class SlowImports:
    """A finder that finds nothing. A package's time runs until the last import that it makes."""

    def __init__(self, shell: Any, log: logging.Logger) -> None:
        self._log = log
        self._name = ""
        self._began = self._latest = 0.0
        sys.meta_path.insert(0, self)
        shell.events.register("post_execute", self._tell)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        outermost = getattr(sys.modules.get(self._name), "__spec__", None)
        if not getattr(outermost, "_initializing", False):
            self._tell()
            self._name, self._began = name, time.perf_counter()
        self._latest = time.perf_counter()

    def _tell(self) -> None:
        name, self._name, took = self._name, "", self._latest - self._began
        if name and took >= WORTH_TELLING:
            if "-packages/" in (getattr(sys.modules.get(name), "__file__", None) or ""):
                self._log.warning("slow import: %s %.0f ms", name, took * 1e3)
