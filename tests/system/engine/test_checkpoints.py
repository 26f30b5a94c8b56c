"""%checkpoint, %rollback, undoing a failed cell and --rescue, on Debian's Python."""

import pytest
from support.engine import Scenario, play, run, value
from support.kernel import WAIT, Kernel
from support.server import Server
from support.user import PYTHON, wait_until

IMPORTS = """
import asyncio, concurrent.futures, ctypes, fcntl, mmap, multiprocessing, os, random, select
import socket, sqlite3, subprocess, threading
import numpy as np, pandas as pd
pd.DataFrame({'n': range(400_000)}).to_csv('numbers.csv', index=False)
%checkpoint start
"""

SCENARIOS = {
    "linear algebra": Scenario("a = np.ones((300, 300)); a @ a;", "int((a @ a)[0, 0])", "300"),
    "a file that was read": Scenario(
        "frame = pd.read_csv('numbers.csv')", "len(pd.read_csv('numbers.csv'))", "400000"
    ),
    "a file half read in chunks": Scenario(
        "chunks = pd.read_csv('numbers.csv', chunksize=9000); first = next(chunks)",
        "len(first) + sum(map(len, chunks))",
        "400000",
    ),
    "seeded generators": Scenario(
        "random.seed(1); np.random.seed(1)",
        "random.randrange(10**6), np.random.randint(10**6)",
        "(140891, 128037)",
    ),
    "a progress bar": Scenario(
        "from tqdm import tqdm; sum(tqdm(range(3)))", "sum(tqdm(range(4)))", "6"
    ),
    "a waiting task": Scenario(
        "gate = asyncio.Event(); task = asyncio.ensure_future(gate.wait())",
        "gate.set(); await task",
        "True",
    ),
    "a database in memory": Scenario(
        "db = sqlite3.connect(':memory:'); db.execute('create table t (n)')",
        "db.execute('insert into t values (1)'); db.execute('select count(*) from t').fetchone()",
        "(1,)",
    ),
    "a finished pool": Scenario(
        "with multiprocessing.Pool(2) as pool: pool.map(abs, [1])\npool.join()",
        "with multiprocessing.Pool(2) as pool: got = pool.map(abs, [-1])\ngot",
        "[1]",
    ),
    "a lock that is taken later": Scenario(
        "lock = multiprocessing.Lock()", "lock.acquire(timeout=20)", "True"
    ),
    "a pipe that is closed later": Scenario(
        "r, w = os.pipe()", "os.write(w, b'a'); os.close(w); open(r).read()", "'a'"
    ),
    "a file that is locked later": Scenario(
        "file = open('numbers.csv')",
        "fcntl.flock(file, fcntl.LOCK_EX); file.close()\n"
        "with open('numbers.csv') as again: fcntl.flock(again, fcntl.LOCK_EX | fcntl.LOCK_NB)\n1",
        "1",
    ),
    "waiting for any child": Scenario(
        "pass", "try: os.wait()\nexcept ChildProcessError: got = 'none'\ngot", "'none'"
    ),
    "an open pool": Scenario(
        "pool = multiprocessing.Pool(2)",
        "pool.map(abs, [-1])",
        "[1]",
        refusal="thread .* is running",
        cleanup="pool.close(); pool.join()",
    ),
    "a thread pool": Scenario(
        "pool = concurrent.futures.ThreadPoolExecutor(); pool.submit(abs, 1).result()",
        "pool.submit(abs, -1).result()",
        "1",
        refusal="ThreadPoolExecutor",
        cleanup="pool.shutdown()",
    ),
    "asyncio's threads": Scenario(
        "await asyncio.to_thread(abs, 1)", "await asyncio.to_thread(abs, -1)", "1", "asyncio_0"
    ),
    "a background thread": Scenario(
        "stop = threading.Event(); t = threading.Thread(target=stop.wait, name='mine'); t.start()",
        "t.is_alive()",
        "True",
        refusal='thread "mine"',
        cleanup="stop.set(); t.join()",
    ),
    "a thread started from C": Scenario(
        "libc = ctypes.CDLL(None)\n"
        "libc.pthread_create(ctypes.byref(ctypes.c_long()), None, libc.pause, None)",
        "1",
        "1",
        refusal="has threads running",
    ),
    "a running child": Scenario(
        "child = subprocess.Popen(['cat'], stdin=subprocess.PIPE, stdout=subprocess.PIPE)",
        "child.communicate(b'a'), child.returncode",
        "((b'a', None), 0)",
        refusal="child processes",
        cleanup="pass",
    ),
    "a buffered writer": Scenario(
        "out = open('out.txt', 'w'); out.write('once')",
        "out.close(); open('out.txt').read()",
        "'once'",
        refusal="out.txt is open for writing",
        cleanup="pass",
    ),
    "an open transaction": Scenario(
        "db = sqlite3.connect('t.db'); db.execute('create table t (n)')\n"
        "db.execute('insert into t values (1)')",
        "db.commit(); db.execute('select count(*) from t').fetchone()",
        "(1,)",
        refusal="t.db.* is open for writing",
        cleanup="db.close()",
    ),
    "a locked file": Scenario(
        "file = open('numbers.csv'); fcntl.flock(file, fcntl.LOCK_EX)",
        "file.close(); fcntl.flock(open('numbers.csv'), fcntl.LOCK_EX | fcntl.LOCK_NB); 1",
        "1",
        refusal="numbers.csv is locked",
        cleanup="pass",
    ),
    "a listening port": Scenario(
        "server = socket.create_server(('127.0.0.1', 0)); address = server.getsockname()",
        "server.close(); socket.create_server(address).close(); 1",
        "1",
        refusal="socket",
        cleanup="pass",
    ),
    "an epoll set": Scenario("e = select.epoll()", "e.poll(0)", "[]", "eventpoll", "e.close()"),
    "a pipe to a daemon": Scenario(
        "r, w = os.pipe(); subprocess.run('sleep 100 &', shell=True, stdout=w); os.close(w)",
        "1",
        "1",
        refusal="pipe to another process",
        cleanup="os.close(r)",
    ),
    "a finished child's unread output": Scenario(
        "child = subprocess.Popen(['echo', 'a'], stdout=subprocess.PIPE); child.wait()",
        "child.stdout.read()",
        "b'a\\n'",
    ),
    "shared memory": Scenario("m = mmap.mmap(-1, 99)", "m[0]", "0", "shared memory", "m.close()"),
}


