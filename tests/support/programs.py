"""Seeded programs for comparing a session that was saved and loaded with one that was not.

A scene is a few cells that make something and then use it. A program interleaves scenes, so a cut
falls between any two cells of any of them. Nothing that a scene prints depends on the hash seed.
"""

import random
import textwrap

PLAIN = r"""
a = [1, 2]; b = a; nest = {"a": a, "t": (a, {3})}; nest["me"] = nest
---
b.append(3); print(a, nest["t"], nest["me"] is nest, nest["a"] is a)
===
factor = 2
def scale(x, by=3, *, plus=1) -> "int":
    "Scales."
    return x * factor * by + plus
scale.calls = 0; here = globals()
---
factor = 10; scale.calls += 1; here["through"] = 4
print(scale(1), scale.__doc__, scale.calls, scale.__annotations__, through)
===
def counter():
    n = 0
    def up():
        nonlocal n
        n += 1
        return n
    return up, lambda: n
up, peek = counter(); up()
---
up(); print(peek(), (lambda: up.__qualname__)())
===
import abc
class Shape(abc.ABC):
    known = []
    def __init_subclass__(cls, sides, **more):
        cls.sides = sides; Shape.known.append(cls.__name__)
    @abc.abstractmethod
    def area(self): ...
    @property
    def label(self): return f"{self.sides}:{self.area()}"
class Square(Shape, sides=4):
    def __init__(self, side): super().__init__(); self.side = side
    def area(self): return self.side ** 2
    @classmethod
    def unit(cls): return cls(1)
    @staticmethod
    def name(): return "square"
Shape.register(range); square = Square(3); bound = square.area
---
square.side = 5; Square.extra = 1
print(Shape.known, square.label, bound(), Square.unit().extra, type(square) is Square, Square.name())
print(issubclass(range, Shape), sorted(Shape.__abstractmethods__))
---
class Triangle(Shape, sides=3): pass
print(Shape.known); Triangle()
===
import dataclasses, enum, typing, collections
class Planet(enum.Enum):
    EARTH = (5.97, 6.37)
    MARS = (0.64, 3.39)
    def __init__(self, mass, radius): self.mass = mass
class Right(enum.IntFlag):
    READ = 1
    WRITE = 2
@dataclasses.dataclass(frozen=True)
class Moon:
    of: Planet
    tags: tuple = dataclasses.field(default_factory=tuple)
class Slim:
    __slots__ = ("x",)
T = typing.TypeVar("T", bound=int)
class Box(typing.Generic[T]): pass
Point = collections.namedtuple("Point", "x y")
class Pair(typing.NamedTuple):
    left: int
    right: int = 2
moons = {Moon(Planet.MARS): Right.READ | Right.WRITE}; slim = Slim(); slim.x = Point(1, Pair(1))
---
print(moons[Moon(Planet["MARS"])].value, Planet.EARTH.mass, list(Planet), Planet((0.64, 3.39)).name)
print(dataclasses.asdict(Moon(Planet.EARTH)), slim.x._replace(x=2), Box[int], hasattr(slim, "__dict__"))
===
import random
from random import randint
random.seed(4); own = random.Random(5); own.random(); randint(1, 9)
---
print(randint(1, 10**6), random.random(), own.random())
---
random.seed(1); print(randint(1, 10**6))
===
import functools, re, collections, threading, concurrent.futures as futures
@functools.lru_cache(maxsize=7)
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2)
found = re.search(r"(\d+)-(?P<b>\d+)", "a 12-34 56-78"); groups = collections.defaultdict(lambda: [0])
with futures.ThreadPoolExecutor(2) as pool: future = pool.submit(pow, 2, 5)
lock = threading.Lock(); pairs = zip(range(5), "abcde"); next(pairs); table = {"k": 1}; keys = table.keys()
spent = (n for n in range(2)); list(spent)
---
table["l"] = 2
with lock: print(fib(30), fib.cache_info().maxsize, found["b"], found.span(), groups["x"], future.result())
print(next(pairs), list(keys), list(spent))
===
class Late(Exception):
    def __init__(self, days, who): super().__init__(f"{who} is late"); self.days = days
error = Late(3, "Ada"); NOTHING = object(); default = [NOTHING]
---
print(error, error.days, default[0] is NOTHING); raise error
===
log = open("log.txt", "w"); log.write("one\n")
with open("lines.txt", "w", newline="") as done: done.write("a\r\nb\r\nc\r\n")
text = open("lines.txt", newline=""); text.readline(); raw = open("lines.txt", "rb"); raw.read(2)
---
log.write("two\n"); log.flush()
print(open("log.txt").read(), repr(text.readline()), raw.read(2), done.closed, done.name, log.mode)
===
import sqlite3
db = sqlite3.connect(":memory:"); db.row_factory = sqlite3.Row; cursor = db.cursor()
cursor.execute("create table t (n)"); cursor.execute("insert into t values (1)"); db.commit()
disk = sqlite3.connect("d.db", isolation_level=None); disk.execute("create table u (n)"); None
---
cursor.execute("insert into t values (2)"); db.commit(); disk.execute("insert into u values (7)")
print(cursor.execute("select sum(n) s from t").fetchone()["s"], disk.execute("select * from u").fetchall())
---
print([row["n"] for row in cursor.execute("select n from t")])
===
import os, sys, decimal, xml.dom.minidom, warnings
os.makedirs("lib", exist_ok=True); open("lib/own.py", "w").write("def f(): return 5"); sys.path.append("lib")
import own as mine
from os import environ
environ["COLOUR"] = "red"; decimal.getcontext().prec = 5; warnings.filterwarnings("error", "loud")
---
environ["SHAPE"] = "round"
print(mine.f(), os.environ["COLOUR"], os.getenv("SHAPE"), decimal.Decimal(1) / 3, xml.dom.minidom.__name__)
warnings.warn("loud")
===
def shown(): return 6 * 7
shown()
---
import inspect
print(inspect.getsource(shown), 42 in Out.values(), any("def shown" in each for each in In))
"""

