"""Jupyter's kernelspecs, kernels and sessions, and what travels on a kernel's WebSocket."""

import itertools
import socket
import uuid
from datetime import datetime

import pytest
import websocket
from support.channels import V1, Cable, Channels, encode, make_message, start_kernel
from support.server import WAIT, Server
from support.user import wait_until

GATEWAY_CLIENT = "Tornado/6.5"
OPEN_WEBUI = "Python/3.11 websockets/15.0"
PROFILES = {"main": {}, "small": {"memory": "200M"}}

WAIT_FOR = """
import os, time
def wait_for(name):
    while not os.path.exists(name):
        time.sleep(0.01)
"""
ECHO = """
def accept(channel, _):
    channel.on_msg(lambda m: channel.send({"buffer_paths": [["x"]]}, buffers=m["buffers"]))
get_ipython().kernel.comm_manager.register_target("echo", accept)
"""


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user, config={"default": "main", "profiles": PROFILES})


@pytest.fixture
def kernel(server):
    made = start_kernel(server)
    yield made
    server.request("DELETE", f"/api/kernels/{made}")


def release(server, kernel, name):
    assert server.request("PUT", f"/v1/sessions/{kernel}/files/{name}", body=b"").status < 300


def test_each_profile_is_a_kernelspec_and_python3_is_the_default(server):
    listing = server.request("GET", "/api/kernelspecs").json
    assert set(listing["kernelspecs"]) == {"python3", "main", "small"}
    usual = listing["kernelspecs"][listing["default"]]
    assert (usual["spec"]["language"], usual["spec"]["argv"]) == ("python", [])
    assert usual["resources"] == {}
    assert server.request("GET", "/api/kernelspecs/nope").status == 404
    assert server.request("POST", "/api/kernels", json={"name": "nope"}).status == 404


def test_the_gateway_clients_malformed_request_for_one_spec_gets_that_spec(server):
    assert server.request("GET", "/api/kernelspecs?user=ann/small").json["name"] == "small"


def test_a_token_sees_only_its_profiles_and_its_tenants_kernels(server, kernel):
    token = server.new_token("--tenant", "other", "--profile", "small")["token"]
    specs = server.request("GET", "/api/kernelspecs", token=token).json["kernelspecs"]
    assert set(specs) == {"python3", "small"}
    assert server.request("GET", "/api/kernels", token=token).json == []
    assert server.request("GET", f"/api/kernels/{kernel}", token=token).status == 404
    for secret, status in [(token, 404), ("wrong", 401)]:
        with pytest.raises(websocket.WebSocketBadStatusException) as refusal:
            Channels(server, kernel, token=secret)
        assert refusal.value.status_code == status


def test_a_kernel_is_created_interrupted_restarted_and_deleted(user):
    server = Server(user)
    kernel = start_kernel(server, json={"name": "python3", "env": {"KERNEL_USERNAME": "ann"}})
    path = f"/api/kernels/{kernel}"
    with Channels(server, kernel) as channels:
        assert channels.run("import os; v = os.environ['KERNEL_USERNAME']; v").value == "'ann'"
        (model,) = server.request("GET", "/api/kernels").json
        assert (model["name"], model["connections"]) == ("python3", 1)
        datetime.strptime(model["last_activity"], "%Y-%m-%dT%H:%M:%S.%fZ")

        endless = "print('running', flush=True)\nimport time\nwhile True: time.sleep(0.01)"
        channels.wait_for_output(request := channels.submit(endless), "running")
        assert server.request("POST", f"{path}/interrupt").status == 204
        assert channels.finish(request).error["ename"] == "KeyboardInterrupt"

        channels.run("open('out.csv', 'w').write('kept')")
        assert server.request("POST", f"{path}/restart", json={}).json["id"] == kernel
        assert channels.run("'v' in dir(), open('out.csv').read()").value == "(False, 'kept')"

        channels.wait_for_output(request := channels.submit(endless), "running")
        assert server.request("DELETE", path).status == 204
        assert channels.finish(request).status == "error"
        assert channels.close_code() == 1000
    assert server.request("GET", path).status == 404


