"""A server on a disk of its own, which fills up or loses power."""

import contextlib
import errno
import fcntl
import os
import signal
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

import host
import pytest
from e2b import Sandbox
from harness import GIB, MIB, TIER, wait_for
from shares import put, sharing
from travel import (
    HIBERNATING,
    advance,
    count,
    hibernate,
    launch,
    numbers,
    post,
    prime,
    snapshot,
    snapshot_ids,
)

EXT4_SHUT_DOWN, WITHOUT_ITS_JOURNAL = 0x8004587D, 2


def run(*command):
    subprocess.run(command, check=True)


def clear_away(home):
    """Ends the sandboxes that a server could no longer find. Returns whether there were none."""
    # A wildcard would list other servers' folders too, and fail at one that has just gone.
    folders = [each.parent for each in host.sandbox_cgroups("cgroup.procs") if each.parent.name == home]
    cgroups = [each for folder in folders for each in folder.iterdir() if each.is_dir()]
    for cgroup in cgroups:
        with contextlib.suppress(OSError):
            for pid in (cgroup / "cgroup.procs").read_text().split():
                os.kill(int(pid), signal.SIGKILL)
            if (cgroup / "freezer.state").exists():
                (cgroup / "freezer.state").write_text("THAWED")
            cgroup.rmdir()
            cgroup.parent.rmdir()
    return not cgroups


class Disk:
    """It takes the place of a server's state folder. The templates are too large, and stay where they are."""

    def __init__(self, server):
        self.server, self.state = server, server.state_dir
        self.outside, self.image = self.state.with_name("outside"), self.state.with_name("disk.img")
        self.state.rename(self.outside)
        self.state.mkdir()
        self.image.touch()
        os.truncate(self.image, (self.outside / "pool.img").stat().st_size + 3 * GIB // 2)
        run("mkfs.ext4", "-q", "-m0", "-E", "lazy_journal_init=1", self.image)
        self.mount()
        files = [entry for entry in self.outside.iterdir() if entry.name != "templates"]
        run("cp", "--archive", *files, self.state)
        run("sync", "--file-system", self.state)

    def mount(self):
        # The journal's own commits, every five seconds, could hide a sync that is missing.
        run("mount", "-o", "loop,noinit_itable,commit=300", self.image, self.state)
        (self.state / "templates").mkdir(exist_ok=True)
        run("mount", "--bind", self.outside / "templates", self.state / "templates")

    def unmount(self):
        run("umount", "--lazy", self.state)

    def remove(self):
        self.unmount()
        self.image.unlink()
        self.state.rmdir()
        self.outside.rename(self.state)

    def fill(self):
        with (self.state / "filler").open("wb") as filler:
            for size in (256 * MIB, 8 * MIB, 256 << 10, 4096):
                with pytest.raises(OSError) as refusal:
                    while True:
                        os.posix_fallocate(filler.fileno(), os.fstat(filler.fileno()).st_size, size)
                assert refusal.value.errno == errno.ENOSPC
                run("sync", "--file-system", self.state)
        assert os.statvfs(self.state).f_bavail == 0

    def lose_power(self):
        """Once ext4 has been shut down, nothing more reaches the disk."""
        home = "hutch-{0.st_dev:x}-{0.st_ino:x}".format(self.state.stat())
        folder = os.open(self.state, os.O_RDONLY)
        fcntl.ioctl(folder, EXT4_SHUT_DOWN, struct.pack("I", WITHOUT_ITS_JOURNAL))
        os.close(folder)
        self.server.stop()
        wait_for(lambda: clear_away(home), "the sandboxes to end")
        self.unmount()
        wait_for(lambda: not subprocess.check_output(["losetup", "-j", self.image]), "the disk to be let go")
        self.mount()
        self.server.start()


@pytest.fixture
def server(new_server):
    return new_server({**HIBERNATING, "sandbox.disk": "256M"} if TIER != "microvm" else HIBERNATING)


@pytest.fixture
def disk(server):
    with contextlib.ExitStack() as stack:
        made = Disk(server)
        stack.callback(made.remove)
        stack.callback(server.end)
        yield made


def template_times(server):
    tops = [top for top in (server.state_dir / "templates").iterdir() if top.name != "base"]
    paths = [*tops, *(below for top in tops if top.is_dir() for below in top.rglob("*"))]
    return {path: path.lstat().st_mtime_ns for path in paths}


def test_a_server_starts_on_a_disk_with_no_free_block(server, disk):
    (disk.state / "tmp").mkdir()
    server.environment = {**os.environ, "TMPDIR": str(disk.state / "tmp")}
    server.ephemeral = False
    sandbox = prime(server, server.start().create())
    assert server.stop() == 0
    disk.fill()
    before = template_times(server)

    server.start()
    assert server.pid == server.process.pid
    assert template_times(server) == before
    assert count(server, sandbox) == 1
    (disk.state / "filler").unlink()
    wait_for(lambda: post(server, sandbox, "snapshots", memory=False).is_success, "a snapshot")


def test_each_thing_outlives_a_power_loss_that_comes_right_after_it(server, disk):
    sleepers = [prime(server, server.start().create(), 1), prime(server, server.create(), 2)]
    hibernate(server, sleepers[0])
    advance(server, sleepers[1], 10)
    with_memory = snapshot(server, sleepers[1])
    disk.lose_power()

    sleepers[1] = server.create(template=with_memory)
    assert numbers(server, sleepers[1]) == (12, 12)
    advance(server, sleepers[1], 10)
    hibernate(server, sleepers[1])
    disk.lose_power()

    # A microVM can have no share.
    folder = put(disk.outside.with_name("shared"))
    shared = {"metadata": sharing(server, folder, caller=(0, 0, []))} if TIER != "microvm" else {}
    source = server.create(**shared)
    source.files.write("note", "kept")
    of_files = snapshot(server, source, memory=False)
    disk.lose_power()

    assert server.create(template=of_files).files.read("note") == "kept"
    assert numbers(server, server.create(template=with_memory)) == (12, 12)
    awake = [Sandbox.connect(each.sandbox_id, **server.options) for each in sleepers]
    assert [numbers(server, each) for each in awake] == [(1, 1), (22, 22)]


def test_a_power_loss_amid_a_save_leaves_all_of_it_or_nothing(server, disk):
    sandbox = prime(server, server.start().create())
    earlier = snapshot(server, sandbox)
    before = set(os.listdir(host.pool(server) / "images"))
    advance(server, sandbox, 1)
    launch(sandbox, "import time; held = b'x' * (64 << 20); print(1, flush=True); time.sleep(600)")

    def has_begun():
        return any(file.parent.name not in before for file in host.pool(server).glob("images/*/*"))

    with ThreadPoolExecutor() as threads:
        saving = threads.submit(post, server, sandbox, "snapshots")
        wait_for(has_begun, "the save to begin")
        run("sync", "--file-system", host.pool(server))
        disk.lose_power()
    later = snapshot_ids(server) - {earlier}
    if not saving.exception() and saving.result().is_success:
        assert later == {saving.result().json()["snapshotID"]}
    for name, number in {earlier: 1, **dict.fromkeys(later, 2)}.items():
        assert numbers(server, server.create(template=name)) == (number, number)
    wait_for(lambda: len(os.listdir(host.pool(server) / "images")) == 1 + len(later), "the rest to go")