ARRAYS = r"""
import numpy as np
grid = np.arange(400_000.0).reshape(800, 500); column = grid[::-2, 3]; turned = grid.T
small = np.arange(12).reshape(2, 3, 2).transpose(1, 2, 0) + 1; corner = small[0]; days = np.arange(5).astype("M8[D]")
things = np.array([1, "b", None, 4.0], object); odd = things[1::2]; frozen = np.ones(3); frozen.flags.writeable = False
---
column[:] = -1; corner[:] = 0; odd[0] = "changed"; turned[7, 9] = 0.5
print(grid.sum(), small.tolist(), days[-1], things, frozen.flags.writeable, turned.strides)
---
grid[1] = 2; print(column.sum(), turned[:2, :2].tolist(), np.shares_memory(grid, turned))
===
import numpy as np
from numpy.random import rand
np.random.seed(3); rand(); rng = np.random.default_rng(1); rng.random(); np.set_printoptions(precision=2)
masked = np.ma.array([1, 2, 3], mask=[0, 1, 0]); rows = np.array([(1, "a")], "i4,U2").view(np.recarray)
---
print(rand(), np.random.rand(2), rng.random(), masked.sum(), rows.f1)
===
import numpy as np, pandas as pd
pd.set_option("display.max_rows", 4)
sales = pd.DataFrame({"n": np.arange(200_000), "x": 0.5, "kind": pd.Categorical(["a", "b"] * 100_000)})
sales["when"] = pd.date_range("2020-01-01", periods=len(sales), freq="min", tz="UTC"); sales["who"] = "Ada"
first = sales.iloc[:3]; numbers = sales["n"]; twin = sales.copy(deep=False); indexed = sales.set_index("n"); sales.title = "all"
wide = pd.DataFrame(np.ones((9, 2))); part = wide.iloc[:3]; top = wide.head()
---
print(np.shares_memory(wide.values, part.values))
---
sales.loc[0, "n"] = 99; print(first.n.tolist(), numbers[0], twin.n[0], indexed.index[0], sales.title)
---
twin.iloc[1, 1] = 7.0; print(sales.x[1], first.x[1], twin.x[1]); print(sales)
---
by_kind = sales.groupby("kind", observed=True)
---
print(by_kind.n.sum().to_dict())
===
import matplotlib.pyplot as plt
plt.rcParams["lines.linewidth"] = 4; figure, axes = plt.subplots(figsize=(1, 1)); (line,) = axes.plot([1, 3]); plt.close()
---
line.set_color("red"); print(axes.lines[0].get_color(), figure.axes == [axes], plt.rcParams["lines.linewidth"])
---
plt.figure(figsize=(1, 1)); plt.plot([2, 1]); None
"""

