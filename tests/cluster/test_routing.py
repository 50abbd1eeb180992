"""Any gateway leads every call to the node that has its sandbox, snapshot, volume or approval."""

import os
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from e2b import PtySize, Sandbox, SandboxException
from fleets import create_on, fresh_name, one_on_each, try_create
from harness import wait_for
from oversight import Overseer
from travel import accepted, fork, numbers, post, prime, snapshot

from guest import output, serve
from wire import assert_error, routing


@pytest.mark.quick
def test_the_sdk_works_on_every_node_through_either_gateway(fleet):
    content = os.urandom(3 << 20)
    for node, made in zip(fleet.nodes, one_on_each(fleet), strict=True):
        assert fleet.node_of(made) is node
        made.files.write("big", content)
        same = Sandbox.connect(made.sandbox_id, **fleet.gateways[1].options)
        assert same.files.read("big", format="bytes") == content
        cat = same.commands.run("cat", background=True, stdin=True)
        made.commands.send_stdin(cat.pid, "through both\n")
        assert next(iter(cat))[0] == "through both\n"
        assert same.kill()
        assert not made.is_running()
        assert_error(fleet.gateway.api.get(f"/sandboxes/{made.sandbox_id}"), 404, made.sandbox_id)


def test_terminals_ports_and_signed_urls_are_routed(fleet):
    sandbox = create_on(fleet, fleet.nodes[2], secure=True)
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    sandbox.pty.send_stdin(terminal.pid, b"echo $((6 * 7)); exit\n")
    assert b"42" in b"".join(pty for _, _, pty in terminal)
    serve(sandbox)
    by_header = fleet.gateways[1].http.get("/", headers=routing(sandbox, 8000))
    by_name = fleet.gateways[1].http.get("/", headers={"Host": sandbox.get_host(8000)})
    assert (by_header.status_code, by_name.status_code) == (200, 200)
    sandbox.files.write("signed", "text")
    url = httpx.URL(sandbox.download_url("signed"))
    assert fleet.gateways[1].http.get(url.raw_path.decode()).text == "text"
    assert fleet.gateway.http.get(url.raw_path.decode().replace("signed", "other")).status_code == 401


def test_forks_and_copies_of_a_snapshot_are_made_where_their_source_is(fleet):
    for node in fleet.nodes:
        source = prime(fleet.gateway, create_on(fleet, node), 7)
        name = snapshot(fleet.gateway, source)
        for copy in [*fork(fleet.gateway, source), fleet.gateways[1].create(template=name)]:
            assert fleet.node_of(copy) is node
            assert numbers(fleet.gateway, copy) == (7, 7)
        assert Sandbox.delete_snapshot(name, **fleet.gateways[1].options)
        assert_error(try_create(fleet.gateway, templateID=name), 404)


def test_a_name_stands_for_one_snapshot_in_all_the_fleet(fleet):
    name = fresh_name()
    for number, sandbox in enumerate(one_on_each(fleet)):
        sandbox.files.write("number", str(number))
        snapshot(fleet.gateway, sandbox, name=name)
        assert fleet.gateways[1].create(template=name).files.read("number") == str(number)
    assert len(accepted(fleet.gateway.api.get("/snapshots"))) == 1


def test_a_namesake_that_was_away_yields_to_the_newer_and_is_deleted_with_it(fleet):
    name = fresh_name()
    for node in fleet.nodes:  # Past the gateways, so that none is replaced.
        sandbox = node.create()
        sandbox.files.write("maker", node.name)
        snapshot(node, sandbox, name=name, memory=False)
    assert fleet.gateway.create(template=name).files.read("maker") == "node-3"
    assert Sandbox.delete_snapshot(name, **fleet.gateway.options)
    assert_error(try_create(fleet.gateway, templateID=name), 404)


def test_a_snapshot_of_a_dead_node_is_not_called_missing(fleet):
    name = snapshot(fleet.gateway, create_on(fleet, fleet.nodes[1]), memory=False)
    fleet.nodes[1].kill()
    assert_error(try_create(fleet.gateway, templateID=name), 503, "node-2")
    assert_error(fleet.gateway.api.delete(f"/templates/{name.replace('/', '%2F')}"), 503, "node-2")
    accepted(try_create(fleet.gateway))


def test_a_visitor_is_not_told_which_node_is_away(fleet):
    node = fleet.nodes[1]
    sandbox = create_on(fleet, node, secure=True)
    signed = httpx.URL(sandbox.download_url("a")).raw_path.decode()
    node.kill()
    assert_error(fleet.gateway.api.get(f"/sandboxes/{sandbox.sandbox_id}"), 503, node.name)
    for reply in [
        fleet.gateway.http.get("/", headers=routing(sandbox, 8000)),
        fleet.gateway.http.get(signed),
    ]:
        assert_error(reply, 503, "try again")
        assert node.name not in reply.text + str(reply.headers)


def test_a_build_of_a_dead_node_is_not_called_missing(fleet):
    begun = fleet.gateway.api.post("/v3/templates", json={"name": fresh_name()})
    template = f"/templates/{accepted(begun)['templateID']}"
    status = f"{template}/builds/{begun.json()['buildID']}/status"
    accepted(fleet.gateways[1].api.get(status))
    assert_error(fleet.gateway.api.get(f"{template}/builds/none/status"), 404)
    assert fleet.gateway.api.head(f"{template}/builds/none/status").status_code == 404
    fleet.member(begun.headers["Hutch-Node"]).kill()
    assert_error(fleet.gateway.api.get(status), 503, begun.headers["Hutch-Node"])
    accepted(fleet.gateway.api.delete(template))


