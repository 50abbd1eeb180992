"""What becomes of traffic that is allowed: TLS, streams and header rules."""

import random

import pytest
from harness import MIB, wait_for
from outside.client import Failure, curl, decision, header_rule, opened
from outside.link import PRIVATE, WEB
from outside.names import fresh
from outside.tcp import GREETING
from outside.world import COUNTER, ECHO, GREETER
from websockets.client import ClientProtocol
from websockets.frames import Frame
from websockets.uri import parse_uri

from guest import attempt, output

PLAIN, RELAYED, OPENED = (f"{name}.example.test" for name in ("plain", "relayed", "opened"))
WAYS = pytest.mark.parametrize(
    ("scheme", "name"),
    [("http", PLAIN), ("https", RELAYED), ("https", OPENED)],
    ids=["plain", "relayed", "opened"],
)


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared({"egress.allow_private": PRIVATE})


@pytest.fixture
def client(world, dial):
    return dial(network={**opened(OPENED), "allow_out": [PLAIN, RELAYED, OPENED]})


# --- TLS


def test_tls_is_opened_only_where_it_must_be(world, dial):
    ruled, read, posted, untouched = (fresh() for _ in range(4))
    entries = [ruled, f"read:{read}", f"post:{posted}/", untouched, WEB]
    client = dial(*entries, network={"rules": header_rule(ruled, {"A": "b"})})
    for host in (untouched, WEB):
        assert client.tls(host).certificate == world.certificate()
    for host in (ruled, read, posted):
        assert client.tls(host).certificate != world.certificate()


def test_relayed_tls_keeps_its_protocol_and_opened_tls_speaks_http_1(client):
    offer = {"protocols": ["h2", "test/1"]}
    assert client.tls(RELAYED, **offer).call("selected_alpn_protocol") == "test/1"
    assert client.tls(OPENED, protocols=["h2", "http/1.1"]).call("selected_alpn_protocol") == "http/1.1"


def test_relayed_tls_leaves_verifying_to_the_client(world, dial):
    client = dial(name := fresh("untrusted"))
    with pytest.raises(Failure, match="CERTIFICATE_VERIFY_FAILED"):
        client.tls(name)
    assert client.tls(name, verify=False).certificate == world.certificate("untrusted")


@pytest.mark.parametrize("zone", ["untrusted", "misnamed"])
def test_opened_tls_verifies_the_server(server, world, dial, zone):
    client = dial(network=opened(name := fresh(zone)))
    with pytest.raises(Failure, match="INTERNAL_ERROR"):
        client.tls(name, verify=False)
    assert "certificate" in decision(server, client.sandbox, host=name, verdict="failed")["reason"]
    assert world.requests == []


def test_opened_tls_works_on_any_port_and_sends_the_name_on(world, client):
    assert client.tls(OPENED, 8443).request(headers={"Host": f"{OPENED}:8443"}).status == 200
    assert [(each.server_name, each.headers["X-Opened"]) for each in world.requests] == [(OPENED, "yes")]


def test_the_variables_name_a_bundle_with_both_authorities(world, client):
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "NODE_EXTRA_CA_CERTS"):
        urls = f"https://{RELAYED}/ https://{OPENED}/"
        assert (
            curl(client.sandbox, f'--cacert "${{{variable}:?}}" --capath /nonexistent {urls}') == "hello" * 2
        )
    assert output(client.sandbox, f"env -i curl -sS https://{OPENED}/") == "hello"


def test_trust_outlives_update_ca_certificates(world, client):
    client.sandbox.commands.run("sudo update-ca-certificates")
    assert curl(client.sandbox, f"https://{RELAYED}/ https://{OPENED}/") == "hello" * 2


def test_a_client_that_trusts_only_the_real_authority_cannot_reach_an_opened_host(world, client):
    client.sandbox.files.write("ca.pem", (world.folder / "ca.pem").read_text())
    pinned = "curl -s --cacert ca.pem --capath /nonexistent"
    codes = [attempt(client.sandbox, f"{pinned} https://{name}/").exit_code for name in (RELAYED, OPENED)]
    assert codes == [0, 60]


# --- Streams


@WAYS
def test_bodies_are_unchanged(world, client, scheme, name):
    body = random.Random(1).randbytes(8 * MIB + 1)
    client.sandbox.files.write("sent", body)
    for options in (
        "",
        "-H 'Transfer-Encoding: chunked'",
        "-H 'Expect: 100-continue' --expect100-timeout 600",
    ):
        curl(client.sandbox, f"{options} --data-binary @sent {scheme}://{name}/echo -o got && cmp sent got")
    assert [each.body == body for each in world.requests] == [True] * 3


