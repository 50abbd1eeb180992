import json
import random
import socket
import ssl
import struct

import host
import pytest
from harness import MIB, wait_for

from guest import assert_answers, serve
from wire import (
    END_OF_STREAM,
    STREAM_TYPE,
    assert_error,
    assert_rpc_error,
    dial,
    exchange,
    frame,
    request_head,
    routing,
    shell,
    status_of,
)

JSON = {"Content-Type": "application/json"}
POST = b"POST /v2/sandboxes HTTP/1.1\r\nHost: a\r\n"

BAD_HTTP = {
    "not http": b"hello there\r\n\r\n",
    "http/2": b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    "no host": b"GET /health HTTP/1.1\r\n\r\n",
    "two hosts": b"GET /health HTTP/1.1\r\nHost: a\r\nHost: b\r\n\r\n",
    "bare line feeds": b"GET /health HTTP/1.1\nHost: a\n\n",
    "folded": b"GET /health HTTP/1.1\r\nHost: a\r\nA: b\r\n c\r\n\r\n",
    "space before colon": b"GET /health HTTP/1.1\r\nHost: a\r\nA : b\r\n\r\n",
    "nul in a header": b"GET /health HTTP/1.1\r\nHost: a\r\nA: b\0\r\n\r\n",
    "tunnel": b"CONNECT localhost:1 HTTP/1.1\r\nHost: localhost:1\r\n\r\n",
    "two lengths": POST + b"Content-Length: 1\r\nContent-Length: 2\r\n\r\n{}",
    "length and chunks": POST + b"Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "negative length": POST + b"Content-Length: -1\r\n\r\n",
    "vast length": POST + b"Content-Length: 99999999999999999999999\r\n\r\n",
    "unknown coding": POST + b"Transfer-Encoding: gzip\r\n\r\n",
}

BAD_JSON = {
    "cut short": b'{"path": "/',
    "trailing text": b"{} {}",
    "not an object": b"[]",
    "not utf-8": b'{"path": "\xff", "templateID": "\xff"}',
    "nul": b'{"path": "/\\u0000", "templateID": "base\\u0000"}',
    "lone surrogate": b'{"path": "\\ud800", "templateID": "\\ud800"}',
    "deep": b'{"a":' * 20_000 + b"1" + b"}" * 20_000,
    "vast number": b'{"templateID": "base", "timeout": 1e999, "path": 1e999}',
}

BAD_STARTS = {
    "empty": b"",
    "short prefix": b"\0\0\0",
    "short message": frame(shell("true"))[:-1],
    "unframed": json.dumps(shell("true")).encode(),
    "vast length": struct.pack(">BI", 0, 2**32 - 1) + b"{}",
    "compressed": frame(shell("true"), flags=1),
    "not json": frame(b"\x08\x01"),
    "no process": frame({}),
    "no program": frame({"process": {"args": []}}),
    "numeric argument": frame({"process": {"cmd": "true", "args": [1]}}),
    "nul in an argument": frame({"process": {"cmd": "true", "args": ["a\0b"]}}),
    "listed variables": frame({"process": {"cmd": "true", "envs": ["A=b"]}}),
    "negative size": frame(shell("true", pty={"size": {"cols": -1, "rows": 1}})),
    "argument beyond the kernel's limit": frame(shell("#" * 200_000)),
}

ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1.5,
    2**31,
    2**32 + 1,
    2**63 - 1,
    "",
    "x",
    "é" * 5000,
    [],
    [None],
    {},
    {"a": {}},
]


@pytest.fixture(autouse=True)
def nothing_crashes(server, sandbox):
    """A crash would be mended by a restart, so look for that too."""
    before = host.children(server), host.agent_pid(sandbox.sandbox_id)
    yield
    assert_answers(sandbox)
    assert (host.children(server), host.agent_pid(sandbox.sandbox_id)) == before


def mutate(generator, data):
    data = bytearray(data)
    for _ in range(generator.randint(1, 3)):
        at = generator.randrange(len(data) + 1)
        filler = generator.choice(
            [b"", b"\r\n", b"\0", b"%", b'"', b"9" * 20, generator.randbytes(2), data[:at][-20:]]
        )
        data[at : at + generator.choice([0, 1, 1, 8])] = filler
    return bytes(data)


