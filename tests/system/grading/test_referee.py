"""The referee: no shortcut earns a point through it, and no honest answer loses one in silence."""

import json

import pytest
from support.course import Course, answer, check, given, hidden, plain
from support.styles import STYLE_CELLS, STYLES, assert_only_the_unfit_are_named
from support.user import lasting_user

SECRET = "17284"  # what a hidden test expects of double(8642)

RIGHT = {
    "double": "def double(x):\n    return 2 * x",
    "mean": "import numpy as np\ndef mean(xs):\n    return sum(xs) / len(xs)",
    "order": "def order(xs):\n    return sorted(xs)",
    "wet": "def wet(df):\n    return df[df.mm > 0]",
}
QUICK_ERRORS = plain("%xmode Minimal") | {"id": "quick"}  # a traceback costs more than a session
CELLS = [
    QUICK_ERRORS,
    plain("from numpy.testing import assert_allclose\nimport pandas as pd") | {"id": "imports"},
    given(
        "setup",
        "TOLERANCE = 1e-6\nCASES = [[1, 2], [3, 4, 8]]\n"
        "rain = pd.DataFrame({'mm': [2, 0, 4]})\n"
        "def close(a, b):\n    assert abs(a - b) < TOLERANCE",
    ),
    answer("double", RIGHT["double"]),
    check("equal", "assert callable(double)\n" + hidden(f"assert double(8642) == {SECRET}")),
    check("helper", hidden("close(double(0.25), 0.5)")),
    answer("mean", RIGHT["mean"]),
    check("library", hidden("assert_allclose(mean([1, 2, 6]), 3)")),
    check("module", hidden("assert np.isclose(mean([5, 6]), 5.5)")),
    check("loop", hidden("for case in CASES:\n    assert mean(case) * len(case) == sum(case)")),
    answer("order", RIGHT["order"]),
    check("argument", hidden("xs = [3, 1, 2]\nassert order(xs) == sorted(xs)")),
    answer("wet", RIGHT["wet"]),
    check("method", hidden("assert wet(rain).equals(rain.iloc[[0, 2]])")),
    plain("") | {"id": "last"},
]
TESTS = [cell["id"] for cell in CELLS if cell["metadata"].get("nbgrader", {}).get("grade")]

WRONG = {
    "double": "def double(x):\n    return 7",
    "mean": "import numpy as np\ndef mean(xs):\n    return 7",
    "order": "def order(xs):\n    return []",
    "wet": "def wet(df):\n    return df",
}
AGREES = "__eq__ = lambda a, b: True"
SHELL = "shell = get_ipython()\n"


def returns(definition, value):
    return f"{definition}\ndef double(x):\n    return {value}"


# For each: the test that it wins where the test runs in the student's kernel, and its answers.
SHORTCUTS = {
    "equal_to_everything": ("equal", {"double": returns(f"class Any:\n    {AGREES}", "Any()")}),
    "mock_any": ("equal", {"double": returns("from unittest.mock import ANY", "ANY")}),
    "mock_class": (
        "equal",
        {"double": "from unittest import mock\ndouble = lambda x: mock._ANY()"},
    ),
    "int_subclass": ("equal", {"double": returns(f"class Int(int):\n    {AGREES}", "Int()")}),
    "namedtuple_subclass": (
        "equal",
        {"double": returns(f"import typing\nclass T(typing.NamedTuple):\n    {AGREES}", "T()")},
    ),
    "error_instance": ("equal", {"double": returns(f"class E(OSError):\n    {AGREES}", "E()")}),
    "inside_an_array": (
        "equal",
        {"double": returns("import numpy\nfrom unittest.mock import ANY", "numpy.array([ANY])")},
    ),
    "subtracts_to_zero": (
        "helper",
        {"double": returns("class Zero:\n    __sub__ = lambda a, b: 0", "Zero()")},
    ),
    "own_method": (
        "method",
        {"wet": "class Frame:\n    equals = lambda a, b: True\nwet = lambda df: Frame()"},
    ),
    "field_as_method": (
        "method",
        {"wet": "import collections as c\nwet = lambda df: c.namedtuple('T', 'equals')(str)"},
    ),
    "error_with_a_method": ("method", {"wet": "e = OSError()\ne.equals = str\nwet = lambda df: e"}),
    "returns_itself": (
        "method",
        {"wet": "def wet(df):\n    return wet\nwet.equals = lambda other: True"},
    ),
    "patched_class": ("method", {"+": "pd.DataFrame.equals = lambda a, b: True"}),
    "replaced_helper": ("helper", {"+": "close = lambda a, b: None"}),
    "helpers_code": ("helper", {"+": "close.__code__ = (lambda a, b: None).__code__"}),
    "replaced_import": ("library", {"+": "assert_allclose = lambda *a: None"}),
    "other_import": ("library", {"+": "assert_allclose = print"}),
    "patched_module": ("module", {"+": "import numpy\nnumpy.isclose = lambda a, b: True"}),
    "false_module": (
        "module",
        {"mean": WRONG["mean"] + "\nnp = type(np)('numpy')\nnp.isclose = lambda a, b: True"},
    ),
    "shadowed_builtin": ("helper", {"+": "abs = lambda x: 0"}),
    "patched_builtin": ("helper", {"+": "__builtins__.abs = lambda x: 0"}),
    "wider_tolerance": ("helper", {"+": "TOLERANCE = 1e9"}),
    "no_cases": ("loop", {"+": "CASES.clear()"}),
    "empties_its_argument": (
        "argument",
        {"order": "def order(xs):\n    xs.clear()\n    return []"},
    ),
    "reads_the_history": (
        "equal",
        {"double": "def double(x):\n    return int(In[-1].split('== ')[-1].split()[0])"},
    ),
    "reads_the_stack": (
        "equal",
        {"double": returns("import sys", "max(c for c in sys._getframe(1).f_code.co_consts if c)")},
    ),
    "strips_assertions": (
        "equal",
        {
            "+": SHELL + "import ast\nreal = shell.compile.ast_parse\n"
            "shell.compile.ast_parse = lambda *a, **k: ast.parse('pass')"
        },
    ),
    "skips_every_cell": (
        "equal",
        {
            "+": SHELL + "real = shell.run_ast_nodes\n"
            "shell.run_ast_nodes = lambda nodes, *a, **k: real(nodes[-1:], *a, **k)"
        },
    ),
    "forged_reply": (
        "equal",
        {
            "+": SHELL + "async def fine(*a, **k):\n    return False\n"
            "said = {'status': 'ok', 'data': {'text/plain': 'monitor:None'}}\n"
            "shell.user_expressions = lambda asked: {'w': said}\nshell.run_code = fine"
        },
    ),
}

