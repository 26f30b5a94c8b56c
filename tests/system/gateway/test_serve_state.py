"""The state directory: as a release left it, damaged, and large."""

import ctypes
import json
import os
import shutil
from pathlib import Path

import pytest
from support.processes import Family
from support.server import Server
from support.serving import metrics
from support.state import SAMPLE, add_sessions, add_tokens, folder_of
from support.user import wait_until


def test_the_first_release_s_state_opens_whole(me):
    server = Server(me, token="sample-first-token")
    server.stop()
    shutil.copytree(SAMPLE, server.state, dirs_exist_ok=True, copy_function=shutil.copyfile)
    owner = server.state.stat()
    for path in SAMPLE.rglob("*"):
        os.chown(server.state / path.relative_to(SAMPLE), owner.st_uid, owner.st_gid)
    server.start()
    shop = {"token": "sample-shop-token"}
    [session] = server.request("GET", "/v1/sessions", **shop).json["sessions"]
    assert (session["name"], session["status"]) == ("chat-1", "ended")
    assert (session["limits"]["memory"], session["limits"]["timeout"]) == (256 << 20, 30)
    assert server.file("GET", "chat-1", "a.csv", **shop).body == b"a\n1\n"
    assert b"42" in server.request("GET", "/v1/sessions/chat-1/notebook", **shop).body
    assert server.execute("chat-1", "1", **shop)["state"] == "lost"
    rights = {t["tenant"]: t for t in json.loads(server.command("token", "list", "--json"))}
    assert rights["shop"]["approver"] and rights["shop"]["profiles"] == ["default"]
    assert (server.state / "audit.log").read_text().startswith((SAMPLE / "audit.log").read_text())


def test_a_damaged_record_is_an_error_and_erases_nothing(me):
    server = Server(me, "--retain", "0.1")
    names = "emptied", "removed", "nameless", "deleted"
    for name in names:
        server.file("PUT", name, "kept", body=b"x")
    folders = {name: folder_of(server, name) for name in names}
    record = (folders["emptied"] / "record.json").read_bytes()
    server.kill()
    (folders["emptied"] / "record.json").write_text("")
    (folders["removed"] / "record.json").unlink()
    (folders["nameless"] / "record.json").unlink()
    (folders["nameless"] / "owner").unlink()
    (folders["deleted"] / "record.json").rename(folders["deleted"] / "deleted")
    with (server.state / "audit.log").open("a") as log:
        log.write('{"version":1,"ti')
    server.start()

    wait_until(lambda: not folders["deleted"].exists())
    assert all(folders[name].name in server.log for name in names[:3])
    for name in names[:2]:
        for route in "GET ", "PUT ", "GET /files", "PUT /files/a", "POST /execute":
            method, rest = route.split(" ")
            body = {"code": "1"} if method == "POST" else None
            reply = server.request(method, f"/v1/sessions/{name}{rest}", json=body)
            assert reply.refusal == (409, "damaged") and "record.json" in reply.json["message"]
    assert server.command("stop", "--all").count("stopped") == 3
    lines = (server.state / "audit.log").read_text().splitlines()
    assert json.loads(lines[lines.index('{"version":1,"ti') + 1])["event"] == "server_started"

    assert server.request("DELETE", "/v1/sessions/removed").status == 204
    server.stop()
    assert not folders["removed"].exists() and (folders["nameless"] / "workspace/kept").exists()
    (folders["emptied"] / "record.json").write_bytes(record)
    server.options += ["--retain", "0"]
    server.start()
    assert server.file("GET", "emptied", "kept").body == b"x"


def test_a_change_that_cannot_be_stored_is_not_acknowledged(me):
    server = Server(me)
    server.request("PUT", "/v1/sessions/a")
    document = {"path": "a.ipynb", "kernel": {"id": folder_of(server, "a").name}}
    record = folder_of(server, "a") / "record.json"
    record.unlink()
    record.mkdir()
    reply = server.request("POST", "/api/sessions", json=document | {"type": "notebook"})
    assert reply.status == 500 and "Cannot write the session's record" in reply.json["message"]
    assert reply.headers["X-Request-Id"] in server.log


@pytest.fixture(scope="module")
def crowded(module_user):
    server = Server(module_user, "--log-requests")
    server.stop()
    add_sessions(server.state, [f"s{i}" for i in range(300)])
    server.start()
    return server


