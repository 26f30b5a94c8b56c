"""
Each job at its usual size and at ten times that. The cost is CPU time, which other work on the
machine disturbs less than it does the clock.
"""

import base64
import json
import os
import subprocess
from functools import partial

import pytest
from support.course import Course
from support.load import MIB, LeanClient, host_memory, report, scaled, timed
from support.processes import Family, gateway_of
from support.server import Server
from support.state import add_sessions, add_tokens

AT_MOST = 15  # times the cost, for ten times the job


def sizes(largest):
    return scaled(largest / 10), scaled(largest)


def cost_of(user, *arguments):
    """The CPU seconds of a command and the children it waits for, and the largest in MiB."""
    process = user.start(*arguments, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def cpu_of(*processes):
    return sum(sum(each.cpu_times()[:2]) for each in processes)


@pytest.mark.parametrize("suffix", ["ipynb", "html"])
def test_a_large_notebook_costs_in_proportion(me, suffix):
    picture = {"a.png": {"image/png": base64.b64encode(os.urandom(7000)).decode()}}
    text = "A *paragraph* with `code` and ![a picture](attachment:a.png).\n" + "More words. " * 80
    cell = json.dumps(
        {"cell_type": "markdown", "metadata": {}, "source": text, "attachments": picture}
    )
    costs = []
    for size in sizes(100 * MIB):
        with (me.work / "in.ipynb").open("w") as file:  # in pieces, as a child inherits our peak
            file.write('{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [')
            file.writelines(cell + "," for _ in range(size // len(cell)))
            file.write('{"cell_type": "code", "metadata": {}, "outputs": [], "source": "1"}]}')
        cpu, memory = cost_of(me, "run", "in.ipynb", "-o", f"out.{suffix}")
        report(f"notebook to {suffix}", mib=size / MIB, cpu=cpu, peak_mib=memory)
        assert (me.work / f"out.{suffix}").stat().st_size > size * 0.9
        assert memory < 100 + 4 * size / MIB
        costs.append(cpu)
    assert costs[1] <= AT_MOST * costs[0]


def test_a_workspace_of_many_files_costs_in_proportion(me):
    server = Server(me)
    costs = []
    for count in sizes(100_000):
        client, name = LeanClient(server), f"s{count}"
        made = client.execute(name, f"for i in range({count}): open(f'file{{i}}', 'w').close()")
        assert made["status"] == "ok"
        family = Family(server)
        before = cpu_of(family.gateway, family.supervisor)
        cell = min(timed(client.value, name, "1") for _ in range(10))
        listing = timed(client.request, "GET", f"/v1/sessions/{name}/files")
        upload = timed(client.request, "PUT", f"/v1/sessions/{name}/files/new", "content")
        costs.append(cpu_of(family.gateway, family.supervisor) - before)
        memory = host_memory(server, family.supervisor)
        erasure = timed(client.request, "DELETE", f"/v1/sessions/{name}")
        report("workspace", files=count, cpu=costs[-1], host_mib=memory, cell_ms=cell * 1e3)
        report("  seconds", listing=listing, upload=upload, erasure=erasure)
    assert costs[1] <= AT_MOST * costs[0] + 0.1


def gateway_cost(server, action):
    before = cpu_of(gateway_of(server))
    action()
    return cpu_of(gateway_of(server)) - before


def test_a_new_token_costs_the_same_beside_any_number(me):
    costs = []
    for count in sizes(300_000):
        server = Server(me)
        server.stop()
        add_tokens(server.state, [f"secret-{i}" for i in range(count)])
        server.start()

        def use_new_tokens(server=server):
            for _ in range(20):
                LeanClient(server, server.new_token()["token"]).request("GET", "/v1/sessions")

        costs.append(gateway_cost(server, use_new_tokens))
        report("20 new tokens", beside=count, cpu=costs[-1], host_mib=host_memory(server))
    assert costs[1] <= 1.5 * costs[0] + 0.1


def test_a_list_of_sessions_costs_in_proportion_and_a_page_the_same(me):
    lists, pages = [], []
    for count in sizes(100_000):
        server = Server(me)
        server.stop()
        add_sessions(server.state, [f"s{i}" for i in range(count)])
        server.start()
        read = partial(LeanClient(server).request, "GET")
        lists.append(gateway_cost(server, partial(read, "/v1/sessions")))
        pages.append(
            gateway_cost(server, partial(read, f"/v1/sessions?limit=50&after=s{count // 2}"))
        )
        report("sessions", count=count, list_cpu=lists[-1], page_cpu=pages[-1])
        report("  memory", host_mib=host_memory(server))
    assert lists[1] <= AT_MOST * lists[0] + 0.1 and pages[1] <= pages[0] + 0.05


def test_many_uploads_cost_in_proportion(me):
    server, costs = Server(me), []
    client = LeanClient(server)
    for count in sizes(30_000):

        def upload_all(count=count):
            for number in range(count):
                client.request("PUT", f"/v1/sessions/s{count}/files/{number}", "content")

        costs.append(gateway_cost(server, upload_all))
        report("uploads", files=count, cpu=costs[-1])
    assert costs[1] <= AT_MOST * costs[0] + 0.1


def test_what_a_session_makes_the_host_store_is_shown_and_bounded(me):
    server = Server(me, "--disk", "16M")
    client = LeanClient(server)
    write = "import uuid\nfor _ in range(64): open(uuid.uuid4().hex, 'wb').write(bytes(2**20))"
    for rounds in sizes(250):
        for _ in range(rounds):
            client.execute("a", write)
            client.execute("a", "print('x' * 2**23)")
        usage = client.request("GET", "/v1/sessions/a")["usage"]
        held = sum(each.lstat().st_blocks for each in (server.state / "sessions").rglob("*")) * 512
        report("stored", rounds=rounds, mib=held / MIB, journal_mib=usage["stored"] / MIB)
        assert held <= usage["disk"] + usage["stored"] + MIB
        assert usage["disk"] <= 16 * MIB + 64 * MIB  # the quota, and the one cell that passed it
        assert usage["stored"] <= 64 * MIB + 9 * MIB  # the journal's bound, and one record


def test_a_large_dataset_costs_nothing_until_it_is_read(me):
    (me.work / "in.ipynb").write_text(
        '{"nbformat": 4, "nbformat_minor": 4, "metadata": {}, "cells": [{"cell_type": "code", '
        '"metadata": {}, "outputs": [], "source": "f = open(\'/data/d\'); assert f.seek(0, 2)"}]}'
    )
    costs = []
    for size in sizes(10 << 30):
        with (me.folder / "dataset").open("w") as file:
            file.truncate(size)  # sparse, so that the test needs no such disk
        arguments = ["run", "in.ipynb", "-o", "out.ipynb", "--dataset", f"d={file.name}"]
        costs.append(cost_of(me, *arguments))
        report("dataset", gib=size / (1 << 30), cpu=costs[-1][0], peak_mib=costs[-1][1])
    assert all(large <= 1.5 * small + 0.1 for small, large in zip(*costs))


def test_a_large_class_costs_in_proportion(me):
    course, costs = Course(me), []
    for count in sizes(3000):
        for number in range(count):
            course.submit(f"student{number}", course.solved(why=f"Answer {number} of {count}."))
        costs.append(cost_of(me, "grade", course.path, "hw", "--csv", "marks.csv"))
        report("class", submissions=count, cpu=costs[-1][0], peak_mib=costs[-1][1])
        assert course.sql("SELECT SUM(auto_score) FROM grade") == [(7 * count,)]
    assert all(large <= AT_MOST * small for small, large in zip(*costs))
