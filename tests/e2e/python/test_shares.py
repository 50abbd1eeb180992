"""Host folders in sandboxes."""

import ctypes
import errno
import os
import shutil
import signal
import socket
import stat
import struct
import subprocess
import tempfile
from pathlib import Path

import host
import pytest
from e2b import Sandbox, SandboxException
from harness import TIER, hutch, wait_for
from shares import (
    ALICE,
    BOB,
    COPY_ON_WRITE,
    IN_PLACE,
    READ_ONLY,
    ROOT,
    TEAM_GROUP,
    changes,
    contents,
    diff,
    door_of,
    fingerprint,
    hear,
    knock,
    offer,
    put,
    sharing,
)
from teams import Team, events
from travel import (
    HIBERNATING,
    accepted,
    count,
    detail,
    fork,
    hibernate,
    launch,
    post,
    prime,
    roll_back,
    snapshot,
)

from guest import attempt, output

pytestmark = pytest.mark.one_host("it mounts folders")

FILE = stat.S_IFREG | 0o644
CONNECT = "python -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])'"


@pytest.fixture
def project():
    """Alice's. Other users cannot enter pytest's own folders."""
    with tempfile.TemporaryDirectory(prefix="hutch-share-") as place:
        Path(place).chmod(0o755)
        folder = put(Path(place) / "a project")
        put(folder / "kept", "kept\n")
        put(folder / "edited", "old\n")
        put(put(folder / "src") / "main.c", "main\n")
        put(put(put(folder / "docs") / "deep") / "page", "page\n")
        yield folder


def succeeds(sandbox, command, user="user"):
    return attempt(sandbox, command, cwd="/workspace", user=user).exit_code == 0


def run(sandbox, command, **options):
    return output(sandbox, f"set -e; {command}", cwd="/workspace", **options)


def try_create(server, metadata, **fields):
    return server.api.post("/v2/sandboxes", json={"templateID": "base", "metadata": metadata, **fields})


def listen_at(path):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    os.chown(path, *ALICE[:2])
    return listener


def test_nothing_done_inside_reaches_the_folder_and_all_of_it_is_listed(server, create, project):
    before = fingerprint(project)
    sandbox = create(metadata=sharing(server, project))
    assert run(sandbox, "stat -c %U:%G . src/main.c; cat kept").split() == ["user:user", "user:user", "kept"]
    assert changes(server, sandbox) == {}

    run(sandbox, "echo new >edited; chmod +x kept; rm -r docs; ln -s /etc link; printf x >$'\\xff'")
    run(sandbox, "mv src lib; sudo touch by-root")
    sandbox.files.write("/workspace/made/file", "made")
    sandbox.pause()
    assert fingerprint(project) == before
    odd = "\U0010feff"
    assert changes(server, sandbox) == {
        **dict.fromkeys(["edited", "kept"], "modified"),
        **dict.fromkeys(["docs", "docs/deep", "docs/deep/page", "src", "src/main.c"], "deleted"),
        **dict.fromkeys(["lib", "lib/main.c", "link", "by-root", "made", "made/file", odd], "added"),
    }
    whole = diff(server, sandbox, path="/", patch=True)
    assert "--- a/workspace/edited\n+++ b/workspace/edited\n@@ -1 +1 @@\n-old\n+new\n" in whole["patch"]
    by_path = {change.pop("path"): change for change in whole["changes"]}
    assert "/workspace" not in by_path
    assert by_path["/workspace/kept"] == {
        "change": "modified",
        "type": "file",
        "oldType": "file",
        "mode": 0o755,
        "oldMode": 0o644,
        "contentChanged": False,
    }
    names = ["edited", "lib/main.c", odd, "link", "link/passwd", "../etc/passwd", "docs", "lib"]
    assert contents(server, sandbox, *(f"/workspace/{name}" for name in names)) == [
        (FILE, b"new\n"),
        (FILE, b"main\n"),
        (FILE, b"x"),
        (stat.S_IFLNK | 0o777, b"/etc"),
        *[(0, b"")] * 3,
        (stat.S_IFDIR | 0o755, b""),
    ]
    assert contents(server, sandbox, "/workspace/edited", before=True) == [(FILE, b"old\n")]
    assert detail(server, sandbox)["state"] == "paused"


