"""The cluster's network. The tests' own namespace is its hub, and nothing leads further."""

import contextlib
import ctypes
import itertools
import os
import socket
import threading
from pathlib import Path

from harness import next_port, wait_for

from .processes import Daemon, run

CLONE_NEWNET = 0x40000000
HUB_MAC, MACHINE_MAC, NOBODYS_MAC = (f"02:00:00:00:00:0{last}" for last in "123")

_subnets = itertools.count(1)
_hub_hosts = itertools.count(1)


def require_isolation():
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert all(route.startswith(("fleet", "near")) for route in routes), (
        "this needs a network namespace with no way out"
    )


@contextlib.contextmanager
def forwarding():
    """Lets nodes reach the test hosts. These settings belong to the tests' own namespace."""
    require_isolation()
    names = ["ipv4/ip_forward", "ipv6/conf/all/forwarding", "ipv4/conf/all/route_localnet"]
    before = {(path := Path("/proc/sys/net", name)): path.read_text() for name in names}
    for path in before:
        path.write_text("1")
    try:
        yield
    finally:
        for path, value in before.items():
            path.write_text(value)


class HubAddress:
    """A further address of the tests' namespace, which nodes can reach."""

    def __init__(self):
        require_isolation()
        self.ip = f"10.77.0.{next(_hub_hosts)}"
        self.add()

    def add(self):
        run("ip", "address", "replace", f"{self.ip}/32", "dev", "lo")

    def remove(self):
        run("ip", "address", "del", f"{self.ip}/32", "dev", "lo")


class Machine:
    """A network namespace, with one link to the hub."""

    def __init__(self, log_path):
        require_isolation()
        subnet = next(_subnets)
        self.link, self.prefix, self.hub_ip = f"fleet{subnet}", f"10.77.{subnet}", f"10.77.{subnet}.1"
        self.ip, self._hosts, self._is_cut_off = None, itertools.cycle(range(2, 255)), False
        self.prefix6, self._further_routes = f"fd77:{subnet}", []
        self._holder = Daemon(["unshare", "--net", "sleep", "infinity"], log_path)
        self.namespace = f"/proc/{self._holder.pid}/ns/net"
        wait_for(lambda: not os.path.samefile(self.namespace, "/proc/self/ns/net"), "a network namespace")
        self._outside(
            f"link add name {self.link} address {HUB_MAC} type veth"
            f" peer name eth0 address {MACHINE_MAC} netns {self._holder.pid}",
            f"address add {self.hub_ip}/24 dev {self.link}",
            f"link set {self.link} up",
        )
        self._inside("link set lo up", "link set eth0 up")
        self._listener = socket.create_server(("127.0.0.1", next_port()))

    def renumber(self):
        """Each new pod has a new address."""
        self.ip = f"{self.prefix}.{next(self._hosts)}"
        self._inside("address flush dev eth0")
        self._inside(f"address add {self.ip}/24 dev eth0", f"route add default via {self.hub_ip}")
        self._inside(*self._further_routes)
        self.set_cut_off(self._is_cut_off)

    def share_loopback(self, own_port):
        """While forwarding(), TCP to its loopback goes to the hub's, where tests start registries."""
        switches = [f"net.ipv4.conf.eth0.{name}=1" for name in ("route_localnet", "accept_local")]
        run("nsenter", f"--net={self.namespace}", "sysctl", *switches)
        self._outside(f"address add {self.prefix6}::1/64 dev {self.link} nodad")
        self._inside(
            f"rule add priority 1 sport {own_port} lookup local",
            f"rule add priority 1 dport {own_port} lookup local",
            "rule add priority 2 to 127.0.0.0/8 ipproto tcp iif lo lookup 100",
            "rule add priority 3 lookup local",
            "rule del priority 0",
        )
        self._further_routes = [
            f"route add 127.0.0.0/8 via {self.hub_ip} table 100",
            f"address add {self.prefix6}::2/64 dev eth0 nodad",
            f"route replace ::/0 via {self.prefix6}::1",
        ]

    def add_own_address(self, ip):
        self._inside(f"address add {ip}/32 dev lo")

    def set_cut_off(self, cut_off):
        """Frames for nobody are dropped in silence. A link that is down would tell the sender at once."""
        self._is_cut_off = cut_off
        self._outside(
            f"neigh replace {self.ip} dev {self.link} lladdr {NOBODYS_MAC if cut_off else MACHINE_MAC}"
        )
        self._inside(f"neigh replace {self.hub_ip} dev eth0 lladdr {NOBODYS_MAC if cut_off else HUB_MAC}")

    def forward(self, port):
        """As `kubectl port-forward` does. Returns a port of the hub's loopback that leads to this one's."""
        threading.Thread(target=self._accept, args=[port], daemon=True).start()
        return self._listener.getsockname()[1]

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self._outside(f"link del {self.link}")
        self._holder.end()

    def _outside(self, *commands):
        run("ip", "-batch", "-", input="\n".join(commands))

    def _inside(self, *commands):
        run("nsenter", f"--net={self.namespace}", "ip", "-batch", "-", input="\n".join(commands))

    def _accept(self, port):
        with open(self.namespace) as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        while True:
            try:
                client, _ = self._listener.accept()
            except OSError:
                return
            threading.Thread(target=_relay, args=[client, port], daemon=True).start()


def _relay(client, port):
    with client, socket.socket() as server:
        if server.connect_ex(("127.0.0.1", port)) != 0:
            return
        back = threading.Thread(target=_copy, args=[server, client], daemon=True)
        back.start()
        _copy(client, server)
        back.join()


def _copy(source, target):
    try:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(1 << 16):
            target.sendall(data)
        target.shutdown(socket.SHUT_WR)
    except OSError:
        for end in (source, target):
            try:
                end.shutdown(socket.SHUT_RDWR)
            except OSError:
                pass
