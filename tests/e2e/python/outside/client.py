"""The sandbox's end: sockets that a test works by remote control, and what hutch says of them."""

import dataclasses
import os
import struct
import xmlrpc.client

from harness import hutch, wait_for

from guest import output, start_listener
from wire import routing

from .names import TYPES

PORT = 9000


class Failure(Exception):
    """A call in the sandbox raised. The text names the exception."""


@dataclasses.dataclass
class Reply:
    status: int
    headers: dict
    body: bytes

    @property
    def text(self):
        return self.body.decode()


@dataclasses.dataclass
class Answer:
    code: int
    count: int
    message: bytes


def question(name, kind="A"):
    labels = b"".join(bytes([len(label)]) + label.encode() for label in name.split("."))
    return (
        struct.pack(">6H", 7, 0x100, 1, 0, 0, 0) + labels + struct.pack(">BHH", 0, TYPES.get(kind, kind), 1)
    )


class Connection:
    def __init__(self, dialer, host, port):
        self.dialer, self.host = dialer, host
        self.number = dialer.call("connect", host, port)

    def call(self, method, *arguments):
        return self.dialer.call("call", self.number, method, *arguments)

    def start_tls(self, name, *, verify=True, protocols=()):
        self.dialer.call("start_tls", self.number, name, verify, protocols)
        return self

    def send(self, data):
        self.call("sendall", data)

    def receive(self):
        return self.call("recv", 1 << 20)

    def receive_until(self, mark):
        data = b""
        while mark not in data:
            assert (more := self.receive()), f"the connection ended after {data}"
            data += more
        return data

    def reply(self, method="GET"):
        status, headers, body = self.dialer.call("reply", self.number, method)
        return Reply(status, {name.lower(): value for name, value in headers}, body)

    def send_request(self, method="GET", target="/", headers=None, body=b""):
        fields = {"Host": self.host, **({"Content-Length": len(body)} if body else {}), **(headers or {})}
        lines = [
            f"{method} {target} HTTP/1.1",
            *(f"{name}: {value}" for name, value in fields.items()),
            "",
            "",
        ]
        self.send("\r\n".join(lines).encode() + body)

    def request(self, method="GET", *arguments, **options):
        self.send_request(method, *arguments, **options)
        return self.reply(method)

    def echoes(self):
        try:
            self.send(b"\0ping")
            return self.receive() == b"\0ping"
        except Failure as failure:
            assert "timed out" not in str(failure)
            return False

    def has_ended(self):
        """Waits for the next bytes, and says if the end came instead."""
        try:
            return self.receive() == b""
        except Failure as failure:
            return "timed out" not in str(failure)

    @property
    def certificate(self):
        return self.call("getpeercert", True)


class Dialer:
    """Goes through the port proxy, so its connections outlive a pause or a restart of the server."""

    def __init__(self, server, sandbox):
        self.server, self.sandbox, self.id = server, sandbox, sandbox.sandbox_id
        start_listener(sandbox, "dialer.py", PORT)

    def call(self, function, *arguments):
        options = {
            "headers": routing(self.sandbox, PORT).items(),
            "allow_none": True,
            "use_builtin_types": True,
        }
        with xmlrpc.client.ServerProxy(self.server.url, **options) as proxy:
            try:
                return getattr(proxy, function)(*arguments)
            except xmlrpc.client.Fault as fault:
                raise Failure(fault.faultString) from None

    def tcp(self, host, port=80):
        return Connection(self, host, port)

    def tls(self, host, port=443, **options):
        return self.tcp(host, port).start_tls(host, **options)

    def open(self, scheme, host):
        return self.tls(host) if scheme == "https" else self.tcp(host)

    def status(self, host, port=80):
        """Of a plain GET."""
        return self.tcp(host, port).request().status

    def ask_all(self, questions, address=None, over_tcp=False):
        replies = self.call("ask", questions, address, over_tcp)
        return [Answer(reply[3] & 15, int.from_bytes(reply[6:8]), reply) for reply in replies]

    def ask(self, name, kind="A", **options):
        return self.ask_all([question(name, kind)], **options)[0]


def curl(sandbox, words):
    return output(sandbox, f"curl --silent --show-error --fail-with-body {words}")


def header_rule(host, headers):
    return {host: [{"transform": {"headers": headers}}]}


def opened(*hosts):
    """A network that allows the hosts, and has hutch open their TLS."""
    rules = {host: header_rule(host, {"X-Opened": "yes"})[host] for host in hosts}
    return {"allow_out": list(hosts), "rules": rules}


def cli(server, *arguments, key=None, **options):
    return hutch(*arguments, env=os.environ | server.env | ({"E2B_API_KEY": key} if key else {}), **options)


def succeed(server, *arguments, **options):
    result = cli(server, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def report(server, sandbox):
    return server.api.get(f"/hutch/v1/sandboxes/{sandbox.sandbox_id}/network").raise_for_status().json()


def decision(server, sandbox, **fields):
    """Waits for a line of `hutch net` that has these fields."""

    def find():
        return next(
            (line for line in report(server, sandbox)["decisions"] if fields.items() <= line.items()), None
        )

    return wait_for(find, f"a decision with {fields}", timeout=10)
