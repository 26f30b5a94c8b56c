"""The Python engine as a notebook's kernel, on Debian's Python."""

import pytest
from support.debugging import check_debugger
from support.engine import (
    check_values,
    first_difference,
    plain,
    run,
    value,
)
from support.kernel import WAIT, Kernel
from support.user import PYTHON


@pytest.fixture(scope="module")
def kernel(module_user):
    data = module_user.write(module_user.folder / "sales.csv", "a\n1\n")
    options = ("--python", PYTHON, "--memory", "1G", "--dataset", f"sales={data}")
    return Kernel(module_user, *options)


def test_a_notebook_gets_the_same_messages_as_from_ipykernel(me):
    elsewhere = me.mkdir(me.folder / "elsewhere")
    theirs = Kernel(me, argv=[PYTHON, "-m", "ipykernel_launcher"], cwd=elsewhere)
    ours = Kernel(me, "--python", PYTHON)
    difference = first_difference(ours, theirs)
    assert not difference, difference


def test_the_debugger_starts_when_asked_and_stops_at_a_breakpoint(user):
    check_debugger(Kernel(user, "--python", PYTHON))


def test_a_value_comes_as_strict_json_or_the_cell_says_why_not(kernel):
    check_values(kernel)


def test_code_may_open_and_close_the_descriptor_of_standard_output(kernel):
    write = "import sys\nwith open(sys.stdout.fileno(), 'w') as out: out.write('a')\nprint('b')"
    assert [run(kernel, write).stdout for _ in range(2)] == ["ab\n"] * 2


def test_a_shell_pip_with_nowhere_to_install_from_names_the_options(kernel):
    assert "--wheels DIR" in run(kernel, "!python3 -m pip install nothing-of-the-kind").stderr
    assert run(kernel, "!false").stderr == ""


def test_it_advertises_no_subshells_and_says_where_to_get_them(kernel):
    assert kernel.info["language_info"]["name"] == "python"
    assert kernel.info["supported_features"] == ["debugger"]
    reply = kernel.ask("create_subshell_request", channel="control")
    assert reply["status"] == "error"
    assert "--kernel python3" in reply["evalue"]


def test_output_from_python_c_threads_and_children_stays_in_order(kernel):
    cell = run(
        kernel,
        """
        import ctypes, os, threading
        for n in range(20):
            print('python', n)
            ctypes.CDLL(None).printf(b'c %d\\n', n)
            display(n)
            os.system(f'echo child {n}')
            thread = threading.Thread(target=print, args=('thread', n))
            thread.start(); thread.join()
            if os.fork() == 0:
                print('fork', n); os._exit(0)
            os.wait()
        """,
    )
    text = "".join(
        m["content"].get("text") or f"display {m['content']['data']['text/plain']}\n"
        for m in cell.outputs
    )
    sources = ("python", "c", "display", "child", "thread", "fork")
    assert text.splitlines() == [f"{source} {n}" for n in range(20) for source in sources]


def test_ten_thousand_flushed_lines_all_arrive(kernel):
    cell = run(kernel, "for n in range(10000): print(n, flush=True)")
    assert cell.stdout.split() == [str(n) for n in range(10000)]


def test_a_large_write_that_holds_the_interpreter_lock_arrives(kernel):
    cell = run(kernel, "import ctypes; ctypes.PyDLL(None).write(1, b'x' * 10 * 2**20, 10 * 2**20);")
    assert len(cell.stdout) == 10 * 2**20


def test_a_forked_child_can_display_and_does_not_become_a_second_kernel(kernel):
    cell = run(kernel, "import os\nif os.fork(): os.wait()\nelse: display('from the child')")
    assert cell.of_type("display_data")[0]["data"]["text/plain"] == "'from the child'"
    assert len({value(kernel, "os.getpid()") for _ in range(5)}) == 1


def test_a_task_runs_between_cells_and_prints_under_the_cell_that_made_it(kernel, module_user):
    first = kernel.submit(
        "import asyncio, os\n"
        "async def watch():\n"
        "    while not os.path.exists('go'): await asyncio.sleep(0.01)\n"
        "    print('seen')\n"
        "task = asyncio.ensure_future(watch())"
    )
    kernel.finish(first)
    value(kernel, "1")
    module_user.write(module_user.work / "go", "")
    kernel.wait_for_output(first, "seen")


def test_a_cell_can_await_a_message_from_a_widget(kernel):
    request = kernel.submit(
        "import asyncio\n"
        "from ipykernel.comm import Comm\n"
        "heard = asyncio.Future()\n"
        "Comm('t', comm_id='c1').on_msg(lambda m: heard.set_result(bytes(m['buffers'][0])))\n"
        "len(await heard)"
    )
    kernel.wait_for(request, lambda message: message["msg_type"] == "comm_open")
    kernel.send("comm_msg", {"comm_id": "c1", "data": {}}, buffers=[b"\xff" * 200_000])
    assert kernel.finish(request).value == "200000"


def test_cancelling_every_task_leaves_the_kernel_working(kernel):
    value(kernel, "import asyncio\nfor task in asyncio.all_tasks(): task.cancel()")
    assert value(kernel, "await asyncio.sleep(0, 5)") == "5"


