"""As much of HTTP/1.1 as hutch's relay and curl need: one request for each connection."""

import asyncio
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from http import HTTPStatus
from typing import cast

from .. import lines

BODY_SIZE_MAX = 64 << 20


class Refusal(Exception):
    """Its message is for the SDK's user. The JavaScript SDK shows it only for a 404."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass
class Request:
    method: str
    path: str
    body: bytes


def _head(status: int, content_type: str, framing: str) -> bytes:
    return (
        f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n"
        f"Content-Type: {content_type}\r\n{framing}\r\nConnection: close\r\n\r\n"
    ).encode()


_STREAM_HEAD = _head(200, "application/x-ndjson", "Transfer-Encoding: chunked")


def _check_size(size: int) -> int:
    if size > BODY_SIZE_MAX:
        raise Refusal(413, f"the request is over {BODY_SIZE_MAX >> 20} MiB: upload large data as a file")
    return size


class Connection(asyncio.Protocol):
    def __init__(self, answer: "Callable[[Request, Connection], Awaitable[None]]") -> None:
        self.closed: asyncio.Future[None] = asyncio.Future()
        self.congested = False
        self.on_congestion_change: Callable[[], None] = lambda: None
        self._answer = answer
        self._reader = asyncio.StreamReader()
        self._streaming = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._reader.set_transport(transport)
        self._task = asyncio.create_task(self._serve())

    def data_received(self, data: bytes) -> None:
        self._reader.feed_data(data)

    def eof_received(self) -> None:
        # Closing would wait for a client that has left to read what is queued.
        self._transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._reader.feed_eof()
        self.closed.set_result(None)
        self.resume_writing()

    def pause_writing(self) -> None:
        self.congested = True
        self.on_congestion_change()

    def resume_writing(self) -> None:
        self.congested = False
        self.on_congestion_change()

    def reply(self, value: object) -> None:
        self._reply(200, "application/json", lines.encode(value))

    def stream(self, data: bytes | bytearray, last: bool = False) -> None:
        """Sends a piece of a reply of lines, and its head before the first."""
        if self._transport.is_closing():
            return
        pieces: list[bytes | bytearray] = [] if self._streaming else [_STREAM_HEAD]
        self._streaming = True
        if data:
            pieces += (b"%x\r\n" % len(data), data, b"\r\n")
        if last:
            pieces.append(b"0\r\n\r\n")
        self._transport.write(b"".join(pieces))

    def _reply(self, status: int, content_type: str, body: bytes) -> None:
        if not self._streaming and not self._transport.is_closing():
            self._transport.write(_head(status, content_type, f"Content-Length: {len(body)}") + body)

    def _refuse(self, status: int, message: str) -> None:
        self._reply(status, "text/plain; charset=utf-8", message.encode(errors="replace"))

    async def _read_chunks(self) -> bytes:
        body = bytearray()
        while size := int((await self._reader.readuntil(b"\r\n")).partition(b";")[0], 16):
            _check_size(len(body) + size)
            body += await self._reader.readexactly(size)
            await self._reader.readexactly(2)
        while await self._reader.readuntil(b"\r\n") != b"\r\n":
            pass
        return bytes(body)

    async def _read_request(self) -> Request:
        try:
            first, *fields = (await self._reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")
            method, target, _ = first.split(" ")
            headers = {name: value.strip() for name, _, value in (f.lower().partition(":") for f in fields)}
            if headers.get("transfer-encoding") == "chunked":
                body = await self._read_chunks()
            else:
                body = await self._reader.readexactly(_check_size(int(headers.get("content-length", 0))))
        except (ValueError, asyncio.LimitOverrunError, asyncio.IncompleteReadError) as failure:
            raise Refusal(400, f"cannot read the request as HTTP/1.1: {failure}") from None
        return Request(method, target.partition("?")[0], body)

    async def _serve(self) -> None:
        try:
            await self._answer(await self._read_request(), self)
        except Refusal as refusal:
            self._refuse(refusal.status, str(refusal))
        except Exception as failure:
            traceback.print_exc()
            self._refuse(500, f"the interpreter's server has failed: {failure!r}")
        finally:
            self._transport.close()
