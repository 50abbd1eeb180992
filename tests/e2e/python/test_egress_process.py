"""The egress process: its limits, its confinement, and what outlives it."""

import os
import random
import signal
from pathlib import Path

import host
import pytest
from e2b import Secret
from harness import KIB, MIB, assert_memory_below, wait_for
from outside.client import Failure, curl, decision, header_rule, opened, question, report, succeed
from outside.link import WEB
from outside.names import NOERROR, REFUSED, fresh
from outside.world import COUNTER, ECHO

from guest import after, assert_answers, attempt, output
from wire import assert_error


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared(ephemeral=False)


def egress_pid(server):
    return next(iter(wait_for(lambda: host.crew(server, ["hutch-egress"]), "the egress process")))


def reaches(client, name):
    try:
        return client.status(name) == 200
    except Failure:
        return False


def denial(server, sandbox, setting):
    def find():
        return [line for line in report(server, sandbox)["decisions"] if setting in line["reason"]]

    return wait_for(find, f"a decision that names {setting}", timeout=10)[0]


# --- Limits


def test_connections_beyond_the_limit_are_reset(server, world, dial):
    name = fresh()
    client, neighbour = dial(name, metadata={"hutch.egress_connections": "4"}), dial(name)
    held = [client.tcp(name, ECHO) for _ in range(4)]
    assert all(each.echoes() for each in held)
    assert not reaches(client, name)
    assert denial(server, client.sandbox, "egress.max_connections")["verdict"] == "denied"
    assert all(each.echoes() for each in held)
    assert reaches(neighbour, name)

    held[0].call("close")
    wait_for(lambda: reaches(client, name), "room for a connection")


def test_queries_beyond_the_rate_are_refused(server, world, dial):
    client, neighbour = dial("*", metadata={"hutch.egress_dns_rate": "5"}), dial("*")
    codes = [answer.code for answer in client.ask_all([question(fresh()) for _ in range(200)])]
    assert codes[:5] == [NOERROR] * 5
    assert set(codes) == {NOERROR, REFUSED}
    assert len(world.names_asked) == codes.count(NOERROR)
    assert denial(server, client.sandbox, "egress.max_dns_rate")["kind"] == "dns"
    assert neighbour.ask(fresh()).code == NOERROR
    wait_for(lambda: client.ask(fresh()).code == NOERROR, "the next second")


@pytest.mark.parametrize("way", ["http://{plain}", "https://{plain}", "https://{ruled}"])
def test_bytes_beyond_the_limit_are_not_sent(server, world, dial, way):
    plain, ruled = fresh(), fresh()
    url = way.format(plain=plain, ruled=ruled)
    client = dial(
        network={**opened(ruled), "allow_out": [plain, ruled]}, metadata={"hutch.egress_sent_mb": "1"}
    )
    sandbox, idle = client.sandbox, client.tcp(plain, ECHO)
    assert idle.echoes()
    assert curl(sandbox, f"{url}/zeros?size={4 * MIB} | wc -c") == str(4 * MIB)

    upload = f"head -c {600 * KIB} /dev/zero | curl -sSf --data-binary @- {url}/"
    assert output(sandbox, upload) == "hello"
    result = attempt(sandbox, upload)
    assert result.exit_code != 0 and "egress.max_sent" in result.stderr
    assert not idle.echoes()
    assert not reaches(client, plain)
    assert sum(len(each.body) for each in world.requests) <= MIB + 128 * KIB


def test_the_operator_sets_limits_that_a_sandbox_can_only_lower(world, start_other, dial):
    strict = start_other(
        {"egress.max_connections": "3", "egress.max_dns_rate": "20", "egress.max_sent": "2M"}
    )
    for key, too_much in [("connections", "4"), ("dns_rate", "21"), ("sent_mb", "3")]:
        for value in (too_much, "-1", "some"):
            body = {"templateID": "base", "metadata": {f"hutch.egress_{key}": value}}
            assert_error(strict.api.post("/sandboxes", json=body), 400, f"hutch.egress_{key}")

    client = dial(WEB, on=strict)
    assert all(client.tcp(WEB, ECHO).echoes() for _ in range(3))
    assert not reaches(client, WEB)
    assert REFUSED in {answer.code for answer in client.ask_all([question("a.example.test")] * 200)}
    with strict.create(network={"allow_out": [WEB]}) as sandbox:
        result = attempt(sandbox, f"head -c 3M /dev/zero | curl -sSf --data-binary @- http://{WEB}/")
        assert "egress.max_sent" in result.stderr