def test_a_long_list_comes_whole_or_in_pages(crowded):
    def page(query):
        found = crowded.request("GET", f"/v1/sessions?{query}").json
        return [session["name"] for session in found["sessions"]], found.get("next")

    names = [f"s{i}" for i in range(300)]
    assert page("") == page("limit=300") == (names, None)
    assert crowded.request("GET", "/v1/names").body.decode().split() == names
    first, cursor = page("limit=200&status=ended")
    assert crowded.request("DELETE", "/v1/sessions/s199").status == 204
    assert first == names[:200] and page(f"limit=200&after={cursor}") == (names[200:], None)
    assert page("status=busy") == page("metadata.a=b") == page("after=s299") == ([], None)
    for query in "limit=0", "limit=x", "status=asleep", "after=nowhere":
        assert crowded.request("GET", f"/v1/sessions?{query}").status == 400


def test_each_token_of_many_works_and_ends_alone(crowded):
    def works(secret):
        return crowded.request("GET", "/v1/profiles", token=secret).status == 200

    add_tokens(crowded.state, [f"secret-{i}" for i in range(500)])
    made = crowded.new_token()
    assert works("secret-0") and works(made["token"]) and not works("secret-500")
    crowded.command("token", "revoke", made["id"])
    assert works("secret-499") and not works(made["token"])


def test_each_reply_has_an_id_that_the_logs_have_too(crowded):
    own = crowded.request("GET", "/v1/profiles", headers={"X-Request-Id": "mine-1"})
    odd = crowded.request("GET", "/absent?token=hidden", headers={"X-Request-Id": "a b"})
    assert own.headers["X-Request-Id"] == "mine-1" and "(request mine-1)" in crowded.log
    assert odd.headers["X-Request-Id"] == crowded.audit[-1]["request"] != "a b"
    assert "hidden" not in crowded.log


def test_readiness_names_what_keeps_a_session_from_starting(me):
    dataset = me.write(me.home / "a.csv", "1")
    server = Server(me, "--max-sessions", "1", "--stock", "1", "--dataset", f"a={dataset}")

    def reason():
        return server.request("GET", "/readyz", token="").json.get("reason")

    assert reason() is None and metrics(server)["ready"] == 1
    server.request("PUT", "/v1/sessions/a")
    assert reason() == "full" and metrics(server)["ready"] == 0
    dataset.unlink()
    server.request("DELETE", "/v1/sessions/a")
    server.request("PUT", "/v1/sessions/b")
    server.request("DELETE", "/v1/sessions/b")
    wait_until(lambda: reason() == "cannot_start")
    me.write(dataset, "2")
    wait_until(lambda: reason() is None)


def landlock_abi():
    landlock_create_ruleset, version = 444, 1
    return max(ctypes.CDLL(None).syscall(landlock_create_ruleset, None, 0, version), 0)


def test_the_gateway_is_confined_to_its_own_files(me):
    """The same token is accepted from the folder that was named, and unreadable from another."""
    tokens, elsewhere = me.mkdir(me.folder / "tokens"), me.mkdir(me.folder / "elsewhere")
    server = Server(me, "--tokens", tokens)
    server.value("a", "1")
    for task in Path(f"/proc/{Family(server).gateway.pid}/task").iterdir():
        assert "Seccomp:\t2" in (task / "status").read_text()

    def works():
        return server.request("GET", "/v1/profiles", token="sample-first-token").status == 200

    (tokens / "near").symlink_to(me.write(tokens / ".near", (SAMPLE / "tokens/first").read_bytes()))
    assert works()
    (tokens / "near").unlink()
    (tokens / "far").symlink_to((tokens / ".near").rename(elsewhere / "far"))
    if not landlock_abi():
        pytest.skip("this Linux has no Landlock")
    assert not works() and "Permission denied" in server.log


def test_a_tenant_s_folder_is_shared_by_its_sessions_and_never_erased(user):
    server = Server(user, "--tenant-folder", user.folder / "home/people/{tenant}", "--disk", "1M")
    ada, bob = ({"token": server.new_token("--tenant", n)["token"]} for n in ("ada", "bob"))
    assert server.file("PUT", "a", "notes/one", body=b"1", **ada).status == 201
    server.execute("b", "with open('two', 'w') as f: f.write(open('notes/one').read() * 2)", **ada)
    assert server.file("GET", "a", "two", **ada).body == b"11"
    assert server.value("a", "import os; os.path.exists('two')", **bob) == "False"
    assert server.file("PUT", "a", "big", body=bytes(2 << 20), **ada).status == 413
    minted = server.request("POST", "/v1/sessions/a/tokens", json={"expires": 60}, **ada)
    assert minted.refusal == (403, "forbidden")
    for name in "ab":
        assert server.request("DELETE", f"/v1/sessions/{name}", **ada).status == 204
    kept = user.home / "people/ada"
    assert sorted(path.name for path in kept.rglob("*")) == ["notes", "one", "two"]
