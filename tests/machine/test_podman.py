"""The image under an ordinary user's Podman, started as the manual says."""

import json

import pytest
from support.machine import BUILD, Node, eventually
from support.manual import example
from support.server import Client

pytestmark = pytest.mark.timeout(1800)

IMAGE, PORT, TOKEN = "localhost/kernelhost:test", 8888, "the-first-token-of-this-server"
AS_ANALYST = (
    "cd /; setpriv --reuid analyst --regid analyst --init-groups "
    f"env HOME=/home/analyst XDG_RUNTIME_DIR=/run/user/1000 KERNELHOST_TOKEN={TOKEN} "
)


@pytest.fixture(scope="module")
def node(module_user):
    node = Node(module_user, [BUILD / "images/kernelhost.tar"], [PORT])
    node.run("chmod 666 /dev/net/tun")  # as udev would
    node.run("useradd --create-home --uid 1000 analyst && systemctl start user@1000")
    node.run("""printf '[storage]\\ndriver = "overlay"\\n' >/etc/containers/storage.conf""")
    node.run(f"{AS_ANALYST} podman load --quiet --input /opt/kernelhost.tar")
    node.run(f"{AS_ANALYST} podman tag {IMAGE} kernelhost")
    return node


def report_in(text):
    return json.JSONDecoder().raw_decode(text, text.index("{\n"))[0]


def test_with_podmans_defaults_check_names_the_options(node):
    status, text = node.attempt(f"{AS_ANALYST} podman run --rm {IMAGE} check")
    assert status != 0 and "unmask=ALL" in text, text


def test_every_probe_is_stopped_and_a_session_outlives_its_container(node):
    start = AS_ANALYST + example("cluster", "podman run").strip()
    server = Client(f"http://127.0.0.1:{PORT}", TOKEN)

    def serve():
        node.run(start)
        eventually(lambda: server.request("GET", "/healthz").status == 200)

    serve()
    report = report_in(node.run(f"{AS_ANALYST} podman exec kh with-quotas check --probe --json"))
    assert report["findings"]["memory"]["detail"] == "enforced by cgroup v2"
    unproven = {each["probe"] for each in report["probes"] if each["verdict"] != "held"}
    assert len(report["probes"]) > 20 and unproven <= {"call perf_event_open"}

    server.request("PUT", "/v1/sessions/a", json={"limits": {"memory": "256M"}})
    assert server.execute("a", "b'x' * 2**29")["status"] == "out_of_memory"
    server.execute("a", "import numpy; x = numpy.arange(9); open('note', 'w').write('kept')")
    node.run(f"{AS_ANALYST} podman stop kh")
    serve()
    assert server.value("a", "int(x.sum()), open('note').read()") == "(36, 'kept')"
