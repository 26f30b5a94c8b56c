"""Who may use a server, how much of it, and over what."""

import copy
import http.client
import json
import os
import socket
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from support.channels import Channels, start_kernel
from support.server import WAIT, Server
from support.serving import hold, metrics, raw, release, result_of, shared_server
from support.user import files_beneath, wait_until

TENANTS = {
    "small": {"max-sessions": 1},
    "thin": {"max-memory": "1G"},
    "hasty": {"max-rate": 0.01},
}


@pytest.fixture(scope="module")
def server():
    options = "--allow-origin", "https://chat.example", "--server-name", "kernels.example"
    with shared_server(*options, config={"tenants": TENANTS}) as running:
        yield running


def token_of(server, tenant, *options):
    return server.new_token("--tenant", tenant, *options)["token"]


def probe(server, **options):
    return server.request("GET", "/v1/profiles", **options)


def test_a_token_works_in_three_places_and_is_written_nowhere(server):
    token = token_of(server, "careful")
    for scheme in "token", "Bearer":
        assert probe(server, token="", headers={"Authorization": f"{scheme} {token}"}).status == 200
    assert server.request("GET", f"/v1/sessions?token={token}", token="").status == 200
    assert server.request("GET", f"/v1/sessions/absent?token={token}", token="").status == 404
    for wrong in "", token[:-1], token + "0":
        assert probe(server, token=wrong).refusal == (401, "unauthorized")
    assert server.request("GET", "/metrics", token="").status == 401
    assert server.request("GET", "/healthz", token="").status == 200

    stored = b"".join(files_beneath(server.state).values())
    written = stored + (server.log + server.command("token", "list", "--json")).encode()
    assert b"careful" in stored
    assert token.encode() not in written and server.token.encode() not in written


def test_a_revoked_token_stops_at_once_even_in_mid_stream(server):
    token = server.new_token("--tenant", "leaving")
    events = hold(server, "a", token=token["token"])
    server.command("token", "revoke", token["id"])
    assert probe(server, token=token["token"]).status == 401
    with suppress(http.client.IncompleteRead, ConnectionError):
        assert "result" not in dict(events)
    assert token["id"] not in server.command("token", "list")
    assert (
        server.request("DELETE", "/v1/sessions/a", token=token_of(server, "leaving")).status == 204
    )


def test_a_token_expires(server):
    assert probe(server, token=token_of(server, "brief", "--expires", "1h")).status == 200
    token = token_of(server, "brief", "--expires", "0.2")
    wait_until(lambda: probe(server, token=token).status == 401)


def test_tokens_made_elsewhere_come_and_go_with_a_mounted_secret(user):
    vault, mounted = user.home / "vault", user.mkdir(user.folder / "mounted")
    made = json.loads(user.run("token", "create", "--json", "--state", vault).stdout)
    server = Server(user, "--tokens", mounted)
    assert probe(server, token=made["token"]).status == 401

    # As the kubelet lays a Secret out.
    (mounted / "..data").mkdir()
    (mounted / "..data" / made["id"]).write_bytes((vault / "tokens" / made["id"]).read_bytes())
    (mounted / made["id"]).symlink_to(f"..data/{made['id']}")
    assert probe(server, token=made["token"]).status == 200
    (mounted / made["id"]).unlink()
    assert (probe(server, token=made["token"]).status, probe(server).status) == (401, 200)


def test_only_an_operator_lists_every_tenants_names(server):
    token = token_of(server, "listed")
    server.request("PUT", "/v1/sessions/theirs", json={}, token=token)
    assert b"theirs" in server.request("GET", "/v1/names").body.splitlines()
    assert server.request("GET", "/v1/names", token=token).refusal == (403, "forbidden")


def test_tenants_share_names_but_nothing_else(server):
    ours, theirs = token_of(server, "ours"), token_of(server, "theirs")
    server.execute("chat", "open('f', 'w').close(); x = 1", token=ours)
    kernel_id = server.request("GET", "/v1/sessions/chat", token=ours).json["kernel_id"]
    for path in "", "/files", "/files/f", "/notebook", "/receipt":
        assert server.request("GET", f"/v1/sessions/{kernel_id}{path}", token=ours).status == 200
        for name in "chat", kernel_id:
            assert server.request("GET", f"/v1/sessions/{name}{path}", token=theirs).status == 404
    assert server.request("DELETE", f"/v1/sessions/{kernel_id}", token=theirs).status == 404
    assert server.request("GET", "/v1/sessions", token=theirs).json == {"sessions": []}
    assert server.value(kernel_id, "'x' in dir()", token=theirs) == "False"
    assert server.value("chat", "x", token=ours) == "1"

    assert 'sessions_created_total{tenant="ours"}' in metrics(server)
    assert all('"theirs"' in series for series in metrics(server, token=theirs))


