"""What a sandbox may reach, and what it is told when it may not."""

import ipaddress
import json
import socket
from datetime import datetime

import pytest
from e2b import CommandExitException, SandboxException
from harness import BASE, Server, removing, wait_for
from outside.client import Failure, cli, curl, decision, header_rule, opened, question, report, succeed
from outside.link import LOOPBACK, OWN, PRIVATE, RESOLVER, SECOND, SIX, WEB
from outside.names import NOERROR, NXDOMAIN, RECORDS, REFUSED, fresh
from outside.world import ECHO, GREETER, NOBODY

from guest import attempt, output
from wire import assert_error

EVERYTHING = "0.0.0.0/0"
PUBLIC = {"hutch.egress": "public"}
STAND_INS = ipaddress.ip_network("198.18.0.0/15")


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared()


def statuses(client, *hosts):
    return [client.status(host) for host in hosts]


# --- Entries


def test_nothing_is_reached_by_default(world, dial):
    client = dial(allow_internet_access=True)
    assert statuses(client, fresh(), WEB) == [403, 403]
    assert (world.queries, world.connections) == ([], [])


@pytest.mark.parametrize("network", [lambda name: {"allow_out": [name]}, opened], ids=["relayed", "opened"])
@pytest.mark.one_host("it knows the address that the server dials from")
def test_every_tool_reaches_an_allowed_name_with_no_proxy_variables(world, create, network):
    sandbox = create(network=network(name := fresh()))
    assert "proxy" not in output(sandbox, "env").lower()
    tools = [
        "curl -sS {}",
        "sudo curl -sS {}",
        """python -c 'import urllib.request as r; print(r.urlopen("{}").read().decode())'""",
        """python -c 'from pip._vendor import requests; print(requests.get("{}").text)'""",
        """node -e 'fetch("{}").then((reply) => reply.text()).then(console.log)'""",
    ]
    for tool in tools:
        assert output(sandbox, tool.format(f"https://{name}/")) == "hello", tool
    assert curl(sandbox, f"http://{name}/") == "hello"
    assert {(each.headers["Host"], each.address, each.peer) for each in world.requests} == {(name, WEB, OWN)}

    url = f"https://x:{world.git_password}@{name}/git/project"
    assert output(sandbox, f"git clone -q {url} && cat project/README") == "hello from git"


def test_a_name_grants_that_name_only(world, dial):
    client = dial(name := fresh())
    assert [client.status(name, port) for port in (80, 8080)] == [200, 200]
    assert client.tcp(name, ECHO).echoes()
    world.forget()
    assert (
        statuses(client, f"below.{name}", f"x{name}", f"{name}.example.test", "example.test", WEB)
        == [403] * 5
    )
    assert (world.queries, world.connections) == ([], [])


def test_letter_case_and_a_final_dot_do_not_matter(world, dial):
    name = fresh()
    client = dial(name.upper())
    assert statuses(client, name, name.title(), f"{name}.") == [200] * 3
    assert client.tcp(name).request(headers={"Host": f"{name.upper()}:80"}).status == 200


def test_a_wildcard_covers_every_depth_but_not_its_own_name(world, dial):
    name = fresh()
    client = dial(f"*.{name}")
    assert statuses(client, f"a.{name}", f"a.b.c.{name}", name, f"x{name}") == [200, 200, 403, 403]
    assert world.names_asked == {f"a.{name}", f"a.b.c.{name}"}


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ("*", [200, 403, 403]),
        (WEB, [403, 200, 403]),
        (f"{WEB}/32", [403, 200, 403]),
        (f"{WEB}/31", [403, 200, 200]),
        (EVERYTHING, [200, 200, 200]),
    ],
)
def test_addresses_and_names_are_allowed_apart(world, dial, entry, expected):
    assert statuses(dial(entry), name := fresh(), WEB, SECOND) == expected
    assert (name in world.names_asked) == (expected[0] == 200)


