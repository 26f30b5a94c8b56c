"""The worked example of docs/guides/chat-products.md. No model runs: a script stands in for one."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from support.manual import example, move_the_default_port, shell
from support.user import CHECKOUT

LOAD = "import csv; rows = list(csv.DictReader(open('sales.csv')))"
DRAW = "from PIL import Image; Image.new('L', (rows.pop() and len(rows), 1)).save('chart.png')"
LIST_SESSIONS = 'curl -s "$KERNELHOST_URL/v1/sessions?token=$KERNELHOST_TOKEN"'
SCRIPT = [
    {"code": LOAD},
    "Loaded.",
    {"code": "rows.clear(); rows[0]['amount']"},
    {"code": DRAW + "; len(rows)"},
    "Drawn.",
    {"code": "import os; len(rows), os.path.exists('chart.png')"},
    "Regenerated.",
    {"code": "'rows' in dir()"},
    "Edited.",
    *[{"code": "1 / 0"}] * 4,
]


class StandIn(BaseHTTPRequestHandler):
    """Answers each chat completion with the next line of SCRIPT."""

    def do_POST(self):
        asked = self.server.asked
        asked.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        line = SCRIPT[len(asked) - 1]
        message = {"role": "assistant", "content": line}
        if isinstance(line, dict):
            function = {"name": "python", "arguments": json.dumps(line)}
            call = {"id": f"call-{len(asked)}", "type": "function", "function": function}
            message |= {"content": None, "tool_calls": [call]}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


def test_the_example_repairs_goes_back_and_gives_up_with_a_stand_in_for_the_model(me):
    model = me.enter_context(HTTPServer(("127.0.0.1", 0), StandIn))
    model.asked = []
    threading.Thread(target=model.serve_forever).start()
    me.callback(model.shutdown)
    me.write(me.work / "sales.csv", "amount\n1\n2\n3\n")
    (me.work / "docs").symlink_to(CHECKOUT / "docs")
    swaps = {
        "127.0.0.1:8080": f"127.0.0.1:{model.server_port}",
        "127.0.0.1:8888": move_the_default_port(me),
    }
    script = example("chat-products", "chat_loop.py", swaps) + LIST_SESSIONS
    *said, left = shell(
        me, script, "load it\nchart it\n/regenerate\n/edit 1 start over\ndivide\n"
    ).splitlines()

    assert said == [
        "Loaded.",
        "[saved charts/chart.png]",
        "Drawn.",
        "Regenerated.",
        "Edited.",
        "I could not work that out.",
    ]
    failed, repaired, regenerated, edited = (
        json.loads(model.asked[n]["messages"][-1]["content"]) for n in (3, 4, 6, 8)
    )
    assert (failed["error"]["name"], failed["state"]) == ("IndexError", "rolled_back")
    assert (repaired["results"], regenerated["results"]) == (["2"], ["(3, False)"])
    assert (edited["results"], model.asked[7]["messages"][1:]) == (
        ["False"],
        [{"role": "user", "content": "start over"}],
    )
    assert model.asked[5]["messages"] == model.asked[2]["messages"]
    assert model.asked[-1]["tool_choice"] == "none"
    assert (me.work / "charts/chart.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads(left) == {"sessions": []}
