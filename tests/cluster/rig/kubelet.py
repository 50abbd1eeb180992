"""A worker for the pod tier: a real kubelet, containerd and network plugins, none of them real root."""

import contextlib
import json
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from harness import HUTCH, wait_for
from registry import Layout, entry

from .control_plane import tool
from .processes import Daemon, run

HERE = Path(__file__).parent
NAME, FIRST_UID = "worker", 3000 << 16
LINK, HUB_IP, IP, PODS = "fleetpods", "10.77.250.1", "10.77.250.2", "10.79.0.0/24"
IMAGE, PAUSE_IMAGE = "localhost/hutch:test", "localhost/pause:test"
# The second handler is the first under another name, so that a RuntimeClass has something to choose.
CONTAINERD = """
version = 2
root = "{folder}/containerd"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{pause}"
disable_apparmor = true
disable_hugetlb_controller = true
restrict_oom_score_adj = true
cni = {{ bin_dir = "{folder}/bin", conf_dir = "{folder}/cni" }}
registry = {{ config_path = "{folder}/registries" }}
containerd.runtimes.runc.runtime_type = "io.containerd.runc.v2"
containerd.runtimes.other.runtime_type = "io.containerd.runc.v2"
"""
CNI = {
    "cniVersion": "0.4.0",
    "name": "pods",
    "plugins": [
        {"type": "ptp", "ipam": {"type": "host-local", "subnet": PODS, "routes": [{"dst": "0.0.0.0/0"}]}}
    ],
}


def program_entries(path, name):
    """For an image: the program and the libraries that it needs."""
    libraries = re.findall(r"(/\S+) \(0x", run("ldd", path))
    files = {f"usr/local/bin/{name}": path} | {library[1:]: library for library in libraries}
    return [entry(place, Path(source).read_bytes(), mode=0o755) for place, source in files.items()]


def remove_cgroups(name):
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        if (folder := Path(f"/sys/fs/cgroup/{controllers}{path}/{name}")).exists():
            run("find", folder, "-depth", "-type", "d", "-delete")


