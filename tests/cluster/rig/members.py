"""Nodes and gateways. To a client each looks like harness.Server."""

import contextlib
import os
import shutil
import signal
import ssl
from pathlib import Path

import httpx
from e2b import Sandbox
from harness import HUTCH, add_tiers, copy_state, next_port, plain_client, state_folder, wait_for

from .network import Machine
from .pods import Pod
from .processes import Daemon, run

CONTAIN = Path(__file__).with_name("contain")
API_PORT = 3000
UID_RANGES = 1024
_ANY_CERTIFICATE = httpx.create_ssl_context(verify=False)


def as_arguments(settings):
    return [word for name, value in settings.items() for word in ("--set", f"{name}={value}")]


def children_of(pid):
    return list(map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()))


class Member:
    def __init__(self, fleet, name, port):
        self.fleet, self.name, self.port = fleet, name, port
        self.folder, self.log_path = fleet.folder / name, fleet.folder / f"{name}.log"
        self.folder.mkdir()
        self.url = f"http://127.0.0.1:{port}"
        self.settings = {}  # For this one alone, from its next start.
        self.pod = self.daemon = None
        self.http, self.api = plain_client(self.url), plain_client(self.url, {"X-API-Key": fleet.api_key})

    @property
    def log(self):
        return self.log_path.read_text(errors="replace")

    @property
    def is_running(self):
        return bool(self.daemon and self.daemon.is_running)

    @property
    def env(self):
        urls = {"E2B_API_URL": self.url, "E2B_SANDBOX_URL": self.url, "E2B_VOLUME_API_URL": self.url}
        return {**urls, "E2B_DOMAIN": self.fleet.domain, "E2B_API_KEY": self.fleet.api_key}

    @property
    def options(self):
        """Keyword arguments that point an SDK call at it."""
        return {
            "api_url": self.url,
            "sandbox_url": self.url,
            "domain": self.fleet.domain,
            "api_key": self.fleet.api_key,
        }

    def create(self, **options):
        return Sandbox.create(**options, **self.options)

    def start(self):
        self.launch()
        self.wait_until_ready()
        return self

    def restart(self):
        """As a rollout does it. The new pod runs HUTCH_BIN as it is now."""
        self.stop()
        return self.start()

    def stop(self):
        """As `kubectl delete pod` does it. Returns the exit status."""
        self.pod.begin_deletion()
        if self.is_running:
            os.kill(self.pid, signal.SIGTERM)
        status = self.daemon.process.wait(self.pod.spec["terminationGracePeriodSeconds"])
        self._delete_pod()
        return status

    def run_pre_stop_hook(self):
        """With the pod's variables and volumes, but beside the tests, where the fleet's public address is."""
        self.pod.begin_deletion()
        command = self.pod.on_host(self.pod.container["lifecycle"]["preStop"]["exec"]["command"])
        environment = self.pod.environment()
        environment["PATH"] = f"{self.folder}:{environment['PATH']}"
        run(*command, env=environment)

    def kill(self, noticed=True):
        """SIGKILL for all that is in the pod. Unless `noticed`, Kubernetes still calls it ready."""
        self.daemon.end()
        if noticed:
            self.report(ready=False)

    def report(self, ready):
        self.pod.report(self.ip, ready)

    def wait_until_ready(self):
        """With the chart's own probe."""
        probe = self.pod.container["readinessProbe"]["httpGet"]
        url = f"{probe['scheme'].lower()}://{self.address}{probe['path']}"

        def passes():
            with contextlib.suppress(httpx.TransportError):
                return httpx.get(url, verify=_ANY_CERTIFICATE).is_success

        wait_for(lambda: self.daemon.check() and passes(), f"{self.name} to be ready", timeout=120)
        self.report(ready=True)

    def close(self):
        if self.daemon:
            self.daemon.end()
        self.http.close()
        self.api.close()

    def _new_pod(self, workload, node_name, host_path=None):
        assert not self.is_running, f"{self.name} is running"
        self._delete_pod()
        self.pod = Pod(self.fleet.control_plane, self.fleet.workload(workload), node_name, self.folder)
        self.pod.mount_volumes(host_path)
        self.report(ready=False)

    def _command(self):
        # A copy, as in an image: the gateway's user may not reach the original, and a build may replace it.
        shutil.copy(HUTCH, self.folder / "hutch.new")
        program = (self.folder / "hutch.new").rename(self.folder / "hutch")
        return [program, *self._adapt([*self.pod.arguments_on_host(), *as_arguments(self.settings)])]

    def _adapt(self, arguments):
        return arguments

    def _delete_pod(self):
        if self.pod:
            self.pod.finish_deletion()
        self.pod = None


