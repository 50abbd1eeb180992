"""Turns Jupyter's messages into lines."""

import base64
import contextlib
import re
from collections.abc import Mapping
from typing import Any

from .. import lines
from .plain import plain

FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")


def _unquote(text: object) -> object:
    if isinstance(text, str) and len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    return text


def _result(bundle: Mapping[str, Any], is_main: bool) -> bytes:
    result: dict[str, object] = {"type": "result", "is_main_result": is_main}
    extra: dict[str, object] = {}
    for mime_type, value in bundle.items():
        if isinstance(value, bytes):
            value = base64.b64encode(value).decode()
        # A form that JSON cannot hold must not cost the others.
        with contextlib.suppress(Exception):
            if mime_type in FIELDS:
                result[FIELDS[mime_type]] = _unquote(value) if mime_type == "text/plain" else plain(value)
            else:
                extra[str(mime_type)] = plain(value)
    if extra:
        result["extra"] = extra
    return lines.encode(result)


class Translator:
    """For the messages of one cell, which has at most one error however often the kernel tells it."""

    def __init__(self) -> None:
        self._has_failed = False

    def line(self, kind: str, content: Mapping[str, Any]) -> bytes | None:
        if kind in ("execute_result", "display_data") and content["data"]:
            return _result(content["data"], is_main=kind == "execute_result")
        if kind == "stream" and content["name"] in ("stdout", "stderr") and content["text"]:
            return lines.output(content["name"], content["text"])
        if (kind == "error" or content.get("status") == "error") and not self._has_failed:
            self._has_failed = True
            traceback = _COLOUR.sub("", "\n".join(content.get("traceback") or ()))
            return lines.error(str(content.get("ename", "")), str(content.get("evalue", "")), traceback)
        return None
