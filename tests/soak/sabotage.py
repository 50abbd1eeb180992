"""Really breaks each promise, to show that a run would notice."""

import contextlib
import sqlite3

from client import START, STREAM, connect
from server import MIB, Server, run
from work import Worker


def spoil_work(server: Server, workers: list[Worker]) -> None:
    forgetful, repeating, saving, *_ = workers

    forgetful.write()
    home = forgetful.resident()
    forgetful.run(home, f"rm {next(iter(forgetful.model.files))}")

    for _ in range(2):
        repeating.run(repeating.resident(), "printf '\\ntwice.' >>runs")

    saving.snapshot()
    saving.client.control("DELETE", f"/templates/{list(saving.snapshots)[-1]}", if_repeated=404)

    server.stop()
    with contextlib.closing(sqlite3.connect(server.state / "api/audit.db")) as trail, trail:
        trail.execute("DELETE FROM events WHERE line LIKE ?", (f'%"sandbox.create"%{home.id}%',))
    server.start("--set=sandbox.max_timeout=1h")
    saving.attempt(saving.visit)
    server.stop()
    server.start()


def leak(server: Server, worker: Worker, stack: contextlib.ExitStack) -> None:
    """A sandbox that stays, with requests that never end, a mount and a file."""
    sandbox = worker.create()
    for _ in range(4):
        connection = stack.enter_context(contextlib.closing(connect()))
        head = b"\0" + (16 * MIB).to_bytes(4)
        headers = {**sandbox.headers, **STREAM, "Content-Length": str(16 * MIB + 5)}
        connection.request("POST", START, head + bytes(15 * MIB), headers)
    (server.disk / "stray").mkdir()
    run(
        "nsenter", f"--target={server.pid}", "--mount", "mount", "-t", "tmpfs", "stray", server.disk / "stray"
    )
    worker.client.close()
