"""Every hog is bounded, so that a broken limit fails a test and not the machine."""

import host
import pytest
from e2b import NotEnoughSpaceException
from harness import MIB, wait_for

from guest import assert_answers, attempt, count_processes, detach, output, wait_for_file, wait_for_processes

PYTHON = ["python", "-c"]
FULL_DISK = ("No space left", "quota exceeded")

PROCESS_HOG = """
import os, time
made = 0
try:
    while made < 300:
        if os.fork() == 0:
            time.sleep(100)
            os._exit(0)
        made += 1
except BlockingIOError:
    pass
print(made, flush=True)
time.sleep(100)
"""


@pytest.fixture(autouse=True)
def neighbour(create):
    bystander = create()
    yield bystander
    assert_answers(bystander)


def test_limits_are_reported(server, create):
    sandbox = create(metadata={"hutch.cpus": "1", "hutch.memory_mb": "200", "hutch.disk_mb": "300"})
    detail = server.api.get(f"/sandboxes/{sandbox.sandbox_id}").json()
    assert (detail["cpuCount"], detail["memoryMB"], detail["diskSizeMB"]) == (1, 200, 300)


# --- Memory


@pytest.mark.parametrize(
    "limit", [{"memory_mb": 128}, {"metadata": {"hutch.memory_mb": "128"}}], ids=["field", "metadata"]
)
def test_a_memory_hog_dies_alone_with_the_reason(create, limit):
    sandbox = create(**limit)
    sandbox.files.write("note", "kept")
    detach(sandbox, "exec sleep 600")
    assert attempt(sandbox, "b'x' * (80 << 20)", shell=PYTHON).exit_code == 0

    for _ in range(3):
        result = attempt(sandbox, "b'x' * (400 << 20)", shell=PYTHON)
        assert result.exit_code != 0
        assert "out of memory" in result.error
    assert sandbox.files.read("note") == "kept"
    assert count_processes(sandbox, "sleep 600") == 1
    assert attempt(sandbox, "kill -9 $$").error == "signal: killed"


def test_the_reason_is_given_when_the_shell_outlives_the_hog(create):
    result = attempt(create(memory_mb=64), "python -c \"b'x' * (400 << 20)\"; exit $?")
    assert result.exit_code == 137
    assert "out of memory" in result.error


def test_shared_memory_that_outlives_its_maker_cannot_fill_the_sandbox(create):
    sandbox = create(memory_mb=64)
    assert attempt(sandbox, "ipcmk --shmem 8M").exit_code == 0
    assert "No space left" in attempt(sandbox, "ipcmk --shmem 60M").stderr


def test_many_small_hogs_do_not_take_the_agent(create):
    sandbox = create(memory_mb=32)
    attempt(sandbox, "for i in $(seq 400); do sleep 2 & done; wait")
    wait_for(lambda: sandbox.commands.list() == [], "the command to end")
    sandbox.files.write("note", "kept")
    wait_for(lambda: attempt(sandbox, "true").exit_code == 0, "room for a command")


def test_filling_shared_memory_does_not_take_the_agent(create):
    sandbox = create(memory_mb=64)
    assert attempt(sandbox, "head -c 300M /dev/zero >/dev/shm/hog").exit_code != 0
    sandbox.files.remove("/dev/shm/hog")
    assert_answers(sandbox)


def test_files_larger_than_memory_pass_through(create):
    sandbox = create(memory_mb=64)
    sandbox.files.write("up", (bytes(MIB) for _ in range(200)))
    sandbox.commands.run("cp --reflink=never --sparse=never up down")
    assert sum(map(len, sandbox.files.read("down", format="stream"))) == 200 * MIB


# --- Processes


def test_a_process_hog_meets_its_limit_and_can_be_killed(create, neighbour):
    sandbox = create(metadata={"hutch.pids": "64"})
    hog = sandbox.commands.run(PROCESS_HOG, shell=PYTHON, background=True)
    # A quarter is held back, so that a new command can still start.
    assert 40 <= int(next(iter(hog))[0]) < 64

    assert_answers(neighbour)
    sandbox.files.write("note", "kept")
    assert [entry.name for entry in sandbox.files.list("/home/user") if entry.name == "note"]
    assert [process.pid for process in sandbox.commands.list()] == [hog.pid]
    assert output(sandbox, "alive", shell=["echo"]) == "alive"

    assert hog.kill() is True
    wait_for(lambda: attempt(sandbox, "python", shell=["pgrep"]).exit_code == 1, "the hog to end")
    assert_answers(sandbox)


