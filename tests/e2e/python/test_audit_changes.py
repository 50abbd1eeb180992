"""The paths that changed, which the audit trail gets at each snapshot and at a sandbox's end."""

import os
import signal
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import host
import pytest
from harness import wait_for
from shares import put, sharing
from teams import events
from trail import changes_of
from travel import accepted, clear, snapshot


def test_a_snapshot_and_an_end_name_what_differs_from_the_template(server, create, tidy):
    box, idle = create(), create()
    odd = "/tmp/\x1b[2J\né"
    box.files.write(odd, "")
    box.commands.run("echo >>/etc/hosts.allow; echo >>/etc/issue; rm /etc/debian_version", user="root")
    saved = snapshot(server, box, memory=False)
    # It is read although it is deleted at once.
    accepted(server.api.delete(f"/templates/{saved}"))
    box.commands.run("rm /etc/hosts.allow; mkdir /late; echo >/late/file", user="root")
    box.kill(), idle.kill()

    first, last = changes_of(server, box, "snapshot"), changes_of(server, box)
    assert (first["snapshot"], first["added"]) == (saved, ["/etc/hosts.allow", odd])
    assert last["added"] == ["/late", "/late/file", odd] and "error" not in last
    for data in (first, last):
        assert (data["modified"], data["deleted"]) == (["/etc/issue"], ["/etc/debian_version"])
    assert changes_of(server, idle)["counts"] == {"added": 0, "modified": 0, "deleted": 0}


def test_a_long_list_is_cut_and_counted_by_folder(server, create):
    box = create()
    box.commands.run("mkdir -p a/b; cd a/b; seq 1500 | xargs touch; touch /var/tmp/hidden")
    box.pause(mode="filesystem")
    box.kill()
    data = changes_of(server, box)
    assert (len(data["added"]), data["counts"]["added"]) == (1000, 1503)
    assert data["left_out"] == {"/home/user/a": 502, "/var/tmp": 1}


@pytest.mark.one_host("it mounts a folder")
def test_what_was_done_to_a_shared_folder_counts_too(server, create):
    with tempfile.TemporaryDirectory(prefix="hutch-share-") as place:
        Path(place).chmod(0o755)
        folder = put(Path(place) / "project")
        put(folder / "old", "old")
        # The template has that folder, so nothing of the sandbox's own changes.
        box = create(metadata=sharing(server, folder, at="/mnt"))
        box.commands.run("mv old new", cwd="/mnt")
        box.kill()
        data = changes_of(server, box)
    assert (data["added"], data["modified"], data["deleted"]) == (["/mnt/new"], [], ["/mnt/old"])


def subvolumes_made(server):
    """Each sandbox and each aide has one, and btrfs numbers them in turn."""
    with server.create() as probe:
        layer = host.pool(server) / "sandboxes" / probe.sandbox_id
        return int(subprocess.check_output(["btrfs", "inspect-internal", "rootid", layer]))


def test_aides_are_shared_and_a_sandbox_that_wrote_nothing_needs_none(start_server):
    server = start_server()

    def aides_for(boxes):
        before = subvolumes_made(server)
        with ThreadPoolExecutor(len(boxes)) as pool:
            list(pool.map(lambda box: server.api.delete(f"/sandboxes/{box.sandbox_id}"), boxes))
        wait_for(lambda: not host.pool_entries(server), "all to be read")
        return subvolumes_made(server) - before - 1

    idle = [server.create() for _ in range(6)]
    for box in idle:
        box.commands.run("ls /")
    assert aides_for(idle) == 0

    writers = [server.create() for _ in range(18)]
    for box in writers:
        box.files.write(f"/tmp/{box.sandbox_id}", "")
    assert 0 < aides_for(writers) < len(writers) / 2
    found = {event["sandbox"]: event["data"] for event in events(server, "--type", "sandbox.changes")}
    assert all(found[box.sandbox_id]["added"] == [f"/tmp/{box.sandbox_id}"] for box in writers)


def test_a_crash_before_the_reading_is_told_and_leaves_nothing(start_server):
    server = start_server()
    box = server.create()
    box.files.write("file", "")
    api = host.children(server)["hutch-api"]
    box.kill()
    os.kill(api, signal.SIGKILL)
    host.wait_until_ended([api])
    server.wait_until_ready()
    data = changes_of(server, box)
    # On a busy host the reading may win the race.
    assert data.get("error") == "the server stopped first" or data["added"] == ["/home/user/file"]
    clear(server)
