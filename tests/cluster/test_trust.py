"""Gateways and nodes take only each other's word."""

import ssl
from pathlib import Path

import httpx
import pytest
from e2b import Sandbox
from fleets import try_create
from harness import wait_for
from outside.goods import make_certificates
from teams import Team, succeed
from travel import accepted

from wire import assert_error, dial, request_head, status_of


@pytest.mark.quick
def test_a_node_serves_only_a_gateways_certificate(fleet):
    node = fleet.nodes[0]
    with node.client_over_the_network("gateway") as gateway:
        assert gateway.get("/v2/sandboxes").status_code == 200
        assert gateway.get("/v2/sandboxes", headers={"X-API-Key": "wrong"}).status_code == 401
    with node.client_over_the_network(None) as stranger:
        assert stranger.get("/health").status_code == 200
        for path in ("/v2/sandboxes", "/hutch/v1/node/sandboxes", "/"):
            assert_error(stranger.get(path), 403, "gateway")
    with (
        node.client_over_the_network("node") as other_node,
        pytest.raises((httpx.TransportError, ssl.SSLError)),
    ):
        other_node.get("/hutch/v1/node/sandboxes")
    assert httpx.get(f"http://{node.address}/v2/sandboxes", headers=node.api.headers).status_code == 403


@pytest.mark.quick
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


def replace_in_secret(fleet, component, **files):
    path = f"/api/v1/namespaces/{fleet.namespace}/secrets/hutch-{component}"
    fleet.control_plane.patch(path, {"stringData": {f"tls.{end}": text for end, text in files.items()}})


def test_a_gateway_sends_nothing_to_a_node_with_the_wrong_certificate(new_fleet, shared_fleet):
    fleet = new_fleet(nodes=1, gateways=1)
    for wrong in (fleet.credentials("gateway"), shared_fleet.credentials("node")):
        replace_in_secret(fleet, "node", crt=wrong["tls.crt"], key=wrong["tls.key"])
        node = fleet.add_node().start()
        wait_for(
            lambda n=node: "certificate" in fleet.gateway.nodes()[n.name].get("trouble", ""), "a refusal"
        )
        assert {try_create(fleet.gateway).headers["Hutch-Node"] for _ in range(4)} == {"node-1"}
        assert accepted(node.api.get("/v2/sandboxes")) == []
        node.stop()


def test_a_gateway_ends_its_clients_tls(new_fleet, tmp_path):
    fleet = new_fleet(nodes=1, gateways=0)
    make_certificates(tmp_path)
    files = {"tls.crt": (tmp_path / "web.pem").read_text(), "tls.key": (tmp_path / "web.key").read_text()}
    secret = {"metadata": {"name": "public"}, "type": "kubernetes.io/tls", "stringData": files}
    fleet.control_plane.create(f"/api/v1/namespaces/{fleet.namespace}/secrets", secret)
    fleet.values = {
        "publicUrl": f"https://hutch.example.test:{fleet.port}",
        "gateway": {"tlsSecret": "public"},
    }
    fleet.upgrade()
    fleet.nodes[0].restart()
    gateway = fleet.add_gateway().start()
    fleet.wait_until_whole()
    trust = ssl.create_default_context(cafile=tmp_path / "ca.pem")
    with httpx.Client(
        base_url=f"https://{gateway.address}", headers=gateway.api.headers, verify=trust
    ) as client:
        reply = client.post(
            "/v2/sandboxes", json={"templateID": "base"}, extensions={"sni_hostname": "hutch.example.test"}
        )
    assert accepted(reply)["domain"] == f"hutch.example.test:{fleet.port}"


@pytest.mark.quick
def test_a_gateway_is_confined(fleet):
    status = Path(f"/proc/{fleet.gateway.pid}/status").read_text()
    for line in ("Uid:\t65532", "CapEff:\t0000000000000000", "NoNewPrivs:\t1", "Seccomp:\t2"):
        assert line in status


def test_both_sides_follow_a_new_token(new_fleet):
    fleet = new_fleet(nodes=1, gateways=1)
    accounts = f"/api/v1/namespaces/{fleet.namespace}/serviceaccounts"
    # Tokens end with their account.
    for member, account in [(fleet.nodes[0], "hutch-node"), (fleet.gateway, "hutch-gateway")]:
        fleet.control_plane.delete(f"{accounts}/{account}")
        fleet.control_plane.create(accounts, {"metadata": {"name": account}})
        member.pod.mount_volumes(getattr(member, "state_dir", None))
    fleet.control_plane.stop()
    fleet.control_plane.start()
    fleet.add_node().start()
    fleet.wait_until_whole()
    assert Team(fleet.gateway).try_create().is_success


def test_a_strangers_large_body_is_refused_unread(fleet):
    with dial(fleet.gateway) as connection:
        connection.sendall(request_head("POST", "/v2/sandboxes", {"Content-Length": 500_000}))
        assert status_of(connection.recv(4096)) == 401


def test_credentials_as_windows_saves_them_mean_the_same(new_fleet):
    fleet = new_fleet(nodes=1, gateways=0)
    sandbox = fleet.nodes[0].create(timeout=600)
    sandbox.files.write("note", "kept")
    for component in ("node", "gateway"):
        files = {
            name: "\ufeff" + text.rstrip().replace("\n", "\r\n") + "\r\n"
            for name, text in fleet.credentials(component).items()
        }
        path = f"/api/v1/namespaces/{fleet.namespace}/secrets/hutch-{component}"
        fleet.control_plane.patch(path, {"stringData": files})
    fleet.add_node()
    fleet.add_gateway()
    fleet.heal()
    # Only the same key opens what the first node has sealed.
    fleet.nodes[0].cordon()
    succeed(fleet.gateway, "node", "wait", "node-1", timeout=200)
    assert fleet.node_of(sandbox) is fleet.nodes[1]
    assert Sandbox.connect(sandbox.sandbox_id, **fleet.gateway.options).files.read("note") == "kept"
