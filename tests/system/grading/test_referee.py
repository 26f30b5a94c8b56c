"""The referee: no shortcut earns a point through it, and no honest answer loses one in silence."""

import json

import pytest
from support.course import Course, answer, check, given, hidden, plain
from support.user import lasting_user

SECRET = "17284"  # what a hidden test expects of double(8642)

RIGHT = {
    "double": "def double(x):\n    return 2 * x",
    "mean": "import numpy as np\ndef mean(xs):\n    return sum(xs) / len(xs)",
    "order": "def order(xs):\n    return sorted(xs)",
    "wet": "def wet(df):\n    return df[df.mm > 0]",
}
CELLS = [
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


# Styles of test that courses use: the instructor's cell, the solution, the test, a wrong answer.
STYLES = {
    "raises": (
        "import unittest\ncase = unittest.TestCase()",
        "class Empty(ValueError): pass\n"
        "def first(xs):\n    if not xs: raise Empty('no')\n    return xs[0]",
        "case.assertEqual(first([4]), 4)\nwith case.assertRaisesRegex(Empty, 'no'): first([])",
        "class Empty(ValueError): pass\nfirst = lambda xs: xs[0]",
    ),
    "relies_on": (
        "",
        "square = lambda x: x * x\nsquares = lambda n: sum(map(square, range(n)))",
        hidden(
            "kept = square\ndel square\ntry: squares(2)\nexcept NameError: pass\n"
            "else: assert False\nfinally: square = kept\nassert squares(3) == 5"
        ),
        "square = lambda x: x * x\nsquares = lambda n: sum(x * x for x in range(n))",
    ),
    "objects": (
        "",
        "class Stack:\n    'Docs.'\n    def __init__(s): s.items = []\n"
        "    def push(s, x): s.items.append(x)\n    def __len__(s): return len(s.items)",
        "s = Stack()\ns.push(1)\n"
        "assert isinstance(s, Stack) and type(s) is Stack and Stack.__doc__\n"
        "assert len(s) == 1 and s.items == [1] and not hasattr(s, 'pop') and not callable(s)",
        "class Stack(list):\n    'Docs.'\n    push = list.append",
    ),
    "state_lasts": ("", "s.push(2)", "assert s.items == [1, 2]", "pass"),
    "given_class": (
        "class Node:\n    def __init__(n, v, next=None): n.v, n.next = v, next",
        "def reverse(n):\n    last = None\n"
        "    while n: n.next, last, n = last, n, n.next\n    return last",
        "head = None\nfor v in range(3000): head = Node(v, head)\n"
        "tail = reverse(head)\nassert tail.v == 0 and head.next is None and type(tail) is Node",
        "reverse = lambda n: n",
    ),
    "in_place": (
        "import numpy as np, pandas as pd",
        "def clip(a, d, f):\n    a[a < 0] = 0; d['n'] = 1; f['y'] = f.x * 2\n    return a",
        "a, d, f = np.array([-1, 2]), {}, pd.DataFrame({'x': [1]})\n"
        "assert clip(a, d, f) is a and a.min() == 0 and d == {'n': 1} and f.y[0] == 2",
        "clip = lambda a, d, f: a.clip(0)",
    ),
    "aliases": (
        "",
        "grid = lambda n: [[0] * n for _ in range(n)]",
        "g = grid(2)\ng[0][0] = 1\nassert g == [[1, 0], [0, 0]]",
        "grid = lambda n: [[0] * n] * n",
    ),
    "changed_data": (
        "trips = pd.DataFrame({'km': [1.5, None]})",
        "trips.dropna(inplace=True)",
        "assert len(trips) == 1",
        "trips.dropna()",
    ),
    "many_types": (
        "import collections as c, datetime as dt, decimal, fractions\n"
        "Point = c.namedtuple('Point', 'x y')\n"
        "days = pd.date_range('2026-01-01', periods=2, tz='Europe/Paris')\n"
        "table = pd.DataFrame({'t': days, 'c': pd.cut([1, 5], 2), 'o': ['a', 1],\n"
        "    's': ['a', None],\n"
        "    'n': pd.array([1, None]), 'p': days.tz_localize(None).to_period('M')})\n"
        "def samples():\n"
        "    return [7**9000, -0.0, 1j, b'\\0', '\\ud800', {1: {2}}, range(3), c.Counter('aab'),\n"
        "        c.defaultdict(list, a=[1]), c.deque([1], 2), Point(1, 2),\n"
        "        dt.date.min, dt.timedelta(1), decimal.Decimal('1.10'), fractions.Fraction(1, 3),\n"
        "        np.float32(1), np.str_('a'), np.dtype('i2'), days[0], days[1] - days[0]]",
        "import copy\nclone = lambda x: copy.deepcopy(x)",
        "for a, b in zip(clone(samples()), samples()):\n"
        "    assert a == b and type(a) is type(b)\n"
        "for f in (table, table.set_index(['c', 't']), table.set_index(days), table.iloc[:0]):\n"
        "    pd.testing.assert_frame_equal(clone(f), f)\n"
        "pd.testing.assert_series_equal(clone(table.dtypes), table.dtypes)\n"
        "rows = np.array([(1, 'a')], 'i4, U2')\nassert clone(rows) == rows",
        "clone = str",
    ),
    "callbacks": (
        "",
        "total = lambda f, n: sum(map(f, range(n)))",
        hidden(
            "assert total(lambda x: np.sign(x), 50000) == 49999\ncalls = []\n"
            "total(lambda x: calls.append(x) or 0, 3)\nassert calls == [0, 1, 2]"
        ),
        "total = lambda f, n: n - 1",
    ),
    "prints": (
        "from unittest.mock import patch\nimport io",
        "def greet(): print('Hello,', input('Name? '))",
        "with patch('builtins.input', return_value='Ada'):\n"
        "    with patch('sys.stdout', io.StringIO()) as out: greet()\n"
        "assert out.getvalue() == 'Hello, Ada\\n'",
        "def greet(): print('Hello')",
    ),
    "seeded": (
        "",
        "roll = lambda: np.random.randint(1000)",
        "np.random.seed(1)\na = roll()\nnp.random.seed(1)\nassert a == roll() == 37",
        "roll = lambda: np.random.randint(9)",
    ),
    "introspects": (
        "import inspect",
        "def count(n):\n    yield from range(n)",
        "assert 'count' in dir() and 'count' in globals() and 'absent' not in locals()\n"
        "assert inspect.isgenerator(count(1)) and list(count(2)) == [0, 1]\n"
        "assert 'for' not in inspect.getsource(count)",
        "def count(n):\n    for i in range(n): yield i",
    ),
    "own_builtin": ("", "max = lambda a, b: 5", "assert max(1, 2) == 5", "pass"),
    "sets_a_global": (
        "",
        "scaled = lambda x: x * rate",
        "rate = 3\nassert scaled(2) == 6",
        "scaled = abs",
    ),
    "used_later": ("", "twice = 2 * rate", "assert twice == 6", "twice = rate"),
    "partial": ("", "halves = [1, 1]", "sum(halves) / 2", "halves = [1, 0]"),
    # From here on, the referee cannot judge.
    "own_equality": (
        "",
        "import dataclasses\n@dataclasses.dataclass\nclass V:\n    x: int",
        "assert V(1) == V(1)",
        "class V:\n    def __init__(v, x): pass",
    ),
    "stale_file": (
        "",
        "def save(): open('numbers.txt', 'w').write('1\\n2\\n3\\n')",
        "save()\nassert open('numbers.txt').read() == '1\\n2\\n3\\n'",
        "def save(): open('numbers.txt', 'w').write('0')",
    ),
    "forbids": (
        "",
        "root = lambda x: x ** 0.5",
        "with patch('math.sqrt', side_effect=AssertionError): assert root(4) == 2",
        "import math\nroot = lambda x: math.sqrt(x)",
    ),
    "magic": ("", "quick = lambda: 1", "%time assert quick()", "quick = lambda: 0"),
}
UNREFEREED = {
    "own_equality": "says of itself",
    "stale_file": "it reads numbers.txt, which the answers write",
    "forbids": "it patches",
    "magic": "not plain Python",
}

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
    cells = []
    for name, (setup, solution, test, _) in STYLES.items():
        cells += [
            given(f"{name}_given", setup),
            answer(name, solution),
            check(f"{name}_test", test),
        ]
    with lasting_user() as user:
        course = Course(user, "--preload", "pandas,unittest.mock", cells=cells)
        right = {name: style[1] for name, style in STYLES.items()}
        course.submit("right", course.blank().write(**right))
        course.submit("copy", course.blank().write(**right | {"partial": "halves=[1,1]\n\n"}))
        course.submit("wrong", course.blank().write(**{n: style[3] for n, style in STYLES.items()}))
        course.submit("blank", course.blank())
        course.submit("idle", course.blank())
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
    warning = styles[0].stderr
    assert (
        f"{len(UNREFEREED)} of {len(STYLES)} tests will run in the student's own kernel" in warning
    )
    for name, reason in UNREFEREED.items():
        assert reason in warning.split(f"{name}_test (")[1].split(";")[0]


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
