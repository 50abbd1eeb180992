"""One release of the chart, with its registry, nodes and gateways."""

import concurrent.futures
import contextlib
import itertools
import shutil
import socket
import tempfile
from pathlib import Path

from harness import TIER, TIER_SETTINGS, next_port, wait_for
from registry import Registry

from .containers import ImageGateway, ImageNode
from .members import Gateway, Node

# A node reserves a little more than the larger of these on the disk.
SMALL_POOL = {"storage.headroom": "512M", "sandbox.disk": "256M"}
PLACE = ("namespace", "apiGroup", "resource", "subresource")
REGISTRY_LOGIN = ("fleet", "pass: word")

_namespaces = (f"fleet-{number}" for number in itertools.count(1))


class HubRegistry(Registry):
    """At an address that nodes reach."""

    def __init__(self, where, ip):
        super().__init__(where, login=REGISTRY_LOGIN)
        self.ip, self.host = ip, f"{ip}:{self.port}"

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex((self.ip, self.port)) == 0


def merged(values, more):
    both = {
        key: merged(values[key], more[key]) for key in values.keys() & more if isinstance(more[key], dict)
    }
    return values | more | both


class Fleet:
    """For a `with`, which installs the chart into a new namespace and starts all.

    `settings` are the nodes', and `values` the chart's. With an `image`, all runs from that.
    Fleets that exist together share their Node objects, so a cordon holds for both.
    """

    def __init__(
        self,
        control_plane,
        nodes=3,
        gateways=2,
        settings=None,
        values=None,
        image=None,
        shares_loopback=False,
    ):
        self.shares_loopback = shares_loopback
        self.control_plane, self.namespace = control_plane, next(_namespaces)
        self.nodes, self.gateways, self.image = [], [], image
        self.settings = {**SMALL_POOL, **(TIER_SETTINGS if TIER != "container" else {}), **(settings or {})}
        self.values, self._counts = values or {}, (nodes, gateways)
        # The first gateway has the fleet's public address.
        self.port = next_port()
        self.domain = f"localhost:{self.port}"

    def __enter__(self):
        # Not in pytest's folder, which the gateway's user cannot enter.
        self.folder = Path(tempfile.mkdtemp(prefix="hutch-fleet-"))
        with contextlib.ExitStack() as self._stack:
            self._stack.callback(shutil.rmtree, self.folder)
            self.folder.chmod(0o711)
            self._start()
            self._stack = self._stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    @property
    def gateway(self):
        return self.gateways[0]

    def member(self, name):
        return next(member for member in self.nodes + self.gateways if member.name == name)

    def node_of(self, sandbox):
        """The node that a gateway routes this sandbox, or id, to."""
        gateway = next(gateway for gateway in self.gateways if gateway.is_running)
        reply = gateway.api.get(f"/sandboxes/{getattr(sandbox, 'sandbox_id', sandbox)}")
        assert reply.is_success, reply.text
        return self.member(reply.headers["Hutch-Node"])

    def add_node(self):
        """Not yet started."""
        self.nodes.append(node := (ImageNode if self.image else Node)(self, len(self.nodes) + 1))
        self._stack.callback(node.close)
        return node

    def add_gateway(self):
        """Not yet started."""
        self.gateways.append(
            gateway := (ImageGateway if self.image else Gateway)(
                self, len(self.gateways) + 1, None if self.gateways else self.port
            )
        )
        self._stack.callback(gateway.close)
        return gateway

    def upgrade(self):
        """`helm upgrade`, with `settings` and `values` as they are now. It holds from each next start."""
        insecure = f"{self.registry.ip}, 127.0.0.1" if self.shares_loopback else self.registry.ip
        own = {
            "publicUrl": f"http://127.0.0.1:{self.port}",
            "registry": {"repository": f"{self.registry.host}/hutch", "loginSecret": "registry"},
            "node": {"settings": {"registry.insecure": insecure, **self.settings}},
        }
        self.control_plane.install(self.namespace, merged(own, self.values))

    def heal(self):
        """Undoes all faults, and waits until each gateway knows it."""
        for node in self.nodes:
            if node.pod:
                node.reconnect()
        self._lift_cordons()
        self._start_all([member for member in self.nodes + self.gateways if not member.is_running])
        self.wait_until_whole()

    def wait_until_whole(self):
        def sees_all(gateway):
            known = gateway.nodes()
            return all(
                (row := known.get(node.name)) and row["ready"] and not row["draining"] for node in self.nodes
            )

        if self.nodes:
            wait_for(
                lambda: all(map(sees_all, self.gateways)), "the gateways to see all nodes ready", timeout=90
            )

    def records(self):
        return self.control_plane.get(f"/apis/hutch.dev/v1/namespaces/{self.namespace}/records")["items"]

    def moves(self):
        """Each Move's spec, by its sandbox's id."""
        items = self.control_plane.get(f"/apis/hutch.dev/v1/namespaces/{self.namespace}/moves")["items"]
        return {move["metadata"]["name"]: move["spec"] for move in items}

    def refusals(self):
        """What the fleet has asked of the API server, and RBAC has forbidden."""
        asked = {
            (event["user"]["username"], event["verb"], *map(event["objectRef"].get, PLACE))
            for event in self.control_plane.requests()
            if event["responseStatus"]["code"] == 403 and f":{self.namespace}:" in event["user"]["username"]
        }
        # An API server refuses all until it has read the roles, so it is asked again.
        return [request for request in asked if not self.control_plane.allows(*request)]

    def ends_of_logs(self):
        """As sections of a failed test's report."""
        members = [member for member in self.nodes + self.gateways if member.log_path.exists()]
        return [(f"end of the log of {member.name}", member.log[-1500:]) for member in members]

    def credentials(self, component):
        return self.control_plane.secret(self.namespace, f"hutch-{component}")

    def workload(self, name):
        return self.control_plane.get(f"/apis/apps/v1/namespaces/{self.namespace}/{name}")

    def register(self, node_name):
        node = {"metadata": {"name": node_name, "labels": {"kubernetes.io/os": "linux"}}}
        assert self.control_plane.http.post("/api/v1/nodes", json=node).status_code in (201, 409)

    def _start(self):
        self.control_plane.make_namespace(self.namespace)
        self.registry = self._stack.enter_context(
            HubRegistry(self.folder / "registry", self.control_plane.neighbour.ip)
        )
        login = {"metadata": {"name": "registry"}, "stringData": {"login": ":".join(REGISTRY_LOGIN)}}
        self.control_plane.create(f"/api/v1/namespaces/{self.namespace}/secrets", login)
        self.upgrade()
        self.api_key = self.credentials("node")["api-key"]
        self._stack.callback(self._lift_cordons)
        nodes, gateways = self._counts
        self._start_all(
            [*(self.add_node() for _ in range(nodes)), *(self.add_gateway() for _ in range(gateways))]
        )
        self.wait_until_whole()

    def _start_all(self, members):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            list(pool.map(lambda member: member.start(), members))

    def _lift_cordons(self):
        for node in self.nodes:
            if node.daemon:
                node.uncordon()
