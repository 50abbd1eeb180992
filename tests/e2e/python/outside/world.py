"""Starts the test hosts, and keeps what they saw."""

import contextlib
import os
import socket
import socketserver
import ssl
import sys
import threading

from . import goods, names, tcp, web
from .link import LOOPBACK, OWN, PROXY, RESOLVER, far_side

ECHO, GREETER, COUNTER, NOBODY = 7007, 7025, 7100, 7999
SOCKS, GUARDED_SOCKS, TLS_SOCKS, CONNECT, TLS_CONNECT = 1080, 1081, 1443, 3128, 3443


class Listener(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True
    request_queue_size = 1024

    def __init__(self, world, address, port, handler, tls=None):
        self.world, self.tls = world, tls
        self.address_family = socket.AF_INET6 if ":" in address else socket.AF_INET
        super().__init__((address, port), handler)

    def finish_request(self, request, client_address):
        address, port = request.getsockname()[:2]
        self.world.connections.append((address.removeprefix("::ffff:"), port))
        if self.tls:
            request = self.tls.wrap_socket(request, server_side=True)
        self.world.open.add(request)
        try:
            super().finish_request(request, client_address)
            if self.tls:
                request.settimeout(1)
                request.unwrap()
        finally:
            self.world.open.discard(request)
            request.close()

    def handle_error(self, request, client_address):
        # Many tests cut connections on purpose.
        if not isinstance(sys.exception(), OSError):
            super().handle_error(request, client_address)


class Datagrams(socketserver.UDPServer):
    def __init__(self, world, address, port, handler):
        self.world = world
        super().__init__((address, port), handler)


class World:
    def __init__(self, folder):
        self.folder = folder
        goods.make_certificates(folder)
        goods.make_repository(folder)
        self.mirrors = goods.make_mirrors(folder)
        self.open = set()
        self.go_on = threading.Event()
        self.forget()

    def forget(self):
        self.go_on.set()
        self.go_on = threading.Event()
        self.queries, self.connections, self.requests, self.tunnels = [], [], [], []
        # Names whose addresses a test has changed.
        self.moved = {}
        self.git_password = os.urandom(12).hex()

    @property
    def settings(self):
        return {"egress.resolver": f"{RESOLVER}:5353", "egress.extra_ca": self.folder / "ca.pem"}

    @property
    def names_asked(self):
        return {name for name, _ in self.queries}

    def certificate(self, name="web"):
        return ssl.PEM_cert_to_DER_cert((self.folder / f"{name}.pem").read_text())

    def _context(self, name):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(self.folder / f"{name}.pem", self.folder / f"{name}.key")
        context.set_alpn_protocols(["http/1.1", "test/1"])
        return context

    def _tls(self):
        usual, untrusted = self._context("web"), self._context("untrusted")

        def choose(connection, name, _):
            connection.asked_for = name
            if name and name.endswith(".untrusted.test"):
                connection.context = untrusted

        usual.sni_callback = choose
        return usual

    @contextlib.contextmanager
    def running(self):
        tls = self._tls()
        servers = []

        def start(kind, *arguments):
            servers.append(server := kind(self, *arguments))
            threading.Thread(target=server.serve_forever, args=[0.2], daemon=True).start()

        with far_side() as there:
            try:
                for address in (LOOPBACK, OWN):
                    start(Listener, address, 80, web.Web)
                    start(Listener, address, 443, web.Web, tls)
                for port in (53, 5353):
                    there(start, Datagrams, RESOLVER, port, names.Resolver)
                for arguments in [
                    ("::", 80, web.Web),
                    ("::", 8080, web.Web),
                    ("::", 443, web.Web, tls),
                    ("::", 8443, web.Web, tls),
                    ("::", ECHO, tcp.Echo),
                    ("::", GREETER, tcp.Greeter),
                    ("::", COUNTER, tcp.Counter),
                    ("::", SOCKS, tcp.Socks),
                    (PROXY, GUARDED_SOCKS, tcp.GuardedSocks),
                    ("::", TLS_SOCKS, tcp.GuardedSocks, tls),
                    (PROXY, CONNECT, tcp.Connect),
                    (PROXY, TLS_CONNECT, tcp.Connect, tls),
                ]:
                    there(start, Listener, *arguments)
                yield self
            finally:
                self.go_on.set()
                stoppers = [threading.Thread(target=server.shutdown) for server in servers]
                for stopper in stoppers:
                    stopper.start()
                for stopper, server in zip(stoppers, servers, strict=True):
                    stopper.join()
                    server.server_close()
