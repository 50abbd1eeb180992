"""tests/e2e/js through a gateway. A file that needs no server, or one that is set up for it, is left out."""

import os
import re
import subprocess
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "e2e/js"
FILES = [
    path.name
    for path in sorted(FOLDER.glob("*.test.mjs"))
    if "./harness.mjs" in path.read_text() and not re.search("recipeServer|HUTCH_BIN", path.read_text())
]


@pytest.fixture(scope="module")
def fleet(new_shared_fleet):
    return new_shared_fleet(gateways=1, settings={"build.disk": "512M"})


@pytest.mark.parametrize("name", FILES)
def test_the_file_passes(fleet, name):
    environment = os.environ | fleet.gateway.env | {"HUTCH_GATEWAY": "1"}
    command = ["node", "--test-reporter=tap", name]
    done = subprocess.run(command, cwd=FOLDER, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    counts = dict(re.findall(r"^# (tests|pass) (\d+)$", done.stdout, re.MULTILINE))
    assert counts["pass"] == counts["tests"] != "0"
