"""Keys, scopes, the walls between teams, and quotas."""

import contextlib
import json
import os
import re
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import pytest
from e2b import Sandbox, SandboxException
from harness import GIB, MIB, wait_for
from teams import SMALL, Team, cli, succeed
from travel import accepted

from guest import serve
from wire import assert_error, dial, read_to_end, request_head, routing, status_of

SCOPES = ["run", "approve", "audit", "admin"]


@pytest.fixture
def new_team(builder):
    made = []
    yield lambda: made.append(Team(builder.server)) or made[-1]
    for team in made:
        team.clear()


def routes(table):
    text = (Path(__file__).parents[3] / "src/api/routes.c").read_text()
    rows = text.split(f"{table}[] = {{")[1].split("{0}")[0]
    rows = rows.replace('PROCESS "', '"/process.Process/').replace('FILESYSTEM "', '"/filesystem.Filesystem/')
    found = re.findall(r'\{"(\w+)", +"([^"]+)"', rows)
    assert len(found) == rows.count("SCOPE_") > 0
    return found


def who_may(method, path):
    """Stated here and not read from the table, so that a wrong row fails."""
    if path in ("/health", "/hutch/v1/openapi.json", "/", "/console/{name}"):
        return {None, *SCOPES}
    if path.startswith("/hutch/v1/console"):
        return {None, *SCOPES} if (method, path) == ("POST", "/hutch/v1/console/session") else set(SCOPES)
    if path in ("/hutch/v1/server", "/hutch/v1/usage", "/hutch/v1/approvals"):
        return set(SCOPES)
    if path.startswith(("/volumecontent", "/hutch/v1/prune", "/hutch/v1/teams", "/hutch/v1/rules")):
        return set()
    if path.startswith("/hutch/v1/node"):
        return set()
    if path.startswith("/hutch/v1/approvals") or path.endswith("/release"):
        return {"approve", "admin"}
    if path.startswith(("/hutch/v1/audit", "/hutch/v1/metrics")):
        return {"audit", "admin"}
    return {"admin"} if path.startswith("/hutch/v1/keys") else {"run", "admin"}


def furnish(team, busybox):
    """One of all that a team can own. Gives their ids, by the start of the paths that take them."""
    sandbox = team.create()
    build = accepted(team.call("POST", "/hutch/v1/builds", json={"name": "private-app", "image": busybox}))
    status = "/templates/{templateID}/builds/{buildID}/status".format(**build)
    wait_for(lambda: team.call("GET", status).json()["status"] == "ready", "the build")
    volume = accepted(team.call("POST", "/volumes", json={"name": "private-data"}))["volumeID"]
    accepted(team.call("PUT", "/hutch/v1/uploads/abc123", content=b"x"))
    accepted(team.call("POST", f"/sandboxes/{sandbox}/snapshots", json={"name": "private-save"}))
    secret = accepted(team.call("POST", "/secrets", json={"name": "private-word", "value": "v"}))
    (key,) = [
        row for row in json.loads(succeed(team.server, "key", "ls", "--json")) if row["team"] == team.name
    ]
    return {
        "sandboxes": sandbox,
        "templates": build["templateID"],
        "aliases": "private-app",
        "builds": build["buildID"],
        "files": "abc123",
        "uploads": "abc123",
        "volumes": volume,
        "volumecontent": volume,
        "secrets": secret["secretID"],
        "keys": key["id"],
        "teams": team.name,
        "outputs": "1",
        "console": "nothing",
        "approvals": "1",
        "use": team.name,
    }