@pytest.mark.parametrize(
    ("entry", "host"),
    [("ports.example.test", "ports.example.test"), ("*.example.test", "a.example.test"), (f"{WEB}/31", WEB)],
)
def test_a_port_narrows_an_entry(world, dial, entry, host):
    client = dial(f"{entry}:8080")
    assert [client.status(host, port) for port in (8080, 80)] == [200, 403]
    assert world.connections == [(WEB, 8080)]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_read_allows_only_get_and_head(world, dial, scheme):
    name = fresh()
    client = dial(f"read:{name}")
    kept = client.open(scheme, name)
    assert [kept.request(method).status for method in ("GET", "HEAD", "POST")] == [200, 200, 403]
    for method, options in [
        *((method, {}) for method in ("PUT", "PATCH", "DELETE", "OPTIONS")),
        ("GET", {"body": b"data"}),
        ("GET", {"headers": {"Transfer-Encoding": "chunked"}}),
        ("GET", {"headers": {"Connection": "Upgrade", "Upgrade": "websocket"}}),
    ]:
        assert client.open(scheme, name).request(method, **options).status == 403, (method, options)
    assert not client.tcp(name, ECHO).echoes()
    assert [each.method for each in world.requests] == ["GET", "HEAD"]


def test_post_allows_one_path(world, dial):
    name = fresh()
    client = dial(f"post:{name}/echo")
    assert client.tls(name).request("POST", "/echo", body=b"data").body == b"data"
    for method, path in [
        ("GET", "/echo"),
        ("PUT", "/echo"),
        *(("POST", p) for p in ("/", "/echo/a", "/echoes")),
    ]:
        assert client.tls(name).request(method, path).status == 403, (method, path)
    assert len(world.requests) == 1


def test_a_plain_entry_beside_a_read_entry_allows_everything(world, dial):
    name = fresh()
    connection = dial(f"read:{name}", name).tls(name)
    assert connection.certificate == world.certificate()
    assert connection.request("PUT").status == 200


def test_one_sandboxes_policy_is_not_anothers(world, dial):
    first, second = fresh(), fresh()
    one, other = dial(first), dial(second)
    assert statuses(one, first, second) + statuses(other, first, second) == [200, 403, 403, 200]


def test_a_redirect_grants_nothing(world, create):
    name, other = fresh(), fresh()
    result = attempt(
        create(network={"allow_out": [name]}), f"curl -sSfL http://{name}/redirect?to=http://{other}/"
    )
    assert "403" in result.stderr
    assert world.names_asked == {name}


# --- The name that is dialled is the name that is used


def test_the_tls_server_name_must_be_the_name_dialled(world, dial):
    name, sibling = fresh(), fresh()
    client = dial(name, sibling)
    for claimed in (fresh(), sibling):
        with pytest.raises(Failure, match="ACCESS_DENIED"):
            client.tcp(name, 443).start_tls(claimed)
    assert client.tls(name).request().status == 200
    assert [each.server_name for each in world.requests] == [name]


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_every_requests_host_must_be_the_name_dialled(world, dial, scheme):
    name, other = fresh(), fresh()
    client = dial(network=opened(name))
    assert client.open(scheme, name).request(headers={"Host": other}).status == 403
    assert client.open(scheme, name).request("GET", f"{scheme}://{other}/").status in (400, 403)

    kept = client.open(scheme, name)
    assert kept.request().status == 200
    refusal = kept.request(headers={"Host": other})
    assert (refusal.status, other in refusal.text) == (403, True)

    pipelined = client.open(scheme, name)
    pipelined.send(f"GET / HTTP/1.1\r\nHost: {name}\r\n\r\nGET / HTTP/1.1\r\nHost: {other}\r\n\r\n".encode())
    assert pipelined.receive_until(b"HTTP/1.1 403").startswith(b"HTTP/1.1 200")

    doubled = client.open(scheme, name)
    assert doubled.request(headers={"host": other}).status in (400, 403)
    assert [each.headers.get_all("Host") for each in world.requests] == [[name]] * 2
    assert world.names_asked == {name}


