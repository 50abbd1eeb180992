import json
import re
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from pathlib import Path

import pytest
from e2b import (
    AuthenticationException,
    RateLimitException,
    Sandbox,
    SandboxException,
    SandboxNotFoundException,
    SandboxQuery,
    SandboxState,
    TimeoutException,
)
from harness import MIB, wait_for

from guest import assert_answers, attempt, output
from wire import Envd, assert_error

PREFIXES = pytest.mark.parametrize("prefix", ["", "/v2"], ids=["plain", "v2"])
UNKNOWN_ID = "a" * 20


def listed(metadata, **options):
    return [info.sandbox_id for info in Sandbox.list(SandboxQuery(metadata=metadata), **options).next_items()]


def lifetime(detail):
    return (
        datetime.fromisoformat(detail["endAt"]) - datetime.fromisoformat(detail["startedAt"])
    ).total_seconds()


@pytest.fixture
def post(server, label):
    """Creates through raw HTTP, with a kill at the end of the test."""

    def send(prefix="/v2", headers=None, metadata=None, **fields):
        body = {"templateID": "base", "metadata": {**label, **(metadata or {})}, **fields}
        return server.api.post(f"{prefix}/sandboxes", json=body, headers=headers)

    yield send
    for sandbox_id in listed(label):
        Sandbox.kill(sandbox_id)


@pytest.mark.parametrize(("prefix", "timeout"), [("", 15), ("/v2", 300)], ids=["plain", "v2"])
def test_create_connect_get_and_kill(server, prefix, timeout):
    reply = server.api.post(f"{prefix}/sandboxes", json={"templateID": "base"})
    assert reply.status_code == 201
    made = reply.json()
    path = f"/sandboxes/{made['sandboxID']}"
    assert re.fullmatch("[a-z0-9]{16,}", made["sandboxID"])
    assert made["templateID"] and made["clientID"] and made["envdAccessToken"]
    assert made["envdVersion"] == "0.6.13"
    assert made["domain"] == f"localhost:{server.port}"
    assert made["isolation"] == "container"

    detail = server.api.get(path).json()
    assert (detail["cpuCount"], detail["memoryMB"], detail["diskSizeMB"]) == (2, 2048, 4096)
    assert (detail["state"], detail["isolation"]) == ("running", "container")
    assert detail["lifecycle"]["onTimeout"] == "kill"
    assert lifetime(detail) == pytest.approx(timeout, abs=2)

    connected = server.api.post(f"{prefix}{path}/connect", json={"timeout": 600})
    assert connected.status_code == 200
    assert connected.json()["envdAccessToken"] == made["envdAccessToken"]

    assert server.api.delete(path).status_code == 204
    assert_error(server.api.get(path), 404)


def test_connect_reaches_the_same_sandbox(sandbox):
    sandbox.files.write("note", "kept")
    assert Sandbox.connect(sandbox.sandbox_id).files.read("note") == "kept"


def test_get_info(create):
    metadata = {"owner": "Zoë", "empty": ""}
    sandbox = create(metadata=metadata, timeout=90)
    info = sandbox.get_info()
    assert (info.sandbox_id, info.state) == (sandbox.sandbox_id, "running")
    assert info.metadata == metadata | {"hutch.isolation": "container"}
    assert "base" in (info.template_id, info.name)
    assert (info.end_at - info.started_at).total_seconds() == pytest.approx(90, abs=2)


def test_a_killed_sandbox_is_gone_on_both_planes(sandbox, envd):
    assert sandbox.is_running()
    assert sandbox.kill() is True
    assert sandbox.kill() is False
    assert not sandbox.is_running()
    assert_error(envd.request("GET", "/health"), 502, "was not found")
    for call in (sandbox.get_info, sandbox.connect, sandbox.pause, lambda: sandbox.set_timeout(60)):
        with pytest.raises(SandboxNotFoundException):
            call()
    with pytest.raises(TimeoutException, match="not found"):
        sandbox.commands.run("true")


def test_a_kill_cuts_open_streams(sandbox):
    handle = sandbox.commands.run("sleep 600", background=True, timeout=0)
    sandbox.kill()
    with pytest.raises(TimeoutException, match="killed"):
        handle.wait()


def test_only_one_of_many_simultaneous_kills_succeeds(sandbox):
    with ThreadPoolExecutor(8) as threads:
        assert sum(threads.map(lambda _: sandbox.kill(), range(8))) == 1


