"""Servers and sandboxes, with only the standard library and the hutch program."""

import contextlib
import http.client
import itertools
import json
import os
import signal
import subprocess
import time
import unittest
from pathlib import Path

STATE = Path("/var/lib/hutch")
CGROUPS = Path("/sys/fs/cgroup")
LOG = Path("/run/hutch-test.log")
MIB = 1 << 20
# Emulation is slow and uneven. This only turns a hang into a failure.
PATIENCE = 480

_unit_numbers = itertools.count()


def wait_for(condition, what, pause=0.5):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value


def attempt(*command):
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE)


def output(*command):
    result = attempt(*command)
    assert result.returncode == 0, result
    return result.stdout.strip()


def request(method, path, body=None):
    """Returns the status and the parsed body."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", 3000, timeout=PATIENCE)) as connection:
        headers = {"X-API-Key": (STATE / "api-key").read_text().strip(), "Content-Type": "application/json"}
        connection.request(method, path, None if body is None else json.dumps(body), headers)
        response = connection.getresponse()
        return response.status, json.loads(response.read() or "null")


def call(method, path, body=None):
    status, answer = request(method, path, body)
    assert status < 300, (method, path, status, answer)
    return answer


def is_healthy():
    try:
        return request("GET", "/health")[0] < 300
    except (OSError, http.client.HTTPException):
        return False


def cgroup_of(pid):
    return CGROUPS / Path(f"/proc/{pid}/cgroup").read_text().strip().removeprefix("0::/")


def counters(path):
    return {name: int(value) for name, value in map(str.split, path.read_text().splitlines())}


def find_cgroups(prefix):
    # Unlike a glob, a walk bears with folders that vanish under it.
    return [
        Path(top, name) for top, names, _ in os.walk(CGROUPS) for name in names if name.startswith(prefix)
    ]


def hutch_scopes():
    units = output("systemctl", "list-units", "--all", "--type=scope", "--output=json")
    return [unit["unit"] for unit in json.loads(units) if unit["description"] == "hutch"]


def leftovers():
    return [*find_cgroups("hutch-"), *Path("/sys/block").glob("loop*/loop"), *hutch_scopes()]


class Server:
    """`hutch serve`, started by a subclass."""

    def log(self):
        return LOG.read_text()

    def wait_until_ready(self):
        def ready():
            assert self.is_running(), f"the server exited:\n{self.log()[-600:]}"
            return is_healthy()

        wait_for(ready, "the server to be ready")
        self.pid = int((STATE / "server.pid").read_text())


class InLoginShell(Server):
    """A session as logind makes it: a scope, usually without delegation, in which the shell stays."""

    def __init__(self, *arguments, delegated=False):
        unit = f"--unit=session-{next(_unit_numbers)}"
        scope = ["systemd-run", "--quiet", "--scope", "--collect", "--slice=user.slice", unit]
        command = [
            *scope,
            f"--property=Delegate={delegated}",
            "sh",
            "-c",
            # This machine has no mirrors, and looking for them is slow. A service still looks.
            'hutch serve --set egress.learn_mirrors=false "$@"; exit',
            "sh",
            *arguments,
        ]
        with LOG.open("ab") as log:
            self.shell = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self.wait_until_ready()

    def is_running(self):
        return self.shell.poll() is None

    def stop(self, how=signal.SIGTERM):
        """Returns the exit status."""
        if self.is_running():
            os.kill(self.pid, how)
        return self.shell.wait(PATIENCE)


class AsService(Server):
    def __init__(self, *arguments, **properties):
        self.unit = f"server-{next(_unit_numbers)}.service"
        settings = [f"--property={name}={value}" for name, value in properties.items()]
        settings.append(f"--property=StandardOutput=append:{LOG}")
        output("systemd-run", f"--unit={self.unit}", *settings, "hutch", "serve", *arguments)
        self.wait_until_ready()

    def show(self, name):
        return int(output("systemctl", "show", "--value", f"--property={name}", self.unit))

    def wait_until_ready(self):
        # Asked once, since running systemctl over and over would take the processor from the server.
        self.main_process = Path(f"/proc/{self.show('MainPID')}")
        super().wait_until_ready()

    def is_running(self):
        return self.main_process.exists()

    def is_active(self):
        return attempt("systemctl", "is-active", self.unit).returncode == 0

    def restart(self):
        output("systemctl", "restart", self.unit)
        self.wait_until_ready()

    def stop(self):
        """Returns the exit status. systemd forgets a unit that ended well, and then says 0."""
        if self.is_running():
            output("systemctl", "stop", self.unit)
        return self.show("ExecMainStatus")


class Sandbox:
    def __init__(self, sandbox_id):
        self.id = sandbox_id
        self.path = f"/sandboxes/{sandbox_id}"

    @classmethod
    def create(cls, template="base", volumes=None, **limits):
        """`volumes` maps paths to names."""
        metadata = {f"hutch.{name}": str(value) for name, value in limits.items()}
        order = {"templateID": template, "timeout": 3600, "metadata": metadata}
        if volumes:
            order["volumeMounts"] = [{"name": name, "path": path} for path, name in volumes.items()]
        return cls(call("POST", "/sandboxes", order)["sandboxID"])

    @property
    def cgroup(self):
        (found,) = find_cgroups(self.id)
        return found

    @property
    def state(self):
        return call("GET", self.path)["state"]

    @property
    def is_hibernated(self):
        return call("GET", self.path)["hibernated"]

    def attempt(self, script):
        return attempt("hutch", "exec", self.id, "--", "sh", "-c", script)

    def output(self, script):
        return output("hutch", "exec", self.id, "--", "sh", "-c", script)

    def detach(self, script):
        """Returns the pid, as the sandbox sees it."""
        return self.output(f"({script}) </dev/null >/dev/null 2>&1 & echo $!")

    def start_counter(self):
        """Leaves a process whose count is only in its memory."""
        self.output("mkfifo ask answer")
        self.detach("while read -r _ <ask; do echo $((n += 1)) >answer; done")

    def count(self):
        """Returns 1, then 2, and so on."""
        return int(self.output("echo >ask && cat answer"))

    def exceed_memory(self):
        """Asks for 200 MiB at once, and no more, so that a broken limit spares the machine."""
        return self.attempt("exec dd if=/dev/zero of=/dev/null bs=200M count=1")

    def pause(self, *, memory):
        call("POST", f"{self.path}/pause", {"memory": memory})

    def connect(self, **options):
        """Returns the status."""
        return request("POST", f"{self.path}/connect", {"timeout": 3600, **options})[0]

    def snapshot(self, **options):
        return call("POST", f"{self.path}/snapshots", options)["snapshotID"]

    def fork(self):
        (result,) = call("POST", f"{self.path}/fork", {"timeout": 3600})
        assert result.get("sandbox"), result
        return Sandbox(result["sandbox"]["sandboxID"])

    def kill(self):
        """Returns the status."""
        return request("DELETE", self.path)[0]


class Case(unittest.TestCase):
    def serve(self, server):
        self.addCleanup(server.stop)
        return server

    def assert_memory_is_limited(self, sandbox):
        result = sandbox.exceed_memory()
        self.assertEqual(result.returncode, 137, result)
        self.assertIn("out of memory", result.stderr)

    def assert_stop_leaves_nothing(self, server):
        self.assertTrue(leftovers())
        self.assertEqual(server.stop(), 0)
        # systemd and the loop driver let go a moment later.
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not leftovers(), "nothing to be left")
        self.assertEqual(leftovers(), [])
