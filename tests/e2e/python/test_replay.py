"""`hutch replay`: a sandbox's record, done again."""

import json

import pytest
from e2b import PtySize, TimeoutException
from harness import wait_for
from teams import cli, succeed
from trail import data_of, end_of, serving
from travel import accepted, fork, sandbox_ids, snapshot

from guest import after, attempt, detach
from wire import Envd, shell, started_pid


@pytest.fixture(scope="module")
def keeping(state_folders):
    with serving(state_folders[1], {"audit.uploads": "1K"}) as server:
        yield server


def replay(server, sandbox, *options):
    before = sandbox_ids(server)
    done = cli(server, "replay", "--json", sandbox.sandbox_id, *options)
    assert done.stdout, done.stderr
    report = json.loads(done.stdout)
    assert done.returncode == (0 if report["alike"] else 1)
    assert sandbox_ids(server) - before == ({report["replay"]} if "--keep" in options else set())
    return report


def test_a_whole_session_comes_out_alike_in_a_sandbox_like_it(keeping):
    limits = {"hutch.memory_mb": "96", "hutch.cpus": "1.5", "app": "mine"}
    with keeping.create(metadata=limits, network={"allow_out": ["a.test"]}, envs={"A": "1"}) as box:
        box.files.write_files([{"path": "a", "data": bytes(range(256))}, {"path": "é b", "data": ""}])
        box.files.write("/root/own", "x", user="root")
        box.files.make_dir("folder")
        box.files.rename("a", "folder/a")
        box.files.remove("é b")
        waiter = detach(box, f"{after('go')}; ls; exit 3")
        sleeper = detach(box, "exec sleep 600", cwd="/tmp")
        box.commands.run(
            "md5sum /home/user/folder/a own; echo $A$B; echo e >&2", user="root", envs={"B": "2"}
        )
        box.files.write("go", "")
        end_of(keeping, box, waiter)
        box.commands.kill(sleeper)
        succeed(keeping, "allow", box.sandbox_id, "b.test")
        with pytest.raises(TimeoutException):
            box.commands.run("sleep 600", timeout=2)
        wait_for(lambda: len(data_of(keeping, box, "process.end")) == 4, "the timeout's end")

    report = replay(keeping, box, "--keep", "-e", "A=1", "-e", "B=2")
    assert (report["alike"], report["steps"], report["omissions"]) == (True, 12, [])
    again = accepted(keeping.api.get(f"/sandboxes/{report['replay']}"))
    assert (again["memoryMB"], again["network"]["allowOut"]) == (96, ["a.test", "b.test"])
    assert again["metadata"]["replay_of"] == box.sandbox_id and "app" not in again["metadata"]

    report = replay(keeping, box, "-e", "A=1")
    assert report["difference"]["in"] == "output" and "variable B" in report["omissions"][0]["why"]


def test_a_command_that_still_runs_is_started_once(keeping):
    with keeping.create() as box:
        for _ in range(2):
            message = shell("echo x >>starts; touch ready; exec sleep 600")
            with Envd(keeping, box).start(message, {"Idempotency-Key": "once"}) as reply:
                started_pid(reply)
        wait_for(lambda: data_of(keeping, box, "process.detach"), "the repeat's end")
        box.commands.run(f"{after('ready')}; cat starts")
        report = replay(keeping, box)
    assert (report["alike"], report["steps"]) == (True, 2)
    assert any("still running" in omission["why"] for omission in report["omissions"])


def test_the_first_difference_is_shown_and_stays_text(keeping):
    with keeping.create() as box:
        box.commands.run("seq 100000")
        box.commands.run("seq 20; printf '\\e[2J%s\\n' $E2B_SANDBOX_ID")
        attempt(box, "exit 1")
    report = replay(keeping, box)
    difference = report["difference"]
    assert (report["steps"], difference["in"]) == (2, "output") and "printf" in difference["subject"][-1]
    assert difference["recorded"]["output"]["text"].endswith(f"{box.sandbox_id}\n")
    assert difference["replayed"]["output"]["text"].endswith(f"{report['replay']}\n")
    assert "16384 of the 588895 bytes" in report["omissions"][0]["why"]

    shown = cli(keeping, "replay", box.sandbox_id)
    assert shown.returncode == 1 and all(line.isprintable() for line in shown.stdout.splitlines())
    assert f"[2J{box.sandbox_id}" in shown.stdout and "19 | 19" in shown.stdout and "| 18" not in shown.stdout


def test_what_cannot_be_replayed_is_named(keeping):
    with keeping.create() as box:
        box.files.write("large", "x" * 1025)
        box.pty.create(PtySize(24, 80)).kill()
        box.commands.run("true", stdin=True)
        with pytest.raises(Exception, match="stranger"):
            box.commands.run("true", user="stranger")
        box.commands.run("test -e large")
    report = replay(keeping, box)
    for words, omission in zip(
        ["upload large", "terminal", "signal", "standard input", "did not start"],
        report["omissions"],
        strict=True,
    ):
        assert words in omission["why"]
    assert [report["difference"][side]["exit_code"] for side in ("recorded", "replayed")] == [0, 1]


def test_a_start_that_is_gone_is_refused(keeping):
    def refusal(sandbox_id):
        done = cli(keeping, "replay", sandbox_id)
        assert (done.returncode, done.stdout) == (1, "")
        return done.stderr

    with keeping.create() as source:
        source.commands.run("echo $RANDOM$RANDOM >mark")
        saved = snapshot(keeping, source, memory=False)
        (copy,) = fork(keeping, source, memory=False)
    with keeping.create(template=saved) as box:
        box.commands.run("cat mark")
    assert replay(keeping, box)["alike"]
    accepted(keeping.api.delete(f"/templates/{saved}"))
    assert f"snapshot {saved}" in refusal(box.sandbox_id)
    assert f"fork of {source.sandbox_id}" in refusal(copy.sandbox_id)
    assert "no create" in refusal("nothing")


def test_uploads_are_not_kept_unless_asked(server, sandbox):
    sandbox.files.write_files([{"path": "empty", "data": ""}, {"path": "small", "data": "x"}])
    assert not data_of(server, sandbox, "file.content")
    assert [each["why"].split()[2] for each in replay(server, sandbox)["omissions"]] == ["empty", "small"]
