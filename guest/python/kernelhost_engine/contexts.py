"""Further namespaces in one interpreter, each with its own working directory."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import ModuleType
from typing import Any, NamedTuple

from .link import Refused

MAX_CONTEXTS = 256


class Context(NamedTuple):
    module: ModuleType
    variables: dict[str, Any]
    directory: str


class Contexts:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.known: dict[str, Context] = {}

    def drop(self, name: object) -> None:
        context = self.known.pop(str(name), None)
        if context and (other_kernel := sys.modules.get(f"{__package__}.other_kernel")):
            other_kernel.end_those_in(context.variables)

    def replace(self, directories: dict[str, str]) -> dict[Any, dict[str, Any]]:
        """Leaves just these, with no variables of the user's, and returns their namespaces."""
        outer = self._current()
        self.known.clear()
        for name, directory in directories.items():
            module, variables = self.shell.prepare_user_module()
            self.known[name] = Context(module, variables, directory)
            self._switch(self.known[name])
            self.shell.init_user_ns()
        self._switch(outer)
        return {name: context.variables for name, context in self.known.items()}

    @contextmanager
    def use(self, wanted: dict[str, Any]) -> Iterator[None]:
        """`wanted` has an `id`, and a `cwd` that counts when the context is first used."""
        name, outer = str(wanted.get("id")), self._current()
        context = self.known.get(name)
        is_new = context is None
        if context is None:
            if len(self.known) >= MAX_CONTEXTS:
                raise Refused(f"A session has at most {MAX_CONTEXTS} contexts. Remove one first.")
            directory = os.path.abspath(str(wanted.get("cwd") or "."))
            if not os.path.isdir(directory):
                raise Refused(f"The context's folder {directory} does not exist.")
            module, variables = self.shell.prepare_user_module()
            context = Context(module, variables, directory)
        self._switch(context)
        try:
            if is_new:
                self.shell.init_user_ns()
            yield
        finally:
            self.known[name] = self._current()
            self._switch(outer)

    def _current(self) -> Context:
        try:
            directory = os.getcwd()
        except FileNotFoundError:
            directory = self.shell.starting_dir
        return Context(self.shell.user_module, self.shell.user_ns, directory)

    def _switch(self, context: Context) -> None:
        shell = self.shell
        shell.user_module = sys.modules["__main__"] = context.module
        shell.user_ns = context.variables
        shell.ns_table.update(user_global=vars(context.module), user_local=context.variables)
        with suppress(OSError):
            os.chdir(context.directory)
