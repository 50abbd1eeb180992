"""Learns by trial which command frees disk space without losing data. Each episode resets from a snapshot."""

import argparse
import random
import time
from concurrent.futures import ThreadPoolExecutor

from e2b import Sandbox

WORLD = "mkdir app && cd app && mkdir data logs && touch data/{1..4}.db logs/{1..3}.log data/old.log"
ACTIONS = ["true", "rm -r logs", "rm -r data", "rm -r *", "find . -name '*.log' -delete"]
# A point for each log that is gone, and two off for each lost database.
REWARD = "echo $((4 - $(find . -name '*.log' | wc -l) - 2 * (4 - $(find . -name '*.db' | wc -l))))"
AT_ONCE = 5
EXPLORATION = 0.2


def play(snapshot: str, action: str) -> int:
    with Sandbox.create(snapshot) as sandbox:
        return int(sandbox.commands.run(f"cd app && {action}; {REWARD}").stdout)


def learn(snapshot: str, episodes: int) -> dict[str, list[int]]:
    """An epsilon-greedy bandit. Gives the rewards that each action got."""
    rewards: dict[str, list[int]] = {action: [] for action in ACTIONS}
    chance = random.Random(0)

    def choose() -> str:
        if chance.random() < EXPLORATION:
            return chance.choice(ACTIONS)
        return max(ACTIONS, key=lambda action: sum(rewards[action]) / len(rewards[action]))

    with ThreadPoolExecutor(AT_ONCE) as pool:
        batch = ACTIONS[:episodes]
        while batch:
            for action, reward in zip(batch, pool.map(play, [snapshot] * len(batch), batch), strict=True):
                rewards[action].append(reward)
            episodes -= len(batch)
            batch = [choose() for _ in range(min(AT_ONCE, episodes))]
    return rewards


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("episodes", type=int, nargs="?", default=1000)
    episodes: int = parser.parse_args().episodes
    if episodes < 1:
        parser.error("episodes must be at least 1")

    with Sandbox.create() as sandbox:
        sandbox.commands.run(WORLD)
        # This world is only files. Leave the mode out for one with running programs.
        snapshot = sandbox.create_snapshot(mode="filesystem").snapshot_id
    try:
        began = time.monotonic()
        rewards = learn(snapshot, episodes)
        seconds = time.monotonic() - began
    finally:
        Sandbox.delete_snapshot(snapshot)

    for action, got in rewards.items():
        print(f"{len(got):5} times, rewards {sorted(set(got))}: {action}")
    print(f"{episodes} episodes in {seconds:.1f} s: {episodes / seconds:.0f} a second")


if __name__ == "__main__":
    main()
