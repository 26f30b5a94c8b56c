"""Executions by id, checked values, and what a product keeps with a session."""

import json
from urllib.parse import quote

from support.manual import example, shell
from support.server import Server
from support.serving import (
    HELD,
    hold,
    metrics,
    release,
    result_of,
    wait_for_status,
)
from support.user import wait_until


def submit(server, name, code, token=None, **fields):
    body = {"code": code, "wait": False, **fields}
    return server.request("POST", f"/v1/sessions/{name}/execute", json=body, token=token)


def poll(server, name, id, **options):
    return server.request("GET", f"/v1/sessions/{name}/executions/{id}", **options)


def follow(server, name, id, **options):
    return server.stream("GET", f"/v1/sessions/{name}/executions/{id}", **options)


def cancel(server, name, id, **options):
    return server.request("POST", f"/v1/sessions/{name}/executions/{id}/cancel", **options)


def text_of(events):
    return "".join(data["text"] for kind, data in events if kind == "stdout")


SLOW_TO_SAVE = """
import os, time
class Slow:
    def __reduce__(self):
        open("saving", "w").close()
        while not os.path.exists("go"): time.sleep(0.01)
        return int, ()
slow = Slow()
"""


def test_a_cancel_reaches_a_cell_that_waits_for_its_session_to_come_back(server, name):
    server.execute(name, SLOW_TO_SAVE)
    stopping = server.send("POST", f"/v1/sessions/{name}/stop")
    wait_until(lambda: server.file("GET", name, "saving").status == 200)
    submit(server, name, "time.sleep(5)", id="late")
    cancel(server, name, "late")
    release(server, name)
    assert server.receive(stopping).status < 300
    assert result_of(follow(server, name, "late"))["status"] == "interrupted"


def test_an_execution_is_polled_rejoined_and_cancelled_alone(server, name):
    started = submit(server, name, HELD + "print('over'); runs = 1", id="a")
    assert (started.status, started.json) == (202, {"id": "a"})
    queued = submit(server, name, "open('ran', 'w')").json["id"]
    early = follow(server, name, "a")
    assert next(early)[1]["text"].startswith("begun")
    assert poll(server, name, "a").json == {"id": "a", "status": "running"}
    assert poll(server, name, queued).json["status"] == "queued"

    assert cancel(server, name, queued).status == 204
    assert result_of(follow(server, name, queued))["status"] == "interrupted"
    assert poll(server, name, "a").json["status"] == "running"
    release(server, name)
    result = result_of(early)
    assert result["status"] == "ok" and server.file("GET", name, "ran").status == 404
    assert poll(server, name, "a").json == {"id": "a", "status": "done", "result": result}
    assert text_of(follow(server, name, "a")) == "begun\nover\n"

    assert server.execute(name, HELD + "print('over'); runs = 1", id="a") == result
    assert submit(server, name, "other", id="a").refusal == (409, "conflict")
    assert cancel(server, name, "a").status == 204
    assert (
        poll(server, name, "b").refusal == cancel(server, name, "b").refusal == (404, "not_found")
    )


def test_an_execution_outlives_the_server(me):
    server = Server(me)
    first = server.execute("a", "print('one'); [1]", id="first", value=True)
    assert submit(server, "a", HELD + "print('over')", id="second").status == 202
    assert submit(server, "b", HELD, id="third").status == 202
    next(follow(server, "a", "second")), next(follow(server, "b", "third"))
    server.kill()
    server.start()
    assert poll(server, "a", "first").json["result"] == first
    assert submit(server, "a", HELD + "print('over')", id="second").status == 202
    assert poll(server, "b", "third").json["status"] == "running"
    assert cancel(server, "b", "third").status == 204
    assert result_of(follow(server, "b", "third"))["status"] == "interrupted"
    release(server, "a")
    assert text_of(follow(server, "a", "second")) == "begun\nover\n"
    assert server.execute("a", "1")["execution_count"] == 3


