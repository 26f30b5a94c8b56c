"""Running cells through the session API. Server checks every reply against the OpenAPI document."""

import base64
import re
import uuid

import nbformat
import pytest
import zmq
from jupyter_client.session import Session
from support.server import OPENAPI, Server
from support.serving import (
    HELD,
    hold,
    release,
    result_of,
    status,
)
from support.user import CHECKOUT, wait_until


def post(server, name, verb, **options):
    return server.request("POST", f"/v1/sessions/{name}/{verb}", **options)


def test_a_chat_uploads_a_table_works_over_turns_and_fetches_the_chart(user):
    server = Server(user)
    chat = str(uuid.uuid4())
    assert server.file("PUT", chat, "a.csv", body=b"n\n1\n2\n4\n").status == 201
    assert server.execute(chat, "x = list(map(int, open('a.csv').readlines()[1:]))")["files"] == []

    result = server.execute(
        chat,
        "from PIL import Image\nchart = Image.new('L', (sum(x), 5))\n"
        "chart.save('chart.png'); display(chart); print('drawn'); sum(x)",
    )
    chart = server.file("GET", chat, "chart.png").body
    assert chart.startswith(b"\x89PNG")
    assert base64.b64decode(result["results"][0]["image/png"]).startswith(b"\x89PNG")
    assert result["results"][1] == {"text/plain": "7"}
    assert result["files"] == [{"path": "chart.png", "size": len(chart), "change": "created"}]
    assert (result["status"], result["state"], result["execution_count"]) == ("ok", "kept", 2)
    assert (result["stdout"], result["error"], result["truncated"]) == ("drawn\n", None, False)

    kernel_id = server.request("GET", f"/v1/sessions/{chat}").json["kernel_id"]
    assert server.value(kernel_id, "x") == "[1, 2, 4]"
    assert server.request("DELETE", f"/v1/sessions/{chat}").status == 204
    assert server.request("GET", f"/v1/sessions/{chat}").refusal == (404, "not_found")
    assert list((server.state / "sessions").iterdir()) == []
    server.stop()


def test_results_are_plain_bounded_and_strict_whatever_the_cell_does(server, name):
    result = server.execute(name, "x = 1; print('\\x1b[31mred\\x1b[0m'); 1 / 0")
    assert (result["status"], result["state"], result["stdout"]) == ("error", "kept", "red\n")
    assert result["error"]["name"] == "ZeroDivisionError"
    assert "1 / 0" in result["error"]["traceback"] and "\x1b" not in result["error"]["traceback"]

    result = server.execute(name, "print('first'); print('\u00e9' * 500_000); print('last')")
    assert result["truncated"] and len(result["stdout"].encode()) < 66_000
    assert re.fullmatch(
        r"first\n\u00e9+\n\[\.\.\. \d+ bytes left out \.\.\.\]\n\u00e9+\nlast\n", result["stdout"]
    )

    result = server.execute(name, "for n in range(100): display(n)\n'value'")
    assert result["truncated"] and result["results"][-1] == {"text/plain": "'value'"}
    result = server.execute(name, "raise ValueError('v' * 1_000_000)")
    assert result["truncated"] and len(result["error"]["traceback"]) < 17_000

    result = server.execute(name, "import os; os.write(1, b'a\\xffb\\0c'); print('\\ud800')")
    assert "a\ufffdb\0c" in result["stdout"]
    result = server.execute(name, "display({'application/json': [float('nan')]}, raw=True)")
    assert result["status"] == "ok"

    shown = "h = display('old', display_id=True); h.update('new')"
    assert server.execute(name, shown)["results"] == [{"text/plain": "'new'"}]
    cleared = "from IPython.display import clear_output; print(1); clear_output(True); print(2)"
    assert server.execute(name, cleared)["stdout"] == "2\n"
    assert server.execute(name, "input()")["status"] == "error"


