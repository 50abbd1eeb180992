import random
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from harness import MIB
from websockets.exceptions import ConnectionClosedError, InvalidStatus
from websockets.sync.client import connect

from guest import assert_answers, detach, serve, wait_for_port
from wire import assert_error, dial, exchange, request_head, routing, status_of

TOKEN_HEADER = "e2b-traffic-access-token"


def by_host(sandbox, port=8000):
    return {"Host": sandbox.get_host(port)}


def by_headers(sandbox, port=8000):
    return routing(sandbox, port)


def websocket(server, sandbox, **options):
    return connect(f"ws://{sandbox.get_host(8000)}/", sock=dial(server), max_size=None, **options)


@pytest.fixture
def site(sandbox):
    serve(sandbox)
    return sandbox


@pytest.mark.parametrize("route", [by_host, by_headers])
@pytest.mark.parametrize("address", ["0.0.0.0", "127.0.0.1", "::", "::1"])
def test_a_server_is_reached_on_whatever_it_listens(server, sandbox, route, address):
    serve(sandbox, address=address)
    assert server.http.get("/hello", headers=route(sandbox)).json()["target"] == "/hello"


def test_each_port_of_each_sandbox_is_its_own(server, create):
    sandboxes = [create(), create()]
    for sandbox in sandboxes:
        for port in (80, 65535):
            detach(
                sandbox,
                f"cd $(mktemp -d); echo $E2B_SANDBOX_ID {port} >id; python -m http.server {port}",
                user="root",
            )
            wait_for_port(sandbox, port)
    for sandbox in sandboxes:
        for port in (80, 65535):
            assert (
                server.http.get("/id", headers=by_host(sandbox, port)).text
                == f"{sandbox.sandbox_id} {port}\n"
            )


def test_a_host_name_is_not_case_sensitive(server, site):
    assert server.http.get("/", headers={"Host": site.get_host(8000).upper()}).json()["target"] == "/"


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
def test_the_request_arrives_as_it_was_sent(server, site, method):
    # These paths would mean something to hutch itself.
    for target in ("/health", "/v2/sandboxes", "/files?signature=x", "/a%2Fb//c?d=%20+e&f"):
        headers = {**by_host(site), "Authorization": "Bearer mine", "Cookie": "mine=1"}
        seen = server.http.request(method, target, headers=headers, content=b"abc").json()
        assert (seen["method"], seen["target"], seen["size"]) == (method, target, 3)
        assert (seen["headers"]["authorization"], seen["headers"]["cookie"]) == ("Bearer mine", "mine=1")
        assert seen["headers"]["host"] == site.get_host(8000)


def test_head_has_a_length_and_no_body(server, site):
    reply = server.http.head("/", headers=by_host(site))
    assert int(reply.headers["Content-Length"]) > 0
    assert server.http.get("/next", headers=by_host(site)).json()["target"] == "/next"


def test_the_reply_arrives_as_it_was_sent(server, site):
    sent = b"HTTP/1.0 418 Teapot\r\nSet-Cookie: a=1\r\nSet-Cookie: b=2\r\nX-Mine: yes\r\n\r\nuntil the close"
    with httpx.Client(base_url=server.url) as browser:
        reply = browser.post("/verbatim", headers=by_host(site), content=sent)
    assert (reply.status_code, reply.text, reply.headers["X-Mine"]) == (418, "until the close", "yes")
    assert reply.headers.get_list("Set-Cookie") == ["a=1", "b=2"]


def test_large_bodies_with_and_without_a_length(server, site):
    data = random.Random(0).randbytes(20 * MIB)
    assert server.http.post("/echo", headers=by_host(site), content=data).content == data
    assert (
        server.http.post("/echo", headers=by_host(site), content=iter([data[:7], data[7:]])).content == data
    )


def test_a_reply_is_streamed(server, site):
    with server.http.stream("GET", "/steps", headers=by_host(site)) as reply:
        lines = reply.iter_lines()
        assert next(lines) == "first"
        site.files.write("/tmp/go", "")
        assert list(lines) == ["second"]


def test_many_visitors_at_once(server, site):
    def visit(number):
        return server.http.post("/echo", headers=by_host(site), content=b"%d" % number).json()

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(visit, range(300))) == list(range(300))


def test_websocket_messages_go_both_ways(server, site):
    with websocket(server, site) as socket:
        for message in ("hello 🐇", b"", random.Random(0).randbytes(MIB)):
            socket.send(message)
            assert socket.recv(30) == message
        assert socket.ping().wait(30)
    assert socket.close_code == 1000


