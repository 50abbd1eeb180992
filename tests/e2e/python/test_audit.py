"""The audit trail: what it holds, who reads it, and what shows when it is tampered with."""

import contextlib
import hashlib
import json
import os
import re
import signal
import sqlite3
import subprocess

import host
import pytest
from e2b import CommandExitException, PtySize, Sandbox, SandboxException
from harness import HUTCH, MIB, hutch, wait_for
from outside.client import curl
from outside.names import fresh
from teams import Team, cli, events, succeed
from trail import changes_of, data_of
from travel import accepted, clear, log

from wire import assert_error, routing


def name_of(event):
    return f"{event['node']}:{event['seq']}" if "node" in event else event["seq"]


def test_a_sandboxs_story_outlives_it(server):
    team = Team(server)
    auditor = team.new_key("--scope", "audit")
    with Sandbox.create(**server.options | {"api_key": team.key}, envs={"A": "hidden"}) as box:
        box.files.write_files([{"path": "a", "data": "1"}, {"path": "b", "data": "2"}])
        box.files.rename("a", "c")
        with pytest.raises(CommandExitException):
            box.commands.run("echo out; exit 3", user="root", envs={"B": "hidden"})
        box.pause()
        box.connect()
        copy = box.fork()[0]
        copy.set_timeout(1)
    wait_for(lambda: events(server, copy.sandbox_id, "--type", "sandbox.end", key=auditor), "the timeout")

    for each in (box, copy):
        assert changes_of(server, each, key=auditor)["added"] == ["/home/user/b", "/home/user/c"]

    story = events(server, box.sandbox_id, key=auditor)
    assert [event["type"] for event in story] == [
        *("sandbox.create", "file.write", "file.move", "process.start", "process.end"),
        *("sandbox.pause", "sandbox.connect", "sandbox.fork", "sandbox.end", "sandbox.kill"),
        "sandbox.changes",
    ]
    made, written, moved, started, ended = (event["data"] for event in story[:5])
    runner = events(server, "--type", "key.create", key=auditor)[0]["data"]["id"]
    assert {event["key"] for event in story} == {runner}
    assert made["tier"] == "container" and made["template"]["version"]
    assert re.fullmatch("sha256:[0-9a-f]{64}", made["template"]["digest"])
    assert (written["paths"], moved["paths"], moved["destination"]) == (["a", "b"], ["a"], "c")
    assert (started["command"][-1], started["user"], started["variables"]) == (
        "echo out; exit 3",
        "root",
        ["B"],
    )
    assert (ended["run"], ended["exit_code"]) == (started["run"], 3) and ended["duration_ms"] >= 0
    assert succeed(server, "audit", "output", name_of(story[4]), key=auditor) == "out"
    born, *_, died, _ = events(server, copy.sandbox_id, key=auditor)
    assert born["data"]["fork_of"] == box.sandbox_id and "timeout" in died["data"]["reason"]
    assert "hidden" not in json.dumps(events(server, key=auditor))
    assert (
        events(server, box.sandbox_id) == [] and events(server, box.sandbox_id, "--team", team.name) == story
    )


@pytest.mark.one_host("each node has an audit chain of its own")
def test_a_script_can_check_the_chain_as_the_manual_says(server, sandbox):
    sandbox.commands.run("echo é")
    previous = "0" * 64
    for number, line in enumerate(succeed(server, "audit", "--json").splitlines(), 1):
        event = json.loads(line)
        assert (event["v"], event["seq"], event["prev"]) == (1, number, previous)
        previous = hashlib.sha256(line.rpartition(',"hash":')[0].encode()).hexdigest()
        assert event["hash"] == previous
    assert cli(server, "audit", "verify", "--head", f"{number}:{previous}").returncode == 0


def test_long_output_keeps_its_start_and_end(server, sandbox):
    whole = sandbox.commands.run("seq 100000").stdout
    (event,) = events(server, sandbox.sandbox_id, "--type", "process.end")
    shown = cli(server, "audit", "output", name_of(event))
    assert shown.stdout == whole[:8192] + whole[-8192:] and str(len(whole)) in shown.stderr


