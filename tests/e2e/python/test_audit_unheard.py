"""Every command gets one true end in the audit trail, whether or not a client listens."""

import host
import pytest
from teams import events, kept_output, succeed
from trail import data_of, end_of
from travel import HIBERNATING, hibernate, roll_back, snapshot

from guest import after, detach, wait_for_file
from wire import Envd, collect, shell, started_pid

NUMBERS = "".join(f"{number}\n" for number in range(1, 200_001))


def test_a_command_that_its_client_left_ends_with_its_code_and_output(server, sandbox):
    pid = detach(sandbox, f"seq 1000; {after('go')}; seq 1001 3000; {after('on')}; seq 3001 200000; exit 7")
    sandbox.pause()
    sandbox.connect()
    sandbox.files.write("go", "")
    sandbox.commands.connect(pid).disconnect()
    assert not data_of(server, sandbox, "process.end")
    sandbox.files.write("on", "")

    end = end_of(server, sandbox, pid)
    (start,) = data_of(server, sandbox, "process.start")
    assert (end["data"]["run"], end["data"]["exit_code"]) == (start["run"], 7)
    assert end["data"]["output"]["size"] == len(NUMBERS) and end["data"]["duration_ms"] > 0
    kept = kept_output(server, end)
    # Output that outruns the agent's ring can leave the start short.
    assert kept.endswith(NUMBERS[-8192:]) and NUMBERS.startswith(kept[:-8192]) and "1000\n" in kept
    assert len(data_of(server, sandbox, "process.detach")) == 1


def test_a_repeated_start_ends_once(server, sandbox, envd):
    message, key = shell(f"{after('go')}; exit 4"), {"Idempotency-Key": "once"}
    with envd.start(message, key) as first:
        pid = started_pid(first)
    with envd.start(message, key) as second:
        started_pid(second)
        sandbox.files.write("go", "")
        collect(second)
    end = end_of(server, sandbox, pid)["data"]
    (repeat,) = data_of(server, sandbox, "process.detach")
    assert (end["exit_code"], repeat["repeat_of"]) == (4, end["run"])


@pytest.mark.parametrize("fate, words", [("kill", "sandbox ended"), ("stop", "lost"), ("rollback", "lost")])
def test_a_command_that_goes_with_its_sandbox_says_so(server, create, tidy, fate, words):
    box = create()
    saved = fate == "rollback" and snapshot(server, box)
    # The SDK hangs up in the background. This does at once, and the server has seen it by the next reply.
    with Envd(server, box).start(shell("sleep 600")) as frames:
        pid = started_pid(frames)
    assert box.files.exists("/")
    if saved:
        roll_back(server, box, saved)
    else:
        box.kill() if fate == "kill" else box.pause(mode="filesystem")
    assert words in end_of(server, box, pid)["data"]["error"]
    box.kill()
    order = [event["type"] for event in events(server, box.sandbox_id, "--type", "process,sandbox.end")]
    assert order == ["process.start", "process.end", "sandbox.end"]


def test_an_end_is_heard_across_a_hibernation_and_a_crash(start_server):
    server = start_server(HIBERNATING)
    box = server.create()
    sleeper = detach(box, f"echo before; {after('go')}; echo after; exit 3")
    hibernate(server, box)
    box.connect()
    box.files.write("go", "")
    end = end_of(server, box, sleeper)
    assert (end["data"]["exit_code"], kept_output(server, end)) == (3, "before\nafter\n")

    heard = box.commands.run(f"echo one; touch up; {after('on')}; echo two; exit 5", background=True)
    wait_for_file(box, "up")
    host.crash(server, "hutch-api")
    box.files.write("on", "")
    end = end_of(server, box, heard.pid)
    assert (end["data"]["exit_code"], kept_output(server, end)) == (5, "one\ntwo\n")

    host.crash(server, "hutch-api")
    box.kill()
    assert len(data_of(server, box, "process.end")) == 2 and succeed(server, "audit", "verify")
