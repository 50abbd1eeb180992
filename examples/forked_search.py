"""Tries candidate fixes side by side, each in a fork of one sandbox, and keeps the one that passes."""

import contextlib
import sys
from concurrent.futures import ThreadPoolExecutor

from e2b import CommandExitException, Sandbox

BUGGY = """\
def median(values):
    return values[len(values) // 2]
"""

TESTS = """\
from stats import median

assert median([3, 1, 2]) == 2
assert median([4, 1, 3, 2]) == 2.5
assert median([1, 2, 9]) == 2
"""

# A model would write these. One that does harm does it only to its own fork.
CANDIDATES = {
    "sort first": "sed -i 's/values\\[/sorted(values)[/' stats.py",
    "take the mean": "sed -i 's|return .*|return sum(values) / len(values)|' stats.py",
    "start over": "rm *.py",
    "use the library": "echo 'from statistics import median' > stats.py",
}


def passes(sandbox: Sandbox, change: str = "true") -> bool:
    try:
        sandbox.commands.run(f"{change} && python3 test_stats.py")
    except CommandExitException:
        return False
    return True


def main() -> None:
    with Sandbox.create() as original, contextlib.ExitStack() as stack:
        original.files.write("stats.py", BUGGY)
        original.files.write("test_stats.py", TESTS)

        copies = original.fork(count=len(CANDIDATES), timeout=300)
        forks = [stack.enter_context(copy) for copy in copies if not isinstance(copy, Exception)]
        if len(forks) < len(copies):
            sys.exit(f"Not every fork started: {copies}")
        with ThreadPoolExecutor() as pool:
            verdicts = list(pool.map(passes, forks, CANDIDATES.values()))

        for name, verdict in zip(CANDIDATES, verdicts, strict=True):
            print(f"{name}: {'passes' if verdict else 'fails'}")
        print(f"the original: {'passes' if passes(original) else 'fails'}")
        original.files.write("stats.py", forks[verdicts.index(True)].files.read("stats.py"))
        print(f"the original, with the fix: {'passes' if passes(original) else 'fails'}")


if __name__ == "__main__":
    main()
