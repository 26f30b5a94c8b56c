"""Runs the nbgrader_config.py on standard input, in a jail, and prints what it means here.

The one argument is the course's path. Neither nbgrader nor the course's own modules are there to
import, so whatever is missing gets a stand-in, and a statement that fails costs only itself.
"""

from __future__ import annotations

import ast
import builtins
import contextlib
import fnmatch
import json
import os
import sys
from typing import Any

COURSE = sys.argv[1]
STAGES = ["source", "source_with_tests", "release", "submitted", "autograded", "feedback"]

SETTINGS = {
    "IncludeHeaderFooter.header": "header",
    "IncludeHeaderFooter.footer": "footer",
    "ClearSolutions.code_stub": "code_stub",
    "ClearSolutions.text_stub": "text_stub",
    "ClearSolutions.begin_solution_delimeter": "begin_solution",
    "ClearSolutions.end_solution_delimeter": "end_solution",
    "ClearHiddenTests.begin_test_delimeter": "begin_tests",
    "ClearHiddenTests.end_test_delimeter": "end_tests",
    "ClearMarkScheme.begin_mark_scheme_delimeter": "begin_scheme",
    "ClearMarkScheme.end_mark_scheme_delimeter": "end_scheme",
    "LateSubmissionPlugin.penalty_method": "late_penalty",
    "CourseDirectory.ignore": "ignore",
}

OTHER_NAMES = {
    "NbGrader": "CourseDirectory",
    "NbGraderConfig": "CourseDirectory",
    "ExecutePreprocessor": "Execute",
    "NotebookClient": "Execute",
}

# These bear on neither a release nor a score.
HARMLESS = [
    "*.log*",
    "*.course_id",
    "*.root",
    "*.groupshared",
    "*.force",
    "*.create_*",
    "*.permissions",
    "*Exchange*",
    "*Auth*",
    "*Formgrade*",
    "*ServerApp.*",
    "*NotebookApp.*",
    "*Export*",
    "*Collect*",
    "*Extractor*",
    "Execute.interrupt_on_timeout",
    "Execute.iopub_timeout",
    "Execute.startup_timeout",
]

REMEDIES = {
    "Execute.timeout": "a cell gets 10 minutes, or what --timeout says",
    "AssignLatePenalties.plugin_class": "state the rule as late_penalty in grading.json",
    "CourseDirectory.db_students": "give `kernelhost collect` a roster",
    "CourseDirectory.db_url": "gradebook.db in the course's folder is used",
    "CourseDirectory.directory_structure": "submissions are read from STAGE/STUDENT/ASSIGNMENT",
}

AS_HERE: dict[str, list[object]] = {
    "CourseDirectory.directory_structure": ["{nbgrader_step}/{student_id}/{assignment_id}"],
    "CourseDirectory.db_url": ["sqlite:///gradebook.db", f"sqlite:///{COURSE}/gradebook.db"],
    "OverwriteCells.add_missing_cells": [True],
    "Execute.allow_errors": [True],
}


class Unset(list[Any]):
    """What a setting reads as before it is assigned, so that `.append(...)` works."""


class Section:
    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, Section() if name[0].isupper() else Unset())


class StandIn:
    """For a module that is not here, and for anything in it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return (lambda: config) if name == "get_config" else self

    def __mro_entries__(self, bases: object) -> tuple[()]:
        return ()


def import_or_stand_in(*arguments: Any) -> object:
    try:
        return __import__(*arguments)
    except ImportError:
        return StandIn()


def run(source: str) -> None:
    names = {
        "__builtins__": vars(builtins) | {"__import__": import_or_stand_in},
        "__file__": os.path.join(COURSE, "nbgrader_config.py"),
        "__name__": "nbgrader_config",
        "c": config,
        "get_config": lambda: config,
    }
    os.getcwd = lambda: COURSE
    for statement in ast.parse(source, "nbgrader_config.py").body:
        try:
            exec(compile(ast.Module([statement], []), "nbgrader_config.py", "exec"), names)
        except Exception as error:
            warnings.append(f"line {statement.lineno} is not honoured: {error!r}")


def within_course(path: str) -> str:
    root = vars(config.CourseDirectory).get("root") or COURSE
    return os.path.relpath(os.path.join(root, path), root)


def for_assignment(name: str) -> Any:
    return settings.setdefault("assignments", {}).setdefault(name, {})


def honour(name: str, value: Any) -> bool:
    section, _, trait = name.partition(".")
    stage = trait.removesuffix("_directory")
    if section == "CourseDirectory" and stage in STAGES:
        folders[stage] = within_course(value)
    elif section == "IncludeHeaderFooter" and name in SETTINGS:
        if value:
            settings[trait] = within_course(value)
    elif name in SETTINGS:
        json.dumps(value)
        if value != "none":
            settings[SETTINGS[name]] = value
    elif name == "Execute.timeout":
        settings["timeout"] = value if value and value > 0 else "10m"
        return bool(value and value > 0)
    elif name == "Autograde.exclude_overwriting":
        for assignment, files in value.items():
            for_assignment(assignment)["keep_student_files"] = [*map(str, files)]
    elif name == "CourseDirectory.db_assignments":
        for assignment in value:
            if assignment.get("duedate"):
                for_assignment(assignment["name"])["due"] = str(assignment["duedate"])
    else:
        return value in AS_HERE.get(name, []) or any(fnmatch.fnmatch(name, p) for p in HARMLESS)
    return True


def translate(section: Section, owner: str = "") -> None:
    for trait, value in list(vars(section).items()):
        if isinstance(value, Section):
            translate(value, trait)
            continue
        name = f"{OTHER_NAMES.get(owner, owner)}.{trait}"
        with contextlib.suppress(TypeError, AttributeError, KeyError, ValueError):
            if (isinstance(value, Unset) and not value) or honour(name, value):
                continue
        remedy = f"; {REMEDIES[name]}" if name in REMEDIES else ""
        warnings.append(f"{owner}.{trait} is not honoured{remedy}")


config = Section()
folders: dict[str, str] = {}
settings: dict[str, Any] = {}
warnings: list[str] = []
with contextlib.redirect_stdout(sys.stderr):
    run(sys.stdin.buffer.read().decode())
translate(config)
print(json.dumps({"folders": folders, "settings": settings, "warnings": warnings}))
