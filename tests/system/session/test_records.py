"""What a session makes the host store has a bound, and what is said about a cell is known."""

import hashlib
import uuid
from pathlib import Path

import pytest
from support.processes import Family
from support.server import Server
from support.user import wait_until

MIB = 1 << 20
SMALL = {"limits": {"disk": "8M", "max_output": "3M"}}


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user)


@pytest.fixture
def name(server):
    name = uuid.uuid4().hex
    assert server.request("PUT", f"/v1/sessions/{name}", json=SMALL).status == 201
    yield name
    server.request("DELETE", f"/v1/sessions/{name}")


def about(server, name, part=""):
    return server.request("GET", f"/v1/sessions/{name}{part}").json


def folder_of(server, name):
    return server.state / "sessions" / about(server, name)["kernel_id"]


def on_disk(folder):
    return sum(each.lstat().st_blocks * 512 for each in folder.rglob("*"))


def keyed(server, name, key, code):
    path, headers = f"/v1/sessions/{name}/execute", {"Idempotency-Key": key}
    return server.request("POST", path, json={"code": code}, headers=headers)


def test_old_outputs_make_room_and_a_retry_gets_all_of_its_result_or_none(server, name):
    code = "open('runs', 'a').write('x'); print('y' * 2_500_000)"
    for turn in range(12):
        last = keyed(server, name, str(turn), code).json
        assert last["status"] == "ok"
        if turn == 6:
            server.command("stop", name)
    assert 8 * MIB < about(server, name)["usage"]["stored"] < 17 * MIB
    assert on_disk(folder_of(server, name)) < 17 * MIB

    assert keyed(server, name, "11", code).json["stdout"] == last["stdout"] != ""
    refused = keyed(server, name, "0", code)
    assert refused.status == 409 and "no longer kept" in refused.json["message"]
    assert server.file("GET", name, "runs").body == b"x" * 12
    receipt = about(server, name, "/receipt")["receipt"]
    assert not receipt["complete"] and len(receipt["steps"]) >= 12


def test_what_a_restart_cleared_is_not_lost_again_by_a_rest(server, name):
    server.execute(name, "x = 1")
    for action in "restart", "stop":
        assert server.request("POST", f"/v1/sessions/{name}/{action}").status < 300
    result = server.execute(name, "1")
    assert (result["state"], result["stderr"]) == ("kept", "")


def as_of_another_boot(journal):
    """A frame begins with its length, and ends in eight bytes of the SHA-256 of the rest."""
    data, boot = journal.read_bytes(), Path("/proc/sys/kernel/random/boot_id").read_bytes().strip()
    frames, at = [data[: data.index(b"\n") + 1]], data.index(b"\n") + 1
    while at < len(data):
        end = at + 8 + int.from_bytes(data[at : at + 4], "little")
        frame = data[at : end - 8].replace(boot, str(uuid.UUID(int=0)).encode())
        frames.append(frame + hashlib.sha256(frame).digest()[:8])
        at = end
    journal.write_bytes(b"".join(frames))


@pytest.mark.parametrize("orderly", [True, False])
def test_a_receipt_is_complete_after_a_reboot_but_not_after_a_power_cut(me, orderly):
    server = Server(me)
    server.execute("a", "1")
    family = Family(server)
    if orderly:
        server.command("stop", "a")
    else:
        family.supervisor.kill()
    family.wait_until_gone()
    assert about(server, "a", "/receipt")["receipt"]["complete"]
    as_of_another_boot(folder_of(server, "a") / "journal")
    for _ in "at rest", "woken":
        receipt = about(server, "a", "/receipt")["receipt"]
        assert receipt["complete"] == orderly == ("went down" not in str(receipt))
        server.execute("a", "2")


def test_a_zeroed_block_of_the_journal_costs_only_what_was_in_it(server, name):
    cells = [f"print({number}, 'z' * 5000)" for number in range(6)]
    for code in cells:
        server.execute(name, code)
    assert about(server, name, "/receipt")["receipt"]["complete"]
    server.command("stop", name)
    with open(folder_of(server, name) / "journal", "r+b") as journal:
        journal.seek(8192)
        journal.write(bytes(4096))
    assert server.value(name, "6 * 7") == "42"
    assert "the journal is damaged" in server.log
    receipt = about(server, name, "/receipt")["receipt"]
    listed = [step["code"] for step in receipt["steps"] if "code" in step]
    assert (
        not receipt["complete"] and listed[0] == cells[0] and listed[-5:] == [*cells[2:], "6 * 7"]
    )


# It makes at most 48 MiB, and too fast to be stopped on the way.
RUNAWAY = """
import uuid
for _ in range(8):
    open(uuid.uuid4().hex, "wb").write(bytes(6 << 20))
"""


def test_retrying_a_runaway_writer_adds_nothing_and_a_cell_can_still_clean_up(server, name):
    workspace = folder_of(server, name) / "workspace"
    while on_disk(workspace) <= 16 * MIB:
        server.execute(name, RUNAWAY)
    wait_until(lambda: about(server, name)["usage"]["disk"] > 16 * MIB)
    size = on_disk(workspace)
    for retry in range(3):
        result = server.execute(name, RUNAWAY)
        assert result["status"] == "error" and "can only be read and deleted" in result["stderr"]
        assert on_disk(workspace) == size
        if retry == 1:
            server.command("stop", name)

    server.value(name, "import os; [os.remove(each) for each in os.listdir() if len(each) == 32]")
    wait_until(lambda: about(server, name)["usage"]["disk"] < MIB)
    result = server.execute(name, "open('again', 'w').write('x')")
    assert (result["status"], result["state"]) == ("ok", "lost") and "room" in result["stderr"]


def test_deleted_files_that_are_held_open_count(server, name):
    code = """
import tempfile, time
held = [tempfile.TemporaryFile(dir=".", buffering=0) for _ in range(4)]
for each in held:
    each.write(bytes(3 << 20))
time.sleep(60)
"""
    assert server.execute(name, code)["error"]["name"] == "DiskLimitExceeded"


def test_a_cell_after_exit_runs_afresh_and_open_files_are_flushed(server, name):
    first = server.execute(name, "x = open('late', 'w'); x.write('flushed'); exit()")
    second = server.execute(name, "'x' in dir()")
    assert (first["status"], second["status"], first["state"]) == ("ok", "ok", "lost")
    assert second["results"][0]["text/plain"] == "False"
    assert server.file("GET", name, "late").body == b"flushed"


def test_cpu_time_lasts_across_jails(server, name):
    server.execute(name, "import time\nwhile time.process_time() < 0.2: pass")
    before = about(server, name)["usage"]["cpu_seconds"]
    assert server.request("POST", f"/v1/sessions/{name}/restart").status < 300
    assert about(server, name)["usage"]["cpu_seconds"] >= before >= 0.19


def test_a_cell_whose_keeper_dies_is_told_that_it_is_not_to_blame(server, name):
    events = server.events(name, "import time; print(flush=True); time.sleep(60)")
    next(events)
    Family(server).kill("keeper")
    (result,) = [data for event, data in events if event == "result"]
    assert result["state"] == "lost" and "no fault of its code" in result["error"]["message"]