def test_fifty_creates_at_once_share_no_id_token_or_randomness(server):
    def visit(_):
        with server.create() as sandbox:
            random = output(sandbox, "od -An -N16 -tx1 /dev/urandom")
            return sandbox.sandbox_id, sandbox._envd_access_token, random

    with ThreadPoolExecutor(50) as threads:
        seen = list(threads.map(visit, range(50)))
    assert [len(set(column)) for column in zip(*seen, strict=True)] == [50, 50, 50]


# --- Authentication


@pytest.mark.parametrize("key", [None, "", "e2b_" + "0" * 40, "prefix", "longer"])
def test_every_route_needs_the_key(server, sandbox, key):
    right = server.env["E2B_API_KEY"]
    headers = (
        {} if key is None else {"X-API-Key": {"prefix": right[:-1], "longer": right + "0"}.get(key, key)}
    )
    one = f"/sandboxes/{sandbox.sandbox_id}"
    routes = {
        "GET": ["/sandboxes", "/v2/sandboxes", one, f"{one}/metrics", f"{one}/logs", "/hutch/v1/server"],
        "POST": [
            "/sandboxes",
            "/v2/sandboxes",
            f"{one}/connect",
            f"/v2{one}/connect",
            f"{one}/timeout",
            f"{one}/pause",
        ],
        "DELETE": [one],
    }
    for method, paths in routes.items():
        for path in paths:
            body = {"templateID": "base", "timeout": 1} if method == "POST" else None
            assert_error(server.http.request(method, path, headers=headers, json=body), 401)
    assert_answers(sandbox)


def test_a_wrong_key_raises_in_the_sdk(server):
    with pytest.raises(AuthenticationException):
        Sandbox.create(api_key="e2b_" + "0" * 40)


def test_an_access_token_is_not_a_key(server, sandbox):
    assert_error(server.http.get("/v2/sandboxes", headers={"X-API-Key": sandbox._envd_access_token}), 401)


def test_the_data_plane_needs_the_token_of_that_very_sandbox(server, envd, create):
    for token in ("", create()._envd_access_token, server.env["E2B_API_KEY"]):
        headers = {"X-Access-Token": token}
        assert envd.process("List", {}, headers).status_code == 401
        assert envd.filesystem("Stat", {"path": "/"}, headers).status_code == 401
        assert envd.download("/etc/passwd", headers).status_code == 401
        assert envd.request("GET", "/envs", headers).status_code == 401
        assert envd.request("GET", "/health", headers).status_code == 204


# --- Listing


def test_list_filters_by_every_metadata_pair(create, label):
    red = create(metadata={**label, "colour": "red", "size": "1"})
    blue = create(metadata={**label, "colour": "blue", "size": "1"})
    assert listed({**label, "size": "1"}) == [blue.sandbox_id, red.sandbox_id]
    assert listed({**label, "colour": "red"}) == [red.sandbox_id]
    assert listed({**label, "colour": "re"}) == []
    blue.kill()
    assert listed(label) == [red.sandbox_id]


@pytest.mark.parametrize("text", ["a b", "a+b", "a&b=c", "100%", "%41%2541", "a/b?c#d", "日本語 🐇", "'\"\\"])
def test_the_metadata_filter_survives_its_encodings(create, label, text):
    sandbox = create(metadata={**label, text: text})
    create(metadata={**label, text: "other"})
    assert listed({**label, text: text}) == [sandbox.sandbox_id]


def test_list_filters_by_state_template_and_start(create, label):
    def ids(**query):
        return [info.sandbox_id for info in Sandbox.list(SandboxQuery(metadata=label, **query)).next_items()]

    paused = create(metadata=label)
    paused.pause()
    between = int(time.time()) + 1
    wait_for(lambda: time.time() > between + 0.01, "the next second")
    running = create(metadata=label)

    assert ids(state=[SandboxState.PAUSED]) == [paused.sandbox_id]
    assert ids(state=[SandboxState.RUNNING]) == [running.sandbox_id]
    assert ids(state=list(SandboxState)) == ids(template="base") == [running.sandbox_id, paused.sandbox_id]
    assert ids(template="other") == []
    assert ids(started_after=datetime.fromtimestamp(between)) == [running.sandbox_id]


@pytest.mark.parametrize("order", ["asc", "desc"])
def test_paging_gives_each_sandbox_once_in_order(create, label, order):
    made = [create(metadata=label).sandbox_id for _ in range(6)]
    paginator = Sandbox.list(SandboxQuery(metadata=label), limit=2, order=order)
    pages = []
    while paginator.has_next:
        pages.append([info.sandbox_id for info in paginator.next_items()])
    expected = made if order == "asc" else made[::-1]
    assert pages == [expected[:2], expected[2:4], expected[4:]]


