"""Raw HTTP and Connect, for what the SDKs cannot say or do not show."""

import base64
import contextlib
import json
import socket
import struct
from dataclasses import dataclass

ENVD_PORT = 49983
END_OF_STREAM = 2
STREAM_TYPE = "application/connect+json"


def frame(message, flags=0):
    body = message if isinstance(message, bytes) else json.dumps(message).encode()
    return struct.pack(">BI", flags, len(body)) + body


def parse_frames(chunks):
    """Yields (flags, message)."""
    pending = bytearray()
    for chunk in chunks:
        pending += chunk
        while len(pending) >= 5:
            flags, size = struct.unpack_from(">BI", pending)
            if len(pending) < 5 + size:
                break
            yield flags, json.loads(pending[5 : 5 + size])
            del pending[: 5 + size]
    assert not pending, "the stream ended inside a frame"


def routing(sandbox, port):
    return {"E2b-Sandbox-Id": sandbox.sandbox_id, "E2b-Sandbox-Port": str(port)}


def shell(command, **fields):
    """The message that starts a command."""
    return {"process": {"cmd": "/bin/bash", "args": ["-c", command]}, "stdin": False, **fields}


def encode(data):
    return base64.b64encode(data).decode()


def assert_error(response, status, *words):
    """Checks an error of the control plane, the proxy or /files."""
    assert response.status_code == status, response.text
    assert response.json()["code"] == status
    message = response.json()["message"]
    assert message
    for word in words:
        assert word in message


def assert_rpc_error(response, status, code, *words):
    assert response.status_code == status, response.text
    assert response.json()["code"] == code
    message = response.json()["message"]
    assert message
    for word in words:
        assert word in message


@dataclass
class Outcome:
    """All that a process stream said."""

    pid: int | None = None
    stdout: bytes = b""
    stderr: bytes = b""
    pty: bytes = b""
    end: dict | None = None
    error: dict | None = None

    @property
    def exit_code(self):
        return self.end.get("exitCode", 0)


def collect(frames):
    """Reads the rest of a process stream, and checks the order of its events."""
    outcome = Outcome()
    output = {"stdout": [], "stderr": [], "pty": []}
    *events, (last_flags, trailer) = frames
    assert last_flags == END_OF_STREAM
    for index, (flags, message) in enumerate(events):
        assert flags == 0
        assert outcome.end is None, "an event came after the end"
        ((kind, value),) = message["event"].items()
        if kind == "start":
            assert index == 0
            outcome.pid = value["pid"]
        elif kind == "data":
            ((name, data),) = value.items()
            output[name].append(base64.b64decode(data, validate=True))
        elif kind == "end":
            outcome.end = value
    for name, pieces in output.items():
        setattr(outcome, name, b"".join(pieces))
    outcome.error = trailer.get("error")
    return outcome


class Envd:
    """The data plane of one sandbox."""

    def __init__(self, server, sandbox):
        self.server = server
        self.headers = {**routing(sandbox, ENVD_PORT), "X-Access-Token": sandbox._envd_access_token}

    def request(self, method, path, headers=None, **options):
        return self.server.http.request(method, path, headers={**self.headers, **(headers or {})}, **options)

    def process(self, method, message, headers=None):
        return self.request("POST", f"/process.Process/{method}", headers, json=message)

    def filesystem(self, method, message, headers=None):
        return self.request("POST", f"/filesystem.Filesystem/{method}", headers, json=message)

    def download(self, path, headers=None):
        return self.request("GET", "/files", headers, params={"path": path})

    @contextlib.contextmanager
    def stream(self, path, content, headers=None):
        headers = {**self.headers, "Content-Type": STREAM_TYPE, **(headers or {})}
        with self.server.http.stream("POST", path, headers=headers, content=content) as response:
            assert response.status_code == 200, response.read()
            assert response.headers["Content-Type"] == STREAM_TYPE
            yield parse_frames(response.iter_bytes())

    def start(self, message, headers=None):
        return self.stream("/process.Process/Start", frame(message), headers)

    def run(self, message, headers=None):
        with self.start(message, headers) as frames:
            return collect(frames)

    def replay(self, pid):
        message = frame({"process": {"pid": pid}})
        with self.stream("/process.Process/Connect", message, {"Hutch-Replay": "true"}) as frames:
            return collect(frames)

    def head(self, method, target, headers):
        return request_head(method, target, {**self.headers, **headers})


def started_pid(frames):
    _, message = next(frames)
    return message["event"]["start"]["pid"]


def request_head(method, target, headers):
    lines = [f"{name}: {value}\r\n" for name, value in {"Host": "127.0.0.1", **headers}.items()]
    return f"{method} {target} HTTP/1.1\r\n{''.join(lines)}\r\n".encode()


def dial(server):
    return socket.create_connection(("127.0.0.1", server.port), timeout=30)


def read_to_end(connection):
    received = bytearray()
    with contextlib.suppress(ConnectionResetError):
        while piece := connection.recv(65536):
            received += piece
    return bytes(received)


def exchange(server, data, *, hang_up=False):
    """Sends bytes and returns all that comes back before the server closes the connection."""
    with dial(server) as connection:
        # The server may refuse before it has read everything.
        with contextlib.suppress(OSError):
            connection.sendall(data)
            if hang_up:
                connection.shutdown(socket.SHUT_WR)
        return read_to_end(connection)


def status_of(reply):
    assert reply.startswith(b"HTTP/1.1 "), reply[:200]
    return int(reply[9:12])
