"""The copy that stands in for a mount: what it holds, and what it refuses."""

import json
import os
import random
from pathlib import Path

import pytest
from harness import MIB, hutch
from workspaces import commit_all, fill, git, work

LIST = "find . -name .git -prune -o ! -type d -printf '%P\\0'"
NAMES = ["a", "b", "ab", "a.o", "b.c", ".h", "a b", "a ", "#a", "!a", "[a]", "*", "é"]
PARTS = ["a", "b", "ab", "*", "*", "**", "?", "a*", "*.o", "*.[ch]", "[!a]", "[a-b]*", "a b", "é", "??"]
PARTS += ["\\#a", "#a", "\\!a", "\\[a]", "\\*", "a\\ ", "[a", "a\\", "[[:alpha:]]", "***"]


def copied(folder):
    result = hutch("run", "--copy", "--workspace", folder, "--", "sh", "-c", LIST)
    assert result.returncode == 0, result.stderr
    return set(result.stdout.split("\0")[:-1])


def random_rules(rng):
    def rule():
        body = "/".join(rng.choices(PARTS, k=rng.choice([1, 1, 1, 2, 2, 3])))
        return rng.choice(["", "", "!"]) + rng.choice(["", "", "/"]) + body + rng.choice(["", "", "/", "  "])

    text = rng.choice(["\n", "\r\n"]).join(rule() for _ in range(rng.randint(1, 5)))
    return rng.choice(["", "\ufeff"]) + text + rng.choice(["", "\n", "\r\n"])


def grow(rng, folder, depth):
    folder.mkdir()
    if depth == 0 or rng.random() < 0.3:
        (folder / ".gitignore").write_bytes(random_rules(rng).encode())
    for name in rng.sample(NAMES, 5):
        if depth < 2 and rng.random() < 0.4:
            grow(rng, folder / name, depth + 1)
        else:
            (folder / name).touch()


def test_it_leaves_out_what_git_ignores(project):
    rng = random.Random(9)
    for number in range(60):
        grow(rng, project / f"case{number}", 0)
    git(project, "init", "-q")
    wanted = set(git(project, "ls-files", "-zo", "--exclude-standard").decode().split("\0")[:-1])
    ignored = git(project, "ls-files", "-zoi", "--exclude-standard").count(0)
    assert len(wanted) > 300 and ignored > 300
    assert copied(project) == wanted


@pytest.mark.parametrize(("index", "hashes"), [(2, "sha1"), (4, "sha256")])
def test_tracked_files_and_the_rules_around_a_folder_count(project, index, hashes):
    names = ["kept.log", "lost.log", "build/kept", "build/lost", "private", "inner/own.log", "inner/x"]
    fill(project, {".gitignore": "*.log\nbuild/\n", "part/inner/.gitignore": "x"})
    fill(project / "part", dict.fromkeys(names, ""))
    git(project, "init", "-q", f"--object-format={hashes}")
    git(project, "add", "-f", "part/kept.log")
    git(project, "add", "-fN", "part/build/kept")
    git(project, "update-index", f"--index-version={index}")
    git(project / "part/inner", "init", "-q")
    fill(project, {".git/info/exclude": "/part/private"})
    assert copied(project / "part") == {"kept.log", "build/kept", "inner/own.log", "inner/.gitignore"}
    assert copied(project / "part/build") == {"kept", "lost"}


def test_a_further_work_tree_has_the_excludes_of_its_repository(project, tmp_path):
    commit_all(project)
    git(project, "worktree", "add", "-q", tmp_path / "other")
    fill(project, {".git/info/exclude": "private"})
    fill(tmp_path / "other", {"private": "", "public": ""})
    assert copied(tmp_path / "other") == {"public"}


def test_it_is_faithful_and_says_that_it_is_a_copy(project):
    large = random.Random(1).randbytes(3 * MIB)
    fill(project, {"large": large, "tool": "#!/bin/sh\necho ran", "out": Path("/etc/hostname")})
    fill(project, {os.fsdecode(b"odd\n\xff"): ""})
    (project / "tool").chmod(0o4755)
    commit_all(project)
    os.mkfifo(project / "pipe")
    script = "git status --short; ./tool; stat -c '%U %a' . tool; readlink out; git fsck"
    result = hutch("run", "--copy", "--workspace", project, "--", "sh", "-ec", script)
    assert result.stdout == "ran\nuser 755\nuser 755\n/etc/hostname\n"
    assert f"copying {project}, without what git ignores (--copy was given)" in result.stderr
    assert f"skipped {project}/pipe" in result.stderr
    assert "has changed nothing" in result.stderr


def test_a_read_only_mount_is_copied_whole(project):
    fill(project, {".gitignore": "*.csv", "a.csv": "1"})
    result = hutch(
        "run", "--copy", f"--mount={project}:/data:ro", "sh", "-c", "cat /data/a.csv; : >/data/new"
    )
    assert (result.stdout, result.returncode) == ("1", 2)
    assert "Permission denied" in result.stderr


def test_what_a_copy_cannot_give_is_refused_by_name(server, project):
    before = server.api.get("/v2/sandboxes").json()
    for options, cause in [
        (["--workspace", project, "--write"], "--write needs a mount"),
        (["--mount", f"{project}:/data"], "--mount without :ro needs a mount"),
        (["--mount", f"{project}:/etc:ro"], "the template has something at /etc"),
    ]:
        result = hutch("run", "--copy", *options, "--", "true")
        assert result.returncode == 1 and cause in result.stderr.splitlines()[-1]
    assert server.api.get("/v2/sandboxes").json() == before


def test_a_copy_that_does_not_fit_leaves_nothing(server, project):
    before = server.api.get("/v2/sandboxes").json()
    fill(project, {"large": b"x" * 40 * MIB})
    result = hutch("run", "--copy", "--disk=16M", "--workspace", project, "--", "true")
    assert result.returncode == 1 and f"cannot copy {project}" in result.stderr and "large" in result.stderr
    assert server.api.get("/v2/sandboxes").json() == before


def test_its_snapshot_goes_with_the_sandbox(server, project, tmp_path):
    def snapshots():
        return len(server.api.get("/snapshots").json())

    before = snapshots()
    killed, vanished, alive = (work(project, "touch a", "--copy") for _ in range(3))
    assert snapshots() == before + 3
    hutch("kill", killed, check=True)
    assert snapshots() == before + 2

    server.api.delete(f"/sandboxes/{vanished}").raise_for_status()
    records = tmp_path / "records/hutch/workspaces"
    for record in records.iterdir():
        os.utime(record, (0, 0))
    latest = work(project, "true", "--copy")
    assert {record.stem for record in records.iterdir()} == {alive, latest}
    assert snapshots() == before + 2

    hutch("snapshot", "rm", json.loads((records / f"{alive}.json").read_text())["baseline"], check=True)
    assert f'"hutch cp {alive}:/workspace DIR"' in hutch("apply", alive).stderr