def test_every_route_with_no_key_each_scope_and_another_teams_keys(new_team, busybox):
    owner, other = new_team(), new_team()
    ids = furnish(owner, busybox)
    keys = {scope: other.new_key("--scope", scope) for scope in SCOPES}
    private = [owner.name, "private-", *(ids[kind] for kind in ("sandboxes", "templates", "volumes", "keys"))]
    before = [
        owner.call("GET", path).json() for path in ("/v2/sandboxes", "/templates", "/volumes", "/secrets")
    ]

    for method, pattern in routes("control_routes"):
        path = re.sub(r"(\w+)/\{\w+\}", lambda word: f"{word[1]}/{ids[word[1]]}", pattern)
        body = {"value": "v"} if "secrets" in path else {"size": 1} if "pool" in path else {}
        for scope, key in {None: "", **keys}.items():
            headers = {"X-API-Key": key} if key else {}
            reply = owner.server.http.request(method, path, headers=headers, json=body)
            where = f"{method} {pattern} with {scope}: {reply.text[:200]}"
            if pattern.startswith("/hutch/v1/node/") and "only gateways" in reply.text:
                assert reply.status_code == 403, where  # A gateway does not look at the key.
            elif scope not in who_may(method, pattern):
                assert reply.status_code == (401 if not key or "volumecontent" in path else 403), where
            elif "{" in pattern and "uploads" not in pattern:
                assert reply.status_code == 404, where
            elif pattern == "/hutch/v1/audit":  # It quotes the ids that this test has tried.
                assert {json.loads(line)["team"] for line in reply.text.splitlines()} == {other.name}
            else:
                assert reply.status_code < 300 or reply.status_code == 400, where
                assert not [word for word in private if word in reply.text], where
    assert before == [
        owner.call("GET", path).json() for path in ("/v2/sandboxes", "/templates", "/volumes", "/secrets")
    ]

    for method, path in routes("envd_routes"):
        headers = {"E2b-Sandbox-Id": ids["sandboxes"], "E2b-Sandbox-Port": "49983"}
        for key in ("", keys["admin"]):
            reply = owner.server.http.request(
                method, path, headers=headers | {"X-API-Key": key, "X-Access-Token": key}
            )
            assert reply.status_code == 401 or path == "/health", f"{method} {path}"


def test_names_in_a_body_do_not_reach_another_teams_things(new_team, busybox):
    owner, other = new_team(), new_team()
    ids, own = furnish(owner, busybox), other.create()
    saved = f"{owner.name}/private-save:default"
    for name in ("private-app", f"{owner.name}/private-app", ids["templates"], "private-save", saved):
        assert other.try_create(templateID=name).status_code == 404
        assert other.call("POST", "/templates/tags", json={"target": name, "tags": ["a"]}).status_code == 404
    assert (
        other.call("POST", f"/hutch/v1/sandboxes/{own}/rollback", json={"snapshot": saved}).status_code == 404
    )
    assert other.call("GET", f"/hutch/v1/sandboxes/{own}/diff", params={"snapshot": saved}).status_code == 404
    assert other.try_create(volumeMounts=[{"name": ids["volumes"], "path": "/data"}]).status_code == 400
    assert other.try_create(metadata={"hutch.secrets": "private-word"}).status_code == 400
    assert other.call("GET", "/sandboxes/metrics", params={"sandbox_ids": ids["sandboxes"]}).json() == {
        "sandboxes": {}
    }
    assert other.call("GET", "/hutch/v1/uploads/abc123").json() == {"present": False}
    assert other.call("GET", "/hutch/v1/server").json()["sandboxes"] == 1
    accepted(other.call("POST", "/volumes", json={"name": "private-data"}))


def test_only_the_operator_changes_base(new_team):
    team = new_team()
    admin = team.new_key("--scope", "admin")
    for method, path, body in [
        ("POST", "/hutch/v1/builds", {"name": "base"}),
        ("POST", "/templates/tags", {"target": "base", "tags": ["mine"]}),
        ("DELETE", "/templates/tags", {"name": "base", "tags": ["mine"]}),
        ("PATCH", "/v2/templates/base", {"public": True}),
        ("PUT", "/hutch/v1/templates/base/pool", {"size": 1}),
        ("POST", "/hutch/v1/keys", {"team": "default"}),
    ]:
        assert_error(team.call(method, path, admin, json=body), 403, "server's own key")


def test_base_is_no_window_and_no_door_to_other_teams(builder, new_team):
    team, other = new_team(), new_team()
    before = other.call("GET", "/v2/templates/base").json()
    team.create()
    assert other.call("GET", "/v2/templates/base").json() == before
    assert builder.server.api.get("/v2/templates/base").json()["spawnCount"] > 0
    assert_error(team.call("PUT", "/hutch/v1/uploads/recipe-base", content=b"x"), 400, "server's own")


