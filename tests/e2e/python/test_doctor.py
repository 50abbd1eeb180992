import json
import re
import subprocess

from harness import HUTCH, hutch


def findings(result):
    return {item["id"]: item for item in json.loads(result.stdout)}


def test_a_working_host_has_no_problem(server):
    result = hutch("doctor", "--json", "--state-dir", server.state_dir)
    found = findings(result)
    assert result.returncode == 0
    assert {found[name]["status"] for name in ("container", "cgroups", "storage", "template", "memory")} == {
        "ok"
    }
    assert server.url in found["server"]["message"]
    assert [found[name]["status"] for name in ("gvisor", "microvm")] == ["note", "note"]
    assert "--fix gvisor" in found["gvisor"]["message"]


def test_it_changes_nothing(tmp_path):
    result = hutch("doctor", "--state-dir", tmp_path / "new" / "state")
    assert result.returncode == 0
    assert "no server is running" in result.stdout
    assert list(tmp_path.iterdir()) == []


def test_a_missing_program_is_a_problem_with_a_cure(tmp_path):
    hide = 'mount --bind /dev/null "$(command -v mkfs.btrfs)" && exec "$@"'
    command = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        hide,
        "sh",
        HUTCH,
        "doctor",
        "--json",
        "--state-dir",
        tmp_path,
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert findings(result)["programs"]["status"] == "problem"
    assert "--fix packages" in findings(result)["programs"]["message"]


def test_an_unknown_fix_is_a_wrong_call():
    result = hutch("doctor", "--fix", "everything")
    assert result.returncode == 2
    assert re.search("packages.*modules.*criu", result.stderr)
