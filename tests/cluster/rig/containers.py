"""Nodes and gateways that run from the image, under runc, as a container runtime would set them up."""

import json
import os
import re
import signal
import stat
import subprocess
from pathlib import Path

from .members import Gateway, Node, as_arguments
from .processes import Daemon, run

KERNEL_MOUNTS = [
    ("/proc", "proc", "nosuid noexec nodev"),
    ("/dev", "tmpfs", "nosuid mode=755 size=65536k"),
    ("/dev/pts", "devpts", "nosuid noexec newinstance ptmxmode=0666 mode=0620 gid=5"),
    ("/dev/shm", "tmpfs", "nosuid noexec nodev mode=1777 size=65536k"),
    ("/sys", "sysfs", "nosuid noexec nodev ro"),
    ("/sys/fs/cgroup", "cgroup", "nosuid noexec nodev ro"),
]


class Image:
    def __init__(self, layout, folder):
        """Unpacks it into the folder."""
        (tag,) = run("umoci", "list", "--layout", layout).split()
        subprocess.run(["umoci", "raw", "unpack", "--image", f"{layout}:{tag}", folder], check=True)
        self.root = folder
        self.config = json.loads(run("skopeo", "inspect", "--config", f"oci:{layout}:{tag}"))["config"]


def all_capabilities():
    (names,) = re.findall("^Capability bounding set: (.*)", run("setpriv", "--dump"), re.MULTILINE)
    return [f"CAP_{name.upper()}" for name in names.split(",")]


def host_devices():
    """Of those that a privileged container is given, the ones that hutch has a use for."""
    for path in [*Path("/dev").glob("loop*"), *Path("/dev").glob("kvm")]:
        found = path.stat()
        numbers = {"major": os.major(found.st_rdev), "minor": os.minor(found.st_rdev)}
        yield {"path": str(path), "type": "b" if stat.S_ISBLK(found.st_mode) else "c", **numbers}


class Container:
    """One of a pod's, on an overlay of the image."""

    def __init__(self, image, pod, container, arguments, network=None):
        self.name = f"hutch-{pod.uid}-{container['name']}"
        self.bundle = pod.folder / self.name
        for name in ("root", "upper", "work"):
            (self.bundle / name).mkdir(parents=True)
        layers = f"lowerdir={image.root},upperdir={self.bundle}/upper,workdir={self.bundle}/work"
        run("mount", "-t", "overlay", "-o", f"volatile,{layers}", "overlay", self.bundle / "root")

        security = pod.spec["securityContext"] | container["securityContext"]
        privileged = security.get("privileged", False)
        mounts = [
            {"destination": place, "type": kind, "source": kind, "options": options.split()}
            for place, kind, options in KERNEL_MOUNTS
        ]
        for mount in mounts if privileged else []:
            mount["options"] = [option for option in mount["options"] if option != "ro"]
        for mount in container["volumeMounts"]:
            place, options = mount["mountPath"], ["rbind", "ro" if mount.get("readOnly") else "rw"]
            mounts.append({"destination": place, "source": str(pod.mounts[place]), "options": options})
        variables = pod.environment() | dict(entry.split("=", 1) for entry in image.config["Env"])
        spec = {
            "ociVersion": "1.0.2",
            "root": {"path": "root", "readonly": security.get("readOnlyRootFilesystem", False)},
            "mounts": mounts,
            "process": {
                "args": [*container.get("command", image.config["Entrypoint"]), *arguments],
                "env": [f"{name}={value}" for name, value in variables.items()],
                "cwd": "/",
                "user": {"uid": security["runAsUser"], "gid": security.get("runAsGroup", 0)},
                "capabilities": dict.fromkeys(
                    ["bounding", "effective", "permitted"], all_capabilities() if privileged else []
                ),
                "noNewPrivileges": not security.get("allowPrivilegeEscalation", True),
            },
            "linux": {
                "cgroupsPath": self.name,  # Relative, so beneath our own.
                "devices": list(host_devices()) if privileged else [],
                "resources": {"devices": [{"allow": privileged, "access": "rwm"}]},
                "namespaces": [
                    *({"type": kind} for kind in ("pid", "mount", "ipc", "uts")),
                    *([{"type": "network", "path": network}] if network else []),
                ],
            },
        }
        (self.bundle / "config.json").write_text(json.dumps(spec))
        self.runc = ["runc", "--root", self.bundle / "runc"]
        self.command = [*self.runc, "run", "--bundle", self.bundle, self.name]

    @property
    def pid(self):
        return json.loads(run(*self.runc, "state", self.name))["pid"]

    def execute(self, *command):
        """As `kubectl exec` does."""
        return run(*self.runc, "exec", self.name, *command)

    def remove(self):
        run(*self.runc, "delete", "--force", self.name)
        run("umount", self.bundle / "root")


class FromImage:
    container = None

    @property
    def pid(self):
        return self.container.pid

    def close(self):
        self._remove_container()
        super().close()

    def _run(self, network=None):
        self._remove_container()
        for first in self.pod.spec.get("initContainers", []):
            container = Container(self.fleet.image, self.pod, first, [], network)
            try:
                run(*container.command)
            finally:
                container.remove()
        arguments = self._adapt([*self.pod.arguments(), *as_arguments(self.settings)])
        self.container = Container(self.fleet.image, self.pod, self.pod.container, arguments, network)
        self.daemon = Daemon(self.container.command, self.log_path, fatal=signal.SIGTERM)

    def _remove_container(self):
        if self.container:
            self.container.remove()
        self.container = None


class ImageNode(FromImage, Node):
    def _fill_state_folder(self):
        self.state_dir.mkdir()

    def _run(self):
        super()._run(self.machine.namespace)


class ImageGateway(FromImage, Gateway):
    pass
