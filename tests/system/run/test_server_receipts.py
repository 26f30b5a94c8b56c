"""A server's receipts and notebooks say only what is known, and cost only their own tenant."""

from support.packages import add_package, make_venv
from support.server import Server


def receipt_of(server, name):
    reply = server.request("GET", f"/v1/sessions/{name}/receipt")
    assert reply.status == 200, reply.body
    return reply.json["receipt"]


def version_in(receipt):
    return next(p["version"] for p in receipt["environment"]["packages"] if p["name"] == "mine")


def test_a_receipt_names_the_packages_options_and_data_that_its_cells_ran_with(user):
    site = make_venv(user, user.folder / "venv")
    add_package(site, "mine", "1.0")
    data = user.write(user.folder / "sales", "1")
    server = Server(user, "--python", user.folder / "venv", "--dataset", f"sales={data}")
    ask = "import importlib.metadata as m; m.version('mine')"
    assert [server.value(name, ask) for name in ["before", "across"]] == ["'1.0'"] * 2
    add_package(site, "mine", "2.0")
    assert [server.value(name, ask) for name in ["after", "across"]] == ["'2.0'"] * 2

    def claims():
        receipts = [receipt_of(server, name) for name in ["before", "after", "across"]]
        return [(version_in(r), r["complete"], r["controls"]["env"]) for r in receipts]

    expected = [("1.0", True, []), ("2.0", True, []), ("2.0", False, [])]
    assert claims() == expected
    assert "mine was 1.0 and is 2.0" in receipt_of(server, "across")["gaps"][0]

    server.stop()
    add_package(site, "mine", "3.0")
    server.options += ["--env", "NEW=1"]
    server.start()
    assert claims() == expected

    user.write(data, "2")
    receipt = receipt_of(server, "after")
    assert (receipt["complete"], receipt["datasets"][0]["digest"]) == (False, None)


def test_damage_to_a_journal_shows_in_the_receipt_the_notebook_and_the_rerun(me):
    server = Server(me)
    for code in ["print('first')", "print('damaged ' * 2000)", "print('last')"]:
        server.execute("s", code)
    assert receipt_of(server, "s")["complete"]
    (journal,) = server.state.glob("sessions/*/journal")
    with journal.open("r+b") as file:
        file.seek(journal.read_bytes().index(b"damaged damaged") - 300)
        file.write(bytes(4096))

    reply = server.request("GET", "/v1/sessions/s/receipt")
    receipt = reply.json["receipt"]
    assert not receipt["complete"]
    assert [bool(step["outputs"]) for step in receipt["steps"]] == [True, False, True]
    assert b"record is missing here" in server.request("GET", "/v1/sessions/s/notebook").body
    path = me.write(me.work / "receipt", reply.body)
    done = me.run("verify", path, "--state", server.state, "--rerun")
    assert "records were lost" in done.stdout
    assert "the same results, as far as they are on record" in done.stdout


def test_a_branch_s_receipt_and_notebook_tell_its_whole_history_and_a_rerun_follows_it(me):
    server = Server(me, "--preload", "json", "--prepare", me.write(me.folder / "p.py", "rate = 5"))

    def call(method, path, **body):
        reply = server.request(method, f"/v1/sessions/{path}", json=body or None)
        assert reply.status < 300, reply.body
        return reply

    look = "x, open('f').read(), type(lost).__name__"
    server.execute("a", "x = 0")
    call("POST", "a/snapshots", id="s")
    call("DELETE", "a/snapshots/s")
    server.value("a", "x = 1; open('f', 'w').write('1')")
    call("POST", "a/snapshots", id="s")
    server.value("a", "x = 2; open('f', 'w').write('2')")
    call("POST", "a/restore", snapshot="s")
    assert server.execute("a", "x = 3; 1 / 0", on_error="restore")["state"] == "rolled_back"
    server.value("a", "lost = (n for n in [1]); next(lost)")
    call("POST", "a/stop")
    assert server.value("a", look) == "(1, '1', 'Lost')"
    call("PUT", "b", **{"from": {"session": "a"}})
    server.value("a", "'only in a'")
    assert server.value("b", look) == "(1, '1', 'Lost')"
    call("POST", "b/restart")
    assert server.value("b", "'x' in dir(), rate") == "(False, 5)"

    reply = call("GET", "b/receipt")
    steps = reply.json["receipt"]["steps"]
    assert " ".join(step["step"] for step in steps) == (
        "wake cell snapshot cell snapshot cell restore cell cell wake cell "
        "branch wake cell restart wake cell"
    )
    assert (reply.json["receipt"]["complete"], steps[11]["session"]) == (True, "a")
    prepared = "*The session began with the variables that its operator prepared.*"
    cells = ["".join(cell["source"]) for cell in call("GET", "b/notebook").json["cells"]]
    assert [text for text in cells if text.startswith("*")] == [
        prepared,
        *["*Saved the snapshot `s`.*"] * 2,
        "*Variables and files went back to the snapshot `s`.*",
        "*That cell was undone.*",
        "*The variables came back here in a new kernel, without `lost`.*",
        "*A branch starts here. The cells above ran in the session `a`.*",
        "*The variables came back here in a new kernel.*",
        "*A new kernel started here, without the variables above.*",
        prepared,
    ]
    path = me.write(me.work / "receipt", reply.body)
    done = me.run("verify", path, "--state", server.state, "--rerun")
    assert "the same results." in done.stdout, done.stderr
