"""The real Pi and OpenCode mend a project: in a sandbox by profile, and outside with the integrations."""

import base64
import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from agents import BROKEN, OPENCODE_TASK, PI_TASK, assert_task_was_done, desk, recipe_server
from harness import TIER_IN_FORCE, wait_for
from outside.link import WEB

__all__ = ["desk", "recipe_server"]

INTEGRATIONS = Path(__file__).parents[3] / "integrations"
MODEL = "model.example.test"
PIXEL = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
PATCH = """*** Begin Patch
*** Add File: docs/notes
+new
*** Update File: .gitignore
*** Move to: old/ignored
@@
-built.py
+built.c
*** Delete File: dot.png
*** End Patch"""
FETCH = "curl -sS https://other.example.test"


def bash(command, **more):
    return "bash", {"command": command, **more}


@pytest.mark.parametrize(
    ("agent", "turns", "ready"),
    [("pi", PI_TASK, "claude-"), ("opencode", OPENCODE_TASK, "Ask anything")],
    ids=["pi", "opencode"],
)
def test_an_agent_works_inside_by_its_profile(desk, world, agent, turns, ready):
    desk.start("hutch", "run", agent, ".", ANTHROPIC_BASE_URL=f"https://{MODEL}", OPENAI_API_KEY="another")
    desk.terminal.shows(ready)
    results = desk.ask(*turns, {"fetch": bash(FETCH)})

    assert_task_was_done(results)
    assert re.search("^ANTHROPIC_API_KEY=hutch.+", results["env"], re.M)
    assert "OPENAI_API_KEY" not in results["env"]
    assert "hello" not in results["fetch"]
    desk.assert_key_went_only_to_the_model(world)
    # An update check or telemetry would be among the denials. OpenCode tries GitHub for syntax colours.
    decisions = json.loads(desk.hutch("net", "--json", desk.sandbox["id"]))
    denied = {each["host"] for each in decisions if each["verdict"] != "allowed"}
    assert denied - {"github.com"} == {"other.example.test"}

    desk.terminal.press("C-d")
    assert f"hutch apply {desk.sandbox['id']}" in desk.terminal.shows("ended with 0")
    desk.assert_work_comes_back()


@pytest.fixture
def private(desk):
    """A file on the host that no tool may find. The project also gets a picture and a .gitignore."""
    (desk.project / "dot.png").write_bytes(PIXEL)
    (desk.project / ".gitignore").write_text("built.py\n")
    (desk.home / "private").write_text("for my eyes\n")
    return desk.home / "private"


def assert_host_was_kept_out(desk, world, private):
    assert "ANTHROPIC" not in desk.model.results["env"]
    assert "E2B_API_KEY" not in desk.model.results["env"]
    assert private.read_text() == "for my eyes\n"
    assert "for my eyes" not in json.dumps(desk.model.asked)
    desk.assert_key_went_only_to_the_model(world)


def assert_long_output_can_be_read(desk, result):
    assert "\n5000\n" in result
    path = re.search(r"/tmp/\S+\.log", result)[0]
    assert desk.hutch("cp", f"{desk.sandbox['id']}:{path}", "-").split() == [str(n + 1) for n in range(5000)]


def pi_command(desk, world):
    settings = desk.home / ".pi/agent"
    settings.mkdir(parents=True)
    (settings / "models.json").write_text(
        json.dumps({"providers": {"anthropic": {"baseUrl": f"https://{WEB}"}}})
    )
    desk.environment |= {"PI_OFFLINE": "1", "NODE_EXTRA_CA_CERTS": str(world.folder / "ca.pem")}
    program = desk.installed("opt/pi/node/bin/node"), desk.installed("opt/pi/node_modules/.bin/pi")
    return [*program, "-e", INTEGRATIONS / "pi"]