def test_a_token_s_profiles_decide_its_datasets(user):
    data = user.write(user.folder / "pay.csv", "secret")
    datasets = {"dataset": {"pay": str(data), "copy": str(data)}}
    server = Server(user, config={"default": "hr", "profiles": {"hr": datasets, "public": {}}})
    public = token_of(server, "default", "--profile", "public")
    look = "import glob; glob.glob('/data/*')"
    server.request("PUT", "/v1/sessions/hr", json={"datasets": ["pay"]})
    assert server.value("hr", look) == "['/data/pay']"

    assert server.value("other", look, token=public) == "[]"
    assert [p["name"] for p in probe(server, token=public).json["profiles"]] == ["public"]
    assert (
        server.request("PUT", "/v1/sessions/b", json={"profile": "hr"}, token=public).status == 404
    )
    assert server.request("GET", "/v1/sessions/hr/files", token=public).status == 404
    reply = server.request("POST", "/v1/sessions/hr/execute", json={"code": look}, token=public)
    assert reply.status == 409


def test_a_full_tenant_gets_429_and_its_running_work_goes_on(server):
    token = token_of(server, "small")
    events = hold(server, "first", token=token)
    refused = server.request("PUT", "/v1/sessions/second", token=token)
    assert refused.refusal == (429, "full") and int(refused.headers["Retry-After"]) > 0
    release(server, "first", token=token)
    assert result_of(events)["status"] == "ok"
    server.request("DELETE", "/v1/sessions/first", token=token)
    assert server.request("PUT", "/v1/sessions/second", token=token).status == 201


def test_memory_and_request_rate_are_limited_for_each_tenant(server):
    def create(name, memory):
        body = {"limits": {"memory": memory}}
        return server.request("PUT", f"/v1/sessions/{name}", json=body, token=thin).status

    thin, hasty = token_of(server, "thin"), token_of(server, "hasty")
    assert [create("a", "2G"), create("a", "600M"), create("b", "600M")] == [400, 201, 429]
    assert probe(server, token=hasty).status == 200
    refused = probe(server, token=hasty)
    assert refused.refusal == (429, "rate_limited") and int(refused.headers["Retry-After"]) > 1
    assert probe(server, token=thin).status == 200


def test_all_tenants_share_the_server_s_memory(me):
    server = Server(me, "--max-memory", "1G", "--memory", "600M")
    other = token_of(server, "other")
    assert server.request("PUT", "/v1/sessions/a").status == 201
    refused = server.request("PUT", "/v1/sessions/b", token=other)
    assert refused.refusal == (429, "full") and "The server" in refused.json["message"]
    server.request("DELETE", "/v1/sessions/a")
    assert server.request("PUT", "/v1/sessions/b", token=other).status == 201


def test_all_tenants_share_the_server_s_request_rate(me):
    server = Server(me, "--max-rate", "0.01")
    other = token_of(server, "other")
    assert probe(server).status == 200
    refused = probe(server, token=other)
    assert refused.refusal == (429, "rate_limited") and int(refused.headers["Retry-After"]) > 1
    assert server.request("GET", "/healthz", token="").status == 200


def test_the_whole_server_has_limits_too(me):
    server = Server(me, "--max-sessions", "1", "--max-connections", "4")
    other = token_of(server, "other")
    assert server.request("PUT", "/v1/sessions/a").status == 201
    assert server.request("PUT", "/v1/sessions/b", token=other).refusal == (429, "full")

    def admitted():
        connection = server.send("GET", "/v1/profiles")
        response = connection.getresponse()
        response.read()
        return response.status == 200 and connection

    held = [wait_until(admitted) for _ in range(4)]
    assert probe(server).refusal == (503, "too_many_connections")
    assert server.request("GET", "/healthz", token="").status == 200
    assert server.request("GET", "/v1/profiles", token=other).status == 200
    for connection in held:
        connection.close()
    wait_until(lambda: probe(server).status == 200)


def test_foreign_pages_and_names_are_refused(server):
    own = f"http://127.0.0.1:{server.port}"
    for headers in {"Origin": own}, {"Host": "localhost:1"}, {"Host": "Kernels.example"}:
        assert probe(server, headers=headers).status == 200
    for origin in "https://other.example", "null", "https://chat.example.other.example":
        assert probe(server, headers={"Origin": origin}).refusal == (403, "origin_not_allowed")
    assert probe(server, headers={"Host": "other.example"}).refusal == (403, "host_not_allowed")

    page = {"Origin": "https://chat.example", "Access-Control-Request-Headers": "authorization"}
    preflight = server.request("OPTIONS", "/v1/sessions/a", headers=page, token="")
    assert preflight.status == 204 and "PUT" in preflight.headers["Access-Control-Allow-Methods"]
    assert probe(server, headers=page).headers["Access-Control-Allow-Origin"] == page["Origin"]


