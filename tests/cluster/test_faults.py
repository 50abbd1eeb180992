"""Parts of a fleet fail, or go away, while clients keep it busy."""

import host
import pytest
from e2b import SandboxException
from fleets import create_on
from harness import MIB, wait_for
from rig.load import Load
from teams import Team, cli
from travel import accepted, sandbox_ids

from guest import output
from wire import Envd, assert_error, shell, started_pid


@pytest.fixture
def load(fleet):
    with Load(fleet) as running:
        yield running


def failures_apart_from(load, node):
    return [failure for failure in load.failures if failure.node != node.name]


def assert_is_missed(load, node):
    """Its sandbox's error and each list name it, through either gateway."""
    lost = load.resident_of(node)
    with pytest.raises(SandboxException, match=f"is on node {node.name}, which"):
        lost.sandbox.commands.run("true")
    for gateway in load.fleet.gateways:
        assert_error(gateway.api.get(f"/sandboxes/{lost.id}"), 503, lost.id, node.name)
        reply = gateway.api.get("/v2/sandboxes")
        listed = {row["sandboxID"] for row in accepted(reply)}
        assert [each.id for each in load.residents if each.id not in listed] == [lost.id]
        assert reply.headers["Hutch-Partial"] == node.name


def assert_lists_are_whole(fleet):
    for gateway in fleet.gateways:
        reply = gateway.api.get("/v2/sandboxes")
        assert reply.is_success and "Hutch-Partial" not in reply.headers


def holders_of(fleet, resident):
    return [node for node in fleet.nodes if node.api.get(f"/sandboxes/{resident.id}").is_success]


def wait_until_drained(fleet, node, gateway=None):
    done = cli(gateway or fleet.gateway, "node", "wait", node.name, timeout=150)
    assert done.returncode == 0, done.stderr


def wait_until_all_see(fleet, node, field, value):
    def see():
        return all(gateway.nodes()[node.name][field] == value for gateway in fleet.gateways)

    wait_for(see, f"the gateways to see that {node.name} has {field} {value}", timeout=90)


# --- Nodes


@pytest.mark.parametrize("noticed", [pytest.param(True, marks=pytest.mark.quick), False])
def test_a_killed_node_takes_only_its_own_sandboxes(fleet, load, noticed):
    victim = fleet.nodes[1]
    victim.kill(noticed)
    load.wait_until_failed(load.clients_of(victim))
    load.carries_on(but=load.clients_of(victim))
    assert_is_missed(load, victim)

    fleet.heal()
    assert_error(fleet.gateway.api.get(f"/sandboxes/{load.resident_of(victim).id}"), 404)
    assert_lists_are_whole(fleet)
    load.carries_on(but=load.clients_of(victim))
    load.check_residents(but=victim)
    assert failures_apart_from(load, victim) == []


@pytest.mark.parametrize("noticed", [True, False])
def test_a_node_that_is_cut_off_is_missed_and_comes_back_with_all(fleet, load, noticed):
    victim = fleet.nodes[1]
    victim.cut_off(noticed)
    load.wait_until_failed(load.clients_of(victim))
    load.carries_on(but=load.clients_of(victim))
    assert_is_missed(load, victim)

    fleet.heal()
    assert_lists_are_whole(fleet)
    load.carries_on()
    load.check_residents()
    assert failures_apart_from(load, victim) == []


def test_a_rollout_of_every_node_loses_nothing(fleet, load):
    for node in fleet.nodes:
        assert node.stop() == 0
        fleet.heal()
        load.carries_on()
    load.check_residents()
    assert [failure for failure in load.failures if not failure.node] == []


# --- Drains


def test_a_drained_nodes_sandboxes_carry_on_elsewhere(fleet, load):
    node = fleet.nodes[1]
    node.cordon()
    wait_until_drained(fleet, node)
    assert sandbox_ids(node) == set()
    load.carries_on()
    assert failures_apart_from(load, node) == []

    load.failures.clear()
    node.kill()
    load.carries_on()
    load.check_residents()
    assert load.failures == []


def kill_source(fleet, move):
    fleet.member(move["from"]).kill()


def cut_off(fleet, name):
    fleet.member(name).cut_off()
    wait_until_all_see(fleet, fleet.member(name), "state", "unreachable")


def cut_source_off(fleet, move):
    cut_off(fleet, move["from"])


def cut_target_off(fleet, move):
    cut_off(fleet, move["node"])


def kill_gateways(fleet, move):
    for gateway in fleet.gateways:
        gateway.kill()


MOMENTS = {
    "begun": lambda move: move,
    "shipped": lambda move: move.get("fromTicket"),
    "claimed": lambda move: move.get("fromTicket") and move["node"],
}


