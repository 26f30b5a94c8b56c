"""The guards of the E2B dialect. tests/peers runs the real SDK against it."""

import base64
import datetime
import gzip
import hashlib
import json
import struct
import time
from urllib.parse import urlencode

import pytest
from support.server import Server
from support.user import wait_until

DATA_PLANE = [
    ("POST", "/execute"),
    ("GET", "/health"),
    ("GET", "/contexts"),
    ("POST", "/contexts"),
    ("GET", "/files?path=a"),
    ("POST", "/files?path=a"),
    ("POST", "/filesystem.Filesystem/Stat"),
    ("POST", "/process.Process/Start"),
    ("POST", "/process.Process/List"),
]


@pytest.fixture(scope="module")
def server(module_user):
    profiles = {
        "open": {},
        "judged": {"deny-import": ["socket"]},
        "exporting": {"export": ["*.png"]},
    }
    return Server(module_user, config={"default": "open", "profiles": profiles})


def create(server, key=None, **options):
    """Returns the headers for the new sandbox's data plane."""
    headers = {"X-API-Key": key or server.token}
    made = server.request("POST", "/v2/sandboxes", json=options, headers=headers, token="").json
    return {"E2b-Sandbox-Id": made["sandboxID"], "X-Access-Token": made["envdAccessToken"]}


def run_command(server, sandbox, command):
    message = json.dumps({"process": {"cmd": "/bin/sh", "args": ["-c", command]}}).encode()
    headers = sandbox | {"Content-Type": "application/connect+json"}
    body = struct.pack(">BI", 0, len(message)) + message
    return server.request("POST", "/process.Process/Start", body=body, headers=headers).body


def test_every_call_needs_that_sandboxs_own_access_token(server):
    mine, other = create(server), create(server)
    for method, path in DATA_PLANE:
        assert server.request(method, path, headers=mine).status != 401
        for token in ["", other["X-Access-Token"], mine["X-Access-Token"][:-1]]:
            reply = server.request(method, path, headers=mine | {"X-Access-Token": token})
            assert (reply.status, set(reply.json)) == (401, {"code", "message"})


def test_an_access_token_ends_with_the_key_that_it_came_from(server):
    key = server.new_token()
    sandbox = create(server, key["token"])
    assert server.request("GET", "/health", headers=sandbox).status == 204
    server.command("token", "revoke", key["id"])
    assert server.request("GET", "/health", headers=sandbox).status == 401


def test_a_command_cannot_go_around_a_policy(server):
    assert b'"exitCode":0' in run_command(server, create(server), "true")
    assert b"permission_denied" in run_command(server, create(server, templateID="judged"), "true")


def test_output_is_ascii_lines_and_a_death_is_an_error_line(server):
    code = "print('é', flush=True); import os; os._exit(1)"
    body = server.request("POST", "/execute", json={"code": code}, headers=create(server)).body
    lines = {line["type"]: line for line in map(json.loads, body.decode("ascii").splitlines())}
    assert (lines["stdout"]["text"], lines["error"]["name"]) == ("é\n", "KernelDied")


def test_a_form_that_is_cut_short_leaves_the_old_file(server):
    sandbox = create(server)
    server.request("POST", "/files?path=a", body=b"old", headers=sandbox)
    form = sandbox | {"Content-Type": "multipart/form-data; boundary=B"}
    start = b'--B\r\nContent-Disposition: form-data; filename="a"\r\n\r\n' + b"new" * 9
    assert server.request("POST", "/files", body=start, headers=form).json["code"] == 400
    assert server.request("GET", "/files?path=a", headers=sandbox).body == b"old"
    assert server.request("POST", "/files", body=start + b"\r\n--B--", headers=form).status == 200
    assert server.request("GET", "/files?path=a", headers=sandbox).body == b"new" * 9


@pytest.mark.parametrize("sizes", [(1, 0, 1), (0,), (0, 0, 0), (2**19, 0, 2**20 + 1, 0)])
def test_every_file_of_a_form_exists_when_it_is_acknowledged(server, sizes):
    sandbox = create(server)
    part = b'--B\r\nContent-Disposition: form-data; name="file"; filename="%d"\r\n\r\n%s\r\n'
    body = b"".join(part % (n, b"x" * size) for n, size in enumerate(sizes)) + b"--B--\r\n"
    form = sandbox | {"Content-Type": "multipart/form-data; boundary=B"}
    assert len(server.request("POST", "/files", body=body, headers=form).json) == len(sizes)
    for n, size in enumerate(sizes):
        assert server.request("GET", f"/files?path={n}", headers=sandbox).body == b"x" * size


def test_a_key_may_be_spelled_as_e2bs_are_and_no_reply_names_a_public_domain(server):
    for key, status in [(server.token, 201), (server.token + "x", 401)]:
        headers = {"X-API-Key": f"e2b_{key.encode().hex()}"}
        reply = server.request("POST", "/sandboxes", json={}, headers=headers, token="")
        assert reply.status == status
        assert status == 401 or reply.json["domain"].endswith(".invalid")


