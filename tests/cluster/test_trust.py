"""Gateways and nodes take only each other's word."""

import ssl

import httpx
import pytest
from fleets import try_create
from harness import wait_for
from teams import Team
from travel import accepted

from wire import assert_error

pytestmark = pytest.mark.quick


def test_a_node_serves_only_a_gateways_certificate(fleet):
    node = fleet.nodes[0]
    with node.client_over_the_network("gateway") as gateway:
        assert gateway.get("/v2/sandboxes").status_code == 200
        assert gateway.get("/v2/sandboxes", headers={"X-API-Key": "wrong"}).status_code == 401
    with node.client_over_the_network(None) as stranger:
        assert stranger.get("/health").status_code == 200
        for path in ("/v2/sandboxes", "/hutch/v1/node/sandboxes", "/"):
            assert_error(stranger.get(path), 403, "gateway")
    with node.client_over_the_network("node") as other_node, pytest.raises((httpx.TransportError, ssl.SSLError)):
        other_node.get("/hutch/v1/node/sandboxes")
    assert httpx.get(f"http://{node.address}/v2/sandboxes", headers=node.api.headers).status_code == 403


def test_a_client_cannot_speak_as_a_gateway(fleet):
    for path in ("node/sandboxes", "node/use/default", "node/sandboxes?a", "node/sandboxes/"):
        assert_error(fleet.gateway.api.get(f"/hutch/v1/{path}"), 403, "only gateways")
    for path in ("/hutch/v1/%6Eode/sandboxes", "//hutch/v1/node/sandboxes", "/hutch//v1/node/sandboxes"):
        assert fleet.gateway.http.get(f"{fleet.gateway.url}{path}").status_code in (400, 401, 403, 404)
    for port in ("49983", "49999", "80"):
        aim = {"E2b-Sandbox-Id": "a" * 20, "E2b-Sandbox-Port": port}
        assert not fleet.gateway.http.get("/hutch/v1/node/sandboxes", headers=aim).is_success


def test_a_client_cannot_set_the_fleets_own_headers(fleet):
    team = Team(fleet.gateway)
    team.limit("--sandboxes", "1")
    team.create()
    forged = {"X-API-Key": team.key, "Hutch-Fleet-Elsewhere": "[0,0,0,0]"}
    for _ in range(4):
        reply = try_create(fleet.gateway, forged)
        assert_error(reply, 429, "quota")
        assert not [name for name in reply.headers if name.startswith("hutch-fleet")]
    team.clear()
