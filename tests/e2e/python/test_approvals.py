"""Rules that deny an action, or hold it outside the sandbox until somebody decides."""

import base64
import json
import os
import signal

import pytest
from e2b import Sandbox, SandboxException, TimeoutException
from e2b_code_interpreter import Sandbox as Interpreter
from harness import wait_for
from outside.client import Failure, decision
from outside.link import WEB
from outside.names import fresh
from outside.world import ECHO
from oversight import APPROVALS, Overseer
from teams import Team, cli, events, succeed
from travel import accepted

from guest import output


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared()


def trail(server, sandbox, types):
    return [(row["type"], row["data"]) for row in events(server, sandbox.sandbox_id, "--type", types)]


# --- Keeping rules


def test_a_wrong_rule_is_refused_with_its_line_and_the_old_ones_stay(server, overseer, sandbox, tmp_path):
    file = tmp_path / "rules"
    file.write_bytes('\ufeff# Mine\r\n\r\n  DENY\u00a0Command "touch  one" # why\r\n'.encode())
    succeed(server, "rules", "set", file)
    for content, cause in [
        (b"deny command x\n\nblock command y", 'line 3: "block" is no action'),
        (b"ask POST a.test/v1?x=1", "line 1: POST needs one HOST/PATH with no query"),
        ("deny command x".encode("utf-16"), "as UTF-16 does"),
        (b"deny command caf\xe9", "is not UTF-8"),
    ]:
        file.write_bytes(content)
        refused = cli(server, "rules", "set", file)
        assert refused.returncode == 1
        assert cause in refused.stderr
    assert succeed(server, "rules") == '# Mine\n\n  DENY Command "touch  one" # why'
    with pytest.raises(SandboxException, match='denied by the rule "deny Command touch  one"'):
        sandbox.commands.run("cd /tmp && touch one")
    assert not sandbox.files.exists("/tmp/one")
    assert trail(server, sandbox, "rule") == [
        (
            "rule.deny",
            {"kind": "command", "rule": "deny Command touch  one", "subject": "cd /tmp && touch one"},
        )
    ]
    succeed(server, "rules", "clear")
    sandbox.commands.run("touch one")
    with pytest.raises(SandboxException, match=r"400.*hutch\.rules: line 2: write needs a path"):
        server.create(metadata={"hutch.rules": "deny command x\ndeny write etc"})


def test_a_sandboxs_own_rules_only_tighten(server, overseer, world, dial):
    open_name, closed, unlisted = fresh(), fresh(), fresh()
    overseer.rule("deny command id*", "allow command pwd", f"deny host {closed}")
    own = "allow command id*\ndeny command pwd\nallow host *"
    client = dial(open_name, closed, metadata={"hutch.rules": own})
    (fork,) = client.sandbox.fork()
    with fork:
        for box, command in [(client.sandbox, "id -u"), (client.sandbox, "pwd"), (fork, "pwd")]:
            with pytest.raises(SandboxException, match="denied by the rule"):
                box.commands.run(command)
    assert [client.status(name) for name in (open_name, closed, unlisted)] == [200, 403, 403]
    assert f'"deny host {closed}"' in decision(server, client.sandbox, kind="tcp", host=closed)["reason"]
    assert world.names_asked == {open_name}


# --- Commands and files


