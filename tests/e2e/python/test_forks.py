import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor

import host
import pytest
from e2b import PtySize, Sandbox, SandboxNotFoundException
from harness import MIB, wait_for
from outside.client import succeed
from travel import (
    MESSAGE_QUEUE,
    accepted,
    advance,
    detail,
    fork,
    launch,
    numbers,
    post,
    prime,
    sandbox_ids,
    snapshot,
    snapshot_ids,
)

from guest import after, assert_answers, detach, output, serve, wait_for_file
from wire import Envd, assert_error, routing

pytestmark = pytest.mark.usefixtures("tidy")

TICKER = """
import os, time
while True:
    with open("ticks", "a") as file:
        print(os.urandom(8).hex(), file=file)
    print("tick", flush=True)
    time.sleep(0.05)
"""


def test_copies_start_alike_and_go_their_own_ways(server, sandbox):
    family = [prime(server, sandbox, 10), *sandbox.fork(count=3, timeout=60)]
    for index, member in enumerate(family):
        advance(server, member, index)
    assert [numbers(server, member) for member in family] == [(10, 10), (11, 11), (12, 12), (13, 13)]
    assert snapshot_ids(server) == set()

    sandbox.kill()
    wait_for(lambda: not host.traces(server, sandbox.sandbox_id), "the source to be gone")
    assert numbers(server, family[3].fork()[0]) == (13, 13)


def test_twenty_copies_are_of_one_moment(server, sandbox):
    launch(sandbox, TICKER)
    copies = sandbox.fork(count=20, timeout=60)
    assert len({each.sandbox_id for each in copies}) == 20
    # From the moment of the copy, each draws its own.
    ticks = [set(each.files.read("ticks").split()) for each in (sandbox, *copies)]
    assert len({len(ticks[0] & inherited) for inherited in ticks[1:]}) == 1


def test_each_copy_has_its_own_identity(server, create):
    source = create(network={"allow_public_traffic": False})
    serve(source)
    waiting = launch(
        source, "import os; print(1, flush=True); input(); print(os.environ['E2B_SANDBOX_ID'])", stdin=True
    )
    family = [source, *source.fork(count=2)]

    for name in ("sandbox_id", "_envd_access_token", "traffic_access_token"):
        assert len({getattr(member, name) for member in family}) == 3
    for command in ("head -c 16 /dev/urandom | base64", "python -c 'import random; print(random.random())'"):
        assert len({output(member, command) for member in family}) == 3
    for member in family:
        assert output(member, "echo $E2B_SANDBOX_ID") == member.sandbox_id
        member.commands.send_stdin(waiting, "\n")
        assert Envd(server, member).replay(waiting).stdout.split()[-1].decode() == source.sandbox_id
        for holder in family:
            files = Envd(server, member).download(
                "/etc/passwd", {"X-Access-Token": holder._envd_access_token}
            )
            token = {"e2b-traffic-access-token": holder.traffic_access_token}
            port = server.http.get("/", headers=routing(member, 8000) | token)
            assert (files.status_code, port.status_code) == ((200, 200) if holder is member else (401, 403))


@pytest.mark.parametrize("memory", [True, False])
def test_a_copy_has_its_sources_settings(server, create, label, memory):
    source = create(
        metadata={**label, "hutch.disk_mb": "64"},
        memory_mb=200,
        cpu_count=1,
        envs={"COLOUR": "red"},
        lifecycle={"on_timeout": "pause", "auto_resume": True},
    )
    (copy,) = fork(server, prime(server, source), memory=memory)
    assert numbers(server, copy) == (1, 1 if memory else None)
    assert output(copy, "echo $COLOUR") == "red"
    for field in ("templateID", "metadata", "memoryMB", "cpuCount", "diskSizeMB", "lifecycle"):
        assert detail(server, copy)[field] == detail(server, source)[field]


@pytest.mark.parametrize(("timeout", "seconds"), [(None, 15), (1000, 1000)])
def test_a_copy_has_its_own_deadline(sandbox, timeout, seconds):
    deadline, before = sandbox.get_info().end_at, time.time()
    (copy,) = sandbox.fork(timeout=timeout)
    assert before - 1 <= copy.get_info().end_at.timestamp() - seconds <= time.time()
    assert sandbox.get_info().end_at == deadline