def test_an_allowed_name_in_host_does_not_open_an_address(world, dial):
    client = dial(name := fresh())
    assert client.tcp(SECOND).request(headers={"Host": name}).status == 403
    with pytest.raises(Failure, match="ACCESS_DENIED"):
        client.tcp(SECOND, 443).start_tls(name)
    assert world.connections == []


def test_a_request_that_comes_in_pieces_is_judged_whole(world, dial):
    name = fresh()
    client = dial(name)
    for host, status in [(name, 200), (fresh(), 403)]:
        connection = client.tcp(name)
        for piece in ("G", "ET / HT", "TP/1.1\r\nHo", f"st: {host}\r", "\n\r\n"):
            connection.send(piece.encode())
        assert connection.reply().status == status
    assert len(world.requests) == 1


# --- Closed addresses: all of these are test hosts of ours


@pytest.mark.parametrize("zone", ["loopback", "mapped", "private", "own"])
def test_a_name_does_not_open_a_closed_address(world, dial, zone):
    client = dial(name := fresh(zone))
    refusal = client.tcp(name).request()
    assert refusal.status == 403
    assert name in refusal.text and "egress.allow_private" in refusal.text
    with pytest.raises(Failure, match="ACCESS_DENIED"):
        client.tls(name)
    assert world.connections == []


def test_no_policy_opens_a_closed_address(world, dial):
    for client in (dial(metadata=PUBLIC), dial(EVERYTHING), dial(PRIVATE, OWN, "*")):
        assert statuses(client, PRIVATE, OWN, fresh("loopback")) == [403] * 3
    assert world.connections == []


def test_a_name_with_open_and_closed_addresses_never_reaches_the_closed(world, dial):
    name = fresh("mixed")
    assert statuses(dial(name), name, name, name) == [200] * 3
    assert set(world.connections) == {(WEB, 80)}


def test_a_name_that_moves_to_a_closed_address_is_closed(world, dial):
    client = dial(name := fresh())
    assert client.status(name) == 200
    world.moved[name] = [LOOPBACK]
    wait_for(lambda: client.status(name) == 403, "the old answer to expire", timeout=90)
    assert set(world.connections) == {(WEB, 80)}


def test_allow_private_lifts_the_closure_and_allows_nothing(world, start_other, dial):
    listed = fresh("loopback")
    lenient = start_other({"egress.allow_private": f"{PRIVATE}:80, {listed}"})
    assert statuses(dial(on=lenient), PRIVATE, listed) == [403, 403]

    client = dial(on=lenient, metadata=PUBLIC)
    assert statuses(client, PRIVATE, fresh("private"), listed) == [200] * 3
    assert statuses(client, fresh("loopback"), OWN) == [403] * 2
    assert client.status(PRIVATE, 8080) == 403
    assert world.connections == [(PRIVATE, 80), (PRIVATE, 80), (LOOPBACK, 80)]


# --- Which policy holds


def test_the_metadata_key_takes_entries(world, dial):
    first, second = fresh(), fresh()
    client = dial(third := fresh(), metadata={"hutch.egress": f"{first}, {second}:8080"})
    assert statuses(client, first, second, third, fresh()) == [200, 403, 200, 403]
    assert client.status(second, 8080) == 200


def test_deny_out_denies_addresses_also_behind_a_name(world, dial):
    client = dial(metadata=PUBLIC, network={"deny_out": [WEB, "2001:db8::/32"]})
    assert statuses(client, WEB, fresh(), fresh("six"), SECOND, fresh("second")) == [403, 403, 403, 200, 200]
    assert set(world.connections) == {(SECOND, 80)}


