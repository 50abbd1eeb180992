"""What was deleted leaves nothing behind."""

import os
import subprocess
from pathlib import Path

import host
import httpx
import pytest
from harness import MIB, wait_for

from guest import assert_answers, detach, serve, wait_for_processes
from wire import Envd, frame, routing, shell, started_pid


def mounts(pid):
    return Path(f"/proc/{pid}/mountinfo").read_text()


def footprint(server):
    """Sockets are counted as a whole, so no client may be connected."""
    pids = [server.pid, *host.children(server).values()]
    offspring = [Path(f"/proc/{pid}/task/{pid}/children").read_text().split() for pid in pids]
    return host.descriptors(server), mounts(server.pid), host.layers(server), offspring


def settled_footprint(server):
    readings = []

    def settled():
        readings.append(footprint(server))
        return not host.layers(server) and readings[-10:] == [readings[-1]] * 10

    wait_for(settled, "the server to settle")
    return readings[-1]


def pool_use(server):
    # btrfs counts blocks only when it commits.
    subprocess.run(["sync", "--file-system", host.pool(server)], check=True)
    usage = os.statvfs(host.pool(server))
    return (usage.f_blocks - usage.f_bfree) * usage.f_frsize


def test_a_kill_removes_processes_cgroups_and_the_layer(server, sandbox):
    sandbox.commands.run("sudo setsid --fork sleep 600 >/dev/null 2>&1; sudo mkdir -m 0 /locked")
    wait_for_processes(sandbox, "sleep 600", 1)
    pids = host.sandbox_pids(sandbox.sandbox_id)
    assert len(pids) >= 2
    assert host.sandbox_cgroups(sandbox.sandbox_id)
    assert sandbox.sandbox_id in host.layers(server)

    sandbox.kill()
    wait_for(lambda: not host.traces(server, sandbox.sandbox_id), "the sandbox to be gone")
    wait_for(lambda: not any(Path(f"/proc/{pid}").exists() for pid in pids), "its processes to be reaped")


def test_a_kill_gives_the_disk_back(new_server):
    server = new_server().start()
    before = pool_use(server)
    sandbox = server.create()
    sandbox.commands.run("head -c 200M /dev/urandom >data")
    assert pool_use(server) > before + 150 * MIB
    sandbox.kill()
    wait_for(lambda: pool_use(server) < before + 50 * MIB, "the space to come back", timeout=65)


@pytest.mark.parametrize("ending", ["running", "frozen", "on disk", "deadline"])
def test_a_hundred_sandboxes_leave_the_server_as_it_was(new_server, ending):
    server = new_server().start()

    def cycle(count):
        with httpx.Client(base_url=server.url, headers=server.api.headers, timeout=60) as api:
            for _ in range(count):
                made = api.post("/v2/sandboxes", json={"templateID": "base"}).raise_for_status().json()
                path = f"/sandboxes/{made['sandboxID']}"
                if ending in ("frozen", "on disk"):
                    api.post(f"{path}/pause", json={"memory": ending == "frozen"}).raise_for_status()
                if ending == "deadline":
                    api.post(f"{path}/timeout", json={"timeout": 1}).raise_for_status()
                else:
                    api.delete(path).raise_for_status()
                yield made["sandboxID"]

    # Some descriptors are opened on first use and kept.
    list(cycle(3))
    before, disk_before = settled_footprint(server), pool_use(server)
    made = list(cycle(100))
    assert settled_footprint(server) == before
    wait_for(lambda: not any(map(host.sandbox_cgroups, made)), "the cgroups to be gone")
    wait_for(lambda: pool_use(server) < disk_before + 32 * MIB, "the space to come back", timeout=65)


def test_abandoned_calls_leak_no_descriptor_in_the_agent(server, sandbox):
    envd = Envd(server, sandbox)
    agent = host.agent_pid(sandbox.sandbox_id)
    serve(sandbox)
    sandbox.commands.run("truncate -s 1G large")
    sleeper = detach(sandbox, "exec sleep 600")

    def abandon_calls():
        with server.http.stream("GET", "/files?path=large", headers=envd.headers) as reply:
            assert reply.status_code == 200
        with server.http.stream("GET", "/steps", headers=routing(sandbox, 8000)) as reply:
            assert reply.status_code == 200
        with envd.stream("/filesystem.Filesystem/WatchDir", frame({"path": "/tmp"})) as frames:
            next(frames)
        with envd.stream("/process.Process/Connect", frame({"process": {"pid": sleeper}})) as frames:
            next(frames)
        with envd.start(shell("seq 100000", stdin=True, pty={"size": {"cols": 80, "rows": 24}})) as frames:
            started_pid(frames)
        server.http.get("/", headers=routing(sandbox, 1))
        envd.run({"process": {"cmd": "no-such-program"}})

    abandon_calls()
    before = len(host.open_files(agent))
    for _ in range(30):
        abandon_calls()
    wait_for(lambda: len(host.open_files(agent)) <= before, "the agent's descriptors to be closed")
    assert_answers(sandbox)


def test_an_ephemeral_stop_ends_everything(new_server):
    outside = mounts("self")
    server = new_server().start()
    running, frozen, on_disk = sandboxes = [server.create() for _ in range(3)]
    handle = running.commands.run("sleep 600", background=True)
    frozen.pause()
    on_disk.pause(mode="filesystem")
    pids = [
        *host.children(server).values(),
        *host.sandbox_pids(running.sandbox_id),
        *host.sandbox_pids(frozen.sandbox_id),
    ]
    parents = [cgroup.parent for cgroup in host.sandbox_cgroups(running.sandbox_id)]
    assert parents and host.loop_devices(server.state_dir)
    assert mounts("self") == outside

    assert server.stop() == 0
    handle.disconnect()
    assert not set(pids) & set(host.live_processes())
    assert [parent for parent in parents if parent.exists()] == []
    wait_for(lambda: not host.loop_devices(server.state_dir), "the loop device to be released")

    server.start()
    assert server.api.get("/v2/sandboxes").json() == host.layers(server) == []
    assert not any(sandbox.is_running() for sandbox in sandboxes)
