"""A course in nbgrader's layout, built for a test, and what grading makes of it."""

import copy
import io
import json
import sqlite3
import subprocess
import urllib.error
import urllib.request
import zipfile
from contextlib import closing

PYTHON_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
LIGHT = ("--preload", "json")  # a template without pandas starts sooner
QUICK = (*LIGHT, "--no-referee")  # one jail for each run, where the tests themselves do not matter
ON_TIME = "2026-10-01 18:00:00.000000 UTC"


def plain(source, kind="code"):
    made = {"cell_type": kind, "metadata": {}, "source": source}
    return made | ({"outputs": [], "execution_count": None} if kind == "code" else {})


def _with_role(name, source, kind="code", **role):
    flags = dict.fromkeys(["grade", "solution", "locked", "task"], False)
    role = flags | role | {"grade_id": name, "schema_version": 3}
    return plain(source, kind) | {"id": name, "metadata": {"nbgrader": role}}


def given(name, source):
    return _with_role(name, source, locked=True)


def answer(name, source):
    return _with_role(name, source, solution=True)


def check(name, source, points=1):
    return _with_role(name, source, grade=True, locked=True, points=points)


def essay(name, source, points=2):
    return _with_role(name, source, "markdown", grade=True, solution=True, points=points)


def task(name, source, points=1):
    return _with_role(name, source, "markdown", task=True, locked=True, points=points)


def hidden(source):
    return f"### BEGIN HIDDEN TESTS\n{source}\n### END HIDDEN TESTS"


def zipped(files):
    """A zip file's bytes. A key may be a ZipInfo, and a value a notebook."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, json.dumps(content) if isinstance(content, dict) else content)
    return out.getvalue()


RIGHT = {
    "double": "def double(x):\n    return 2 * x",
    "total": "def total(xs):\n    return sum(xs)",
    "why": "Because addition commutes.",
}

# 7 points from tests, and 3 by hand.
HOMEWORK = [
    plain("# Homework", "markdown") | {"id": "title"},
    given("setup", "numbers = [int(n) for n in open('numbers.txt')]"),
    answer(
        "double", "def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION"
    ),
    check("double_test", "assert double(2) == 4\n" + hidden("assert double(8642) == 17284"), 2),
    answer("total", RIGHT["total"]),
    check("total_test", "assert total(numbers) == 6", 2),
    check(
        "total_edges",
        hidden("sum([total([]) == 0, total([-1]) == -1, total([0.5, 0.25]) == 0.75])"),
        3,
    ),
    essay("why", "Order does not matter."),
    task("style", "Be tidy.\n=== BEGIN MARK SCHEME ===\nNo tabs.\n=== END MARK SCHEME ==="),
]


class Notebook(dict):
    """A student's copy. Each edit returns it, so edits chain."""

    def at(self, name):
        return [cell.get("id") for cell in self["cells"]].index(name)

    def cell(self, name):
        return self["cells"][self.at(name)]

    def write(self, **sources):
        for name, source in sources.items():
            self.cell(name)["source"] = source
        return self

    def change(self, name, **members):
        self.cell(name).update(members)
        return self

    def add(self, after, cell):
        cell = plain(cell) if isinstance(cell, str) else copy.deepcopy(cell)
        self["cells"].insert(self.at(after) + 1, cell | {"id": f"added-{len(self['cells'])}"})
        return self

    def delete(self, *names):
        for name in names:
            del self["cells"][self.at(name)]
        return self


class Course:
    def __init__(self, user, *options, cells=HOMEWORK, kernel=PYTHON_KERNEL, release=True):
        self.user = user
        self.options = options
        self.kernel = kernel
        self.path = user.mkdir(user.work / "course")
        self.put("source/hw/numbers.txt", "1\n2\n3\n")
        self.set_source(cells)
        if release:
            self.release()

    def put(self, path, content):
        path = self.path / path
        path.parent.mkdir(parents=True, exist_ok=True)
        for folder in path.relative_to(self.path).parents:
            self.user.own(self.path / folder)
        if not isinstance(content, (str, bytes)):
            content = json.dumps(content, indent=1)
        return self.user.write(path, content)

    def set_source(self, cells, name="hw"):
        notebook = {"cells": cells, "metadata": {"kernelspec": self.kernel}}
        self.put(f"source/hw/{name}.ipynb", notebook | {"nbformat": 4, "nbformat_minor": 5})

    def release(self):
        process = self.user.run("release", self.path, "hw")
        assert process.returncode == 0, process.stderr

    def blank(self, name="hw"):
        return Notebook(json.loads((self.path / f"release/hw/{name}.ipynb").read_text()))

    def solved(self, **sources):
        return self.blank().write(**RIGHT | sources)

    def submit(self, student, notebook, name="hw.ipynb", timestamp=ON_TIME):
        self.put(f"submitted/{student}/hw/timestamp.txt", timestamp)
        return self.put(f"submitted/{student}/hw/{name}", notebook)

    def run(self, *options, status=0, **popen):
        process = self.user.run("grade", self.path, "hw", *self.options, *options, **popen)
        assert process.returncode == status, process.stdout + process.stderr
        return process

    def grade(self, *options, **more):
        """Each student's entry in the JSON report, with the questions keyed by id."""
        students = json.loads(self.run("--json", *options, **more).stdout)["students"]
        for entry in students:
            entry["questions"] = {question["id"]: question for question in entry["questions"]}
            entry["notes"] = " ".join(entry["notes"])
        return {entry["student"]: entry for entry in students}

    def scores(self, *options, **more):
        return {name: entry["score"] for name, entry in self.grade(*options, **more).items()}

    def mark(self):
        return Marker(self)

    def feedback(self, student, name="hw"):
        return (self.path / f"feedback/{student}/hw/{name}.html").read_text()

    @property
    def class_page(self):
        return (self.path / "reports/hw.html").read_text()

    def sql(self, statement, *values):
        with closing(sqlite3.connect(self.path / "gradebook.db")) as database, database:
            return database.execute(statement, values).fetchall()


class Marker:
    """`kernelhost mark`, and the requests that its page makes."""

    def __init__(self, course):
        self.process = course.user.start(
            "mark", course.path, "hw", stdout=subprocess.PIPE, text=True
        )
        with self.process.stdout as printed:
            self.url = printed.readline().strip()
        self.base, self.token = self.url.split("?token=")
        self.questions = [question["name"] for question in self.ask("questions/0")[1]["questions"]]

    def ask(self, path, change=None, **headers):
        request = urllib.request.Request(
            self.base + path,
            change and json.dumps(change).encode(),
            {"Authorization": f"Bearer {self.token}"} | headers,
        )
        try:
            reply = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as refusal:
            reply = refusal
        with reply:
            is_json = "json" in reply.headers["Content-Type"]
            return reply.status, json.load(reply) if is_json else reply.read().decode()

    def on(self, question, path="", change=None):
        return self.ask(f"questions/{self.questions.index(question)}{path}", change)

    def student(self, question, student):
        return next(each for each in self.on(question)[1]["students"] if each["id"] == student)

    def give(self, question, student, seen=None, **members):
        seen = seen or self.student(question, student)["mark"]
        return self.on(question, "/mark", seen | members | {"student": student, "seen": seen})[0]
