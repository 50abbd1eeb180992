"""SDK clients that keep a fleet busy, and note how each call ends."""

import collections
import contextlib
import dataclasses
import itertools
import os
import threading
from pathlib import Path

from e2b import Sandbox
from harness import wait_for
from teams import SMALL

from guest import detach

PAUSE = 0.1
OPTIONS = {"metadata": SMALL, "timeout": 900}
# It counts in its memory, and aloud. Reading from a pipe is a sleep that needs no process.
TICKER = ": {mark}; exec 3<> <(:); while echo $((++n)); do read -t 0.1 -u 3; done"


@dataclasses.dataclass
class Failure:
    client: str
    gateway: str
    node: str | None  # That made its sandbox, if it had one.
    message: str


class Resident:
    """A sandbox that stays for the whole test."""

    def __init__(self, node, gateway):
        self.node, self.gateway, self.id = node, gateway, node.create(**OPTIONS).sandbox_id
        self.sandbox = Sandbox.connect(self.id, timeout=900, **gateway.options)
        self.mark = os.urandom(8).hex()
        self.ticker = detach(self.sandbox, TICKER.format(mark=self.mark))
        self.tried, self.acknowledged, self.heard = 0, set(), []

    def run_command(self):
        self.tried += 1
        self.sandbox.commands.run(f"echo {self.tried} >>ran")
        self.acknowledged.add(self.tried)

    def check_history(self):
        """Each command has run once if it said so, and else at most once. Its memory never went back."""
        ran = list(map(int, self.sandbox.files.read("ran").split()))
        assert len(ran) == len(set(ran)) and self.acknowledged <= set(ran)
        assert self.heard == sorted(set(self.heard))
        assert self.mark in self.sandbox.files.read(f"/proc/{self.ticker}/cmdline")


class Load:
    """For a `with`. Each node has a resident, and each gateway a share of them and a client that creates."""

    def __init__(self, fleet, nodes=None):
        gateways = itertools.cycle(fleet.gateways)
        self.fleet, self.failures, self.twins = fleet, [], set()
        self.residents = [Resident(node, next(gateways)) for node in nodes or fleet.nodes]
        self._makers = {resident.id[:6]: resident.node.name for resident in self.residents}
        self._successes, self._threads, self._over = collections.Counter(), {}, threading.Event()

    def __enter__(self):
        for resident in self.residents:
            self._start(f"commands in {resident.node.name}", resident.gateway, self._command, resident)
            self._start(f"stream from {resident.node.name}", resident.gateway, self._listen, resident)
        for gateway in self.fleet.gateways:
            self._start(f"creates at {gateway.name}", gateway, self._visit, gateway)
        self._start("census", self.fleet.gateway, self._look_for_twins, None)
        try:
            self.carries_on()
            assert self.failures == []
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, kind, *_):
        self.stop()
        assert kind or self.twins == set(), "these ran in two places at once"

    def stop(self):
        self._over.set()
        for thread in self._threads.values():
            thread.join(90)

    def resident_of(self, node):
        return next(resident for resident in self.residents if resident.node is node)

    def clients_of(self, node=None, gateway=None):
        residents = [each for each in self.residents if each.node is node or each.gateway is gateway]
        names = {f"{kind} {each.node.name}" for each in residents for kind in ("commands in", "stream from")}
        return names | ({f"creates at {gateway.name}"} if gateway else set())

    def carries_on(self, but=frozenset()):
        """Waits until each client has had a few more successes."""
        goals = {name: self._successes[name] + 3 for name in self._threads.keys() - but}

        def behind():
            return [name for name, goal in goals.items() if self._successes[name] < goal]

        try:
            wait_for(lambda: not behind(), "the clients to carry on", timeout=90)
        except AssertionError:
            raise AssertionError(f"stuck: {behind()}; last failures: {self.failures[-5:]}") from None

    def wait_until_failed(self, clients):
        wait_for(lambda: clients <= {each.client for each in self.failures}, f"{clients} to fail", timeout=60)

    def copies(self):
        """Each resident's tickers, by PID namespace. All nodes share this kernel, so none can hide one."""
        found = collections.defaultdict(dict)
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                command = (process / "cmdline").read_bytes()
                for resident in self.residents:
                    if resident.mark.encode() in command:
                        found[resident.id][(process / "ns/pid").readlink()] = process
        return found

    def check_residents(self, but=None):
        self.stop()
        for resident in self.residents:
            if resident.node is not but:
                resident.check_history()
                assert len(self.copies()[resident.id]) == 1

    def _start(self, name, gateway, step, subject):
        def repeat():
            while not self._over.wait(PAUSE):
                call = Failure(name, gateway.name, None, "")
                try:
                    step(subject, call)
                    self._successes[name] += 1
                except Exception as error:
                    call.message = f"{type(error).__name__}: {error}"
                    self.failures.append(call)

        self._threads[name] = threading.Thread(target=repeat, daemon=True)
        self._threads[name].start()

    def _command(self, resident, call):
        call.node = resident.node.name
        resident.run_command()

    def _listen(self, resident, call):
        call.node, rest = resident.node.name, ""
        handle = resident.sandbox.commands.connect(resident.ticker, timeout=0)
        for stdout, _, _ in handle:
            *lines, rest = (rest + (stdout or "")).split("\n")
            resident.heard += map(int, lines)
            self._successes[call.client] += 1
            if self._over.is_set():
                handle.disconnect()
                return
        raise AssertionError("the stream ended as if its command had")

    def _visit(self, gateway, call):
        sandbox = gateway.create(**OPTIONS)
        call.node = self._makers.get(sandbox.sandbox_id[:6], "another")
        assert sandbox.commands.run("echo once >>ran; cat ran").stdout == "once\n"
        assert sandbox.kill()

    def _look_for_twins(self, *_):
        for resident_id, places in self.copies().items():
            # The first may have ended before the last was seen.
            if sum(process.exists() for process in places.values()) > 1:
                self.twins.add(resident_id)