def test_an_unknown_kernel_is_never_created(server):
    unknown = uuid.uuid4()
    for method, tail in [("GET", ""), ("POST", "/restart"), ("GET", "/channels"), ("GET", "")]:
        reply = server.request(method, f"/api/kernels/{unknown}{tail}")
        assert (reply.status, reply.json["reason"]) == (404, "not_found")


def test_an_editors_session_is_renamed_changes_kernel_and_takes_its_kernel_along(server):
    options = {"path": "a.ipynb", "name": "a", "type": "notebook", "kernel": {"name": "main"}}
    first = server.request("POST", "/api/sessions", json=options).json
    assert first["kernel"]["name"] == "main"
    assert server.request("POST", "/api/sessions", json=options).json["id"] == first["id"]
    path = f"/api/sessions/{first['id']}"
    assert server.request("PATCH", path, json={"path": "b.ipynb"}).json["name"] == "a"
    second = server.request("PATCH", path, json={"kernel": {"name": "small"}}).json
    assert (second["id"], second["path"]) == (first["id"], "b.ipynb")
    assert server.request("GET", f"/api/kernels/{first['kernel']['id']}").status == 404
    assert server.request("DELETE", path).status == 204
    assert server.request("GET", f"/api/kernels/{second['kernel']['id']}").status == 404
    assert server.request("POST", "/api/sessions", json={}).status == 400


def test_an_editor_finds_a_conversation_by_name_and_leaves_it_intact(server):
    server.execute("chat-7", "x = 7")
    (listed,) = [s for s in server.request("GET", "/api/sessions").json if s["name"] == "chat-7"]
    options = {"path": "look.ipynb", "kernel": {"id": listed["kernel"]["id"]}}
    mine = server.request("POST", "/api/sessions", json=options).json
    assert server.request("DELETE", f"/api/sessions/{mine['id']}").status == 204
    with Channels(server, listed["kernel"]["id"]) as channels:
        assert channels.run("x").value == "7"


def echo_buffers(channels, buffers, send=None):
    assert channels.run(ECHO).status == "ok"
    comm = {"comm_id": uuid.uuid4().hex, "target_name": "echo", "data": {}}
    channels.send(make_message("comm_open", comm))
    message = make_message("comm_msg", comm, buffers=buffers)
    (send or channels.send)(message)
    return channels.wait_for(message["header"]["msg_id"], lambda m: m["msg_type"] == "comm_msg")


@pytest.mark.parametrize("v1", [False, True])
def test_binary_buffers_travel_both_ways_in_either_framing(server, kernel, v1):
    with Channels(server, kernel, v1=v1) as channels:
        assert channels.socket.getsubprotocol() == (V1 if v1 else None)
        assert echo_buffers(channels, [b"\x89PNG\xff", b""])["buffers"] == [b"\x89PNG\xff", b""]


def test_the_gateway_client_gets_a_notice_in_place_of_binary_and_stays_alive(server, kernel):
    with Channels(server, kernel, agent=GATEWAY_CLIENT) as channels:
        # It puts binary messages in text frames.
        echo = echo_buffers(
            channels, [b"\x89PNG\xff"], lambda m: channels.socket.send(encode(m, v1=False))
        )
        assert (echo["buffers"], echo["content"]["data"]) == ([], {"buffer_paths": []})
        channels.wait_for_output(echo["parent_header"]["msg_id"], "kernel --server")
        assert channels.run("1 + 1").value == "2"


