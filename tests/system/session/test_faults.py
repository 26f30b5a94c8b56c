"""Processes are killed, disks fill and files tear. Nothing acknowledged is lost, nothing leaks."""

import contextlib
import errno
import os
import shutil
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import psutil
import pytest
from support.kernel import puppet_options
from support.processes import (
    GONE,
    Family,
    cgroups_of,
    children,
    descendants,
    gateway_of,
    is_running,
    launcher_of,
    resume,
    supervisors_of,
    suspend,
    warden_of,
)
from support.server import WAIT, Server
from support.user import wait_until

SESSION_ROLES = ["keeper", "supervisor", "init", "engine"]

# It goes on until the test uploads the file `go`.
HELD = """
import os, time
open("runs", "a").write("x")
print("held", flush=True)
while not os.path.exists("go"):
    time.sleep(0.01)
"""

# An orderly exit of the kernel gets this far and no further.
SLOW_EXIT = "import atexit, time; atexit.register(lambda: (open('leaving', 'w'), time.sleep(60)))"

# The same for the puppet kernel.
DEAF_TO_SHUTDOWN = "on_shutdown = lambda: open('leaving', 'w')"


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user)


@pytest.fixture
def name():
    return uuid.uuid4().hex


def home_of(server, name):
    kernel = server.request("GET", f"/v1/sessions/{name}").json["kernel_id"]
    return server.state / "sessions" / kernel


def recorded(server, name):
    cells = server.request("GET", f"/v1/sessions/{name}/notebook").json["cells"]
    return ["".join(cell["source"]) for cell in cells]


def furnish(server, name):
    assert server.file("PUT", name, "uploaded", body=b"up").status == 201
    assert server.value(name, "x = open('written', 'w').write('down'); x") == "4"


def assert_nothing_lost(server, name):
    assert server.file("GET", name, "uploaded").body == b"up"
    assert server.file("GET", name, "written").body == b"down"
    assert recorded(server, name)[0].startswith("x = open")


def assert_state_is_true(server, name, *earlier):
    result = server.execute(name, "'x' in dir()")
    assert result["status"] == "ok", result
    told = any(each["state"] == "lost" for each in (*earlier, result))
    assert result["results"][0]["text/plain"] == str(not told), (earlier, result)
    return result


def delete_without_trace(server, name, family):
    home = home_of(server, name)
    assert server.request("DELETE", f"/v1/sessions/{name}").status == 204
    assert not home.exists()
    family.wait_until_gone()
    wait_until(lambda: not cgroups_of(family.keeper))
    assert str(server.state) not in Path("/proc/self/mountinfo").read_text()


def create(server, name):
    """Returns as soon as the session has a supervisor, which may be before it has a jail."""
    launcher = launcher_of(server)
    earlier = set(supervisors_of(launcher))
    assert server.request("PUT", f"/v1/sessions/{name}", json={}).status == 201
    return Family(server, *wait_until(lambda: set(supervisors_of(launcher)) - earlier))


def hold(server, name, **options):
    events = server.events(name, HELD, **options)
    assert "held" in str(next(events))
    return events


@pytest.mark.parametrize("role", SESSION_ROLES)
def test_a_session_killed_as_it_starts_can_be_used_again(server, name, role):
    family = create(server, name)
    family.kill(role)
    first = server.execute(name, "1")  # which may reach the dying jail or its successor
    assert first["status"] == "ok" or (first["state"] == "lost" and first["error"]["message"])
    assert server.value(name, "6 * 7") == "42"
    delete_without_trace(server, name, family)


@pytest.mark.parametrize("role", SESSION_ROLES)
def test_a_session_killed_between_cells_keeps_its_files_and_admits_the_loss(server, name, role):
    furnish(server, name)
    family = Family(server)
    engine = family.engine
    family.kill(role)
    wait_until(lambda: not is_running(engine))
    result = server.execute(name, "1")
    assert result["state"] == "lost"
    assert_state_is_true(server, name, result)
    assert_nothing_lost(server, name)
    delete_without_trace(server, name, family)


