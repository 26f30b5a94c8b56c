"""Moving files in and out of a session."""

import hashlib
import http.client
import os
from pathlib import Path

import pytest
from support.server import Server
from support.serving import raw

MIB = 1 << 20


def listing(server, name):
    files = server.request("GET", f"/v1/sessions/{name}/files").json["files"]
    return {file["path"]: file["size"] for file in files if file["type"] == "file"}


def test_everyday_names_and_every_byte_round_trip(server, name):
    names = ["Q3 report (final).csv", "a+b&c=d?#%.txt", "销量 مبيعات.csv", "é/è/😀", ".env", "-rf"]
    names += ['say "hi".txt', "back\\slash", "100%25", "two\nlines", "n" * 255]
    content = bytes(range(256))
    for path in names:
        assert server.file("PUT", name, path, body=content).json["path"] == path
        assert server.file("GET", name, path).body == content
    assert listing(server, name) == dict.fromkeys(names, 256)
    assert server.value(name, f"all(open(n, 'rb').read() == {content} for n in {names})") == "True"

    assert server.file("DELETE", name, "é").status == 204
    assert server.file("DELETE", name, "é").refusal == (404, "not_found")
    assert server.file("GET", name, "é/è/😀").refusal == (404, "not_found")
    assert server.file("PUT", name, "/mnt/data/empty", body=b"").status == 201
    assert server.file("GET", name, "empty").body == b""


def test_cells_and_uploads_can_replace_each_other_s_files(user):
    server = Server(user)
    assert server.file("PUT", "a", "in/d.csv", body=b"first").json["change"] == "created"
    second = server.file("PUT", "a", "in/d.csv", body=b"second")
    assert (second.status, second.json["change"]) == (200, "modified")
    result = server.execute("a", "for n in 'in/d.csv', 'in/new': open(n, 'a').write('!')")
    changes = {file["path"]: file["change"] for file in result["files"]}
    assert changes == {"in/d.csv": "modified", "in/new": "created"}
    assert server.file("GET", "a", "in/d.csv").body == b"second!"
    assert server.file("PUT", "a", "in/new", body=b"ours").status == 200
    assert server.value("a", "open('in/new').read()") == "'ours'"
    assert server.file("PUT", "a", "in", body=b"x").refusal == (409, "conflict")
    assert server.file("PUT", "a", "in/new/deeper", body=b"x").refusal == (409, "conflict")
    assert server.file("GET", "a", "in").refusal == (409, "conflict")


def test_a_download_is_never_active_content(server, name):
    server.file("PUT", name, "pa ge.html", body=b"<script>alert(1)</script>")
    headers = server.file("GET", name, "pa ge.html").headers
    assert headers["Content-Type"] == "application/octet-stream"
    assert headers["Content-Disposition"] == "attachment; filename*=UTF-8''pa%20ge.html"
    assert headers["X-Content-Type-Options"] == "nosniff"
    assert "sandbox" in headers["Content-Security-Policy"]
    head = server.file("HEAD", name, "pa ge.html")
    assert (head.headers["Content-Length"], head.body) == ("25", b"")


def test_no_path_or_link_leads_out_of_the_workspace(server, name):
    outside = server.user.mkdir(server.user.folder / "outside")
    outside.chmod(0o777)
    canary = server.user.write(outside / "canary", "host's")
    links = f"os.symlink('{canary}', 'link'); os.symlink('{outside}', 'door'); os.mkfifo('pipe')"
    assert server.execute(name, "import os; " + links)["status"] == "ok"
    kernel_id = server.request("GET", f"/v1/sessions/{name}").json["kernel_id"]
    workspace = server.state / "sessions" / kernel_id / "workspace"
    assert (workspace / "door/canary").read_text() == "host's"
    assert (workspace / "../record.json").exists()

    for path in "link", "door/canary", "pipe":
        assert server.file("GET", name, path).refusal == (403, "forbidden")
    for method in "GET", "PUT", "DELETE":
        assert server.file(method, name, "door/canary").status == 403
        for path in "../record.json", "%2e%2e%2frecord.json", str(canary), "a%00b", "%ff":
            reply = server.request(method, f"/v1/sessions/{name}/files/{path}")
            assert reply.refusal == (400, "invalid_request")
    assert server.file("PUT", name, "link", body=b"ours").status == 200
    assert server.file("DELETE", name, "door").status == 204
    assert canary.read_text() == "host's"


