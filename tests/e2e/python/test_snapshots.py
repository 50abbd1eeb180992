import contextlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import host
import pytest
from e2b import AsyncSandbox, CommandExitException, Sandbox
from harness import MIB, wait_for
from outside.client import cli, succeed
from travel import (
    accepted,
    advance,
    detail,
    fork,
    launch,
    log,
    numbers,
    post,
    prime,
    roll_back,
    sandbox_ids,
    snapshot,
    snapshot_ids,
)

from guest import attempt, output
from wire import assert_error

pytestmark = pytest.mark.usefixtures("tidy")


def create_from(server, template):
    return server.api.post("/v2/sandboxes", json={"templateID": template})


@pytest.mark.parametrize(("mode", "remembered"), [(None, 1), ("filesystem", None)])
def test_a_snapshot_holds_its_moment_and_outlives_its_sandbox(server, sandbox, mode, remembered):
    before = time.time()
    saved = prime(server, sandbox).create_snapshot(mode=mode).snapshot_id
    (entry,) = accepted(server.api.get("/snapshots"))
    assert saved.endswith(":default")
    assert (entry["snapshotID"], entry["sandboxID"]) == (saved, sandbox.sandbox_id)
    assert entry["memory"] is bool(remembered)
    assert before - 1 <= datetime.fromisoformat(entry["createdAt"]).timestamp() <= time.time()

    advance(server, sandbox, 1)
    assert numbers(server, sandbox) == (2, 2)
    sandbox.kill()
    for _ in range(2):
        child = Sandbox.create(saved)
        assert numbers(server, child) == (1, remembered)
        child.files.write("number", "99")


def test_files_keep_all_their_properties(server, sandbox):
    sandbox.commands.run(
        "cd /srv; echo x >a; chown 1234:4321 a; chmod 4750 a; ln a b; ln -s a c; mkfifo d;"
        "touch -d 2001-02-03 a; truncate -s 1G sparse; rm -r /etc/apt /etc/issue; mkdir /etc/apt;"
        "touch /etc/apt/only; mv /etc/skel .",
        user="root",
    )
    listing = "find /srv /etc/apt /etc/issue* /etc/skel -printf '%p %M %U %G %n %s %T@ %l\\n' | sort"
    expected = attempt(sandbox, listing, user="root").stdout
    assert "/srv/skel/.bashrc" in expected
    for memory in (True, False):
        child = Sandbox.create(snapshot(server, sandbox, memory=memory))
        assert attempt(child, listing, user="root").stdout == expected


def test_a_snapshot_can_be_deleted_while_its_children_live(server, sandbox):
    saved = snapshot(server, prime(server, sandbox))
    running, paused = Sandbox.create(saved), Sandbox.create(saved)
    paused.pause(mode="filesystem")
    sandbox.kill()
    assert Sandbox.delete_snapshot(saved) is True
    assert Sandbox.delete_snapshot(saved) is False
    assert_error(create_from(server, saved), 404)
    layers = sorted(f"sandboxes/{each.sandbox_id}" for each in (running, paused))
    wait_for(lambda: host.pool_entries(server) == layers, "the snapshot to leave the pool")

    assert numbers(server, running) == numbers(server, fork(server, running)[0]) == (1, 1)
    assert numbers(server, paused.connect()) == (1, None)


def test_a_delete_amid_creates_gives_each_a_true_answer(server, sandbox):
    saved = snapshot(server, prime(server, sandbox))
    with ThreadPoolExecutor(4) as threads:
        creates = [threads.submit(create_from, server, saved) for _ in range(8)]
        assert creates[0].result().status_code == 201
        assert Sandbox.delete_snapshot(saved) is True
    for reply in (each.result() for each in creates):
        if reply.status_code != 404:
            assert numbers(server, Sandbox.connect(accepted(reply)["sandboxID"])) == (1, 1)


def test_a_name_leads_to_the_newest_snapshot_that_has_it(server, sandbox):
    first = prime(server, sandbox).create_snapshot("nightly")
    assert (first.snapshot_id, first.names) == ("default/nightly:default", ["default/nightly:default"])
    older = Sandbox.create("nightly")
    entries = len(host.pool_entries(server))
    advance(server, sandbox, 1)
    sandbox.create_snapshot("nightly")
    assert len(accepted(server.api.get("/snapshots"))) == 1
    wait_for(lambda: len(host.pool_entries(server)) <= entries, "the replaced snapshot to go")

    assert numbers(server, older) == (1, 1)
    for spelling in ("nightly", "nightly:default", first.snapshot_id):
        assert numbers(server, Sandbox.create(spelling)) == (2, 2)
    assert Sandbox.delete_snapshot("nightly") is True
    assert snapshot_ids(server) == set()


@pytest.mark.parametrize("name", ["../up", "a b", "a\0b", "n" * 5000, 7], ids=lambda name: repr(name)[:10])
def test_a_wrong_name_is_refused(server, sandbox, name):
    assert post(server, sandbox, "snapshots", name=name).status_code == 400
    assert snapshot_ids(server) == set()


