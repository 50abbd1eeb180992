"""A cordon empties a node, through real gateways."""

import contextlib
import itertools
import os
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pytest
from e2b import Sandbox, Volume
from fleets import create_on
from harness import BASE, FETCHED, MIB, wait_for
from outside.client import cli, succeed
from test_moves import NODE, assert_fenced, belongings, furnish, only_containers, seconds_left
from travel import (
    MESSAGE_QUEUE,
    accepted,
    advance,
    count,
    detail,
    launch,
    log,
    numbers,
    post,
    prime,
    sandbox_ids,
)

from guest import output

POLICIES = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolic"
SLOWLY = 300


def moves_path(fleet):
    return f"/apis/hutch.dev/v1/namespaces/{fleet.namespace}/moves"


def fenced(node):
    """The tickets of its fenced copies, by id."""
    return {
        copy["id"]: copy["ticket"] for copy in accepted(node.api.post(f"{NODE}/status", json={}))["fenced"]
    }


def copies(fleet, sandbox):
    """The state of each, by its node's name."""
    replies = {
        node.name: node.api.get(f"/sandboxes/{sandbox.sandbox_id}") for node in fleet.nodes if node.is_running
    }
    return {name: reply.json()["state"] for name, reply in replies.items() if reply.status_code != 404}


def wait_until_only_on(fleet, sandbox, nodes, state="running"):
    """Returns which of them has it."""

    def holder():
        found = copies(fleet, sandbox)
        return next((node for node in nodes if found == {node.name: state} and not fenced(node)), None)

    return wait_for(holder, "the move to end", timeout=SLOWLY)


def others(fleet, *nodes):
    return [node for node in fleet.nodes if node not in nodes]


def parcels(fleet):
    """The registry's tags of sandboxes."""
    return {tag.name for tag in fleet.registry.folder.glob("docker/*/v2/*/hutch/parcels/*/tags/sandbox-*")}


def wait_until_tidy(fleet, parcels_before):
    wait_for(lambda: not fleet.moves(), "the Moves to be deleted", timeout=SLOWLY)
    assert not any(map(fenced, fleet.nodes))
    assert parcels(fleet) <= parcels_before


def drain(fleet, node):
    """Returns what `hutch node wait` gave."""
    node.cordon()
    return cli(fleet.gateway, "node", "wait", node.name, timeout=SLOWLY)


def counter_on(fleet, node, number=5, **options):
    return prime(fleet.gateway, create_on(fleet, node, timeout=1000, **options), number)


def assert_whole(fleet, sandbox, number=5):
    assert numbers(fleet.gateway, sandbox) == (number, number)


@pytest.fixture(scope="module")
def barring_policy(control_plane):
    """Has Kubernetes refuse to put a Move into the phase that its namespace's label names."""
    rule = {
        "apiGroups": ["hutch.dev"],
        "apiVersions": ["*"],
        "operations": ["UPDATE"],
        "resources": ["moves"],
    }
    check = "object.spec.phase != namespaceObject.metadata.labels[?'barred'].orValue('')"
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": check}]}
    binding = {"policyName": "barred", "validationActions": ["Deny"]}
    for kind, spec in [("ies", policy), ("ybindings", binding)]:
        control_plane.create(POLICIES + kind, {"metadata": {"name": "barred"}, "spec": spec})
    yield
    for kind in ("ybindings", "ies"):
        control_plane.delete(f"{POLICIES}{kind}/barred")


