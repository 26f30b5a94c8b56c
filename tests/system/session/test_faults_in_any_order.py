"""
A session is used in a seeded order while writes of stored state go wrong, one fault upon another.
Its variable and its file must be what the replies have said, unless one has admitted a loss.

`make test-faults` goes on for half an hour.
"""

import ast
import contextlib
import http.client
import itertools
import os
import random
import time

import pytest
from support.faults import EIO, FULL, KILL, start_if_killed
from support.processes import GONE, launcher_of, supervisors_of
from support.server import Server

SECONDS = int(os.environ.get("KERNELHOST_FAULT_SECONDS", 0))
SEED = int(os.environ.get("KERNELHOST_FAULT_SEED", time.time() if SECONDS else 1))
STEPS = 30
NOTHING, VARIABLES, FILES_TOO = range(3)  # what the client has been told may be lost

LOOK = "import os; print((globals().get('v'), os.path.exists('f') and open('f').read()))\n"
ASSIGN = "v = {0!r}; open('new', 'w').write(v); os.replace('new', 'f')\n"


class Session:
    """`worlds` are the pairs of variable and file that it may hold. Each step narrows or widens."""

    def __init__(self, server, chance):
        self.server, self.chance = server, chance
        self.numbers, self.name = map(str, itertools.count(1)), f"s{chance.getrandbits(48)}"
        assert server.file("PUT", self.name, "f", body=b"0").status == 201
        self.worlds, self.told, self.snapshots = {(None, "0")}, NOTHING, {}
        self.refusals, self.may_be_restoring, self.is_dying = [], False, False

    def attempt(self, method, path="", name=None, **options):
        """The body of a success, or else None."""
        try:
            reply = self.server.request(
                method, f"/v1/sessions/{name or self.name}{path}", **options
            )
        except (ConnectionError, http.client.HTTPException):
            print("  no reply")
            return None
        print(" ", reply.status, reply.body[:700])
        if reply.status < 400:
            return reply.json if reply.body else {}
        self.refusals.append(reply.json)
        self.hear("lost" in reply.json["message"], reply.json["message"])
        return None

    def hear(self, is_lost, text=""):
        self.told = max(self.told, FILES_TOO if "may be a mixture" in text else int(is_lost))

    def become(self, worlds, is_sure):
        self.worlds = worlds if is_sure else self.worlds | worlds

    def run(self, code, **fields):
        result = self.attempt("POST", "/execute", json={"code": LOOK + code, **fields})
        if result is None:
            self.hear(True)  # as the reply that never came may have said
            return {}
        self.hear(result["state"] == "lost", result["stderr"])
        if result["stdout"]:
            seen = ast.literal_eval(result["stdout"])
            assert seen in self.worlds or self.told
            assert seen[1] in {file for _, file in self.worlds} or self.told == FILES_TOO
            self.worlds, self.told, self.may_be_restoring = {seen}, NOTHING, False
        if result["status"] != "ok":
            self.hear(result["state"] == "lost", result["stderr"])
        return result

    def look(self):
        return self.run("").get("status") == "ok"

    def assign(self):
        number = next(self.numbers)
        self.become({(number, number)}, self.run(ASSIGN.format(number)).get("status") == "ok")

    def undo(self):
        number = next(self.numbers)
        result = self.run(ASSIGN.format(number) + "1 / 0", on_error="restore")
        if result.get("state", "lost") == "lost":
            self.become({(number, number)}, False)
            self.may_be_restoring = True

    def upload(self):
        number = next(self.numbers)
        done = self.attempt("PUT", "/files/f", body=number)
        self.become({(variable, number) for variable, _ in self.worlds}, done is not None)

    def snapshot(self):
        name = f"n{next(self.numbers)}"
        if saved := self.attempt("POST", "/snapshots", json={"id": name}):
            assert not saved["not_saved"]
            self.snapshots[name] = self.worlds, self.told

    def restore(self):
        if self.snapshots:
            name, (worlds, told) = self.chance.choice(list(self.snapshots.items()))
            done = self.attempt("POST", "/restore", json={"snapshot": name})
            self.become(worlds, done is not None)
            self.may_be_restoring = not done
            self.told = told if done else max(told, self.told)

    def forget(self):
        if self.snapshots:
            self.attempt("DELETE", f"/snapshots/{self.snapshots.popitem()[0]}")

    def branch(self):
        name = f"{self.name[:16]}-{next(self.numbers)}"
        if self.attempt("PUT", name=name, json={"from": {"session": self.name}}):
            self.name, name, self.snapshots = name, self.name, {}
        self.attempt("DELETE", name=name)

    def stop(self):
        self.attempt("POST", "/stop")

    def restart(self):
        done = self.attempt("POST", "/restart")
        is_sure = done and not self.may_be_restoring  # which would go on afterwards
        self.become({(None, file) for _, file in self.worlds}, is_sure)

    def variables(self):
        self.attempt("GET", "/variables")

    def crash(self):
        for supervisor in supervisors_of(launcher_of(self.server)):
            with contextlib.suppress(*GONE):
                supervisor.kill()
        self.variables()

    def end(self):
        assert self.look() or self.look()
        assert self.server.request("DELETE", f"/v1/sessions/{self.name}").status == 204