def test_a_snapshot_cannot_take_the_place_of_base(server, sandbox):
    sandbox.files.write("note", "")
    assert post(server, sandbox, "snapshots", name="base", memory=False).status_code in (400, 409)
    assert server.api.delete("/templates/base").is_error
    assert not Sandbox.create().files.exists("note")


def test_lists_are_filtered_and_paged(server, create):
    first, second = create(), create()
    made = [snapshot(server, first, memory=False) for _ in range(4)]
    named = snapshot(server, second, memory=False, name="named")

    def pages(paginator):
        found = []
        while paginator.has_next:
            found.append([each.snapshot_id for each in paginator.next_items()])
        return found

    assert pages(first.list_snapshots(limit=3)) == [made[:0:-1], made[:1]]
    assert pages(Sandbox.list_snapshots()) == [[named, *made[::-1]]]
    assert pages(Sandbox.list_snapshots(name="named")) == pages(second.list_snapshots()) == [[named]]
    assert pages(first.list_snapshots(name="named")) == [[]]
    assert_error(server.api.get("/snapshots?limit=lots"), 400, "limit")


@pytest.mark.parametrize("memory", [True, False])
def test_a_child_has_its_sources_limits_and_variables_unless_given(server, create, label, memory):
    source = create(
        memory_mb=200,
        cpu_count=1,
        envs={"COLOUR": "red"},
        metadata={**label, "hutch.disk_mb": "64"},
        lifecycle={"on_timeout": "pause"},
    )
    saved = snapshot(server, source, memory=memory)

    def settings(child):
        seen = detail(server, child)
        assert ("test" in seen.get("metadata", {}), seen["lifecycle"]["onTimeout"]) == (False, "kill")
        assert child._envd_access_token != source._envd_access_token
        assert output(child, "echo $E2B_SANDBOX_ID") == child.sandbox_id
        return seen["memoryMB"], seen["cpuCount"], seen["diskSizeMB"], output(child, "echo $COLOUR")

    assert settings(Sandbox.create(saved)) == (200, 1, 64, "red")
    given = {
        "memory_mb": 300,
        "cpu_count": 2,
        "envs": {"COLOUR": "blue"},
        "metadata": {"hutch.disk_mb": "32"},
    }
    assert settings(Sandbox.create(saved, **given)) == (300, 2, 32, "blue")


@pytest.mark.parametrize("held_mb", [40, 96], ids=["once restored", "while restoring"])
def test_memory_that_does_not_fit_the_given_limit_is_not_dropped(server, sandbox, held_mb):
    launch(sandbox, f"import time; held = b'x' * ({held_mb} << 20); print(1, flush=True); time.sleep(600)")
    reply = server.api.post("/v2/sandboxes", json={"templateID": snapshot(server, sandbox), "memoryMB": 32})
    assert_error(reply, 409, "memory")
    assert sandbox_ids(server) == {sandbox.sandbox_id}


def test_a_block_counts_against_the_sandbox_that_wrote_it(server, create):
    def fits(sandbox, name):
        written = attempt(sandbox, f"head -c 48M /dev/urandom >{name} || ! rm {name}")
        return written.exit_code == 0

    source = create(metadata={"hutch.disk_mb": "64"})
    assert fits(source, "first")
    saved = snapshot(server, source, memory=False)
    source.files.remove("first")
    assert not fits(source, "second")

    child = Sandbox.create(saved)
    assert (fits(child, "second"), fits(child, "third")) == (True, False)
    roll_back(server, source, saved)
    assert (fits(source, "second"), fits(source, "third")) == (True, False)
    assert source.files.get_info("first").size == 48 * MIB


def test_saved_memory_counts_against_no_sandbox(server, create):
    source = create(metadata={"hutch.disk_mb": "32"})
    launch(source, "import time; held = b'x' * (80 << 20); print(1, flush=True); time.sleep(600)")
    snapshot(server, source)
    assert attempt(source, "head -c 32M /dev/urandom >promised").exit_code == 0


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/snapshots"),
        ("DELETE", "/templates/any"),
        ("POST", "/sandboxes/ID/snapshots"),
        ("POST", "/sandboxes/ID/fork"),
        ("PUT", "/sandboxes/ID/paused-retention"),
        ("POST", "/hutch/v1/sandboxes/ID/rollback"),
        ("POST", "/hutch/v1/sandboxes/ID/undo"),
        ("GET", "/hutch/v1/sandboxes/ID/diff"),
        ("GET", "/volumes"),
        ("POST", "/volumes"),
    ],
)
def test_every_route_needs_the_key(server, sandbox, envd, method, path):
    token = {"X-Access-Token": envd.headers["X-Access-Token"]}
    assert_error(server.http.request(method, path.replace("ID", sandbox.sandbox_id), headers=token), 401)


