"""Reads an otter-grader assignment. Its test files are programs, so this runs in a jail.

Standard input is JSON:

    cells      of the notebook, if there is one: type, source, tags and saved output
    metadata   the notebook's "otter" metadata
    files      the text of each test file, by name
    config     otter_config.json
    yaml       the value of each YAML text that an earlier answer asked for

The answer has `yaml`, a list of such texts, or else what otter.h describes.
"""

from __future__ import annotations

import ast
import contextlib
import json
import re
import sys
import textwrap
import types
from dataclasses import dataclass, field
from typing import Any

Json = dict[str, Any]

RUNTIME = "kernelhost_engine.grading.otter"
MARKER = re.compile(
    r"#\s+(?:(begin|end)\s+(question|prompt|solution|tests)|assignment\s+config)", re.I
)
FENCE = re.compile(r"^```otter[ \t]*\n(.*?)^```[ \t]*$\n?", re.S | re.M)
TEST_CONFIG = re.compile(
    r'\s*"""\s*# BEGIN TEST CONFIG\s*\n(.*?)^"""\s*;?\s*# END TEST CONFIG\s*$', re.S | re.M | re.I
)
ASSIGNED = re.compile(r"\s*(?:[\w.]+(?:\[.*?\])*,?\s*)+=(?!=)")
DROPPED = ("# SOLUTION NO PROMPT", "# BEGIN PROMPT", "# END PROMPT", "# SEED")
UNFILLED = re.compile(r"^[^#\n]*(^|[\s=])\.\.\.\s*(#.*)?$", re.M)
NOT_HONOURED = ("points_possible", "score_threshold", "plugins", "grade_from_log")
PROMPT = "_Type your answer here, replacing this text._"

request: Json = {}
wanted_yaml: list[str] = []
warnings: list[str] = []


class Fault(Exception):
    pass


def yaml(text: str) -> Json:
    if text not in request["yaml"]:
        wanted_yaml.append(text)
    value = request["yaml"].get(text) or {}
    if not isinstance(value, dict):
        raise Fault("its configuration must be lines of NAME: VALUE")
    return value


# Questions


@dataclass
class Case:
    code: str  # a doctest, or a function
    hidden: bool
    points: float | None = None
    failure_message: str | None = None
    success_message: str | None = None


@dataclass
class Question:
    name: str
    points: Any = None
    all_or_nothing: bool = False
    ok_format: bool = True
    preamble: list[str] = field(default_factory=list)  # a file of functions' other statements
    cases: list[Case] = field(default_factory=list)

    def shares(self) -> list[float]:
        """Each case's points."""
        total: Any = self.points
        given = [case.points for case in self.cases]
        if isinstance(total, dict):
            total = [total.get("each", 1)] * len(given)
        if isinstance(total, list):
            if len(total) != len(given):
                raise Fault(f"{self.name} has {len(given)} cases, but points for {len(total)}")
            total, given = None, total
        priced = sum(points for points in given if points is not None)
        if total is None:
            total = priced or 1
        if priced > total + 1e-9:
            raise Fault(f"the cases of {self.name} have more points than the question's {total}")
        rest = (total - priced) / max(given.count(None), 1)
        return [rest if points is None else points for points in given]

    def as_cell(self, prologue: str) -> Json:
        """A test cell that ends in its score."""
        lines = [f"import {RUNTIME} as _otter", prologue, "_otter.begin(globals())"]
        if self.preamble:
            lines.append(hide(f"_otter.prepare({quote(chr(10).join(self.preamble))})"))
        for case, points in zip(self.cases, self.shares()):
            hint = f", hint={str(case.failure_message)!r}" if case.failure_message else ""
            call = f"_otter.{'doctest' if self.ok_format else 'function'}"
            call += f"({points!r}, {quote(case.code)}{hint})"
            lines.append(hide(call) if case.hidden else call)
        lines.append(f"_otter.score(all_or_nothing={self.all_or_nothing})")
        role = {"grade": True, "grade_id": re.sub(r"[^\w-]", "_", self.name, flags=re.A)}
        role["points"] = round(sum(self.shares()), 9)
        metadata = {"nbgrader": role, "otter": {"question": self.name}}
        return {"type": "code", "source": "\n".join(filter(None, lines)), "metadata": metadata}

    def for_students(self) -> Any:
        """As otter's own `grader.check` reads it."""
        shown = [(c, points) for c, points in zip(self.cases, self.shares()) if not c.hidden]
        described = [
            {key: value for key, value in vars(case).items() if value is not None}
            | {"points": points}
            for case, points in shown
        ]
        settings = {"name": self.name, "points": None, "all_or_nothing": self.all_or_nothing}
        if self.ok_format:
            suite = {"type": "doctest", "setup": "", "teardown": "", "cases": described}
            return settings | {"suites": [suite]}
        parts = ["from otter.test_files import test_case", "OK_FORMAT = False"]
        parts += needed_by("\n".join(case.code for case, _ in shown), self.preamble)
        parts += [f"{key} = {value!r}" for key, value in settings.items()]
        for case in described:
            code = case.pop("code")
            parts.append(f"@test_case({', '.join(f'{k}={v!r}' for k, v in case.items())})\n{code}")
        return "\n\n".join(filter(None, parts)) + "\n"


