"""The chart, as a real API server takes it."""

import itertools
import re
import subprocess

import pytest
from harness import wait_for
from rig.control_plane import CHART
from rig.pods import SERVICE_ACCOUNT, Pod

_numbers = itertools.count()


def new_namespace(control_plane):
    control_plane.make_namespace(name := f"chart-{next(_numbers)}")
    return name


@pytest.fixture
def namespace(control_plane):
    return new_namespace(control_plane)


@pytest.fixture(scope="module")
def installed(control_plane):
    """A namespace that has the chart with its defaults."""
    control_plane.install(name := new_namespace(control_plane))
    return name


def pod_of(control_plane, namespace, workload, folder):
    found = control_plane.get(f"/apis/apps/v1/namespaces/{namespace}/{workload}")
    return Pod(control_plane, found, "some-node", folder)


def settings_of(pod):
    arguments = pod.arguments()
    return dict(word.split("=", 1) for flag, word in itertools.pairwise(arguments) if flag == "--set")


def rights_of(control_plane, account, namespace):
    headers = {"Impersonate-User": f"system:serviceaccount:{account}"}
    path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
    reply = control_plane.http.post(path, json={"spec": {"namespace": namespace}}, headers=headers)
    rules = reply.json()["status"]["resourceRules"]
    return {(resource, verb) for rule in rules for resource in rule["resources"] for verb in rule["verbs"]}


def enforce(control_plane, namespace, standard):
    """Admission reads the label from a cache, so this waits until it holds."""
    home = f"/api/v1/namespaces/{namespace}"
    control_plane.patch(home, {"metadata": {"labels": {"pod-security.kubernetes.io/enforce": standard}}})
    spec = {"serviceAccountName": "hutch-node", "containers": [{"name": "a", "image": "a"}]}
    probe = {"metadata": {"name": "probe"}, "spec": spec}

    def holds():
        reply = control_plane.http.post(f"{home}/pods", params={"dryRun": "All"}, json=probe)
        return "violates PodSecurity" in reply.text if standard else reply.is_success

    wait_for(holds, "the label to take effect")


def both_secrets(control_plane, namespace):
    return [control_plane.secret(namespace, f"hutch-{component}") for component in ("node", "gateway")]


@pytest.mark.quick
def test_each_account_has_only_the_rights_that_it_needs(control_plane, installed):
    def granted(account, where):
        everybodys = rights_of(control_plane, f"{installed}:nobody", where)
        return rights_of(control_plane, f"{installed}:{account}", where) - everybodys

    keeping = ["list", "watch", "create", "update", "delete"]
    nodes = {("nodes", "list"), ("nodes", "watch")}
    assert granted("hutch-node", installed) == {("records", verb) for verb in keeping}
    assert granted("hutch-node", "default") == set()
    assert granted("hutch-gateway", installed) == {
        *(("moves", verb) for verb in ["get", *keeping]),
        ("pods", "list"),
        ("pods", "watch"),
        *nodes,
    }
    assert granted("hutch-gateway", "default") == nodes


def test_the_rig_notices_a_request_that_the_chart_does_not_allow(control_plane, new_fleet):
    fleet = new_fleet(nodes=0, gateways=1)
    token = (fleet.gateway.pod.mounts[SERVICE_ACCOUNT] / "token").read_text()
    path = f"/api/v1/namespaces/{fleet.namespace}/secrets"
    assert control_plane.http.get(path, headers={"Authorization": f"Bearer {token}"}).status_code == 403
    ((user, verb, *_, resource, _),) = wait_for(fleet.refusals, "the API server's audit event")
    assert (user.rpartition(":")[2], verb, resource) == ("hutch-gateway", "list", "secrets")
    fleet.refusals = list


