"""What only the tiers with a kernel of their own have: jails, warm pools, and guests that fail as a whole."""

import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import host
import pytest
from e2b import SandboxException, Volume
from harness import MIB, TIER, TIER_IN_FORCE, hutch, wait_for
from outside.client import succeed
from travel import HIBERNATING, accepted, fork, hibernate, numbers, post, prime, snapshot

from guest import after, assert_answers, attempt, detach, output, wait_for_file, wait_for_processes
from wire import assert_error

pytestmark = [pytest.mark.only("gvisor", "microvm"), pytest.mark.usefixtures("tidy")]
RUNNER = {"gvisor": b"runsc-sandbox", "microvm": b"/usr/bin/qemu-system"}.get(TIER)
POOL = f"pool.{TIER}"


def runner_pid(body):
    live = host.live_processes()
    (pid,) = (
        pid
        for pid in host.sandbox_pids(body)
        if pid in live
        and live[pid]["PPid"] == str(host.agent_pid(body))
        and Path(f"/proc/{pid}/cmdline").read_bytes().startswith(RUNNER)
    )
    return pid


def ending(server, sandbox):
    """What the server says once the sandbox has ended by itself, and left nothing."""
    path = f"/sandboxes/{sandbox.sandbox_id}"
    wait_for(lambda: server.api.get(path).status_code == 404, "the sandbox to end")
    wait_for(lambda: not host.traces(server, sandbox.sandbox_id), "all of it to be removed")
    reason = server.api.get(path).json()["message"].partition("it has ended, since ")[2]
    assert f"{sandbox.sandbox_id} has ended: {reason}\n" in server.log
    return reason


# --- Choosing


def test_the_tier_in_force_is_reported_and_real(server, create):
    sandbox, container = create(), create(metadata={"hutch.isolation": "container"})
    assert sandbox.get_info().metadata == {"hutch.isolation": TIER_IN_FORCE}
    assert create(metadata={"hutch.isolation": TIER}).get_info().metadata["hutch.isolation"] == TIER_IN_FORCE
    listed = {entry["id"]: entry["isolation"] for entry in json.loads(succeed(server, "ls", "--json"))}
    assert (listed[sandbox.sandbox_id], listed[container.sandbox_id]) == (TIER_IN_FORCE, "container")
    assert output(container, "uname -r") == os.uname().release != output(sandbox, "uname -r")


@pytest.mark.only("gvisor")
def test_the_minimum_refuses_what_is_weaker_and_helpers_obey_it(start_server, monkeypatch):
    server = start_server({"isolation.minimum": "gvisor", "microvm.emulate": True})
    for tier, named in (("container", "container"), ("microvm", "microvm-emulated")):
        order = {"templateID": "base", "metadata": {"hutch.isolation": tier}}
        assert_error(server.api.post("/sandboxes", json=order), 400, f"{named}, which is weaker")
    sandbox = server.create()
    sandbox.files.write("note", "new")
    assert succeed(server, "diff", sandbox.sandbox_id) == "A /home/user/note\n"
    monkeypatch.setenv("E2B_VOLUME_API_URL", server.url)
    volume = Volume.create("data", **server.options)
    volume.write_file("/note", "kept")
    assert volume.read_file("/note") == "kept"


@pytest.mark.only("microvm")
@pytest.mark.parametrize("default", ["auto", "microvm"])
def test_emulation_does_not_satisfy_the_minimum(state_folders, default):
    settings = [f"isolation.default={default}", "isolation.minimum=microvm", "microvm.emulate=true"]
    result = hutch(
        "serve",
        "--state-dir",
        state_folders[1],
        "--listen=127.0.0.1:2999",
        *(f"--set={each}" for each in settings),
    )
    assert result.returncode != 0
    assert "isolation.minimum" in result.stderr and "emulat" in result.stderr


@pytest.mark.only("microvm")
def test_what_a_machine_cannot_have_is_refused_by_name(server, create):
    Volume.create("data", **server.options)
    order = {"templateID": "base", "volumeMounts": [{"name": "data", "path": "/data"}]}
    assert_error(server.api.post("/sandboxes", json=order), 400, "volumeMounts")

    sandbox = create()
    foreign = snapshot(server, create(metadata={"hutch.isolation": "container"}), memory=False)
    assert_error(post(server, sandbox, "rollback", snapshot=foreign), 400, "container")
    smaller = {"templateID": snapshot(server, sandbox, memory=False), "metadata": {"hutch.disk_mb": "64"}}
    assert_error(server.api.post("/sandboxes", json=smaller), 400, "hutch.disk_mb")
    larger = {"templateID": snapshot(server, sandbox), "memoryMB": 4096}
    assert_error(server.api.post("/sandboxes", json=larger), 400, "hutch.memory_mb")