def test_paging_goes_on_after_the_last_page_was_killed(create, label):
    made = [create(metadata=label).sandbox_id for _ in range(4)]
    paginator = Sandbox.list(SandboxQuery(metadata=label), limit=2)
    for info in paginator.next_items():
        Sandbox.kill(info.sandbox_id)
    assert [info.sandbox_id for info in paginator.next_items()] == [made[1], made[0]]


@PREFIXES
def test_a_list_is_a_bare_array_without_tokens(server, create, label, prefix):
    sandbox = create(metadata=label)
    reply = server.api.get(f"{prefix}/sandboxes", params={"metadata": f"test={label['test']}"})
    (entry,) = reply.json()
    assert (entry["sandboxID"], entry["metadata"]) == (sandbox.sandbox_id, label)
    assert entry["isolation"] == "container"
    assert sandbox._envd_access_token not in reply.text
    assert "X-Next-Token" not in reply.headers


@pytest.mark.parametrize(
    "query", ["limit=x", "limit=-1", "state=asleep", "order=up", "nextToken=!", "startedAfter=x"]
)
def test_a_bad_list_parameter_is_named(server, query):
    assert_error(server.api.get(f"/v2/sandboxes?{query}"), 400, query.split("=")[0])


# --- Idempotency


@PREFIXES
def test_the_same_idempotency_key_makes_one_sandbox(post, label, prefix):
    first, second = (post(prefix, {"Idempotency-Key": label["test"]}) for _ in range(2))
    assert (first.status_code, second.status_code) == (201, 201)
    assert first.json() == second.json()
    assert len(listed(label)) == 1
    assert post(prefix, {"Idempotency-Key": label["test"] + "2"}).json() != first.json()


def test_simultaneous_creates_with_one_key_all_get_the_one_sandbox(create, label):
    def make(_):
        return create(metadata=label, idempotency_key=label["test"], retries=0).sandbox_id

    with ThreadPoolExecutor(10) as threads:
        ids = list(threads.map(make, range(10)))
    assert ids == listed(label) * 10


def test_an_idempotency_key_with_another_body_is_a_conflict(post, label):
    headers = {"Idempotency-Key": label["test"]}
    assert post(headers=headers, timeout=100).status_code == 201
    assert_error(post(headers=headers, timeout=200), 409)
    assert len(listed(label)) == 1


# --- Refusals


def test_an_unknown_template_is_named(post):
    assert_error(post(templateID="no-such-template"), 404, "no-such-template")
    with pytest.raises(SandboxException, match="no-such-template"):
        Sandbox.create("no-such-template")


@pytest.mark.parametrize("name", ["../templates/base", "base/", ".", "b" * 5000], ids=lambda name: name[:20])
def test_a_template_name_is_not_a_path(post, name):
    assert post(templateID=name).status_code in (400, 404)


REFUSED_CREATES = [
    ("mcp", {"mcp": {"exa": {}}}),
    ("iam", {"iam": {"tokens": {"a": {"audience": "b", "tokenType": "JWT-SVID"}}}}),
    ("volumeMounts", {"volumeMounts": {"data": "/data"}}),
    ("volumeMounts.readOnly", {"volumeMounts": [{"name": "data", "path": "/data", "readOnly": True}]}),
    ("allowInternetAccess", {"allowInternetAccess": False}),
    ("network.allow_public_traffic", {"network": {"allow_public_traffic": False}}),
    ("hutch.checkpoints", {"metadata": {"hutch.checkpoints": "101"}}),
    ("hutch.checkpoints", {"metadata": {"hutch.checkpoints": "some"}}),
    ("dnsServers", {"network": {"dnsServers": ["127.0.0.1"]}}),
    ("gvisor", {"metadata": {"hutch.isolation": "gvisor"}}),
    ("microvm", {"metadata": {"hutch.isolation": "microvm"}}),
    ("hutch.isolation", {"metadata": {"hutch.isolation": "chroot"}}),
    ("hutch.memroy_mb", {"metadata": {"hutch.memroy_mb": "64"}}),
    ("hutch.cpus", {"metadata": {"hutch.cpus": "9"}}),
    ("hutch.cpus", {"metadata": {"hutch.cpus": "0"}}),
    ("hutch.memory_mb", {"metadata": {"hutch.memory_mb": "8193"}}),
    ("hutch.memory_mb", {"metadata": {"hutch.memory_mb": "lots"}}),
    ("hutch.memory_mb", {"metadata": {"hutch.memory_mb": str(2**44 + 64)}}),
    ("hutch.disk_mb", {"metadata": {"hutch.disk_mb": "32769"}}),
    ("hutch.disk_mb", {"metadata": {"hutch.disk_mb": "-1"}}),
    ("hutch.pids", {"metadata": {"hutch.pids": "4097"}}),
    ("cpuCount", {"cpuCount": 9}),
    ("memoryMB", {"memoryMB": 8193}),
    ("autoResume", {"autoPause": True, "autoPauseMemory": False, "autoResume": {"enabled": True}}),
    ("timeout", {"timeout": -1}),
    ("timeout", {"timeout": "60"}),
    ("timeout", {"timeout": 86401}),
    ("timeout", {"timeout": 2**62}),
    ("templateID", {"templateID": 7}),
    ("templateID", {"templateID": None}),
    ("metadata", {"metadata": {"count": 7}}),
    ("envVars", {"envVars": ["A=b"]}),
    ("envVars", {"envVars": {"A=B": "c"}}),
    ("httpsPorts", {"network": {"httpsPorts": [70000]}}),
]


