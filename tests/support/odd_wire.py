"""HTTP as no library sends it: in pieces of any size, and cut off at any byte."""

import http.client
import json as jsonlib
import socket
import time

from support.server import WAIT, Reply


class Wire:
    def __init__(self, server, random):
        self.server, self.random = server, random
        self.hang_up = None  # "early" or "late": before the last byte, or instead of reading

    def _pieces(self, data):
        places = [
            1,
            2,
            len(data) - 2,
            len(data) - 1,
            *self.random.choices(range(len(data) + 1), k=6),
        ]
        cuts = sorted(
            {0, len(data), *self.random.sample(places, self.random.choice([0, 1, 4, 10]))}
        )
        return [data[a:b] for a, b in zip(cuts, cuts[1:]) if 0 <= a < b <= len(data)]

    def _spell(self, method, path, headers, body):
        headers = {"Host": "localhost", "Authorization": f"Bearer {self.server.token}", **headers}
        if body and self.random.random() < 0.5:
            headers["Transfer-Encoding"] = "chunked"
            chunks = self._pieces(body) if len(body) > 2 else [body]
            body = b"".join(b"%x\r\n%s\r\n" % (len(each), each) for each in [*chunks, b""])
        else:
            headers["Content-Length"] = len(body)
        lines = [f"{method} {path} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items()), "", ""]
        return "\r\n".join(lines).encode() + body

    def request(self, method, path, json=None, body=b"", headers=None):
        """Raises HungUp if `hang_up` is set."""
        body = body if json is None else jsonlib.dumps(json).encode()
        data = self._spell(method, path, headers or {}, body)
        if self.hang_up == "early":
            data = data[: self.random.choice([len(data) - 6, self.random.randrange(len(data) - 5)])]
        with socket.create_connection(("127.0.0.1", self.server.port), WAIT) as connection:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for piece in self._pieces(data):
                connection.sendall(piece)
            if self.hang_up:
                raise HungUp
            response = http.client.HTTPResponse(connection, method=method)
            response.begin()
            pieces, deadline = [], time.monotonic() + WAIT
            while piece := response.read1():  # keepalives could hold a plain read for ever
                assert time.monotonic() < deadline, (method, path, body[:500], pieces[-3:])
                pieces.append(piece)
            assert not response.length, (method, path, "the reply was cut off")
            return Reply(response.status, response.headers, b"".join(pieces))

    def expect(self, statuses, method, path, **options):
        reply = self.request(method, path, **options)
        assert reply.status in statuses, (method, path, reply.status, reply.body[:500])
        return reply


class HungUp(Exception):
    pass
