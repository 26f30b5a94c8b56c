"""`kernelhost run`: cells, parameters, failures and the files it leaves."""

import json
import os
import pty
import signal
import subprocess
from pathlib import Path

import pytest
from nbformat.v4 import new_markdown_cell, new_output
from support.jailed import refusing
from support.notebook import code, read, run, shown, write
from support.user import CHECKOUT, wait_until

STALE = {"outputs": [new_output("stream", name="stdout", text="stale")], "execution_count": 9}
WAITS = "import time; print('begun', flush=True); open('waiting', 'w').close(); time.sleep(100)"


def test_a_notebook_runs_in_its_own_folder_and_the_input_is_left_alone(user):
    user.mkdir(user.work / "study")
    user.write(user.work / "study/beside.txt", "found")
    source = write(
        user,
        "print(open('beside.txt').read()); open('made.txt', 'w').close()",
        new_markdown_cell("prose"),
        code("1 / 0", "skip-execution", **STALE),
        code("1 / 0", "raises-exception"),
        code("6 * 7", **STALE),
        name="study/in.ipynb",
    )
    before = source.read_bytes()
    process = user.run("run", "study/in.ipynb")
    assert process.returncode == 0, process.stderr
    assert "wrote study/in.out.ipynb" in process.stderr
    assert source.read_bytes() == before
    files = {path.name: path.stat().st_uid for path in source.parent.iterdir()}
    assert files == dict.fromkeys(["beside.txt", "in.ipynb", "in.out.ipynb", "made.txt"], user.uid)

    result = read(user.work / "study/in.out.ipynb")
    cells = [cell for cell in result.cells if cell.cell_type == "code"]
    assert [shown(cell) for cell in cells] == [
        ["found\n"],
        ["stale"],
        ["ZeroDivisionError"],
        ["42"],
    ]
    assert [cell.execution_count for cell in cells] == [1, 9, 2, 3]
    assert "shell.execute_reply" in cells[0].metadata.execution
    assert result.metadata.language_info.name == "python"


def test_displays_are_updated_and_cleared_as_a_front_end_would(me):
    source = write(
        me,
        "from IPython.display import *; bar = display(1, display_id=True)",
        "print('gone'); clear_output(); print('a', flush=True); print('b'); bar.update(2)",
        "print('gone'); clear_output(wait=True); print('last'); clear_output(wait=True)",
    )
    assert run(me, source).shown == [["2"], ["a\nb\n"], ["last\n"]]


def test_the_first_error_stops_the_run_and_what_ran_is_kept(me):
    source = write(me, "'first'", "raise KeyError('why' + '\\x07')", code("'never'", **STALE))
    failed = run(me, source, status=1)
    assert failed.shown == [["'first'"], ["KeyError"], []]
    assert "Traceback" in failed.process.stderr
    assert "cell 2 of 3 failed: KeyError: 'why" in failed.process.stderr
    assert "\033" not in failed.process.stderr
    assert run(me, source, "--allow-errors").shown[2] == ["'never'"]


def test_a_clean_exit_ends_the_run_well(me):
    assert run(me, write(me, "raise SystemExit(0)", "'never'")).shown[1] == []


def test_a_dead_kernel_ends_the_run_even_with_errors_allowed(me):
    source = write(me, "'first'", "import os; os.kill(os.getpid(), 9)", "'never'")
    failed = run(me, source, "--allow-errors", status=1)
    assert failed.shown == [["'first'"], ["KernelDied"], []]
    assert "KernelDied" in failed.process.stderr


def test_a_cell_that_passes_its_time_limit_is_named(me):
    failed = run(me, write(me, "import time; time.sleep(100)"), "--timeout", "1s", status=1)
    assert failed.shown == [["TimeLimitExceeded"]]
    assert "--timeout" in failed.process.stderr


def test_heavy_printing_loses_nothing(me):
    source = write(me, "for n in range(20000): print(n, flush=True)")
    assert run(me, source).shown == [["".join(f"{n}\n" for n in range(20000))]]