class Node(Member):
    """`url`, `api` and `create` lead to its loopback, past the gateways, and work while it is cut off."""

    def __init__(self, fleet, number):
        name = f"node-{number}"
        self.machine = Machine(fleet.folder / f"{name}.log")
        super().__init__(fleet, name, self.machine.forward(API_PORT))
        if fleet.shares_loopback:
            self.machine.share_loopback(API_PORT)
        self.state_dir, self.path = self.folder / "state", f"/api/v1/nodes/{name}"
        # Each has a table of ranges of its own, and all share one kernel.
        self.settings = {
            "isolation.first_uid": (8 + number) * UID_RANGES << 16,
            "isolation.uid_ranges": UID_RANGES,
        }
        self._fill_state_folder()

    @property
    def ip(self):
        return self.machine.ip

    @property
    def address(self):
        return f"{self.ip}:{API_PORT}"

    @property
    def pid(self):
        """The supervisor's, as the tests see it."""
        (launcher,) = children_of(self.daemon.pid)
        (first,) = children_of(launcher)
        return first

    def launch(self):
        """Starts a new pod, without waiting for it."""
        self.fleet.register(self.name)
        self.machine.renumber()
        self._new_pod("daemonsets/hutch-node", self.name, self.state_dir)
        self._run()

    def cut_off(self, noticed=True):
        """Its packets are lost, both ways, while it runs on."""
        self.machine.set_cut_off(True)
        if noticed:
            self.report(ready=False)

    def reconnect(self):
        self.machine.set_cut_off(False)
        self.report(ready=self.is_running)

    def cordon(self):
        self.fleet.control_plane.patch(self.path, {"spec": {"unschedulable": True}})

    def uncordon(self):
        self.fleet.control_plane.patch(self.path, {"spec": {"unschedulable": None}})

    def client_over_the_network(self, certificate="gateway"):
        """Shows the certificate of a gateway, of a node, or None."""
        trust = ssl.create_default_context(cadata=self.fleet.credentials("gateway")["ca.crt"])
        trust.check_hostname = False
        if certificate:
            pem, credentials = self.folder / "client.pem", self.fleet.credentials(certificate)
            pem.touch(0o600)
            pem.write_text(credentials["tls.crt"] + credentials["tls.key"])
            trust.load_cert_chain(pem)
        headers = {"X-API-Key": self.fleet.api_key}
        return httpx.Client(base_url=f"https://{self.address}", headers=headers, verify=trust, timeout=60)

    def close(self):
        super().close()
        self.machine.close()
        state_folder("remove", self.state_dir)

    def _fill_state_folder(self):
        copy_state(state_folder("pristine"), self.state_dir)
        add_tiers(self.state_dir)

    def _run(self):
        command = [
            "nsenter",
            f"--net={self.machine.namespace}",
            CONTAIN,
            f"hutch-{self.pod.uid}",
            *self._command(),
        ]
        self.daemon = Daemon(command, self.log_path, environment=self.pod.environment(), fatal=signal.SIGTERM)


class Gateway(Member):
    """It runs as the chart's user, in the tests' own network namespace."""

    ip = "127.0.0.1"

    def __init__(self, fleet, number, port=None):
        super().__init__(fleet, f"gateway-{number}", port or next_port())
        self.address = f"{self.ip}:{self.port}"

    @property
    def pid(self):
        return self.daemon.pid

    def launch(self):
        """Starts a new pod, without waiting for it."""
        self._new_pod("deployments/hutch-gateway", "elsewhere")
        self._run()

    def report(self, ready):
        self.pod.report(self.fleet.control_plane.address.ip, ready)

    def nodes(self):
        """What it knows of each, by name."""
        reply = self.api.get("/hutch/v1/nodes")
        return {row["id"]: row for row in reply.json()} if reply.is_success else {}

    def _adapt(self, arguments):
        arguments[arguments.index("--listen") + 1] = self.address
        return arguments

    def _run(self):
        user = self.pod.spec["securityContext"]
        privileges = [f"--reuid={user['runAsUser']}", f"--regid={user['runAsGroup']}"]
        privileges += [f"--groups={user['fsGroup']}", "--no-new-privs", "--bounding-set=-all"]
        environment = self.pod.environment()
        self.daemon = Daemon(self._command(), self.log_path, environment=environment, privileges=privileges)