def test_teams_take_turns_to_build(builder, new_team, busybox):
    builder.restart({"build.max_parallel": 1})
    busy, other = new_team(), new_team()

    def start(team, name):
        order = {"name": name, "dockerfile": f"FROM {busybox}\nRUN sleep 600\n"}
        return team, accepted(team.call("POST", "/hutch/v1/builds", json=order))

    def status(team, build):
        path = "/templates/{templateID}/builds/{buildID}/status".format(**build)
        return team.call("GET", path).json()["status"]

    first, second, late = start(busy, "first"), start(busy, "second"), start(other, "late")
    assert [status(*one) for one in (first, second, late)] == ["building", "waiting", "waiting"]
    accepted(busy.call("DELETE", "/templates/first"))
    assert [status(*one) for one in (second, late)] == ["waiting", "building"]
    accepted(other.call("DELETE", "/templates/late"))
    assert status(*second) == "building"


def test_a_key_that_is_revoked_while_its_request_is_on_the_way_is_refused(builder, new_team):
    server = builder.server
    made = accepted(server.api.post("/hutch/v1/keys", json={"team": new_team().name, "scopes": ["admin"]}))
    headers = {"X-API-Key": made["key"], "Content-Length": 2, "Expect": "100-continue", "Connection": "close"}
    with dial(server) as connection:
        connection.sendall(request_head("POST", "/hutch/v1/keys", headers))
        assert status_of(connection.recv(4096)) == 100
        accepted(server.api.delete(f"/hutch/v1/keys/{made['id']}"))
        connection.sendall(b"{}")
        reply = read_to_end(connection)
    assert status_of(reply) == 401 and b"revoked" in reply


def test_a_teams_diffs_take_turns_and_hold_up_no_other_teams(builder, new_team):
    server, team, other = builder.server, new_team(), new_team()
    ours, theirs = f"/hutch/v1/sandboxes/{team.create()}", f"/hutch/v1/sandboxes/{other.create()}"
    body = json.dumps({"paths": ["/usr/bin/bash"] * 100}).encode()
    head = request_head("POST", f"{ours}/diff/files", {"X-API-Key": team.key, "Content-Length": len(body)})
    with contextlib.ExitStack() as stack:
        unread = [stack.enter_context(dial(server)) for _ in range(16)]
        for connection in unread:
            connection.sendall(head + body)
            assert status_of(connection.recv(4096)) == 200
        with pytest.raises(httpx.ReadTimeout):
            team.call("GET", f"{ours}/diff", timeout=1)
        accepted(other.call("GET", f"{theirs}/diff"))
        unread[0].close()
        accepted(team.call("GET", f"{ours}/diff"))


def test_a_key_is_shown_once_is_stored_hashed_and_can_end(builder, new_team):
    server, team = builder.server, new_team()
    brief, admin = team.new_key("--expires", "1s"), team.new_key("--scope", "admin", "--expires", "1h")
    made = json.loads(succeed(server, "key", "create", "--json", "--name", "ci\x1b[2J", key=admin))
    assert (made["team"], made["scopes"]) == (team.name, ["run"]) and made["expiresAt"]
    listed = succeed(server, "key", "ls", key=admin)
    assert made["id"] in listed and made["key"] not in listed and "\x1b" not in listed
    with Sandbox.create(**server.options | {"api_key": made["key"]}) as sandbox:
        serve(sandbox)
        headers = routing(sandbox, 8000) | {"Authorization": f"Bearer {made['key']}", "X-Kept": "yes"}
        echoed = server.http.get("/headers", headers=headers).text
        assert "yes" in echoed and made["key"] not in echoed
    succeed(server, "key", "revoke", made["id"], key=admin)
    builder.restart()
    assert "revoked" in cli(server, "ls", key=made["key"]).stderr
    wait_for(lambda: "expired" in team.call("GET", "/v2/sandboxes", brief).text, "the key to expire")
    accepted(team.call("GET", "/v2/sandboxes"))
    for stored in (server.log_path, *(server.state_dir / "api").iterdir()):
        assert team.key[4:].encode() not in stored.read_bytes()
    with pytest.raises(SandboxException, match="scope run"):
        Sandbox.create(**server.options | {"api_key": team.new_key("--scope", "audit,approve")})