@pytest.fixture(scope="module")
def shared(module_user):
    kernel = Kernel(module_user, "--python", PYTHON)
    value(kernel, IMPORTS)
    return kernel


@pytest.fixture
def kernel(shared):
    value(shared, "%rollback start")
    for name in run(shared, "%checkpoint -l").stdout.split()[1:]:
        value(shared, f"%checkpoint -d {name}")
    return shared


@pytest.mark.parametrize("name", SCENARIOS)
def test_a_checkpoint_gives_right_results_or_is_refused_with_the_reason(kernel, name):
    play(kernel, SCENARIOS[name])


def test_checkpoints_can_be_returned_to_many_times_and_in_any_order(kernel):
    assert run(kernel, "x = [1]\n%checkpoint one").stdout == 'Saved checkpoint "one".\n'
    value(kernel, "x.append(2)")
    value(kernel, "%checkpoint two\nx.append(3)")
    for name, expected in [("one", "[1]"), ("two", "[1, 2]"), ("one", "[1]"), ("", "[1, 2]")]:
        assert value(kernel, f"%rollback {name}\nx") == expected
        value(kernel, "x.append(9)")


def test_cell_numbers_go_on_rising_across_a_rollback(kernel):
    before = run(kernel, "%checkpoint").reply["content"]["execution_count"]
    value(kernel, "pass\n%rollback")
    assert value(kernel, f"In[{before + 2}][:3]") == "'In['"


