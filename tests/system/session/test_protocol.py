"""Jupyter's protocol as `kernelhost kernel` speaks it to jupyter_client."""

import json
import os
import signal
import socket
import uuid

import pytest
import zmq
from jupyter_client import KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.session import Session
from support.kernel import ENGINES, WAIT, Client, Kernel, puppet_options
from support.processes import is_running
from support.user import wait_until

# In steps, since ipykernel sleeps through an interrupt that comes just before a sleep.
SLEEP = "import time; print('asleep', flush=True)\nfor _ in range(99): time.sleep(1)"


@pytest.fixture(scope="module", params=ENGINES)
def kernel(request, module_user):
    return Kernel(module_user, *ENGINES[request.param], "--max-output", "4M", transport="tcp")


@pytest.fixture
def puppet(me):
    return Kernel(me, *puppet_options(me))


def connect(owner, kind, port, **options):
    """A bare socket on one of a kernel's ports."""
    info = json.loads(owner.connection_file.read_text())
    made = zmq.Context.instance().socket(kind)
    made.linger, made.rcvtimeo = 0, WAIT * 1000
    for name, value in options.items():
        setattr(made, name, value)
    separator = ":" if info["transport"] == "tcp" else "-"
    made.connect(f"{info['transport']}://{info['ip']}{separator}{info[port + '_port']}")
    return made


def signed(session, code):
    return session.serialize(session.msg("execute_request", {"code": code, "silent": False}))


@pytest.mark.parametrize("transport", ["tcp", "ipc"])
def test_a_cell_runs_in_the_current_folder(user, transport):
    user.write(user.work / "beside.csv", "a,b\n")
    kernel = Kernel(user, *ENGINES["bridge"], transport=transport)
    cell = kernel.run("print(open('beside.csv').read(), end=''); open('out.csv', 'w').close(); 6*7")
    assert (cell.stdout, cell.value) == ("a,b\n", "42")
    assert (user.work / "out.csv").stat().st_uid == user.uid
    assert kernel.process_named("kh-supervisor").uids().effective != 0


def test_the_heartbeat_answers_while_a_cell_runs(kernel):
    request = kernel.submit(SLEEP)
    kernel.wait_for_output(request, "asleep")
    with connect(kernel, zmq.REQ, "hb") as heart:
        heart.send(b"ping")
        assert heart.recv() == b"ping"
    assert kernel.ask("kernel_info_request", channel="control")["language_info"]["name"] == "python"
    kernel.interrupt()
    assert kernel.finish(request).verdict["status"] == "interrupted"


def test_every_subscriber_is_welcomed_first(kernel):
    for _ in range(2):
        with connect(kernel, zmq.SUB, "iopub", subscribe=b"") as subscriber:
            _, frames = kernel.client.session.feed_identities(subscriber.recv_multipart())
        assert json.loads(frames[1])["msg_type"] == "iopub_welcome"
        assert json.loads(frames[4]) == {"subscription": ""}


def test_a_subscription_that_is_not_utf8_is_not_welcomed(puppet):
    with connect(puppet, zmq.XSUB, "iopub") as subscriber:
        subscriber.send(b"\x01\xff")
        subscriber.send(b"\x01after")
        assert json.loads(subscriber.recv_multipart()[-1]) == {"subscription": "after"}


def test_a_policy_refuses_the_debugger_in_the_debuggers_own_terms(me):
    kernel = Kernel(me, *puppet_options(me), "--deny-import", "os")
    request = {"type": "request", "seq": 7, "command": "debugInfo"}
    reply = kernel.ask("debug_request", request, "control")
    assert (reply["success"], reply["request_seq"], reply["command"]) == (False, 7, "debugInfo")
    assert "seq" in reply


def test_two_clients_share_output_and_keep_their_own_replies_and_prompts(kernel):
    other = Client(kernel.connection_file)
    other.wait_for_ready()
    request = other.submit("print('hello', input('name? '))", allow_stdin=True)
    assert other.client.get_stdin_msg(timeout=WAIT)["content"]["prompt"] == "name? "
    other.client.input("Ada")
    assert other.finish(request).stdout == "hello Ada\n"
    kernel.wait_for_output(request, "Ada")
    assert not kernel.has_message("shell", 0) and not kernel.has_message("stdin", 0)
    other.close()


@pytest.mark.parametrize("how", ["message", "signal"])
def test_an_interrupt_stops_a_child_process_and_keeps_variables(kernel, how):
    code = "import subprocess; v = 1; subprocess.run('echo asleep; exec sleep 99', shell=True)"
    request = kernel.submit(code)
    wait_until(lambda: any(p.name() == "sleep" for p in kernel.processes if is_running(p)))
    child = kernel.process_named("sleep")
    if how == "message":
        kernel.interrupt()
    else:
        os.killpg(kernel.process.pid, signal.SIGINT)
    assert kernel.finish(request).error["ename"] == "KeyboardInterrupt"
    wait_until(lambda: not is_running(child))
    assert kernel.run("v").value == "1"


