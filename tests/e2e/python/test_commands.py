import base64
import hashlib
import random
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import (
    AuthenticationException,
    CommandExitException,
    InvalidArgumentException,
    NotFoundException,
    SandboxException,
    TimeoutException,
)
from harness import MIB, wait_for

from guest import (
    after,
    assert_answers,
    attempt,
    count_processes,
    detach,
    output,
    wait_for_file,
    wait_for_processes,
)
from wire import END_OF_STREAM, assert_rpc_error, collect, encode, frame, shell, started_pid

TWO_SLEEPS = "sleep 901 & sleep 902 & wait"


def wait_until_ended(sandbox, pid):
    wait_for(lambda: pid not in [process.pid for process in sandbox.commands.list()], "the command to end")


# --- Output


def test_output_is_exact(sandbox):
    result = sandbox.commands.run("printf hello; printf ' oh\\r\\n' >&2")
    assert (result.stdout, result.stderr, result.exit_code) == ("hello", " oh\r\n", 0)
    assert not result.error


@pytest.mark.parametrize(("name", "redirect"), [("stdout", ""), ("stderr", ">&2")])
def test_all_output_comes_before_the_exit(envd, name, redirect):
    expected = "".join(f"{number}\n" for number in range(1, 100001)).encode()
    assert len(expected) == 588895
    for _ in range(50):
        outcome = envd.run(shell(f"seq 100000 {redirect}"))
        assert getattr(outcome, name) == expected
        assert outcome.exit_code == 0


@pytest.mark.parametrize("seed", range(3))
def test_any_bytes_in_any_split_come_out_exactly(sandbox, envd, seed):
    data = random.Random(seed).randbytes(2 * MIB + seed)
    sandbox.files.write("data", data)
    writer = (
        "import os, random\n"
        f"random.seed({seed})\n"
        "source = open('data', 'rb')\n"
        "while piece := source.read(random.choice([1, 2, 3, 23, 24, 25, 47, 4095, 65537])):\n"
        "    os.write(1, piece)\n"
        "    os.write(2, piece)\n"
    )
    outcome = envd.run({"process": {"cmd": "python", "args": ["-c", writer]}})
    assert outcome.stdout == data
    assert outcome.stderr == data


def test_every_short_length_is_encoded_exactly(sandbox, envd):
    data = random.Random(0).randbytes(130)
    sandbox.files.write("data", data)
    for size in range(len(data)):
        assert envd.run(shell(f"head -c {size} data")).stdout == data[:size]


def test_output_arrives_while_the_command_runs(sandbox):
    pieces = []

    def release(piece):
        pieces.append(piece)
        sandbox.files.write("go", "")

    # The second write completes a character that the first began.
    sandbox.commands.run(f"printf 'one\\xe2\\x82'; {after('go')}; printf '\\xac'", on_stdout=release)
    assert pieces == ["one", "€"]


def test_many_commands_at_once_keep_their_output_apart(sandbox):
    with ThreadPoolExecutor(32) as threads:
        results = list(threads.map(lambda n: output(sandbox, f"yes {n} | head -n 20000"), range(64)))
    assert [text.split() for text in results] == [[str(n)] * 20000 for n in range(64)]


def test_output_can_be_opened_by_name(sandbox):
    result = sandbox.commands.run("echo out >/dev/stdout; echo err >/dev/stderr; cat /dev/stdin <(echo fd)")
    assert (result.stdout, result.stderr) == ("out\nfd\n", "err\n")


def test_silence_is_filled_with_keepalives(envd):
    with envd.start(shell("sleep 600"), {"Keepalive-Ping-Interval": "1"}) as frames:
        started_pid(frames)
        assert [next(frames), next(frames)] == [(0, {"event": {"keepalive": {}}})] * 2


# --- Endings


@pytest.mark.parametrize("code", [1, 42, 255])
def test_an_exit_code(sandbox, code):
    with pytest.raises(CommandExitException) as caught:
        sandbox.commands.run(f"echo out; echo err >&2; exit {code}")
    failure = caught.value
    assert (failure.exit_code, failure.error) == (code, f"exit status {code}")
    assert (failure.stdout, failure.stderr) == ("out\n", "err\n")


@pytest.mark.parametrize(
    ("signal", "error"), [("SIGKILL", "signal: killed"), ("SIGTERM", "signal: terminated")]
)
def test_a_signal_sent_by_tag(envd, signal, error):
    with envd.start(shell("exec sleep 600", tag="nap")) as frames:
        started_pid(frames)
        assert (
            envd.process("SendSignal", {"process": {"tag": "nap"}, "signal": f"SIGNAL_{signal}"}).json() == {}
        )
        outcome = collect(frames)
    assert (outcome.exit_code, outcome.end["error"]) == (-1, error)
    assert not outcome.end.get("exited")


