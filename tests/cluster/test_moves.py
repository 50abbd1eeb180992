"""A node's side of a move. The tests play the gateway, on each node's loopback."""

import json
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import host
import httpx
import pytest
from e2b import Sandbox, SandboxException, Volume
from harness import TIER, wait_for
from outside import names, web
from outside.client import curl, report, succeed
from outside.world import Datagrams, Listener, World
from oversight import Overseer
from rig.network import HubAddress
from teams import events
from test_copies import broken_keepsakes
from travel import (
    MESSAGE_QUEUE,
    accepted,
    advance,
    delete_all,
    detail,
    fork,
    launch,
    log,
    numbers,
    prime,
    sandbox_ids,
)

from guest import PROGRAMS, attempt, detach, install, output
from wire import Envd

NODE = "/hutch/v1/node"
SLOWLY = 200
only_containers = pytest.mark.skipif(TIER != "container", reason="no tier has a part in this")

# SQLite refuses to write to a file whose inode number has changed.
LEDGER = """
import sqlite3, sys
database = sqlite3.connect("ledger.db", isolation_level=None)
database.execute("create table lines (text)")
print("ready", flush=True)
database.execute("insert into lines values (?)", [sys.stdin.readline()])
print(*database.execute("select count(*) from lines").fetchone())
"""


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """A resolver and an HTTPS host, where nodes reach them."""
    made = World(tmp_path_factory.mktemp("world"))
    made.ip = HubAddress().ip
    servers = [
        Datagrams(made, made.ip, 5353, names.Resolver),
        Listener(made, made.ip, 443, web.Web, made._tls()),
    ]
    for server in servers:
        threading.Thread(target=server.serve_forever, args=[0.1], daemon=True).start()
    yield made
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def pair(new_shared_fleet, world):
    egress = world.settings | {"egress.resolver": f"{world.ip}:5353", "egress.allow_private": world.ip}
    settings = {name: str(value) for name, value in egress.items()}
    return new_shared_fleet(nodes=2, gateways=0, settings=settings | {"audit.changes": "0"})


@pytest.fixture
def nodes(pair):
    """Two. Afterwards nothing may be left in their pools."""
    usual = [dict(node.settings) for node in pair.nodes]
    yield pair.nodes
    for node, settings in zip(pair.nodes, usual, strict=True):
        if node.settings != settings:
            node.settings = settings
            node.restart()
        elif not node.is_running:
            node.start()
        for copy in accepted(node.api.post(f"{NODE}/status", json={}))["fenced"]:
            accepted(node.api.post(f"{NODE}/sandboxes/{copy['id']}/discard", json=copy))
        delete_all(node)
        if TIER == "container":
            wait_for(lambda node=node: not host.pool_entries(node), f"the pool of {node.name} to be empty")


def step(node, sandbox, name, **body):
    return node.api.post(f"{NODE}/sandboxes/{sandbox.sandbox_id}/{name}", json=body, timeout=SLOWLY)


def arrive(node, sandbox, departure):
    body = {"id": sandbox.sandbox_id, "parcel": departure["parcel"]}
    return node.api.post(f"{NODE}/arrivals", json=body, timeout=SLOWLY)


def delete_parcel(node, departure):
    accepted(node.api.post(f"{NODE}/parcels/delete", json={"parcel": departure["parcel"]}))


def finish(sandbox, source, departure, target, arrival):
    accepted(step(target, sandbox, "settle", **arrival))
    accepted(step(source, sandbox, "discard", ticket=departure["ticket"]))
    delete_parcel(source, departure)


def move(sandbox, source, target):
    departure = accepted(step(source, sandbox, "depart"))
    finish(sandbox, source, departure, target, accepted(arrive(target, sandbox, departure)))


def stay(sandbox, node, departure):
    accepted(step(node, sandbox, "settle", ticket=departure["ticket"]))
    delete_parcel(node, departure)


def running_on(node, sandbox):
    """A handle for that node. It must run without being asked to."""
    assert detail(node, sandbox)["state"] == "running", log(node, sandbox)
    return Sandbox.connect(sandbox.sandbox_id, timeout=1, **node.options)