@pytest.mark.parametrize("role", SESSION_ROLES)
def test_a_cell_whose_session_is_killed_ends_in_an_error_and_is_not_run_again(server, name, role):
    furnish(server, name)
    family = Family(server)
    events = hold(server, name)
    family.kill(role)
    (result,) = [data for event, data in events if event == "result"]
    assert (result["status"], result["state"]) == ("died", "lost")
    assert result["error"]["name"] == "KernelDied" and "variables" in result["error"]["message"]
    assert_state_is_true(server, name, result)
    assert_nothing_lost(server, name)
    assert server.file("GET", name, "runs").body == b"x"
    delete_without_trace(server, name, family)


@pytest.mark.parametrize("role", SESSION_ROLES)
def test_a_session_killed_as_it_stops_keeps_its_files(server, name, role):
    furnish(server, name)
    server.value(name, SLOW_EXIT)
    family, home = Family(server), home_of(server, name)
    victim = getattr(family, role)
    family.members += descendants(family.keeper)
    stopping = server.user.start("stop", name, "--state", server.state)
    wait_until(lambda: (home / "workspace/leaving").exists() or not is_running(victim))
    with contextlib.suppress(*GONE):  # the supervisor's own patience is short
        victim.kill()
    assert stopping.wait(WAIT) == 0
    family.wait_until_gone()
    assert assert_state_is_true(server, name)["state"] == "lost"
    assert_nothing_lost(server, name)
    delete_without_trace(server, name, family)


def test_a_gateway_killed_at_any_stage_comes_back_to_what_it_had_acknowledged(me):
    server = Server(me)
    furnish(server, "running")
    running = Family(server)
    events = hold(server, "running", headers={"Idempotency-Key": "k"})
    server.value("stopping", "1")
    stopping, home = Family(server), home_of(server, "stopping")
    half = server.send("PUT", "/v1/sessions/running/files/half", headers={"Content-Length": "9"})
    half.send(b"half")
    stopping.supervisor.suspend()  # so that the deletion cannot finish
    deleting = server.send("DELETE", "/v1/sessions/stopping")
    wait_until(lambda: server.request("GET", "/v1/sessions/stopping").status == 404)
    starting = create(server, "starting")
    helpers = [running.launcher, *children(running.launcher)]

    server.kill()
    resume(stopping.supervisor)
    for each in (events, half, deleting):
        each.close()
    server.start()

    assert server.file("PUT", "running", "go", body=b"").status == 201
    retried = server.execute("running", HELD, headers={"Idempotency-Key": "k"})
    assert (retried["status"], retried["stdout"]) == ("ok", "held\n")
    assert server.file("GET", "running", "runs").body == b"x"
    assert server.file("GET", "running", "half").status == 404
    assert assert_state_is_true(server, "running")["state"] == "kept"
    assert_nothing_lost(server, "running")
    assert server.value("starting", "6 * 7") == "42"
    wait_until(lambda: not home.exists())
    stopping.wait_until_gone()
    delete_without_trace(server, "running", running)
    delete_without_trace(server, "starting", starting)
    wait_until(lambda: not any(map(is_running, helpers)))


@contextlib.contextmanager
def waiting_for_its_engine(server, name, spare):
    """A new session whose jail is built, and which gets no further within the block."""
    suspend(spare)
    try:
        family = create(server, name)
        assert not children(family.init)
        yield family
    finally:
        resume(spare)


@pytest.mark.parametrize("role", ["keeper", "supervisor", "init"])
def test_a_session_killed_as_it_waits_for_the_template_can_be_used_again(server, name, role):
    furnish(server, other := f"other-{name}")
    neighbour = Family(server)
    spare = neighbour.spare
    with waiting_for_its_engine(server, name, spare) as family:
        family.kill(role)
    first = server.execute(name, "1")
    assert first["status"] == "ok" or (first["state"] == "lost" and first["error"]["message"])
    assert server.value(name, "6 * 7") == "42"
    delete_without_trace(server, name, family)
    wait_until(lambda: not is_running(spare))
    delete_without_trace(server, other, neighbour)


