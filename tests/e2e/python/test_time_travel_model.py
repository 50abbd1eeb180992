"""Random histories, compared with a model. A seed fixes the choices, but not where a crash lands."""

import contextlib
import dataclasses
import random
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import host
import httpx
import pytest
from harness import plain_client
from travel import COUNTER, accepted, count, detail, sandbox_ids, snapshot_ids, wait_until_hibernated

from wire import Envd, collect, shell

STEPS = 50
MOST_SANDBOXES, MOST_SNAPSHOTS = 4, 3
PORTS = (8101, 8102)
# The first two come from the template, so that deleting them takes a whiteout.
PATHS = (
    "/etc/debian_version",
    "/etc/issue.net",
    "/home/user/a",
    "/home/user/d/b",
    "/home/user/d/c",
    "/tmp/e",
)


@dataclasses.dataclass(frozen=True)
class State:
    files: dict
    counters: dict
    paused: bool = False

    def but(self, *, memory=True, **changes):
        return dataclasses.replace(self, **changes, **({} if memory else {"counters": {}}))


@dataclasses.dataclass
class Box:
    sandbox_id: str
    _envd_access_token: str
    state: State = None


class History:
    def __init__(self, server, seed):
        self.server, self.random = server, random.Random(seed)
        self.boxes, self.snapshots, self.durations = [], {}, {}
        self.crashing = False

    # --- Looking

    def run(self, box, command):
        return Envd(self.server, box).run(shell(command), {"Authorization": "Basic cm9vdDo="})

    def observe(self, box):
        lines = self.run(box, f"grep --no-messages '' {' '.join(PATHS)}").stdout.decode().splitlines()
        counters = {port: count(self.server, box, port=port) for port in PORTS}
        running = {port: number for port, number in counters.items() if number is not None}
        # A process that is there but deaf would pass for one that has ended.
        assert int(self.run(box, "pgrep --count python").stdout) == len(running)
        return State(dict(line.split(":", 1) for line in lines), running)

    def is_paused(self, box):
        return detail(self.server, box)["state"] == "paused"

    def check(self):
        assert sandbox_ids(self.server) == {box.sandbox_id for box in self.boxes}
        assert snapshot_ids(self.server) == set(self.snapshots)
        for box in self.boxes:
            assert self.is_paused(box) == box.state.paused, box
            if not box.state.paused:
                assert self.observe(box) == box.state, box

    def wake(self, box):
        accepted(self.server.api.post(f"/sandboxes/{box.sandbox_id}/connect", json={"timeout": 300}))
        box.state = box.state.but(paused=False)

    # --- Calls that a crash may cut

    def call(self, kind, method, path, body=None):
        """Returns whether the call was acknowledged."""
        print(f"    {method} {path} {body}")
        api = self.server.api
        if not self.crashing:
            began = time.monotonic()
            accepted(api.request(method, path, json=body))
            self.durations[kind] = time.monotonic() - began
            return True

        def attempt():
            with contextlib.suppress(httpx.TransportError):
                reply = client.request(method, path, json=body)
                assert reply.is_success or reply.is_server_error, reply.text
                return reply.is_success

        client = plain_client(api.base_url, api.headers)
        with client, ThreadPoolExecutor(1) as thread:
            answer = thread.submit(attempt)
            time.sleep(self.random.random() * self.durations.get(kind, 0.1))
            self.crash()
            print(f"    acknowledged: {answer.result()}")
            return answer.result()

    def change(self, box, new, kind, path, body):
        if self.call(kind, "POST", path, body):
            box.state = new
            return
        paused = self.is_paused(box)
        either = [box.state, new]
        self.wake(box)
        assert (seen := self.observe(box)).but(paused=paused) in either
        box.state = seen

    def adopt(self, state, wanted, acknowledged):
        new = sorted(sandbox_ids(self.server) - {box.sandbox_id for box in self.boxes})
        assert len(new) == wanted if acknowledged else len(new) <= wanted
        for sandbox_id in new:
            token = accepted(self.server.api.get(f"/sandboxes/{sandbox_id}"))["envdAccessToken"]
            self.boxes.append(box := Box(sandbox_id, token))
            box.state = state or self.observe(box)

    # --- Steps

    def with_memory(self):
        return self.random.random() < 0.8

    def crash(self, _=None):
        victim = self.random.choice(["supervisor", *host.VICTIMS])
        if victim == "supervisor":
            self.server.settings["sandbox.hibernate_after"] = self.random.choice(["0s", "0s", "1h"])
        print(f"    kill -9 {victim}, then {self.server.settings}")
        host.crash(self.server, victim)

    def create(self, _=None):
        template = self.random.choice(list(self.snapshots) or ["base"])
        done = self.call("create", "POST", "/v2/sandboxes", {"templateID": template})
        self.adopt(self.snapshots.get(template), 1, done)

    def write(self, box):
        path, text = self.random.choice(PATHS), f"{self.random.getrandbits(64):x}"
        assert self.run(box, f"mkdir -p $(dirname {path}) && echo {text} >{path}").exit_code == 0
        box.state = box.state.but(files=box.state.files | {path: text})

    def delete(self, box):
        doomed = self.random.choice([*box.state.files, "/home/user/d"])
        assert self.run(box, f"rm -rf {doomed}").exit_code == 0
        kept = {path: text for path, text in box.state.files.items() if not path.startswith(doomed)}
        box.state = box.state.but(files=kept)

    def spawn(self, box):
        """Or counts on, if that port has its counter already."""
        port, add = self.random.choice(PORTS), self.random.randrange(1, 1000)
        if port not in box.state.counters:
            start = {"process": {"cmd": "python", "args": ["-c", COUNTER, str(port)]}, "stdin": False}
            with Envd(self.server, box).start(start) as frames:
                assert "start" in next(frames)[1]["event"]
                assert "stdout" in next(frames)[1]["event"]["data"], collect(frames)
        expected = box.state.counters.get(port, 0) + add
        assert count(self.server, box, add, port) == expected
        box.state = box.state.but(counters=box.state.counters | {port: expected})

    def pause(self, box):
        memory = self.with_memory()
        hibernates = memory and self.server.settings["sandbox.hibernate_after"] == "0s"
        new = box.state.but(paused=True, memory=memory)
        began, kind = time.monotonic(), ("pause", memory, hibernates)
        self.change(box, new, kind, f"/sandboxes/{box.sandbox_id}/pause", {"memory": memory})
        # Otherwise the next step meets it on its way to the disk.
        if self.random.random() < 0.6 and hibernates and not self.crashing:
            wait_until_hibernated(self.server, box)
            self.durations[kind] = time.monotonic() - began

    def resume(self, box):
        memory = self.with_memory()
        new = box.state.but(paused=False, memory=memory)
        body = {"timeout": 300, "memory": memory}
        self.change(box, new, ("resume", memory), f"/sandboxes/{box.sandbox_id}/connect", body)

    def snapshot(self, box):
        memory = self.with_memory()
        path = f"/sandboxes/{box.sandbox_id}/snapshots"
        done = self.call(("snapshot", memory), "POST", path, {"memory": memory})
        new = snapshot_ids(self.server) - set(self.snapshots)
        assert len(new) == 1 if done else len(new) <= 1
        self.snapshots |= dict.fromkeys(new, box.state.but(paused=False, memory=memory))

    def forget(self, _):
        doomed = self.random.choice(list(self.snapshots))
        done = self.call("forget", "DELETE", f"/templates/{quote(doomed, safe='')}")
        if done or doomed not in snapshot_ids(self.server):
            del self.snapshots[doomed]

    def fork(self, box):
        memory, wanted = self.with_memory(), self.random.choice([1, 1, 2])
        body = {"memory": memory, "count": wanted, "timeout": 300}
        done = self.call(("fork", memory), "POST", f"/sandboxes/{box.sandbox_id}/fork", body)
        # A fork that is answered may still list copies that the crash cut short.
        self.adopt(box.state.but(paused=False, memory=memory), wanted, done and not self.crashing)

    def rollback(self, box):
        target, memory = self.random.choice(list(self.snapshots)), self.with_memory()
        body = {"snapshot": target, **({} if memory else {"memory": False})}
        path = f"/hutch/v1/sandboxes/{box.sandbox_id}/rollback"
        self.change(box, self.snapshots[target].but(memory=memory), ("rollback", memory), path, body)

    def kill(self, box):
        done = self.call("kill", "DELETE", f"/sandboxes/{box.sandbox_id}")
        if done or box.sandbox_id not in sandbox_ids(self.server):
            self.boxes.remove(box)

    def step(self):
        if not self.boxes:
            self.create()
            return
        box = self.random.choice(self.boxes)
        running, room = not box.state.paused, len(self.boxes) < MOST_SANDBOXES
        weights = {
            self.write: 4 * running,
            self.delete: 2 * running,
            self.spawn: (4 if box.state.counters else 15) * running,
            self.pause: 4 * running,
            self.resume: 8 * (not running),
            self.snapshot: 3 * (len(self.snapshots) < MOST_SNAPSHOTS),
            self.forget: len(self.snapshots) / 2,
            self.create: room,
            self.fork: 3 * room,
            self.rollback: 3 * bool(self.snapshots),
            self.kill: len(self.boxes) / 2,
            self.crash: 0.5,
        }
        (action,) = self.random.choices(list(weights), list(weights.values()))
        print(action.__name__, box.sandbox_id)
        self.crashing = self.random.random() < 0.25
        action(box)
        self.crashing = False

    def finish(self):
        """Looks into all that is paused or saved."""
        for box in self.boxes:
            self.wake(box)
        for template, state in self.snapshots.items():
            self.adopt(state, 1, self.call("create", "POST", "/v2/sandboxes", {"templateID": template}))
        self.check()


@pytest.mark.parametrize(("seed", "hibernate_after"), [(1, "0s"), (2, "1h")])
def test_a_random_history_matches_the_model(start_server, seed, hibernate_after):
    history = History(start_server({"sandbox.hibernate_after": hibernate_after}), seed)
    for _ in range(STEPS):
        history.step()
        history.check()
    history.finish()
