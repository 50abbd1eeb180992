"""The limits on what a sandbox or an MCP client does, and on what is kept of it, under the same caps."""

import host
import pytest
from harness import KIB, MIB, wait_for
from mcp_clients import Bare, job_in, request
from outside.client import Failure, decision, question
from outside.names import NOERROR, fresh
from outside.world import ECHO
from test_bounds import CAPS, Limit, assert_documented, assert_names

from wire import Envd, shell, started_pid

pytestmark = pytest.mark.memory


@pytest.fixture(scope="module")
def server(start_shared):
    capped = start_shared({"egress.max_dns_rate": "100000"}, wrapper=CAPS)
    before = host.children(capped)
    yield capped
    assert host.children(capped) == before


@pytest.fixture(scope="module")
def session(server):
    made = Bare(server)
    yield made
    made.end()


def refusal_of_message(session, message):
    reply = session.post(message).json()
    return reply["error"]["message"] if "error" in reply else None


def refusal(session, tool, **arguments):
    result = session.result(tool, **arguments)
    return result["content"][0]["text"] if result["isError"] else None


def edit(session, size, new_text):
    session.run(f"(printf x; head -c {size - 1} /dev/zero | tr '\\0' a) >edited")
    return refusal(session, "edit_file", path="edited", old_text="x", new_text=new_text)


MCP_LIMITS = [
    Limit(
        "A message",
        "8 MiB",
        8 * MIB,
        lambda s, n: refusal_of_message(s, b'{"jsonrpc":"2.0","id":1,"method":"ping"}'.ljust(n)),
    ),
    Limit("A message", "16", 16, lambda s, n: refusal_of_message(s, [request("ping")] * n)),
    Limit("A command or cell", "3,600", 3600, lambda s, n: refusal(s, "run_command", command=":", timeout=n)),
    Limit("`wait`", "600", 600, lambda s, n: refusal(s, "run_command", command=":", wait=n)),
    Limit("A file to edit", "4 MiB", 4 * MIB, lambda s, n: edit(s, n, "y")),
    Limit("A file to edit", "8 MiB", 8 * MIB, lambda s, n: edit(s, 4 * MIB, "y" * (n - 4 * MIB + 1))),
    Limit("A listing", "8", 8, lambda s, n: refusal(s, "list_files", depth=n)),
    Limit("A glob", "1,024", 1024, lambda s, n: refusal(s, "search_files", glob="a" * n)),
    Limit("A glob", "128", 128, lambda s, n: refusal(s, "search_files", glob="{a" + ",a" * (n - 1) + "}"), 1),
]


@pytest.mark.parametrize("limit", MCP_LIMITS, ids=lambda it: f"{it.what}: {it.figure}")
def test_a_limit_of_mcp_can_be_reached_and_is_named_when_passed(session, limit):
    assert_documented(limit.what, limit.figure)
    assert limit.attempt(session, limit.most - limit.overhead) is None
    assert_names(limit.attempt(session, limit.most + 1), limit.figure)


def test_a_session_has_a_bounded_number_of_sandboxes(server):
    assert_documented("A session", "16")
    crowd = Bare(server, metadata="hutch.disk_mb=16")
    crowd.use("fork", count=15, files_only=True)
    assert_names(refusal(crowd, "fork", count=1, files_only=True), "16")
    crowd.end()


def test_a_session_keeps_the_output_of_its_last_jobs(session):
    assert_documented("Output kept of a job", "32")
    job = job_in(session.use("run_command", command="seq 10000"))
    for _ in range(31):
        session.use("list_files")
    assert refusal(session, "get_output", job=job, offset=0) is None
    session.use("list_files")
    assert job in refusal(session, "get_output", job=job, offset=0)


def test_the_last_commands_that_ended_are_kept(server):
    assert_documented("Output that nobody listens to", "32")
    with server.create() as sandbox:
        envd, pids = Envd(server, sandbox), []
        for _ in range(33):
            with envd.start({"process": {"cmd": "/bin/true"}}) as frames:
                pids.append(started_pid(frames))
                list(frames)
        wait_for(lambda: envd.replay(pids[0]).error, "the oldest to go")
        assert not envd.replay(pids[1]).error


def test_an_entry_of_the_log_is_cut(server):
    assert_documented("A sandbox's log", "1 KiB")
    with server.create() as sandbox:
        Envd(server, sandbox).run(shell(": " + "a" * 100 * KIB))

        def sizes():
            entries = server.api.get(f"/v2/sandboxes/{sandbox.sandbox_id}/logs").json()["logs"]
            return [len(entry["message"]) for entry in entries if "aaaa" in entry["message"]]

        assert 900 < max(wait_for(sizes, "the entry")) <= KIB


def test_a_tls_hello_has_a_bounded_size(server, world, dial):
    assert_documented("A TLS hello", "32 KiB")
    client = dial(name := fresh())

    def shake_hands(size):
        return client.tls(name, protocols=["p" * 255] * (size // 256) + ["http/1.1"])

    assert shake_hands(30 * KIB).request().status == 200
    with pytest.raises(Failure):
        shake_hands(32 * KIB)
    assert "cannot be read" in decision(server, client.sandbox, host=name, verdict="denied")["reason"]


def test_the_oldest_name_gives_up_its_address(world, dial):
    assert_documented("Names with a stand-in address", "4,096")
    client = dial(first := fresh())
    (address,) = client.call("resolve", first)
    answers = client.ask_all([question(fresh()) for _ in range(4095)])
    assert {answer.code for answer in answers} == {NOERROR}
    assert client.tcp(address, ECHO).echoes()
    assert client.ask(fresh()).code == NOERROR
    assert not client.tcp(address, ECHO).echoes()
    assert client.tcp(first, ECHO).echoes()
