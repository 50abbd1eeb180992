import random

import pytest
from e2b import CommandExitException, PtySize, SandboxException

from guest import detach, wait_for_processes
from wire import shell

SIZE = PtySize(rows=24, cols=80)


class Terminal:
    def __init__(self, sandbox, handle):
        self.sandbox = sandbox
        self.handle = handle
        self.events = iter(handle)

    def type(self, text):
        self.sandbox.pty.send_stdin(self.handle.pid, text.encode())

    def expect(self, text):
        shown = b""
        for _, _, piece in self.events:
            shown += piece
            if text.encode() in shown:
                return
        pytest.fail(f"the terminal closed after {shown!r}")


@pytest.fixture
def terminal(sandbox):
    return Terminal(sandbox, sandbox.pty.create(SIZE))


def test_a_terminal_has_its_user_folder_and_variables(sandbox):
    terminal = Terminal(sandbox, sandbox.pty.create(SIZE, user="root", cwd="/tmp", envs={"A": "b"}))
    terminal.type("echo $USER:$PWD:$A:$TERM:$(tty)\n")
    terminal.expect("root:/tmp:b:xterm-256color:/dev/pts/")


def test_the_user_owns_and_can_reopen_the_terminal(terminal):
    terminal.type("echo owner=$(stat -c %U $(tty)) >$(tty); echo $((6 * 7)) >/dev/tty\n")
    terminal.expect("owner=user\r\n42\r\n")


def test_resizing(sandbox, terminal):
    terminal.type("stty size\n")
    terminal.expect("24 80")
    sandbox.pty.resize(terminal.handle.pid, PtySize(rows=50, cols=132))
    terminal.type("stty size\n")
    terminal.expect("50 132")


def test_control_c_interrupts_the_job_and_not_the_shell(sandbox, terminal):
    terminal.type("sleep 600\n")
    wait_for_processes(sandbox, "sleep 600", 1)
    terminal.type("\x03")
    wait_for_processes(sandbox, "sleep 600", 0)
    terminal.type("echo status=$?\n")
    terminal.expect("status=130")


def test_sudo_works_on_a_terminal(terminal):
    terminal.type("echo uid=$(sudo id -u)\n")
    terminal.expect("uid=0")


def test_the_exit_code_is_passed_on(terminal):
    terminal.type("exit 3\n")
    with pytest.raises(CommandExitException) as caught:
        terminal.handle.wait()
    assert caught.value.exit_code == 3


def test_a_kill_ends_the_job_in_the_foreground_too(sandbox, terminal):
    terminal.type("sleep 600\n")
    wait_for_processes(sandbox, "sleep 600", 1)
    assert sandbox.pty.kill(terminal.handle.pid) is True
    with pytest.raises(CommandExitException):
        terminal.handle.wait()
    wait_for_processes(sandbox, "sleep 600", 0)
    assert sandbox.pty.kill(terminal.handle.pid) is False


def test_a_terminal_outlives_its_client(sandbox, terminal):
    terminal.type("kept=$((6 * 7))\n")
    terminal.handle.disconnect()
    again = Terminal(sandbox, sandbox.pty.connect(terminal.handle.pid))
    sandbox.pty.stream_input(again.handle.pid, [b"echo kept", b"=$kept\n"])
    again.expect("kept=42")


def test_a_raw_terminal_passes_every_byte_before_the_exit(sandbox, envd):
    data = random.Random(0).randbytes(300_000)
    sandbox.files.write("data", data)
    for _ in range(10):
        outcome = envd.run(shell("stty raw; cat data", pty={"size": {"cols": 80, "rows": 24}}))
        assert outcome.pty == data
        assert (outcome.stdout, outcome.exit_code) == (b"", 0)


def test_a_plain_command_cannot_be_resized(sandbox):
    with pytest.raises(SandboxException):
        sandbox.pty.resize(detach(sandbox, "sleep 600"), SIZE)
