"""A template runs cells of its own and then forgets them.

A first use imports modules, fills caches and rewrites bytecode. Done once here, none of that costs
a session time or a private copy of a page.
"""

from __future__ import annotations

import os
import socket
import sys
from collections.abc import Collection
from contextlib import redirect_stderr, redirect_stdout

from .engine import Engine
from .kernel import pack
from .link import SHELL, TICKET, discard_waiting
from .streams import OutStream

# Python specialises a function's bytecode once it has run this often.
REPEATS = 10

# What a default template adds once it is serving, as far as it is installed. polars and DuckDB are
# not among them, as they start threads that a fork would lack.
COMMON_MODULES = """
pandas.plotting._matplotlib pandas.io.formats.style pandas.core.reshape.reshape
pandas.core.methods.to_dict matplotlib.dates IPython.core.pylabtools PIL.JpegImagePlugin
pyarrow.parquet pyarrow.dataset pyarrow.csv openpyxl
scipy.stats scipy.optimize scipy.interpolate scipy.signal seaborn
sklearn.linear_model sklearn.ensemble sklearn.cluster sklearn.model_selection sklearn.metrics
sklearn.preprocessing sklearn.pipeline sklearn.compose sklearn.impute sklearn.decomposition
statsmodels.api statsmodels.formula.api plotly.express
""".split()

TABLE = """
import io, pandas
table = pandas.read_csv(io.StringIO("n,x,word\\n1,2.5,a\\n3,,b\\n4,1.5,a"))
"""
CHART = """
import io, matplotlib.figure, matplotlib.font_manager
axes = matplotlib.figure.Figure().subplots()
axes.plot([1, 2], label="a"), axes.bar(["a"], [1]), axes.legend(), axes.set_title("a")
axes.figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
matplotlib.font_manager._get_font.cache_clear()  # it holds files open
"""

# By the module that each needs. None may use pyplot, whose first figure chooses the backend.
# None may show a library the objects of one that it does not import: it would remember their
# types, which a session may import anew.
FIRST_USES = {
    "builtins": "def fail():\n    raise ValueError('x')\nfail()",
    "sys": "from kernelhost_engine import debugger, rich, value",  # which have no cached bytecode
    "matplotlib.pyplot": f"{CHART}import kernelhost_engine.charts",
    "openpyxl": f"{TABLE}table.to_excel(book := io.BytesIO()), pandas.read_excel(book)",
    "plotly.express": "import plotly.graph_objects as go\ngo.Figure(go.Bar()).to_json()",
}
REPEATED = {
    "builtins": "import os\nx = {'a': [1, 2.5]}\nprint(x)\ndisplay(x)\nx",
    "numpy": "import numpy\nnumpy.arange(6).reshape(2, 3) * 2.5",
    "pandas": f"{TABLE}print(table[table.n > 1])\ntable",
}


def rehearse(engine: Engine, modules: Collection[str]) -> None:
    cells = [code for module, code in FIRST_USES.items() if module in modules]
    _play(
        engine, cells + [code for module, code in REPEATED.items() if module in modules] * REPEATS
    )


def _play(engine: Engine, cells: list[str]) -> None:
    variables = dict(engine.shell.user_ns)
    link = engine.link
    pairs = [socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(5)]
    requests, _, receipts, *_ = ends = [ours for ours, _ in pairs]
    nowhere = os.open(os.devnull, os.O_WRONLY)
    link.adopt([nowhere] * 3 + [theirs.detach() for _, theirs in pairs])
    receipts.send(b"\xff" * TICKET.size)  # good for every ticket
    engine.open()

    async def play() -> None:
        for code in cells:
            request = link.frame(SHELL, "execute_request", content=pack({"code": code}))
            requests.send(TICKET.pack(0) + request)
            await engine.step()
            discard_waiting(requests)

    with redirect_stdout(OutStream("stdout", link, engine.audience)):  # type: ignore[type-var]
        with redirect_stderr(OutStream("stderr", link, engine.audience)):  # type: ignore[type-var]
            engine.loop.run(play())

    engine.loop.close()
    for end in (*ends, *link.sockets):
        end.close()
    os.close(nowhere)
    link.log = 2
    _forget(engine, variables)


def _forget(engine: Engine, variables: dict[str, object]) -> None:
    shell = engine.shell
    shell.configurables.remove(shell.history_manager)
    shell.init_history()
    shell.reset(new_session=False)
    shell.user_ns.update({**variables, **shell.user_ns})  # a reset removes _ and __doc__
    shell.user_ns_hidden.update(shell.user_ns)
    shell.execution_count = 1
    shell.InteractiveTB.tb = None
    for name in ("last_type", "last_value", "last_traceback", "last_exc"):
        vars(sys).pop(name, None)
    engine.set_parent({})
