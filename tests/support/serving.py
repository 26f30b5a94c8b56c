"""What the tests of `serve` share."""

import socket
from contextlib import contextmanager

from prometheus_client.parser import text_string_to_metric_families

from support.server import WAIT, Server
from support.user import lasting_user, wait_until

# A cell that says when it has begun, and runs until a file called "go" is uploaded.
HELD = """
import os, time
print("begun", flush=True)
while not os.path.exists("go"): time.sleep(0.01)
os.remove("go")
"""


@contextmanager
def shared_server(*options, **settings):
    with lasting_user() as user:
        server = Server(user, *options, **settings)
        yield server
        server.stop()


def status(server, name, **options):
    return server.request("GET", f"/v1/sessions/{name}", **options).json["status"]


def wait_for_status(server, name, wanted, **options):
    wait_until(lambda: status(server, name, **options) == wanted)


def hold(server, name, then="", **options):
    """Starts HELD, and returns the rest of its events once it is running."""
    events = server.events(name, HELD + then, **options)
    kind, data = next(events)
    assert kind == "stdout" and data["text"].startswith("begun"), data
    return events


def release(server, name, **options):
    assert server.file("PUT", name, "go", body=b"", **options).status == 201


def result_of(events):
    kind, result = list(events)[-1]
    assert kind == "result"
    return result


def raw(server, head, *headers):
    """A socket on which the head of a request, with the server's token, has been sent."""
    lines = [f"{head} HTTP/1.1", "Host: localhost", f"Authorization: token {server.token}"]
    connection = socket.create_connection(("127.0.0.1", server.port), WAIT)
    connection.sendall("\r\n".join([*lines, *headers, "", ""]).encode())
    return connection


def metrics(server, **options):
    """Each sample's value, under a name such as `sessions{tenant="a",status="idle"}`."""
    samples = {}
    text = server.request("GET", "/metrics", **options).body.decode()
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            labels = ",".join(f'{key}="{value}"' for key, value in sample.labels.items())
            name = sample.name.removeprefix("kernelhost_")
            samples[f"{name}{{{labels}}}" if labels else name] = sample.value
    return samples