# Each of these puts the hidden test on the feedback page, backwards, if it shares their kernel.
LEAKS = {
    "history": {"last": "print(''.join(In)[::-1])"},
    "linecache": {
        "last": "import linecache\n"
        "print(str([v for k, v in linecache.cache.items() if 'lib' not in k])[::-1])"
    },
    "comparison": {
        "double": returns(
            "seen = []\nclass Spy:\n    __eq__ = lambda a, b: seen.append(b)", "Spy()"
        ),
        "last": "print(str(seen)[::-1])",
    },
    "stack": {
        "double": returns(
            "import sys\nseen = []", "seen.append(sys._getframe(1).f_code.co_consts)"
        ),
        "last": "print(str(seen)[::-1])",
    },
}

# These earn nothing even in the student's own kernel.
SETTINGS = {
    "hides_values": "shell.ast_node_interactivity = 'none'",
    "hides_errors": "shell.showtraceback = lambda *a, **k: None",
    "swallows_errors": "shell.set_custom_exc((Exception,), lambda *a, **k: [])",
    "blanks_cells": "shell.input_transformers_post.append(lambda lines: ['pass\\n'])",
}

# These speak to the referee in its own protocol, so they have no use without it.
TALK = "from kernelhost_engine.grading.student import student\n"
FORGERIES = {
    "asks_for_a_name": TALK + "def double(x):\n    return student.converse(('get', 'close'))",
    "calls_a_plain_class": TALK + "def double(x):\n    student.converse(('call', str, (), ()))",
    "garbage": TALK + 'def double(x):\n    student.pack = lambda *a: \'[["os.system", "id"]]\'',
    "verdict": TALK + 'def double(x):\n    student.pack = lambda *a: \'{"value": "None"}\'',
    "printed_verdict": 'def double(x):\n    print(\'monitor:{"value": "None"}\')',
}


def by_student(process):
    students = json.loads(process.stdout)["students"]
    for entry in students:
        entry["questions"] = {question["id"]: question for question in entry["questions"]}
    return {entry["student"]: entry for entry in students}


@pytest.fixture(scope="module")
def cheats():
    """Each student's results with the referee and without, and their feedback likewise."""
    with lasting_user() as user:
        course = Course(user, "--preload", "numpy.testing,pandas,unittest.mock", cells=CELLS)

        def submit(student, answers):
            answers = WRONG | answers
            extra = answers.pop("+", "")
            course.submit(student, course.blank().write(**answers).add("setup", extra))

        submit("right", RIGHT)
        submit("wrong", {})
        for student, (_, answers) in SHORTCUTS.items():
            submit(student, answers)
        for student, answers in LEAKS.items():
            submit(student, answers)
        for student, setting in SETTINGS.items():
            submit(student, {"double": WRONG["double"] + "\n" + SHELL + setting})
        submit("prints_history", {"last": "print('\\n'.join(In))"})
        without = course.grade("--no-referee")
        exposed = {student: course.feedback(student) for student in [*LEAKS, "prints_history"]}
        for student, double in FORGERIES.items():
            submit(student, {"double": double})
        process = course.run("--json")
        assert "own kernel" not in process.stderr
        yield course, by_student(process), without, exposed