KINDS = "look assign assign undo upload snapshot snapshot restore restore forget branch stop stop"
KINDS += " restart variables crash"


def suffer(session, faults, kind, fault=0, at=0):
    """Takes a step, and returns the call that the fault struck."""
    print(f"{kind}, with fault {fault} at write {at}")
    session.is_dying |= kind == "crash"
    server, session.refusals = session.server, []
    faults.arm(server.state, fault, at)
    getattr(session, kind)()
    victim = fault and faults.victim
    faults.disarm()
    print("  struck:", victim)
    assert victim or session.is_dying or not session.refusals
    # The next step may cross with the death.
    session.is_dying = kind == "crash" or bool(fault == KILL and victim)
    if start_if_killed(server):
        session.variables()  # behind whatever the supervisor has gone on with
    return victim


def walk(server, faults, seed):
    """Returns how many faults struck."""
    print("seed", seed)
    chance, struck = random.Random(seed), 0
    session = Session(server, chance)
    for kind in ["assign", "snapshot", *chance.choices(KINDS.split(), k=STEPS)]:
        fault, at = chance.choice([0, FULL, EIO, KILL, KILL]), int(80 ** chance.random())
        struck += bool(suffer(session, faults, kind, 0 if kind == "crash" else fault, at))
    session.end()
    return struck


@pytest.fixture(scope="module")
def server(module_user, faults):
    return Server(module_user, env=faults.env)


def test_no_run_of_faults_loses_anything_in_silence(server, faults, capsys):
    deadline, struck = time.monotonic() + SECONDS, 0
    for seed in itertools.count(SEED):
        capsys.readouterr()  # only the walk that fails is of interest
        struck += walk(server, faults, seed)
        if time.monotonic() > deadline:
            break
    assert struck
    if SECONDS:
        with capsys.disabled():
            print(f"\nseeds {SEED} to {seed}: {struck} faults")


@pytest.mark.parametrize(
    "before, kind, fault, after",
    [
        ("assign", "branch", EIO, ""),
        ("assign", "stop", EIO, "assign crash"),
        ("assign stop", "restart", FULL, ""),
        ("assign snapshot assign", "restore", KILL, "upload"),
        ("assign crash", "snapshot", EIO, "restore"),
    ],
)
def test_a_fault_at_each_write_of_a_step_loses_nothing_in_silence(
    server, faults, before, kind, fault, after
):
    chance = random.Random(kind)
    for at in itertools.count(1):
        session = Session(server, chance)
        for step in before.split():
            suffer(session, faults, step)
        struck = suffer(session, faults, kind, fault, at)
        for step in after.split():
            suffer(session, faults, step)
        session.end()
        if not struck:
            break
    assert at > 1
