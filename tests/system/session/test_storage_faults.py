"""
One conversation is held again and again, and each time another write of stored state goes wrong.
Whatever was acknowledged must then be there, and nothing may claim what is not so.

Here a spread of the writes is tried. `make test-faults` tries every one.
"""

import http.client
import json
import uuid

import pytest
from support.faults import FAULTS, spread, start_if_killed
from support.server import Server

CONTENT = b"0123456789" * 1000
KEYED = "open('keyed', 'a').write('x'); print('first result')"
PLAIN = "open('plain', 'a').write('x'); kept = 'first'"


class Conversation:
    def __init__(self, server):
        self.server, self.name = server, uuid.uuid4().hex
        self.path = f"/v1/sessions/{self.name}"

    def attempt(self, method, path="", **options):
        """The reply if it is a success. A refusal must say why, unless the server has died."""
        try:
            reply = self.server.request(method, self.path + path, **options)
        except (ConnectionError, http.client.HTTPException):
            return None
        assert reply.status < 400 or reply.json["message"]
        return reply if reply.status < 400 else None

    def run(self, code, **headers):
        reply = self.attempt("POST", "/execute", json={"code": code}, headers=headers)
        return reply and reply.json

    def read(self, name):
        reply = self.server.file("GET", self.name, name)
        assert reply.status in (200, 404), reply.body
        return reply.body if reply.status == 200 else b""

    def hold(self):
        self.created = self.attempt("PUT", json={"metadata": {"chat": "1"}})
        self.uploaded = self.attempt("PUT", "/files/data/upload", body=CONTENT)
        self.keyed = self.run(KEYED, **{"Idempotency-Key": "k"})
        self.token = self.attempt("POST", "/tokens", json={"expires": 600})
        self.plain = self.run(PLAIN)
        self.saved = self.attempt("POST", "/snapshots", json={"id": "s"})
        self.changed = self.run("kept = 'second'")
        self.restored = self.attempt("POST", "/restore", json={"snapshot": "s"})
        self.stopped = self.attempt("POST", "/stop")

    def check_variables(self):
        """They are what the replies have said, or a reply has said that they are lost."""
        woken = self.server.execute(self.name, "globals().get('kept')")
        assert woken["status"] == "ok", woken
        is_set = self.plain and self.plain["status"] == "ok"
        is_changed = self.changed and (self.changed["status"], self.changed["state"]) == (
            "ok",
            "kept",
        )
        if is_set and is_changed and woken["state"] == "kept":
            possible = ["'first'"] if self.restored else ["'first'", "'second'"]
            assert woken["results"][0]["text/plain"] in possible
        if self.saved:
            assert self.attempt("POST", "/restore", json={"snapshot": "s"})
            if is_set and is_changed:
                assert self.server.value(self.name, "kept") == "'first'"

    def check(self):
        server = self.server
        if self.created:
            assert server.request("GET", self.path).json["metadata"] == {"chat": "1"}
        assert self.read("data/upload") in ([CONTENT] if self.uploaded else [CONTENT, b""])
        if self.token:
            token = self.token.json["token"]
            assert server.request("GET", self.path + "/files", token=token).status == 200
        self.check_variables()

        ran = {KEYED: self.read("keyed"), PLAIN: self.read("plain")}
        for code, result in [(KEYED, self.keyed), (PLAIN, self.plain)]:
            if result and result["status"] in ("ok", "denied"):
                assert ran[code] == (b"x" if result["status"] == "ok" else b"")
        signed = self.attempt("GET", "/receipt")
        if signed and (receipt := signed.json["receipt"])["complete"]:
            listed = [step.get("code") for step in receipt["steps"]]
            assert all(code in listed for code in ran if ran[code]), receipt["steps"]

        retried = self.run(KEYED, **{"Idempotency-Key": "k"})
        if retried and retried["status"] == "ok":
            assert retried["stdout"] == "first result\n"
        assert self.read("keyed") == b"x" or (retried and retried["status"] == "died")
        assert self.read("keyed") in (b"x", b"")
        assert server.value(self.name, "6 * 7") == "42"
        assert server.request("DELETE", self.path).status == 204


def assert_only_torn_audit_lines_are_unreadable(server):
    for line in (server.state / "audit.log").read_text().splitlines():
        try:
            json.loads(line)
        except ValueError:
            assert line.count('"version"') <= 1, "a torn line has spoilt the next"


@pytest.fixture(scope="module")
def server(module_user, faults):
    return Server(module_user, env=faults.env)


@pytest.fixture(scope="module")
def writes(server, faults):
    """How many a conversation makes."""
    conversation = Conversation(server)
    faults.arm(server.state)
    conversation.hold()
    count = faults.writes
    assert all(vars(conversation).values()) and count > 20
    conversation.check()
    return count


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_at_any_write_loses_nothing_acknowledged(server, faults, writes, fault):
    for at in spread(writes, FAULTS[fault], about=4):
        conversation = Conversation(server)
        faults.arm(server.state, FAULTS[fault], at)
        conversation.hold()
        print(f"write {at} of {writes}: {faults.victim}")
        faults.disarm()
        assert not start_if_killed(server) or fault == "kill", server.log
        conversation.check()
        assert_only_torn_audit_lines_are_unreadable(server)