@pytest.mark.parametrize(
    "options",
    [{"network": {"deny_out": [EVERYTHING]}}, {"allow_internet_access": False}],
    ids=["deny_out", "allow_internet_access"],
)
def test_allow_out_comes_before_denying_all(world, dial, options):
    name = fresh()
    client = dial(name, SECOND, metadata=PUBLIC, **options)
    assert statuses(client, name, SECOND, fresh(), fresh("six"), WEB) == [200, 200, 403, 403, 403]
    assert world.names_asked == {name}


def test_a_public_default_yields_to_what_the_sandbox_says(world, start_other, dial):
    public = start_other({"egress.default": "public"})
    name, other = fresh(), fresh()
    for options, expected in [
        ({}, [200, 200, 200]),
        ({"network": {"allow_out": [SECOND]}}, [200, 200, 200]),
        ({"network": {"allow_out": [name]}}, [200, 403, 403]),
        ({"network": {"allow_out": ["@github"]}}, [403, 403, 403]),
        ({"metadata": {"hutch.egress": "deny"}}, [403, 403, 403]),
        ({"metadata": {"hutch.egress": other}}, [403, 200, 403]),
        ({"allow_internet_access": False}, [403, 403, 403]),
    ]:
        assert statuses(dial(on=public, **options), name, other, WEB) == expected, options


def test_the_operators_default_and_ceiling(world, start_other, dial):
    usual, name, beyond = fresh(), fresh(), fresh("second")
    capped = start_other({"egress.default": usual, "egress.ceiling": "*.example.test"})
    client = dial(name, on=capped)
    assert statuses(client, usual, name, fresh()) == [200, 200, 403]
    assert "egress.ceiling" in client.tcp(beyond).request().text

    for entry in (beyond, "*", "*.test", WEB, EVERYTHING, "@github"):
        for response in [
            capped.api.post("/sandboxes", json={"templateID": "base", "network": {"allowOut": [entry]}}),
            capped.api.post("/sandboxes", json={"templateID": "base", "metadata": {"hutch.egress": entry}}),
            capped.api.put(f"/sandboxes/{client.id}/network", json={"allowOut": [entry]}),
            capped.api.post(f"/hutch/v1/sandboxes/{client.id}/network/allow", json={"entries": [entry]}),
        ]:
            assert_error(response, 400, "egress.ceiling")
    with pytest.raises(SandboxException, match="400.*egress.ceiling"):
        capped.create(metadata=PUBLIC)
    assert world.names_asked == {usual, name}


# --- Names


def test_a_name_that_is_not_allowed_never_reaches_the_resolver(world, dial):
    client = dial(allowed := fresh())
    for address in (None, RESOLVER, WEB):
        for over_tcp in (False, True):
            questions = [question(fresh(), kind) for kind in ("A", "AAAA", *RECORDS, 12, 65, 255)]
            answers = client.ask_all(questions, address, over_tcp)
            assert [answer.code for answer in answers[2:9]] == [REFUSED] * 7
            assert [answer.count for answer in answers] == [1] + [0] * 11
    assert client.status(allowed) == 200
    assert world.names_asked == {allowed}


def test_every_name_gets_a_stand_in_of_its_own(world, dial):
    client = dial(allowed := fresh())
    names = [allowed, fresh(), fresh("missing")]
    found = [client.call("resolve", name) for name in names]
    assert len({address for (address,) in found}) == 3
    assert all(ipaddress.ip_address(address) in STAND_INS for (address,) in found)
    assert [client.call("resolve", name) for name in names] == found
    assert client.tcp(found[0][0]).request(headers={"Host": allowed}).status == 200


def test_a_stand_in_carries_no_right_to_another_sandbox(world, dial):
    owner, other = dial(name := fresh()), dial()
    (address,) = owner.call("resolve", name)
    assert other.tcp(address).request(headers={"Host": name}).status == 403
    assert world.connections == []


def test_an_allowed_name_that_does_not_exist(world, dial):
    client = dial(name := fresh("missing"))
    assert client.ask(name).code == NXDOMAIN
    assert attempt(client.sandbox, f"curl http://{name}/").exit_code == 6


