"""Lists that are merged from all nodes."""

import random
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import Sandbox, SandboxQuery
from fleets import one_on_each, pages, try_create
from teams import SMALL
from travel import accepted, snapshot

from wire import assert_error


def populate(fleet, count):
    """At once, so that some share a millisecond. The first node gets most."""
    dice = random.Random(11)
    nodes = dice.choices(fleet.nodes, weights=[6, 2, 1], k=count)

    def create(number):
        metadata = {**SMALL, "third": str(number % 3)}
        return accepted(try_create(nodes[number], metadata=metadata, timeout=300))["sandboxID"]

    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(create, range(count)))


def ids(rows):
    return [row["sandboxID"] for row in rows]


@pytest.mark.quick
def test_pages_hold_each_sandbox_once_and_in_order(fleet):
    made = populate(fleet, 24)
    for order in ("desc", "asc"):
        (whole,) = pages(fleet.gateways, "/v2/sandboxes", order=order)
        times = [row["startedAt"] for row in whole]
        assert sorted(ids(whole)) == sorted(made)
        assert times == sorted(times, reverse=order == "desc")
        for limit in (1, 2, 5, 23, 24):
            got = list(pages(fleet.gateways, "/v2/sandboxes", order=order, limit=limit))
            assert [row for page in got for row in ids(page)] == ids(whole)
            assert all(len(page) == limit for page in got[:-1])
    paginator = Sandbox.list(SandboxQuery(metadata={"third": "1"}), limit=3, **fleet.gateway.options)
    found = []
    while paginator.has_next:
        found += [row.sandbox_id for row in paginator.next_items()]
    assert sorted(found) == sorted(made[1::3])
    assert sorted(ids(accepted(fleet.gateway.api.get("/sandboxes")))) == sorted(made)


def test_a_list_longer_than_any_nodes_page_is_whole(fleet):
    made = populate(fleet, 230)
    got = list(pages(fleet.gateways, "/v2/sandboxes"))
    assert [len(page) for page in got] == [100, 100, 30]
    assert sorted(row for page in got for row in ids(page)) == sorted(made)


def test_paging_misses_none_that_stays_while_others_come_and_go(fleet):
    made, dice = populate(fleet, 30), random.Random(5)
    leaving, seen = dice.sample(made, 8), []
    staying = set(made) - set(leaving)
    for page in pages(fleet.gateways, "/v2/sandboxes", limit=3):
        seen += ids(page)
        accepted(try_create(fleet.gateway))
        if leaving:
            accepted(fleet.gateway.api.delete(f"/sandboxes/{leaving.pop()}"))
    assert len(seen) == len(set(seen))
    assert staying <= set(seen) <= set(made)


def test_snapshots_are_paged_newest_first(fleet):
    sandboxes = one_on_each(fleet)
    made = [snapshot(fleet.gateway, sandbox) for _ in range(2) for sandbox in sandboxes]
    got = [row["snapshotID"] for page in pages(fleet.gateways, "/snapshots", limit=2) for row in page]
    assert got == made[::-1]
    (own,) = pages(fleet.gateways, "/snapshots", sandboxID=sandboxes[1].sandbox_id)
    assert [row["snapshotID"] for row in own] == [made[4], made[1]]


@pytest.mark.parametrize(
    "query", ["limit=0", "limit=101", "limit=x", "nextToken=x", "nextToken=1-x", "state=x", "order=x"]
)
def test_a_wrong_query_is_refused(fleet, query):
    assert_error(fleet.gateway.api.get(f"/v2/sandboxes?{query}"), 400, query.split("=")[0])


def test_totals_are_those_of_the_fleet(fleet):
    sandboxes = one_on_each(fleet)
    api = fleet.gateway.api
    assert accepted(api.get("/hutch/v1/server"))["sandboxes"] == 3
    (own,) = [row for row in accepted(api.get("/hutch/v1/usage")) if row["id"] == "default"]
    assert (own["used"]["sandboxes"], own["used"]["memoryMB"]) == (3, 3 * 64)
    wanted = ",".join(sandbox.sandbox_id for sandbox in sandboxes)
    latest = accepted(api.get("/sandboxes/metrics", params={"sandbox_ids": wanted}))["sandboxes"]
    assert set(latest) == set(wanted.split(","))
    text = api.get("/hutch/v1/metrics").text
    families = re.findall(r"^# TYPE (\w+)", text, re.MULTILINE)
    assert len(set(families)) == len(families)
    for name in ("hutch_node_up", "hutch_sandboxes"):
        ones = re.findall(rf'^{name}{{node="(.*?)".*}} 1$', text, re.MULTILINE)
        assert sorted(ones) == [node.name for node in fleet.nodes]


def test_every_list_names_the_node_that_it_lacks(fleet):
    sandboxes = one_on_each(fleet)
    paths = ["/v2/sandboxes", "/sandboxes", "/snapshots", "/volumes"]
    paths += [f"/hutch/v1/{name}" for name in ("approvals", "audit", "usage", "server", "metrics")]
    assert not any("Hutch-Partial" in fleet.gateway.api.get(path).headers for path in paths)
    fleet.nodes[1].kill()
    for path in paths:
        reply = fleet.gateway.api.get(path)
        assert (reply.status_code, reply.headers.get("Hutch-Partial")) == (200, "node-2"), path
    assert ids(fleet.gateway.api.get("/v2/sandboxes").json()) == [sandboxes[i].sandbox_id for i in (2, 0)]
