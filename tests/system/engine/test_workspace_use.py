"""What the host knows of a workspace that is large, or holds files without names."""

import os
from pathlib import Path

import pytest
from support.processes import Family
from support.server import Server

HOLD = """
import tempfile, time
held = []
for _ in range(12):
    file = tempfile.TemporaryFile(dir='.')
    file.write(bytes(8 * 2**20)), file.flush()
    held.append({})
time.sleep(50)
"""
MAP = """
import ctypes
libc = ctypes.CDLL(None)
def only_mapped(file):
    with file:
        return libc.mmap(None, 8 * 2**20, 1, 1, file.fileno(), ctypes.c_long(0))
"""


@pytest.mark.parametrize("how", ["file", "only_mapped(file)"])
def test_deleted_files_that_are_held_count_against_the_disk_limit(user, how):
    server = Server(user, "--disk", "16M")
    server.execute("a", MAP)
    assert server.execute("a", HOLD.format(how))["error"]["name"] == "DiskLimitExceeded"


def test_a_cell_among_many_files_lists_those_that_it_changed(user):
    server = Server(user)

    def changes(code):
        return [(each["path"], each["change"]) for each in server.execute("a", code)["files"]]

    changes("import os; os.mkdir('d'); [open(f'd/{n}', 'w').close() for n in range(600)];")
    assert changes("len(open('d/1').read())") == []
    assert changes("os.remove('d/1'); open('d/2', 'w').write('a'); open('new', 'w').close()") == [
        ("d/1", "deleted"),
        ("d/2", "modified"),
        ("new", "created"),
    ]
    descriptors = Path(f"/proc/{Family(server).supervisor.pid}/fd").iterdir()
    assert "anon_inode:inotify" in map(os.readlink, descriptors)
