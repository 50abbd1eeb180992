"""The manual's evidence is real: the tests that it cites, and the versions that it says were tried."""

import json
import re
from pathlib import Path

ROOT = Path(__file__).parents[3]


def test_the_tests_of_each_threat_exist():
    page = (ROOT / "docs/security.md").read_text()
    cited = re.findall(r"`(cluster/)?(\w+): (\w+_\w+)`", page)
    assert len(cited) > 50
    for folder, file, name in cited:
        path = ROOT / "tests" / (folder or "e2e/python") / f"test_{file}.py"
        assert f"def test_{name}(" in path.read_text()
    for path in re.findall(r"`(tests/\S+)`", page):
        assert (ROOT / path).exists()


def test_the_versions_tried_are_those_that_the_tests_install():
    python = re.findall(r"(\S+)==(\S+)", (ROOT / "tests/requirements.txt").read_text())
    node = json.loads((ROOT / "tests/e2e/js/package.json").read_text())["devDependencies"]
    listed = re.findall(r"`(@?e2b\S*)` (\d[\d.]+)", (ROOT / "docs/compatibility.md").read_text())
    assert sorted(listed) == sorted(pin for pin in [*python, *node.items()] if "e2b" in pin[0])