def test_run_all_stops_at_the_first_error_and_the_next_cell_runs(kernel, module_user):
    kernel.run("ran = []")
    (module_user.work / "go").unlink(missing_ok=True)
    fail = "import time\nwhile not __import__('os').path.exists('go'): time.sleep(0.01)\n1/0"
    requests = [kernel.submit(code) for code in ("ran.append(1)", fail, "ran.append(2)", "3")]
    kernel.wait_for(requests[1], lambda m: m["msg_type"] == "execute_input")
    (module_user.work / "go").touch()
    assert [kernel.finish(r).status for r in requests] == ["ok", "error", "aborted", "aborted"]
    assert kernel.run("ran", stop_on_error=True).value == "[1]"


def test_cells_that_do_not_stop_on_errors_all_run(kernel):
    requests = [kernel.submit(code, stop_on_error=False) for code in ("1/0", "2")]
    assert [kernel.finish(r).status for r in requests] == ["error", "ok"]


def test_a_late_reader_with_default_queues_gets_every_line_and_idle(kernel):
    with connect(kernel, zmq.SUB, "iopub", subscribe=b"") as late:
        late.recv_multipart()
        request = kernel.submit("for i in range(4000): print(i, 'x' * 500, flush=True)")
        kernel.finish(request)
        text = ""
        while True:
            *_, parent, _, content = late.recv_multipart()
            text += json.loads(content).get("text", "")
            if request.encode() in parent and b'"idle"' in content:
                break
    assert [line.split()[0] for line in text.splitlines()] == [str(i) for i in range(4000)]


def test_a_flood_gives_head_notice_and_tail_and_can_be_interrupted(kernel):
    flood = "print('first')\nfor _ in range(200_000): print('z' * 999)"
    request = kernel.submit(f"{flood}\n{SLEEP}")  # ipykernel may finish it before it sends any
    kernel.wait_for_output(request, "--max-output")
    kernel.interrupt()
    cell = kernel.finish(request)
    assert cell.stdout.startswith("first\nzzz") and len(cell.stdout) <= 4 << 20
    assert f"({cell.verdict['cut']} bytes) was cut" in cell.stderr
    assert [m["msg_type"] for m in cell.outputs].count("error") == 1
    assert cell.error["ename"] == "KeyboardInterrupt"


@pytest.mark.parametrize("size", [9_000_000, 140_000_000], ids=["large", "past_any_message"])
def test_what_is_cut_and_what_is_shown_add_up(kernel, size):
    cell = kernel.run(f"print('start' + 'a' * {size} + 'the end')")
    assert cell.stdout.startswith("starta") and cell.stdout.endswith("the end\n")
    assert len(cell.stdout) + cell.verdict["cut"] == size + 13


def test_bad_messages_are_dropped_and_logged_and_the_session_lives_on(puppet):
    good = puppet.client.session
    count = "n = globals().get('n', 0) + 1; send('stream', {'name': 'stdout', 'text': str(n)})"
    message = signed(good, count)
    broken = message[2:5] + [b"{not json"]
    with connect(puppet, zmq.DEALER, "shell") as shell:
        shell.send_multipart(message)
        shell.recv_multipart()
        shell.send_multipart(message)
        shell.send_multipart(signed(Session(key=b"wrong"), count))
        shell.send_multipart([b"noise"])
        shell.send_multipart([b"<IDS|MSG>", good.sign(broken), *broken])
        shell.send_multipart(signed(good, "pass"))
        shell.recv_multipart()
    assert puppet.run(count).stdout == "2"
    for reason in "replay", "signature is wrong", "not a Jupyter message", "not a JSON object":
        assert reason in puppet.log


def test_content_and_buffers_pass_both_ways_byte_for_byte(puppet):
    session = puppet.client.session
    content = b'{ "n": 12345678901234567890123, "f": 0.10, "x": NaN, "s": "\\u0000\\ud800\xff" }'
    parts = [*session.serialize(session.msg("comm_msg"))[2:5], content]
    buffers = [b"\x89PNG\xff\x00", b"", os.urandom(1 << 20)]
    with connect(puppet, zmq.SUB, "iopub", subscribe=b"echo") as iopub:
        iopub.recv_multipart()
        puppet.socket("shell").send_multipart([b"<IDS|MSG>", session.sign(parts), *parts, *buffers])
        assert iopub.recv_multipart()[6:] == [content, *buffers]


def test_a_request_for_a_subshell_that_is_gone_runs_on_the_main_shell(puppet):
    code = "answer['had'] = 'subshell_id' in request"
    request = puppet.send("execute_request", {"code": code}, header={"subshell_id": "gone"})
    assert puppet.finish(request).reply["content"]["had"] is False


