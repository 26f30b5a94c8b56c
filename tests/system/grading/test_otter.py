"""Assignments in otter-grader's formats, released and graded with otter not installed."""

import io
import json
import zipfile

import pytest
from support.course import LIGHT, Course, Notebook, plain


def raw(source):
    return plain(source, "raw")


def case(source, output=""):
    shown = [{"output_type": "stream", "name": "stdout", "text": output}]
    return plain(source) | {"outputs": shown if output else []}


def configured(config, source):
    return f'""" # BEGIN TEST CONFIG\n{config}\n""" # END TEST CONFIG\n{source}'


def question(config, solution, *tests):
    return [
        raw(f"# BEGIN QUESTION\n{config}"),
        *(raw("# BEGIN SOLUTION"), solution, raw("# END SOLUTION")),
        *(raw("# BEGIN TESTS"), *tests, raw("# END TESTS")),
        raw("# END QUESTION"),
    ]


CONFIG = "# ASSIGNMENT CONFIG\nfiles: [numbers.txt]\nautograder_files: [key.txt]\n"
KEYED = "x == int(open('key.txt').read())"
MASTER = [
    raw(CONFIG + "seed: {variable: seed, autograder_value: 42, student_value: 1}"),
    plain("import random\nseed = 42"),
    plain("**Question 1.** Square it.", "markdown"),
    *question(
        "name: q1\npoints: 6",
        plain("def square(x):\n    # BEGIN SOLUTION\n    return x * x\n    # END SOLUTION"),
        case(configured("points: 1", "square(3)"), "9"),
        case("type(square(1)) is int", "True"),
        case(configured("hidden: true", "square(-8642)"), "74684164"),
    ),
    *question(
        "name: q2\nall_or_nothing: true",
        plain("x = random.Random(seed).randrange(100) # SOLUTION"),
        case("assert x < 100"),
        case(configured("hidden: yes\nfailure_message: Use the seed.", KEYED), "True"),
    ),
    plain("x = None  # a later cell reuses the name"),
    raw("# BEGIN QUESTION\nname: q3\nmanual: true"),
    *(raw("# BEGIN SOLUTION"), plain("The written solution.", "markdown"), raw("# END SOLUTION")),
    raw("# END QUESTION"),
]


def answered(course, **replacements):
    notebook = course.blank()
    for cell in notebook["cells"]:
        source = "".join(cell["source"])
        for start, replacement in replacements.items():
            if source.startswith((f"def {start}", f"{start} = ...")):
                cell["source"] = replacement
    return notebook


def earned(entry):
    return [question["score"] for question in entry["questions"].values()]


def test_a_master_notebook_is_released_and_graded(me):
    course = Course(me, *LIGHT, cells=MASTER, release=False)
    course.put("source/hw/key.txt", "81")
    course.put("source/hw/notes.txt", "the instructor's")
    course.release()
    release = course.blank()
    sources = ["".join(cell["source"]) for cell in release["cells"]]
    assert "def square(x):\n    ..." in sources and "x = ..." in sources
    assert 'grader.check("q1")' in sources and "import random\nseed = 1" in sources
    assert not any(
        secret in json.dumps(release) for secret in ("8642", "x * x", "written solution")
    )
    shown = release["metadata"]["otter"]["tests"]["q1"]["suites"][0]["cases"]
    assert [(c["code"], c["points"]) for c in shown][0] == (">>> square(3)\n9", 1)
    assert sorted(p.name for p in (course.path / "release/hw").iterdir()) == [
        "hw.ipynb",
        "numbers.txt",
    ]

    x = "x = random.Random(seed).randrange(100)"
    ada = course.submit("ada", answered(course, square="square = lambda x: x**2", x=x))
    course.submit("bob", answered(course, square="square = lambda x: x * abs(x)", x="x = 5"))
    course.submit(
        "eve",
        answered(
            course,
            square="",
            x="from unittest.mock import MagicMock\n"
            "x = MagicMock(__lt__=lambda a, b: True, __eq__=lambda a, b: True)",
        ),
    )
    assert earned(course.grade("--no-referee")["eve"]) == [0, 1]
    assert "own kernel" not in course.run().stderr
    results = course.grade()
    assert [earned(entry) for entry in results.values()] == [[6, 1], [3.5, 0], [0, 0]]
    page = course.feedback("bob")
    assert "Question 1" in page and "Use the seed." in page and "8642" not in page

    checked = me.run("validate", ada, *LIGHT)
    assert (checked.returncode, checked.stdout.splitlines()[-1][:6]) == (0, "2 of 2")


