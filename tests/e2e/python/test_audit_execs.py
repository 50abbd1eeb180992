"""audit.execs, and in the other tiers the rest of what the trail needs from a tier."""

import os
import signal

import host
import pytest
from harness import TIER, wait_for
from trail import changes_of, data_of, end_of, serving
from travel import HIBERNATING, fork, hibernate

from guest import after, detach, output

OBSERVER = "guest" if TIER == "microvm" else "host"


@pytest.fixture(scope="module")
def watching(state_folders):
    settings = {"audit.execs": True, "audit.exec_rate": 300, "audit.changes": 1000, **HIBERNATING}
    with serving(state_folders[1], settings) as server:
        yield server


def started(server, sandbox, word):
    """The programs that had that word as an argument, once there is one."""
    return wait_for(
        lambda: [data for data in data_of(server, sandbox, "exec") if word in data.get("arguments", ())], word
    )


def test_every_tier_tells_of_programs_ends_and_changes(watching):
    box, idle = watching.create(), watching.create()
    pid = output(box, "/bin/true brief 'two words' & echo $!; wait; sudo /bin/true raised")
    (brief,) = started(watching, box, "brief")
    assert brief == {
        "program": "/usr/bin/true",
        "arguments": ["/bin/true", "brief", "two words"],
        "pid": int(pid),
        "uid": 1000,
        "observer": OBSERVER,
    }
    assert not data_of(watching, box, "exec.gap")

    waiter = detach(box, "mkfifo /tmp/go; read </tmp/go; /bin/true woken; exit 3")
    (copy,) = fork(watching, box, timeout=300)
    for each in (copy, box):
        each.commands.run("until [ -p /tmp/go ]; do sleep 0.1; done; echo >/tmp/go; echo >last")
        assert len(started(watching, each, "woken")) == 1
    assert [data["uid"] for data in started(watching, box, "raised") if data["program"].endswith("true")] == [
        0
    ]
    assert end_of(watching, box, waiter)["data"]["exit_code"] == 3

    for each in (box, copy, idle):
        each.kill()
    for each in (box, copy):
        data = changes_of(watching, each)
        assert "/home/user/last" in data["added"] and "may_lack_last_writes" not in data
    assert changes_of(watching, idle)["counts"] == {"added": 0, "modified": 0, "deleted": 0}


def test_each_exec_is_one_event_however_it_is_made(watching):
    with watching.create() as box:
        box.files.write("script", "#!/bin/sh\nexec /bin/true inner\n")
        box.commands.run(
            "chmod +x script; ./script outer; cp /bin/true /dev/shm/t; /dev/shm/t shared;"
            "python3 -c \"import os; os.execve(os.open('/bin/true', 0), ['x', 'by-fd'], {})\";"
            "/sbin/ldconfig --version static; /bin/true long $(seq 5000); /bin/true last"
        )
        started(watching, box, "last")
        programs = {
            word: started(watching, box, word)
            for word in ("outer", "inner", "shared", "by-fd", "static", "long")
        }
    assert all(len(found) == 1 for found in programs.values())
    assert programs["outer"][0]["pid"] == programs["inner"][0]["pid"]
    assert programs["shared"][0]["program"] == "/dev/shm/t"
    assert [word for word, (data,) in programs.items() if data.get("lacks_arguments")] == ["long"]


def test_an_argument_that_is_no_text_is_not_missed_in_silence(watching):
    with watching.create() as box:
        box.commands.run("/bin/true odd $'\\xff\\e[2J'")
        if TIER == "gvisor":
            assert wait_for(lambda: data_of(watching, box, "exec.gap"), "the gap")[0]["count"] == 1
        else:
            assert started(watching, box, "odd")[0]["arguments"][2] == "\U0010feff\x1b[2J"


def test_a_flood_of_programs_is_counted(watching):
    box = watching.create()
    box.commands.run("for i in {1..700}; do /bin/true & done; wait", shell=["/bin/bash", "-c"], timeout=0)
    # A hibernation takes long enough for the last to arrive.
    hibernate(watching, box)
    box.kill()
    left_out = sum(data["left_out"]["exec"] for data in data_of(watching, box, "audit.flood"))
    assert left_out > 0 and len(data_of(watching, box, "exec")) + left_out == 701


def test_watching_goes_on_after_a_hibernation_and_a_crash_which_are_owned_up_to(watching):
    with watching.create() as box:
        detach(box, f"{after('one')}; /bin/true first; {after('two')}; /bin/true second")
        hibernate(watching, box)
        box.connect()
        box.files.write("one", "")
        started(watching, box, "first")

        host.crash(watching, "hutch-api")
        wait_for(
            lambda: any("away" in gap["reason"] for gap in data_of(watching, box, "exec.gap")), "the gap"
        )
        box.files.write("two", "")
        started(watching, box, "second")


@pytest.mark.only("container")
def test_the_reader_has_no_right_on_the_host_and_is_replaced(watching):
    def readers():
        agent = host.status(host.agent_pid(box.sandbox_id))
        found = host.live_processes().items()
        return {pid: its for pid, its in found if (its["Name"], its["Uid"]) == ("hutch-execs", agent["Uid"])}

    with watching.create() as box:
        ((pid, reader),) = wait_for(readers, "the reader to take its name").items()
        assert reader["Uid"].split()[0] != "0" and (reader["Seccomp"], int(reader["CapEff"], 16)) == (
            "2",
            0x80004,
        )
        assert "hutch-execs" not in output(box, "ps -e -o comm")
        os.kill(pid, signal.SIGKILL)
        wait_for(lambda: data_of(watching, box, "exec.gap"), "the gap")
        box.commands.run("/bin/true again")
        started(watching, box, "again")
        (pid,) = readers()
    host.wait_until_ended([pid])