@pytest.mark.quick
def test_a_gateway_meets_the_restricted_standard_and_holds_no_key_of_the_nodes(
    control_plane, installed, tmp_path
):
    enforce(control_plane, installed, "restricted")
    try:
        gateway = pod_of(control_plane, installed, "deployments/hutch-gateway", tmp_path)
        with pytest.raises(AssertionError, match="violates PodSecurity"):
            pod_of(control_plane, installed, "daemonsets/hutch-node", tmp_path)
    finally:
        enforce(control_plane, installed, None)
    gateway.mount_volumes(None)
    files = {path.name for path in gateway.mounts["/etc/hutch/credentials"].glob("[!.]*")}
    assert files == {"ca.crt", "tls.crt", "tls.key"}


@pytest.mark.quick
def test_the_selectors_pick_the_right_pods(control_plane, installed, tmp_path):
    node = pod_of(control_plane, installed, "daemonsets/hutch-node", tmp_path)
    gateway = pod_of(control_plane, installed, "deployments/hutch-gateway", tmp_path)

    def picked(labels):
        selector = ",".join(f"{name}={value}" for name, value in labels.items())
        pods = control_plane.get(f"/api/v1/namespaces/{installed}/pods", labelSelector=selector)["items"]
        return {pod["metadata"]["name"] for pod in pods} & {node.name, gateway.name}

    def spec(group, path):
        return control_plane.get(f"/{group}/namespaces/{installed}/{path}")["spec"]

    policy = spec("apis/networking.k8s.io/v1", "networkpolicies/hutch-node")
    ((source,),) = (rule["from"] for rule in policy["ingress"])
    assert picked(policy["podSelector"]["matchLabels"]) == {node.name}
    assert picked(source["podSelector"]["matchLabels"]) == {gateway.name}
    assert picked(spec("api/v1", "services/hutch-gateway")["selector"]) == {gateway.name}
    budget = spec("apis/policy/v1", "poddisruptionbudgets/hutch-gateway")
    assert picked(budget["selector"]["matchLabels"]) == {gateway.name}


@pytest.mark.quick
def test_credentials_outlast_an_upgrade(control_plane, installed):
    before = both_secrets(control_plane, installed)
    assert re.fullmatch("e2b_[0-9a-f]{40}", before[0]["api-key"])
    printed = control_plane.install(installed, {"gateway": {"replicas": 3}})
    assert both_secrets(control_plane, installed) == before
    assert "secret hutch-node" in printed and before[0]["api-key"] not in printed


def test_credentials_are_a_fleets_own_and_outlast_an_uninstall(control_plane, installed, namespace):
    control_plane.install(namespace)
    before = both_secrets(control_plane, namespace)
    assert not set(before[0].values()) & set(control_plane.secret(installed, "hutch-node").values())
    assert control_plane.try_helm("uninstall", "hutch", f"--namespace={namespace}").returncode == 0
    control_plane.install(namespace)
    assert both_secrets(control_plane, namespace) == before


def test_deleting_the_gateways_secret_renews_both_certificates_and_no_other_key(
    control_plane, namespace, tmp_path
):
    control_plane.install(namespace)
    before = control_plane.secret(namespace, "hutch-node")
    control_plane.delete(f"/api/v1/namespaces/{namespace}/secrets/hutch-gateway")
    control_plane.install(namespace)
    node, gateway = both_secrets(control_plane, namespace)
    assert {key for key in before if node[key] != before[key]} == {"ca.crt", "tls.crt", "tls.key"}

    (tmp_path / "ca").write_text(node["ca.crt"])
    for name, secret in [("hutch-node", node), ("hutch-gateway", gateway)]:
        verify = ["openssl", "verify", "-CAfile", tmp_path / "ca", "-verify_hostname", name]
        assert subprocess.run(verify, input=secret["tls.crt"], text=True).returncode == 0


