"""OTLP and webhooks."""

import contextlib
import hashlib
import json
import os
import re
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import host
import pytest
from e2b import Sandbox
from harness import hutch, wait_for
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceResponse
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN
from opentelemetry.proto.trace.v1.trace_pb2 import Status
from outside.link import PROXY
from outside.tcp import PROXY_PASSWORD, PROXY_USER
from outside.world import CONNECT
from receivers import SECRET, Post, Receiver, attributes, new_secret, scrape
from standardwebhooks import WebhookVerificationError
from teams import SMALL, Team, succeed
from travel import accepted

from wire import Envd, shell, started_pid

pytestmark = pytest.mark.one_host("each node sends its own events, in no order with the others'")

OLD_SECRET, TOKEN = new_secret(), os.urandom(12).hex()
ALL, SOME, LOGS = f"/all/{TOKEN}?a=b", "/some", "/otel/v1/logs"
HOSTILE = '"},{"type":"forged"\r\nwebhook-id: x\x1b[2J\\ é\U0001f407\u2028'


@pytest.fixture(scope="module")
def running_receiver():
    with contextlib.closing(Receiver().start()) as made:
        yield made


@pytest.fixture
def receiver(running_receiver):
    yield running_receiver
    running_receiver.behave()


@pytest.fixture(scope="module")
def server(start_shared, running_receiver):
    settings = {
        "otlp.url": f"{running_receiver.url}/otel/",
        "otlp.header.Authorization": f"Bearer {TOKEN}",
        "webhook.all.url": running_receiver.url + ALL,
        "webhook.all.secret": f"{SECRET} {OLD_SECRET}",
        "webhook.some.url": running_receiver.url + SOME,
        "webhook.some.secret": SECRET,
        "webhook.some.events": "Secret.*, approval.request",
        "webhook.hasty.url": f"{running_receiver.url}/hasty",
        "webhook.hasty.secret": SECRET,
        "webhook.hasty.events": "quota, process.strat",
        "webhook.hasty.timeout": "300ms",
    }
    for zone in ("example", "untrusted", "misnamed"):
        settings |= {
            f"webhook.{zone}.url": f"https://hooks.{zone}.test/hook",
            f"webhook.{zone}.secret": SECRET,
            f"webhook.{zone}.teams": "secure",
        }
    return start_shared(settings)


@pytest.fixture
def team(server):
    return Team(server)


def create(team, **options):
    metadata = SMALL | options.pop("metadata", {})
    return Sandbox.create(metadata=metadata, **options, **team.server.options | {"api_key": team.key})


def note(team, name):
    """Makes one event that holds the name."""
    accepted(team.call("POST", "/secrets", json={"name": name, "value": "v"}))


def lines(team):
    return team.server.api.get("/hutch/v1/audit", params={"team": team.name}).text.splitlines()


def trail(team, kind=None):
    return [event for event in map(json.loads, lines(team)) if kind in (None, event["type"])]


def names(events):
    return [event["data"]["name"] for event in events if event["type"] == "secret.create"]


def standing(server, name, receiver):
    return scrape(server)[f'hutch_export_{name}{{receiver="{receiver}"}}']


def pid_of(server, name):
    (pid,) = host.crew(server, [name])
    return pid


def traceparent(trace, span):
    return {"traceparent": f"00-{trace.hex()}-{span.hex()}-01"}


