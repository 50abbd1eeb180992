"""A fleet to try things on. It needs root, and the variables that scripts/test sets.

by_hand.py FOLDER up [NODES [GATEWAYS [SETTING=VALUE]...]]   runs until SIGINT or SIGTERM
by_hand.py FOLDER run COMMAND...        in its network, with E2B_*, KUBECONFIG and URLs such as NODE_1 set
by_hand.py FOLDER PART ACTION           such as `node-2 cordon`, `gateway-1 restart` or `api stop`
"""

import json
import os
import shutil
import signal
import socket
import sys
import traceback
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "e2e/python"))


def publish(folder, fleet):
    members = fleet.gateways + fleet.nodes
    variables = {member.name.upper().replace("-", "_"): member.url for member in members}
    variables |= members[0].env if members else {}
    variables |= {"KUBECONFIG": str(fleet.control_plane.kubeconfig), "FLEET_NAMESPACE": fleet.namespace}
    (folder / "fleet").symlink_to(fleet.folder)
    (folder / "found.json").write_text(json.dumps({"pid": os.getpid(), "variables": variables}))


def obey(fleet, part, action):
    try:
        target = {"fleet": fleet, "api": fleet.control_plane}.get(part) or fleet.member(part)
        found = getattr(target, action)
        return f"{found() if callable(found) else found}\n"
    except Exception:
        return traceback.format_exc()


def up(folder, nodes=3, gateways=2, *settings):
    from harness import state_folder
    from rig.control_plane import ControlPlane
    from rig.fleet import Fleet

    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    folder.mkdir(0o700)
    (folder / "shared").mkdir()
    os.environ["HUTCH_SHARED"] = str(folder / "shared")
    settings = dict(setting.split("=", 1) for setting in settings)
    try:
        with (
            ControlPlane(folder / "control-plane") as control_plane,
            Fleet(control_plane, int(nodes), int(gateways), settings) as fleet,
            socket.create_server(str(folder / "orders"), family=socket.AF_UNIX) as orders,
        ):
            publish(folder, fleet)
            print(f"ready; logs and state folders are in {folder}/fleet", flush=True)
            while True:
                with orders.accept()[0] as caller:
                    caller.sendall(obey(fleet, *json.loads(caller.recv(1024))).encode())
    finally:
        state_folder("end-run")
        shutil.rmtree(folder)


def main(folder, verb, *rest):
    folder = Path(folder).absolute()
    if verb == "up":
        script = 'ip link set lo up && exec "$@"'
        again = [sys.executable, __file__, folder, "up-isolated", *rest]
        os.execvp("unshare", ["unshare", "--net", "--mount", "sh", "-c", script, "sh", *again])
    elif verb == "up-isolated":
        up(folder, *rest)
    elif verb == "run":
        found = json.loads((folder / "found.json").read_text())
        os.execvpe(
            "nsenter",
            ["nsenter", f"--target={found['pid']}", "--net", *rest],
            os.environ | found["variables"],
        )
    else:
        with socket.socket(socket.AF_UNIX) as orders:
            orders.connect(str(folder / "orders"))
            orders.sendall(json.dumps([verb, *rest]).encode())
            print(orders.makefile().read(), end="")


if __name__ == "__main__":
    if len(sys.argv) < 3 or (sys.argv[2] not in ("up", "up-isolated", "run") and len(sys.argv) != 4):
        sys.exit(__doc__)
    for name in [name for name in os.environ if name.startswith("E2B_") or name.lower().endswith("_proxy")]:
        del os.environ[name]
    main(*sys.argv[1:])