def test_parameters_override_the_defaults_and_a_mistyped_name_is_noticed(me):
    me.write(me.work / "values.json", '\ufeff{"a": 0, "b": [1.5, {"c": null}]}')
    source = write(me, code("a = b = text = 1", "parameters"), "a, b, text")
    options = "--parameters-file", "values.json", "-p", "a", "-2", "-r", "text", "007"
    done = run(me, source, *options, "-p", "txet", "x")
    assert done.shown[2] == ["(-2, [1.5, {'c': None}], '007')"]
    assert done.notebook.metadata.papermill.parameters.a == -2
    assert done.process.stderr.count("does not set") == 1
    assert '"txet"' in done.process.stderr


def _start_waiting(user, *cells):
    source = write(user, "'first'", *cells, "'never'")
    process = user.start(
        "run", source, "-o", "out.ipynb", stderr=subprocess.PIPE, text=True, start_new_session=True
    )
    wait_until(lambda: (user.work / "waiting").exists() or process.poll() is not None)
    return process


def test_ctrl_c_keeps_the_partial_notebook(user):
    process = _start_waiting(user, WAITS)
    os.killpg(process.pid, signal.SIGINT)
    assert "interrupted in cell 2 of 3" in process.communicate(timeout=60)[1]
    assert process.returncode == 1
    cells = read(user.work / "out.ipynb").cells
    assert [shown(cell) for cell in cells] == [["'first'"], ["begun\n", "KeyboardInterrupt"], []]


def test_a_cell_that_ignores_interrupts_cannot_hold_up_a_stop(me):
    process = _start_waiting(me, f"import signal; signal.signal(2, signal.SIG_IGN); {WAITS}")
    process.terminate()
    assert process.wait(60) == 1
    assert shown(read(me.work / "out.ipynb").cells[1]) == ["begun\n", "KeyboardInterrupt"]


def test_a_run_that_is_killed_leaves_the_old_result_whole(me):
    me.write(me.work / "out.ipynb", "old")
    process = _start_waiting(me, WAITS)
    process.kill()
    process.communicate(timeout=60)  # every process of the run holds its standard error
    assert (me.work / "out.ipynb").read_text() == "old"
    assert sorted(os.listdir(me.work)) == ["in.ipynb", "out.ipynb", "waiting"]


@pytest.mark.skipif(os.geteuid() != 0, reason="the tests are not running as root")
def test_the_process_that_reads_from_the_session_is_not_root(me):
    parent = _start_waiting(me, WAITS).pid
    worker = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()[-1]
    held = [os.readlink(fd) for fd in Path(f"/proc/{worker}/fd").iterdir()]
    assert any("memfd:answer" in name for name in held)
    assert not any(str(me.work) in name for name in held)
    assert "\nUid:\t0\t" not in Path(f"/proc/{worker}/status").read_text()


def test_a_cell_cannot_steer_the_result_onto_another_file(me):
    canary = me.write(me.mkdir(me.folder / "elsewhere") / "out.ipynb", "untouched")
    me.mkdir(me.work / "results")
    swap = f"""import os
os.symlink({str(canary)!r}, 'results/out.ipynb')
os.rename('results', 'moved')
os.symlink({str(canary.parent)!r}, 'results')"""
    done = run(me, write(me, swap), output="results/out.ipynb")
    assert done.path.resolve() == canary
    assert canary.read_text() == "untouched"
    assert read(me.work / "moved/out.ipynb").cells[0].execution_count == 1