def test_the_record_of_denials_is_bounded_and_does_not_crowd_out_the_rest(world, start_other, dial):
    brisk = start_other({"egress.max_dns_rate": "100000"})
    client = dial(name := fresh(), on=brisk)
    # In rounds, since a burst is counted without its names sooner.
    for _ in range(10):
        client.ask_all([question(fresh()) for _ in range(430)])
        report(brisk, client.sandbox)
    assert client.status(name) == 200
    decision(brisk, client.sandbox, host=name, verdict="allowed", port=80)
    denied = [line for line in report(brisk, client.sandbox)["decisions"] if line["verdict"] == "denied"]
    assert 4096 <= len(denied) <= 4097
    assert sum(line["count"] for line in denied) == 4300


# --- Bad traffic


@pytest.mark.memory
def test_garbage_half_open_and_slow_traffic_hold_up_nobody_else(server, world, dial):
    name, ruled = fresh(), fresh()
    network = {**opened(ruled), "allow_out": [name, ruled]}
    noisy, quiet = dial(network=network), dial(network=network)
    pid, noise = egress_pid(server), random.Random(2)
    request = f"POST /echo HTTP/1.1\r\nHost: {name}\r\n".encode()

    # Looked up once, to stay below the limit on queries.
    addresses = [noisy.call("resolve", each)[0] for each in (name, ruled, fresh())]
    for target in addresses:
        for port, data in [
            (80, b""),
            (80, request),
            (80, request + b"Content-Length: 1000\r\n\r\nhalf"),
            (80, request + b"Transfer-Encoding: chunked\r\n\r\nnot a size\r\n"),
            (80, request + b"X: " + b"x" * (100 * KIB)),
            (443, b"\x16\3\1\x20\0\1"),
            (443, b"\x16\3\1\1\0" + noise.randbytes(256)),
            (443, noise.randbytes(2000)),
            (53, b"\xff\xff half a query"),
        ]:
            noisy.call("hold", WEB if port == 53 else target, port, 4, data)
    # These never read their replies.
    for connection in (noisy.tcp(name), noisy.tls(name), noisy.tls(ruled)):
        connection.send_request("GET", f"/zeros?size={32 * MIB}")
    whole = question(name)
    looping = whole[:12] + b"\xc0\x0c\0\1\0\1"
    cut = [whole[:size] for size in range(len(whole))]
    noisy.call("scatter", [looping, *cut, *(noise.randbytes(size) for size in range(0, 1400, 20))])
    noisy.call("hold", addresses[0], ECHO, 300, b"")

    for _ in range(5):
        assert curl(quiet.sandbox, f"http://{name} https://{name} https://{ruled}") == "hello" * 3
    assert_answers(noisy.sandbox)
    assert egress_pid(server) == pid
    assert_memory_below(int(host.status(pid)["VmHWM"].split()[0]) * KIB, 80 * MIB)


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_requests_of_doubtful_length_are_not_passed_on(world, dial, scheme):
    client = dial(network=opened(name := fresh()))
    for fields in [
        "Content-Length: 5\r\nTransfer-Encoding: chunked",
        "Content-Length: 5\r\nContent-Length: 6",
        "Content-Length: -5",
        "X-Folded: a\r\n b",
    ]:
        connection = client.open(scheme, name)
        connection.send(f"POST / HTTP/1.1\r\nHost: {name}\r\n{fields}\r\n\r\n0\r\n\r\n".encode())
        reply = connection.reply()
        assert (reply.status, "malformed HTTP" in reply.text) == (403, True), fields
    assert world.requests == []