def hide(code: str) -> str:
    return f"### BEGIN HIDDEN TESTS\n{code}\n### END HIDDEN TESTS"


def needed_by(code: str, statements: list[str]) -> list[str]:
    """Those that it may use. The rest serve hidden cases, and may hold their answers."""
    kept: list[str] = []
    for statement in reversed(statements):
        defined = re.match(r"(?:@.*\n)*(?:def |class )?(\w+)", statement)
        words = {"import", "from", *re.findall(r"\w+", "\n".join([code, *kept]))}
        if defined and defined[1] in words:
            kept.insert(0, statement)
    return kept


def quote(text: str) -> str:
    """A literal for each line, since IPython strips a `>>>` even from inside a long string."""
    lines = "".join(f"\n    {line!r}" for line in text.splitlines(keepends=True)) or '""'
    return lines.replace("HIDDEN TESTS", "HIDDEN\\x20TESTS")


def from_dict(name: str, test: Json) -> Question:
    suites = test.get("suites") or [{}]
    if len(suites) > 1 or any(suites[0].get(key, "").strip() for key in ("setup", "teardown")):
        raise Fault(f"{name} must have one suite, with no setup and no teardown")
    question = Question(name, test.get("points"), bool(test.get("all_or_nothing")))
    for case in suites[0].get("cases", []):
        more = map(case.get, ("points", "failure_message", "success_message"))
        question.cases.append(Case(textwrap.dedent(case["code"]), case.get("hidden", True), *more))
    return question


def from_file(name: str, text: str) -> Question:
    """Statement by statement, since this Python may lack what the tests import."""
    cases: dict[str, Case] = {}
    preamble = []

    def test_case(
        name: str | None = None, points: Any = None, hidden: bool = False, **messages: Any
    ) -> Case:
        return Case("", hidden, points, **messages)

    stand_in = sys.modules["otter"] = sys.modules["otter.test_files"] = types.ModuleType("otter")
    vars(stand_in).update(test_case=test_case, test_files=stand_in)
    names: Json = {}
    for statement in ast.parse(text, f"{name}.py").body:
        source = ast.unparse(statement)
        if isinstance(statement, ast.FunctionDef) and re.match(r"@[\w.]*test_case\(", source):
            case = cases[statement.name] = eval(ast.unparse(statement.decorator_list.pop(0)), names)
            case.code = ast.unparse(statement)
            continue
        with contextlib.suppress(Exception):
            exec(source, names)
        if not re.match(r"(from|import) otter\b|(name|points|all_or_nothing|OK_FORMAT) =", source):
            preamble.append(source)
    if isinstance(names.get("test"), dict) and names.get("OK_FORMAT", True):
        return from_dict(name, names["test"])
    if "OK_FORMAT" not in names:
        raise Fault(f"tests/{name}.py sets neither `test` nor OK_FORMAT")
    settings = names.get("points"), bool(names.get("all_or_nothing"))
    return Question(name, *settings, False, preamble, list(cases.values()))


def from_cell(cell: Json, ok_format: bool) -> Case:
    source = cell["source"]
    header = TEST_CONFIG.match(source)
    config = yaml(header[1]) if header else {}
    hidden = config.get("hidden", bool(re.match(r"[ \t]*#.*\bhidden\b", source, re.I)))
    body = ast.parse(source[header.end() if header else 0 :]).body
    if ok_format:
        code = "\n".join(">>> " + ast.unparse(step).replace("\n", "\n... ") for step in body)
        code += "\n" + cell["output"]
    elif 1 <= len(body) <= 2 and isinstance(body[0], ast.FunctionDef):
        code = ast.unparse(body[0])
    else:
        raise Fault("with ok_format off, a test is one function and at most one call of it")
    return Case(code, hidden, *map(config.get, ("points", "failure_message", "success_message")))


# Notebooks


