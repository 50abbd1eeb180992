"""Starts and stops real servers."""

import contextlib
import itertools
import os
import re
import shlex
import shutil
import signal
import subprocess
import time
from pathlib import Path

import httpx
from e2b import Sandbox

HUTCH = os.environ.get("HUTCH_BIN", "")
BASE = os.environ.get("HUTCH_BASE", "")
# A state folder into which `doctor --fix` has fetched the tiers, and the tier that sandboxes get in this run.
FETCHED = os.environ.get("HUTCH_FETCHED", "")
TIER = os.environ.get("HUTCH_TIER", "container")
TIER_IN_FORCE = "microvm-emulated" if TIER == "microvm" else TIER
TIER_SETTINGS = {
    "isolation.default": TIER,
    "microvm.emulate": TIER == "microvm",
    "pool.gvisor": 0,
    "pool.microvm": 0,
    # Or each kill would start another emulated machine.
    **({"audit.changes": 0} if TIER == "microvm" else {}),
    # A second emulated processor doubles the cost of all that a guest does. One test has two.
    **({"sandbox.cpus": 1} if TIER == "microvm" else {}),
}
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# Its memory is then mostly the sanitizer's. So tests marked `memory` run on the ordinary build too.
IS_SANITIZED = os.path.isfile(HUTCH) and b"__asan_init" in Path(HUTCH).read_bytes()
SANITIZER_REPORT = re.compile(r"==(ERROR|FATAL): |Sanitizer:? CHECK failed|\.[ch]:\d+:\d+: runtime error: ")

# The run has a network namespace to itself, so every port is free.
_ports = itertools.count(3000)
# Left to itself, each client would read all the public roots anew.
_TRUST = httpx.create_ssl_context()


def caps(memory, cpu_seconds):
    """A wrapper that ends a process which passes either."""
    return ["prlimit", f"--cpu={cpu_seconds}", *([] if IS_SANITIZED else [f"--data={memory}"])]


def assert_memory_below(used, most):
    assert IS_SANITIZED or used < most, (used, most)


def next_port():
    return next(_ports)


def wait_for(condition, what, timeout=30):
    """Returns the first true value of condition(). The timeout only turns a hang into a failure."""
    deadline = time.monotonic() + timeout
    pause = 0.01
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
        pause = min(pause * 1.5, 0.2)
    return value


def hutch(*arguments, **options):
    """Runs the program to its end."""
    options = {"capture_output": True, "text": True, "timeout": 60, **options}
    return subprocess.run([HUTCH, *map(str, arguments)], **options)


def plain_client(url, headers=None):
    return httpx.Client(base_url=url, headers=headers, timeout=60, verify=_TRUST)


def parse_exports(text):
    return dict(shlex.split(line)[1].split("=", 1) for line in text.splitlines())


def state_folder(*arguments):
    """Runs the script of that name, and returns what it printed."""
    script = Path(__file__).parent.parent / "state-folder"
    return subprocess.check_output([script, *arguments], text=True).strip()


def copy_state(source, target):
    state_folder("copy", source, target)


def add_tiers(state_dir):
    """Those that this run needs. A server looks for them at its start."""
    if TIER != "container":
        shutil.copytree(Path(FETCHED) / "tiers", state_dir / "tiers", dirs_exist_ok=True)


class Server:
    """One state folder, and the `hutch serve` that may be running from it."""

    def __init__(
        self,
        state_dir,
        settings=None,
        *,
        host="127.0.0.1",
        arguments=(),
        ephemeral=True,
        environment=None,
        wrapper=(),
    ):
        self.state_dir = Path(state_dir)
        self.settings = {
            "storage.headroom": "512M",
            **(TIER_SETTINGS if TIER != "container" else {}),
            **(settings or {}),
        }
        self.host = host
        self.port = next_port()
        self.arguments = list(arguments)
        self.ephemeral = ephemeral
        self.environment = environment
        self.wrapper = list(wrapper)
        self.log_path = self.state_dir.with_suffix(".log")
        self.process = None
        self.env = {}
        self.http = None
        self.api = None
        self._may_hold_sandboxes = False

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def pid(self):
        return int((self.state_dir / "server.pid").read_text())

    @property
    def options(self):
        """Keyword arguments that point an SDK call at this server."""
        return {
            "api_url": self.url,
            "sandbox_url": self.url,
            "domain": self.env["E2B_DOMAIN"],
            "api_key": self.env["E2B_API_KEY"],
        }

    def command(self):
        command = [HUTCH, "serve", "--listen", f"{self.host}:{self.port}", "--state-dir", self.state_dir]
        for name, value in self.settings.items():
            command += ["--set", f"{name}={value}"]
        return [*command, *self.arguments, *(["--ephemeral"] if self.ephemeral else [])]

    def launch(self):
        """Starts the server without waiting for it."""
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*self.wrapper, *self.command()],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def start(self):
        self.launch()
        self.wait_until_ready()
        self._may_hold_sandboxes = True
        printed = hutch("env", "--state-dir", self.state_dir)
        assert printed.returncode == 0, printed.stderr
        self.env = parse_exports(printed.stdout)
        self._close_clients()
        self.http = plain_client(self.url)
        self.api = plain_client(self.url, {"X-API-Key": self.env["E2B_API_KEY"]})
        return self

    def is_healthy(self):
        try:
            return httpx.get(f"{self.url}/health", verify=_TRUST).is_success
        except httpx.TransportError:
            return False

    def wait_until_ready(self):
        def ready():
            assert self.process.poll() is None, f"the server exited:\n{self.log}"
            return self.is_healthy()

        wait_for(ready, "the server to be ready", timeout=110)

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        self.process.send_signal(how)
        try:
            status = self.process.wait(60)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()
            raise
        if self.ephemeral and status == 0:
            self._may_hold_sandboxes = False
        return status

    def end(self):
        """Leaves nothing running, whatever state a test left the server in."""
        if self.process and self.process.poll() is None:
            self.stop()
        if self._may_hold_sandboxes:
            self.ephemeral = True
            self.launch()
            try:
                self.wait_until_ready()
            finally:
                status = self.stop()
            assert status == 0, self.log
        self._close_clients()
        # The supervisor replaces a process that a sanitizer has ended, so a test may not have noticed.
        report = self.log_path.exists() and SANITIZER_REPORT.search(self.log)
        assert not report, report.string[report.start() :][:6000]

    def remove(self):
        self.end()
        state_folder("remove", self.state_dir)

    def create(self, **options):
        return Sandbox.create(**options, **self.options)

    def ca(self):
        return hutch("env", "--state-dir", self.state_dir, "--ca", check=True).stdout

    def _close_clients(self):
        for client in filter(None, (self.http, self.api)):
            client.close()


@contextlib.contextmanager
def removing(server):
    try:
        yield server
    finally:
        server.remove()


@contextlib.contextmanager
def running_copy(pristine_state, folder):
    with removing(Server(folder / "state")) as server:
        copy_state(pristine_state, server.state_dir)
        yield server.start()