def test_a_sandbox_is_one_trace_under_its_creators_span(server, team, receiver):
    trace, creator, step, other_trace = os.urandom(16), os.urandom(8), os.urandom(8), os.urandom(16)
    began = time.time_ns()
    sandbox = create(team, headers=traceparent(trace, creator), metadata={"job": "7"})
    envd = Envd(server, sandbox)
    envd.run(shell("sleep 0.1"))
    envd.run(shell("exit 3"), traceparent(trace, step))
    envd.run(shell("echo elsewhere"), traceparent(other_trace, step))
    envd.filesystem("MakeDir", {"path": "/tmp/made"}, traceparent(trace, creator))
    envd.download("/tmp/missing")
    envd.run(shell("getent hosts closed.example.test"))
    wait_for(lambda: trail(team, "network.denied"), "the denial")
    sandbox.kill()

    spans = receiver.trace(team.name, sandbox.sandbox_id)
    (root,), (made,), (folder,), (read,) = map(
        spans.get, ["sandbox", "sandbox.create", "file.mkdir", "file.read"]
    )
    slept, failed, linked, _ = spans["command"]
    every = [span for group in spans.values() for span in group]
    assert {span.trace_id for span in every} == {trace}
    assert len({span.span_id for span in every}) == len(every)
    assert root.parent_span_id == creator
    assert {span.parent_span_id for span in every if span not in (root, failed)} == {root.span_id}
    assert failed.parent_span_id == step
    assert [(span, link.trace_id, link.span_id) for span in every for link in span.links] == [
        (linked, other_trace, step)
    ]

    assert began - 5e6 < root.start_time_unix_nano == made.start_time_unix_nano <= made.end_time_unix_nano
    assert slept.start_time_unix_nano + 1e8 <= slept.end_time_unix_nano <= root.end_time_unix_nano
    assert root.end_time_unix_nano <= time.time_ns()
    assert (
        attributes(root).items()
        >= {"hutch.data.metadata.job": "7", "hutch.data.reason": "it was killed"}.items()
    )
    assert attributes(failed)["process.command_args"][-1] == "exit 3"
    assert attributes(failed)["process.exit.code"] == 3
    assert attributes(folder)["hutch.data.paths"] == ["/tmp/made"]
    assert attributes(spans["network.denied"][0])["server.address"] == "closed.example.test"
    assert failed.status == Status(code=Status.STATUS_CODE_ERROR, message="exit code 3")
    assert read.status.code == spans["network.denied"][0].status.code == Status.STATUS_CODE_ERROR
    assert root.status.code == slept.status.code == Status.STATUS_CODE_UNSET

    wait_for(lambda: trail(team, "sandbox.changes"), "the last event")
    wait_for(
        lambda: [log.body.string_value for log in receiver.logs(team.name)] == lines(team), "every event"
    )
    logs = receiver.logs(team.name)
    assert [log.event_name for log in logs] == [event["type"] for event in trail(team)]
    assert (logs[0].event_name, logs[0].trace_id) == ("key.create", b"")
    assert [log.event_name for log in logs if log.span_id == failed.span_id] == [
        "process.start",
        "process.end",
    ]
    assert {log.trace_id for log in logs[1:]} == {trace}
    severities = {log.event_name: log.severity_number for log in logs}
    assert (severities["file.mkdir"], severities["file.read"]) == (SEVERITY_NUMBER_INFO, SEVERITY_NUMBER_WARN)
    assert {post.headers["Authorization"] for post in receiver.taken(LOGS)} == {f"Bearer {TOKEN}"}
    succeed(server, "audit", "verify", "--team", team.name)


def test_without_a_valid_traceparent_a_sandbox_is_a_root_and_a_failed_create_is_in_its_callers_trace(
    team, receiver
):
    trace, caller = os.urandom(16), os.urandom(8)
    valid = traceparent(trace, caller)["traceparent"]
    made = []
    for values in ([], [valid.upper() + '"'], [valid, valid]):
        headers = [("X-API-Key", team.key), *(("traceparent", value) for value in values)]
        reply = team.server.http.post("/sandboxes", headers=headers, json={"templateID": "base"})
        made.append(accepted(reply)["sandboxID"])
    headers = {"X-API-Key": team.key, "traceparent": valid}
    assert team.server.http.post("/sandboxes", headers=headers, json={"templateID": "no"}).status_code == 404
    for sandbox_id in made:
        accepted(team.call("DELETE", f"/sandboxes/{sandbox_id}"))

    for sandbox_id in made:
        (root,) = receiver.trace(team.name, sandbox_id)["sandbox"]
        assert (root.trace_id, root.parent_span_id) == (
            hashlib.sha256(sandbox_id.encode()).digest()[:16],
            b"",
        )
    (refused,) = [span for span in receiver.spans(team.name) if span.trace_id == trace]
    assert (refused.name, refused.parent_span_id) == ("sandbox.create", caller)
    assert refused.status.code == Status.STATUS_CODE_ERROR


def test_webhooks_are_signed_and_filtered(server, team, receiver):
    note(team, "first")
    accepted(team.call("DELETE", "/secrets/first"))
    wait_for(lambda: receiver.events(ALL, team.name) == trail(team), "every event")
    wait_for(lambda: receiver.events(SOME, team.name) == trail(team)[1:], "the events of secrets")

    line = lines(team)[-1]
    event = json.loads(line)
    (post,) = [post for post in receiver.taken(ALL) if line.encode() in post.body]
    assert post.verified(OLD_SECRET) == {"type": "secret.delete", "timestamp": event["time"], "data": event}
    assert (post.headers["webhook-id"], post.headers["Content-Type"]) == (event["hash"], "application/json")
    assert "Authorization" not in post.headers
    with pytest.raises(WebhookVerificationError):
        receiver.taken(SOME)[-1].verified(OLD_SECRET)


