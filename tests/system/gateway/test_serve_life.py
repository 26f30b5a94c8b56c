"""What outlives what, and what an operator sees."""

import hashlib
import json
import re
import shutil
import signal
import stat

import psutil
from support.server import Server
from support.serving import HELD, hold, metrics, release, result_of, status, wait_for_status
from support.user import wait_until


def running(server):
    return [session["name"] for session in json.loads(server.command("ps", "--json"))]


def test_variables_and_a_running_cell_s_output_outlive_a_killed_server(user):
    server = Server(user, "--stock", "1")
    key, then = {"Idempotency-Key": "k"}, "x += 1; print('while away'); open('done', 'w').close()"
    server.execute("a", "x = 41")
    kernel_id = server.request("GET", "/v1/sessions/a").json["kernel_id"]
    events = hold(server, "a", then, headers=key)
    wait_until(lambda: metrics(server)["sessions_ready"] == 1)
    folders = set((server.state / "sessions").iterdir())
    server.kill()
    events.close()

    assert running(server) == ["a"]
    workspace = server.state / "sessions" / kernel_id / "workspace"
    (workspace / "go").touch()
    wait_until((workspace / "done").exists)
    server.start()
    result = server.execute("a", HELD + then, headers=key)
    assert (result["status"], result["stdout"]) == ("ok", "begun\nwhile away\n")
    assert server.value(kernel_id, "x") == "42"
    wait_until(lambda: [folder.name for folder in folders if folder.exists()] == [kernel_id])
    server.stop()
    assert running(server) == []


def test_sigterm_lets_a_cell_finish_then_ends_every_process_and_keeps_the_files(user):
    server = Server(user, "--drain", "1m")
    server.execute("a", "open('f', 'w').write('kept'); x = 1")
    kernel_id = server.request("GET", "/v1/sessions/a").json["kernel_id"]
    events = hold(server, "a")
    family = psutil.Process(server.process.pid).children(recursive=True)
    server.process.terminate()
    wait_until(lambda: server.request("GET", "/healthz").status == 503)
    (server.state / "sessions" / kernel_id / "workspace/go").touch()
    assert result_of(events)["status"] == "ok"
    assert server.process.wait(60) == 0

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_until(lambda: all(map(gone, family)))
    server.start()
    assert status(server, "a") == "ended"
    assert server.file("GET", "a", "f").body == b"kept"
    result = server.execute("a", "print('x' in dir())")
    assert (result["state"], result["stdout"]) == ("kept", "True\n")
    assert server.execute("a", "1")["state"] == "kept"


def test_a_cell_that_outlasts_the_drain_still_gets_its_result(me):
    server = Server(me, "--drain", "0.1")
    events = hold(server, "a")
    server.stop()
    assert result_of(events)["state"] == "lost"


def test_keep_sessions_leaves_them_for_the_next_server_or_for_stop(me):
    server = Server(me, "--keep-sessions")
    for name in "ab":
        server.execute(name, "x = 7")
    server.stop()
    assert re.search(r"default +a +idle +[\d.]+ MiB / 2 GiB", server.command("ps"))
    assert server.command("stop", "b") == "stopped b (tenant default)\n"
    assert me.run("stop", "b", "--state", server.state).returncode == 2
    server.start()
    assert (server.value("a", "x"), status(server, "b")) == ("7", "ended")
    server.command("stop", "--all")
    wait_for_status(server, "a", "ended")


def test_an_abandoned_session_frees_its_place_and_resumes_with_its_files(me):
    server = Server(me, "--max-sessions", "1")
    server.request("PUT", "/v1/sessions/a", json={"limits": {"idle_timeout": 1}})
    server.execute("a", "open('f', 'w').write('kept'); x = 1")
    wait_for_status(server, "a", "ended")
    assert server.request("PUT", "/v1/sessions/b").status == 201
    assert server.request("POST", "/v1/sessions/a/execute", json={"code": "1"}).status == 429
    server.request("DELETE", "/v1/sessions/b")
    result = server.execute("a", "print(open('f').read(), 'x' in dir())")
    assert (result["status"], result["state"], result["stdout"]) == ("ok", "kept", "kept True\n")


