"""Rules that alert, freeze or kill."""

import base64
import contextlib
import signal

import pytest
from e2b import Sandbox, SandboxException
from harness import wait_for
from outside.client import opened
from outside.names import fresh
from outside.world import ECHO
from teams import Team, cli, events, succeed
from travel import accepted

from guest import detach, output
from wire import Envd, dial, read_to_end, request_head, status_of


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared()


def trips(server, *arguments):
    return [
        (row["type"], row["data"].get("cause")) for row in events(server, *arguments, "--type", "tripwire")
    ]


def first_trip(server, sandbox):
    return wait_for(lambda: trips(server, sandbox.sandbox_id), "a tripwire")[0]


def frozen(server, sandbox_id, key=None):
    def find():
        headers = {"X-API-Key": key} if key else {}
        row = accepted(server.api.get(f"/sandboxes/{sandbox_id}", headers=headers))
        return row["state"] == "paused" and row["tripwire"]

    return wait_for(find, "the freeze")


def in_chunks(client, name, value):
    connection = client.tcp(name)
    connection.send_request("POST", headers={"Transfer-Encoding": "chunked"})
    for piece in (value[:20], value[20:], ""):
        connection.send(f"{len(piece):x}\r\n{piece}\r\n".encode())


LEAKS = {
    "query": lambda client, name, value: client.tcp(name).request("GET", f"/?k={value}"),
    "login in opened TLS": lambda client, name, value: client.tls(name).request(
        headers={"Authorization": "Basic " + base64.b64encode(f"x:{value}".encode()).decode()}
    ),
    "body in pieces": in_chunks,
    "body for a denied host": lambda client, _, value: client.tcp(fresh()).request(
        "POST", body=value.encode()
    ),
    "other protocol": lambda client, name, value: client.tcp(name, ECHO).send(b"\0" + value.encode()),
    "lookup": lambda client, name, value: client.ask(f"{value.upper()}.{name}"),
}


@pytest.mark.parametrize("way", LEAKS)
def test_a_canary_does_not_get_out(server, overseer, world, dial, way):
    name = fresh()
    overseer.rule("kill canary CLOUD_KEY")
    client = dial(f"*.{name}", network=opened(name) | {"allow_out": [name, f"*.{name}"]})
    value = output(client.sandbox, "echo $CLOUD_KEY")
    assert client.tls(name).request("POST", "/echo", body=value[1:].encode()).status == 200
    world.forget()
    # The sandbox may be gone before it can tell how the call ended.
    with contextlib.suppress(Exception):
        LEAKS[way](client, name, value)
    kind, cause = first_trip(server, client.sandbox)
    assert (kind, cause.startswith("the canary CLOUD_KEY was in")) == ("tripwire.kill", True)
    wait_for(lambda: "killed it" in server.api.get(f"/sandboxes/{client.id}").text, "the kill")
    assert value not in str([world.queries, [(each.target, each.body) for each in world.requests]])
    assert not [each for each in world.requests if each.headers["Authorization"]]


def test_an_alert_stops_nothing_and_does_not_repeat_the_value(server, dial):
    name, value = fresh(), "AKIA-planted-by-hand"
    client = dial(name, metadata={"hutch.rules": f"alert canary KEY={value}"})
    for _ in range(3):
        assert client.tcp(name).request("POST", "/echo", body=value.encode()).text == value
    assert first_trip(server, client.sandbox) == (
        "tripwire.alert",
        f"the canary KEY was in traffic for {name}",
    )
    assert len(trips(server, client.sandbox.sandbox_id)) == 1
    assert value not in succeed(server, "audit", client.sandbox.sandbox_id, "--type", "tripwire") + server.log


def test_bursts_count_denied_connections_and_different_names(server, overseer, dial):
    name = fresh()
    overseer.rule("alert denied-connections 4 in 1h", "alert denied-names 3 in 1h")
    client = dial(name)
    denied = fresh()
    assert [client.status(host) for host in [name] * 5 + [denied] * 3] == [200] * 5 + [403] * 3
    client.ask(fresh())
    succeed(server, "net", client.id)
    assert trips(server, client.id) == []
    client.status(denied)
    client.ask(last := fresh())
    wait_for(lambda: len(trips(server, client.id)) == 2, "both")
    assert [cause for _, cause in trips(server, client.id)] == [
        f"4 connections or requests were denied, the last for {denied}",
        f"3 lookups were denied, the last for {last}",
    ]


def test_no_more_is_sent_than_the_tripwire_lets(server, overseer, world, dial):
    name = fresh()
    overseer.rule("freeze sent 64K")
    client = dial(name)
    assert client.tcp(name).request("POST", body=bytes(60000)).status == 200
    with contextlib.suppress(Exception):
        client.tcp(name).request("POST", body=bytes(60000))
    assert frozen(server, client.id)["cause"] == "it has sent 64 KiB"
    assert sum(len(each.body) for each in world.requests) < 65536
    assert "frozen for inspection" in cli(server, "kill", client.id).stderr
    succeed(server, "release", client.id)
    client.sandbox.connect()
    assert client.status(name) == 200


