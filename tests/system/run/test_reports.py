"""Pages for someone who reads no code, and the forms that notebooks and parameters come in."""

import base64
import json
import os

import pytest
from nbformat.v4 import new_markdown_cell
from support.notebook import code, run, write


def picture(word):
    return b"GIF89a" + word.encode()


def embedded(word):
    return base64.b64encode(picture(word)).decode()


def test_a_page_for_a_reader_has_no_code_and_begins_by_saying_that_the_run_failed(me):
    source = write(
        me,
        new_markdown_cell("# Sales"),
        new_markdown_cell("a draft", metadata={"tags": ["remove-cell"]}),
        code("print('set', 'up')", "remove_cell"),
        code("print('no', 'ise')", "remove-output"),
        code("print('to', 'tal')", "remove-input"),
        "secret_name = 0; 1 / secret_name",
    )
    options = "--no-input", "-o", "page.html", "-o", "copy.ipynb"
    done = run(me, source, *options, status=1)
    assert done.shown == [["set up\n"], ["no ise\n"], ["to tal\n"], ["ZeroDivisionError"]]
    assert (me.work / "copy.ipynb").read_bytes() == done.path.read_bytes()
    page = (me.work / "page.html").read_text().split("<main>")[1]
    assert page.index("cell 4 of 4 failed: ZeroDivisionError") < page.index("Sales")
    assert "to tal" in page
    assert not [word for word in ["draft", "set up", "no ise", "print", "secret_"] if word in page]

    page = run(me, source, "--allow-errors", output="code.html").path.read_text()
    assert "1 of its cells failed" in page
    assert "&#39;ise&#39;" in page and "&#39;tal&#39;" not in page


def test_a_linked_image_is_read_only_from_where_the_jail_could_read_it(user):
    data = user.mkdir(user.folder / "pictures")
    user.write(data / "map.gif", picture("dataset"))
    user.write(user.work / "my logo.gif", picture("beside")).chmod(0o600)
    user.write(user.work / "locked.gif", picture("locked")).chmod(0)
    outside = user.write(user.folder / "outside.gif", picture("outside"))
    os.symlink(outside, user.work / "link.gif")
    links = ["my%20logo.gif", "made.gif", "/data/maps/map.gif", "locked.gif", "link.gif"]
    links += ["../outside.gif", outside]
    source = write(
        user,
        new_markdown_cell(" ".join(f"![]({link})" for link in links)),
        "open('made.gif', 'w').write('GIF89a' + 'made')",
    )
    done = run(user, source, "--dataset", f"maps={data}", output="out.html")
    page = done.path.read_text()
    words = ["beside", "made", "dataset", "locked", "outside"]
    assert [word for word in words if embedded(word) in page] == ["beside", "made", "dataset"]
    assert page.count("[image not included") == 4
    assert "../outside.gif: it is outside the jail" in done.process.stderr


@pytest.mark.parametrize(
    "name, text",
    [
        ("report.py", "# %% tags=['parameters']\nzips = n = 0\n# %%\nzips, n\n"),
        ("report.md", "```python tags=['parameters']\nzips = n = 0\n```\n```python\nzips, n\n```"),
    ],
)
def test_a_text_notebook_runs_with_yaml_parameters_and_gives_strict_json(me, name, text):
    source = me.write(me.work / name, text)
    me.write(me.work / "p.yaml", "zips:\r\n  - 01234\r\n  - 5\r\n".encode("utf-16"))
    done = run(me, source, "--parameters-file", "p.yaml", "-p", "n", "nan")
    assert done.shown[-1] == ["(['01234', 5], nan)"]
    json.loads(done.path.read_text(), parse_constant=pytest.fail)