def test_terminals_and_limits(server, create):
    box = create(metadata={"hutch.memory_mb": "64"})
    terminal = box.pty.create(PtySize(24, 80))
    box.pty.send_stdin(terminal.pid, b"echo typed; exit\n")
    terminal.wait()
    (end,) = events(server, box.sandbox_id, "--type", "terminal.end")
    assert "echo typed" in succeed(server, "audit", "output", name_of(end))

    with pytest.raises(CommandExitException):
        box.commands.run("python3 -c 'b\"x\" * 2**28'")
    assert data_of(server, box, "limit.memory") == [{"run": data_of(server, box, "process.start")[-1]["run"]}]


def test_refusals_are_recorded_and_no_credential_is(server):
    team = Team(server)
    team.limit("--memory", "16M")
    assert team.try_create().status_code == 429
    assert_error(team.call("GET", "/hutch/v1/audit"), 403, "audit")
    admin = team.new_key("--scope", "admin")
    assert team.call("DELETE", f"/hutch/v1/keys/{team.key}", key=admin).status_code == 404
    accepted(team.call("POST", "/secrets", json={"name": "word", "value": "sesame"}))
    assert team.call("DELETE", "/secrets/sesame").status_code == 404
    assert team.call("POST", "/v2/sandboxes", content='{"envVars": {"A": sesame}}').status_code == 400
    assert_error(team.call("GET", "/hutch/v1/audit?team=default", key=admin), 403, "own key")

    trail = events(server, key=admin)
    assert [event["type"] for event in trail] == [
        *("key.create", "quota.set", "limit.request", "access.denied"),
        *("key.create", "key.revoke", "secret.create", "secret.delete", "sandbox.create"),
    ]
    assert (trail[0]["key"], trail[3]["data"]["route"], trail[6]["data"]) == (
        "operator",
        "/hutch/v1/audit",
        {"name": "word"},
    )
    assert not [word for word in (team.key, admin, "sesame") if word in json.dumps(trail)]


def test_an_opened_network_and_a_command_too_large_to_run(server, sandbox):
    accepted(server.api.put(f"/sandboxes/{sandbox.sandbox_id}/network", json={"denyOut": ["192.0.2.1"]}))
    assert data_of(server, sandbox, "network.update")[0]["deny_out"] == ["192.0.2.1"]
    with pytest.raises(SandboxException):
        sandbox.commands.run("true", envs={f"V{i}" + "x" * 100_000: "" for i in range(30)})
    (refused,) = data_of(server, sandbox, "process")
    assert refused["error"] and len(json.dumps(refused)) < 2000


def test_text_from_a_sandbox_stays_text(server, sandbox):
    text = "\x1b[2J\x9b\n9 forged\u202e"
    sandbox.commands.run(f"echo '{text}'")
    sandbox.files.write(text, "")
    for options in ([], ["--json"]):
        lines = succeed(server, "audit", sandbox.sandbox_id, *options).split("\n")
        assert len(lines) == 4 and all(line.isprintable() for line in lines)
    assert data_of(server, sandbox, "file")[0]["paths"] == [text]

    ours, theirs = os.openpty()
    name = name_of(events(server, sandbox.sandbox_id, "--type", "process.end")[0])
    hutch("audit", "output", name, env=server.env, capture_output=False, stdout=theirs, check=True)
    shown = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"[2J" in shown and b"\x1b" not in shown


def quiet_trail(server):
    """All events, or None while the changed paths of a sandbox that has ended are still to come."""
    trail = events(server)
    ended = {event["sandbox"] for event in trail if event["type"] == "sandbox.end"}
    read = {event["sandbox"] for event in trail if event["data"].get("at") == "end"}
    return trail if ended <= read else None


