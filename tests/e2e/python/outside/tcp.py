"""Servers that are not the web: echoes and proxies."""

import contextlib
import dataclasses
import re
import select
import socket
import socketserver
from urllib.parse import urlsplit

from .link import WEB
from .names import addresses
from .web import basic

GREETING = b"220 ready\r\n"
PROXY_USER, PROXY_PASSWORD = "porter", "let-me-through"


@dataclasses.dataclass
class Tunnel:
    proxy_port: int
    host: str
    port: int


class Echo(socketserver.BaseRequestHandler):
    def handle(self):
        while data := self.request.recv(1 << 16):
            self.request.sendall(data)


class Greeter(Echo):
    """Speaks first, as SSH and SMTP do."""

    def handle(self):
        self.request.sendall(GREETING)
        super().handle()


class Counter(socketserver.StreamRequestHandler):
    """Answers only once the client has closed its half."""

    def handle(self):
        self.wfile.write(b"%d" % len(self.rfile.read()))


class Proxy(socketserver.BaseRequestHandler):
    def read(self, size):
        data = b""
        while len(data) < size:
            if not (more := self.request.recv(size - len(data))):
                raise ConnectionAbortedError
            data += more
        return data

    def tunnel(self, host, port, success, first=b""):
        self.server.world.tunnels.append(Tunnel(self.server.server_address[1], host, port))
        # Whatever it is asked for, it dials one of our own.
        with socket.create_connection(((addresses(host) or [WEB])[0], port)) as far:
            self.request.sendall(success)
            far.sendall(first)
            other = {self.request: far, far: self.request}
            with contextlib.suppress(EOFError):
                while True:
                    for end in select.select(list(other), [], [])[0]:
                        if not (data := end.recv(1 << 16)):
                            raise EOFError
                        other[end].sendall(data)


class Socks(Proxy):
    method = 0

    def read_text(self):
        return self.read(self.read(1)[0]).decode()

    def admit(self):
        return True

    def handle(self):
        version, count = self.read(2)
        if version != 5:
            return
        if self.method not in self.read(count):
            self.request.sendall(b"\5\xff")
            return
        self.request.sendall(bytes([5, self.method]))
        if self.admit():
            match self.read(4)[3]:
                case 1:
                    host = socket.inet_ntop(socket.AF_INET, self.read(4))
                case 4:
                    host = socket.inet_ntop(socket.AF_INET6, self.read(16))
                case _:
                    host = self.read_text()
            self.tunnel(host, int.from_bytes(self.read(2)), b"\5\0\0\1" + bytes(6))


class GuardedSocks(Socks):
    method = 2

    def admit(self):
        self.read(1)
        known = (self.read_text(), self.read_text()) == (PROXY_USER, PROXY_PASSWORD)
        self.request.sendall(b"\1\0" if known else b"\1\1")
        return known


class Connect(Proxy):
    def handle(self):
        head = ""
        while not head.endswith("\r\n\r\n"):
            head += self.read(1).decode()
        method, target, _ = head.split(" ", 2)
        if basic(PROXY_USER, PROXY_PASSWORD) not in head:
            self.request.sendall(b"HTTP/1.1 407 Who are you\r\nContent-Length: 0\r\n\r\n")
        elif method == "CONNECT":
            host, _, port = target.rpartition(":")
            self.tunnel(host, int(port), b"HTTP/1.1 200 OK\r\n\r\n")
        else:
            url = urlsplit(target)
            head = re.sub(r"Proxy-Authorization: .*\n", "", head.replace(target, url.path, 1))
            self.tunnel(url.hostname, url.port or 80, b"", head.encode())
