"""Sandboxes outlive a crash or a restart of the server."""

import contextlib
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import host
import httpx
import pytest
from e2b import Sandbox, SandboxException
from harness import wait_for
from host import VICTIMS, crash, wait_until_ended
from travel import log

from guest import (
    after,
    assert_answers,
    attempt,
    count_processes,
    detach,
    output,
    serve,
    wait_for_file,
    wait_for_processes,
)
from wire import Envd, collect, routing, shell, started_pid


@pytest.fixture
def server(new_server):
    return new_server(ephemeral=False).start()


@pytest.fixture
def create(server):
    return server.create


def ids(server):
    return sorted(entry["sandboxID"] for entry in server.api.get("/v2/sandboxes").json())


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_crash_loses_nothing(server, create, victim):
    sandbox = create(timeout=100, envs={"COLOUR": "red"}, metadata={"a": "b"}, memory_mb=128)
    sandbox.set_timeout(500)
    sandbox.files.write("note", "kept")
    serve(sandbox)
    reader = detach(sandbox, "echo before; read line; echo $line; exit 6", stdin=True)
    private, killed = create(network={"allow_public_traffic": False}), create()
    killed.kill()
    before = sandbox.get_info(), sandbox.commands.list(), ids(server), server.env

    crash(server, victim)

    assert (sandbox.get_info(), sandbox.commands.list(), ids(server), server.env) == before
    assert output(sandbox, "echo $COLOUR $(cat note)") == "red kept"
    assert httpx.get(sandbox.download_url("note")).text == "kept"
    assert server.http.get("/", headers=routing(sandbox, 8000)).status_code == 200
    assert server.http.get("/", headers=routing(private, 8000)).status_code == 403
    assert "out of memory" in attempt(sandbox, "b'x' * (400 << 20)", shell=["python", "-c"]).error

    sandbox.commands.send_stdin(reader, "after\n")
    outcome = Envd(server, sandbox).replay(reader)
    assert (outcome.stdout, outcome.exit_code) == (b"before\nafter\n", 6)

    uid_maps = {output(each, "cat /proc/self/uid_map") for each in (sandbox, private, create(), create())}
    assert len(uid_maps) == 4
    sandbox.kill()
    wait_for(lambda: not host.traces(server, sandbox.sandbox_id), "the adopted sandbox to be gone")


@pytest.mark.parametrize("victim", ["supervisor", "hutch-api"])
def test_deadlines_still_fall_after_a_crash(server, create, victim):
    ending, pausing, staying = create(), create(lifecycle={"on_timeout": "pause"}), create()
    staying.commands.run("sleep 600", background=True, timeout=4).disconnect()
    ending.set_timeout(4)
    pausing.set_timeout(4)
    crash(server, victim)

    wait_for(lambda: not host.traces(server, ending.sandbox_id), "the deadline")
    wait_for(lambda: pausing.get_info().state == "paused", "the pause")
    wait_for_processes(staying, "sleep 600", 0)


def test_sigterm_leaves_sandboxes_running_and_the_next_start_catches_up(server, create):
    working, expiring, dying = create(), create(), create()
    pid = detach(working, f"{after('/tmp/go')}; seq 500000; touch /tmp/done; exit 3")
    agent = host.agent_pid(working.sandbox_id)
    expiring.set_timeout(2)
    deadline = time.time() + 2
    children = host.children(server)
    assert server.stop() == 0
    wait_until_ended(children.values())

    # No server is there to ask.
    subprocess.run(["nsenter", "--target", str(agent), "--user", "--mount", "touch", "/tmp/go"], check=True)
    wait_for(Path(f"/proc/{agent}/root/tmp/done").exists, "the command to finish with no server")
    os.kill(host.agent_pid(dying.sandbox_id), signal.SIGKILL)
    wait_for(lambda: time.time() > deadline, "the deadline")
    server.start()

    outcome = Envd(server, working).replay(pid)
    assert outcome.stdout.endswith(b"499999\n500000\n")
    assert outcome.exit_code == 3
    wait_for(
        lambda: ids(server) == host.layers(server) == [working.sandbox_id], "the other two to be cleared away"
    )
    assert host.traces(server, expiring.sandbox_id) == host.traces(server, dying.sandbox_id) == []


