"""Before is the last thing that one boot runs, and After the first of the next."""

import json
import os
from pathlib import Path

from harness import Case, InLoginShell, Sandbox, call, request, wait_for

IDS = Path("/var/lib/test-sandboxes.json")


class Before(Case):
    def test_sandboxes_are_left_in_every_state(self):
        InLoginShell()
        sandboxes = {name: Sandbox.create(disk_mb=16) for name in ("running", "frozen", "on_disk")}
        # Synced first, so that nothing but the pauses can have saved what follows.
        IDS.write_text(json.dumps({name: sandbox.id for name, sandbox in sandboxes.items()}))
        os.sync()

        for name, sandbox in sandboxes.items():
            sandbox.output(f"echo {name} >note")
            if name != "running":
                sandbox.pause(memory=name == "frozen")
        self.assertEqual([each.state for each in sandboxes.values()], ["running", "paused", "paused"])


class After(Case):
    @classmethod
    def setUpClass(cls):
        cls.sandboxes = {name: Sandbox(each) for name, each in json.loads(IDS.read_text()).items()}
        cls.server = InLoginShell("--ephemeral")
        cls.addClassCleanup(cls.server.stop)

    def test_one_paused_without_memory_resumes_with_its_files_and_quota(self):
        sandbox = self.sandboxes["on_disk"]
        self.assertEqual(sandbox.connect(), 201)
        self.assertEqual(sandbox.output("cat note"), "on_disk")
        self.assertIn("quota exceeded", sandbox.attempt("head -c 100M /dev/zero >hog").stderr)

    def test_one_paused_with_memory_comes_back_only_when_asked_to_do_without(self):
        sandbox = self.sandboxes["frozen"]
        self.assertEqual(sandbox.connect(), 409)
        self.assertEqual(sandbox.connect(memory=False), 201)
        self.assertEqual(sandbox.output("cat note"), "frozen")

    def test_one_that_was_running_is_gone(self):
        sandbox = self.sandboxes["running"]
        self.assertEqual(request("GET", sandbox.path)[0], 404)
        self.assertEqual(len(call("GET", "/v2/sandboxes")), 2)
        layers = f"/proc/{self.server.pid}/root/var/lib/hutch/pool/sandboxes"
        wait_for(lambda: sandbox.id not in os.listdir(layers), "its files to be cleared away")
