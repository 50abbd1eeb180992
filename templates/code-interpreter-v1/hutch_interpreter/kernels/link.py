"""A kernel's ends of the pipes to the server."""

import json
import os
import threading
from collections.abc import Callable
from typing import NamedTuple

from .. import lines


class Cell(NamedTuple):
    code: str
    env: dict[str, str]
    sandbox_env: dict[str, str | None]


def write_all(fd: int, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(fd, rest) :]


class Link:
    def __init__(self, requests: int, replies: int, write: Callable[[int, bytes], None] = write_all) -> None:
        os.set_inheritable(requests, False)
        os.set_inheritable(replies, False)
        self.requests = open(requests, "rb")
        self._replies = replies
        self._write = write
        self._lock = threading.RLock()
        self._owner = os.getpid()

    def is_inherited(self) -> bool:
        return os.getpid() != self._owner

    def receive(self) -> Cell | None:
        """None means that the server is gone."""
        request = self.requests.readline()
        return Cell(**json.loads(request)) if request else None

    def send(self, line: bytes) -> None:
        # A forked child's line could land in the middle of ours.
        if not self.is_inherited():
            with self._lock:
                self._write(self._replies, lines.MARK + line)
