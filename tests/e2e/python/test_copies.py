"""What holds for every sandbox whose memory was brought back, whichever way it came."""

import copy
import fcntl
import json
import os
import re
import struct
import time
from pathlib import Path

import host
import pytest
from e2b import FilesystemEventType, PtySize
from harness import TIER, wait_for
from outside.client import Failure, curl, header_rule
from outside.names import fresh
from outside.world import ECHO
from test_confinement import FILTERED_CALLS, NAMESPACES, id_range, overlap
from travel import (
    HIBERNATING,
    PYTHON,
    accepted,
    advance,
    clear,
    fork,
    hibernate,
    host_pids,
    launch,
    numbers,
    prime,
    roll_back,
    snapshot,
)

from guest import PROGRAMS, attempt, detach, install, output, wait_for_file
from wire import Envd

pytestmark = pytest.mark.usefixtures("tidy")

NS_GET_OWNER_UID = 0xB704
STATUS_FIELDS = "CapInh CapPrm CapEff CapBnd CapAmb NoNewPrivs Seccomp Seccomp_filters Umask".split()
LIMIT_FILES = (
    "memory.max memory.swap.max cpu.max pids.max memory.limit_in_bytes memory.memsw.limit_in_bytes "
    "cpu.cfs_quota_us"
).split()


@pytest.fixture(scope="module")
def server(start_shared):
    shared = start_shared(HIBERNATING)
    yield shared
    clear(shared)


def forked(server, source, **_):
    return fork(server, source)[0]


def created(server, source, **options):
    return server.create(template=snapshot(server, source), **options)


def rolled_back(server, source, **_):
    roll_back(server, source, snapshot(server, source))
    return source


def woken(server, source, **_):
    hibernate(server, source)
    return source.connect()


def all_in_turn(server, source, **options):
    for way in (forked, woken, created, rolled_back, forked):
        source = way(server, source, **options)
    return source


@pytest.fixture(params=[forked, created, rolled_back, woken, all_in_turn], ids=lambda way: way.__name__)
def carry(request, server):
    """Takes a sandbox, and what a create would have to be told again."""
    return lambda source, **options: request.param(server, source, **options)


def broken_keepsakes(sandbox, pid):
    path = f"/tmp/report-{os.urandom(4).hex()}"
    sandbox.commands.send_stdin(pid, f"{path}\n")
    wait_for_file(sandbox, path)
    report = json.loads(sandbox.files.read(path))
    assert report
    return {name: outcome for name, outcome in report.items() if outcome is not True}


def test_processes_carry_on_with_all_that_they_hold(server, sandbox, carry):
    prime(server, sandbox, 41)
    beyond_the_tier = ["deleted_file"] if TIER == "gvisor" else []
    keeper = launch(sandbox, (PROGRAMS / "keepsakes.py").read_text(), *beyond_the_tier, stdin=True)
    assert broken_keepsakes(sandbox, keeper) == {}
    reader = detach(sandbox, "echo before; read line; echo $line; exit 6", stdin=True, user="root")
    terminal = sandbox.pty.create(PtySize(rows=31, cols=97), timeout=0)
    terminal.disconnect()
    sandbox.pty.send_stdin(terminal.pid, b"word=kept; sleep 600 & mkdir /tmp/watched\n")
    wait_for_file(sandbox, "/tmp/watched")
    watcher = sandbox.files.watch_dir("/tmp/watched")
    commands = sandbox.commands.list()

    result = carry(sandbox)

    assert result.commands.list() == commands
    assert numbers(server, result) == (41, 41)
    for each in {sandbox, result}:
        assert broken_keepsakes(each, keeper) == {}
    envd = Envd(server, result)

    result.commands.send_stdin(reader, "after\n")
    outcome = envd.replay(reader)
    assert (outcome.stdout, outcome.exit_code) == (b"before\nafter\n", 6)

    screen = b"$(tty)" if TIER == "gvisor" else b"/dev/tty"
    line = b"echo $word $(stty size) $(jobs -r | wc -l) >" + screen + b"; kill %1; exit\n"
    result.pty.send_stdin(terminal.pid, line)
    assert b"kept 31 97 1\r\n" in envd.replay(terminal.pid).pty

    result.commands.run("touch /tmp/watched/new")
    asked = {"watcherId": watcher._watcher_id}
    events = wait_for(lambda: accepted(envd.filesystem("GetWatcherEvents", asked)).get("events"), "an event")
    assert events[0]["name"] == "new"
    assert FilesystemEventType.CREATE.name in events[0]["type"]