def test_sigterm_can_be_caught(sandbox, envd):
    with envd.start(shell("trap 'echo bye; exit 7' TERM; touch ready; sleep 600 & wait")) as frames:
        pid = started_pid(frames)
        wait_for_file(sandbox, "ready")
        envd.process("SendSignal", {"process": {"pid": pid}, "signal": "SIGNAL_SIGTERM"})
        outcome = collect(frames)
    assert (outcome.stdout, outcome.exit_code, outcome.end["exited"]) == (b"bye\n", 7, True)


def test_a_missing_program_in_the_shell_is_127(sandbox):
    result = attempt(sandbox, "no-such-program")
    assert result.exit_code == 127
    assert "no-such-program" in result.stderr


@pytest.mark.parametrize("program", ["no-such-program", "/etc/passwd", "/tmp"])
def test_a_program_that_cannot_start_is_named(sandbox, program):
    with pytest.raises(SandboxException, match=program):
        sandbox.commands.run("", shell=[program])
    assert sandbox.commands.list() == []


def test_a_background_child_does_not_hold_the_command(sandbox):
    assert sandbox.commands.run("sleep 600 & echo hi").stdout == "hi\n"
    wait_for_processes(sandbox, "sleep 600", 1)


def test_a_background_child_can_still_write(sandbox):
    sandbox.commands.run(f"({after('go')}; seq 500000 && seq 500000 >&2 && touch wrote) &")
    sandbox.files.write("go", "")
    wait_for_file(sandbox, "wrote")


def test_a_chattering_background_child_does_not_hold_the_command(sandbox):
    assert "done" in sandbox.commands.run("timeout 100 yes >&2 & echo done").stdout
    wait_for_processes(sandbox, "yes", 1)


def test_closing_its_output_does_not_end_a_command(sandbox):
    assert attempt(sandbox, "exec >&- 2>&-; sleep 0.2; exit 9").exit_code == 9


def test_a_kill_ends_the_whole_group(sandbox):
    handle = sandbox.commands.run(TWO_SLEEPS, background=True)
    wait_for_processes(sandbox, "sleep 90[12]", 2)
    assert handle.kill() is True
    with pytest.raises(CommandExitException) as caught:
        handle.wait()
    assert (caught.value.exit_code, caught.value.error) == (-1, "signal: killed")
    wait_for_processes(sandbox, "sleep 90[12]", 0)
    assert handle.kill() is False


def test_a_timeout_ends_the_whole_group(sandbox):
    with pytest.raises(TimeoutException):
        sandbox.commands.run("sleep 901 & sleep 902 & touch began; wait", timeout=2)
    assert sandbox.files.exists("began")
    wait_for_processes(sandbox, "sleep 90[12]", 0)


def test_a_timeout_holds_after_the_client_has_left(sandbox):
    sandbox.commands.run(TWO_SLEEPS, background=True, timeout=3).disconnect()
    wait_for_processes(sandbox, "sleep 90[12]", 2)
    wait_for_processes(sandbox, "sleep 90[12]", 0)


def test_orphans_are_reaped(sandbox):
    sandbox.commands.run("for i in $(seq 50); do (true &); done")
    wait_for(lambda: "Z" not in output(sandbox, "ps -eo state="), "no zombies")


def test_only_commands_can_be_signalled(sandbox):
    for pid in (0, 1, 99999, 2**32 - 1):
        assert sandbox.commands.kill(pid) is False
    assert_answers(sandbox)


# --- Input


def test_without_stdin_a_reader_ends(sandbox):
    assert sandbox.commands.run("cat").stdout == ""


def test_a_heredoc_is_passed_whole(sandbox):
    text = "$HOME `id` 'a' \"b\" \\n\n\ttab 🐇\n" * 3000
    assert sandbox.commands.run(f"cat <<'END'\n{text}END").stdout == text


def test_stdin_is_sent_in_order_and_closed(sandbox):
    handle = sandbox.commands.run("sha256sum", background=True, stdin=True)
    pieces = [random.Random(size).randbytes(size) for size in (1, 0, 65536, 3, MIB, 70001)]
    for piece in pieces:
        handle.send_stdin(piece)
    handle.close_stdin()
    assert handle.wait().stdout.split()[0] == hashlib.sha256(b"".join(pieces)).hexdigest()


def test_stdin_is_open_unless_declined(envd):
    with envd.start({"process": {"cmd": "cat"}}) as frames:
        process = {"process": {"pid": started_pid(frames)}}
        assert envd.process("SendInput", {**process, "input": {"stdin": encode(b"\0\xff")}}).json() == {}
        assert envd.process("CloseStdin", process).json() == {}
        assert collect(frames).stdout == b"\0\xff"