@pytest.mark.parametrize("role", ["spare", "template", "launcher"])
def test_sessions_at_every_stage_outlive_what_starts_them(me, role):
    server = Server(me)
    furnish(server, "running")
    running = Family(server)
    events = hold(server, "running")
    server.value("stopping", "1")
    stopping, home = Family(server), home_of(server, "stopping")
    suspend(stopping.supervisor)
    me.callback(resume, stopping.supervisor)
    deleting = server.send("DELETE", "/v1/sessions/stopping")
    wait_until(lambda: server.request("GET", "/v1/sessions/stopping").status == 404)
    spare = running.spare
    with waiting_for_its_engine(server, "starting", spare) as starting:
        starting.kill(role)
    resume(stopping.supervisor)

    assert server.value("starting", "6 * 7") == "42"
    assert server.receive(deleting).status == 204 and not home.exists()
    stopping.wait_until_gone()
    assert server.file("PUT", "running", "go", body=b"").status == 201
    assert [data["status"] for event, data in events if event == "result"] == ["ok"]
    assert assert_state_is_true(server, "running")["state"] == "kept"
    assert_nothing_lost(server, "running")
    assert "forked" in server.value("later", "open('/proc/1/cmdline').read()")
    delete_without_trace(server, "running", running)
    delete_without_trace(server, "starting", starting)
    wait_until(lambda: not is_running(spare))


def test_a_killed_launcher_is_replaced_and_without_its_warden_is_reported(me):
    server = Server(me)
    furnish(server, "old")
    family = Family(server)
    helpers = [family.template, family.spare, *children(family.launcher, "kh-spawner")]
    family.kill("launcher")
    assert "forked" in server.value("new", "open('/proc/1/cmdline').read()")
    assert "the launcher died, and is replaced" in server.log
    wait_until(lambda: not any(map(is_running, helpers)))
    delete_without_trace(server, "new", successor := Family(server))

    warden_of(server).kill()
    successor.kill("launcher")
    refused = server.request("PUT", "/v1/sessions/late", json={})
    assert refused.status >= 500 and "restart" in refused.json["message"]
    assert server.request("GET", "/healthz").status == 503
    assert assert_state_is_true(server, "old")["state"] == "kept"
    assert server.request("POST", "/v1/sessions/old/restart").status < 300
    assert server.value("old", "6 * 7") == "42"
    delete_without_trace(server, "old", family)
    wait_until(lambda: not any((server.state / "sessions").iterdir()))


def test_whatever_is_stopped_is_continued_and_a_killed_spawner_is_replaced(server, name):
    furnish(server, name)
    family = Family(server)
    (spawner,) = children(family.launcher, "kh-spawner")
    events = hold(server, name, timeout=1)
    for each in (family.supervisor, family.keeper, spawner, family.launcher):
        each.suspend()
    assert server.value(other := f"other-{name}", "6 * 7") == "42"
    delete_without_trace(server, other, Family(server))
    spawner.kill()
    assert [data["status"] for event, data in events if event == "result"] == ["timeout"]
    assert assert_state_is_true(server, name)["state"] == "kept"
    assert server.value(other, "6 * 7") == "42"
    delete_without_trace(server, other, Family(server))
    delete_without_trace(server, name, family)


