"""The programs in examples/, run as a user runs them."""

import os
import re
import subprocess
import sys
from pathlib import Path

import httpx
from travel import accepted

EXAMPLES = Path(__file__).parents[3] / "examples"
EPISODES = int(os.environ.get("HUTCH_EPISODES", "40"))


def holdings(server):
    return [
        {row[field] for row in accepted(server.api.get(path))}
        for path, field in [("/v2/sandboxes", "sandboxID"), ("/snapshots", "snapshotID")]
    ]


def run(server, name, *arguments, meanwhile=lambda process: None):
    before = holdings(server)
    command = [sys.executable, EXAMPLES / name, *map(str, arguments)]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, env=server.env, text=True, **pipes) as process:
        meanwhile(process)
        printed, _ = process.communicate("\n")
    assert process.returncode == 0
    assert all(now <= then for now, then in zip(holdings(server), before, strict=True))
    return printed


def test_the_forked_search_finds_the_one_fix(server):
    assert run(server, "forked_search.py").splitlines() == [
        "sort first: fails",
        "take the mean: fails",
        "start over: fails",
        "use the library: passes",
        "the original: fails",
        "the original, with the fix: passes",
    ]


def test_the_web_preview_is_at_the_url_that_it_prints(server):
    def visit(process):
        url = re.search(r"http\S+", process.stdout.readline())[0]
        page = server.http.get("/", headers={"Host": httpx.URL(url).netloc.decode()})
        assert "Served from a sandbox" in page.text

    run(server, "web_preview.py", meanwhile=visit)


def test_each_episode_starts_from_the_snapshot_and_the_best_action_is_learnt(server):
    printed = run(server, "rl_episodes.py", EPISODES)
    print(printed)
    rows = re.findall(r"(\d+) times, rewards \[(.*)\]", printed)
    # An episode that met another's leavings would give its action a second reward.
    assert [rewards for _, rewards in rows] == ["0", "3", "-7", "-4", "4"]
    counts = [int(count) for count, _ in rows]
    assert sum(counts) == EPISODES
    assert counts[-1] > EPISODES / 2