def test_a_large_display_fits_the_clients_limit_and_is_kept_as_a_file(server, kernel):
    code = "from IPython.display import HTML; display(HTML('a' * 4_000_000))"
    with Channels(server, kernel) as channels:
        assert len(channels.run(code).of_type("display_data")[0]["data"]["text/html"]) == 4_000_000
    with Channels(server, kernel, agent=OPEN_WEBUI) as channels:
        cell = channels.run(code)
        assert list(cell.of_type("display_data")[0]["data"]) == ["text/plain"]
        assert "at most 1 MiB" in cell.stderr
        saved = cell.stderr.split("saved as ")[1].rstrip(".\n")
        assert (
            server.request("GET", f"/v1/sessions/{kernel}/files/{saved}").body == b"a" * 4_000_000
        )

        assert channels.run("print('é\\x01' * 500_000)").stdout == "é\x01" * 500_000 + "\n"
        assert channels.run("raise ValueError('x' * 2_000_000)").error["ename"] == "ValueError"
        assert max(channels.sizes) < 2**20


def test_the_message_shapes_of_chat_products_are_understood(server, kernel):
    open_webui = {"date": "", "version": "5.3", "username": "user", "session": "s"}
    autogen = {"date": "2026-01-01T00:00:00.123", "version": "5.0", "username": "autogen"}
    smolagents = {"version": "5.0", "username": "anonymous", "session": "s"}
    shapes = [(open_webui, {"channel": "shell"}), (autogen, {"buffers": {}}), (smolagents, {})]
    for header, more in shapes:
        header |= {"msg_id": uuid.uuid4().hex, "msg_type": "execute_request"}
        content = {"code": "print('hi'); raise SystemError('y' * 300_000)", "silent": False}
        message = {"header": header, "parent_header": {}, "metadata": {}, "content": content}
        with Channels(server, kernel) as channels:
            cell = channels.finish(channels.send(message | more))
            assert (cell.stdout, cell.error["evalue"]) == ("hi\n", "y" * 300_000)
            kinds = [m["msg_type"] for m in channels.of(header["msg_id"])]
            assert kinds.index("execute_reply") > kinds.index("error")


def test_a_malformed_message_is_explained_and_the_socket_stays_usable(server, kernel):
    with Channels(server, kernel) as channels:
        channels.socket.send("{not json")
        channels.wait_for_output(None, "not a JSON object")
        channels.send(make_message("stop", {}, channel="host"))
        channels.wait_for_output(None, "its channel")
        assert channels.run("1 + 1").value == "2"


def test_input_is_asked_of_the_client_that_ran_the_cell(server, kernel):
    with Channels(server, kernel) as asker, Channels(server, kernel, v1=True) as watcher:
        watcher.run("pass")
        request = asker.submit("print(input('name? '))", allow_stdin=True)
        prompt = asker.wait_for(request, lambda m: m["msg_type"] == "input_request")
        answer = make_message("input_reply", {"value": "Ann"}, channel="stdin")
        asker.send(answer | {"parent_header": prompt["header"]})
        watcher.wait_for_output(request, "Ann")
        assert {m["channel"] for m in watcher.of(request)} == {"iopub"}


def test_a_client_whose_network_failed_silently_gets_every_line_once_and_in_order(server, kernel):
    code = WAIT_FOR + "for n in range(60): print(n, flush=True); n % 20 or wait_for(f'go{n}')"
    with Cable(server.port) as cable, Channels(server, kernel, name="tab", url=cable.url) as old:
        request = old.submit(code)
        old.wait_for_output(request, "0\n")
        old.socket.recv_data_frame(control_frame=True)  # answers the ping that followed
        old.finish(old.send(make_message("kernel_info_request", {}, channel="control")))
        cable.losing = {"down"}
        release(server, kernel, "go0")
        wait_until(lambda: b"20\\n" in cable.lost)
        cable.cut()
    release(server, kernel, "go20")
    with Channels(server, kernel, name="tab") as new:
        new.seen = old.seen
        release(server, kernel, "go40")
        lines = "".join(f"{n}\n" for n in range(60))
        assert new.finish(request).stdout == lines
    (cell,) = server.request("GET", f"/v1/sessions/{kernel}/notebook").json["cells"]
    assert "".join("".join(output["text"]) for output in cell["outputs"]) == lines


