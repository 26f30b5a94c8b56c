"""--allow-tcp, against listeners of the test's own. peers/test_databases.py has PostgreSQL."""

import json
import os
import socket
import socketserver
import threading

import pytest
from support import notebook
from support.kernel import Kernel
from support.server import Server
from support.user import PYTHON, wait_until

TALK = """
import socket
def talk(host, port, data=b"ping"):
    with socket.create_connection((host, port)) as connection, connection.makefile("rb") as lines:
        if not lines.readline():
            return None
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return lines.read() == data
"""


class Echo(socketserver.StreamRequestHandler):
    """Speaks first, as MySQL does, and answers only when the client has finished."""

    def handle(self):
        self.server.visits += 1
        self.wfile.write(b"hello\n")
        self.wfile.write(self.rfile.read())


def echo(user):
    server = user.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo))
    server.visits, server.port = 0, server.server_address[1]
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    user.callback(server.shutdown)
    return server


def test_one_host_and_port_is_reached_and_every_refusal_names_its_cause(user):
    allowed, private, other = echo(user), echo(user), echo(user)
    closed = user.enter_context(socket.socket())
    closed.bind(("127.0.0.1", 0))
    down = closed.getsockname()[1]
    rules = [f"localhost:{allowed.port}", f"127.0.0.1:{allowed.port}", f"localhost:{private.port}"]
    rules += [f"127.0.0.1:{down}"]
    http = f"--allow-host=127.0.0.1:{other.port}"
    kernel = Kernel(user, http, *(f"--allow-tcp={rule}" for rule in rules))
    kernel.run(TALK)
    assert kernel.run(f"talk('localhost', {allowed.port}, bytes(4 << 20))").value == "True"
    assert f"localhost:{allowed.port} allowed" in kernel.log

    said = kernel.run(f"talk('localhost', {private.port})").stderr
    assert "private address; kernelhost also needs --allow-tcp" in said
    assert "Connection refused" in kernel.run(f"talk('127.0.0.1', {down})").stderr
    said = kernel.run(f"talk('127.0.0.1', {other.port})").error["traceback"][-1]
    assert f"--allow-tcp 127.0.0.1:{other.port}" in said
    fetch = "import urllib.request as u; u.build_opener(u.ProxyHandler({})).open"
    said = kernel.run(f"{fetch}('http://localhost:{other.port}/')").error["traceback"][-1]
    assert f"--allow-host localhost:{other.port}" in said
    proxied = kernel.run(f"u.urlopen('http://127.0.0.1:{down}/')").error
    assert "cannot reach" in proxied["evalue"] and "--allow" not in proxied["traceback"][-1]
    assert (allowed.visits, private.visits, other.visits) == (1, 0, 0)


def test_connections_are_audited_on_a_server_and_counted_in_a_receipt(me):
    listener = echo(me)
    rule, call = f"127.0.0.1:{listener.port}", f"talk('127.0.0.1', {listener.port})"
    server = Server(me, "--allow-tcp", rule, "--preload", "none")
    assert server.value("a", TALK + call) == "True"
    wait_until(lambda: [each for each in server.audit if each.get("port") == listener.port])

    source = notebook.write(me, TALK, call, call)
    notebook.run(me, source, "--allow-tcp", rule, "--receipt", "receipt")
    receipt = json.loads((me.work / "receipt").read_text())["receipt"]
    assert [(each["port"], each["connections"]) for each in receipt["hosts"]] == [
        (listener.port, 2)
    ]
    assert receipt["controls"]["allow-tcp"] == [rule]


# In a network of its own, where it is the only host and has every address.
ELSEWHERE = """
ip link set lo up
ip address add 10.20.30.40/32 dev lo
mount --bind hosts /etc/hosts
exec "$0" -c '
import socket, subprocess, sys
listener = socket.create_server(("10.20.30.40", 443))
run = subprocess.Popen(sys.argv[1:])
for _ in range(2):
    listener.accept()[0].sendall(b"hello")
sys.exit(run.wait())' "$@"
"""


def test_a_host_is_reached_by_its_own_name_or_address_even_on_a_low_port(me):
    if os.geteuid() != 0:
        pytest.skip("only root can make the test a network")
    me.write(me.work / "hosts", "10.20.30.40 db.example.org\n")
    greet = "socket.create_connection(({!r}, 443)).recv(9)".format
    cells = "import socket", greet("DB.example.org"), greet("10.20.30.40")
    command = [me.program, "run", notebook.write(me, *cells), "-o", "out.ipynb"]
    rules = ["--allow-tcp", "db.example.org:443", "--allow-tcp", "10.20.30.40:443"]
    process = me.spawn(["unshare", "-mn", "sh", "-ec", ELSEWHERE, PYTHON, *command, *rules])
    assert process.wait(60) == 0
    shown = map(notebook.shown, notebook.read(me.work / "out.ipynb").cells)
    assert list(shown) == [[], ["b'hello'"], ["b'hello'"]]