def test_retention_erases_ended_sessions_and_never_running_ones(me):
    server = Server(me, "--retain", "0.2")
    for name in "live", "old":
        server.file("PUT", name, "f", body=b"x")
    server.command("stop", "old")
    wait_until(lambda: len(list((server.state / "sessions").iterdir())) == 1)
    assert [server.file("GET", name, "f").status for name in ("live", "old")] == [200, 404]


def test_with_no_settings_it_makes_a_token_and_keeps_it(user):
    state = user.home / ".local/state/kernelhost"
    user.home.chmod(0o700)
    server = Server(user, state=state, env={"KERNELHOST_TOKEN": ""})
    assert f"{state}/token" in server.log
    assert stat.S_IMODE((state / "token").stat().st_mode) == 0o600
    server.token = (state / "token").read_text().strip()
    assert server.value("a", "1 + 1") == "2"
    assert "idle" in user.run("ps").stdout
    server.stop()
    server.start()
    assert status(server, "a") == "ended"

    assert user.run("token", "revoke", "first").returncode == 0
    server.stop()
    server.start()
    assert server.request("GET", "/v1/sessions").status == 401


def test_a_state_directory_is_not_shared_or_misread(me):
    def complaint(*arguments):
        done = me.run(*arguments)
        assert done.returncode == 2
        return done.stderr

    server = Server(me)
    second = complaint("serve", "--state", server.state, "--listen", "0")
    assert f"another server (process {server.process.pid})" in second
    assert "--listen" in complaint("serve", "--listen", server.port)
    assert "no server has used it" in complaint("ps", "--state", me.work)
    assert "token list" in complaint("token", "revoke", "absent", "--state", server.state)

    kernel_id = server.request("PUT", "/v1/sessions/a").json["kernel_id"]
    server.stop()
    record = server.state / "sessions" / kernel_id / "record.json"
    record.write_text('{"version": 99}')
    server.start()
    assert "left as it is" in server.log
    server.stop()
    assert record.exists()
    (server.state / "version").write_text("kernelhost state 99\n")
    assert "another version" in complaint("serve", "--state", server.state)


def test_an_operator_sees_metrics_an_audit_trail_and_json_logs(me):
    server = Server(me, env={"KERNELHOST_LOG": "json"})
    token = server.new_token("--tenant", "acme")
    acme = {"token": token["token"]}
    events = hold(server, "a", **acme)
    assert metrics(server)['sessions{tenant="acme",status="busy"}'] == 1
    release(server, "a", **acme)
    result_of(events)
    server.execute("a", "1 / 0", **acme)
    server.file("PUT", "a", "f", body=b"12345", **acme)
    server.file("GET", "a", "f", **acme)
    server.request("GET", "/v1/sessions", token="wrong")

    seen = metrics(server)
    assert seen['executions_total{tenant="acme",status="ok"}'] == 1
    assert seen['executions_total{tenant="acme",status="error"}'] == 1
    assert seen['execution_seconds_bucket{tenant="acme",le="+Inf"}'] == 2
    assert seen['file_bytes_total{tenant="acme",direction="download"}'] == 5
    assert seen['memory_bytes{tenant="acme"}'] > 0
    assert seen["http_anonymous_refusals_total"] == 1

    server.request("DELETE", "/v1/sessions/a", **acme)
    server.command("token", "revoke", token["id"])
    last = {entry["event"]: entry for entry in server.audit}
    for event in "token_created session_created upload download session_deleted".split():
        assert (last[event]["tenant"], last[event]["token"]) == ("acme", token["id"])
    assert last["token_revoked"]["token"] == token["id"]
    assert last["execute"]["code_sha256"] == hashlib.sha256(b"1 / 0").hexdigest()
    assert (last["refusal"]["status"], last["refusal"]["peer"]) == (401, "127.0.0.1")

    shutil.move(server.state / "audit.log", server.state / "audit.log.1")
    server.process.send_signal(signal.SIGHUP)
    wait_until((server.state / "audit.log").exists)
    server.stop()
    assert server.audit[-1]["event"] == "server_stopped"
    assert [json.loads(line)["level"] for line in server.log.splitlines()] == ["info", "info"]