class Worker:
    """For a `with`. It also runs the scheduler and those controllers that a Sandbox needs."""

    def __init__(self, control_plane):
        self.control_plane, self.daemons = control_plane, {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="hutch-kubelet-"))
        self._path = f"{self.folder}/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        with contextlib.ExitStack() as self._stack:
            self._stack.callback(subprocess.run, ["rm", "-rf", "--one-file-system", self.folder], check=True)
            self._write_files()
            self._start_controllers()
            self._enter_namespaces()
            self._start_node()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def inside(self, *command):
        """A command that enters its cgroups and its namespaces first."""
        script = 'for cgroup in $0; do echo $$ >"$cgroup/cgroup.procs"; done; exec "$@"'
        enter = ["nsenter", f"--target={self._first}", "--all", "env", f"PATH={self._path}"]
        return ["sh", "-ec", script, self._cgroups, *enter, *command]

    def trust(self, registry_host):
        """That registry speaks plain HTTP."""
        (place := self.folder / "registries" / registry_host).mkdir(parents=True, exist_ok=True)
        (place / "hosts.toml").write_text(f'[host."http://{registry_host}"]\n')

    def tasks(self):
        """The containers that run."""
        return run(*self.inside("ctr", "--namespace=k8s.io", "tasks", "ls", "--quiet")).split()

    @contextlib.contextmanager
    def without_controller(self):
        """agent-sandbox's does nothing meanwhile."""
        os.kill(pid := self.daemons["controller"].pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(pid, signal.SIGCONT)

    def _start(self, name, *command, **options):
        environment = {"PATH": self._path, "HOME": str(self.folder)}
        self.daemons[name] = Daemon(command, self.folder / f"{name}.log", environment=environment, **options)
        self._stack.callback(self.daemons[name].end)
        return self.daemons[name]

    def _wait_for(self, condition, what):
        return wait_for(
            lambda: all(one.check() for one in self.daemons.values()) and condition(), what, timeout=120
        )

    def _write_files(self):
        plane, config = self.control_plane, json.loads(self.control_plane.kubeconfig.read_text())
        shutil.copy(plane.ca_path, self.folder / "ca.crt")
        server = f"https://{plane.address.ip}:{plane.port}"
        config["clusters"][0]["cluster"] = {
            "server": server,
            "certificate-authority": f"{self.folder}/ca.crt",
        }
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "featureGates": {"KubeletInUserNamespace": True},
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "failSwapOn": False,
            "makeIPTablesUtilChains": False,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": {"memory.available": "1Mi"},
            "resolvConf": "",
        }
        files = {
            "kubeconfig": json.dumps(config),
            "kubelet.json": json.dumps(kubelet),
            "cni/pods.conflist": json.dumps(CNI),
            "containerd.toml": CONTAINERD.format(folder=self.folder, pause=PAUSE_IMAGE),
        }
        (self.folder / "cni").mkdir()
        for name, text in files.items():
            (self.folder / name).write_text(text)
        # The namespace's root may not reach the originals.
        assert os.environ.get("HUTCH_WORKER_TOOLS"), "HUTCH_WORKER_TOOLS is not set: use scripts/test"
        shutil.copytree(os.environ["HUTCH_WORKER_TOOLS"], self.folder / "bin")
        shutil.copy(tool("kubelet"), self.folder / "bin")

        layout, path = Layout(self.folder / "images"), {"Env": ["PATH=/usr/local/bin"]}
        pause = program_entries(shutil.which("sleep"), "sleep")
        layout.tag(
            PAUSE_IMAGE, layout.image([pause], path | {"Entrypoint": ["sleep", "infinity"]}, compression=None)
        )
        layout.tag(IMAGE, layout.image([program_entries(HUTCH, "hutch")], path, compression=None))
        run("tar", "-cf", self.folder / "images.tar", "-C", self.folder / "images", ".")
        run("chown", "-R", f"{FIRST_UID}:{FIRST_UID}", self.folder)
        self.folder.chmod(0o711)
        (self.folder / "kubeconfig").chmod(0o600)

    def _start_controllers(self):
        kubectl = [
            tool("kubectl"),
            f"--kubeconfig={self.folder}/kubeconfig",
            f"--cache-dir={self.folder}/cache",
        ]
        run(*kubectl, "apply", "--server-side", "-f", self.folder / "bin/sandboxes.yaml")
        sandboxes = "/apis/agents.x-k8s.io/v1beta1/sandboxes"
        self._wait_for(lambda: self.control_plane.http.get(sandboxes).is_success, "the Sandbox resource")
        flags = [f"--kubeconfig={self.folder}/kubeconfig", "--leader-elect=false"]
        self._start("scheduler", tool("kube-scheduler"), *flags, "--secure-port=0")
        wanted = "--controllers=garbage-collector-controller,serviceaccount-controller"
        self._start("controller-manager", tool("kube-controller-manager"), *flags, "--secure-port=0", wanted)
        unseen = ["--metrics-bind-address=0", "--health-probe-bind-address=0"]
        self._start("controller", self.folder / "bin/agent-sandbox-controller", *flags, *unseen)

    def _enter_namespaces(self):
        mark, name = self.folder / "entered", f"hutch-kubelet-{secrets.token_hex(4)}"
        self._stack.callback(remove_cgroups, name)
        command = [HERE / "contain", name, HERE / "unprivileged", FIRST_UID]
        # The first process reaps what containerd's shims leave.
        command += ["bash", "-c", 'touch "$0"; sleep infinity & wait', mark]
        pid = self._start("namespaces", *command, fatal=signal.SIGTERM).pid
        self._wait_for(mark.exists, "the worker's namespaces")
        for _ in range(3):
            pid = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()[-1]
        lines = [line.split(":", 2) for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines()]
        self._first = pid
        self._cgroups = " ".join(f"/sys/fs/cgroup/{kind}{path}" for _, kind, path in lines if name in path)

        outside = [f"link add name {LINK} type veth peer name eth0 netns {pid}", f"link set {LINK} up"]
        outside += [f"address add {HUB_IP}/24 dev {LINK}", f"route add {PODS} via {IP}"]
        inside = ["link set lo up", "link set eth0 up", f"address add {IP}/24 dev eth0"]
        run("ip", "-batch", "-", input="\n".join(outside))
        self._stack.callback(run, "ip", "link", "del", LINK)
        run(*self.inside("ip", "-batch", "-"), input="\n".join([*inside, f"route add default via {HUB_IP}"]))
        # Of the tests' own network namespace.
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")

    def _start_node(self):
        self._start("containerd", *self.inside("containerd", f"--config={self.folder}/containerd.toml"))
        socket = Path(f"/proc/{self._first}/root/run/containerd/containerd.sock")
        self._wait_for(socket.exists, "containerd")
        run(*self.inside("ctr", "--namespace=k8s.io", "images", "import", self.folder / "images.tar"))

        flags = [f"--kubeconfig={self.folder}/kubeconfig", f"--hostname-override={NAME}"]
        kubelet = [
            f"--config={self.folder}/kubelet.json",
            f"--root-dir={self.folder}/pods",
            f"--node-ip={IP}",
        ]
        self._start("kubelet", *self.inside("kubelet", *flags, *kubelet))
        self._wait_for(self._is_ready, "the kubelet")
        only_policies = ["--run-firewall=true", "--run-router=false", "--run-service-proxy=false"]
        self._start("kube-router", *self.inside("kube-router", *flags, *only_policies))
        self._wait_for(lambda: "KUBE-ROUTER-FORWARD" in run(*self.inside("iptables-save")), "kube-router")

    def _is_ready(self):
        status = self.control_plane.http.get(f"/api/v1/nodes/{NAME}").json()["status"]
        return isinstance(status, dict) and any(
            (one["type"], one["status"]) == ("Ready", "True") for one in status["conditions"]
        )
