"""
Seeded walks through every dialect, in odd shapes and any order, against a model of the sessions.

KERNELHOST_WALK_SECONDS goes on with new seeds for that long; KERNELHOST_WALK_SEED repeats one.
"""

import contextlib
import copy
import itertools
import json
import os
import random
import struct
import time
from dataclasses import dataclass, field, replace

import pytest
from support.doors import DOORS, OK, E2b, Mcp, SessionApi
from support.forms import BOUNDARY, FORM, form
from support.odd_wire import HungUp, Wire
from support.server import Server

STEPS = 250
PATHS = ["a", "b c", "d/e", "d/f/销 %41?#&+.txt", ".hidden"]
EDGES = [0, 0, 0, 1, 2, 100, 2**12, 2**15, 2**16, 2**18, 2**19, 2**20]
NEAR_MISS = f"\r\n--{BOUNDARY[:-1]}\r\n\r\n--".encode()
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    1e308,
    2**63 - 1,
    "",
    " ",
    "\0",
    "é" * 3000,
    [],
    [None],
    {},
    {"": {}},
]

INPUT = {"id": "a", "name": "a", "storage_session_id": "a", "kind": "skill", "version": 1}
PROCESS = {"cmd": "true", "args": ["a"], "envs": {"A": "b"}, "cwd": "."}
CELL = {"code": "1", "timeout": 9, "on_error": "keep", "value": True, "expect": {"type": "integer"}}


def tool(name, **arguments):
    params = {"name": name, "arguments": arguments, "_meta": {}}
    return "/mcp?session=ID", {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}


# Each is posted with one of its values, at any depth, made odd.
BODIES = [
    ("/v1/sessions/ID/execute", CELL | {"id": "a", "wait": True, "create": False, "rich": True}),
    ("/v1/sessions/ID/commands", {"command": "true", "cwd": ".", "env": {"A": "b"}, "stdin": "a"}),
    ("/v1/sessions/ID/snapshots", {"id": "a"}),
    ("/v1/sessions/ID/restore", {"snapshot": "none"}),
    ("/sandboxes/ID/fork", {"count": 0, "timeout": 1}),
    ("/v1/sessions/ID/checkpoints", {"id": "a"}),
    ("/v1/sessions/ID/rollback", {"checkpoint": "a"}),
    ("/v1/sessions/ID/tokens", {"expires": 60, "read_only": True}),
    ("/api/sessions", {"path": "a", "name": "a", "kernel": {"id": "ID"}}),
    ("/sandboxes/ID/connect", {"timeout": 3600}),
    ("/execute", {"code": "1", "env_vars": {"A": "b"}, "language": "python", "context_id": None}),
    ("/contexts", {"language": "bash", "cwd": "."}),
    ("/filesystem.Filesystem/ListDir", {"path": ".", "depth": 1}),
    ("/filesystem.Filesystem/Move", {"source": "x", "destination": "y"}),
    ("/process.Process/Start", {"process": PROCESS, "tag": "a", "stdin": True}),
    ("/process.Process/Connect", {"process": {"pid": 999, "tag": "a"}}),
    ("/process.Process/SendInput", {"process": {"pid": 999}, "input": {"stdin": "AA=="}}),
    ("/process.Process/SendSignal", {"process": {"pid": 999}, "signal": "SIGNAL_SIGTERM"}),
    ("/librechat/exec", {"lang": "bash", "code": "", "args": ["a"], "files": [INPUT]}),
    tool("execute", **CELL),
    tool("run_command", command="true", cwd=".", stdin="a", timeout=9),
    tool("write_file", path="x", content="aa", encoding="text"),
    tool("edit_file", path="x", old_text="a", new_text="b", replace_all=True),
    tool("read_file", path="x", encoding="base64"),
]


@dataclass
class State:
    files: dict = field(default_factory=dict)
    variables: dict = field(default_factory=dict)
    unsure: dict = field(default_factory=dict)  # sent by a client that left: absent, or whole
    snapshots: dict = field(default_factory=dict)  # the files and variables of each


