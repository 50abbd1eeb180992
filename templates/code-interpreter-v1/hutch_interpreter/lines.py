"""The lines of a cell's reply, which kernels write and the server passes on unparsed.

A kernel writes END once it is ready. For each request it then writes a line that starts with BEGIN, from
which on it can be interrupted, then any results and one error, and END.
"""

import json
import time

# A kernel puts this before each line, so that one which an interrupt has cut short can be told and dropped.
MARK = b"\x1e"
BEGIN = b'{"type":"number_of_executions"'
END = b'{"type":"end_of_execution"}\n'
KEEPALIVE = b'{"type":"keepalive"}\n'

_encoder = json.JSONEncoder(separators=(",", ":"), allow_nan=False)


def encode(value: object) -> bytes:
    return (_encoder.encode(value) + "\n").encode("ascii")


def begin(count: int) -> bytes:
    return encode({"type": "number_of_executions", "execution_count": count})


def output(stream: str, text: str) -> bytes:
    seconds, microseconds = divmod(time.time_ns() // 1000, 1_000_000)
    timestamp = time.strftime(f"%Y-%m-%dT%H:%M:%S.{microseconds:06}Z", time.gmtime(seconds))
    return encode({"type": stream, "text": text, "timestamp": timestamp})


def error(name: str, value: str, traceback: str = "") -> bytes:
    return encode({"type": "error", "name": name, "value": value, "traceback": traceback})