def test_secrets_that_the_user_brings_are_mounted_and_none_is_made(control_plane, namespace, tmp_path):
    brought = {
        "ours": "api-key",
        "theirs": "ca.crt",
        "more": "hutch.ini",
        "login": "login",
        "public": "tls.crt",
    }
    for name, key in brought.items():
        secret = {"metadata": {"name": name}, "stringData": {key: name}}
        control_plane.create(f"/api/v1/namespaces/{namespace}/secrets", secret)
    values = {
        "credentials": {"nodeSecret": "ours", "gatewaySecret": "theirs"},
        "registry": {"loginSecret": "login"},
        "node": {"configSecret": "more"},
        "gateway": {"tlsSecret": "public"},
    }
    control_plane.install(namespace, values)
    secrets = control_plane.get(f"/api/v1/namespaces/{namespace}/secrets", fieldSelector="type=Opaque")
    assert {secret["metadata"]["name"] for secret in secrets["items"]} == set(brought)

    def mounted(workload):
        pod = pod_of(control_plane, namespace, workload, tmp_path / workload)
        pod.mount_volumes(tmp_path)
        ours = {place: folder for place, folder in pod.mounts.items() if place.startswith("/etc/hutch/")}
        return pod, {
            f"{place}/{path.name}": path.read_text() for place in ours for path in ours[place].glob("[!.]*")
        }

    node, files = mounted("daemonsets/hutch-node")
    assert files == {
        "/etc/hutch/credentials/api-key": "ours",
        "/etc/hutch/credentials/registry-login": "login",
        node.arguments()[node.arguments().index("--config") + 1]: "more",
    }
    gateway, files = mounted("deployments/hutch-gateway")
    settings = settings_of(gateway)
    assert files == {"/etc/hutch/credentials/ca.crt": "theirs", settings["tls.certificate"]: "public"}
    assert settings["server.public_url"] == f"https://hutch-gateway.{namespace}.svc:3000"
    assert "server.allow_plain_http" not in settings


@pytest.mark.quick
def test_settings_arrive_as_they_were_written(control_plane, namespace, tmp_path):
    text = "a: \"b\" #c ;d 'e' $(NODE_NAME) $$ {{ .Release.Name }} \\n ü\n- --ephemeral"
    settings = {
        "otlp": {"header": {"X-Note": text}},
        "template.max_files": 20_000_000,
        "sandbox": {"cpus": 0.5, "host_folders": False, "disk": None},
        "egress": {"default": ["a.example", "b.example"]},
    }
    control_plane.install(namespace, {"node": {"settings": settings, "podAnnotations": {"note": text}}})
    pod = pod_of(control_plane, namespace, "daemonsets/hutch-node", tmp_path)
    expected = {
        "otlp.header.X-Note": text,
        "template.max_files": "20000000",
        "sandbox.cpus": "0.5",
        "sandbox.host_folders": "false",
        "egress.default": "a.example, b.example",
        "cluster.node": "some-node",
    }
    assert expected.items() <= settings_of(pod).items()
    assert "sandbox.disk" not in settings_of(pod)
    assert control_plane.get(pod.path)["metadata"]["annotations"] == {"note": text}


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"gateway": {"replica": 3}}, "replica"),
        ({"publicUrl": "hutch.example.com"}, "publicUrl"),
        ({"registry": {"repository": ""}}, "registry.repository is missing"),
        ({"registry": {"repository": "https://registry.example.com/hutch"}}, "repository"),
        ({"node": {"settings": {"a=b": "c"}}}, "a=b"),
        ({"credentials": {"nodeSecret": "ours"}}, "name both, or neither"),
    ],
)
def test_wrong_values_are_refused_by_name(control_plane, values, named):
    done = control_plane.try_helm("template", "hutch", CHART, values=values)
    assert done.returncode == 1 and named in done.stderr


def test_the_chart_has_the_programs_version(control_plane):
    (version,) = re.findall(
        r"^  version: '(.*)'", (CHART.parents[1] / "meson.build").read_text(), re.MULTILINE
    )
    assert f'image: "hutch:{version}"' in control_plane.try_helm("template", "hutch", CHART).stdout