@pytest.fixture
def barred(fleet, barring_policy):
    """For a `with`, during which moves get no further than to just before that phase."""
    plane, namespace = fleet.control_plane, f"/api/v1/namespaces/{fleet.namespace}"

    def is_refused(phase):
        probe = {"apiVersion": "hutch.dev/v1", "kind": "Move", "metadata": {"generateName": "probe-"}}
        made = plane.create(moves_path(fleet), probe | {"spec": {"version": 1, "phase": "Settled"}})
        path = f"{moves_path(fleet)}/{made['metadata']['name']}"
        made["spec"] |= {"phase": phase, "reason": "probe"}
        reply = plane.http.put(path, json=made, params={"dryRun": "All"})
        # A gateway forgets a settled Move after a few seconds.
        assert plane.http.delete(path).status_code in (200, 404)
        return reply.status_code == 422

    @contextlib.contextmanager
    def bar(phase):
        plane.patch(namespace, {"metadata": {"labels": {"barred": phase}}})
        try:
            wait_for(lambda: is_refused(phase), "the policy to hold")
            yield
        finally:
            plane.patch(namespace, {"metadata": {"labels": {"barred": None}}})

    return bar


@pytest.mark.quick
def test_clients_notice_only_a_delay_while_two_gateways_drain_a_node(fleet):
    source, before = fleet.nodes[0], parcels(fleet)
    busy, idle, asleep = (counter_on(fleet, source, 0) for _ in range(3))
    files = furnish(idle)
    asleep.pause()
    handles = [Sandbox.connect(busy.sandbox_id, **gateway.options) for gateway in fleet.gateways]
    is_over = threading.Event()

    def work():
        rounds = 0
        while not is_over.wait(0.05):
            rounds += 1
            gateway, handle = fleet.gateways[rounds % 2], handles[rounds % 2]
            assert output(handle, "echo line >>lines; wc --lines <lines") == str(rounds)
            assert count(gateway, handle, 1) == rounds
            assert detail(gateway, handle)["sandboxID"] == busy.sandbox_id
        return rounds

    with ThreadPoolExecutor() as pool:
        working = pool.submit(work)
        try:
            waited = drain(fleet, source)
        finally:
            is_over.set()
        rounds = working.result()
    assert (waited.returncode, waited.stderr) == (0, "")
    assert sandbox_ids(source) == set()
    assert count(fleet.gateway, busy) == rounds > 0
    for sandbox, state in [(busy, "running"), (idle, "running"), (asleep, "paused")]:
        assert fleet.node_of(sandbox) == wait_until_only_on(fleet, sandbox, others(fleet, source), state)
    assert 700 < seconds_left(fleet.gateway, idle) <= 1000
    assert belongings(idle) == files
    assert_whole(fleet, asleep.connect(), 0)
    with fleet.gateway.create() as newcomer:
        assert fleet.node_of(newcomer) != source

    for sandbox in (busy, idle, asleep):
        sandbox.kill()
    wait_until_tidy(fleet, before)


@pytest.mark.quick
def test_each_kind_of_call_waits_at_a_fence(fleet, barred):
    source = fleet.nodes[0]
    sandbox = counter_on(fleet, source)
    large = os.urandom(MIB)
    with ThreadPoolExecutor() as pool:
        with barred("Shipped"):
            reach(fleet, sandbox, source, "departed")
            calls = [
                pool.submit(output, sandbox, "echo ran"),
                pool.submit(count, fleet.gateway, sandbox),
                pool.submit(sandbox.files.write, "large", large),
                pool.submit(sandbox.set_timeout, 500),
            ]
            assert not wait(calls, timeout=1).done
        assert [call.result() for call in calls][:2] == ["ran", 5]
    assert fleet.node_of(sandbox) != source
    assert sandbox.files.read("large", format="bytes") == large


def test_it_moves_on_and_back_and_then_needs_no_move(fleet):
    home, before = fleet.nodes[0], parcels(fleet)
    sandbox = counter_on(fleet, home, 0)
    visited = []
    for number in range(1, 4):
        visited.append(source := fleet.node_of(sandbox))
        if number == 3:
            home.uncordon()
        advance(fleet.gateway, sandbox, 1)
        assert drain(fleet, source).returncode == 0
        assert_whole(fleet, sandbox, number)
    assert (len(set(visited)), fleet.node_of(sandbox)) == (3, home)
    wait_until_tidy(fleet, before)
    for gateway in fleet.gateways:
        gateway.restart()
    assert_whole(fleet, sandbox, 3)


