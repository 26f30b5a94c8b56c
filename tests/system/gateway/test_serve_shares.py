"""No tenant can take the memory, threads or connections that another needs."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from support.processes import gateway_of
from support.server import Server
from support.serving import hold, raw, release, result_of
from support.user import wait_until


def test_a_tenant_that_holds_every_connection_gives_some_up(me):
    server = Server(me, "--max-connections", "6")
    other = server.new_token("--tenant", "other")["token"]
    running = hold(server, "a")

    def connect(stack, **options):
        connection = server.send("GET", "/v1/profiles", **options)
        stack.callback(connection.close)
        response = connection.getresponse()
        return response.read() and response.status

    with ExitStack() as stack:
        assert [connect(stack) for _ in range(6)] == [200] * 5 + [503]
        for _ in range(80):
            silent = server.connect()
            silent.connect()
            stack.callback(silent.close)
        assert server.request("GET", "/healthz", token="").status == 200
        assert [connect(stack, token=other) for _ in range(3)] == [200] * 3
    wait_until(lambda: server.request("GET", "/v1/profiles").status == 200)
    release(server, "a")
    assert result_of(running)["status"] == "ok"


def test_memory_is_counted_as_parsed_and_as_replied(me):
    server = Server(me, "--max-output", "64M")
    other = server.new_token("--tenant", "other")["token"]
    dense = {"jsonrpc": "2.0", "id": 1, "method": "ping", "params": {"_meta": [{}] * 350_000}}
    reply = server.request("POST", "/mcp", json=dense)
    assert reply.status == 413 and b"JSON values" in reply.body

    server.execute("a", "print('x' * 40_000_000)")
    with ExitStack() as stack:
        statuses = []
        while b"429" not in statuses:
            assert len(statuses) < 8
            unread = stack.enter_context(raw(server, "GET /v1/sessions/a/notebook"))
            statuses.append(unread.recv(12)[9:])
        assert set(statuses[:-1]) == {b"200"}
        assert server.request("GET", "/v1/profiles", token=other).status == 200


def test_disk_is_charged_for_ended_sessions_too(me):
    server = Server(me, config={"tenants": {"default": {"max-disk": "3M"}}})
    other = server.new_token("--tenant", "other")["token"]
    two = bytes(2 << 20)
    assert server.file("PUT", "a", "f", body=two).status == 201
    server.stop()
    server.start()
    assert server.file("PUT", "b", "f", body=two).refusal == (413, "disk_quota_exceeded")
    assert server.file("PUT", "b", "f", body=two, token=other).status == 201
    server.execute("b", "with open('f', 'wb') as f: f.write(bytes(2**21))")
    wait_until(lambda: server.file("PUT", "b", "empty", body=b"").status == 413)
    assert "of its 3 MiB" in server.request("PUT", "/v1/sessions/c").json["message"]
    assert server.file("DELETE", "a", "f").status == 204
    wait_until(lambda: server.request("PUT", "/v1/sessions/c").status == 201)


def test_long_jobs_delay_nobody_and_stop_when_their_client_leaves(me):
    """Each receipt would hash a terabyte, so a server that finished one could not stop in time."""
    server = Server(me)
    other = {"token": server.new_token("--tenant", "other")["token"]}
    server.file("PUT", "b", "small", body=b"hi", **other)
    server.execute("a", "for i in range(2000): open(f'hole{i}', 'w').truncate(2**29)")
    gateway = gateway_of(server)
    before = sum(gateway.cpu_times()[:2])
    with ExitStack() as stack:
        for _ in range(8):
            stack.enter_context(raw(server, "GET /v1/sessions/a/receipt"))
        wait_until(lambda: sum(gateway.cpu_times()[:2]) > before + 0.1)
        assert server.file("GET", "b", "small", **other).body == b"hi"
        assert server.request("GET", "/v1/sessions/b/notebook", **other).status == 200
        assert server.file("PUT", "a", "small", body=b"hi").status == 201
    server.stop()


def test_bodies_that_wait_for_their_turns_arrive_whole(me):
    server = Server(me)
    tokens = [server.token, server.new_token("--tenant", "other")["token"]]
    content = os.urandom(8 << 20)

    def upload(number):
        token = tokens[number % 2]
        with raw(server, "PUT /v1/sessions/a/files/left", f"Content-Length: {2**24}") as leaving:
            leaving.sendall(content)
        assert server.file("PUT", "a", str(number), body=content, token=token).status == 201
        return server.file("GET", "a", str(number), token=token).body == content

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(upload, range(8)))
    assert server.file("GET", "a", "left").status == 404
    server.stop()
