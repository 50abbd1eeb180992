"""Shorthands for things done inside a sandbox."""

from pathlib import Path

from e2b import CommandExitException
from harness import wait_for

PROGRAMS = Path(__file__).parent / "guests"


def output(sandbox, command, **options):
    return sandbox.commands.run(command, **options).stdout.strip()


def attempt(sandbox, command, **options):
    """Returns the result of a command that may fail."""
    try:
        return sandbox.commands.run(command, **options)
    except CommandExitException as failure:
        return failure


def detach(sandbox, command, **options):
    """Starts a command that nobody listens to, and returns its pid."""
    handle = sandbox.commands.run(command, background=True, timeout=0, **options)
    handle.disconnect()
    return handle.pid


def count_processes(sandbox, pattern):
    return int(attempt(sandbox, f"pgrep --count --full --exact '{pattern}'").stdout)


def wait_for_processes(sandbox, pattern, count):
    wait_for(lambda: count_processes(sandbox, pattern) == count, f"{count} of '{pattern}'")


def wait_for_file(sandbox, path):
    wait_for(lambda: sandbox.files.exists(path), path)


def after(path):
    """Shell text that waits until the test makes a file."""
    return f"until [ -e {path} ]; do sleep 0.02; done"


def install(sandbox, name):
    return sandbox.files.write(f"/tmp/{name}", (PROGRAMS / name).read_bytes()).path


def wait_for_port(sandbox, port):
    wait_for(lambda: output(sandbox, f"ss -Hltn 'sport = :{port}'"), f"a listener on port {port}")


def start_listener(sandbox, name, arguments):
    """It says when it listens. Polling for that would cost more than its start."""
    command = f"exec python {install(sandbox, name)} {arguments}"
    handle = sandbox.commands.run(command, background=True, timeout=0)
    stdout, stderr, _ = next(iter(handle))
    assert stdout, stderr
    handle.disconnect()


def serve(sandbox, port=8000, address="127.0.0.1", *, certificate=""):
    start_listener(sandbox, "web_server.py", f"{address} {port} {certificate}")


def assert_answers(sandbox):
    assert output(sandbox, "echo alive") == "alive"
