"""Snapshots and saved memory, across a power loss: Before ends one boot, and After starts the next."""

import contextlib
import json
import os
import signal
import threading
from pathlib import Path

from harness import STATE, Case, InLoginShell, Sandbox, call, cgroup_of, request, wait_for

IDS = Path("/var/lib/test-saved-memory.json")
VOLUMES = {"/mnt/kept": "kept"}


def pool_of(server):
    return Path(f"/proc/{server.pid}/root{STATE}/pool")


def stop_a_save_half_way(server):
    """Leaves CRIU standing, with the folder of a snapshot that no row names yet on the disk."""
    sandbox = Sandbox.create(memory_mb=64)
    scope = cgroup_of(server.pid) / "cgroup.procs"

    def find_criu():
        with contextlib.suppress(OSError):
            names = {pid: Path(f"/proc/{pid}/comm").read_text() for pid in scope.read_text().split()}
            return [int(pid) for pid, name in names.items() if name == "criu\n"]
        return []

    saving = threading.Thread(target=request, args=("POST", f"{sandbox.path}/snapshots", {}), daemon=True)
    saving.start()
    found = wait_for(lambda: find_criu() or not saving.is_alive(), "CRIU", pause=0.02)
    assert saving.is_alive(), "the save was over before it was seen"
    os.kill(min(found), signal.SIGSTOP)
    os.sync()


class Before(Case):
    def test_snapshots_hibernated_sandboxes_a_volume_and_half_a_save_are_left(self):
        server = InLoginShell("--set", "sandbox.hibernate_after=0s")
        stop_a_save_half_way(server)
        self.assertEqual(len(os.listdir(pool_of(server) / "images")), 1)
        self.assertEqual(call("GET", "/snapshots"), [])

        call("POST", "/volumes", {"name": "kept"})
        sandbox, writer = Sandbox.create(memory_mb=64), Sandbox.create(volumes=VOLUMES)
        sandbox.start_counter()
        self.assertEqual(sandbox.count(), 1)
        ids = {"sandbox": sandbox.id, "writer": writer.id, "snapshot": sandbox.snapshot()}
        self.assertEqual(sandbox.count(), 2)
        sandbox.output("echo later >note")
        ids["earlier_files"] = sandbox.snapshot(memory=False)
        for each in (sandbox, writer):
            each.pause(memory=True)
            wait_for(lambda each=each: each.is_hibernated, "its memory to move to disk")

        # These come after the last sync of the whole pool, so nothing but their own can have saved them.
        last = Sandbox.create(volumes=VOLUMES)
        last.output("echo last >note")
        ids["last_files"] = last.snapshot(memory=False)
        last.output("echo kept | dd of=/mnt/kept/note conv=fsync")
        # Only this file is synced, or hutch would not have to sync its own.
        with IDS.open("w") as file:
            print(json.dumps(ids), file=file, flush=True)
            os.fsync(file.fileno())


class After(Case):
    @classmethod
    def setUpClass(cls):
        cls.ids = json.loads(IDS.read_text())
        cls.server = InLoginShell("--ephemeral")
        cls.addClassCleanup(cls.server.stop)

    def test_a_hibernated_sandbox_resumes_with_its_memory_files_and_limits(self):
        sandbox = Sandbox(self.ids["sandbox"])
        self.assertTrue(sandbox.is_hibernated)
        self.assertEqual(sandbox.connect(), 201)
        self.assertEqual(sandbox.count(), 3)
        self.assertEqual(sandbox.output("cat note"), "later")
        self.assert_memory_is_limited(sandbox)

    def test_another_resumes_with_its_volume_which_keeps_a_file_that_was_synced(self):
        writer = Sandbox(self.ids["writer"])
        self.assertEqual(writer.connect(), 201)
        self.assertEqual(writer.output("cat /mnt/kept/note"), "kept")

    def test_a_snapshot_gives_the_memory_and_files_of_its_time(self):
        copy = Sandbox.create(self.ids["snapshot"])
        self.assertEqual(copy.count(), 2)
        self.assertEqual(copy.output("ls").split(), ["answer", "ask"])

    def test_snapshots_of_files_give_them(self):
        notes = [
            Sandbox.create(self.ids[name]).output("cat note") for name in ("earlier_files", "last_files")
        ]
        self.assertEqual(notes, ["later", "last"])

    def test_the_save_that_was_cut_short_leaves_nothing(self):
        """It runs last, when the hibernated ones have given their memory up."""
        self.assertEqual(len(call("GET", "/snapshots")), 3)
        wait_for(lambda: len(os.listdir(pool_of(self.server) / "images")) == 1, "its folder to go")