def without_solutions(source: str) -> str:
    kept, inside = [], False
    for line in source.split("\n"):
        indent = line[: len(line) - len(line.lstrip())]
        if line.rstrip().endswith(DROPPED):
            continue
        if line.rstrip().endswith("# END SOLUTION") or line.lstrip().startswith("# BEGIN SOLUTION"):
            if inside != line.rstrip().endswith("# END SOLUTION"):
                raise Fault("its BEGIN SOLUTION and END SOLUTION lines do not pair up")
            inside = not inside
            kept += [indent + "..."] * (inside and "NO PROMPT" not in line)
        elif not inside and re.search("# ?SOLUTION", line):
            assigned = ASSIGNED.match(line)
            kept.append(f"{assigned[0]} ..." if assigned else indent + "...")
        elif not inside:
            kept.append(line)
    if inside:
        raise Fault("BEGIN SOLUTION has no END SOLUTION after it")
    return "\n".join(kept)


def without_ignored(source: str) -> str:
    source = re.sub(r"^.*# BEGIN IGNORE\s*?$(?s:.*?)# END IGNORE\s*?$\n?", "", source, flags=re.M)
    return re.sub(r"^.*# IGNORE[ \t]*$\n?", "", source, flags=re.M)


def fixed(source: str, kind: str = "code") -> Json:
    return {"type": kind, "source": source, "metadata": {"editable": False, "deletable": False}}


class Master:
    """Goes through a master notebook's blocks, and makes the solution and the release."""

    def __init__(self) -> None:
        self.config: Json = {}
        self.questions: list[Question] = []
        self.solution: list[Json] = []
        self.release: list[Json] = []
        self.blocks: list[str] = []
        self.settings: Json = {}  # of the open question
        self.prompted = False

    def read(self, cells: list[Json]) -> None:
        for index, cell in enumerate(cells):
            try:
                self.read_cell(index, cell)
            except (Fault, SyntaxError) as fault:
                raise Fault(f"cell {index + 1}: {fault}") from None
        if self.blocks and not wanted_yaml:
            raise Fault(f"BEGIN {self.blocks[-1].upper()} has no END after it")

    def read_cell(self, index: int, cell: Json) -> None:
        if cell["type"] == "raw" and MARKER.match(cell["source"]):
            self.mark(cell["source"])
            return
        pieces = FENCE.split(cell["source"])
        for place, piece in enumerate(pieces):
            if place % 2:
                self.mark(piece)
            elif piece.strip() or len(pieces) == 1:
                self.add(index, cell | {"source": piece})

    def mark(self, text: str) -> None:
        if not (marker := MARKER.match(text)):
            raise Fault(f'"{text.splitlines()[0]}" is not one of otter\'s markers')
        if not marker[1]:
            self.config |= yaml(text)
            return
        edge, block = marker[1].lower(), marker[2].lower()
        if edge == "end" and self.blocks[-1:] != [block]:
            raise Fault(f"END {block.upper()} has no BEGIN {block.upper()} before it")
        if edge == "begin" and self.blocks != ["question"] * (block != "question"):
            raise Fault(f"BEGIN {block.upper()} cannot come here; check the markers above it")
        if edge == "end":
            self.blocks.pop()
        else:
            self.blocks.append(block)
        self.prompted |= block == "prompt"
        if (edge, block) == ("begin", "question"):
            self.begin_question(yaml(text))
        elif (edge, block) == ("begin", "solution") and self.settings.get("manual"):
            self.release += [] if self.prompted else [{"type": "markdown", "source": PROMPT}]
        elif (edge, block) == ("end", "question"):
            self.end_question(self.questions[-1])

    def begin_question(self, settings: Json) -> None:
        if "name" not in settings and not wanted_yaml:
            raise Fault("a question needs a name")
        self.settings, self.prompted = settings, False
        ok_format = (self.config.get("tests") or {}).get("ok_format", True)
        rules = settings.get("points"), bool(settings.get("all_or_nothing")), ok_format
        self.questions.append(Question(str(settings.get("name")), *rules))
        if settings.get("manual"):
            self.release.append(fixed("<!-- BEGIN QUESTION -->", "markdown"))

    def end_question(self, question: Question) -> None:
        shown = any(not case.hidden for case in question.cases)
        for cells in (self.solution, self.release) if question.cases else ():
            if self.settings.get("check_cell", True) and (shown or self.prompted):
                cells.append(fixed(f"grader.check({json.dumps(question.name)})"))
            elif cells:
                checks = cells[-1].setdefault("metadata", {}).setdefault("otter", {"tests": []})
                checks["tests"].append(question.name)
        if self.settings.get("manual"):
            self.release.append(fixed("<!-- END QUESTION -->", "markdown"))
            warnings.append(f"{question.name} is marked by hand, outside this score, as with otter")

    def add(self, index: int, cell: Json) -> None:
        block = self.blocks[-1] if self.blocks else None
        if re.match(r"\s*(# ignore|## ignore ##)", cell["source"], re.I):
            return
        if block == "tests":
            if cell["type"] != "code":
                raise Fault("a test must be a code cell")
            if cell["source"].strip():
                self.questions[-1].cases.append(from_cell(cell, self.questions[-1].ok_format))
            return
        source = without_ignored(cell["source"])
        self.solution.append({"from": index, "source": source})
        if cell["type"] == "code":
            stripped = without_solutions(source)
            answer = block == "solution" or stripped != source
            tags = {"tags": [*cell["tags"], "otter_answer_cell"]} if answer else {}
            self.release.append({"from": index, "source": stripped, "metadata": tags})
        elif block != "solution" or "otter_include" in cell["tags"]:
            self.release.append({"from": index, "source": source})

    def frame(self, name: str) -> None:
        """Adds the cells that start and end a student's notebook."""
        if self.config.get("init_cell", True):
            opening = fixed(f"import otter\ngrader = otter.Notebook({json.dumps(name)})")
            self.solution.insert(0, opening)
            self.release.insert(0, opening)
        if self.config.get("check_all_cell"):
            self.release.append(fixed("grader.check_all()"))
        if (export := self.config.get("export_cell", {})) is not False:
            options = export if isinstance(export, dict) else {}
            given = {
                k: options[k] for k in ("pdf", "filtering", "force_save", "files") if k in options
            }
            arguments = ", ".join(f"{key}={value!r}" for key, value in given.items())
            self.release.append(fixed(f"# Save the notebook first.\ngrader.export({arguments})"))


