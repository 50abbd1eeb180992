"""Those who watch a server: a collector and webhooks in one, which reads with the official libraries."""

import base64
import contextlib
import dataclasses
import json
import os
import socket
import sys
import threading
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import next_port, wait_for
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from standardwebhooks import Webhook


def new_secret():
    return "whsec_" + base64.b64encode(os.urandom(32)).decode()


SECRET = new_secret()


@dataclasses.dataclass
class Post:
    path: str
    headers: Message
    body: bytes
    status: int = 0

    def verified(self, secret=SECRET):
        return Webhook(secret).verify(self.body, dict(self.headers))


def value_of(any_value):
    kind = any_value.WhichOneof("value")
    if kind == "array_value":
        return [value_of(item) for item in any_value.array_value.values]
    return getattr(any_value, kind)


def attributes(record):
    found = {pair.key: value_of(pair.value) for pair in record.attributes}
    assert len(found) == len(record.attributes)
    return found


def decode(kind, body):
    """A field with a wrong number or type would be passed over in silence."""
    message = kind.FromString(body)
    size = message.ByteSize()
    message.DiscardUnknownFields()
    assert message.ByteSize() == size
    return message


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        receiver = self.server.receiver
        post = Post(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        receiver.posts.append(post)
        answer = receiver.answer(post)
        status, headers, body = answer if isinstance(answer, tuple) else (answer, {}, b"")
        post.status = status
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


class Listener(ThreadingHTTPServer):
    def process_request(self, request, client_address):
        self.receiver.connections.append(request)
        super().process_request(request, client_address)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class Receiver:
    """`answer` takes a Post, and gives a status, or that with headers and a body."""

    def __init__(self):
        self.port = next_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.posts, self.connections = [], []
        self.listener = None
        self.behave()

    def behave(self):
        self.answer = lambda post: 200

    def start(self):
        self.listener = Listener(("127.0.0.1", self.port), Handler)
        self.listener.receiver = self
        threading.Thread(target=self.listener.serve_forever, args=[0.02], daemon=True).start()
        return self

    def hang_up(self):
        while self.connections:
            with contextlib.suppress(OSError):
                self.connections.pop().shutdown(socket.SHUT_RDWR)

    def close(self):
        if self.listener:
            self.listener.shutdown()
            self.listener.server_close()
        self.listener = None
        self.hang_up()

    def taken(self, path):
        return [post for post in self.posts if post.path == path and 200 <= post.status < 300]

    def events(self, path, team):
        """What a webhook took of that team's, in order. The signature of each is checked."""
        found = [post.verified()["data"] for post in self.taken(path)]
        return [event for event in found if event["team"] == team]

    def _records(self, signal, kind, team):
        for post in self.taken(f"/otel/v1/{signal}"):
            assert post.headers["Content-Type"] == "application/x-protobuf"
            for group in decode(kind, post.body).ListFields()[0][1]:
                resource = attributes(group.resource)
                assert resource["service.name"] == "hutch"
                if resource["hutch.team"] == team:
                    yield group

    def logs(self, team):
        groups = self._records("logs", ExportLogsServiceRequest, team)
        return [record for group in groups for scope in group.scope_logs for record in scope.log_records]

    def logged_events(self, team):
        return [json.loads(record.body.string_value) for record in self.logs(team)]

    def spans(self, team):
        groups = self._records("traces", ExportTraceServiceRequest, team)
        return [span for group in groups for scope in group.scope_spans for span in scope.spans]

    def trace(self, team, sandbox_id):
        """The spans of a sandbox that has been killed, by their names."""

        def find():
            found = {}
            for span in self.spans(team):
                if attributes(span).get("hutch.sandbox") == sandbox_id:
                    found.setdefault(span.name, []).append(span)
            return found.keys() >= {"sandbox", "sandbox.kill"} and found

        return wait_for(find, "the sandbox's trace")


def scrape(server, key=None):
    """The metrics, as {NAME{LABELS}: value}."""
    headers = {"Authorization": f"Bearer {key or server.env['E2B_API_KEY']}"}
    text = server.http.get("/hutch/v1/metrics", headers=headers).raise_for_status().text
    samples = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    return {name: float(value) for name, _, value in samples}