@pytest.mark.parametrize(("name", "fields"), REFUSED_CREATES, ids=[name for name, _ in REFUSED_CREATES])
def test_a_create_that_cannot_be_honoured_is_refused_by_name(post, label, name, fields):
    assert_error(post(**fields), 400, name)
    assert listed(label) == []


@pytest.mark.parametrize(
    "fields",
    [
        {"secure": True, "allow_internet_access": True, "autoPause": False, "mcp": None, "envVars": {}},
        {"allow_internet_access": False, "network": {"denyOut": ["0.0.0.0/0"]}},
        {"volumeMounts": [], "network": {"allowOut": []}, "newFeature": False},
        {"metadata": {"hutch.isolation": "container"}},
    ],
    ids=["old-sdk", "closed", "empty", "container"],
)
def test_options_that_ask_for_nothing_missing_are_accepted(post, fields):
    assert post("", **fields).status_code == 201


@pytest.mark.parametrize(
    "sandbox_id", [UNKNOWN_ID, "..%2F..%2Fhealth", "%ff", "A" * 3000], ids=lambda id_: id_[:20]
)
def test_an_unknown_sandbox_is_not_found(server, sandbox_id):
    for suffix in ("", "/metrics"):
        assert_error(server.api.get(f"/sandboxes/{sandbox_id}{suffix}"), 404)
    assert_error(server.api.delete(f"/sandboxes/{sandbox_id}"), 404)


def test_an_unknown_route_or_method(server):
    assert_error(server.api.get("/nowhere"), 404)
    assert server.api.patch("/sandboxes").status_code in (404, 405)


def test_the_operators_settings_are_defaults_and_ceilings(new_server):
    settings = {
        "sandbox.cpus": "1",
        "sandbox.memory": "128M",
        "sandbox.max_memory": "256M",
        "sandbox.disk": "64M",
        "sandbox.max_timeout": "10m",
        "sandbox.max_count": "2",
    }
    server = new_server(settings).start()
    first = server.create()
    detail = server.api.get(f"/sandboxes/{first.sandbox_id}").json()
    assert (detail["cpuCount"], detail["memoryMB"], detail["diskSizeMB"]) == (1, 128, 64)
    with pytest.raises(SandboxException, match="memoryMB"):
        server.create(memory_mb=257)
    with pytest.raises(SandboxException, match="timeout"):
        first.set_timeout(601)

    assert server.create(memory_mb=256, timeout=600).get_info().memory_mb == 256
    with pytest.raises(RateLimitException, match="max_count"):
        server.create(retries=0)
    first.kill()
    assert_answers(server.create())


# --- Deadlines


def test_a_sandbox_ends_at_its_deadline_and_not_before(create):
    sandbox = create(timeout=3)
    deadline = sandbox.get_info().end_at.timestamp()
    wait_for(lambda: not sandbox.is_running(), "the deadline")
    assert time.time() >= deadline - 0.01
    with pytest.raises(SandboxNotFoundException):
        sandbox.get_info()


def test_set_timeout_lengthens_and_shortens(create):
    sandbox = create(timeout=3)
    sandbox.set_timeout(600)
    clock = create(timeout=4)
    wait_for(lambda: not clock.is_running(), "the first deadline to pass")
    assert_answers(sandbox)
    sandbox.set_timeout(1)
    wait_for(lambda: not sandbox.is_running(), "the shortened deadline")


