"""Several servers behind HAProxy, with the configuration that the Helm chart renders."""

import base64
import hashlib
import json
import subprocess
import uuid
from urllib.parse import quote

import pytest
from support.channels import Channels, start_kernel
from support.cluster import Cluster, render
from support.forms import FORM, form
from support.user import wait_until

NAMES = [f"chat:{number}" for number in range(12)]


def host_in(kernel_id):
    return int(kernel_id.split("-")[2][1:])


def place(proxy, names):
    """Leaves each session's name in its variable `me`, and returns the hosts that they went to."""
    for name in names:
        proxy.execute(name, f"me = {name!r}")
    return {
        name: host_in(proxy.request("GET", f"/v1/sessions/{name}").json["kernel_id"])
        for name in names
    }


def reached(proxy, names):
    """Those whose variable is found. It creates no session."""
    found = [name for name in names if proxy.request("GET", f"/v1/sessions/{name}").status == 200]
    return [name for name in found if proxy.value(name, "me") == repr(name)]


def mcp(proxy, method, headers=None, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    return proxy.request("POST", "/mcp", json=body, headers=headers)


def mcp_execute(proxy, code, headers=None, **arguments):
    reply = mcp(proxy, "tools/call", headers, name="execute", arguments={"code": code, **arguments})
    return reply.json["result"]["content"][0]["text"].strip()


@pytest.fixture(scope="module")
def cluster(module_user):
    return Cluster(module_user)


def test_names_spread_over_the_hosts_and_every_dialect_finds_them(cluster):
    first, second = cluster.proxies
    assert set(place(first, NAMES).values()) == {0, 1, 2}
    for name in NAMES:
        kernel_id = second.request("GET", f"/v1/sessions/{name}").json["kernel_id"]
        assert second.value(name.replace(":", "%3A"), "me") == repr(name)
        assert second.value(kernel_id, "me") == repr(name)
        assert mcp_execute(second, "me", session=name) == repr(name)
        with Channels(second, kernel_id) as channels:
            assert channels.run("print(me)").stdout == f"{name}\n"
        wanted = {"path": f"{name}.ipynb", "kernel": {"id": kernel_id}}
        document = second.request("POST", "/api/sessions", json=wanted).json["id"]
        assert first.request("GET", f"/api/sessions/{document}").json["kernel"]["id"] == kernel_id


def test_kernels_sandboxes_and_conversations_spread_and_are_found_by_id(cluster):
    first, second = cluster.proxies
    token = cluster.new_token("--tenant", "default")
    kernels = [start_kernel(first, token=token) for _ in range(6)]
    sandboxes = [first.request("POST", "/v2/sandboxes", json={}).json for _ in range(6)]
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test"}}
    talks = [mcp(first, "initialize", **hello).headers["Mcp-Session-Id"] for _ in range(6)]
    for ids in kernels, [each["sandboxID"] for each in sandboxes], talks:
        assert set(map(host_in, ids)) == {0, 1, 2}

    for kernel in kernels:
        assert second.request("DELETE", f"/api/kernels/{kernel}").status == 204
    for made in sandboxes:
        access = {"E2b-Sandbox-Id": made["sandboxID"], "X-Access-Token": made["envdAccessToken"]}
        assert second.request("GET", "/health", headers=access, token="").status == 204
        assert second.request("POST", f"/v2/sandboxes/{made['sandboxID']}/connect").status == 200
        assert second.request("DELETE", f"/sandboxes/{made['sandboxID']}").status == 204
    own = [str(uuid.uuid4()) for _ in range(4)]  # as `kernelhost mcp --server` makes them
    for talk in talks + own:
        mcp_execute(first, "x = 42", {"Mcp-Session-Id": talk})
        assert mcp_execute(second, "x", {"Mcp-Session-Id": talk}) == "42"
        assert second.value(f"mcp-{talk}", "x") == "42"


def test_a_pinned_mcp_client_reaches_its_session(cluster):
    first, second = cluster.proxies
    call = {"name": "execute", "arguments": {"code": "me", "session": NAMES[0]}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
    for name in place(first, NAMES[:6]):
        by_query = second.request("POST", f"/mcp?session={quote(name)}", json=body)
        by_header = second.request("POST", "/mcp", json=body, headers={"Kernelhost-Session": name})
        assert repr(name) in by_query.body.decode() and repr(name) in by_header.body.decode()


def test_a_branch_lives_on_its_sources_host(cluster):
    first, second = cluster.proxies
    for number, (name, home) in enumerate(place(first, NAMES[:4]).items()):
        by_id = first.request("GET", f"/v1/sessions/{name}").json["kernel_id"]
        source = {"from": {"session": by_id if number % 2 else name}}
        made = first.request("PUT", f"/v1/sessions/branch-{number}", json=source)
        assert host_in(made.json["kernel_id"]) == home
        assert first.value(f"branch-{number}", "me") == repr(name)
    for home in range(3):
        sandbox = first.request("POST", f"/sandboxes?host={home}", json={}).json["sandboxID"]
        snapshot = first.request("POST", f"/sandboxes/{sandbox}/snapshots").json["snapshotID"]
        made = second.request("POST", "/sandboxes", json={"templateID": snapshot}).json
        assert host_in(made["sandboxID"]) == home
        assert len(second.request("GET", f"/snapshots?sandboxID={sandbox}").json) == 1
        assert second.request("DELETE", f"/templates/{quote(snapshot)}").status == 204


def test_a_signed_address_finds_its_sandbox_on_any_host(cluster):
    proxy = cluster.proxies[0]
    for number in range(3):
        made = proxy.request("POST", f"/sandboxes?host={number}", json={}).json
        assert proxy.file("PUT", made["sandboxID"], "a", body=b"%d" % number).status == 201
        signature = hashlib.sha256(f"a:read::{made['envdAccessToken']}".encode()).digest()
        path = "/files?path=a&signature=v1_" + quote(base64.b64encode(signature).rstrip(b"="))
        while (reply := proxy.request("GET", path, token="")).status == 307:
            path = reply.headers["Location"]
        assert reply.body == b"%d" % number


def test_librechats_calls_find_each_others_files(cluster):
    first, second = cluster.proxies
    for _ in range(3):
        made = first.request(
            "POST", "/librechat/upload", headers=FORM, body=form([("a", b"1")])
        ).json
        path = f"/librechat/download/{made['session_id']}/{made['files'][0]['fileId']}"
        assert second.request("GET", path).body == b"1"


@pytest.mark.parametrize(("retain", "expires"), [("24d", True), ("30d", False), ("900h", False)])
def test_the_proxy_takes_any_time_to_retain_names(cluster, retain, expires):
    addresses = {"addresses": ["127.0.0.1:1"]}
    objects = render(hosts=addresses, proxy={"retain": retain, **addresses})
    text = objects["ConfigMap", "kh-proxy"]["data"]["haproxy.cfg"]
    assert (f"expire {retain}" in text) == expires
    env = cluster.proxies[0].env | dict.fromkeys(["LISTEN", "PEER_LISTEN"], "127.0.0.1:1")
    path = cluster.user.write(cluster.folder / "checked.cfg", text)
    subprocess.run(["/usr/sbin/haproxy", "-c", "-f", path], env=env, check=True)


def test_an_editor_finds_all_its_notebooks_in_its_lists(cluster):
    first, second = cluster.proxies
    token = cluster.new_token("--tenant", "editor")
    made = [
        first.request("POST", "/api/sessions", json={"path": p}, token=token).json for p in "abc"
    ]
    kernels = {start_kernel(first, token=token) for _ in range(3)}
    for route, ids in [
        ("/api/sessions", {each["id"] for each in made}),
        ("/api/kernels", kernels | {each["kernel"]["id"] for each in made}),
    ]:
        for _ in range(3):
            listed = second.request("GET", f"{route}?token={token}", token="").json
            assert ids == {each["id"] for each in listed}
    wait_until(lambda: "GET /api/kernels 200" in second.log_file.read_text())
    assert token not in second.log_file.read_text()


def test_a_host_can_be_asked_for_its_list_but_not_chosen_for_a_name(cluster):
    proxy = cluster.proxies[0]
    home = place(proxy, ["pinned"])["pinned"]
    for number in range(3):
        listed = proxy.request("GET", f"/v1/sessions?host={number}").json["sessions"]
        assert ("pinned" in [each["name"] for each in listed]) == (number == home)
        assert proxy.request("GET", f"/v1/sessions/pinned?host={number}").status == 200


def test_an_mcp_call_is_routed_by_its_last_bytes_or_refused(cluster):
    proxy = cluster.proxies[0]
    for name in place(proxy, NAMES):
        assert mcp_execute(proxy, "#" * 260_000 + "\nme", session=name) == repr(name)
    connection = proxy.send("POST", "/mcp", body=json.dumps("#" * 270_000))
    assert proxy.receive(connection).refusal == (413, "body_too_large")


def test_a_new_host_takes_new_sessions_and_strands_none_even_if_every_proxy_restarts(me):
    cluster = Cluster(me)
    first, second = cluster.proxies
    place(first, NAMES)
    cluster.hosts[3].start()
    cluster.wait_for_hosts(0, 1, 2, 3)
    assert 3 in place(second, [f"later-{number}" for number in range(12)]).values()
    assert reached(first, NAMES) == NAMES
    wait_until(lambda: all(f"key={name} " in second.ask("show table hosts") for name in NAMES))
    assert reached(second, NAMES) == NAMES

    second.stop()
    first.stop()
    first.start(recall=False)
    assert reached(first, NAMES) != NAMES, "by its hash alone, some name must have moved"
    first.stop()
    first.start()
    assert reached(first, NAMES) == NAMES


def test_a_lost_host_is_a_clear_error_for_its_own_sessions_alone(me):
    cluster = Cluster(me)
    proxy = cluster.proxies[0]
    homes = place(proxy, NAMES)
    lost = [name for name in NAMES if homes[name] == 1]
    kernel_id = proxy.request("GET", f"/v1/sessions/{lost[0]}").json["kernel_id"]
    cell = {"code": "open('began', 'w'); import time; time.sleep(60)"}
    running = proxy.send("POST", f"/v1/sessions/{lost[0]}/execute", json=cell)
    wait_until(lambda: proxy.file("GET", lost[0], "began").status == 200)
    cluster.hosts[1].kill()

    assert proxy.receive(running).refusal == (502, "host_lost")
    cluster.wait_for_hosts(0, 2)
    for name in [*lost, kernel_id]:
        reply = proxy.request("POST", f"/v1/sessions/{name}/execute", json={"code": "1"})
        assert (reply.refusal, reply.headers["Retry-After"]) == ((503, "host_lost"), "5")
    assert reached(proxy, NAMES) == [name for name in NAMES if name not in lost]
    meanwhile = [f"meanwhile-{number}" for number in range(12)]
    assert set(place(proxy, meanwhile).values()) == {0, 2}

    cluster.hosts[1].start()
    cluster.wait_for_hosts(0, 1, 2)
    proxy.request("POST", f"/v1/sessions/{lost[0]}/interrupt")
    assert reached(proxy, NAMES + meanwhile) == NAMES + meanwhile
