"""ipykernel's kernel and shell, with their messages handed to a function in place of a socket."""

import asyncio
import contextlib
import io
import logging
import os
import select
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ipykernel.ipkernel import IPythonKernel
from ipykernel.zmqshell import ZMQInteractiveShell
from jupyter_client.session import Session
from traitlets.config import Config

from .display import Formatter, PillowFinder

Publish = Callable[[str, Mapping[str, Any]], None]


class PatientFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        """Waits even if a child that shares the pipe has made it non-blocking, as Node does."""
        while (size := super().write(data)) is None:
            select.select((), (self,), ())
        return size


class PromptStream(io.TextIOWrapper):
    """Holds nothing back, so what a cell has printed is not lost with its kernel."""

    def __init__(self, fd: int) -> None:
        # Unlike a raw file, a buffered one finishes a write that a signal or a snapshot has cut short.
        buffer = io.BufferedWriter(PatientFile(fd, "wb", closefd=False))
        super().__init__(buffer, encoding="utf-8", errors="backslashreplace")

    def write(self, text: str) -> int:
        size = super().write(text)
        self.flush()
        return size

    def close(self) -> None:
        """Later cells need it."""


class DirectSession(Session):
    publish: Publish

    def send(self, stream: object, msg_or_type: Any, content: Any = None, *_: Any, **__: Any) -> None:
        if isinstance(msg_or_type, str):
            self.publish(msg_or_type, content or {})
        else:
            self.publish(msg_or_type["header"]["msg_type"], msg_or_type["content"])


class Shell(ZMQInteractiveShell):
    def init_environment(self) -> None:
        os.environ.update(PAGER="cat", GIT_PAGER="cat")
        os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")

    def init_display_formatter(self) -> None:
        self.display_formatter = Formatter(parent=self)
        self.configurables.append(self.display_formatter)

    @contextlib.contextmanager
    def _tee(self, channel: str) -> Iterator[None]:
        """IPython would keep all that is ever printed."""
        yield

    def system(self, cmd: str) -> None:
        """For `!`. IPython's own gathers all output, through a terminal that a snapshot cannot keep."""
        is_captured = not isinstance(sys.stdout, PromptStream)
        done = subprocess.run(
            ["/bin/bash", "-c", self.var_expand(cmd, depth=1)],
            stdout=subprocess.PIPE if is_captured else None,
            stderr=subprocess.STDOUT,
        )
        if is_captured:
            sys.stdout.write(done.stdout.decode(errors="replace"))
        self.user_ns["_exit_code"] = done.returncode


class Kernel(IPythonKernel):
    @contextlib.contextmanager
    def _cancel_on_sigint(self, future: asyncio.Future[Any]) -> Iterator[None]:
        """For cells with `await`. ipykernel's own cannot stop one that is busy and not waiting."""

        def interrupt(*_: object) -> None:
            running = asyncio.current_task()
            if running is not future:
                future.get_loop().call_soon_threadsafe(future.cancel)
            if running:
                raise KeyboardInterrupt

        previous = signal.signal(signal.SIGINT, interrupt)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, previous)


def make_kernel(publish: Publish) -> Kernel:
    sys.stdout, sys.stderr = PromptStream(1), PromptStream(2)
    sys.meta_path.insert(0, PillowFinder())

    config = Config()
    # It would need a thread, and a database that a snapshot holds open. `In` and `Out` work without.
    config.HistoryManager.enabled = False
    config.InteractiveShell.colors = "nocolor"
    config.InteractiveShell.display_page = True
    config.PlainTextFormatter.max_seq_length = 0

    session = DirectSession(key=b"")
    session.publish = publish
    log = logging.Logger("ipykernel", logging.ERROR)
    kernel: Kernel = Kernel.instance(config=config, session=session, shell_class=Shell, log=log)
    sys.displayhook = kernel.shell.displayhook
    return kernel
