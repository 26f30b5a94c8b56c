"""`kernelhost kernel --server`: a local kernel's sockets in front of a session on a server."""

import contextlib
import http.server
import select
import signal
import socket
import subprocess
import threading

import pytest
from support.channels import Cable
from support.kernel import WAIT, Kernel
from support.server import Server
from support.user import wait_until


@pytest.fixture(scope="module")
def server(module_user):
    return Server(module_user)


def connect(user, server, *options, url=None, **env):
    env = {"KERNELHOST_TOKEN": server.token, **env}
    return Kernel(user, "--server", url or server.url, *options, env=env)


def shut_down(kernel, restart=False):
    assert kernel.ask("shutdown_request", {"restart": restart}, "control")["status"] == "ok"
    assert kernel.process.wait(WAIT) == 0


def names(server):
    return {each["name"] for each in server.request("GET", "/v1/sessions").json["sessions"]}


def test_a_remote_kernel_runs_cells_is_interrupted_and_takes_its_session_along(user, server):
    before = names(server)
    kernel = connect(user, server)
    assert kernel.run("import os, time; os.getcwd()").value == "'/mnt/data'"
    for interrupt in [kernel.interrupt, lambda: kernel.process.send_signal(signal.SIGINT)]:
        request = kernel.submit("print('go', flush=True); time.sleep(99)", stop_on_error=False)
        kernel.wait_for_output(request, "go")
        interrupt()
        assert kernel.finish(request).error["ename"] == "KeyboardInterrupt"
    request = kernel.submit("input('name? ')", allow_stdin=True)
    assert kernel.reply(request, "stdin")["content"]["prompt"] == "name? "
    kernel.client.input("Ann")
    assert kernel.finish(request).value == "'Ann'"
    assert len(names(server) - before) == 1
    shut_down(kernel)
    assert names(server) == before


def test_a_restart_loses_the_variables_and_keeps_the_files(me, server):
    kernel = connect(me, server)
    kernel.run("v = open('out.csv', 'w').write('kept')")
    shut_down(kernel, restart=True)
    again = me.start(*kernel.process.args[1:], env={"KERNELHOST_TOKEN": server.token})
    kernel.wait_for_ready(again)
    assert kernel.run("'v' in dir(), open('out.csv').read()").value == "(False, 'kept')"


def test_a_kernel_that_is_killed_lets_go_of_the_server(user, server):
    kernel = connect(user, server, "--session", "killed")

    def connections():
        return server.request("GET", "/api/kernels/killed").json["connections"]

    assert connections() == 1
    kernel.process.kill()
    wait_until(lambda: connections() == 0)


def test_an_analyst_joins_a_conversation_and_leaves_it_running(me, server):
    server.execute("chat", "x = 41")
    kernel = connect(me, server, "--session", "chat")
    kernel.run("x += 1")
    kernel.interrupt()
    shut_down(kernel)
    assert server.execute("chat", "x")["results"] == [{"text/plain": "42"}]


