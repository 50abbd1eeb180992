"""A client that tries each call until it is acknowledged, and at times hangs up in the middle of one."""

import base64
import http.client
import json
import random
import socket
import struct
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from server import PORT, Server
from verdict import Broken, Verdict

# Far longer than any fault lasts. It only turns a hang into a failure.
PATIENCE_S = 120
DROPPED_SHARE = 0.03
STREAM = {"Content-Type": "application/connect+json"}
START = "/process.Process/Start"


@dataclass(frozen=True)
class Sandbox:
    id: str
    token: str

    @property
    def headers(self) -> dict[str, str]:
        return {"E2b-Sandbox-Id": self.id, "E2b-Sandbox-Port": "49983", "X-Access-Token": self.token}


@dataclass
class Reply:
    status: int
    body: bytes
    headers: http.client.HTTPMessage
    is_of_retry: bool

    def json(self) -> Any:
        return json.loads(self.body)

    def __str__(self) -> str:
        return f"{self.status} {self.body[-300:].decode(errors='replace')}"


def start_message(script: str, shell: str = "/bin/sh") -> bytes:
    message = json.dumps({"process": {"cmd": shell, "args": ["-c", script]}, "stdin": False}).encode()
    return struct.pack(">BI", 0, len(message)) + message


def messages_of(stream: bytes) -> Iterator[Any]:
    at = 0
    while at < len(stream):
        (size,) = struct.unpack_from(">I", stream, at + 1)
        at += 5 + size
        yield json.loads(stream[at - size : at])


def is_passing(reply: Reply) -> bool:
    """Whether a fault can explain it. The 502 of a sandbox that is gone is final."""
    return reply.status == 429 or (reply.status >= 500 and reply.status != 502)


def lacks_its_end(reply: Reply) -> bool:
    if reply.status != 200:
        return is_passing(reply)
    return not any("end" in message.get("event", {}) for message in messages_of(reply.body))


def reset(connection: http.client.HTTPConnection) -> None:
    if connection.sock:
        connection.sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def connect() -> http.client.HTTPConnection:
    return http.client.HTTPConnection("127.0.0.1", PORT, timeout=PATIENCE_S)


class Client:
    def __init__(self, server: Server, verdict: Verdict, seed: str) -> None:
        self.server, self.verdict = server, verdict
        self.connection = connect()
        # Apart from the choice of jobs, which then does not depend on how often a call is tried.
        self._chance = random.Random(f"{seed} drops")

    def close(self) -> None:
        self.connection.close()

    def send(
        self,
        method: str,
        path: str,
        body: bytes | None,
        headers: dict[str, str],
        again: Callable[[Reply], bool] = is_passing,
    ) -> Reply:
        give_up, pause, is_retry = time.monotonic() + PATIENCE_S, 0.01, False
        while True:
            try:
                self.connection.request(method, path, body, headers)
                if not is_retry and self._chance.random() < DROPPED_SHARE:
                    time.sleep(self._chance.expovariate(200))
                    self.verdict.count("fault: a client hangs up before the reply")
                    raise ConnectionAbortedError
                response = self.connection.getresponse()
                reply = Reply(response.status, response.read(), response.headers, is_retry)
                if not again(reply):
                    return reply
                why = str(reply)
                self.verdict.count(f"tries that were answered with {reply.status}, and repeated")
            except (OSError, http.client.HTTPException) as error:
                reset(self.connection)
                why = repr(error)
            if time.monotonic() > give_up:
                raise Broken("answers", f"{method} {path} has failed for {PATIENCE_S} s: {why}")
            time.sleep(pause)
            pause, is_retry = min(pause * 2, 0.3), True

    def control(
        self,
        method: str,
        path: str,
        message: object = None,
        *,
        key: str = "",
        if_repeated: int = 0,
        if_missing: str = "answers",
    ) -> Reply:
        """`if_repeated` is the status which says that an earlier try has done it."""
        headers = {"X-API-Key": self.server.key, **({"Idempotency-Key": key} if key else {})}
        reply = self.send(method, path, None if message is None else json.dumps(message).encode(), headers)
        if reply.status >= 300 and not (reply.is_of_retry and reply.status == if_repeated):
            raise Broken(if_missing if reply.status == 404 else "answers", f"{method} {path}: {reply}")
        return reply

    def run(self, sandbox: Sandbox, script: str, key: str, shell: str = "/bin/sh") -> tuple[int, str]:
        """Gives the exit code and stdout."""
        headers = {**sandbox.headers, **STREAM, "Idempotency-Key": key}
        reply = self.send("POST", START, start_message(script, shell), headers, lacks_its_end)
        if reply.status != 200:
            raise Broken("writes", f"sandbox {sandbox.id} is lost with its files: {reply}")
        events = [message.get("event", {}) for message in messages_of(reply.body)]
        output = b"".join(base64.b64decode(event.get("data", {}).get("stdout", "")) for event in events)
        (end,) = (event["end"] for event in events if "end" in event)
        return end.get("exitCode", 0), output.decode()