class Walk:
    def __init__(self, server, seed):
        self.server, self.random = server, random.Random(seed)
        self.wire = Wire(server, self.random)
        self.sessions = [(self.create(), State()) for _ in range(2)]
        self.scratch = self.create()
        self.numbers = itertools.count()

    def create(self):
        return self.wire.expect(OK, "POST", "/sandboxes", json={"timeout": 3600}).json

    def delete(self, sandbox):
        route = self.random.choice(["/sandboxes/", "/v1/sessions/", "/api/kernels/"])
        self.wire.expect([204], "DELETE", route + sandbox["sandboxID"])
        # A write whose client left may come after, and start a new session by that name.
        after = self.wire.expect([404, 200], "GET", f"/v1/sessions/{sandbox['sandboxID']}")
        assert after.json.get("kernel_id") != sandbox["sandboxID"]

    def door(self, act):
        kind = self.random.choice([each for each in DOORS if act in vars(each)])
        return getattr(kind(self.wire, self.sandbox), act)

    def through(self, kind):
        return kind(self.wire, self.sandbox)

    def content(self):
        size = max(0, self.random.choice(EDGES) + self.random.choice([-1, 0, 0, 1]))
        unit = self.random.choice([NEAR_MISS, self.random.randbytes(251), "é".encode()])
        return (unit * (size // len(unit) + 1))[:size]

    @contextlib.contextmanager
    def hanging_up(self, when):
        self.wire.hang_up = when
        with contextlib.suppress(HungUp):
            yield
        self.wire.hang_up = None

    def step_write(self):
        path, content = self.random.choice(PATHS), self.content()
        self.door("write")(path, content)
        self.state.files[path] = content

    def step_write_a_form(self):
        files = [
            (path, self.content()) for path in self.random.sample(PATHS, self.random.randint(1, 4))
        ]
        self.through(E2b).write_many(files)
        self.state.files.update(files)

    def step_leave_before_a_write_is_whole(self):
        with self.hanging_up("early"):
            self.door("write")(self.random.choice(PATHS), self.content())

    def step_leave_a_write_that_may_happen(self):
        files = [(f"unsure/{next(self.numbers)}", self.content()) for _ in range(3)]
        self.state.unsure.update(files)
        with self.hanging_up(self.random.choice(["early", "late"])):
            self.through(E2b).write_many(files[1:])
        with self.hanging_up("late"):
            self.through(self.random.choice([SessionApi, Mcp, E2b])).write(*files[0])

    def step_leave_any_call(self):
        act, *arguments = self.random.choice(
            [("read", "a"), ("read", "d/e"), ("sizes",), ("run", "1")]
        )
        self.sandbox = self.scratch if act == "run" else self.sandbox
        with self.hanging_up(self.random.choice(["early", "late"])):
            self.door(act)(*arguments)

    def step_read(self):
        path = self.random.choice(PATHS)
        assert self.door("read")(path) == self.state.files.get(path), path

    def step_remove(self):
        path = self.random.choice(PATHS)
        self.door("remove")(path)
        self.state.files.pop(path, None)

    def step_list(self):
        sizes = self.door("sizes")()
        for path in [each for each in sizes if each in self.state.unsure]:
            assert sizes.pop(path) == len(self.state.unsure[path]), path
        assert sizes == {path: len(content) for path, content in self.state.files.items()}

    def step_count(self):
        """A cell that ran twice, or not at all, shows in the sum."""
        name, amount = self.random.choice("xyz"), self.random.randrange(1, 1000)
        self.state.variables[name] = self.state.variables.get(name, 0) + amount
        code = f"{name} = globals().get('{name}', 0) + {amount}\n"
        code += "print({key: globals()[key] for key in 'xyz' if key in globals()})"
        assert self.door("run")(code) == f"{dict(sorted(self.state.variables.items()))}\n"

    def step_cancel(self):
        api, name = self.through(SessionApi), f"slow-{next(self.numbers)}"
        api.api(
            "POST",
            "/execute",
            json={"code": "__import__('time').sleep(99)", "id": name, "wait": False},
        )
        api.api("POST", f"/executions/{name}/cancel")
        self.step_count()
        assert api.api("GET", f"/executions/{name}").json["result"]["status"] == "interrupted"

    def step_pause(self):
        for act in "pause", "connect":
            self.wire.expect(
                OK, "POST", f"/sandboxes/{self.sandbox['sandboxID']}/{act}", json={"timeout": 3600}
            )

    def step_snapshot(self):
        state = self.state
        state.snapshots[self.door("snapshot")()] = dict(state.files), dict(state.variables)

    def step_restore(self):
        if not self.state.snapshots:
            self.step_snapshot()
        snapshot, saved = self.random.choice(list(self.state.snapshots.items()))
        self.door("restore")(snapshot)
        self.state.files, self.state.variables = map(dict, saved)

    def step_undo_a_cell(self):
        code = "x = None; open('a', 'w'); open('litter', 'w'); 1 / 0"
        self.through(SessionApi).api("POST", "/execute", json={"code": code, "on_error": "restore"})

    def step_hibernate(self):
        self.through(SessionApi).api("POST", "/stop")

    def step_fork(self):
        path = f"/sandboxes/{self.sandbox['sandboxID']}/fork"
        (made,) = self.wire.expect(OK, "POST", path, json={"timeout": 3600}).json
        self.sessions.append((made["sandbox"], replace(copy.deepcopy(self.state), snapshots={})))
        self.delete(self.sessions.pop(0)[0])

    def step_restart(self):
        self.door("restart")()
        self.state.variables.clear()

    def step_replace_a_session(self):
        self.delete(self.sessions.pop(0)[0])
        self.sessions.append((self.create(), State()))

    def step_kill_the_gateway(self):
        self.server.kill()
        self.server.start()

    def step_librechat(self):
        files = [(path, self.content()) for path in self.random.sample(PATHS, 2)]
        with self.hanging_up("early"):
            self.wire.request("POST", "/librechat/upload", headers=FORM, body=form(files))
        made = self.wire.expect(
            OK, "POST", "/librechat/upload", headers=FORM, body=form(files)
        ).json
        storage = {"storage_session_id": made["storage_session_id"]}
        inputs = [
            {"id": e["fileId"], "name": str(n), **storage} for n, e in enumerate(made["files"])
        ]
        body = {"lang": "bash", "code": "cat 0 1 > both", "files": inputs}
        both = self.wire.expect(OK, "POST", "/librechat/exec", json=body).json["files"][0]
        path = f"/librechat/download/{both['storage_session_id']}/{both['id']}"
        assert self.wire.expect(OK, "GET", path).body == files[0][1] + files[1][1]

    def step_post_an_odd_value(self):
        name = self.scratch["sandboxID"]
        path, body = self.random.choice(BODIES)
        body = parent = json.loads(json.dumps(body).replace("ID", name))
        while True:
            key = self.random.choice(
                list(parent) if isinstance(parent, dict) else range(len(parent))
            )
            if (
                not (parent[key] and isinstance(parent[key], (dict, list)))
                or self.random.random() < 0.2
            ):
                break
            parent = parent[key]
        parent[key] = copy.deepcopy(self.random.choice(ODD))
        data, headers = json.dumps(body).encode(), E2b(self.wire, self.scratch).access
        if path.endswith(("Start", "Connect")):
            data = struct.pack(">BI", 0, len(data)) + data
        reply = self.wire.request("POST", path.replace("ID", name), body=data, headers=headers)
        assert reply.status < 500 or reply.status == 501, (path, body, reply.body)

    WEIGHTS = {
        step_write: 12,
        step_write_a_form: 5,
        step_leave_before_a_write_is_whole: 6,
        step_leave_a_write_that_may_happen: 2,
        step_leave_any_call: 6,
        step_read: 14,
        step_remove: 4,
        step_list: 5,
        step_count: 14,
        step_post_an_odd_value: 25,
        step_cancel: 2,
        step_snapshot: 1,
        step_restore: 0.5,
        step_undo_a_cell: 0.5,
        step_hibernate: 0.5,
        step_fork: 0.3,
        step_pause: 0.3,
        step_restart: 0.5,
        step_replace_a_session: 0.3,
        step_kill_the_gateway: 0.3,
        step_librechat: 0.5,
    }

    def go(self):
        """Takes every kind of step, and ends by checking all that the model holds."""
        steps = self.random.choices(list(self.WEIGHTS), self.WEIGHTS.values(), k=STEPS)
        steps += self.WEIGHTS
        self.random.shuffle(steps)
        for step in steps:
            self.sandbox, self.state = self.random.choice(self.sessions)
            step(self)
        while self.sessions:
            self.sandbox, self.state = self.sessions.pop()
            self.step_list()
            self.step_count()
            read = self.through(SessionApi).read
            assert {path: read(path) for path in self.state.files} == self.state.files
            assert all(read(path) in (None, whole) for path, whole in self.state.unsure.items())
            self.delete(self.sandbox)
        self.delete(self.scratch)


@pytest.mark.timeout(0 if "KERNELHOST_WALK_SECONDS" in os.environ else 180)
def test_the_server_agrees_with_the_model_whatever_it_is_sent(me):
    server = Server(me)
    end = time.monotonic() + float(os.environ.get("KERNELHOST_WALK_SECONDS", "0"))
    for seed in itertools.count(int(os.environ.get("KERNELHOST_WALK_SEED", "0"))):
        try:
            Walk(server, seed).go()
        except Exception as error:
            raise AssertionError(
                f"with the seed {seed}; the log ends:\n{server.log[-3000:]}"
            ) from error
        if time.monotonic() > end:
            break
    server.stop()
