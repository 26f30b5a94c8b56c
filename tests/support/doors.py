"""The same few acts on one session, through each dialect that has them."""

import base64
import json
import struct
import uuid
from urllib.parse import quote

from support.channels import Channels
from support.forms import FORM, form

OK = (200, 201, 202, 204)


class Door:
    """`read` gives None for a missing file, and `run` what the code printed."""

    def __init__(self, wire, sandbox):
        self.wire, self.id = wire, sandbox["sandboxID"]
        self.access = {"E2b-Sandbox-Id": self.id, "X-Access-Token": sandbox["envdAccessToken"]}

    def api(self, method, path, statuses=OK, **options):
        return self.wire.expect(statuses, method, f"/v1/sessions/{self.id}{path}", **options)


class SessionApi(Door):
    def write(self, path, content):
        self.api("PUT", f"/files/{quote(path)}", body=content)

    def read(self, path):
        reply = self.api("GET", f"/files/{quote(path)}", (200, 404))
        return reply.body if reply.status == 200 else None

    def remove(self, path):
        self.api("DELETE", f"/files/{quote(path)}", (204, 404))

    def sizes(self):
        listed = self.api("GET", "/files").json["files"]
        return {each["path"]: each["size"] for each in listed if each["type"] == "file"}

    def run(self, code):
        return self.api("POST", "/execute", json={"code": code}).json["stdout"]

    def restart(self):
        self.api("POST", "/restart")

    def snapshot(self):
        return self.api("POST", "/snapshots", json={}).json["id"]

    def restore(self, snapshot):
        assert self.api("POST", "/restore", json={"snapshot": snapshot}).json["not_restored"] == []


class NamedExecution(Door):
    def run(self, code):
        name = uuid.uuid4().hex
        self.api("POST", "/execute", json={"code": code, "id": name, "wait": False})
        stream = self.api("GET", f"/executions/{name}", headers={"Accept": "text/event-stream"})
        last = [line for line in stream.body.splitlines() if line.startswith(b"data: ")][-1]
        result = json.loads(last.removeprefix(b"data: "))
        assert self.api("GET", f"/executions/{name}").json["result"] == result
        return result["stdout"]


class Mcp(Door):
    def use(self, tool, **arguments):
        params = {"name": tool, "arguments": arguments}
        body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
        return self.wire.expect(OK, "POST", f"/mcp?session={self.id}", json=body).json["result"]

    def text(self, tool, **arguments):
        result = self.use(tool, **arguments)
        assert not result["isError"], result
        return result["content"][0]["text"]

    def write(self, path, content):
        self.text(
            "write_file", path=path, content=base64.b64encode(content).decode(), encoding="base64"
        )

    def read(self, path):
        result = self.use("read_file", path=path, encoding="base64")
        return (
            None
            if result["isError"]
            else base64.b64decode(result["content"][0]["resource"]["blob"])
        )

    def run(self, code):
        """An upload whose client left may land while the cell runs, and is then listed."""
        return self.text("execute", code=code).partition('File created: "unsure/')[0]

    def restart(self):
        self.text("reset")

    def snapshot(self):
        return self.text("snapshot").removeprefix("snapshot: ")

    def restore(self, snapshot):
        self.text("restore", snapshot=snapshot)


class McpCommand(Mcp):
    def write(self, path, content):
        line = f"mkdir -p \"$(dirname '{path}')\" && base64 -d > '{path}'"
        self.text("run_command", command=line, stdin=base64.b64encode(content).decode())

    def remove(self, path):
        self.text("run_command", command=f"rm -f '{path}'")


class E2b(Door):
    def call(self, method, path, statuses=OK, headers=None, **options):
        headers = self.access | (headers or {})
        return self.wire.expect(statuses, method, path, headers=headers, **options)

    def write(self, path, content):
        self.call("POST", f"/files?path={quote(path)}", body=content)

    def write_many(self, files):
        assert len(self.call("POST", "/files", headers=FORM, body=form(files)).json) == len(files)

    def read(self, path):
        reply = self.call("GET", f"/files?path={quote(path)}", (200, 404))
        return reply.body if reply.status == 200 else None

    def remove(self, path):
        self.call("POST", "/filesystem.Filesystem/Remove", json={"path": path})

    def sizes(self):
        body = {"path": ".", "depth": 9}
        listed = self.call("POST", "/filesystem.Filesystem/ListDir", json=body).json["entries"]
        files = [each for each in listed if each["type"] == "FILE_TYPE_FILE"]
        return {each["path"].removeprefix("/home/user/"): each["size"] for each in files}

    def run(self, code):
        lines = map(
            json.loads, self.call("POST", "/execute", json={"code": code}).body.splitlines()
        )
        return "".join(line["text"] for line in lines if line["type"] == "stdout")


class E2bCommand(E2b):
    def read(self, path):
        message = json.dumps({"process": {"cmd": "cat", "args": [path]}}).encode()
        stream = {"Content-Type": "application/connect+json"}
        body = struct.pack(">BI", 0, len(message)) + message
        rest, events = (
            self.call("POST", "/process.Process/Start", headers=stream, body=body).body,
            [],
        )
        while rest:
            end = 5 + int.from_bytes(rest[1:5], "big")
            events.append(json.loads(rest[5:end]).get("event", {}))
            rest = rest[end:]
        pieces = [base64.b64decode(each.get("data", {}).get("stdout", "")) for each in events]
        return None if events[-2]["end"]["exitCode"] else b"".join(pieces)


class Jupyter(Door):
    def run(self, code):
        with Channels(self.wire.server, self.id, v1=self.wire.random.random() < 0.5) as channels:
            return channels.run(code).stdout

    def restart(self):
        self.wire.expect(OK, "POST", f"/api/kernels/{self.id}/restart")


DOORS = [SessionApi, NamedExecution, Mcp, McpCommand, E2b, E2bCommand, Jupyter]
