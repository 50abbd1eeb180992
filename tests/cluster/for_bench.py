"""For scripts/bench: runs `HUTCH_BENCH gateway` with these arguments, on one node and one gateway."""

import os
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "e2e/python"))

from harness import state_folder
from rig.control_plane import ControlPlane
from rig.fleet import Fleet

SETTINGS = {"sandbox.disk": "2G", "storage.headroom": "2G", "isolation.default": "container"}


def measure(fleet, options):
    (node,), gateway = fleet.nodes, fleet.add_gateway()
    # The client sits beside the node, so that no relay of the rig's is in either way.
    gateway.address = f"{node.machine.hub_ip}:{gateway.port}"
    gateway.start()
    authority = fleet.folder / "ca.crt"
    authority.write_text(fleet.credentials("node")["ca.crt"])
    command = ["nsenter", f"--net={node.machine.namespace}", os.environ["HUTCH_BENCH"], *options]
    command += [f"--state-dir={node.state_dir}", f"--fleet-ca={authority}"]
    command += [f"--gateway=http://{gateway.address}", f"--gateway-pid={gateway.pid}"]
    return subprocess.run([*command, "gateway"]).returncode


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    os.environ["HUTCH_SHARED"] = shared = tempfile.mkdtemp()
    try:
        with (
            ControlPlane(Path(shared, "control-plane")) as control_plane,
            Fleet(control_plane, nodes=1, gateways=0, settings=SETTINGS) as fleet,
        ):
            return measure(fleet, sys.argv[1:])
    finally:
        state_folder("end-run")


if __name__ == "__main__":
    sys.exit(main())