def test_connect_only_extends_the_deadline(create):
    sandbox = create(timeout=600)
    first = sandbox.get_info().end_at
    sandbox.connect(timeout=10)
    assert sandbox.get_info().end_at == first
    sandbox.connect(timeout=1200)
    assert (sandbox.get_info().end_at - first).total_seconds() >= 599


def test_set_timeout_needs_a_timeout(server, sandbox):
    assert_error(server.api.post(f"/sandboxes/{sandbox.sandbox_id}/timeout", json={}), 400, "timeout")


# --- Metrics and logs


def test_metrics_follow_what_the_sandbox_uses(create):
    sandbox = create(cpu_count=1, memory_mb=256, metadata={"hutch.disk_mb": "128"})
    sandbox.commands.run("head -c 32M /dev/urandom >data")
    busy = "import time\nheld = b'x' * (64 << 20)\nend = time.time() + 60\nwhile time.time() < end: pass"
    sandbox.commands.run(busy, shell=["python", "-c"], background=True)

    def shows_the_load(sample):
        return sample.mem_used >= 64 * MIB and sample.disk_used >= 32 * MIB and sample.cpu_used_pct > 0

    last = wait_for(lambda: list(filter(shows_the_load, sandbox.get_metrics())), "a sample of the load")[-1]
    assert (last.cpu_count, last.mem_total, last.disk_total) == (1, 256 * MIB, 128 * MIB)
    assert last.mem_used <= last.mem_total and last.disk_used <= last.disk_total
    assert sandbox.get_metrics(start=datetime(2001, 1, 1), end=datetime(2001, 1, 2)) == []


def test_the_data_plane_reports_metrics_and_variables(server, create):
    sandbox = create(envs={"COLOUR": "red"}, memory_mb=256)
    envd = Envd(server, sandbox)
    assert envd.request("GET", "/envs").json()["COLOUR"] == "red"
    metrics = envd.request("GET", "/metrics").json()
    assert {"ts", "cpu_count", "cpu_used_pct", "mem_used", "mem_cache", "disk_total", "disk_used"} <= set(
        metrics
    )
    assert metrics["mem_total"] == 256 * MIB


def test_logs_tell_what_ran_and_hold_no_secret(server, create):
    sandbox = create(envs={"PASSWORD": "open-sesame"})
    attempt(sandbox, "echo marker; exit 3", envs={"TOKEN": "open-barley"})
    path = f"/sandboxes/{sandbox.sandbox_id}/logs"
    wait_for(lambda: "echo marker" in server.api.get(path).text, "the command in the log")

    reply = server.api.get(path)
    assert len(reply.json()["logEntries"]) == len(reply.json()["logs"])
    for entry in reply.json()["logs"]:
        assert datetime.fromisoformat(entry["timestamp"]).tzinfo
        assert json.loads(entry["line"])["level"]
    for secret in ("open-sesame", "open-barley", sandbox._envd_access_token, server.env["E2B_API_KEY"]):
        assert secret not in reply.text
    assert sandbox._envd_access_token not in server.log
    assert server.api.get(path, params={"start": int(time.time() + 3600) * 1000}).json()["logs"] == []


# --- Beyond E2B


def test_the_server_describes_itself(server):
    reply = server.api.get("/hutch/v1/server")
    assert reply.status_code == 200
    assert "container" in reply.text
    description = server.api.get("/hutch/v1/openapi.json").json()
    assert description["openapi"].startswith("3.")
    table = (Path(__file__).parents[3] / "src/api/routes.c").read_text()
    routes = re.findall(r'"(\w+)", +"(/hutch/v1/[^"]+)"', table.replace("{name}", "{id}"))
    assert set(routes) == {
        (verb.upper(), path) for path, verbs in description["paths"].items() for verb in verbs
    }


def test_cors_preflights_are_answered(server):
    asking = {
        "Origin": "https://app.example",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key,x-access-token,e2b-sandbox-id",
    }
    for path in ("/v2/sandboxes", "/process.Process/Start", "/files"):
        reply = server.http.options(path, headers=asking)
        assert reply.is_success, path
        assert reply.headers["Access-Control-Allow-Origin"] in ("*", asking["Origin"])
        allowed = reply.headers["Access-Control-Allow-Headers"].lower()
        assert allowed == "*" or "x-access-token" in allowed