def test_what_changes_only_outside_is_no_change_of_the_sandboxs(server, create, project):
    sandbox = create(metadata=sharing(server, project))
    run(sandbox, "echo inside >edited; touch src/new")
    sandbox.pause(keep_memory=False)
    put(project / "replacement", "outside\n").rename(project / "edited")
    put(project / "src/outside", "outside\n")
    shutil.rmtree(project / "docs")
    assert changes(server, sandbox) == {"edited": "modified", "src/new": "added"}
    assert run(sandbox.connect(), "cat edited src/outside; ls").split() == [
        "inside",
        "outside",
        "edited",
        "kept",
        "src",
    ]


@pytest.mark.parametrize("user", ["root", "1234:55"])
def test_the_folder_belongs_to_the_templates_user(builder, project, user):
    builder.build("owner", f"FROM base\nUSER {user}\n")
    for mode in (COPY_ON_WRITE, IN_PLACE):
        with builder.server.create(
            template="owner", metadata=sharing(builder.server, project, mode)
        ) as sandbox:
            owners = run(sandbox, "touch new; stat -c %u:%g . kept new").split()
            assert owners == [user.replace("root", "0:0")] * 3


@pytest.mark.only("gvisor", "microvm")
def test_a_tier_that_cannot_mount_a_folder_says_so(server, project):
    refusal = try_create(server, sharing(server, project, IN_PLACE if TIER == "gvisor" else COPY_ON_WRITE))
    assert refusal.status_code == 501 and "copy the folder" in refusal.text


def test_a_copied_folder_is_compared_with_a_snapshot_in_the_same_way(server, tidy):
    sandbox = server.create()
    output(sandbox, "sudo install -d -o user /workspace; echo old >/workspace/a")
    baseline = snapshot(server, sandbox, memory=False)
    large = os.urandom(3_000_000)
    sandbox.files.write("/workspace/a", large)
    sandbox.files.write("/workspace-beside", "x")
    assert changes(server, sandbox, snapshot=baseline) == {"a": "modified"}
    assert contents(server, sandbox, "/workspace/a") == [(FILE, large)]
    assert contents(server, sandbox, "/workspace/a", snapshot=baseline, before=True) == [(FILE, b"old\n")]
    for paths in ([], ["a"], [1], "/a"):
        assert (
            server.api.post(
                f"/hutch/v1/sandboxes/{sandbox.sandbox_id}/diff/files", json={"paths": paths}
            ).status_code
            == 400
        )


def test_a_read_only_folder_is_so_for_root_too(server, create, project):
    sandbox = create(metadata=sharing(server, project, READ_ONLY, BOB))
    assert run(sandbox, "cat kept") == "kept"
    assert not succeeds(sandbox, "touch new || echo x >kept || rm kept", "root")


def test_edits_in_place_are_the_callers_own(server, create, project):
    sandbox = create(metadata=sharing(server, project, IN_PLACE))
    run(sandbox, "echo new >edited; mkdir made; ln kept made/same; sudo rm -r docs")
    sandbox.files.write("/workspace/by/api", "api")
    sandbox.files.rename("/workspace/by/api", "/workspace/moved")
    put(project / "outside", "outside")
    assert run(sandbox, "cat outside") == "outside"
    assert not succeeds(sandbox, "chown root kept || chgrp root kept || touch by-root", "root")
    assert [(project / name).read_text() for name in ("edited", "moved")] == ["new\n", "api"]
    assert not (project / "docs").exists()
    with pytest.raises(AssertionError, match="in place"):
        changes(server, sandbox)
    assert {facts[1:3] for facts in fingerprint(project).values()} == {ALICE[:2]}


@pytest.mark.parametrize("mode", [COPY_ON_WRITE, READ_ONLY, IN_PLACE])
def test_root_inside_reads_and_writes_no_more_than_the_caller(server, create, project, mode):
    put(project / "bobs-open", "open", BOB)
    put(project / "bobs-own", "closed", BOB, 0o600)
    put(project / "roots-own", "closed", ROOT, 0o640)
    put(project / "bobs-in-her-group", "closed", (BOB[0], ALICE[1]), 0o600)
    put(put(project / "bobs-folder", owner=BOB, mode=0o700) / "hers", "closed")
    put(project / "teams", "hers", (ALICE[0], TEAM_GROUP), 0o660)
    os.mknod(project / "device", stat.S_IFCHR | 0o666, os.makedev(1, 5))
    sandbox = create(metadata=sharing(server, project, mode))

    assert run(sandbox, "cat bobs-open teams; stat -c :%U bobs-open") == "openhers:nobody"
    assert succeeds(sandbox, "echo more >>teams") == (mode != READ_ONLY)
    refused = ["cat bobs-own", "cat roots-own", "cat bobs-in-her-group", "cat bobs-folder/hers"]
    refused += [
        "echo x >bobs-open",
        "chmod 666 bobs-own; cat bobs-own",
        "head -c1 device",
        "mknod made c 1 5",
    ]
    assert [command for command in refused if succeeds(sandbox, command, "root")] == []


def test_the_folders_group_is_not_lent_to_a_caller_who_is_not_in_it(server, create, project):
    os.chown(project, ALICE[0], BOB[1])
    put(project / "bobs-groups", "closed", BOB, 0o640)
    sandbox = create(metadata=sharing(server, project))
    assert succeeds(sandbox, "touch new")
    assert not succeeds(sandbox, "cat bobs-groups || sudo cat bobs-groups")
    with pytest.raises(PermissionError, match="chgrp"):
        offer(server, project, IN_PLACE)


def test_root_shares_as_the_folders_owner(server, create, project):
    put(project / "roots-own", "closed", ROOT, 0o600)
    sandbox = create(metadata=sharing(server, project, IN_PLACE, ROOT))
    assert not succeeds(sandbox, "touch new; sudo cat roots-own")
    assert fingerprint(project)[project / "new"][1:3] == ALICE[:2]


def test_no_program_with_the_callers_rights_can_be_left_in_place(server, create, project):
    put(project / "setuid", "program", mode=0o4755)
    capable = put(project / "capable", "program", mode=0o755)
    os.setxattr(capable, "security.capability", struct.pack("5I", 0x2000000, 1 << 10, 0, 0, 0))
    sandbox = create(metadata=sharing(server, project, IN_PLACE))
    calls = ["os.open('a', os.O_CREAT, 0o4755)", "os.open('.', os.O_TMPFILE | os.O_RDWR, 0o2755)"]
    calls += ["os.mknod('b', 0o104755)", "os.fchmod(os.open('kept', 0), 0o4755)", "os.chmod('kept', 0o2755)"]
    calls += ["open('setuid', 'r+')", "open('capable', 'r+')"]
    for call in calls:
        said = attempt(sandbox, f'python -Sc "import os; {call}"', cwd="/workspace").stderr
        assert "Operation not permitted" in said or "Read-only file system" in said, call
    assert not succeeds(sandbox, "chmod u+s kept", "root")
    assert not int(run(sandbox, "grep CapBnd /proc/self/status").split()[1], 16) & 1 << 31  # CAP_SETFCAP
    assert run(sandbox, "chmod 755 kept; cat setuid; sudo id -u") == "program0"


@pytest.mark.only("container")
def test_a_fifo_is_covered_in_a_folder_that_root_inside_cannot_list(server, create, project):
    folders = {
        "of_another_group": ((ALICE[0], BOB[1]), 0o700),
        "of_the_team": ((BOB[0], TEAM_GROUP), 0o750),
        "unlisted": (BOB, 0o711),
    }
    for name, (owner, mode) in folders.items():
        os.mkfifo(put(project / name, owner=owner, mode=mode) / "fifo")
        os.chown(project / name / "fifo", *ALICE[:2])
    sandbox = create(metadata=sharing(server, project, IN_PLACE))
    assert succeeds(sandbox, "test -c of_another_group/fifo && ls -d unlisted/. && test ! -e unlisted/fifo")
    assert " /workspace/of_the_team/fifo " in run(sandbox, "cat /proc/self/mountinfo")


@pytest.mark.parametrize("mode", [COPY_ON_WRITE, READ_ONLY, IN_PLACE])
def test_the_hosts_sockets_and_fifos_lead_nowhere(server, create, project, mode):
    os.mkfifo(project / "src/fifo")
    os.chown(project / "src/fifo", *ALICE[:2])
    reading = os.open(project / "src/fifo", os.O_RDONLY | os.O_NONBLOCK)
    with listen_at(project / "src/socket"), open(reading, "rb") as fifo:
        sandbox = create(metadata=sharing(server, project, mode))
        assert "ConnectionRefusedError" in attempt(sandbox, f"{CONNECT} /workspace/src/socket").stderr
        assert succeeds(sandbox, "echo x 1<>src/fifo") == (TIER == "container")
        assert not fifo.read()
    if mode == READ_ONLY:
        return
    own = "import socket, time; s = socket.socket(socket.AF_UNIX); s.bind('/workspace/own'); s.listen()"
    launch(sandbox, f"{own}; print(1, flush=True); time.sleep(600)")
    assert succeeds(sandbox, f"{CONNECT} own")
    landlock_abi = ctypes.CDLL(None).syscall(444, None, 0, 1)
    with listen_at(project / "later"):
        assert succeeds(sandbox, f"{CONNECT} later") == (mode == IN_PLACE and landlock_abi < 9)


def test_what_is_mounted_in_the_folder_stays_outside(server, create, project):
    subprocess.run(["mount", "-t", "tmpfs", "below", project / "docs"], check=True)
    try:
        put(project / "docs/mounted", "mounted")
        assert not succeeds(create(metadata=sharing(server, project, IN_PLACE)), "ls docs/mounted")
        # The server was started before this was mounted.
        assert run(create(metadata=sharing(server, project / "docs", READ_ONLY)), "cat mounted") == "mounted"
    finally:
        subprocess.run(["umount", "--lazy", project / "docs"], check=True)


def test_what_cannot_be_shared_and_what_can_only_be_copied(server, project):
    closed = put(project / "closed", mode=0o700)
    bobs = put(closed / "bobs", owner=BOB)
    open_to_all = put(project / "open", mode=0o777)
    for folder, mode, caller, code, words in [
        (closed, READ_ONLY, BOB, errno.EACCES, "read the folder"),
        (closed, COPY_ON_WRITE, BOB, errno.EACCES, "read the folder"),
        (project, IN_PLACE, BOB, errno.EACCES, "write to the folder"),
        (open_to_all, IN_PLACE, BOB, errno.EPERM, "read-only"),
        (project / "kept", READ_ONLY, ALICE, errno.ENOTDIR, "only a folder"),
        (server.state_dir, READ_ONLY, ROOT, errno.EPERM, "state folder"),
        (server.state_dir / "api", READ_ONLY, ROOT, errno.EPERM, "state folder"),
        (server.state_dir.parent.parent, COPY_ON_WRITE, ROOT, errno.EPERM, "state folder"),
        (project, COPY_ON_WRITE, BOB, errno.EOPNOTSUPP, "belongs to uid"),
        (bobs, READ_ONLY, BOB, errno.EOPNOTSUPP, "does not find"),
        ("/proc/self", READ_ONLY, ROOT, errno.EOPNOTSUPP, "ext4"),
        (project, 3, ALICE, errno.EOPNOTSUPP, "another way"),
    ]:
        with pytest.raises(OSError, match=words) as refusal:
            offer(server, folder, mode, caller)
        assert refusal.value.errno == code, words