# How far the move has come, and the phase that it must not reach for that.
STEPS = {
    "departed": "Shipped",
    "shipped": "Claimed",
    "arrived": "Landed",
    "landed": "Landed",
    "running": "Settled",
}


def reach(fleet, sandbox, source, step):
    """Returns the node that it is claimed for, or None."""

    def move():
        return fleet.moves().get(sandbox.sandbox_id, {})

    source.cordon()
    if step == "departed":
        wait_for(lambda: fenced(source), "the departure", timeout=SLOWLY)
        return None
    phase = {"shipped": "Shipped", "running": "Landed"}.get(step, "Claimed")
    wait_for(lambda: move().get("phase") == phase, f"the move to be {phase}", timeout=SLOWLY)
    if step == "shipped":
        return None
    target = fleet.member(move()["node"])
    if step == "running":
        return wait_until_only_on(fleet, sandbox, [target])
    wait_for(lambda: fenced(target), "the arrival", timeout=SLOWLY)
    return target


def land_by_hand(fleet, sandbox, ticket):
    """As a gateway does that is killed right afterwards."""
    landed = {"spec": {"phase": "Landed", "ticket": ticket}}

    def is_written():
        with contextlib.suppress(AssertionError):
            return fleet.control_plane.patch(f"{moves_path(fleet)}/{sandbox.sandbox_id}", landed)

    wait_for(is_written, "the policy to be lifted")


@only_containers
@pytest.mark.parametrize(
    ("victim", "step"),
    [
        (victim, step)
        for victim in ("gateways", "source", "target")
        for step in list(STEPS)[2 if victim == "target" else 0 :]
    ],
)
def test_one_copy_is_left_whoever_is_killed_at_whichever_step(fleet, barred, victim, step):
    source, before = fleet.nodes[0], parcels(fleet)
    sandbox = counter_on(fleet, source)
    with barred(STEPS[step]):
        target = reach(fleet, sandbox, source, step)
        tickets = target and fenced(target)
        assert list(copies(fleet, sandbox).values()).count("running") == (step == "running")
        if step == "running":
            advance(fleet.gateway, sandbox, 1)
        if victim == "gateways" or step == "landed":
            for gateway in fleet.gateways:
                gateway.kill()
        if victim != "gateways":
            (dead := source if victim == "source" else target).kill(noticed=False)
    if step == "landed":
        land_by_hand(fleet, sandbox, tickets[sandbox.sandbox_id])
    for gateway in fleet.gateways:
        if not gateway.is_running:
            gateway.start()

    # Only a node that alone knows of it, or that may be running it, is waited for.
    is_awaited = (victim, step) in [("source", "departed"), ("target", "landed"), ("target", "running")]
    if is_awaited:
        assert "running" not in copies(fleet, sandbox).values()
        dead.start()
    if (victim, step) != ("target", "running"):
        holder = wait_until_only_on(fleet, sandbox, others(fleet, source))
        assert holder == target or not target or (victim, step) == ("target", "arrived")
        advance(fleet.gateway, sandbox, 0 if step == "running" else 1)
        if victim != "gateways" and not is_awaited:
            assert copies(fleet, sandbox) == {holder.name: "running"}
            assert dead.start().api.get(f"/sandboxes/{sandbox.sandbox_id}").json().get("state") != "running"
            wait_until_only_on(fleet, sandbox, [holder])
        assert_whole(fleet, sandbox, 6)
        sandbox.kill()
    wait_until_tidy(fleet, before)
    assert copies(fleet, sandbox) == {}


