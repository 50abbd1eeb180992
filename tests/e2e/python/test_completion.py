"""Completion in real shells, and the manual page."""

import os
import pty
import re
import subprocess
from pathlib import Path

import pytest
from harness import HUTCH, hutch, next_port, wait_for

SHELLS = {
    "bash": (["bash", "--norc", "-i"], "source <(hutch completion bash)"),
    "zsh": (["zsh", "-fi"], "autoload compinit; compinit -uD; source <(hutch completion zsh)"),
    "zsh-installed": (
        ["zsh", "-fi"],
        "hutch completion zsh > _hutch; fpath+=(~); autoload compinit; compinit -uD",
    ),
    "fish": (["fish", "--no-config", "-i"], "hutch completion fish | source"),
}


@pytest.fixture(scope="module")
def helps():
    names = re.findall(r"^  (\S+)", hutch("--help").stdout, re.MULTILINE)
    assert {"serve", "mcp", "completion"} <= set(names)
    return {name: hutch(name, "--help", check=True).stdout for name in names}


def offered(*words, **options):
    return [line.split("\t")[0] for line in hutch("internal-complete", *words, **options).stdout.splitlines()]


def offered_by_server(*words, **options):
    """Completion gives up on a server after a second, and then offers nothing."""
    return wait_for(lambda: offered(*words, **options), f"candidates for {words}")


def read_until(terminal, pattern):
    seen = ""
    while not (found := re.search(pattern, seen)):
        seen += os.read(terminal, 65536).decode(errors="replace")
    return found


@pytest.mark.parametrize("shell", SHELLS)
def test_the_tab_key_completes(shell, server, sandbox, tmp_path):
    command, setup = SHELLS[shell]
    (tmp_path / "a folder").mkdir()
    (tmp_path / "settings.ini").touch()
    (tmp_path / "show").write_text('IFS=,; echo "<$*>"')
    id = sandbox.sandbox_id
    path = f"{Path(HUTCH).parent}:{os.environ['PATH']}"
    environment = server.env | {"PATH": path, "HOME": str(tmp_path), "TERM": "vt100", "LANG": "C.UTF-8"}
    terminal, inner = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), inner)

    def complete(typed):
        os.write(terminal, f"hutch {typed}\t\x01sh show \n".encode())
        return read_until(terminal, r"<hutch,(.*)>")[1]

    with subprocess.Popen(
        ["setsid", "--ctty", *command], cwd=tmp_path, env=environment, **streams
    ) as process:
        os.close(inner)
        try:
            os.write(terminal, f"{setup}; sh show ready\n".encode())
            read_until(terminal, "<ready>")
            for typed, completed in [
                ("templ", "template"),
                ("template exp", "template,export"),
                ("run --isol", "run,--isolation"),
                ("run --isolation=gv", "run,--isolation=gvisor"),
                ("serve --config sett", "serve,--config,settings.ini"),
                ("serve --config=sett", "serve,--config=settings.ini"),
                ("template build app a", "template,build,app,a folder(/?)"),
                ("exec --user sett", "exec,--user,sett"),
            ]:
                assert re.fullmatch(completed, complete(typed)), typed
            # Completion gives up on a server after a second.
            wait_for(lambda: complete(f"exec --user root {id[:8]}") == f"exec,--user,root,{id}", "the id")
        finally:
            process.kill()
            os.close(terminal)


def test_every_command_and_option_is_offered(helps):
    assert offered("") == list(helps)
    for name, text in helps.items():
        listed = re.findall(r"^ {2,8}(?:[a-z]+ [A-Z]+ )?(-[\w-]+(?:, -[\w-]+)*)", text, re.MULTILINE)
        assert offered(name, "-") == [option for names in listed for option in names.split(", ")]


def test_arguments_follow_the_usage_line(server, sandbox):
    id = sandbox.sandbox_id
    saved = sandbox.create_snapshot().snapshot_id
    for words, expected in [
        (["completion", ""], ["bash", "zsh", "fish"]),
        (["rules", ""], ["set", "clear"]),
        (["rules", "set", ""], [":files"]),
        (["key", "r"], ["revoke"]),
        (["snapshot", "rm", "other", saved[:8]], [saved]),
        (["rollback", id, saved[:8]], [saved]),
        (["kill", "other", id[:8]], [id]),
        (["mcp", f"--sandbox={id[:8]}"], [f"--sandbox={id}"]),
        (["run", "c"], ["claude", "codex"]),
        (["run", "--template", "ba"], ["base"]),
        (["pause", id, ""], []),
        (["key", "revoke", ""], []),
        (["run", "--", "ls", "-"], []),
        (["nothing", ""], []),
    ]:
        assert (offered_by_server if expected else offered)(*words, env=server.env) == expected, words
    away = server.env | {"E2B_API_URL": f"http://127.0.0.1:{next_port()}"}
    assert offered("snapshot", "", env=away) == ["ls", "rm"]
    assert offered_by_server("pause", "--state-dir", server.state_dir, id[:8], env=away) == [id]
    sandbox.delete_snapshot(saved)
    assert hutch("completion", "csh").returncode == 2


def test_man_shows_every_word_of_every_help(helps):
    shown = subprocess.run(
        ["man", "--warnings", "--local-file", "-"],
        input=hutch("manual", check=True).stdout,
        env={"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "MANWIDTH": "100"},
        capture_output=True,
        text=True,
    )
    assert (shown.returncode, shown.stderr) == (0, "")
    words = " ".join(shown.stdout.split())
    for name, text in helps.items():
        assert " ".join([name, *text.removeprefix("usage:").split()]) in words
    assert re.search(r"^ +--lifetime DURATION\n +of each", shown.stdout, re.MULTILINE)
