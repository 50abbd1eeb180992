import contextlib
import json
import os
import random
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import host
import pytest
from e2b import Sandbox, SandboxException, Volume
from harness import TIER, wait_for
from outside.client import cli, succeed
from travel import (
    HIBERNATING,
    MESSAGE_QUEUE,
    advance,
    cgroup_home,
    cgroups_in,
    count,
    delete_all,
    detail,
    fork,
    hibernate,
    host_pids,
    launch,
    log,
    numbers,
    post,
    prime,
    roll_back,
    sandbox_ids,
    snapshot,
    snapshot_ids,
    wait_until_hibernated,
)

from guest import after, detach, output
from wire import assert_error


@pytest.fixture
def server(start_server):
    return start_server(HIBERNATING)


@pytest.fixture
def create(server):
    return server.create


def restart(server, **settings):
    assert server.stop() == 0
    server.settings |= settings
    server.start()


def test_a_pause_freezes_first_and_later_holds_no_process_or_cgroup(start_server):
    server = start_server({"sandbox.hibernate_after": "1s"})
    home, sandbox = cgroup_home(server), prime(server, server.create())
    pids = host_pids(sandbox)
    # The clock starts anew with each pause.
    sandbox.pause()
    time.sleep(0.5)
    sandbox.connect()
    paused_at = time.time()
    hibernate(server, sandbox)
    assert time.time() >= paused_at + 1

    host.wait_until_ended(pids)
    wait_for(lambda: not cgroups_in(home), "its cgroups to go")
    assert detail(server, sandbox)["state"] == "paused"
    assert not sandbox.is_running()
    assert sandbox.pause() is False

    resumed_at = time.time()
    assert post(server, sandbox, "connect", timeout=60).status_code == 201
    assert resumed_at <= float(output(sandbox, "date +%s.%N")) <= time.time()
    assert numbers(server, sandbox) == (1, 1)
    assert not detail(server, sandbox).get("hibernated")
    wait_for(lambda: len(host.pool_entries(server)) == 1, "the saved memory to go")


def test_rounds_of_hibernation_keep_everything(server, sandbox):
    prime(server, sandbox).files.remove("/etc/debian_version")
    for round_ in range(1, 11):
        sandbox.commands.run(f"rm -f passing*; touch passing{round_}")
        hibernate(server, sandbox)
        assert numbers(server, sandbox.connect()) == (round_, round_)
        assert output(sandbox, "ls -d passing* /etc/debian_version || true") == f"passing{round_}"
        advance(server, sandbox, 1)


def move(server, place):
    assert server.stop() == 0
    wait_for(lambda: not host.loop_devices(server.state_dir), "the pool to be released")
    server.state_dir = server.state_dir.rename(place)
    server.start()


def test_all_that_is_on_disk_survives_a_move_of_the_state_folder(server, create):
    """With no process or mount left, this is also what a restart of the host leaves."""
    mounts = {} if TIER == "microvm" else {"/data": Volume.create("shared", **server.options)}
    sandbox = prime(server, create(volume_mounts=mounts), 5)
    sandbox.files.write("/data/note", "kept")
    saved = snapshot(server, sandbox)
    advance(server, sandbox, 1)
    hibernate(server, sandbox)

    home = server.state_dir
    move(server, home.with_name("new place, é"))
    try:
        assert detail(server, sandbox)["hibernated"] is True
        child = create(template=saved)
        assert [numbers(server, sandbox.connect()), numbers(server, child)] == [(6, 6), (5, 5)]
        assert sandbox.files.read("/data/note") == child.files.read("/data/note") == "kept"
    finally:
        delete_all(server)
        move(server, home)


def test_a_frozen_sandbox_still_hibernates_after_a_restart(start_server):
    server = start_server()
    sandbox = prime(server, server.create())
    sandbox.pause()
    assert detail(server, sandbox)["hibernated"] is False
    restart(server, **HIBERNATING)
    wait_until_hibernated(server, sandbox)
    host.crash(server, "supervisor")
    assert numbers(server, sandbox.connect()) == (1, 1)