def test_a_command_waits_outside_until_a_key_with_the_scope_decides(server, overseer):
    team, other = Team(server), Team(server)
    approver = team.new_key("--scope", "approve")
    overseer.rule("ask command echo*")
    command = "echo '\x1b[2Jx'\nid: forged >> /dev/null; echo x >> /tmp/ran"
    with Sandbox.create(**server.options | {"api_key": team.key}) as sandbox:
        future, approval = overseer.hold(sandbox.commands.run, command)
        assert (approval["kind"], approval["subject"], approval["team"]) == ("command", command, team.name)
        assert not sandbox.files.exists("/tmp/ran")
        listed = succeed(server, "approvals", key=team.key)
        shown = succeed(server, "approvals", "show", approval["id"], key=approver)
        assert len(listed.splitlines()) == 2
        assert "\x1b" not in listed + shown
        assert [line for line in shown.splitlines() if line.startswith("id:")] == [f"id: {approval['id']}"]

        stranger = other.new_key("--scope", "admin")
        assert json.loads(succeed(server, "approvals", "--json", key=stranger)) == []
        for key, refusal in [(team.key, "lacks the scope approve"), (stranger, "was not found")]:
            assert refusal in cli(server, "approvals", "approve", approval["id"], key=key).stderr
        assert not future.done()
        succeed(server, "approvals", "approve", approval["id"], key=approver)
        assert future.result().exit_code == 0
        assert cli(server, "approvals", "deny", approval["id"], key=approver).returncode == 1

        future, approval = overseer.hold(sandbox.commands.run, command)
        succeed(server, "approvals", "deny", approval["id"], key=approver)
        with pytest.raises(SandboxException, match='by the rule "ask command echo.", and it was denied'):
            future.result()
        assert sandbox.files.read("/tmp/ran") == "x\n"

    rows = events(server, sandbox.sandbox_id, "--team", team.name, "--type", "approval,process.start")
    assert [(row["type"], row["data"].get("decision")) for row in rows] == [
        ("approval.request", None),
        ("approval.decide", "approve"),
        ("process.start", None),
        ("approval.request", None),
        ("approval.decide", "deny"),
        ("process.start", None),
    ]
    assert rows[0]["key"] != rows[1]["key"]
    assert "denied" in rows[-1]["data"]["error"]


def test_a_cell_is_held_as_a_command_is(recipe_server, overseer):
    own = Overseer(recipe_server, overseer.pool)
    rules = {"hutch.rules": "deny command *rmtree*\nask command x = *"}
    with Interpreter.create(metadata=rules, **recipe_server.options) as sandbox:
        with pytest.raises(SandboxException, match="403"):
            sandbox.run_code("import shutil; shutil.rmtree('/tmp')")
        future, approval = own.hold(sandbox.run_code, "x = 6 * 7\nx")
        assert (approval["kind"], sandbox.run_code("x").error.name) == ("cell", "NameError")
        own.decide(approval, "approve")
        assert future.result().text == "42"


def test_file_calls_are_judged_by_their_whole_paths(overseer, sandbox):
    files = sandbox.files
    files.write("/home/user/kept/a", "old")
    files.write("/tmp/free", "free")
    overseer.rule("allow write /home/user/kept/open", "deny write /home/user/kept/*", "ask write *.env")
    for change in [
        lambda: files.write("kept/a", "new"),
        lambda: files.write("/tmp/../home//user/./kept/a", "new"),
        lambda: files.make_dir("~/kept/b"),
        lambda: files.rename("/tmp/free", "kept/a"),
        lambda: files.rename("kept", "/tmp/moved"),
        lambda: files.remove("/home/user/"),
    ]:
        with pytest.raises(SandboxException, match="denied by the rule"):
            change()
    files.write("kept/open", "yes")
    assert files.read("kept/a") == "old"

    content = bytes(range(256)) * 8192
    future, approval = overseer.hold(files.write, "app/.env", content)
    assert (approval["kind"], approval["subject"]) == ("write", "/home/user/app/.env")
    assert not files.exists("app")
    overseer.decide(approval, "approve")
    future.result()
    assert files.read("app/.env", format="bytes") == content


def test_what_waits_lapses_with_its_client_and_with_its_sandbox(server, overseer, sandbox):
    overseer.rule("ask command touch*")
    with pytest.raises(TimeoutException):
        sandbox.commands.run("touch /tmp/ran", timeout=3)
    wait_for(lambda: not overseer.waiting(), "it to lapse")
    for end in (sandbox.pause, sandbox.kill):
        sandbox.connect()
        assert not sandbox.files.exists("/tmp/ran")
        future, _ = overseer.hold(sandbox.commands.run, "touch /tmp/ran")
        end()
        with pytest.raises(SandboxException, match="needs an approval"):
            future.result()
    assert [data["reason"] for _, data in trail(server, sandbox, "approval.lapse")] == [
        "its client gave up",
        "the sandbox was paused",
        "the sandbox's processes have ended",
    ]


