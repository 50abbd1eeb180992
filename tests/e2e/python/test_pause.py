import time

import host
import pytest
from e2b import TimeoutException
from harness import wait_for

from guest import (
    after,
    assert_answers,
    count_processes,
    detach,
    output,
    serve,
    wait_for_file,
    wait_for_processes,
)
from wire import assert_error, routing


def wait_until_paused(sandbox):
    wait_for(lambda: sandbox.get_info().state == "paused", "the pause")


def let_a_deadline_pass(create, seconds):
    clock = create(timeout=seconds)
    wait_for(lambda: not clock.is_running(), "a deadline")


def test_a_pause_keeps_processes_and_their_memory(sandbox):
    pid = detach(sandbox, f"secret=$RANDOM; echo $secret >before; {after('go')}; echo $secret >t; mv t after")
    wait_for_file(sandbox, "before")
    assert sandbox.pause() is True
    assert sandbox.pause() is False
    assert sandbox.get_info().state == "paused"

    sandbox.connect()
    assert sandbox.get_info().state == "running"
    assert [process.pid for process in sandbox.commands.list()] == [pid]
    sandbox.files.write("go", "")
    wait_for_file(sandbox, "after")
    assert sandbox.files.read("after") == sandbox.files.read("before")


def test_a_paused_sandbox_does_not_answer(server, sandbox, envd):
    serve(sandbox)
    sandbox.pause()
    assert not sandbox.is_running()
    assert_error(server.http.get("/", headers=routing(sandbox, 8000)), 502, "was not found")
    with pytest.raises(TimeoutException):
        sandbox.commands.run("true")
    assert sandbox.get_info().state == "paused"


def test_nothing_runs_while_paused_and_the_clock_is_right_afterwards(sandbox, create):
    detach(sandbox, "while date +%s.%N >>ticks; do sleep 0.05; done")
    wait_for_file(sandbox, "ticks")
    sandbox.pause()
    paused_at = time.time()
    let_a_deadline_pass(create, 2)
    resumed_at = time.time()
    sandbox.connect()

    assert resumed_at <= float(output(sandbox, "date +%s.%N")) <= time.time()
    assert not [tick for tick in sandbox.files.read("ticks").split() if paused_at < float(tick) < resumed_at]


@pytest.mark.parametrize("prefix", ["", "/v2"], ids=["plain", "v2"])
def test_statuses_of_pause_and_resume(server, sandbox, prefix):
    path = f"/sandboxes/{sandbox.sandbox_id}"
    assert server.api.post(f"{path}/pause").status_code == 204
    assert_error(server.api.post(f"{path}/pause", json={}), 409)
    assert server.api.post(f"{prefix}{path}/connect", json={"timeout": 60}).status_code == 201
    assert server.api.post(f"{prefix}{path}/connect", json={"timeout": 60}).status_code == 200


@pytest.mark.parametrize("mode", ["full", "filesystem"])
def test_ten_rounds_of_write_delete_pause_and_resume(sandbox, mode):
    sandbox.files.remove("/etc/debian_version")
    for round_ in range(10):
        sandbox.files.write(f"rounds/kept{round_}", str(round_))
        sandbox.commands.run(f"rm -f rounds/passing*; touch rounds/passing{round_}")
        sandbox.pause(mode=mode)
        sandbox.connect()
        kept = [f"kept{earlier}" for earlier in range(round_ + 1)]
        assert [entry.name for entry in sandbox.files.list("rounds")] == [*kept, f"passing{round_}"]
        assert output(sandbox, "cat rounds/kept*") == "0123456789"[: round_ + 1]
        assert not sandbox.files.exists("/etc/debian_version")


def test_a_pause_without_memory_keeps_only_the_disk(create):
    sandbox = create(envs={"COLOUR": "red"})
    sandbox.files.write("note", "kept")
    detach(sandbox, "exec sleep 600")
    sandbox.pause(mode="filesystem")
    wait_for(lambda: not host.sandbox_pids(sandbox.sandbox_id), "its processes to end")

    sandbox.connect()
    assert sandbox.commands.list() == []
    assert output(sandbox, "echo $(cat note) $(stat -c %U note) $COLOUR") == "kept user red"


def test_connect_can_reboot_from_the_disk(sandbox):
    sandbox.files.write("note", "kept")
    detach(sandbox, "exec sleep 600")
    wait_for_processes(sandbox, "sleep 600", 1)
    sandbox.pause()
    sandbox.connect(on_resume="reboot")
    assert count_processes(sandbox, "sleep 600") == 0
    assert sandbox.files.read("note") == "kept"


def test_a_paused_sandbox_outlives_its_deadline(sandbox, create):
    sandbox.set_timeout(2)
    sandbox.pause()
    let_a_deadline_pass(create, 3)
    assert_answers(sandbox.connect())


@pytest.mark.parametrize(("mode", "survivors"), [("full", 1), ("filesystem", 0)])
def test_the_deadline_can_pause(create, mode, survivors):
    sandbox = create(lifecycle={"on_timeout": {"action": "pause", "mode": mode}})
    assert sandbox.get_info().lifecycle["on_timeout"] == "pause"
    detach(sandbox, "touch note; exec sleep 600")
    wait_for_processes(sandbox, "sleep 600", 1)
    sandbox.set_timeout(1)
    wait_until_paused(sandbox)

    sandbox.connect()
    assert sandbox.files.exists("note")
    assert count_processes(sandbox, "sleep 600") == survivors


def test_traffic_wakes_a_sandbox_that_asked_for_it(server, create):
    sandbox = create(timeout=60, lifecycle={"on_timeout": "pause", "auto_resume": True})
    serve(sandbox)
    sandbox.set_timeout(1)
    wait_until_paused(sandbox)
    woken_at = time.time()
    assert_answers(sandbox)
    assert sandbox.get_info().end_at.timestamp() >= woken_at + 299

    sandbox.pause()
    assert server.http.get("/", headers=routing(sandbox, 8000)).status_code == 200
    assert sandbox.get_info().state == "running"


def test_traffic_without_the_token_wakes_nothing(server, create):
    lifecycle = {"on_timeout": "pause", "auto_resume": True}
    sandbox = create(lifecycle=lifecycle, network={"allow_public_traffic": False})
    sandbox.pause()
    assert server.http.get("/", headers=routing(sandbox, 8000)).status_code == 403
    assert server.http.get("/envs", headers=routing(sandbox, 49983)).status_code == 401
    assert sandbox.get_info().state == "paused"


def test_a_commands_timeout_does_not_run_while_paused(sandbox):
    command = sandbox.commands.run(f"{after('/tmp/go')}; echo done", background=True, timeout=6)
    command.disconnect()
    sandbox.pause()
    time.sleep(6.5)
    sandbox.connect()
    reattached = sandbox.commands.connect(command.pid)
    sandbox.files.write("/tmp/go", "")
    assert reattached.wait().stdout == "done\n"
