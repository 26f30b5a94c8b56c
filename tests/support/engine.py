"""Cells for trying the Python engine, on Debian's Python and on conda-forge's."""

import re
import textwrap
from dataclasses import dataclass

from support.kernel import WAIT


def run(kernel, code, **extras):
    """Runs a cell with `extras` as its metadata.kernelhost."""
    content = {"code": textwrap.dedent(code).strip(), "silent": False, "stop_on_error": False}
    return kernel.finish(kernel.send("execute_request", content, metadata={"kernelhost": extras}))


def value(kernel, code, **extras):
    return run(kernel, code, **extras).value


def plain(traceback):
    return re.sub(r"\x1b\[[0-9;]*m", "", "\n".join(traceback))


# Comparing with ipykernel

INCIDENTAL = re.compile(r"\b[0-9a-f]{32}\b|0x[0-9a-f]{6,}|[/\w]*/ipykernel_\d+|[0-9a-f-]{36}")


def _steady(item):
    """Without the ids and addresses that differ from run to run."""
    if isinstance(item, dict):
        return {_steady(key): _steady(member) for key, member in item.items()}
    if isinstance(item, list):
        return [_steady(member) for member in item]
    return INCIDENTAL.sub("ID", item) if isinstance(item, str) else item


def transcript(cell):
    """All that a front end would act on, with adjacent text joined."""
    seen = []
    for message in cell.messages:
        kind, content = message["msg_type"], dict(message["content"])
        if kind == "stream" and seen[-1][0] == kind and seen[-1][1]["name"] == content["name"]:
            seen[-1][1]["text"] += content["text"]
        else:
            seen.append([kind, content, [bytes(buffer).hex() for buffer in message["buffers"]]])
    reply = {key: item for key, item in cell.reply["content"].items() if key != "engine_info"}
    return _steady([seen, reply])


def kinds(cell):
    """For libraries whose text varies: the types of message and of MIME data, in order."""
    return cell.status, list(
        dict.fromkeys((m["msg_type"], *sorted(m["content"].get("data", ()))) for m in cell.messages)
    )


def answer_prompt(kernel, code, answer):
    request = kernel.submit(code, allow_stdin=True)
    prompt = kernel.client.get_stdin_msg(timeout=WAIT)["content"]
    kernel.client.input(answer)
    return prompt, transcript(kernel.finish(request))


