"""Saving, waking and branching 1 GB of variables, against dill's dump_module and load_module."""

import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from support.server import Server
from support.user import wait_until

from bench.harness import Row, family, pss, timed

OPTIONS = "--python", sys.executable, "--preload", "numpy,pandas"
FRAMES = {
    "numeric": "pd.DataFrame(np.random.rand(12_500_000, 10), copy=False)",
    "Arrow": "pd.DataFrame({'s': pd.Series(['x' * 92] * 10**5, dtype='str').repeat(100).array})",
}
IMPORTS = "import numpy as np, pandas as pd\n"
BRANCHES, TRIES = 20, 7
CONVERSATIONS = int(10_000 * float(os.environ.get("SCALE", 1)))

DILL = """
import dill, sys, time
{before}
start = time.perf_counter()
{work}
print((time.perf_counter() - start) * 1e3)
"""


def by_dill(before, work):
    """In a new interpreter that has imported pandas."""
    script = DILL.format(before=IMPORTS + before, work=work)
    return float(subprocess.check_output([sys.executable, "-c", script]))


def start(user, *options, state=None):
    return Server(user, *OPTIONS, *options, state=state, lean=False)


def post(server, name, what, **body):
    reply = server.request("POST", f"/v1/sessions/{name}/{what}", json=body)
    assert reply.status < 300, reply.body
    return reply.json


def branch(server, name, source):
    body = {"from": {"session": source, "snapshot": "first"}}
    assert server.request("PUT", f"/v1/sessions/{name}", json=body).status == 201


def wait_for_stock(server):
    wait_until(lambda: b"sessions_ready 4" in server.request("GET", "/metrics").body, 120)
    time.sleep(0.2)


def usage(server, name):
    return server.request("GET", f"/v1/sessions/{name}").json["usage"]


def memory(server):
    return sum(pss(process.pid) for process in family(server.process.pid)) / 1e3


def saves(user, folder):
    """Into memory, for both, since dill does not sync and a snapshot does."""
    server = start(user, "--memory", "4G", state=folder / "state")
    make = f"frame = {FRAMES['numeric']}"
    held = server.execute("a", IMPORTS + make)["usage"]["peak_memory"]
    first = timed(lambda: post(server, "a", "snapshots", id="first"))
    theirs = by_dill(make, f"dill.dump_module({str(folder / 'dill')!r})")
    yield Row("First save of a 1 GB frame", first, theirs, "ms", "5x", first * 5 <= theirs)
    peak = usage(server, "a")["peak_memory"]
    title = "The session's memory meanwhile, against before"
    yield Row(title, peak / 1e9, held / 1e9, "GB", "1.1x", peak <= 1.1 * held)

    for state in "as it was made", "after a wake":
        server.execute("a", "frame.iloc[5, 5] += 1")
        before = usage(server, "a")["stored"]
        took = timed(lambda: post(server, "a", "snapshots"))
        written = (usage(server, "a")["stored"] - before) / 1e6
        title = f"Save after one changed value, {state}, against the first"
        yield Row(title, took, first, "ms", "1/20", took * 20 <= first)
        yield Row("Written by it", written, None, "MB", "1 MB", written < 1)
        post(server, "a", "stop")
    server.request("DELETE", "/v1/sessions/a")


def wakes(server, kind, path):
    make = f"frame = {FRAMES[kind]}"
    server.execute(kind, IMPORTS + make)
    post(server, kind, "snapshots", id="first")
    by_dill(make, f"dill.dump_module({path!r})")
    theirs = by_dill("", f"dill.load_module({path!r}); repr(frame.head())")

    def wake(_):
        post(server, kind, "stop")
        wait_for_stock(server)
        return timed(lambda: server.value(kind, "frame.head()"))

    def from_branch(n):
        wait_for_stock(server)
        name = f"{kind}-{n}"
        took = timed(lambda: (branch(server, name, kind), server.value(name, "frame.head()")))
        server.request("DELETE", f"/v1/sessions/{name}")
        return took

    for what, action in ("Wake", wake), ("Branch", from_branch):
        took = median(map(action, range(TRIES)))
        title = f"{what} to first result, 1 GB {kind}"
        yield Row(title, took, theirs, "ms", "50 ms, 15x", took <= 50 and took * 15 <= theirs)
    post(server, kind, "stop")


def measure(user):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        os.chmod(folder, 0o755)
        yield from saves(user, Path(folder))
    server = start(user, "--memory", "4G")
    for kind in FRAMES:
        yield from wakes(server, kind, str(user.folder / "dill"))
    before = memory(server)
    for n in range(BRANCHES):
        branch(server, f"b{n}", "numeric")
        server.value(f"b{n}", "frame.to_numpy().sum()")
    used = memory(server) - before
    title = f"PSS of {BRANCHES} branches, every page read"
    yield Row(title, used, None, "GB", "1.4 GB", used <= 1.4)


def conversations(user):
    """SCALE shrinks their number and --max-sessions alike."""
    places = max(CONVERSATIONS // 50, 1)
    server = start(user, "--max-sessions", places, "--when-full", "hibernate")
    first = IMPORTS + "frame = pd.DataFrame(np.full((12_500, 10), {}.0)); frame.iloc[-1, -1]"
    peak, starts, visits = 0, [], []
    order = [*range(CONVERSATIONS), *random.choices(range(CONVERSATIONS), k=CONVERSATIONS)]
    for step, n in enumerate(order):
        is_new, began = step < CONVERSATIONS, time.perf_counter()
        result = server.execute(f"c{n}", first.format(n) if is_new else "frame.iloc[-1, -1]")
        (starts if is_new else visits).append((time.perf_counter() - began) * 1e3)
        assert result["state"] == "kept" and f"{n}.0" in result["results"][0]["text/plain"], result
        peak = max(peak, memory(server)) if step % 200 == 0 else peak
    slow, new = sorted(visits)[len(visits) * 99 // 100], median(starts)
    title = (
        f"p99 of a visit to one of {CONVERSATIONS} conversations, against a new one's first result"
    )
    yield Row(title, slow, new, "ms", "5x", slow <= 5 * new)
    yield Row(f"The server's PSS, with {places} running", peak, None, "GB", "4 GB", peak < 4)