def seconds_left(node, sandbox):
    return datetime.fromisoformat(detail(node, sandbox)["endAt"]).timestamp() - time.time()


def belongings(sandbox):
    return json.loads(output(sandbox, "python /tmp/belongings.py list", user="root"))


def furnish(sandbox):
    sandbox.commands.run(f"python {install(sandbox, 'belongings.py')} make", user="root")
    made = belongings(sandbox)
    assert made["gone"] == [True, True] and len(made) > 70
    return made


def assert_fenced(node, sandbox):
    path = f"/sandboxes/{sandbox.sandbox_id}"
    for reply in (
        node.api.post(f"{path}/connect", json={"timeout": 60}),
        node.api.post(f"{path}/snapshots", json={}),
        node.api.delete(path),
    ):
        assert (reply.status_code, reply.headers.get("Hutch-Moving")) == (503, "1"), reply.text


def trail(node, sandbox, kind):
    return events(node, sandbox.sandbox_id, "--type", kind)


def test_a_running_sandbox_moves_with_all_that_it_has_and_comes_back(nodes, world):
    first, second = nodes
    world.moved[name := names.fresh()] = [world.ip]
    accepted(first.api.post("/secrets", json={"name": "MOVED", "value": "the real one", "hosts": [name]}))
    sandbox = first.create(
        timeout=3000,
        envs={"KEPT": "yes"},
        metadata={"hutch.secrets": "MOVED", "label": "kept"},
        network={"allow_out": [name]},
    )
    prime(first, sandbox, 41)
    files = furnish(sandbox)
    beyond_the_tier = ["deleted_file"] if TIER == "gvisor" else []
    keeper = launch(sandbox, (PROGRAMS / "keepsakes.py").read_text(), *beyond_the_tier, stdin=True)
    ledger = launch(sandbox, LEDGER, stdin=True)
    watcher = sandbox.files.watch_dir("/srv/belongings/private", user="root")
    attempt(sandbox, "curl --silent http://denied.test")
    wait_for(lambda: report(first, sandbox)["decisions"], "the denial to be noted")
    before, denials = detail(first, sandbox), report(first, sandbox)["decisions"]

    move(sandbox, first, second)

    assert first.api.get(f"/sandboxes/{sandbox.sandbox_id}").status_code == 404
    assert detail(second, sandbox) | {"endAt": None} == before | {"endAt": None}
    assert 2700 < seconds_left(second, sandbox) <= 3000
    assert report(second, sandbox)["decisions"] == denials
    assert "denied.test" in log(second, sandbox)
    moved = running_on(second, sandbox)
    assert numbers(second, moved) == (41, 41)
    assert belongings(moved) == files
    assert broken_keepsakes(moved, keeper) == {}
    assert output(moved, "echo $KEPT") == "yes"
    assert curl(moved, f'--header "X-Token: $MOVED" https://{name}/') == "hello"
    assert world.requests[-1].headers["X-Token"] == "the real one"
    assert attempt(moved, "curl --silent --fail http://denied.test").exit_code != 0

    envd = Envd(second, moved)
    moved.commands.send_stdin(ledger, "line\n")
    outcome = envd.replay(ledger)
    assert (outcome.stdout, outcome.stderr, outcome.exit_code) == (b"ready\n1\n", b"", 0)
    moved.commands.run("touch /srv/belongings/private/new", user="root")
    asked = {"watcherId": watcher._watcher_id}
    seen = wait_for(lambda: accepted(envd.filesystem("GetWatcherEvents", asked)).get("events"), "an event")
    assert seen[0]["name"] == "new"

    assert [row["data"]["node"] for row in trail(first, sandbox, "sandbox.leave")] == [first.name]
    assert [row["data"]["node"] for row in trail(second, sandbox, "sandbox.arrive")] == [second.name]
    assert not trail(first, sandbox, "sandbox.end")
    ends = [row["data"] for row in trail(second, sandbox, "process.end") if row["data"].get("pid") == ledger]
    assert [end["exit_code"] for end in ends] == [0]

    advance(second, moved, 1)
    (child,) = fork(second, moved)
    assert numbers(second, child) == (42, 42)
    move(sandbox, second, first)
    assert numbers(first, running_on(first, sandbox)) == (42, 42)
    assert broken_keepsakes(sandbox, keeper) == {}