def test_paused_sandboxes_resume_after_a_restart(server, create):
    frozen, on_disk = create(), create()
    for sandbox, mode in [(frozen, "full"), (on_disk, "filesystem")]:
        detach(sandbox, "echo kept >note; exec sleep 600")
        wait_for_processes(sandbox, "sleep 600", 1)
        sandbox.pause(mode=mode)
    assert server.stop() == 0
    server.start()

    for sandbox, survivors in [(frozen, 1), (on_disk, 0)]:
        assert sandbox.get_info().state == "paused"
        assert sandbox.connect().files.read("note") == "kept\n"
        assert count_processes(sandbox, "sleep 600") == survivors


def test_retries_after_a_crash_repeat_nothing(server, create):
    sandbox = create(idempotency_key="create-once")
    envd = Envd(server, sandbox)
    message, key = shell(f"echo ran >>runs; {after('go')}; echo end"), {"Idempotency-Key": "run-once"}
    with envd.start(message, key) as frames:
        pid = started_pid(frames)
        crash(server, "hutch-api")

    assert create(idempotency_key="create-once").sandbox_id == sandbox.sandbox_id
    with envd.start(message, key) as frames:
        assert started_pid(frames) == pid
        sandbox.files.write("go", "")
        assert collect(frames).stdout == b"end\n"
    assert sandbox.files.read("runs") == "ran\n"


def test_crashes_in_the_middle_of_streams_leave_the_channel_usable(server, sandbox):
    sandbox.commands.run("head -c 64M /dev/urandom >data")
    envd = Envd(server, sandbox)

    def flood(kind, started):
        with contextlib.suppress(httpx.HTTPError):
            while True:
                if kind == "down":
                    envd.download("data", {"Accept-Encoding": "identity"}).raise_for_status()
                else:
                    envd.request(
                        "POST", "/files?path=copy", files={"file": bytes(8 << 20)}
                    ).raise_for_status()
                if started.is_set() and over.is_set():
                    return
                started.set()

    for _ in range(3):
        over, started = threading.Event(), {"up": threading.Event(), "down": threading.Event()}
        with ThreadPoolExecutor(2) as threads:
            for kind, event in started.items():
                threads.submit(flood, kind, event)
            try:
                assert all(event.wait(30) for event in started.values())
                crash(server, "hutch-api")
            finally:
                over.set()
        assert envd.run(shell("seq 100000")).stdout.split() == [b"%d" % n for n in range(1, 100001)]


@pytest.mark.parametrize("victim", VICTIMS)
def test_a_crash_amid_creates_and_kills_keeps_what_was_acknowledged(server, victim):
    kept, killed = [], []
    over = threading.Event()

    def churn():
        with (
            httpx.Client(base_url=server.url, headers=server.api.headers) as api,
            contextlib.suppress(httpx.HTTPError),
        ):
            for turn in range(150):
                made = (
                    api.post("/v2/sandboxes", json={"templateID": "base"})
                    .raise_for_status()
                    .json()["sandboxID"]
                )
                if turn % 10 == 0:
                    kept.append(made)
                else:
                    api.delete(f"/sandboxes/{made}").raise_for_status()
                    killed.append(made)
                if over.is_set():
                    return

    with ThreadPoolExecutor(4) as threads:
        for _ in range(4):
            threads.submit(churn)
        try:
            wait_for(lambda: len(killed) >= 20, "the churn to begin")
            crash(server, victim)
        finally:
            over.set()

    listed = ids(server)
    assert set(kept) <= set(listed)
    assert not set(killed) & set(listed)
    for sandbox_id in listed:
        assert_answers(Sandbox.connect(sandbox_id, **server.options))
    siblings = host.sandbox_cgroups(kept[0])[0].parent
    wait_for(lambda: host.layers(server) == listed, "half-made layers to be cleared away")
    wait_for(
        lambda: (
            sorted(
                entry.name
                for entry in siblings.iterdir()
                if len(entry.name) == len(kept[0]) and entry.is_dir()
            )
            == listed
        ),
        "half-made cgroups to be cleared away",
    )


