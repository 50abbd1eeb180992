"""A kernel's process, and the pipes to it."""

import asyncio
import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping

from .. import lines
from .languages import ROOT, Language
from .transcript import Transcript

READ_SIZE = 64 << 10
PIPE_SIZE_MAX = 1 << 20
LAST_WORDS_SIZE = 2000

_unreaped: "set[Kernel]" = set()


class KernelEnded(Exception):
    def __init__(self, message: str, name: str = "DeadKernelError") -> None:
        super().__init__(message)
        self.name = name


def reap() -> None:
    """For SIGCHLD. The end of a kernel's pipes says nothing, since its children may hold them."""
    for kernel in list(_unreaped):
        kernel.notice_exit()


def _describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited with status {status}"
    if status == -signal.SIGKILL:
        return "was killed by SIGKILL, as happens when the sandbox is out of memory (see hutch.memory_mb)"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


class Kernel:
    def __init__(self, language: Language, cwd: str, sandbox_env: Mapping[str, str]) -> None:
        # Why it has ended, once it has.
        self.ended: KernelEnded | None = None
        self._language = language
        self._loop = asyncio.get_running_loop()
        self._sandbox_env = dict(sandbox_env)
        self._idle: asyncio.Future[None] = self._loop.create_future()
        self._ready = self._begun = self._interrupt_wanted = self._reading = False
        self._transcript: Transcript | None = None
        self._unsent = memoryview(b"")
        self._partial_line = bytearray()
        self._last_words = b""
        self._spawn(cwd)
        _unreaped.add(self)
        self._follow_client()

    async def wait_until_ready(self) -> None:
        await self._idle
        if self.ended:
            raise self.ended

    def submit(
        self, code: str, env: Mapping[str, str], sandbox_env: Mapping[str, str], transcript: Transcript
    ) -> asyncio.Future[None]:
        """The future is done when the cell or the kernel has ended."""
        # Only changes are sent, so that what a cell has set stays.
        changes: dict[str, str | None] = dict.fromkeys(self._sandbox_env.keys() - sandbox_env.keys())
        changes.update(sandbox_env.items() - self._sandbox_env.items())
        self._sandbox_env = dict(sandbox_env)

        self._idle = self._loop.create_future()
        self._transcript = transcript
        transcript.connection.on_congestion_change = self._follow_client
        self._send(self._language.request(code, env, changes))
        return self._idle

    def interrupt(self) -> None:
        # A signal that came before the cell would be lost.
        self._interrupt_wanted = not self._begun
        if self._begun:
            self._send(self._language.interrupt_request)
            self._signal(signal.SIGINT)

    def end(self, reason: KernelEnded) -> None:
        """Kills the kernel and what it has started."""
        if self.ended:
            return
        self._signal(signal.SIGKILL)
        self._read_outputs()
        self.ended = reason
        self._become_idle()
        self._loop.remove_writer(self._requests)
        for fd in (self._requests, self._lines, *self._outputs):
            os.close(fd)

    def notice_exit(self) -> None:
        status = self._process.poll()
        if status is None:
            return
        _unreaped.remove(self)
        if self.ended:
            return
        self._read_lines()
        self._read_outputs()
        what = f"the {self._language.name} kernel {_describe_exit(status)}"
        if not self._ready:
            what = f"{what} as it started: {self._last_words.decode(errors='replace').strip()}"
        self.end(KernelEnded(what))

    def _spawn(self, cwd: str) -> None:
        with contextlib.ExitStack() as theirs, contextlib.ExitStack() as ours:

            def pipe(we_read: bool) -> tuple[int, int]:
                our_end, their_end = os.pipe()[:: 1 if we_read else -1]
                ours.callback(os.close, our_end)
                theirs.callback(os.close, their_end)
                os.set_blocking(our_end, False)
                return our_end, their_end

            self._requests, their_requests = pipe(we_read=False)
            self._lines, their_lines = pipe(we_read=True)
            stdout, their_stdout = pipe(we_read=True)
            stderr, their_stderr = pipe(we_read=True)
            self._outputs = {stdout: "stdout", stderr: "stderr"}
            self._process = subprocess.Popen(
                [*self._language.program, str(their_requests), str(their_lines), cwd],
                stdin=subprocess.DEVNULL,
                stdout=their_stdout,
                stderr=their_stderr,
                pass_fds=(their_requests, their_lines),
                cwd=ROOT,
                env={**os.environ, **self._sandbox_env, "PWD": cwd},
                start_new_session=True,
            )
            ours.pop_all()
        # When memory runs out, a kernel must go before this server, which has to report it.
        with contextlib.suppress(OSError), open(f"/proc/{self._process.pid}/oom_score_adj", "w") as score:
            score.write("1000")

    def _signal(self, number: int) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, number)

    def _send(self, data: bytes) -> None:
        self._unsent = memoryview(bytes(self._unsent) + data)
        self._write_requests()

    def _write_requests(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._requests, self._unsent) :]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self._unsent = memoryview(b"")
        if self._unsent:
            self._loop.add_writer(self._requests, self._write_requests)
        else:
            self._unsent = memoryview(b"")
            self._loop.remove_writer(self._requests)

    def _follow_client(self) -> None:
        """While the client is behind, nothing is read: so the pipes fill, and the cell waits."""
        wanted = not self.ended and not (self._transcript and self._transcript.connection.congested)
        if wanted == self._reading:
            return
        self._reading = wanted
        if wanted:
            self._loop.add_reader(self._lines, self._read_lines)
            for fd in self._outputs:
                self._loop.add_reader(fd, self._read_output, fd)
        else:
            for fd in (self._lines, *self._outputs):
                self._loop.remove_reader(fd)

    def _read(self, fd: int) -> bytes:
        """Takes all that the pipe holds now, but does not keep up with a writer for ever."""
        data = b""
        while len(data) < PIPE_SIZE_MAX:
            try:
                piece = os.read(fd, READ_SIZE)
            except BlockingIOError:
                break
            if not piece:
                self._loop.remove_reader(fd)
            data += piece
            if len(piece) < READ_SIZE:
                break
        return data

    def _read_output(self, fd: int) -> None:
        """What is written between cells has no reader, and is dropped."""
        data = self._read(fd)
        if data and self._transcript:
            self._transcript.add_output(self._outputs[fd], data)
        elif not self._ready:
            self._last_words = (self._last_words + data)[-LAST_WORDS_SIZE:]

    def _read_outputs(self) -> None:
        for fd in self._outputs:
            self._read_output(fd)

    def _read_lines(self) -> None:
        first, *later = self._read(self._lines).split(lines.MARK)
        self._continue_line(first)
        for start in later:
            self._partial_line = bytearray()
            self._continue_line(start)

    def _continue_line(self, piece: bytes) -> None:
        self._partial_line += piece
        if piece.endswith(b"\n"):
            line, self._partial_line = self._partial_line, bytearray()
            self._take_line(line)

    def _take_line(self, line: bytearray) -> None:
        if self._transcript and not self._begun and line.startswith(lines.BEGIN):
            self._begun = True
            self._transcript.add_line(line)
            if self._interrupt_wanted:
                self.interrupt()
        elif self._begun or not self._ready:
            # What the cell wrote before this line is in the other pipes by now.
            self._read_outputs()
            if line == lines.END:
                self._ready = True
                self._become_idle()
            elif self._transcript:
                self._transcript.add_line(line)

    def _become_idle(self) -> None:
        self._transcript = None
        self._begun = self._interrupt_wanted = False
        self._follow_client()
        if not self._idle.done():
            self._idle.set_result(None)
