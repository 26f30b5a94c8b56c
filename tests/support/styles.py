"""The styles of test that courses use, as one assignment."""

from support.course import answer, check, given, hidden

# For each: the instructor's cell, the solution, the test, a wrong answer.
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


STYLE_CELLS = [
    cell
    for name, (setup, solution, test, _) in STYLES.items()
    for cell in (given(f"{name}_given", setup), answer(name, solution), check(f"{name}_test", test))
]


def assert_only_the_unfit_are_named(warning):
    assert f"{len(UNREFEREED)} of {len(STYLES)} tests will run in the student's own" in warning
    for name, reason in UNREFEREED.items():
        assert reason in warning.split(f"{name}_test (")[1].split(";")[0]
