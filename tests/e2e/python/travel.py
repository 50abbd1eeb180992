"""Shorthands for pauses, snapshots, forks and rollbacks."""

import host
from e2b import Sandbox
from harness import TIER, wait_for

from guest import PROGRAMS, output
from wire import routing

PYTHON = ["python", "-c"]
COUNTER = (PROGRAMS / "counter.py").read_text()
COUNTER_PORT = 8100
HIBERNATING = {"sandbox.hibernate_after": "0s"}

# CRIU cannot save this.
MESSAGE_QUEUE = """
import ctypes, os, time
assert ctypes.CDLL(None).mq_open(b"/queue", os.O_CREAT | os.O_RDWR, 0o600, None) >= 0
print("ready", flush=True)
time.sleep(600)
"""


def launch(sandbox, source, *arguments, **options):
    """Starts Python source, and returns its pid once it has printed something."""
    source = f"import sys; sys.argv[1:] = {list(arguments)}\n{source}"
    handle = sandbox.commands.run(source, shell=PYTHON, background=True, timeout=0, **options)
    stdout, stderr, _ = next(iter(handle))
    assert stdout, stderr
    handle.disconnect()
    return handle.pid


def count(server, sandbox, add=0, port=COUNTER_PORT):
    """The number that a counter holds, or None if there is no counter."""
    reply = server.http.get(f"/{add}", headers=routing(sandbox, port))
    if reply.status_code == 502 and "port is not open" in reply.text:
        return None
    assert reply.status_code == 200, reply.text
    return int(reply.text)


def prime(server, sandbox, number=1):
    """Puts a number into a new counter's memory, and into a file."""
    launch(sandbox, COUNTER, COUNTER_PORT)
    advance(server, sandbox, number)
    return sandbox


def advance(server, sandbox, add):
    sandbox.files.write("number", str(count(server, sandbox, add)))


def numbers(server, sandbox):
    """What is in the file, and what is in memory."""
    return int(sandbox.files.read("number")), count(server, sandbox)


def accepted(reply):
    assert reply.is_success, reply.text
    return reply.json() if reply.content else None


def post(server, sandbox, action, headers=None, **body):
    prefix = "/hutch/v1" if action in ("rollback", "undo") else ""
    return server.api.post(f"{prefix}/sandboxes/{sandbox.sandbox_id}/{action}", json=body, headers=headers)


def snapshot(server, sandbox, **body):
    return accepted(post(server, sandbox, "snapshots", **body))["snapshotID"]


def fork(server, sandbox, **body):
    entries = accepted(post(server, sandbox, "fork", **body))
    assert all("sandbox" in entry for entry in entries), entries
    return [Sandbox.connect(entry["sandbox"]["sandboxID"], **server.options) for entry in entries]


def roll_back(server, sandbox, snapshot_id, **body):
    accepted(post(server, sandbox, "rollback", snapshot=snapshot_id, **body))


def detail(server, sandbox):
    return accepted(server.api.get(f"/sandboxes/{sandbox.sandbox_id}"))


def log(server, sandbox):
    return "\n".join(
        entry["line"] for entry in accepted(server.api.get(f"/sandboxes/{sandbox.sandbox_id}/logs"))["logs"]
    )


def wait_until_hibernated(server, sandbox):
    wait_for(lambda: detail(server, sandbox).get("hibernated"), "the memory to move to disk")


def hibernate(server, sandbox):
    assert sandbox.pause() is True
    wait_until_hibernated(server, sandbox)


def sandbox_ids(server):
    return {entry["sandboxID"] for entry in accepted(server.api.get("/v2/sandboxes"))}


def snapshot_ids(server, **filters):
    return {entry["snapshotID"] for entry in accepted(server.api.get("/snapshots", params=filters))}


def host_pids(sandbox):
    """Unlike its cgroup's name, this holds after a rollback too. The agent comes first."""
    if TIER != "container":
        pids = host.sandbox_pids(sandbox.sandbox_id)
        assert pids, "a jail is found only by its first body's name"
        return pids
    namespace = output(sandbox, "exec readlink /proc/self/ns/pid")
    pids = host.pids_where(lambda process: str((process / "ns/pid").readlink()) == namespace)
    live = host.live_processes()
    return sorted(set(pids) & set(live), key=lambda pid: int(live[pid]["NSpid"].split()[-1]))


def cgroup_home(server):
    """The folders that hold the cgroups of the server's sandboxes."""
    with server.create() as probe:
        return [cgroup.parent for cgroup in host.sandbox_cgroups(probe.sandbox_id)]


def cgroups_in(home):
    return [
        entry for folder in home for entry in folder.iterdir() if entry.is_dir() and len(entry.name) >= 20
    ]


def delete_all(server):
    while page := sandbox_ids(server):
        for sandbox_id in page:
            Sandbox.kill(sandbox_id, **server.options)
    for snapshot_id in snapshot_ids(server):
        Sandbox.delete_snapshot(snapshot_id, **server.options)
    for volume in accepted(server.api.get("/volumes")):
        accepted(server.api.delete(f"/volumes/{volume['volumeID']}"))


def clear(server):
    """Deletes all that the server lists, and checks that nothing else is there."""
    delete_all(server)
    home = cgroup_home(server)
    try:
        wait_for(lambda: not host.pool_entries(server) and not cgroups_in(home), "all to be removed")
    except AssertionError:
        raise AssertionError(f"left behind: {host.pool_entries(server)} {cgroups_in(home)}") from None
