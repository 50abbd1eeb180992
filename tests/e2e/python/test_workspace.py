"""`hutch run` on a project: folders, ports, the terminal, and every way in which a run can end."""

import json
import os
import re
import shlex
import signal
import socket

import httpx
import pytest
from harness import HUTCH, TIER_IN_FORCE, hutch, next_port, wait_for
from test_cli import started
from tmux import Tmux
from workspaces import both_ways, fill, picture, state

WORKS_ON = "echo saved >work; echo $E2B_SANDBOX_ID; exec sleep 600"


@pytest.fixture
def tmux(project, tmp_path):
    made = Tmux(tmp_path)
    yield made
    made("kill-server", check=False)


def assert_work_is_kept(server, sandbox_id):
    wait_for(lambda: state(server, sandbox_id) == "paused", "the pause")
    assert hutch("diff", sandbox_id).stdout == "A work\n"


@both_ways
def test_the_folder_is_untouched_and_the_changes_are_listed(server, project, way):
    fill(project, {"edit": "old", "drop/a": "", "touch": "", "stay": ""})
    before = picture(project)
    script = "pwd; stat -c %U edit; echo new >edit; rm -r drop; touch touch new ~/other; mkdir empty; exit 3"
    result = hutch("run", "--workspace", project, *way, "--", "sh", "-ec", script)
    assert (result.returncode, result.stdout) == (3, "/workspace\nuser\n")
    assert picture(project) == before

    *lines, last = result.stderr.splitlines()
    sandbox_id = re.match(r'hutch: sandbox (\w+) is paused: "hutch diff \1 --patch"', last)[1]
    assert lines[-4:] == ["D drop/a", "M edit", "A empty/", "A new"]
    assert hutch("diff", sandbox_id).stdout.splitlines() == lines[-4:]
    assert json.loads(hutch("diff", "--json", sandbox_id).stdout)[3]["id"] == "new"
    assert "A /home/user/other\n" in hutch("diff", "--root", sandbox_id).stdout
    assert state(server, sandbox_id) == "paused"


@pytest.mark.only("container")
@pytest.mark.one_host("it mounts a folder")
def test_write_and_mounts(server, project, tmp_path):
    fill(tmp_path, {"in:put/a": "1", "output/keep": ""})
    mounts = [f"--mount={tmp_path}/in:put:/in:ro", f"--mount={tmp_path}/output:/srv//out/"]
    script = "cp /in/a here; cp /in/a /srv/out; echo $E2B_SANDBOX_ID; ! sudo touch /in/a 2>/dev/null"
    result = hutch("run", "--workspace", project, "--write", *mounts, "--", "sh", "-ec", script)
    assert (result.returncode, result.stderr) == (0, "")
    assert (project / "here").read_text() == (tmp_path / "output/a").read_text() == "1"
    assert server.api.get(f"/sandboxes/{result.stdout.strip()}").status_code == 404


@pytest.mark.only("microvm")
def test_a_machine_gets_a_copy(project):
    fill(project, {"a": "old"})
    result = hutch("run", "--workspace", project, "--", "sh", "-c", "cp a b; echo $E2B_SANDBOX_ID")
    assert f"copying {project}" in result.stderr
    assert hutch("apply", result.stdout.strip()).stdout == "A b\n" and (project / "b").read_text() == "old"
    assert "--write needs a mount" in hutch("run", "--workspace", project, "--write", "--", "true").stderr


def test_bad_input_gets_one_line_with_the_cure(project):
    fill(project, {"file": ""})
    nowhere = f"http://127.0.0.1:{next_port()}"
    for options, variables, cure in [
        ([project], {"E2B_API_URL": nowhere}, "start the server"),
        ([project], {"E2B_API_KEY": "e2b_" + "0" * 40}, "set E2B_API_KEY"),
        ([project, "--copy"], {"E2B_API_URL": nowhere}, "start the server"),
        ([project, "--copy"], {"E2B_API_KEY": "e2b_" + "0" * 40}, "set E2B_API_KEY"),
        ([project / "missing"], {}, "name one that exists"),
        ([project / "file"], {}, "name one that exists"),
        ([project, "--isolation=strong"], {}, "gvisor"),
    ]:
        result = hutch("run", "--workspace", *options, "--", "true", env=os.environ | variables)
        assert result.returncode == 1 and result.stderr.count("\n") == 1 and cure in result.stderr, (
            result.stderr
        )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--write", "--write needs --workspace"),
        ("--workspace . --workspace .", "only one workspace"),
        ("--mount .", "--mount takes"),
        ("--mount .:data", "--mount takes"),
        ("--mount .:/x/..:ro", "--mount takes"),
        ("--workspace . --mount .:/workspace/x", "overlap"),
        ("--workspace . --volume v:/workspace/", "overlap"),
        ("--publish 0", "--publish takes"),
        ("--publish 70000:80", "--publish takes"),
        ("--publish 49983", "--publish takes"),
    ],
)
def test_wrong_calls(options, cause):
    result = hutch("run", *options.split(), "true")
    assert result.returncode == 2 and cause in result.stderr


