"""The pod tier, on a real kubelet with agent-sandbox's controller and kube-router's network policies."""

import contextlib
import datetime
import json
import os
import re
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from builds import Builder
from e2b import PtySize, SandboxException
from harness import MIB, wait_for
from outside.client import Dialer, Failure, cli, curl, decision, succeed
from outside.link import OWN, WEB
from outside.names import fresh
from outside.world import ECHO
from oversight import Overseer
from pods import GPU, PODS, PORTER_PORT, SANDBOXES, pod_fleet, pod_world, tier  # noqa: F401
from rig.members import children_of
from rig.processes import run
from trail import changes_of, data_of
from travel import accepted, post

from guest import attempt, detach, output, serve
from wire import assert_error, routing

# ruff: noqa: F811
CURL_TIMED_OUT = 28
COUNTER = "i=0; while :; do echo $((++i)) >/tmp/next; mv /tmp/next /tmp/count; sleep 0.05; done"


def assert_counts(sandbox):
    seen = int(sandbox.files.read("/tmp/count"))
    wait_for(lambda: int(sandbox.files.read("/tmp/count")) > seen, "the counter to go on")


def counting(sandbox):
    detach(sandbox, COUNTER)
    wait_for(lambda: sandbox.files.exists("/tmp/count"), "the counter to start")
    return sandbox


def crew_member(node, name):
    (pid,) = [pid for pid in children_of(node.pid) if Path(f"/proc/{pid}/comm").read_text().strip() == name]
    return pid


def kill_api(tier):
    os.kill(pid := crew_member(tier.node, "hutch-api"), signal.SIGKILL)
    wait_for(lambda: not Path(f"/proc/{pid}").exists(), "api to go")
    tier.wait_for_node()


def ctr(tier, *words):
    return run(*tier.worker.inside("ctr", "--namespace=k8s.io", *words))


def container_of(tier, sandbox):
    """From containerd, since the pod's status lags."""
    labels = {"pod": sandbox.sandbox_id, "container": "sandbox"}
    wanted = ",".join(f'labels."io.kubernetes.{kind}.name"=={name}' for kind, name in labels.items())
    (container,) = ctr(tier, "containers", "ls", "--quiet", wanted).split()
    return container


def in_network_of(tier, sandbox):
    """The start of a command that is in a pod's network, as its runtime's root."""
    pids = dict(line.split()[:2] for line in ctr(tier, "tasks", "ls").splitlines())
    return tier.worker.inside("nsenter", f"--net=/proc/{pids[container_of(tier, sandbox)]}/ns/net")


def connects(place, ip, port):
    done = subprocess.run(
        [*place, "timeout", "3", "bash", "-c", f": >/dev/tcp/{ip}/{port}"], capture_output=True
    )
    return done.returncode == 0


# --- Using one


def test_commands_terminals_files_ports_and_metrics_work(tier):
    sandbox = tier.create({"hutch.memory_mb": "512"}, envs={"GREETING": "hello"})
    assert sandbox.get_info().metadata["hutch.isolation"] == "pod"
    assert (
        output(sandbox, "echo $GREETING $HUTCH_ISOLATION $(whoami) $(sudo whoami)") == "hello pod user root"
    )
    assert attempt(sandbox, "exit 7").exit_code == 7
    assert sandbox.commands.run("getent hosts localhost $(hostname)").stderr == ""

    content = os.urandom(8 * MIB)
    sandbox.files.write("/home/user/large", content)
    assert sandbox.files.read("/home/user/large", format="bytes") == content

    terminal, shown = sandbox.pty.create(PtySize(rows=31, cols=97)), []
    sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    terminal.wait(on_pty=shown.append)
    assert b"31 97" in b"".join(shown)

    serve(sandbox, 80)
    assert tier.gateway.http.get("/zeros/3", headers=routing(sandbox, 80)).content == bytes(3 * MIB)

    detach(sandbox, "python -c 'held = b\"x\" * (100 << 20)\nwhile True: pass'", user="root")
    wait_for(
        lambda: any(one.mem_used > 100 * MIB and one.cpu_used_pct > 1 for one in sandbox.get_metrics()),
        "metrics",
    )
    assert sandbox.get_metrics()[-1].mem_total == 512 * MIB

    assert len(tier.resources()) == 1
    assert sandbox.kill()
    tier.wait_until_empty()
    assert "cannot be read from outside" in json.dumps(changes_of(tier.node, sandbox))