def test_a_reply_that_is_not_http_is_a_502(world, dial):
    client = dial(network=opened(name := fresh()))
    for reply in (b"nonsense\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: x\r\n\r\n"):
        assert client.tls(name).request("POST", "/verbatim", body=reply).status == 502, reply


# --- Confinement


def test_egress_has_its_own_user_and_no_privilege(server):
    pid = egress_pid(server)
    api = host.status(host.children(server)["hutch-api"])
    for thread in os.listdir(f"/proc/{pid}/task"):
        status = host.status(f"{pid}/task/{thread}")
        for kind in ("Uid", "Gid"):
            assert not set(status[kind].split()) & {"0", *api[kind].split()}
        assert status["Groups"] == ""
        assert [int(status[f"Cap{kind}"], 16) for kind in ("Inh", "Prm", "Eff", "Amb", "Bnd")] == [0] * 5
        assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "1")


def test_egress_holds_nothing_of_the_state_folder(server, world, dial):
    name = fresh()
    assert dial(name).status(name) == 200
    pid = egress_pid(server)
    for place in ("root", "cwd"):
        assert not Path(f"/proc/{pid}/{place}{server.state_dir}").exists()
        assert not os.path.samefile(f"/proc/{pid}/{place}", server.state_dir)
    held = [
        *host.open_files(pid),
        Path(f"/proc/{pid}/maps").read_text(),
        Path(f"/proc/{pid}/mountinfo").read_text(),
    ]
    assert [each for each in held if f"{server.state_dir}/" in each] == []


def test_nothing_is_left_in_egress_after_sandboxes_end(server, world, dial):
    name, ruled = fresh(), fresh()
    pid, outside = egress_pid(server), set(world.open)

    def use_and_kill(mode):
        client = dial(network={**opened(ruled), "allow_out": [name, ruled]})
        assert [
            each.request().status for each in (client.tcp(name), client.tls(name), client.tls(ruled))
        ] == [200] * 3
        client.call("hold", name, COUNTER, 10, b"\0")
        client.call("hold", name, 80, 10, b"")
        client.call("hold", WEB, 53, 2, b"\0")
        client.tls(ruled).send_request("GET", "/events")
        if mode:
            client.sandbox.pause(mode=mode)
        client.sandbox.kill()

    before = len(host.open_files(pid))
    for mode in (None, "full", "filesystem"):
        use_and_kill(mode)
    wait_for(lambda: len(host.open_files(pid)) <= before, "its descriptors to close")
    world.go_on.set()
    wait_for(lambda: not world.open - outside, "the far ends to close")


# --- Recovery


class Subject:
    """A sandbox whose policy came from a create, an update and `hutch allow`, with a secret."""

    def __init__(self, server, world, dial):
        self.server, self.world = server, world
        self.name, self.added, self.dropped = fresh(), fresh(), fresh()
        self.secret, self.value = f"KEPT_{os.urandom(4).hex()}", os.urandom(16).hex()
        succeed(server, "secret", "set", self.secret, "--host", self.name, input=self.value)
        self.client = dial(self.dropped, metadata={"hutch.secrets": self.secret})
        self.sandbox = self.client.sandbox
        rules = header_rule(self.name, {"X-Rule": Secret.fill(self.secret.lower())})
        self.sandbox.update_network({"allow_out": [self.name], "rules": rules})
        succeed(server, "allow", self.client.id, self.added)
        self.placeholder = output(self.sandbox, f"echo ${self.secret}")
        self.assert_intact()

    def assert_intact(self):
        assert output(self.sandbox, f"echo ${self.secret}") == self.placeholder
        assert curl(self.sandbox, f"-H 'X-Token: {self.placeholder}' https://{self.name}/") == "hello"
        seen = self.world.requests[-1].headers
        assert (seen["X-Token"], seen["X-Rule"]) == (self.value, self.value)
        assert curl(self.sandbox, f"https://{self.added}/") == "hello"
        assert "403" in attempt(self.sandbox, f"curl -sSf http://{self.dropped}/").stderr


@pytest.fixture
def subject(server, world, dial):
    return Subject(server, world, dial)