def test_a_filter_that_can_match_nothing_is_warned_of_and_no_routes_type_is_such(server):
    warnings = set(re.findall(r"webhook\.\S+\.events has .*", server.log))
    assert warnings == {
        'webhook.hasty.events has "process.strat", which is no event\'s type: the nearest is process.start'
    }
    source = Path(__file__).parents[3] / "src"
    of_routes = set(re.findall(r'DIALECT_\w+, +("[a-z.]+")', (source / "api/routes.c").read_text()))
    assert len(of_routes) > 50
    assert of_routes <= set(re.findall(r'"[a-z.]+"', (source / "audit/export/filter.c").read_text()))


def test_an_operator_can_be_told_of_an_approval_and_decide_it(server, team, receiver):
    waiting = f'hutch_approvals_waiting{{team="{team.name}"}}'
    with (
        create(team, metadata={"hutch.rules": "ask command *held*"}) as sandbox,
        ThreadPoolExecutor() as pool,
    ):
        command = pool.submit(sandbox.commands.run, "echo held")
        (event,) = wait_for(lambda: receiver.events(SOME, team.name), "the request")
        assert (event["type"], event["data"]["subject"]) == ("approval.request", "echo held")
        assert scrape(server)[waiting] == 1
        succeed(server, "approvals", "approve", event["data"]["approval"])
        assert command.result().stdout == "held\n"
        assert scrape(server)[waiting] == 0


def test_a_cell_and_a_command_that_outlives_its_client_have_spans(server, team, receiver):
    trace, step = os.urandom(16), os.urandom(8)
    with create(team, headers=traceparent(trace, os.urandom(8))) as sandbox:
        envd = Envd(server, sandbox)
        with envd.start(
            shell("until [ -e /tmp/go ]; do sleep 0.01; done; exit 4"), traceparent(trace, step)
        ) as frames:
            started_pid(frames)
        envd.request("POST", "/execute", {"E2b-Sandbox-Port": "49999"}, json={"code": "6 * 7"})
        sandbox.files.write("/tmp/go", "")
        wait_for(lambda: trail(team, "process.end"), "the command's end")
    spans = receiver.trace(team.name, sandbox.sandbox_id)
    (command,), (cell,) = spans["command"], spans["cell"]
    assert (command.parent_span_id, command.status.message) == (step, "exit code 4")
    assert attributes(cell)["hutch.data.code"] == "6 * 7"
    assert cell.status.code == Status.STATUS_CODE_ERROR  # base has no interpreter


def test_hostile_text_stays_text(server, team, receiver):
    labels = {HOSTILE: HOSTILE} | {f"label{number}": "x" for number in range(150)}
    sandbox = create(team, metadata=labels)
    long = "#" + "\U0001f407" * 3000
    envd = Envd(server, sandbox)
    envd.run(shell(f"#{HOSTILE.splitlines()[0]}"))
    envd.run(shell(long))
    envd.request("GET", "/files?path=/tmp/%ff%0a%1b")
    sandbox.kill()

    spans = receiver.trace(team.name, sandbox.sandbox_id)
    (root,) = spans["sandbox"]
    assert len(root.attributes) == 128
    assert root.dropped_attributes_count > 0
    assert attributes(root)[f"hutch.data.metadata.{HOSTILE}"] == HOSTILE
    assert attributes(root)["hutch.data.reason"] == "it was killed"
    cut = attributes(spans["command"][1])["process.command_args"][-1]
    assert long.startswith(cut)
    assert 1000 < len(cut) < 1025
    assert attributes(spans["file.read"][0])["hutch.data.paths"] == ["/tmp/\U0010feff\n\x1b"]
    wait_for(lambda: receiver.logged_events(team.name) == trail(team), "the log records")
    wait_for(lambda: receiver.events(ALL, team.name) == trail(team), "the webhooks")


def test_a_receiver_that_hangs_holds_up_no_sandbox_and_no_other_receiver(server, team, receiver):
    go_on = threading.Event()
    receiver.answer = lambda post: 200 if post.path == LOGS or go_on.wait(60) else 500
    try:
        note(team, "first")
        team.limit("--sandboxes", "9")
        with create(team) as sandbox:
            for number in range(10):
                assert Envd(server, sandbox).run(shell(f"echo {number}")).stdout == b"%d\n" % number
        wait_for(lambda: receiver.logged_events(team.name) == trail(team), "the log records")
        wait_for(lambda: re.search(r"webhook\.hasty at .*timed out", server.log), "the timeout")
        assert names(receiver.events(ALL, team.name)) == []
        assert standing(server, "backlog_events", "webhook.all") >= 23
        assert standing(server, "lag_seconds", "webhook.all") > 0.2
        assert standing(server, "up", "webhook.hasty") == 0
    finally:
        go_on.set()
    wait_for(lambda: receiver.events(ALL, team.name) == trail(team), "every event, once and in order")
    assert len(receiver.trace(team.name, sandbox.sandbox_id)["command"]) == 10
    wait_for(lambda: standing(server, "up", "webhook.hasty"), "the recovery")
    wait_for(lambda: standing(server, "backlog_events", "webhook.all") == 0, "the bookmark")


