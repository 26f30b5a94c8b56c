"""For long runs: their size, a client that costs little, and readings of a server."""

import json
import os
import time

from support.processes import gateway_of, launcher_of, private_memory

SCALE = float(os.environ.get("STRESS_SCALE", 1))
MIB = 1 << 20


def scaled(size):
    return max(round(size * SCALE), 1)


def percentile(values, share):
    return sorted(values)[int(len(values) * share)]


def timed(action, *arguments, **options):
    """Seconds."""
    start = time.perf_counter()
    action(*arguments, **options)
    return time.perf_counter() - start


def report(what, **figures):
    shown = [f"{k}={round(v, 2) if isinstance(v, float) else v}" for k, v in figures.items()]
    print(f"\n{what}:", *shown, end=" ")


class LeanClient:
    """One connection that stays open, and no checking of schemas."""

    def __init__(self, server, token=None):
        self.connection = server.connect()
        self.headers = {"Authorization": f"Bearer {token or server.token}"}

    def request(self, method, path, body=None):
        self.connection.request(method, path, body and json.dumps(body).encode(), self.headers)
        response = self.connection.getresponse()
        content = response.read()
        assert response.status < 300, content
        return content and json.loads(content)

    def execute(self, name, code):
        return self.request("POST", f"/v1/sessions/{name}/execute", {"code": code})

    def value(self, name, code):
        result = self.execute(name, code)
        assert (result["status"], result["state"]) == ("ok", "kept"), result
        return result["results"][0]["text/plain"]


def host_memory(server, *others):
    """Of the gateway, the launcher and any others, in MiB."""
    return sum(map(private_memory, [gateway_of(server), launcher_of(server), *others])) / MIB