def test_when_egress_dies_traffic_stops_and_nothing_else_does(server, world, subject):
    client, others = subject.client, host.children(server)
    held = client.tcp(subject.added, ECHO)
    assert held.echoes()
    stream = subject.sandbox.commands.run(f"echo before; {after('go')}; echo after", background=True)

    victim = egress_pid(server)
    os.kill(victim, signal.SIGKILL)
    assert not held.echoes()
    wait_for(lambda: egress_pid(server) != victim and reaches(client, subject.added), "egress to be back")

    assert others.items() - {("hutch-egress", victim)} <= host.children(server).items()
    subject.sandbox.files.write("go", "")
    assert stream.wait().stdout == "before\nafter\n"
    subject.assert_intact()


def test_while_egress_is_stopped_nothing_gets_out_and_commands_still_run(server, world, dial):
    client, pid = dial(WEB), egress_pid(server)
    assert client.status(WEB) == 200
    os.kill(pid, signal.SIGSTOP)
    try:
        (waiting := client.tcp(WEB)).send_request()
        assert_answers(client.sandbox)
        assert attempt(client.sandbox, "exit 3").exit_code == 3
        assert len(world.requests) == 1
    finally:
        os.kill(pid, signal.SIGCONT)
    assert waiting.reply().status == 200


def restart(server, how):
    old = [*host.children(server).values(), egress_pid(server)]
    if how == "egress":
        os.kill(old[-1], signal.SIGKILL)
        wait_for(lambda: egress_pid(server) != old[-1], "another egress")
        return
    server.stop(how)
    wait_for(lambda: not set(old) & set(host.live_processes()), "the old processes to end")
    server.start()


@pytest.mark.parametrize("how", ["egress", signal.SIGTERM, signal.SIGKILL], ids=["egress", "term", "kill"])
def test_a_restart_keeps_the_policy_the_secrets_and_the_stand_ins(server, world, subject, how):
    client = subject.client
    (remembered,) = client.call("resolve", subject.added)
    (denied,) = client.call("resolve", subject.dropped)
    decision(server, subject.sandbox, host=subject.dropped, verdict="denied")
    restart(server, how)
    if how == "egress":
        wait_for(lambda: reaches(client, subject.name), "the new egress to get the sandbox")

    # A program may hold an address for longer than egress lives, and it must not come to mean another name.
    assert client.call("resolve", fresh())[0] not in (remembered, denied)
    assert client.tcp(remembered).request(headers={"Host": subject.added}).status == 200
    assert client.tcp(denied).request(headers={"Host": subject.dropped}).status == 403
    subject.assert_intact()


def test_a_restart_keeps_the_record_and_the_bytes_sent(server, world, create):
    name = fresh()
    sandbox = create(network={"allow_out": [name]}, metadata={"hutch.egress_sent_mb": "1"})
    upload = f"head -c {600 * KIB} /dev/zero | curl -sSf --data-binary @- http://{name}/"
    assert output(sandbox, upload) == "hello"
    before = report(server, sandbox)
    assert before["sent_bytes"] >= 600 * KIB
    restart(server, signal.SIGTERM)
    assert report(server, sandbox) == before
    assert "egress.max_sent" in attempt(sandbox, upload).stderr


@pytest.mark.parametrize("mode", ["full", "filesystem"])
def test_a_pause_keeps_the_policy_and_the_secrets(server, subject, mode):
    subject.sandbox.pause(mode=mode)
    subject.sandbox.connect()
    subject.assert_intact()

    subject.sandbox.pause(mode=mode)
    restart(server, signal.SIGTERM)
    subject.sandbox.connect()
    subject.assert_intact()


def test_a_pause_without_memory_does_not_renew_the_bytes_allowed(server, world, create):
    sandbox = create(network={"allow_out": [WEB]}, metadata={"hutch.egress_sent_mb": "1"})
    upload = f"head -c {600 * KIB} /dev/zero | curl -sSf --data-binary @- http://{WEB}/"
    assert output(sandbox, upload) == "hello"
    sandbox.pause(mode="filesystem")
    sandbox.connect()
    assert "egress.max_sent" in attempt(sandbox, upload).stderr
