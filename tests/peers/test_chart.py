"""The Helm chart against a real kube-apiserver. Its pods run in tests/machine."""

import json
import re

import pytest
from support.cluster import CHART, container, render
from support.kubernetes import ControlPlane

FULL = {
    "image": "kernelhost",
    "datasets": {"sales": {"persistentVolumeClaim": {"claimName": "sales"}}},
    "hosts": {"runtimeClassName": "kata", "privileged": True, "storage": {"className": "fast"}},
    "networkPolicy": {"egress": [{"ports": [{"port": 443}]}]},
}


@pytest.fixture(scope="module")
def run(module_user):
    """Runs kubectl or helm against the API server, and returns the CompletedProcess."""
    return ControlPlane(module_user).attempt


def create_pod(run, objects, name, level):
    """What the API server says to the StatefulSet's pod, at that Pod Security level."""
    namespace = f"{level}-{name}"
    run(f"kubectl create namespace {namespace}")
    run(f"kubectl label namespace {namespace} pod-security.kubernetes.io/enforce={level}")
    run(f"kubectl create serviceaccount default -n {namespace}")
    spec = objects["StatefulSet", name]["spec"]["template"]["spec"]
    volumes = [*spec["volumes"], {"name": "state", "persistentVolumeClaim": {"claimName": "state"}}]
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}
    pod["spec"] = spec | {"volumes": volumes}
    return run(f"kubectl create --dry-run=server --validate=strict -n {namespace} -f -", pod)


def test_the_api_server_takes_every_object_and_pod_as_it_is(run):
    kata = {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "kata"}
    assert run("kubectl create -f -", kata | {"metadata": {"name": "kata"}}).returncode == 0
    for objects in render(), render(**FULL), render(hosts={"exactQuotas": True}):
        everything = {"apiVersion": "v1", "kind": "List", "items": list(objects.values())}
        for done in [
            run("kubectl create --dry-run=server --validate=strict -f -", everything),
            create_pod(run, objects, "kh-host", "privileged"),
            create_pod(run, objects, "kh-proxy", "restricted"),
        ]:
            assert (done.returncode, done.stderr) == (0, "")
    assert "seccompProfile" in create_pod(run, render(), "kh-host", "baseline").stderr


def test_adding_a_host_restarts_no_pod(run):
    def install(values):
        done = run(f"helm upgrade --install live {CHART} --values -", {"image": "x", **values})
        assert done.returncode == 0, done.stderr
        sets = json.loads(run("kubectl get statefulsets -o json").stdout)["items"]
        return [each["spec"]["replicas"] for each in sets], [e["spec"]["template"] for e in sets]

    counts, pods = install({})
    assert counts == [3, 2]
    assert install({"hosts": {"count": 4}}) == ([4, 2], pods)
    assert install({"config": {"server": {"max-sessions": 9}}})[1][0] != pods[0]


def test_each_address_that_a_proxy_dials_is_a_service_of_that_pod():
    objects = render()
    config = objects["ConfigMap", "kh-proxy"]["data"]["haproxy.cfg"]
    dialled = re.findall(r"server \S+ (\S+)\.default\.svc:(\d+)", config)
    assert len(dialled) == 16 + 2
    for name, port in dialled:
        service = objects["Service", name]["spec"]
        ports = container(objects, name.rpartition("-")[0])["ports"]
        assert list(service["selector"].values()) == [name]
        assert {"name": service["ports"][0]["targetPort"], "containerPort": int(port)} in ports
        assert service["ports"][0]["port"] == int(port)


def test_more_hosts_than_the_proxies_look_for_are_refused():
    with pytest.raises(AssertionError, match="raise hosts.max first"):
        render(hosts={"count": 17})


def test_the_chart_has_the_programs_version(me):
    version = me.run("--version").stdout.split()[1]
    assert f'appVersion: "{version}"' in (CHART / "Chart.yaml").read_text()