def test_a_websocket_by_routing_headers(server, site):
    with connect(f"ws://127.0.0.1:{server.port}/", additional_headers=by_headers(site)) as socket:
        socket.send("hello")
        assert socket.recv(30) == "hello"


def test_a_kill_cuts_a_websocket(server, site):
    with websocket(server, site) as socket:
        site.kill()
        with pytest.raises(ConnectionClosedError):
            socket.recv(30)


@pytest.mark.parametrize("route", [by_host, by_headers])
def test_a_closed_port_and_a_missing_sandbox_are_told_apart(server, sandbox, route):
    reply = server.http.get("/", headers=route(sandbox, 8123))
    assert_error(reply, 502, "port is not open")
    assert (reply.json()["sandboxId"], reply.json()["port"]) == (sandbox.sandbox_id, 8123)
    sandbox.kill()
    assert_error(server.http.get("/", headers=route(sandbox, 8123)), 502, "was not found")


@pytest.mark.parametrize("port", ["0", "65536", "73536", "-1", "http", "8000x"])
def test_a_bad_port_is_refused(server, site, port):
    assert_error(server.http.get("/", headers=routing(site, port)), 400)


@pytest.mark.parametrize("port", [49983, 49999])
def test_a_guest_cannot_pose_as_the_data_plane(server, sandbox, port):
    serve(sandbox, port)
    headers = {**by_host(sandbox, port), "X-Access-Token": sandbox._envd_access_token}
    assert "target" not in server.http.get("/anything", headers=headers).text
    assert_answers(sandbox)


def test_the_data_plane_by_host_name(server, sandbox):
    headers = {**by_host(sandbox, 49983), "X-Access-Token": sandbox._envd_access_token}
    assert server.http.get("/files?path=/etc/passwd", headers=headers).text.startswith("root:")


# --- Tokens and keys


@pytest.mark.parametrize("route", [by_host, by_headers])
def test_private_traffic_needs_its_token(server, create, route):
    sandbox, other = (create(network={"allow_public_traffic": False}) for _ in range(2))
    serve(sandbox)
    assert_error(server.http.get("/", headers=route(sandbox)), 403)
    for wrong in (
        "",
        other.traffic_access_token,
        sandbox._envd_access_token,
        sandbox.traffic_access_token[:-1],
    ):
        assert_error(server.http.get("/", headers={**route(sandbox), TOKEN_HEADER: wrong}), 403)

    reply = server.http.get("/", headers={**route(sandbox), TOKEN_HEADER: sandbox.traffic_access_token})
    assert reply.status_code == 200
    assert sandbox.traffic_access_token not in reply.text


def test_a_private_websocket_needs_the_token(server, create):
    sandbox = create(network={"allow_public_traffic": False})
    serve(sandbox)
    with pytest.raises(InvalidStatus, match="403"), websocket(server, sandbox):
        pass
    with websocket(
        server, sandbox, additional_headers={TOKEN_HEADER: sandbox.traffic_access_token}
    ) as socket:
        socket.send("hello")
        assert socket.recv(30) == "hello"


@pytest.mark.parametrize("route", [by_host, by_headers])
def test_keys_and_tokens_are_not_relayed_inward(server, site, route):
    key, token = server.env["E2B_API_KEY"], site._envd_access_token
    headers = {**route(site), "x-api-KEY": key, "X-Access-Token": token, "Authorization": f"Bearer {key}"}
    reply = server.http.get("/", headers=headers)
    assert reply.status_code == 200
    assert key not in reply.text and token not in reply.text


def test_a_session_of_the_console_is_not_relayed_inward(server, site):
    session = "hutch_session_" + "5e" * 32
    headers = {"X-API-Key": session, "Authorization": f"Bearer {session}", "Cookie": f"a={session}; b=kept"}
    reply = server.http.get("/", headers=by_headers(site) | headers)
    assert "b=kept" in reply.text and session not in reply.text


def test_guest_pages_are_defanged_only_on_the_apis_own_host(server, site):
    page = (
        b"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: 2\r\n"
        b"Content-Security-Policy: default-src *\r\nX-Content-Type-Options: guess\r\n\r\nhi"
    )
    shared = server.http.post("/verbatim", headers=by_headers(site), content=page).headers
    assert "sandbox" in shared.get_list("Content-Security-Policy")
    assert shared.get_list("X-Content-Type-Options")[0] == "nosniff"
    own = server.http.post("/verbatim", headers=by_host(site), content=page).headers
    assert own.get_list("Content-Security-Policy") == ["default-src *"]