LIBRARIES = r"""
import numpy as np
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.ensemble import RandomForestRegressor
X = np.arange(40.0).reshape(20, 2)
model = make_pipeline(FunctionTransformer(lambda x: x * 2), RandomForestRegressor(3, random_state=0)).fit(X, X[:, 0])
---
print(model.predict(X[:3]))
===
import duckdb
duck = duckdb.connect(); duck.execute("create table t as select range n from range(5)"); other = duck.cursor()
duckdb.sql("create table shared as select 42 answer")
---
other.execute("insert into t values (10)")
print(duck.sql("select sum(n) from t").fetchall(), duckdb.sql("from shared").fetchall())
===
import polars as pl, pyarrow as pa
polar = pl.DataFrame({"k": ["a", "b", "a"], "v": [1, 2, 3]}); lazy = polar.lazy().filter(pl.col("v") > 1)
arrow = pa.table({"n": range(300_000)}); part = arrow.slice(5, 2)
---
print(lazy.collect().rows(), polar["v"].sum(), part.to_pydict(), arrow.num_rows)
"""


def scenes(*texts):
    return [scene.strip().split("\n---\n") for text in texts for scene in text.split("\n===\n")]


def program(seed, *texts):
    """Every scene's cells in their own order, shuffled among each other."""
    chance, waiting, cells = random.Random(seed), scenes(*texts), []
    while waiting:
        scene = chance.choice(waiting)
        cells.append(textwrap.dedent(scene.pop(0)))
        waiting = [each for each in waiting if each]
    return cells


def seen(result):
    """All that a user sees of a cell."""
    error = result["error"] and (result["error"]["name"], result["error"]["message"])
    shown = [(each.get("text/plain"), each.get("image/png")) for each in result["results"]]
    return {name: result[name] for name in ("status", "state", "stdout", "execution_count")} | {
        "error": error,
        "shown": shown,
    }


def stop(server, name, _):
    assert server.request("POST", f"/v1/sessions/{name}/stop").status == 200
    return name


def restore(server, name, step):
    made = server.request("POST", f"/v1/sessions/{name}/snapshots").json
    assert made["not_saved"] == [], made
    reply = server.request("POST", f"/v1/sessions/{name}/restore", json={"snapshot": made["id"]})
    assert reply.json == {"not_restored": []}, reply.json
    return name


def branch(server, name, step, **fields):
    new = f"{name.partition('.')[0]}.{step}"
    reply = server.request("PUT", f"/v1/sessions/{new}", json={"from": {"session": name}, **fields})
    assert reply.status == 201, reply.body
    server.request("DELETE", f"/v1/sessions/{name}")
    return new


def reseed(server, name, step):
    """Into a new interpreter with another hash seed."""
    return branch(server, name, step, env={"PYTHONHASHSEED": str(step)})


def compare(server, seed, cuts, *texts, ways=(stop, restore, branch)):
    """Runs one program unbroken, and again with that many cuts, and demands the same of each cell."""
    cells, chance = program(seed, *texts), random.Random(seed)
    places = chance.sample(range(1, len(cells)), cuts)
    name = f"cut-{seed}"
    for step, code in enumerate(cells):
        if step in places:
            name = chance.choice(ways)(server, name, step)
        unbroken, cut = server.execute(f"whole-{seed}", code), server.execute(name, code)
        assert seen(cut) == seen(unbroken), (code, cut, unbroken)
        assert unbroken["status"] == "ok" or code.endswith(("()", "raise error", '"loud")'))
    for each in name, f"whole-{seed}":
        server.request("DELETE", f"/v1/sessions/{each}")
