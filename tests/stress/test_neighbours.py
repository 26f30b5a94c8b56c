"""An ordinary session answers promptly beside sessions at their quotas, or a demanding tenant."""

import multiprocessing
import resource
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import demands
from support.load import MIB, LeanClient, host_memory, percentile, report, scaled, timed
from support.processes import gateway_of, private_memory
from support.server import Server

QUOTAS = "--cpus 0.25 --memory 256M --pids 32 --disk 32M --max-output 1M --timeout 2".split()
ROUND_TRIPS = scaled(3000)
PAUSE = 0.005

# Each would stop by itself if its quota failed. With it goes the sign that the quota was met.
NOISE = {
    "cpu": (
        "import time\nend = time.time() + 10\nwhile time.time() < end: pass",
        lambda result: result["status"] == "timeout",
    ),
    "memory": (
        "held = []\nfor _ in range(128): held.append(b'x' * 2**22)",
        lambda result: result["status"] == "out_of_memory",
    ),
    "processes": (
        "import subprocess\nheld = []\n"
        "try:\n  for _ in range(64): held.append(subprocess.Popen(['sleep', '5']))\n"
        "finally:\n  for each in held: each.kill(); each.wait()",
        lambda result: result["error"] and result["error"]["name"] == "BlockingIOError",
    ),
    "disk": (
        "import os, time\nos.system('rm -f part*')\n"
        "for i in range(128): open(f'part{i}', 'wb').write(bytes(2**20))\ntime.sleep(1)",
        lambda result: "--disk" in str(result),
    ),
    "output": (
        "for _ in range(100_000): print('x' * 1000)",
        lambda result: result["truncated"],
    ),
}


def measure(client):
    """The 99th percentiles of a cell's round trip and of /healthz, in milliseconds."""
    cells, checks = [], []
    for _ in range(ROUND_TRIPS):
        cells.append(timed(client.value, "ordinary", "1 + 1"))
        checks.append(timed(client.request, "GET", "/healthz"))
        time.sleep(PAUSE)  # as a person's cells do not follow each other at once
    return percentile(cells, 0.99) * 1e3, percentile(checks, 0.99) * 1e3


def test_an_ordinary_session_hardly_notices_neighbours_at_every_quota(me):
    server = Server(me, *QUOTAS)
    for name in ("ordinary", *NOISE):
        server.value(name, "1")
    client, over, met = LeanClient(server), threading.Event(), Counter()

    def make_noise(name):
        own, (code, is_at_quota) = LeanClient(server), NOISE[name]
        while not over.is_set():
            met[name] += bool(is_at_quota(own.execute(name, code)))

    quiet, quiet_health = measure(client)
    before = host_memory(server)
    with ThreadPoolExecutor(len(NOISE)) as pool:
        neighbours = pool.map(make_noise, NOISE)
        try:
            noisy, noisy_health = measure(client)
        finally:
            over.set()
        list(neighbours)
    report("p99 of a cell, ms", quiet=quiet, noisy=noisy, ratio=noisy / quiet, count=ROUND_TRIPS)
    report("p99 of /healthz, ms", quiet=quiet_health, noisy=noisy_health)
    report("host memory, MiB", quiet=before, noisy=host_memory(server))
    report("times each quota was met", **met)
    assert all(met[name] for name in NOISE)
    assert noisy <= 5 * quiet


# A tenant's share of 256 MiB, one long job's notebook as it is built, and 100,000 records.
GATEWAY_MIB = 256 + 256 + 128


def cells_and_downloads(server, token):
    """Their 99th percentiles in milliseconds, and the most MiB that the gateway held."""
    client, gateway = LeanClient(server, token), gateway_of(server)
    cells, downloads, peak = [], [], 0
    for turn in range(ROUND_TRIPS):
        cells.append(timed(client.value, "ordinary", "1 + 1"))
        downloads.append(timed(client.request, "GET", "/v1/sessions/ordinary/files/small"))
        if turn % 50 == 0:
            peak = max(peak, private_memory(gateway) / MIB)
        time.sleep(PAUSE)
    return percentile(cells, 0.99) * 1e3, percentile(downloads, 0.99) * 1e3, peak


@pytest.mark.parametrize("demand", demands.ALL, ids=lambda demand: demand.__name__)
def test_an_ordinary_tenant_hardly_notices_a_demanding_one(me, demand):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    server = Server(me, *demands.OPTIONS)
    token = server.new_token("--tenant", "ordinary")["token"]
    server.file("PUT", "ordinary", "small", body=b"42", token=token)
    server.value("ordinary", "1", token=token)
    repeat = demand(server)
    *quiet, _ = cells_and_downloads(server, token)

    def keep_demanding():
        while True:
            repeat()

    neighbour = multiprocessing.get_context("fork").Process(target=keep_demanding)
    neighbour.start()
    try:
        *noisy, peak = cells_and_downloads(server, token)
        assert neighbour.is_alive()
    finally:
        neighbour.kill()
        neighbour.join()
    report(f"{demand.__name__}: p99 of a cell, ms", quiet=quiet[0], noisy=noisy[0])
    report("  of a download, ms", quiet=quiet[1], noisy=noisy[1], gateway_mib=peak)
    assert peak <= GATEWAY_MIB
    assert all(after <= 3 * before for before, after in zip(quiet, noisy))
