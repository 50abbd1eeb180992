"""Runs in a sandbox, and makes the socket calls that a test asks for over XML-RPC: dialer.py PORT."""

import contextlib
import functools
import http.client
import socket
import socketserver
import ssl
import struct
import sys
from xmlrpc.server import SimpleXMLRPCServer

socket.setdefaulttimeout(30)
sockets = []


class Server(socketserver.ThreadingMixIn, SimpleXMLRPCServer):
    daemon_threads = True


server = Server(("127.0.0.1", int(sys.argv[1])), logRequests=False, allow_none=True, use_builtin_types=True)
offer = server.register_function


@offer
def connect(host, port):
    sockets.append(socket.create_connection((host, port)))
    return len(sockets) - 1


@functools.cache
def tls_context(verify, protocols):
    context = ssl.create_default_context() if verify else ssl._create_unverified_context()
    if protocols:
        context.set_alpn_protocols(protocols)
    return context


@offer
def start_tls(number, name, verify, protocols):
    sockets[number] = tls_context(verify, tuple(protocols)).wrap_socket(sockets[number], server_hostname=name)


@offer
def call(number, method, *arguments):
    return getattr(sockets[number], method)(*arguments)


@offer
def reply(number, method):
    response = http.client.HTTPResponse(sockets[number], method=method)
    response.begin()
    return response.status, response.getheaders(), response.read()


@offer
def hold(host, port, count, data):
    """Opens many connections, sends the same on each, and leaves them open."""
    for _ in range(count):
        with contextlib.suppress(ConnectionError):
            sockets[connect(host, port)].sendall(data)


@offer
def resolve(name):
    return sorted({found[4][0] for found in socket.getaddrinfo(name, None)})


def nameserver():
    with open("/etc/resolv.conf") as file:
        return next(line.split()[1] for line in file if line.startswith("nameserver"))


@offer
def ask(queries, address, over_tcp):
    """Sends DNS messages one after the other, and returns the replies."""
    replies = []
    with socket.socket(type=socket.SOCK_STREAM if over_tcp else socket.SOCK_DGRAM) as link:
        link.connect((address or nameserver(), 53))
        for query in queries:
            if over_tcp:
                link.sendall(struct.pack(">H", len(query)) + query)
                size = int.from_bytes(link.recv(2, socket.MSG_WAITALL))
                replies.append(link.recv(size, socket.MSG_WAITALL))
            else:
                link.send(query)
                replies.append(link.recv(4096))
    return replies


@offer
def scatter(datagrams):
    """Sends to the name server, and waits for nothing."""
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        for datagram in datagrams:
            link.sendto(datagram, (nameserver(), 53))


@offer
def exchange_datagram(address, port, protocol, data):
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    with socket.socket(family, socket.SOCK_DGRAM, protocol) as link:
        link.connect((address, port))
        link.send(data)
        return link.recv(4096)


print("listening", flush=True)
server.serve_forever()
