"""The places from which a server is started, and where its sandboxes go from each."""

import json
import os
import signal
from pathlib import Path

from harness import (
    CGROUPS,
    AsService,
    Case,
    InLoginShell,
    Sandbox,
    attempt,
    cgroup_of,
    find_cgroups,
    hutch_scopes,
    output,
    wait_for,
)


class Host(Case):
    def test_the_machine_has_systemd_only_cgroup_v2_and_no_network(self):
        self.assertEqual(Path("/proc/1/comm").read_text(), "systemd\n")
        self.assertEqual(Path("/proc/1/cgroup").read_text(), "0::/init.scope\n")
        self.assertEqual(os.listdir("/sys/class/net"), ["lo"])

    def test_doctor_finds_no_problem(self):
        findings = {each["id"]: each for each in json.loads(output("hutch", "doctor", "--json"))}
        for subject in ("container", "cgroups", "storage"):
            self.assertEqual(findings[subject]["status"], "ok", findings[subject])
        self.assertRegex(findings["cgroups"]["message"], "^v2")


class Starts(Case):
    def assert_limits_hold_beneath(self, parent):
        sandbox = Sandbox.create(memory_mb=64, cpus=0.5)
        self.assertEqual(sandbox.cgroup.parent.parent, parent)
        # A reload has systemd set anew the controllers of every cgroup that it takes for its own.
        output("systemctl", "daemon-reload")
        self.assertEqual((sandbox.cgroup / "cpu.max").read_text(), "50000 100000\n")
        self.assert_memory_is_limited(sandbox)

    def test_from_a_login_shell_it_moves_to_a_scope_of_its_own(self):
        server = self.serve(InLoginShell("--ephemeral"))
        (scope,) = hutch_scopes()
        self.assertIn(scope, cgroup_of(server.pid).parts)
        self.assert_limits_hold_beneath(CGROUPS / "system.slice" / scope)
        self.assert_stop_leaves_nothing(server)

    def test_from_a_delegated_cgroup_that_it_shares_it_moves_too(self):
        server = self.serve(InLoginShell("--ephemeral", delegated=True))
        (scope,) = hutch_scopes()
        self.assert_limits_hold_beneath(CGROUPS / "system.slice" / scope)
        self.assert_stop_leaves_nothing(server)

    def test_its_scope_does_not_cap_the_processes_of_all_sandboxes_together(self):
        self.serve(InLoginShell("--ephemeral"))
        self.assertEqual((Sandbox.create().cgroup.parent.parent / "pids.max").read_text(), "max\n")

    def test_as_a_service_with_delegation_it_stays_there(self):
        server = self.serve(AsService("--ephemeral", Delegate="yes"))
        self.assertEqual(hutch_scopes(), [])
        self.assert_limits_hold_beneath(CGROUPS / "system.slice" / server.unit)
        self.assert_stop_leaves_nothing(server)

    def test_as_a_service_without_delegation_it_moves_too(self):
        # With a weight it has every controller, but systemd would stop it at a sandbox's first OOM kill.
        server = self.serve(AsService("--ephemeral", CPUWeight=100))
        self.assert_memory_is_limited(Sandbox.create(memory_mb=64))
        self.assertTrue(server.is_active())
        (scope,) = hutch_scopes()
        self.assert_limits_hold_beneath(CGROUPS / "system.slice" / scope)
        self.assert_stop_leaves_nothing(server)

    def test_a_cgroup_parent_takes_the_sandboxes_and_not_the_server(self):
        # Cgroups do not outlive a boot, so one that is named in the settings is usually not there yet.
        parent = CGROUPS / "made/for-sandboxes"
        server = self.serve(InLoginShell("--ephemeral", "--set", f"isolation.cgroup_parent={parent}"))
        self.assertRegex(cgroup_of(server.pid).name, "^session-")
        self.assert_limits_hold_beneath(parent)
        self.assert_stop_leaves_nothing(server)
        parent.rmdir()
        parent.parent.rmdir()

    def test_a_cgroup_parent_that_holds_processes_is_refused(self):
        result = attempt("hutch", "serve", "--set", f"isolation.cgroup_parent={cgroup_of(os.getpid())}")
        self.assertEqual(result.returncode, 1)
        self.assertIn("holds other processes", result.stderr)
        self.assertEqual(find_cgroups("hutch-"), [])


class Restarts(Case):
    def test_after_a_crash_a_server_in_a_new_scope_adopts_the_sandboxes(self):
        first = self.serve(InLoginShell("--ephemeral"))
        (old_scope,) = hutch_scopes()
        running, frozen = Sandbox.create(memory_mb=64), Sandbox.create()
        sleepers = {each: each.detach("exec sleep 600") for each in (running, frozen)}
        frozen.pause(memory=True)
        first.stop(signal.SIGKILL)

        second = self.serve(InLoginShell("--ephemeral"))
        self.assertNotIn(old_scope, cgroup_of(second.pid).parts)
        self.assertEqual(frozen.connect(), 201)
        for sandbox, pid in sleepers.items():
            self.assertIn(old_scope, sandbox.cgroup.parts)
            self.assertEqual(sandbox.output(f"cat /proc/{pid}/comm"), "sleep")
        self.assert_memory_is_limited(running)
        self.assertEqual(Sandbox.create().output("echo new"), "new")

        self.assertEqual([running.kill(), frozen.kill()], [204, 204])
        wait_for(lambda: old_scope not in hutch_scopes(), "the old scope to go with its last sandbox")
        self.assert_stop_leaves_nothing(second)

    def assert_sandboxes_outlive_a_restart(self, service):
        sandbox = Sandbox.create(memory_mb=64)
        pid = sandbox.detach("exec sleep 600")
        service.restart()
        self.assertEqual(sandbox.output(f"cat /proc/{pid}/comm"), "sleep")
        self.assert_memory_is_limited(sandbox)
        self.assertEqual(sandbox.kill(), 204)
        self.assert_stop_leaves_nothing(service)

    def test_sandboxes_outlive_the_restart_of_a_service_with_a_cgroup_parent(self):
        service = self.serve(AsService("--set", "isolation.cgroup_parent=/sys/fs/cgroup/sandboxes"))
        self.assert_sandboxes_outlive_a_restart(service)
        (CGROUPS / "sandboxes").rmdir()

    def test_sandboxes_outlive_the_restart_of_a_service_without_delegation(self):
        self.assert_sandboxes_outlive_a_restart(self.serve(AsService()))
