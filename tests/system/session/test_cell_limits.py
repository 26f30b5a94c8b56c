"""What a cell says when a limit or a death ends it, and what is left afterwards."""

import os
import signal

import pytest
from support.kernel import ENGINES, Kernel
from support.processes import is_running
from support.user import wait_until

both_engines = pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)

STUBBORN = """
import time
while True:
    try:
        time.sleep(99)
    except KeyboardInterrupt:
        pass
"""


def ended(cell, ename, status, state):
    """Checks the error and the reply against each other, and returns their text."""
    assert [e["ename"] for e in cell.of_type("error")] == [ename]
    assert cell.reply["content"]["ename"] == ename
    assert (cell.verdict["status"], cell.verdict["state"]) == (status, state)
    return cell.error["evalue"]


def run_for(kernel, code, seconds):
    content = {"code": code, "silent": False, "stop_on_error": False}
    metadata = {"kernelhost": {"timeout": seconds}}
    return kernel.finish(kernel.send("execute_request", content, metadata=metadata))


@both_engines
def test_a_timeout_interrupts_and_then_kills(me, engine):
    kernel = Kernel(me, *engine)
    kernel.run("v = 1")
    slow = run_for(kernel, "import time; time.sleep(99)", 1)
    text = ended(slow, "TimeLimitExceeded", "timeout", "kept")
    assert "limit of 1 s" in text and "still there" in text and "--timeout" in text
    assert kernel.run("v").value == "1"
    assert "lost" in ended(run_for(kernel, STUBBORN, 1), "TimeLimitExceeded", "timeout", "lost")
    assert kernel.run("v").error["ename"] == "NameError"


@both_engines
def test_nearing_the_memory_limit_keeps_the_variables(user, engine):
    kernel = Kernel(user, *engine, "--memory", "400M")
    grow = "import time; a = []\nfor _ in range(200): a.append(b'x' * 2**22); time.sleep(0.01)"
    text = ended(kernel.run(grow), "MemoryLimitExceeded", "out_of_memory", "kept")
    assert "limit of 400 MiB" in text and "still there" in text and "--memory" in text
    assert kernel.run("n = len(a); del a; 20 < n < 100").value == "True"


@both_engines
def test_memory_that_cannot_be_interrupted_is_killed_and_explained(user, engine):
    kernel = Kernel(user, *engine, "--memory", "200M")
    code = "import signal, time; signal.signal(2, signal.SIG_IGN); a = b'x' * 2**29; time.sleep(99)"
    assert "lost" in ended(kernel.run(code), "MemoryLimitExceeded", "out_of_memory", "lost")
    assert kernel.run("'a' in dir()").value == "False"


@both_engines
def test_a_death_is_explained_stops_run_all_and_leaves_no_worker(me, engine):
    kernel = Kernel(me, *engine)
    kernel.run("import os, subprocess; subprocess.Popen(['sleep', '900'], start_new_session=True)")
    worker = kernel.process_named("sleep")
    requests = [kernel.submit(c) for c in ("input(); os.kill(os.getpid(), 11)", "open('no', 'w')")]
    kernel.client.get_stdin_msg(timeout=60)
    kernel.client.input("")
    assert "SIGSEGV" in ended(kernel.finish(requests[0]), "KernelDied", "died", "lost")
    assert kernel.finish(requests[1]).status == "aborted"
    assert not is_running(worker)
    fresh = kernel.run("import os; os.path.exists('no')")
    assert (fresh.value, fresh.stderr, fresh.verdict["state"]) == ("False", "", "kept")


def test_a_death_between_cells_is_told_in_the_next(me):
    kernel = Kernel(me, *ENGINES["bridge"])
    init = kernel.process_named("init")
    os.kill(kernel.process_named("python3").pid, signal.SIGKILL)
    wait_until(lambda: not init.is_running())
    cell = kernel.run("1")
    assert (cell.value, cell.verdict["state"]) == ("1", "lost")
    assert "SIGKILL" in cell.stderr and "variables are lost" in cell.stderr


def test_running_work_is_never_idle_and_polling_is_not_work(me):
    kernel = Kernel(me, *ENGINES["engine"], "--idle-timeout", "1")
    init = kernel.process_named("init")
    assert kernel.run("import time; time.sleep(2); open('kept', 'w').close(); 1").value == "1"
    wait_until(lambda: kernel.ask("kernel_info_request") and not init.is_running())
    cell = kernel.run("import os; os.listdir()")
    assert cell.value == "['kept']" and "--idle-timeout" in cell.stderr


def test_the_lifetime_ends_even_a_running_cell(me):
    kernel = Kernel(me, *ENGINES["engine"], "--lifetime", "1")
    cell = kernel.run("import time; time.sleep(99)")
    assert "--lifetime" in ended(cell, "TimeLimitExceeded", "timeout", "lost")


def test_filling_the_workspace_stops_the_cell(me):
    kernel = Kernel(me, *ENGINES["engine"], "--disk", "8M")
    code = (
        "import time\nfor i in range(400): open(f'{i}', 'wb').write(bytes(2**20)); time.sleep(.05)"
    )
    assert "--disk" in ended(kernel.run(code), "DiskLimitExceeded", "error", "kept")
    assert kernel.run("import os; len([os.remove(n) for n in os.listdir()]) < 400").value == "True"


@pytest.mark.parametrize("victim", ["kernelhost", "kh-keeper", "kh-supervisor"])
def test_nothing_outlives_a_sigkill(user, victim):
    kernel = Kernel(user, *ENGINES["engine"])
    kernel.run("import subprocess; subprocess.Popen(['sleep', '900'], start_new_session=True)")
    processes = kernel.processes
    assert "sleep" in [p.name() for p in processes]
    (kernel.process if victim == "kernelhost" else kernel.process_named(victim)).kill()
    wait_until(lambda: not any(map(is_running, processes)) and kernel.process.poll() is not None)