def test_failures_are_tried_again_and_no_redirect_is_followed(server, team, receiver):
    echo = f"{TOKEN} {SECRET}".encode()
    answers = [
        (307, {"Location": f"{receiver.url}/elsewhere"}, echo),
        (429, {"Retry-After": "1"}, echo),
        (200, {"Content-Length": 1 << 40}, bytes(100_000)),
    ]
    times = []

    def answer(post):
        if post.path != ALL or b"stubborn" not in post.body:
            return 200
        times.append(time.monotonic())
        return answers.pop(0)

    receiver.answer = answer
    note(team, "stubborn")
    note(team, "next")
    wait_for(lambda: receiver.events(ALL, team.name) == trail(team), "every event")
    tries = [post for post in receiver.posts if post.path == ALL and b"stubborn" in post.body]
    assert len(tries) == 3
    assert len({post.headers["webhook-id"] for post in tries}) == 1
    assert times[2] - times[1] >= 1
    assert not [post for post in receiver.posts if post.path == "/elsewhere"]
    assert "no redirect is followed" in server.log

    failures = standing(server, "failures_total", "webhook.all")
    receiver.hang_up()
    note(team, "after-a-close")
    wait_for(lambda: receiver.events(ALL, team.name) == trail(team), "an event on a new connection")
    assert standing(server, "failures_total", "webhook.all") == failures


def test_an_interim_reply_is_passed_over_and_a_switch_of_protocols_is_a_failure(server, team, receiver):
    taken = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"
    # On a connection that was kept after the 101, what followed that would pass for the next answer.
    answers = [(101, {}, taken), 500, (103, {"Content-Length": 0}, taken)]
    receiver.answer = lambda post: answers.pop(0) if post.path == ALL and b"hinted" in post.body else 200
    note(team, "hinted")
    note(team, "next")
    wait_for(lambda: names(receiver.events(ALL, team.name)) == ["next"], "the event after it")
    tries = [post.status for post in receiver.posts if post.path == ALL and b"hinted" in post.body]
    assert tries == [101, 500, 103]


def test_a_receiver_that_refuses_all_loses_nothing_and_one_that_refuses_an_event_goes_without_it(
    server, team, receiver
):
    receiver.answer = lambda post: 400
    for name in ("before", "poison", "after"):
        note(team, name)
    wait_for(
        lambda: standing(server, "up", "otlp.logs") == standing(server, "up", "webhook.all") == 0, "400s"
    )
    assert not trail(team, "export.drop")

    # Each refuses the records of drops too, which must not make for ever more of them.
    receiver.answer = lambda post: 413 if b"poison" in post.body or b"export.drop" in post.body else 200
    for name in ("otlp.logs", "webhook.all"):
        wait_for(lambda name=name: standing(server, "dropped_events_total", name) == 4, "the drops")
        wait_for(lambda name=name: standing(server, "backlog_events", name) == 0, "the end of them")
    assert names(receiver.logged_events(team.name)) == ["before", "after"]
    assert names(receiver.events(ALL, team.name)) == ["before", "after"]
    (poison,) = [event["seq"] for event in trail(team) if event["data"].get("name") == "poison"]
    drops = [event["data"] for event in trail(team, "export.drop")]
    assert sorted((drop["receiver"], drop["from"], drop["through"]) for drop in drops) == [
        (name, poison, poison) for name in ("otlp.logs", "webhook.all", "webhook.some")
    ]


def test_what_a_collector_says_it_rejected_is_recorded(team, receiver):
    reply = ExportLogsServiceResponse(partial_success={"rejected_log_records": 1, "error_message": TOKEN})
    partial = 200, {"Content-Type": "application/x-protobuf"}, reply.SerializeToString()
    receiver.answer = lambda post: partial if post.path == LOGS and b"too-old" in post.body else 200
    note(team, "too-old")
    (drop,) = wait_for(lambda: trail(team, "export.drop"), "the record")
    assert (drop["data"]["receiver"], drop["data"]["events"]) == ("otlp.logs", 1)
    assert names(receiver.logged_events(team.name)) == ["too-old"]


