"""Many sessions and many cells: every reply arrives, at the one who asked, and nothing grows."""

from concurrent.futures import ThreadPoolExecutor

from support.load import LeanClient, host_memory, report, scaled, timed
from support.processes import cgroups_of, children, gateway_of, launcher_of, supervisor_of
from support.server import Server
from support.user import wait_until

SESSIONS, AT_ONCE = scaled(10_000), 4
CELLS, CLIENTS = scaled(100_000), 50
STAGES = 10  # the first warms up
MIB_OF_SLACK = 1


def run_stages(clients, work, memory):
    """Returns the seconds taken, and the memory after each stage."""
    seconds, readings = 0, []
    with ThreadPoolExecutor(clients) as pool:
        for stage in range(STAGES):
            seconds += timed(lambda s=stage: list(pool.map(work, range(clients), [s] * clients)))
            readings.append(round(memory(), 1))
    return seconds, readings


def test_sessions_made_used_and_ended_leave_nothing_behind(me):
    server = Server(me, "--stock", "0")
    gateway, launcher = gateway_of(server), launcher_of(server)
    each, keepers = max(SESSIONS // STAGES // AT_ONCE, 1), set()
    descriptors = gateway.num_fds()

    def work(number, stage):
        client = LeanClient(server)
        for i in range(each):
            name = f"s{number}-{stage}-{i}"
            assert client.value(name, f"open('file', 'x').write('.'); {name!r}") == repr(name)
            keepers.update(children(launcher, "kh-keeper"))
            client.request("DELETE", f"/v1/sessions/{name}")
        client.connection.close()

    seconds, memory = run_stages(AT_ONCE, work, lambda: host_memory(server))
    report("sessions", count=each * STAGES * AT_ONCE, seconds=seconds, host_mib=memory)
    assert memory[-1] <= memory[0] + MIB_OF_SLACK
    wait_until(lambda: not children(launcher, "kh-keeper") and gateway.num_fds() <= descriptors)
    assert not any(map(cgroups_of, keepers)) and not any((server.state / "sessions").iterdir())


def test_cells_from_many_clients_are_each_answered_once(me):
    server = Server(me)
    each = max(CELLS // STAGES // CLIENTS, 1)
    for number in range(CLIENTS):
        server.value(f"s{number}", "count = 0; count")
    keepers = children(launcher_of(server), "kh-keeper")
    supervisors = [supervisor_of(keeper) for keeper in keepers]

    def work(number, stage):
        client = LeanClient(server)
        for count in range(stage * each + 1, (stage + 1) * each + 1):
            value = client.value(f"s{number}", f"count += 1; ({number}, count)")
            assert value == f"({number}, {count})"
        client.connection.close()

    seconds, memory = run_stages(CLIENTS, work, lambda: host_memory(server, *supervisors))
    report("cells", count=each * STAGES * CLIENTS, seconds=seconds, host_mib=memory)
    assert memory[-1] <= memory[0] * 1.05 + MIB_OF_SLACK
