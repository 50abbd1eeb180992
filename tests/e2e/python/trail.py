"""What the audit trail says of one sandbox."""

from harness import wait_for
from teams import events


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
