"""Kubernetes' own control plane, as processes on loopback."""

import json
import socket
import subprocess

from support.cluster import BIN
from support.user import wait_until

ETCD = """
    --data-dir=etcd --unsafe-no-fsync --listen-peer-urls=unix://peers:0
    --listen-client-urls=unix://clients:0 --advertise-client-urls=unix://clients:0
"""
API_SERVER = """
    --etcd-servers=unix://clients:0 --bind-address=127.0.0.1 --cert-dir=. --allow-privileged
    --advertise-address=127.0.0.1 --endpoint-reconciler-type=none --token-auth-file=tokens
    --service-cluster-ip-range=10.96.0.0/24 --service-account-issuer=test
    --service-account-key-file=key --service-account-signing-key-file=key
    --kubelet-preferred-address-types=Hostname
"""
CONTROLLER = "--kubeconfig=config --leader-elect=false --secure-port=0"


class ControlPlane:
    def __init__(self, user):
        self.user = user
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        key = ["openssl", "genrsa", "-out", user.work / "key"]
        subprocess.run(key, check=True, capture_output=True)
        user.write(user.work / "tokens", "secret,admin,1,system:masters\n")
        self._start("etcd", ETCD)
        self._start("kube-apiserver", f"{API_SERVER} --secure-port={self.port}")
        self.env = user.env | {"KUBECONFIG": str(self.write_config("config", "127.0.0.1"))}
        wait_until(lambda: self.attempt("kubectl get --raw /readyz").returncode == 0, 120)

    def _start(self, program, options):
        with (self.user.work / f"{program}.log").open("wb") as log:
            self.user.callback(self.user.spawn([BIN / program, *options.split()], stderr=log).kill)

    def start_controllers(self):
        """Without them, objects are stored and nothing acts on them."""
        self._start("kube-controller-manager", f"{CONTROLLER} --node-monitor-grace-period=1h")
        self._start("kube-scheduler", CONTROLLER)

    def write_config(self, name, host):
        server = {"server": f"https://{host}:{self.port}", "insecure-skip-tls-verify": True}
        config = {
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": "secret"}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        return self.user.write(self.user.work / name, json.dumps(config))

    def attempt(self, command, given=None):
        """Runs kubectl or helm, and returns the CompletedProcess."""
        program, *arguments = command.split()
        argv, given = [BIN / program, *arguments], json.dumps(given)
        return subprocess.run(argv, input=given, env=self.env, capture_output=True, text=True)

    def run(self, command, given=None):
        done = self.attempt(command, given)
        assert done.returncode == 0, done.stderr
        return done.stdout
