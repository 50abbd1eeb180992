"""Up to each limit of docs/limits.md and past it, with a cap on the server's memory and processor time."""

import contextlib
import json
import os
import re
import resource
import select
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import host
import pytest
from harness import GIB, KIB, MIB, Server, assert_memory_below, caps, copy_state, removing, wait_for
from mcp_clients import Bare
from teams import Team
from tiers import EVERY_TEST
from travel import accepted

from wire import STREAM_TYPE, Envd, dial, frame, shell, started_pid, status_of

pytestmark = pytest.mark.memory
MANUAL = (Path(__file__).parents[3] / "docs/limits.md").read_text()
# A process that passes either is ended, and its replacement shows.
CAPS = caps(2 * GIB, 120)
REFUSALS_MAY_ADD = 64 * MIB
JSON = {"Content-Type": "application/json"}
BYTES = {"Content-Type": "application/octet-stream"}


class Site:
    """Each method makes one call, and gives the message with which it was refused, or None."""

    def __init__(self, server):
        self.server, self.sandbox = server, server.create(timeout=3600)
        self.envd = Envd(server, self.sandbox)

    def refusal(self, reply):
        assert reply.is_success or reply.is_client_error, reply.text
        return None if reply.is_success else reply.json()["message"]

    def api(self, method, path, **options):
        return self.refusal(
            self.server.api.request(method, path.format(id=self.sandbox.sandbox_id), **options)
        )

    def create(self, headers=None, **fields):
        reply = self.server.api.post("/v2/sandboxes", json={"templateID": "base", **fields}, headers=headers)
        if reply.is_success:
            accepted(self.server.api.delete(f"/sandboxes/{reply.json()['sandboxID']}"))
        return self.refusal(reply)

    def network(self, **fields):
        return self.api("PUT", "/sandboxes/{id}/network", json=fields)

    def headers_for(self, hosts, headers):
        return self.network(rules={name: [{"transform": {"headers": headers}}] for name in names(hosts)})

    def secret(self, **fields):
        return self.api("POST", "/secrets", json={"name": os.urandom(8).hex(), "value": "v", **fields})

    def create_with_secrets(self, count):
        used = [f"S{os.urandom(8).hex()}" for _ in range(count)]
        assert not any(self.secret(name=name) for name in used)
        return self.create(metadata={"hutch.secrets": ",".join(used)})

    def rules(self, lines):
        try:
            return self.api("PUT", "/hutch/v1/rules", json={"text": "\n".join(lines)})
        finally:
            accepted(self.server.api.put("/hutch/v1/rules", json={"text": ""}))

    def stat(self, padding):
        body = '{"path": "/", "padding": ' + padding + "}"
        return self.refusal(self.envd.request("POST", "/filesystem.Filesystem/Stat", JSON, content=body))

    def start(self, *arguments):
        error = self.envd.run({"process": {"cmd": "/bin/true", "args": arguments}}).error
        return error and error["message"]

    def upload(self, key, value):
        headers = BYTES | {f"X-Metadata-{key}": value}
        return self.refusal(self.envd.request("POST", "/files?path=f", headers, content=b""))

    def form(self, boundary="b", more_head="", name="f", count=1):
        head = f'Content-Disposition: form-data; name="file"; filename="{name}"\r\n{more_head}'
        part = f"--{boundary}\r\n{head}\r\n\r\n"
        kind = {"Content-Type": f"multipart/form-data; boundary={boundary}"}
        return self.refusal(
            self.envd.request("POST", "/files", kind, content=f"{part * count}--{boundary}--\r\n")
        )

    def build(self, **fields):
        reply = self.server.api.post(
            "/hutch/v1/builds", json={"name": "t", "dockerfile": "FROM base", **fields}
        )
        if reply.is_success:
            accepted(self.server.api.delete(f"/templates/{reply.json()['templateID']}"))
        return self.refusal(reply)

    def build_steps(self, count):
        made = accepted(self.server.api.post("/v3/templates", json={"name": "t"}))
        order = {"fromTemplate": "base", "steps": [{"type": "ENV", "args": ["A", "b"]}] * count}
        try:
            return self.api(
                "POST", f"/v2/templates/{made['templateID']}/builds/{made['buildID']}", json=order
            )
        finally:
            accepted(self.server.api.delete(f"/templates/{made['templateID']}"))


