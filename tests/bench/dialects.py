"""
One cell's round trip in each dialect, against the session API's on the same server. LibreChat's
cells each get a new jail, so there the session API starts and deletes a session too.
"""

import json
import socket
import statistics
import sys

from support.channels import Channels, make_message, start_kernel
from support.server import Server

from bench.harness import Row, timed
from bench.server import start_ours, wait_for_stock

ROUNDS = 1000
TARGET = 1.3


def poster(user, server, path, body, headers, expected):
    """A client that parses nothing, so that the server is what is measured."""
    payload = json.dumps(body)
    headers = {"Host": "127.0.0.1", "Content-Length": len(payload), **headers}
    lines = [f"POST {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    request = "\r\n".join([*lines, "", payload]).encode()
    connection = user.enter_context(socket.create_connection(("127.0.0.1", server.port)))

    def post():
        connection.sendall(request)
        reply = b""
        while not reply.endswith((b"}", b"\r\n0\r\n\r\n")):
            reply += connection.recv(65536) or sys.exit("the server hung up")
        assert expected in reply, reply

    return post


def channels_client(user, server):
    connection = user.enter_context(Channels(server, start_kernel(server))).socket
    request = json.dumps(make_message("execute_request", {"code": "6*7", "silent": False}))

    def run():
        connection.send(request)
        reply = b""
        while b'"idle"' not in reply:
            reply += connection.sock.recv(65536) or sys.exit("the server hung up")
        assert b'"42"' in reply, reply

    return run


def compare(clients, rounds, peer, before=lambda: None):
    times = {name: [] for name in clients}
    for _ in range(rounds):  # in turns, so that all meet the same noise
        for name, client in clients.items():
            before()
            times[name].append(timed(client))
    base = statistics.median(times.pop("session"))
    for name, each in times.items():
        ms, title = statistics.median(each), f"{name} round trip, against {peer}"
        yield Row(title, ms, base, "ms", f"within {TARGET}x", ms <= TARGET * base)


def measure(user):
    server = Server(user, "--python", sys.executable)
    token = {"Authorization": f"Bearer {server.token}"}
    sandbox = server.request("POST", "/v2/sandboxes", json={}).json
    access = {"E2b-Sandbox-Id": sandbox["sandboxID"], "X-Access-Token": sandbox["envdAccessToken"]}
    cell = {"code": "6*7"}
    tool = {"name": "execute", "arguments": cell | {"session": "mcp"}}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": tool}
    clients = {
        "session": poster(user, server, "/v1/sessions/api/execute", cell, token, b'"42"'),
        "Jupyter WebSocket": channels_client(user, server),
        "MCP": poster(user, server, "/mcp", call, token, b'"42\\n"'),
        "E2B": poster(user, server, "/execute", cell, access, b'"42"'),
    }
    yield from compare(clients, ROUNDS, "the session API")

    def new_session():
        api.call("POST", "/v1/sessions/once/execute", json.dumps({"code": "print(6*7)"}))
        api.call("DELETE", "/v1/sessions/once")

    def librechat():
        body = json.dumps({"lang": "py", "code": "print(6*7)"})
        assert b"42" in api.call("POST", "/librechat/exec", body)

    api = start_ours(user, "--preload", "json")
    clients = {"session": new_session, "LibreChat": librechat}
    yield from compare(clients, ROUNDS // 20, "a new session's", lambda: wait_for_stock(api))