@pytest.mark.parametrize(
    ("moment", "fault"),
    [
        ("begun", kill_gateways),
        ("shipped", kill_source),
        ("claimed", cut_source_off),
        ("claimed", cut_target_off),
    ],
)
def test_a_move_that_meets_a_fault_ends_with_one_copy(fleet, load, moment, fault):
    node = fleet.nodes[1]
    moving = load.resident_of(node)
    node.cordon()

    def reached():
        move = fleet.moves().get(moving.id, {})
        return MOMENTS[moment](move) and move

    fault(fleet, wait_for(reached, f"the move to be {moment}", timeout=120))

    fleet.heal()
    wait_for(lambda: len(holders_of(fleet, moving)) == 1, "exactly one copy", timeout=90)
    load.carries_on()
    load.check_residents()
    assert holders_of(fleet, moving) == [fleet.node_of(moving.id)]


def test_a_deleted_pod_lets_its_sandboxes_leave_only_if_its_node_is_cordoned(fleet):
    staying, leaving = fleet.nodes[:2]
    stays, leaves = create_on(fleet, staying), create_on(fleet, leaving)
    leaves.files.write("note", "kept")
    leaving.cordon()
    leaving.run_pre_stop_hook()
    assert sandbox_ids(leaving) == set()
    assert leaving.stop() == 0
    assert leaves.files.read("note") == "kept"

    home = fleet.node_of(stays)
    home.run_pre_stop_hook()
    assert home is staying and stays.sandbox_id in sandbox_ids(staying)
    assert staying.stop() == 0


# --- Gateways


@pytest.mark.quick
def test_a_killed_gateway_fails_only_its_own_calls(fleet, load):
    victim = fleet.gateways[1]
    victim.kill()
    load.wait_until_failed(load.clients_of(gateway=victim))
    load.carries_on(but=load.clients_of(gateway=victim))
    victim.start()
    load.carries_on()
    load.check_residents()
    assert {failure.gateway for failure in load.failures} == {victim.name}


def test_readers_that_stall_hold_their_commands_up_and_cost_the_gateway_little(fleet):
    sandbox = create_on(fleet, fleet.nodes[0])
    envd = Envd(fleet.gateway, sandbox)

    def resident_memory():
        return int(host.status(fleet.gateway.pid)["VmRSS"].split()[0]) * 1024

    before = resident_memory()
    with envd.start(shell("exec head -c 1G /dev/zero")) as frames:
        written, pid = [], started_pid(frames)

        def has_stalled():
            written.append(int(output(sandbox, f"sleep 0.3; awk '/^wchar/ {{ print $2 }}' /proc/{pid}/io")))
            return written[-2:] == written[-1:] * 2

        wait_for(has_stalled, "the command to be held up")
        assert 0 < written[-1] < 100 * MIB
        assert resident_memory() - before < 8 * MIB


# --- The API server


@pytest.mark.parametrize("how", ["stopped", "hidden"])
def test_no_call_fails_while_the_api_server_is_away(fleet, load, how):
    def carry_on():
        load.carries_on()
        assert_lists_are_whole(fleet)
        for gateway in fleet.gateways:
            assert gateway.http.get("/hutch/v1/gateway/health").is_success
        load.carries_on()

    if how == "hidden":
        with fleet.control_plane.hidden():
            carry_on()
    else:
        fleet.control_plane.stop()
        try:
            carry_on()
        finally:
            fleet.control_plane.start()

    fleet.nodes[2].report(ready=False)
    wait_until_all_see(fleet, fleet.nodes[2], "ready", False)
    team = Team(fleet.gateway)
    for node in fleet.nodes:
        headers = {"X-API-Key": team.key}
        wait_for(lambda: node.http.get("/v2/sandboxes", headers=headers).is_success, "the key")  # noqa: B023
    load.check_residents()
    assert load.failures == []


def test_watches_that_have_expired_catch_up_with_all_that_they_missed(fleet):
    renewed, records = fleet.nodes[2], f"/apis/hutch.dev/v1/namespaces/{fleet.namespace}/records"
    earlier = {record["metadata"]["name"] for record in fleet.records()}
    headers = {"X-API-Key": Team(fleet.gateway).key}
    logged = {member: len(member.log) for member in fleet.gateways + fleet.nodes[:2]}

    with Load(fleet, fleet.nodes[:2]) as load:
        with fleet.control_plane.expiring_watches():
            for record in fleet.records():
                if record["metadata"]["name"] not in earlier and record["spec"]["kind"] == "key":
                    fleet.control_plane.delete(f"{records}/{record['metadata']['name']}")
            renewed.stop()
            renewed.launch()
            load.carries_on()
            assert fleet.nodes[0].http.get("/v2/sandboxes", headers=headers).is_success

        renewed.wait_until_ready()
        fleet.wait_until_whole()
        wait_for(
            lambda: (
                {node.http.get("/v2/sandboxes", headers=headers).status_code for node in fleet.nodes} == {401}
            ),
            "the key to be gone",
            timeout=90,
        )
        load.carries_on()
        load.check_residents()
    assert [failure for failure in load.failures if failure.node != "another"] == []
    for member, start in logged.items():
        assert "too old resource version" in member.log[start:], member.name
