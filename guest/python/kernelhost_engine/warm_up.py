"""A template runs cells of its own and then forgets them.

A first use imports modules, fills caches and rewrites bytecode. Done once here, none of that costs
a session time or a private copy of a page.
"""

from __future__ import annotations

import os
import socket
import sys
from contextlib import redirect_stderr, redirect_stdout

from .engine import Engine
from .kernel import pack
from .link import SHELL, TICKET, discard_waiting
from .streams import OutStream

# Python specialises a function's bytecode once it has run this often.
REPEATS = 10

# By the module that each needs: first those that run once, then those that are repeated.
ONCE = {
    "builtins": "def fail():\n    raise ValueError('x')\nfail()",
    "matplotlib.pyplot": """
import io, matplotlib.figure, matplotlib.font_manager
axes = matplotlib.figure.Figure().subplots()
axes.plot([1, 2], label="a"), axes.bar(["a"], [1]), axes.legend(), axes.set_title("a")
axes.figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
matplotlib.font_manager._get_font.cache_clear()
""",
}
REPEATED = {
    "builtins": "import os\nx = {'a': [1, 2.5]}\nprint(x)\ndisplay(x)\nx",
    "sys": "1+1",
    "numpy": "import numpy as np\nnp.random.rand(3).sum(), np.arange(6).reshape(2, 3) * 2.5",
    "pandas": """
import io, pandas as pd
frame = pd.read_csv(io.StringIO("a,b,c\\n1,2.5,x\\n3,4.5,y"))
print(frame.groupby("c").b.mean(), frame[frame.a > 1].shape, frame.a.sum())
display(pd.DataFrame({"a": [1, 2], "b": range(2)}).sum(), frame.describe())
display(frame.head())
pd.DataFrame({"a": [1, 2, 3]}).a.sum()
""",
}
BRIEFLY = {"sys": "1+1", "pandas": "import pandas as pd; pd.DataFrame({'b': [0, 1]}).b.max()"}


def rehearse(engine: Engine) -> None:
    cells = [code for module, code in ONCE.items() if module in sys.modules]
    cells += [code for module, code in REPEATED.items() if module in sys.modules] * REPEATS
    _play(engine, cells)


def limber_up(engine: Engine) -> None:
    """For a fork with time to spare: copies now the pages that a first cell would write to."""
    if "PYTHONSTARTUP" not in os.environ:  # whose hooks would see these cells
        _play(engine, [code for module, code in BRIEFLY.items() if module in sys.modules])


def _play(engine: Engine, cells: list[str]) -> None:
    variables = dict(engine.shell.user_ns)
    link = engine.link
    requests, answers, receipts = pairs = [
        socket.socketpair(type=socket.SOCK_SEQPACKET) for _ in range(3)
    ]
    nowhere = os.open(os.devnull, os.O_WRONLY)
    link.adopt([nowhere] * 3 + [theirs.detach() for _, theirs in pairs])
    receipts[0].send(b"\xff" * TICKET.size)  # good for every ticket
    engine.open()

    async def play() -> None:
        for code in cells:
            request = link.frame(SHELL, "execute_request", content=pack({"code": code}))
            requests[0].send(TICKET.pack(0) + request)
            await engine.step()
            discard_waiting(requests[0])

    with redirect_stdout(OutStream("stdout", link, engine.audience)):  # type: ignore[type-var]
        with redirect_stderr(OutStream("stderr", link, engine.audience)):  # type: ignore[type-var]
            engine.loop.run(play())

    engine.loop.close()
    for end in (requests[0], answers[0], receipts[0], link.requests, link.answers, link.receipts):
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