@pytest.mark.parametrize("role", ["bridge", "kernel"])
def test_a_bridged_session_can_be_killed_at_each_stage_in_turn(me, role):
    server = Server(me, *puppet_options(me))
    family = create(server, "a")
    assert server.file("PUT", "a", "uploaded", body=b"up").status == 201
    work = home_of(server, "a") / "workspace"

    def assert_loss_is_admitted():
        told = server.execute("a", "assert 'x' not in globals()")
        assert told["state"] == "lost" and (told["stderr"] or told["error"]["message"])
        assert server.execute("a", "x = 1")["status"] == "ok"

    family.kill(role)
    first = server.execute("a", "pass")
    assert first["status"] == "ok" or (first["state"] == "lost" and first["error"]["message"])
    assert server.execute("a", "x = open('written', 'w').write('down')")["status"] == "ok"

    family.kill(role)
    assert_loss_is_admitted()

    running = server.send("POST", "/v1/sessions/a/execute", json={"code": HELD})
    wait_until(lambda: (work / "runs").exists() and (work / "runs").read_text())
    family.kill(role)
    result = server.receive(running).json
    assert (result["error"]["name"], result["state"]) == ("KernelDied", "lost")

    assert server.execute("a", DEAF_TO_SHUTDOWN)["status"] == "ok"
    victim = getattr(family, role)
    stopping = me.start("stop", "a", "--state", server.state)
    wait_until(lambda: (work / "leaving").exists() or not is_running(victim))
    with contextlib.suppress(*GONE):
        victim.kill()
    assert stopping.wait(WAIT) == 0
    family.wait_until_gone()
    assert_loss_is_admitted()

    kept = [server.file("GET", "a", each).body for each in ("uploaded", "written", "runs")]
    assert kept == [b"up", b"down", b"x"] and HELD in recorded(server, "a")
    delete_without_trace(server, "a", family)


def test_a_cell_that_crosses_with_a_rescue_is_not_both_reported_dead_and_run(me):
    server = Server(me, "--rescue")
    server.value("a", "x = 1; x")
    # The engine comes to this, and refuses it, once init knows of its rescue point.
    assert "no checkpoint" in server.request("POST", "/v1/sessions/a/rollback").json["message"]
    family = Family(server)
    init = family.init

    def scored(score):
        with contextlib.suppress(*GONE):
            return [
                each
                for each in children(init)
                if Path(f"/proc/{each.pid}/oom_score_adj").read_text() == f"{score}\n"
                and each.status() == psutil.STATUS_SLEEPING
            ]

    (heir,), (engine,) = wait_until(lambda: scored(1)), wait_until(lambda: scored(1000))
    suspend(heir)
    engine.kill()
    wait_until(lambda: not engine.is_running() and init.status() == psutil.STATUS_SLEEPING)

    # Init then finds the heir's first word and the cell both waiting, in that order.
    suspend(init)
    heir.resume()
    wait_until(lambda: scored(1000))
    crossing = server.send("POST", "/v1/sessions/a/execute", json={"code": "x = 2"})
    wait_until(lambda: server.request("GET", "/v1/sessions/a").json["status"] == "busy")
    init.resume()
    result = server.receive(crossing).json
    assert (result["status"], server.value("a", "x")) in [("died", "1"), ("ok", "2")]
    delete_without_trace(server, "a", family)


def test_sessions_that_come_and_go_leave_no_descriptor_behind(server):
    def cycle(name):
        furnish(server, name)
        family = Family(server)
        assert server.request("POST", f"/v1/sessions/{name}/restart").status < 300
        counts = [family.keeper.num_fds(), family.supervisor.num_fds()]
        assert server.execute(name, "import os; os._exit(1)")["status"] == "died"
        assert server.value(name, "1") == "1"
        wait_until(lambda: family.keeper.num_fds() <= counts[0])
        wait_until(lambda: family.supervisor.num_fds() <= counts[1])
        delete_without_trace(server, name, family)

    cycle("first")
    processes = [gateway_of(server), launcher_of(server)]
    before = [each.num_fds() for each in processes]
    for name in ("second", "third"):
        cycle(name)
    wait_until(lambda: all(each.num_fds() <= n for each, n in zip(processes, before)))


@pytest.mark.parametrize("tail", [b"", b"\0" * 4096, b"\xff" * 9], ids=["cut", "zeros", "noise"])
def test_a_torn_journal_loses_its_last_record_alone(server, name, tail):
    furnish(server, name)
    server.value(name, "'torn'")
    family, journal = Family(server), home_of(server, name) / "journal"
    family.kill("supervisor")
    family.wait_until_gone()
    content = journal.read_bytes()
    journal.write_bytes(content[: content.rindex(b"torn")] + tail)
    assert_nothing_lost(server, name)
    assert assert_state_is_true(server, name)["state"] == "lost"
    assert recorded(server, name)[-1] == "'x' in dir()"
    delete_without_trace(server, name, family)