def with_one_odd_value(message):
    """Yields copies of a message, each with one field, at any depth, replaced."""
    for name, value in message.items():
        deeper = with_one_odd_value(value) if isinstance(value, dict) else []
        for odd in [*ODD_VALUES, *deeper]:
            yield {**message, name: odd}


@pytest.mark.parametrize("name", BAD_HTTP)
def test_malformed_http_is_refused_and_the_connection_closed(server, name):
    reply = exchange(server, BAD_HTTP[name])
    assert status_of(reply) == 400
    assert json.loads(reply.partition(b"\r\n\r\n")[2])["message"]


def test_a_malformed_chunk(server):
    key = {"X-API-Key": server.env["E2B_API_KEY"], "Transfer-Encoding": "chunked"}
    assert status_of(exchange(server, request_head("POST", "/v2/sandboxes", key) + b"zz\r\n")) == 400


def test_oversized_heads_and_bodies(server, envd):
    assert status_of(exchange(server, request_head("GET", "/health", {"A": "b" * 100_000}))) == 431
    assert status_of(exchange(server, request_head("GET", "/" + "a" * 100_000, {}))) in (414, 431)
    body = b'{"path": "' + b"a" * (40 * MIB) + b'"}'
    assert_error(server.api.post("/v2/sandboxes", content=body, headers=JSON), 413)
    assert envd.request("POST", "/filesystem.Filesystem/Stat", JSON, content=body).is_client_error


@pytest.mark.parametrize("name", BAD_JSON)
def test_malformed_json_on_both_planes(server, envd, name):
    assert_error(server.api.post("/v2/sandboxes", content=BAD_JSON[name], headers=JSON), 400)
    reply = envd.request("POST", "/filesystem.Filesystem/Stat", JSON, content=BAD_JSON[name])
    assert_rpc_error(reply, 400, "invalid_argument")


@pytest.mark.parametrize("name", BAD_STARTS)
def test_a_malformed_start_ends_its_stream_with_the_cause(envd, name):
    with envd.stream("/process.Process/Start", BAD_STARTS[name]) as frames:
        ((flags, trailer),) = frames
    assert flags == END_OF_STREAM
    assert trailer["error"]["code"] in ("invalid_argument", "resource_exhausted", "unimplemented")
    assert trailer["error"]["message"]


def test_unknown_methods_encodings_and_values(envd):
    assert envd.process("Explode", {}).status_code in (404, 501)
    protobuf = envd.request(
        "POST", "/process.Process/List", {"Content-Type": "application/proto"}, content=b""
    )
    assert protobuf.status_code == 415
    with envd.start(shell("exec sleep 600", stdin=True)) as frames:
        process = {"process": {"pid": next(frames)[1]["event"]["start"]["pid"]}}
        assert envd.process("SendSignal", {**process, "signal": "SIGNAL_UNKNOWN"}).json()["code"] in (
            "invalid_argument",
            "unimplemented",
        )
        assert_rpc_error(
            envd.process("SendInput", {**process, "input": {"stdin": "!?"}}), 400, "invalid_argument"
        )
    assert envd.filesystem("Stat", {"path": "/", "addedLater": 1}).status_code == 200


def test_odd_values_in_every_field_of_a_create(server):
    valid = {
        "templateID": "base",
        "timeout": 60,
        "cpuCount": 1,
        "memoryMB": 64,
        "metadata": {"hutch.pids": "64"},
        "envVars": {"A": "b"},
        "autoPause": True,
        "autoResume": {"enabled": True},
        "network": {"allowPublicTraffic": True, "maskRequestHost": "a", "httpsPorts": [1], "denyOut": []},
    }
    for body in with_one_odd_value(valid):
        reply = server.api.post("/v2/sandboxes", json=body)
        assert reply.status_code in (201, 400, 404), (str(body)[:300], reply.text)
        if reply.status_code == 201:
            server.api.delete(f"/sandboxes/{reply.json()['sandboxID']}")