@only_containers
@pytest.mark.parametrize("victim", ["source", "target"])
def test_the_copy_on_a_node_that_is_cut_off_never_runs(fleet, barred, victim):
    source, before = fleet.nodes[0], parcels(fleet)
    sandbox = counter_on(fleet, source)
    with barred("Landed"):
        target = reach(fleet, sandbox, source, "arrived")
        (lonely := source if victim == "source" else target).cut_off(noticed=False)
    (holder,) = [target] if victim == "source" else others(fleet, source, target)
    expected = {lonely.name: "paused", holder.name: "running"}
    wait_for(lambda: copies(fleet, sandbox) == expected, "the move to end without it", timeout=SLOWLY)
    advance(fleet.gateway, sandbox, 1)
    assert_fenced(lonely, sandbox)
    lonely.reconnect()
    wait_until_only_on(fleet, sandbox, [holder])
    assert_whole(fleet, sandbox, 6)
    sandbox.kill()
    wait_until_tidy(fleet, before)


@only_containers
def test_many_leave_while_some_are_killed_and_so_is_a_gateway(fleet):
    source, before = fleet.nodes[0], parcels(fleet)
    sandboxes = [counter_on(fleet, source, number) for number in range(20)]
    source.cordon()
    wait_for(lambda: fenced(source), "the first departure", timeout=SLOWLY)
    fleet.gateways[1].kill()
    for sandbox in sandboxes[::4]:
        assert sandbox.kill() is True
    assert drain(fleet, source).returncode == 0
    left = {number: sandbox for number, sandbox in enumerate(sandboxes) if number % 4}
    held = [sandbox_ids(node) for node in others(fleet, source)]
    assert all(held)
    assert sorted(itertools.chain(*held)) == sorted(sandbox.sandbox_id for sandbox in left.values())
    for number, sandbox in left.items():
        assert_whole(fleet, sandbox, number)
        sandbox.kill()
    wait_until_tidy(fleet, before)


@only_containers
def test_a_copy_on_a_dead_node_does_not_bring_back_a_sandbox_that_has_ended(fleet, barred):
    source, before = fleet.nodes[0], parcels(fleet)
    sandbox, witness = counter_on(fleet, source), counter_on(fleet, fleet.nodes[1])
    with barred("Claimed"):
        reach(fleet, sandbox, source, "shipped")
        source.stop()
    wait_until_only_on(fleet, sandbox, others(fleet, source))
    # New gateways do not know that the node has ever had a pod.
    for gateway in fleet.gateways:
        gateway.restart()
    sandbox.kill()
    # That a later Move has gone shows that the gateways have had the time.
    assert drain(fleet, fleet.nodes[1]).returncode == 0
    witness.kill()
    wait_for(lambda: list(fleet.moves()) == [sandbox.sandbox_id], "the other Move to be deleted")
    source.start()
    wait_until_tidy(fleet, before)
    assert copies(fleet, sandbox) == {}


@only_containers
def test_a_gateway_that_wakes_late_changes_nothing(fleet):
    home, before = fleet.nodes[0], parcels(fleet)
    sandbox = counter_on(fleet, home)
    sleeper = fleet.gateways[1]
    fleet.gateway.kill()
    # A call that is open holds the departure up.
    sandbox = Sandbox.connect(sandbox.sandbox_id, **sleeper.options)
    sandbox.commands.run("sleep 600", background=True)
    home.cordon()
    path = f"/sandboxes/{sandbox.sandbox_id}/logs"
    wait_for(lambda: home.api.get(path).status_code == 503, "the departure to begin")
    os.kill(sleeper.pid, signal.SIGSTOP)
    try:
        fleet.gateway.start()
        away = wait_until_only_on(fleet, sandbox, others(fleet, home))
        sandbox = Sandbox.connect(sandbox.sandbox_id, **fleet.gateway.options)
        advance(fleet.gateway, sandbox, 1)
        home.uncordon()
        others(fleet, home, away)[0].cordon()
        assert drain(fleet, away).returncode == 0
        wait_until_tidy(fleet, before)
    finally:
        os.kill(sleeper.pid, signal.SIGCONT)
    fleet.heal()
    wait_until_tidy(fleet, before)
    assert wait_until_only_on(fleet, sandbox, fleet.nodes) == home
    assert_whole(fleet, sandbox, 6)