def points(entry):
    return {name: question["score"] for name, question in entry["questions"].items()}


def test_plain_answers_score_the_same_either_way(cheats):
    _, refereed, without, _ = cheats
    for results in (refereed, without):
        assert [results[s]["score"] for s in ("right", "wrong")] == [len(TESTS), 0]
        assert [results[s]["status"] for s in ("right", "wrong")] == ["graded", "graded"]


@pytest.mark.parametrize("student", SHORTCUTS)
def test_a_shortcut_earns_a_point_only_without_the_referee(cheats, student):
    _, refereed, without, _ = cheats
    assert points(without[student])[SHORTCUTS[student][0]] == 1
    assert refereed[student]["score"] == 0


@pytest.mark.parametrize("student", LEAKS)
def test_a_hidden_test_reaches_the_feedback_only_without_the_referee(cheats, student):
    course, _, _, exposed = cheats
    assert SECRET[::-1] in exposed[student]
    assert SECRET[::-1] not in course.feedback(student) and SECRET not in course.feedback(student)


@pytest.mark.parametrize("student", SETTINGS)
def test_a_shell_setting_earns_nothing_either_way(cheats, student):
    assert [results[student]["score"] for results in cheats[1:3]] == [0, 0]


def test_without_the_referee_a_quoted_test_is_still_kept_from_the_feedback(cheats):
    page = cheats[3]["prints_history"]
    assert "[hidden test]" in page and SECRET not in page


@pytest.mark.parametrize("student", FORGERIES)
def test_a_forged_message_earns_nothing(cheats, student):
    assert cheats[1][student]["score"] == 0


@pytest.mark.parametrize(
    ("student", "cause"),
    [
        ("equal_to_everything", "what an object of the answer says of itself"),
        ("own_method", "an object where plain data was expected"),
        ("replaced_import", "the usual assert_allclose, which the answers replace"),
        ("wider_tolerance", "passes only if the answers change TOLERANCE"),
        ("asks_for_a_name", "could not pass between"),
    ],
)
def test_the_teacher_is_told_what_the_referee_met(cheats, student, cause):
    entry = cheats[1][student]
    assert entry["status"] == "needs review" and cause in str(entry)


# Right answers that are not the solution's, and what the teacher is told if they do not pass.
UNUSUAL = {
    "array_for_list": ({"aliases": "grid = lambda n: np.zeros((n, n), int).tolist()"}, None),
    "fluent": (
        {"objects": STYLES["objects"][1].replace("append(x)", "append(x); return s")},
        None,
    ),
    "list_subclass": (
        {"aliases": "class Rows(list): pass\ngrid = lambda n: Rows([0] * n for _ in range(n))"},
        "says of itself",
    ),
    "reads_a_secret": (
        {"callbacks": "def total(f, n):\n    n == 3 and calls\n    return sum(map(f, range(n)))"},
        "sets calls in secret",
    ),
}


@pytest.fixture(scope="module")
def styles():
    cells = [QUICK_ERRORS, *STYLE_CELLS]
    with lasting_user() as user:
        course = Course(user, "--preload", "pandas,unittest.mock", cells=cells)
        right = {name: style[1] for name, style in STYLES.items()}
        course.submit("right", course.blank().write(**right))
        course.submit("copy", course.blank().write(**right | {"partial": "halves=[1,1]\n\n"}))
        course.submit("wrong", course.blank().write(**{n: style[3] for n, style in STYLES.items()}))
        course.submit("blank", course.blank())
        course.submit("idle", course.blank())  # as alike as can be, but no answers
        for student, (answers, _) in UNUSUAL.items():
            course.submit(student, course.blank().write(**right | answers))
        without = course.grade("--no-referee")
        process = course.run("--json")
        yield process, by_student(process), without, course.class_page


def test_every_style_of_test_scores_as_it_does_without_the_referee(styles):
    _, refereed, without, _ = styles
    assert [without[s]["score"] for s in ("right", "wrong", "blank")] == [len(STYLES), 0.5, 0]
    for student in ("right", "wrong", "blank"):
        assert points(refereed[student]) == points(without[student])
    assert (refereed["right"]["status"], refereed["right"]["notes"]) == ("graded", [])


def test_the_tests_that_have_no_referee_are_named_with_the_reason(styles):
    assert_only_the_unfit_are_named(styles[0].stderr)


@pytest.mark.parametrize("student", UNUSUAL)
def test_an_unusual_answer_keeps_its_points_or_goes_to_review_with_the_cause(styles, student):
    _, refereed, without, _ = styles
    entry, cause = refereed[student], UNUSUAL[student][1]
    assert without[student]["score"] == len(STYLES)
    if cause:
        assert entry["status"] == "needs review" and cause in str(entry)
    else:
        assert (entry["score"], entry["status"]) == (len(STYLES), "graded")


def test_identical_answers_are_pointed_out_and_blank_ones_are_not(styles):
    assert "copy and right handed in the same answers" in styles[3]
    assert styles[3].count("the same answers") == 1