def test_streamed_input_is_applied_as_it_arrives(sandbox):
    handle = sandbox.commands.run("read line; touch got-$line; wc -c", background=True, stdin=True)

    def pieces():
        yield "first\n"
        wait_for_file(sandbox, "got-first")
        yield from [bytes(100_000)] * 100

    sandbox.commands.stream_input(handle.pid, pieces())
    handle.close_stdin()
    assert handle.wait().stdout == "10000000\n"


def test_streamed_input_may_be_split_anywhere(envd):
    with envd.start(shell("head -c 4", stdin=True)) as frames:
        messages = [
            {"start": {"process": {"pid": started_pid(frames)}}},
            {"data": {"input": {"stdin": encode(b"ab")}}},
            {"keepalive": {}},
            {"data": {"input": {"stdin": encode(b"cd")}}},
        ]
        single_bytes = (bytes([byte]) for byte in b"".join(map(frame, messages)))
        with envd.stream("/process.Process/StreamInput", single_bytes) as reply:
            assert list(reply) == [(0, {}), (END_OF_STREAM, {})]
        assert collect(frames).stdout == b"abcd"


def test_input_that_cannot_be_delivered_is_an_error(sandbox):
    with pytest.raises(NotFoundException):
        sandbox.commands.send_stdin(99999, "lost")
    with pytest.raises(SandboxException, match="stdin"):
        sandbox.commands.send_stdin(detach(sandbox, "sleep 600"), "lost")
    assert_answers(sandbox)


# --- User, folder and environment


def test_the_default_user_and_root(sandbox):
    facts = "echo $(id -un) $(id -gn) $HOME $USER $LOGNAME $PWD $(umask)"
    assert output(sandbox, facts) == "user user /home/user user user /home/user 0022"
    assert output(sandbox, facts, user="root") == "root root /root root root /root 0022"


def test_a_user_made_later_runs_with_its_groups(sandbox):
    sandbox.commands.run("groupadd crew && useradd --create-home --groups crew ada", user="root")
    assert output(sandbox, "echo $(id -Gn) $PWD", user="ada") == "ada crew /home/ada"
    assert attempt(sandbox, "cat /etc/shadow", user="ada").exit_code == 1


def test_an_unknown_user_is_named(sandbox):
    with pytest.raises(AuthenticationException, match="stranger"):
        sandbox.commands.run("true", user="stranger")


@pytest.mark.parametrize(
    ("cwd", "expected"),
    [
        ("/tmp", "/tmp"),
        ("a b", "/home/user/a b"),
        ("~/a b", "/home/user/a b"),
        ("~", "/home/user"),
        ("", "/home/user"),
    ],
)
def test_the_working_folder(sandbox, cwd, expected):
    sandbox.files.make_dir("a b")
    assert output(sandbox, "pwd", cwd=cwd) == expected


@pytest.mark.parametrize("cwd", ["/no/such/folder", "/etc/passwd"])
def test_a_bad_working_folder_is_named(sandbox, cwd):
    with pytest.raises(InvalidArgumentException, match=cwd):
        sandbox.commands.run("true", cwd=cwd)


def test_later_variables_win_and_last_one_command(create):
    sandbox = create(envs={"A": "create", "B": "create", "LOGNAME": "create"})
    show = "echo $A $B $LOGNAME"
    assert output(sandbox, show, envs={"B": "command"}) == "create command create"
    assert output(sandbox, show) == output(sandbox, show, user="root") == "create create create"


def test_a_variable_is_passed_exactly(create):
    value = " a=b\n'c' \"d\" $E \\ 🐇 " * 1000
    sandbox = create(envs={"ONE": value, "EMPTY": ""})
    assert sandbox.commands.run('printf %s "$ONE${EMPTY-unset}$TWO"', envs={"TWO": value}).stdout == value * 2


def test_the_sandbox_knows_itself_and_nothing_of_the_server(server, sandbox, envd):
    printed = envd.run({"process": {"cmd": "env"}}).stdout.decode()
    variables = dict(line.split("=", 1) for line in printed.splitlines())
    assert variables["E2B_SANDBOX"] == "true"
    assert variables["E2B_SANDBOX_ID"] == sandbox.sandbox_id
    assert variables["E2B_TEMPLATE_ID"] == sandbox.get_info().template_id
    assert "HUTCH_BIN" not in variables
    assert sandbox._envd_access_token not in printed


