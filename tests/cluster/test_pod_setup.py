"""What the pod tier needs no kubelet for: its settings, its part of the chart, and its fallback."""

import pytest
from harness import HUTCH, hutch, wait_for
from pods import NAMESPACE, PORTER_PORT
from rig.control_plane import CHART
from rig.processes import run
from test_chart import rights_of

from wire import assert_error

pytestmark = pytest.mark.quick
HOME = "with-pods"
VALUES = {"registry": {"repository": "registry.test/hutch"}, "podTier": {"namespace": NAMESPACE}}


@pytest.fixture(scope="module")
def installed(control_plane):
    for name in (HOME, NAMESPACE):
        control_plane.make_namespace(name)
    control_plane.create(f"/api/v1/namespaces/{NAMESPACE}/serviceaccounts", {"metadata": {"name": "default"}})
    control_plane.install(HOME, VALUES)


def test_it_is_off_until_it_is_asked_for(fleet):
    def create(**metadata):
        return fleet.gateway.api.post("/sandboxes", json={"templateID": "base", "metadata": metadata})

    assert_error(create(**{"hutch.isolation": "pod"}), 400, "off until pod.namespace is set")
    assert_error(create(**{"hutch.runtime_class": "kata"}), 400, "set hutch.isolation to pod")


@pytest.mark.parametrize(
    ("namespace", "words"), [("a/b", "must be the name of a namespace"), ("a", "is for a node of a fleet")]
)
def test_a_wrong_setting_stops_the_start(tmp_path, namespace, words):
    done = hutch("serve", "--ephemeral", "--state-dir", tmp_path, "--set", f"pod.namespace={namespace}")
    assert done.returncode != 0 and words in done.stderr


def test_the_chart_keeps_pods_away_from_the_fleets_keys(control_plane):
    done = control_plane.try_helm("template", "hutch", CHART, f"--namespace={NAMESPACE}", values=VALUES)
    assert "podTier.namespace must not be the release's" in done.stderr


def test_only_nodes_have_rights_there_and_none_over_pods_but_to_look(control_plane, installed):
    def granted(account):
        everybodys = rights_of(control_plane, f"{HOME}:nobody", NAMESPACE)
        return rights_of(control_plane, f"{HOME}:{account}", NAMESPACE) - everybodys

    keeping = {("sandboxes", verb) for verb in ("get", "list", "create", "patch", "delete")}
    assert granted("hutch-node") == keeping | {("pods", "get"), ("events", "list")}
    assert {resource for resource, _ in granted("hutch-gateway")} == {"nodes"}


def test_the_namespace_takes_no_pod_that_reaches_its_host(control_plane, installed):
    def admits(container=None, **spec):
        spec = {"automountServiceAccountToken": False, **spec}
        spec["containers"] = [{"name": "a", "image": "a", **(container or {})}]
        reply = control_plane.http.post(
            f"/api/v1/namespaces/{NAMESPACE}/pods",
            params={"dryRun": "All"},
            json={"metadata": {"name": "a"}, "spec": spec},
        )
        assert reply.is_success or "a sandbox's pod" in reply.text, reply.text
        return reply.is_success

    wait_for(lambda: not admits(hostNetwork=True), "the policy to take effect")
    assert admits()
    assert not admits(automountServiceAccountToken=True)
    assert not admits(volumes=[{"name": "a", "hostPath": {"path": "/tmp"}}])
    assert not admits({"securityContext": {"privileged": True}})
    for loosened in [
        {"seccompProfile": {"type": "Unconfined"}},
        {"appArmorProfile": {"type": "Unconfined"}},
        {"seLinuxOptions": {"type": "spc_t"}},
    ]:
        assert not admits({"securityContext": loosened})
        assert not admits(securityContext=loosened)
    assert admits(
        {"securityContext": {"runAsUser": 0}}, securityContext={"seccompProfile": {"type": "RuntimeDefault"}}
    )
    assert not admits({"livenessProbe": {"tcpSocket": {"host": "a.test", "port": 1}}})
    assert not admits({"securityContext": {"capabilities": {"add": ["SYS_ADMIN"]}}})
    assert not admits(
        {"env": [{"name": "A", "valueFrom": {"secretKeyRef": {"name": "registry", "key": "a"}}}]}
    )


def test_iptables_captures_where_nftables_cannot():
    script = f"""
        mount -t tmpfs tmpfs /mnt; mkdir -p /mnt/{{dev,usr,.hutch,.hutch-keys}}
        touch /mnt/dev/termination-log /mnt/hutch
        mount --rbind /usr /mnt/usr; mount --bind {HUTCH} /mnt/hutch; cp -a /lib* /mnt
        ip link set lo up; ip link add eth0 type veth; ip link set eth0 up; ip link set veth0 up
        ip address add 10.80.0.2/24 dev eth0; ip route add default via 10.80.0.1
        nft add table inet hutch
        HUTCH_POD_ADDRESSES=fd00::2,10.80.0.2 chroot /mnt /hutch internal-pod prepare
        python3 -c 'if 1:
            import socket
            listener = socket.create_server(("127.0.0.1", {PORTER_PORT}))
            client = socket.create_connection(("10.80.0.9", 443), 5)
            print(listener.accept()[0].getsockopt(0, 80, 16)[2:8].hex())'"""
    assert run("unshare", "--net", "--mount", "bash", "-ec", script).strip() == "01bb0a500009"