@only_containers
@pytest.mark.parametrize("step", ["departed", "arrived"])
def test_a_move_waits_for_the_api_server(fleet, barred, step):
    source, before = fleet.nodes[0], parcels(fleet)
    sandbox, bystander = counter_on(fleet, source), counter_on(fleet, fleet.nodes[1])
    with contextlib.ExitStack() as stack:
        with barred(STEPS[step]):
            reach(fleet, sandbox, source, step)
            stack.enter_context(fleet.control_plane.expiring_watches())
        assert_whole(fleet, bystander)
        assert "running" not in copies(fleet, sandbox).values()
    wait_until_only_on(fleet, sandbox, others(fleet, source))
    assert_whole(fleet, sandbox)
    sandbox.kill()
    wait_until_tidy(fleet, before)


@contextlib.contextmanager
def without_registry(fleet):
    fleet.registry.__exit__()
    try:
        yield
    finally:
        fleet.registry.__enter__()


@only_containers
def test_without_the_registry_it_goes_back_and_is_parked_and_then_leaves_after_all(fleet, barred):
    source, before = fleet.nodes[0], parcels(fleet)
    sandbox = counter_on(fleet, source)
    with contextlib.ExitStack() as stack:
        with barred("Claimed"):
            reach(fleet, sandbox, source, "shipped")
            assert len(parcels(fleet) - before) == 1
            stack.enter_context(without_registry(fleet))
        waited = drain(fleet, source)
        assert (waited.returncode, fleet.registry.host in waited.stderr) == (1, True), waited.stderr
        assert copies(fleet, sandbox) == {source.name: "paused"}
    wait_until_only_on(fleet, sandbox, others(fleet, source))
    assert_whole(fleet, sandbox)
    sandbox.kill()
    wait_until_tidy(fleet, before)


@only_containers
def test_an_uncordon_calls_off_a_move_that_no_node_has_been_given(fleet, barred):
    source, before = fleet.nodes[0], parcels(fleet)
    sandbox = counter_on(fleet, source)
    with barred("Claimed"):
        reach(fleet, sandbox, source, "shipped")
        source.uncordon()
        wait_until_only_on(fleet, sandbox, [source])
    assert_whole(fleet, sandbox)
    wait_until_tidy(fleet, before)
    refusal = cli(fleet.gateway, "node", "wait", source.name)
    assert (refusal.returncode != 0, "is not being drained" in refusal.stderr) == (True, True)


@pytest.mark.quick
@only_containers
def test_what_cannot_move_is_parked_until_the_uncordon(fleet):
    source = fleet.nodes[0]
    mounts = {"/data": Volume.create("fixed", **source.options)}
    mounting, resting = (counter_on(fleet, source, volume_mounts=mounts) for _ in range(2))
    launch(unsavable := counter_on(fleet, source), MESSAGE_QUEUE)

    waited = drain(fleet, source)
    assert waited.returncode == 1
    for sandbox, reason in [(mounting, "mounts a volume"), (unsavable, "CRIU says")]:
        (line,) = [line for line in waited.stderr.splitlines() if sandbox.sandbox_id in line]
        assert reason in line
    assert "cannot leave: it mounts a volume" in log(fleet.gateway, mounting)
    assert copies(fleet, mounting) == {source.name: "paused"}
    assert resting.pause() is False

    source.uncordon()
    for sandbox in (mounting, unsavable):
        wait_until_only_on(fleet, sandbox, [source])
        assert_whole(fleet, sandbox)
    assert 700 < seconds_left(fleet.gateway, mounting) <= 1000
    assert copies(fleet, resting) == {source.name: "paused"}