def test_a_client_behind_a_proxy_prefix_gets_what_it_missed_while_the_gateway_was_away(me):
    server = Server(me, "--base-path", "/kernels", "--keep-sessions", "--drain", "0")
    kernel = start_kernel(server)
    workspace = server.state / "sessions" / kernel / "workspace"
    with Channels(server, kernel, name="tab") as channels:
        code = (
            WAIT_FOR
            + "print('before', flush=True); wait_for('go'); print('after'); open('done', 'w')"
        )
        channels.wait_for_output(request := channels.submit(code), "before")
        server.kill()
    (workspace / "go").touch()
    wait_until((workspace / "done").exists)
    server.start()
    with Channels(server, kernel, name="tab") as channels:
        assert channels.finish(request).stdout.endswith("after\n")
        server.stop()
        assert channels.close_code() == 1011  # 1001 would stop JupyterLab from reconnecting


def test_endless_printing_is_cut_with_a_notice_and_can_be_interrupted(server):
    options = {"limits": {"max_output": "200k"}}
    kernel = server.request("PUT", "/v1/sessions/noisy", json=options).json["kernel_id"]
    with Channels(server, kernel, agent=GATEWAY_CLIENT) as channels:
        request = channels.submit(
            "for n in range(10**7): print('z' * 999); n == 2000 and open('loud', 'w')"
        )
        wait_until(lambda: server.file("GET", "noisy", "loud").status == 200)
        server.request("POST", f"/api/kernels/{kernel}/interrupt")
        cell = channels.finish(request)
    assert cell.error["ename"] == "KeyboardInterrupt"
    assert len(cell.stdout) < 300_000 and "--max-output" in cell.stdout + cell.stderr


def test_the_gateway_client_is_paced_and_loses_nothing(server, kernel):
    with Channels(server, kernel, agent=GATEWAY_CLIENT) as channels:
        cell = channels.run("for n in range(1200): display({'text/plain': str(n)}, raw=True)")
    assert [int(m["content"]["data"]["text/plain"]) for m in cell.outputs] == list(range(1200))


def test_a_client_that_reads_nothing_delays_nobody(server, kernel):
    flood = "for _ in range(120): display({'text/plain': 'z' * 100_000}, raw=True)"
    with Channels(server, kernel) as stuck, Channels(server, kernel, v1=True) as lively:
        request = stuck.submit(flood)
        lively.wait_for(request, lambda m: m["content"].get("execution_state") == "idle")
        assert lively.run("1 + 1").value == "2"
        assert len(stuck.finish(request).outputs) == 120


def test_a_kernel_that_dies_ends_its_request_with_an_error_and_idle(server):
    with Channels(server, start_kernel(server, json={"name": "small"})) as channels:
        assert channels.run("import os; os._exit(1)").error["ename"] == "KernelDied"
        greedy = channels.run("a = []\nfor _ in range(20): a.append(b'x' * 2**25)")
        assert greedy.error["ename"] == "MemoryLimitExceeded"
        assert channels.run("1 + 1").value == "2"


def test_work_is_never_idle_polling_is_and_a_silent_socket_outlasts_the_expiry(server):
    options = {"limits": {"idle_timeout": 1}}
    kernel = server.request("PUT", "/v1/sessions/drowsy", json=options).json["kernel_id"]
    with Channels(server, kernel) as silent, Channels(server, kernel) as poller:
        assert (
            silent.run("import time; time.sleep(1.5); v = open('note', 'w').write('kept')").status
            == "ok"
        )

        def ended_while_polled():
            poller.finish(poller.send(make_message("kernel_info_request", {}, channel="control")))
            poller.seen.clear()
            return "kernel_ended" in journal.read_text(errors="replace")

        journal = server.state / "sessions" / kernel / "journal"
        wait_until(ended_while_polled)
        wait_until(lambda: server.request("GET", "/v1/sessions/drowsy").json["status"] == "ended")
        assert silent.run("'v' in dir(), open('note').read()").value == "(True, 'kept')"


def test_revoking_a_token_closes_its_sockets(server, kernel):
    token = server.new_token()
    with Channels(server, kernel, token=token["token"]) as channels:
        assert channels.run("1").value == "1"
        server.command("token", "revoke", token["id"])
        assert channels.close_code() == 1008