def test_https_takes_only_a_trusted_certificate_for_the_name(server, world):
    succeed(server, "key", "create", "--team", "secure")
    (request,) = wait_for(lambda: world.requests, "the webhook")
    assert request.server_name == "hooks.example.test"
    assert Post("", request.headers, request.body).verified()["data"]["team"] == "secure"
    for zone in ("untrusted", "misnamed"):
        wait_for(lambda zone=zone: re.search(rf"webhook\.{zone} at .*certificate", server.log), "the refusal")
    assert len(world.requests) == 1


def test_secrets_show_nowhere_and_api_does_not_hold_them(server, team, receiver):
    receiver.answer = lambda post: (401, {"Transfer-Encoding": TOKEN}, b"")
    note(team, "first")
    wait_for(lambda: re.search(r"otlp\.logs at .*not valid HTTP", server.log), "the failure")
    shown = [
        server.log,
        *(server.api.get(f"/hutch/v1/{path}").text for path in ("server", "metrics", "audit")),
    ]
    assert not [text for text in shown if TOKEN in text or SECRET[6:] in text]

    assert not host.holds_in_memory(pid_of(server, "hutch-api"), [TOKEN])
    assert host.holds_in_memory(pid_of(server, "hutch-egress"), [TOKEN])


def test_a_dead_receiver_gets_all_after_a_crash_but_what_expired_and_a_new_one_starts_at_the_present(
    server, team, receiver, world
):
    def has_all():
        caught_up = standing(server, "backlog_events", "webhook.all") == 0
        return caught_up and receiver.events(ALL, team.name) == trail(team)

    wait_for(has_all, "the first event")
    receiver.close()
    trace, wordy = os.urandom(16), Team(server)
    sandbox = create(team, headers=traceparent(trace, os.urandom(8)))
    Envd(server, sandbox).run(shell("echo before"))
    with create(wordy) as other:
        Envd(server, other).run(shell("#" + "x" * 70_000))
    wait_for(lambda: "Connection refused; they wait in the audit trail" in server.log, "the failure")
    old = len(trail(team))
    server.stop(signal.SIGKILL)

    server.settings |= {
        "audit.max_size": "64K",
        "webhook.late.url": "https://hooks.example.test/late",
        "webhook.late.secret": SECRET,
        "webhook.late.teams": team.name,
        "egress.upstream_proxy": f"http://{PROXY_USER}:{PROXY_PASSWORD}@{PROXY}:{CONNECT}",
        "egress.no_proxy": "127.0.0.1, *.untrusted.test, *.misnamed.test",
    }
    server.start()
    (expiry,) = wait_for(lambda: trail(wordy, "audit.expire"), "the expiry")
    receiver.start()
    wait_for(has_all, "every event, once and in order")
    drops = [event["data"] for event in trail(wordy, "export.drop")]
    assert [(drop["from"], drop["through"]) for drop in drops if drop["receiver"] == "webhook.all"] == [
        (1, expiry["data"]["through"])
    ]

    os.kill(pid_of(server, "hutch-egress"), signal.SIGKILL)
    note(team, "without-egress")
    sandbox.kill()
    wait_for(has_all, "events through the new egress")
    spans = receiver.trace(team.name, sandbox.sandbox_id)
    assert spans["command"][0].trace_id == spans["sandbox"][0].trace_id == trace
    assert spans["command"][0].parent_span_id == spans["sandbox"][0].span_id

    first = wait_for(lambda: world.requests, "the new webhook")[0]
    assert Post("", first.headers, first.body).verified()["data"]["seq"] == old + 1
    assert {(tunnel.host, tunnel.port) for tunnel in world.tunnels} == {("hooks.example.test", 443)}


def test_a_wrong_setting_stops_the_start_and_each_documented_type_can_be_a_filter(tmp_path):
    table = (Path(__file__).parents[3] / "docs/audit.md").read_text().split("| Type |")[1].split("\n\n")[0]
    cells = [row.split("|")[1] for row in table.splitlines()[2:]]
    families = {word for cell in cells for word in re.findall(r"`(\w+)", cell)}
    assert len(families) > 10
    config = tmp_path / "hutch.conf"
    config.write_text(f"[webhook.ops]\nevents = {', '.join(families)}\nsecret = {TOKEN}\n")
    done = hutch("serve", "--config", config, "--state-dir", tmp_path / "state")
    assert done.returncode == 1
    assert f"{config}:3: webhook.ops.secret: a secret is whsec_" in done.stderr
    assert TOKEN not in done.stderr