def test_an_oversized_body_or_head_is_refused(server):
    path = "/v1/sessions/a/execute"
    for body in b" " * (9 << 20), iter([b" " * (1 << 20)] * 9):
        assert server.request("POST", path, body=body).refusal == (413, "body_too_large")
    assert server.request("GET", "/healthz", body=b" " * 5000, token="").status == 413
    with raw(server, f"POST {path}", f"Content-Length: {1 << 40}") as unsent:
        assert unsent.recv(12) == b"HTTP/1.1 413"
    with raw(server, "GET /healthz", "Padding: " + "x" * 33_000) as long, suppress(ConnectionError):
        assert long.recv(12) == b"HTTP/1.1 431"


def test_a_tenant_that_hoards_unfinished_requests_holds_up_only_itself(server):
    other = token_of(server, "bystander")
    with ExitStack() as hoard:
        for _ in range(257):
            upload = raw(server, "PUT /v1/sessions/hoard/files/f", "Content-Length: 1")
            hoard.enter_context(upload)
        wait_until(lambda: probe(server).status == 429)
        assert probe(server).refusal == (429, "too_much_in_flight")
        assert probe(server, token=other).status == 200
    wait_until(lambda: probe(server).status == 200)


def test_a_half_sent_websocket_message_counts_as_in_flight(server):
    def send(channels, first_byte, size):
        channels.socket.sock.sendall(
            bytes([first_byte, 0xFF]) + size.to_bytes(8, "big") + bytes(4 + size)
        )

    server = copy.copy(server)
    server.token = token_of(server, "talker")
    kernel = start_kernel(server)
    with ExitStack() as hoard, Channels(server, kernel) as one, Channels(server, kernel) as two:
        send(one, 0x02, 8 << 20)
        one.socket.ping()
        while one.socket.recv_frame().opcode != 0xA:
            pass
        for _ in range(250):
            hoard.enter_context(raw(server, "PUT /v1/sessions/hoard/files/f", "Content-Length: 1"))
        wait_until(lambda: probe(server).status == 429)
        assert two.run("1 + 1").value == "2"
        send(two, 0x82, 1 << 20)
        assert two.close_code() == 1009

        send(one, 0x80, 1 << 16)
        assert one.close_code() == 1009
        wait_until(lambda: probe(server).status == 200)
        with Channels(server, kernel) as three:
            for _ in range(3):
                send(three, 0x82, 4 << 20)
            assert three.run("1 + 1").value == "2"
    server.request("DELETE", f"/api/kernels/{kernel}")


def test_a_client_that_trickles_its_head_is_dropped(me):
    server = Server(me, "--header-timeout", "1")
    with socket.create_connection(("127.0.0.1", server.port), WAIT) as slow:
        slow.sendall(b"GET /healthz HTTP/1.1\r\nSlow: ")

        def dropped():
            try:
                slow.sendall(b"x")
            except ConnectionError:
                return True

        wait_until(dropped)
    assert server.request("GET", "/healthz").status == 200


def test_tls_and_a_base_path_with_a_key_that_only_its_owner_can_read(user):
    cert, key = user.folder / "cert.pem", user.folder / "key.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    where = ["-addext", "subjectAltName=IP:127.0.0.1", "-out", cert, "-keyout", key]
    subprocess.run([*make.split(), *where], check=True, capture_output=True)
    user.own(key).chmod(0o600)
    server = Server(user, "--tls-cert", cert, "--tls-key", key, "--base-path", "a/b/", ca=cert)
    assert server.url == f"https://127.0.0.1:{server.port}/a/b"
    content = os.urandom(3 << 20)
    server.file("PUT", "a", "f", body=content)
    assert server.file("GET", "a", "f").body == content
    assert result_of(server.events("a", "print(1)"))["stdout"] == "1\n"
    assert server.request("GET", "/openapi.json").json["servers"] == [{"url": "/a/b"}]
    server.url = server.url.removesuffix("/a/b")
    assert (probe(server).status, server.request("GET", "/healthz").status) == (404, 200)

    status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert "\nUid:\t0\t" not in status and "CapEff:\t0000000000000000" in status
    server.stop()
    done = user.run("serve", "--listen", "0", "--tls-cert", key, "--tls-key", cert)
    assert done.returncode == 2 and "its own key" in done.stderr


@pytest.mark.parametrize(
    ("arguments", "config", "hint"),
    [
        (["--listen", "localhost"], {}, "HOST:PORT"),
        (["--tls-cert", "c.pem"], {}, "give both"),
        (["--max-sessions", "many"], {}, "whole number"),
        (["--allow-origin", "chat.example"], {}, "https://HOST"),
        (["--host-number", "1000"], {}, "from 0 to 999"),
        (["--listen", "127.0.0.1:0", "--tokens", "absent"], {}, "folder of tokens absent"),
        ([], {"server": {"retian": "1d"}}, '"retain"'),
        ([], {"tenants": {"a": {"max-memory": "lots"}}}, 'tenant "a"'),
    ],
)
def test_a_bad_setting_is_explained(me, arguments, config, hint):
    path = me.write(me.home / "config.json", json.dumps(config))
    done = me.run("serve", "--config", path, *arguments)
    assert done.returncode == 2 and hint in done.stderr
