"""A default template on conda-forge's Python, with the libraries that analysts use."""

import sys
import uuid

import pytest
from support.preloading import BLAS_THREADS, WITH_MATPLOTLIB, Case, outcome
from support.server import Server
from support.user import wait_until

ANALYSIS = """
import numpy as np, pandas as pd, seaborn, statsmodels.formula.api as smf, plotly.express as px
from sklearn.cluster import KMeans
frame = pd.DataFrame({'x': np.arange(60.0), 'word': ['a', 'b'] * 30})
frame.to_parquet('a.parquet'), frame.to_excel('a.xlsx'), px.bar(frame, 'word', 'x').to_json()
assert pd.read_parquet('a.parquet').equals(frame) and len(pd.read_excel('a.xlsx')) == 60
large = pd.Series(np.ones(2_000_000))  # which pandas gives to numexpr
bars = seaborn.histplot(frame.x, bins=4).patches
mean = smf.ols('x ~ 1', frame).fit().params.iloc[0]
centres = KMeans(2, n_init=1).fit(frame[['x']]).cluster_centers_
int((large + large).sum()), len(bars), round(float(mean), 1), len(centres)
"""
ANALYSED = "(4000000, 4, 29.5, 2)"
POLARS = "import polars; (polars.Series(range(10**5)) % 7).value_counts().height"

CASES = {
    **WITH_MATPLOTLIB,
    "an analysis": Case([ANALYSIS], ANALYSED),
    "one whose every extension is loaded a second time": Case(
        ["%env NUMPY_MADVISE_HUGEPAGE=0", ANALYSIS], ANALYSED
    ),
    "a library with threads": Case([POLARS], "7"),
    "fewer threads for BLAS": Case(["%env OPENBLAS_NUM_THREADS=1", BLAS_THREADS], "1"),
}


@pytest.fixture(scope="module")
def server(module_user):
    server = Server(module_user, "--python", sys.executable, "--cpus", 2, "--stock", 0, lean=False)
    assert server.value("early", "1") == "1"
    assert "also imported" not in server.log

    def has_widened():
        server.request("PUT", "/v1/sessions/probe"), server.request("DELETE", "/v1/sessions/probe")
        return "the template has also imported" in server.log

    wait_until(has_widened, 240)
    return server


@pytest.mark.timeout(400)
@pytest.mark.parametrize("name", CASES)
def test_a_forked_session_gives_what_a_cold_one_would(server, name):
    case = CASES[name]
    assert outcome(server, uuid.uuid4().hex, case)[-1] == (None, "", "", [case.result])


def test_the_common_packages_come_from_the_template_and_leave_checkpoints_possible(server):
    imports = "import seaborn, sklearn.ensemble, statsmodels.api, plotly.express, openpyxl, numexpr"
    count = "import sys; run = []; sys.addaudithook(lambda e, a: e == 'exec' and run.append(a))"
    assert int(server.value("a", f"{count}\n{imports}\nlen(run)")) < 10
    assert server.execute("a", "%checkpoint")["status"] == "ok"


def test_a_variable_that_comes_too_late_for_a_c_library_is_named(server):
    result = server.execute("late", "%env OPENBLAS_CORETYPE=Haswell\nimport numpy")
    assert "OPENBLAS_CORETYPE has no effect" in result["stderr"]