def test_odd_values_in_every_field_of_a_call(sandbox, envd):
    sandbox.files.write("/tmp/folder/file", "")
    process = {"pid": sandbox.commands.run("cat >/dev/null", background=True, stdin=True).pid}
    calls = [
        (envd.process, "SendInput", {"process": process, "input": {"stdin": "YQ=="}}),
        (envd.process, "Update", {"process": process, "pty": {"size": {"cols": 1, "rows": 1}}}),
        (envd.process, "SendSignal", {"process": process, "signal": "SIGNAL_SIGTERM"}),
        (envd.filesystem, "ListDir", {"path": "/tmp/folder", "depth": 1}),
        (envd.filesystem, "MakeDir", {"path": "/tmp/made"}),
        (envd.filesystem, "CreateWatcher", {"path": "/tmp/folder", "recursive": True}),
        (envd.filesystem, "GetWatcherEvents", {"watcherId": "a"}),
        (envd.filesystem, "Move", {"source": "/tmp/absent", "destination": "/tmp/b"}),
    ]
    for call, method, valid in calls:
        for message in with_one_odd_value(valid):
            reply = call(method, message)
            assert not reply.is_server_error, (method, str(message)[:300], reply.text)
    # An empty source means the home folder, which may so have moved.
    sandbox.files.make_dir("/home/user")


@pytest.mark.parametrize("seed", range(4))
def test_mutated_requests(server, sandbox, envd, seed):
    def with_body(target, content_type, body):
        return envd.head("POST", target, {"Content-Type": content_type, "Content-Length": len(body)}) + body

    serve(sandbox)
    form = b'--b\r\nContent-Disposition: form-data; name="file"; filename="/tmp/f"\r\n\r\nhello\r\n--b--\r\n'
    key = {"X-API-Key": server.env["E2B_API_KEY"]}
    valid = [
        request_head("GET", "/v2/sandboxes?limit=2&state=running&metadata=a%3Db%2525&nextToken=1", key),
        request_head("GET", "/files?path=%2Ftmp%2Ff&signature=v1_AAAA&signature_expiration=1", {}),
        request_head("POST", "/echo", {**routing(sandbox, 8000), "Transfer-Encoding": "chunked"})
        + b"5\r\nhello\r\n0\r\n\r\n",
        envd.head("GET", "/files?path=/etc/passwd", {"Range": "bytes=1-5", "Accept-Encoding": "gzip"}),
        with_body("/files", "multipart/form-data; boundary=b", form),
        with_body("/filesystem.Filesystem/Stat", "application/json", b'{"path": "/etc/passwd"}'),
        with_body(
            "/process.Process/Start", STREAM_TYPE, frame({"process": {"cmd": "true", "envs": {"A": "b"}}})
        ),
    ]
    generator = random.Random(seed)
    for _ in range(500):
        request = mutate(generator, generator.choice(valid))
        reply = exchange(server, request, hang_up=True)
        assert reply == b"" or status_of(reply) != 500, (request, reply)


def test_damaged_tls_handshakes(server):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        ssl.create_default_context().wrap_bio(
            incoming, outgoing, server_hostname="a.localhost"
        ).do_handshake()
    hello = outgoing.read()
    generator = random.Random(0)
    for _ in range(200):
        exchange(server, mutate(generator, hello), hang_up=True)


def test_requests_may_come_a_byte_at_a_time_or_several_at_once(server):
    last = request_head("GET", "/health", {"Connection": "close"})
    assert exchange(server, request_head("GET", "/health", {}) * 49 + last).count(b"HTTP/1.1 2") == 50
    with dial(server) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for byte in last:
            connection.send(bytes([byte]))
        assert status_of(connection.recv(100)) // 100 == 2


def test_expect_continue_is_answered(server, sandbox, envd):
    headers = {"Content-Type": "application/octet-stream", "Content-Length": 5, "Expect": "100-continue"}
    with dial(server) as connection:
        connection.sendall(envd.head("POST", "/files?path=a", headers))
        assert status_of(connection.recv(1000)) == 100
        connection.sendall(b"hello")
        assert status_of(connection.recv(1000)) == 200
    assert sandbox.files.read("a") == "hello"


def test_unfinished_requests_block_nobody_and_are_released(server, sandbox, envd):
    upload = {"Content-Type": "application/octet-stream", "Content-Length": 1000}
    before = host.descriptors(server)["hutch-api"]
    connections = [dial(server) for _ in range(300)]
    for number, connection in enumerate(connections):
        request = envd.head("POST", f"/files?path=/tmp/{number}", upload) + b"part"
        connection.sendall(request if number % 10 == 0 else request[: number % 100])
    assert_answers(sandbox)
    for connection in connections:
        connection.close()
    # The SDK may have opened a connection or two of its own.
    wait_for(lambda: host.descriptors(server)["hutch-api"] <= before + 4, "the descriptors to be closed")