def test_a_bad_order_is_refused_before_a_session_is_made(server, name):
    bad = [{"id": "a/b"}, {"id": 1}, {"value": "yes"}, {"expect": {"pattern": "a"}}, {"expect": 1}]
    for fields in bad:
        assert submit(server, name, "1", **fields).refusal == (400, "invalid_request"), fields
    assert "pattern" in submit(server, name, "1", **bad[3]).json["message"]
    assert submit(server, name, "1", create=False).refusal == (404, "not_found")
    assert server.request("GET", f"/v1/sessions/{name}").status == 404


def test_a_value_is_checked_and_a_mismatch_is_undone(server, name):
    assert "value" not in server.execute(name, "rows = [{'price': 2**60}, float('nan')]")
    assert server.execute(name, "rows", value=True)["value"] == [{"price": 2**60}, None]
    assert server.execute(name, "0.1 + 0.2", expect={"const": 0.1 + 0.2})["value"] == 0.1 + 0.2

    schema = {"items": {"properties": {"price": {"minimum": 0}}}}
    spoil = "rows.append({'price': -5}); rows"
    undone = server.execute(name, spoil, expect=schema, on_error="rollback")
    assert (undone["status"], undone["state"], undone["value"]) == ("error", "rolled_back", None)
    assert undone["error"]["name"] == "UnexpectedValue"
    assert "value[2].price must be at least 0, but is -5" in undone["error"]["message"]
    assert server.execute(name, spoil, expect=schema)["state"] == "kept"
    assert server.value(name, "len(rows)") == "3"


def test_the_guide_checks_an_answer(server):
    env = {"KERNELHOST_URL": server.url, **server.env}
    output = shell(server.user, example("chat-products", '"expect"'), env=env)
    assert "value.south must be at most 1, but is 1.6" in output and '{"token":"khs_' in output


def test_a_profile_has_an_expectation_of_its_own(me):
    schema = me.write(me.home / "schema.json", json.dumps({"format": "date"}))
    refused = me.run("serve", "--state", me.home / "unused", "--expect", schema)
    assert refused.returncode == 2 and '"format" is not supported' in refused.stderr
    server = Server(me, "--expect", me.write(schema, json.dumps({"maxItems": 1})))
    assert server.execute("a", "[1, 2]")["status"] == "ok"
    assert server.execute("a", "[1]", value=True)["value"] == [1]
    for fields in {"value": True}, {"expect": True}:
        assert "at most 1 items" in server.execute("a", "[1, 2]", **fields)["error"]["message"]


def test_a_progress_bar_leaves_its_last_frame(server, name):
    code = r"""
import sys
for i in range(3): print(f'\r{i}/2', end='', file=sys.stderr, flush=True)
print('\r\nnext\r', end='', file=sys.stderr)
"""
    assert server.execute(name, code)["stderr"] == "2/2\r\nnext\r"


def test_a_session_s_token_reaches_only_that_session_s_cells_and_files(server, name):
    maker = server.new_token()
    assert server.file("PUT", name, "a", body=b"0123456789").status == 201

    def mint(**terms):
        path = f"/v1/sessions/{name}/tokens"
        return server.request("POST", path, json=terms, token=maker["token"])

    assert mint().status == mint(expires=0).status == mint(expires="soon").status == 400
    full, reader = (mint(expires="15m", read_only=only).json["token"] for only in (False, True))
    assert submit(server, name, "print(1)", id="a", token=full).status == 202
    assert text_of(follow(server, name, "a", token=reader)) == "1\n"
    assert server.request("GET", f"/v1/sessions/{name}/files/a?token={reader}", token="").body
    assert submit(server, name, "1", token=reader).status == 403
    assert cancel(server, name, "a", token=reader).status == 403
    assert server.file("DELETE", name, "a", token=reader).status == 403
    assert submit(server, "another", "1", token=full).status == 404
    own = f"/v1/sessions/{name}"
    routes = ["GET /v1/sessions", f"DELETE {own}", f"POST {own}/tokens", f"GET {own}/notebook"]
    for route in [*routes, "GET /api/kernels", "POST /mcp", "GET /sandboxes"]:
        assert server.request(*route.split(), token=full).status in (401, 403), route
    for forged in reader.replace(".r.", ".w."), reader[:-1], "khs_...", "khs_a.1.w.first.":
        assert poll(server, name, "a", token=forged).status == 401

    events = hold(server, name, token=full, id="held")
    brief = mint(expires=0.3).json["token"]
    wait_until(lambda: poll(server, name, "a", token=brief).status == 401)
    server.command("token", "revoke", maker["id"])
    assert "result" not in dict(events) and poll(server, name, "a", token=full).status == 401

    again = server.request("POST", f"{own}/tokens", json={"expires": 600}).json["token"]
    server.request("DELETE", own)
    assert submit(server, name, "1", token=again).status == 404
    assert server.request("PUT", own).status == 201
    assert submit(server, name, "1", token=again).status == 404


