"""What rests on the kernel's cgroups, overlays and quotas. Every hog is bounded."""

import os
from pathlib import Path

from harness import MIB, Case, InLoginShell, Sandbox, call, counters, find_cgroups, output, request, wait_for

PROCESS_HOG = "for i in $(seq 100); do sleep 600 & done"


class Sandboxes(Case):
    @classmethod
    def setUpClass(cls):
        cls.server = InLoginShell("--ephemeral")
        cls.addClassCleanup(cls.server.stop)

    def create(self, **limits):
        sandbox = Sandbox.create(**limits)
        self.addCleanup(sandbox.kill)
        return sandbox

    def assert_disk_is_full(self, result):
        self.assertRegex(result.stderr, "No space left|quota exceeded")

    def test_run(self):
        self.assertEqual(output("hutch", "run", "python3", "-c", "print(6 * 7)"), "42")

    def test_sudo_makes_root_of_the_sandbox_only(self):
        sandbox = self.create()
        self.assertEqual(sandbox.output("id -un; sudo id -un").split(), ["user", "root"])
        agent = (sandbox.cgroup / "cgroup.procs").read_text().split()[0]
        self.assertGreater(os.stat(f"/proc/{agent}").st_uid, 65535)

    def test_the_template_can_be_changed_and_others_do_not_see_it(self):
        changes = "echo changed >>/etc/hosts; rm /etc/debian_version; mv /etc/apt /etc/moved; mkdir /etc/apt"
        look = "grep -c changed /etc/hosts; ls -d /etc/debian_version /etc/*/apt.conf.d"
        sandbox = self.create()
        sandbox.output(f"sudo sh -ec '{changes}'")
        self.assertEqual(sandbox.attempt(look).stdout.split(), ["1", "/etc/moved/apt.conf.d"])
        self.assertEqual(
            self.create().attempt(look).stdout.split(), ["0", "/etc/apt/apt.conf.d", "/etc/debian_version"]
        )

    def test_a_memory_hog_dies_alone_with_the_reason(self):
        sandbox = self.create(memory_mb=64)
        pid = sandbox.detach("echo kept >note; exec sleep 600")
        sandbox.output("dd if=/dev/zero of=/dev/null bs=32M count=1")
        for _ in range(2):
            self.assert_memory_is_limited(sandbox)
        self.assertEqual(sandbox.output(f"cat note /proc/{pid}/comm").split(), ["kept", "sleep"])
        self.assertNotIn("out of memory", sandbox.attempt("kill -9 $$").stderr)

    def test_a_file_may_be_larger_than_memory(self):
        sandbox = self.create(memory_mb=32)
        self.assertEqual(sandbox.output("head -c 100M /dev/zero >large && cat large | wc -c"), str(100 * MIB))

    def test_a_process_hog_meets_its_limit(self):
        sandbox = self.create(pids=64)
        self.assertEqual((sandbox.cgroup / "pids.max").read_text(), "64\n")
        self.assertIn("fork", sandbox.attempt(PROCESS_HOG).stderr)
        self.assertIn(int((sandbox.cgroup / "pids.current").read_text()), range(40, 65))
        self.assertEqual(self.create().output("echo neighbour"), "neighbour")

    def test_a_spinning_process_is_throttled(self):
        sandbox = self.create(cpus=0.25)
        self.assertEqual((sandbox.cgroup / "cpu.max").read_text(), "25000 100000\n")
        sandbox.detach("exec timeout 60 sha1sum /dev/zero")
        stat = sandbox.cgroup / "cpu.stat"
        before = counters(stat)["nr_throttled"]
        wait_for(lambda: counters(stat)["nr_throttled"] >= before + 10, "throttling")

    def test_all_of_the_disk_is_usable_and_comes_back_after_a_delete(self):
        sandbox, neighbour = self.create(disk_mb=32), self.create()
        for _ in range(3):
            sandbox.output("head -c 32M /dev/zero >promised")
            self.assert_disk_is_full(sandbox.attempt("head -c 100M /dev/zero >beyond"))
            neighbour.output("head -c 1M /dev/zero >note")
            sandbox.output("rm -f promised beyond")

    def test_a_full_disk_comes_back_from_a_pause_and_can_be_emptied(self):
        sandbox = self.create(disk_mb=16)
        self.assert_disk_is_full(sandbox.attempt("head -c 100M /dev/zero >hog"))
        sandbox.pause(memory=False)
        self.assertEqual(sandbox.connect(), 201)
        self.assert_disk_is_full(sandbox.attempt("head -c 100M /dev/zero >>hog"))
        sandbox.output("rm hog && head -c 16M /dev/zero >promised")

    def test_metrics_follow_what_the_sandbox_uses(self):
        sandbox = self.create(memory_mb=256, disk_mb=256)

        def latest():
            return call("GET", f"{sandbox.path}/metrics")[-1]

        self.assertLess(max(latest()["memUsed"], latest()["diskUsed"]), 16 * MIB)
        sandbox.output("head -c 32M /dev/zero >/dev/shm/held; head -c 16M /dev/zero >written")
        sandbox.detach("exec timeout 60 sha1sum /dev/zero")
        wait_for(lambda: 32 * MIB <= latest()["memUsed"] < 48 * MIB, "the memory to be counted")
        wait_for(lambda: 16 * MIB <= latest()["diskUsed"] < 32 * MIB, "the file to be counted")
        wait_for(lambda: latest()["cpuUsedPct"] > 5, "the CPU time to be counted")

    def test_a_pause_with_memory_freezes_the_processes(self):
        sandbox = self.create()
        pid = sandbox.detach("exec sleep 600")
        sandbox.pause(memory=True)
        self.assertEqual(sandbox.state, "paused")
        self.assertEqual(counters(sandbox.cgroup / "cgroup.events"), {"populated": 1, "frozen": 1})
        self.assertEqual(sandbox.connect(), 201)
        self.assertEqual(sandbox.output(f"cat /proc/{pid}/comm"), "sleep")

    def test_a_pause_without_memory_keeps_only_files_and_limits(self):
        sandbox = self.create(memory_mb=64)
        sandbox.output("echo kept >note; sudo rm /etc/debian_version")
        sandbox.detach("exec sleep 600")
        sandbox.pause(memory=False)
        wait_for(lambda: not find_cgroups(sandbox.id), "its cgroup to go")
        self.assertEqual(sandbox.connect(), 201)
        seen = sandbox.attempt("cat note /etc/debian_version; stat -c %U note; pgrep -c sleep")
        self.assertEqual(seen.stdout.split(), ["kept", "user", "0"])
        self.assert_memory_is_limited(sandbox)

    def test_memory_that_does_not_fit_a_lower_limit_is_refused_and_not_killed(self):
        source = self.create(memory_mb=64)
        source.detach("dd if=/dev/zero bs=34M count=1 | { head -c 1 >held; exec sleep 600; }")
        wait_for(lambda: source.attempt("test -s held").returncode == 0, "dd to hold its block")
        order = {"templateID": source.snapshot(), "metadata": {"hutch.memory_mb": "32"}}
        self.addCleanup(call, "DELETE", f"/templates/{order['templateID']}")
        status, answer = request("POST", "/sandboxes", order)
        self.assertEqual(status, 409, answer)
        self.assertIn("need more than its memory limit", answer["message"])

    def test_a_fork_has_the_memory_and_the_limits_in_a_cgroup_of_its_own(self):
        source = self.create(memory_mb=64, cpus=0.5, pids=64, disk_mb=16)
        source.start_counter()
        self.assertEqual(source.count(), 1)
        copy = source.fork()
        self.addCleanup(copy.kill)
        self.assertEqual([copy.count(), copy.count(), source.count()], [2, 3, 2])
        # The agent and the counter: no process was left in the source's cgroup or the server's.
        for sandbox in (source, copy):
            self.assertEqual((sandbox.cgroup / "pids.current").read_text(), "2\n")
        self.assertEqual((copy.cgroup / "cpu.max").read_text(), "50000 100000\n")
        self.assert_memory_is_limited(copy)
        self.assert_disk_is_full(copy.attempt("head -c 100M /dev/zero >hog"))
        self.assertIn("fork", copy.attempt(PROCESS_HOG).stderr)
        self.assertEqual(source.count(), 3)

    def test_a_paused_sandbox_can_be_killed(self):
        for memory in (True, False):
            sandbox = self.create()
            layer = Path(f"/proc/{self.server.pid}/root/var/lib/hutch/pool/sandboxes/{sandbox.id}")
            sandbox.detach("exec sleep 600")
            sandbox.pause(memory=memory)
            self.assertTrue(layer.exists())
            self.assertEqual(sandbox.kill(), 204)
            wait_for(lambda s=sandbox, d=layer: not (find_cgroups(s.id) or d.exists()), "it to be gone")
