"""
Any order of cells, interrupts, restarts, rollbacks, kills and reconnections.

The model is one list, `done`, to which each cell adds its number. What the replies say about
`state` decides what the list must hold, and the kernel is then asked what it does hold.
ORDER_SEEDS=100 tries that many orders.
"""

import os
import random

import pytest
from support.channels import Channels, make_message, start_kernel
from support.processes import Family
from support.server import Server

SEEDS = range(int(os.environ.get("ORDER_SEEDS", 3)))
ROUNDS = 10

ADD = "done = globals().get('done', ()) + ({number},)\n"
ENDINGS = {
    "succeed": "",
    "fail": "1 / 0",
    "crash": "import os; os._exit(1)",
    "linger": "import time; time.sleep(0.05)",
}


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user)


class Player:
    """Makes a few moves without waiting for any, and then holds the replies against the model."""

    def __init__(self, server, seed):
        self.server, self.random = server, random.Random(seed)
        self.kernel = start_kernel(server)
        self.family = Family(server)
        self.heard, self.requests, self.moves = [], [], []
        self.connect()
        self.done, self.saved = (), None

    def connect(self):
        self.channels = Channels(self.server, self.kernel, self.random.random() < 0.5, "player")
        self.channels.seen = self.heard

    def send(self, kind, content, channel="shell", **extras):
        message = make_message(kind, content, channel, metadata={"kernelhost": extras})
        self.requests.append(self.channels.send(message))
        return self.requests[-1]

    def execute(self, code, **extras):
        content = {"code": code, "silent": False, "stop_on_error": False}
        return self.send("execute_request", content, **extras)

    def ask(self, code):
        return self.channels.finish(self.execute(code))

    def add_cell(self):
        number, ending = len(self.requests), self.random.choice([*ENDINGS, "succeed", "linger"])
        on_error = self.random.choice(["keep", "rollback"])
        self.moves.append((number, ending, on_error))
        return number, self.execute(ADD.format(number=number) + ENDINGS[ending], on_error=on_error)

    def interrupt(self):
        self.send("interrupt_request", {}, "control")

    def restart(self):
        assert self.server.request("POST", f"/v1/sessions/{self.kernel}/restart").status < 300

    def kill(self):
        self.family.kill("init")

    def reconnect(self):
        self.channels.finish(self.send("kernel_info_request", {}, "control"))  # all has arrived
        self.channels.socket.shutdown()
        self.connect()

    def checkpoint_or_roll_back(self):
        path = f"/v1/sessions/{self.kernel}"
        if self.saved and self.random.random() < 0.7:
            reply = self.server.request("POST", f"{path}/rollback", json=self.saved[0])
            assert reply.status < 300, (reply, self.moves)
            self.done = self.saved[1]
        else:
            reply = self.server.request("POST", f"{path}/checkpoints")
            self.saved = {"checkpoint": reply.json["id"]}, self.done
        self.moves.append(reply.body)

    def play_round(self):
        if self.random.random() < 0.4:
            self.checkpoint_or_roll_back()
        upset = self.random.choice([None, self.interrupt, self.restart, self.kill, self.reconnect])
        before, after = self.random.randint(0, 3), self.random.randint(0, 2)
        if upset == self.kill:
            before = min(before, 1)  # so that there is an init to find
            upset = self.family.init.kill
        cells = [self.add_cell() for _ in range(before)]
        if upset:
            self.moves.append(upset.__name__)
            upset()
        cells += [self.add_cell() for _ in range(after)]
        self.judge(cells, restarted=upset == self.restart)

    def judge(self, cells, restarted):
        cells = [(number, self.channels.finish(request)) for number, request in cells]
        probe = self.ask("globals().get('done', ())")
        if probe.status != "ok":  # the interrupt or the kill landed here
            cells.append((None, probe))
            probe = self.ask("globals().get('done', ())")
        cells.append((None, probe))
        self.moves.append([(n, c.verdict["status"], c.verdict["state"]) for n, c in cells])

        possible = {self.done}
        for number, cell in cells:
            if restarted:  # no cell is told of a restart between cells: the user asked for it
                possible.add(())
            possible = {each for done in possible for each in outcomes(done, number, cell.verdict)}
        self.done = eval(probe.value)
        assert self.done in possible, self.moves
        if restarted or any(cell.verdict["state"] == "lost" for _, cell in cells):
            self.saved = None

    def assert_each_request_ended_once(self):
        self.ask("")
        for request in self.requests:
            self.channels.finish(request)
            # After a reconnection a message may come again, under the id that it had.
            messages = {m["header"]["msg_id"]: m for m in self.channels.of(request)}.values()
            states = [
                m["content"]["execution_state"] for m in messages if m["msg_type"] == "status"
            ]
            assert states == ["busy", "idle"], self.moves
            assert sum(m["channel"] != "iopub" for m in messages) == 1, self.moves


def outcomes(done, number, verdict):
    """What the list may hold after a cell with that verdict."""
    status, state = verdict["status"], verdict["state"]
    if state == "rolled_back":
        return [done]
    if state == "lost" and status == "died":
        return [()]
    start = () if state == "lost" else done
    ran = start if number is None else (*start, number)
    if status == "ok":
        return [ran]
    # One that failed on a fresh kernel says `lost`, whether or not it was also rolled back.
    return [ran] if (status, state) == ("error", "kept") else [start, ran]


@pytest.mark.parametrize("seed", SEEDS)
def test_every_request_ends_once_and_tells_the_truth_about_state(server, seed):
    player = Player(server, seed)
    try:
        for _ in range(ROUNDS):
            player.play_round()
        player.assert_each_request_ended_once()
    finally:
        print(*player.moves, sep="\n")
        player.channels.socket.shutdown()
        assert server.request("DELETE", f"/api/kernels/{player.kernel}").status == 204
