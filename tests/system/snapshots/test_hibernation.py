"""Sessions that are put to rest, or cut off, and come back."""

import os

import pytest
from support.kernel import Kernel
from support.processes import Family
from support.server import Server
from support.user import wait_until


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user, "--preload", "json")


def status(server, name):
    return server.request("GET", f"/v1/sessions/{name}").json["status"]


def store(server, name):
    kernel_id = server.request("GET", f"/v1/sessions/{name}").json["kernel_id"]
    return server.state / "sessions" / kernel_id / "snapshots"


def assert_kept(server, name, code, value):
    result = server.execute(name, code)
    assert (result["state"], result["stderr"]) == ("kept", "")
    assert result["results"][0]["text/plain"] == value


def assert_lost(server, name):
    result = server.execute(name, "x")
    assert (result["state"], result["error"]["name"]) == ("lost", "NameError")


def test_idleness_a_stop_and_sigterm_each_put_a_session_to_rest(user):
    server = Server(user, "--preload", "json")
    server.request("PUT", "/v1/sessions/idle", json={"limits": {"idle_timeout": 0.3}})
    for name in "idle", "stopped", "running", "by-command":
        server.execute(name, f"x = ['{name}']")
    stopped = server.request("POST", "/v1/sessions/stopped/stop").json
    assert stopped["status"] == "ended" and stopped["usage"]["image"] > 0
    server.command("stop", "--hibernate", "by-command")
    wait_until(lambda: status(server, "idle") == "ended")
    server.stop()
    server.start()
    for name in "idle", "stopped", "running", "by-command":
        assert status(server, name) == "ended"
        assert_kept(server, name, "x", f"['{name}']")


def test_a_restart_the_lifetime_a_plain_stop_and_a_death_still_end_the_variables(server):
    names = "restarted", "asleep", "old", "stopped", "dead"
    for name in names:
        server.execute(name, "x = 1")
        server.request("POST", f"/v1/sessions/{name}/stop")
    for name in "restarted", "stopped", "dead":
        assert_kept(server, name, "x", "1")
    for name in "restarted", "asleep":
        server.request("POST", f"/v1/sessions/{name}/restart")
        assert server.execute(name, "x")["error"]["name"] == "NameError"
    server.command("stop", "stopped")
    assert_lost(server, "stopped")
    assert server.execute("dead", "import os; os._exit(1)")["state"] == "lost"
    assert server.execute("dead", "x")["error"]["name"] == "NameError"

    body = {"from": {"session": "old"}, "limits": {"lifetime": 0.5}}
    server.request("PUT", "/v1/sessions/brief", json=body)
    wait_until(lambda: status(server, "brief") == "ended")
    assert server.execute("brief", "x")["status"] != "ok"


def test_a_quiet_session_outlives_a_crash_and_an_older_image_says_so(server):
    def crash():
        Family(server).kill("supervisor")
        wait_until(lambda: status(server, "quiet") == "ended")

    server.request("PUT", "/v1/sessions/quiet", json={"limits": {"idle_timeout": 9}})
    server.execute("quiet", "x = 1")
    wait_until((store(server, "quiet") / ".current").exists)
    crash()
    assert_kept(server, "quiet", "x", "1")

    # A thread rules out the fork that a save in the background needs.
    server.execute("quiet", "import threading as t; t.Thread(target=t.Event().wait).start(); x = 2")
    crash()
    result = server.execute("quiet", "x")
    assert result["state"] == "lost" and "as they were after cell" in result["stderr"]
    assert result["results"][0]["text/plain"] == "1"


def test_a_cell_waits_for_no_save_that_nobody_asked_for(server):
    server.request("PUT", "/v1/sessions/slow", json={"limits": {"idle_timeout": 0.6}})
    cell = """
import time
class Slow:
    def __reduce__(self):
        open("saving", "w").close()
        time.sleep(600)
slow = Slow()
"""
    server.execute("slow", cell)
    wait_until(lambda: server.file("GET", "slow", "saving").status == 200)
    assert_kept(server, "slow", "del slow; 1", "1")


def test_a_busy_session_is_not_stopped(server):
    events = server.events("busy", "print(flush=True); __import__('time').sleep(60)")
    next(each for each in events if each[0] == "stdout")
    assert server.request("POST", "/v1/sessions/busy/stop").refusal == (409, "conflict")
    server.request("DELETE", "/v1/sessions/busy")


def test_an_image_that_does_not_load_is_kept_and_the_cell_says_so(server):
    server.execute("damaged", "x = [1]; open('f', 'w').close()")
    server.request("POST", "/v1/sessions/damaged/stop")
    (index,) = store(server, "damaged").glob(".current/*.index")
    whole = index.read_bytes()
    index.write_bytes(whole[:-9])
    result = server.execute("damaged", "open('f').name")
    assert (result["status"], result["state"]) == ("ok", "lost")

    (kept,) = server.request("GET", "/v1/sessions/damaged/snapshots").json["snapshots"]
    assert kept["id"] in result["stderr"]
    (store(server, "damaged") / kept["id"] / index.name).write_bytes(whole)
    server.request("POST", "/v1/sessions/damaged/restore", json={"snapshot": kept["id"]})
    assert_kept(server, "damaged", "x, open('f').name", "([1], 'f')")


def test_a_full_server_rests_the_longest_idle_session_that_can_be_saved(me):
    server = Server(me, "--preload", "json", "--max-sessions", "2", "--when-full", "hibernate")
    server.execute("odd", "x = (n for n in [1, 2])")
    for name in "abab":
        server.execute(name, f"x = globals().get('x', '') + '{name}'")
    assert [status(server, name) for name in ("odd", "a", "b")] == ["idle", "ended", "idle"]
    assert_kept(server, "a", "x", "'aa'")

    server.execute("a", "y = (n for n in [1])")
    for name in "b", "new":
        reply = server.request("POST", f"/v1/sessions/{name}/execute", json={"code": "x = 'ran'"})
        assert reply.status == 429
    assert server.request("GET", "/v1/sessions/new").status == 404
    server.request("DELETE", "/v1/sessions/a")
    assert_kept(server, "b", "x", "'bb'")
    assert_kept(server, "odd", "next(x)", "1")


def test_a_notebook_restores_tomorrow_what_it_saved_today(user):
    today = Kernel(user)
    assert "There are no snapshots" in today.run("%restore").error["evalue"]
    cell = today.run("x = [1]; odd = (n for n in x); open('f', 'w').write('one')\n%snapshot")
    assert 'Saved snapshot "default"' in cell.stdout and "Not saved: odd" in cell.stderr
    today.run("x.append(2); open('f', 'w').write('two')\n%snapshot later")
    assert os.listdir(user.work) == ["f"]

    tomorrow = Kernel(user)
    assert [row.split()[0] for row in tomorrow.run("%snapshot -l").stdout.splitlines()] == [
        "default",
        "later",
    ]
    assert tomorrow.run("%restore\nx").value == "[1, 2]"
    assert (
        tomorrow.run("y = 1\n%restore default\nx, 'y' in dir(), open('f').read()").value
        == "([1], False, 'two')"
    )
    tomorrow.run("%snapshot -d later")
    assert "no snapshot" in tomorrow.run("%restore later").error["evalue"]
    assert (
        "no snapshots"
        in Kernel(user, cwd=user.mkdir(user.folder / "other")).run("%snapshot -l").stdout
    )