def test_one_sandbox_cannot_take_all_terminals(sandbox):
    hog = (
        "import os, resource, time\n"
        "resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)\n"
        "made = 0\n"
        "try:\n"
        "    while made < 1500: os.close(os.openpty()[1]); made += 1\n"
        "except OSError: pass\n"
        "print(made)"
    )
    # The kernel has only about 3,000 for all its sandboxes together.
    assert 16 <= int(output(sandbox, hog, shell=PYTHON)) < 1500


# --- Disk


def test_all_of_the_disk_is_usable_and_comes_back_after_a_delete(create, neighbour):
    sandbox = create(metadata={"hutch.disk_mb": "64"})
    for _ in range(3):
        sandbox.commands.run("head -c 64M /dev/urandom >promised")
        result = attempt(sandbox, "head -c 200M /dev/urandom >beyond")
        assert any(words in result.stderr for words in FULL_DISK), result.stderr
        assert sandbox.files.get_info("beyond").size < 64 * MIB

        assert_answers(sandbox)
        neighbour.files.write("note", bytes(MIB))
        sandbox.commands.run("rm promised beyond")


def test_an_upload_beyond_the_disk_is_refused(create):
    sandbox = create(metadata={"hutch.disk_mb": "32"})
    for style in ({}, {"use_octet_stream": True}):
        with pytest.raises(NotEnoughSpaceException):
            sandbox.files.write("big", bytes(100 * MIB), **style)
        sandbox.files.remove("big")
        sandbox.files.write("small", bytes(16 * MIB))
        sandbox.files.remove("small")


@pytest.mark.parametrize("command", ["head -c 200M /dev/zero >/tmp/hog", "fallocate -l 200M /var/hog"])
def test_the_quota_holds_everywhere_and_for_root(create, command):
    result = attempt(create(metadata={"hutch.disk_mb": "32"}), command, user="root")
    assert any(words in result.stderr for words in FULL_DISK), result.stderr


def test_a_sandbox_can_be_larger_than_the_pools_headroom(sandbox):
    sandbox.commands.run("head -c 1200M /dev/zero >large")
    assert sandbox.files.get_info("large").size == 1200 * MIB


def test_limits_hold_after_a_reboot_from_the_disk(create):
    sandbox = create(memory_mb=64, metadata={"hutch.disk_mb": "32"})
    sandbox.pause(mode="filesystem")
    sandbox.connect()
    assert "out of memory" in attempt(sandbox, "b'x' * (400 << 20)", shell=PYTHON).error
    assert attempt(sandbox, "head -c 200M /dev/zero >hog").exit_code != 0


# --- CPU


def test_cpu_time_is_capped(create):
    sandbox = create(metadata={"hutch.cpus": "0.1"})
    spin = (
        "import time\n"
        "wall, cpu = time.monotonic(), time.process_time()\n"
        "while time.monotonic() < wall + 3: pass\n"
        "print((time.process_time() - cpu) / (time.monotonic() - wall))"
    )
    # A busy machine can only lower the share.
    assert float(output(sandbox, spin, shell=PYTHON)) < 0.15


def test_a_spinning_sandbox_still_answers(create):
    sandbox = create(metadata={"hutch.cpus": "0.5"})
    pid = detach(
        sandbox, "for i in 1 2 3 4; do timeout --foreground 60 sha1sum /dev/zero & done; touch began; wait"
    )
    wait_for_file(sandbox, "began")
    wait_for_processes(sandbox, "sha1sum /dev/zero", 4)
    assert sandbox.commands.kill(pid) is True
    wait_for_processes(sandbox, "sha1sum /dev/zero", 0)


@pytest.mark.one_host("it reads the server's process")
def test_a_container_may_run_on_all_of_the_servers_processors(server, sandbox):
    allowed = host.status(server.pid)["Cpus_allowed_list"]
    assert output(sandbox, "awk '/^Cpus_allowed_list/ { print $2 }' /proc/self/status") == allowed