def test_a_download_takes_a_range(server, name):
    server.file("PUT", name, "a", body=b"0123456789")

    def get(wanted, **headers):
        reply = server.file("GET", name, "a", headers={"Range": f"bytes={wanted}", **headers})
        return reply.status, reply.headers["Content-Range"], reply.body

    assert get("2-4") == (206, "bytes 2-4/10", b"234")
    assert get("8-") == get("-2") == get("8-" + "9" * 30) == (206, "bytes 8-9/10", b"89")
    assert get("10-")[:2] == get("-0")[:2] == (416, "bytes */10")
    assert get("4-2") == get("0-1,3-4") == get("-") == get("") == (200, None, b"0123456789")
    unchanged = {"If-Range": server.file("GET", name, "a").headers["ETag"]}
    assert get("0-0", **unchanged)[2] == b"0"
    server.file("PUT", name, "a", body=b"new")
    assert get("0-0", **unchanged) == (200, None, b"new")


def test_whatever_is_listed_can_be_fetched(server, name):
    names = [b"caf\xe9", b"caf\xe8", "caf\ufffdE9".encode(), "caf\ufffd".encode()]
    result = server.execute(name, f"for n in {names}:\n  with open(n, 'wb') as f: f.write(n)")
    listed = server.request("GET", f"/v1/sessions/{name}/files").json["files"]
    for files in listed, result["files"]:
        assert sorted(server.file("GET", name, f["path"]).body for f in files) == sorted(names)
    assert server.file("PUT", name, "caf\ufffdE9", body=b"").json["change"] == "modified"


def test_metadata_variables_and_usage_last_as_long_as_the_session(me):
    server = Server(me)
    body = {"metadata": {"user": "ada & co"}, "env": {"REGION": "north"}}
    assert server.request("PUT", "/v1/sessions/a", json=body).json["metadata"] == body["metadata"]
    assert server.request("PUT", "/v1/sessions/a", json=body).status == 200
    assert server.request("PUT", "/v1/sessions/a", json={"env": {"REGION": "x"}}).status == 409
    assert server.request("PUT", "/v1/sessions/b", json={"metadata": {"n": 1}}).status == 400

    burn = "import time\nwhile time.process_time() < 0.4: pass\nopen('done', 'w').write('x')"
    server.execute(
        "a", f"import subprocess, sys; p = subprocess.Popen([sys.executable, '-c', {burn!r}])"
    )
    wait_until(lambda: server.file("GET", "a", "done").body == b"x")
    assert metrics(server)['execution_cpu_seconds_total{tenant="default"}'] >= 0.38
    server.stop()
    server.start()
    ended = server.request("GET", "/v1/sessions?metadata.user=" + quote("ada & co")).json
    usage = ended["sessions"][0]["usage"]
    assert usage["cpu_seconds"] >= 0.38 and usage["disk"] > 0 and usage["stored"] > 0
    assert server.value("a", "import os; os.environ['REGION']") == "'north'"
    wait_for_status(server, "a", "idle")
    woken = server.request("GET", "/v1/sessions/a")
    assert woken.json["usage"]["cpu_seconds"] > usage["cpu_seconds"] and b"north" not in woken.body


def test_a_policy_refuses_a_client_s_variables(me):
    server = Server(me, "--policy", "true")
    reply = server.request("PUT", "/v1/sessions/a", json={"env": {"PYTHONSTARTUP": "a.py"}})
    assert reply.refusal == (403, "forbidden") and "policy" in reply.json["message"]
