"""A client of the visual debugger."""

from support.engine import run, value
from support.kernel import WAIT


def ask(kernel, command, **arguments):
    request = {"type": "request", "seq": 7, "command": command, "arguments": arguments}
    reply = kernel.ask("debug_request", request, channel="control")
    assert (reply["type"], reply["request_seq"], reply["command"]) == ("response", 7, command)
    return reply


def debug(kernel, command, **arguments):
    reply = ask(kernel, command, **arguments)
    assert reply["success"], reply
    return reply.get("body")


def _attach(kernel):
    debug(kernel, "initialize", clientID="test", adapterID="python", pathFormat="path")
    debug(kernel, "attach")


def _next_stop(kernel):
    while (event := kernel.client.get_iopub_msg(timeout=WAIT)["content"]).get("event") != "stopped":
        pass
    thread = event["body"]["threadId"]
    return thread, debug(kernel, "stackTrace", threadId=thread)["stackFrames"][0]


def _values(body):
    return {each["name"]: each["value"] for each in body["variables"]}


def check_debugger(kernel):
    """Leaves the kernel without checkpoints."""
    assert kernel.info["debugger"]
    assert not debug(kernel, "debugInfo")["isStarted"]
    assert "initialize" in ask(kernel, "threads")["message"]
    assert value(kernel, "import sys; earlier = 5; 'debugpy' in sys.modules") == "False"

    _attach(kernel)
    assert _values(debug(kernel, "inspectVariables"))["earlier"] == "5"
    code = "\ndef double(n):\n    m = n * 2\n    return m\ndouble(21)"
    path = debug(kernel, "dumpCell", code=code)["sourcePath"]
    debug(kernel, "setBreakpoints", source={"path": path}, breakpoints=[{"line": 3}])
    debug(kernel, "configurationDone")
    request = kernel.submit(code)
    thread, frame = _next_stop(kernel)
    assert (frame["name"], frame["line"]) == ("double", 3)
    assert debug(kernel, "debugInfo")["stoppedThreads"] == [thread]
    step = {"type": "request", "seq": 8, "command": "next", "arguments": {"threadId": thread}}
    kernel.send("debug_request", step, channel="control")  # waiting could pass over the event
    thread, frame = _next_stop(kernel)
    scope = debug(kernel, "scopes", frameId=frame["id"])["scopes"][0]["variablesReference"]
    assert _values(debug(kernel, "variables", variablesReference=scope)) == {"m": "42", "n": "21"}
    debug(kernel, "continue", threadId=thread)
    assert kernel.finish(request).value == "42"

    assert "the debugger has been started" in run(kernel, "%checkpoint").error["evalue"]
    debug(kernel, "disconnect", restart=False, terminateDebuggee=False)
    assert kernel.run(code).value == "42"
    _attach(kernel)
    assert debug(kernel, "debugInfo")["isStarted"]
