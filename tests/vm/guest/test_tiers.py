"""The tiers with a kernel of their own, jailed on cgroup v2. Only here do microVMs run under KVM."""

from pathlib import Path

from harness import STATE, Case, InLoginShell, Sandbox, call, output

FETCHED = Path("/opt/tiers")
RANDOM_BYTES = "od -An -tx1 -N16 /dev/urandom"


def count_kvm_machines():
    return sum(each.is_dir() for each in Path("/sys/kernel/debug/kvm").iterdir())


class Tiers(Case):
    def start(self, tier):
        """Returns a server that has this tier for the length of the test, and a small sandbox of it."""
        installed = STATE / "tiers" / tier
        installed.parent.mkdir(exist_ok=True)
        (FETCHED / tier).rename(installed)
        self.addCleanup(installed.rename, FETCHED / tier)
        settings = [f"--set=isolation.default={tier}", f"--set=pool.{tier}=0"]
        server = self.serve(InLoginShell("--ephemeral", *settings))
        sandbox = Sandbox.create(cpus=1, memory_mb=128, disk_mb=16)
        self.assertEqual(call("GET", sandbox.path)["metadata"]["hutch.isolation"], tier)
        return server, sandbox

    def pause_and_resume(self, sandbox):
        sandbox.pause(memory=True)
        self.assertEqual(sandbox.state, "paused")
        self.assertEqual((sandbox.cgroup / "cgroup.freeze").read_text(), "1\n")
        self.assertEqual(sandbox.connect(), 201)

    def test_a_microvm_runs_forks_and_pauses_under_kvm(self):
        output("modprobe", "kvm_amd")
        server, source = self.start("microvm")
        source.start_counter()
        self.assertEqual(source.count(), 1)

        copy = source.fork()
        self.assertEqual(count_kvm_machines(), 2)
        self.assertNotEqual(copy.output(RANDOM_BYTES), source.output(RANDOM_BYTES))
        self.assertEqual([copy.count(), source.count()], [2, 2])

        self.pause_and_resume(copy)
        self.assertEqual(copy.count(), 3)

        self.assert_stop_leaves_nothing(server)
        self.assertEqual(count_kvm_machines(), 0)

    def test_gvisor_runs_and_pauses(self):
        server, sandbox = self.start("gvisor")
        self.pause_and_resume(sandbox)
        self.assertIn("gVisor", sandbox.output("dmesg"))
        self.assert_stop_leaves_nothing(server)