def test_a_large_write_lapses_with_its_client(server, overseer, sandbox):
    sandbox.files.write("kept", "old")
    overseer.rule("ask write *")
    # It does not wait for long, so the trail has to tell that it did.
    assert overseer.pool.submit(sandbox.files.write, "kept", bytes(8 << 20), request_timeout=3).exception()
    ((_, lapse),) = wait_for(lambda: trail(server, sandbox, "approval.lapse"), "it to lapse")
    assert (lapse["kind"], lapse["reason"], overseer.waiting()) == ("write", "its client gave up", [])
    assert sandbox.files.read("kept") == "old"


def test_a_sandbox_has_a_bounded_number_waiting(overseer, sandbox):
    overseer.rule("ask command *")
    futures = [overseer.pool.submit(sandbox.commands.run, "true") for _ in range(32)]
    wait_for(lambda: len(overseer.waiting()) == len(futures), "all to wait")
    with pytest.raises(SandboxException, match="may have 32 waiting"):
        sandbox.commands.run("true")
    overseer.decide(overseer.waiting()[0], "deny", remember=True)
    assert all("denied" in str(future.exception()) for future in futures)


def test_silence_and_a_restart_deny_but_rules_and_lasting_decisions_stay(start_other, overseer):
    server = start_other({"approvals.timeout": "1h"}, ephemeral=False)
    own = Overseer(server, overseer.pool)
    own.rule("ask command echo*")
    sandbox = server.create()
    for word, answer in [("yes", "approve"), ("no", "deny")]:
        future, approval = own.hold(sandbox.commands.run, f"echo {word}")
        own.decide(approval, answer, remember=True)
        assert bool(future.exception()) == (answer == "deny")
    future, approval = own.hold(sandbox.commands.run, "echo > /tmp/ran")
    server.stop(signal.SIGTERM)
    assert future.exception()

    server.settings["approvals.timeout"] = "1s"
    server.start()
    assert server.api.post(f"{APPROVALS}/{approval['id']}/approve").status_code == 404
    assert not sandbox.files.exists("/tmp/ran")
    assert output(sandbox, "echo yes") == "yes"
    with pytest.raises(SandboxException, match="denied for the life of this sandbox"):
        sandbox.commands.run("echo no")
    (fork,) = sandbox.fork()
    with pytest.raises(SandboxException, match=r"nobody answered within approvals\.timeout"):
        fork.commands.run("echo yes")
    assert [data["reason"] for _, data in trail(server, sandbox, "approval.lapse")] == ["the server stopped"]
    own.rule()


# --- The network


def test_each_new_host_is_asked_for_with_nothing_sent(server, overseer, world, dial):
    listed, name, refused = fresh(), fresh(), fresh()
    client = dial(metadata={"hutch.egress": f"ask, {listed}"})
    assert client.status(listed) == 200
    world.forget()

    future, approval = overseer.hold(lambda: client.tls(name).request().status)
    assert (approval["kind"], approval["subject"], approval["rule"]) == ("host", name, "hutch.egress=ask")
    assert client.ask(name, "TXT").count == 0
    assert (world.queries, world.connections) == ([], [])
    overseer.decide(approval, "approve")
    assert future.result() == 200

    future, approval = overseer.hold(client.status, name)
    overseer.decide(approval, "approve", remember=True)
    assert [future.result(), client.status(name)] == [200, 200]
    assert decision(server, client.sandbox, kind="tcp", host=name)["reason"] == "by an approval"

    future, approval = overseer.hold(lambda: client.tcp(refused).request())
    overseer.decide(approval, "deny")
    assert (future.result().status, "it was denied" in future.result().text) == (403, True)
    assert refused not in world.names_asked

    future, _ = overseer.hold(client.status, refused)
    succeed(server, "allow", client.id, f"{refused}:80")
    assert future.result() == 200
    wait_for(lambda: not overseer.waiting(), "the question to go")

    connection = client.tcp(refused, ECHO)
    wait_for(overseer.waiting, "the question")
    connection.call("close")
    wait_for(lambda: not overseer.waiting(), "it to lapse")


