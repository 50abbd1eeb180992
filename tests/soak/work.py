"""One client's jobs, and its model of what its sandboxes must hold."""

import contextlib
import copy
import hashlib
import http.client
import json
import random
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from client import START, STREAM, Client, Reply, Sandbox, connect, is_passing, reset, start_message
from ledger import Ledger
from server import ORIGIN_NAME, Server
from verdict import Broken, Verdict

LIFE = {"timeout": 86400}
BYTES = {"Content-Type": "application/octet-stream"}
SNAPSHOTS_KEPT = 3
FILES_KEPT = 40
STALLS_KEPT = 3


@dataclass
class Model:
    """What has been acknowledged. A sandbox may hold more, from calls that failed."""

    files: dict[str, str] = field(default_factory=dict)  # the digest, by path
    runs: set[str] = field(default_factory=set)  # each has added its name to the file "runs"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def has_failed_copy(reply: Reply) -> bool:
    return reply.status == 201 and "error" in reply.json()[0]


class Worker:
    def __init__(self, server: Server, verdict: Verdict, ledger: Ledger, seed: str) -> None:
        self.client, self.verdict, self.ledger = Client(server, verdict, seed), verdict, ledger
        self.seed, self.serial, self.chance = seed, 0, random.Random(seed)
        self.home: Sandbox | None = None
        self.model = Model()
        self.snapshots: dict[str, Model] = {}
        self.stalls: list[http.client.HTTPConnection] = []

    def name(self) -> str:
        self.serial += 1
        return f"{self.seed}-{self.serial}"

    def adopt(self, description: dict[str, str]) -> Sandbox:
        self.verdict.count("sandboxes")
        self.ledger.expect("sandbox.create", description["sandboxID"])
        return Sandbox(description["sandboxID"], description["envdAccessToken"])

    def create(self, template: str = "base") -> Sandbox:
        order = {"templateID": template, "network": {"allowOut": [ORIGIN_NAME]}, **LIFE}
        reply = self.client.control("POST", "/v2/sandboxes", order, key=self.name(), if_missing="snapshots")
        return self.adopt(reply.json())

    def kill(self, sandbox: Sandbox) -> None:
        reply = self.client.control(
            "DELETE", f"/sandboxes/{sandbox.id}", if_repeated=404, if_missing="writes"
        )
        if reply.status == 204:
            self.ledger.expect("sandbox.kill", sandbox.id)

    def run(self, sandbox: Sandbox, script: str, shell: str = "/bin/sh") -> tuple[int, str]:
        name = self.name()
        outcome = self.client.run(sandbox, f"{script} # {name}", name, shell)
        self.verdict.count("commands")
        self.ledger.expect("process.start", sandbox.id, name)
        return outcome

    def check(self, sandbox: Sandbox, model: Model, promise: str) -> None:
        _, output = self.run(sandbox, "sha256sum /home/user/f-*; echo ==; cat runs")
        sums, _, lines = output.partition("==\n")
        files = {path: found for found, path in map(str.split, sums.splitlines())}
        runs = Counter(lines.split())
        self.verdict.count(f"checks of {promise}")
        if twice := sorted(name for name, count in runs.items() if count > 1):
            raise Broken("once", f"{sandbox.id} has run {twice[0]} {runs[twice[0]]} times")
        lost = [path for path in model.files if files.get(path) != model.files[path]]
        if lost := lost + sorted(model.runs - set(runs)):
            raise Broken(promise, f"{sandbox.id} has lost {len(lost)}, such as {lost[0]}")

    def resident(self) -> Sandbox:
        if not self.home:
            self.home, self.model = self.create(), Model()
        return self.home

    def visit(self) -> None:
        """Most sandboxes are made for one command."""
        sandbox = self.create()
        outcome = self.run(sandbox, "echo ran >>/dev/shm/runs; cat /dev/shm/runs")
        self.kill(sandbox)
        if outcome != (0, "ran\n"):
            raise Broken("once" if outcome[1].count("ran") > 1 else "answers", f"{sandbox.id} gave {outcome}")

    def write(self) -> None:
        sandbox, path = self.resident(), f"/home/user/f-{self.name()}"
        content = self.chance.randbytes(int(2 ** self.chance.uniform(0, 19)))
        reply = self.client.send("POST", f"/files?path={path}", content, {**sandbox.headers, **BYTES})
        if reply.status != 200:
            raise Broken("writes", f"{sandbox.id} takes no file: {reply}")
        self.model.files[path] = digest(content)
        self.ledger.expect("file.write", sandbox.id, path)
        self.verdict.count("writes")
        if len(self.model.files) > FILES_KEPT:
            self.move_out()

    def command(self) -> None:
        sandbox, name = self.resident(), self.name()
        # The line end comes first, since a full disk may have cut the line before.
        if (
            self.run(sandbox, f"printf '\\n%s.' {name} >>runs && sleep {self.chance.choice([0, 0.1])}")[0]
            == 0
        ):
            self.model.runs.add(f"{name}.")

    def fetch(self) -> None:
        """It may fail: a sandbox has no network while egress is down."""
        request = f"GET / HTTP/1.0\\r\\nHost: {ORIGIN_NAME}\\r\\n\\r\\n"
        script = f"exec 3<>/dev/tcp/{ORIGIN_NAME}/80 && printf '{request}' >&3 && timeout 5 cat <&3"
        if " 204 " in self.run(self.resident(), script, "/bin/bash")[1]:
            self.verdict.count("requests through egress")

    def look(self) -> None:
        self.check(self.resident(), self.model, "writes")

    def pause(self) -> None:
        sandbox = self.resident()
        path, order = f"/sandboxes/{sandbox.id}", {"memory": self.chance.random() < 0.8}
        self.client.control("POST", f"{path}/pause", order, if_repeated=409, if_missing="writes")
        # The longer one lets it hibernate.
        time.sleep(self.chance.choice([0, 0, 1.5]))
        self.client.control("POST", f"{path}/connect", LIFE, if_missing="writes")
        self.verdict.count("pauses")
        self.look()

    def snapshot(self) -> None:
        """A name makes it safe to repeat."""
        sandbox, name = self.resident(), self.name()
        order = {"name": name, "memory": self.chance.random() < 0.3}
        self.client.control("POST", f"/sandboxes/{sandbox.id}/snapshots", order, if_missing="writes")
        self.snapshots[name] = copy.deepcopy(self.model)
        self.ledger.expect("sandbox.snapshot", sandbox.id, name)
        self.verdict.count("snapshots")
        if len(self.snapshots) > SNAPSHOTS_KEPT:
            self.retire_snapshot()

    def retire_snapshot(self) -> None:
        name = next(iter(self.snapshots))
        model = self.snapshots.pop(name)
        self.check_copy(self.create(name), model, "snapshots")
        self.client.control("DELETE", f"/templates/{name}", if_repeated=404, if_missing="snapshots")

    def check_copy(self, sandbox: Sandbox, model: Model, promise: str) -> None:
        try:
            self.check(sandbox, model, promise)
        finally:
            self.kill(sandbox)

    def roll_back(self) -> None:
        if self.snapshots:
            sandbox, name = self.resident(), self.chance.choice(list(self.snapshots))
            path = f"/hutch/v1/sandboxes/{sandbox.id}/rollback"
            self.client.control("POST", path, {"snapshot": name}, if_missing="snapshots")
            self.model = copy.deepcopy(self.snapshots[name])
            self.verdict.count("rollbacks")
            self.check(sandbox, self.model, "snapshots")

    def fork(self) -> None:
        """A copy whose answer was lost is not ours to know of. The end of the run kills it."""
        path = f"/sandboxes/{self.resident().id}/fork"
        order = json.dumps({"memory": self.chance.random() < 0.3, "timeout": 600}).encode()
        headers = {"X-API-Key": self.client.server.key}
        reply = self.client.send(
            "POST", path, order, headers, lambda it: is_passing(it) or has_failed_copy(it)
        )
        if reply.status != 201:
            raise Broken("answers", f"POST {path}: {reply}")
        self.verdict.count("forks")
        self.check_copy(self.adopt(reply.json()[0]["sandbox"]), self.model, "writes")

    def stall(self) -> None:
        """Stops reading a flood, or sending a body or a head, until later stalls push it out."""
        headers, connection = self.resident().headers, connect()
        kind = self.chance.choice(["output", "body", "head"])
        with contextlib.suppress(OSError):
            if kind == "output":
                connection.request(
                    "POST", START, start_message("head -c 30M /dev/zero"), {**headers, **STREAM}
                )
            elif kind == "body":
                length = {"Content-Length": "1000000"}
                connection.request("POST", "/files?path=half", bytes(50000), {**headers, **BYTES, **length})
            else:
                connection.send(b"GET /health HTTP/1.1\r\nHo")
            self.verdict.count(f"fault: a client stalls in the {kind}")
        self.stalls.append(connection)
        if len(self.stalls) > STALLS_KEPT:
            reset(self.stalls.pop(0))

    def move_out(self) -> None:
        if self.home:
            sandbox, self.home = self.home, None
            self.check_copy(sandbox, self.model, "writes")

    def attempt(self, job: Callable[[], None]) -> None:
        try:
            job()
        except Broken as broken:
            self.verdict.breach(broken.promise, str(broken))
            # Its model can no longer be trusted. The end of the run kills it.
            self.home = None

    def jobs(self) -> dict[Callable[[], None], float]:
        return {
            self.visit: 75,
            self.write: 8,
            self.command: 8,
            self.fetch: 2,
            self.look: 1.5,
            self.pause: 1,
            self.snapshot: 1,
            self.roll_back: 0.5,
            self.fork: 0.5,
            self.stall: 1.5,
        }

    def do_each_job(self) -> None:
        for job in self.jobs():
            self.attempt(job)

    def work(self, is_over: Callable[[], bool]) -> None:
        jobs, weights = zip(*self.jobs().items(), strict=True)
        while not is_over():
            self.attempt(self.chance.choices(jobs, weights)[0])

    def finish(self) -> None:
        """Checks, and gives up, all that it holds."""
        while self.stalls:
            reset(self.stalls.pop())
        self.attempt(self.move_out)
        while self.snapshots:
            self.attempt(self.retire_snapshot)
        self.client.close()
