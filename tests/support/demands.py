"""
What one tenant might do to a server. Each function prepares, and returns one round of the demand.
Every flood is bounded.
"""

import http.client
import json
import time
from contextlib import ExitStack, suppress

from support.load import MIB, LeanClient, scaled
from support.serving import HELD, raw
from support.state import add_sessions, add_tokens

CONNECTIONS = max(scaled(4096), 256)
OPTIONS = ["--disk", "4G", "--max-output", "64M", "--max-connections", str(CONNECTIONS)]
LINGER = 1  # seconds for which a client holds on without reading


def _leave_unread(server, count, head, *headers, body=b""):
    with ExitStack() as stack:
        for _ in range(count):
            with suppress(ConnectionError):
                stack.enter_context(raw(server, head, *headers)).sendall(body)
        time.sleep(LINGER)


def abandoned_receipts(server):
    server.execute("a", "for i in range(40): open(f'hole{i}', 'w').truncate(2**31)")
    return lambda: _leave_unread(server, scaled(40), "GET /v1/sessions/a/receipt")


def dense_bodies(server):
    server.request("POST", "/v1/sessions/a/execute", json={"code": HELD, "wait": False})
    call = {"name": "execute", "arguments": {"code": "1"}, "_meta": {"a": [{}] * (MIB // 3)}}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    body = json.dumps(message, separators=(",", ":")).encode()
    length = f"Content-Length: {len(body)}"
    return lambda: _leave_unread(server, scaled(80), "POST /mcp?session=a", length, body=body)


def unread_notebooks(server):
    server.execute("a", "print('x' * 2**25)")
    return lambda: _leave_unread(server, scaled(240), "GET /v1/sessions/a/notebook")


def idle_connections(server):
    return lambda: _leave_unread(server, CONNECTIONS + 100, "GET /v1/sessions/absent")


def many_tokens(server):
    add_tokens(server.state, [f"secret-{i}" for i in range(scaled(300_000))])
    return lambda: server.command("token", "revoke", server.new_token()["id"])


def long_lists(server):
    """As many sessions as one tenant may keep."""
    server.kill()
    add_sessions(server.state, [f"s{i}" for i in range(scaled(100_000))])
    server.start()

    def read_list():
        with raw(server, "GET /v1/sessions") as connection:
            response = http.client.HTTPResponse(connection)
            response.begin()
            assert response.status == 200
            while response.read(MIB):
                pass

    return read_list


def many_uploads(server):
    def upload_all():
        client = LeanClient(server)
        for number in range(scaled(30_000)):
            client.request("PUT", f"/v1/sessions/a/files/{number}", "content")

    return upload_all


def runaway_writer(server):
    server.request("PUT", "/v1/sessions/a", json={"limits": {"disk": "16M"}})
    write = "import uuid\nfor _ in range(64): open(uuid.uuid4().hex, 'wb').write(bytes(2**20))"

    def write_and_print():
        client = LeanClient(server)
        client.execute("a", write)
        client.execute("a", "print('x' * 2**23)")

    return write_and_print


ALL = [
    abandoned_receipts,
    dense_bodies,
    unread_notebooks,
    idle_connections,
    many_tokens,
    long_lists,
    many_uploads,
    runaway_writer,
]
