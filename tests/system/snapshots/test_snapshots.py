"""Going back and branching, through the session API."""

import pytest
from support.server import Server
from support.user import wait_until

TREE = """
import os
def tree():
    found = {}
    for parent, folders, files in os.walk(b"."):
        for path in (os.path.join(parent, name) for name in folders + files):
            status = os.lstat(path)
            content = os.readlink(path) if os.path.islink(path) else os.path.isfile(path) and open(path, "rb").read(99)
            found[path] = status.st_mode, content, os.path.isfile(path) and not os.path.islink(path) and (status.st_nlink, status.st_size, status.st_mtime_ns)
    return sorted(found.items())
"""


class Session:
    def __init__(self, server, name):
        self.server, self.name = server, name

    def call(self, method, path="", **options):
        return self.server.request(method, f"/v1/sessions/{self.name}{path}", **options)

    def run(self, code, **fields):
        return self.server.execute(self.name, code, **fields)

    def value(self, code):
        return self.server.value(self.name, code)

    def save(self, name):
        reply = self.call("POST", "/snapshots", json={"id": name})
        assert reply.status == 201, reply.body
        return reply.json

    def restore(self, name):
        return self.call("POST", "/restore", json={"snapshot": name})

    def branch(self, name, snapshot=None, **fields):
        made = Session(self.server, name)
        reply = made.call(
            "PUT", json={"from": {"session": self.name, "snapshot": snapshot}, **fields}
        )
        assert reply.status == 201, reply.body
        return made

    @property
    def listed(self):
        return [each["id"] for each in self.call("GET", "/snapshots").json["snapshots"]]

    @property
    def store(self):
        return self.server.state / "sessions" / self.call("GET").json["kernel_id"] / "snapshots"


def bytes_in(store):
    return sum({each.stat().st_ino: each.stat().st_size for each in store.rglob("*")}.values())


@pytest.fixture(scope="module")
def server(module_user):
    profiles = {"usual": {}, "tight": {"snapshot-disk": "3M"}, "keyed": {"secret": ["KEY"]}}
    config = {"default": "usual", "profiles": profiles}
    return Server(module_user, "--preload", "json", config=config, env={"KEY": "s3cret-value"})


@pytest.fixture
def chat(server, request):
    session = Session(server, request.node.name[-60:].lstrip("_"))
    yield session
    session.call("DELETE")


def test_a_restore_returns_variables_and_every_kind_of_file(user):
    chat = Session(Server(user, "--preload", "json"), "chat")
    chat.run(
        TREE
        + """
os.makedirs("a/b"); os.mkdir("empty"); os.symlink("/etc/passwd", "link")
for name in b"a/b/deep", b"caf\\xe9", b"same", b"edited", b"becomes-folder": open(name, "w").write("one")
os.link("same", "a/twin"); os.chmod("edited", 0o751); open("sparse", "w").truncate(2**30); os.chmod("a/b", 0o500)
x = 1; then = tree()
"""
    )
    assert chat.save("first")["size"] < 2**20
    chat.run("""
open("edited", "w").write("two"); os.remove("becomes-folder"); os.makedirs("becomes-folder/in")
os.chmod("a/b", 0o700); os.remove("a/b/deep"); os.rmdir("a/b"); os.symlink("/tmp", "a/b"); os.rmdir("empty")
open("new", "w"); os.remove("link"); os.chmod("becomes-folder", 0); x = y = 2
import subprocess; writer = subprocess.Popen("while :; do date >>new; sleep 0.01; done", shell=True)
""")
    assert chat.restore("first").json == {"not_restored": []}
    assert chat.value("x, 'y' in globals(), tree() == then") == "(1, False, True)"
    assert chat.branch("other", "first").value("x, tree() == then") == "(1, True)"
    assert chat.run("1")["execution_count"] == 4


def test_a_files_own_attributes_are_restored_and_branched(chat):
    chat.run("import os; open('a', 'w').close(); os.setxattr('a', 'user.origin', b'\\xff')")
    chat.save("first")
    chat.run("os.removexattr('a', 'user.origin')")
    chat.restore("first")
    for session in chat, chat.branch("attributed", "first"):
        assert session.value("os.getxattr('a', 'user.origin')") == "b'\\xff'"