def test_with_curve_only_a_client_that_has_the_key_is_heard(me):
    public, secret = zmq.curve_keypair()
    path = me.folder / "curve.json"
    info = {"transport": "ipc", "ip": str(me.folder / "c"), "key": "k"}
    info |= {f"{n}_port": i + 1 for i, n in enumerate(["shell", "iopub", "stdin", "control", "hb"])}
    info |= {"curve_publickey": public.decode(), "curve_secretkey": secret.decode()}
    path.write_text(json.dumps(info))
    me.start("kernel", *puppet_options(me), "-f", path)
    owner, session = type("Owner", (), {"connection_file": path}), Session(key=b"k")
    keys = {"curve_publickey": public, "curve_secretkey": secret, "curve_serverkey": public}
    with (
        connect(owner, zmq.DEALER, "shell") as plain,
        connect(owner, zmq.DEALER, "shell", **keys) as keyed,
    ):
        plain.send_multipart(signed(session, "heard = True"))
        for _ in range(3):
            keyed.send_multipart(signed(session, "answer['heard'] = 'heard' in globals()"))
            assert json.loads(keyed.recv_multipart()[-1])["heard"] is False
        assert not plain.poll(0)


def test_a_kernel_manager_restarts_it_and_a_replay_is_still_refused(me):
    assert me.run("install", "--prefix", me.folder, *ENGINES["bridge"]).returncode == 0
    specs = KernelSpecManager(kernel_dirs=[str(me.folder / "share/jupyter/kernels")])
    manager = KernelManager(kernel_name="kernelhost", kernel_spec_manager=specs, transport="ipc")
    manager.connection_file, manager.ip = str(me.folder / "k.json"), str(me.folder / "k")
    manager.start_kernel(cwd=me.work, env=me.env)
    me.callback(lambda: manager.has_kernel and manager.shutdown_kernel(now=True))
    client = Client(manager.connection_file)
    me.callback(client.close)
    client.wait_for_ready()
    message = signed(client.client.session, "v = 1; f = open('kept', 'w'); f.write('x')")
    client.socket("shell").send_multipart(message)
    assert client.run("v").value == "1"
    for now in False, True:
        manager.restart_kernel(now=now)
        client.wait_for_ready()
        client.socket("shell").send_multipart(message)
        assert client.run("v").error["ename"] == "NameError"
    manager.shutdown_kernel()
    wait_until(lambda: not list(me.folder.glob("k[-.]*")))


def test_a_port_that_is_taken_is_named(me):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        names = ["shell", "iopub", "stdin", "control", "hb"]
        path = me.write(me.folder / "k.json", json.dumps({f"{n}_port": port for n in names}))
        result = me.run("kernel", "-f", path)
    assert result.returncode == 1
    assert f"tcp://127.0.0.1:{port}: Address already in use" in result.stderr


@pytest.mark.parametrize(
    "options, reason",
    [
        (["--dataset", "sales=/srv/no-such-folder"], "/srv/no-such-folder"),
        (["--memroy", "1G"], "--memory"),
        (["--kernel", "no-such-kernel"], "no-such-kernel"),
    ],
)
def test_a_jail_that_cannot_start_answers_each_cell_with_the_reason(me, options, reason):
    kernel = Kernel(me, *options)
    for _ in range(2):
        error = kernel.run("1").error
        assert error["ename"] == "KernelDied" and reason in error["evalue"]
    assert kernel.ask("shutdown_request", channel="control")["status"] == "ok"
    assert kernel.process.wait(WAIT) == 0


def test_a_kernel_that_exits_at_its_start_is_quoted_and_tried_again(me):
    spec = me.mkdir(me.folder / "spec")
    script = 'test -e mended || { echo no licence >&2; exit 4; }; exec python3 -m ipykernel -f "$0"'
    argv = ["/bin/sh", "-c", script, "{connection_file}"]
    me.write(spec / "kernel.json", json.dumps({"argv": argv, "language": "x", "display_name": "x"}))
    kernel = Kernel(me, "--kernel", spec)
    assert "exited with status 4: no licence" in kernel.run("1").error["evalue"]
    (me.work / "mended").touch()
    assert kernel.run("1").value == "1"


def test_it_ends_with_the_jupyter_server_that_started_it(me):
    server = me.spawn(["sleep", "99"])
    env = {"JPY_PARENT_PID": str(server.pid), "JPY_SESSION_NAME": "a.ipynb"}
    kernel = Kernel(me, *ENGINES["bridge"], env=env)
    code = "import os; [os.environ.get('JPY_' + n) for n in ('PARENT_PID', 'SESSION_NAME')]"
    assert kernel.run(code).value == "[None, 'a.ipynb']"
    server.kill()
    assert kernel.process.wait(WAIT) == 0


def test_forty_kernels_start_at_once(me):
    options = puppet_options(me)
    kernels = [Kernel(me, *options, ready=False) for _ in range(40)]
    for kernel in kernels:
        kernel.wait_for_ready(kernel.process)
        word = uuid.uuid4().hex
        assert kernel.run(f"send('stream', dict(name='stdout', text='{word}'))").stdout == word
        kernel.process.terminate()
