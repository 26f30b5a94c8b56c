"""The Python engine's debugger in JupyterLab, in a browser."""

import pytest
from selenium.webdriver import ActionChains
from support.browser import Browser
from support.lab import Lab
from support.notebook import write
from support.peers import options_for

CELLS = ["earlier = 'kept'", "def double(n):\n    twice = n * 2\n    return twice\ndouble(21)"]
GUTTER = ".jp-Cell[data-windowed-list-index='1'] .cm-breakpoint-gutter"
VARIABLES = ".jp-DebuggerVariables-body"


@pytest.mark.timeout(600)
def test_a_breakpoint_stops_a_cell_and_the_pane_shows_its_variables(me):
    assert me.run("install", *options_for(me, "engine")).returncode == 0
    write(me, *CELLS, name="debugged.ipynb", kernel="kernelhost")
    settings = me.mkdir(me.home / ".jupyter/labconfig") / "page_config.json"
    me.write(settings, '{"disabledExtensions": {"@jupyter/nbgrader": true}}')
    with Browser(1400, 1000) as browser:
        lab = Lab(me, browser)
        lab.open("debugged.ipynb")
        lab.start(0)
        lab.wait_until_quiet()  # JupyterLab drops a click while it still asks about the debugger
        browser.wait_for(".jp-DebuggerBugButton[aria-disabled='false']").click()
        browser.until(lambda: "earlier" in browser.text_of(VARIABLES))

        gutter = browser.wait_for(GUTTER)
        line = browser.all(".jp-Cell[data-windowed-list-index='1'] .cm-line")[2]
        across = (
            gutter.rect["x"] + gutter.rect["width"] / 2 - line.rect["x"] - line.rect["width"] / 2
        )
        ActionChains(browser).move_to_element_with_offset(line, across, 0).click().perform()
        browser.wait_for(".jp-DebuggerBreakpoint")

        lab.start(1)
        browser.until(lambda: "twice" in browser.text_of(VARIABLES))
        assert "42" in browser.text_of(VARIABLES)
        assert "double" in browser.text_of(".jp-DebuggerCallstack-body")
        lab.command("debugger:continue")
        lab.wait_for_text(1, "42")