@pytest.mark.parametrize("action", ["fork", "snapshots"])
def test_the_sources_streams_stay_open(server, sandbox, envd, action):
    serve(sandbox)
    sandbox.commands.run("head -c 24M /dev/urandom >data")
    digest = output(sandbox, "sha1sum <data").split()[0]
    command = sandbox.commands.run(f"seq 50000; {after('/tmp/go')}; seq 50001 100000", background=True)
    terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
    plain = envd.headers | {"Accept-Encoding": "identity"}
    with (
        server.http.stream("GET", "/steps", headers=routing(sandbox, 8000)) as steps,
        server.http.stream("GET", "/files?path=data", headers=plain) as download,
    ):
        made = accepted(post(server, sandbox, action))
        sandbox.files.write("/tmp/go", "")
        assert steps.read() == b"first\nsecond\n"
        assert hashlib.sha1(download.read()).hexdigest() == digest
    expected = "".join(f"{number}\n" for number in range(1, 100001))
    assert command.wait().stdout == expected
    sandbox.pty.send_stdin(terminal.pid, b"echo $((6 * 7)); exit\n")
    assert b"42\r\n" in b"".join(piece for _, _, piece in terminal)

    # The copy was cut off in the middle of all these streams.
    if action == "fork":
        copy = Sandbox.connect(made[0]["sandbox"]["sandboxID"])
    else:
        copy = server.create(template=made["snapshotID"])
    copy.files.write("/tmp/go", "")
    outcome = Envd(server, copy).replay(command.pid)
    assert (outcome.stdout[-13:], outcome.exit_code) == (b"99999\n100000\n", 0)
    assert len(copy.files.read("data", format="bytes")) == 24 * MIB


def test_a_source_that_never_rests_can_be_forked(server, sandbox):
    flood = sandbox.commands.run("while [ ! -e /tmp/stop ]; do seq 2000; /bin/true; done", background=True)
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(flood.wait)
        try:
            for _ in range(3):
                (copy,) = fork(server, sandbox)
                copy.files.write("/tmp/stop", "")
                assert Envd(server, copy).replay(flood.pid).exit_code == 0
        finally:
            sandbox.files.write("/tmp/stop", "")
        assert not result.result().stdout.replace("".join(f"{number}\n" for number in range(1, 2001)), "")


@pytest.mark.parametrize(("mode", "remembered"), [("full", 1), ("filesystem", None)])
def test_a_paused_source_stays_paused(server, sandbox, mode, remembered):
    prime(server, sandbox).pause(mode=mode)
    copies = [*fork(server, sandbox), server.create(template=snapshot(server, sandbox))]
    assert sandbox.get_info().state == "paused"
    assert [numbers(server, each) for each in [*copies, sandbox.connect()]] == [(1, remembered)] * 3


def test_an_idempotency_key_forks_once(server, sandbox):
    key = {"Idempotency-Key": sandbox.sandbox_id}
    with ThreadPoolExecutor(3) as threads:
        replies = list(threads.map(lambda _: post(server, sandbox, "fork", key, count=2), range(3)))
    replies.append(post(server, sandbox, "fork", key, count=2))
    made = {frozenset(entry["sandbox"]["sandboxID"] for entry in accepted(reply)) for reply in replies}
    assert made == {frozenset(sandbox_ids(server) - {sandbox.sandbox_id})}
    assert len(sandbox_ids(server)) == 3
    assert_error(post(server, sandbox, "fork", key, count=3), 409)


@pytest.mark.parametrize(
    ("field", "value"),
    [("count", 0), ("count", -1), ("count", 10**6), ("count", "2"), ("timeout", -1), ("memory", "no")],
)
def test_a_wrong_fork_is_refused_by_name(server, sandbox, field, value):
    assert_error(post(server, sandbox, "fork", **{field: value}), 400, field)
    assert sandbox_ids(server) == {sandbox.sandbox_id}


def test_a_killed_sandbox_is_no_source(sandbox):
    sandbox.kill()
    for call in (sandbox.fork, sandbox.create_snapshot):
        with pytest.raises(SandboxNotFoundException):
            call()


def test_copies_beyond_the_servers_limit_fail_one_by_one(start_server):
    server = start_server({"sandbox.max_count": 3})
    entries = accepted(post(server, server.create(), "fork", count=4))
    assert sorted(entry["error"]["code"] if "error" in entry else 201 for entry in entries) == [
        201,
        201,
        429,
        429,
    ]
    assert len(sandbox_ids(server)) == 3


UNSAVABLE = {
    "message queue": MESSAGE_QUEUE,
    "debugger": """
import ctypes, subprocess, time
child = subprocess.Popen(["sleep", "600"])
assert ctypes.CDLL(None).ptrace(0x4206, child.pid, None, None) == 0  # PTRACE_SEIZE
print("ready", flush=True)
time.sleep(600)
""",
}


