"""What the host can see of a server and its sandboxes."""

import contextlib
import os
import re
import signal
import subprocess
from pathlib import Path

from harness import wait_for

CHILDREN = ("hutch-api", "hutch-worker", "hutch-keeper")
VICTIMS = ["supervisor", *CHILDREN]
POOL_FOLDERS = ("sandboxes", "snapshots", "images", "volumes", "shares")


def parse_status(text):
    return {name: value.strip() for name, _, value in (line.partition(":") for line in text.splitlines())}


def status(pid):
    return parse_status(Path(f"/proc/{pid}/status").read_text())


def live_processes():
    found = {}
    for name in filter(str.isdigit, os.listdir("/proc")):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if (fields := status(name))["State"][0] not in "ZX":
                found[int(name)] = fields
    return found


def crew(server, names=(*CHILDREN, "hutch-door")):
    """The names of the supervisor's own processes, by pid. The default ones hold the state folder's lock."""
    parent = str(server.process.pid)
    return {
        pid: fields["Name"]
        for pid, fields in live_processes().items()
        if fields["PPid"] == parent and fields["Name"] in names
    }


def children(server):
    """The pid of one process of each kind, by name."""
    return {name: pid for pid, name in crew(server, CHILDREN).items()}


def holds_in_memory(pid, texts):
    """Whether one of the texts is in memory that the process can write to."""

    def is_stopped():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            return all(status(thread)["State"][0] == "T" for thread in os.listdir(f"/proc/{pid}/task"))

    def regions(memory):
        for start, end in re.findall(r"^(\w+)-(\w+) rw", Path(f"/proc/{pid}/maps").read_text(), re.M):
            # Only a sanitizer's shadow is larger.
            if (size := int(end, 16) - int(start, 16)) < 128 << 20:
                yield os.pread(memory.fileno(), size, int(start, 16))

    # One that runs may unmap a region after it was listed.
    os.kill(pid, signal.SIGSTOP)
    try:
        wait_for(is_stopped, f"process {pid} to stop")
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            return any(text.encode() in region for region in regions(memory) for text in texts)
    finally:
        os.kill(pid, signal.SIGCONT)


def wait_until_ended(pids):
    wait_for(lambda: not set(pids) & set(live_processes()), "the old processes to end")


def crash(server, victim):
    """Kills one process, and returns once the server is back."""
    if victim == "supervisor":
        orphans = crew(server)
        server.stop(signal.SIGKILL)
        wait_until_ended(orphans)
        server.start()
    else:
        before = children(server)
        os.kill(before[victim], signal.SIGKILL)
        wait_until_ended(before.values())
        server.wait_until_ready()


def pids_where(test):
    """Takes a function of a process's folder in /proc."""
    found = []
    for pid in live_processes():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            if test(Path(f"/proc/{pid}")):
                found.append(pid)
    return found


def sandbox_pids(sandbox_id):
    return pids_where(lambda process: f"/{sandbox_id}" in (process / "cgroup").read_text())


def agent_pid(sandbox_id):
    """Or in a jail, that of its monitor."""
    live = live_processes()
    depth = len(status("self")["NSpid"].split()) + 1
    (pid,) = (
        pid
        for pid in sandbox_pids(sandbox_id)
        if pid in live and live[pid]["NSpid"].split()[depth - 1 :] == ["1"]
    )
    return pid


def is_frozen(body):
    files = [cgroup / name for cgroup in sandbox_cgroups(body) for name in ("freezer.state", "cgroup.events")]
    for file in files:
        # Each version has one of them, and a cgroup may be removed meanwhile.
        with contextlib.suppress(OSError):
            if re.search("FROZEN|frozen 1", file.read_text()):
                return True
    return False


def _own_cgroups():
    root = Path("/sys/fs/cgroup")
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        for hierarchy in [controllers] if controllers else ["", "unified"]:
            yield root / hierarchy / path.lstrip("/")


def sandbox_cgroups(sandbox_id):
    # On cgroup v2 the server may have moved this process into a leaf, beside its own.
    places = {place for own in _own_cgroups() for place in (own, own.parent)}
    return sorted(found for place in places for found in place.glob(f"hutch-*/{sandbox_id}"))


def pool(server):
    return Path(f"/proc/{server.pid}/root{server.state_dir}/pool")


def layers(server):
    return sorted(os.listdir(pool(server) / "sandboxes"))


def pool_entries(server):
    return sorted(
        f"{folder}/{entry.name}" for folder in POOL_FOLDERS for entry in (pool(server) / folder).glob("*")
    )


def traces(server, sandbox_id):
    """All that is left of a sandbox."""
    kept_layers = [name for name in layers(server) if name == sandbox_id]
    return [*sandbox_pids(sandbox_id), *sandbox_cgroups(sandbox_id), *kept_layers]


def loop_devices(state_dir):
    found = []
    for entry in Path("/sys/block").glob("loop*/loop/backing_file"):
        with contextlib.suppress(OSError):
            if entry.read_text().startswith(f"{state_dir}/"):
                found.append(entry.parts[3])
    return found


def open_files(pid):
    found = []
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            found.append(os.readlink(link))
    return found


def descriptors(server):
    """How many each of the server's processes holds."""
    pids = {"supervisor": server.pid, **children(server)}
    return {name: len(open_files(pid)) for name, pid in pids.items()}


def api_peak_memory(server):
    return int(status(children(server)["hutch-api"])["VmHWM"].split()[0]) * 1024


@contextlib.contextmanager
def own_disk(folder, aside):
    """Moves the folder onto a filesystem of its own, and gives a function that sets its size."""
    folder.rename(aside)
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256m", "test", folder], check=True)
    try:
        subprocess.run(["cp", "-aT", aside, folder], check=True)
        yield lambda size: subprocess.run(["mount", "-o", f"remount,size={size}", folder], check=True)
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def used_bytes(folder):
    usage = os.statvfs(folder)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize
