"""The commands that are API clients: run, exec, ls, cp, logs and kill."""

import base64
import contextlib
import fcntl
import http.server
import json
import os
import select
import signal
import stat
import subprocess
import termios
import threading
import time
from datetime import datetime
from pathlib import Path

import pytest
from harness import HUTCH, KIB, MIB, hutch, next_port, wait_for
from host import status

from guest import detach, output, wait_for_processes

COMMANDS = ["run", "exec", "ls", "cp", "logs", "kill"]
COMMANDS += ["pause", "resume", "snapshot", "fork", "rollback", "undo", "diff", "apply", "volume"]
PIPES = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}


def succeed(*arguments, **options):
    result = hutch(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


@contextlib.contextmanager
def started(*arguments, **options):
    with subprocess.Popen([HUTCH, *map(str, arguments)], **{**PIPES, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


def environment(**variables):
    return {name: value for name, value in os.environ.items() if not name.startswith("E2B_")} | variables


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


@pytest.fixture
def tag(server, label):
    """The option that marks, or finds, the sandboxes of one test."""
    option = f"--metadata=test={label['test']}"
    yield option
    for left in listed(option):
        hutch("kill", left["id"])


def listed(*options):
    return json.loads(succeed("ls", "--json", *options))


class Terminal:
    def __init__(self):
        self.ours, self.theirs = os.openpty()
        self.seen = b""

    def start(self, *arguments):
        return started(
            *arguments,
            **dict.fromkeys(PIPES, self.theirs),
            env=os.environ | {"TERM": "vt220"},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )

    def type(self, text):
        os.write(self.ours, text.encode())

    def expect(self, text):
        while text.encode() not in self.seen:
            assert select.select([self.ours], [], [], 30)[0], f"no {text!r} in {self.seen!r}"
            self.seen += os.read(self.ours, 4096)
        self.seen = self.seen.partition(text.encode())[2]

    @property
    def modes(self):
        return termios.tcgetattr(self.theirs)


@pytest.fixture
def terminal():
    made = Terminal()
    yield made
    os.close(made.ours)
    os.close(made.theirs)


@pytest.fixture
def pretender():
    """A server that gives the answers a test puts in `answers`, by the last part of the path."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            fake.requests.append(self.path)
            body = json.dumps(fake.answers[self.path.partition("?")[0].rpartition("/")[2]]).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with http.server.HTTPServer(("127.0.0.1", next_port()), Handler) as fake:
        fake.url = f"http://127.0.0.1:{fake.server_port}"
        fake.env = environment(E2B_API_URL=fake.url, E2B_API_KEY="e2b_00")
        fake.answers = {"box": {"sandboxID": "box"}, "files": "content"}
        fake.requests = []
        threading.Thread(target=fake.serve_forever, args=[0.02]).start()
        yield fake
        fake.shutdown()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_unknown_options(command):
    assert succeed(command, "--help").startswith(f"usage: hutch {command} ")
    result = hutch(command, "--frobnicate")
    assert (result.returncode, result.stdout) == (2, "")
    assert "unknown option --frobnicate" in result.stderr


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("run --memory lots", "--memory takes a size"),
        ("run --memory 512", "--memory takes a size"),
        ("run --cpus 0", "--cpus takes a number"),
        ("run --timeout soon", "--timeout takes a duration"),
        ("run --metadata bare", "KEY=VALUE"),
        ("run --user", "--user needs a value"),
        ("exec", "needs the id"),
        ("ls --state asleep", "running or paused"),
        ("ls extra", "only options"),
        ("cp a b", "exactly one side"),
        ("cp x:a y:b", "exactly one side"),
        ("cp --json x:a -", "cannot share"),
        ("logs x y", "not a process id"),
        ("kill", "either ids or --all"),
        ("kill --all x", "either ids or --all"),
    ],
)
def test_wrong_calls(call, cause):
    result = hutch(*call.split())
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize("call", ["exec nosuch true", "cp nosuch:a -", "logs nosuch", "kill nosuch"])
def test_an_unknown_sandbox_is_named(server, call):
    result = hutch(*call.split())
    assert result.returncode == 1
    assert 'no sandbox "nosuch"' in result.stderr


def test_the_state_folder_wins_over_the_variables(server, sandbox, pretender):
    variables = pretender.env | {"E2B_SANDBOX_URL": pretender.url}
    call = ["exec", "--state-dir", server.state_dir, sandbox.sandbox_id, "echo", "here"]
    assert succeed(*call, env=variables) == "here\n"
    assert pretender.requests == []


def test_unusable_variables_are_explained(server):
    for variables, cause in [
        ({"E2B_API_URL": server.url}, "E2B_API_KEY is not"),
        ({"E2B_API_URL": server.url, "E2B_API_KEY": "e2b_00"}, "API key is not valid"),
        ({"E2B_API_URL": "localhost", "E2B_API_KEY": "e2b_00"}, "must look like http://"),
        ({"E2B_API_URL": f"http://127.0.0.1:{next_port()}", "E2B_API_KEY": "e2b_00"}, "start the server"),
    ]:
        result = hutch("ls", env=environment(**variables))
        assert result.returncode == 1
        assert cause in result.stderr


def test_run_keeps_streams_apart_and_leaves_nothing(tag):
    result = hutch("run", tag, "sh", "-c", "echo out; echo err >&2; exit 7")
    assert (result.returncode, result.stdout, result.stderr) == (7, "out\n", "err\n")
    assert listed(tag) == []


def test_arguments_meet_no_shell(server):
    words = [b"$HOME", b"a b", b"", b"--json", b"*", b"\xff\n"]
    printed = succeed("run", "printf", "%s|", *map(os.fsdecode, words), text=False)
    assert printed == b"|".join(words) + b"|"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["no-such-program"], 127),
        (["/etc/passwd"], 126),
        (["sh", "-c", "kill -KILL $$"], 137),
        (["sh", "-c", "kill -SEGV $$"], 139),
        (["sh", "-c", "kill -USR1 $$"], 138),
    ],
)
def test_exit_statuses(server, command, expected):
    assert hutch("run", *command).returncode == expected


def test_running_out_of_memory_is_explained(server):
    result = hutch("run", "--memory", "64M", "python", "-c", "b'x' * (256 << 20)")
    assert result.returncode == 137
    assert "out of memory" in result.stderr


@pytest.mark.parametrize("option", ["--template", "--user", "--workdir"])
def test_a_refused_run_names_the_cause_and_leaves_nothing(tag, option):
    result = hutch("run", tag, option, "missing", "true")
    assert result.returncode == 1
    assert "missing" in result.stderr
    assert listed(tag) == []


def test_user_folder_and_variables(sandbox):
    options = ["-u", "root", "-w", "/etc", "-e", "GIVEN=a=b", "-e", "PASSED"]
    command = ["--", "sh", "-c", "echo $(whoami) $PWD $GIVEN $PASSED"]
    for call in (["run", *options], ["exec", sandbox.sandbox_id, *options]):
        assert succeed(*call, *command, env=os.environ | {"PASSED": "on"}) == "root /etc a=b on\n"


def test_stdin_of_every_kind(server, tmp_path):
    data = os.urandom(8 * MIB + 1)
    assert succeed("run", "cat", input=data, text=False) == data
    assert succeed("run", "cat", input="") == ""
    assert succeed("run", "cat", stdin=subprocess.DEVNULL) == ""
    assert succeed("run", "cat", preexec_fn=lambda: os.close(0)) == ""
    (tmp_path / "input").write_bytes(data)
    with open(tmp_path / "input") as file:
        assert succeed("run", "cat", stdin=file, text=False) == data
        assert os.get_blocking(file.fileno())


def test_stdin_is_streamed_and_need_not_end(server):
    with started("run", "sed", "-u", "2q", stdin=subprocess.PIPE, bufsize=0) as cli:
        for line in (b"one\n", b"two\n"):
            cli.stdin.write(line)
            assert cli.stdout.readline() == line
        assert cli.wait(30) == 0


@pytest.mark.parametrize("script", ["head -c 3", "head -c 3; exec <&-; sleep 0.5"])
def test_a_command_may_stop_reading(server, script):
    with open("/dev/zero") as endless:
        assert succeed("run", "sh", "-c", script, stdin=endless) == "\0\0\0"


def test_without_a_command_a_login_shell_reads_stdin(server):
    assert succeed("run", input="shopt -q login_shell && echo login\n") == "login\n"


def test_events_as_json(sandbox):
    result = hutch("exec", "--json", sandbox.sandbox_id, "sh", "-c", r"printf '\377' >&2; exit 3")
    start, data, end = json_lines(result.stdout)
    assert (start["type"], start["id"]) == ("start", sandbox.sandbox_id)
    assert (data["type"], base64.b64decode(data["data"])) == ("stderr", b"\xff")
    assert (end["type"], end["status"], result.returncode) == ("end", 3, 3)


def test_keep_with_sizes(tag):
    result = hutch(
        "run", tag, "--keep", "--cpus", "1", "--memory", "0.25G", "--disk", "100M", "-e", "A=b", "true"
    )
    (kept,) = listed(tag)
    assert result.stderr == f"{kept['id']}\n"
    assert (kept["cpuCount"], kept["memoryMB"], kept["diskSizeMB"]) == (1, 256, 100)
    assert succeed("exec", kept["id"], "printenv", "A") == "b\n"
    assert listed(tag)[0]["endAt"] == kept["endAt"]


def test_timeout_ends_the_command(server, tag):
    with started("run", tag, "--timeout", "10m", "sh", "-c", "echo ready; exec sleep 50") as cli:
        assert cli.stdout.readline() == b"ready\n"
        (running,) = listed(tag)
        began, ends = (datetime.fromisoformat(running[name]).timestamp() for name in ("startedAt", "endAt"))
        assert ends - began == pytest.approx(600, abs=2)
        # A short one from the start could pass before the command has begun.
        server.api.post(f"/sandboxes/{running['id']}/timeout", json={"timeout": 0}).raise_for_status()
        assert cli.wait(30) == 137
        assert b"time ran out" in cli.stderr.read()


def test_the_deadline_is_short_and_renewed(tag):
    with started("run", tag, "sleep", "100"):
        (first,) = wait_for(lambda: listed(tag), "the sandbox")
        wait_for(lambda: listed(tag)[0]["endAt"] > first["endAt"], "a later deadline")
        assert datetime.fromisoformat(listed(tag)[0]["endAt"]).timestamp() <= time.time() + 30


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("trap", ["", "trap '' INT TERM HUP;"])
def test_a_signal_ends_the_sandbox(tag, number, trap):
    script = f"{trap} echo ready; exec sleep 100"
    with started(
        "run", tag, "sh", "-c", script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)
    ) as cli:
        assert cli.stdout.readline() == b"ready\n"
        cli.send_signal(number)
        assert cli.wait(30) == 128 + number
    assert listed(tag) == []


def test_a_signal_gets_past_a_stalled_reader(tag):
    with started("run", tag, "yes") as cli:
        wait_for(lambda: fcntl.ioctl(cli.stdout, termios.FIONREAD, bytes(4)) != bytes(4), "output")
        cli.terminate()
        assert cli.wait(30) == 143
    assert listed(tag) == []


def test_exec_passes_signals_on(sandbox):
    script = "trap 'echo caught; exit 9' INT; echo ready; while :; do sleep 0.05; done"
    with started("exec", sandbox.sandbox_id, "sh", "-c", script) as cli:
        assert cli.stdout.readline() == b"ready\n"
        cli.send_signal(signal.SIGINT)
        assert cli.communicate(timeout=30)[0] == b"caught\n"
        assert cli.returncode == 9
    assert sandbox.is_running()


def test_a_closed_stdout_ends_the_command(sandbox, tag):
    for call in (["run", tag], ["exec", sandbox.sandbox_id]):
        with started(*call, "yes") as cli:
            assert cli.stdout.readline() == b"y\n"
            cli.stdout.close()
            assert (cli.wait(30), cli.stderr.read()) == (141, b"")
    assert listed(tag) == []
    wait_for_processes(sandbox, "yes", 0)


def test_an_interactive_shell(server, terminal):
    before = terminal.modes
    termios.tcsetwinsize(terminal.ours, (30, 100))
    with terminal.start("run") as cli:
        terminal.expect("$ ")
        terminal.type("echo $TERM $(stty size)\r")
        terminal.expect("vt220 30 100")
        assert terminal.modes != before

        termios.tcsetwinsize(terminal.ours, (40, 120))
        terminal.type("until [ \"$(stty size)\" = '40 120' ]; do :; done; sh -c 'echo $((6*7)); exec cat'\r")
        terminal.expect("42\r\n")
        terminal.type("\x03")
        terminal.expect("$ ")
        terminal.type("exit 5\r")
        assert cli.wait(30) == 5
    assert terminal.modes == before


@pytest.mark.parametrize("ending", ["signal", "fatal signal", "sandbox"])
def test_the_terminal_is_restored(sandbox, terminal, ending):
    before = terminal.modes
    with terminal.start("exec", sandbox.sandbox_id) as cli:
        terminal.expect("$ ")
        assert terminal.modes != before
        if ending == "sandbox":
            sandbox.kill()
        else:
            cli.send_signal(signal.SIGTERM if ending == "signal" else signal.SIGUSR1)
        assert cli.wait(30) != 0
    assert terminal.modes == before


def test_a_terminal_can_be_forced_or_refused(server, terminal):
    assert succeed("run", "-t", "sh", "-c", "tty; wc -c", input="abc").count("/dev/pts/") == 1
    with terminal.start("run", "--no-tty", "sh", "-c", "tty; tr a-z A-Z") as cli:
        terminal.expect("not a tty")
        terminal.type("quiet\n\x04")
        terminal.expect("QUIET")
        assert cli.wait(30) == 0


def test_ls_table_and_filters(create, label, tag):
    awkward = "a&b=c %41+é"
    older = create(metadata=label, timeout=4000)
    newer = create(metadata=label | {awkward.replace("=", ""): awkward})

    heading, first, second = (line.split() for line in succeed("ls", tag).splitlines())
    assert heading == ["ID", "TEMPLATE", "STATE", "ISOLATION", "CPUS", "MEMORY", "AGE", "LEFT"]
    assert first[:4] == [newer.sandbox_id, "base", "running", listed(tag)[0]["isolation"]]
    assert (second[0], second[-1]) == (older.sandbox_id, "1h06m")
    (found,) = listed(tag, "--metadata", f"{awkward.replace('=', '')}={awkward}", "--state", "running")
    assert found["id"] == newer.sandbox_id
    assert listed(tag, "--state", "paused") == []


def test_ls_and_kill_all_reach_every_page(new_server):
    own = new_server().start()
    there = ["--state-dir", own.state_dir]
    ids = {own.api.post("/v2/sandboxes", json={"templateID": "base"}).json()["sandboxID"] for _ in range(103)}
    assert sorted(found["id"] for found in listed(*there)) == sorted(ids)
    assert {killed["id"] for killed in json.loads(succeed("kill", "--all", "--json", *there))} == ids
    assert listed(*there) == []


def test_kill_goes_on_after_an_unknown_id(create):
    doomed, spared = create(), create()
    result = hutch("kill", "../nosuch", doomed.sandbox_id)
    assert (result.returncode, result.stdout) == (1, f"{doomed.sandbox_id}\n")
    assert (doomed.is_running(), spared.is_running()) == (False, True)


def test_the_servers_text_cannot_drive_the_terminal(pretender):
    text = "\x1b[2J\x9b\n"
    pretender.answers["sandboxes"] = [{"sandboxID": "box", "templateID": text}]
    assert r"\x1b[2J\u009b\n" in succeed("ls", env=pretender.env)
    printed = succeed("ls", "--json", env=pretender.env)
    assert printed.isascii() and json.loads(printed)[0]["templateID"] == text


def test_logs_follow_until_the_sandbox_ends(sandbox):
    sandbox.commands.run("echo first \x1b[2J")
    printed = succeed("logs", sandbox.sandbox_id)
    assert r"echo first \x1b[2J" in printed

    with started("logs", "--follow", "--json", sandbox.sandbox_id) as cli:
        seen = [cli.stdout.readline() for _ in printed.splitlines()]
        sandbox.commands.run("echo second")
        while b"echo second" not in seen[-1]:
            seen.append(cli.stdout.readline())
            assert seen[-1]
        sandbox.kill()
        assert cli.wait(30) == 0
    numbers = [int(json.loads(line)["fields"]["seq"]) for line in seen]
    assert numbers == sorted(set(numbers))


def test_logs_of_a_command_nobody_listened_to(sandbox):
    pid = detach(sandbox, "echo out; echo err >&2; exit 4")
    wait_for(lambda: not sandbox.commands.list(), "the command to end")
    result = hutch("logs", sandbox.sandbox_id, pid)
    assert (result.returncode, result.stdout) == (0, "out\n")
    assert result.stderr == f"err\nhutch: process {pid} ended with exit status 4\n"
    assert hutch("logs", sandbox.sandbox_id, 99999).returncode == 1


def describe_tree(root):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return stat.filemode(path.stat().st_mode), path.is_file() and path.read_bytes()

    return {path.relative_to(root): describe(path) for path in root.rglob("*")}


def test_cp_round_trip(sandbox, tmp_path):
    tree = tmp_path / "tree"
    for name, mode in [("", 0o755), ("empty", 0o700), ("a", 0o755), ("a/b", 0o755)]:
        (tree / name).mkdir()
        (tree / name).chmod(mode)
    for name, mode, content in [
        ("a/b/large", 0o644, os.urandom(3 * MIB)),
        ("-run", 0o755, b"#!/bin/sh\necho ran\n"),
        ("secret", 0o600, b""),
        (os.fsdecode(b'\xff\n "{%41}+\\'), 0o755, b"odd"),
    ]:
        (tree / name).write_bytes(content)
        (tree / name).chmod(mode)
    for name, text in [("to-folder", "a/b"), ("to-nothing", os.fsdecode(b"-\xfe")), ("to-root", "/")]:
        (tree / name).symlink_to(text)
    (tmp_path / "back").mkdir()

    for _ in range(2):
        sent = succeed("cp", "--json", tree, f"{sandbox.sandbox_id}:")
        assert output(sandbox, "tree/-run") == "ran"
        fetched = succeed("cp", "--json", f"{sandbox.sandbox_id}:tree", tmp_path / "back", umask=0o022)
        assert describe_tree(tmp_path / "back/tree") == describe_tree(tree)
        counts = json.loads(sent)
        assert json.loads(fetched) == counts
        assert (counts["files"], counts["folders"], counts["symlinks"]) == (4, 4, 3)


@pytest.mark.parametrize(
    ("source", "destination", "result"),
    [
        ("from/file", "to", "to/file"),
        ("from/file", "to/", "to/file"),
        ("from/file", "to/new", "to/new"),
        ("from", "to", "to/from/file"),
        ("from/", "to", "to/from/file"),
        ("from/.", "to", "to/file"),
        ("from", "to/new", "to/new/file"),
        ("from", "to/new/", "to/new/file"),
        ("link/", "to/new", "to/new/file"),
    ],
)
def test_cp_places_things_as_cp_does(sandbox, tmp_path, source, destination, result):
    prepare = "mkdir from to; echo content > from/file; ln -s from link"
    subprocess.run(prepare, shell=True, cwd=tmp_path, check=True)
    sandbox.commands.run(prepare)
    succeed("cp", source, f"{sandbox.sandbox_id}:{destination}", cwd=tmp_path)
    assert output(sandbox, "find to -type f") == result
    succeed("cp", f"{sandbox.sandbox_id}:{source}", destination, cwd=tmp_path)
    assert [path for path in (tmp_path / "to").rglob("*") if path.is_file()] == [tmp_path / result]


def test_cp_streams_with_constant_memory(sandbox):
    size, remote = 200 * MIB, f"{sandbox.sandbox_id}:/tmp/large"
    with started("cp", "-", remote, stdin=subprocess.PIPE) as cli:
        for _ in range(size // MIB):
            cli.stdin.write(bytes(MIB))
        assert own_memory(cli.pid) < size // 2
        cli.stdin.close()
        assert cli.wait(60) == 0
    with started("cp", remote, "-") as cli:
        assert sum(len(cli.stdout.read(MIB)) for _ in range(size // MIB - 1)) == size - MIB
        assert own_memory(cli.pid) < size // 2
        assert (cli.stdout.read(), cli.wait(60)) == (bytes(MIB), 0)


def own_memory(pid):
    return int(status(pid)["RssAnon"].split()[0]) * KIB


def test_cp_of_a_very_large_folder(sandbox, tmp_path):
    sandbox.commands.run("mkdir many; cd many; seq 12000 | xargs ln -s -t .")
    succeed("cp", f"{sandbox.sandbox_id}:many", tmp_path)
    assert len(os.listdir(tmp_path / "many")) == 12000


def test_cp_failures_name_the_path(sandbox, tmp_path):
    box = sandbox.sandbox_id
    (tmp_path / "kept").write_text("kept")
    (tmp_path / "large").write_bytes(bytes(30 * MIB))
    for source, destination, cause in [
        (f"{box}:absent", "kept", "absent"),
        ("absent", f"{box}:", "absent: No such file"),
        (f"{box}:/etc", "kept", "kept: Not a directory"),
        (f"{box}:/etc/passwd", "absent/", "absent/: No such file"),
        ("large", f"{box}:/etc/passwd/below", "/etc/passwd' is not a directory"),
        ("-", f"{box}:/tmp", "is a folder"),
    ]:
        result = hutch("cp", source, destination, cwd=tmp_path)
        assert result.returncode == 1
        assert cause in result.stderr
    assert (tmp_path / "kept").read_text() == "kept"


def test_cp_never_writes_through_a_symlink(sandbox, tmp_path):
    box, outside, out = sandbox.sandbox_id, tmp_path / "outside", tmp_path / "out"
    outside.mkdir()
    (outside / "file").write_text("untouched")
    sandbox.commands.run(f"mkdir out; ln -s {outside} out/folder; ln -s {outside}/file out/file")
    succeed("cp", f"{box}:out", tmp_path)

    sandbox.commands.run("rm out/*; mkdir out/folder; echo new | tee out/file out/folder/file")
    for name in ("file", "folder"):
        assert "is a symlink" in hutch("cp", f"{box}:out/file", out / name).stderr
    succeed("cp", f"{box}:out", tmp_path)
    assert (out / "file").read_text() == (out / "folder/file").read_text() == "new\n"
    assert (outside / "file").read_text() == "untouched"


def test_cp_takes_no_setuid_bit_and_no_special_file(sandbox, tmp_path):
    sandbox.commands.run("mkdir out; mkfifo out/pipe; touch out/tool; chmod 6755 out/tool")
    result = hutch("cp", f"{sandbox.sandbox_id}:out", tmp_path, umask=0o022)
    assert result.returncode == 0
    assert "skipped" in result.stderr
    assert describe_tree(tmp_path / "out") == {Path("tool"): ("-rwxr-xr-x", b"")}


@pytest.mark.parametrize("name", ["..", "../beside", ".", ""])
def test_cp_refuses_names_that_leave_the_folder(pretender, tmp_path, name):
    pretender.answers["Stat"] = {"entry": {"name": "../beside", "type": "FILE_TYPE_DIRECTORY", "mode": 0o755}}
    pretender.answers["ListDir"] = {"entries": [{"name": name, "permissions": "-rw-r--r--", "mode": 0o644}]}
    result = hutch("cp", "box:/out", tmp_path, env=pretender.env)
    assert result.returncode == 1
    assert "not a file name" in result.stderr
    assert list(tmp_path.rglob("*")) == [tmp_path / "out"]


@pytest.mark.parametrize(("home", "is_copied"), [("/home/user", True), ("/a/src", False), ("/a/.ssh", False)])
def test_cp_lets_no_sandbox_choose_a_place_by_the_name_of_its_home(pretender, tmp_path, home, is_copied):
    pretender.answers |= {"Stat": {"entry": {"path": home, "type": "FILE_TYPE_DIRECTORY"}}, "ListDir": {}}
    (tmp_path / "src").mkdir()
    result = hutch("cp", "box:~", tmp_path, env=pretender.env)
    assert (result.returncode, "its path in full" in result.stderr) == (int(not is_copied), not is_copied)
    assert {path.name for path in tmp_path.iterdir()} == ({"src", "user"} if is_copied else {"src"})


def test_cp_gives_up_on_endless_folders(pretender, tmp_path):
    folder = {"name": "d", "type": "FILE_TYPE_DIRECTORY", "mode": 0o755}
    pretender.answers |= {"Stat": {"entry": folder}, "ListDir": {"entries": [folder]}}
    result = hutch("cp", "box:/out", tmp_path, env=pretender.env)
    assert result.returncode == 1
    assert "nested more than 128 deep" in result.stderr