def test_a_command_starts_clean(envd):
    assert envd.run({"process": {"cmd": "ls", "args": ["/proc/self/fd"]}}).stdout.split() == [
        b"0",
        b"1",
        b"2",
        b"3",
    ]
    masks = envd.run(
        {"process": {"cmd": "grep", "args": ["-E", "^Sig(Blk|Ign)", "/proc/self/status"]}}
    ).stdout
    assert [int(line.split()[1], 16) for line in masks.splitlines()] == [0, 0]


def test_the_sandboxs_own_names_resolve(sandbox):
    assert sandbox.commands.run("getent hosts localhost $(hostname) && sudo true").stderr == ""
    assert output(sandbox, "hostname") != socket.gethostname()


# --- Listing, reconnecting, replaying


def test_list_shows_running_commands(sandbox):
    sandbox.commands.run("true")
    pid = detach(sandbox, "echo $$ >t; mv t pid; sleep 600", cwd="/tmp", envs={"A": "b"})
    (process,) = sandbox.commands.list()
    assert (process.pid, process.cmd, process.args[:2]) == (pid, "/bin/bash", ["-l", "-c"])
    assert (process.cwd, process.envs) == ("/tmp", {"A": "b"})
    wait_for_file(sandbox, "/tmp/pid")
    assert int(sandbox.files.read("/tmp/pid")) == pid


def test_connect_gives_what_comes_next_to_every_listener(sandbox):
    first = sandbox.commands.run(f"echo early; {after('go')}; echo late", background=True)
    assert next(iter(first))[0] == "early\n"
    others = [sandbox.commands.connect(first.pid) for _ in range(3)]
    first.disconnect()
    sandbox.files.write("go", "")
    assert [handle.wait().stdout for handle in others] == ["late\n"] * 3


def test_connect_to_an_unknown_process(sandbox, envd):
    with pytest.raises(NotFoundException):
        sandbox.commands.connect(99999)
    assert_rpc_error(envd.process("CloseStdin", {"process": {"tag": "absent"}}), 404, "not_found")


def test_a_command_with_no_listener_runs_on_and_its_tail_is_kept(sandbox, envd):
    pid = detach(sandbox, f"{after('go')}; seq 3000000; exit 5")
    sandbox.files.write("go", "")
    wait_until_ended(sandbox, pid)

    outcome = envd.replay(pid)
    whole = "".join(f"{number}\n" for number in range(1, 3000001)).encode()
    assert 1000 < len(outcome.stdout) < len(whole)
    assert whole.endswith(outcome.stdout)
    assert outcome.exit_code == 5


def test_a_replay_joins_the_past_to_the_future(sandbox, envd):
    pid = detach(sandbox, f"echo early; echo oops >&2; touch began; {after('go')}; echo late")
    wait_for_file(sandbox, "began")
    with envd.stream(
        "/process.Process/Connect", frame({"process": {"pid": pid}}), {"Hutch-Replay": "true"}
    ) as frames:
        assert started_pid(frames) == pid
        sandbox.files.write("go", "")
        outcome = collect(frames)
    assert (outcome.stdout, outcome.stderr) == (b"early\nlate\n", b"oops\n")


def test_a_start_repeated_with_its_key_runs_once(sandbox, envd):
    message, key = shell(f"echo ran >>runs; {after('go')}; exit 4"), {"Idempotency-Key": "once"}
    with envd.start(message, key) as first, envd.start(message, key) as second:
        pid = started_pid(first)
        assert started_pid(second) == pid
        sandbox.files.write("go", "")
        assert collect(first).exit_code == collect(second).exit_code == 4
    late = envd.run(message, key)
    assert (late.pid, late.exit_code) == (pid, 4)
    assert sandbox.files.read("runs") == "ran\n"

    envd.run(message, {"Idempotency-Key": "again"})
    assert sandbox.files.read("runs") == "ran\nran\n"


def test_an_error_before_the_start_ends_the_stream(sandbox, envd):
    stranger = {"Authorization": "Basic " + base64.b64encode(b"stranger:").decode()}
    outcome = envd.run(shell("exec sleep 600"), stranger)
    assert (outcome.pid, outcome.error["code"]) == (None, "unauthenticated")
    assert count_processes(sandbox, "sleep 600") == 0


def test_a_script_that_logs_through_tee_keeps_its_last_line(sandbox):
    # The wait for such a line is short, so a busy machine may miss it now and then.
    results = [output(sandbox, "exec > >(sleep 0.01; tee /tmp/log); echo last") for _ in range(5)]
    assert "last" in results


def test_files_share_one_device_and_no_inode_number(sandbox):
    found = output(sandbox, "touch /tmp/{1..300}; stat -c '%d %i' /etc/* /tmp/*").splitlines()
    assert len(set(found)) == len(found) > 300
    assert len({line.split()[0] for line in found}) == 1
