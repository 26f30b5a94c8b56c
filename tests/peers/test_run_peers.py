"""`kernelhost run` beside nbclient and papermill, and its pages in a browser."""

import ast
import sys

import nbclient
import nbformat
import papermill.cli
from jupyter_client.channels import AsyncZMQSocketChannel
from nbformat.v4 import new_markdown_cell
from support.browser import Browser
from support.notebook import code, run, write
from support.peers import PATH

WIDGET_STATE = "application/vnd.jupyter.widget-state+json"
CELLS = [
    "from IPython.display import *; import ipywidgets as w, sys",
    "a = display('a', display_id='a'); display('twin', display_id='a'); 7",
    "print('gone'); b = display('b', display_id='b'); clear_output(); print('kept')",
    "a.update(HTML('<i>late</i>'), metadata={'m': 1}); b.update(0)",
    "update_display(0, display_id='unknown')",
    "print('gone'); clear_output(wait=True); display(JSON({'k': [1.5]})); clear_output(wait=True)",
    "print('no pending clear here', file=sys.stderr)",
    code("1 / 0", "raises-exception"),
    code("1 / 0", "skip-execution"),
    "  ",
    "slider = w.IntSlider(); display(slider); slider.value = 3; w.Image(value=b'\\x89PNG\\xff');",
    "out = w.Output()\nwith out:\n    print('gone'); clear_output(); display('in')\nprint('out')",
]
RICH = [
    "import pandas; pandas.DataFrame([1]).style.map(lambda _: 'background-color: #010203')",
    "from tqdm.notebook import tqdm; list(tqdm(range(3)));",
    "import plotly.graph_objects as go; go.Figure(layout={'title': 'a </script> title'})",
]


def comparable(notebook):
    """Outputs and widgets, with the random model ids replaced by their order."""
    models = notebook.metadata.widgets[WIDGET_STATE]["state"]
    for cell in notebook.cells:
        for output in cell.outputs:
            output.pop("traceback", None)
    text = repr([[(c.execution_count, c.outputs) for c in notebook.cells], list(models.values())])
    for number, model in enumerate(models):
        text = text.replace(model, f"model{number}")
    return ast.literal_eval(text)


def keep_nbclient_awake(monkeypatch):
    """nbclient's Output widget sends on the socket that awaits the reply, which can swallow
    ZeroMQ's one signal of that reply. A wait without a timeout would then never end."""
    get_msg = AsyncZMQSocketChannel.get_msg

    async def polling(channel, timeout=None):
        while timeout is None and not await channel.socket.poll(50):
            pass
        return await get_msg(channel, timeout)

    monkeypatch.setattr(AsyncZMQSocketChannel, "get_msg", polling)


def test_outputs_and_widget_state_equal_those_of_nbclient(me, monkeypatch):
    keep_nbclient_awake(monkeypatch)
    source = write(me, *CELLS)
    ours = run(me, source, "--python", sys.executable).notebook
    theirs = nbclient.NotebookClient(nbformat.read(source, 4), coalesce_streams=True).execute()
    assert comparable(ours) == comparable(theirs)
    assert ours.cells[0].metadata.execution.keys() == theirs.cells[0].metadata.execution.keys()
    assert len(ours.metadata.widgets[WIDGET_STATE]["state"]) == 7


def test_parameters_get_the_values_and_the_place_that_papermill_gives_them(me):
    typed = [
        "True",
        "None",
        "007",
        "-1_000",
        "1e3",
        ".5",
        "inf",
        "0x10",
        'say "\\n"\n',
        "\u00e9",
        "",
    ]
    pairs = {f"p{number}": value for number, value in enumerate(typed)}
    source = write(me, "0", code("p0 = 0", "parameters"), code("1", "injected-parameters"), "2")
    values = {name: papermill.cli._resolve_type(value) for name, value in pairs.items()}
    theirs = papermill.execute_notebook(source, None, values, prepare_only=True)
    ours = run(me, source, *[word for pair in pairs.items() for word in ("-p", *pair)]).notebook

    def assigned(notebook):
        assert [c.metadata.get("tags") or [] for c in notebook.cells] == [
            [],
            ["parameters"],
            ["injected-parameters"],
            [],
        ]
        exec(notebook.cells[2].source, {}, variables := {})
        return repr(variables)

    assert assigned(ours) == assigned(theirs) == repr(values)


def test_an_r_notebook_runs_on_its_own_kernel_with_parameters(me):
    source = write(me, code("n <- 1", "parameters"), "cat(n * 2, ok)", kernel="ir", language="R")
    env = PATH | {"JUPYTER_PATH": f"{sys.prefix}/share/jupyter"}
    assert run(me, source, "-p", "n", "21", "-p", "ok", "True", env=env).shown[2] == ["42 TRUE"]


def test_a_page_runs_the_scripts_of_a_notebook_only_if_they_are_allowed(me):
    def mark(name):
        return f"(window.ran ??= []).push('{name}')"

    bundles = [
        {"text/html": f"<p>visible<script>{mark('script')}</script>"},
        {"text/html": f'<img src="data:," onerror="{mark("handler")}">'},
        {"application/javascript": mark("javascript")},
    ]
    prose = new_markdown_cell(f"$x^2$ <script>{mark('markdown')}</script>")
    source = write(me, prose, f"display(*{bundles!r}, raw=True)", *RICH)
    python = "--python", sys.executable
    open_page = run(me, source, *python, "--allow-scripts", output="open.html").path
    closed = run(me, source, *python, "--no-input", output="closed.html")
    assert "add --allow-scripts" in closed.process.stderr
    with Browser() as browser:
        browser.get(open_page.as_uri())
        ran = browser.execute_script("return window.ran")
        assert sorted(ran) == ["handler", "javascript", "markdown", "script"]
        assert browser.wait_for(".chart .gtitle").text == "a </script> title"
        browser.get(closed.path.as_uri())
        assert browser.execute_script("return window.ran") is None
        assert "visible" in browser.text_of(".output")
        assert browser.all("math msup") and not browser.all("script, [onerror]")
        assert browser.all("td")[0].value_of_css_property("background-color") == "rgba(1, 2, 3, 1)"
        assert browser.all("progress")[0].get_attribute("value") == "3"
        assert "3/3" in browser.text_of(".widget")