def test_pi_stays_outside_and_its_tools_work_inside(desk, world, private):
    terminal = desk.start(*pi_command(desk, world), "--tools", "bash,read,write,edit,grep,find,ls,powershell")
    terminal.shows(f"hutch: {TIER_IN_FORCE}")
    results = desk.ask(
        *PI_TASK,
        {"ignored": bash("cp calc.py built.py")},
        {
            "grep": ("grep", {"pattern": "DEF ADD", "ignoreCase": True}),
            "find": ("find", {"pattern": "c*", "path": str(desk.project)}),
            "ls": ("ls", {"limit": 2}),
            "picture": ("read", {"path": "dot.png"}),
            "private": ("read", {"path": str(private)}),
            "hunt": ("grep", {"pattern": "eyes", "path": str(desk.home)}),
            "other": ("powershell", {"command": "echo"}),
            "long": bash("seq 5000"),
            "slow": bash("trap '' TERM; sleep 61", timeout=1),
        },
        {
            "left": bash("pgrep -x sleep || echo none"),
            "write": ("write", {"path": str(private), "content": "overwritten"}),
            "mode": ("edit", {"path": "check", "edits": [{"oldText": "2, 3", "newText": "1, 4"}]}),
        },
    )
    assert_task_was_done(results)
    assert results["grep"] == "calc.py:1:def add(a, b):"
    assert results["find"] == "calc.py\ncheck"
    assert results["ls"].startswith(".gitignore\nbuilt.py\n\n[There is more")
    assert "<image>" in results["picture"]
    assert "would act on the host" in results["other"]
    assert ("timed out after 1 seconds" in results["slow"], results["left"].strip()) == (True, "none")
    assert_long_output_can_be_read(desk, results["long"])
    assert_host_was_kept_out(desk, world, private)

    desk.ask({"slip": ("write", {"path": "slip", "content": ""})})
    terminal.enter("!touch mistake; echo in $PWD as $USER")
    terminal.shows("in /workspace as user")
    terminal.enter("/sandbox diff")
    wait_for(lambda: re.search(r"(added|A) +\S*mistake", terminal.screen), "the list of changes")
    terminal.enter("/sandbox undo")
    terminal.shows("Its processes have ended")
    assert [name in desk.hutch("diff", desk.sandbox["id"]) for name in ("slip", "mistake")] == [True, False]
    terminal.enter("/sandbox undo")
    wait_for(lambda: terminal.screen.count("Its processes have ended") == 2, "the second undo")
    assert "slip" not in desk.hutch("diff", desk.sandbox["id"])

    terminal.enter("/sandbox allow other.example.test")
    terminal.shows("Allowed:")
    terminal.enter("/new")
    terminal.shows("New session")
    terminal.enter(f"!{FETCH} | tr a-z A-Z")
    terminal.shows("HELLO")
    terminal.enter("/sandbox status")
    terminal.shows(f"Sandbox {desk.sandbox['id']} is running")
    terminal.enter("/sandbox doctor")
    assert "FAILED" not in terminal.shows("Still on the host")

    terminal.press("C-d")
    assert f"hutch apply {desk.sandbox['id']}" in terminal.shows("ended with 0")
    desk.assert_work_comes_back()


def test_pi_does_nothing_without_a_sandbox(desk, world, private):
    desk.start(*pi_command(desk, world), E2B_API_KEY="e2b_wrong")
    desk.terminal.shows("no sandbox, so tools are off")
    results = desk.ask(
        {
            "bash": bash("touch made"),
            "read": ("read", {"path": str(private)}),
            "write": ("write", {"path": "made", "content": ""}),
            "edit": PI_TASK[1]["edit"],
            **{tool: (tool, {"pattern": "."}) for tool in ("grep", "find")},
            "ls": ("ls", {}),
        }
    )
    assert {result.split(":")[0] for result in results.values()} == {
        "There is no sandbox, so nothing was done"
    }

    desk.terminal.enter("!touch made")
    desk.terminal.shows("Bash command failed")
    desk.terminal.enter("/sandbox doctor")
    desk.terminal.shows("FAILED  server")
    assert not (desk.project / "made").exists()
    assert BROKEN in (desk.project / "calc.py").read_text()


def opencode_command(desk, world, integrations=INTEGRATIONS):
    # With these, it does not try to install its plugins' library.
    settings = desk.home / ".config/opencode"
    (settings / "node_modules").mkdir(parents=True)
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    (settings / "package-lock.json").write_text(json.dumps(lock))
    desk.environment |= {
        "OPENCODE_CONFIG": str(integrations / "opencode/opencode.json"),
        "OPENCODE_DISABLE_AUTOUPDATE": "1",
        "OPENCODE_DISABLE_MODELS_FETCH": "1",
        "NODE_EXTRA_CA_CERTS": str(world.folder / "ca.pem"),
    }
    own = {
        "enabled_providers": ["anthropic"],
        "provider": {"anthropic": {"options": {"baseURL": f"https://{WEB}/v1"}, "models": {"gpt-5": {}}}},
        # A model of that name gets apply_patch.
        "agent": {"patcher": {"mode": "subagent", "model": "anthropic/gpt-5"}},
    }
    (settings / "opencode.json").write_text(json.dumps(own))
    return [desk.installed("opt/opencode/node_modules/opencode-linux-*/bin/opencode")]


