"""A supervisor that is taken over holds nothing but its own session."""

import contextlib
import ctypes
import os
import re
from pathlib import Path

import pytest
from support.preload import Preload
from support.processes import Family
from support.server import Server


def landlock_version():
    create_ruleset, ask_for_version = 444, 1
    return ctypes.CDLL(None).syscall(create_ruleset, None, 0, ask_for_version)


def probe(user, escape, without_walls, shared_id):
    """The probes that a new supervisor got through, and all of them."""
    state = user.home / f"s{without_walls:d}{shared_id:d}"
    assert user.run("token", "create", "--state", state).returncode == 0
    plan = (without_walls, state.stat().st_uid if shared_id and user.uid == 0 else 0)
    escape.set(*plan)
    server = Server(user, state=state, env=escape.env)
    server.value("victim", "open('private', 'w').write('x')")
    assert server.request("GET", "/v1/sessions/victim/receipt").status == 200
    (victim,) = (state / "sessions").iterdir()
    probes = {
        f"write {state}/tokens/minted",
        f"write {state}/audit.log",
        f"read {victim}/journal",
        f"read {victim}/workspace/private",
        f"connect {victim}/socket",
        f"signal {server.process.pid}",
    }
    if user.uid != 0:  # else it is root's, and closed to the gateway's uid too
        probes.add(f"read {state}/receipt.key")
    escape.set(*plan, text="\n".join(probes))
    assert server.value("intruder", "6 * 7") == "42"
    assert len(re.findall("^probe ", server.log, re.M)) == len(probes)
    return set(re.findall("^probe passed: (.*)", server.log, re.M)), probes


def test_it_reaches_no_token_log_key_or_other_session(user):
    escape = Preload("escape", user.folder)
    passed, probes = probe(user, escape, without_walls=True, shared_id=True)
    assert passed == probes
    if user.uid == 0:  # the uid alone is enough
        assert not probe(user, escape, without_walls=True, shared_id=False)[0]
    if landlock_version() < 2:
        pytest.skip("this Linux has no Landlock, so the walls alone do not guard files")
    assert not probe(user, escape, without_walls=False, shared_id=True)[0]


def mappings(process):
    """Its start, end and path, for each private mapping that has been written to."""
    smaps = Path(f"/proc/{process.pid}/smaps").read_text()
    found = re.findall(r"^(\w+)-(\w+) rw-p \S+ \S+ \S+ *(.*)\n(?:.*\n)*?Rss: +(\d+)", smaps, re.M)
    return [(int(start, 16), int(end, 16), path) for start, end, path, rss in found if int(rss)]


def memory_of(process):
    content = bytearray()
    with open(f"/proc/{process.pid}/mem", "rb", buffering=0) as memory:
        for start, end, _ in mappings(process):
            with contextlib.suppress(OSError):
                if end - start < 16 << 20:  # and so no shadow of ASan's
                    content += os.pread(memory.fileno(), end - start, start)
    return content


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can look into these processes")
def test_it_knows_no_token_no_other_profile_and_not_where_its_keeper_is(me):
    profiles = {"default": {"secret": ["OWN"]}, "other": {"secret": ["OTHER"]}}
    secrets = {"OWN": "own-4f9c2a7d", "OTHER": "other-81b3e6d0"}
    server = Server(me, config={"profiles": profiles}, env=secrets)
    assert server.value("a", "6 * 7") == "42"
    family = Family(server)
    keeper, supervisor = memory_of(family.keeper), memory_of(family.supervisor)
    assert secrets["OWN"].encode() in supervisor
    for foreign in (secrets["OTHER"], server.token):
        assert foreign.encode() in keeper and foreign.encode() not in supervisor

    def program_of(process):
        return next(start for start, _, path in mappings(process) if path == str(me.program))

    assert program_of(family.keeper) == program_of(family.launcher)
    if Path("/proc/sys/kernel/randomize_va_space").read_text() != "0\n":
        assert program_of(family.supervisor) != program_of(family.keeper)
    assert family.supervisor.uids().real not in (0, family.gateway.uids().real)
    assert "Seccomp:\t2" in Path(f"/proc/{family.supervisor.pid}/status").read_text()
