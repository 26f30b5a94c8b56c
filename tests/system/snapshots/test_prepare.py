"""--prepare: variables that are made once, and that every new session starts with."""

import pytest
from support.server import Server

SCRIPT = """
import numpy as np, os
rate = float(open("/data/rates").read())
table = np.full(2**20, rate)
made = os.urandom(8).hex()
def total(): return float(table.sum())
"""


@pytest.fixture
def prepared(user):
    script = user.write(user.mkdir(user.folder / "operator") / "prepare.py", SCRIPT)
    rates = user.write(user.folder / "rates", "2")
    options = "--preload", "numpy", "--dataset", f"rates={rates}", "--prepare", script
    return Server(user, *options), script, rates


def test_the_script_runs_once_until_it_or_a_dataset_changes(prepared):
    server, script, rates = prepared
    first = server.execute("a", "table[0] = 3; made, total(), len(In), np.random.rand()")
    assert (first["state"], first["stderr"], first["execution_count"]) == ("kept", "", 1)
    made, total, cells, chance = eval(first["results"][0]["text/plain"])
    other = eval(server.value("b", "made, total(), np.random.rand()"))
    assert (total, cells, other[:2]) == (2**21 + 1, 2, (made, 2**21)) and other[2] != chance

    listing = {"jsonrpc": "2.0", "id": 1, "method": "tools/list"}
    tools = server.request("POST", "/mcp", json=listing).json["result"]["tools"]
    assert "- table (ndarray) float64, shape (1048576,)" in tools[0]["description"]

    server.request("PUT", "/v1/sessions/fewer", json={"datasets": []})
    look = "'table' in dir(), __import__('os').path.exists('/run/kernelhost/prepared')"
    assert [server.value(name, look) for name in ("a", "fewer")] == [
        "(True, True)",
        "(False, False)",
    ]

    assert server.request("POST", "/v1/sessions/a/stop").json["usage"]["image"] < 2**19
    server.request("POST", "/v1/sessions/b/restart")
    assert server.value("b", "made") == repr(made)
    server.stop()
    server.start()
    assert server.value("c", "made") == repr(made)

    rates.write_text("4")
    assert server.value("d", "total()") == str(2.0**22)
    assert server.value("a", "total()") == str(2.0**21 + 1)

    script.write_text("import missing_module")
    reply = server.request("POST", "/v1/sessions/e/execute", json={"code": "1"})
    assert reply.status == 500 and "No module named 'missing_module'" in reply.json["message"]
    assert server.request("GET", "/v1/sessions/e").status == 404
