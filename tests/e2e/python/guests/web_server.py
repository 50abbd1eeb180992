"""Runs in a sandbox: web_server.py ADDRESS PORT [PEM]."""

import base64
import hashlib
import json
import os
import socket
import socketserver
import ssl
import struct
import sys
import time
from http.server import BaseHTTPRequestHandler

WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
CLOSE = 8


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, body, status=200, headers=()):
        self.send_response(status)
        for name, value in [*headers, ("Content-Length", len(body))]:
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def describe(self, body):
        headers = {name.lower(): value for name, value in self.headers.items()}
        seen = {"method": self.command, "target": self.path, "headers": headers, "size": len(body)}
        self.reply(json.dumps(seen).encode())

    def send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))

    def send_in_two_steps(self):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        self.send_chunk(b"first\n")
        while not os.path.exists("/tmp/go"):
            time.sleep(0.02)
        self.send_chunk(b"second\n")
        self.send_chunk(b"")

    def send_zeros(self, mebibytes):
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (mebibytes << 20))
        for _ in range(mebibytes):
            self.wfile.write(bytes(1 << 20))

    def echo_frame(self):
        first, second = self.rfile.read(2)
        size, size_bytes = second & 127, b""
        if size >= 126:
            size_bytes = self.rfile.read(2 if size == 126 else 8)
            size = int.from_bytes(size_bytes)
        mask = self.rfile.read(4)
        data = bytes(byte ^ mask[i % 4] for i, byte in enumerate(self.rfile.read(size)))
        self.wfile.write(struct.pack("BB", first, second & 127) + size_bytes + data)
        return first & 15

    def echo_websocket(self):
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode()).digest()
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest).decode())
        self.end_headers()
        while self.echo_frame() != CLOSE:
            pass
        self.close_connection = True

    def route(self):
        body = self.read_body()
        if self.headers.get("Upgrade") == "websocket":
            self.echo_websocket()
        elif self.path == "/echo":
            self.reply(body)
        elif self.path == "/verbatim":
            # The request's body is the whole reply, however malformed.
            self.wfile.write(body)
            self.close_connection = True
        elif self.path == "/steps":
            self.send_in_two_steps()
        elif self.path.startswith("/zeros/"):
            self.send_zeros(int(self.path.removeprefix("/zeros/")))
        else:
            self.describe(body)

    do_DELETE = do_GET = do_HEAD = do_OPTIONS = do_PATCH = do_POST = do_PUT = route


class Server(socketserver.ThreadingTCPServer):
    address_family = socket.AF_INET6 if ":" in sys.argv[1] else socket.AF_INET
    daemon_threads = True
    request_queue_size = 128


server = Server((sys.argv[1], int(sys.argv[2])), Handler)
if len(sys.argv) > 3:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(sys.argv[3])
    server.socket = context.wrap_socket(server.socket, server_side=True)
print("listening", flush=True)
server.serve_forever()
