"""Drives any installed Jupyter kernel, such as R's or Java's, over its ZeroMQ sockets."""

import json
import os
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

import zmq
from jupyter_client.connect import write_connection_file
from jupyter_client.session import Session

from .. import lines
from .link import Cell, Link
from .messages import Translator

STALL_SECONDS = 0.05
GREET_AGAIN_MS = 500


def _r_assignment(name: str, value: str | None) -> str:
    key, text = (json.dumps(part, ensure_ascii=False) for part in (name, value))
    return f"Sys.unsetenv({key})" if value is None else f"do.call(Sys.setenv, setNames(list({text}), {key}))"


def _java_assignment(name: str, value: str | None) -> str:
    """A JVM cannot change its environment, so E2B's clients read properties."""
    key, text = json.dumps(name), json.dumps(value)
    return f"System.clearProperty({key});" if value is None else f"System.setProperty({key}, {text});"


ASSIGNMENTS: dict[str, Callable[[str, str | None], str]] = {"r": _r_assignment, "java": _java_assignment}


class Bridge:
    def __init__(self, spec_path: str, requests: int, replies: int, cwd: str) -> None:
        with open(spec_path, encoding="utf-8-sig") as file:
            spec = json.load(file)
        self._language = spec["language"].lower()
        self._interrupts_by_message = spec.get("interrupt_mode") == "message"
        self._link = Link(requests, replies, self._write)
        self._env = dict(os.environ)
        self._count = 0

        # Signals arrive as bytes, so that they can be awaited along with the sockets.
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup)
        for number in (signal.SIGINT, signal.SIGCHLD):
            signal.signal(number, lambda *_: None)

        self._folder = tempfile.mkdtemp(prefix="kernel-")
        key = os.urandom(16).hex().encode()
        path, ports = write_connection_file(f"{self._folder}/connection.json", ip="127.0.0.1", key=key)
        argv = [
            word.replace("{connection_file}", path).replace("{resource_dir}", os.path.dirname(spec_path))
            for word in spec["argv"]
        ]
        # It stays in our process group, which the server interrupts and kills. A kernel that wants a
        # message for an interrupt would die of the signal.
        self._process = subprocess.Popen(
            ["env", "--ignore-signal=INT", *argv] if self._interrupts_by_message else argv,
            cwd=cwd,
            env=self._env | spec.get("env", {}),
        )
        self._session = Session(key=key)
        self._shell = self._connect(zmq.DEALER, ports["shell_port"])
        self._control = self._connect(zmq.DEALER, ports["control_port"])
        self._iopub = self._connect(zmq.SUB, ports["iopub_port"])
        self._iopub.subscribe(b"")

    def serve(self) -> NoReturn:
        self._greet()
        shutil.rmtree(self._folder)
        if self._language == "java":
            self._assign(self._env)
        self._link.send(lines.END)
        while True:
            if self._link.requests.fileno() not in self._wait(for_requests=True):
                self._receive(self._iopub)
            elif cell := self._link.receive():
                self._run(cell)
                self._link.send(lines.END)
            else:
                os.killpg(0, signal.SIGKILL)

    def _connect(self, kind: int, port: int) -> Any:
        socket = zmq.Context.instance().socket(kind)
        # With a limit here, the kernel would drop what we have not read.
        socket.rcvhwm = 0
        socket.connect(f"tcp://127.0.0.1:{port}")
        return socket

    def _write(self, fd: int, data: bytes) -> None:
        """A kernel never waits for its reader, so it is stopped while the client is behind."""
        for start in range(0, len(data), select.PIPE_BUF):
            if not select.select((), (fd,), (), STALL_SECONDS)[1]:
                self._process.send_signal(signal.SIGSTOP)
                select.select((), (fd,), ())
                self._process.send_signal(signal.SIGCONT)
            os.write(fd, data[start : start + select.PIPE_BUF])

    def _wait(self, for_requests: bool = False, timeout_ms: int | None = None) -> dict[Any, int]:
        poller = zmq.Poller()
        for source in (
            self._iopub,
            self._signals,
            self._link.requests.fileno() if for_requests else self._shell,
        ):
            poller.register(source, zmq.POLLIN)
        ready = dict(poller.poll(timeout_ms))
        if self._signals in ready:
            if signal.SIGINT in os.read(self._signals, 4096) and self._interrupts_by_message:
                self._session.send(self._control, "interrupt_request", {})
            if (status := self._process.poll()) is not None:
                self._end_like_kernel(status)
        return ready

    def _end_like_kernel(self, status: int) -> NoReturn:
        shutil.rmtree(self._folder, ignore_errors=True)
        if status < 0:
            if status != -signal.SIGKILL:
                signal.signal(-status, signal.SIG_DFL)
            os.kill(os.getpid(), -status)
        os._exit(status)

    def _receive(self, socket: Any) -> Any:
        return self._session.recv(socket, zmq.NOBLOCK)[1]

    def _greet(self) -> None:
        """What a kernel publishes before our subscription reaches it is lost, so ask until it is heard."""
        self._session.send(self._shell, "kernel_info_request", {})
        while self._shell not in self._wait():
            self._receive(self._iopub)
        while self._iopub not in self._wait(timeout_ms=GREET_AGAIN_MS):
            if not self._receive(self._shell):
                self._session.send(self._shell, "kernel_info_request", {})

    def _execute(self, code: str, silent: bool) -> Iterator[tuple[str, Mapping[str, Any]]]:
        """Yields the cell's messages, and its reply last."""
        options = {"store_history": not silent, "user_expressions": {}, "allow_stdin": False}
        content = {"code": code, "silent": silent, "stop_on_error": False, **options}
        request_id = self._session.send(self._shell, "execute_request", content)["header"]["msg_id"]
        reply, is_idle = None, False
        while reply is None or not is_idle:
            ready = self._wait()
            for socket in (self._iopub, self._shell):
                message = self._receive(socket) if socket in ready else None
                if not message or message["parent_header"].get("msg_id") != request_id:
                    continue
                if socket is self._shell:
                    reply = message["content"]
                elif message["msg_type"] == "status":
                    is_idle = message["content"]["execution_state"] == "idle"
                else:
                    yield message["msg_type"], message["content"]
        yield "execute_reply", reply

    def _assign(self, variables: Mapping[str, str | None]) -> None:
        if variables and self._language in ASSIGNMENTS:
            code = "\n".join(ASSIGNMENTS[self._language](*variable) for variable in variables.items())
            for _ in self._execute(code, silent=True):
                pass

    def _run(self, cell: Cell) -> None:
        for name, value in cell.sandbox_env.items():
            if value is None:
                self._env.pop(name, None)
            else:
                self._env[name] = value
        self._assign({**cell.sandbox_env, **cell.env})
        self._count += 1
        self._link.send(lines.begin(self._count))
        if cell.env and self._language not in ASSIGNMENTS:
            self._link.send(lines.error("NotSupported", f"cannot set a cell's variables in {self._language}"))
            return
        translator = Translator()
        for kind, content in self._execute(cell.code, silent=False):
            if line := translator.line(kind, content):
                self._link.send(line)
        self._assign({name: self._env.get(name) for name in cell.env})


Bridge(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]).serve()