SAME_AS_IPYKERNEL = {
    "a value": "6 * 7",
    "no value": "x = 1",
    "plain values": "display(True, b'a', 1j, {1: [2.5]}, {3}, 'a', ()); list(range(40))",
    "a formatter for a plain type": """
html = get_ipython().display_formatter.formatters['text/html']
html.for_type(int, '<i>{}</i>'.format); display(True, 2.5); html.pop(int)
html.for_type_by_name('builtins', 'str', '<b>{}</b>'.format); display('a'); html.pop(str);
""",
    "precision": "%precision 2\n1 / 3",
    "a call's escape": "x = 1\n,print a b",
    "a magic without its sign": "who_ls int",
    "pasted prompts": "  >>> 1 + \\\n  ... 2",
    "an unclosed bracket": "f(1,\n2",
    "a semicolon": "x;",
    "an empty cell": "  ",
    "earlier values": "_, In[-1], len(Out)",
    "both streams": """
import sys
for n in range(3):
    print('out', n, flush=True)
    print('err', n, file=sys.stderr, flush=True)
""",
    "text beyond ASCII": "print('é销量🙂' * 30000, end='\\r\\x00')",
    "what the streams are": "sys.stdout.isatty(), sys.stdout.encoding, sys.stdout.write('')",
    "writing bytes": "try: sys.stdout.write(b'x')\nexcept TypeError as e: print(e)",
    "an error": "def fail(n):\n    return 1 / n\nfail(0)",
    "a chained error": "try: fail(0)\nexcept Exception as e: raise KeyError('k') from e",
    "a syntax error": "def (:",
    "an indentation error": "if 1:\n    a = 1\n  b = 2",
    "a warning": "import warnings; warnings.warn('careful')",
    "an unknown magic": "%no_such_magic",
    "rich display": """
from IPython.display import HTML, JSON, Image, Markdown, clear_output, display
print('before')
display(HTML('<b>a</b>'), Markdown('*b*'), JSON({'c': [1]}), Image(b'\\x89PNG\\r\\n\\x1a\\n'))
print('after')
""",
    "a large display": "HTML('x y' * 300000)",
    "display updates": "handle = display('a', display_id='d'); handle.update('b')",
    "clearing": "print('a'); clear_output(wait=True); print('b')",
    "dates and NaN in a bundle": """
import datetime
display({'application/json': {'on': datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc)}},
        raw=True)
""",
    "help": "fail?",
    "next input": "get_ipython().set_next_input('next')",
    "a shell command": "!echo one; echo two",
    "captured shell output": "lines = !echo one\nlines",
    "a script magic": "%%sh\necho from sh",
    "captured output": "%%capture caught\nprint('a'); display('b')",
    "what was captured": "caught.stdout, len(caught.outputs)",
    "a module beside the notebook": "%%writefile beside.py\nANSWER = 42",
    "importing it": "import beside; beside.ANSWER",
    "running it": "%run beside.py\nANSWER",
    "variables": "%who_ls function",
    "history": "%history -n 1-2",
    "await": "import asyncio\nawait asyncio.sleep(0, 'woke')",
    "a task": "gate = asyncio.Event(); task = asyncio.ensure_future(gate.wait())",
    "the task, a cell later": "gate.set(); await task",
    "a running loop": "asyncio.get_running_loop().is_running()",
    "a thread": """
import threading
thread = threading.Thread(target=print, args=('from a thread',)); thread.start(); thread.join()
""",
    "a process pool": """
import multiprocessing
def square(n): return n * n
with multiprocessing.get_context('fork').Pool(2) as pool: squares = pool.map(square, range(4))
squares
""",
    "the shell's class": "type(get_ipython()).__module__, type(get_ipython()).__name__, __name__",
    "a comm with a buffer": """
from ipykernel.comm import Comm
with warnings.catch_warnings():
    warnings.simplefilter('ignore')
    channel = Comm('target', {'a': 1}, buffers=[b'\\xff\\x00'])
channel.send({'b': 2}, buffers=[memoryview(b'abc')]); channel.close()
""",
    "a data frame": "import pandas as pd; pd.DataFrame({'a': [1, None]})",
    "a chart": "import matplotlib.pyplot as plt; plt.figure(figsize=(2, 1)); plt.plot([1, 3]);",
    "the inline magic": "%matplotlib inline\nplt.figure(figsize=(2, 1)); plt.bar(['a'], [1]);",
}

REQUESTS = {
    "completion": ("complete_request", {"code": "import os; os.pathse", "cursor_pos": 20}),
    "inspection": ("inspect_request", {"code": "len", "cursor_pos": 3, "detail_level": 0}),
    "an unfinished block": ("is_complete_request", {"code": "for x in y:"}),
    "open comms": ("comm_info_request", {"target_name": "none"}),
    "history": (
        "history_request",
        {"hist_access_type": "range", "start": 1, "stop": 3, "output": False, "raw": True},
    ),
}


def first_difference(ours, theirs):
    """Runs one notebook on both kernels. Describes the first step where they differ, if any."""
    for what, one, other in _steps(ours, theirs):
        if one != other:
            return f"{what}:\n  ours {str(one)[:3000]}\ntheirs {str(other)[:3000]}"
    return None