def test_the_cli_runs_a_command_in_one(tier, tmp_path):
    words = ["run", "--isolation", "pod", "--", "sh", "-c", "echo $HUTCH_ISOLATION"]
    assert succeed(tier.gateway, *words, cwd=tmp_path) == "pod\n"
    tier.wait_until_empty()


def test_the_limit_of_memory_holds(tier):
    sandbox = tier.create({"hutch.memory_mb": "64"})
    with contextlib.suppress(Exception):
        sandbox.commands.run("python -c 'b\"x\" * (256 << 20)' && touch /tmp/had-it")
    # With cgroup v2 the kubelet has the whole container killed.
    if Path("/sys/fs/cgroup/cgroup.controllers").exists():
        assert "ran out of memory" in tier.why_gone(sandbox)
    else:
        assert not sandbox.files.exists("/tmp/had-it")


def test_it_ends_at_its_timeout_and_kubernetes_knows_a_later_one(tier):
    def seconds_left():
        end = datetime.datetime.fromisoformat(tier.resources()[0]["spec"]["shutdownTime"])
        return end.timestamp() - time.time()

    sandbox = tier.create(timeout=60)
    assert 60 < seconds_left() < 1000
    sandbox.set_timeout(7200)
    wait_for(lambda: 7200 < seconds_left() < 8200, "the resource's own deadline to follow")
    sandbox.set_timeout(1)
    tier.why_gone(sandbox)
    tier.wait_until_empty()


def test_a_built_template_brings_its_runtime_class_resources_and_start_command(tier, tmp_path):
    tier.restart_with({"isolation.default": "pod"})
    dockerfile = f"""FROM scratch
        COPY --chmod=755 busybox /bin/sh
        LABEL hutch.runtime_class=strong hutch.resources="{GPU}=1"
        ENV NVIDIA_VISIBLE_DEVICES=all
        RUN echo built >/built"""
    files = {"busybox": Path("/bin/busybox").read_bytes()}
    Builder(tier.gateway, tmp_path).build("heavy", dockerfile, files, "--start", ": >/started; sleep 999")

    sandbox = tier.gateway.create(metadata={"hutch.cpus": "0.5", "hutch.disk_mb": "100"}, template="heavy")
    assert output(sandbox, "cat /built; echo $NVIDIA_VISIBLE_DEVICES") == "built\nall"
    wait_for(lambda: sandbox.files.exists("/started"), "the start command")
    spec = tier.pod_of(sandbox)["spec"]
    (container,) = [one for one in spec["containers"] if one["name"] == "sandbox"]
    assert spec["runtimeClassName"] == "strong"
    limits = container["resources"]["limits"]
    assert (limits[GPU], limits["cpu"], limits["ephemeral-storage"]) == ("1", "500m", str(100 * MIB))
    # A runtime would take the image's variable for a request.
    assert "NVIDIA" not in ctr(tier, "containers", "info", container_of(tier, sandbox))

    weaker = tier.post({"hutch.isolation": "container"}, templateID="heavy")
    assert_error(weaker, 400, "hutch.runtime_class", "set hutch.isolation to pod")


# --- Refusals


def test_what_it_cannot_do_is_refused_by_name(tier):
    volume = accepted(tier.gateway.api.post("/volumes", json={"name": "kept"}))
    snapshot = accepted(post(tier.gateway, tier.gateway.create(), "snapshots", memory=False))["snapshotID"]
    for metadata, body, words in [
        (
            {},
            {"volumeMounts": [{"name": volume["name"], "path": "/kept"}]},
            "pod tier cannot have volumeMounts",
        ),
        ({}, {"autoPause": True}, "pod tier cannot have autoPause"),
        ({}, {"templateID": snapshot}, "pod tier cannot start from a snapshot"),
        ({"hutch.checkpoints": "3"}, {}, "pod tier cannot have hutch.checkpoints"),
        ({"hutch.pids": "100"}, {}, "pod tier cannot have hutch.pids"),
        ({"hutch.runtime_class": "kata"}, {}, "pod.runtime_classes allows only"),
        ({"hutch.resources": f"{GPU}=3"}, {}, "pod.max_resources allows 2"),
        ({"hutch.resources": "example.com/fpga=1"}, {}, "pod.max_resources allows 0"),
        ({"hutch.resources": "memory=1"}, {}, "must list extended resources"),
        ({"hutch.isolation": "container", "hutch.resources": f"{GPU}=1"}, {}, "set hutch.isolation to pod"),
    ]:
        assert_error(tier.post(metadata, **body), 400, words)
    assert not tier.resources()

    sandbox = tier.create()
    assert_error(post(tier.gateway, sandbox, "pause"), 400, "pod tier, which cannot pause")
    assert_error(post(tier.gateway, sandbox, "pause", memory=False), 400, "pod tier, which cannot pause")
    for action, body in [("snapshots", {}), ("snapshots", {"memory": False}), ("fork", {})]:
        assert_error(
            post(tier.gateway, sandbox, action, **body), 409, "pod tier, which cannot make snapshots, forks"
        )
    assert_error(
        post(tier.gateway, sandbox, "rollback", snapshot=snapshot), 409, "pod tier, which cannot roll back"
    )
    assert_error(tier.gateway.api.get(f"/hutch/v1/sandboxes/{sandbox.sandbox_id}/diff"), 409, "pod tier")
    assert output(sandbox, "echo alive") == "alive"