def test_filters_pages_and_following(server, sandbox):
    sandbox.files.write_files([{"path": f"f{i}", "data": ""} for i in range(1001)])
    assert [len(data["paths"]) for data in data_of(server, sandbox, "file.write")] == [1000, 1]
    everything = wait_for(lambda: quiet_trail(server), "the changed paths of earlier sandboxes")
    for event in (everything[0], everything[len(everything) // 2], everything[-1]):
        later = [each for each in everything if each["time"] >= event["time"]]
        assert events(server, "--since", event["time"]) == later
    assert events(server, "--since", "1d") == everything and not events(server, "--since", "2999-01-01")
    assert not events(server, "--type", "fil")
    assert events(server, "--type", "Sandbox, file.*") == events(server, "--type", "sandbox,file")
    nothing = cli(server, "audit", "--type", "fil")
    assert (nothing.returncode, nothing.stdout) == (0, "")
    assert "the nearest is file" in nothing.stderr and "no event of the team matches" in nothing.stderr

    _, write, _ = events(server, sandbox.sandbox_id)
    chain = {"node": write["node"]} if "node" in write else {}
    page = server.api.get("/hutch/v1/audit", params=chain | {"after": write["seq"] - 1, "limit": 1})
    assert (page.json(), page.headers["Hutch-More"]) == (write, "true")
    assert_error(server.api.get("/hutch/v1/audit?sandboxID=x"), 400, "sandboxID", "sandbox,")

    command = [HUTCH, "audit", "--follow", "--type", "file.mkdir", sandbox.sandbox_id]
    with subprocess.Popen(command, env=server.env, stdout=subprocess.PIPE, text=True) as follower:
        for name in ("first", "second"):
            sandbox.files.make_dir(name)
            assert name in follower.stdout.readline()
        follower.kill()


def test_traffic_secrets_and_a_flood(world, start_other, dial):
    server, name = start_other(), fresh()
    hutch("secret", "set", "TOKEN", "--host", name, input="sesame", env=server.env, check=True)
    client = dial(name, on=server, metadata={"hutch.secrets": "TOKEN"})
    curl(client.sandbox, f'-H "X-Token: $TOKEN" https://{name}/')
    for number in range(400):
        client.ask(f"flood{number}.example.test")
    succeed(server, "net", client.sandbox.sandbox_id)
    client.sandbox.kill()

    (use,) = data_of(server, client.sandbox, "secret.use")
    assert use["host"] == name and "token" in use["reason"].lower()
    denied, (flood,) = (data_of(server, client.sandbox, kind) for kind in ("network.denied", "audit.flood"))
    assert len(denied) == 300 and denied[0]["host"] == "flood0.example.test"
    assert sum(data["count"] for data in denied) + flood["left_out"]["network.denied"] == 400
    assert "sesame" not in json.dumps(events(server))
    succeed(server, "secret", "rm", "TOKEN")


@contextlib.contextmanager
def edited(server):
    assert server.stop() == 0
    with contextlib.closing(sqlite3.connect(server.state_dir / "api/audit.db")) as database, database:
        yield database
    server.start()


def test_tampering_is_found(new_server):
    server = new_server().start()

    def finding(name, *options):
        done = cli(server, "audit", "verify", "--team", name, *options)
        return done.stderr if done.returncode else None

    swap = "UPDATE events SET line = (SELECT line FROM old WHERE (seq, team) = (5 - events.seq, events.team))"
    cases = {
        "event 2 has been edited": "UPDATE events SET line = replace(line, 'operator', 'x') WHERE seq = 2",
        "1 is followed by 3": "DELETE FROM events WHERE seq = 2",
        "removed or reordered": f"{swap} WHERE seq IN (2, 3)",
        "up to 1 have been removed": "DELETE FROM events WHERE seq = 1",
        "shortened": "DELETE FROM events WHERE seq = 4",
    }
    *victims, rewritten = teams = [Team(server) for _ in range(len(cases) + 1)]
    for team in teams:
        for _ in range(3):
            team.new_key()
        assert finding(team.name) is None
    head = succeed(server, "audit", "verify", "--team", rewritten.name)
    with server.create() as box:
        box.commands.run("echo true")

    with edited(server) as database:
        database.execute("CREATE TEMP TABLE old AS SELECT * FROM events")
        for team, change in zip(victims, cases.values(), strict=True):
            assert database.execute(f"{change} AND team = ?", [team.name]).rowcount
        for table in ("events", "chains"):
            database.execute(f"DELETE FROM {table} WHERE team = ?", [rewritten.name])
        database.execute("UPDATE events SET output = x'00' WHERE output NOT NULL")

    for team, words in zip(victims, cases, strict=True):
        assert words in finding(team.name)
    assert finding(rewritten.name) is None and "shortened" in finding(rewritten.name, "--head", head)
    for _ in range(4):
        rewritten.new_key()
    assert "rewritten" in finding(rewritten.name, "--head", head)
    seq = events(server, "--type", "process.end")[0]["seq"]
    assert "edited" in cli(server, "audit", "output", seq).stderr


@pytest.mark.parametrize("setting, value", [("audit.retention", "1s"), ("audit.max_size", "64K")])
def test_old_events_expire_and_the_chain_stays_whole(new_server, setting, value):
    server = new_server({setting: value}).start()
    with server.create() as box:
        head = succeed(server, "audit", "verify")
        for _ in range(5):
            box.commands.run("seq 10000")
    # A start sweeps at once.
    server.stop()
    server.start()
    wait_for(lambda: not events(server, box.sandbox_id, "--type", "process.start")[4:], "the expiry")
    assert events(server, "--type", "audit.expire")[-1]["data"]["setting"] == setting
    assert json.loads(succeed(server, "audit", "verify", "--json"))["expired"] > 1
    assert "older than the chain" in cli(server, "audit", "verify", "--head", head).stderr


def test_what_was_acknowledged_outlives_a_crash(new_server):
    server = new_server(ephemeral=False).start()
    box = server.create()
    for number in range(20):
        box.files.write(f"f{number}", "")
    server.stop(signal.SIGKILL)
    server.start()
    box.commands.run("true")
    assert len(data_of(server, box, "file.write")) == 20
    assert events(server)[-1]["key"] == "operator" and succeed(server, "audit", "verify")
    clear(server)


def test_a_trail_that_cannot_be_written_counts_what_it_loses(new_server, tmp_path):
    server, sent = new_server(), 16
    with host.own_disk(server.state_dir / "api", tmp_path / "aside") as resize:
        box = server.start().create()
        resize("20m")
        # Each takes 6 MiB in the trail, though the sandbox has no interpreter.
        cell = json.dumps({"code": "\x01" * MIB})
        headers = routing(box, 49999) | {"X-Access-Token": box._envd_access_token}
        for _ in range(sent):
            assert server.http.post("/execute", headers=headers, content=cell).status_code == 409
        assert box.commands.run("echo on").stdout == "on\n"
        assert "events wait in memory" in server.log

        resize("256m")
        (gap,) = wait_for(lambda: events(server, "--type", "audit.gap", "--since", "1m"), "the gap")
        # Beside the create, each cell and the command had a start and an end.
        assert gap["data"]["events"] > 0 and gap["data"]["events"] + gap["seq"] - 1 == 1 + 2 * (sent + 1)
        assert succeed(server, "audit", "verify").startswith(f"{gap['seq']}:")
        server.end()


def test_what_waits_for_a_full_disk_outlives_crashes(new_server, tmp_path):
    server = new_server()
    with host.own_disk(server.state_dir / "api", tmp_path / "aside") as resize:
        box = server.start().create()
        # Reading the log stores it. Later, that could outgrow the size before it is set.
        log(server, box)
        resize(host.used_bytes(server.state_dir / "api"))
        for word in ("first", "second"):
            assert box.commands.run(f"echo {word}").stdout == f"{word}\n"
            assert "events wait in memory" in server.log
            host.crash(server, "hutch-api")

        resize("256m")
        wait_for(lambda: "is being written again" in server.log, "the trail")
        host.crash(server, "hutch-api")
        kept = events(server, box.sandbox_id, "--type", "process")
        assert [event["type"] for event in kept] == ["process.start", "process.end"] * 2
        assert [event["data"]["command"][-1] for event in kept[::2]] == ["echo first", "echo second"]
        succeed(server, "audit", "verify")
        server.end()


def test_a_repeated_create_makes_up_for_the_event_that_a_crash_took(new_server):
    server, key = new_server(ephemeral=False).start(), {"Idempotency-Key": os.urandom(8).hex()}
    made = server.api.post("/v2/sandboxes", json={"templateID": "base"}, headers=key).json()["sandboxID"]
    server.stop()
    with contextlib.closing(sqlite3.connect(server.state_dir / "api/audit.db")) as trail, trail:
        trail.execute("DELETE FROM events WHERE line LIKE ?", (f"%{made}%",))
    server.start()
    for _ in range(2):
        assert server.api.post("/v2/sandboxes", json={"templateID": "base"}, headers=key).status_code == 201
        assert len(events(server, made, "--type", "sandbox.create")) == 1