def serve_tls(me, *options):
    key, certificate = me.folder / "key.pem", me.folder / "certificate.pem"
    subprocess.run(
        ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=test"]
        + ["-addext", "subjectAltName=IP:127.0.0.1,DNS:server.test"]
        + ["-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    return Server(me, "--tls-cert", certificate, "--tls-key", key, *options), certificate


def test_a_server_is_reached_through_the_company_s_proxy(me):
    server, certificate = serve_tls(me, "--server-name", "server.test")
    asked = []

    class Proxy(http.server.BaseHTTPRequestHandler):
        def do_CONNECT(self):
            asked.append(self.path)
            with socket.create_connection(("127.0.0.1", server.port)) as far:
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                other = {far: self.connection, self.connection: far}
                with contextlib.suppress(ConnectionError):
                    while data := (ready := select.select(other, [], [])[0][0]).recv(65536):
                        other[ready].sendall(data)

    proxy = me.enter_context(http.server.ThreadingHTTPServer(("127.0.0.1", 0), Proxy))
    threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
    me.callback(proxy.shutdown)
    env = {"https_proxy": f"http://127.0.0.1:{proxy.server_port}", "no_proxy": ""}
    kernel = connect(me, server, url="https://server.test/", SSL_CERT_FILE=str(certificate), **env)
    assert kernel.run("6 * 7").value == "42"
    shut_down(kernel)
    assert set(asked) == {"server.test:443"}


def test_tls_carries_binary_widgets_outlasts_the_gateway_and_refuses_strangers(me):
    server, certificate = serve_tls(me)
    kernel = connect(me, server, SSL_CERT_FILE=str(certificate))
    cell = kernel.run(
        "from ipykernel.comm import Comm; c = Comm('comm', buffers=[b'\\x89PNG\\xff' * 99999])"
    )
    (opened,) = [m for m in cell.messages if m["msg_type"] == "comm_open"]
    assert bytes(opened["buffers"][0]) == b"\x89PNG\xff" * 99999

    server.kill()
    request = kernel.submit("c.target_name")
    server.start()
    assert kernel.finish(request).value == "'comm'"

    assert "certificate is not trusted" in connect(me, server).run("1").error["evalue"]
    misnamed = server.url.replace("127.0.0.1", "localhost")
    kernel = connect(me, server, url=misnamed, SSL_CERT_FILE=str(certificate))
    assert "host name 'localhost'" in kernel.run("1").error["evalue"]


@pytest.mark.parametrize("losing", [{"down"}, {"up", "down"}])
def test_a_cell_sent_into_a_failing_network_runs_once_and_shows_once(me, server, losing):
    cable = me.enter_context(Cable(server.port))
    kernel = connect(me, server, url=cable.url)
    kernel.run("runs = 0")
    cable.losing = losing
    request = kernel.submit("runs += 1; print('run', runs)")
    wait_until(lambda: len(cable.lost) > 200 if "up" in losing else b"run 1" in cable.lost)
    cable.cut()
    assert kernel.finish(request).stdout == "run 1\n"
    assert kernel.run("runs").value == "1"
    assert "stream" not in [message["msg_type"] for message in kernel.seen]


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"KERNELHOST_TOKEN": "wrong"}, "does not accept the token"),
        ({"KERNELHOST_TOKEN": ""}, "set KERNELHOST_TOKEN"),
        ({"url": "127.0.0.1"}, "is not a URL"),
    ],
)
def test_a_bad_setting_is_explained_in_the_cell(me, server, options, reason):
    assert reason in connect(me, server, **options).run("1").error["evalue"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b"Upgrade: websocket", b"Upgrade: h2c"),
        (b"Connection: Upgrade", b"Connection: close"),
        (b"Protocol: v1", b"Protocol: v9"),
        (b"Upgrade: websocket", b"Upgrade: websocket\r\nSec-WebSocket-Extensions: mux"),
    ],
)
def test_an_upgrade_that_is_not_the_one_asked_for_is_refused(me, server, old, new):
    cable = me.enter_context(Cable(server.port))
    cable.alter = lambda data: data.replace(old, new) if data.startswith(b"HTTP/") else data
    kernel = connect(me, server, "--session", "altered", url=cable.url)
    assert "answered 101" in kernel.run("1").error["evalue"]


def test_what_is_answered_without_the_server_is_still_between_busy_and_idle(me, server):
    kernel = connect(me, server, KERNELHOST_TOKEN="")
    assert {"name", "version", "mimetype", "file_extension"} <= set(kernel.info["language_info"])
    for kind, channel in [("execute_request", "shell"), ("interrupt_request", "control")]:
        messages = kernel.finish(kernel.send(kind, {"code": "1"}, channel), channel).messages
        states = [m["content"]["execution_state"] for m in messages if m["msg_type"] == "status"]
        assert states == ["busy", "idle"]
