"""A session that comes back gives what an unbroken one gives, or says what it lacks."""

import os

import pytest
from support import programs
from support.server import Server

SEEDS = int(os.environ.get("SNAPSHOT_SEEDS", 1))


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user, "--preload", "numpy,pandas,matplotlib.pyplot")


def missing(server, name):
    listed = server.request("GET", f"/v1/sessions/{name}/variables").json["not_restored"]
    return {each["name"]: each for each in listed}


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_program_cut_at_random_cells_gives_the_same(server, seed):
    programs.compare(server, seed, 10, programs.PLAIN, programs.ARRAYS)


def test_so_it_does_across_a_change_of_hash_seed(server):
    before = server.value("seed", "hash('a')")
    assert server.value(programs.reseed(server, "seed", 1), "hash('a')") != before
    programs.compare(server, "seeds", 2, programs.PLAIN, ways=[programs.reseed])


def test_what_cannot_be_saved_is_named_and_costs_nothing_else(server):
    cell = """
import socket
numbers = (n for n in range(3))
settings = {"rate": 2, "source": numbers}
holder = [settings]
connection = socket.socket()
chain = None
for _ in range(100_000): chain = [chain]
fine = 5
"""
    assert server.execute("odd", cell)["status"] == "ok"
    made = server.request("POST", "/v1/sessions/odd/snapshots").json
    lost = {"numbers", "settings", "holder", "connection", "chain"}
    assert {each["name"] for each in made["not_saved"]} == lost
    assert server.value("odd", "next(numbers)") == "0"

    programs.stop(server, "odd", 0)
    result = server.execute("odd", "fine, settings['rate'], holder[0] is settings")
    assert (result["state"], result["results"][0]["text/plain"]) == ("lost", "(5, 2, True)")
    assert all(name in result["stderr"] for name in lost)
    assert missing(server, "odd")["numbers"]["type"] == "generator"

    used = server.execute("odd", "list(numbers)")
    assert (used["state"], used["error"]["name"]) == ("kept", "NotRestored")
    server.execute("odd", "numbers = [1]")
    assert missing(server, "odd").keys() == lost - {"numbers"}


def test_what_fails_to_load_is_named_and_costs_nothing_else(server):
    cell = """
open("gone.py", "w").write("class Thing: pass")
import gone, os
class Fragile:
    def __init__(self): self.n = 1
    def __setstate__(self, state): raise OSError("no licence")
before = [1]; thing = gone.Thing(); fragile = Fragile(); both = {"a": before, "b": fragile}; after = before
os.remove("gone.py"); __import__("shutil").rmtree("__pycache__", ignore_errors=True)
"""
    assert server.execute("fragile", cell)["status"] == "ok"
    programs.stop(server, "fragile", 0)
    assert server.value("fragile", "after is before is both['a']") == "True"
    listed = missing(server, "fragile")
    assert listed.keys() == {"gone", "thing", "fragile", "both"}
    assert "no licence" in listed["both"]["reason"] and "gone" in listed["thing"]["reason"]


def test_saving_does_not_change_the_live_session(server):
    cell = """
class Counted:
    saves = 0
    def __getstate__(self):
        Counted.saves += 1
        print("noise")
        return {}
counted = Counted(); lines = iter(range(3))
"""
    server.execute("live", cell)
    assert server.request("POST", "/v1/sessions/live/snapshots").status == 201
    result = server.execute("live", "Counted.saves, next(lines)")
    assert (result["results"][0]["text/plain"], result["stdout"]) == ("(0, 0)", "")


def test_variables_are_listed_without_running_their_code(server):
    cell = """
import pandas as pd
class Loud(list):
    def __repr__(self): raise SystemExit
    __len__ = __repr__
sales = pd.DataFrame({"n": [1, 2]}); loud = Loud([1]); word = "x" * 10**6
"""
    server.execute("listed", cell)
    listed = server.request("GET", "/v1/sessions/listed/variables").json["variables"]
    summaries = {each["name"]: each["summary"] for each in listed}
    assert list(summaries) == ["pd", "Loud", "sales", "loud", "word"]
    assert (summaries["sales"], summaries["loud"]) == ("2 rows; n: int64", "1 item")
    assert len(summaries["word"]) < 100
