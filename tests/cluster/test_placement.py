"""Which node gets a create."""

import collections
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from fleets import fresh_name, try_create
from harness import FETCHED, wait_for
from rig.members import children_of
from travel import accepted, delete_all, launch, sandbox_ids

from wire import assert_error


def placed(replies):
    assert all(reply.status_code == 201 for reply in replies), [reply.text for reply in replies]
    return collections.Counter(reply.headers["Hutch-Node"] for reply in replies)


def memory_limit_of_pod(node):
    name = f"hutch-{node.pod.uid}"
    lines = Path(f"/proc/{node.pid}/cgroup").read_text().splitlines()
    paths = {line.split(":")[1]: line.split(":", 2)[2].rpartition(f"/{name}")[0] for line in lines}
    if "memory" in paths:
        return Path(f"/sys/fs/cgroup/memory{paths['memory']}/{name}/memory.limit_in_bytes")
    return Path(f"/sys/fs/cgroup{paths['']}/{name}/memory.max")


def burst(fleet, count, **options):
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda turn: try_create(fleet.gateways[turn % 2], **options), range(count)))


@pytest.fixture
def fleet(fleet):
    """A gateway goes by what it last heard, which may be of the test before."""
    wait_for(
        lambda: not any(row["sandboxes"] for gateway in fleet.gateways for row in gateway.nodes().values()),
        "the gateways to hear that the nodes are empty",
    )
    return fleet


@pytest.mark.quick
def test_creates_spread_over_the_nodes(fleet):
    counts = placed(burst(fleet, 30))
    assert len(counts) == 3
    assert min(counts.values()) >= 5, counts


def test_creates_go_where_there_is_most_room(fleet):
    for node in fleet.nodes[:2]:
        for _ in range(25):
            accepted(try_create(node))
    wait_for(
        lambda: sum(row["sandboxes"] for row in fleet.gateway.nodes().values()) == 50,
        "the gateway to hear of them",
    )
    assert placed([try_create(fleet.gateway) for _ in range(10)]) == {"node-3": 10}


@pytest.mark.quick
def test_a_repeated_create_finds_its_first_through_any_gateway(fleet):
    for _ in range(5):
        key = {"Idempotency-Key": fresh_name()}
        ids = {accepted(try_create(fleet.gateways[turn % 2], key))["sandboxID"] for turn in range(6)}
        assert len(ids) == 1
    assert len(sandbox_ids(fleet.gateway)) == 5


def test_repeats_that_race_through_one_gateway_make_one_sandbox(fleet):
    key = {"Idempotency-Key": fresh_name()}
    with ThreadPoolExecutor(8) as pool:
        ids = set(pool.map(lambda _: accepted(try_create(fleet.gateway, key))["sandboxID"], range(8)))
    assert ids == sandbox_ids(fleet.gateway)
    assert len(ids) == 1


def test_repeats_that_race_through_two_gateways_make_one_sandbox(fleet):
    for _ in range(20):
        replies = burst(fleet, 4, headers={"Idempotency-Key": fresh_name()})
        assert len({accepted(reply)["sandboxID"] for reply in replies}) == 1
    assert len(sandbox_ids(fleet.gateway)) == 20


def test_a_wrong_create_is_refused_as_by_one_server(fleet):
    for fields in [
        {"templateID": "missing"},
        {"templateID": 7},
        {"metadata": {"hutch.isolation": "wood"}},
        {"metadata": {"hutch.isolation": "gvisor"}},
        {"metadata": {"hutch.unknown": "1"}},
        {"volumeMounts": [{"name": "missing", "path": "/data"}]},
        {"volumeMounts": [7, None]},
    ]:
        through, direct = try_create(fleet.gateway, **fields), try_create(fleet.nodes[0], **fields)
        assert (through.status_code, through.json()) == (direct.status_code, direct.json())
        assert through.is_client_error
    for body in [b"", b"{", b"[]", b"[" * 100_000]:
        assert_error(fleet.gateway.api.post("/v2/sandboxes", content=body), 400)


def test_a_node_that_refuses_is_passed_over_until_all_are_full(new_fleet):
    fleet = new_fleet(nodes=0)
    for count in (1, 2, 6):
        node = fleet.add_node()
        node.settings["sandbox.max_count"] = count
        node.start()
    fleet.wait_until_whole()
    assert placed(burst(fleet, 9)) == {"node-1": 1, "node-2": 2, "node-3": 6}
    for _ in range(2):
        refusal = try_create(fleet.gateway)
        assert_error(refusal, 429, "sandbox.max_count")
        assert refusal.headers["Retry-After"]
        wait_for(lambda: {row["state"] for row in fleet.gateway.nodes().values()} == {"full"}, "full nodes")
    delete_all(fleet.gateway)
    assert sum(placed(burst(fleet, 9)).values()) == 9


def test_a_create_goes_to_a_node_with_its_tier(new_fleet):
    fleet = new_fleet(nodes=2, gateways=1)
    node = fleet.add_node()
    shutil.copytree(Path(FETCHED) / "tiers/gvisor", node.state_dir / "tiers/gvisor")
    node.start()
    fleet.wait_until_whole()
    strong = [try_create(fleet.gateway, metadata={"hutch.isolation": "gvisor"}) for _ in range(4)]
    assert placed(strong) == {"node-3": 4}


def test_a_fleet_without_nodes_says_so(new_fleet):
    fleet = new_fleet(nodes=0, gateways=1)
    for reply in [try_create(fleet.gateway), fleet.gateway.api.get("/v2/sandboxes")]:
        assert_error(reply, 503, "no node")
        assert reply.headers["Retry-After"]
    assert fleet.gateway.http.get("/health").status_code == 503
    fleet.add_node().start()
    wait_for(lambda: fleet.gateway.http.get("/health").is_success, "the fleet to be healthy")
    accepted(try_create(fleet.gateway))


def test_a_node_keeps_within_its_pods_limit_of_memory(new_fleet):
    fleet = new_fleet(nodes=0, gateways=1, settings={"memory.reserve": "400M"})
    node = fleet.add_node().start()
    limit = memory_limit_of_pod(node)
    limit.write_text(str(1 << 30))
    for pid in children_of(node.pid):
        if Path(f"/proc/{pid}/comm").read_text() == "hutch-api\n":
            os.kill(pid, signal.SIGKILL)  # It looks for the limit at its start.
    wait_for(lambda: fleet.gateway.nodes().get(node.name, {}).get("memoryMB") == 1024, "the limit to show")
    fleet.wait_until_whole()
    hog = fleet.gateway.create()
    launch(hog, "import time; held = b'x' * (700 << 20); print(flush=True); time.sleep(100)")
    assert_error(try_create(fleet.gateway), 429, "memory.reserve")
    hog.kill()
    wait_for(lambda: try_create(fleet.gateway).is_success, "room again")