def test_a_pod_that_cannot_start_gives_its_reason_and_leaves_nothing(tier):
    tier.restart_with({"pod.start_timeout": "10s"})
    cases = [
        ({"hutch.resources": f"{GPU}=2"}, f"Insufficient {GPU}"),
        ({"hutch.runtime_class": "broken"}, 'no runtime for "absent"'),
        ({"hutch.runtime_class": "unknown"}, 'RuntimeClass "unknown" not found'),
    ]
    with ThreadPoolExecutor() as pool:
        for reply, (_, words) in zip(pool.map(lambda case: tier.post(case[0]), cases), cases, strict=True):
            assert_error(reply, 409, words)
    tier.wait_until_empty()

    tier.restart_with({"pod.image": f"{tier.fleet.registry.host}/absent:1"})
    assert_error(tier.post(), 409, "cannot start", "ImagePull", "absent:1")
    tier.restart_with({"pod.start_timeout": "2s"})
    with tier.worker.without_controller():
        assert_error(tier.post(), 409, "controller has not taken it up")
    assert accepted(tier.gateway.api.get("/v2/sandboxes")) == []
    tier.wait_until_empty()


# --- Its network


def test_egress_has_the_policy_secrets_and_approvals_of_any_tier(tier, pod_world):
    allowed, denied, value = fresh(), fresh(), os.urandom(16).hex()
    accepted(tier.gateway.api.post("/secrets", json={"name": "TOKEN", "value": value, "hosts": [allowed]}))
    sandbox = tier.create({"hutch.secrets": "TOKEN"}, network={"allow_out": [allowed]})
    curl(sandbox, f'--header "X-Token: $TOKEN" https://{allowed}/')
    assert [request.headers["X-Token"] for request in pod_world.requests] == [value]

    client = Dialer(tier.gateway, sandbox)
    assert client.tcp(allowed, ECHO).echoes()
    assert client.status(denied) == 403
    assert client.status(OWN) == 403
    assert decision(tier.gateway, sandbox, host=denied)
    assert len(pod_world.requests) == 1

    with ThreadPoolExecutor() as pool:
        overseer = Overseer(tier.gateway, pool)
        overseer.rule(f"ask POST {allowed}/pay")
        paying, approval = overseer.hold(curl, sandbox, f"--data x=1 https://{allowed}/pay")
        assert len(pod_world.requests) == 1
        overseer.decide(approval, "approve")
        paying.result()
    assert pod_world.requests[-1].target == "/pay"
    wait_for(lambda: denied in json.dumps(data_of(tier.node, sandbox, "network.denied")), "the audit trail")


def test_it_holds_no_credential_and_cannot_change_its_network(tier):
    sandbox = tier.create()
    assert (
        output(sandbox, "ls -A /.hutch; ls -d /run/secrets /.hutch-keys 2>/dev/null; true", user="root")
        == "hutch-agent"
    )
    assert "not permitted" in attempt(sandbox, "ip link set eth0 down", user="root").stderr
    assert attempt(sandbox, "cat /proc/1/environ", user="root").exit_code == 1
    told = json.dumps([tier.pod_of(sandbox), tier.resources()])
    assert not any(value.strip() in told for value in tier.fleet.credentials("node").values())
    assert sandbox._envd_access_token not in told


