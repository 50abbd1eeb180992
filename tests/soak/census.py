"""What a server holds, counted from outside."""

import os
import subprocess
from collections import Counter
from pathlib import Path

from server import MIB, Server, status_of

# How far each may end above its start. SQLite's caches, the heap's free lists and btrfs's trees stay grown.
SLACK = {"memory": 16 * MIB, "disk": 16 * MIB}
# The pool gives space back only when it has this much to spare.
POOL_FILE_SLACK = 512 * MIB
# A worker that has run CRIU keeps one mount there, until its next run replaces it.
CRIU_SCRATCH = "/tmp"
SHELVES = ["sandboxes", "snapshots", "images", "volumes", "records", "offers", "shares"]

# By a promise and a thing.
Census = Counter[tuple[str, str]]


def count_processes(server: Server, census: Census) -> None:
    for pid, name in {server.pid: "the supervisor", **server.crew()}.items():
        census["processes", name] += 1
        census["descriptors", name] += len(os.listdir(f"/proc/{pid}/fd"))
        places = [line.split()[4] for line in Path(f"/proc/{pid}/mountinfo").read_text().splitlines()]
        census["mounts", name] += len(places) - (CRIU_SCRATCH in places)
        census["memory", f"bytes of {name}"] += int(status_of(pid)["RssAnon"].split()[0]) * 1024


def count_cgroups(server: Server, census: Census) -> None:
    for home in server.cgroup_homes():
        for cgroup in filter(Path.is_dir, home.iterdir()):
            census["cgroups", "sandboxes"] += 1
            if cgroup.name != "server":
                census["processes", "sandboxes"] += len((cgroup / "cgroup.procs").read_text().split())


def used_bytes(folder: Path) -> int:
    usage = os.statvfs(folder)
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize


def count_disk(server: Server, census: Census) -> None:
    # btrfs frees what was deleted only after a commit.
    subprocess.run(["btrfs", "--quiet", "filesystem", "sync", server.pool], check=True)
    for shelf in SHELVES:
        census["disk", f"the pool's {shelf}"] = len(os.listdir(server.pool / shelf))
    groups = subprocess.check_output(["btrfs", "qgroup", "show", server.pool], text=True)
    census["disk", "the pool's quota groups"] = groups.count("\n0/")
    census["disk", "bytes in the pool"] = used_bytes(server.pool)
    pool_file = (server.state / "pool.img").stat().st_blocks * 512
    census["disk", "bytes of the pool's file"] = pool_file
    # The trail, and a day's receipts and network decisions, are meant to grow.
    databases = sum(file.stat().st_blocks * 512 for file in (server.state / "api").iterdir())
    census["disk", "bytes beside the pool"] = used_bytes(server.disk) - pool_file - databases


def take_census(server: Server) -> Census:
    census: Census = Counter()
    count_processes(server, census)
    count_cgroups(server, census)
    count_disk(server, census)
    return census


def slack_for(promise: str, thing: str) -> int:
    if thing == "bytes of the pool's file":
        return POOL_FILE_SLACK
    return SLACK[promise] if thing.startswith("bytes") else 0


def excesses(before: Census, after: Census) -> list[tuple[str, str]]:
    return [
        (promise, f"{promise}, {thing}: {before[promise, thing]:,} have become {amount:,}")
        for (promise, thing), amount in after.items()
        if amount > before[promise, thing] + slack_for(promise, thing)
    ]