def test_a_snapshot_on_another_node_is_refused_for_a_rollback_or_a_diff(fleet):
    source, other, _ = one_on_each(fleet)
    name = snapshot(fleet.gateway, source, memory=False)
    for reply in [
        post(fleet.gateway, other, "rollback", snapshot=name),
        fleet.gateway.api.get(f"/hutch/v1/sandboxes/{other.sandbox_id}/diff", params={"snapshot": name}),
    ]:
        assert_error(reply, 409, "node-1", "node-2")
    accepted(post(fleet.gateway, source, "rollback", snapshot=name))
    other.kill()
    assert_error(post(fleet.gateway, other, "rollback", snapshot=name), 404, other.sandbox_id)


def test_a_volume_draws_its_sandboxes_to_its_node(fleet):
    names = [fresh_name() for _ in fleet.nodes]
    for node, name in zip(fleet.nodes, names, strict=True):
        made = accepted(node.api.post("/volumes", json={"name": name}))
        head = {"Authorization": f"Bearer {made['token']}"}
        path = f"/volumecontent/{made['volumeID']}/file"
        accepted(fleet.gateways[1].http.put(path, params={"path": "/note"}, content=name, headers=head))
        sandbox = fleet.gateway.create(volume_mounts={"/data": name})
        assert fleet.node_of(sandbox) is node
        assert output(sandbox, "cat /data/note") == name
        assert_error(fleet.gateway.api.post("/volumes", json={"name": name}), 409, name)
    assert {row["name"] for row in accepted(fleet.gateway.api.get("/volumes"))} == set(names)
    with pytest.raises(SandboxException, match="node-1.*node-2.*no sandbox can have both"):
        fleet.gateway.create(volume_mounts={"/a": names[0], "/b": names[1]})


def test_a_teams_volumes_gather_on_one_node(fleet):
    names = [fresh_name() for _ in range(4)]
    for turn, name in enumerate(names):
        accepted(fleet.gateways[turn % 2].api.post("/volumes", json={"name": name}))
    sandbox = fleet.gateway.create(volume_mounts={f"/mnt/{name}": name for name in names})
    assert output(sandbox, "ls /mnt").split() == sorted(names)


@pytest.mark.quick
def test_approvals_of_all_nodes_are_listed_in_order_and_decided_anywhere(fleet):
    sandboxes = one_on_each(fleet)
    with ThreadPoolExecutor() as pool:
        first, second = (Overseer(gateway, pool) for gateway in fleet.gateways)
        first.rule("ask command echo*")
        try:
            held = [first.hold(output, sandbox, "echo done") for sandbox in reversed(sandboxes)]
            assert [row["id"] for row in second.waiting()] == [approval["id"] for _, approval in held]
            second.decide(held[0][1], "deny")
            with pytest.raises(SandboxException, match="denied"):
                held[0][0].result()
            for future, approval in held[1:]:
                second.decide(approval, "approve")
                assert future.result() == "done"
        finally:
            first.rule()
            for row in first.waiting():
                first.decide(row, "deny")


def test_a_client_that_hangs_up_is_missed_on_the_node(fleet):
    sandbox = create_on(fleet, fleet.nodes[0], metadata={"hutch.rules": "ask command touch*"})
    with pytest.raises(Exception, match="(?i)time"):
        sandbox.commands.run("touch made", timeout=1, request_timeout=1)
    wait_for(lambda: not accepted(fleet.gateway.api.get("/hutch/v1/approvals")), "the approval to end")
    assert not sandbox.files.exists("made")


@pytest.mark.parametrize(
    "name", ["x", "a" * 21, "a" * 300, "%00", "%zz", "..%2F..", "%0D%0AX:%20y", "%C3%28"]
)
def test_an_id_that_no_node_has_gets_what_one_server_says(fleet, name):
    for path in [f"/sandboxes/{name}", f"/volumes/{name}", f"/hutch/v1/approvals/{name}"]:
        through, direct = fleet.gateway.api.get(path), fleet.nodes[0].api.get(path)
        assert through.status_code == direct.status_code
        assert through.status_code in (400, 404)
        assert through.json()["message"]


def test_snapshots_that_race_for_one_name_leave_one_that_works(fleet):
    sandboxes = one_on_each(fleet)
    with ThreadPoolExecutor() as pool:
        for name in [fresh_name()] * 6:
            list(
                pool.map(
                    lambda each, name=name: snapshot(fleet.gateway, each, name=name, memory=False), sandboxes
                )
            )
            accepted(try_create(fleet.gateways[1], templateID=name))


def test_a_volume_is_not_made_twice_while_its_node_is_away(fleet):
    first = fleet.gateway.api.post("/volumes", json={"name": (name := fresh_name())})
    holder = fleet.member(first.headers["Hutch-Node"])
    holder.stop()
    wait_for(lambda: fleet.gateway.nodes()[holder.name]["state"] == "unreachable", "its silence")
    assert_error(fleet.gateway.api.post("/volumes", json={"name": name}), 503, holder.name)


def test_many_signed_urls_at_once_are_all_served(fleet):
    sandbox = create_on(fleet, fleet.nodes[1], secure=True)
    sandbox.files.write("signed", "text")
    path = httpx.URL(sandbox.download_url("signed")).raw_path.decode()
    with ThreadPoolExecutor(20) as pool:
        assert set(pool.map(lambda _: fleet.gateway.http.get(path).text, range(60))) == {"text"}