def test_each_of_two_walls_holds_by_itself(tier, pod_world):
    """The pod's own rules, and the NetworkPolicy."""
    sandbox, node = tier.create(), ["nsenter", f"--net={tier.node.machine.namespace}"]
    serve(sandbox, 8000, "0.0.0.0")
    inside, ip = in_network_of(tier, sandbox), tier.pod_of(sandbox)["status"]["podIP"]
    assert "not permitted" in attempt(sandbox, f"echo x >/dev/udp/{OWN}/9").stderr

    run(*inside, "nft", "delete", "table", "inet", "hutch")
    assert connects(tier.worker.inside(), OWN, 80), "the worker itself has a way there"
    wait_for(lambda: not connects(inside, OWN, 80), "kube-router")
    pod_world.forget()
    assert attempt(sandbox, f"curl --max-time 3 http://{OWN}/").exit_code != 0
    assert pod_world.connections == []
    assert connects(node, ip, PORTER_PORT)
    assert not connects(node, ip, 8000)
    assert not connects([], ip, PORTER_PORT)


def test_a_stranger_at_a_nodes_address_cannot_take_the_link(tier, tmp_path):
    sandbox = tier.create()
    waiting = sandbox.commands.run("cat", background=True, stdin=True)
    run(
        "openssl",
        "req",
        "-x509",
        "-newkey=ed25519",
        "-nodes",
        "-subj=/CN=x",
        "-keyout=key",
        "-out=cert",
        cwd=tmp_path,
    )
    client = [
        "nsenter",
        f"--net={tier.node.machine.namespace}",
        "openssl",
        "s_client",
        "-ign_eof",
        "-connect",
    ]
    client.append(f"{tier.pod_of(sandbox)['status']['podIP']}:{PORTER_PORT}")
    for proof, alert in [([], "certificate required"), (["-key=key", "-cert=cert"], "bad certificate")]:
        done = subprocess.run(
            [*client, *proof], input="\0", capture_output=True, text=True, cwd=tmp_path, timeout=30
        )
        assert f"alert {alert}" in done.stderr
    waiting.send_stdin("same link")
    waiting.close_stdin()
    assert waiting.wait().stdout == "same link"


# --- Faults


@pytest.mark.parametrize("fault", ["api dies", "the node's pod is replaced", "the node's pod is killed"])
def test_it_outlives_its_node(tier, fault):
    name = fresh()
    sandbox = counting(tier.create(network={"allow_out": [name]}))
    client = Dialer(tier.gateway, sandbox)
    before = client.tcp(name, ECHO)
    talker = sandbox.commands.run(
        "head -c 50M /dev/zero | base64; touch /tmp/said; sleep 999", background=True
    )
    if fault == "api dies":
        kill_api(tier)
    else:
        tier.node.stop() if "replaced" in fault else tier.node.kill()
        tier.node.start()
    tier.wait_for_node()

    assert_counts(sandbox)
    wait_for(lambda: sandbox.files.exists("/tmp/said"), "a command whose listener has gone")
    assert talker.pid in [one.pid for one in sandbox.commands.list()]
    with contextlib.suppress(Failure):
        assert before.has_ended()
    assert client.tcp(name, ECHO).echoes()


def test_it_is_served_and_taken_over_while_kubernetes_is_away_and_deleted_afterwards(tier):
    sandbox = counting(tier.create())
    with tier.plane.hidden():
        kill_api(tier)
        assert_counts(sandbox)
        assert sandbox.kill()
        assert len(tier.resources()) == 1
    tier.wait_until_empty()


def test_a_cut_link_is_opened_again_and_a_lasting_cut_ends_it(tier):
    @contextlib.contextmanager
    def cut():
        run("ip", "route", "add", "blackhole", address := tier.pod_of(sandbox)["status"]["podIP"])
        try:
            yield
        finally:
            run("ip", "route", "del", "blackhole", address)

    tier.restart_with({"isolation.hang_timeout": "16s"})
    sandbox = counting(tier.create())
    outlet = crew_member(tier.node, "hutch-outlet")
    with cut():
        wait_for(lambda: not Path(f"/proc/{outlet}").exists(), "the node to give the link up")
    assert_counts(sandbox)
    with cut():
        assert "no answer within isolation.hang_timeout" in tier.why_gone(sandbox)


