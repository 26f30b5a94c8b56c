"""A process that no SIGCONT helps is ended. That takes half a minute, so it is not in CI."""

import contextlib
import ctypes
import os

import pytest
from support.processes import Family, cgroups_of, children, is_running, launcher_of
from support.server import Server
from support.user import WAIT, wait_until

SEIZE, INTERRUPT, DETACH = 0x4206, 0x4207, 17
ALL_CHILDREN = 0x40000000


@contextlib.contextmanager
def stuck(process):
    ptrace = ctypes.CDLL(None).ptrace
    if ptrace(SEIZE, process.pid, None, None) != 0:
        pytest.skip("the tests may not trace a server's processes")
    ptrace(INTERRUPT, process.pid, None, None)
    os.waitpid(process.pid, ALL_CHILDREN)
    try:
        yield
    finally:
        if ptrace(DETACH, process.pid, None, None) != 0:  # it was killed meanwhile
            os.waitpid(process.pid, ALL_CHILDREN)


def test_a_stuck_supervisor_or_keeper_ends_its_session_and_the_cell_is_answered(me):
    server = Server(me)
    families, cells = [], []
    deaf = (
        "import signal, time; signal.signal(2, signal.SIG_IGN); print(flush=True); time.sleep(99)"
    )
    for name in "ab":
        cells.append(server.events(name, deaf, timeout=2))
        next(cells[-1])
        families.append(Family(server))
    with stuck(families[0].supervisor), stuck(families[1].keeper):
        results = [data for cell in cells for event, data in cell if event == "result"]
    assert [(each["status"], each["state"]) for each in results] == [("died", "lost")] * 2
    assert "the supervisor has been stuck" in server.log
    assert "does not answer" in results[1]["error"]["message"]
    for name, family in zip("ab", families):
        family.wait_until_gone()
        wait_until(lambda family=family: not cgroups_of(family.keeper))
        assert server.value(name, "6 * 7") == "42"


def test_a_stuck_launcher_is_replaced_and_the_next_fills_its_orders(me):
    server = Server(me)
    server.value("old", "x = 1; x")
    with stuck(launcher_of(server)):
        assert server.value("new", "6 * 7") == "42"
    assert "the launcher is stuck, and is replaced" in server.log
    assert server.value("old", "x") == "1"


def test_a_stuck_spawner_is_replaced_and_the_cell_is_answered(me):
    server = Server(me)
    server.value("old", "x = 1; x")
    (spawner,) = children(launcher_of(server), "kh-spawner")
    with stuck(spawner):
        waiting = server.send("POST", "/v1/sessions/new/execute", json={"code": "1"})
        wait_until(lambda: not is_running(spawner), WAIT)
    result = server.receive(waiting).json
    assert (result["status"], result["state"]) == ("died", "lost")
    assert server.value("new", "6 * 7") == "42"
    assert server.value("old", "x") == "1"
