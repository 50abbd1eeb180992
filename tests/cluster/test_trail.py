"""The nodes' audit trails as one: paging, verifying and replaying through a gateway."""

import contextlib
import itertools
import json
import os
import sqlite3
import string
import subprocess

import pytest
from e2b import Sandbox
from harness import HUTCH, wait_for
from teams import SMALL, Team, cli, events, succeed
from travel import accepted

FROM_THE_END = 2**53 - 1
# Places of nodes that have left the fleet. So many make a gateway fold a position, as a large fleet does.
DEPARTED = "".join(f"_gone{a}{b}.1.1" for a, b in itertools.product("abc", string.ascii_lowercase))


class Audited(Team):
    """A team that can leave events on the node of its choice."""

    def __init__(self, fleet):
        super().__init__(fleet.gateway)
        self.key, self.fleet = self.new_key("--scope", "admin"), fleet
        self.headers = {"X-API-Key": self.key}
        for node in fleet.nodes:
            wait_for(lambda node=node: node.http.get("/volumes", headers=self.headers).is_success, "the key")

    def leave_events(self, nodes):
        for node in nodes:
            assert node.http.delete("/volumes/none", headers=self.headers).status_code == 404

    def create_on(self, node):
        return Sandbox.create(metadata=SMALL, **node.options | {"api_key": self.key})

    def all_events(self):
        """Straight from the nodes."""
        pages = [node.http.get("/hutch/v1/audit", headers=self.headers) for node in self.fleet.nodes]
        return [json.loads(line) for page in pages for line in page.text.splitlines()]

    def read(self, direction, position, padding="", **query):
        """To the end, from each gateway in turn. Gives the events and the replies."""
        found, replies = [], []
        for gateway in itertools.cycle(self.fleet.gateways):
            reply = gateway.http.get(
                "/hutch/v1/audit", params=query | {direction: position}, headers=self.headers
            )
            assert reply.is_success, reply.text
            assert len(lines := reply.text.splitlines()) <= query.get("limit", 1000)
            found += map(json.loads, lines)
            replies.append(reply)
            position = reply.headers[f"Hutch-{direction}"] + padding
            if reply.headers["Hutch-More"] == "false":
                return found, replies

    def cli(self, *arguments):
        return cli(self.server, *arguments, key=self.key)


def names(found):
    return [(event["node"], event["seq"]) for event in found]


def assert_whole_and_in_order(found, expected):
    assert sorted(names(found)) == sorted(names(expected)) != []
    assert [event["time"] for event in found] == sorted(event["time"] for event in found)
    for node in {event["node"] for event in found}:
        numbers = [event["seq"] for event in found if event["node"] == node]
        assert numbers == sorted(numbers)


@pytest.fixture
def team(fleet):
    made = Audited(fleet)
    yield made
    fleet.heal()
    made.clear()


@pytest.mark.quick
@pytest.mark.parametrize("padding", ["", DEPARTED], ids=["by number", "folded"])
def test_pages_hold_each_event_once_and_in_order(fleet, team, padding):
    one, two, three = fleet.nodes
    team.leave_events([one, two, three, two, two, one, one, one, three, two, one, three])
    expected = team.all_events()
    for limit in (1, 5):
        forwards, replies = team.read("after", 0, padding, limit=limit)
        assert_whole_and_in_order(forwards, expected)
        backwards, back_replies = team.read("before", FROM_THE_END, padding, limit=limit)
        assert_whole_and_in_order(backwards[::-1], expected)
    if padding:
        assert replies[-1].headers["Hutch-After"].count("_") < len(fleet.nodes)

    team.leave_events([three, one, two])
    fresh = [event for event in team.all_events() if event not in expected]
    for reply in (replies[-1], back_replies[0]):
        assert_whole_and_in_order(
            team.read("after", reply.headers["Hutch-After"] + padding, padding)[0], fresh
        )

    since = forwards[-4]["time"]
    wanted = [event for event in expected + fresh if event["time"] >= since]
    assert_whole_and_in_order(team.read("after", 0, padding, limit=2, since=since, type="volume")[0], wanted)


@pytest.mark.quick
def test_a_number_means_nothing_without_its_node(fleet, team):
    for path, query, status, word in [
        ("", {"after": 3}, 400, "node=NAME"),
        ("", {"before": 3}, 400, "Hutch-Before"),
        ("", {"before": team.call("GET", "/hutch/v1/audit").headers["Hutch-After"]}, 400, "Hutch-Before"),
        ("", {"since": "soon"}, 400, "since must be"),
        ("", {"tpye": "file"}, 400, "tpye"),
        ("", {"team": "default"}, 403, "own key"),
        ("", {"node": "<nowhere>"}, 404, "<nowhere>"),
        ("/outputs/1", {}, 404, "node=NAME"),
    ]:
        reply = team.call("GET", f"/hutch/v1/audit{path}", params=query)
        assert reply.status_code == status and word in reply.json()["message"], reply.text
    for key, status in (("e2b_none", 401), (team.new_key(), 403)):
        for path in ("", "/head", "/outputs/1"):
            assert team.call("GET", f"/hutch/v1/audit{path}", key).status_code == status
    assert len(events(team.server, "--type", "access.denied", key=team.key)) == 3
    own = team.call("GET", "/hutch/v1/audit", params={"node": "node-2"})
    assert not [name for name in own.headers if name.startswith("hutch-fleet")]