def test_a_frozen_sandbox_that_lost_its_processes_starts_from_its_files_only_if_asked(start_server):
    server = start_server()
    sandbox = prime(server, server.create())
    pids, cgroups = host_pids(sandbox), host.sandbox_cgroups(sandbox.sandbox_id)
    sandbox.pause()
    assert server.stop() == 0
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    # On cgroup v1, what is frozen does not die.
    for state in (cgroup / "freezer.state" for cgroup in cgroups):
        if state.exists():
            state.write_text("THAWED")
    host.wait_until_ended(pids)
    server.start()

    assert_error(post(server, sandbox, "connect"), 409, "memory")
    assert detail(server, sandbox)["state"] == "paused"
    assert numbers(server, sandbox.connect(on_resume="reboot")) == (1, None)


def test_a_hibernated_sandbox_is_a_source_and_can_drop_its_memory(server, sandbox):
    hibernate(server, prime(server, sandbox))
    saved = snapshot(server, sandbox)
    (copy,) = fork(server, sandbox)
    assert detail(server, sandbox)["hibernated"] is True
    assert numbers(server, sandbox.connect(on_resume="reboot")) == (1, None)
    sandbox.kill()
    assert numbers(server, copy) == numbers(server, server.create(template=saved)) == (1, 1)


def test_the_deadline_hibernates_and_traffic_wakes(server, create):
    sandbox = prime(server, create(lifecycle={"on_timeout": "pause", "auto_resume": True}))
    sandbox.set_timeout(1)
    wait_until_hibernated(server, sandbox)
    with ThreadPoolExecutor(5) as threads:
        assert sorted(threads.map(lambda _: count(server, sandbox, 1), range(5))) == [2, 3, 4, 5, 6]
    hibernate(server, sandbox)
    assert output(sandbox, "cat number") == "1"


def test_commands_keep_their_output_and_their_time(server, sandbox):
    ended = detach(sandbox, "echo out; echo err >&2; exit 4")
    wait_for(lambda: not sandbox.commands.list(), "the command to end")
    began = time.monotonic()
    waiting = sandbox.commands.run(f"echo before; {after('go')}; echo after", background=True, timeout=6)
    succeed(server, "pause", sandbox.sandbox_id)
    with pytest.raises(SandboxException):
        waiting.wait()
    wait_until_hibernated(server, sandbox)
    restart(server)
    time.sleep(max(0, began + 6.5 - time.monotonic()))
    succeed(server, "resume", sandbox.sandbox_id)
    sandbox.files.write("go", "")

    result = cli(server, "logs", sandbox.sandbox_id, waiting.pid)
    assert (result.stdout, "exit status 0" in result.stderr) == ("before\nafter\n", True)
    result = cli(server, "logs", sandbox.sandbox_id, ended)
    assert (result.stdout, result.stderr) == (
        "out\n",
        f"err\nhutch: process {ended} ended with exit status 4\n",
    )


def test_the_cli_drops_memory_only_if_told_to(server, create):
    for pause, resume, remembered in [
        ([], [], 1),
        (["--files-only"], [], None),
        ([], ["--files-only"], None),
    ]:
        sandbox = prime(server, create())
        assert json.loads(succeed(server, "pause", sandbox.sandbox_id, "--json", *pause))
        assert detail(server, sandbox)["state"] == "paused"
        assert json.loads(succeed(server, "resume", sandbox.sandbox_id, "--json", "--timeout=2h", *resume))
        assert sandbox.get_info().end_at.timestamp() > time.time() + 7000
        assert numbers(server, sandbox) == (1, remembered)


def test_memory_that_cannot_be_saved_stays_frozen_and_the_log_says_why(server, sandbox):
    pid = launch(prime(server, sandbox), MESSAGE_QUEUE)
    reason = post(server, sandbox, "snapshots").json()["message"][-30:]
    earlier = log(server, sandbox).count(reason)
    sandbox.pause()
    wait_for(lambda: log(server, sandbox).count(reason) > earlier, "the log to say why")
    assert (detail(server, sandbox)["state"], detail(server, sandbox)["hibernated"]) == ("paused", False)
    assert numbers(server, sandbox.connect()) == (1, 1)

    sandbox.commands.kill(pid)
    wait_for(lambda: len(sandbox.commands.list()) == 1, "the obstacle to end")
    hibernate(server, sandbox)


