"""
Whole first turns of a chat: create a session, upload a 5 MB CSV, read it, analyse it, draw it.

The peer is jupyter_server with ipykernel on the same Python, cold and already warm. It is given the
file on disk, where kernelhost is sent it. `measure` uses conda-forge's Python, `debian` Debian's.
"""

import json
import random
import sys
import time
import uuid
from statistics import median

from support.user import PYTHON

from bench.harness import Row, family, timed
from bench.server import Kernel, start_ours, start_peer, wait_for_stock

READ = """
import pandas as pd
orders = pd.read_csv("orders.csv", parse_dates=["placed"])
orders.head()
"""
TABLE = """
orders["revenue"] = orders.units * orders.price
quarters = orders.placed.dt.to_period("Q")
orders.pivot_table("revenue", quarters, "region", "sum").round()
"""
CHART = """
import matplotlib.pyplot as plt, seaborn as sns
sns.histplot(orders, x="price", bins=30)
plt.title("Prices")
plt.show()
"""
MODEL = """
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
known, unseen = train_test_split(orders, random_state=0)
features = ["units", "price"]
LogisticRegression().fit(known[features], known.returned).score(unseen[features], unseen.returned)
"""

# Each turn's cells, what its output must hold, and how much faster it should be.
TURNS = {
    "a table from a 5 MB CSV": ([READ, TABLE], "text/html", 6),
    "a seaborn chart": ([READ, CHART], "image/png", 7),
    "a scikit-learn model": ([READ, MODEL], "text/plain", 10),
}
SMALL = "import pandas as pd; pd.Series(['a', 'b', 'a']).value_counts().to_frame()"
ROUNDS = 5
CROWD = 40


def orders(rows=115_000):
    draw = random.Random(1)
    lines = [
        f"{n},2025-{draw.randint(1, 12):02}-{draw.randint(1, 28):02},"
        f"{draw.choice(['north', 'south', 'east', 'west'])},item-{draw.randint(1000, 9999)},"
        f"{draw.randint(1, 20)},{draw.lognormvariate(3, 0.5):.2f},{int(draw.random() < 0.1)}\n"
        for n in range(rows)
    ]
    return "".join(["id,placed,region,product,units,price,returned\n", *lines]).encode()


def execute(api, name, code):
    reply = json.loads(api.call("POST", f"/v1/sessions/{name}/execute", json.dumps({"code": code})))
    assert reply["status"] == "ok", reply
    return reply["results"]


def our_turn(api, data, cells, kind):
    name = uuid.uuid4().hex
    api.call("PUT", f"/v1/sessions/{name}")
    if data:
        api.call("PUT", f"/v1/sessions/{name}/files/orders.csv", data)
    assert kind in [execute(api, name, code) for code in cells][-1][-1]
    return name


def peer_turn(kernel, cells, kind):
    assert kind in [kernel.run(code, quick_ack=True) for code in cells][-1]
    return kernel


def private_memory(api):
    """Of the peer's newest kernel, in MB: what its share falls towards in a crowd."""
    return max(family(api.pid), key=lambda p: p.create_time()).memory_full_info().uss / 1e6


def one_round(ours, peer, data, cells, kind):
    """Each side in turn, so that a change in the machine's load falls on all."""
    made = []
    wait_for_stock(ours)
    forked = timed(lambda: made.append(our_turn(ours, data, cells, kind)))
    ours.call("DELETE", f"/v1/sessions/{made.pop()}")
    wait_for_stock(ours)

    cold = timed(lambda: made.append(peer_turn(Kernel(peer), cells, kind)))
    memory = private_memory(peer)
    made.pop().delete()

    kernel = Kernel(peer)
    lines = "".join(cells).splitlines()
    kernel.run("\n".join(line for line in lines if line.startswith(("import ", "from "))))
    time.sleep(0.2)  # for OpenBLAS's new threads to stop spinning
    warm = timed(lambda: peer_turn(kernel, cells, kind))
    kernel.delete()
    return forked, cold, warm, memory


def memory_of_each(api, count, *turn):
    """How much the PSS of all the server's processes grows for each such session."""
    wait_for_stock(api)
    before = api.memory()
    names = [our_turn(api, *turn) for _ in range(count)]
    wait_for_stock(api)
    each = (api.memory() - before) / count
    for name in names:
        api.call("DELETE", f"/v1/sessions/{name}")
    return each


def measure(user, python=sys.executable):
    data = orders()
    user.write(user.work / "orders.csv", data.decode())
    ours, peer = start_ours(user, python=python), start_peer(user, python)
    drawn = python == sys.executable
    for name, (cells, kind, times) in TURNS.items():
        rounds = [one_round(ours, peer, data, cells, kind) for _ in range(ROUNDS)]
        forked, cold, warm, memory = map(median, zip(*rounds))
        title = f"First turn: {name}"
        headline = (title, "jupyter_server") if drawn else ()
        yield Row(title, forked, cold, "ms", f"{times}x", forked * times <= cold, headline)
        yield Row(
            "The same, against a warm ipykernel", forked, warm, "ms", "1.1x", forked <= 1.1 * warm
        )
        if kind == "image/png":
            each = memory_of_each(ours, 10, data, cells, kind)
            title = "Memory after the chart's turn"
            yield Row(title, each, memory, "MB", None, None, headline and (title, "ipykernel"))

    each = memory_of_each(ours, CROWD, None, [SMALL], "text/html")
    peer_turn(Kernel(peer), [SMALL], "text/html")
    memory = private_memory(peer)
    yield Row("Memory after one small pandas cell", each, memory, "MB", "1/10", each * 10 <= memory)


def debian(user):
    return measure(user, PYTHON)