@pytest.mark.quick
def test_the_cli_reads_verifies_and_replays(fleet, team):
    sandbox = team.create_on(fleet.nodes[1])
    sandbox.commands.run("echo $((6 * 7))")
    team.leave_events(fleet.nodes)
    assert_whole_and_in_order(events(team.server, key=team.key), team.all_events())
    assert {event["node"] for event in events(team.server, "--node", "node-3", "--team", team.name)} == {
        "node-3"
    }

    name = team.cli("audit", "--since", "1h", "--type", "process.end").stdout.split()[0]
    node, number = name.split(":")
    assert node == "node-2"
    assert team.cli("audit", "output", name).stdout == "42\n"
    assert team.cli("audit", "output", number, "--node", node).stdout == "42\n"
    assert "--node" in team.cli("audit", "output", number).stderr

    heads = team.cli("audit", "verify").stdout
    assert [line.split("=")[0] for line in heads.splitlines()] == ["node-1", "node-2", "node-3"]
    replay = json.loads(succeed(team.server, "replay", "--json", sandbox.sandbox_id, key=team.key))
    assert (replay["alike"], replay["steps"], replay["omissions"]) == (True, 1, [])
    saved_on_windows = "\ufeff" + heads.replace("\n", "\r\n")
    report = json.loads(team.cli("audit", "verify", "--json", "--head", saved_on_windows).stdout)
    assert report["events"] == sum(node["events"] for node in report["nodes"].values()) > 0

    first, second, _ = heads.splitlines()
    for options, status, word in [
        (["--head", first], 0, "none for node node-2"),
        (["--head", f"{second[:-64]}{'0' * 64}"], 1, "node-2: event"),
        (["--head", f"{heads}{first.replace('node-1', 'node-9')}"], 1, '"node-9" was not found'),
        (["--head", first.split("=")[1]], 1, "NODE=SEQ:HASH"),
        (["--head", first.split("=")[1], "--node", "node-1"], 0, "whole"),
        (["--head", "node-1=7"], 2, "as verify prints"),
    ]:
        done = team.cli("audit", "verify", *options)
        assert done.returncode == status and word in done.stderr, done.stderr


@contextlib.contextmanager
def following(team):
    command = [HUTCH, "audit", "--follow", "--json"]
    environment = os.environ | team.server.env | {"E2B_API_KEY": team.key}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=environment, text=True, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_node_that_is_away_is_named_and_then_read_on(fleet, team):
    one, two, three = fleet.nodes
    sandbox = team.create_on(three)
    team.leave_events(fleet.nodes)
    with following(team) as follower:
        seen = [json.loads(follower.stdout.readline()) for _ in team.all_events()]
        three.cut_off()
        assert "partial" in (warning := follower.stderr.readline()) and "node-3" in warning
        team.leave_events([three, one, three, two])
        seen += [json.loads(follower.stdout.readline()) for _ in (one, two)]

        done = team.cli("audit", "verify")
        assert (done.returncode, done.stdout) == (1, "") and "node-3: it does not answer" in done.stderr
        assert "node that does not answer: node-3" in team.cli("replay", sandbox.sandbox_id).stderr
        earlier, replies = team.read("before", FROM_THE_END)
        assert replies[0].headers["Hutch-Partial"] == "node-3"
        team.leave_events([three])

        fleet.heal()
        seen += [json.loads(follower.stdout.readline()) for _ in range(3)]
    assert sorted(names(seen)) == sorted(names(team.all_events()))
    earlier += team.read("before", replies[-1].headers["Hutch-Before"])[0]
    later, _ = team.read("after", replies[0].headers["Hutch-After"])
    assert sorted(names(earlier + later)) == sorted(names(seen)) and names(later) == names(seen[-1:])


def test_an_edit_on_one_node_is_found(fleet, team):
    team.leave_events(fleet.nodes * 3)
    node = fleet.nodes[1]
    node.stop()
    with contextlib.closing(sqlite3.connect(node.state_dir / "api/audit.db")) as database, database:
        database.execute("UPDATE events SET line = '[]' WHERE (team, seq) = (?, 2)", [team.name])
    fleet.heal()
    done = team.cli("audit", "verify")
    assert done.returncode == 1 and "node-2: the event after 1 has been edited" in done.stderr
    assert team.cli("audit", "verify", "--node", "node-1").returncode == 0
    assert team.cli("audit", "--json").stdout.splitlines().count("[]") == 1


@pytest.mark.timeout(600)
def test_a_sandbox_that_has_moved_has_one_story(fleet, team):
    home = fleet.nodes[0]
    made = team.create_on(home)
    sandbox = Sandbox.connect(made.sandbox_id, **team.server.options | {"api_key": team.key})
    sandbox.commands.run("echo before | tee note")
    across = sandbox.commands.run(
        "until [ -e go ]; do sleep 0.1; done; echo across", background=True, timeout=0
    )
    across.disconnect()
    home.cordon()
    # A fleet's first move pushes all of base.
    succeed(fleet.gateway, "node", "wait", home.name, timeout=500)
    sandbox.commands.run("cat note; touch go")

    def story():
        found = events(team.server, sandbox.sandbox_id, key=team.key)
        ends = [event for event in found if event["type"] == "process.end" and "error" not in event["data"]]
        return len(ends) >= 3 and found

    found = wait_for(story, "the end of each command")
    expected = [event for event in team.all_events() if event["sandbox"] == sandbox.sandbox_id]
    assert_whole_and_in_order(found, expected)
    assert found[0]["node"] == home.name != found[-1]["node"]
    paged, _ = team.read("before", FROM_THE_END, sandbox=sandbox.sandbox_id, limit=2)
    assert_whole_and_in_order(paged[::-1], expected)
    replay = json.loads(succeed(team.server, "replay", "--json", sandbox.sandbox_id, key=team.key))
    assert (replay["alike"], replay["steps"], replay["omissions"]) == (True, 3, [])
    accepted(team.call("DELETE", f"/sandboxes/{sandbox.sandbox_id}"))