@pytest.mark.parametrize("with_memory", [True, False], ids=["frozen", "on_disk"])
def test_a_paused_sandbox_stays_paused(nodes, with_memory):
    first, second = nodes
    sandbox = prime(first, first.create(), 7)
    files = furnish(sandbox)
    accepted(first.api.post(f"/sandboxes/{sandbox.sandbox_id}/pause", json={"memory": with_memory}))
    paused_at = detail(first, sandbox)["endAt"]
    for source, target in [(first, second), (second, first), (first, second)]:
        move(sandbox, source, target)
    assert (detail(second, sandbox)["state"], detail(second, sandbox)["endAt"]) == ("paused", paused_at)

    moved = Sandbox.connect(sandbox.sandbox_id, **second.options)
    assert numbers(second, moved) == (7, 7 if with_memory else None)
    lasting = [key for key in files if TIER != "gvisor" or not key.endswith(("fifo", "socket"))]
    now = belongings(moved)
    for key in lasting:
        assert now.get(key) == files[key], key
    assert "/etc/motd" in succeed(second, "diff", sandbox.sandbox_id)
    accepted(second.api.post(f"/sandboxes/{sandbox.sandbox_id}/pause", json={"memory": False}))
    assert numbers(second, moved.connect()) == (7, None)


def test_a_built_template_comes_along(nodes, tmp_path):
    first, second = nodes
    (tmp_path / "Dockerfile").write_text("FROM base\nRUN cp /usr/bin/sleep /tmp/nap\nENV BUILT=yes\n")
    succeed(first, "template", "build", "carried", tmp_path)
    sandbox = prime(first, first.create(template="carried"), 3)
    napper = detach(sandbox, "exec /tmp/nap 600")
    succeed(first, "template", "rm", "carried")
    notice = accepted(step(first, sandbox, "notice"))["notice"]
    forged = notice[:-20] + ("B" if notice[-20] == "A" else "A") + notice[-19:]
    assert second.api.post(f"{NODE}/notices", json={"notice": forged}).status_code == 400
    move(sandbox, first, second)
    moved = running_on(second, sandbox)
    assert numbers(second, moved) == (3, 3)
    assert output(moved, f"echo $BUILT; readlink /proc/{napper}/exe") == "yes\n/tmp/nap"
    moved.kill()
    for node in nodes:
        succeed(node, "template", "prune")


@only_containers
def test_each_step_can_be_repeated_and_only_its_ticket_lifts_a_fence(nodes):
    first, second = nodes
    sandbox = prime(first, first.create(), 5)
    with ThreadPoolExecutor() as pool:
        departure, again = pool.map(lambda _: accepted(step(first, sandbox, "depart")), range(2))
        assert again == departure
        arrival, again = pool.map(lambda _: accepted(arrive(second, sandbox, departure)), range(2))
        assert again == arrival
    assert arrive(first, sandbox, departure).status_code == 409
    assert (sandbox_ids(first), sandbox_ids(second)) == ({sandbox.sandbox_id}, set())

    for node, wrong in [(first, arrival["ticket"]), (second, departure["ticket"])]:
        assert step(node, sandbox, "settle", ticket=wrong).status_code == 409
        assert step(node, sandbox, "discard", ticket=wrong).status_code == 204
        assert_fenced(node, sandbox)
    for _ in range(2):
        finish(sandbox, first, departure, second, arrival)
    assert step(second, sandbox, "discard", **arrival).status_code == 204
    assert step(first, sandbox, "settle", ticket=departure["ticket"]).status_code == 404
    assert numbers(second, running_on(second, sandbox)) == (5, 5)
    assert arrive(first, sandbox, departure).status_code == 404
    assert arrive(first, sandbox, {"parcel": "../x"}).status_code == 400