def test_opencode_stays_outside_and_its_tools_work_inside(desk, world, private):
    terminal = desk.start(*opencode_command(desk, world))
    terminal.shows("Ask anything")
    results = desk.ask(
        *OPENCODE_TASK,
        {
            "grep": ("grep", {"pattern": "def add"}),
            "glob": ("glob", {"pattern": "c*", "path": str(desk.project)}),
            "folder": ("read", {"filePath": "/workspace"}),
            "picture": ("read", {"filePath": "dot.png"}),
            "private": ("read", {"filePath": str(private)}),
            "web": ("webfetch", {"url": f"https://{WEB}/"}),
            "long": bash("seq 5000"),
            "slow": bash("sleep 61", timeout=500),
        },
        {"write": ("write", {"filePath": str(private), "content": "overwritten"})},
        {"task": ("task", {"subagent_type": "patcher", "description": "Look", "prompt": f"See @{private}"})},
        {"patch": ("apply_patch", {"patchText": PATCH})},
        "The subagent is done.",
    )
    assert_task_was_done(results)
    assert desk.model.tools == {
        "bash",
        "read",
        "write",
        "edit",
        "grep",
        "glob",
        "task",
        "todowrite",
        "skill",
        "question",
    }
    assert results["grep"] == "calc.py:1:def add(a, b):"
    assert results["glob"] == "calc.py\ncheck"
    assert "calc.py" in results["folder"]
    assert "<image>" in results["picture"]
    assert "timeout of 500 ms" in results["slow"]
    assert "Working directory: /workspace" in json.dumps(desk.model.asked[0]["system"])
    assert_long_output_can_be_read(desk, results["long"])
    assert_host_was_kept_out(desk, world, private)

    terminal.press("!")
    terminal.enter("echo in $PWD as $USER")
    terminal.shows("in /workspace as user")
    terminal.enter("/sandbox status")
    terminal.shows(f"Sandbox {desk.sandbox['id']} is running ({TIER_IN_FORCE})")
    terminal.shows("Noted.")

    # Plan mode rests on the tools' asking for permission.
    terminal.press("Tab")
    terminal.shows("Plan")
    desk.ask({"planned": ("write", {"filePath": "planned", "content": ""})})
    assert "planned" not in desk.hutch("diff", desk.sandbox["id"])

    desk.hutch("pause", desk.sandbox["id"])
    assert "paused" in desk.ask({"closed": bash("touch made")})["closed"]
    assert not (desk.project / "made").exists()
    desk.hutch("resume", desk.sandbox["id"])

    terminal("kill-server")
    assert (desk.project / "dot.png").exists()
    desk.assert_work_comes_back()
    assert [(desk.project / name).read_text() for name in ("docs/notes", "old/ignored")] == [
        "new\n",
        "built.c\n",
    ]
    assert not [name for name in ("dot.png", ".gitignore") if (desk.project / name).exists()]


def test_opencode_has_no_tools_if_the_plugin_does_not_load(desk, world, tmp_path):
    uninstalled = shutil.copytree(
        INTEGRATIONS, tmp_path / "copy", ignore=shutil.ignore_patterns("node_modules")
    )
    command = [*opencode_command(desk, world, uninstalled), "run", "Go on"]
    desk.model.turns.append({"bash": bash("touch made")})
    subprocess.run(command, cwd=desk.project, env=desk.environment, stdin=subprocess.DEVNULL, timeout=120)

    assert desk.model.asked
    assert not desk.model.asked[0].get("tools")
    assert not (desk.project / "made").exists()


def test_the_integrations_fit_the_types_of_these_agents(desk, tmp_path):
    copy = shutil.copytree(INTEGRATIONS, tmp_path / "copy", ignore=shutil.ignore_patterns("node_modules"))
    (copy / "node_modules").symlink_to(INTEGRATIONS / "node_modules")
    (tmp_path / "node_modules").symlink_to(desk.installed("opt/pi/node_modules"))
    command = [desk.installed("opt/pi/node/bin/node"), "node_modules/.bin/tsc"]
    result = subprocess.run(command, cwd=copy, capture_output=True, text=True)

    assert (result.returncode, result.stdout + result.stderr) == (0, "")