def test_the_door_outlasts_nonsense_and_silence(server, project):
    for message in (b"x", b"x" * 5000, struct.pack("II", 1, 0)):
        with knock(server) as door, pytest.raises(OSError, match="another way|only a folder"):
            door.send(message)
            hear(door)
    silent = [knock(server, BOB) for _ in range(70)]
    assert try_create(server, sharing(server, project), timeout=0).is_success
    for door in silent:
        door.close()


def test_a_share_serves_one_create_and_expires(server, project):
    team, stranger = Team(server), Team(server)
    metadata = sharing(server, project)
    share = metadata["hutch.shares"][:26]
    for wrong in (
        share,
        f"{share}:relative",
        f"{share}:/proc/a",
        f"{share}:/a\n{share}:/a/b",
        "../" * 9 + ":/a",
    ):
        assert team.try_create(metadata={"hutch.shares": wrong}).status_code == 400
    sandbox_id = team.create(metadata=metadata)
    for again in (team, stranger):
        assert "share the folder again" in again.try_create(metadata=metadata).text

    (shown,) = accepted(team.call("GET", f"/sandboxes/{sandbox_id}"))["shares"]
    assert shown == shown | {
        "path": "/workspace",
        "hostPath": str(project),
        "mode": "copy-on-write",
        "uid": ALICE[0],
    }
    (created,) = [
        event
        for event in events(server, sandbox_id, "--team", team.name)
        if event["type"] == "sandbox.create"
    ]
    assert created["data"]["shares"] == [shown]
    team.clear()

    metadata = sharing(server, project)
    record = host.pool(server) / "offers" / metadata["hutch.shares"][:26]
    os.utime(record, (0, record.stat().st_mtime - 301))
    assert try_create(server, metadata).status_code == 400
    assert try_create(server, sharing(server, project), timeout=0).is_success
    assert not record.exists()


def test_changes_count_against_the_disk_quota(server, create, project):
    sandbox = create(metadata=sharing(server, project) | {"hutch.disk_mb": "64"})
    assert "quota" in attempt(sandbox, "head -c 100M /dev/zero >/workspace/large").stderr
    sandbox.pause(keep_memory=False)
    assert changes(server, sandbox) == {"large": "added"}
    run(sandbox.connect(), "rm large")


def test_git_takes_its_index_for_fresh(server, create, project):
    git = ["git", "-C", project, "-c", "safe.directory=*", "-c", "user.name=a", "-c", "user.email=a@a"]
    for path in project.rglob("*"):
        os.utime(path, (1e9, 1e9))
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "first"]):
        subprocess.run([*git, *arguments], check=True)
    subprocess.run(["chown", "-R", "{}:{}".format(*ALICE), project / ".git"], check=True)
    sandbox = create(metadata=sharing(server, project))
    # It goes by the index's record of each file alone.
    assert run(sandbox, "git diff-files --name-only") == ""
    assert "kept" in run(sandbox, "GIT_CONFIG_COUNT=0 git diff-files --name-only")


def test_forks_snapshots_and_rollbacks_take_the_changes_along(server, project, tidy):
    sandbox = server.create(metadata=sharing(server, project))
    run(sandbox, "echo first >edited")
    saved = snapshot(server, sandbox, memory=False)
    run(sandbox, "echo second >edited; rm kept")
    (child,) = fork(server, sandbox)
    run(child, "echo child >>edited")
    assert changes(server, sandbox, snapshot=saved) == {"edited": "modified", "kept": "deleted"}
    roll_back(server, sandbox, saved)
    assert [run(one, "cat edited") for one in (sandbox, child)] == ["first", "second\nchild"]
    sandbox.kill()
    child.kill()
    later = server.create(template=saved)
    assert run(later, "cat edited kept") == "first\nkept"
    later.kill()
    Sandbox.delete_snapshot(saved, **server.options)
    wait_for(lambda: not host.pool_entries(server), "the share to go with its last user")