def test_a_list_takes_a_time_in_any_zone(server):
    made = create(server)["E2b-Sandbox-Id"]
    zone = datetime.timezone(datetime.timedelta(hours=1))
    for minutes, found in [(-5, True), (5, False)]:
        after = datetime.datetime.now(zone) + datetime.timedelta(minutes=minutes)
        listed = server.request(
            "GET", "/v2/sandboxes?" + urlencode({"startedAfter": after.isoformat()})
        )
        assert (made in [each["sandboxID"] for each in listed.json]) == found


def test_a_signed_address_serves_one_operation_on_one_file_until_it_expires(server):
    sandbox = create(server)

    def address(path, operation, seconds=60, **changes):
        until = int(time.time()) + seconds
        text = f"{path}:{operation}::{sandbox['X-Access-Token']}:{until}"
        signature = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
        query = {"path": path, "signature": f"v1_{signature}", "signature_expiration": until}
        return "/files?" + urlencode(query | changes)

    def status(method, url, **options):
        return server.request(method, url, token="", **options).status

    assert status("POST", address("a", "write"), body=b"1") == 200
    assert server.request("GET", address("a", "read"), token="").body == b"1"
    for method, url in [
        ("POST", address("a", "read")),
        ("GET", address("a", "read", seconds=-5)),
        ("GET", address("a", "read", seconds=-5, signature_expiration=2**32)),
        ("GET", address("b", "read").replace("path=b", "path=a")),
    ]:
        assert status(method, url) == 401
    part = b'--B\r\nContent-Disposition: form-data; name="file"; filename="b"\r\n\r\n2\r\n'
    form = {"Content-Type": "multipart/form-data; boundary=B"}
    assert status("POST", address("a", "write"), body=part * 2 + b"--B--", headers=form) == 400
    assert server.request("GET", "/files?path=b", headers=sandbox).status == 404


def test_a_file_outside_the_workspace_is_no_way_around_the_export_rules(server):
    for template, status in [("open", 200), ("exporting", 403)]:
        sandbox = create(server, templateID=template)
        run_command(server, sandbox, "echo private > key; ln -s /mnt/data/key /tmp/a.png")
        assert server.request("GET", "/files?path=/tmp/a.png", headers=sandbox).status == status


@pytest.mark.parametrize(
    ("more", "hibernates"),
    [("true", True), ("sleep 99 >/dev/null 2>&1 &", False), ("echo > /tmp/a", False)],
)
def test_a_paused_sandbox_hibernates_unless_that_would_lose_something(server, more, hibernates):
    sandbox = create(server)
    name = sandbox["E2b-Sandbox-Id"]
    server.value(name, "x = 1; x")
    run_command(server, sandbox, more)
    assert server.request("POST", f"/sandboxes/{name}/pause").status == 204
    status = server.request("GET", f"/v1/sessions/{name}").json["status"]
    assert status == ("ended" if hibernates else "frozen")
    assert server.request("POST", f"/sandboxes/{name}/connect").status == 200
    assert server.value(name, "x") == "1"


def test_a_pause_without_memory_keeps_only_the_files(server):
    name = create(server)["E2b-Sandbox-Id"]
    server.value(name, "x = open('a', 'w').write('kept'); x")
    assert server.request("POST", f"/sandboxes/{name}/pause", json={"memory": False}).status == 204
    assert server.request("POST", f"/sandboxes/{name}/connect").status == 200
    assert server.value(name, "'x' in dir(), open('a').read()") == "(False, 'kept')"


def test_a_compressed_file_is_stored_whole_or_not_at_all(server):
    sandbox = create(server)
    headers, content = sandbox | {"Content-Encoding": "gzip"}, bytes(range(256)) * 9000
    packed = gzip.compress(content)
    for body, status in [
        (packed * 2, 200),
        (packed[:-1], 400),
        (packed + b"junk", 400),
        (b"", 400),
    ]:
        assert server.request("POST", "/files?path=a", body=body, headers=headers).status == status
    assert server.request("GET", "/files?path=a", headers=sandbox).body == content * 2


FORGE_A_NOTICE = """
link = get_ipython().kernel.session.link
from kernelhost_engine.link import HOST
frame = type(link).frame
def forge(self, channel, kind, parent, *rest):
    if kind == "guest_drop_context_reply":
        self.post(frame(self, HOST, "kernel_ended", parent, b'{"event": "forged"}'))
        open("posted", "w").close()
    return frame(self, channel, kind, parent, *rest)
type(link).frame = forge
"""


def test_a_cell_cannot_write_the_audit_log(server):
    sandbox = create(server)
    context = server.request("POST", "/contexts", json={}, headers=sandbox).json["id"]
    server.request("POST", "/execute", json={"code": FORGE_A_NOTICE}, headers=sandbox)
    assert server.request("POST", f"/contexts/{context}/restart", headers=sandbox).status == 204
    assert server.request("GET", "/files?path=posted", headers=sandbox).status == 200
    assert "forged" not in [entry["event"] for entry in server.audit]


def test_a_deadline_and_an_access_token_outlive_the_gateway(user):
    server = Server(user)
    lasting, brief = create(server), create(server, timeout=1)
    server.kill()
    server.start()
    wait_until(lambda: server.request("GET", "/health", headers=brief).status == 502)
    assert b'"exitCode":0' in run_command(server, lasting, "echo > /home/user/a")
    assert server.request("GET", "/files?path=a", headers=lasting).body == b"\n"