def test_memory_that_cannot_be_brought_back_is_kept_and_never_dropped_silently(server, create):
    volume = Volume.create("shared", **server.options)
    bystander = create(volume_mounts={"/data": volume})
    bystander.files.write("/data/open", "1234")
    sandbox = prime(server, create(volume_mounts={"/data": volume}))
    launch(sandbox, "import time; held = open('/data/open'); print(1, flush=True); time.sleep(600)")
    saved = snapshot(server, sandbox)
    advance(server, sandbox, 1)
    bystander.files.rename("/data/open", "/data/aside")
    assert_error(post(server, sandbox, "rollback", snapshot=saved), 409, "memory")
    assert numbers(server, sandbox) == (2, 2)
    bystander.files.rename("/data/aside", "/data/open")

    hibernate(server, sandbox)
    bystander.files.rename("/data/open", "/data/aside")
    for _ in range(2):
        assert_error(post(server, sandbox, "connect"), 409, "memory")
        assert detail(server, sandbox)["hibernated"] is True
    bystander.files.rename("/data/aside", "/data/open")
    assert numbers(server, sandbox.connect()) == (2, 2)

    hibernate(server, sandbox)
    bystander.files.remove("/data/open")
    assert numbers(server, sandbox.connect(on_resume="reboot")) == (2, None)


def test_without_criu_files_still_travel_and_memory_is_refused_with_the_cure(server, create):
    hibernated = prime(server, create())
    with_memory = snapshot(server, hibernated)
    hibernate(server, hibernated)
    restart(server, **{"snapshot.criu": "off"})

    sandbox = prime(server, create(), 2)
    for refusal in (
        post(server, sandbox, "snapshots"),
        post(server, sandbox, "fork"),
        post(server, sandbox, "rollback", snapshot=with_memory),
        server.api.post("/v2/sandboxes", json={"templateID": with_memory}),
    ):
        assert_error(refusal, 501, "criu")
    assert_error(post(server, hibernated, "connect"), 409, "criu")
    sandbox.pause()
    files = snapshot(server, sandbox, memory=False)
    assert numbers(server, fork(server, sandbox, memory=False)[0]) == (2, None)
    assert detail(server, sandbox)["hibernated"] is False
    assert numbers(server, sandbox.connect()) == (2, 2)
    roll_back(server, sandbox, with_memory, memory=False)
    assert numbers(server, sandbox) == (1, None)
    assert numbers(server, create(template=files)) == (2, None)

    restart(server, **{"snapshot.criu": "auto"})
    assert numbers(server, hibernated.connect()) == (1, 1)


def test_hibernations_leave_the_server_as_it_was(server, create):
    def cycle():
        sandbox = create()
        roll_back(server, sandbox, saved := snapshot(server, sandbox))
        (copy,) = fork(server, sandbox)
        hibernate(server, copy)
        for each in (sandbox, copy):
            each.kill()
        Sandbox.delete_snapshot(saved, **server.options)
        wait_for(lambda: not host.pool_entries(server), "the pool to be empty")

    def footprint():
        held = {name: host.open_files(pid) for name, pid in {**host.children(server), "": server.pid}.items()}
        with open(f"/proc/{server.pid}/mountinfo") as mounts:
            return mounts.read(), {name: len(files) for name, files in held.items()}

    cycle()
    mounts, descriptors = footprint()
    for _ in range(4):
        cycle()
    assert footprint()[0] == mounts
    wait_for(lambda: all(number <= descriptors[name] for name, number in footprint()[1].items()), "closes")


# --- Races


def test_of_racing_pauses_or_resumes_exactly_one_does_it(server, sandbox):
    prime(server, sandbox)

    def race(action):
        with ThreadPoolExecutor(6) as threads:
            return sorted(threads.map(lambda _: post(server, sandbox, action).status_code, range(6)))

    for wait in (True, False):
        assert race("pause") == [204, *[409] * 5]
        if wait:
            wait_until_hibernated(server, sandbox)
        assert race("connect") == [*[200] * 5, 201]
        assert numbers(server, sandbox) == (1, 1)


