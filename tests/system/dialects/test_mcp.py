"""MCP on the wire. tests/peers runs the official SDKs against it."""

import base64
import json
import socket
import subprocess
import uuid

import pytest
from support.server import Server
from support.user import files_beneath, wait_until

STATELESS = "2026-07-28"
PNG = base64.b64encode(b"\x89PNG\r\n\x1a\n" + bytes(range(256))).decode()


@pytest.fixture(scope="module")
def server(module_user):
    sales = module_user.write(module_user.folder / "sales.csv", "n\n1\n")
    return Server(module_user, "--dataset", f"sales={sales}", "--memory", "700M")


def rpc(method, id=1, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def stateless(server, method, version=STATELESS, headers=None, **params):
    meta = {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": {},
    }
    usual = {
        "MCP-Protocol-Version": version,
        "Mcp-Method": method,
        "Mcp-Name": params.get("name", ""),
    }
    body = rpc(method, _meta=meta, **params)
    return server.request("POST", "/mcp", json=body, headers=usual | (headers or {}))


def call(server, tool, **arguments):
    return stateless(server, "tools/call", name=tool, arguments=arguments).json["result"]


def text(result):
    return "\n".join(item["text"] for item in result["content"] if item["type"] == "text")


def test_the_tools_tell_a_model_the_real_datasets_packages_and_limits(server):
    result = stateless(server, "tools/list").json["result"]
    assert (result["resultType"], result["cacheScope"]) == ("complete", "private")
    description = result["tools"][0]["description"]
    for fact in ["/data/sales", "700 MiB", "no network", "python", "pandas "]:
        assert fact in description


def test_a_stateless_client_keeps_its_variables_by_passing_the_session_back(server):
    first = call(server, "execute", code="x = 6")
    session = text(first).split("session: ")[1]
    assert text(call(server, "execute", code="x * 7", session=session)).startswith("42\n")
    stranger = call(server, "execute", code="x")
    assert stranger["isError"] and "NameError" in text(stranger) and "\x1b" not in text(stranger)


def test_a_model_saves_fails_rolls_back_and_resets(server):
    def use(tool, **arguments):
        return text(call(server, tool, session="work", **arguments))

    use("execute", code="x = 1")
    checkpoint = use("checkpoint").split()[1]
    assert "as they were" in use("execute", code="x = 2; 1 / 0", on_error="rollback")
    assert use("execute", code="x += 10; x").startswith("11\n")
    use("rollback", checkpoint=checkpoint)
    assert use("execute", code="x").startswith("1\n")
    assert "TimeLimitExceeded" in use("execute", code="import time; time.sleep(99)", timeout=0.1)
    use("reset")
    assert "NameError" in use("execute", code="x")


def test_files_are_written_listed_and_read_and_images_come_as_images(server):
    def use(tool, **arguments):
        return call(server, tool, session="files", **arguments)

    use("write_file", path="in/销量.csv", content="a,b\n")
    use("write_file", path="p.png", content=PNG, encoding="base64")
    made = use(
        "execute", code="open('r.bin', 'wb').write(bytes(9)); open('t', 'w').write('z' * 99999)"
    )
    assert 'File created: "r.bin"' in text(made)
    assert "in/销量.csv (4 bytes)" in text(use("list_files"))
    assert use("read_file", path="in/销量.csv")["content"][0]["text"] == "a,b\n"
    assert "first 64 KiB" in text(use("read_file", path="t"))
    image = {"type": "image", "mimeType": "image/png", "data": PNG}
    assert use("read_file", path="p.png")["content"][0] == image
    shown = use("execute", code=f"display({{'image/png': '{PNG}\\n'}}, raw=True)")
    assert shown["content"][0] == image
    assert use("read_file", path="r.bin")["isError"]
    blob = use("read_file", path="r.bin", encoding="base64")["content"][0]["resource"]["blob"]
    assert base64.b64decode(blob) == bytes(9)
    assert use("read_file", path="../record.json")["isError"]


@pytest.mark.parametrize(
    ("tool", "arguments", "advice"),
    [
        ("execute", {}, '"code" is required'),
        ("execute", {"code": 1}, "must be a string"),
        ("execute", {"code": "", "timeout": -1}, "above 0"),
        ("execute", {"code": "", "on_error": "undo"}, "one of"),
        ("execute", {"code": "", "colour": "red"}, 'no "colour"'),
        ("execute", {"code": "", "session": "../x"}, "letters"),
        ("list_files", {}, "earlier result"),
        ("run_command", {"command": "a\0b"}, "without NUL"),
        ("write_file", {"path": "a", "content": "*", "encoding": "base64"}, "not base64"),
    ],
)
def test_bad_arguments_come_back_as_advice_for_the_model(server, tool, arguments, advice):
    result = call(server, tool, **arguments)
    assert result["isError"] and advice in text(result)


def test_bad_requests_get_json_rpc_errors(server):
    def post(**options):
        return server.request("POST", "/mcp", **options)

    for reply, status, code in [
        (post(body=b"{"), 400, -32700),
        (post(json=[rpc("ping")]), 400, -32600),
        (post(json=rpc("ping"), token="wrong"), 401, -32000),
        (post(json=rpc("ping"), headers={"Origin": "http://other.invalid"}), 403, -32000),
        (post(json=rpc("ping"), headers={"MCP-Protocol-Version": "1999-01-01"}), 400, -32600),
        (post(json=rpc("nothing")), 200, -32601),
        (post(json=rpc("tools/call", name="nothing")), 200, -32602),
        (stateless(server, "ping"), 404, -32601),
        (stateless(server, "tools/list", version="2099-01-01"), 400, -32022),
        (stateless(server, "tools/list", headers={"Mcp-Method": "ping"}), 400, -32020),
        (server.request("GET", "/mcp"), 405, -32000),
    ]:
        assert (reply.status, reply.json["error"]["code"]) == (status, code)


def test_a_conversation_has_a_session_of_its_own_until_it_is_deleted(server):
    hello = server.request("POST", "/mcp", json=rpc("initialize", protocolVersion="2025-06-18"))
    assert hello.json["result"]["protocolVersion"] == "2025-06-18"
    mine = {"Mcp-Session-Id": hello.headers["Mcp-Session-Id"]}

    def run(code, headers):
        body = rpc("tools/call", name="execute", arguments={"code": code})
        return server.request("POST", "/mcp", json=body, headers=headers).json["result"]

    session = run("x = 1", mine)["_meta"]["kernelhost/session"]
    assert not run("x", mine)["isError"]
    assert run("x", {"Mcp-Session-Id": str(uuid.uuid4())})["isError"]
    assert server.request("DELETE", "/mcp", headers=mine).status == 204
    assert server.request("GET", f"/v1/sessions/{session}").status == 404
    assert server.request("POST", "/mcp", json=rpc("ping"), headers=mine).status == 404


def test_in_a_conversation_a_lost_connection_cancels_nothing(server):
    mine = {"Mcp-Session-Id": str(uuid.uuid4())}
    name = f"mcp-{mine['Mcp-Session-Id']}"
    code = "import os; open('begun', 'w')\nwhile not os.path.exists('go'): os.sched_yield()\nx = 1"
    body = rpc("tools/call", name="execute", arguments={"code": code})
    connection = server.send("POST", "/mcp", json=body, headers=mine)
    wait_until(lambda: server.file("GET", name, "begun").status == 200)
    connection.sock.shutdown(socket.SHUT_WR)
    assert connection.sock.recv(1) == b""
    connection.close()
    server.file("PUT", name, "go", body=b"")
    assert server.value(name, "x") == "1"


def test_a_lone_surrogate_and_a_long_integer_fail_no_message(server):
    body = rpc("tools/call", 10**20 + 1, name="execute", _meta={"progressToken": -(10**30)})
    body["params"]["arguments"] = {"code": "'\ud83d 12345678901234567890'", "session": "work"}
    answer = server.request("POST", "/mcp", json=body).json
    assert answer["id"] == 10**20 + 1
    assert text(answer["result"]).startswith("'\ufffd 12345678901234567890'")


def test_a_pinned_client_has_one_session_whatever_the_model_passes(server):
    def post(method, path="/mcp", headers=None, **params):
        return server.request("POST", path, json=rpc(method, **params), headers=headers).json[
            "result"
        ]

    post("tools/call", "/mcp?session=pin", name="execute", arguments={"code": "x = 41"})
    pinned = {"Kernelhost-Session": "pin"}
    result = post(
        "tools/call", headers=pinned, name="execute", arguments={"code": "x + 1", "session": "work"}
    )
    assert text(result) == "42\n"
    for tool in post("tools/list", headers=pinned)["tools"]:
        assert "session" not in tool["inputSchema"]["properties"]


def test_a_value_comes_as_json_and_a_mismatch_says_where(server):
    expect = {"type": "object", "properties": {"n": {"type": "integer"}}}
    good = call(server, "execute", code="{'n': 1}", expect=expect, session="work")
    assert good["structuredContent"] == {"value": {"n": 1}}
    bad = call(server, "execute", code="{'n': 'one'}", expect=expect, session="work")
    assert bad["isError"] and "UnexpectedValue" in text(bad) and "structuredContent" not in bad


def test_calls_that_never_come_back_cannot_fill_the_limit(me):
    server = Server(me, "--max-sessions", "2")
    made = [call(server, "execute", code=f"x = {number}") for number in range(5)]
    assert [each["isError"] for each in made] == [False] * 5
    assert server.value(made[0]["_meta"]["kernelhost/session"], "x") == "0"


def test_a_model_takes_a_snapshot_goes_back_and_branches(server):
    def use(tool, session="turns", **arguments):
        return text(call(server, tool, session=session, **arguments))

    look = "x, open('a').read()"
    use("execute", code="x = 1; open('a', 'w').write('old'); numbers = (n for n in 'ab')")
    said = use("snapshot")
    snapshot = said.split()[1]
    assert "Not saved: numbers" in said
    use("execute", code="x = 2; open('a', 'w').write('new')")
    branch = use("branch").split("session: ")[1]
    assert "Not restored: numbers" in use("restore", snapshot=snapshot)
    use("execute", code="x = 3; open('a', 'w').write('bad'); 1 / 0", on_error="restore")
    assert "(1, 'old')" in use("execute", code=look)
    assert "(2, 'new')" in use("execute", branch, code=look)


def test_a_model_runs_commands_and_edits_part_of_a_file(server):
    def use(tool, **arguments):
        result = call(server, tool, session="shell", **arguments)
        return result["isError"], text(result)

    def edit(old, new, **more):
        return use("edit_file", path="a", old_text=old, new_text=new, **more)

    failed, said = use("run_command", command="cat > a; echo oh >&2; exit 3", stdin="x\r\ny\r\nx")
    assert failed and said.startswith('stderr:\noh\nFile created: "a" (7 bytes)\nexit code: 3')
    assert "time limit" in use("run_command", command="sleep 99", timeout=0.05)[1]
    for old, advice in [("x", "2 times"), ("z", "not in the file"), ("", "empty")]:
        failed, said = edit(old, "w")
        assert failed and advice in said
    assert not edit("x\ny", "x\n\nz")[0] and not edit("x", "", replace_all=True)[0]
    assert server.file("GET", "shell", "a").body == b"\r\n\r\nz\r\n"


class Stdio:
    def __init__(self, user, *options, env=None):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = user.start("mcp", *options, env=env, text=True, bufsize=1, **pipes)

    def send(self, message):
        print(json.dumps(message), file=self.process.stdin)

    def call(self, tool, **arguments):
        self.send(rpc("tools/call", name=tool, arguments=arguments))
        answer = json.loads(self.process.stdout.readline())
        assert answer["id"] == 1
        return text(answer["result"])


@pytest.mark.parametrize("remote", [False, True])
def test_on_standard_input_cancelling_interrupts_and_the_end_of_input_exits(user, server, remote):
    options = ["--server", server.url] if remote else ["--preload", ""]
    mcp = Stdio(user, *options, env={"KERNELHOST_TOKEN": server.token} if remote else None)
    code = "import time; x = 7; open('begun', 'w').close(); time.sleep(999)"
    mcp.send(rpc("tools/call", id="slow", name="execute", arguments={"code": code}))
    wait_until(lambda: "begun" in mcp.call("list_files"))
    mcp.send(
        {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": "slow"}}
    )
    value, session = mcp.call("execute", code="x").split("session: ")
    assert value.strip() == "7"
    mcp.process.stdin.close()
    assert (mcp.process.stdout.read(), mcp.process.wait()) == ("", 0)
    assert server.request("GET", f"/v1/sessions/{session}").status == 404


def test_the_files_of_a_killed_mcp_are_swept_up_by_the_next_and_no_others(me):
    scratch = me.mkdir(me.folder / "scratch")
    scratch.chmod(0o1777)
    env = {"TMPDIR": str(scratch)}
    assert me.run("token", "create", "--state", scratch / "kernelhost-server").returncode == 0
    living, killed = (Stdio(me, "--preload", "", env=env) for _ in range(2))
    living.call("write_file", path="living", content="")
    killed.call("write_file", path="killed", content="")
    killed.process.kill()
    killed.process.wait()
    assert any(path.name == "killed" for path in files_beneath(scratch))

    assert me.run("mcp", "--preload", "", input="", env=env).returncode == 0
    assert "living" in living.call("list_files")
    living.process.stdin.close()
    assert living.process.wait() == 0
    assert [each.name for each in scratch.iterdir()] == ["kernelhost-server"]


def test_a_file_of_requests_is_answered_whole_even_past_a_bad_line(me):
    lines = [
        "nonsense",
        "",
        json.dumps(rpc("tools/call", name="execute", arguments={"code": "6*7"})),
    ]
    with me.write(me.work / "requests", "\r\n".join(lines)).open() as requests:
        done = me.run("mcp", "--preload", "", stdin=requests)
    bad, good = map(json.loads, done.stdout.splitlines())
    assert (bad["error"]["code"], text(good["result"])[:3]) == (-32700, "42\n")


def test_a_refused_token_is_explained_to_the_client(me, server):
    line = json.dumps(rpc("initialize"))
    done = me.run("mcp", "--server", server.url, input=line, env={"KERNELHOST_TOKEN": "wrong"})
    answer = json.loads(done.stdout)
    assert answer["id"] == 1 and "KERNELHOST_TOKEN" in answer["error"]["message"]
