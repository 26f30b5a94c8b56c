"""Commands through the session API. MCP and E2B reach the same code."""

import pytest
from support.server import Server
from support.user import wait_until

SECRET = "s3cr3t-of-some-length"


@pytest.fixture(scope="module")
def server(module_user):
    profiles = {
        "open": {"max-output": "1M", "secret": ["KEY"]},
        "judged": {"deny-import": ["socket"]},
    }
    config = {"default": "open", "profiles": profiles}
    return Server(module_user, config=config, env={"KEY": SECRET})


def post(server, command, session="s", **fields):
    body = {"command": command, **fields}
    return server.request("POST", f"/v1/sessions/{session}/commands", json=body)


def test_a_command_has_input_output_an_exit_code_and_the_files_it_changed(server):
    post(server, "mkdir sub")
    line = "wc -c; echo $A ${PWD##*/} >&2; touch new; exit 3"
    assert post(server, line, stdin="é\0" * 100_000, env={"A": "b"}, cwd="sub").json == {
        "exit_code": 3,
        "stdout": "300000\n",
        "stderr": "b sub\n",
        "timed_out": False,
        "files": [{"path": "sub/new", "size": 0, "change": "created"}],
        "truncated": False,
    }
    assert post(server, "cat; printf '\\377'").json["stdout"] == "\ufffd"
    assert post(server, "true", stdin="unread" * 100_000).json["exit_code"] == 0


def test_a_command_is_held_to_the_limits_and_says_which(server):
    late = post(server, "sleep 99 & sleep 99", timeout=0.05).json
    assert (late["timed_out"], late["exit_code"]) == (True, 137)
    loud = post(server, "yes").json
    assert loud["truncated"] and "--max-output" in loud["stderr"]
    assert post(server, "echo $KEY").json["stdout"] == "[redacted KEY]\n"


def test_a_command_ends_when_nobody_waits_for_it(server):
    body = {"command": "echo $$ > id; mv id pid; exec sleep 99"}
    connection = server.send("POST", "/v1/sessions/s/commands", json=body)
    wait_until(lambda: server.file("GET", "s", "pid").status == 200)
    assert post(server, "kill -0 $(cat pid)").json["exit_code"] == 0
    connection.close()
    wait_until(lambda: post(server, "kill -0 $(cat pid)").json["exit_code"])


def test_bad_commands_and_those_under_a_policy_are_refused(server):
    for command, fields in [(1, {}), ("a\0", {}), ("x" * 200_000, {}), ("true", {"timeout": 0})]:
        assert post(server, command, **fields).status == 400
    server.request("PUT", "/v1/sessions/judged", json={"profile": "judged"})
    assert post(server, "true", "judged").status == 403
