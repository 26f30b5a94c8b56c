"""Sessions that a server forks from a template."""

import ast
import subprocess

import pytest
from support.kernel import Kernel
from support.processes import Family, is_running, launcher_of, template_of
from support.server import Server
from support.user import PYTHON, lasting_user, wait_until

MODULES = {
    "marked": "import os\nMARK = os.urandom(8).hex()\nSEEN = dict(os.environ)",
    "broken": "raise RuntimeError('no licence')",
    "threaded": "import threading\n"
    "threading.Thread(target=threading.Event().wait, name='worker', daemon=True).start()",
    "logging_to_file": "LOG = open('/tmp/shared.log', 'w')",
    "crashing": "import os\nos._exit(9)",
    "waiting": "import os, time\nMARK = os.urandom(8).hex()\n"
    "while os.path.exists(os.path.dirname(__file__) + '/flags/hold'): time.sleep(0.01)",
}

MARK = "__import__('marked').MARK"
DRAWS = """
import multiprocessing, random, tempfile, uuid, numpy as np
[random.random(), float(np.random.rand()), hash('a'), tempfile.mktemp(), uuid.uuid4().hex,
 bytes(multiprocessing.current_process().authkey), get_ipython().kernel.session.session]
"""


def make_environment(user):
    """A virtual environment that has MODULES. Returns its Python and its site-packages."""
    prefix = user.folder / "venv"
    options = ["--without-pip", "--system-site-packages"]
    subprocess.run([PYTHON, "-m", "venv", *options, prefix], check=True)
    (packages,) = prefix.glob("lib/python*/site-packages")
    for name, code in MODULES.items():
        (packages / f"{name}.py").write_text(code)
    return user.own(prefix) / "bin" / "python", packages


def draws(server, name):
    return ast.literal_eval(server.value(name, DRAWS))


@pytest.fixture(scope="module")
def server():
    with lasting_user() as user:
        python, _ = make_environment(user)
        preload = "marked,multiprocessing,numpy,pandas,matplotlib.pyplot"
        options = ("--python", python, "--preload", preload, "--env", "PLAIN=1", "--secret", "KEY")
        yield Server(user, *options, env={"KEY": "hunter2-hunter2"})


def test_sessions_are_forks_of_one_python_and_share_no_random_state(server):
    assert server.value("a", MARK) == server.value("b", MARK)
    alike = [one == other for one, other in zip(draws(server, "a"), draws(server, "b"))]
    assert alike == [False, False, True, False, False, False, False]  # but for the hash seed


def test_sessions_share_no_descriptor(server):
    listing = """
import os
paths = (f'/proc/self/fd/{n}' for n in range(1024))
sorted({os.readlink(path) for path in paths if os.path.lexists(path)} - {'/dev/null'})
"""
    one, other = (set(ast.literal_eval(server.value(name, listing))) for name in "ab")
    assert one and not one & other
    assert all(name.startswith(("pipe:", "socket:")) for name in one)


def test_the_template_sees_the_profiles_variables_but_no_secret(server):
    look = "import marked, os; [(name in marked.SEEN, name in os.environ) for name in NAMES]"
    assert server.value("a", f"NAMES = 'PLAIN', 'KEY'\n{look}") == "[(True, True), (False, True)]"


def test_a_forked_session_begins_as_empty_as_a_cold_one(server):
    look = "import sys; len(In), Out, 'frame' in dir(), hasattr(sys, 'last_value'), _"
    result = server.execute("new", look)
    assert result["execution_count"] == 1
    assert result["results"] == [{"text/plain": "(2, {}, False, False, '')"}]
    assert server.value("new", "len(list(get_ipython().history_manager.get_tail(99)))") == "1"


def test_a_forked_session_draws_without_building_a_font_cache_and_can_roll_back(server):
    result = server.execute("a", "import matplotlib.pyplot as plt; plt.plot([1]);\n%checkpoint")
    assert "image/png" in result["results"][0]
    caches = "!find /tmp /var/tmp ~ -name 'fontlist*'"
    assert server.execute("a", caches)["stdout"] == ""
    server.execute("a", "del plt")
    assert server.value("a", "%rollback\nplt.__name__") == "'matplotlib.pyplot'"