def test_a_rollback_keeps_files_and_ends_child_processes(kernel):
    pid = value(kernel, "open('kept', 'w').close(); subprocess.Popen(['sleep', '100']).pid")
    assert value(kernel, "%rollback start\nos.path.exists('kept')") == "True"
    wait_until(lambda: value(kernel, f"os.path.exists('/proc/{pid}')") == "False")


def test_requests_sent_behind_a_rollback_are_all_answered(kernel):
    rollback = kernel.submit("%rollback start")
    asked = kernel.send("is_complete_request", {"code": "1"})
    replies = [kernel.client.get_shell_msg(timeout=WAIT) for _ in range(2)]
    assert {reply["parent_header"]["msg_id"] for reply in replies} == {rollback, asked}


def test_numbered_checkpoints_make_room_and_named_ones_do_not(kernel):
    first = run(kernel, "%checkpoint").stdout.split('"')[1]
    for n in range(7):
        value(kernel, f"%checkpoint named{n}")
    assert f'no checkpoint "{first}"' in run(kernel, f"%rollback {first}").error["evalue"]
    refused = run(kernel, "%checkpoint more\nran = True")
    assert "at most 8" in refused.error["evalue"]
    assert value(kernel, "'ran' in dir()") == "False"
    value(kernel, "%checkpoint named0")


@pytest.mark.parametrize(
    "code, words",
    [
        ("x = 1\n%checkpoint\nx = 2", "first or the last line"),
        ("for _ in 'a':\n    %rollback", "first or the last line"),
        ("%checkpoint a b", "one name at most"),
        ("%checkpoint a/b", "letters, digits"),
        ("%rollback nowhere", "This session has: start"),
        ("pass\n%rollback nowhere", "This session has: start"),
    ],
)
def test_a_misused_magic_says_what_is_wrong(kernel, code, words):
    cell = run(kernel, code)
    assert cell.status == "error"
    assert words in cell.error["evalue"]


def test_a_client_can_checkpoint_and_roll_back_by_message(kernel):
    value(kernel, "x = 1")
    name = kernel.ask("checkpoint_request")["name"]
    value(kernel, "x = 2")
    assert kernel.ask("rollback_request", {"name": name}) == {"status": "ok", "name": name}
    assert value(kernel, "x") == "1"
    assert kernel.ask("rollback_request", {"name": "nowhere"})["status"] == "error"


@pytest.mark.parametrize("failure", ["1 / 0", "os._exit(1)"])
def test_a_failed_cell_is_undone_on_request(kernel, failure):
    assert run(kernel, "x = 1", on_error="rollback").verdict["state"] == "kept"
    cell = run(kernel, f"x = 2; print('said'); {failure}", on_error="rollback")
    assert (cell.status, cell.stdout, cell.verdict["state"]) == ("error", "said\n", "rolled_back")
    assert value(kernel, "x") == "1"


def test_a_failed_cell_that_cannot_be_undone_says_so(kernel):
    value(kernel, "out = open('out.txt', 'w')")
    cell = run(kernel, "x = 2; 1 / 0", on_error="rollback")
    assert cell.verdict["state"] == "kept"
    assert "out.txt is open for writing" in cell.stderr
    assert value(kernel, "x") == "2"


ENDINGS = {
    "died": ("import ctypes; ctypes.string_at(0)", {}),
    "out_of_memory": ("hoard = b'x' * 2**30", {}),
    "timeout": (
        "import time\nfor _ in range(99):\n    try: time.sleep(1)\n    except: pass",
        {"timeout": 1},
    ),
}


def test_with_rescue_variables_outlive_a_crash_a_memory_kill_and_a_stubborn_loop(user):
    kernel = Kernel(user, "--python", PYTHON, "--rescue", "--memory", "300M")
    for number, (status, (code, extras)) in enumerate(ENDINGS.items()):
        value(kernel, f"x = {number}")
        cell = run(kernel, f"x = 'spoilt'\n{code}", **extras)
        assert (cell.verdict["status"], cell.verdict["state"]) == (status, "rolled_back")
        assert value(kernel, "x") == str(number)


