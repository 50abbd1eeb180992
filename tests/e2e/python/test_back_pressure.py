"""A slow end stalls only its own stream, and nothing piles up in the server."""

import base64
import contextlib
import gzip
import hashlib
from concurrent.futures import ThreadPoolExecutor

import host
import pytest
from harness import GIB, MIB, assert_memory_below, running_copy, wait_for

from guest import after, assert_answers, detach, output, serve, wait_for_file
from wire import Envd, routing, shell, started_pid

pytestmark = pytest.mark.memory
API_MEMORY_MAX = 64 * MIB


@pytest.fixture(scope="module")
def server(pristine_state, tmp_path_factory):
    """A server of its own, so that its peak memory comes from these tests alone."""
    with running_copy(pristine_state, tmp_path_factory.mktemp("pressure")) as own:
        yield own


@pytest.fixture(autouse=True)
def api_stays_small(server):
    yield
    assert_memory_below(host.api_peak_memory(server), API_MEMORY_MAX)


def wait_until_stalled(sandbox, pid):
    """Returns how much the process has written. The stalled stream must not block these looks."""
    readings = []

    def stalled():
        readings.append(int(output(sandbox, f"awk '/^wchar/ {{ print $2 }}' /proc/{pid}/io")))
        return readings[-1] > 0 and readings[-5:] == [readings[-1]] * 5

    wait_for(stalled, "the writer to stall")
    return readings[-1]


def test_a_slow_reader_stalls_only_its_command_and_loses_nothing(sandbox, envd, create):
    with envd.start(shell("exec seq 15000000")) as frames:
        pid = started_pid(frames)
        assert wait_until_stalled(sandbox, pid) < 64 * MIB
        sandbox.files.write("other", bytes(8 * MIB))
        assert_answers(create())

        received = hashlib.sha256()
        for _, message in frames:
            received.update(base64.b64decode(message.get("event", {}).get("data", {}).get("stdout", "")))
    assert received.hexdigest() == output(sandbox, "seq 15000000 | sha256sum").split()[0]


def test_a_stalled_command_runs_on_when_its_reader_leaves(sandbox, envd):
    with envd.start(
        shell("exec python -c \"[print('x' * 999999) for _ in range(300)]; open('done', 'w')\"")
    ) as frames:
        wait_until_stalled(sandbox, started_pid(frames))
    wait_for_file(sandbox, "done")


def test_a_stalled_command_can_be_killed_and_so_can_its_sandbox(server, sandbox, envd):
    with (
        envd.start(shell("exec head -c 1G /dev/zero")) as first,
        envd.start(shell("exec head -c 1G /dev/zero")) as second,
    ):
        pid = started_pid(first)
        wait_until_stalled(sandbox, pid)
        wait_until_stalled(sandbox, started_pid(second))
        assert sandbox.commands.kill(pid) is True
        wait_for(lambda: not sandbox.files.exists(f"/proc/{pid}/fd/1"), "the command to end")
        assert sandbox.kill() is True
        wait_for(lambda: not host.traces(server, sandbox.sandbox_id), "the sandbox to be gone")


def test_many_stalled_readers(sandbox, envd):
    with contextlib.ExitStack() as stack:
        streams = [stack.enter_context(envd.start(shell("exec head -c 100M /dev/zero"))) for _ in range(20)]
        for frames in streams:
            wait_until_stalled(sandbox, started_pid(frames))
        assert_answers(sandbox)
        sandbox.kill()


def test_output_that_nobody_reads_is_not_hoarded(create):
    sandbox = create(memory_mb=64)
    detach(sandbox, f"{after('go')}; head -c 1G /dev/zero && touch done")
    sandbox.files.write("go", "")
    wait_for_file(sandbox, "done")


def test_a_command_that_does_not_read_stalls_only_its_input(sandbox):
    handle = sandbox.commands.run(f"{after('go')}; wc -c", background=True, stdin=True)
    sent = []

    def pieces():
        for _ in range(400):
            yield bytes(MIB // 4)
            sent.append(MIB // 4)

    def stalled():
        before = len(sent)
        for _ in range(5):
            assert_answers(sandbox)
        return before == len(sent) > 0

    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(sandbox.commands.stream_input, handle.pid, pieces())
        wait_for(stalled, "the sender to stall")
        assert sum(sent) < 100 * MIB
        sandbox.files.write("go", "")
        sending.result()
    handle.close_stdin()
    assert int(handle.wait().stdout) == 100 * MIB


def test_a_gibibyte_up_and_down(server, sandbox):
    envd = Envd(server, sandbox)
    headers = {**envd.headers, "Content-Type": "application/octet-stream"}
    pieces = (bytes(MIB) for _ in range(1024))
    server.http.post("/files", params={"path": "big"}, headers=headers, content=pieces).raise_for_status()

    identity = {**envd.headers, "Accept-Encoding": "identity"}
    with server.http.stream("GET", "/files", params={"path": "big"}, headers=identity) as download:
        assert_answers(sandbox)
        assert sum(map(len, download.iter_raw())) == GIB


def test_an_upload_that_unpacks_to_far_more_is_streamed(sandbox, envd):
    headers = {"Content-Type": "application/octet-stream", "Content-Encoding": "gzip"}
    packed = gzip.compress(bytes(200 * MIB), compresslevel=1)
    envd.request("POST", "/files", headers, params={"path": "zeros"}, content=packed).raise_for_status()
    assert sandbox.files.get_info("zeros").size == 200 * MIB


def test_a_slow_visitor_stalls_only_its_own_connection(server, sandbox):
    serve(sandbox)
    headers = routing(sandbox, 8000)
    with server.http.stream("GET", "/zeros/300", headers=headers) as stalled:
        assert len(server.http.get("/zeros/20", headers=headers).content) == 20 * MIB
        assert_answers(sandbox)
        assert sum(map(len, stalled.iter_raw())) == 300 * MIB