def names(count):
    return [f"h{number}.test" for number in range(count)]


def pairs(count):
    return {f"X-{number}": "v" for number in range(count)}


@dataclass
class Limit:
    what: str  # how its row in the manual starts
    figure: str  # as that row and the refusal have it
    most: int
    attempt: Callable[[Site, int], str | None]
    overhead: int = 0  # what the attempt adds, at most, to the size that it is given


LIMITS = [
    Limit(
        "The URL and headers",
        "64 KiB",
        64 * KIB,
        lambda s, n: s.api("GET", "/health", headers={"A": "a" * n}),
        400,
    ),
    Limit(
        "A JSON body",
        "1 MiB",
        MIB,
        lambda s, n: s.api("POST", "/sandboxes/{id}/refreshes", content="{}".ljust(n)),
    ),
    Limit("A message to a sandbox", "16 MiB", 16 * MIB, lambda s, n: s.stat("0".ljust(n)), 30),
    Limit("Nesting in JSON", "32", 32, lambda s, n: s.stat("[" * (n - 1) + "]" * (n - 1))),
    Limit("Values in JSON", "100,000", 100_000, lambda s, n: s.stat(json.dumps([0] * n))),
    Limit("An `Idempotency-Key`", "255", 255, lambda s, n: s.create({"Idempotency-Key": "k" * n})),
    Limit("A page of sandboxes", "100", 100, lambda s, n: s.api("GET", f"/v2/sandboxes?limit={n}")),
    Limit(
        "A page of a sandbox's log",
        "1,000",
        1000,
        lambda s, n: s.api("GET", f"/v2/sandboxes/{{id}}/logs?limit={n}"),
    ),
    Limit(
        "A page of a sandbox's log", "1,000", 1000, lambda s, n: s.api("GET", f"/hutch/v1/audit?limit={n}")
    ),
    Limit("A search", "8", 8, lambda s, n: s.api("GET", f"/v2/sandboxes?search={'a+' * n}")),
    Limit("A search", "400", 400, lambda s, n: s.api("GET", f"/v2/sandboxes?search={'a' * n}")),
    Limit(
        "Sandboxes in one call for metrics",
        "100",
        100,
        lambda s, n: s.api("GET", f"/sandboxes/metrics?sandbox_ids={','.join(names(n))}"),
    ),
    Limit("`metadata`", "32 KiB", 32 * KIB, lambda s, n: s.create(metadata={"k": "v" * n}), 17),
    Limit("`envVars`", "128 KiB", 128 * KIB, lambda s, n: s.create(envVars={"k": "v" * n}), 17),
    Limit("An argument or variable", "128 KiB", 128 * KIB, lambda s, n: s.start("a" * n), 1),
    Limit("A whole command", "256 KiB", 256 * KIB, lambda s, n: s.start(*["a" * (n // 4)] * 4), KIB),
    Limit("A file's metadata", "4 KiB", 4 * KIB, lambda s, n: s.upload("k", "v" * n), 3),
    Limit("A file's metadata", "246", 246, lambda s, n: s.upload("k" * n, "v")),
    Limit("A multipart upload", "200", 200, lambda s, n: s.form(boundary="b" * n)),
    Limit("A multipart upload", "16 KiB", 16 * KIB, lambda s, n: s.form(more_head=f"A: {'a' * n}\r\n"), 100),
    Limit(
        "Paths in one call for a diff's files",
        "10,000",
        10_000,
        lambda s, n: s.api("POST", "/hutch/v1/sandboxes/{id}/diff/files", json={"paths": ["/none"] * n}),
    ),
    Limit(
        "A snapshot's or template's name",
        "199",
        199,
        lambda s, n: s.api(
            "POST", "/sandboxes/{id}/snapshots", json={"name": "s:".ljust(n, "s"), "memory": False}
        ),
    ),
    Limit(
        "A volume's or secret's name",
        "128",
        128,
        lambda s, n: s.api("POST", "/volumes", json={"name": "v" * n}),
    ),
    Limit("A volume's or secret's name", "128", 128, lambda s, n: s.secret(name="s" * n)),
    Limit("A key's name", "200", 200, lambda s, n: s.api("POST", "/hutch/v1/keys", json={"name": "k" * n})),
    Limit("A team's name", "31", 31, lambda s, n: s.api("POST", "/hutch/v1/keys", json={"team": "t" * n})),
    Limit("`allowOut` or `denyOut`", "8,192", 8192, lambda s, n: s.network(allowOut=names(n))),
    Limit("`allowOut` or `denyOut`", "8,192", 8192, lambda s, n: s.network(denyOut=["192.0.2.1"] * n)),
    Limit(
        "Entries in one `hutch allow`",
        "1,024",
        1024,
        lambda s, n: s.api("POST", "/hutch/v1/sandboxes/{id}/network/allow", json={"entries": names(n)}),
    ),
    Limit("An entry", "1,024", 1024, lambda s, n: s.network(allowOut=["post:a.test/".ljust(n, "p")])),
    Limit(
        "All of `network`",
        "200 KiB",
        200 * KIB,
        lambda s, n: s.network(allowOut=["post:a.test/".ljust(997, "p")] * (n // 1000 + 1)),
        2 * KIB,
    ),
    Limit("`httpsPorts`", "1,024", 1024, lambda s, n: s.create(network={"httpsPorts": [1] * n})),
    Limit("`rules`", "256", 256, lambda s, n: s.headers_for(n, pairs(1))),
    Limit("`rules`", "64", 64, lambda s, n: s.headers_for(1, pairs(n))),
    Limit("`rules`", "8 KiB", 8 * KIB, lambda s, n: s.headers_for(1, {"A": "v" * n})),
    Limit(
        "`egressProxy`",
        "255",
        255,
        lambda s, n: s.network(egressProxy={"address": "p.test:1", "username": "u" * n}),
    ),
    Limit("A secret", "64 KiB", 64 * KIB, lambda s, n: s.secret(value="v" * n)),
    Limit("A secret", "64", 64, lambda s, n: s.secret(hosts=names(n))),
    Limit("A secret", "32", 32, lambda s, n: s.secret(metadata=pairs(n))),
    Limit("A secret", "8 KiB", 8 * KIB, lambda s, n: s.secret(metadata={"k": "v" * n}), 1),
    Limit("Secrets of a sandbox", "64", 64, Site.create_with_secrets),
    Limit("A list of rules", "500", 500, lambda s, n: s.rules(["deny command x"] * n)),
    Limit("A list of rules", "16", 16, lambda s, n: s.rules(["alert sent 1G"] * n)),
    Limit("A list of rules", "128 KiB", 128 * KIB, lambda s, n: s.rules(["#" * n])),
    Limit("A rule", "1,000", 1000, lambda s, n: s.rules(["deny command ".ljust(n, "x")])),
    Limit("A start or ready command", "64 KiB", 64 * KIB, lambda s, n: s.build(startCmd="#" * n)),
    Limit("Steps from an SDK", "1,000", 1000, Site.build_steps),
    Limit("Tags of a template", "1,000", 1000, lambda s, n: s.build(tags=names(n))),
]
DEAR_LIMITS = [
    Limit(
        "A multipart upload",
        "8 MiB",
        8 * MIB,
        lambda s, n: s.form(name="/".join(["d" * 250] * 16), count=n // 4300),
        MIB,
    ),
]


def assert_documented(what, figure):
    (row,) = re.findall(rf"^\| {re.escape(what)}(?:,[^|]*)? \|.*", MANUAL, re.MULTILINE)
    assert re.search(rf"\b{figure}\b", row)


def assert_names(refusal, figure):
    assert refusal and re.search(rf"\b{figure.replace(',', '')}\b", refusal), refusal


@pytest.fixture(scope="module")
def capped(pristine_state, tmp_path_factory):
    folder = tmp_path_factory.mktemp("capped") / "state"
    with removing(Server(folder, {"build.max_parallel": 1, "build.disk": "256M"}, wrapper=CAPS)) as server:
        copy_state(pristine_state, folder)
        yield Site(server.start())


@pytest.fixture
def site(capped):
    before = host.children(capped.server)
    yield capped
    assert host.children(capped.server) == before


@pytest.mark.parametrize("limit", LIMITS + DEAR_LIMITS * EVERY_TEST, ids=lambda it: f"{it.what}: {it.figure}")
def test_a_limit_can_be_reached_and_is_named_when_passed(site, limit):
    assert_documented(limit.what, limit.figure)
    before = host.api_peak_memory(site.server)
    assert limit.attempt(site, limit.most - limit.overhead) is None
    assert_names(limit.attempt(site, limit.most + 1), limit.figure)
    assert_memory_below(host.api_peak_memory(site.server) - before, REFUSALS_MAY_ADD)


def test_a_fork_has_a_bounded_number_of_copies(site):
    assert_documented("Copies in one fork", "100")
    assert_names(site.api("POST", "/sandboxes/{id}/fork", json={"count": 101}), "100")


def test_an_mcp_session_has_a_bounded_number_of_snapshots(site):
    assert_documented("A session", "32")
    session = Bare(site.server)
    for _ in range(32):
        session.use("snapshot", files_only=True)
    assert_names(session.use("snapshot", files_only=True, fails=True), "32")
    session.end()


# Keys are stored one by one, and each waits for the disk.
@pytest.mark.parametrize(
    ("what", "figure", "path", "fields"),
    [("Secrets of a team", "1,000", "/secrets", {"value": "v"})]
    + [("Keys of a team", "10,000", "/hutch/v1/keys", {})] * EVERY_TEST,
)
def test_a_team_holds_a_bounded_number(site, what, figure, path, fields):
    assert_documented(what, figure)
    team = Team(site.server)
    key, most = team.new_key("--scope", "admin"), int(figure.replace(",", ""))
    for number in range(most - len(accepted(team.call("GET", path, key)))):
        accepted(team.call("POST", path, key, json={"name": f"n{number}", **fields}))
    assert_names(site.refusal(team.call("POST", path, key, json={"name": "last", **fields})), figure)


def test_a_teams_builds_cannot_pile_up(site):
    assert_documented("Builds of a team", "256")
    team, order = Team(site.server), {"name": "slow", "dockerfile": "FROM base\nRUN sleep 600"}
    for _ in range(256):
        accepted(team.call("POST", "/hutch/v1/builds", json=order))
    assert_names(site.refusal(team.call("POST", "/hutch/v1/builds", json=order)), "256")
    assert site.build() is None
    team.clear()


def test_a_sandbox_has_a_bounded_number_of_open_requests(site):
    assert_documented("Open requests", "2,048")
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with site.server.create() as sandbox, contextlib.ExitStack() as stack:
        envd = Envd(site.server, sandbox)
        message = frame(
            {"process": {"pid": started_pid(stack.enter_context(envd.start(shell("sleep 600"))))}}
        )
        headers = {"Content-Type": STREAM_TYPE, "Content-Length": len(message)}
        streams = [stack.enter_context(dial(site.server)) for _ in range(2047)]
        for stream in streams:
            stream.sendall(envd.head("POST", "/process.Process/Connect", headers) + message)
        assert all(b'"start"' in stream.recv(4096) for stream in streams)
        assert_names(site.refusal(envd.filesystem("Stat", {"path": "/"})), "2,048")
        streams[0].close()
        wait_for(lambda: envd.filesystem("Stat", {"path": "/"}).is_success, "the room")


def test_large_bodies_cannot_fill_the_servers_memory(site):
    assert_documented("Bodies that the server holds at once", "256 MiB")
    head = site.envd.head("POST", "/filesystem.Filesystem/Stat", JSON | {"Content-Length": 16 * MIB})
    with contextlib.ExitStack() as stack:
        senders = [stack.enter_context(dial(site.server)) for _ in range(17)]
        for sender in senders:
            sender.sendall(head + bytes(16 * MIB - 1))
        with select.epoll() as waiting:
            for sender in senders:
                waiting.register(sender, select.EPOLLIN)
            ((refused, _), *_) = waiting.poll(30)
        reply = os.read(refused, 4096)
        assert status_of(reply) == 429
        assert_names(reply.decode(), "256 MiB")
        assert site.stat("0") is None
    wait_for(lambda: site.stat("0".ljust(MIB)) is None, "the room")
