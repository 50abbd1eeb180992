"""Rollbacks, checkpoints and undo."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import host
import httpx
import pytest
from e2b import SandboxException
from harness import TIER, wait_for
from outside.client import cli, succeed
from travel import (
    HIBERNATING,
    accepted,
    advance,
    detail,
    fork,
    hibernate,
    host_pids,
    numbers,
    post,
    prime,
    roll_back,
    snapshot,
    snapshot_ids,
)

from guest import assert_answers, count_processes, detach, output
from wire import assert_error

pytestmark = pytest.mark.usefixtures("tidy")


@pytest.mark.parametrize(
    ("saved_with", "asked_for", "remembered"),
    [({}, {}, 1), ({}, {"memory": False}, None), ({"memory": False}, {}, None)],
    ids=["memory", "files of a full snapshot", "files"],
)
def test_a_rollback_is_in_place(server, create, label, saved_with, asked_for, remembered):
    sandbox = prime(server, create(metadata=label, envs={"COLOUR": "red"}, memory_mb=200, timeout=1000))
    saved = snapshot(server, sandbox, **saved_with)
    before, link = detail(server, sandbox), sandbox.download_url("number")

    for _ in range(2):
        sandbox.commands.run("echo 7 >number; touch later; sudo rm /etc/debian_version")
        detach(sandbox, "exec sleep 600")
        old_pids = host_pids(sandbox)
        roll_back(server, sandbox, saved, **asked_for)

        assert numbers(server, sandbox) == (1, remembered)
        assert (sandbox.files.exists("later"), sandbox.files.exists("/etc/debian_version")) == (False, True)
        assert count_processes(sandbox, "sleep 600") == 0
        assert output(sandbox, "echo $COLOUR $E2B_SANDBOX_ID") == f"red {sandbox.sandbox_id}"
        assert (detail(server, sandbox), httpx.get(link).text) == (before, "1")
        host.wait_until_ended(old_pids)
    wait_for(lambda: len(host.layers(server)) == 1, "the old layers to go")


def test_a_rollback_can_go_forward_again(server, sandbox):
    first = snapshot(server, prime(server, sandbox))
    advance(server, sandbox, 1)
    snapshot(server, sandbox, name="second")
    for target, number in [(first, 1), ("second", 2), (first, 1)]:
        roll_back(server, sandbox, target)
        assert numbers(server, sandbox) == (number, number)


@pytest.mark.one_host("snapshots and volumes stay on their nodes")
def test_another_sandboxs_snapshot_brings_its_state_but_not_its_settings(server, create):
    saved = snapshot(server, prime(server, create(envs={"COLOUR": "red"}, memory_mb=200)))
    sandbox = create(envs={"COLOUR": "blue"}, memory_mb=300)
    roll_back(server, sandbox, saved)
    assert numbers(server, sandbox) == (1, 1)
    assert output(sandbox, "echo $COLOUR $E2B_SANDBOX_ID") == f"blue {sandbox.sandbox_id}"
    assert sandbox.get_info().memory_mb == 300


def test_a_rollback_ends_open_streams(server, sandbox):
    command = sandbox.commands.run("exec sleep 600", background=True)
    roll_back(server, sandbox, snapshot(server, sandbox))
    with pytest.raises(SandboxException):
        command.wait()
    assert [process.pid for process in sandbox.commands.list()] == [command.pid]


@pytest.mark.parametrize("mode", ["full", "filesystem"])
def test_a_rollback_resumes_a_paused_sandbox_for_five_minutes(server, create, mode):
    sandbox = prime(server, create(timeout=3000))
    saved = snapshot(server, sandbox)
    advance(server, sandbox, 1)
    sandbox.pause(mode=mode)
    before = time.time()
    roll_back(server, sandbox, saved)
    assert before - 1 <= sandbox.get_info().end_at.timestamp() - 300 <= time.time()
    assert numbers(server, sandbox) == (1, 1)


def test_a_rollback_that_is_refused_changes_nothing(server, sandbox):
    command = prime(server, sandbox).commands.run("read line; echo $line", background=True, stdin=True)
    assert_error(post(server, sandbox, "rollback", snapshot="no-such-snapshot"), 404, "no-such-snapshot")
    for body in ({}, {"snapshot": 7}):
        assert_error(post(server, sandbox, "rollback", **body), 400, "snapshot")
    sandbox.commands.send_stdin(command.pid, "still here\n")
    assert command.wait().stdout == "still here\n"
    assert numbers(server, sandbox) == (1, 1)


def test_the_cli_rolls_back(server, sandbox):
    saved = succeed(server, "snapshot", prime(server, sandbox).sandbox_id).strip()
    advance(server, sandbox, 1)
    succeed(server, "rollback", sandbox.sandbox_id, saved)
    assert numbers(server, sandbox) == (1, 1)
    assert json.loads(succeed(server, "rollback", sandbox.sandbox_id, saved, "--files-only", "--json"))
    assert numbers(server, sandbox) == (1, None)
    result = cli(server, "rollback", sandbox.sandbox_id, "no-such-snapshot")
    assert (result.returncode, "no-such-snapshot" in result.stderr) == (1, True)


# --- Checkpoints


def checkpointed(server, depth):
    return server.create(metadata={"hutch.checkpoints": str(depth)})


def undo_all(server, sandbox):
    """The note after each undo, or None where there was none."""
    seen = []
    while (reply := post(server, sandbox, "undo")).status_code != 409:
        accepted(reply)
        seen.append(sandbox.files.read("note").strip() if sandbox.files.exists("note") else None)
        assert len(seen) < 20, seen
    return seen


def test_undo_steps_back_over_each_change_but_not_over_commands_that_only_look(server):
    sandbox = checkpointed(server, 10)
    for command in ("echo 1 >note", "cat note", "ls -R /etc/apt", "echo 2 >note", "echo 3 >note", "cat note"):
        sandbox.commands.run(command)
    assert snapshot_ids(server) == set()
    steps = undo_all(server, sandbox)
    # A microVM's kernel may write to the disk by itself, which adds a step that changes nothing.
    if TIER == "microvm":
        steps = [note for note, _ in itertools.groupby(["3", *steps])][1:]
    assert steps == ["2", "1", None]
    assert_answers(sandbox)


@pytest.mark.parametrize(
    "change",
    [
        "rm note",
        "chmod 600 note",
        "mv note other",
        "echo 2 1<>note",
        "mkdir folder",
        "sudo rm /etc/issue",
        "python -c \"import mmap; f = open('note', 'r+b'); mmap.mmap(f.fileno(), 0)[0] = 50\"",
    ],
)
def test_every_kind_of_change_can_be_undone(server, change):
    sandbox = checkpointed(server, 10)
    look = "cat note; stat -c %n%a * /etc/issue; true"
    sandbox.files.write("note", "1\n")
    before = output(sandbox, look)
    sandbox.commands.run(change)
    assert output(sandbox, look) != before
    accepted(post(server, sandbox, "undo"))
    assert output(sandbox, look) == before


def test_only_the_last_checkpoints_are_kept(server):
    sandbox = checkpointed(server, 2)
    for number in range(1, 7):
        sandbox.commands.run(f"echo {number} >note")
    wait_for(lambda: len(host.pool_entries(server)) == 3, "the older checkpoints to go")
    assert undo_all(server, sandbox) == ["5", "4"]
    sandbox.kill()
    wait_for(lambda: not host.pool_entries(server), "the checkpoints to go with their sandbox")


def test_work_after_an_undo_starts_a_new_line(server):
    sandbox = checkpointed(server, 10)
    for number in (1, 2, 3):
        sandbox.commands.run(f"echo {number} >note")
    accepted(post(server, sandbox, "undo"))
    for command in ("cat note", "echo 4 >note", "echo 5 >note"):
        sandbox.commands.run(command)
    assert undo_all(server, sandbox) == ["4", "2", "1", None]


def test_commands_at_the_same_time_all_run(server):
    sandbox = checkpointed(server, 3)
    with ThreadPoolExecutor(6) as threads:
        results = list(threads.map(lambda n: output(sandbox, f"echo {n} | tee file{n}"), range(18)))
    assert results == [str(number) for number in range(18)]
    accepted(post(server, sandbox, "undo"))
    assert int(output(sandbox, "cat file* | wc -l")) < 18


def test_undo_ends_processes_and_needs_a_checkpoint(server, sandbox):
    sandbox.commands.run("echo 1 >note")
    assert_error(post(server, sandbox, "undo"), 409, "checkpoint")
    result = cli(server, "undo", sandbox.sandbox_id)
    assert (result.returncode, "checkpoint" in result.stderr) == (1, True)

    other = checkpointed(server, 1)
    detach(other, "echo 1 >note; exec sleep 600")
    wait_for(lambda: other.files.exists("note"), "the change")
    succeed(server, "undo", other.sandbox_id)
    assert (other.files.exists("note"), other.commands.list()) == (False, [])


@pytest.mark.parametrize("pause", [hibernate, lambda _, sandbox: sandbox.pause(mode="filesystem")])
def test_a_start_from_disk_is_no_step_to_undo(start_server, pause):
    server = start_server(HIBERNATING)
    sandbox = checkpointed(server, 10)
    for command in ("echo 1 >note", "cat note", "cat note", "echo 2 >note", "cat note", "cat note"):
        sandbox.connect().commands.run(command)
        pause(server, sandbox)
    assert undo_all(server, sandbox) == ["1", None]


def test_checkpoints_outlive_a_pause_and_a_crash_and_a_fork_has_its_own(start_server):
    server = start_server()
    sandbox = checkpointed(server, 10)
    for number in (1, 2):
        sandbox.commands.run(f"echo {number} >note")
    (copy,) = fork(server, sandbox)
    sandbox.pause(mode="filesystem")
    host.crash(server, "supervisor")
    sandbox.connect().commands.run("echo 3 >note")
    copy.commands.run("echo 4 >note")
    assert undo_all(server, copy) == ["2"]
    assert undo_all(server, sandbox) == ["2", "1", None]
