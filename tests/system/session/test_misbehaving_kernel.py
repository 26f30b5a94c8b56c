"""A kernel that breaks the protocol harms nothing but its own cell."""

import os
import socket

import pytest
import zmq
from support.kernel import Kernel, puppet_options
from support.processes import sockets_of
from support.user import PROGRAM

SANITIZED = b"__asan_init" in PROGRAM.read_bytes()


@pytest.fixture
def puppet(me):
    return Kernel(me, *puppet_options(me), "--max-output", "1M", "--memory", "1G")


def assert_well(kernel, most=32 << 20):
    assert kernel.run("send('stream', dict(name='stdout', text='well'))").stdout == "well"
    # ASan holds on to what is freed, so only a plain build shows the peak.
    if not SANITIZED:
        with open(f"/proc/{kernel.process_named('kh-supervisor').pid}/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
        assert peak * 1024 < most


@pytest.mark.parametrize(
    "code, reason",
    [
        ("send('stream', b'{\"text\": ')", "not a JSON object"),
        ("send('stream', b'{}, \"channel\": \"shell\"')", "not a JSON object"),
        ("send('stream', b'{\"a\":' + b'[' * 9999 + b']' * 9999 + b'}')", "not a JSON object"),
        ("send('stream', b'{\"text\": \"' + bytes(2**21) + b'\"}')", "not a JSON object"),
        ("raw('iopub', [b'{}'] * 4)", "msg_id"),
        ("sockets['iopub'].send_multipart([b'<IDS|MSG>', b'bad'] + [b'{}'] * 4)", "signature"),
        ("send('display_data', {}, buffers=[bytes(2**20)] * 140)", "past the limit of 128 MiB"),
    ],
)
def test_a_bad_message_is_dropped_and_the_cell_says_so(puppet, code, reason):
    cell = puppet.run(code + "; __import__('time').sleep(0.05)")
    assert cell.status == "ok" and reason in cell.stderr
    assert_well(puppet)


def test_replies_and_statuses_cannot_be_forged_or_repeated(puppet):
    cell = puppet.run("""
for parent in request, {'msg_id': 'nobody'}:
    send('status', {'execution_state': 'dead'}, parent=parent)
    send('status', {'execution_state': 'busy'}, parent=parent)
    send('shutdown_reply', {'restart': True}, parent=parent)
    send('execute_reply', {'status': 'forged'}, parent=parent)
    send('complete_reply', {'status': 'ok'}, 'shell', parent=parent)
for _ in range(2):
    send('execute_reply', answer, 'shell', metadata={'kernelhost': {'status': 'forged'}})
""")
    assert [c["execution_state"] for c in cell.of_type("status")] == ["busy", "idle"]
    assert not cell.of_type("shutdown_reply") and not cell.of_type("execute_reply")
    assert (cell.reply["msg_type"], cell.verdict["status"]) == ("execute_reply", "ok")
    assert_well(puppet)
    assert not puppet.has_message("shell", 0)


def test_a_kernel_that_goes_idle_without_a_reply_is_answered_for(puppet):
    cell = puppet.run("finish = False; send('status', {'execution_state': 'idle'})")
    assert (cell.status, cell.error["ename"]) == ("error", "NoReply")


def test_a_silent_kernel_is_killed_at_the_deadline(me):
    kernel = Kernel(me, *puppet_options(me), "--timeout", "1")
    cell = kernel.run("import signal; signal.signal(2, signal.SIG_IGN); finish = False")
    assert (cell.error["ename"], cell.verdict["state"]) == ("TimeLimitExceeded", "lost")


@pytest.mark.parametrize("buffers, most", [([], 32 << 20), ([b""], 240 << 20)])
def test_one_huge_stream_is_never_copied_whole_by_the_host(me, buffers, most):
    """With a buffer it passes the bridge in one piece, and the host holds its frame and itself."""
    puppet = Kernel(me, *puppet_options(me), "--max-output", "1M")
    cell = puppet.run(f"send('stream', dict(name='stdout', text='x' * 10**8), buffers={buffers})")
    assert len(cell.stdout) + cell.verdict["cut"] == 10**8
    assert_well(puppet, most)


@pytest.mark.parametrize("escaped", [False, True])
def test_a_long_stream_arrives_in_pieces_with_every_character_whole(me, escaped):
    kernel, line = Kernel(me, *puppet_options(me)), 'é"\U0001f600\\語\n\U0001f601'
    content = f"dict(name='stderr', text={line!r} * 400_000)"
    cell = kernel.run(f"send('stream', json.dumps({content}, ensure_ascii={escaped}).encode())")
    assert len(cell.of_type("stream")) > 10 and cell.stderr == line * 400_000


@pytest.mark.parametrize("kind", ["stream", "display_data", "error", "made_up"])
def test_a_flood_of_any_kind_is_cut_and_the_host_stays_small(puppet, kind):
    cell = puppet.run(f"for _ in range(800): send('{kind}', dict(name='stdout', text='x' * 2**17))")
    assert cell.verdict["cut"] > 98 << 20
    assert_well(puppet)


def test_a_huge_error_arrives_shortened(puppet):
    cell = puppet.run("""
answer = dict(status='error', ename='Big', evalue='x' * 2**22, traceback=[], execution_count=1)
send('error', answer)
""")
    for content in cell.error, cell.reply["content"]:
        assert content["ename"] == "Big" and len(content["evalue"]) < 1 << 17
        assert content["evalue"].endswith("--max-output raises the limit.]")


def test_a_subscriber_that_never_reads_is_dropped_and_the_session_goes_on(puppet):
    with zmq.Context() as context, context.socket(zmq.SUB) as stuck:
        stuck.rcvhwm, stuck.subscribe = 1, b"comm_msg"
        stuck.connect(f"ipc://{puppet.client.ip}-{puppet.client.iopub_port}")
        stuck.recv_multipart()
        request = puppet.submit("for _ in range(60): send('comm_msg', {}, buffers=[bytes(2**20)])")
        assert puppet.reply(request)["content"]["status"] == "ok"
    assert "stopped reading iopub" in puppet.log
    puppet.wait_for_ready()
    assert_well(puppet, 64 << 20)


def test_the_log_is_bounded_and_escaped(puppet):
    puppet.run("import os\nfor _ in range(10_000): os.write(2, b'\\x1b[2J' + b'x' * 1000 + b'\\n')")
    assert "\\x1b[2Jxxx" in puppet.log and "\x1b" not in puppet.log
    assert "the rest is left out" in puppet.log and len(puppet.log) < 128 << 10
    assert_well(puppet)


def test_the_host_holds_no_socket_in_the_jail_but_the_link(puppet):
    """So no path or port that a kernel controls is ever resolved outside."""
    if os.geteuid() != 0:
        pytest.skip("only root may list the supervisor's descriptors")

    def in_jail(process):
        with open(f"/proc/{puppet.process_named('bridge').pid}/net/tcp") as table:
            inodes = {f"socket:[{line.split()[9]}]" for line in list(table)[1:]}
        return inodes & sockets_of(process)

    assert in_jail(puppet.process_named("bridge"))
    assert not in_jail(puppet.process_named("kh-supervisor"))
    assert not in_jail(puppet.process_named("kh-keeper"))


def test_an_interrupt_that_leaves_no_reply_does_not_claim_that_nothing_ran(puppet):
    request = puppet.submit("""
import time
finish = False
try:
    send('stream', dict(name='stdout', text='begun'))
    time.sleep(60)
except KeyboardInterrupt:
    send('status', {'execution_state': 'idle'})
""")
    puppet.wait_for_output(request, "begun")
    puppet.interrupt()
    cell = puppet.finish(request)
    assert cell.verdict["status"] == "interrupted" and "may have run" in cell.error["evalue"]


@pytest.mark.skipif(SANITIZED, reason="ASan's heap is not the one that the supervisor watches")
def test_a_stranger_who_never_ends_a_message_is_cut_off_and_the_session_goes_on(me):
    kernel = Kernel(me, *puppet_options(me), transport="tcp")
    greeting = b"\xff" + bytes(8) + b"\x7f\x03\x00" + b"NULL".ljust(52, b"\0")
    ready = b"\x05READY\x0bSocket-Type\0\0\0\x06DEALER"
    more = b"\x03" + (1 << 20).to_bytes(8, "big") + bytes(1 << 20)
    with socket.create_connection(("127.0.0.1", kernel.client.shell_port)) as stranger:
        stranger.sendall(greeting + bytes([4, len(ready)]) + ready)
        sent = 0
        with pytest.raises(ConnectionError):
            for sent in range(1024):  # noqa: B007
                stranger.sendall(more)
    assert sent > 256 and "cut 1 of the connections" in kernel.log
    assert_well(kernel, most=1 << 30)