def test_a_template_is_replaced_when_it_dies_or_its_packages_change(user):
    python, packages = make_environment(user)
    server = Server(user, "--python", python, "--preload", "marked")
    first = server.value("first", MARK)

    template = template_of(launcher_of(server))
    template.kill()
    wait_until(lambda: not is_running(template))
    second = server.value("second", MARK)
    assert "the template died" in server.log

    user.write(packages / "installed_later.py", "")
    third = server.value("third", MARK)
    assert len({first, second, third}) == 3
    assert server.value("fourth", MARK) == third
    assert server.value("first", MARK) == first


@pytest.mark.parametrize("harm", ["kill", "suspend"])
def test_a_template_that_is_killed_or_stopped_while_it_imports_is_replaced(me, harm):
    python, packages = make_environment(me)
    hold = me.write(me.mkdir(packages / "flags") / "hold", "")
    server = Server(me, "--python", python, "--preload", "waiting")
    waiting = server.send("POST", "/v1/sessions/first/execute", json={"code": "1"})
    getattr(template_of(launcher_of(server)), harm)()
    assert server.receive(waiting).json["status"] == "ok"
    hold.unlink()
    assert len({server.value(name, "import waiting; waiting.MARK") for name in "ab"}) == 1
    assert "starting another" in server.log


def test_a_template_whose_waiting_fork_is_stopped_is_replaced(me):
    server = Server(me, "--python", make_environment(me)[0], "--preload", "marked")
    first = server.value("first", MARK)
    spare = Family(server).spare
    spare.suspend()
    assert server.value("cold", MARK) != first
    assert server.value("a", MARK) == server.value("b", MARK) != first
    assert "does not answer; starting another" in server.log
    wait_until(lambda: not is_running(spare))


@pytest.mark.parametrize(
    "module, words",
    [
        ("broken", "cannot preload broken: RuntimeError: no licence"),
        ("threaded", 'threaded is not safe to preload: the thread "worker"'),
        ("logging_to_file", "keeps /tmp/shared.log open"),
        ("crashing", "the template died"),
    ],
)
def test_a_preload_that_fails_or_is_unsafe_is_reported_once_and_sessions_start_cold(
    me, module, words
):
    server = Server(me, "--python", make_environment(me)[0], "--preload", f"marked,{module}")
    for name in "ab":
        assert "forked" not in server.value(name, "open('/proc/1/cmdline').read()")
    assert server.log.count(words) == 1


def test_a_seed_gives_the_same_numbers_forked_or_cold(me):
    server = Server(me, "--python", PYTHON, "--preload", "numpy", "--seed", "7")
    assert "forked" in server.value("a", "open('/proc/1/cmdline').read()")
    cold = ast.literal_eval(Kernel(me, "--python", PYTHON, "--seed", "7").run(DRAWS).value)
    assert draws(server, "a")[:3] == draws(server, "b")[:3] == cold[:3]


# The C library signals a thread by the id that it remembers, and reads the processor's number from
# an area that Linux must have been told of.
OWN_THREAD = """
import ctypes, os, signal, threading
heard = []
signal.signal(signal.SIGUSR1, lambda *_: heard.append(1))
sender = threading.Thread(target=signal.pthread_kill, args=(threading.get_ident(), signal.SIGUSR1))
sender.start(), sender.join()
allowed = sorted(os.sched_getaffinity(0))
seen = [os.sched_setaffinity(0, {cpu}) or ctypes.CDLL(None).sched_getcpu() for cpu in allowed]
heard, seen == allowed, os.getppid()
"""


def test_a_forked_engine_is_a_whole_thread_of_its_own(user):
    assert Server(user).value("a", OWN_THREAD) == "([1], True, 1)"
