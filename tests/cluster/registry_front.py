"""Stands before a fleet's registry, and asks for tokens as hosted registries do."""

import contextlib
import http.client
import os
import socket
import threading
import time
from http.server import ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from harness import next_port
from registry import Handler, basic

REPOSITORY = "hutch/parcels"
ACTIONS = {"GET": "pull", "POST": "push", "PUT": "push", "DELETE": "delete"}


class AnyHandler(Handler):
    do_PUT = do_DELETE = Handler.do_GET


class Log(list):
    """Of each request its method and path, since the bodies are large."""

    def append(self, seen):
        super().append((seen.method, seen.path))


class RegistryFront(ThreadingHTTPServer):
    """For a `with`. Its `registry` is set once that runs."""

    def __init__(self, ip):
        super().__init__((ip, next_port()), AnyHandler)
        self.host = f"{ip}:{self.server_address[1]}"
        self.registry, self.requests, self.tokens = None, Log(), {}
        self.behave()

    def behave(self):
        """It `wants` a token, the registry's own password, or nothing."""
        self.wants, self.uploads_to_drop, self.actions = "token", 0, dict(ACTIONS)
        self.is_away = self.is_silent = self.refuses_deletes = False

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, request, address):
        """A client's attempt at TLS is turned away at once."""
        with contextlib.suppress(OSError):
            if request.recv(1, socket.MSG_PEEK).isalpha():
                super().finish_request(request, address)
            else:
                request.recv(1 << 16)
                request.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")

    def count(self, method, part):
        return sum(seen == method and part in path for seen, path in self.requests)

    def ask(self, method, path, body=b"", headers=None):
        """The registry itself, with its login unless the headers say otherwise."""
        headers = {"Authorization": basic(*self.registry.login), "Host": self.host, **(headers or {})}
        with contextlib.closing(http.client.HTTPConnection(self.registry.host)) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            kept = ["Content-Type", "Content-Range", "Location", "WWW-Authenticate"]
            return (
                reply.status,
                reply.read(),
                {name: reply.headers[name] for name in kept if name in reply.headers},
            )

    def give_token(self, handler):
        if handler.headers["Authorization"] != basic(*self.registry.login):
            return handler.reply(401, {"details": "incorrect username or password"})
        (scope,) = parse_qs(urlsplit(handler.path).query)["scope"]
        actions, token = scope.removeprefix(f"repository:{REPOSITORY}:").split(","), os.urandom(16).hex()
        if not set(actions) <= set(self.actions.values()):
            return handler.reply(400, {"details": "no such scope"})
        self.tokens[f"Bearer {token}"] = actions
        handler.reply(200, {"token": token})

    def answer(self, handler):
        while self.is_silent:
            time.sleep(0.05)
        if self.is_away:
            return handler.reply(503, b"", {"Retry-After": 0})
        if self.refuses_deletes and handler.command == "DELETE":
            return handler.reply(405)
        if handler.path.startswith("/token"):
            return self.give_token(handler)
        headers = {
            name: handler.headers[name]
            for name in ["Accept", "Range", "Content-Type"]
            if name in handler.headers
        }
        allowed = self.tokens.get(handler.headers["Authorization"], [])
        if self.wants == "password":
            headers["Authorization"] = handler.headers["Authorization"] or ""
        elif self.wants == "token" and (action := self.actions[handler.command]) not in allowed:
            challenge = f'Bearer realm="http://{self.host}/token",scope="repository:{REPOSITORY}:{action}"'
            return handler.reply(401, b"", {"WWW-Authenticate": challenge})
        if handler.command == "PUT" and "/uploads/" in handler.path and self.uploads_to_drop > 0:
            self.uploads_to_drop -= 1
            handler.close_connection = True
            return None
        handler.reply(*self.ask(handler.command, handler.path, handler.body, headers))
