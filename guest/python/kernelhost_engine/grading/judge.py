"""The referee: runs the instructor's cells and the tests, and says how each test ended."""

from __future__ import annotations

import ast
import io
import json
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from types import ModuleType
from typing import Any, NamedTuple

from IPython.core.getipython import get_ipython

from . import source
from .conversation import Ended
from .handles import Undecided, is_handle
from .identity import is_library
from .monitor import Word, describe
from .objects import FRAMES
from .scope import ANSWER, OWN, Names
from .source import TEST_FILE, Unfit
from .student import list_files

# What the solution may need in one test. More would eat into the time that students are given.
MAX_EXCHANGES = 4000
MAX_WORK = 64 * 2**20

IMPORTS = (ast.Import, ast.ImportFrom)
KEPT: dict[str, Any] = {
    "all": ast.stmt,
    "definitions": (*IMPORTS, ast.FunctionDef, ast.ClassDef),
    "imports": IMPORTS,
}


class Ending(NamedTuple):
    value: Any = None
    word: str = ""  # as monitor.describe has it; empty unless the test reached its end
    error: BaseException | None = None


class Referee:
    def __init__(self) -> None:
        self.names = Names()
        self.files: dict[str, int] = {}
        self.opened: set[str] = set()

    def open(self, for_solution: bool) -> None:
        """The worker calls the rest by this name, which a kernel that had to restart would lack."""
        get_ipython().user_ns["referee"] = self
        if for_solution:
            self._note_files()

    def _note_files(self) -> None:
        """To see whether a test reads a file that the answers write."""

        def hear(event: str, arguments: tuple[Any, ...]) -> None:
            if event in ("open", "sqlite3.connect") and not isinstance(arguments[0], int):
                self.opened.add(os.path.abspath(os.fsdecode(arguments[0])))

        self.files = list_files()
        sys.addaudithook(hear)

    def prepare(self, cell: str, kept: str) -> None:
        """Runs what it can of a cell that is no test. The rest needs the student, and is theirs."""
        try:
            tree = source.parse(cell, skip_magics=True)
        except SyntaxError:
            return
        source.redirect(tree)
        self.names.scope.renew()
        for statement in tree.body:
            if isinstance(statement, KEPT[kept]):
                with suppress(Exception, SystemExit):
                    exec(source.compile_statement(statement, "<given>"), self.names.scope)
        self.names.commit()
        _close_plots()

    def judge(self, request: str) -> Word:
        """Takes a test's `source`, its number of `public` lines, and its `plan` or else the
        solution's `answers`. Shows its outputs as a cell would."""
        test = json.loads(request)
        names = self.names
        names.forget_data()
        verdict: dict[str, Any] = {}
        try:
            verdict = self._learn(test) if "answers" in test else self._apply(test)
        except Unfit as why:
            verdict = {"unfit": str(why)}
        except Undecided:
            pass
        except Ended:
            names.doubt = names.doubt or "the student's kernel stopped answering"
        names.commit(names.untold_names() if names.testing and not names.public else ())
        if names.doubt:
            verdict.update(doubt=names.doubt, detail=names.detail)
        _close_plots()
        return Word(json.dumps(verdict))

    def _learn(self, test: dict[str, Any]) -> dict[str, Any]:
        names = self.names
        try:
            tree = source.parse(test["source"], skip_magics=False)
        except SyntaxError:
            raise Unfit("it is not plain Python") from None
        source.check_fit(tree)

        plan: dict[str, Any] = {"names": {}, "origins": {}, "changes": False}
        names.work = 0
        ending = self._run(test, plan, test["answers"])
        self._show(test, ending)
        plan["changes"] = names.saw_change
        plan["names"].update(dict.fromkeys(names.altered, ANSWER))

        for name in source.attribute_owners(tree):
            if type(names.peek(name)) is ModuleType:
                raise Unfit(f"it changes {name}")
        if set(plan["names"].values()) <= {OWN}:
            raise Unfit("it uses no value or function of the answers")
        if names.exchanges > MAX_EXCHANGES or names.work > MAX_WORK:
            raise Unfit("too many calls or too much data pass between it and the answers")
        files = list_files()
        for path in self.opened.intersection(names.request((), "written", None)):
            if files.get(path) == self.files.get(path):
                raise Unfit(f"it reads {os.path.basename(path)}, which the answers write")
        return {"value": ending.word, "plan": json.dumps(plan)}

    def _apply(self, test: dict[str, Any]) -> dict[str, Any]:
        names, plan = self.names, test["plan"]
        ending = self._run(test, plan)
        self._show(test, ending)
        verdict = {"value": ending.word, **self._explain(ending)}

        # It may have passed only because the answers changed what it compares them with.
        altered = ", ".join(sorted(names.altered - names.secret))
        if ending.word not in ("", "False", "0.0") and not names.doubt:
            if names.altered or (names.saw_change and not plan["changes"]):
                with _unheard():
                    second = self._run(test, plan, careful=True)
                if second.word != ending.word:
                    names.undecided(f"it passes only if the answers change {altered or 'its data'}")
        return verdict

    def _explain(self, ending: Ending) -> dict[str, str]:
        """How it might have gone otherwise in the student's own kernel: a `note` in any case, or a
        `suspicion` that matters only if points were lost."""
        names = self.names
        for name in sorted(names.used.intersection(names.replaced)):
            if names.roles.get(name, OWN) == OWN:
                weight = "suspicion" if is_library(str(names.replaced[name])) else "note"
                return {weight: f"used the usual {name}, which the answers replace or remove"}
        if names.stranger:
            return {"suspicion": "was given an object where the solution gives plain data"}
        hidden = (names.secret | names.untold_names()) & names.reachable
        if hidden and ending.word != "None":
            for name in sorted(hidden.intersection(names.request((), "reads", None))):
                return {"suspicion": f"sets {name} in secret, and the answers read that name"}
        return {}

    def _run(
        self,
        test: dict[str, Any],
        plan: dict[str, Any],
        answers: str | None = None,
        careful: bool = False,
    ) -> Ending:
        names, lines = self.names, test["source"].split("\n")
        tree = source.parse(test["source"], skip_magics=False)
        definitions = [source.definition(statement, lines) for statement in tree.body]
        source.redirect(tree)
        names.begin(plan, answers, careful=careful)
        value = None
        try:
            for statement, definition in zip(tree.body, definitions):
                if names.public and (statement.end_lineno or 0) > test["public"]:
                    names.tell_all()
                before = names.scope.bindings()
                code = source.compile_statement(statement, TEST_FILE, for_value=True)
                value = eval(code, names.scope)
                if definition and names.public:
                    names.define(definition, getattr(statement, "name", ""), before)
            ending = Ending(value, "other" if is_handle(value) else describe(value))
        except (Exception, SystemExit) as error:
            ending = Ending(error=error)
        except Undecided:
            ending = Ending()
        names.tell_all()
        return ending

    def _show(self, test: dict[str, Any], ending: Ending) -> None:
        shell, error = get_ipython(), ending.error
        if error is None:
            if ending.value is not None and not test["source"].rstrip().endswith(";"):
                shown = ending.value
                shell.displayhook(Verbatim(repr(shown)) if is_handle(shown) else shown)
            return
        lines = test["source"].split("\n")
        numbers = [
            number
            for frame, number in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename == TEST_FILE and frame.f_code.co_name == "<module>"
        ]
        told = [f"The test, line {n}\n    {lines[n - 1].strip()}" for n in numbers[:1]]
        told += [vars(error).get(FRAMES, "").rstrip(), f"{type(error).__name__}: {error}"]
        shell._showtraceback(type(error), error, [part for part in told if part])


class Verbatim(str):
    __repr__ = str.__str__


@contextmanager
def _unheard() -> Iterator[None]:
    with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        yield


def _close_plots() -> None:
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


referee = Referee()
