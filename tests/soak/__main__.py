"""Mixed work from many clients, against a server whose processes are killed and whose disk is filled.

It goes on until it has both run for the duration and made the count of sandboxes, but for no more than three
times the duration. Nothing is killed in the last fifth, since a restart would hide a leak.
"""

import argparse
import contextlib
import re
import signal
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import sabotage
from census import Census, excesses, take_census
from client import Client
from faults import Faults
from ledger import Ledger
from server import Server, own_server
from verdict import PROMISES, Verdict
from work import Worker

FAULTY_SHARE = 0.8
OVERTIME = 3
SETTLING_S = 180
# A run in which one of these never happened has shown nothing about it.
MUST_HAPPEN = ["checks of writes", "checks of snapshots", "requests through egress", "events in the trail"]


def duration(text: str) -> int:
    if not (match := re.fullmatch(r"([1-9]\d*)([smh])", text)):
        raise argparse.ArgumentTypeError("write a time such as 90s, 2m or 1h")
    return int(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2]]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="sudo scripts/soak",
        description=__doc__,
        epilog="The exit status is 1 if a promise is broken. HUTCH_BIN and HUTCH_BASE name a ready program "
        "and root filesystem. The server's disk is a file of up to 4 GB under TMPDIR, else /var/tmp.",
    )
    parser.add_argument("--duration", type=duration, default="30m", help="default: 30m")
    parser.add_argument("--count", type=int, default=50000, help="the least sandboxes (default: 50000)")
    parser.add_argument(
        "--clients", type=int, choices=range(3, 201), metavar="N", default=16, help="default: 16"
    )
    parser.add_argument("--seed", type=int, default=1, help="chooses the jobs and the faults (default: 1)")
    parser.add_argument("--log", type=Path, help="keep the server's log in this file")
    parser.add_argument(
        "--self-test", action="store_true", help="break every promise, and succeed only if each is noticed"
    )
    return parser.parse_args()


class Soak:
    def __init__(self, server: Server, verdict: Verdict, arguments: argparse.Namespace) -> None:
        self.server, self.verdict, self.arguments = server, verdict, arguments
        self.ledger, self.aborted = Ledger(), threading.Event()
        self.workers = [self.new_worker(str(number)) for number in range(arguments.clients)]
        self.inspector = Client(server, verdict, str(arguments.seed))
        self.start = time.monotonic()

    def new_worker(self, name: str) -> Worker:
        return Worker(self.server, self.verdict, self.ledger, f"s{abs(self.arguments.seed)}-{name}")

    def has_reached(self, share: float) -> bool:
        elapsed = (time.monotonic() - self.start) / self.arguments.duration
        has_enough = self.verdict.counts["sandboxes"] >= self.arguments.count * share
        return self.aborted.is_set() or elapsed >= (share if has_enough else OVERTIME * share)

    def side_by_side(self, tasks: list[Callable[[], None]]) -> None:
        with ThreadPoolExecutor(len(tasks)) as threads:
            try:
                for future in [threads.submit(task) for task in tasks]:
                    future.result()
            except BaseException:
                self.aborted.set()
                raise

    def clear(self) -> None:
        """What the workers have lost sight of."""
        control, killed = self.inspector.control, self.ledger.killed_ids()
        while rows := control("GET", "/v2/sandboxes").json():
            for row in rows:
                if row["sandboxID"] in killed:
                    self.verdict.breach("processes", f"{row['sandboxID']} was killed, and is back")
                self.verdict.count("sandboxes whose answer was lost")
                control("DELETE", f"/sandboxes/{row['sandboxID']}", if_repeated=404)
        for row in control("GET", "/snapshots").json():
            control("DELETE", f"/templates/{row['snapshotID'].replace('/', '%2F')}", if_repeated=404)
        self.inspector.close()

    def await_return_to(self, before: Census, patience_s: float) -> None:
        give_up = time.monotonic() + patience_s
        while (found := excesses(before, after := take_census(self.server))) and time.monotonic() < give_up:
            time.sleep(1)
        for promise, how in found:
            self.verdict.breach(promise, how)
        for key in sorted(key for key in after if key[1].startswith("bytes")):
            self.verdict.say(f"{key[1]}: {before[key]:,} at the start, {after[key]:,} at the end")

    def run(self) -> None:
        before = take_census(self.server)
        faults = Faults(self.server, self.verdict, self.new_worker("hog"), str(self.arguments.seed))
        self.side_by_side([worker.do_each_job for worker in self.workers[:3]])
        self.start = time.monotonic()
        self.side_by_side(
            [
                partial(faults.cause, partial(self.has_reached, FAULTY_SHARE)),
                *(partial(worker.work, partial(self.has_reached, 1)) for worker in self.workers),
            ]
        )
        self.verdict.say("the work is over")
        if self.arguments.self_test:
            sabotage.spoil_work(self.server, self.workers)
        self.side_by_side([worker.finish for worker in self.workers])
        self.clear()
        with contextlib.ExitStack() as stack:
            if self.arguments.self_test:
                sabotage.leak(self.server, self.new_worker("leak"), stack)
            self.await_return_to(before, 5 if self.arguments.self_test else SETTLING_S)
        self.ledger.check(self.inspector)


def main() -> int:
    arguments, verdict = read_arguments(), Verdict()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    with own_server(arguments.log) as server:
        verdict.say("the server is ready")
        Soak(server, verdict, arguments).run()
    verdict.print()

    lacking = [f"there were no {what}" for what in MUST_HAPPEN if not verdict.counts[what]]
    if verdict.counts["sandboxes"] < arguments.count:
        lacking.append(f"there was no time for {arguments.count} sandboxes: raise --duration")
    if arguments.self_test:
        lacking = [f"it did not notice: {name}" for name in PROMISES if name not in verdict.breaches]
    for text in lacking:
        print(f"soak: {text}", file=sys.stderr)
    return 1 if lacking or (verdict.breaches and not arguments.self_test) else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except RuntimeError as error:
        sys.exit(f"soak: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