@only_containers
def test_fences_outlive_the_loss_of_both_nodes(nodes):
    first, second = nodes
    sandbox = prime(first, first.create(timeout=1000), 5)
    departure = accepted(step(first, sandbox, "depart"))
    arrival = accepted(arrive(second, sandbox, departure))
    for node in nodes:
        node.kill()
        assert_fenced(node.start(), sandbox)
    assert accepted(step(first, sandbox, "depart")) == departure
    assert accepted(arrive(second, sandbox, departure)) == arrival
    finish(sandbox, first, departure, second, arrival)
    assert 900 < seconds_left(second, sandbox) <= 1000
    assert numbers(second, running_on(second, sandbox)) == (5, 5)


@only_containers
def test_a_crash_in_the_middle_of_either_step_undoes_it(nodes):
    first, second = nodes
    sandbox = prime(first, first.create(), 5)
    sandbox.commands.run("head --bytes=200M /dev/urandom >ballast")

    def crash(node, call, is_under_way):
        with ThreadPoolExecutor() as pool:
            answer = pool.submit(call)
            wait_for(is_under_way, "the step to be under way")
            node.kill()
            assert isinstance(answer.exception(), httpx.TransportError)
        node.start()

    crash(first, lambda: step(first, sandbox, "depart"), lambda: detail(first, sandbox).get("hibernated"))
    assert numbers(first, running_on(first, sandbox)) == (5, 5)

    departure = accepted(step(first, sandbox, "depart"))
    crash(second, lambda: arrive(second, sandbox, departure), lambda: any(host.pool(second).glob("*/*/#*")))
    assert second.api.get(f"/sandboxes/{sandbox.sandbox_id}").status_code == 404
    wait_for(lambda: not host.pool_entries(second), "the half copy to be removed")
    finish(sandbox, first, departure, second, accepted(arrive(second, sandbox, departure)))
    moved = running_on(second, sandbox)
    assert numbers(second, moved) == (5, 5)
    assert "Disk quota exceeded" in attempt(moved, "head --bytes=100M /dev/urandom >more").stderr


@only_containers
def test_a_changed_parcel_is_refused_and_holds_nothing_in_the_clear(pair, nodes):
    first, second = nodes
    word = os.urandom(16).hex()
    sandbox = prime(first, first.create(envs={"WORD": word}), 5)
    sandbox.files.write(word, word)
    departure = accepted(step(first, sandbox, "depart"))

    def blob(digest):
        (path,) = pair.registry.folder.glob(f"**/blobs/sha256/*/{digest.removeprefix('sha256:')}/data")
        return path

    manifest = json.loads(blob(departure["parcel"]).read_text())
    for path in [blob(part["digest"]) for part in (manifest["config"], *manifest["layers"])]:
        whole = path.read_bytes()
        assert word.encode() not in whole
        path.write_bytes(whole[:-20] + bytes([whole[-20] ^ 1]) + whole[-19:])
        assert arrive(second, sandbox, departure).status_code == 409
        path.write_bytes(whole)
        wait_for(lambda: not host.pool_entries(second), "the refused copy to be removed")
    with first.create() as other:
        assert arrive(second, other, departure).status_code == 409
    stay(sandbox, first, departure)
    assert numbers(first, running_on(first, sandbox)) == (5, 5)


@only_containers
def test_only_memory_needs_the_cpus_features(nodes):
    first, second = nodes
    feature = {"x86_64": "popcnt", "aarch64": "asimd"}[os.uname().machine]
    second.settings["snapshot.absent_cpu_features"] = feature
    second.restart()
    sandbox = prime(first, first.create(), 5)
    departure = accepted(step(first, sandbox, "depart"))
    refusal = arrive(second, sandbox, departure)
    assert (refusal.status_code, f"lacks {feature}" in refusal.text) == (409, True)
    stay(sandbox, first, departure)
    assert numbers(first, running_on(first, sandbox)) == (5, 5)
    accepted(first.api.post(f"/sandboxes/{sandbox.sandbox_id}/pause", json={"memory": False}))
    move(sandbox, first, second)

    # Memory from the lesser CPU can go back there, until it has run on the greater.
    prime(second, lesser := Sandbox.connect(sandbox.sandbox_id, **second.options), 6)
    lesser.pause()
    for source, target in [(second, first), (first, second), (second, first)]:
        move(sandbox, source, target)
    assert numbers(first, sandbox.connect()) == (6, 6)
    departure = accepted(step(first, sandbox, "depart"))
    assert arrive(second, sandbox, departure).status_code == 409
    stay(sandbox, first, departure)


