"""A sandbox's own SOCKS5 proxy, and the operator's proxy for all."""

import pytest
from outside.client import curl, opened
from outside.link import OWN, PRIVATE, PROXY, SECOND, WEB
from outside.names import fresh
from outside.tcp import GREETING, PROXY_PASSWORD, PROXY_USER, Tunnel
from outside.world import CONNECT, ECHO, GREETER, GUARDED_SOCKS, NOBODY, SOCKS, TLS_CONNECT, TLS_SOCKS

from wire import assert_error

LOGIN = {"username": PROXY_USER, "password": PROXY_PASSWORD}
NAME = "socks.proxy.test"


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared()


def through(proxy, *entries):
    return {"allow_out": list(entries), "egress_proxy": proxy}


@pytest.mark.parametrize(
    ("host", "port", "options"),
    [
        (PROXY, SOCKS, {}),
        (NAME, GUARDED_SOCKS, LOGIN),
        (NAME, TLS_SOCKS, {**LOGIN, "tls": True}),
    ],
    ids=["plain", "password", "tls"],
)
@pytest.mark.one_host("it knows the address that the server dials from")
def test_allowed_traffic_goes_through_the_sandboxes_proxy_by_name(world, dial, host, port, options):
    name, ruled = fresh(), fresh()
    client = dial(
        network=opened(ruled) | through({"address": f"{host}:{port}", **options}, name, ruled, SECOND)
    )
    assert (
        curl(client.sandbox, f"http://{name} https://{name} https://{ruled} http://{SECOND}") == "hello" * 4
    )
    assert client.tcp(name, GREETER).receive() == GREETING
    assert client.status(fresh()) == 403

    targets = [(name, 80), (name, 443), (ruled, 443), (SECOND, 80), (name, GREETER)]
    assert world.tunnels == [Tunnel(port, *target) for target in targets]
    assert OWN not in {each.peer for each in world.requests}
    assert [each.headers["X-Opened"] for each in world.requests] == [None, None, "yes", None]


def test_the_proxys_certificate_can_have_its_own_name_and_authority(world, dial):
    name = fresh()
    for authority, status in [("stranger", 200), ("ca", 502)]:
        tls = {"server_name": "a.untrusted.test", "ca_cert": (world.folder / f"{authority}.pem").read_text()}
        client = dial(network=through({"address": f"{PROXY}:{TLS_SOCKS}", **LOGIN, "tls": tls}, name))
        assert client.status(name) == status
    assert len(world.tunnels) == 1


@pytest.mark.parametrize(
    "proxy",
    [
        {"address": f"{PROXY}:{NOBODY}"},
        {"address": f"{PROXY}:{GREETER}"},
        {"address": f"{PROXY}:{GUARDED_SOCKS}"},
        {"address": f"{PROXY}:{GUARDED_SOCKS}", **LOGIN, "password": "wrong"},
        {"address": f"{PROXY}:{SOCKS}", "tls": True},
        {"address": f"a.untrusted.test:{TLS_SOCKS}", **LOGIN, "tls": True},
        {"address": f"a.misnamed.test:{TLS_SOCKS}", **LOGIN, "tls": True},
    ],
    ids=["down", "not socks", "no password", "wrong password", "no tls", "untrusted", "misnamed"],
)
def test_a_proxy_that_fails_is_not_bypassed(world, dial, proxy):
    name = fresh()
    failure = dial(network=through(proxy, name)).tcp(name).request()
    assert (failure.status, "egressProxy" in failure.text) == (502, True)
    assert (world.tunnels, world.requests) == ([], [])


def test_a_proxy_on_a_closed_address_is_not_dialled(server, world, dial):
    network = {"egressProxy": {"address": f"{PRIVATE}:{SOCKS}"}}
    response = server.api.post("/sandboxes", json={"templateID": "base", "network": network})
    assert_error(response, 400, PRIVATE, "egress.allow_private")

    # A name can move after the create, so each dial checks it again.
    proxy, name = fresh("proxy"), fresh()
    client = dial(network=through({"address": f"{proxy}:{SOCKS}"}, name))
    world.moved[proxy] = [PRIVATE]
    assert "egress.allow_private" in client.tcp(name).request().text
    assert world.connections == []


def test_a_proxy_does_not_open_closed_addresses_but_may_know_more_names(world, dial):
    client = dial(network=through({"address": f"{PROXY}:{SOCKS}"}, "*"))
    unknown = fresh("missing")
    assert [client.status(fresh("private")), client.status(unknown)] == [403, 200]
    assert world.tunnels == [Tunnel(SOCKS, unknown, 80)]


@pytest.mark.one_host("it knows the address that the server dials from")
def test_an_update_sets_and_clears_the_proxy_and_its_password_is_never_shown(server, world, dial):
    client = dial(name := fresh())
    address = f"{PROXY}:{GUARDED_SOCKS}"
    client.status(name)
    client.sandbox.update_network(through({"address": address, **LOGIN}, name))
    client.status(name)
    assert client.sandbox.get_info().network["egress_proxy"] == {"address": address, "username": PROXY_USER}
    assert PROXY_PASSWORD not in server.api.get(f"/sandboxes/{client.id}").text + server.log
    client.sandbox.update_network({"allow_out": [name]})
    client.status(name)
    assert [each.peer == OWN for each in world.requests] == [True, False, True]


@pytest.mark.parametrize(
    ("scheme", "port"), [("http", CONNECT), ("https", TLS_CONNECT), ("socks5", GUARDED_SOCKS)]
)
def test_the_operators_proxy_carries_everything_but_no_proxy(world, start_other, dial, scheme, port):
    name, ruled, direct = fresh(), fresh(), fresh()
    url = f"{scheme}://{PROXY_USER}:{PROXY_PASSWORD}@{NAME}:{port}"
    company = start_other({"egress.upstream_proxy": url, "egress.no_proxy": direct})
    client = dial(on=company, network={**opened(ruled), "allow_out": ["*"]})
    assert (
        curl(client.sandbox, f"http://{name} https://{name} https://{ruled} https://{direct}") == "hello" * 4
    )
    assert client.tcp(name, ECHO).echoes()
    assert client.status(fresh("private")) == 403
    targets = [(name, 80), (name, 443), (ruled, 443), (name, ECHO)]
    assert world.tunnels == [Tunnel(port, *target) for target in targets]
    assert [each.peer == OWN for each in world.requests] == [False, False, False, True]
    assert not any("Proxy-Authorization" in each.headers for each in world.requests)

    world.forget()
    assert dial(on=company, network=through({"address": f"{WEB}:{SOCKS}"}, name)).status(name) == 200
    assert world.tunnels == [Tunnel(port, WEB, SOCKS), Tunnel(SOCKS, name, 80)]
    assert PROXY_PASSWORD not in company.log + company.api.get("/hutch/v1/server").text
