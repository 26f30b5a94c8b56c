"""Governance through a server, whose sessions are forked from a template."""

import json

from support import notebook
from support.packages import add_package, make_venv, write_wheel
from support.server import Server
from support.user import files_beneath

SECRET = "s3cret-canary-value"


def save_receipt(user, server, name):
    reply = server.request("GET", f"/v1/sessions/{name}/receipt")
    assert reply.status == 200, reply.body
    return user.write(user.work / "receipt", reply.body)


def test_a_seeded_fork_gives_what_a_cold_kernel_gives(me):
    code = "import random, numpy; print(random.random(), numpy.random.rand(), {*'abcdefghijkl'})"
    cold = notebook.run(me, notebook.write(me, code), "--seed", "7").shown[0][0]
    server = Server(me, "--seed", "7", "--preload", "numpy")
    assert server.value("a", "'numpy' in open('/proc/self/maps').read()") == "True"
    assert [server.execute(name, code)["stdout"] for name in "ab"] == [cold, cold]


def test_a_secret_reaches_a_session_but_not_its_template_or_any_record(me):
    site = make_venv(me, me.folder / "venv")
    # It asks C, since a module that reads a variable through os.environ is imported again.
    probe = "import ctypes\ndef sees(): return bool(ctypes.CDLL(None).getenv(b'KEY'))\nSAW = sees()"
    (site / "monitor.py").write_text(probe)
    options = ["--python", me.folder / "venv", "--preload", "monitor", "--secret", "KEY"]
    server = Server(me, *options, env={"KEY": SECRET})
    assert server.value("a", "import monitor; monitor.SAW, monitor.sees()") == "(False, True)"
    code = f"import os; print(os.environ['KEY'] == '{SECRET}', os.environ['KEY'])"
    assert server.execute("a", code)["stdout"] == "True [redacted KEY]\n"
    records = {path: path.read_bytes() for path in (save_receipt(me, server, "a"), server.log_file)}
    records |= files_beneath(server.state)
    assert any(path.name == "journal" for path in records)
    assert not [path for path, content in records.items() if SECRET.encode() in content]


def test_an_installed_package_is_one_sessions_own_and_outlives_a_restart(me):
    wheels = me.mkdir(me.folder / "wheels")
    write_wheel(wheels, "mine")
    server = Server(me, "--wheels", wheels)
    result = server.execute("a", "%pip install mine")
    assert (result["status"], result["files"]) == ("ok", []), result
    assert server.request("POST", "/v1/sessions/a/restart").status < 300
    assert server.value("a", "import mine; mine.VERSION") == "'1.0'"
    assert server.execute("b", "import mine")["error"]["name"] == "ModuleNotFoundError"


def test_a_policy_hears_who_asks_and_an_approver_settles_a_held_cell(me):
    judge = me.write(
        me.folder / "judge.py",
        "import json, sys; q = json.load(sys.stdin)\n"
        "print('deny' if 'who' in q['code'] else 'ask', q['tenant'], q['session'])",
    )
    server = Server(me, "--policy", f"python3 {judge}")
    token = server.new_token("--tenant", "acme")["token"]
    approver = server.new_token("--tenant", "acme", "--approver")["token"]
    assert "acme chat" in server.execute("chat", "who", token=token)["error"]["message"]
    held = server.execute("chat", "print(6 * 7)", token=token)
    assert (held["status"], held["stdout"]) == ("needs_approval", "")
    path, body = f"/v1/sessions/chat/approvals/{held['approval']}", {"approve": True}
    assert server.request("POST", path, json=body, token=token).status == 403
    assert server.request("POST", path, json=body, token=approver).json["stdout"] == "42\n"
    receipt = server.request("GET", "/v1/sessions/chat/receipt", token=token).json["receipt"]
    assert [step["status"] for step in receipt["steps"]] == ["denied", "needs_approval", "ok"]


def test_only_exported_files_can_be_downloaded(me):
    server = Server(me, "--export", "*.png")
    server.value("a", "[open(name, 'w').write('x') for name in ['a.png', 'a.csv']]")
    assert [server.file("GET", "a", name).status for name in ["a.png", "a.csv"]] == [200, 403]


def test_a_running_server_starts_no_session_once_its_pin_has_drifted(me):
    site = make_venv(me, me.folder / "venv")
    python = ["--python", me.folder / "venv"]
    digest = json.loads(me.run("packages", "--json", *python).stdout)["digest"]
    server = Server(me, *python, "--pin", digest)
    assert server.request("GET", "/v1/profiles/default").json["digest"] == digest
    assert server.value("a", "1") == "1"
    add_package(site, "newcomer")
    reply = server.request("POST", "/v1/sessions/b/execute", json={"code": "1"})
    assert b"newcomer 1.0 was added" in reply.body


def test_a_sessions_receipt_reruns_with_its_rollbacks_restarts_and_uploads(me):
    server = Server(me, "--dataset", f"a={me.write(me.folder / 'a', 'data')}")
    inputs = me.mkdir(me.folder / "inputs")
    server.file("PUT", "s", "up.txt", body=me.write(inputs / "up.txt", "up").read_bytes())
    server.value("s", "x = open('up.txt').read() + open('/data/a').read(); x")
    checkpoint = server.request("POST", "/v1/sessions/s/checkpoints").json["id"]
    server.value("s", "x = 2; open('out.txt', 'x').write('x')")
    server.request("POST", "/v1/sessions/s/rollback", json={"checkpoint": checkpoint})
    assert server.execute("s", "x = 3; 1/0", on_error="rollback")["state"] == "rolled_back"
    assert server.value("s", "x") == "'updata'"
    server.request("POST", "/v1/sessions/s/restart")
    assert server.value("s", "'x' in dir()") == "False"

    path = save_receipt(me, server, "s")
    steps = [step["step"] for step in json.loads(path.read_text())["receipt"]["steps"]]
    assert steps == "cell checkpoint cell rollback cell cell restart cell".split()
    verify = ["verify", path, "--state", server.state, "--rerun"]
    process = me.run(*verify, "--inputs", inputs)
    assert process.returncode == 0, process.stderr
    assert "name a folder that holds them with --inputs" in me.run(*verify).stderr
