"""Kills the server's processes and fills its disk, at times both at once."""

import contextlib
import errno
import os
import random
import signal
import time
from collections.abc import Callable, Iterator
from typing import TypeVar

from server import MIB, Server
from verdict import Verdict
from work import Worker

T = TypeVar("T")
VICTIMS = ["supervisor", "hutch-api", "hutch-egress", "hutch-worker", "hutch-keeper", "hutch-door"]
# Together they may take more than the pool keeps free, and no more than the disk has.
HOGS = 3
HOG = "for i in $(seq 120); do fallocate -l 4M hog-$i || exit; done"


class Faults:
    def __init__(self, server: Server, verdict: Verdict, worker: Worker, seed: str) -> None:
        self.server, self.verdict, self.worker = server, verdict, worker
        self.chance = random.Random(f"{seed} faults")
        self.victims = self.in_turns(VICTIMS)
        self.victims_of_full_disk = self.in_turns(["supervisor", "hutch-api"])

    def rest(self, least_s: float, most_s: float) -> None:
        time.sleep(self.chance.uniform(least_s, most_s))

    def note(self, fault: str) -> None:
        self.verdict.say(fault)
        self.verdict.count(f"fault: {fault}")

    def in_turns(self, choices: list[T]) -> Iterator[T]:
        """Each has its turn before any has a second."""
        while True:
            yield from self.chance.sample(choices, len(choices))

    def kill(self, victim: str) -> None:
        which = self.chance.random()
        if victim == "supervisor":
            self.server.stop(signal.SIGKILL)
            self.server.launch()
        else:
            pids = [pid for pid, name in self.server.crew().items() if name == victim]
            if not (pids and self.server.kill_member(pids[int(which * len(pids))])):
                return
        self.note(f"{victim} is killed")

    @contextlib.contextmanager
    def full_disk(self) -> Iterator[None]:
        filler = self.server.disk / "filler"
        try:
            with filler.open("wb") as file:
                size, step = 0, 256 * MIB
                while step >= 1024:
                    try:
                        os.posix_fallocate(file.fileno(), size, step)
                        size += step
                    except OSError as error:
                        if error.errno != errno.ENOSPC:
                            raise
                        step //= 2
            self.note("the disk is full")
            yield
        finally:
            filler.unlink(missing_ok=True)

    def fill_disk(self) -> None:
        with self.full_disk():
            self.rest(2, 4)

    def kill_on_full_disk(self) -> None:
        with self.full_disk():
            self.rest(2, 4)
            self.kill(next(self.victims_of_full_disk))
            self.rest(1, 3)

    def fill_pool(self) -> None:
        """The pool has room of its own, which runs out only if the disk lets it grow no more."""
        hogs = [self.worker.create() for _ in range(HOGS)]
        with self.full_disk():
            if any(self.worker.run(hog, HOG)[0] != 0 for hog in hogs):
                self.note("the pool is full too")
            self.rest(1, 3)
        for hog in hogs:
            self.worker.kill(hog)

    def revive(self) -> None:
        if not self.server.await_health():
            self.verdict.breach("answers", f"the server has exited: {self.server.last_words()}")
            self.server.start()

    def cause(self, is_over: Callable[[], bool]) -> None:
        kills = [lambda: self.kill(next(self.victims))] * len(VICTIMS)
        for fault in self.in_turns([*kills, self.fill_disk, self.fill_pool, *[self.kill_on_full_disk] * 2]):
            self.rest(1, 6)
            if is_over():
                break
            self.worker.attempt(fault)
            self.revive()
        self.worker.finish()