@pytest.mark.parametrize("over_tcp", [False, True], ids=["udp", "tcp"])
def test_other_records_are_passed_on_for_allowed_names(world, dial, over_tcp):
    client = dial(name := fresh())
    for kind in RECORDS:
        answer = client.ask(name, kind, over_tcp=over_tcp)
        assert (answer.code, answer.count) == (NOERROR, 1), kind
        assert {"TXT": b"hello", "CAA": b"ca.test"}.get(kind, b"target") in answer.message
    assert world.queries == [(name, kind) for kind in RECORDS]


def test_a_name_may_lead_to_ipv6_outside(world, dial):
    name = fresh("six")
    assert dial(name).tls(name).request().status == 200
    assert world.connections == [(SIX, 443)]


def test_the_hosts_resolver_and_hosts_file_are_the_default(world, start_other, tmp_path):
    listed, name = fresh("missing"), fresh()
    (tmp_path / "resolv.conf").write_text(f"search example.test\nnameserver {RESOLVER}\n")
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost\n{SECOND} {listed}\n")
    script = 'for file in resolv.conf hosts; do mount --bind "$0/$file" "/etc/$file" || exit; done; exec "$@"'
    plain = start_other(
        {"egress.resolver": None}, wrapper=["unshare", "--mount", "sh", "-c", script, tmp_path]
    )
    with plain.create(metadata=PUBLIC) as sandbox:
        assert [curl(sandbox, f"http://{host}/") for host in (name, listed)] == ["hello"] * 2
        assert attempt(sandbox, "curl http://short/").exit_code == 6
    assert world.connections == [(WEB, 80), (SECOND, 80)]
    assert world.names_asked - {"short"} == {name}


# --- Denials


def test_a_denial_in_each_protocol(world, dial):
    client, name = dial(), fresh()
    refusal = client.tcp(name).request()
    assert refusal.status == 403
    assert f"hutch allow {client.id} {name}" in refusal.text
    with pytest.raises(Failure, match="ACCESS_DENIED"):
        client.tls(name)

    talker, listener = client.tcp(name, ECHO), client.tcp(name, GREETER)
    talker.send(b"\0\1\2 not a protocol that hutch knows\n")
    for connection in (talker, listener):
        with pytest.raises(Failure, match="ConnectionResetError"):
            connection.receive()
    assert (world.queries, world.connections) == ([], [])


def test_an_allowed_host_that_is_down_is_a_502(server, world, dial):
    client = dial(name := fresh())
    failure = client.tcp(name, NOBODY).request()
    assert (failure.status, name in failure.text) == (502, True)
    assert client.tcp(name, NOBODY).has_ended()
    assert decision(server, client.sandbox, host=name, port=NOBODY, verdict="failed")["reason"]


def test_what_is_not_carried_fails_in_the_system_call(world, dial):
    client = dial(EVERYTHING, "2001:db8::/32")
    ping = b"\x08\0\0\0\0\0\0\1"
    for call in [
        ("exchange_datagram", WEB, ECHO, 0, b"hello"),
        ("exchange_datagram", WEB, 0, int(socket.IPPROTO_ICMP), ping),
        ("exchange_datagram", SIX, ECHO, 0, b"hello"),
        ("connect", SIX, 80),
    ]:
        with pytest.raises(Failure, match="Errno"):
            client.call(*call)
    assert world.connections == []


@pytest.mark.parametrize(
    "command",
    [
        "curl -sSf http://{}/",
        "curl -sS https://{}/",
        "git clone https://{}/git/project",
        """python -c 'import urllib.request as r; r.urlopen("https://{}/")'""",
        """node -e 'fetch("https://{}/")'""",
    ],
    ids=["http", "https", "git", "python", "node"],
)
def test_a_command_that_fails_after_a_denial_says_why(world, sandbox, command):
    name = fresh()
    with pytest.raises(CommandExitException) as caught:
        sandbox.commands.run(command.format(name))
    for text in (str(caught.value), caught.value.stderr, caught.value.error):
        assert f"hutch allow {sandbox.sandbox_id} {name}" in text