def test_a_client_that_is_still_sending_too_large_a_message_hears_why(server, kernel):
    size = 33 << 20
    with Channels(server, kernel) as channels:
        channels.socket.sock.sendall(b"\x82\xff" + size.to_bytes(8, "big") + bytes(4 + size))
        assert channels.close_code() == 1009
        channels.socket.send_close(1009)
        assert channels.socket.sock.recv(1) == b""


def test_a_handshake_is_held_to_rfc_6455(server, kernel):
    key = "Sec-WebSocket-Key: " + "A" * 22 + "=="
    proper = f"GET /api/kernels/{kernel}/channels?token={server.token} HTTP/1.1\r\n"
    proper += "Host: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
    proper += f"{key}\r\nSec-WebSocket-Version: 13\r\n\r\n"

    def answer(old, new):
        with socket.create_connection(("127.0.0.1", server.port), WAIT) as connection:
            connection.sendall(proper.replace(old, new).encode())
            with connection.makefile(encoding="latin-1") as lines:
                head = list(itertools.takewhile(bool, map(str.strip, lines)))
        return [line for line in head if line.startswith(("HTTP", "Sec-"))]

    accepted = answer("", "")
    assert accepted[0].split()[1] == "101"
    for change in [
        ("Upgrade: websocket", "Upgrade: h2c, WebSocket"),
        ("Connection: Upgrade", "Connection: keep-alive\r\nconnection: upgrade"),
        (key, key + " "),
    ]:
        assert answer(*change) == accepted, change
    offers = f"{key}\r\nSec-WebSocket-Protocol: chat\r\nSec-WebSocket-Protocol: {V1}"
    assert answer(key, offers) == [*accepted, f"Sec-WebSocket-Protocol: {V1}"]
    for change in [
        ("HTTP/1.1", "HTTP/1.0"),
        ("Host: localhost\r\n", ""),
        ("Connection: Upgrade", "Connection: no-upgrade"),
        ("AA==", "AAAA"),
        ("AA==", "A!=="),
        (key, f"{key}\r\n{key}"),
        ("Version: 13", "Version: 8"),
    ]:
        status, *headers = answer(*change)
        assert (status.split()[1], headers) == ("400", ["Sec-WebSocket-Version: 13"]), change


def test_a_kernel_is_idle_after_a_checkpoint_and_after_a_cell_that_was_watched(server):
    kernel = start_kernel(server)
    path = f"/v1/sessions/{kernel}"
    for action, body in [("execute", {"code": "1"}), ("checkpoints", {})]:
        sent = server.send("POST", f"{path}/{action}", json=body)
        server.request("GET", path)
        assert server.receive(sent).status < 300
        assert server.request("GET", f"/api/kernels/{kernel}").json["execution_state"] == "idle"


def test_the_version_needs_no_token(server):
    assert "version" in server.request("GET", "/api", token="").json
    assert server.request("GET", "/api/status", token="").status == 401


def test_a_gateway_client_is_told_once_that_its_files_go_and_why_a_figure_is_blank(server):
    canvas = "{'state': {'_model_name': 'MPLCanvasModel'}}"
    with Channels(server, start_kernel(server), agent=GATEWAY_CLIENT) as channels:
        said = [channels.run(code).stderr for code in ["1", "open('a', 'w')", "open('b', 'w')"]]
        assert ["--tenant-folder" in text for text in said] == [False, True, False]
        code = f"from ipykernel.comm import Comm; c = Comm('jupyter.widget', data={canvas})"
        assert "%matplotlib inline" in channels.run(code).stderr


def test_an_image_too_large_for_the_client_comes_smaller(server):
    code = "import os, PIL.Image; PIL.Image.frombytes('RGB', (800, 800), os.urandom(1_920_000))"
    with Channels(server, start_kernel(server), agent=OPEN_WEBUI) as channels:
        cell = channels.run(code)
    (shown,) = cell.of_type("execute_result")
    assert 2**18 < len(shown["data"]["image/png"]) < 2**20 and cell.stderr == ""
