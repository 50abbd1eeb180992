"""The server under test, on a small disk of its own."""

import contextlib
import ctypes
import http.client
import http.server
import os
import shutil
import signal
import socket
import socketserver
import struct
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

MIB = 1 << 20
DISK_SIZE = 4096 * MIB
PORT = 3000
CLONE_NEWNS, CLONE_NEWNET = 0x00020000, 0x40000000
# All that sandboxes may reach. It is in this process, and the run's network has only a loopback.
ORIGIN_NAME, ORIGIN_ADDRESS = "origin.test", "127.0.0.2"
SETTINGS = {
    "isolation.default": "container",
    "pool.gvisor": "0",
    "pool.microvm": "0",
    "sandbox.disk": "512M",
    "sandbox.memory": "256M",
    "sandbox.hibernate_after": "1s",
    "storage.headroom": "512M",
    "egress.allow_private": ORIGIN_ADDRESS,
    "egress.learn_mirrors": "false",
    "egress.resolver": ORIGIN_ADDRESS,
}


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdin=subprocess.DEVNULL)


def status_of(pid: int) -> dict[str, str]:
    """Empty once it is gone."""
    try:
        lines = Path(f"/proc/{pid}/status").read_text(errors="replace").splitlines()
    except (FileNotFoundError, ProcessLookupError):
        return {}
    return {name: value.strip() for name, _, value in (line.partition(":") for line in lines)}


class Server:
    def __init__(self, work: Path) -> None:
        self.program = os.environ["HUTCH_BIN"]
        self.disk = work / "disk"
        self.state = self.disk / "state"
        self.log = work / "server.log"
        self.key = ""
        self.process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self.process
        return self.process.pid

    @property
    def pool(self) -> Path:
        return Path(f"/proc/{self.pid}/root{self.state}/pool")

    def is_running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    def launch(self, *options: str) -> None:
        settings = {**SETTINGS, "template.base_from": os.environ["HUTCH_BASE"]}
        command = [self.program, "serve", "--listen", f"127.0.0.1:{PORT}", "--state-dir", str(self.state)]
        command += [f"--set={name}={value}" for name, value in settings.items()]
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [*command, *options], stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0
            )

    def is_healthy(self) -> bool:
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", PORT, timeout=30)) as connection:
            try:
                connection.request("GET", "/health")
                return connection.getresponse().status < 300
            except (OSError, http.client.HTTPException):
                return False

    def await_health(self) -> bool:
        """False if the server has exited first."""
        while self.is_running() and not self.is_healthy():
            time.sleep(0.1)
        return self.is_running()

    def start(self, *options: str) -> None:
        self.launch(*options)
        if not self.await_health():
            raise RuntimeError(f"the server does not start: {self.last_words()}")
        self.key = (self.state / "api-key").read_text().strip()

    def stop(self, how: signal.Signals = signal.SIGTERM) -> None:
        if self.process:
            self.process.send_signal(how)
            self.process.wait()

    def last_words(self) -> str:
        return "".join(self.log.read_text(errors="replace").splitlines()[-1:])

    def crew(self) -> dict[int, str]:
        """The supervisor's own processes, with their names."""
        statuses = {int(name): status_of(int(name)) for name in os.listdir("/proc") if name.isdigit()}
        return {
            pid: status["Name"]
            for pid, status in statuses.items()
            if status.get("PPid") == str(self.pid) and status["Name"].startswith("hutch-")
        }

    def kill_member(self, pid: int) -> bool:
        """By a handle, so that a number which has passed to a stranger is never hit."""
        with contextlib.suppress(ProcessLookupError), open(os.pidfd_open(pid), "rb", buffering=0) as handle:
            if status_of(pid).get("PPid") == str(self.pid):
                signal.pidfd_send_signal(handle.fileno(), signal.SIGKILL)
                return True
        return False

    def cgroup_homes(self) -> list[Path]:
        folder = self.state.stat()
        name, root = f"hutch-{folder.st_dev:x}-{folder.st_ino:x}", Path("/sys/fs/cgroup")
        homes = set()
        for line in Path(f"/proc/{self.pid}/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            # On v2 the server has stepped into a leaf of its home.
            homes.add(root / controllers / path.partition(f"/{name}")[0].lstrip("/") / name)
        return sorted(filter(Path.is_dir, homes))

    def end(self) -> None:
        """Leaves no sandbox, whatever state the run has left it in."""
        if self.process:
            self.stop()
            self.start("--ephemeral")
            self.stop()


class Origin(http.server.BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        with contextlib.suppress(OSError):
            self.send_response(204)
            self.end_headers()

    def log_message(self, format: str, *arguments: object) -> None:
        pass


def isolate() -> None:
    """From here on no traffic can leave, and no mount outlives the run."""
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNS | CLONE_NEWNET) != 0:
        raise RuntimeError(f"cannot make namespaces: {os.strerror(ctypes.get_errno())}")
    run("mount", "--make-rprivate", "/")
    run("ip", "link", "set", "lo", "up")


class Resolver(socketserver.DatagramRequestHandler):
    """Every name is the origin's."""

    def handle(self) -> None:
        query = self.rfile.read()
        question = query[12 : query.index(0, 12) + 5]
        record = struct.pack(">HHHIH", 0xC00C, 1, 1, 60, 4) + socket.inet_aton(ORIGIN_ADDRESS)
        records = [record] if question.endswith(record[2:6]) else []
        self.wfile.write(query[:2] + struct.pack(">5H", 0x8180, 1, len(records), 0, 0))
        self.wfile.writelines([question, *records])


def serve_origin() -> None:
    for service in (
        socketserver.ThreadingTCPServer((ORIGIN_ADDRESS, 80), Origin),
        socketserver.UDPServer((ORIGIN_ADDRESS, 53), Resolver),
    ):
        threading.Thread(target=service.serve_forever, daemon=True).start()


@contextlib.contextmanager
def own_server(kept_log: Path | None) -> Iterator[Server]:
    isolate()
    with contextlib.ExitStack() as stack:
        # Not /tmp, which may be memory.
        work = Path(tempfile.mkdtemp(prefix="hutch-soak.", dir=os.environ.get("TMPDIR", "/var/tmp")))
        stack.callback(run, "rm", "-rf", "--one-file-system", work)
        server, image = Server(work), work / "disk.img"
        server.disk.mkdir()
        server.log.touch()
        if kept_log:
            stack.callback(shutil.copy, server.log, kept_log)
        with image.open("wb") as file:
            file.truncate(DISK_SIZE)
        run("mkfs.ext4", "-q", "-m", "0", "-E", "lazy_journal_init=1", image)
        run("mount", "-o", "loop,noinit_itable", image, server.disk)
        stack.callback(run, "umount", "--lazy", server.disk)
        serve_origin()
        stack.callback(server.end)
        server.start()
        yield server