def test_a_command_that_times_out_after_a_denial_says_why(world, sandbox, envd):
    """In its replay, since the SDK gives up by its own clock before the end arrives."""
    name = fresh()
    # A replay is told only of the denials that come after it has begun.
    command = f"until curl -s https://{name}/; do sleep 0.1; done"
    handle = sandbox.commands.run(command, background=True, timeout=2)
    handle.disconnect()
    assert f"hutch allow {sandbox.sandbox_id} {name}" in envd.replay(handle.pid).stderr.decode()


def test_other_commands_are_not_told_of_a_denial(world, sandbox):
    assert sandbox.commands.run(f"curl -s https://{fresh()}/; true").stderr == ""
    later = attempt(sandbox, "exit 3")
    assert (later.stderr, later.error) == ("", "exit status 3")


# --- Changes


def test_an_update_cuts_only_what_it_no_longer_allows(world, dial):
    stays, narrows, goes, comes = (fresh() for _ in range(4))
    client = dial(stays, narrows, goes, SECOND)
    raw = {host: client.tcp(host, ECHO) for host in (stays, narrows, goes, SECOND)}
    web = {
        (host, scheme): client.open(scheme, host)
        for host in (stays, narrows, goes)
        for scheme in ("http", "https")
    }
    assert all(each.echoes() for each in raw.values())
    assert {each.request().status for each in web.values()} == {200}
    assert client.status(comes) == 403

    client.sandbox.update_network({"allow_out": [stays, f"{narrows}:443", comes]})
    assert [host for host, each in raw.items() if each.echoes()] == [stays]
    for key, each in web.items():
        if key[0] == stays or key == (narrows, "https"):
            assert each.request().status == 200, key
        else:
            assert each.has_ended(), key
    assert statuses(client, stays, goes, comes) == [200, 403, 200]


def test_an_update_to_read_only_cuts_what_hutch_cannot_see_into(world, dial):
    client = dial(name := fresh())
    relayed = client.tls(name)
    assert relayed.request().status == 200
    client.sandbox.update_network({"allow_out": [f"read:{name}"]})
    assert relayed.has_ended()
    assert [client.tls(name).request(method).status for method in ("GET", "PUT")] == [200, 403]


def test_an_update_can_deny_the_address_behind_a_name(world, dial):
    client = dial(metadata=PUBLIC)
    first, second = client.tcp(fresh(), ECHO), client.tcp(fresh("second"), ECHO)
    assert (first.echoes(), second.echoes()) == (True, True)
    client.sandbox.update_network({"deny_out": [WEB]})
    assert (first.echoes(), second.echoes()) == (False, True)
    client.sandbox.update_network({"allow_internet_access": False})
    assert not second.echoes()
    client.sandbox.update_network({})
    assert statuses(client, WEB, SECOND) == [200, 200]


def test_the_info_shows_the_policy_and_an_update_clears_what_it_leaves_out(world, create):
    name = fresh()
    network = {
        "allow_out": [name, "@github"],
        "deny_out": [EVERYTHING],
        "rules": header_rule(name, {"A": "b"}),
    }
    sandbox = create(network=network)
    assert network.items() <= sandbox.get_info().network.items()
    sandbox.update_network({"allow_out": [WEB]})
    shown = sandbox.get_info().network
    assert (shown["allow_out"], shown.get("deny_out") or None, shown.get("rules") or None) == (
        [WEB],
        None,
        None,
    )


def test_allow_adds_to_the_policy_and_cuts_nothing(server, world, dial):
    first, second, third = fresh(), fresh(), fresh()
    client = dial(first)
    held = client.tcp(first, ECHO)
    assert client.status(second) == 403
    succeed(server, "allow", client.id, second, f"{third}:8080")
    assert statuses(client, first, second, third) == [200, 200, 403]
    assert held.echoes()
    assert client.sandbox.get_info().network["allow_out"] == [first, second, f"{third}:8080"]


