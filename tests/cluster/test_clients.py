"""The CLI and the console, through a gateway."""

import json
import os
import re
import subprocess

import pytest
from browser import Console, chromium
from harness import HUTCH, wait_for
from playwright.sync_api import expect
from teams import SMALL, Team, cli, succeed

CLIENT = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
INITIALIZE = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": CLIENT}


def run_command(command):
    call = {"name": "run_command", "arguments": {"command": command}}
    return {"jsonrpc": "2.0", "id": 2, "method": "tools/call", "params": call}


def listed(server, *arguments, **options):
    return [row["id"] for row in json.loads(succeed(server, *arguments, "--json", **options))]


@pytest.mark.quick
def test_a_workspace_is_copied_compared_and_applied(fleet, tmp_path):
    first, second = fleet.gateways
    (tmp_path / "note").write_text("old\n")
    script = "cat; echo new >note"
    done = cli(first, "run", "--workspace", tmp_path, "sh", "-c", script, input="piped")
    assert (done.returncode, done.stdout) == (0, "piped"), done.stderr
    (id,) = listed(second, "ls", "--state", "paused")
    assert "+new" in succeed(second, "diff", "--patch", id)
    succeed(second, "apply", id)
    assert (tmp_path / "note").read_text() == "new\n"

    refused = cli(first, "run", "--workspace", tmp_path, "--write", "true")
    assert refused.returncode == 1 and "mount" in refused.stderr


def test_the_commands_of_a_sandbox(fleet, tmp_path):
    first, second = fleet.gateways
    id = cli(first, "run", "--keep", "--memory", "128M", "sh", "-c", "echo one >note").stderr.strip()
    saved = succeed(second, "snapshot", id)
    assert saved in listed(first, "snapshot", "ls")
    (tmp_path / "note").write_text("two\n")
    succeed(second, "cp", tmp_path / "note", f"{id}:note")
    assert "note" in succeed(first, "diff", id, saved)
    copy = succeed(first, "fork", id)
    assert succeed(second, "cp", f"{copy}:note", "-") == "two"
    succeed(second, "rollback", id, saved)
    succeed(first, "pause", id)
    succeed(second, "resume", id)
    assert succeed(first, "exec", id, "cat", "note") == "one"
    assert succeed(second, "run", "--template", saved, "cat", "note") == "one"
    assert cli(first, "exec", id, "sh", "-c", "exit 3").returncode == 3
    assert succeed(second, "logs", id)
    assert "api.example.test" in succeed(first, "allow", id, "api.example.test")
    assert json.loads(succeed(second, "net", "--json", id)) == []
    assert sorted(succeed(first, "kill", "--all").split()) == sorted([id, copy])
    succeed(second, "snapshot", "rm", saved)


def test_the_commands_of_a_team(fleet):
    first, second = fleet.gateways
    team = Team(first)
    team.limit("--sandboxes", 2)
    own = {"key": team.key}
    succeed(first, "secret", "set", "TOKEN", "--host", "api.example.test", input="value", **own)
    assert "api.example.test" in succeed(second, "secret", "ls", **own)
    succeed(first, "volume", "create", "data", "--size", "16M", **own)
    assert "data" in succeed(second, "volume", "ls", **own)
    mount = ["run", "--disk", "64M", "--volume", "data:/data", "--secret", "TOKEN", "sh", "-c"]
    succeed(first, *mount, "echo $TOKEN >/data/placeholder", **own)
    assert succeed(second, *mount, "cat /data/placeholder", **own) not in ("", "value")
    assert re.search(rf"{team.name} +0 of 2 ", succeed(second, "usage", **own))
    assert "base" in succeed(second, "template", "ls", **own)
    succeed(second, "volume", "rm", "data", **own)
    succeed(second, "secret", "rm", "TOKEN", **own)

    (key,) = [row for row in json.loads(succeed(second, "key", "ls", "--json")) if row["team"] == team.name]
    succeed(first, "key", "revoke", key["id"])
    assert "revoked" in cli(first, "ls", **own).stderr
    assert listed(second, "node", "ls") == [node.name for node in fleet.nodes]


def test_rules_hold_on_every_node_and_approvals_are_listed_from_all(fleet, tmp_path):
    first, second = fleet.gateways
    ids = [node.create(metadata=SMALL).sandbox_id for node in fleet.nodes[:2]]
    (tmp_path / "rules").write_text("ask command echo risky*\n")
    succeed(first, "rules", "set", tmp_path / "rules")
    try:
        assert "risky" in succeed(first, "rules")
        environment = os.environ | first.env
        calls = [subprocess.Popen([HUTCH, "exec", id, "echo", "risky"], env=environment) for id in ids]
        wait_for(lambda: len(listed(second, "approvals")) == 2, "both requests")
        waiting = {row["sandboxID"]: row["id"] for row in json.loads(succeed(second, "approvals", "--json"))}
        assert "echo risky" in succeed(first, "approvals", "show", waiting[ids[0]])
        succeed(second, "approvals", "approve", waiting[ids[0]])
        succeed(second, "approvals", "deny", waiting[ids[1]])
        assert [call.wait() for call in calls] == [0, 1]
    finally:
        succeed(first, "rules", "clear")