def test_outputs_stream_while_the_cell_runs_and_other_calls_queue(server, name):
    events = hold(server, name, "order = ['first']; display('shown')")
    assert status(server, name) == "busy"
    queued = server.send("POST", f"/v1/sessions/{name}/execute", json={"code": "order"})
    release(server, name)
    events = list(events)
    assert ("display", {"text/plain": "'shown'"}) in events
    assert result_of(events)["stdout"] == "begun\n"
    assert server.receive(queued).json["results"] == [{"text/plain": "['first']"}]


def test_a_retry_with_the_same_key_runs_nothing_twice(server, name):
    key = {"Idempotency-Key": "turn-1"}
    server.execute(name, "runs = 0")
    hold(server, name, "runs += 1", headers=key).close()
    retry = server.send(
        "POST", f"/v1/sessions/{name}/execute", json={"code": HELD + "runs += 1"}, headers=key
    )
    release(server, name)
    result = server.receive(retry).json
    assert (result["status"], result["stdout"]) == ("ok", "begun\n")
    assert server.execute(name, HELD + "runs += 1", headers=key) == result
    assert server.value(name, "runs") == "1"
    for accept in "application/json", "text/event-stream":
        other = post(server, name, "execute", json={"code": "2"}, headers=key | {"Accept": accept})
        assert other.refusal == (409, "conflict")


def test_interrupt_and_timeout_keep_the_variables_and_restart_keeps_the_files(server, name):
    events = hold(server, name)
    assert post(server, name, "interrupt").status == 204
    result = result_of(events)
    assert (result["status"], result["state"]) == ("interrupted", "kept")

    server.execute(name, "open('f', 'w').close(); x = 1")
    result = server.execute(name, "time.sleep(60)", timeout=0.5)
    assert (result["status"], result["state"]) == ("timeout", "kept")
    assert result["error"]["name"] == "TimeLimitExceeded"

    assert post(server, name, "restart").json["status"] == "idle"
    assert server.value(name, "import os; 'x' in dir(), os.path.exists('f')") == "(False, True)"


def test_checkpoints_and_rollback_on_error_return_memory_but_not_files(server, name):
    server.execute(name, "x = [1]")
    saved = post(server, name, "checkpoints").json["id"]
    result = server.execute(name, "x += [2]; open('f', 'w').close(); 1 / 0", on_error="rollback")
    assert (result["status"], result["state"]) == ("error", "rolled_back")
    assert server.value(name, "x += [3]; x") == "[1, 3]"
    assert post(server, name, "rollback", json={"checkpoint": saved}).json == {"id": saved}
    assert server.value(name, "x") == "[1]"
    assert server.file("GET", name, "f").status == 200
    assert post(server, name, "rollback", json={"checkpoint": "none"}).status == 409

    server.execute(name, "writer = open('log', 'w')")
    refused = post(server, name, "checkpoints")
    assert refused.status == 409 and "log" in refused.json["message"]


def test_exhausted_memory_is_a_typed_result_and_the_session_goes_on(server, name):
    limits = {"limits": {"memory": "200M"}}
    assert server.request("PUT", f"/v1/sessions/{name}", json=limits).status == 201
    result = server.execute(name, "a = []\nfor _ in range(100): a.append(b'x' * 10**7)")
    assert (result["status"], result["error"]["name"]) == ("out_of_memory", "MemoryLimitExceeded")
    assert server.value(name, "'a' in dir()") == str(result["state"] == "kept")
    result = server.execute(name, "import os; os._exit(3)")
    assert (result["status"], result["state"]) == ("died", "lost")


def test_deleting_a_busy_session_answers_its_cells(server, name):
    events = hold(server, name)
    assert server.request("DELETE", f"/v1/sessions/{name}").status == 204
    assert result_of(events)["state"] == "lost"
    assert server.request("GET", f"/v1/sessions/{name}").status == 404