def test_a_published_port(server):
    port = next_port()
    serve = "echo $E2B_SANDBOX_ID | tee id; exec python -m http.server -b 127.0.0.1 8000"
    with started(
        "run",
        f"--isolation={TIER_IN_FORCE.removesuffix('-emulated')}",
        f"--publish={port}:8000",
        "sh",
        "-c",
        serve,
    ) as process:
        assert f"at http://127.0.0.1:{port}\n" in process.stderr.readline().decode()
        sandbox_id, url = process.stdout.readline().decode().strip(), f"http://127.0.0.1:{port}/id"
        reply = wait_for(lambda: (got := httpx.get(url)).is_success and got, "the sandbox's server")
        assert reply.text.strip() == sandbox_id and "content-security-policy" not in reply.headers
        assert httpx.get(url, headers={"E2b-Sandbox-Port": "49983"}).text == reply.text
        assert httpx.get(url, headers={"Host": "rebound.example"}).status_code == 403
        with pytest.raises(httpx.TransportError):
            httpx.get(url.replace("http:", "https:"))
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection(("127.0.0.2", port))
        by_server = server.http.get("/id", headers={"E2b-Sandbox-Id": sandbox_id, "E2b-Sandbox-Port": "8000"})
        assert "takes no public traffic" in by_server.text
        assert "choose another with --publish" in hutch("run", f"--publish={port}", "true").stderr
        process.terminate()
        assert process.wait(30) == 128 + signal.SIGTERM


def test_the_terminal_resizes_signals_and_has_colours(server, project, tmux):
    tmux.enter(f"COLORTERM=truecolor {HUTCH} run --workspace {project}")
    tmux.expect(r"/workspace.*\$")
    tmux.enter(r"printf '\e[38;2;1;2;3m%s\e[0m\n' $COLORTERM; stty size")
    tmux.expect("\x1b\\[38;2;1;2;3mtruecolor(?s:.*)30 150")

    # Not sh: it uses vfork, and cannot stop while it waits for a child that was stopped before its exec.
    tmux.enter("bash -c 'trap \"stty size\" WINCH; echo wait$((1+1)); while :; do sleep 0.05; done'")
    tmux.expect("^wait2")
    tmux("resize-window", "-x", "170", "-y", "40")
    tmux.expect("^40 170")
    tmux("send-keys", "C-z")
    tmux.expect("Stopped")
    tmux.enter("kill -9 %1; sh -c 'echo sleep$((1+1)); exec sleep 600'")
    tmux.expect("^sleep2")
    tmux("send-keys", "C-c")
    tmux.expect(r"\^C")
    tmux.enter("echo status $? | tee work; exit")
    sandbox_id = tmux.expect(r"status 130(?s:.*)^A work\s*^hutch: sandbox (\w+) is paused")[1]
    assert_work_is_kept(server, sandbox_id)


def test_ctrl_c_keeps_the_work_and_tidies_the_terminal(server, project, tmux):
    script = rf"printf '\033[?1049h\033[?1000h\033[?25l'; {WORKS_ON}"
    tmux.enter(f"{HUTCH} run --workspace {project} -- sh -c {shlex.quote(script)}; echo status $?")
    modes = ["display", "-p", "#{alternate_on} #{mouse_any_flag} #{cursor_flag}"]
    wait_for(lambda: tmux(*modes) == "1 1 0\n", "the second screen")
    sandbox_id = tmux.expect(r"^(\w{20,}) *$")[1]
    tmux("send-keys", "C-c")
    tmux.expect(r"A work(?s:.*)^status 130")
    assert tmux(*modes) == "0 0 1\n"
    assert_work_is_kept(server, sandbox_id)


def test_a_lost_terminal_keeps_the_work(server, project, tmux):
    tmux.enter(f"{HUTCH} run --workspace {project} -- sh -c {shlex.quote(WORKS_ON)}")
    sandbox_id = tmux.expect(r"^(\w{20,}) *$")[1]
    tmux("kill-server")
    assert_work_is_kept(server, sandbox_id)
    # The deadline would have kept the processes.
    assert server.api.get(f"/sandboxes/{sandbox_id}").json()["pauseMode"] == "filesystem"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL, None], ids=["int", "kill", "deadline"])
def test_the_work_outlasts_the_cli_and_the_deadline(server, project, number):
    with started("run", "--workspace", project, "--", "sh", "-c", WORKS_ON) as process:
        sandbox_id = process.stdout.readline().decode().strip()
        if number:
            process.send_signal(number)
            process.wait(30)
        if number != signal.SIGINT:  # In place of a wait for the lease to run out.
            server.api.post(f"/sandboxes/{sandbox_id}/timeout", json={"timeout": 0}).raise_for_status()
        assert_work_is_kept(server, sandbox_id)
        if not number:
            assert re.search(r"its time ran out(?s:.*)\nA work\n", process.stderr.read().decode())
    assert hutch("apply", sandbox_id).stdout == "A work\n"


def test_a_signal_ends_the_wait_of_a_copy_for_an_approval(server, project):
    options = ["--copy", "--workspace", project, "--metadata=hutch.rules=ask command *"]
    with started("run", *options, "true") as process:
        (held,) = wait_for(lambda: server.api.get("/hutch/v1/approvals").json(), "the copy to be held")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 128 + signal.SIGINT
    assert server.api.get(f"/sandboxes/{held['sandboxID']}").status_code == 404


@pytest.mark.one_host("it mounts a folder")
def test_a_signal_ends_the_wait_for_an_approval(server, project):
    with started("run", "--workspace", project, "--metadata=hutch.rules=ask command *", "true") as process:
        (held,) = wait_for(lambda: server.api.get("/hutch/v1/approvals").json(), "the command to be held")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 128 + signal.SIGINT
    assert state(server, held["sandboxID"]) == "paused"


def test_a_command_that_is_refused_leaves_nothing(server, project, tmp_path):
    before = server.api.get("/v2/sandboxes").json()
    assert hutch("run", "--workspace", project, "--workdir=/missing", "--", "true").returncode == 1
    assert server.api.get("/v2/sandboxes").json() == before
    assert not list(tmp_path.glob("records/hutch/workspaces/*"))
