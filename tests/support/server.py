"""A running `kernelhost serve`, and a client that holds every reply to the OpenAPI document."""

import http.client
import json as jsonlib
import re
import ssl
import uuid
from dataclasses import dataclass
from urllib.parse import quote, urlsplit

import jsonschema

from support.user import CHECKOUT, WAIT, wait_until

OPENAPI = jsonlib.loads(
    (CHECKOUT / "kernelhost/gateway/dialects/session_api/openapi.json").read_text()
)


def strict_json(text):
    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return jsonlib.loads(text.decode() if isinstance(text, bytes) else text, parse_constant=refuse)


def _closed(schema):
    """Clients must allow for new fields, but the document must have each one that is sent today."""
    if isinstance(schema, list):
        return [_closed(each) for each in schema]
    if not isinstance(schema, dict):
        return schema
    shut = {"additionalProperties": False} if "properties" in schema else {}
    return shut | {key: _closed(value) for key, value in schema.items()}


COMPONENTS = _closed(OPENAPI["components"])


def check_schema(value, schema):
    jsonschema.Draft202012Validator({**schema, "components": COMPONENTS}).validate(value)


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return strict_json(self.body)

    @property
    def refusal(self):
        return self.status, self.json["reason"]


def _check_reply(method, path, reply):
    for template, operations in OPENAPI["paths"].items():
        pattern = re.sub(r"\{\w+\}", "[^/]+", template.replace("{path}", ".+"))
        if re.fullmatch(pattern, path) and method.lower() in operations:
            break
    else:
        return
    if reply.status >= 400:
        described = OPENAPI["components"]["responses"]["Refusal"]
    else:
        described = operations[method.lower()]["responses"][str(reply.status)]
    if "content" not in described:
        assert reply.body == b""
        return
    kind = reply.headers.get_content_type()
    schema = described["content"][kind]["schema"]
    if kind == "application/json":
        check_schema(reply.json, schema)


class Client:
    """Calls whatever listens at `url`, on loopback."""

    def __init__(self, url, token, ca=None):
        self.url, self.token, self.ca = url, token, ca

    @property
    def port(self):
        return urlsplit(self.url).port

    @property
    def base(self):
        return urlsplit(self.url).path

    def connect(self):
        if not self.url.startswith("https"):
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout=WAIT)
        context = ssl.create_default_context(cafile=self.ca)
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=WAIT, context=context)

    def send(self, method, path, json=None, body=None, headers=None, token=None):
        """Returns the connection without waiting for the reply. A token of "" sends none."""
        token = self.token if token is None else token
        headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
        if json is not None:
            body = jsonlib.dumps(json)
            headers.setdefault("Content-Type", "application/json")
        connection = self.connect()
        connection.request(method, self.base + path, body, headers)
        connection.sent = method, urlsplit(path).path
        return connection

    def receive(self, connection):
        try:
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        finally:
            connection.close()
        _check_reply(*connection.sent, reply)
        return reply

    def request(self, method, path, **options):
        return self.receive(self.send(method, path, **options))

    def execute(self, name, code, token=None, headers=None, **fields):
        """The result of a cell."""
        path, body = f"/v1/sessions/{name}/execute", {"code": code, **fields}
        reply = self.request("POST", path, json=body, token=token, headers=headers)
        assert reply.status == 200, reply.body
        return reply.json

    def value(self, name, code, **options):
        """The text of a cell's value. The cell must succeed."""
        result = self.execute(name, code, **options)
        assert result["status"] == "ok", result
        return result["results"][-1]["text/plain"]

    def file(self, method, name, path, **options):
        return self.request(method, f"/v1/sessions/{name}/files/{quote(path)}", **options)

    def events(self, name, code, token=None, headers=None, **fields):
        """Runs a cell, and yields each server-sent event as (name, data) when it arrives."""
        path, body = f"/v1/sessions/{name}/execute", {"code": code, **fields}
        return self.stream("POST", path, json=body, headers=headers, token=token)

    def stream(self, method, path, headers=None, **options):
        headers = {"Accept": "text/event-stream", **(headers or {})}
        connection = self.send(method, path, headers=headers, **options)
        try:
            response = connection.getresponse()
            assert response.headers.get_content_type() == "text/event-stream", response.read()
            for line in response:
                field, _, text = line.decode().rstrip("\n").partition(": ")
                if field == "event":
                    event = text
                elif field == "data":
                    data = strict_json(text)
                    if event == "result":
                        check_schema(data, {"$ref": "#/components/schemas/Result"})
                    yield event, data
        finally:
            connection.close()


class Server(Client):
    """`kernelhost serve OPTIONS` on a free port. It and its sessions end with the user's context.

    To spare the CPU it keeps no stock and preloads nothing, unless `lean` is false.
    """

    def __init__(
        self, user, *options, config=None, state=None, env=None, ca=None, lean=True, token=None
    ):
        super().__init__("http://127.0.0.1:0", token or f"test-{uuid.uuid4().hex}", ca)
        self.user = user
        self.name = uuid.uuid4().hex[:8]
        self.state = state or user.home / f"state-{self.name}"
        self.env = {"KERNELHOST_TOKEN": self.token, **(env or {})}
        self.options = ["--state", self.state, *options]
        for option, value in [("--stock", "0"), ("--preload", "")]:
            if lean and option not in options:
                self.options += [option, value]
        if config:
            path = user.write(user.home / f"{self.name}.json", jsonlib.dumps(config))
            self.options += ["--config", path]
        self.log_file = user.folder / f"server-{self.name}.log"
        user.callback(user.run, "stop", "--all", "--state", self.state)
        self.start()

    def start(self):
        """Also starts it again, on the same port, after kill or stop."""
        with self.log_file.open("wb") as log:
            arguments = ["serve", "--listen", f"127.0.0.1:{self.port}", *self.options]
            self.process = self.user.start(*arguments, stderr=log, env=self.env)

        def announcement():
            assert self.process.poll() is None, self.log
            return re.search(r'listening on ([^\s"]+)["\n]', self.log)

        self.url = wait_until(announcement, WAIT)[1]

    def kill(self):
        self.process.kill()
        self.process.wait(WAIT)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(WAIT) == 0, self.log

    @property
    def log(self):
        return self.log_file.read_text(errors="replace")

    @property
    def audit(self):
        return [strict_json(line) for line in (self.state / "audit.log").read_text().splitlines()]

    def command(self, *arguments):
        """The output of `token`, `ps` or `stop` on this server's state directory."""
        done = self.user.run(*arguments, "--state", self.state)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def new_token(self, *options):
        """The description of a new token, with its `id` and the `token` itself."""
        return strict_json(self.command("token", "create", "--json", *options))
