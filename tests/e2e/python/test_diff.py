import json
import os
import subprocess

import pytest
from e2b import Sandbox
from harness import MIB, TIER
from outside.client import cli, succeed
from travel import HIBERNATING, PYTHON, accepted, detail, hibernate, numbers, prime, sandbox_ids, snapshot

from guest import output
from wire import assert_error

pytestmark = pytest.mark.usefixtures("tidy")

ODD_NAMES = ["with space", "tab\there", "new\nline", 'quo"te', "back\\slash", "é雪", "-dash", "\x1b[2J"]


def ask(server, sandbox, **query):
    return server.api.get(f"/hutch/v1/sandboxes/{sandbox.sandbox_id}/diff", params=query)


def changes(server, sandbox, **query):
    answer = accepted(ask(server, sandbox, **query))
    assert answer["truncated"] is False
    found = {entry["path"]: entry["change"] for entry in answer["changes"]}
    assert len(found) == len(answer["changes"])
    return found


def test_a_fresh_sandbox_differs_in_nothing(server, sandbox):
    sandbox.commands.run("cat /etc/passwd; echo x >/dev/shm/x")
    assert changes(server, sandbox) == {}
    assert (
        succeed(server, "diff", sandbox.sandbox_id)
        == succeed(server, "diff", sandbox.sandbox_id, "--patch")
        == ""
    )
    assert sandbox_ids(server) == {sandbox.sandbox_id}


def test_each_kind_of_change_from_the_template(server, sandbox):
    sandbox.commands.run(
        "mkdir /srv/d; echo x >/srv/d/file; ln -s /etc /srv/link; mkfifo /srv/fifo; echo x >>/etc/issue;"
        "rm /etc/issue.net; chmod 600 /etc/debian_version; chown user /etc/shells; ln -sfn bash /usr/bin/sh;"
        "touch /etc/passwd; cp -p /etc/group /g; mv /g /etc/group; touch /passing; rm /passing",
        user="root",
    )
    expected = [
        ("M", "/etc/debian_version", "file"),
        ("M", "/etc/issue", "file"),
        ("D", "/etc/issue.net", "file"),
        ("M", "/etc/shells", "file"),
        ("A", "/srv/d", "directory"),
        ("A", "/srv/d/file", "file"),
        *([] if TIER == "gvisor" else [("A", "/srv/fifo", None)]),  # gVisor keeps it in memory.
        ("A", "/srv/link", "symlink"),
        ("M", "/usr/bin/sh", "symlink"),
    ]
    lines = succeed(server, "diff", sandbox.sandbox_id).splitlines()
    assert [line.rstrip("/") for line in lines] == [f"{letter} {path}" for letter, path, _ in expected]
    entries = json.loads(succeed(server, "diff", sandbox.sandbox_id, "--json"))
    words = {"A": "added", "M": "modified", "D": "deleted"}
    for entry, (letter, path, kind) in zip(entries, expected, strict=True):
        assert (entry["id"], entry["path"], entry["change"]) == (path, path, words[letter])
        assert kind in (entry["type"], None)


def test_folders_of_the_template_that_are_renamed_or_replaced(server, sandbox):
    inside = output(sandbox, "cd /etc/skel; find . -mindepth 1 -printf '/%P\\n'").split()
    assert inside
    sandbox.commands.run("import os; os.system('mv /etc/skel /etc/moved')", shell=PYTHON, user="root")
    expected = {f"/etc/skel{path}": "deleted" for path in ["", *inside]}
    assert changes(server, sandbox) == expected | {f"/etc/moved{path}": "added" for path in ["", *inside]}

    # The new folder hides the old one, though one file is as it was.
    sandbox.commands.run(
        f"mkdir /etc/skel; cp -p /etc/moved{inside[0]} /etc/skel; rm -r /etc/moved", user="root"
    )
    assert changes(server, sandbox) == {f"/etc/skel{path}": "deleted" for path in inside[1:]}


@pytest.mark.parametrize("memory", [True, False])
def test_changes_since_a_snapshot(server, sandbox, memory):
    sandbox.commands.run(
        "for name in same gone edited touched turned; do echo old >$name; done; sudo mv /etc/issue /srv;"
        "echo x | sudo tee -a /etc/issue.net; touch -d 2001-01-01 edited"
    )
    saved = snapshot(server, sandbox, memory=memory)
    assert changes(server, sandbox, snapshot=saved) == {}
    # Neither its size nor its time gives the edit away.
    sandbox.commands.run(
        "echo new >edited; touch -d 2001-01-01 edited; touch touched new; rm gone turned; mkdir turned;"
        "touch turned/inner; sudo cp /srv/issue /etc; sudo rm /etc/shells"
    )
    assert changes(server, sandbox, snapshot=saved) == {
        "/etc/issue": "added",
        "/etc/shells": "deleted",
        "/home/user/edited": "modified",
        "/home/user/gone": "deleted",
        "/home/user/new": "added",
        "/home/user/turned": "modified",
        "/home/user/turned/inner": "added",
    }
    assert changes(server, Sandbox.create(saved), snapshot=saved) == {}
    assert "D /home/user/gone\n" in succeed(server, "diff", sandbox.sandbox_id, saved)


def test_a_touched_file_is_listed_only_if_it_is_too_large_to_compare(server, sandbox):
    sandbox.commands.run("truncate -s 64M small; truncate -s 65M large untouched")
    saved = snapshot(server, sandbox, memory=False)
    sandbox.commands.run("touch small large")
    assert changes(server, sandbox, snapshot=saved) == {"/home/user/large": "modified"}