@pytest.mark.parametrize(
    "waiting",
    [
        "import time; time.sleep(100)",
        "for _ in range(10**7): print('z' * 999)",
        "import asyncio; await asyncio.sleep(100)",
        "import subprocess; subprocess.run(['sleep', '100'])",
        "input()",
    ],
)
def test_an_interrupt_ends_the_cell_and_shows_only_the_users_frames(kernel, waiting):
    request = kernel.submit(f"kept = 1; print('begun')\n{waiting}", allow_stdin=True)
    kernel.wait_for_output(request, "begun")
    kernel.interrupt()
    cell = kernel.finish(request)
    assert cell.error["ename"] in ("KeyboardInterrupt", "CancelledError")
    assert "kernelhost" not in plain(cell.error["traceback"])
    assert value(kernel, "kept") == "1"


# SIGINT arrives in sigsuspend, and no bytecode, which would act on it, runs before the sleep.
SLEEPS_AFTER_SIGINT = """
import ctypes, functools, operator, signal, time
slept, unblocked = [], bytes(128)
steps = [(ctypes.CDLL(None).sigsuspend, unblocked), (time.sleep, {seconds}), (slept.append, 1)]
try:
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    print('begun')
    list(map(operator.call, [functools.partial(*step) for step in steps]))
finally:
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
"""


def test_an_interrupt_just_before_a_blocking_call_is_not_slept_through(kernel):
    def sleeps_through(seconds):
        request = kernel.submit(SLEEPS_AFTER_SIGINT.format(seconds=seconds), stop_on_error=False)
        kernel.wait_for_output(request, "begun")
        kernel.interrupt()
        assert kernel.finish(request).error["ename"] == "KeyboardInterrupt"
        return value(kernel, "slept") == "[1]"

    value(kernel, "import signal; guard = signal.signal(signal.SIGURG, signal.SIG_IGN)")
    assert sleeps_through(0.5)
    value(kernel, "signal.signal(signal.SIGURG, guard)")
    assert not sleeps_through(20)


SLOW_CALLBACK = """
def slow_once():
    get_ipython().events.unregister("pre_execute", slow_once)
    print("begun", flush=True)
    __import__("time").sleep(20)
get_ipython().events.register("pre_execute", slow_once)
"""


def test_an_interrupt_in_a_callback_before_the_cell_ends_the_cell_too(kernel):
    run(kernel, SLOW_CALLBACK)
    request = kernel.submit("ran_in_spite_of_it = 1")
    kernel.wait_for_output(request, "begun")
    kernel.interrupt()
    assert kernel.finish(request).status == "error"
    assert value(kernel, "'ran_in_spite_of_it' in dir()") == "False"


def test_an_interrupt_between_cells_does_nothing(kernel):
    kernel.interrupt()
    assert value(kernel, "sum(range(10**5))") == "4999950000"


def test_a_request_without_code_gets_an_error(kernel):
    assert kernel.ask("execute_request", {"code": 5})["status"] == "error"
    assert value(kernel, "1") == "1"


def test_a_window_toolkit_is_refused_with_the_remedy(kernel):
    assert "%matplotlib inline" in run(kernel, "get_ipython().enable_gui('qt')").stderr


def test_quota_shows_limits_usage_and_datasets(kernel):
    report = run(kernel, "%quota").stdout
    memory = next(line.split() for line in report.splitlines() if line.startswith("memory"))
    assert float(memory[1]) > 0
    assert memory[2:5] == ["MiB", "1", "GiB"]
    assert "/data/sales" in report


def test_a_cells_variables_last_for_that_cell(kernel):
    look = "import os; os.environ.get('ONCE'), os.popen('echo $ONCE').read()"
    assert value(kernel, look, env={"ONCE": "a"}) == "('a', 'a\\n')"
    assert value(kernel, look) == "(None, '\\n')"


def test_a_context_has_its_own_variables_and_folder(kernel):
    other = {"id": "other", "cwd": "/tmp"}
    value(kernel, "import os; where = 'main'")
    assert run(kernel, "where", context=other).error["ename"] == "NameError"
    value(kernel, "import os; where = 'other'", context=other)
    assert value(kernel, "where, os.getcwd()", context=other) == "('other', '/tmp')"
    assert value(kernel, "where, os.getcwd() == '/tmp'") == "('main', False)"
    nowhere = run(kernel, "1", context={"id": "new", "cwd": "/nowhere"})
    assert "/nowhere does not exist" in nowhere.error["evalue"]


def test_files_left_open_are_written_out_at_shutdown(me):
    kernel = Kernel(me, "--python", PYTHON)
    value(kernel, "log = open('log.txt', 'w'); log.write('last words')")
    kernel.ask("shutdown_request", {"restart": False}, channel="control")
    kernel.process.wait(WAIT)
    assert (me.work / "log.txt").read_text() == "last words"


def test_chart_text_in_chinese_and_arabic_finds_a_font_whatever_the_style(kernel):
    drawing = "import matplotlib.pyplot as plt\nwith plt.style.context('ggplot'):\n"
    drawing += "    plt.title('{}'); plt.show()"
    assert "missing from" in run(kernel, drawing.format("\U00100000")).stderr
    cell = run(kernel, drawing.format("销量 مبيعات"))
    assert cell.of_type("display_data")
    assert "missing from" not in cell.stderr
