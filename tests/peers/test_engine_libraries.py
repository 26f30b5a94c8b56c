"""The Python engine on conda-forge's Python, with the libraries that analysts use."""

import sys

import pytest
from support.debugging import check_debugger
from support.engine import (
    Scenario,
    check_values,
    first_difference,
    kinds,
    play,
    run,
    value,
)
from support.kernel import Kernel

FRONT_END_LIBRARIES = [
    "import ipywidgets as w; slider = w.IntSlider(); slider",
    "slider.value = 3",
    "w.Image(value=b'\\x89PNG\\xff')",
    "out = w.Output()\nwith out: print('inside'); display(1)",
    "w.interact(lambda n=1: n);",
    "from tqdm.auto import tqdm; sum(tqdm(range(3)))",
    "import rich; rich.print('[bold]a[/bold]')",
    "import plotly.graph_objects as go; go.Figure(go.Bar(y=[1])).show()",
    "%time _ = 1",
]

IMPORTS = """
import duckdb, joblib, numpy as np, pandas as pd, seaborn
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingRegressor
duckdb.default_connection().close()
points = np.random.default_rng(1).random((2000, 4))
%checkpoint start
"""

CLUSTER = "len(KMeans(3, n_init=1).fit(points).cluster_centers_)"
BOOST = "HistGradientBoostingRegressor(max_iter=3).fit(points, points[:, 0]).n_iter_"
PARQUET = "len(pd.read_parquet('points.parquet'))"
PARALLEL = "joblib.Parallel(2)(joblib.delayed(abs)(n) for n in (-1, -2))"
POLARS = "pl.DataFrame({'a': [1, 1, 2]}).group_by('a').len().height"
SEABORN = "len(seaborn.histplot(points[:, 0], bins=4).patches)"
NUMEXPR = "int(numexpr.evaluate('a + a', {'a': np.ones(10**6)}).sum())"
QUERY = "db.execute('select 42').fetchone()"

SCENARIOS = {
    "k-means": Scenario(CLUSTER, CLUSTER, "3"),
    "gradient boosting": Scenario(BOOST, BOOST, "3"),
    "parquet": Scenario(
        f"pd.DataFrame(points, columns=list('abcd')).to_parquet('points.parquet'); {PARQUET}",
        PARQUET,
        "2000",
    ),
    "numexpr": Scenario(f"import numexpr; {NUMEXPR}", NUMEXPR, "2000000"),
    "seaborn": Scenario(SEABORN, SEABORN, "4"),
    "joblib's workers": Scenario(PARALLEL, PARALLEL, "[1, 2]", refusal="thread|child"),
    "polars": Scenario(f"import polars as pl; {POLARS}", POLARS, "2", refusal="polars"),
    "DuckDB in memory": Scenario(
        f"db = duckdb.connect(config={{'threads': 2}}); {QUERY}",
        QUERY,
        "(42,)",
        refusal="duckdb",
        cleanup="db.close()",
    ),
    "DuckDB on a file": Scenario(
        f"db = duckdb.connect('a.duckdb'); {QUERY}",
        QUERY,
        "(42,)",
        refusal="a.duckdb is open for writing",
        cleanup="db.close()",
    ),
}


@pytest.fixture(scope="module")
def pair(module_user):
    elsewhere = module_user.mkdir(module_user.folder / "elsewhere")
    argv = [sys.executable, "-m", "ipykernel_launcher"]
    theirs = Kernel(module_user, argv=argv, cwd=elsewhere)
    return Kernel(module_user, "--python", sys.executable), theirs


def test_a_notebook_gets_the_same_messages_as_from_ipykernel(pair):
    difference = first_difference(*pair)
    assert not difference, difference


def test_widgets_tqdm_rich_and_plotly_see_a_notebook_as_they_do_in_ipykernel(pair):
    ours, theirs = pair
    for code in FRONT_END_LIBRARIES:
        got = kinds(ours.run(code))
        assert got == kinds(theirs.run(code)), code
        assert got[0] == "ok"


def test_moving_a_slider_runs_its_observer_under_that_message(pair):
    kernel, _ = pair
    made = "import ipywidgets as w; s = w.IntSlider(); s.observe(lambda c: print(c.new), 'value')"
    comm = value(kernel, f"{made}\ns.model_id").strip("'")
    update = {"method": "update", "state": {"value": 7}, "buffer_paths": []}
    kernel.wait_for_output(kernel.send("comm_msg", {"comm_id": comm, "data": update}), "7")


def test_a_library_that_nests_the_event_loop_works(pair):
    kernel, _ = pair
    nested = (
        "import asyncio, nest_asyncio2; nest_asyncio2.apply(); asyncio.run(asyncio.sleep(0, 1))"
    )
    assert value(kernel, nested) == "1"
    assert value(kernel, "await asyncio.sleep(0, 2)") == "2"


@pytest.fixture(scope="module")
def shared(module_user):
    pools = ("--env", "OMP_NUM_THREADS=2", "--env", "OMP_WAIT_POLICY=passive")
    kernel = Kernel(module_user, "--python", sys.executable, *pools)
    value(kernel, IMPORTS)
    return kernel


@pytest.fixture
def kernel(shared):
    value(shared, "%rollback start")
    return shared


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_checkpoint_gives_right_results_or_is_refused_with_the_reason(kernel, name):
    play(kernel, SCENARIOS[name])


def test_a_value_comes_as_strict_json_or_the_cell_says_why_not(kernel):
    check_values(kernel)
    cell = run(kernel, "import polars as pl; pl.DataFrame({'a': [1.5, None]})", value=True)
    assert cell.reply["content"]["value"] == [{"a": 1.5}, {"a": None}]


def test_the_debugger_starts_when_asked_and_stops_at_a_breakpoint(me):
    check_debugger(Kernel(me, "--python", sys.executable))


def test_a_seed_is_not_spent_on_the_banners_tip(me):
    kernel = Kernel(me, "--python", sys.executable, "--seed", "1")
    kernel.ask("kernel_info_request")
    assert value(kernel, "import random; random.random()") == "0.13436424411240122"