def _steps(ours, theirs):
    for what, code in SAME_AS_IPYKERNEL.items():
        requests = [kernel.submit(code, stop_on_error=False) for kernel in (ours, theirs)]
        yield what, transcript(ours.finish(requests[0])), transcript(theirs.finish(requests[1]))

    def both(what, step):
        return what, step(ours), step(theirs)

    for what, request in REQUESTS.items():
        yield both(what, lambda kernel, request=request: kernel.ask(*request))
    quietly = {"silent": True, "user_expressions": {"good": "x + 1"}}
    yield both("a silent cell", lambda kernel: transcript(kernel.run("", **quietly)))
    yield both("input", lambda kernel: answer_prompt(kernel, "input('name? ')", "Ann"))
    secret = "import getpass; len(getpass.getpass('key: '))"
    yield both("getpass", lambda kernel: answer_prompt(kernel, secret, "hush"))
    yield both("no stdin", lambda kernel: kernel.run("input()", allow_stdin=False).error["ename"])
    yield both("sys.exit", lambda kernel: kernel.run("sys.exit(3)").error["evalue"])


# Checkpoints


@dataclass
class Scenario:
    """`use` must give `result` after a checkpoint that follows `setup`, and after each rollback.

    With `refusal`, the checkpoint must be refused in those words, and allowed after `cleanup`.
    """

    setup: str
    use: str
    result: str
    refusal: str = ""
    cleanup: str = ""


def play(kernel, scenario):
    assert run(kernel, scenario.setup).status == "ok"
    saved = run(kernel, "%checkpoint scenario")
    if scenario.refusal:
        assert saved.status == "error"
        assert re.search(scenario.refusal, saved.error["evalue"]), saved.error
        assert value(kernel, scenario.use) == scenario.result
        if scenario.cleanup:
            value(kernel, scenario.cleanup)
            value(kernel, "%checkpoint scenario")
        return
    assert saved.status == "ok", saved.error
    for _ in range(2):
        assert value(kernel, scenario.use) == scenario.result
        value(kernel, "%rollback scenario")
    assert value(kernel, scenario.use) == scenario.result


# Values as JSON

VALUES = {
    "x = 1": None,
    "2**70, 1.5, float('nan'), 'é', None, True": [2**70, 1.5, None, "é", None, True],
    "{1: {2}, None: range(2), 'd': decimal.Decimal('0.5')}": {"1": [2], "null": [0, 1], "d": 0.5},
    "datetime.date(2024, 2, 29), pd.Timestamp('2024-01-01', tz='UTC'), pd.NaT, pd.NA": [
        "2024-02-29",
        "2024-01-01T00:00:00+00:00",
        None,
        None,
    ],
    "np.array([[1, np.inf]]), np.int8(3), np.array(True), np.str_('a')": [
        [[1, None]],
        3,
        True,
        "a",
    ],
    "np.array(['2024-01-01', 'NaT'], 'datetime64[D]')": ["2024-01-01", None],
    "frame[frame.n > 1]": [{"k": "b", "n": 2**60 + 1, "x": None}],
    "frame.groupby('k').x.count().to_frame()": [{"k": "a", "x": 1}, {"k": "b", "x": 0}],
    "frame.k, frame.k.value_counts(), frame.columns": [
        ["a", "b"],
        {"a": 1, "b": 1},
        ["k", "n", "x"],
    ],
}
NOT_JSON = {
    "{'a': [1, object()]}": "value.a[1] is of type object",
    "frame[['k', 'k']]": 'the key "k" twice',
    "{(1, 2): 3}": "has the key (1, 2)",
    "loop = []; loop.append(loop); loop": "holds itself",
    "range(10**12)": "more than 900 KiB",
}


def check_values(kernel):
    value(
        kernel,
        """
        import datetime, decimal, numpy as np, pandas as pd
        frame = pd.DataFrame({'k': ['a', 'b'], 'n': [1, 2**60 + 1], 'x': [0.5, None]})
        """,
    )
    for code, expected in VALUES.items():
        assert run(kernel, code, value=True).reply["content"]["value"] == expected, code
    for code, words in NOT_JSON.items():
        error = run(kernel, code, value=True).error
        assert (error["ename"], words in error["evalue"]) == ("UnexpectedValue", True), error
    assert "value" not in run(kernel, "1").reply["content"]
