"""Getting work back: `hutch diff` and `hutch apply` on a workspace."""

import json
import os
import random
import shutil
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest
from harness import HUTCH, hutch, wait_for
from test_cli import pretender, started  # noqa: F401
from workspaces import GIT_INSIDE, both_ways, commit_all, fill, git, picture, state, work

NAMES = ["a", "b", "a b", " a", "-a", "é", 'q"\\', "t\tn\n", "\x1b[1m", os.fsdecode(b"\xff"), "dev", "null"]
LINES = [b"one\n", b"two\r\n", b"\n", b"-- a/x\n", b"@@ -1 +1 @@\n", b"\\ no\n", b"\xe9 \n", b"\x1b[2J\n"]
NOBODY = 65534


def random_content(rng):
    kind = rng.random()
    if kind < 0.15:
        return b""
    if kind < 0.35:
        return b"\0" + rng.randbytes(rng.randrange(300))
    return b"".join(rng.choices(LINES, k=rng.randint(1, 20))) + rng.choice([b"", b"end"])


def mutate(rng, folder, depth=0):
    """Leaves no folder empty, since git knows none."""
    folder.mkdir(exist_ok=True)
    for path in (folder / name for name in rng.sample(NAMES, 7)):
        is_folder = path.is_dir() and not path.is_symlink()
        is_file = path.is_file() and not path.is_symlink()
        choice = rng.random()
        if is_file and choice < 0.2:
            path.chmod(path.stat().st_mode ^ 0o111)
        elif is_file and choice < 0.5:
            old = path.read_bytes()
            path.write_bytes(old[: rng.randint(0, len(old))] + random_content(rng) + old[len(old) // 2 :])
        elif is_folder and choice < 0.6:
            mutate(rng, path, depth + 1)
        else:
            shutil.rmtree(path) if is_folder else path.unlink(missing_ok=True)
            create(rng, path, depth)
    (folder / "anchor").touch()


def create(rng, path, depth):
    choice = rng.random()
    if choice < (0.7, 0.25, 0)[depth]:
        mutate(rng, path, depth + 1)
    elif choice > 0.9:
        path.symlink_to(rng.choice(NAMES))
    elif choice < 0.8:
        path.write_bytes(random_content(rng))
        path.chmod(rng.choice([0o644, 0o755]))


def applied(sandbox_id, *arguments, **options):
    result = hutch("apply", sandbox_id, *arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout.splitlines()


def refused(sandbox_id, *arguments, **options):
    result = hutch("apply", sandbox_id, *arguments, **options)
    assert (result.returncode, result.stdout) == (1, "")
    return result.stderr


def go_on(sandbox_id, script):
    hutch("exec", "-w", "/workspace", sandbox_id, "sh", "-ec", script, check=True)


@both_ways
def test_random_changes_come_back_by_git_apply_and_by_apply(server, project, tmp_path, way):
    rng, wanted, patched = random.Random(len(way)), tmp_path / "wanted", tmp_path / "patched"
    for _ in range(3):
        mutate(rng, project)
    for copy in wanted, patched:
        shutil.copytree(project, copy, symlinks=True)
    for _ in range(2):
        mutate(rng, wanted)
    before, archive = picture(project), subprocess.check_output(["tar", "-cC", wanted, "."])
    sandbox_id = work(project, "find . -mindepth 1 -delete; tar -x", *way, input=archive, text=False)
    assert picture(project) == before

    patch = hutch("diff", sandbox_id, "--patch", text=False, check=True).stdout
    for mark in [b"GIT binary", b"old mode", b"new file mode 120000", b"deleted file", b"\n\\ No newline"]:
        assert mark in patch
    git(patched, "apply", "--whitespace=nowarn", input=patch)
    assert picture(patched) == picture(wanted)

    listed = hutch("diff", sandbox_id).stdout.splitlines()
    assert applied(sandbox_id, "--dry-run") == listed and picture(project) == before
    assert applied(sandbox_id) == listed and picture(project) == picture(wanted)
    assert applied(sandbox_id) == []
    assert state(server, sandbox_id) == "paused"


@both_ways
@pytest.mark.one_host("it mounts a folder")
def test_a_change_outside_stops_it_and_parts_go_through(project, way):
    fill(project, dict.fromkeys(["edited", "deleted", "doomed", "same", "own", "d/f", "e/f", "tool"], "old"))
    script = "for f in edited deleted same added d/f tool; do printf new >$f; done; rm doomed; mkdir -p n/m"
    sandbox_id = work(project, f"{script}; printf new >n/m/f; ln -s own link", *way)

    times = (project / "edited").stat()
    fill(
        project, {"edited": "our", "doomed": "our", "added": "our", "same": "new", "own": "our", "e/f": "our"}
    )
    os.utime(project / "edited", ns=(times.st_atime_ns, times.st_mtime_ns))
    (project / "deleted").unlink()
    (project / "tool").chmod(0o755)
    (project / "d").rename(project / "was-d")
    (project / "e").rename(project / "d")
    before = picture(project)
    stopped = [line.split()[3] for line in refused(sandbox_id).splitlines()[:-1]]
    assert stopped == ["added:", "d/f:", "deleted:", "doomed:", "edited:", "tool:"]
    assert picture(project) == before
    assert ("edited was changed outside too" in hutch("diff", sandbox_id, "--patch").stderr) == (not way)

    for _ in range(2):
        applied(sandbox_id, "./n/", "/workspace/link", project / "same")
        assert picture(project) == before | {"n/m/f": (b"new", False), "link": Path("own")}
    assert 'no "typo" in the workspace' in refused(sandbox_id, "typo")
    assert "is not in the workspace" in refused(sandbox_id, "../outside")
    assert applied(sandbox_id, "--force", "edited", "doomed") == ["D doomed", "M edited"]
    assert (project / "edited").read_text() == "new" and (project / "own").read_text() == "our"


@pytest.mark.one_host("it mounts a folder")
def test_a_file_that_was_deleted_outside_during_the_run_stays_so(project, tmp_path):
    fill(project, {"d/a": "old"})
    script = "echo new >d/a; echo $E2B_SANDBOX_ID; cat"
    with started("run", "--workspace", project, "--", "sh", "-c", script, stdin=subprocess.PIPE) as process:
        sandbox_id = process.stdout.readline().decode().strip()
        wait_for(lambda: any(path.stat().st_size for path in tmp_path.rglob("*.names")), "the census")
        shutil.rmtree(project / "d")
        process.communicate()
    assert "cannot apply d/a: it was deleted outside" in refused(sandbox_id)


@pytest.mark.one_host("it mounts a folder")
def test_the_census_outlasts_a_short_command(project):
    fill(project, dict.fromkeys([*(f"a/{i}" for i in range(3000)), "gone", "d/f", "e/f"], "old"))
    sandbox_id = work(project, "true", "--keep")
    go_on(sandbox_id, "echo new | tee gone d/f")
    assert applied(sandbox_id, "--dry-run") == ["M d/f", "M gone"]
    (project / "gone").unlink()
    (project / "d").rename(project / "was-d")
    (project / "e").rename(project / "d")
    (project / "d/hides-the-rename").touch()
    assert [line.split()[3] for line in refused(sandbox_id).splitlines()[:-1]] == ["d/f:", "gone:"]


def test_a_moved_folder_keeps_its_files_when_the_old_one_goes(project):
    fill(project, {"src/a": "precious"})
    sandbox_id = work(project, "mv src lib")
    assert applied(sandbox_id, "src") == ["D src/a"]
    assert applied(sandbox_id) == ["A lib/a"]
    assert applied(sandbox_id) == [] and picture(project) == {"lib/a": (b"precious", False)}


@both_ways
def test_work_can_go_on_after_an_apply(project, way):
    fill(project, {"a": "0", "b": "0"})
    sandbox_id = work(project, "printf 1 >a; printf 1 >b", *way)
    assert applied(sandbox_id) == ["M a", "M b"]
    hutch("resume", sandbox_id, check=True)
    go_on(sandbox_id, "printf 2 >a; printf 0 >b")
    assert applied(sandbox_id) == ["M a", "M b"]
    assert picture(project) == {"a": (b"2", False), "b": (b"0", False)}
    go_on(sandbox_id, "printf 3 >a")
    fill(project, {"a": "ours"})
    assert "cannot apply a: it was changed outside" in refused(sandbox_id)


@both_ways
def test_no_link_is_followed(project, tmp_path, way):
    outside = tmp_path / "outside"
    fill(outside, {"f": "safe"})
    fill(project, {"to-folder": outside, "to-file": outside / "f", "swapped/f": "old"})
    script = "rm to-*; mkdir to-folder; echo x | tee to-file to-folder/f swapped/f swapped/new"
    sandbox_id = work(project, script, *way)
    shutil.rmtree(project / "swapped")
    (project / "swapped").symlink_to(outside)

    refused(sandbox_id)
    assert applied(sandbox_id, "to-folder/f", "to-file") == ["M to-file", "M to-folder", "A to-folder/f"]
    hutch("apply", "--force", sandbox_id)
    assert picture(outside) == {"f": (b"safe", False)}


def test_nothing_is_written_under_a_git_of_any_spelling(project):
    commit_all(project)
    git(project, "init", "-q", "--bare", "store")
    spellings = [".GIT", ".git.", ".git ", "git~1", ".g\u200cit", ".git::$x", "a\\.git", "sub/.git"]
    script = "".join(f"mkdir -p '{name}'; echo x >'{name}/config'; " for name in spellings)
    script += "echo x | tee -a .git/config .git/hooks/pre-commit store/config .gitignore .github; "
    before = picture(project)
    sandbox_id = work(
        project, script + "git init -q --bare /tmp/b; cp -r /tmp/b bare; mkdir w; echo x >w/.git"
    )

    assert "/config" not in hutch("diff", sandbox_id).stdout.replace("store/config", "").replace(
        "bare/config", ""
    )
    assert "nothing under a .git is applied" in refused(sandbox_id, ".git/config")
    result = hutch("apply", "--force", sandbox_id, check=True)
    assert picture(project) == before | dict.fromkeys([".gitignore", ".github"], (b"x\n", False))
    assert "left out bare/" in result.stderr and "and all else under a .git" in result.stderr


@pytest.mark.parametrize(("way", "tidy_up"), [([], "true"), (["--copy"], "git gc -q")], ids=["mount", "copy"])
def test_commits_come_back_as_a_bundle(project, tmp_path, way, tidy_up):
    fill(project, {"a": "0"})
    commit_all(project)
    script = f"echo 1 >a; {GIT_INSIDE} commit -qam second; git switch -qc idea; echo 2 >b; git add b; "
    script += f"{GIT_INSIDE} commit -qm third; {tidy_up}; git rev-parse HEAD >.git/refs/heads/main.lock; "
    script += "echo '[broken' >>.git/config"
    sandbox_id = work(project, script, *way)

    # The project's own git would fail, and any that read the sandbox's, project's or user's settings.
    good = (project / ".git/config").read_bytes()
    fill(project, {".git/config": "[broken", "bin/git": "#!/bin/false"})
    (project / "bin/git").chmod(0o755)
    fill(tmp_path, {".gitconfig": "[broken"})
    before = picture(project / ".git")
    variables = os.environ | {"HOME": str(tmp_path), "PATH": f"{project}/bin:{os.environ['PATH']}"}
    result = hutch("apply", sandbox_id, *["--bundle=../it's"] * len(way), env=variables, cwd=project)
    assert (result.returncode, result.stdout) == (0, "M a\nA b\n"), result.stderr
    assert picture(project / ".git") == before

    fill(project, {".git/config": good})
    subprocess.run(result.stderr.partition("bundle: ")[2], shell=True, cwd=project, check=True)
    assert git(project, "log", "--format=%s", f"hutch-{sandbox_id}/idea") == b"third\nsecond\nfirst\n"
    assert git(project, "log", "-1", "--format=%s", f"hutch-{sandbox_id}/main") == b"second\n"
    assert "bundle" not in json.loads(applied(sandbox_id, "--json")[0])


def test_commits_that_git_finds_fault_with_stay_inside(project, tmp_path):
    script = "git init -q; blob=$(git hash-object -w /dev/null); "
    script += "tree=$(printf '100644 blob %s\\t.GIT\\n' $blob | git mktree); "
    sandbox_id = work(project, script + f"git branch odd $({GIT_INSIDE} commit-tree -m odd $tree)")
    assert "hasDotgit" in refused(sandbox_id)
    assert {path.suffix for path in tmp_path.glob("records/hutch/workspaces/*")} <= {".json", ".names"}


def test_modes_owners_and_special_files(project):
    fill(project, {"secret": "0", "shared": "0"})
    (project / "secret").chmod(0o600)
    os.link(project / "shared", project.parent / "other-name")
    for path in project, *project.iterdir():
        os.chown(path, NOBODY, NOBODY)
    script = (
        "mkdir -m 777 d e; echo 1 | tee secret shared d/setuid own; chmod 666 secret; chmod 6777 d/setuid"
    )
    applied(work(project, f"{script}; chmod 600 own; mkfifo pipe", "--copy"), umask=0o022)

    found = {str(path.relative_to(project)): path.lstat() for path in project.rglob("*")}
    modes = {"secret": 0o600, "shared": 0o644, "own": 0o600, "d": 0o755, "d/setuid": 0o755, "e": 0o755}
    assert {name: stat.S_IMODE(st.st_mode) for name, st in found.items()} == modes
    assert {(st.st_uid, st.st_gid) for st in found.values()} == {(NOBODY, NOBODY)}
    assert (project.parent / "other-name").read_text() == "0"


def test_what_the_copy_never_had_is_spared(project):
    fill(project, {".gitignore": "*.env", "gone/a": "", "gone/key.env": "ours", "kept/key.env": "ours"})
    fill(project, {"top.env": "ours"})
    sandbox_id = work(project, "rm -r gone kept; touch kept top.env", "--copy")
    assert "top.env: the folder has another, which was left out of the copy" in refused(sandbox_id)
    assert "a folder that holds other files" in refused(sandbox_id, "--force")
    assert applied(sandbox_id, "gone") == ["D gone/a"]
    assert set(picture(project)) == {".gitignore", "gone/key.env", "kept/key.env", "top.env"}


def test_a_full_disk_changes_nothing(project):
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k", "small", project], check=True)
    try:
        fill(project, {"a": "old", "b": "old"})
        sandbox_id = work(project, "echo new >a; rm b; mkdir c; head -c 1M /dev/urandom >c/large", "--copy")
        assert "No space left on device; nothing was applied" in refused(sandbox_id)
        assert {path.name: path.read_text() for path in project.iterdir()} == {"a": "old", "b": "old"}
    finally:
        subprocess.run(["umount", project], check=True)


@pytest.mark.one_host("it mounts a folder")
def test_only_the_callers_record_says_where_to_write(project, tmp_path):
    sandbox_id = work(project, "touch new")
    another_user = os.environ | {"XDG_STATE_HOME": str(tmp_path / "another")}
    assert "no workspace that you made on this machine" in refused(sandbox_id, env=another_user)
    assert hutch("diff", sandbox_id, env=another_user).stdout == "A new\n"
    assert 'there is no sandbox "nosuch"' in refused("nosuch")

    project.rename(tmp_path / "moved")
    project.mkdir()
    assert "is no longer the folder" in refused(sandbox_id)


def test_a_workspace_cannot_rewrite_the_records(project, tmp_path):
    sandbox_id = work(tmp_path, "echo x | tee fine records/hutch/workspaces/$E2B_SANDBOX_ID.json", "--copy")
    assert applied(sandbox_id, "--force") == ["A fine"]


def test_a_servers_list_is_not_trusted(project, pretender):  # noqa: F811
    sandbox_id = work(project, "true")
    for path in ["../outside", "a/../../outside", "/etc/outside", "a//b", ".", ""]:
        change = {"path": f"/workspace/{path}", "change": "added", "type": "file"}
        pretender.answers["diff"] = {"changes": [change]}
        assert "no path in the workspace" in refused(sandbox_id, env=pretender.env)
    pretender.answers["diff"] = {"changes": [change | {"path": "/workspace/a"}]}
    assert "cannot fetch a: " in refused(sandbox_id, env=pretender.env)
    pretender.answers["diff"]["truncated"] = True
    assert "too many changes to list: name the files" in refused(sandbox_id, env=pretender.env)
    assert picture(project) == {}


def test_it_writes_only_what_the_caller_may(server):
    with tempfile.TemporaryDirectory() as name:
        home, project = Path(name), Path(name, "project")
        fill(project, {"a": "old", "locked/a": "old"})
        for path in home, project, project / "a":
            os.chown(path, NOBODY, NOBODY)
        caller = {"executable": shutil.copy(HUTCH, home), "user": NOBODY, "group": NOBODY, "extra_groups": []}
        caller["env"] = server.env | {"HOME": name}
        sandbox_id = work(project, "echo new | tee a locked/a", "--copy", **caller)
        assert "cannot apply locked/a: you may not write to its folder" in refused(sandbox_id, **caller)
        assert applied(sandbox_id, "a", **caller) == ["M a"]
        assert (home / f".local/state/hutch/workspaces/{sandbox_id}.json").exists()
        hutch("kill", sandbox_id, check=True, **caller)


def test_no_escape_reaches_a_terminal(project):
    sandbox_id = work(project, "printf '\\e]0;title\\a\\r\\xc2\\x9b\\n' >$'\\e[2Jname'")
    for call in ["diff"], ["diff", "--patch"], ["apply"]:
        ours, theirs = os.openpty()
        subprocess.run([HUTCH, *call, sandbox_id], stdout=theirs, stderr=theirs, check=True)
        shown = os.read(ours, 4096).replace(b"\r\n", b"")
        os.close(ours)
        os.close(theirs)
        assert b"2Jname" in shown and all(32 <= byte < 127 for byte in shown)