def test_no_cache_may_keep_a_guests_page_under_the_apis_own_host(server, site):
    page = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\nCache-Control: max-age=600\r\nExpires: 0\r\n\r\nhi"
    shared = server.http.post("/verbatim", headers=by_headers(site), content=page).headers
    assert shared.get_list("Cache-Control") == ["no-store"] and "Expires" not in shared
    own = server.http.post("/verbatim", headers=by_host(site), content=page).headers
    assert own.get_list("Cache-Control") == ["max-age=600"]


def test_hop_by_hop_headers_stop_at_the_relay(server, site):
    headers = {**by_host(site), "Connection": "close", "Keep-Alive": "timeout=1", "Proxy-Authorization": "x"}
    reply = exchange(server, request_head("GET", "/", headers))
    assert status_of(reply) == 200
    assert b'"keep-alive":' not in reply and b"proxy-authorization" not in reply


# --- Network options


def test_an_update_that_cannot_close_the_ports_says_so(server, sandbox):
    update = server.api.put(f"/sandboxes/{sandbox.sandbox_id}/network", json={"allowPublicTraffic": False})
    assert_error(update, 400, "allowPublicTraffic")


def test_the_host_can_be_masked(server, create):
    sandbox = create(network={"mask_request_host": "app.example:${PORT}"})
    serve(sandbox)
    assert server.http.get("/", headers=by_host(sandbox)).json()["headers"]["host"] == "app.example:8000"


def test_a_port_that_speaks_tls(server, create):
    sandbox = create(network={"https_ports": [8443]})
    sandbox.commands.run(
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=guest"
        " -keyout key.pem -out certificate.pem && cat key.pem certificate.pem >both.pem"
    )
    serve(sandbox, 8443, certificate="both.pem")
    serve(sandbox, 8000)
    for port in (8443, 8000):
        assert server.http.post("/echo", headers=by_host(sandbox, port), content=b"hello").content == b"hello"


# --- A guest that sends nonsense

BAD_HEADS = {
    "nothing": b"",
    "not http": b"SSH-2.0-guest\r\n",
    "cut short": b"HTTP/1.1 200 OK\r\nContent-Le",
    "bad status": b"HTTP/1.1 20 OK\r\n\r\n",
    "two lengths": b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab",
    "both framings": b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
    "negative length": b"HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
    "folded": b"HTTP/1.1 200 OK\r\nA: b\r\n c\r\nContent-Length: 0\r\n\r\n",
    "nul": b"HTTP/1.1 200 OK\r\nA: b\0c\r\nContent-Length: 0\r\n\r\n",
    "huge": b"HTTP/1.1 200 OK\r\nA: " + b"b" * MIB + b"\r\n\r\n",
    "unasked upgrade": b"HTTP/1.1 101 Switching\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n",
    "only interim": b"HTTP/1.1 100 Continue\r\n\r\n" * 1000,
}


@pytest.mark.parametrize("name", BAD_HEADS)
def test_a_malformed_reply_is_a_bad_gateway(server, site, name):
    reply = server.http.post("/verbatim", headers=by_host(site), content=BAD_HEADS[name])
    assert_error(reply, 502)
    # The SDKs take these words to mean that the sandbox is dead.
    assert "was not found" not in reply.text
    assert server.http.get("/", headers=by_host(site)).status_code == 200


@pytest.mark.parametrize(
    "rest",
    [b"Content-Length: 10\r\n\r\nabc", b"Transfer-Encoding: chunked\r\n\r\n3\r\nabc\r\nzz\r\n"],
    ids=["length", "chunks"],
)
def test_a_broken_body_does_not_look_whole(server, site, rest):
    with pytest.raises((httpx.TransportError, httpx.HTTPStatusError)):
        server.http.post(
            "/verbatim", headers=by_host(site), content=b"HTTP/1.1 200 OK\r\n" + rest
        ).raise_for_status()


def test_a_second_reply_from_the_guest_answers_nobody(server, site):
    two = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\noneHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nextra"
    first = request_head("POST", "/verbatim", {**by_host(site), "Content-Length": len(two)}) + two
    replies = exchange(
        server, first + request_head("GET", "/second", {**by_host(site), "Connection": "close"})
    )
    assert b"extra" not in replies
    assert b'"target": "/second"' in replies