def test_run_takes_entries_and_explains_a_denial(server, world):
    first, second, denied = fresh(), fresh(), fresh()
    allow = ["--allow", first, "--allow", second]
    assert (
        succeed(server, "run", *allow, "--", "curl", "-sS", f"https://{first}", f"https://{second}")
        == "hello" * 2
    )
    result = cli(server, "run", *allow, "--", "curl", "-sS", f"https://{denied}")
    assert result.returncode == 35
    assert denied in result.stderr and "allow" in result.stderr


# --- The record


def test_net_lists_every_decision(server, world, create):
    allowed, denied, looked_up = fresh(), fresh(), fresh()
    sandbox = create(network={"allow_out": [allowed]})
    urls = [f"https://{allowed}/"] * 3 + [f"https://{denied}:8443/"] * 2
    attempt(sandbox, f"for url in {' '.join(urls)}; do curl -s $url; done; getent hosts {looked_up}")
    decision(server, sandbox, kind="dns", host=looked_up)

    lines = json.loads(succeed(server, "net", sandbox.sandbox_id, "--json"))
    counts = {
        (line["verdict"], line["host"], line["port"]): line["count"]
        for line in lines
        if line["kind"] == "tcp"
    }
    assert counts == {("allowed", allowed, 443): 3, ("denied", denied, 8443): 2}
    lookups = {(line["verdict"], line["host"]) for line in lines if line["kind"] == "dns"}
    assert lookups == {("allowed", allowed), ("denied", denied), ("denied", looked_up)}
    for line in lines:
        assert line["reason"]
        assert datetime.fromisoformat(line["first_at"]) <= datetime.fromisoformat(line["last_at"])
    assert len({line["id"] for line in lines}) == len(lines)
    assert report(server, sandbox)["sent_bytes"] > 0

    table = succeed(server, "net", sandbox.sandbox_id)
    assert any(denied in row and "denied" in row and "8443" in row for row in table.splitlines()), table

    sandbox.kill()
    assert json.loads(succeed(server, "net", sandbox.sandbox_id, "--json")) == lines


def test_the_suggestion_is_a_policy_that_covers_the_run(server, world, create):
    web, odd = fresh(), fresh()
    urls = [f"http://{web}/", f"https://{web}/", f"https://{odd}:8443/", f"http://{SECOND}:8080/"]
    command = f"curl -sSf {' '.join(urls)}"
    first = create()
    attempt(first, command)
    decision(server, first, host=SECOND)

    suggested = json.loads(succeed(server, "net", first.sandbox_id, "--suggest", "--json"))
    assert sorted(suggested) == sorted([web, f"{odd}:8443", f"{SECOND}:8080"])
    line = succeed(server, "net", first.sandbox_id, "--suggest")
    assert output(create(metadata={"hutch.egress": line.strip()}), command) == "hello" * 4


def test_net_and_allow_name_a_sandbox_that_is_unknown(server):
    for arguments in (["net", "nosuchsandbox"], ["allow", "nosuchsandbox", "a.test"]):
        result = cli(server, *arguments)
        assert (result.returncode, "nosuchsandbox" in result.stderr) == (1, True)
    assert server.api.put("/sandboxes/nosuchsandbox/network", json={}).status_code == 404


def test_the_routes_need_a_key(server, sandbox):
    path = f"/sandboxes/{sandbox.sandbox_id}/network"
    for response in [
        server.http.put(path, json={"allowOut": ["*"]}),
        server.http.get(f"/hutch/v1{path}"),
        server.http.post(f"/hutch/v1{path}/allow", json={"entries": ["*"]}),
    ]:
        assert_error(response, 401)


# --- Bad input

