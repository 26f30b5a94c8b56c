"""Egress, packages, secrets and policy, as a kernel's user meets them."""

import functools
import http.server
import json
import threading

import pytest
from support import notebook
from support.kernel import Kernel
from support.packages import make_venv, write_wheel
from support.user import wait_until

SECRET = "s3cret-canary-value"
ENGINES = pytest.mark.parametrize("engine", [[], ["--kernel", "python3"]], ids=["python", "bridge"])
FETCH = """
import urllib.request
def fetch(url, data=None):
    try:
        return urllib.request.urlopen(url, data, timeout=30).read()
    except OSError as error:
        return str(error)
"""


class Site(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)

    def log_request(self, *_):
        self.server.paths.append(self.path)


@pytest.fixture
def site(folder):
    """Starts a web server of the test's own on loopback, each time it is called."""
    root = folder / "site"
    root.mkdir()
    (root / "hello").write_text("hello")
    servers = []

    def start():
        handler = functools.partial(Site, directory=root)
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler)
        server.root, server.paths, server.host = root, [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


def test_only_an_allowed_host_is_reached_and_a_refusal_names_the_option(user, site):
    allowed, other = site(), site()
    kernel = Kernel(user, "--allow-host", allowed.host)
    kernel.run(FETCH)
    assert kernel.run(f"fetch('http://{allowed.host}/hello')").value == "b'hello'"
    assert f"--allow-host {other.host}" in kernel.run(f"fetch('http://{other.host}/hello')").value
    assert f"--allow-host {other.host}" in kernel.run(f"fetch('https://{other.host}/')").value
    direct = f"import socket; socket.create_connection(('127.0.0.1', {allowed.server_port}))"
    assert kernel.run(direct).error["ename"] == "ConnectionRefusedError"
    assert (allowed.paths, other.paths) == (["/hello"], [])
    assert allowed.host in kernel.log
    assert other.host in kernel.log


def test_curl_and_requests_find_the_proxy_also_for_large_bodies_and_after_a_death(me, site):
    server = site()
    kernel = Kernel(me, "--allow-host", server.host)
    assert kernel.run("import os; os._exit(1)").error["ename"] == "KernelDied"
    url = f"http://{server.host}/hello"
    assert kernel.run(f"!curl -s {url}; curl -s --proxytunnel {url}").stdout == "hellohello"
    echo = f"import os, requests; b = os.urandom(8 << 20); requests.post('{url}', b).content == b"
    assert kernel.run(echo).value == "True"
    crowd = f"""
from concurrent.futures import ThreadPoolExecutor
import socket
idle = [socket.create_connection(('127.0.0.1', 3128)) for _ in range(70)]
waiting = ThreadPoolExecutor().submit(requests.get, '{url}')
[each.close() for each in idle]
waiting.result().text"""
    assert kernel.run(crowd).value == "'hello'"


def test_a_name_that_leads_to_a_private_address_needs_that_address_listed_too(me, site):
    listed, unlisted = site(), site()
    names = [f"localhost:{server.server_port}" for server in (listed, unlisted)]
    kernel = Kernel(me, *(f"--allow-host={rule}" for rule in [*names, listed.host]))
    kernel.run(FETCH)
    assert kernel.run(f"fetch('http://{names[0]}/hello')").value == "b'hello'"
    assert "private address" in kernel.run(f"fetch('http://{names[1]}/hello')").value
    assert not unlisted.paths


@ENGINES
def test_by_default_there_is_no_network_and_pip_says_what_to_do(me, site, engine):
    server = site()
    kernel = Kernel(me, *engine)
    assert "refused" in kernel.run(f"{FETCH}fetch('http://{server.host}/hello')").value
    cell = kernel.run("%pip install mine")
    assert cell.status == "error"
    assert "--wheels" in cell.stderr
    assert not server.paths


def test_ipykernel_installs_from_a_wheel_folder_into_a_space_that_outlives_a_restart(me):
    wheels = me.mkdir(me.folder / "wheels")
    write_wheel(wheels, "mine")
    kernel = Kernel(me, "--wheels", wheels, "--kernel", "python3")
    assert kernel.run("import mine").error["ename"] == "ModuleNotFoundError"
    assert "Successfully installed" in kernel.run("%pip install mine").stdout
    where = "import mine; print(mine.__file__)"
    assert kernel.run(where).stdout.startswith(f"{me.work}/.kernelhost/packages/")
    assert kernel.run("import os; os._exit(1)").error["ename"] == "KernelDied"
    assert kernel.run(where).status == "ok"
    assert kernel.run("!python3 -c 'import mine; print(mine.VERSION)'").stdout.strip() == "1.0"


def test_pip_installs_from_an_allowed_index_beside_a_venv(me, site):
    server = site()
    write_wheel(me.mkdir(server.root / "simple/mine"), "mine")
    shared = make_venv(me, me.folder / "venv")
    options = ["--allow-host", server.host, "--env", f"PIP_INDEX_URL=http://{server.host}/simple"]
    kernel = Kernel(me, "--python", me.folder / "venv", *options)
    assert kernel.run("%pip install mine\nimport mine; mine.VERSION").value == "'1.0'"
    assert not list(shared.iterdir())


@ENGINES
def test_a_secret_reaches_the_session_and_no_output_or_log(me, engine):
    env = {"KEY": SECRET, "PLAIN": "plain-canary-value"}
    kernel = Kernel(me, "--secret", "KEY", "--env", "PLAIN", *engine, env=env)
    assert kernel.run("import os; os.environ['PLAIN']").value == "'plain-canary-value'"
    assert kernel.run("key = os.environ['KEY']; len(key)").value == str(len(SECRET))
    assert kernel.run("key").value == "'[redacted KEY]'"
    assert kernel.run("!echo $KEY").stdout.strip() == "[redacted KEY]"
    split = "for c in key + key[:6]: print(c, end='', flush=True); display(1)"
    assert kernel.run(split).stdout == "[redacted KEY]" + SECRET[:6]
    failure = kernel.run("raise ValueError(key)", user_expressions={"key": "key"})
    assert failure.error["evalue"] == "[redacted KEY]"
    death = kernel.run("os.write(2, key.encode() + b'\\n'); os._exit(1)")
    assert SECRET not in f"{failure} {death} {kernel.log}"


def test_a_secret_that_is_not_set_stops_the_start(me):
    process = me.run("run", notebook.write(me, "1"), "--secret", "KEY")
    assert process.returncode == 2
    assert "KEY is not set" in process.stderr


JUDGE = """
import json, os, sys
question = json.load(sys.stdin)
word = question["code"].rpartition("# ")[2]
if word == "crash":
    print("allow", flush=True)
    os.abort()
if word == "facts":
    facts = [question["profile"], os.geteuid() != 0, "KEY" in os.environ, os.getcwd()]
    word = json.dumps({"decision": "deny", "reason": str(facts)})
print(word)
"""


def test_a_policy_judges_each_cell_outside_the_jail_and_anything_unclear_denies(user):
    judge = user.write(user.folder / "judge.py", JUDGE)
    kernel = Kernel(user, "--policy", f"python3 {judge}", "--secret", "KEY", env={"KEY": SECRET})
    assert kernel.run("x = 1 # allow").status == "ok"
    for answer, message in [
        ("deny: not on Fridays", "The policy denied this cell: not on Fridays."),
        ("ask", "Only a server has approvers"),
        ("allowed", "did not answer allow, deny or ask"),
        ("crash", "command failed"),
        ("facts", "['default', True, False, '/']"),
    ]:
        cell = kernel.run(f"x = 2 # {answer}")
        assert (cell.error["ename"], cell.verdict["status"]) == ("PolicyDenied", "denied")
        assert message in cell.error["evalue"]
    assert kernel.run("x # allow").value == "1"


def test_a_policy_that_hangs_stalls_nothing_else_and_then_denies(me):
    kernel = Kernel(me, "--policy", "echo judging >&2; sleep 600; echo allow")
    request = kernel.submit("1")
    wait_until(lambda: "judging" in kernel.log)
    assert kernel.ask("kernel_info_request", channel="control")["status"] == "ok"
    assert "did not answer within" in kernel.finish(request).error["evalue"]


def test_denied_imports_and_repeated_failures_stop_cells_with_advice(me):
    engine = ["--kernel", "python3"]
    kernel = Kernel(me, "--deny-import", "ftplib,smtplib", "--max-failures", "2", *engine)
    assert kernel.run("import json").status == "ok"
    assert "importing smtplib" in kernel.run("import json, smtplib").error["evalue"]
    hidden = kernel.run("", silent=True, user_expressions={"a": "__import__('ftplib')"})
    assert hidden.verdict["status"] == "denied"
    outcomes = [kernel.run(code) for code in ["1/0", "1", "1/0", "1/0", "1"]]
    assert [c.verdict["status"] for c in outcomes] == ["error", "ok", "error", "error", "denied"]
    assert "--max-failures" in outcomes[-1].error["evalue"]


def test_a_receipt_counts_hosts_and_holds_no_secret(me, site):
    allowed, other = site(), site()
    urls = [f"http://{server.host}/hello" for server in (allowed, allowed, other)]
    source = notebook.write(me, FETCH, f"[fetch(url) for url in {urls}]", f"'{SECRET}'")
    options = ["--allow-host", allowed.host, "--secret", "KEY", "--receipt", "receipt"]
    notebook.run(me, source, *options, env={"KEY": SECRET})
    text = (me.work / "receipt").read_text()
    receipt = json.loads(text)["receipt"]
    assert [(h["port"], h["allowed"], h["connections"]) for h in receipt["hosts"]] == [
        (allowed.server_port, True, 2),
        (other.server_port, False, 1),
    ]
    assert receipt["controls"]["secret"] == ["KEY"]
    assert SECRET not in text