def test_odd_names_are_exact_in_json_and_harmless_on_a_terminal(server, sandbox):
    make = f"for name in {ODD_NAMES} + [b'bad\\xff']: open(name, 'w').close()"
    sandbox.commands.run(make, shell=PYTHON)
    found = changes(server, sandbox)
    assert len(found) == len(ODD_NAMES) + 1
    assert {f"/home/user/{name}" for name in ODD_NAMES} < set(found)
    printed = succeed(server, "diff", sandbox.sandbox_id, text=False)
    assert len(printed.splitlines()) == len(found)
    assert b"\x1b" not in printed


def test_the_patch_turns_the_old_text_files_into_the_new(server, sandbox, tmp_path):
    lines = [b"line %d\n" % number for number in range(300)]
    old = {
        "long": b"".join(lines),
        "deleted": b"gone\n",
        "emptied": b"text\n",
        "gains a newline": b"a\nb",
        "loses a newline": b"a\nb\n",
        "crlf": b"a\r\nb\r\n",
        "like a patch": b"-- a\n++ b\n@@ c\n",
        **dict.fromkeys(ODD_NAMES, b"old\n"),
    }
    new = {
        "long": b"".join([b"first\n", *lines[:100], *lines[103:107], b"x\n", *lines[107:299]]),
        "folder/added": "é雪\n".encode(),
        "emptied": b"",
        "gains a newline": b"a\nb\n",
        "loses a newline": b"a\nb",
        "crlf": b"a\r\nc\r\n",
        "like a patch": b"++ b\n-- a\n\\ d\n",
        **dict.fromkeys(ODD_NAMES, b"new\n"),
    }

    def plant(files):
        script = (
            "import pathlib, shutil; shutil.rmtree('tree', ignore_errors=True)\n"
            f"for name, data in {files}.items():\n"
            "    path = pathlib.Path('tree', name); path.parent.mkdir(exist_ok=True); path.write_bytes(data)"
        )
        sandbox.commands.run(script, shell=PYTHON)

    plant(old)
    saved = snapshot(server, sandbox, memory=False)
    plant(new)
    patch = succeed(server, "diff", sandbox.sandbox_id, saved, "--patch", text=False)
    assert b"line 200" not in patch

    tree = tmp_path / "home/user/tree"
    tree.mkdir(parents=True)
    for name, data in old.items():
        (tree / name).write_bytes(data)
    alone = os.environ | {"GIT_CEILING_DIRECTORIES": str(tmp_path.parent)}
    applied = subprocess.run(["git", "apply"], input=patch, cwd=tmp_path, env=alone, capture_output=True)
    assert applied.returncode == 0, (applied.stderr, patch)
    assert {
        str(path.relative_to(tree)): path.read_bytes() for path in tree.rglob("*") if path.is_file()
    } == new


def test_the_patch_holds_no_binary_data_and_follows_no_symlink(server, sandbox):
    sandbox.commands.run(
        r"printf 'hidden\0bytes' >binary; printf 'caf\xe9\n' >latin;"
        "ln -s /etc/passwd link; mkfifo fifo; echo hi >text"
    )
    answer = accepted(ask(server, sandbox, patch="true"))
    assert len(answer["changes"]) == 5
    assert "+hi\n" in answer["patch"]
    assert "hidden" not in answer["patch"]
    assert "root:" not in answer["patch"]
    assert "patch" not in accepted(ask(server, sandbox))


def test_a_sandbox_cannot_hide_its_changes_by_breaking_its_programs(server, sandbox):
    sandbox.commands.run(
        "mkdir -m 0 /locked; echo x >/locked/secret; rm /usr/bin/{diff,find,ls}", user="root"
    )
    assert changes(server, sandbox) == {
        **dict.fromkeys(["/locked", "/locked/secret"], "added"),
        **dict.fromkeys(["/usr/bin/diff", "/usr/bin/find", "/usr/bin/ls"], "deleted"),
    }


def test_a_very_deep_tree_is_listed_or_said_to_be_cut(server, sandbox):
    sandbox.commands.run("import os\nfor _ in range(2500): os.mkdir('d'); os.chdir('d')", shell=PYTHON)
    answer = accepted(ask(server, sandbox))
    assert answer["truncated"] or len(answer["changes"]) == 2500


def test_a_diff_stops_at_its_limits_and_says_so(server, sandbox):
    sandbox.commands.run("for name in $(seq 40); do seq 90000 >text$name; done")
    answer = accepted(ask(server, sandbox, patch="true"))
    assert answer["truncated"] is True
    assert 8 * MIB < len(answer["patch"]) <= 16 * MIB
    assert cli(server, "diff", sandbox.sandbox_id, "--patch").stderr

    # Links are the quickest names to make.
    links = "import os\nfor n in range(100_001): os.link(f'text{n % 40 + 1}', str(n))"
    sandbox.commands.run(links, shell=PYTHON)
    answer = accepted(ask(server, sandbox))
    assert (answer["truncated"], len(answer["changes"])) == (True, 100_000)


def test_an_unknown_snapshot_is_named(server, sandbox):
    assert_error(ask(server, sandbox, snapshot="no-such-snapshot"), 404, "no-such-snapshot")


def test_a_paused_sandbox_is_compared_without_waking_it(start_server):
    server = start_server(HIBERNATING)
    hibernated, on_disk = (prime(server, server.create()) for _ in range(2))
    hibernate(server, hibernated)
    on_disk.pause(mode="filesystem")
    for sandbox in (hibernated, on_disk):
        assert changes(server, sandbox)["/home/user/number"] == "added"
        assert detail(server, sandbox)["state"] == "paused"
    assert numbers(server, hibernated.connect()) == (1, 1)