def test_a_crash_without_a_rescue_point_says_that_variables_are_lost_and_why(me):
    kernel = Kernel(me, "--python", PYTHON, "--rescue")
    value(kernel, "import os; out = open('out.txt', 'w')")
    cell = run(kernel, "os._exit(1)")
    assert cell.verdict["state"] == "lost"
    assert "out.txt is open for writing" in cell.stderr


def test_rescue_says_before_a_cell_that_it_is_off_and_why(me):
    kernel = Kernel(me, "--python", PYTHON, "--rescue")
    assert "rescue: on" in run(kernel, "%quota").stdout
    value(kernel, "out = open('out.txt', 'w')")
    assert "Rescue is off for now" in run(kernel, "pass").stderr
    told_again = run(kernel, "%quota")
    assert told_again.stderr == ""
    assert "out.txt is open for writing" in told_again.stdout


def test_checkpoints_outlive_a_memory_kill_and_are_named_as_its_cause(user):
    kernel = Kernel(user, "--python", PYTHON, "--memory", "400M")
    value(kernel, "data = bytearray(b'a') * 120 * 2**20\n%checkpoint loaded")
    value(kernel, "import threading; del data; threading.Timer(99, print).start()")
    killed = run(kernel, "hoard = b'x' * 2**30")
    assert (killed.verdict["status"], killed.verdict["state"]) == ("out_of_memory", "lost")
    assert "Checkpoints hold 1" in killed.stderr
    assert "kept for %rollback: loaded" in killed.stderr
    assert value(kernel, "'threading' in dir()") == "False"
    assert value(kernel, "%rollback loaded\nlen(data) >> 20") == "120"


def test_a_task_that_crashes_every_rescued_kernel_ends_in_a_fresh_one(me):
    kernel = Kernel(me, "--python", PYTHON, "--rescue")
    task = """
        import asyncio, os
        async def crash():
            while not os.path.exists('go'): await asyncio.sleep(0.01)
            os.system('echo x >> crashes'); os._exit(1)
        task = asyncio.ensure_future(crash())
    """
    value(kernel, task)
    kernel.ask("is_complete_request", {"code": ""})  # answered once the rescue point is taken
    me.write(me.work / "go", "")
    crashes = me.work / "crashes"
    wait_until(lambda: crashes.exists() and len(crashes.read_text().split()) >= 2)
    wait_until(lambda: run(kernel, "pass").verdict["state"] == "lost")


def test_the_rescue_point_gives_way_to_a_cell_that_needs_its_memory(me):
    kernel = Kernel(me, "--python", PYTHON, "--rescue", "--memory", "400M")
    value(kernel, "import time; blocks = [bytearray(b'a') * 2**20 for _ in range(250)]")
    # The pauses leave the supervisor time to notice, however busy the machine is.
    rewrite = "for block in blocks: block[:] = b'b' * 2**20; time.sleep(0.01)\n1 / 0"
    cell = run(kernel, rewrite, on_error="rollback")
    assert (cell.error["ename"], cell.verdict["state"]) == ("ZeroDivisionError", "kept")
    assert "given up" in cell.stderr
    assert value(kernel, "blocks[-1][:1]") == "bytearray(b'b')"


def test_the_rescue_point_of_a_forked_session_gives_way_too(me):
    server = Server(me, "--python", PYTHON, "--rescue", "--memory", "200M")
    make = "import time; blocks = [bytearray(b'a') * 2**20 for _ in range(90)]"
    assert "forked" in server.value("a", f"{make}; open('/proc/1/cmdline').read()")
    rewrite = "for block in blocks: block[:] = b'b' * 2**20; time.sleep(0.01)\nblocks[-1][:1]"
    assert server.value("a", rewrite) == "bytearray(b'b')"