@pytest.mark.parametrize("obstacle", UNSAVABLE)
def test_what_cannot_be_saved_is_refused_and_the_source_runs_on(server, sandbox, obstacle):
    pid = launch(prime(server, sandbox), UNSAVABLE[obstacle])
    command = sandbox.commands.run(f"{after('/tmp/go')}; echo done", background=True)
    for action in ("fork", "snapshots"):
        assert_error(post(server, sandbox, action), 409, "memory")
    assert (sandbox_ids(server), snapshot_ids(server)) == ({sandbox.sandbox_id}, set())
    wait_for(lambda: host.pool_entries(server) == [f"sandboxes/{sandbox.sandbox_id}"], "the attempts to go")
    assert numbers(server, sandbox) == (1, 1)
    sandbox.files.write("/tmp/go", "")
    assert command.wait().stdout == "done\n"

    assert numbers(server, fork(server, sandbox, memory=False)[0]) == (1, None)
    sandbox.commands.kill(pid)
    wait_for(lambda: len(sandbox.commands.list()) == 1, "the obstacle to end")
    assert numbers(server, fork(server, sandbox)[0]) == (1, 1)


WATCHER = """
import ctypes, os
libc = ctypes.CDLL(None)
watcher = libc.inotify_init()
assert [libc.inotify_add_watch(watcher, path, 2) for path in (b"/etc/issue", b"number")] == [1, 2]
print("ready", flush=True)
seen = os.read(watcher, 16)[0]
open("/tmp/seen", "w").write(str(seen))
"""


def test_a_watch_on_a_single_file_carries_on(server, sandbox):
    launch(prime(server, sandbox), WATCHER)
    (copy,) = fork(server, sandbox)
    copy.commands.run("echo more >>number")
    wait_for(lambda: output(copy, "cat /tmp/seen; true") == "2", "the event")


def test_a_sandbox_that_is_busy_starting_programs_can_be_forked(server, sandbox):
    for _ in range(3):
        sandbox.commands.run("exec dash -c 'while :; do /bin/true; done'", background=True)
    for _ in range(6):
        (copy,) = fork(server, sandbox)
        assert len(copy.commands.list()) == 3
        copy.kill()


def test_the_cli_forks(server, sandbox):
    prime(server, sandbox)
    ids = succeed(server, "fork", sandbox.sandbox_id, "--count", 2, "--timeout", "2h").splitlines()
    assert all(Sandbox.get_info(each).end_at.timestamp() > time.time() + 7000 for each in ids)
    assert [numbers(server, Sandbox.connect(each)) for each in ids] == [(1, 1)] * 2
    (entry,) = json.loads(succeed(server, "fork", sandbox.sandbox_id, "--files-only", "--json"))
    assert numbers(server, Sandbox.connect(entry["id"])) == (1, None)


AWKWARD = {
    "a stopped process": "sleep 600 & kill -STOP $!",
    "a template's program, replaced while it runs": (
        "sleep 600 & sleep 0.1; sudo cp /bin/sleep /bin/sleep.new; sudo mv /bin/sleep.new /bin/sleep"
    ),
    "a template's file, replaced while it is open": "exec 5</etc/issue; sudo sed -i s/a/b/ /etc/issue",
    "a file that is open under a name that is gone": "echo a >a; exec 5<a; ln a b; rm a",
    "sudo on a terminal": "script -qec 'sudo sh -c \"touch /tmp/in; sleep 600\"' /dev/null & "
    + after("/tmp/in"),
}


@pytest.mark.parametrize("script", AWKWARD.values(), ids=AWKWARD)
def test_awkward_states_can_be_forked(server, sandbox, script):
    detach(prime(server, sandbox), f"{script}; touch /tmp/ready; wait; exec sleep 600")
    wait_for_file(sandbox, "/tmp/ready")
    (copy,) = fork(server, sandbox)
    assert numbers(server, copy) == numbers(server, fork(server, copy)[0]) == (1, 1)


@pytest.mark.parametrize("call", ["sleep(600)", "usleep(600000000)", "poll(None, 0, -1)"])
def test_a_sleeper_sleeps_on_in_the_source_and_the_copy(server, sandbox, call):
    pid = launch(sandbox, f"import ctypes; libc = ctypes.CDLL(None); print('ready', flush=True); libc.{call}")
    sandbox.pause()
    sandbox.connect()
    copies = [fork(server, sandbox)[0] for _ in range(2)]
    for each in (sandbox, *copies):
        assert_answers(each)
        assert [process.pid for process in each.commands.list()] == [pid]