@pytest.mark.parametrize(
    ("arguments", "status", "word"),
    [
        (["key", "create", "--team", "Big Team"], 1, "lower-case"),
        (["key", "create", "--team", "(builds)"], 1, "lower-case"),
        (["key", "create", "--scope", "root"], 1, "root"),
        (["key", "create", "--expires", "soon"], 2, "soon"),
        (["key", "revoke", "operator"], 1, "key ls"),
        (["quota", "nobody", "--cpus", "1"], 1, "nobody"),
        (["quota", "default", "--memory", "0"], 2, "above 0"),
        (["quota", "default"], 2, "at least one"),
    ],
)
def test_wrong_calls_are_named(building_server, arguments, status, word):
    done = cli(building_server, *arguments)
    assert done.returncode == status and word in done.stderr, done.stderr


@pytest.mark.parametrize(
    ("option", "value", "word"),
    [
        ("--sandboxes", 3, "live sandboxes"),
        ("--cpus", 3.5, "CPUs"),
        ("--memory", "200M", "memory"),
        ("--disk", "200M", "disk"),
    ],
)
def test_a_quota_holds_against_a_burst_and_binds_one_team(new_team, option, value, word):
    team, other = new_team(), new_team()
    team.limit(option, value)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: team.try_create(), range(8)))
    made = [reply.json()["sandboxID"] for reply in replies if reply.is_success]
    assert len(made) == 3
    for refusal in (reply for reply in replies if reply.is_error):
        assert_error(refusal, 429, word)
        assert refusal.headers["Retry-After"] == "1"
    other.create()
    (copy,) = accepted(team.call("POST", f"/sandboxes/{made[0]}/fork", json={"memory": False}))
    assert copy["error"]["code"] == 429
    accepted(team.call("DELETE", f"/sandboxes/{made[0]}"))
    team.create()


def test_a_volume_and_a_sandbox_cannot_both_take_the_last_of_the_disk(new_team):
    team = new_team()
    team.limit("--disk", "100M")
    with ThreadPoolExecutor(2) as pool:
        volume = pool.submit(team.call, "POST", "/volumes", json={"name": "data", "sizeMB": 64})
        sandbox = pool.submit(team.try_create)
    assert sorted(one.result().status_code for one in (volume, sandbox)) == [201, 429]
    assert_error(team.try_create(metadata={"hutch.disk_mb": "128"}), 429, "ask for less")


@pytest.mark.one_host("a fleet counts storage as it was a second ago")
def test_snapshots_templates_and_uploads_are_held_to_the_quota_of_storage(new_team, busybox):
    team = new_team()
    team.limit("--storage", "10M")
    sandbox = Sandbox.connect(team.create(), **team.server.options | {"api_key": team.key})
    sandbox.files.write("/tmp/data", os.urandom(4 * MIB))

    def save(name):
        return team.call(
            "POST", f"/sandboxes/{sandbox.sandbox_id}/snapshots", json={"name": name, "memory": False}
        )

    assert [save(name).status_code for name in ("one", "two", "two")] == [201] * 3
    assert_error(save("three"), 429, "for storage")
    assert 8 <= team.usage()["used"]["storageMB"] < 10

    team.limit("--storage", "8500K")
    build = accepted(team.call("POST", "/hutch/v1/builds", json={"name": "app", "image": busybox}))
    status = "/templates/{templateID}/builds/{buildID}/status".format(**build)
    wait_for(lambda: team.call("GET", status).json()["status"] in ("ready", "error"), "the build")
    assert "delete some snapshots or templates" in team.call("GET", status).json()["reason"]["message"]

    accepted(team.call("PUT", "/hutch/v1/uploads/first", content=bytes(4 * MIB)))
    assert_error(team.call("PUT", "/hutch/v1/uploads/second", content=bytes(5 * MIB)), 400, "for storage")


def test_what_a_pause_frees_must_be_had_again_for_a_resume(new_team):
    team = new_team()
    team.limit("--cpus", 1, "--disk", "200M")
    first = team.create(autoPause=True, autoResume={"enabled": True})
    accepted(team.call("POST", f"/sandboxes/{first}/pause", json={}))
    saved = accepted(team.call("POST", f"/sandboxes/{first}/snapshots", json={"memory": False}))["snapshotID"]
    second = team.create()
    assert_error(team.call("POST", f"/sandboxes/{first}/connect", json={}), 429, "CPUs")
    assert_error(
        team.call("POST", f"/hutch/v1/sandboxes/{first}/rollback", json={"snapshot": saved}), 429, "CPUs"
    )
    visit = team.server.http.get("/", headers={"E2b-Sandbox-Id": first, "E2b-Sandbox-Port": "8000"})
    assert visit.status_code == 429 and team.name not in visit.text
    assert_error(team.call("POST", "/volumes", json={"name": "data", "sizeMB": 100}), 429, "disk")
    used = team.usage()["used"]
    assert 0 < used.pop("storageMB") < 1
    assert used == {"sandboxes": 2, "paused": 1, "cpus": 1, "memoryMB": 128, "diskMB": 128}
    accepted(team.call("DELETE", f"/sandboxes/{second}"))
    accepted(team.call("POST", f"/sandboxes/{first}/connect", json={}))