def test_a_change_within_one_tick_or_through_a_mapping_is_not_missed(chat):
    chat.run(
        "import mmap; open('f', 'w').write('0' * 9); f = open('f', 'r+b'); m = mmap.mmap(f.fileno(), 0)"
    )
    for n in "123":
        chat.run(f"m[:1] = b'{n}'")
        chat.save(n)
    for n in "213":
        chat.restore(n)
        assert chat.call("GET", "/files/f").body[:1] == n.encode()


def test_only_what_changed_is_written(chat):
    chat.run(
        "import os, numpy as np; big = np.random.rand(2**21); open('f', 'wb').write(os.urandom(2**22))"
    )
    chat.save("a")
    for name in "b", "c":  # the second time it is mapped
        before, _ = bytes_in(chat.store), chat.run("big[len(big) // 2] += 1; total = big.sum()")
        assert chat.save(name)["size"] > 20 * 2**20
        assert bytes_in(chat.store) - before < 2**18
        chat.restore(name)
    for name in "abc":
        assert chat.call("DELETE", f"/snapshots/{name}").status == 204
    assert chat.value("bool(big.sum() == total)") == "True"
    chat.call("POST", "/stop")
    assert chat.value("bool(big.sum() == total)") == "True"


def test_snapshots_are_listed_refused_and_deleted_without_waking_the_session(chat):
    chat.run("x = 1")
    chat.save("z"), chat.save("a")
    assert chat.call("POST", "/snapshots", json={"id": "a"}).status == 409
    for bad in ".current", "../a", "", "a\0b", 5:
        assert chat.call("POST", "/snapshots", json={"id": bad}).status == 400
        assert chat.restore(bad).status == 400
    assert chat.restore("none").status == 404 and chat.value("x") == "1"
    chat.call("POST", "/stop")
    assert chat.listed == ["z", "a"]
    assert [chat.call("DELETE", "/snapshots/z").status for _ in range(2)] == [204, 404]
    assert chat.call("DELETE", "/snapshots/.current").status == 400
    assert (chat.listed, chat.call("GET").json["status"]) == (["a"], "ended")


def test_a_restore_that_fails_changes_neither_files_nor_variables(chat):
    chat.run("""
import os
class Fatal:
    def __reduce__(self): return os._exit, (1,)
fatal = Fatal(); open("f", "w").write("old")
""")
    chat.save("poisoned")
    chat.run("del fatal; x = 2; open('f', 'w').write('new')")
    reply = chat.restore("poisoned")
    assert reply.status == 500 and "as they were" in reply.json["message"]
    result = chat.run("x, open('f').read()")
    assert (result["state"], result["results"][0]["text/plain"]) == ("kept", "(2, 'new')")


@pytest.mark.parametrize(
    "failure, status",
    [
        ("1 / 0", "error"),
        ("os._exit(1)", "died"),
        ("while True: pass", "timeout"),
        ("'a'", "error"),
    ],
    ids=["error", "death", "timeout", "value"],
)
def test_a_failed_cell_is_undone_with_its_files(server, failure, status):
    chat = Session(server, f"undone-{status}-{len(failure)}")
    chat.run("import os; x = 1; open('kept', 'w').close()")
    code = f"x = 2; os.rename('kept', 'moved'); print('ran', flush=True)\n{failure}"
    timeout = 1 if status == "timeout" else None
    result = chat.run(code, on_error="restore", timeout=timeout, expect={"type": "integer"})
    assert (result["status"], result["state"]) == (status, "rolled_back")
    assert (result["stdout"], result["files"]) == ("ran\n", [])
    result = chat.run("x += 10; print(x, os.listdir())", on_error="restore")
    assert (result["state"], result["stdout"], result["stderr"]) == ("kept", "11 ['kept']\n", "")


def test_a_branch_is_a_session_of_its_own_and_outlives_its_source(server, chat):
    chat.call("PUT", json={"limits": {"memory": "1G"}, "env": {"COLOUR": "red"}})
    chat.run("import os, numpy as np; data = np.zeros(2**20); open('f', 'w').write('then')")
    chat.save("then")
    chat.run("data[0] = 1; open('f', 'w').write('now')")
    then, now = chat.branch("then", "then"), chat.branch("now", limits={"timeout": 9})
    assert then.call("GET", "/files/f").body == b"then"
    assert now.call("GET").json["limits"].items() >= {"memory": 2**30, "timeout": 9}.items()
    now.run("data[1] = 5")
    assert chat.value("float(data.sum())") == "1.0"
    assert then.call("PUT", json={"from": {"session": chat.name, "snapshot": "then"}}).status == 200
    assert then.call("PUT", json={"from": {"session": chat.name}}).status == 409
    chat.call("DELETE")
    ask = "float(data.sum()), open('f').read(), os.environ['COLOUR']"
    assert [then.value(ask), now.value(ask)] == ["(0.0, 'then', 'red')", "(6.0, 'now', 'red')"]