def test_the_operators_host_rules_add_to_the_default_and_cut_what_they_forbid(overseer, dial):
    allowed, asked = fresh(), fresh()
    overseer.rule(f"allow host {allowed}", f"ask host {asked}")
    client = dial()
    for closed in (dial(allow_internet_access=False), dial(metadata={"hutch.egress": "deny"})):
        assert [closed.status(allowed), closed.status(asked)] == [403, 403]
    future, approval = overseer.hold(client.status, asked)
    overseer.decide(approval, "approve")
    assert future.result() == 200

    connection = client.tcp(allowed, ECHO)
    assert connection.echoes()
    overseer.rule(f"deny host {WEB}", f"allow host {allowed}")
    assert not connection.echoes()
    assert client.status(allowed) == 403


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_a_request_waits_with_its_body_shown_and_not_its_secret(server, overseer, world, dial, scheme):
    name = fresh()
    accepted(server.api.post("/secrets", json={"name": scheme, "value": "sk-real", "hosts": [name]}))
    overseer.rule(f"ask POST {name}/echo/charges*", f"deny DELETE https://{name}")
    client = dial(name, metadata={"hutch.secrets": scheme})
    token = {"X-Token": output(client.sandbox, f"echo ${scheme}")}
    connection = client.open(scheme, name)
    assert connection.request("POST", "/echo/other", body=b"free").body == b"free"

    for body, shown in [(b"amount=5", {"body": "amount=5", "bodyIsWhole": True}), (bytes(20000), None)]:
        world.forget()
        future, approval = overseer.hold(connection.request, "POST", "/echo/charges?now=1", token, body)
        details = approval.pop("details")
        assert approval["subject"] == f"POST {scheme}://{name}/echo/charges"
        assert f"X-Token: {token['X-Token']}\n" in (head := details.pop("head"))
        assert head.startswith("POST /echo/charges?now=1\n")
        assert details == (
            shown or {"bodyBase64": base64.b64encode(body[:16384]).decode(), "bodyIsWhole": False}
        )
        assert world.requests == []
        overseer.decide(approval, "approve")
        assert future.result().body == body
        assert (world.requests[0].headers["X-Token"] == "sk-real") == (scheme == "https")

    world.forget()
    future, approval = overseer.hold(connection.request, "POST", "/x/..//ECHO/%63harges")
    overseer.decide(approval, "deny")
    assert future.result().status == 403
    overrides = [
        ("POST", {header: "delete"}) for header in ("X-HTTP-Method-Override", "x_http_method_override")
    ]
    for method, headers in [("DELETE", {}), *overrides]:
        assert "denied by the rule" in client.open(scheme, name).request(method, "/a", headers).text
    assert world.requests == []


@pytest.mark.parametrize("rule", ["host *", "POST *"])
def test_a_large_request_arrives_whole_or_lapses_with_its_client(overseer, world, dial, rule):
    name, body = fresh(), os.urandom(3 << 20)
    overseer.rule(f"ask {rule}")
    client = dial(name)
    connection = client.tcp(name)
    connection.send_request("POST", body=body)
    wait_for(overseer.waiting, "the question")
    connection.call("close")
    wait_for(lambda: not overseer.waiting(), "it to lapse")

    future, approval = overseer.hold(lambda: client.tcp(name).request("POST", body=body))
    overseer.decide(approval, "approve")
    assert (future.result().status, [each.body == body for each in world.requests]) == (200, [True])


def test_a_rule_about_a_name_holds_when_its_address_is_dialled(overseer, world, dial):
    name, other = fresh(), fresh()
    overseer.rule(f"deny POST {name}/*")
    client = dial(metadata={"hutch.egress": "public"})
    assert client.tcp(WEB).request(headers={"Host": other}).status == 200
    world.forget()
    assert client.tcp(WEB).request("POST", headers={"Host": name}).status == 403
    with pytest.raises(Failure):
        client.tcp(WEB, 443).start_tls(name)
    assert not client.tcp(name, 443).echoes()
    assert client.tcp(name, ECHO).echoes()
    assert world.requests == []
