"""Snapshots on conda-forge's Python, with the libraries that Debian's lacks."""

import os
import sys

import pytest
from support import programs
from support.server import Server
from support.user import PYTHON

SEEDS = int(os.environ.get("SNAPSHOT_SEEDS", 1))
NEWER = os.environ.get("SNAPSHOT_PYTHON", sys.executable)


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user, "--python", NEWER, "--preload", "numpy,pandas,matplotlib.pyplot")


@pytest.mark.parametrize("seed", range(SEEDS))
def test_a_program_cut_at_random_cells_gives_the_same(server, seed):
    programs.compare(server, seed, 6, programs.PLAIN, programs.ARRAYS)


def test_a_frame_whose_head_was_shown_wakes_without_being_copied(server):
    server.execute("big", "import numpy as np, pandas as pd")
    server.execute(
        "big", "frame = pd.DataFrame(np.ones((2_000_000, 10)), copy=False); frame.head()"
    )
    server.request("POST", "/v1/sessions/big/stop")
    assert server.execute("big", "frame.shape")["usage"]["peak_memory"] < 100e6


def test_so_do_models_and_databases(server):
    programs.compare(server, "libraries", 3, programs.LIBRARIES)


def test_data_outlives_an_upgrade_of_python_and_pandas_and_the_rest_is_named(me):
    old = Server(me, "--python", PYTHON)
    cell = """
import numpy as np, pandas as pd
frame = pd.DataFrame({"n": np.arange(200_000), "who": "Ada"}); top = frame.iloc[:2]
def double(n): return 2 * n
"""
    old.execute("chat", cell)
    old.stop()
    new = Server(me, "--python", sys.executable, state=old.state)
    result = new.execute(
        "chat", "frame.loc[0, 'n'] = 9; int(frame.n[0]), int(top.n[0]), top.who[1]"
    )
    assert result["results"][0]["text/plain"] == "(9, 0, 'Ada')"
    assert result["state"] == "lost"
    assert "double (it was compiled by another version of Python)" in result["stderr"]