@WAYS
def test_requests_keep_their_target_and_headers_on_one_connection(world, client, scheme, name):
    connection = client.open(scheme, name)
    target, methods = "/a%20b//../c?d=%2F&e", ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"]
    headers = {"X-Mixed-Case": "a,  b", "cookie": "c=" + "d" * 6000, "Accept-Encoding": "gzip"}
    for method in methods:
        assert connection.request(method, target, headers).body == (b"" if method == "HEAD" else b"hello")
    assert [(each.method, each.target) for each in world.requests] == [(method, target) for method in methods]
    for each in world.requests:
        assert headers.items() <= dict(each.headers).items()
        assert set(each.headers) - set(headers) <= {"Host", "X-Opened", "Content-Length"}
    assert len(world.connections) == 1


@WAYS
def test_replies_of_every_framing_arrive(client, scheme, name):
    for reply, status, body in [
        (b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nto the end", 200, b"to the end"),
        (b"HTTP/1.0 404 Gone\r\n\r\nold", 404, b"old"),
        (b"HTTP/1.1 204 None\r\n\r\n", 204, b""),
        (b"HTTP/1.1 304 Same\r\nContent-Length: 9\r\n\r\n", 304, b""),
        (
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n2\r\nbc\r\n0\r\nT: v\r\n\r\n",
            200,
            b"abc",
        ),
    ]:
        got = client.open(scheme, name).request("POST", "/verbatim", body=reply)
        assert (got.status, got.body) == (status, body)


@pytest.mark.parametrize("name", [RELAYED, OPENED])
def test_only_tls_tells_whether_a_reply_without_a_length_is_whole(client, name):
    reply = "HTTP/1.1 200 OK\r\n\r\nsome"
    for how, is_cut in ("properly", False), ("abruptly", True):
        head = f"POST /verbatim?how={how} HTTP/1.1\r\nHost: {name}\r\nContent-Length: {len(reply)}"
        client.sandbox.files.write("request", f"{head}\r\n\r\n{reply}")
        got = attempt(client.sandbox, f"openssl s_client -quiet -connect {name}:443 <request")
        assert got.stdout.endswith("\r\n\r\nsome")
        assert ("unexpected eof" in got.stderr) == is_cut, got.stderr


@WAYS
def test_a_reply_that_is_cut_short_does_not_look_whole(client, scheme, name):
    for rest in (b"Content-Length: 9\r\n\r\nhalf", b"Transfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"):
        with pytest.raises(Failure, match="IncompleteRead|ConnectionReset"):
            client.open(scheme, name).request("POST", "/verbatim", body=b"HTTP/1.1 200 OK\r\n" + rest)


@WAYS
def test_events_arrive_as_they_are_sent(world, client, scheme, name):
    connection = client.open(scheme, name)
    connection.send_request("GET", "/events")
    assert b"second" not in connection.receive_until(b"data: first\n\n")
    world.go_on.set()
    assert b"data: second\n\n" in connection.receive_until(b"0\r\n\r\n")


@WAYS
def test_websockets_pass(client, scheme, name):
    connection = client.open(scheme, name)
    protocol = ClientProtocol(parse_uri(f"{scheme.replace('http', 'ws')}://{name}/socket"))

    def exchange():
        connection.send(b"".join(protocol.data_to_send()))
        while not (events := protocol.events_received()):
            assert (data := connection.receive())
            protocol.receive_data(data)
        return events[0]

    protocol.send_request(protocol.connect())
    assert exchange().status_code == 101
    for size in (1, 200, 70_000):
        protocol.send_binary(message := random.Random(size).randbytes(size))
        echoed = exchange()
        assert isinstance(echoed, Frame) and echoed.data == message


def test_an_upgrade_that_the_server_declines_leaves_requests_judged(world, client):
    connection = client.tcp(PLAIN)
    assert connection.request(headers={"Connection": "Upgrade", "Upgrade": "websocket"}).status == 200
    assert connection.request(headers={"Host": fresh()}).status == 403
    assert len(world.requests) == 1


def test_a_server_may_speak_first(client):
    connection = client.tcp(PLAIN, GREETER)
    assert connection.receive() == GREETING
    assert connection.echoes()


def test_other_protocols_pass_even_when_they_begin_like_http(client):
    for first in (b"SSH-2.0-test\r\n", b"GET key\r\n", b"PING\r\n", b"\x16\0\0\0\0\0", b"P"):
        connection = client.tcp(PLAIN, ECHO)
        connection.send(first)
        assert connection.receive_until(first) == first


def test_a_half_close_is_passed_on(client):
    connection = client.tcp(PLAIN, COUNTER)
    connection.send(bytes(300_000))
    connection.call("shutdown", 1)
    assert connection.receive() == b"300000"
    assert connection.has_ended()


def test_a_close_inside_closes_outside(world, client):
    before = set(world.open)
    connections = [client.tcp(PLAIN), client.tls(RELAYED), client.tls(OPENED)]
    assert [each.request().status for each in connections] == [200] * 3
    assert len(world.open - before) == 3
    for each in connections:
        each.call("close")
    wait_for(lambda: not world.open - before, "the far ends to close")


# --- Rules


def test_rules_set_headers_for_their_host_alone(world, dial):
    ruled, other = fresh(), fresh()
    rules = [
        {"transform": {"headers": {"X-One": "1", "X-Two": "2"}}},
        {},
        {"transform": {"headers": {"X-Two": "3"}}},
    ]
    client = dial(ruled, f"read:{other}", network={"rules": {ruled: rules}})
    kept = client.tls(ruled)
    kept.request()
    kept.request(headers={"x-one": "mine", "X-ONE": "mine too"})
    client.tls(other).request()
    seen = [(each.headers.get_all("X-One"), each.headers.get_all("X-Two")) for each in world.requests]
    assert seen == [(["1"], ["3"]), (["1"], ["3"]), (None, None)]


def test_a_rule_allows_nothing(world, dial):
    name = fresh()
    with pytest.raises(Failure, match="ACCESS_DENIED"):
        dial(network={"rules": header_rule(name, {"A": "b"})}).tls(name)
    assert world.queries == []


def test_rules_apply_to_plain_http_only_towards_listed_private_addresses(world, dial):
    public, private = fresh(), fresh("private")
    client = dial(network=opened(public, private))
    assert [client.status(public), client.status(private)] == [200, 200]
    assert [each.headers["X-Opened"] for each in world.requests] == [None, "yes"]


def test_an_update_changes_the_rules_of_an_open_connection(world, dial):
    name = fresh()
    client = dial(name, network={"rules": header_rule(name, {"X-Step": "1"})})
    kept = client.tls(name)
    kept.request()
    client.sandbox.update_network({"allow_out": [name], "rules": header_rule(name, {"X-Step": "2"})})
    kept.request()
    client.sandbox.update_network({"allow_out": [name]})
    (untouched := client.tls(name)).request()
    assert [each.headers["X-Step"] for each in world.requests] == ["1", "2", None]
    assert untouched.certificate == world.certificate()


def test_a_rule_that_is_added_cuts_a_connection_that_it_cannot_reach_into(world, dial):
    name = fresh()
    client = dial(name)
    (relayed := client.tls(name)).request()
    client.sandbox.update_network({"allow_out": [name], "rules": header_rule(name, {"X-Step": "1"})})
    assert relayed.has_ended()
    client.tls(name).request()
    assert [each.headers["X-Step"] for each in world.requests] == [None, "1"]


def test_a_policy_that_is_too_large_is_refused_and_harms_nobody(server, world, dial):
    name = fresh()
    client = dial(name)
    rules = {f"{number}.{name}": [{"transform": {"headers": {"X-Big": "x" * 2000}}}] for number in range(110)}
    assert server.api.put(f"/sandboxes/{client.id}/network", json={"rules": rules}).status_code in (400, 413)
    assert client.tls(name).request().status == 200


def test_a_connection_is_in_step_after_large_plain_replies(world, dial):
    name = fresh()
    client = dial(name)
    client.sandbox.files.write("sent", random.Random(2).randbytes(5 * MIB + 3))
    url = f"http://{name}/echo"
    connects = curl(client.sandbox, f"--data-binary @sent -w '%{{num_connects}}' {url} -o a {url} -o b")
    assert connects == "10"
    client.sandbox.commands.run("cmp sent a && cmp sent b")


def test_a_large_plain_reply_that_is_cut_short_arrives_as_far_as_it_came(client):
    body = random.Random(3).randbytes(3 * MIB)
    client.sandbox.files.write("reply", b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % (5 * MIB) + body)
    result = attempt(client.sandbox, f"curl -s --data-binary @reply http://{PLAIN}/verbatim -o got")
    assert result.exit_code == 18
    assert client.sandbox.files.read("got", format="bytes") == body