def test_the_notebook_holds_all_that_ran_across_restarts(server, name):
    server.execute(name, "print('one')")
    server.execute(name, "1 / 0")
    post(server, name, "restart")
    server.execute(name, "6 * 7")
    notebook = nbformat.reads(server.request("GET", f"/v1/sessions/{name}/notebook").body, 4)
    nbformat.validate(notebook)
    first, failed, remark, last = notebook.cells
    assert (first.source, first.outputs[0].text) == ("print('one')", "one\n")
    assert failed.outputs[0].ename == "ZeroDivisionError"
    assert remark.cell_type == "markdown" and "new kernel" in remark.source
    assert last.outputs[0].data["text/plain"] == "42"


@pytest.mark.parametrize(
    ("body", "reason", "hint"),
    [
        (b"", "invalid_request", '"code"'),
        (b"{", "invalid_json", "line 1"),
        (b"[]", "invalid_json", "object"),
        (b'{"code": "\xff"}', "invalid_json", "0xff"),
        (b'{"code": ' + b"[" * 10_000, "invalid_json", "32 levels"),
        (b'{"code": 1}', "invalid_request", "a string"),
        (b'{"code": "", "timeuot": 1}', "invalid_request", '"timeout"'),
        (b'{"code": "", "timeout": -1}', "invalid_request", "seconds"),
        (b'{"code": "", "on_error": "undo"}', "invalid_request", "rollback"),
    ],
    ids=range(9),
)
def test_a_bad_cell_is_refused_with_the_remedy_and_starts_nothing(server, name, body, reason, hint):
    reply = post(server, name, "execute", body=body)
    assert reply.refusal == (400, reason) and hint in reply.json["message"]
    assert server.request("GET", f"/v1/sessions/{name}").status == 404


def test_creating_is_repeatable_and_can_only_lower_the_profile(server, name):
    def put(body, session=name):
        return server.request("PUT", f"/v1/sessions/{session}", json=body)

    for body, hint in [
        ({"limits": {"memory": "3G"}}, "at most 2 GiB"),
        ({"limits": {"timeout": 0}}, "at least"),
        ({"limits": {"memroy": 1}}, '"memory"'),
        ({"datasets": ["absent"]}, "no dataset"),
    ]:
        assert put(body).status == 400 and hint in put(body).json["message"]
    assert put({"profile": "absent"}).status == 404
    for bad in "-dash", "a%20b", "x" * 129, "..":
        assert put({}, bad).refusal == (400, "invalid_request")

    made = put({"limits": {"memory": "512M", "timeout": "1m"}})
    assert made.status == 201 and made.json["limits"]["memory"] == 512 << 20
    again = put({"limits": {"memory": 512 << 20, "timeout": 60}})
    assert again.status == 200 and again.json["kernel_id"] == made.json["kernel_id"]
    assert put({}).refusal == (409, "conflict")
    assert name in [s["name"] for s in server.request("GET", "/v1/sessions").json["sessions"]]


def test_the_openapi_document_lists_exactly_the_routes(server):
    source = (CHECKOUT / "kernelhost/gateway/dialects/session_api/routes.c").read_text()
    source = source.replace('SESSION "', '"/v1/sessions/:name')
    source = source.replace("SESSION,", '"/v1/sessions/:name",')
    rows = re.findall(r'\{"([A-Z]+)", "([^"]+)"', source)
    routes = {(method.lower(), re.sub(r"[:*](\w+)", r"{\1}", path)) for method, path in rows}
    paths = server.request("GET", "/openapi.json").json["paths"]
    assert paths == OPENAPI["paths"]
    assert routes == {(m, path) for path in paths for m in paths[path] if m != "parameters"}
    assert server.request("GET", "/v1/nothing").refusal == (404, "not_found")
    wrong = server.request("POST", "/v1/sessions")
    assert wrong.refusal == (405, "method_not_allowed") and wrong.headers["Allow"] == "GET"