def test_running_in_place_keeps_the_mode_and_every_untouched_byte(me):
    source = write(me, new_markdown_cell("caf\u00e9\nsecond"))
    odd = '"odd": [\n   1.50,\n   NaN,\n   123456789012345678901234567890\n  ],\n  "kernelspec"'
    me.write(source, source.read_text().replace('"kernelspec"', odd)).chmod(0o660)
    before = source.read_text().splitlines()
    run(me, source, output=source.name)
    after = iter(line.rstrip(",") for line in source.read_text().splitlines())
    assert all(line.rstrip(",") in after for line in before)
    assert "language_info" in source.read_text()
    assert source.stat().st_mode & 0o777 == 0o660


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_without_cell_ids_runs_from_a_pipe(me, encoding):
    document = json.loads(write(me, "'\u00e9\U0001f600'").read_text())
    del document["cells"][0]["id"]
    text = json.dumps(document, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    process = me.run("run", "-", "--quiet", input=text.encode(encoding), text=False)
    assert (process.returncode, process.stderr) == (0, b"")
    result = read(me.write(me.work / "out.ipynb", process.stdout))
    assert shown(result.cells[0]) == ["'\u00e9\U0001f600'"]


@pytest.mark.parametrize(
    "arguments, message",
    [
        (["absent.ipynb"], "absent.ipynb: No such file"),
        (["cut.ipynb"], "the text ends early at line 4"),
        (["deep.ipynb"], "nested more than 256 levels deep at line 1"),
        (["huge.ipynb"], "larger than the limit of 1 GiB"),
        (["r.ipynb"], "no-such-kernel"),
        (["path.ipynb"], "choose one with --kernel"),
        (["in.ipynb", "-o", "absent/out.ipynb"], "cannot write absent/out.ipynb"),
        (["in.ipynb", "-o", "."], "directory"),
        (["in.ipynb", "-o", "out.pdf"], "must end in .ipynb or .html"),
        (["in.ipynb", "-p", "a=1", "b=2"], "-p NAME VALUE"),
        (["in.ipynb", "--no-input"], "add -o NAME.html"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(me, arguments, message):
    text = write(me, "open('ran', 'w')").read_text()
    write(me, "1", name="r.ipynb", kernel="no-such-kernel", language="R")
    write(me, "1", name="path.ipynb", kernel="./spec", language="R")
    me.write(me.work / "cut.ipynb", text[:30])
    me.write(me.work / "deep.ipynb", "[" * 100000)
    os.truncate(me.write(me.work / "huge.ipynb", ""), 2**30 + 1)
    before = sorted(os.listdir(me.work))
    process = me.run("run", *arguments)
    assert process.returncode == 2
    assert message in process.stderr
    assert sorted(os.listdir(me.work)) == before


def test_a_machine_that_cannot_build_the_jail_runs_no_cell_and_gives_status_3(user):
    source = write(user, "open('ran', 'w').close()")
    argv = [*refusing("pivot_root"), user.program, "run", source]
    process = user.spawn(argv, stderr=subprocess.PIPE, text=True)
    assert "Function not implemented" in process.communicate()[1]
    assert process.returncode == 3
    assert list(user.work.iterdir()) == [source]


def test_a_notebook_saved_under_our_kernelspec_gets_its_options_and_flags_win(me):
    data = me.write(me.folder / "sales.txt", "sold")
    options = "--dataset", f"sales={data}", "--env", "A=spec", "--env", "B=spec"
    assert me.run("install", "--name", "sales", *options).returncode == 0
    cell = "import os; open('/data/sales').read(), os.environ['A'], os.environ['B']"
    done = run(me, write(me, cell, kernel="sales"), "--env", "B=flag")
    assert done.shown == [["('sold', 'spec', 'flag')"]]


def test_a_terminal_shows_progress_and_no_control_code_of_the_cell(me):
    controller, terminal = pty.openpty()
    cell = "print('\\033]0;title\\a\\033[31mred\\x05'); import os, time\n"
    cell += "while not os.path.exists('seen'): time.sleep(.01)"
    process = me.start("run", write(me, cell), "--log-output", stderr=terminal)
    os.close(terminal)
    with open(controller, "rb", buffering=0) as screen:
        seen = b""
        while b"1/1" not in seen:
            seen += screen.read(4096)
        me.write(me.work / "seen", "")
        while b"wrote" not in seen:
            seen += screen.read(4096)
        assert process.wait(60) == 0
    assert b"red\\x05" in seen
    assert b"\033" not in seen.replace(b"\r\033[K", b"")


def test_the_example_gives_one_page_with_a_table_and_a_chart(me):
    examples = CHECKOUT / "notebooks/examples"
    source = me.write(me.work / "bikes.ipynb", (examples / "bikes.ipynb").read_bytes())
    page = run(
        me, source, "--dataset", f"bikes={examples}/bikes", output="out.html"
    ).path.read_text()
    assert "<th>Harbour</th>" in page
    assert '<img src="data:image/png;base64,' in page
    assert "Read-only file system" in page
    assert "output stderr" not in page