def test_a_folder_in_place_serves_no_copy_and_no_saved_memory(server, project, tidy):
    sandbox = server.create(metadata=sharing(server, project, IN_PLACE))
    saved = snapshot(server, sandbox, memory=False)
    refusals = [post(server, sandbox, "snapshots"), post(server, sandbox, "fork", memory=False)]
    for refusal in (*refusals, try_create(server, {}, templateID=saved)):
        assert refusal.status_code == 409 and "in place" in refusal.text
    assert not succeeds(server.create(template=saved, metadata={"hutch.shares": ""}), "ls kept")


def test_memory_and_changes_outlast_hibernation_a_restart_and_the_folders_move(start_server, project):
    server = start_server(HIBERNATING)
    sandbox = prime(server, server.create(metadata=sharing(server, project)), 7)
    run(sandbox, "echo new >edited; rm kept")
    launch(
        sandbox, "import time; held = open('/workspace/src/main.c'); print(1, flush=True); time.sleep(600)"
    )
    hibernate(server, sandbox)
    door = Path(door_of(server))
    server.stop()
    assert not door.exists()
    server.start()
    assert changes(server, sandbox) == {"edited": "modified", "kept": "deleted"}

    moved = project.rename(project.with_name("moved"))
    put(project)
    with pytest.raises(SandboxException, match="put it back"):
        sandbox.connect()
    assert diff(server, sandbox, path="/workspace")["folderMissing"]
    assert changes(server, sandbox) == {"edited": "added"}
    assert contents(server, sandbox, "/workspace/edited") == [(FILE, b"new\n")]

    shutil.rmtree(project)
    moved.rename(project)
    assert run(sandbox.connect(), "cat edited; ls").split() == ["new", "docs", "edited", "src"]
    assert count(server, sandbox) == 7


def test_changes_outlast_the_loss_of_a_running_sandboxs_processes(start_server, project):
    server = start_server()
    door = Path(door_of(server))
    watched, unwatched = (server.create(metadata=sharing(server, project)) for _ in range(2))
    for sandbox in (watched, unwatched):
        run(sandbox, "echo new >edited")
    os.kill(host.agent_pid(watched.sandbox_id), signal.SIGKILL)
    wait_for(lambda: detail(server, watched)["state"] == "paused", "the loss to be seen")
    # As in a restart of the host.
    server.stop()
    agent = host.agent_pid(unwatched.sandbox_id)
    os.kill(agent, signal.SIGKILL)
    host.wait_until_ended([agent])
    server.start()
    for sandbox in (watched, unwatched):
        assert changes(server, sandbox) == {"edited": "modified"}
        accepted(post(server, sandbox, "connect", memory=False, timeout=60))
        assert run(sandbox, "cat edited") == "new"

    # They also outlast the operator's ending all mounts.
    watched.pause(keep_memory=False)
    server.stop()
    server.settings["sandbox.host_folders"] = False
    server.start()
    assert accepted(server.api.get("/hutch/v1/server"))["share_door"] == "" and not door.exists()
    assert "sandbox.host_folders is off" in post(server, watched, "connect", memory=False, timeout=60).text
    listed = hutch("diff", watched.sandbox_id, env=server.env | {"XDG_STATE_HOME": str(project)})
    assert listed.stdout == "A edited\n" and "what it deleted is missing" in listed.stderr
    copied = hutch("run", "--mount", f"{project}:/data:ro", "cat", "/data/kept", env=server.env)
    assert copied.stdout == "kept\n" and "the server cannot mount folders" in copied.stderr