def test_a_profile_lists_its_packages_and_a_receipt_verifies(server, name):
    (profile,) = server.request("GET", "/v1/profiles").json["profiles"]
    assert profile == server.request("GET", "/v1/profiles/python3").json
    version = server.value(name, "import IPython; IPython.__version__").strip("'")
    assert ("ipython", version) in [(p["name"].lower(), p["version"]) for p in profile["packages"]]
    assert server.request("GET", "/v1/profiles/default?format=cyclonedx").json["components"]
    receipt = server.request("GET", f"/v1/sessions/{name}/receipt").json["receipt"]
    assert "IPython.__version__" in receipt["steps"][0]["code"]


def test_sessions_from_the_stock_are_unused_and_share_no_random_state(me):
    server = Server(me, "--stock", "2", "--preload", "numpy")
    wait_until(lambda: b"sessions_ready 2" in server.request("GET", "/metrics").body)
    stocked = {folder.name for folder in (server.state / "sessions").iterdir()}
    assert server.request("GET", "/v1/sessions").json == {"sessions": []}
    assert server.request("GET", f"/v1/sessions/{min(stocked)}").status == 404

    draw = "import random, numpy; print(random.random(), numpy.random.rand())"
    results = [server.execute(chat, draw) for chat in "abc"]
    assert len({number for result in results for number in result["stdout"].split()}) == 6
    assert {(result["execution_count"], result["state"]) for result in results} == {(1, "kept")}
    assert stocked < {
        s["kernel_id"] for s in server.request("GET", "/v1/sessions").json["sessions"]
    }
    server.stop()
    assert len(list((server.state / "sessions").iterdir())) == 3


def test_a_new_session_sees_a_dataset_that_was_replaced_while_it_was_in_stock(me):
    dataset = me.write(me.folder / "sales", "old")
    server = Server(me, "--stock", "1", "--dataset", f"sales={dataset}")
    wait_until(lambda: b"sessions_ready 1" in server.request("GET", "/metrics").body)
    me.write(me.folder / "draft", "new").replace(dataset)
    assert server.value("a", "open('/data/sales').read()") == "'new'"


def test_a_held_cell_runs_only_when_an_approver_says_so(me):
    script = "#!/bin/sh\nif grep -q risky; then echo ask; else echo allow; fi\n"
    policy = me.write(me.folder / "policy", script)
    policy.chmod(0o755)
    server = Server(me, "--policy", policy)
    approver = server.new_token("--approver")["token"]

    def settle(result, approve, token=approver):
        assert result["status"] == "needs_approval"
        verb = f"approvals/{result['approval']}"
        return post(server, "a", verb, json={"approve": approve}, token=token)

    declined = server.execute("a", "risky = 'declined'")
    assert settle(declined, True, server.token).refusal == (403, "forbidden")
    assert settle(declined, False).status == 204
    assert settle(declined, True).status == 404
    approved = settle(server.execute("a", "print('risky' in dir())"), True).json
    assert (approved["status"], approved["stdout"]) == ("ok", "False\n")


def test_a_connection_file_reaches_the_session_until_its_token_is_revoked(me):
    config = {"profiles": {"closed": {}, "open": {"allow-connections": True}}, "default": "closed"}
    server = Server(me, config=config)
    server.request("PUT", "/v1/sessions/shut")
    assert post(server, "shut", "connection").refusal == (403, "forbidden")

    token = server.new_token("--profile", "open")
    server.execute("a", "x = 42", token=token["token"])
    info = post(server, "a", "connection", token=token["token"]).json
    context = zmq.Context()
    me.callback(context.destroy, linger=0)
    shell = context.socket(zmq.DEALER)
    shell.curve_serverkey = info["curve_publickey"].encode()
    shell.curve_publickey, shell.curve_secretkey = zmq.curve_keypair()
    shell.connect(f"tcp://{info['ip']}:{info['shell_port']}")
    session = Session(key=info["key"].encode())
    session.send(shell, "execute_request", {"code": "x += 1", "silent": False})
    assert shell.poll(60_000)
    assert server.value("a", "x") == "43"

    monitor = shell.get_monitor_socket(zmq.EVENT_DISCONNECTED)
    server.command("token", "revoke", token["id"])
    assert monitor.poll(60_000)
    assert status(server, "a") == "idle"
