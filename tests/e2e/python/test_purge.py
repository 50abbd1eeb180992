"""`hutch purge` removes all of one state folder, and nothing else."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import HUTCH, Server, hutch
from host import crew, loop_devices, sandbox_cgroups, sandbox_pids, wait_until_ended

DOORS = Path("/run/hutch-doors")


def purge(folder, *arguments, answer=""):
    return hutch("purge", "--state-dir", folder, *arguments, input=answer)


def contents(folder):
    return {path: (path.lstat().st_mode, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def write(path, text="kept"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


@pytest.fixture
def stopped(tmp_path):
    """What a server leaves that could not make its pool."""
    folder = tmp_path / "state \x1b[31m"
    failed = hutch("serve", "--state-dir", folder, "--listen", "no-address:1")
    assert "give an IP address" in failed.stderr
    return folder


def test_a_crashed_servers_all_goes_and_its_neighbour_keeps_all(sandbox, tmp_path):
    # A whole base would take seconds to copy and to delete, and these sandboxes run no command.
    base = tmp_path / "base"
    for name in ("dev", "etc", "proc", "sys", "tmp", "bin", "home/user"):
        (base / name).mkdir(parents=True)
    write(base / "etc/passwd", "root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n")
    settings = {"template.base_from": base, "sandbox.disk": "256M", "egress.learn_mirrors": False}
    doomed = Server(tmp_path / "state", settings, ephemeral=False).start()
    try:
        running, frozen = doomed.create(), doomed.create()
        frozen.pause()
        ids = [running.sandbox_id, frozen.sandbox_id]
        homes = {cgroup.parent for each in ids for cgroup in sandbox_cgroups(each)}
        instance = next(iter(homes)).name.removeprefix("hutch-")

        refused = purge(doomed.state_dir, "--yes")
        assert refused.returncode == 1 and f"pid {doomed.pid}" in refused.stderr
        assert running.is_running()

        orphans = crew(doomed)
        doomed.stop(signal.SIGKILL)
        wait_until_ended(orphans)

        def left():
            return {
                "processes": [pid for each in ids for pid in sandbox_pids(each)],
                "cgroups": sorted(home for home in homes if home.exists()),
                "devices": loop_devices(doomed.state_dir),
                "doors": list(DOORS.glob(f"{instance}-*")),
                "files": (doomed.state_dir / "pool.img").exists(),
            }

        before = left()
        assert all(before.values()), before
        declined = purge(doomed.state_dir, answer="no\n")
        assert declined.returncode == 1 and "Sandboxes to end:  2\n" in declined.stderr
        assert left() == before

        sandbox.files.write("note", "kept")
        other_doors = set(DOORS.iterdir()) - set(before["doors"])
        assert purge(doomed.state_dir, answer="yes\n").returncode == 0
        assert not any(left().values()), left()
        assert not doomed.state_dir.exists()
        assert other_doors & set(DOORS.iterdir())
        assert sandbox.commands.run("cat note").stdout == "kept"
    finally:
        if doomed.state_dir.exists():
            doomed.remove()


@pytest.mark.parametrize("answer", ["", "\n", "n\n", "yes please\n"])
def test_only_a_yes_purges(stopped, answer):
    before = contents(stopped)
    result = purge(stopped, answer=answer)
    assert result.returncode == 1 and "nothing was removed" in result.stderr
    assert "\x1b" not in result.stderr
    assert contents(stopped) == before
    assert purge(stopped, answer="Y\r\n").returncode == 0
    assert not stopped.exists()


def test_a_wrong_folder_is_left_as_it_is(stopped, tmp_path):
    project = tmp_path / "project"
    for name in ("api/main.py", "templates/page.html", "pool/notes", "server.pid", "format"):
        write(project / name)
    before = contents(tmp_path)
    for wrong in (project, tmp_path, stopped / "api", project / "format", tmp_path / "missing"):
        result = purge(wrong, "--yes")
        assert result.returncode == 1 and str(tmp_path) in result.stderr
    assert purge("", "--yes").returncode == 1
    assert contents(tmp_path) == before


def test_a_newer_folder_is_refused(stopped):
    (stopped / "format").write_text("99\n")
    assert "upgrade hutch" in purge(stopped, "--yes").stderr
    assert (stopped / "api").exists()


def test_what_is_not_hutchs_stays_and_no_link_is_followed(stopped, tmp_path):
    outside = write(tmp_path / "outside/file")
    (stopped / "tiers").symlink_to(outside.parent)
    (stopped / "pool.img").symlink_to(outside)
    (stopped / "templates/link").symlink_to(outside.parent)
    write(stopped / "api-key.old")
    write(stopped / "api-key.new")
    result = purge(stopped, "--yes")
    assert result.returncode == 0 and "kept: api-key.old\n" in result.stderr
    assert os.listdir(stopped) == ["api-key.old"]
    assert outside.read_text() == "kept"


def ask(folder):
    """Returns a purge that waits for its answer."""
    asking = subprocess.Popen(
        [HUTCH, "purge", "--state-dir", folder], stdin=subprocess.PIPE, stderr=subprocess.PIPE
    )
    said = b""
    while b"[y/N]" not in said:
        said += (more := asking.stderr.read1())
        assert more, said
    return asking


def test_a_mount_inside_is_refused_even_if_it_comes_after_the_question(stopped, tmp_path):
    outside, inside = write(tmp_path / "outside/file"), stopped / "templates/with space"
    inside.mkdir()
    asking = ask(stopped)
    subprocess.run(["mount", "--bind", outside.parent, inside], check=True)
    try:
        assert b"unmount it first" in asking.communicate(b"yes\n")[1]
        assert "unmount it first" in purge(stopped, "--yes").stderr
    finally:
        subprocess.run(["umount", inside], check=True)
    assert outside.read_text() == "kept" and (stopped / "api").exists()


def test_a_folder_that_takes_the_path_after_the_question_stays(stopped, tmp_path):
    asking = ask(stopped)
    stopped.rename(tmp_path / "moved")
    newcomer = write(stopped / "api/file")
    assert b"was moved meanwhile" in asking.communicate(b"yes\n")[1]
    assert newcomer.exists() and (tmp_path / "moved/api").exists()


def test_a_loop_device_that_was_attached_by_hand_goes_too(stopped):
    os.truncate(write(stopped / "pool.img"), 1 << 20)
    subprocess.run(["losetup", "--find", stopped / "pool.img"], check=True)
    assert loop_devices(stopped)
    assert purge(stopped, "--yes").returncode == 0
    assert not loop_devices(stopped)
