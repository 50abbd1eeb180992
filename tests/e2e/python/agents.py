"""For tests of real coding agents: a server with their templates, a model, a task and a terminal."""

import json
import os
import shlex
import subprocess
from pathlib import Path

import pytest
from harness import HUTCH, Server, add_tiers, hutch, removing, state_folder, wait_for
from outside.model import Model
from outside.web import Web
from tmux import Tmux

KEY = f"sk-{os.urandom(16).hex()}"
BROKEN, MENDED = "a - b", "a + b"
TEST = "./check"
# In two parts, so that the command does not hold the key that it looks for.
LOOK_FOR_KEY = (
    f"printf '%s%s\\n' {KEY[:12]} {KEY[12:]} |"
    " sudo grep -rlaFf - /proc/[0-9]*/environ /home /tmp /workspace /etc; echo looked"
)


class Terminal(Tmux):
    """For programs that draw the whole screen, and may be slow to."""

    @property
    def screen(self):
        return self("capture-pane", "-p", "-J")

    def shows(self, text):
        try:
            return wait_for(lambda: text in (screen := self.screen) and screen, repr(text), timeout=90)
        except AssertionError as error:
            raise AssertionError(f"{error} in:\n{self.screen}") from None

    def press(self, *keys):
        self("send-keys", *keys)

    def enter(self, line):
        self.press("-l", line)
        self.shows(line.lstrip("!")[-20:])
        self.press("Enter")


class Desk:
    """A developer's machine, with a project whose test fails."""

    def __init__(self, folder, server, model):
        self.server, self.model = server, model
        self.project, self.home = folder / "project", folder / "home"
        self.terminal = None
        self.home.mkdir()
        self.project.mkdir()
        (self.project / "calc.py").write_text(f"def add(a, b):\n    return {BROKEN}\n")
        (self.project / "check").write_text(
            "#!/usr/bin/python3 -B\nfrom calc import add\nassert add(2, 3) == 5\nprint('it adds up')\n"
        )
        (self.project / "check").chmod(0o755)
        self.environment = server.env | {
            "PATH": f"{Path(HUTCH).parent}:{os.environ['PATH']}",
            "HOME": str(self.home),
            "LANG": "C.UTF-8",
            "ANTHROPIC_API_KEY": KEY,
        }

    def start(self, *words, **variables):
        command = f'{shlex.join(map(str, words))}; echo "ended with $?"; exec cat'
        environment = self.environment | variables
        self.terminal = Terminal(self.project.parent, command, (160, 50), cwd=self.project, env=environment)
        return self.terminal

    def ask(self, *turns):
        """Has the model take those turns, and returns the results of its calls."""
        done = f"Finished {os.urandom(4).hex()}"
        self.model.turns += [*turns, done]
        self.terminal.enter(f"Go on {os.urandom(4).hex()}")
        self.terminal.shows(done)
        return self.model.results

    def hutch(self, *arguments):
        return hutch(*arguments, env=self.environment, check=True).stdout

    @property
    def sandbox(self):
        (only,) = json.loads(self.hutch("ls", "--json"))
        return only

    def installed(self, path):
        """A path in an agent's template. Running that very copy here spares a second install."""
        return next(self.server.state_dir.glob(f"templates/*/{path}"))

    def assert_work_comes_back(self):
        """After the agent has ended."""
        wait_for(lambda: self.sandbox["state"] == "paused", "the sandbox to pause")
        assert BROKEN in (self.project / "calc.py").read_text()
        assert f"+    return {MENDED}" in self.hutch("diff", "--patch", self.sandbox["id"])
        self.hutch("apply", self.sandbox["id"])
        assert subprocess.check_output([TEST], cwd=self.project) == b"it adds up\n"

    def assert_key_went_only_to_the_model(self, world):
        assert {request.headers["x-api-key"] for request in world.requests} == {KEY}
        assert not [request for request in world.requests if KEY.encode() in request.body]


def assert_task_was_done(results):
    assert "AssertionError" in results["before"]
    assert BROKEN in results["read"]
    assert results["after"].split() == ["it", "adds", "up", "/workspace", "user"]
    assert results["key"].splitlines()[-1] == "looked"
    assert not [line for line in results["key"].splitlines() if line.startswith("/")]


def task(read, edit):
    """The turns of a model that mends the project. The two agents name these tools' arguments differently."""
    return [
        {"before": ("bash", {"command": TEST}), "read": ("read", read)},
        {"edit": ("edit", edit)},
        {
            "after": ("bash", {"command": f"{TEST} && pwd && whoami"}),
            "key": ("bash", {"command": LOOK_FOR_KEY}),
            "env": ("bash", {"command": "env"}),
        },
    ]


PI_TASK = task({"path": "calc.py"}, {"path": "calc.py", "edits": [{"oldText": BROKEN, "newText": MENDED}]})
OPENCODE_TASK = task(
    {"filePath": "/workspace/calc.py"},
    {"filePath": "/workspace/calc.py", "oldString": BROKEN, "newString": MENDED},
)


@pytest.fixture(scope="module")
def recipe_server(running_world, tmp_path_factory):
    """As the fixture of that name in conftest.py, but it knows the test hosts."""
    with removing(Server(tmp_path_factory.mktemp("agents") / "state", running_world.settings)) as made:
        state_folder("copy-recipes", made.state_dir)
        add_tiers(made.state_dir)
        yield made.start()


@pytest.fixture
def desk(recipe_server, world, tmp_path, monkeypatch):
    model = Model()
    monkeypatch.setattr(Web, "serve_v1", lambda web: model.serve(web), raising=False)
    made = Desk(tmp_path, recipe_server, model)
    yield made
    if made.terminal:
        made.terminal("kill-server", check=False)
    made.hutch("kill", "--all")
