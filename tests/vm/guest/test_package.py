"""The package under systemd. Installed ends one boot, and AfterBoot starts the next. Each runs in order."""

import os
import signal
from pathlib import Path

from harness import (
    CGROUPS,
    STATE,
    AsService,
    Case,
    InLoginShell,
    Sandbox,
    attempt,
    call,
    cgroup_of,
    hutch_scopes,
    leftovers,
    output,
    wait_for,
)

SLICE = CGROUPS / "hutch.slice"
CONFIG = Path("/etc/hutch/hutch.ini")


class Packaged(AsService):
    def __init__(self):
        self.unit = "hutch.service"
        self.wait_until_ready()

    def log(self):
        return output("journalctl", "--unit=hutch")


def install(version):
    # This machine has what the package depends on, but not from dpkg.
    output("dpkg", "--force-depends", "--install", f"/opt/packages/hutch_{version}_amd64.deb")
    return Packaged()


class Installed(Case):
    def test_1_an_install_starts_the_service(self):
        Path("/usr/local/bin/hutch").unlink()
        server = install(1)
        self.assertEqual(cgroup_of(server.pid), SLICE / "hutch.service")
        self.assertEqual(hutch_scopes(), [])
        self.assertEqual(output("hutch", "run", "--", "echo", "hello"), "hello")
        wait_for(lambda: "ready at" in server.log(), "its log in the journal")

    def test_2_an_upgrade_keeps_sandboxes_their_limits_and_the_settings(self):
        old = Packaged()
        CONFIG.write_text(CONFIG.read_text().replace("#memory = 2G", "memory = 64M"))
        running, frozen = Sandbox.create(memory_mb=64, cpus=0.5), Sandbox.create()
        for sandbox in (running, frozen):
            sandbox.start_counter()
            self.assertEqual(sandbox.count(), 1)
        frozen.pause(memory=True)
        processes = (running.cgroup / "cgroup.procs").read_text()

        new = install(2)
        self.assertNotEqual(new.pid, old.pid)
        self.assertEqual(os.readlink(f"/proc/{new.pid}/exe"), "/usr/bin/hutch")
        self.assertEqual(new.show("NRestarts"), 0)
        self.assertEqual((running.cgroup / "cgroup.procs").read_text(), processes)
        self.assertEqual(frozen.connect(), 201)
        self.assertEqual([running.count(), frozen.count()], [2, 2])
        self.assertEqual((running.cgroup / "cpu.max").read_text(), "50000 100000\n")
        self.assert_memory_is_limited(running)
        self.assertTrue(new.is_active())
        self.assertEqual(call("GET", Sandbox.create().path)["memoryMB"], 64)

    def test_3_a_crashed_server_comes_back_to_its_sandboxes(self):
        server, sandbox = Packaged(), Sandbox.create()
        sandbox.start_counter()
        os.kill(server.pid, signal.SIGKILL)
        wait_for(lambda: server.show("MainPID") not in (0, server.pid), "systemd to start it again")
        server.wait_until_ready()
        self.assertEqual(sandbox.count(), 1)

    def test_4_the_slice_binds_all_sandboxes_together(self):
        output("systemctl", "set-property", "--runtime", "hutch.slice", "MemoryMax=1G")
        sandbox = Sandbox.create(cpus=0.5)
        self.assertEqual(sandbox.cgroup.parent.parent, SLICE)
        self.assertEqual((SLICE / "memory.max").read_text(), f"{1 << 30}\n")
        self.assertEqual((sandbox.cgroup / "cpu.max").read_text(), "50000 100000\n")

    def test_5_a_removal_ends_all_and_keeps_the_state(self):
        call("POST", "/volumes", {"name": "kept"})
        Sandbox.create().pause(memory=True)
        output("dpkg", "--remove", "hutch")
        wait_for(lambda: not leftovers() and not SLICE.exists(), "nothing to be left")
        install(2)
        self.assertEqual([volume["name"] for volume in call("GET", "/volumes")], ["kept"])
        os.sync()


class AfterBoot(Case):
    def test_1_it_starts_with_the_machine(self):
        # The machine boots into its tests, and not into this target.
        output("systemctl", "start", "multi-user.target")
        Packaged()
        self.assertEqual(output("hutch", "run", "--", "echo", "hello"), "hello")

    def test_2_purge_finds_the_sandboxes_of_every_start(self):
        service = Packaged()
        Sandbox.create().pause(memory=True)
        self.assertIn("already running", attempt("hutch", "purge", "--yes").stderr)
        self.assertEqual(service.stop(), 0)
        by_hand = InLoginShell()
        Sandbox.create()
        by_hand.stop(signal.SIGKILL)

        result = attempt("hutch", "purge", "--yes")
        self.assertEqual(result.returncode, 0, result)
        self.assertIn("Sandboxes to end:  2\n", result.stderr)
        self.assertFalse(STATE.exists())
        wait_for(lambda: not hutch_scopes(), "the scope to go")
        self.assertEqual(leftovers(), [])
        self.assertEqual(os.listdir("/run/hutch-doors"), [])

    def test_3_the_packages_purge_leaves_no_file_and_no_user(self):
        output("dpkg", "--purge", "hutch")
        self.assertEqual(output("find", "/etc", "/var/lib/systemd", "-name", "*hutch*"), "")
        self.assertNotIn("hutch", output("cat", "/etc/passwd", "/etc/group", "/etc/subuid", "/etc/subgid"))