def test_a_dataset_that_disappears_is_named_and_can_come_back(me):
    dataset = me.mkdir(me.folder / "sales")
    me.write(dataset / "rows", "1,2")
    server = Server(me, "--dataset", f"sales={dataset}")
    read = "open('/data/sales/rows').read()"
    assert server.value("old", read) == "'1,2'"
    shutil.rmtree(dataset)
    assert server.execute("old", read)["error"]["name"] == "FileNotFoundError"
    failed = server.execute("new", read)
    assert failed["status"] == "died" and 'dataset "sales"' in failed["error"]["message"]
    me.write(me.mkdir(dataset) / "rows", "3,4")
    assert server.value("new", read) == "'3,4'"


@pytest.fixture
def small_disk(folder):
    disk = folder / "disk"
    disk.mkdir()
    mounted = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2M", "tmpfs", disk])
    if mounted.returncode:
        pytest.skip("the tests may not mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_state_disk_is_explained_and_the_server_recovers(small_disk, me):
    server = Server(me, state=small_disk / "state")
    furnish(server, "old")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        (small_disk / "ballast").write_bytes(bytes(4 << 20))

    for refused in (
        server.file("PUT", "old", "uploaded", body=bytes(100_000)),
        server.request("PUT", "/v1/sessions/new", json={}),
    ):
        assert refused.status >= 400 and "space" in refused.json["message"], refused
    assert server.execute("old", "print('x' * 10_000)")["stdout"] == "x" * 10_000 + "\n"
    assert "cannot write the journal" in server.log

    (small_disk / "ballast").unlink()
    assert assert_state_is_true(server, "old")["state"] == "kept"
    assert recorded(server, "old")[-1] == "'x' in dir()"
    assert_nothing_lost(server, "old")
    assert server.value("new", "6 * 7") == "42"
    wait_until(lambda: len(list((server.state / "sessions").iterdir())) == 2)
    assert "session_created" in [each["event"] for each in server.audit[-3:]]


def limit_descriptors(process, soft):
    """As the process's own user, since root may lack the capability to do it for another."""
    code = f"import resource as r; r.prlimit({process.pid}, r.RLIMIT_NOFILE, "
    code += f"({soft}, r.prlimit({process.pid}, r.RLIMIT_NOFILE)[1]))"
    ids = {"user": process.uids().real, "group": process.gids().real}
    subprocess.run([sys.executable, "-ISc", code], check=True, cwd="/", **ids)


def test_a_server_that_runs_out_of_descriptors_says_so_and_recovers(me):
    server = Server(me)
    furnish(server, "old")
    process = gateway_of(server)
    used, refusals = process.num_fds(), []
    for spare in range(1, 9):
        limit_descriptors(process, used + spare)
        reply = server.file("PUT", "new", "file", body=b"")
        if reply.status != 201:
            refusals.append(reply.json["message"])
        server.request("DELETE", "/v1/sessions/new")
    assert refusals and all("open files" in each for each in refusals), refusals

    limit_descriptors(process, used + 8)
    with contextlib.ExitStack() as crowd:
        for _ in range(32):
            crowd.enter_context(socket.create_connection(("127.0.0.1", server.port)))
    limit_descriptors(process, 1000)
    assert server.value("new", "6 * 7") == "42"
    assert assert_state_is_true(server, "old")["state"] == "kept"
    assert_nothing_lost(server, "old")


def test_a_launcher_that_runs_out_of_descriptors_says_so_and_recovers(me):
    server = Server(me)
    furnish(server, "old")
    launcher = launcher_of(server)
    limit_descriptors(launcher, launcher.num_fds())
    assert server.execute("new", "1")["status"] == "died" and "open files" in server.log
    limit_descriptors(launcher, 1000)
    assert server.value("new", "6 * 7") == "42"
    assert assert_state_is_true(server, "old")["state"] == "kept"
