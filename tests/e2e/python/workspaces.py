"""What the tests of `hutch run --workspace`, `diff` and `apply` share."""

import json
import os
import stat
import subprocess
from pathlib import Path

import pytest
from harness import hutch

IDENTITY = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
GIT_INSIDE = " ".join(["git", *IDENTITY])
both_ways = pytest.mark.parametrize("way", [[], ["--copy"]], ids=["mount", "copy"])


def git(folder, *arguments, **options):
    environment = os.environ | {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-C", folder, *IDENTITY, *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def fill(folder, files):
    """A value is the content, or a Path for a symlink."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Path):
            path.symlink_to(content)
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)


def commit_all(folder):
    git(folder, "init", "-qb", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "--allow-empty", "-qm", "first")


def picture(folder):
    """All that git would record of the files beneath the folder."""
    seen = {}
    for parent, folders, files in os.walk(folder):
        for path in (Path(parent, name) for name in folders + files):
            name, mode = str(path.relative_to(folder)), path.lstat().st_mode
            if stat.S_ISLNK(mode):
                seen[name] = path.readlink()
            elif stat.S_ISREG(mode):
                seen[name] = (path.read_bytes(), bool(mode & stat.S_IXUSR))
    return seen


def work(folder, script, *options, **more):
    """Runs the script on the folder, and returns the id of the paused sandbox."""
    result = hutch("run", "--json", "--workspace", folder, *options, "--", "bash", "-ec", script, **more)
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout.splitlines()[-1])["id"]


def state(server, sandbox_id):
    return server.api.get(f"/sandboxes/{sandbox_id}").json()["state"]


@pytest.fixture
def project(server, tmp_path, monkeypatch):
    """An empty folder. The CLI keeps its records beside it, and their sandboxes are killed in the end."""
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "records"))
    (tmp_path / "project").mkdir()
    yield tmp_path / "project"
    if left := [record.stem for record in tmp_path.glob("records/hutch/workspaces/*.json")]:
        hutch("kill", *left)
