"""One client, or one sandbox's traffic, must not use up what the others need."""

import contextlib
import gzip
from concurrent.futures import ThreadPoolExecutor

import host
import pytest
from e2b import CommandExitException
from harness import MIB, assert_memory_below, wait_for

from guest import assert_answers, count_processes, detach, wait_for_port
from wire import Envd, dial, read_to_end, request_head, routing, status_of

# Says its piece to each client, and then neither reads nor closes.
DEAF_SERVER = """
import socket
listener, held = socket.create_server(("127.0.0.1", 8000), backlog=2000), []
listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
while True:
    held.append(listener.accept()[0])
    held[-1].sendall({greeting!r})
"""
SWITCHING = b"HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"


def serve_deafly(sandbox, greeting=b""):
    sandbox.files.write("deaf.py", DEAF_SERVER.format(greeting=greeting))
    detach(sandbox, "exec python deaf.py")
    wait_for_port(sandbox, 8000)


def test_a_websocket_ends_with_its_client_whatever_the_guest_does(new_server):
    server = new_server().start()
    sandbox = server.create()
    serve_deafly(sandbox, SWITCHING)
    before = host.descriptors(server)["hutch-api"]

    headers = {**routing(sandbox, 8000), "Connection": "Upgrade", "Upgrade": "websocket"}
    for _ in range(50):
        with dial(server) as connection:
            connection.sendall(request_head("GET", "/", headers))
            assert status_of(connection.recv(1000)) == 101
    wait_for(lambda: host.descriptors(server)["hutch-api"] <= before, "the connections to be closed")


def test_port_traffic_cannot_lock_the_owner_out(server, sandbox):
    serve_deafly(sandbox)
    with contextlib.ExitStack() as stack:
        for _ in range(1024):
            stack.enter_context(dial(server)).sendall(request_head("GET", "/", routing(sandbox, 8000)))
        established = "ss -Htn state established 'sport = :8000' | wc -l"
        wait_for(lambda: int(sandbox.commands.run(established).stdout) == 1024, "every connection to arrive")
        assert server.http.get("/", headers=routing(sandbox, 8000)).status_code == 429
        assert_answers(sandbox)


@pytest.mark.memory
def test_bodies_that_nobody_reads_take_little_memory(new_server):
    server = new_server().start()
    sandbox = server.create(memory_mb=128)
    serve_deafly(sandbox)
    head = request_head("POST", "/", {**routing(sandbox, 8000), "Content-Length": 64 * MIB})

    def push_until_it_stalls(connection):
        connection.settimeout(2)
        with contextlib.suppress(TimeoutError):
            connection.sendall(head + bytes(8 * MIB))

    with contextlib.ExitStack() as stack, ThreadPoolExecutor(50) as pool:
        list(pool.map(push_until_it_stalls, [stack.enter_context(dial(server)) for _ in range(150)]))
        assert count_processes(sandbox, "python deaf.py") == 1
    assert_memory_below(host.api_peak_memory(server), 32 * MIB)


def test_others_are_served_while_gzip_unpacks(server, sandbox):
    def part(name):
        return f'--b\r\nContent-Disposition: form-data; name="{name}"; filename="{name}"\r\n\r\n'.encode()

    # The first part shows that the upload has begun; the second, of 1 GiB, is skipped.
    zeros = gzip.compress(bytes(64 * MIB)) * 16
    body = gzip.compress(part("file") + b"\r\n" + part("other")) + zeros + gzip.compress(b"\r\n--b--")
    headers = {"Content-Type": "multipart/form-data; boundary=b", "Content-Encoding": "gzip"}
    with ThreadPoolExecutor(1) as pool:
        upload = pool.submit(Envd(server, sandbox).request, "POST", "/files", headers, content=body)
        wait_for(lambda: sandbox.files.exists("file"), "the upload to begin")
        answers = 0
        while not upload.done():
            answers += server.http.get("/health").is_success
    assert upload.result().status_code == 200
    assert answers > 50


def test_at_the_limit_an_idle_connection_gives_way(new_server):
    server = new_server({"server.max_connections": "4"}).start()
    with contextlib.ExitStack() as stack:
        connections = []
        for _ in range(8):
            connections.append(stack.enter_context(dial(server)))
            connections[-1].sendall(request_head("GET", "/health", {}))
            assert status_of(connections[-1].recv(1000)) == 200
        assert read_to_end(connections[0]) == b""


def test_a_full_pool_refuses_creates_until_a_sandbox_is_killed(new_server):
    server = new_server({"storage.max_size": "1G"}).start()
    neighbour, hog = server.create(), server.create()
    neighbour.files.write("note", "kept")
    # In shrinking steps, since one allocation that does not fit takes nothing.
    fill = "for size in 256 256 256 64 64 64 64 16 16 16 16; do fallocate -l ${size}M $(mktemp); done; false"
    with contextlib.suppress(CommandExitException):
        hog.commands.run(fill)

    refusal = server.api.post("/v2/sandboxes", json={"templateID": "base"}, headers={"Idempotency-Key": "k"})
    assert refusal.status_code == 507
    assert "storage.max_size" in refusal.json()["message"]
    hog.kill()
    wait_for(lambda: hog.sandbox_id not in host.layers(server), "the layer to be deleted")
    assert_answers(server.create(idempotency_key="k"))
    assert neighbour.files.read("note") == "kept"
