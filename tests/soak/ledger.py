"""The events that the audit trail owes for calls that were acknowledged."""

import json
import subprocess
from collections.abc import Iterator
from typing import Any

from client import Client

# A type, a sandbox, and what tells it from the sandbox's others of that type.
Mark = tuple[str, str, str]


def mark_of(event: Any) -> Mark:
    data, detail = event["data"], ""
    if event["type"] == "process.start":
        detail = data["command"][-1].rpartition("# ")[2]
    elif event["type"] == "file.write":
        detail = data.get("paths", [""])[0]
    elif event["type"] == "sandbox.snapshot":
        detail = data.get("name", "")
    return event["type"], event["sandbox"], detail


def each_event(client: Client) -> Iterator[Any]:
    after, has_more = "0", True
    while has_more:
        page = client.control("GET", f"/hutch/v1/audit?after={after}")
        yield from map(json.loads, page.body.splitlines())
        after, has_more = page.headers["Hutch-After"], page.headers["Hutch-More"] == "true"


class Ledger:
    def __init__(self) -> None:
        self._owed: list[Mark] = []

    def expect(self, kind: str, sandbox_id: str, detail: str = "") -> None:
        self._owed.append((kind, sandbox_id, detail))

    def killed_ids(self) -> set[str]:
        return {sandbox_id for kind, sandbox_id, _ in self._owed if kind == "sandbox.kill"}

    def check(self, client: Client) -> None:
        """For when no sandbox is left."""
        verdict, missing, open_runs = client.verdict, set(self._owed), set()
        for event in each_event(client):
            verdict.count("events in the trail")
            if "error" not in event["data"]:
                missing.discard(mark_of(event))
            run = (event["sandbox"], event["data"].get("run"))
            # A start that was refused has no run.
            if event["type"] == "process.start" and "run" in event["data"]:
                open_runs.add(run)
            elif event["type"] in ("process.end", "process.detach"):
                if run not in open_runs:
                    verdict.breach("events", f"event {event['seq']} ends a run that is not open")
                open_runs.discard(run)
        for mark in sorted(missing):
            verdict.breach("events", f"there is no {' '.join(mark)}")
        for sandbox_id, name in sorted(open_runs):
            verdict.breach("events", f"the run {name} of {sandbox_id} has no end")

        server = client.server
        verify = [server.program, "audit", "verify", "--state-dir", str(server.state)]
        if (done := subprocess.run(verify, capture_output=True, text=True)).returncode != 0:
            verdict.breach("events", done.stderr.strip())