BAD_ENTRIES = [
    "a$b.test",
    "https://a.test",
    "a.test/path",
    "a..test",
    "a.*.test",
    "*a.test",
    "a.test:0",
    "a.test:65536",
    "a.test:http",
    "user@a.test",
    f"{'a' * 64}.test",
    "192.0.2.0/33",
    "192.0.2.256",
    "192.0.2",
    "0xc0.0.2.1",
    "2001:db8::/129",
    "[2001:db8::1",
    "read:",
    "post:a.test",
    "write:a.test",
    "@no-such-preset",
]


def test_a_malformed_entry_is_a_400_that_names_it(server, create):
    sandbox = create(network={"allow_out": ["good.test"]})
    path = f"/sandboxes/{sandbox.sandbox_id}/network"
    for entry in BAD_ENTRIES:
        entries = ["fine.test", entry]
        for response in [
            server.api.post("/sandboxes", json={"templateID": "base", "network": {"allowOut": entries}}),
            server.api.post("/sandboxes", json={"templateID": "base", "metadata": {"hutch.egress": entry}}),
            server.api.put(path, json={"allowOut": entries}),
            server.api.post(f"/hutch/v1{path}/allow", json={"entries": entries}),
        ]:
            assert response.status_code == 400, (entry, response.request.url)
            assert_error(response, 400, entry[:40])
    result = cli(server, "allow", sandbox.sandbox_id, "a..test")
    assert result.returncode != 0 and "a..test" in result.stderr
    assert sandbox.get_info().network["allow_out"] == ["good.test"]


@pytest.mark.parametrize(
    ("network", "word"),
    [
        ({"allowOut": "a.test"}, "allowOut"),
        ({"allowOut": [7]}, "allowOut"),
        ({"allowOut": [""]}, "allowOut"),
        ({"denyOut": ["a.test"]}, "a.test"),
        ({"denyOut": ["192.0.2.0/40"]}, "192.0.2.0/40"),
        ({"rules": []}, "rules"),
        ({"rules": {"a.test": {}}}, "a.test"),
        ({"rules": {"a.test": [{"transform": {"headers": ["A"]}}]}}, "a.test"),
        ({"rules": header_rule("a..test", {"A": "b"})}, "a..test"),
        ({"rules": header_rule("a.test", {"Two Words": "b"})}, "Two Words"),
        ({"rules": header_rule("a.test", {"X-Number": 7})}, "X-Number"),
        ({"rules": header_rule("a.test", {"X-Lines": "a\r\nB: c"})}, "X-Lines"),
        ({"rules": header_rule("a.test", {"Host": "b.test"})}, "Host"),
        ({"rules": header_rule("a.test", {"Content-Length": "0"})}, "Content-Length"),
        ({"egressProxy": {}}, "address"),
        ({"egressProxy": {"address": "portless.test"}}, "portless.test"),
        ({"egressProxy": {"address": "a.proxy.test:1080", "password": "alone"}}, "username"),
        ({"egressProxy": {"address": "a.proxy.test:1080", "username": "u" * 256}}, "username"),
    ],
)
def test_a_malformed_network_is_a_400_that_names_the_fault(server, sandbox, network, word):
    assert_error(server.api.post("/sandboxes", json={"templateID": "base", "network": network}), 400, word)
    assert_error(server.api.put(f"/sandboxes/{sandbox.sandbox_id}/network", json=network), 400, word)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("egress.default", "a..test"),
        ("egress.ceiling", "@no-such-preset"),
        ("egress.allow_private", "10.0.0.0/40"),
        ("egress.resolver", "a.test"),
        ("egress.extra_ca", "/no/such.pem"),
        ("egress.upstream_proxy", "ftp://a.test:21"),
        ("egress.max_connections", "many"),
    ],
)
def test_a_bad_setting_stops_the_start(tmp_path, name, value):
    with removing(Server(tmp_path / "state", {"template.base_from": BASE, name: value})) as refused:
        refused.launch()
        assert refused.process.wait(60) != 0
        assert name in refused.log
