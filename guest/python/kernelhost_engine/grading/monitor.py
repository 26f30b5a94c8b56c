"""Sees that a test reaches its end, where it runs in the student's kernel and not the referee's.

A quiet test is not a passed one: IPython's settings can hide a score, swallow an error or rewrite
a cell. So the grader calls arm() before a test and report() after it, as user expressions, which
those settings do not touch. This stops settings, not an attacker: it shares their interpreter.

The grader sends this file's text to any Python kernel, so it imports nothing of the package.
"""

from __future__ import annotations

import ast
import builtins
import numbers
from typing import Any

from IPython.core.getipython import get_ipython

NAME = "__kernelhost_monitor__"


class Word:
    """Prints as itself, whatever formatter has been registered for strings."""

    def __init__(self, text: str) -> None:
        self.text = text

    def __repr__(self) -> str:
        return f"monitor:{self.text}"


def describe(value: Any) -> str:
    try:
        if getattr(value, "shape", None) == ():  # a NumPy scalar, or a tensor of one number
            value = value.item()
        if value is None or isinstance(value, bool):
            return repr(value)
        if isinstance(value, (numbers.Number, str)):
            return repr(float(value))  # type: ignore[arg-type]
    except OverflowError:
        return "inf"
    except Exception:
        pass
    return "other"


class Monitor:
    def __init__(self, shell: Any) -> None:
        self.shell = shell
        self.places = [
            (shell.input_transformer_manager, "cleanup_transforms"),
            (shell.input_transformer_manager, "line_transforms"),
            (shell, "input_transformers_post"),
            (shell, "ast_transformers"),
        ]
        self.original = self.set_aside = self.transformers()
        self.waiting = False
        self.seen = ""

    def transformers(self) -> list[list[Any]]:
        return [list(getattr(owner, name)) for owner, name in self.places]

    def install(self, lists: list[list[Any]]) -> None:
        for index, (owner, name) in enumerate(self.places):
            setattr(owner, name, list(lists[index]))

    def arm(self) -> None:
        self.set_aside = self.transformers()
        self.install(self.original)
        self.shell.ast_transformers.append(self)
        self.waiting = True
        self.seen = ""

    def visit(self, module: ast.Module) -> ast.Module:
        """Passes the test's last value through saw(). Cells that the test runs are left alone."""
        if not self.waiting:
            return module
        self.waiting = False
        self.install(self.set_aside)
        last = module.body[-1] if module.body else None
        arguments = [last.value] if isinstance(last, ast.Expr) else []
        method = ast.Attribute(ast.Name(NAME, ast.Load()), "saw", ast.Load())
        call = ast.Expr(ast.Call(method, arguments, []))
        if last:
            ast.copy_location(call, last)
        module.body[len(module.body) - len(arguments) :] = [ast.fix_missing_locations(call)]
        return module

    def saw(self, value: Any = None) -> Any:
        self.seen = describe(value)
        return value

    def report(self) -> Word:
        self.shell.display_formatter.formatters["text/plain"].enabled = True
        return Word(self.seen)


if __name__ == "monitor":
    setattr(builtins, NAME, Monitor(get_ipython()))
