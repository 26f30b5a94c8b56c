"""
`serve` against jupyter_server with ipykernel, over the same REST and WebSocket calls.

`measure` compares the two. `crowd` holds 1,000 live sessions, and is run by name: `server.crowd`.
"""

import http.client
import json
import os
import socket
import statistics
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import psutil
import websocket
from support.server import Server
from support.user import wait_until

from bench.harness import Row, family, pss, timed

FIRST_RESULT = "import pandas as pd; pd.Series([1, 2, 3]).cumsum().max()"
STOCK = 4


class Api:
    """Does no more than the protocol asks, so that the server is what is measured."""

    def __init__(self, port, token, pid, state=None):
        self.port, self.token, self.pid, self.state = port, token, pid, state

    def call(self, method, path, body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        connection.request(method, path, body, {"Authorization": f"token {self.token}"})
        reply = connection.getresponse()
        body = reply.read()
        connection.close()
        assert reply.status < 300, body
        return body

    def memory(self):
        return sum(pss(process.pid) for process in family(self.pid))

    def cpu_seconds(self):
        return sum(sum(process.cpu_times()[:2]) for process in family(self.pid))


class Kernel:
    def __init__(self, api):
        self.api = api
        self.path = f"/api/kernels/{json.loads(api.call('POST', '/api/kernels'))['id']}"
        url = f"ws://127.0.0.1:{api.port}{self.path}/channels?token={api.token}"
        self.socket = websocket.create_connection(
            url, timeout=120, skip_utf8_validation=True, http_no_proxy=["127.0.0.1"]
        )

    def run(self, code, quick_ack=False):
        """Waits for the reply and for idle, and returns the last output's MIME bundle."""
        request = uuid.uuid4().hex
        header = {"msg_id": request, "msg_type": "execute_request", "session": "bench"}
        header |= {"username": "", "version": "5.3", "date": "2026-01-01T00:00:00Z"}
        message = {"header": header, "parent_header": {}, "metadata": {}, "channel": "shell"}
        self.socket.send(json.dumps(message | {"content": {"code": code, "silent": False}}))
        awaited, value = {"ok", "idle"}, None
        while awaited:
            if quick_ack:
                self.socket.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
            message = json.loads(self.socket.recv())
            content = message["content"]
            if message["parent_header"].get("msg_id") == request:
                assert "ename" not in content, content
                awaited.discard(content.get("status") or content.get("execution_state"))
                value = content.get("data", value)
        return value

    def round_trip(self, count, quick_ack=False):
        return statistics.median(timed(lambda: self.run("1 + 1", quick_ack)) for _ in range(count))

    def delete(self):
        self.socket.shutdown()
        self.api.call("DELETE", self.path)


def start_ours(user, *options, python=sys.executable):
    """Returns once the template has all its modules, and the stock has been forked from it."""
    server = Server(user, "--python", python, "--stock", STOCK, *options, lean=False)
    api = Api(server.port, server.token, server.process.pid, server.state)

    def use_up_stock():
        wait_for_stock(api)
        for _ in range(STOCK):
            Kernel(api).delete()

    while "--preload" not in options and "the template has also imported" not in server.log:
        assert "cold" not in server.log and "keeps to" not in server.log, server.log
        time.sleep(1)
        use_up_stock()
    use_up_stock()
    wait_for_stock(api)
    return api


def wait_for_stock(api):
    wait_until(lambda: b"sessions_ready %d" % STOCK in api.call("GET", "/metrics"), 120)


def start_peer(user, python=sys.executable):
    spec = {"argv": [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]}
    folder = user.mkdir(user.folder / "peer/kernels/python3")
    user.write(
        folder / "kernel.json", json.dumps(spec | {"display_name": "", "language": "python"})
    )
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    token = uuid.uuid4().hex
    argv = [sys.executable, "-m", "jupyter_server", "--allow-root", "--ip=127.0.0.1"]
    argv += [f"--port={port}", f"--IdentityProvider.token={token}"]
    argv += ["--ServerApp.jpserver_extensions={}"]
    environment = {
        "PATH": f"{sys.prefix}/bin:/usr/bin:/bin",
        "JUPYTER_PATH": str(user.folder / "peer"),
    }
    with open(os.devnull, "wb") as null:
        process = user.spawn(argv, stderr=null, env=environment)

    def listening():
        assert process.poll() is None, "jupyter_server exited"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    wait_until(listening, 120)
    return Api(port, token, process.pid)


def first_result(api):
    kernel = Kernel(api)
    assert "6" in kernel.run(FIRST_RESULT)["text/plain"]
    return kernel


def start_many(api, count):
    """Two at a time for each CPU, which keeps either server busy."""
    with ThreadPoolExecutor(2 * len(os.sched_getaffinity(0))) as pool:
        return list(pool.map(lambda _: first_result(api), range(count)))


def figures(api, starts):
    kernels = start_many(api, STOCK)  # uses up the stock
    began = time.perf_counter()
    kernels += start_many(api, starts)
    rate = starts / (time.perf_counter() - began)
    time.sleep(1)
    # Without a quick acknowledgement, most of jupyter_server's round trip is a wait for one.
    trip = kernels[0].round_trip(300, quick_ack=True)
    for kernel in kernels:
        kernel.delete()
    return rate, trip


def measure(user):
    rate, trip = zip(figures(start_ours(user), 100), figures(start_peer(user), 16))
    title = "Sessions started, to a first pandas result"
    return [
        Row(title, *rate, "/s", "25x", rate[0] >= 25 * rate[1], (title, "jupyter_server")),
        Row("Round trip of a cell over a WebSocket", *trip, "ms", None, None),
    ]


def crowd(user, count=1000, idle_seconds=20):
    api = start_ours(user, "--max-sessions", count)
    kernel = first_result(api)
    wait_for_stock(api)
    alone = kernel.round_trip(1000)
    available = psutil.virtual_memory().available
    others = start_many(api, count - 1)
    wait_for_stock(api)
    time.sleep(5)  # for the timers that follow a cell

    before, began = api.cpu_seconds(), time.monotonic()
    time.sleep(idle_seconds)
    seconds = time.monotonic() - began
    idle = (api.cpu_seconds() - before) / seconds * 100
    crowded = kernel.round_trip(1000)
    machine = (available - psutil.virtual_memory().available) / 1e9
    total, gateway = api.memory() / 1e3, psutil.Process(api.pid).memory_info().rss / 1e6
    for each in kernel, *others:
        each.delete()

    name = f"{count:,} sessions"
    return [
        Row(f"{name}: memory (PSS)", total, None, "GB", "under 12", total < 12),
        Row(
            f"{name}: fall in the machine's free memory",
            machine,
            None,
            "GB",
            "under 12",
            machine < 12,
        ),
        Row(f"{name}: the gateway (RSS)", gateway, None, "MB", "under 50", gateway < 50),
        Row(f"{name}: idle CPU, of one core", idle, None, "%", "under 2", idle < 2),
        Row(
            f"{name}: round trip, against one", crowded, alone, "ms", "1.5x", crowded <= 1.5 * alone
        ),
    ]