# --- The jail


def test_the_runner_is_jailed(create):
    first, second = (runner_pid(create().sandbox_id) for _ in range(2))
    status = host.status(first)
    assert len({0, *(int(host.status(pid)["Uid"].split()[0]) // 65536 for pid in (first, second))}) == 3
    assert status["Seccomp"] == "2"
    for name in ("user", "mnt", "pid", "net", "ipc", "uts"):
        assert len({os.readlink(f"/proc/{pid}/ns/{name}") for pid in ("self", first, second)}) == 3
    assert [
        line.split(":")[0].strip() for line in Path(f"/proc/{first}/net/dev").read_text().splitlines()[2:]
    ] == ["lo"]
    assert set(os.listdir(f"/proc/{first}/root")) <= {"devices", "proc", "etc"}

    monitor = host.status(status["PPid"])
    assert (monitor["Name"], monitor["Seccomp"], int(monitor["CapPrm"], 16)) == ("hutch-monitor", "2", 1 << 5)
    if TIER == "microvm":
        assert (os.listdir(f"/proc/{first}/root"), int(status["CapPrm"], 16)) == (["devices"], 0)
        assert status["Uid"] != monitor["Uid"]


def test_cpu_time_is_capped_by_the_host(create):
    sandbox = create(metadata={"hutch.cpus": "0.3"})
    detach(sandbox, "exec timeout 60 sha1sum /dev/zero")

    def seconds():
        fields = [Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids]
        return sum(int(each[11]) + int(each[12]) for each in fields) / os.sysconf("SC_CLK_TCK")

    wait_for_processes(sandbox, "sha1sum /dev/zero", 1)
    time.sleep(1)
    pids = host.sandbox_pids(sandbox.sandbox_id)
    began, before = time.monotonic(), seconds()
    time.sleep(2)
    # A busy machine can only lower the share.
    assert 0 < (seconds() - before) / (time.monotonic() - began) < 0.4


@pytest.mark.only("microvm")
def test_a_machine_has_few_devices_and_gives_freed_memory_back(sandbox):
    assert output(sandbox, "cat /sys/bus/virtio/devices/*/device | sort | xargs; ls /sys/class/net") == (
        "0x0002 0x0002 0x0003 0x0005\nlo"
    )
    pid = runner_pid(sandbox.sandbox_id)

    def own_memory():
        return int(host.status(pid)["RssAnon"].split()[0]) * 1024

    hog = detach(sandbox, "dd if=/dev/zero bs=300M count=1 | { head -c 1; touch full; sleep 600; }")
    wait_for_file(sandbox, "full")
    peak = own_memory()
    sandbox.commands.kill(hog)
    wait_for(lambda: own_memory() < peak - 200 * MIB, "the memory to come back")


# --- Clones and pools


def test_each_clone_has_its_own_randomness_and_the_right_time(server, create):
    look = "head -c 16 /dev/urandom | base64; date +%s.%N"
    source = create()
    saved = snapshot(server, source)
    time.sleep(3)
    seen = set()
    for sandbox in (create(), create(), create(template=saved), create(template=saved), source):
        before = time.time()
        random, now = output(sandbox, look).split()
        assert before - 2 < float(now) < time.time() + 1
        seen.add(random)
    assert len(seen) == 5


@pytest.mark.only("microvm")
def test_both_processors_of_a_machine_carry_on_from_saved_memory(start_server):
    server = start_server(HIBERNATING)
    source = prime(server, server.create(cpu_count=2))
    for cpu in range(2):
        detach(source, f"exec taskset -c {cpu} sh -c 'while sleep 1; do : >tick{cpu}; done'")

    def assert_carries_on(sandbox):
        assert numbers(server, sandbox) == (1, 1)
        assert output(sandbox, "nproc; rm -f tick0 tick1") == "2"
        for cpu in range(2):
            wait_for_file(sandbox, f"tick{cpu}")

    assert_carries_on(source)
    with fork(server, source)[0] as copy:
        assert_carries_on(copy)
    hibernate(server, source)
    assert_carries_on(source.connect())


def test_a_sandbox_whose_memory_is_nearly_full_can_be_forked(server, create):
    sandbox = create(memory_mb=128)
    sandbox.commands.run("head -c 55M /dev/urandom >/dev/shm/held")
    detach(
        sandbox, "dd if=/dev/urandom bs=40M count=1 iflag=fullblock | { head -c 1; touch full; sleep 600; }"
    )
    wait_for_file(sandbox, "full")
    (copy,) = fork(server, fork(server, sandbox)[0])
    assert output(copy, "cksum /dev/shm/held") == output(sandbox, "cksum /dev/shm/held")


def test_the_pool_refills_and_gives_no_body_twice(start_server):
    server = start_server({POOL: 2})

    def waiting(but):
        return wait_for(lambda: len(rest := set(host.layers(server)) - but) == 2 and rest, "the pool to fill")

    taken = set()
    for _ in range(3):
        ready = waiting(taken)
        wait_for(lambda: all(map(host.is_frozen, ready)), "its bodies to wait")  # noqa: B023
        with server.create() as sandbox:
            assert (
                output(sandbox, "cat /tmp/mark; echo $E2B_SANDBOX_ID | tee /tmp/mark") == sandbox.sandbox_id
            )
            assert sandbox.sandbox_id not in host.layers(server)
        taken |= wait_for(lambda: ready - set(host.layers(server)), "the body to go")  # noqa: B023
    assert len(taken) == 3

    sandbox = prime(server, server.create())
    other = server.create(metadata={"hutch.pids": "500"})
    assert other.sandbox_id in host.layers(server)
    other.kill()
    assert server.stop() == 0
    server.settings[POOL] = 0
    server.start()
    assert (numbers(server, sandbox), len(host.layers(server))) == ((1, 1), 1)


def test_a_warm_body_that_has_died_is_not_handed_out(start_server):
    server = start_server({POOL: 1})
    server.create().kill()
    (body,) = wait_for(lambda: [name for name in host.layers(server) if host.is_frozen(name)], "a body")
    os.kill(host.agent_pid(body), signal.SIGKILL)
    assert_answers(server.create())
    wait_for(lambda: body not in host.layers(server), "it to be removed")
    server.stop()
    server.settings[POOL] = 0
    server.start()


# --- Faults


def test_a_runner_that_dies_ends_its_sandbox_alone(server, create):
    sandbox, neighbour = create(), create()
    command = sandbox.commands.run("exec sleep 600", background=True)
    attempt(sandbox, "echo build failed >/dev/console", user="root")
    os.kill(runner_pid(sandbox.sandbox_id), signal.SIGKILL)
    with pytest.raises(SandboxException):
        command.wait()
    assert "signal 9" in ending(server, sandbox)
    assert_answers(neighbour)


def test_a_kill_does_not_wait_for_the_snapshot_of_a_guest_that_hangs(server, sandbox):
    os.kill(runner_pid(sandbox.sandbox_id), signal.SIGSTOP)
    with ThreadPoolExecutor(1) as thread:
        saving = thread.submit(post, server, sandbox, "snapshots")
        wait_for(lambda: any(entry.startswith("images/") for entry in host.pool_entries(server)), "the save")
        assert sandbox.kill(request_timeout=60) is True
        assert saving.result().status_code == 409
    wait_for(lambda: not host.pool_entries(server), "all of it to be removed")


def test_root_cannot_stop_the_agent(sandbox):
    attempt(sandbox, "kill -STOP 1; kill -KILL 1; kill -KILL -1", user="root")
    assert_answers(sandbox)


def test_a_guest_that_hangs_is_ended_but_a_paused_one_is_not(start_server):
    server = start_server({"isolation.hang_timeout": "8s"})
    sandbox, paused = server.create(), server.create()
    paused.pause()
    os.kill(runner_pid(sandbox.sandbox_id), signal.SIGSTOP)
    assert "hung" in ending(server, sandbox)
    assert_answers(paused.connect())


@pytest.mark.only("microvm")
def test_a_panic_ends_the_sandbox_with_the_kernels_words(server, sandbox):
    detach(sandbox, "echo c >/proc/sysrq-trigger", user="root")
    assert "Kernel panic" in ending(server, sandbox)


# Root in a machine may borrow its agent's descriptors.
MISBEHAVE = """
import ctypes, os, select, struct
fd = ctypes.CDLL(None).syscall(438, os.pidfd_open(1), {fd}, 0)
data = memoryview({data})
while data:
    select.select([], [fd], [])
    data = data[os.write(fd, data):]
"""


@pytest.mark.only("microvm")
@pytest.mark.parametrize(
    ("fd", "data"),
    [
        (3, "b'garbage' * 100"),
        (5, "b'garbage' * 100"),
        (5, "(struct.pack('<III', 18, 7, 0) + b'\\xa5') * 100000"),
    ],
    ids=["garbage on the channel", "garbage on the side link", "a flood of answers"],
)
def test_a_guest_that_breaks_the_protocol_is_ended(server, create, fd, data):
    sandbox, neighbour = create(), create()
    detach(sandbox, MISBEHAVE.format(fd=fd, data=data), shell=["python", "-c"], user="root")
    assert "broke the protocol" in ending(server, sandbox)
    assert_answers(neighbour)


@pytest.mark.parametrize("victim", ["supervisor", "hutch-api"])
def test_commands_run_on_while_the_server_is_away(start_server, victim):
    server = start_server()
    sandbox, paused = prime(server, server.create()), prime(server, server.create(), 2)
    paused.pause()
    sandbox.commands.run(f"{after('go')}; head -c 5M /dev/zero; touch done", background=True)
    sandbox.files.write("go", "")
    host.crash(server, victim)
    wait_for_file(sandbox, "done")
    assert (numbers(server, sandbox), numbers(server, paused.connect())) == ((1, 1), (2, 2))
    assert numbers(server, fork(server, sandbox)[0]) == (1, 1)


# --- What gVisor's agent stands in for


@pytest.mark.only("gvisor")
def test_sudo_passes_on_input_folder_status_and_signals(sandbox):
    assert (
        output(sandbox, "cd /tmp; umask 077; echo in | sudo sh -c 'cat; pwd; id -u; umask'")
        == "in\n/tmp\n0\n0077"
    )
    assert attempt(sandbox, "sudo sh -c 'exit 7'").exit_code == 7
    assert output(sandbox, "sudo -u nobody id -un") == "nobody"
    assert attempt(sandbox, "timeout 1 sudo sleep 600").exit_code == 124
    assert attempt(sandbox, "pgrep -x sleep").stdout == ""
    assert "first user" in attempt(sandbox, "sudo true", user="nobody").stderr


@pytest.mark.only("gvisor")
def test_a_mapped_file_may_be_larger_than_memory(create):
    sandbox = create(memory_mb=64)
    sandbox.commands.run("head -c 150M /dev/zero >large")
    scan = "import mmap, os; m = mmap.mmap(os.open('large', 0), 0, prot=1); print(m.find(b'x'))"
    assert output(sandbox, f"{scan}; os.system('sleep 1')", shell=["python", "-c"]) == "-1"


@pytest.mark.only("gvisor")
def test_a_long_listing_of_symlinks_has_no_complaint(sandbox):
    assert sandbox.commands.run("ls -l /bin /usr/bin/sh").stderr == ""


@pytest.mark.only("gvisor")
def test_metadata_follows_its_file_without_extended_attributes(sandbox):
    sandbox.files.write("a/note", "", metadata={"colour": "red"})
    sandbox.files.rename("a", "b")
    assert sandbox.files.get_info("b/note").metadata == {"colour": "red"}
    sandbox.files.remove("b")
    sandbox.commands.run("mkdir b; touch b/note")
    assert not sandbox.files.get_info("b/note").metadata


@pytest.mark.only("gvisor")
def test_what_gvisor_cannot_save_is_refused_and_the_source_runs_on(server, sandbox):
    pid = detach(prime(server, sandbox), "exec 5>gone; rm gone; touch ready; exec sleep 600")
    wait_for_file(sandbox, "ready")
    assert_error(post(server, sandbox, "fork"), 409, "deleted")
    assert numbers(server, sandbox) == (1, 1)
    sandbox.commands.kill(pid)
    assert len(accepted(post(server, sandbox, "fork"))) == 1


@pytest.mark.only("microvm")
def test_the_agent_holds_each_virtio_port_once(sandbox):
    """Polling one through two descriptors loses about one request in 200."""
    ports = output(sandbox, "readlink /proc/1/fd/* | grep vport", user="root").split()
    assert len(ports) == len(set(ports)) == 2
