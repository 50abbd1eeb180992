"""The web server behind every name. It records what it is asked."""

import base64
import dataclasses
import gzip
import os
import socket
import subprocess
from email.message import Message
from http.server import BaseHTTPRequestHandler
from urllib.parse import parse_qs

from websockets.frames import Frame, Opcode
from websockets.server import ServerProtocol


@dataclasses.dataclass
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    server_name: str | None
    address: str
    peer: str


def basic(user, password):
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()


class Web(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline() or b"0", 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return bytes(body)

    def reply(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def route(self):
        world = self.server.world
        self.body = self.read_body()
        self.route_path, _, self.query = self.path.partition("?")
        ends = (self.request.getsockname(), self.client_address)
        world.requests.append(
            Request(
                self.command,
                self.path,
                self.headers,
                self.body,
                getattr(self.request, "asked_for", None),
                *(end[0].removeprefix("::ffff:") for end in ends),
            )
        )
        if (files := world.mirrors.get(self.headers["Host"])) is not None:
            self.serve_mirror(files)
        else:
            getattr(self, f"serve_{self.route_path.split('/')[1]}", self.serve_hello)()

    do_DELETE = do_GET = do_HEAD = do_OPTIONS = do_PATCH = do_POST = do_PUT = route

    def option(self, name, default=""):
        return parse_qs(self.query).get(name, [default])[0]

    def serve_mirror(self, files):
        if self.command not in ("GET", "HEAD"):
            # Any upload is welcome here, so only hutch can refuse one.
            self.reply(b"{}", headers=[("Content-Type", "application/json")])
        elif found := files.get(os.path.normpath(self.route_path)) or files.get(self.route_path):
            self.reply(found[1], headers=[("Content-Type", found[0])])
        else:
            self.reply(b"", 404)

    def serve_hello(self):
        self.reply(b"hello")

    def serve_echo(self):
        self.reply(self.body)

    def serve_verbatim(self):
        """The request's body is the whole reply, however malformed."""
        self.wfile.write(self.body)
        self.close_connection = True
        if self.option("how") == "abruptly":
            socket.socket.shutdown(self.connection, socket.SHUT_WR)

    def serve_redirect(self):
        self.reply(b"", 302, [("Location", self.option("to"))])

    def serve_zeros(self):
        self.reply(bytes(int(self.option("size"))))

    def serve_events(self):
        self.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nTransfer-Encoding: chunked\r\n\r\n"
        )
        self.send_chunks([b"data: first\n\n"])
        self.server.world.go_on.wait(60)
        self.send_chunks([b"data: second\n\n", b""])

    def send_chunks(self, pieces):
        for piece in pieces:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(piece), piece))

    def serve_leak(self):
        """Gives the header X-Token back, in the way that `how` names."""
        token = self.headers["X-Token"]
        body = f"<{token}|{token}>".encode()
        match self.option("how"):
            case "header":
                self.reply(b"", headers=[("X-Seen", body.decode())])
            case "chunks":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
                size = int(self.option("size", "5"))
                self.send_chunks([*(body[at : at + size] for at in range(0, len(body), size)), b""])
            case "halves":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body[:9]))
                self.server.world.go_on.wait(60)
                self.wfile.write(body[9:])
            case "close":
                self.wfile.write(b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n" + body)
                self.close_connection = True
            case "gzip" if "gzip" in self.headers.get("Accept-Encoding", ""):
                self.reply(gzip.compress(body), headers=[("Content-Encoding", "gzip")])
            case _:
                self.reply(body)

    def serve_socket(self):
        protocol = ServerProtocol(max_size=None)
        lines = [self.requestline, *(f"{name}: {value}" for name, value in self.headers.items()), "", ""]
        data = "\r\n".join(lines).encode()
        while data:
            protocol.receive_data(data)
            for event in protocol.events_received():
                if not isinstance(event, Frame):
                    protocol.send_response(protocol.accept(event))
                elif event.opcode is Opcode.BINARY:
                    protocol.send_binary(event.data)
            self.wfile.write(b"".join(protocol.data_to_send()))
            data = self.rfile.read1()
        self.close_connection = True

    def serve_git(self):
        if self.headers["Authorization"] != basic("x", self.server.world.git_password):
            return self.reply(b"", 401, [("WWW-Authenticate", 'Basic realm="git"')])
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": self.server.world.folder,
            "GIT_HTTP_EXPORT_ALL": "1",
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
            "REQUEST_METHOD": self.command,
            "PATH_INFO": self.route_path,
            "QUERY_STRING": self.query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
        }
        answer = subprocess.run(["git", "http-backend"], env=variables, input=self.body, capture_output=True)
        head, _, body = answer.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return self.reply(body, int(headers.pop("Status", "200")[:3]), headers.items())