def test_a_sandbox_whose_agent_dies_is_ended(server, sandbox, create):
    neighbour = create()
    handle = sandbox.commands.run("touch began; sleep 600", background=True)
    wait_for_file(sandbox, "began")
    os.kill(host.agent_pid(sandbox.sandbox_id), signal.SIGKILL)

    with pytest.raises(SandboxException):
        handle.wait()
    wait_for(lambda: ids(server) == [neighbour.sandbox_id], "the sandbox to leave the list")
    wait_for(lambda: not host.traces(server, sandbox.sandbox_id), "the sandbox to be gone")
    assert_answers(neighbour)


def test_a_stuck_agent_holds_up_neither_the_server_nor_a_kill(server, sandbox, create):
    os.kill(host.agent_pid(sandbox.sandbox_id), signal.SIGSTOP)
    with pytest.raises(httpx.ReadTimeout):
        Envd(server, sandbox).request("POST", "/filesystem.Filesystem/Stat", json={"path": "/"}, timeout=0.5)
    assert_answers(create())
    assert sandbox.kill() is True
    wait_for(lambda: not host.traces(server, sandbox.sandbox_id), "the sandbox to be gone")


def test_a_strict_pause_needs_an_agent_that_answers(server, sandbox):
    agent, path = host.agent_pid(sandbox.sandbox_id), f"/sandboxes/{sandbox.sandbox_id}"
    os.kill(agent, signal.SIGSTOP)
    refused = server.api.post(f"{path}/pause", json={"requireHealthyGuest": True}, timeout=60)
    assert refused.status_code == 503 and "has not answered" in refused.text
    assert server.api.get(path).json()["state"] == "running"
    os.kill(agent, signal.SIGCONT)
    assert sandbox.pause(strict=True) is True
    assert sandbox.pause(strict=True) is False


def test_a_kill_succeeds_on_a_full_disk_and_holds_through_a_crash(new_server, tmp_path):
    server = new_server()
    with host.own_disk(server.state_dir / "api", tmp_path / "aside") as resize:
        server.start()
        running, paused = server.create(metadata={"hutch.checkpoints": "2"}), server.create()
        for sandbox in (running, paused):
            sandbox.commands.run("touch changed")
        paused.pause(mode="filesystem")
        # A read stores the entries that wait. A tmpfs that has grown since it was measured refuses the size.
        log(server, paused)
        resize(host.used_bytes(server.state_dir / "api"))
        for sandbox in (running, paused):
            assert sandbox.kill() is True
            assert f"the row of sandbox {sandbox.sandbox_id} will be deleted later" in server.log
            assert not host.traces(server, sandbox.sandbox_id)
        assert "the row of a checkpoint stays" in server.log
        crash(server, "hutch-api")
        assert ids(server) == []
        resize("256m")
        server.end()


def test_a_receipt_that_a_full_disk_cannot_delete_gives_no_dead_sandbox(new_server, tmp_path):
    server = new_server()

    def create():
        return server.api.post("/v2/sandboxes", json={"templateID": "base"}, headers={"Idempotency-Key": "k"})

    def stored_ids():
        # From a copy, since the server keeps its own locked.
        for file in server.state_dir.glob("api/hutch.db*"):
            shutil.copy(file, tmp_path)
        with contextlib.closing(sqlite3.connect(tmp_path / "hutch.db")) as database:
            return [row[0] for row in database.execute("SELECT id FROM sandboxes")]

    with host.own_disk(server.state_dir / "api", tmp_path / "aside") as resize:
        server.start()
        lost = create().json()["sandboxID"]
        # What a crash in the middle of a create leaves: a receipt, and no process.
        agent = host.agent_pid(lost)
        os.kill(host.children(server)["hutch-api"], signal.SIGSTOP)
        os.kill(agent, signal.SIGKILL)
        wait_until_ended([agent])
        resize(host.used_bytes(server.state_dir / "api"))
        crash(server, "hutch-api")
        assert create().status_code == 507

        resize("256m")
        made = create().json()["sandboxID"]
        assert made != lost
        wait_for(lambda: stored_ids() == [made], "the old row to go")
        assert create().json()["sandboxID"] == made
        server.end()
