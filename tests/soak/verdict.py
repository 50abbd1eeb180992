"""What a run promises, and what it has seen."""

import sys
import threading
import time
from collections import Counter, defaultdict

PROMISES = {
    "answers": "Every call succeeds once the faults are over",
    "writes": "No acknowledged write is lost",
    "snapshots": "No acknowledged snapshot is lost",
    "events": "No acknowledged call lacks its event, and the chain is whole",
    "once": "No command runs twice",
    "processes": "Processes return to where they began",
    "descriptors": "So do descriptors",
    "mounts": "So do mounts",
    "cgroups": "So do cgroups",
    "memory": "So does memory",
    "disk": "So does the disk",
}
SHOWN_OF_EACH = 5


class Broken(Exception):
    """Ends the job that has met it."""

    def __init__(self, promise: str, how: str) -> None:
        super().__init__(how)
        self.promise = promise


class Verdict:
    def __init__(self) -> None:
        self.breaches: dict[str, list[str]] = defaultdict(list)
        self.counts: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._start = time.monotonic()

    def say(self, text: str) -> None:
        sys.stderr.write(f"{time.monotonic() - self._start:7.1f}  {text}\n")

    def count(self, what: str) -> None:
        with self._lock:
            self.counts[what] += 1

    def breach(self, promise: str, how: str) -> None:
        with self._lock:
            self.breaches[promise].append(how)
            if len(self.breaches[promise]) <= SHOWN_OF_EACH:
                self.say(f"BROKEN, {promise}: {how}")

    def print(self) -> None:
        for what, count in sorted(self.counts.items()):
            print(f"{count:9,}  {what}")
        print()
        for promise, text in PROMISES.items():
            found = self.breaches.get(promise, [])
            print(f"{'BROKEN' if found else 'kept':>9}  {text}" + (f" ({len(found)})" if found else ""))
            for how in found[:SHOWN_OF_EACH]:
                print(f"{'':11}  {how!a}")
