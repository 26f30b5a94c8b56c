"""The Helm chart on a real kubelet and Debian's containerd. Each test goes on from the last."""

import json

import pytest
from support.cluster import BIN, CHART
from support.kubernetes import ControlPlane
from support.machine import BUILD, Node, eventually
from support.server import Client

pytestmark = pytest.mark.timeout(1800)

TOKEN = "the-first-token-of-this-cluster"
PORT, KUBELET_PORT = 8888, 10250
HOSTS = 2
SMALL = {"requests": {"cpu": "10m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}}
GROW = "kept = 1; len(b'x' * 2**29)"


class Release(Client):
    def __init__(self, plane, node):
        super().__init__(f"http://127.0.0.1:{PORT}", TOKEN)
        self.plane, self.node = plane, node

    def prepare(self):
        token = f"--from-literal=KERNELHOST_TOKEN={TOKEN}"
        self.plane.run(f"kubectl create secret generic kernelhost-token {token}")
        anywhere = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "Exists"}]}
        for number in range(HOSTS):
            self.node.run(f"mkdir -p /volumes/{number}")
            spec = {
                "capacity": {"storage": "100Gi"},
                "accessModes": ["ReadWriteOnce"],
                "local": {"path": f"/volumes/{number}"},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [anywhere]}},
            }
            volume = {"kind": "PersistentVolume", "metadata": {"name": f"v{number}"}, "spec": spec}
            self.plane.run("kubectl create -f -", {"apiVersion": "v1", **volume})
        service = "kh.default.svc.cluster.local:8888"
        self.node.run(f"systemd-run socat TCP-LISTEN:{PORT},fork,reuseaddr TCP:{service}")

    def install(self, memory="256M", **mode):
        profile = {"memory": memory, "preload": []}
        values = {
            "image": "localhost/kernelhost:test",
            "config": {"server": {"stock": 0}, "default": "chat", "profiles": {"chat": profile}},
            "hosts": {"count": HOSTS, "max": HOSTS, "resources": SMALL, **mode},
            "proxy": {"resources": SMALL, "maxNames": 1000, "maxConnections": 100},
        }
        self.plane.run(f"helm upgrade --install kh {CHART} --values -", values)
        names = "".join(
            f"{each['spec']['clusterIP']} {each['metadata']['name']}.default.svc.cluster.local\n"
            for each in self.get("services")
        )
        self.node.run(
            f"echo '{names}' | tee /run/services >>/etc/hosts; systemctl kill -s HUP names"
        )

    def get(self, kind):
        return json.loads(self.plane.run(f"kubectl get {kind} -o json"))["items"]

    def pods(self, role):
        return self.get(f"pods -l app.kubernetes.io/component={role}")

    def settle(self):
        for role in "host", "proxy":
            self.plane.run(f"kubectl rollout status statefulset/kh-{role} --timeout=15m")
        for number in range(HOSTS):
            eventually(lambda n=number: self.request("GET", f"/v1/profiles?host={n}").status == 200)

    def delete_hosts(self):
        self.plane.run("kubectl delete pods -l app.kubernetes.io/component=host")
        self.settle()

    def findings(self, program):
        done = self.plane.run(f"kubectl exec kh-host-0 -- {program} check --probe --json")
        return json.loads(done)["findings"]


@pytest.fixture(scope="module")
def release(module_user):
    plane = ControlPlane(module_user)
    plane.start_controllers()
    files = [BUILD / "images", BIN / "kubelet", BIN / "kube-proxy"]
    files.append(plane.write_config("kubeconfig", "10.0.2.2"))
    node = Node(module_user, files, [PORT, KUBELET_PORT])
    node.run("/opt/node/join")
    release = Release(plane, node)
    release.prepare()
    return release


def start_sessions(release):
    """One on each host, with a variable and a file."""
    names = [release.request("POST", f"/api/kernels?host={n}").json["id"] for n in range(HOSTS)]
    for number, name in enumerate(names):
        release.execute(name, f"x = {number}; open('note', 'w').write('kept')")
    return names


def assert_nothing_lost(release, sessions):
    for number, name in enumerate(sessions):
        result = release.execute(name, "x, open('note').read()")
        assert (result["results"], result["state"]) == (
            [{"text/plain": f"({number}, 'kept')"}],
            "kept",
        )


def test_the_default_mode_is_refused_by_a_runtime_without_user_namespaces(release):
    release.install()
    refusals = "events --field-selector involvedObject.name=kh-host-0,type=Warning"
    eventually(lambda: "user namespaces" in str(release.get(refusals)))


def test_quotas_are_exact_for_a_server_that_has_no_privilege_left(release):
    release.install(exactQuotas=True)
    release.delete_hosts()
    findings = release.findings("with-quotas")
    assert {findings[each]["detail"] for each in ("memory", "cpus", "pids")} == {
        "enforced by cgroup v2"
    }
    status = release.plane.run("kubectl exec kh-host-0 -- cat /proc/1/status")
    assert "Uid:\t1000\t1000\t1000\t1000" in status and "CapBnd:\t0000000000000000" in status
    assert release.execute("grower", GROW)["status"] == "out_of_memory"
    assert [
        pod["status"]["containerStatuses"][0]["restartCount"] for pod in release.pods("host")
    ] == [0] * HOSTS


def test_neither_a_deleted_pod_nor_a_rolling_upgrade_loses_anything(release):
    sessions = start_sessions(release)
    release.delete_hosts()
    assert_nothing_lost(release, sessions)

    before = {pod["metadata"]["uid"] for pod in release.pods("host")}
    release.install("300M", exactQuotas=True)
    release.settle()
    assert before.isdisjoint(pod["metadata"]["uid"] for pod in release.pods("host"))
    assert_nothing_lost(release, sessions)


def test_a_privileged_pod_has_exact_quotas_and_loses_nothing(release):
    release.plane.run("kubectl delete statefulset kh-host --cascade=foreground")
    release.node.run("rm -r /volumes/*/state")  # it is the other mode's user's
    release.install(privileged=True)
    release.settle()
    assert release.findings("kernelhost")["memory"]["detail"] == "enforced by cgroup v2"
    assert release.execute("grower", GROW)["status"] == "out_of_memory"
    sessions = start_sessions(release)
    release.delete_hosts()
    assert_nothing_lost(release, sessions)
