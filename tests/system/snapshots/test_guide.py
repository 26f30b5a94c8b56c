"""The guide's commands, and a store as version 1 of the format has it."""

import shutil

from support.manual import example, shell
from support.server import Server
from support.user import CHECKOUT


def test_curl_goes_back_and_branches(me):
    server = Server(me)
    shell(me, example("snapshots", "api()"), env=server.env | {"KERNELHOST_URL": server.url})
    for name in "chat", "second-try":
        assert server.value(name, "total, __import__('os').listdir()") == "(1, [])"


def test_a_snapshot_of_version_1_is_restored(me):
    server = Server(me)
    kernel_id = server.request("PUT", "/v1/sessions/a").json["kernel_id"]
    server.execute("a", "1")
    store = server.state / "sessions" / kernel_id / "snapshots"
    shutil.copytree(CHECKOUT / "tests/samples/snapshot-1", store / "old")
    for path in [store / "old", *(store / "old").iterdir()]:
        shutil.chown(path, store.stat().st_uid, store.stat().st_gid)
    reply = server.request("POST", "/v1/sessions/a/restore", json={"snapshot": "old"})
    assert reply.json == {"not_restored": []}
    check = (
        "view[0] = 7; int(grid[1]), point.x, db.execute('select * from t').fetchall(), log.read()"
    )
    assert server.value("a", check) == "(7, 1, [(5,)], 'text')"