def test_a_branch_has_no_rights_that_its_source_lacks(server, chat):
    chat.run("1")
    sessions = server.state / "sessions"
    before, new, source = set(sessions.iterdir()), Session(server, "new"), {"session": chat.name}
    stranger = server.new_token("--tenant", "other")["token"]
    assert new.call("PUT", json={"from": source}, token=stranger).status == 404
    assert new.call("PUT", json={"from": source, "profile": "keyed"}).status == 400
    assert new.call("PUT", json={"from": source | {"snapshot": "none"}}).status == 404
    assert new.call("GET").status == 404
    wait_until(lambda: set(sessions.iterdir()) <= before)


def test_past_the_quota_a_snapshot_is_refused_and_the_earlier_one_is_whole(chat):
    chat.call("PUT", json={"profile": "tight"})
    chat.run("import os; data = os.urandom(2**21); first = data[:9]")
    chat.save("first")
    chat.run("data = os.urandom(2**21)")
    reply = chat.call("POST", "/snapshots")
    assert reply.status == 413 and "--snapshot-disk" in reply.json["message"]
    assert chat.call("POST", "/stop").status == 409
    assert chat.run("ran = 1", on_error="restore")["status"] == "denied"
    assert 2**21 < chat.call("GET").json["usage"]["stored"] < 3 * 2**20 + 2**17
    assert chat.restore("first").status == 200
    assert chat.value("data[:9] == first") == "True"


def test_a_cell_can_neither_change_a_snapshot_nor_keep_a_deleted_one(chat):
    chat.run("import glob, os; data = os.urandom(2**20)")
    chat.save("a")
    probe = """
def refused(action, path):
    try: action(path)
    except OSError: return True
    return False
open("own", "w").close()
actions = lambda p: open(p, "r+b"), lambda p: os.chmod(p, 0o666), os.remove
paths = glob.glob("/run/kernelhost/snapshots/a/*"); held = [open(p, "rb") for p in paths]
[refused(a, "own") for a in actions], len(paths) > 2 and all(refused(a, p) for a in actions for p in paths)
"""
    assert chat.value(probe) == "([False, False, False], True)"
    size = "sum(os.fstat(each.fileno()).st_size for each in held)"
    assert int(chat.value(size)) > 2**20
    chat.call("DELETE", "/snapshots/a")
    assert chat.value(size) == "0"


def test_no_saved_environment_holds_a_secret(chat):
    chat.call("PUT", json={"profile": "keyed"})
    chat.run("import os; os.environ.update(URL='db://' + os.environ['KEY'], MODE='fast')")
    chat.save("a")
    chat.restore("a")
    assert (
        chat.value("[name in os.environ for name in ('KEY', 'URL', 'MODE')]")
        == "[True, False, True]"
    )
    chat.call("POST", "/stop")
    assert chat.run("os")["state"] == "lost"


def test_checkpoints_are_listed_and_deleted(chat):
    chat.run("%checkpoint one")
    chat.run("%checkpoint two")
    assert [chat.call("DELETE", "/checkpoints/one").status for _ in range(2)] == [204, 404]
    assert [each["id"] for each in chat.call("GET", "/checkpoints").json["checkpoints"]] == ["two"]


def test_the_magics_share_a_servers_snapshots(chat):
    assert 'Saved snapshot "a"' in chat.run("x = 1; open('f', 'w').close()\n%snapshot a")["stdout"]
    chat.run("import os; x = 2; os.remove('f')")
    assert chat.listed == ["a"]
    assert chat.run("%restore a\nprint(x, open('f').name)")["stdout"].endswith("1 f\n")


def test_another_kernel_has_snapshots_of_its_files_and_says_so(me):
    chat = Session(Server(me, "--kernel", "python3"), "chat")
    chat.run("x = 1; open('f', 'w').write('one')")
    assert [each["type"] for each in chat.save("a")["not_saved"]] == ["variables"]
    chat.run("open('f', 'w').write('two')")
    assert [each["type"] for each in chat.restore("a").json["not_restored"]] == ["variables"]
    assert chat.value("open('f').read(), 'x' in dir()") == "('one', False)"