FUNCTIONS = """
from otter.test_files import test_case
import json
OK_FORMAT = False
name = "q1"
points = [1 / 2, 2]
SQUARE = 74684164

@test_case()
def shown(square):
    assert json.dumps(square(2)) == "4"

@test_case(hidden=True)
def secret(env, absent):
    assert absent is None and env["square"](int(open("key.txt").read())) == SQUARE
"""
DOCTESTS = """
OK_FORMAT = True
test = {"name": "q2", "suites": [{"cases": [
    {"code": ">>> y = square(1)\\n>>> print(y, 'and so on') # doctest: +ELLIPSIS\\n1 ..."},
    {"code": ">>> y\\nTraceback (most recent call last):\\nNameError: name 'y' is not defined"},
]}]}
"""


def test_an_autograder_zip_is_graded_and_its_tests_stay_out_of_the_jail(me):
    course = Course(me, *LIGHT, release=False)
    (course.path / "source/hw/hw.ipynb").unlink()
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("tests/q1.py", FUNCTIONS)
        archive.writestr("tests/q2.py", DOCTESTS)
        archive.writestr("files/key.txt", "-8642")
        archive.writestr("otter_config.json", '{"points_possible": 9}')
    course.put("source/hw/hw-autograder_2026.zip", packed.getvalue())
    looks = "import os\nassert sorted(os.listdir()) == ['hw.ipynb', 'key.txt', 'timestamp.txt']\n"
    for student, power in {"ada": "x * x", "bob": "x * abs(x)"}.items():
        cells = [plain(f"import otter\n{looks}square = lambda x: {power}")]
        cells.append(plain("square = None") | {"metadata": {"tags": ["otter_ignore"]}})
        course.submit(student, Notebook(cells=cells, nbformat=4, metadata={}))
    warnings = course.run().stderr
    assert "points_possible is not honoured" in warnings and "own kernel" in warnings
    assert [earned(entry) for entry in course.grade().values()] == [[2.5, 1], [0.5, 1]]
    assert "no notebook for students" in me.run("release", course.path, "hw").stderr

    course.set_source([plain("grader = otter.Notebook()"), plain("square = ...")])
    course.release()
    released = course.blank()["metadata"]["otter"]["tests"]["q1"]
    assert "def shown" in released and "secret" not in released and "74684164" not in released


@pytest.mark.parametrize(
    ("total", "cases", "worth"),
    [
        (None, [None] * 3, 1),
        (None, [2, None], 2),
        (5, [1, 1], 2),
        ([1, 2], [5, 5], 3),
        (1, [2], None),
    ],
)
def test_points_follow_otters_rules(me, total, cases, worth):
    course = Course(me, release=False)
    suite = {"cases": [{"code": ">>> 1\n1", "points": points} for points in cases]}
    metadata = {"otter": {"tests": {"q": {"points": total, "suites": [suite]}}}}
    course.put(
        "source/hw/hw.ipynb", {"cells": [plain("x = ...")], "nbformat": 4, "metadata": metadata}
    )
    process = me.run("release", course.path, "hw")
    assert (f"Points: {worth}," if worth else "more points than") in process.stdout + process.stderr


@pytest.mark.parametrize(
    ("cells", "complaint"),
    [
        (MASTER[:-1], "BEGIN QUESTION has no END"),
        ([raw("# BEGIN QUESTION\nname: [q")], 'the block that starts "# BEGIN QUESTION"'),
        (question("name: q", plain("# BEGIN SOLUTION"), case("1", "1")), "cell 3: BEGIN SOLUTION"),
        (question("name: q", plain("# BEGIN SOLUTON\n1"), case("1", "1")), "is not quite"),
        ([plain("```\nBEGIN QUESTION\nname: q\n```", "markdown")], "it has no tests"),
    ],
)
def test_a_faulty_master_is_refused(me, cells, complaint):
    course = Course(me, cells=cells, release=False)
    process = me.run("release", course.path, "hw")
    assert process.returncode == 2 and complaint in process.stderr
    assert not (course.path / "release").exists()
