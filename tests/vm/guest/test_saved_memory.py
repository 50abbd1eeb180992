"""What is saved with memory, across a power loss: Before ends one boot, and After starts the next."""

import json
import os
from pathlib import Path

from harness import Case, InLoginShell, Sandbox, call, wait_for

IDS = Path("/var/lib/test-saved-memory.json")
VOLUMES = {"/mnt/kept": "kept"}


class Before(Case):
    def test_a_snapshot_a_hibernated_sandbox_and_a_volume_are_left(self):
        InLoginShell("--set", "sandbox.hibernate_after=0s")
        call("POST", "/volumes", {"name": "kept"})
        sandbox, writer = Sandbox.create(memory_mb=64), Sandbox.create(volumes=VOLUMES)
        sandbox.start_counter()
        self.assertEqual(sandbox.count(), 1)
        snapshot = sandbox.snapshot()
        self.assertEqual(sandbox.count(), 2)
        sandbox.output("echo later >note")
        sandbox.pause(memory=True)
        wait_for(lambda: sandbox.is_hibernated, "its memory to move to disk")

        # Last, so that nothing but its own fsync can have saved it.
        writer.output("echo kept | dd of=/mnt/kept/note conv=fsync")
        # Only this file is synced, or hutch would not have to sync its own.
        with IDS.open("w") as file:
            print(json.dumps({"sandbox": sandbox.id, "snapshot": snapshot}), file=file, flush=True)
            os.fsync(file.fileno())


class After(Case):
    @classmethod
    def setUpClass(cls):
        cls.ids = json.loads(IDS.read_text())
        cls.addClassCleanup(InLoginShell("--ephemeral").stop)

    def test_a_hibernated_sandbox_resumes_with_its_memory_files_and_limits(self):
        sandbox = Sandbox(self.ids["sandbox"])
        self.assertTrue(sandbox.is_hibernated)
        self.assertEqual(sandbox.connect(), 201)
        self.assertEqual(sandbox.count(), 3)
        self.assertEqual(sandbox.output("cat note"), "later")
        self.assert_memory_is_limited(sandbox)

    def test_a_snapshot_gives_the_memory_and_files_of_its_time(self):
        copy = Sandbox.create(self.ids["snapshot"])
        self.assertEqual(copy.count(), 2)
        self.assertEqual(copy.output("ls").split(), ["answer", "ask"])

    def test_a_volume_keeps_a_file_that_was_synced(self):
        self.assertEqual(Sandbox.create(volumes=VOLUMES).output("cat /mnt/kept/note"), "kept")