def test_an_upload_that_breaks_off_leaves_the_old_file(server, name):
    server.file("PUT", name, "d.csv", body=b"old")
    with raw(server, f"PUT /v1/sessions/{name}/files/d.csv", f"Content-Length: {8 * MIB}") as half:
        half.sendall(b"n" * 4 * MIB)
        assert server.value(name, "import os; os.listdir(), open('d.csv').read()") == (
            "(['d.csv'], 'old')"
        )
    assert listing(server, name) == {"d.csv": 3}


def test_uploads_count_against_the_disk_quota(server, name):
    server.request("PUT", f"/v1/sessions/{name}", json={"limits": {"disk": "4M"}})
    assert server.file("PUT", name, "a", body=b"a" * 3 * MIB).status == 201
    for body in b"b" * 2 * MIB, iter([b"b" * MIB] * 6):
        reply = server.file("PUT", name, "b", body=body)
        assert reply.refusal == (413, "disk_quota_exceeded") and "4 MiB" in reply.json["message"]
    head = f"PUT /v1/sessions/{name}/files/b"
    with raw(server, head, f"Content-Length: {1 << 40}", "Expect: 100-continue") as polite:
        assert polite.recv(12) == b"HTTP/1.1 413"
    assert server.file("PUT", name, "a", body=b"A" * 3 * MIB).status == 200
    assert listing(server, name) == {"a": 3 * MIB}

    server.file("DELETE", name, "a")
    with raw(server, head, f"Content-Length: {3 * MIB}") as slow:
        slow.sendall(b"b" * (3 * MIB - 1))
        other = server.file("PUT", name, "c", body=b"c" * 3 * MIB).status
        slow.sendall(b"b")
        assert 413 in (other, int(slow.recv(12)[9:]))
    assert sum(listing(server, name).values()) <= 4 * MIB


def peak_memory(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return int(next(line for line in lines if line.startswith("VmHWM")).split()[1]) << 10


def test_large_files_stream_in_constant_memory_and_a_stuck_reader_delays_nobody(me):
    server = Server(me, env={"ASAN_OPTIONS": "quarantine_size_mb=1"})
    piece, count = os.urandom(MIB), 96
    server.file("PUT", "a", "small", body=piece)
    before = peak_memory(server.process.pid)
    assert server.file("PUT", "a", "large", body=iter([piece] * count)).json["size"] == count * MIB

    stuck = server.send("GET", "/v1/sessions/a/files/large").getresponse()
    assert server.file("GET", "a", "small").body == piece
    assert hashlib.sha256(stuck.read()).digest() == hashlib.sha256(piece * count).digest()
    assert peak_memory(server.process.pid) - before < 24 * MIB

    cut_short = server.send("GET", "/v1/sessions/a/files/large").getresponse()
    server.execute("a", "open('large', 'w').close()")
    with pytest.raises(http.client.IncompleteRead):
        cut_short.read()
    server.stop()


def test_only_exported_files_can_be_downloaded(me):
    server = Server(me, "--export", "*.png")
    for path in "chart.png", "rows.csv":
        server.file("PUT", "a", path, body=b"x")
    assert server.file("GET", "a", "chart.png").status == 200
    assert server.file("GET", "a", "rows.csv").refusal == (403, "forbidden")


def test_folders_can_be_copied_on_a_volume_that_is_shared_by_group(user):
    volume = user.mkdir(user.folder / "volume")
    volume.chmod(0o2775)
    server = Server(user, state=volume / "state")
    assert server.value("a", "import os, shutil; os.mkdir('a'); shutil.copytree('a', 'b')") == "'b'"