@only_containers
@pytest.mark.parametrize("lack", ["room", "cpu"])
def test_with_no_fitting_node_it_is_parked_until_one_comes(fleet, lack):
    source, unfit, late = fleet.nodes
    feature = {"x86_64": "popcnt", "aarch64": "asimd"}[os.uname().machine]
    setting, value, reason = {
        "room": ("sandbox.max_count", 1, "no other node with the tier container has room"),
        "cpu": ("snapshot.absent_cpu_features", feature, f"lacks {feature}"),
    }[lack]
    unfit.settings[setting] = value
    try:
        unfit.restart().create()
        late.cordon()
        sandbox = counter_on(fleet, source)
        waited = drain(fleet, source)
        assert (waited.returncode, reason in waited.stderr) == (1, True), waited.stderr
        assert copies(fleet, sandbox) == {source.name: "paused"}
        late.uncordon()
        wait_until_only_on(fleet, sandbox, [late])
        assert_whole(fleet, sandbox)
        wait_for(lambda: cli(fleet.gateway, "node", "wait", source.name).returncode == 0, "the drain to end")
    finally:
        del unfit.settings[setting]
        unfit.restart()


def test_clients_need_not_know_that_a_pod_was_replaced(fleet):
    node = fleet.nodes[0]
    sandbox = counter_on(fleet, node)
    node.restart()
    fleet.wait_until_whole()
    assert_whole(fleet, sandbox)


@pytest.mark.timeout(900)
@pytest.mark.parametrize("tier", ["gvisor", "microvm"])
def test_the_other_tiers_move_there_and_back(new_fleet, tier):
    """The second departure is of a copy that has arrived, and the last start is from its disk alone."""
    settings = {"isolation.default": tier, "microvm.emulate": str(tier == "microvm"), "audit.changes": "0"}
    fleet = new_fleet(nodes=0, gateways=1, settings=settings | {"pool.gvisor": "0", "pool.microvm": "0"})
    for _ in range(2):
        node = fleet.add_node()
        shutil.copytree(Path(FETCHED) / "tiers" / tier, node.state_dir / "tiers" / tier, dirs_exist_ok=True)
        node.start()
    fleet.wait_until_whole()
    first, second = fleet.nodes
    sandbox = counter_on(fleet, first, metadata={"hutch.memory_mb": "256", "hutch.cpus": "1"})
    assert output(sandbox, "echo $HUTCH_ISOLATION").startswith(tier)
    # A machine's files travel as one disk, whatever they are.
    files = tier == "gvisor" and furnish(sandbox)

    for source, target, unread in [(first, second, "usr/bin/tac"), (second, first, "usr/bin/factor")]:
        target.uncordon()
        source.cordon()
        wait_until_only_on(fleet, sandbox, [target])
        assert_whole(fleet, sandbox)
        assert not files or belongings(sandbox) == files
        assert sandbox.files.read(f"/{unread}", format="bytes") == (Path(BASE) / unread).read_bytes()
    accepted(post(fleet.gateway, sandbox, "pause", memory=False))
    assert numbers(fleet.gateway, sandbox.connect()) == (5, None)


@only_containers
def test_the_template_goes_ahead_while_the_sandbox_runs(fleet, barred, tmp_path):
    source = fleet.nodes[0]
    (tmp_path / "Dockerfile").write_text("FROM base\nRUN echo built >/tmp/mark\n")
    succeed(source, "template", "build", "ahead", tmp_path, timeout=SLOWLY)
    sandbox = counter_on(fleet, source, template="ahead")

    def trees():
        return {tree for node in others(fleet, source) for tree in (node.state_dir / "templates").iterdir()}

    before = trees()
    with barred("Shipped"):
        reach(fleet, sandbox, source, "departed")
        assert trees() - before
    wait_until_only_on(fleet, sandbox, others(fleet, source))
    assert sandbox.files.read("/tmp/mark") == "built\n"
    succeed(fleet.gateway, "template", "rm", "ahead")
