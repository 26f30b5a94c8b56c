"""A cell fills its workspace with links, FIFOs and deep trees, and the API stays out of them."""

import pytest
from support.server import Server

TANGLE = """
import os, socket
os.symlink({outside!r}, "folder-link")
os.symlink({outside!r} + "/canary", "file-link")
os.symlink("../journal", "journal-link")
os.symlink("loop", "loop")
os.mkfifo("fifo")
socket.socket(socket.AF_UNIX).bind("socket")
for name in (b"\\xff\\xfe", b"line\\nbreak", b"plain"):
    open(name, "w").write("plain")
os.makedirs("locked/inner")
os.chmod("locked", 0)
"""

DEEP = """
import os
folder = os.open(".", os.O_RDONLY)
for _ in range(2000):
    os.mkdir("deep", dir_fd=folder)
    folder, parent = os.open("deep", os.O_RDONLY, dir_fd=folder), folder
    os.close(parent)
"""

# The name `swap` is now a folder and now a link, until the session ends.
SWAP = """
import os, threading, time
os.mkdir("real")
open("real/canary", "w").write("inside")
os.symlink({outside!r}, "fake")
def swap():
    while True:
        for name in ("real", "fake"):
            try:
                os.rename(name, "swap")
                time.sleep(0.0005)
                os.rename("swap", name)
            except OSError:
                pass
threading.Thread(target=swap, daemon=True).start()
"""


@pytest.fixture
def outside(user):
    """A folder that the server could read and write, if a link led it there."""
    folder = user.folder / "outside"
    folder.mkdir()
    folder.chmod(0o777)
    (folder / "canary").write_text("canary")
    yield str(folder)
    assert [(each.name, each.read_text()) for each in folder.iterdir()] == [("canary", "canary")]


def test_no_request_follows_a_link_waits_on_a_fifo_or_is_lost_in_a_tree(user, outside):
    server = Server(user)
    made = server.execute("s", TANGLE.format(outside=outside))
    assert {each["path"] for each in made["files"]} == {"plain", "line\nbreak", "\ufffdFF\ufffdFE"}
    (home,) = (server.state / "sessions").iterdir()
    assert (home / "workspace/folder-link/canary").read_text() == "canary"  # the links do work

    assert server.file("GET", "s", "plain").body == b"plain"
    for path in ("file-link", "folder-link/canary", "journal-link", "loop", "fifo", "socket"):
        assert server.file("GET", "s", path).status == 403, path
    for method in ("PUT", "DELETE"):
        assert server.file(method, "s", "folder-link/canary", body=b"").status == 403
    for path in ("file-link", "fifo"):  # the name is replaced, and not written through
        assert server.file("PUT", "s", path, body=b"new").status == 200
        assert server.file("GET", "s", path).body == b"new"

    assert server.execute("s", SWAP.format(outside=outside))["status"] == "ok"
    for _ in range(100):
        reply = server.file("GET", "s", "swap/canary")
        assert reply.status in (403, 404) or reply.body == b"inside"

    server.execute("s", DEEP)  # so deep a tree counts as a full disk
    assert (home / "workspace" / ("deep/" * 64)).exists()
    listed = [each["path"] for each in server.request("GET", "/v1/sessions/s/files").json["files"]]
    assert "deep/deep" in listed and "folder-link/canary" not in listed
    for path in ("deep", "folder-link", "locked"):
        assert server.file("DELETE", "s", path).status == 204
    server.execute("s", DEEP)
    assert server.request("DELETE", "/v1/sessions/s").status == 204
    assert not home.exists()