def reseed(cells: list[Json], variable: str, value: Any) -> None:
    pattern = re.compile(rf"^([ \t]*{re.escape(variable)})\s*=(?!=).*", re.M)
    for cell in cells:
        cell["source"] = pattern.sub(rf"\1 = {value}", cell["source"])


def seeding(config: Json) -> str:
    """The code that runs before every cell."""
    if (seed := config.get("seed")) is None:
        return ""
    if variable := config.get("seed_variable"):
        return f"{variable} = {seed!r}"
    return f"import random, numpy as np; np.random.seed({seed!r}); random.seed({seed!r})"


def convert() -> Json:
    cells, config, answer = request.get("cells", []), request.get("config") or {}, {}
    master = Master()
    master.read(cells)
    if wanted_yaml:
        return {"yaml": wanted_yaml}

    if master.questions:
        master.frame(request["name"])
        questions = master.questions
        generate, seed = master.config.get("generate"), master.config.get("seed") or {}
        config = generate if isinstance(generate, dict) else {}
        if seed.get("variable"):
            config |= {"seed_variable": seed["variable"], "seed": seed.get("autograder_value")}
            reseed(master.release, seed["variable"], seed.get("student_value"))
        answer["files"] = master.config.get("files") or []
        answer["grader_files"] = master.config.get("autograder_files") or []
    else:
        tests = request.get("files") or request.get("metadata", {}).get("tests") or {}
        questions = [
            from_file(n, t) if isinstance(t, str) else from_dict(n, t) for n, t in tests.items()
        ]
        if any(UNFILLED.search(cell["source"]) for cell in cells if cell["type"] == "code"):
            master.solution = []  # it is a student's copy
        elif cells:
            answer["caution"] = "only solutions with otter's marks could be taken out; read it over"

    questions = [question for question in questions if question.cases]
    if not questions:
        raise Fault("it has no tests that otter 3 or later would read")
    warnings.extend(f"otter's {key} is not honoured" for key in NOT_HONOURED if config.get(key))
    public = {question.name: question.for_students() for question in questions}
    metadata = {"OK_FORMAT": questions[0].ok_format, "tests": public}
    if name := master.config.get("name", request.get("metadata", {}).get("assignment_name")):
        metadata["assignment_name"] = name

    for cell in master.solution + master.release:  # pictures can make a source long
        if "from" in cell and cell["source"] == cells[cell["from"]]["source"]:
            del cell["source"]
    return answer | {
        "solution": master.solution,
        "release": master.release,
        "tests": [question.as_cell(seeding(config)) for question in questions],
        "metadata": metadata,
        "prologue": seeding(config),
        "warnings": warnings,
    }


if __name__ == "__main__":
    request.update(json.load(sys.stdin.buffer))
    try:
        with contextlib.redirect_stdout(sys.stderr):
            result = convert()
    except (Fault, SyntaxError) as fault:
        sys.exit(str(fault))
    json.dump(result, sys.stdout)
