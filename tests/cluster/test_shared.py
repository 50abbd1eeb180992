"""Keys, teams, quotas, rules and secrets hold on every node."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import Sandbox, SandboxException
from fleets import fresh_name, one_on_each, try_create
from harness import Server, wait_for
from outside.client import curl
from outside.names import fresh
from teams import SMALL, Team, succeed
from travel import accepted, post, snapshot

from guest import output
from wire import assert_error


@pytest.fixture
def team(fleet):
    made = Team(fleet.gateway)
    yield made
    fleet.heal()
    made.clear()


def statuses(members, key):
    return {member.http.get("/v2/sandboxes", headers={"X-API-Key": key}).status_code for member in members}


def await_reports(fleet):
    def are_current():
        known = fleet.gateway.nodes()
        return all(
            known[node.name]["sandboxes"] == len(accepted(node.api.get("/hutch/v1/node/sandboxes")))
            for node in fleet.nodes
        )

    wait_for(are_current, "the gateway to hear from all nodes")


def revoke(fleet, team):
    for row in accepted(fleet.gateway.api.get("/hutch/v1/keys")):
        if row["team"] == team.name:
            accepted(fleet.gateway.api.delete(f"/hutch/v1/keys/{row['id']}"))


@pytest.mark.quick
def test_a_key_works_everywhere_once_it_is_made_and_nowhere_once_it_is_revoked(fleet):
    for _ in range(3):
        team = Team(fleet.gateway)
        assert statuses(fleet.nodes + fleet.gateways, team.key) == {200}
        assert team.key not in json.dumps(fleet.records())
        revoke(fleet, team)
        assert statuses(fleet.nodes + fleet.gateways, team.key) == {401}


def test_a_node_that_was_cut_off_serves_no_key_that_was_revoked_meanwhile(fleet):
    team, node = Team(fleet.gateway), fleet.nodes[1]
    body = {"templateID": "base", "metadata": SMALL}
    made = accepted(node.http.post("/v2/sandboxes", json=body, headers={"X-API-Key": team.key}))
    node.cut_off()
    wait_for(lambda: fleet.gateway.nodes()[node.name]["state"] == "unreachable", "the node to be missed")
    revoke(fleet, team)
    node.reconnect()

    def is_refused():
        status = team.call("GET", f"/sandboxes/{made['sandboxID']}").status_code
        assert status in (401, 503)
        return status == 401

    wait_for(is_refused, "the node to catch up", timeout=90)


def test_a_node_that_joins_has_all_before_it_serves(new_fleet):
    fleet = new_fleet(nodes=1, gateways=1)
    team = Team(fleet.gateway)
    team.limit("--sandboxes", "1")
    accepted(fleet.gateway.api.put("/hutch/v1/rules", json={"text": "deny command id"}))
    accepted(
        fleet.gateway.api.post("/secrets", json={"name": "TOKEN", "value": "v" * 20, "hosts": ["a.test"]})
    )
    late = fleet.add_node().start()
    assert statuses([late], team.key) == {200}
    for path in ("/hutch/v1/rules", "/hutch/v1/keys", "/secrets"):
        assert accepted(late.api.get(path)) == accepted(fleet.nodes[0].api.get(path))
    with pytest.raises(SandboxException, match="denied by the rule"):
        late.create().commands.run("id")


def test_a_node_that_starts_while_the_api_server_is_away_has_its_own_copy(new_fleet):
    fleet = new_fleet(nodes=1, gateways=1)
    team, (node,) = Team(fleet.gateway), fleet.nodes
    with fleet.control_plane.hidden():
        node.kill(noticed=False)
        node.start()
        fleet.control_plane.get("/api/v1/nodes")
        assert statuses([node], team.key) == {200}


def test_a_change_is_refused_while_the_api_server_is_away(fleet, team):
    with fleet.control_plane.hidden():
        assert_error(
            fleet.gateway.api.put("/hutch/v1/rules", json={"text": "deny command id"}), 503, "Kubernetes"
        )
        team.create()
    assert not accepted(fleet.gateway.api.get("/hutch/v1/rules"))["text"]


def test_teams_see_nothing_of_each_other_on_any_node(fleet, team):
    sandboxes = one_on_each(fleet)
    name = snapshot(fleet.gateway, sandboxes[1])
    volume = accepted(fleet.nodes[2].api.post("/volumes", json={"name": fresh_name()}))
    for path in ("/v2/sandboxes", "/snapshots", "/volumes"):
        assert accepted(team.call("GET", path)) == []
    for sandbox in sandboxes:
        assert_error(team.call("DELETE", f"/sandboxes/{sandbox.sandbox_id}"), 404)
    assert_error(team.try_create(templateID=name), 404)
    assert_error(team.call("GET", f"/volumes/{volume['volumeID']}"), 404)
    assert team.try_create(volumeMounts=[{"name": volume["name"], "path": "/data"}]).is_client_error
    assert_error(team.call("GET", "/hutch/v1/nodes"), 403)


@pytest.mark.quick
def test_a_quota_counts_the_sandboxes_of_all_nodes(fleet, team):
    team.limit("--sandboxes", "5")
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: team.try_create(), range(12)))
    made = [reply for reply in replies if reply.is_success]
    assert len(made) == team.usage()["used"]["sandboxes"] == 5
    assert len({reply.headers["Hutch-Node"] for reply in made}) > 1
    for reply in replies:
        if reply not in made:
            assert_error(reply, 429, "quota")
    accepted(team.call("DELETE", f"/sandboxes/{made[0].json()['sandboxID']}"))
    team.create()
    assert_error(team.try_create(), 429, "quota")


def test_each_further_gateway_lets_one_create_past_a_quota_at_most(fleet, team):
    team.limit("--sandboxes", "6")
    head = {"X-API-Key": team.key}
    with ThreadPoolExecutor(12) as pool:
        replies = list(pool.map(lambda turn: try_create(fleet.gateways[turn % 2], head), range(24)))
    assert sum(reply.is_success for reply in replies) in (6, 7)


def test_the_sandboxes_of_a_node_that_is_cut_off_still_count(fleet, team):
    team.limit("--sandboxes", "3")
    holder = [team.try_create().headers["Hutch-Node"] for _ in range(3)][0]
    await_reports(fleet)
    fleet.member(holder).cut_off()
    wait_for(lambda: fleet.gateway.nodes()[holder]["state"] == "unreachable", "the node to be missed")
    assert_error(team.try_create(), 429, "quota")


def test_rules_bind_sandboxes_that_already_run_on_every_node(fleet):
    sandboxes = one_on_each(fleet)
    accepted(fleet.gateways[1].api.put("/hutch/v1/rules", json={"text": "deny command id"}))
    try:
        assert_error(fleet.gateway.api.put("/hutch/v1/rules", json={"text": "block it"}), 400, "line 1")
        for sandbox in sandboxes:
            with pytest.raises(SandboxException, match="denied by the rule"):
                sandbox.commands.run("id")
    finally:
        succeed(fleet.gateway, "rules", "clear")
    assert all(output(sandbox, "id -un") == "user" for sandbox in sandboxes)


def test_changes_that_race_on_different_nodes_leave_all_in_one_state(fleet, team):
    def change(number):
        node = fleet.nodes[number % 3]
        return node.api.patch(f"/hutch/v1/teams/{team.name}/quota", json={"sandboxes": number + 1})

    with ThreadPoolExecutor(6) as pool:
        assert {reply.status_code for reply in pool.map(change, range(18))} <= {200, 204, 409}
    head = {"X-API-Key": team.key}

    def quotas():
        return [accepted(node.http.get("/hutch/v1/usage", headers=head))[0]["quota"] for node in fleet.nodes]

    wait_for(lambda: (seen := quotas()) == [seen[0]] * 3, "all nodes to agree")


def test_a_single_servers_folder_becomes_a_node_with_its_files_and_says_what_it_lost(new_fleet):
    fleet = new_fleet(nodes=1, gateways=1)
    node = fleet.add_node()
    single = Server(node.state_dir, node.settings, ephemeral=False).start()
    try:
        team, sandbox = Team(single), single.create(metadata=SMALL)
        sandbox.files.write("note", "kept")
        name = snapshot(single, sandbox, memory=False)
        accepted(post(single, sandbox, "pause", memory=False))
    finally:
        single.stop()
    node.start()
    fleet.wait_until_whole()
    for heir in (
        fleet.gateway.create(template=name),
        Sandbox.connect(sandbox.sandbox_id, **fleet.gateway.options),
    ):
        assert heir.files.read("note") == "kept"
    assert statuses([node, fleet.gateway], team.key) == {401}
    assert "do not hold in a fleet: make them again" in node.log
    assert "do not hold" not in fleet.nodes[0].log


def test_a_secret_is_filled_in_on_every_node_and_is_nowhere_in_the_clear(new_fleet, world):
    fleet, host = new_fleet(settings={name: str(value) for name, value in world.settings.items()}), fresh()
    values = [f"sk-{fresh_name()}" for _ in range(2)]
    accepted(fleet.gateway.api.post("/secrets", json={"name": "TOKEN", "value": values[0], "hosts": [host]}))
    sandboxes = one_on_each(fleet, metadata={"hutch.secrets": "TOKEN"}, network={"allow_out": [host]})

    def sent():
        world.forget()
        for sandbox in sandboxes:
            curl(sandbox, f'--header "X-Token: $TOKEN" https://{host}/')
        return [request.headers["X-Token"] for request in world.requests]

    assert sent() == [values[0]] * 3
    accepted(fleet.gateways[1].api.post("/secrets/TOKEN", json={"value": values[1]}))
    assert sent() == [values[1]] * 3
    assert "sk-" not in json.dumps([record["spec"] for record in fleet.records()])


def test_a_team_at_its_quota_keeps_its_sandboxes_through_a_drain_and_a_rollout(fleet, team):
    team.limit("--sandboxes", "2", "--disk", "128M")
    ids = [team.create(timeout=600) for _ in range(2)]

    def holder():
        return fleet.member(team.call("GET", f"/sandboxes/{ids[0]}").headers["Hutch-Node"])

    def all_run():
        return [row["state"] for row in accepted(team.call("GET", "/v2/sandboxes"))] == ["running"] * 2

    (source := holder()).cordon()
    succeed(fleet.gateway, "node", "wait", source.name, timeout=200)
    wait_for(all_run, "both to run")
    assert (target := holder()) is not source
    await_reports(fleet)
    target.stop()
    wait_for(lambda: fleet.gateway.nodes()[target.name]["state"] == "unreachable", "the node to be missed")
    assert_error(team.try_create(), 429, "quota")
    target.start()
    wait_for(all_run, "both to run again")


def test_a_list_is_one_request_of_a_teams_rate(fleet, team):
    def seen_rate():
        return sum(accepted(node.api.get(f"/hutch/v1/node/use/{team.name}"))[-1] for node in fleet.nodes)

    def list_and_look():
        accepted(team.call("GET", "/v2/sandboxes"))
        return seen_rate()

    team.limit("--request-rate", "1000")
    assert wait_for(list_and_look, "a node to count the requests") == 1
    assert {list_and_look() for _ in range(30)} == {1}


def test_a_node_that_cannot_follow_the_records_gets_no_work(new_fleet):
    fleet = new_fleet(nodes=2, gateways=1)
    node = fleet.nodes[1]
    # In the tests' own namespace: what the API server sends to this node is lost.
    rule = ["from", fleet.control_plane.address.ip, "to", node.ip, "blackhole"]
    subprocess.run(["ip", "rule", "add", *rule], check=True)
    team = Team(fleet.nodes[0])
    wait_for(lambda: fleet.gateway.nodes()[node.name]["state"] == "unready", "it to be passed over")
    assert {try_create(fleet.gateway, {"X-API-Key": team.key}).headers["Hutch-Node"] for _ in range(6)} == {
        "node-1"
    }
    subprocess.run(["ip", "rule", "del", *rule], check=True)
    fleet.wait_until_whole()
    assert statuses([node], team.key) == {200}


def test_a_deletion_holds_on_a_node_that_missed_it_while_the_others_restart(new_fleet):
    fleet = new_fleet(nodes=2, gateways=1)
    informed, behind = fleet.nodes
    secret = accepted(fleet.gateway.api.post("/secrets", json={"name": "TOKEN", "value": "v" * 20}))
    rule = ["from", fleet.control_plane.address.ip, "to", behind.ip, "blackhole"]
    subprocess.run(["ip", "rule", "add", *rule], check=True)
    try:
        assert informed.api.delete(f"/secrets/{secret['secretID']}").is_success
        wait_for(lambda: fleet.gateway.nodes()[behind.name]["state"] == "unready", "it to be passed over")
        assert informed.stop() == 0
        # Each refusal takes the node 2 s, in which the gateway looks at its nodes anew.
        for _ in range(2):
            assert_error(fleet.gateway.api.get("/secrets"), 503, "latest keys")
        informed.start()
        wait_for(lambda: fleet.gateway.api.get("/secrets").is_success, "the other to be back")
        for _ in range(2):
            assert_error(fleet.gateway.api.get("/hutch/v1/audit/head", params={"node": behind.name}), 503)
        assert accepted(fleet.gateway.api.get("/secrets")) == []
    finally:
        subprocess.run(["ip", "rule", "del", *rule], check=True)


def add_ballast(fleet, record, count):
    """Copies of a template's Record, each of almost 1 MiB."""
    for number in range(count):
        name, document = f"copy{number}", json.loads(record["spec"]["document"])
        document |= {"id": f"{number:020}", "name": name, "ballast": "x" * 1_000_000}
        spec = record["spec"] | {"id": f"{document['team']}/{name}", "document": json.dumps(document)}
        copy = record | {"metadata": {"name": name}, "spec": spec}
        fleet.control_plane.create(f"/apis/hutch.dev/v1/namespaces/{fleet.namespace}/records", copy)


def test_a_teams_templates_are_bounded_and_records_too_large_for_one_page_are_listed(new_fleet):
    fleet = new_fleet(nodes=1, gateways=1)
    team = Team(fleet.gateway)
    accepted(team.call("POST", "/v3/templates", json={"name": "first"}))
    fleet.nodes[0].stop()
    add_ballast(fleet, next(each for each in fleet.records() if each["spec"]["kind"] == "template"), 70)
    fleet.heal()
    wait_for(lambda: team.call("GET", "/templates/aliases/copy9").is_success, "the list", timeout=200)
    assert_error(team.call("POST", "/v3/templates", json={"name": "second"}), 429, "16 MiB")
    accepted(fleet.gateway.api.post("/v3/templates", json={"name": "second"}))