def test_a_frozen_sandbox_is_kept_until_it_is_released(start_other):
    server = start_other({"sandbox.paused_retention": "1s"}, ephemeral=False)
    team = Team(server)
    options = server.options | {"api_key": team.key}
    succeed(server, "rules", "set", "-", input="freeze cpu 50% for 1s")
    busy, idle = (
        Sandbox.create(
            metadata={"hutch.cpus": "0.05"},
            lifecycle={"on_timeout": "pause", "auto_resume": True},
            **options,
        )
        for _ in range(2)
    )
    snapshot = busy.create_snapshot().snapshot_id
    busy.files.write("/tmp/evidence", "x")
    with contextlib.suppress(SandboxException):
        detach(busy, "exec timeout 60 sh -c 'while :; do :; done'")
    assert "of its CPU" in frozen(server, busy.sandbox_id, team.key)["cause"]
    server.stop(signal.SIGKILL)
    server.start()

    for action in [
        busy.connect,
        busy.kill,
        busy.fork,
        busy.create_snapshot,
        lambda: busy.commands.run("true"),
    ]:
        with pytest.raises(SandboxException, match="frozen for inspection"):
            action()
    for words, refusal in [
        (["rollback", busy.sandbox_id, snapshot], "frozen"),
        (["release", busy.sandbox_id], "scope"),
    ]:
        assert refusal in cli(server, *words, key=team.key).stderr
    visit = server.http.get("/", headers={"E2b-Sandbox-Id": busy.sandbox_id, "E2b-Sandbox-Port": "80"})
    assert (visit.status_code, "tripwire" in visit.text) == (502, False)
    assert "/tmp/evidence" in succeed(server, "diff", busy.sandbox_id, key=team.key)
    assert "tripped" in succeed(server, "ls", key=team.key)
    assert team.call("GET", f"/sandboxes/{busy.sandbox_id}").json()["expiresAt"] is None

    succeed(server, "release", busy.sandbox_id, key=team.new_key("--scope", "approve"))
    assert [kind for kind, _ in trips(server, "--team", team.name)] == ["tripwire.freeze", "tripwire.release"]
    assert idle.is_running()
    succeed(server, "rules", "clear")
    team.clear()


@pytest.mark.parametrize("action", ["freeze", "kill"])
def test_the_cli_names_the_tripwire(server, overseer, action):
    overseer.rule(f"{action} denied-names 1 in 1s")
    done = cli(server, "run", "--", "sh", "-c", f"getent hosts {fresh()}; sleep 60")
    assert f'the tripwire "{action} denied-names 1 in 1s"' in done.stderr
    assert ("hutch release" in done.stderr, "deadline" in done.stderr) == (action == "freeze", False)
    for row in accepted(server.api.get("/v2/sandboxes", params={"state": "paused"})):
        succeed(server, "release", row["sandboxID"])
        succeed(server, "kill", row["sandboxID"])


@pytest.mark.one_host("a gateway passes a small body on only once it is whole")
@pytest.mark.parametrize("action", ["freeze", "kill"])
def test_a_call_that_a_tripwire_cuts_before_its_answer_is_told_why(server, overseer, action):
    overseer.rule(f"{action} denied-names 1 in 1s")
    sandbox = server.create()
    # The file is there once the upload has reached the guest, and the upload's end is held back.
    detach(sandbox, f"until [ -e half ]; do sleep 0.05; done; getent hosts {fresh()}")
    headers = Envd(server, sandbox).headers | {
        "Content-Type": "application/octet-stream",
        "Content-Length": 2,
        "Connection": "close",
    }
    with dial(server) as connection:
        connection.sendall(request_head("POST", "/files?path=half", headers) + b"a")
        path = f"/sandboxes/{sandbox.sandbox_id}"
        wait_for(lambda: server.api.get(path).json().get("state") != "running", "the tripwire")
        connection.sendall(b"b")
        reply = read_to_end(connection)
    assert status_of(reply) == 502 and f"{action} denied-names 1 in 1s".encode() in reply
    if action == "freeze":
        succeed(server, "release", sandbox.sandbox_id)
        sandbox.kill()


def test_a_sandboxs_own_rule_watches_its_cpu(server, create):
    sandbox = create(metadata={"hutch.rules": "alert cpu 50% for 1s", "hutch.cpus": "0.05"})
    detach(sandbox, "exec timeout 60 sh -c 'while :; do :; done'")
    assert "of its CPU" in first_trip(server, sandbox)[1]


def test_a_team_nears_its_quota(server, overseer):
    team = Team(server)
    team.limit("--sandboxes", "5", "--disk", "1G")
    overseer.rule("alert quota 40%", "freeze quota 80%")
    ids = [team.create() for _ in range(4)]
    assert frozen(server, ids[3], team.key)["rule"] == "freeze quota 80%"
    assert trips(server, "--team", team.name) == [
        ("tripwire.alert", f"team {team.name} holds 40% of its quota for live sandboxes"),
        ("tripwire.freeze", f"team {team.name} holds 80% of its quota for live sandboxes"),
    ]
    succeed(server, "release", ids[3])
    team.clear()
