"""The reply to one cell. It gathers what comes in quick succession, so a short cell costs one write."""

import asyncio
import codecs

from .. import lines
from .http import Connection

GATHER_SECONDS = 0.01
GATHER_SIZE = 64 << 10
# `print` writes its text and its newline apart, and clients expect them together.
UNFINISHED_LINE_SECONDS = 0.1
KEEPALIVE_SECONDS = 5

_Decoder = codecs.getincrementaldecoder("utf-8")


class _Stream:
    """What a cell has written to stdout or stderr, and is not yet sent."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.held = bytearray()
        self.held_since = 0.0
        self._decoder = _Decoder("replace")

    def take(self, size: int, last: bool = False) -> bytes:
        text = self._decoder.decode(self.held[:size], last)
        del self.held[:size]
        return lines.output(self.name, text) if text else b""


class Transcript:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._loop = asyncio.get_running_loop()
        self._streams = {name: _Stream(name) for name in ("stdout", "stderr")}
        self._gathered = bytearray()
        self._timer = self._loop.call_later(GATHER_SECONDS, self._flush)
        self._flush_is_near = True

    def add_output(self, name: str, data: bytes) -> None:
        stream = self._streams[name]
        if not stream.held or b"\n" in data:
            stream.held_since = self._loop.time()
        stream.held += data
        if len(stream.held) >= GATHER_SIZE:
            self._gathered += stream.take(stream.held.rfind(b"\n") + 1 or len(stream.held))
        self._flush_soon()

    def add_line(self, line: bytes | bytearray) -> None:
        self._gather_output()
        self._gathered += line
        self._flush_soon()

    def finish(self) -> None:
        self._timer.cancel()
        self._gather_output(last=True)
        self.connection.stream(self._gathered + lines.END, last=True)

    def _gather_output(self, last: bool = False) -> None:
        for stream in self._streams.values():
            if stream.held or last:
                self._gathered += stream.take(len(stream.held), last)

    def _send(self) -> None:
        gathered, self._gathered = self._gathered, bytearray()
        self.connection.stream(gathered)

    def _flush_soon(self) -> None:
        if len(self._gathered) >= GATHER_SIZE:
            self._send()
        if not self._flush_is_near:
            self._flush_is_near = True
            self._timer.cancel()
            self._timer = self._loop.call_later(GATHER_SECONDS, self._flush)

    def _flush(self) -> None:
        for stream in self._streams.values():
            overdue = self._loop.time() - stream.held_since >= UNFINISHED_LINE_SECONDS
            self._gathered += stream.take(len(stream.held) if overdue else stream.held.rfind(b"\n") + 1)
        self._send()
        self._flush_is_near = False
        self._timer = self._loop.call_later(KEEPALIVE_SECONDS, self._keep_alive)
        if any(stream.held for stream in self._streams.values()):
            self._flush_soon()

    def _keep_alive(self) -> None:
        if not self.connection.congested:
            self._gathered += lines.KEEPALIVE
        self._flush()
