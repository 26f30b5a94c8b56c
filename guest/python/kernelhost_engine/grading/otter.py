"""otter-grader without otter: a stand-in for its module, and what its tests have become.

notebooks/otter/convert.py writes each question as a cell that calls begin(), then doctest() or
function() for each case, and last score().
"""

from __future__ import annotations

import doctest as doctests
import inspect
import io
import sys
import traceback
import types
from contextlib import redirect_stdout
from typing import Any

from .source import COMPILE, INTERCEPT

_names: dict[str, Any] = {}  # the notebook's globals, or the referee's view of them
_file: dict[str, Any] = {}  # those of a file of functions
_outcomes: list[tuple[float, bool]] = []


class Notebook:
    """The grader runs each check itself, where it stands, and nothing is exported."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        pass

    check = check_all = export = to_pdf = run_plugin = add_plugin_files = __init__


def install() -> None:
    otter, test_files = types.ModuleType("otter"), types.ModuleType("otter.test_files")
    vars(test_files).update(test_case=lambda *arguments, **options: lambda function: function)
    vars(otter).update(Notebook=Notebook, test_files=test_files)
    sys.modules.update({"otter": otter, "otter.test_files": test_files})


class Overlay(dict):  # type: ignore[type-arg]
    """A doctest's assignments do not last, and the referee's names cannot be copied."""

    def __missing__(self, name: str) -> Any:
        return _names[name]

    def __contains__(self, name: Any) -> bool:
        return super().__contains__(name) or name in _names

    def keys(self) -> Any:
        return super().keys() | _names.keys()


def _run(source: str, mode: str, names: dict[str, Any]) -> None:
    translate = dict.get(_names, COMPILE, compile)
    exec(translate(source, "<case>", mode, dont_inherit=True), names)


def _last_line(error: BaseException) -> str:
    return traceback.format_exception_only(type(error), error)[-1]


def _try_example(example: doctests.Example, names: dict[str, Any]) -> str | None:
    """Returns what came instead of what was expected."""
    flags = sum(flag for flag, on in example.options.items() if on)
    if flags & doctests.SKIP:
        return None
    hook, sys.displayhook = sys.displayhook, sys.__displayhook__
    try:
        with redirect_stdout(io.StringIO()) as printed:
            _run(example.source, "single", names)
        want, got = example.want, printed.getvalue()
        got += "\n" if got and not got.endswith("\n") else ""
    except (Exception, SystemExit) as error:
        want, got = example.exc_msg or "", _last_line(error)
        if not want:
            return got
        if flags & doctests.IGNORE_EXCEPTION_DETAIL:
            want, got = (text.split(":")[0].split(".")[-1].strip() for text in (want, got))
    finally:
        sys.displayhook = hook
    return None if doctests.OutputChecker().check_output(want, got, flags) else got or "nothing\n"


def _record(points: float, failure: str | None, hint: str) -> None:
    _outcomes.append((points, failure is None))
    if failure is not None:
        print(f"Case {len(_outcomes)} failed. {hint}".rstrip(), failure.rstrip(), sep="\n")


def begin(names: dict[str, Any]) -> None:
    global _names, _file
    _names, _file = names, {"__name__": "__main__", INTERCEPT: dict.get(names, INTERCEPT)}
    _outcomes.clear()


def doctest(points: float, code: str, hint: str = "") -> None:
    names = dict(_names) if type(_names) is dict else Overlay()
    failures = [
        f">>> {example.source}Expected: {example.want.strip() or 'nothing'}\nGot: {got}"
        for example in doctests.DocTestParser().get_examples(code)
        if (got := _try_example(example, names)) is not None
    ]
    _record(points, failures[0] if failures else None, hint)


def prepare(source: str) -> None:
    _run(source, "exec", _file)


def function(points: float, source: str, hint: str = "") -> None:
    """Each parameter is the student's global of that name, and `env` all of them."""
    failure = None
    try:
        _run(source, "exec", _file)
        case = _file[source.partition("def ")[2].partition("(")[0]]
        parameters = inspect.signature(case).parameters
        case(**{name: _names if name == "env" else _names.get(name) for name in parameters})
    except Exception as error:
        failure = _last_line(error)
    _record(points, failure, hint)


def score(all_or_nothing: bool) -> float:
    if all_or_nothing and not all(passed for _, passed in _outcomes):
        return 0.0
    return round(sum((points for points, passed in _outcomes if passed), 0.0), 9)