def test_no_timeout_outlasts_the_lifetime(new_team):
    team = new_team()
    earlier = team.create(timeout=600)
    team.limit("--lifetime", "2s")
    pausing = team.create(timeout=600, autoPause=True)
    team.call("POST", f"/sandboxes/{pausing}/timeout", json={"timeout": 600})
    wait_for(lambda: team.call("GET", f"/sandboxes/{earlier}").status_code == 404, "the earlier one's end")
    wait_for(lambda: team.call("GET", f"/sandboxes/{pausing}").json()["state"] == "paused", "the pause")
    assert_error(team.call("POST", f"/sandboxes/{pausing}/connect", json={}), 403, "lifetime")


def test_requests_beyond_the_rate_are_told_to_wait(new_team):
    team, other = new_team(), new_team()
    admin = team.new_key("--scope", "admin")
    team.limit("--request-rate", 5)
    began = time.monotonic()
    replies = [team.call("GET", "/v2/sandboxes") for _ in range(200)]
    assert 5 <= sum(reply.is_success for reply in replies) <= 6 + 5 * (time.monotonic() - began)
    refusal = next(reply for reply in replies if reply.is_error)
    assert_error(refusal, 429, "5 requests a second")
    assert refusal.headers["Retry-After"] == "1"
    assert all(team.call("GET", "/hutch/v1/keys", admin).is_success for _ in range(20))
    accepted(other.call("GET", "/v2/sandboxes"))
    wait_for(lambda: team.call("GET", "/v2/sandboxes").is_success, "the next second")


def test_usage_and_quotas_outlive_a_restart_and_defaults_come_from_settings(builder, new_team):
    team = new_team()
    began = time.monotonic()
    sandbox = team.create(metadata=SMALL | {"hutch.cpus": "0.5"})
    wait_for(lambda: team.usage()["total"]["sandboxSeconds"] > 0.1, "time to count")
    accepted(team.call("DELETE", f"/sandboxes/{sandbox}"))
    total = team.usage()["total"]
    assert total["sandboxes"] == 1 and total["sandboxSeconds"] < time.monotonic() - began
    assert total["cpuSeconds"] == pytest.approx(total["sandboxSeconds"] / 2)
    assert total["memoryGiBSeconds"] == pytest.approx(total["sandboxSeconds"] * 64 * MIB / GIB)
    team.limit("--cpus", "0.29", "--disk", "none")
    builder.restart({"quota.cpus": 9, "quota.disk": "1G", "quota.sandboxes": 7})
    usage = team.usage()
    assert usage["total"] == pytest.approx(total)
    assert [usage["quota"][field] for field in ("cpus", "diskMB", "sandboxes")] == [0.29, None, 7]
    team.limit("--cpus", "default")
    assert re.search(rf"{team.name} +0 of 7 +0 +0 of 9 ", succeed(builder.server, "usage"))


def test_a_full_host_refuses_and_says_when_to_come_back(builder, new_team):
    team = new_team()
    host_memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    share = {"hutch.memory_mb": str(host_memory // MIB // 100)}
    builder.restart({"memory.overcommit": "0.025"})
    kept = [team.create(metadata=share) for _ in range(2)]
    assert_error(team.try_create(metadata=share), 429, "memory.overcommit")
    accepted(team.call("DELETE", f"/sandboxes/{kept[0]}"))
    team.create(metadata=share)
    builder.restart({"memory.reserve": f"{host_memory}"})
    refusal = team.try_create()
    assert_error(refusal, 429, "memory.reserve")
    assert refusal.headers["Retry-After"] == "1"
    assert httpx.get(f"{builder.server.url}/health").is_success
