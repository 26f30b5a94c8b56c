"""%%kernel, with ipykernel as the other one, since every installation has it."""

import pytest
from support.server import Server

OTHER = "%%kernel python3\n"


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user)


def test_it_keeps_its_own_variables_through_an_error_and_a_timeout(server):
    server.execute("a", "x = 1")
    assert server.execute("a", OTHER + "x = 2; print('set'); display(3)")["stdout"] == "set\n"
    error = server.execute("a", OTHER + "{}['key']")["error"]
    assert (error["name"], error["message"]) == ("KeyError", "'key'")
    slow = server.execute("a", OTHER + "import time; time.sleep(99)", timeout=0.5)
    assert (slow["status"], slow["state"]) == ("timeout", "kept")
    assert (server.value("a", OTHER + "x"), server.value("a", "x")) == ("2", "1")


def test_the_loss_of_its_variables_is_said(server):
    ended = server.execute("b", OTHER + "import os; os._exit(3)")["error"]
    assert "ended with status 3, and its variables are gone" in ended["message"]
    server.execute("b", OTHER + "x = 2")
    server.request("POST", "/v1/sessions/b/stop")
    woken = server.execute("b", OTHER + "'x' in dir()")
    assert "end with its process" in woken["stderr"]
    assert woken["results"] == [{"text/plain": "False"}]


def test_an_unknown_name_is_answered_with_those_there_are(server):
    assert "only python3" in server.execute("c", "%%kernel cobol\n1")["error"]["message"]
