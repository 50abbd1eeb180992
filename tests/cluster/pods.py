"""A fleet with the pod tier, on a control plane of its own, since the worker brings controllers."""

import base64
import json

import pytest
from harness import wait_for
from outside.world import World
from rig import kubelet
from rig.control_plane import ControlPlane
from rig.fleet import REGISTRY_LOGIN, Fleet
from rig.processes import run
from travel import delete_all

NAMESPACE = "sandboxes"
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
SANDBOXES = f"/apis/agents.x-k8s.io/v1beta1/namespaces/{NAMESPACE}/sandboxes"
GPU, PORTER_PORT = "example.com/gpu", 49983


class PodFleet:
    def __init__(self, fleet, worker):
        self.fleet, self.worker, self.plane = fleet, worker, fleet.control_plane
        self.gateway, self.node = fleet.gateway, fleet.nodes[0]
        self.usual_settings = dict(self.node.settings)

    def create(self, metadata=None, **options):
        return self.gateway.create(metadata={"hutch.isolation": "pod", **(metadata or {})}, **options)

    def post(self, metadata=None, **body):
        body = {"templateID": "base", "metadata": {"hutch.isolation": "pod", **(metadata or {})}, **body}
        return self.gateway.api.post("/sandboxes", json=body, timeout=120)

    def pod_of(self, sandbox):
        return self.plane.get(f"{PODS}/{sandbox.sandbox_id}")

    def resources(self):
        return self.plane.get(SANDBOXES)["items"]

    def restart_with(self, settings):
        self.node.settings = self.usual_settings | settings
        self.node.restart()
        self.wait_for_node()

    def wait_for_node(self):
        def answers():
            reply = self.gateway.api.get("/v2/sandboxes")
            return reply.is_success and "Hutch-Partial" not in reply.headers

        wait_for(answers, "the gateway to reach the node")
        self.fleet.wait_until_whole()

    def why_gone(self, sandbox):
        def ask():
            reply = self.gateway.api.get(f"/sandboxes/{sandbox.sandbox_id}")
            return reply.status_code == 404 and reply.json()["message"]

        return wait_for(ask, "the sandbox to end", timeout=60)

    def clear(self):
        self.fleet.heal()
        if self.node.settings != self.usual_settings:
            self.restart_with({})
        self.wait_for_node()
        self.gateway.api.put("/hutch/v1/rules", json={"text": ""})
        delete_all(self.gateway)
        self.wait_until_empty()

    def wait_until_empty(self):
        wait_for(lambda: not self.resources(), "the Sandbox resources to go", timeout=60)
        wait_for(lambda: not self.plane.get(PODS)["items"], "the pods to go", timeout=60)
        wait_for(lambda: not self.worker.tasks(), "the containers to go", timeout=60)


def equip(plane, worker, fleet):
    """What an operator does besides installing the chart."""
    worker.trust(fleet.registry.host)
    login = {
        "auths": {fleet.registry.host: {"auth": base64.b64encode(":".join(REGISTRY_LOGIN).encode()).decode()}}
    }
    secret = {
        "type": "kubernetes.io/dockerconfigjson",
        "stringData": {".dockerconfigjson": json.dumps(login)},
    }
    plane.create(f"/api/v1/namespaces/{NAMESPACE}/secrets", {"metadata": {"name": "registry"}, **secret})
    for name, handler in {"strong": "other", "broken": "absent"}.items():
        plane.create("/apis/node.k8s.io/v1/runtimeclasses", {"metadata": {"name": name}, "handler": handler})
    plane.patch(f"/api/v1/nodes/{kubelet.NAME}/status", {"status": {"capacity": {GPU: "1"}}})


def chart_values():
    repository, tag = kubelet.IMAGE.split(":")
    tier = {"namespace": NAMESPACE, "pullSecret": "registry", "maxResources": {GPU: 2}}
    tier["runtimeClasses"] = ["none", "strong", "broken", "unknown"]
    return {"image": {"repository": repository, "tag": tag}, "podTier": tier}


@pytest.fixture(scope="module")
def pod_world(tmp_path_factory):
    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture(scope="module")
def pod_fleet(tmp_path_factory, pod_world):
    settings = {
        **{name: str(value) for name, value in pod_world.settings.items()},
        "pod.request_share": "0.01",
    }
    with ControlPlane(tmp_path_factory.mktemp("pod-plane")) as plane, kubelet.Worker(plane) as worker:
        plane.make_namespace(NAMESPACE)
        with Fleet(plane, nodes=1, gateways=1, settings=settings, values=chart_values()) as fleet:
            equip(plane, worker, fleet)
            with pod_world.running():
                # The test hosts have no route to the nodes.
                run("iptables", "-t", "nat", "-A", "POSTROUTING", "-o", "near", "-j", "MASQUERADE")
                made = PodFleet(fleet, worker)
                wait_for(lambda: made.post(timeout=0).is_success, "base to be pushed and pulled", timeout=400)
                yield made
            assert fleet.refusals() == []


@pytest.fixture
def tier(pod_fleet, pod_world):
    """After each test its sandboxes are killed, and then nothing of them may be left."""
    pod_world.forget()
    yield pod_fleet
    pod_fleet.clear()