@pytest.mark.parametrize("ending", ["none", "kill", "deadline"])
def test_racing_calls_each_get_a_true_answer(server, sandbox, ending):
    saved = snapshot(server, prime(server, sandbox))
    bodies = {"fork": {"timeout": 300}, "rollback": {"snapshot": saved}, "timeout": {"timeout": 200}}
    actions = ["pause", "connect"] * 4 + ["fork", "snapshots", "rollback", "timeout"] * 2
    random.Random(ending).shuffle(actions)
    if ending != "none":
        actions[9:9] = [ending] * 2

    def call(action):
        if action == "kill":
            return server.api.delete(f"/sandboxes/{sandbox.sandbox_id}")
        if action == "deadline":
            return post(server, sandbox, "timeout", timeout=0)
        return post(server, sandbox, action, **bodies.get(action, {}))

    with ThreadPoolExecutor(6) as threads:
        replies = list(zip(actions, threads.map(call, actions), strict=True))
    for action, reply in replies:
        excuses = [409] * (action in ("pause", "timeout", "deadline")) + [404] * (ending != "none")
        assert reply.is_success or reply.status_code in excuses, (action, reply.text)

    def done(wanted):
        return [reply for action, reply in replies if action == wanted and reply.is_success]

    assert len(done("kill")) == (ending == "kill")
    copies = {entry["sandbox"]["sandboxID"] for reply in done("fork") for entry in reply.json()}
    assert sandbox_ids(server) - {sandbox.sandbox_id} == copies
    assert snapshot_ids(server) == {saved, *(reply.json()["snapshotID"] for reply in done("snapshots"))}
    if ending != "deadline":
        assert (sandbox.sandbox_id in sandbox_ids(server)) == (ending == "none")
    for sandbox_id in copies | ({sandbox.sandbox_id} if ending == "none" else set()):
        assert numbers(server, Sandbox.connect(sandbox_id, **server.options)) == (1, 1)


# --- Retention


def test_sandboxes_that_were_paused_too_long_are_swept(start_server):
    # Long at first, since a pause can itself take seconds.
    server = start_server({**HIBERNATING, "sandbox.paused_retention": "1h"})
    running, resumed, hibernated, on_disk = (server.create() for _ in range(4))
    resumed.pause()
    resumed.connect()
    paused_at = time.time()
    hibernated.pause()
    on_disk.pause(mode="filesystem")
    assert paused_at + 3599 <= on_disk.get_info().paused_expires_at.timestamp() <= time.time() + 3600
    restart(server, **{"sandbox.paused_retention": "2s"})
    wait_for(lambda: sandbox_ids(server) == {running.sandbox_id, resumed.sandbox_id}, "the sweep")
    assert time.time() >= paused_at + 2
    wait_for(lambda: len(host.pool_entries(server)) == 2, "their files to go")


def test_a_sandbox_can_shorten_its_retention_but_not_lengthen_it(start_server):
    server = start_server({"sandbox.paused_retention": "1h"})
    brief = server.create(lifecycle={"on_timeout": "pause", "paused_retention": 1})
    changed, cleared = (
        server.create(),
        server.create(lifecycle={"on_timeout": "pause", "paused_retention": 1}),
    )
    assert brief.get_info().lifecycle["paused_retention"] == 1
    cleared.set_paused_retention(None)
    for each in (cleared, changed, brief):
        each.pause()
    changed.set_paused_retention(1)
    wait_for(lambda: sandbox_ids(server) == {cleared.sandbox_id}, "the sweep")

    path = f"/sandboxes/{cleared.sandbox_id}/paused-retention"
    for wrong in (0, -1, "1"):
        assert_error(
            server.api.put(path, json={"pausedRetentionSeconds": wrong}), 400, "pausedRetentionSeconds"
        )
    assert server.api.put(path, json={"pausedRetentionSeconds": 7200}).status_code in (204, 400)
    assert cleared.get_info().paused_expires_at.timestamp() <= time.time() + 3600


@pytest.mark.parametrize("delay", [0.01, 0.04])
def test_a_resume_that_outlives_its_supervisor_leaves_nothing_behind(start_server, delay):
    server = start_server(HIBERNATING)
    sandbox = prime(server, server.create())
    hibernate(server, sandbox)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(post, server, sandbox, "connect")
        time.sleep(delay)
        host.crash(server, "supervisor")
    assert numbers(server, sandbox.connect()) == (1, 1)