def cgroup_limits(pid):
    found = {}
    for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
        _, controllers, path = line.split(":", 2)
        own = Path("/sys/fs/cgroup", controllers, path.lstrip("/"))
        for depth, folder in enumerate([own, own.parent]):
            for name in LIMIT_FILES:
                if (folder / name).exists():
                    found[depth, name] = (folder / name).read_text()
    assert found
    return found


def describe_process(pid):
    status, first = host.status(pid), id_range(pid, "uid").start
    return {
        **{name: status[name] for name in STATUS_FIELDS},
        **{name: [int(each) - first for each in status[name].split()] for name in ("Uid", "Gid", "Groups")},
        **{
            name: Path(f"/proc/{pid}/{name}").read_text() for name in ("limits", "oom_score_adj", "setgroups")
        },
        "cgroup": cgroup_limits(pid),
        "owner of its entry in /proc": os.stat(f"/proc/{pid}/environ").st_uid - first,
    }


def describe_mounts(sandbox):
    found = {}
    for line in output(sandbox, "cat /proc/self/mountinfo").splitlines():
        (_, _, _, _, path, flags, *propagation), (kind, _, options) = map(str.split, line.split(" - "))
        bounds = re.findall(r"\b(?:size|nr_inodes|max|hidepid|mode|ptmxmode)=\w+", options)
        found[path] = kind, flags, propagation, bounds
    return found


def describe(sandbox):
    """All that confines a sandbox which runs nothing but a counter."""
    agent, counter = host_pids(sandbox)
    calls = f"python {install(sandbox, 'probe_calls.py')} '{json.dumps(FILTERED_CALLS)}'"
    settings = "kernel/{shm,msg}m* kernel/{shmall,sem} fs/mqueue user net/ipv4/{ping_group_range,ip_*port*}"
    inside = {
        "calls": calls,
        "settings": f"cd /proc/sys; grep -rs '' {settings} | sort",
        "status": f"grep -E '^({'|'.join(STATUS_FIELDS)}):' /proc/self/status",
        "cgroup": "cat /proc/self/cgroup",
        "network": "ip -brief address; ip route show table all",
        "devices": "find /dev -printf '%p %M %U\\n' | sort",
        "the agent's insides": "cat /proc/1/environ; ls /proc/1/fd | head -1",
        "who goes first when memory runs out": "cat /proc/self/oom_score_adj",
        "host name": "hostname",
    }
    return {
        "agent": describe_process(agent),
        "counter": describe_process(counter),
        "mounts": describe_mounts(sandbox),
        **{name: attempt(sandbox, command, user="root").stdout for name, command in inside.items()},
    }


def namespace_owner(pid):
    with open(f"/proc/{pid}/ns/user") as namespace:
        return struct.unpack("I", fcntl.ioctl(namespace, NS_GET_OWNER_UID, bytes(4)))[0]


def test_it_is_confined_as_a_fresh_sandbox_is(server, create, carry):
    limits = {"hutch.memory_mb": "128", "hutch.cpus": "1.5", "hutch.pids": "99", "hutch.disk_mb": "32"}
    source, model = (prime(server, create(metadata=limits)) for _ in range(2))
    result = carry(source)

    seen, expected = describe(result), describe(model)
    for aspect in expected:
        assert seen[aspect] == expected[aspect], aspect

    agents = [host_pids(each)[0] for each in {source, model, result}]
    for name in NAMESPACES:
        assert len({os.readlink(f"/proc/{pid}/ns/{name}") for pid in ["self", *agents]}) == len(agents) + 1
    # Namespaces with one owner share that user's inotify instances.
    assert len({0, *map(namespace_owner, agents)}) == len(agents) + 1
    for kind in ("uid", "gid"):
        ranges = [range(65536), *(id_range(pid, kind) for pid in agents)]
        assert sum(overlap(first, second) for first in ranges for second in ranges) == len(ranges)

    assert "out of memory" in attempt(result, "b'x' * (400 << 20)", shell=PYTHON).error
    assert attempt(result, "head -c 100M /dev/zero >hog").exit_code != 0
    result.files.remove("hog")
    assert output(result, "sudo touch /etc/new; stat -c %U number /etc/new /etc/passwd") == "user\nroot\nroot"
    advance(server, result, 1)
    assert numbers(server, result) == (2, 2)