@pytest.mark.quick
def test_mcp_on_standard_input_keeps_its_sandbox(fleet):
    environment = os.environ | fleet.gateway.env
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    command = [HUTCH, "mcp", "--template", "base"]
    with subprocess.Popen(command, env=environment, text=True, bufsize=1, **streams) as server:

        def ask(message):
            print(json.dumps(message), file=server.stdin)
            return server.stdout.readline()

        ask(INITIALIZE)
        ask(run_command("echo $((6 * 7))nd >note"))
        assert "42nd" in ask(run_command("cat note"))
        assert len(listed(fleet.gateway, "ls")) == 1
    wait_for(lambda: listed(fleet.gateway, "ls") == [], "its sandbox to end")


def test_an_mcp_session_is_found_through_any_gateway(fleet):
    first, second = fleet.gateways
    path = "/mcp?template=base"
    session = {"Mcp-Session-Id": first.api.post(path, json=INITIALIZE).headers["Mcp-Session-Id"]}
    second.api.post(path, json=run_command("echo $((6 * 7))nd >note"), headers=session)
    assert "42nd" in first.api.post(path, json=run_command("cat note"), headers=session).text
    assert second.api.delete(path, headers=session).is_success
    assert listed(first, "ls") == []


def test_every_list_says_when_it_lacks_a_node(fleet):
    kept, _ = (node.create(metadata=SMALL).sandbox_id for node in fleet.nodes[:2])
    assert cli(fleet.gateway, "ls").stderr == ""
    fleet.nodes[1].kill()
    for command in ("ls", "snapshot ls", "volume ls", "approvals", "usage", "audit --type key"):
        done = cli(fleet.gateway, *command.split(), "--json")
        assert done.returncode == 0, done.stderr
        assert done.stderr == "hutch: this is partial, since some nodes do not answer: node-2\n", command
    assert listed(fleet.gateway, "ls") == [kept]
    done = cli(fleet.gateway, "kill", "--all")
    assert done.stdout.split() == [kept] and "partial" in done.stderr


def test_a_link_of_any_node_signs_in_for_all(fleet):
    first, second = fleet.gateways
    for node in fleet.nodes:
        token = node.api.post("/hutch/v1/console/links", json={}).json()["token"]
        session = first.http.post("/hutch/v1/console/session", json={"token": token}).json()["session"]
        listing = first.http.get("/v2/sandboxes", headers={"X-API-Key": session})
        assert listing.is_success and "Hutch-Partial" not in listing.headers
        assert second.http.post("/hutch/v1/console/session", json={"token": token}).status_code == 401


@pytest.fixture
def console(fleet):
    with chromium() as browser, browser.new_context(viewport={"width": 1200, "height": 760}) as context:
        yield (made := Console(context, fleet.gateway).sign_in())
    assert made.faults == []


def test_the_console(fleet, console):
    sandboxes = [node.create(metadata=SMALL) for node in fleet.nodes]
    expect(console.page.locator("tbody tr")).to_have_count(3)
    expect(console.page.get_by_role("img", name=re.compile("Time to create: median"))).to_be_visible()
    console.look("fleet")

    sandbox = sandboxes[1]
    sandbox.commands.run("echo e$((7 * 8))d")
    for number in range(45):
        sandbox.files.make_dir(f"/tmp/early-{number:02}")
    console.go("sandboxes", sandbox.sandbox_id)
    console.shows("on node-2")
    console.shows("early-44")
    console.press("Earlier")
    console.page.get_by_text("base in the container tier").scroll_into_view_if_needed()
    console.shows("e56d")
    sandbox.commands.run("echo l$((8 * 9))r")
    console.page.evaluate("scrollTo(0, 0)")
    console.shows("l72r")
    expect(console.page.locator(".timeline > li")).to_have_count(48)

    console.go("sandboxes", sandbox.sandbox_id, "terminal")
    terminal = console.page.frame_locator("iframe")
    expect(terminal.locator("body")).to_contain_text("$")
    for words, text in [
        (["sandboxes", sandbox.sandbox_id, "diff"], "early-00"),
        (["sandboxes", sandbox.sandbox_id, "files"], ".bashrc"),
        (["templates"], "base"),
        (["inbox"], "Nothing waits"),
        (["usage"], "default"),
    ]:
        console.go(*words)
        console.shows(text)

    console.go("sandboxes")
    fleet.nodes[1].kill()
    console.shows("Lists are partial, since some nodes do not answer: node-2")
    expect(console.page.locator("tbody tr")).to_have_count(2)
    console.look("fleet-partial")
    console.go("sandboxes", sandbox.sandbox_id)
    console.shows("is on node node-2")
    fleet.heal()
    console.shows("l72r")
    expect(console.page.locator(".partial")).to_be_hidden()
