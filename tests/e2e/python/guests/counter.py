"""Runs in a sandbox, and holds a number in its memory alone: counter.py PORT. GET /N adds N to it."""

import socket
import sys

total = 0
listener = socket.create_server(("127.0.0.1", int(sys.argv[1])))
print("ready", flush=True)
while True:
    with listener.accept()[0] as client:
        try:
            total += int(client.recv(65536).split()[1][1:])
            client.sendall(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 9\r\n\r\n%9d" % total)
        except (OSError, IndexError):
            pass