def test_the_wall_clock_is_right_and_the_monotonic_one_goes_on(server, sandbox):
    def clocks(box):
        return map(
            float, output(box, "import time; print(time.time(), time.monotonic())", shell=PYTHON).split()
        )

    began = time.monotonic()
    _, before = clocks(sandbox)
    saved = snapshot(server, sandbox)
    gap = 1.5
    time.sleep(gap)
    earliest = time.time()
    wall, after = clocks(server.create(template=saved))
    assert earliest <= wall <= time.time()
    assert 0 < after - before <= time.monotonic() - began - gap


# --- The network


def moved(thing, sandbox):
    """The same Dialer, or one of its connections, in a copy of its sandbox."""
    twin = copy.copy(thing)
    if hasattr(thing, "dialer"):
        twin.dialer = moved(thing.dialer, sandbox)
    else:
        twin.sandbox, twin.id = sandbox, sandbox.sandbox_id
    return twin


def reaches(client, name):
    try:
        return client.status(name) == 200
    except Failure:
        return False


def test_outbound_connections_are_reset_and_new_ones_work(server, world, dial, carry):
    name = fresh()
    client = dial(name)
    held = client.tcp(name, ECHO)
    assert held.echoes()

    result = carry(client.sandbox, network={"allow_out": [name]})

    assert moved(held, result).has_ended()
    twin = moved(client, result)
    assert twin.tcp(name, ECHO).echoes()
    assert twin.tls(name).request().status == 200
    assert not reaches(twin, fresh())
    if result is not client.sandbox:
        assert held.echoes()


def test_a_fork_has_its_sources_policy_and_then_its_own(server, world, dial):
    first, second = fresh(), fresh()
    client = dial(first)
    twin = moved(client, forked(server, client.sandbox))
    assert reaches(twin, first)
    accepted(server.api.put(f"/sandboxes/{twin.id}/network", json={"allowOut": [second]}))
    assert [reaches(each, name) for each in (client, twin) for name in (first, second)] == [1, 0, 0, 1]


def test_a_snapshot_carries_no_policy(server, world, dial):
    first, second = fresh(), fresh()
    client = dial(first)
    assert reaches(client, first)
    saved = snapshot(server, client.sandbox)
    assert not reaches(moved(client, server.create(template=saved)), first)

    accepted(server.api.put(f"/sandboxes/{client.id}/network", json={"allowOut": [second]}))
    roll_back(server, client.sandbox, saved)
    assert [reaches(client, name) for name in (first, second)] == [False, True]


def test_secrets_follow_a_fork_and_a_rollback_but_not_a_snapshot(server, world, create):
    name, value = fresh(), os.urandom(16).hex()
    accepted(server.api.post("/secrets", json={"name": "TRAVEL", "value": value, "hosts": [name]}))
    network = {"allow_out": [name], "rules": header_rule(name, {"X-Rule": "set"})}
    source = create(network=network, metadata={"hutch.secrets": "TRAVEL"})
    # As a process that was running would have it.
    placeholder = output(source, "echo $TRAVEL")

    def sent(sandbox, token):
        curl(sandbox, f'--header "X-Token: {token}" https://{name}/')
        return world.requests[-1].headers["X-Token"], world.requests[-1].headers["X-Rule"]

    for sandbox in (forked(server, source), rolled_back(server, source)):
        assert sent(sandbox, placeholder) == sent(sandbox, "$TRAVEL") == (value, "set")
    stranger = created(server, source, network={"allow_out": [name]})
    assert sent(stranger, placeholder) == (placeholder, None)
    assert output(stranger, "echo ${TRAVEL-unset}") == "unset"
    accepted(server.api.delete("/secrets/TRAVEL"))