@only_containers
def test_a_full_node_refuses_and_a_lost_registry_changes_nothing(pair, nodes):
    first, second = nodes
    second.settings["sandbox.max_count"] = 1
    second.restart().create()
    sandbox = prime(first, first.create(), 5)
    departure = accepted(step(first, sandbox, "depart"))
    assert arrive(second, sandbox, departure).status_code == 429
    stay(sandbox, first, departure)

    pair.registry.__exit__()
    try:
        assert step(first, sandbox, "depart").status_code == 503
    finally:
        pair.registry.__enter__()
    assert numbers(first, running_on(first, sandbox)) == (5, 5)


@only_containers
def test_approvals_and_a_tripwire_hold_on_the_other_node(nodes):
    first, second = nodes
    rules = "ask command echo*\nfreeze denied-names 1 in 1s"
    sandbox = first.create(metadata={"hutch.rules": rules})
    with ThreadPoolExecutor() as pool:
        overseer = Overseer(first, pool)
        for word, answer in [("yes", "approve"), ("no", "deny")]:
            future, approval = overseer.hold(sandbox.commands.run, f"echo {word}")
            overseer.decide(approval, answer, remember=True)
            future.exception()
    detach(sandbox, "sleep 0.2; getent hosts a.test b.test c.test")
    wait_for(lambda: detail(first, sandbox)["state"] == "paused", "the tripwire")
    move(sandbox, first, second)

    with pytest.raises(SandboxException, match="frozen for inspection"):
        Sandbox.connect(sandbox.sandbox_id, **second.options)
    succeed(second, "release", sandbox.sandbox_id)
    moved = Sandbox.connect(sandbox.sandbox_id, **second.options)
    assert output(moved, "echo yes") == "yes"
    with pytest.raises(SandboxException, match="denied for the life of this sandbox"):
        moved.commands.run("echo no")


@only_containers
def test_what_cannot_move_is_refused_by_name_and_can_be_parked(nodes):
    first, _ = nodes
    volume = Volume.create("fixed", **first.options)
    mounting = prime(first, first.create(volume_mounts={"/data": volume}), 5)
    launch(unsavable := first.create(), MESSAGE_QUEUE)
    for sandbox, reason, hibernates in [(mounting, "volume", True), (unsavable, "CRIU says", False)]:
        refusal = step(first, sandbox, "depart")
        assert (refusal.status_code, reason in refusal.text) == (409, True), refusal.text
        assert output(running_on(first, sandbox), "echo alive") == "alive"
        for _ in range(2):
            assert step(first, sandbox, "park", reason=reason).status_code == 204
        row = detail(first, sandbox)
        assert (row["state"], bool(row.get("hibernated"))) == ("paused", hibernates)
        assert output(sandbox.connect(), "echo alive") == "alive"
    assert numbers(first, mounting) == (5, 5)


def test_a_new_pod_resumes_those_that_were_running(nodes):
    first, _ = nodes
    running = [prime(first, first.create(timeout=1000), number) for number in range(3)]
    frozen = prime(first, first.create(), 9)
    frozen.pause()
    assert first.stop() == 0
    first.start()
    for number, sandbox in enumerate(running):
        assert 800 < seconds_left(first, sandbox) <= 1000
        assert numbers(first, running_on(first, sandbox)) == (number, number)
    assert detail(first, frozen)["state"] == "paused"

    running[0].pause()
    first.restart()
    assert detail(first, running[0])["state"] == "paused"
    assert numbers(first, frozen.connect()) == (9, 9)