def test_a_crash_in_the_middle_of_a_start_leaves_nothing(tier):
    with ThreadPoolExecutor() as pool:
        starting = pool.submit(tier.post, {"hutch.resources": f"{GPU}=2"})
        wait_for(tier.resources, "the resource")
        tier.node.kill()
        assert starting.result().status_code == 503
    tier.node.start()
    tier.wait_until_empty()


@pytest.mark.parametrize("collection", [PODS, SANDBOXES])
def test_one_that_is_deleted_in_kubernetes_ends_with_that_reason(tier, collection):
    sandbox = tier.create()
    tier.plane.delete(f"{collection}/{sandbox.sandbox_id}")
    assert "its pod was deleted" in tier.why_gone(sandbox)
    tier.wait_until_empty()


def test_one_whose_container_dies_ends_with_that_reason(tier):
    sandbox = tier.create()
    waiting = sandbox.commands.run("sleep 999", background=True)
    sandbox.commands.run(r"printf 'last\0words' >/dev/termination-log")
    ctr(tier, "tasks", "kill", "--signal=KILL", container_of(tier, sandbox))
    assert re.search('container "sandbox" has ended.*last\ufffdwords', tier.why_gone(sandbox))
    with pytest.raises(SandboxException):
        waiting.wait()
    tier.wait_until_empty()


def test_a_disruption_that_is_only_planned_ends_nothing(tier):
    sandbox = counting(tier.create())
    conditions = tier.pod_of(sandbox)["status"]["conditions"]
    planned = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    tier.plane.patch(
        f"{PODS}/{sandbox.sandbox_id}/status", {"status": {"conditions": [*conditions, planned]}}
    )
    kill_api(tier)
    assert_counts(sandbox)


def test_one_that_is_evicted_ends_with_that_reason(tier):
    sandbox = tier.create()
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": sandbox.sandbox_id}}
    tier.plane.create(f"{PODS}/{sandbox.sandbox_id}/eviction", eviction)
    assert "its pod was deleted" in tier.why_gone(sandbox)


def test_one_that_outgrows_its_disk_ends_with_that_reason(tier):
    sandbox = tier.create({"hutch.disk_mb": "16"})
    detach(sandbox, "head -c 64M /dev/zero >large")
    assert "ephemeral" in tier.why_gone(sandbox)


def test_one_whose_node_never_comes_back_is_deleted_by_kubernetes(tier):
    sandbox = tier.create()
    tier.node.kill()
    tier.plane.patch(f"{SANDBOXES}/{sandbox.sandbox_id}", {"spec": {"shutdownTime": "2020-01-01T00:00:00Z"}})
    tier.wait_until_empty()
    tier.node.start()
    tier.wait_for_node()
    assert "its pod was deleted" in tier.why_gone(sandbox)


def test_a_drain_of_its_node_leaves_it_running(tier):
    sandbox = counting(tier.create())
    tier.node.cordon()
    wait_for(lambda: tier.gateway.nodes()[tier.node.name]["draining"], "the drain")
    told = cli(tier.gateway, "node", "wait", tier.node.name)
    assert sandbox.sandbox_id in told.stdout + told.stderr
    assert_counts(sandbox)


def test_a_tripwire_stops_its_processes_and_its_traffic_until_it_is_released(tier, pod_world):
    def stopped():
        rows = run(*tier.worker.inside("ps", "-e", "-o", "state=,pid=")).splitlines()
        return [row.split()[1] for row in rows if row.startswith("T")]

    name = fresh()
    accepted(tier.gateway.api.put("/hutch/v1/rules", json={"text": "freeze canary CANARY"}))
    sandbox = counting(tier.create(network={"allow_out": [name]}))
    detach(sandbox, f"sleep 1; curl http://{fresh()}/$CANARY")
    wait_for(stopped, "its processes to stop")
    assert accepted(tier.gateway.api.get(f"/sandboxes/{sandbox.sandbox_id}"))["state"] == "paused"

    for _ in range(2):
        # From a process that the agent cannot stop.
        fetch = ["curl", "--max-time", "2", "--noproxy", "*", "--resolve", f"{name}:80:{WEB}", name]
        done = subprocess.run([*in_network_of(tier, sandbox), *fetch], capture_output=True)
        assert done.returncode == CURL_TIMED_OUT
        assert pod_world.connections == []
        tier.restart_with({})
        assert stopped()

    succeed(tier.gateway, "release", sandbox.sandbox_id)
    sandbox.connect()
    assert_counts(sandbox)
    curl(sandbox, f"http://{name}/")