async def test_the_async_sdk(server, sandbox):
    source = await AsyncSandbox.connect(prime(server, sandbox).sandbox_id)
    saved = await source.create_snapshot()
    copies = [*await source.fork(), await AsyncSandbox.create(saved.snapshot_id)]
    assert [numbers(server, Sandbox.connect(each.sandbox_id)) for each in copies] == [(1, 1)] * 2
    assert await AsyncSandbox.delete_snapshot(saved.snapshot_id) is True


def test_the_cli_makes_lists_runs_and_removes_snapshots(server, sandbox):
    (plain,) = succeed(server, "snapshot", prime(server, sandbox).sandbox_id).splitlines()
    named = json.loads(
        succeed(server, "snapshot", sandbox.sandbox_id, "--name=files", "--files-only", "--json")
    )
    assert [entry["id"] for entry in json.loads(succeed(server, "snapshot", "ls", "--json"))] == [
        named["id"],
        plain,
    ]
    assert plain in succeed(server, "snapshot", "ls")

    look = ["sh", "-c", "echo $(cat number) $(pgrep --count python)"]
    assert succeed(server, "run", "--template", plain, *look, input="") == "1 1\n"
    assert succeed(server, "run", "--template", "files", *look, input="") == "1 0\n"

    succeed(server, "snapshot", "rm", named["id"])
    assert snapshot_ids(server) == {plain}
    again = cli(server, "snapshot", "rm", "files")
    assert again.returncode == 1
    assert "files" in again.stderr


@pytest.mark.parametrize(
    "call",
    [
        "snapshot",
        "snapshot rm",
        "rollback ID",
        "fork",
        "fork ID --count none",
        "pause",
        "resume ID --timeout soon",
        "undo",
        "diff",
        "diff ID one two",
        "volume",
        "volume create",
        "volume create a --size lots",
        "run --volume bare",
    ],
)
def test_a_wrong_call_of_the_cli_says_so(server, call):
    result = cli(server, *call.split())
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr


@pytest.mark.parametrize("command", ["snapshot", "fork", "pause", "resume", "undo", "diff"])
def test_the_cli_names_an_unknown_sandbox(server, command):
    result = cli(server, command, "z" * 20)
    assert (result.returncode, result.stdout) == (1, "")
    assert "z" * 20 in result.stderr


# --- Settings


def test_snapshots_beyond_the_limit_are_refused(start_server):
    server = start_server({"snapshot.max_count": 2})
    sandbox = server.create()
    snapshot(server, sandbox, name="named", memory=False)
    with ThreadPoolExecutor(3) as threads:
        replies = list(threads.map(lambda _: post(server, sandbox, "snapshots"), range(3)))
    made, *refused = sorted(replies, key=lambda reply: reply.status_code)
    for reply in refused:
        assert_error(reply, 429, "snapshot.max_count")

    # Neither of these adds one.
    snapshot(server, sandbox, name="named", memory=False)
    fork(server, sandbox)
    Sandbox.delete_snapshot(accepted(made)["snapshotID"], **server.options)
    assert post(server, sandbox, "snapshots", memory=False).status_code == 201


def test_old_snapshots_are_swept(start_server):
    server = start_server({"snapshot.retention": "2s"})
    sandbox = prime(server, server.create())
    before = time.time()
    snapshot(server, sandbox)
    wait_for(lambda: not snapshot_ids(server), "the sweep")
    assert time.time() >= before + 2
    wait_for(lambda: host.pool_entries(server) == [f"sandboxes/{sandbox.sandbox_id}"], "its files to go")
    assert numbers(server, sandbox) == (1, 1)


def test_a_full_pool_refuses_a_snapshot_and_the_sandbox_runs_on(new_server):
    server = new_server({"storage.max_size": "1G", "sandbox.hibernate_after": "0s"}).start()
    sandbox, hog = prime(server, server.create()), server.create()
    launch(
        sandbox, "import os, time; held = os.urandom(1 << 20) * 300; print(1, flush=True); time.sleep(600)"
    )
    with contextlib.suppress(CommandExitException):
        hog.commands.run("for size in 256 256 128 64 64; do fallocate -l ${size}M $(mktemp); done")

    for action in ("snapshots", "fork"):
        assert_error(post(server, sandbox, action), 507)
        assert numbers(server, sandbox) == (1, 1)
    assert snapshot_ids(server) == set()
    sandbox.pause()
    wait_for(lambda: "space" in log(server, sandbox) or "full" in log(server, sandbox), "the log to say why")
    assert detail(server, sandbox)["hibernated"] is False
    assert numbers(server, sandbox.connect()) == (1, 1)

    hog.kill()
    wait_for(lambda: host.pool_entries(server) == [f"sandboxes/{sandbox.sandbox_id}"], "the attempts to go")
    wait_for(lambda: post(server, sandbox, "snapshots").status_code == 201, "room for a snapshot", timeout=65)
