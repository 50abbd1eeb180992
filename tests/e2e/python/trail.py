"""What the audit trail says of one sandbox."""

import contextlib

from harness import Server, wait_for
from teams import events
from travel import clear


@contextlib.contextmanager
def serving(state_dir, settings):
    """As the fixture start_server, for a whole file's tests."""
    with contextlib.ExitStack() as stack:
        server = Server(state_dir, settings, ephemeral=False)
        stack.callback(server.end)
        stack.callback(clear, server.start())
        yield server


def data_of(server, sandbox, kind, **options):
    return [event["data"] for event in events(server, sandbox.sandbox_id, "--type", kind, **options)]


def changes_of(server, sandbox, at="end", **options):
    def recorded():
        return [data for data in data_of(server, sandbox, "sandbox.changes", **options) if data["at"] == at]

    (data,) = wait_for(recorded, "the changed paths", timeout=110)
    return data


def end_of(server, sandbox, pid):
    """The one event that ends a command."""

    def recorded():
        ends = events(server, sandbox.sandbox_id, "--type", "process.end")
        return [event for event in ends if event["data"].get("pid") == pid]

    (event,) = wait_for(recorded, "the command's end")
    return event
