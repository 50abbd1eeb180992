"""Secrets: kept outside, and put into requests on their way out."""

import base64
import contextlib
import os
import subprocess
from pathlib import Path

import host
import pytest
from e2b import SandboxException, Secret, SecretException, SecretNotFoundException
from outside.client import Failure, cli, curl, header_rule, report, succeed
from outside.link import PRIVATE
from outside.names import fresh
from outside.web import basic

from guest import attempt, output
from wire import assert_error


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared({"egress.allow_private": PRIVATE})


@pytest.fixture(autouse=True)
def no_secrets_yet(server):
    for secret in server.api.get("/secrets").json():
        server.api.delete(f"/secrets/{secret['secretID']}").raise_for_status()


@pytest.fixture
def value():
    return f"sk-{os.urandom(16).hex()}"


@pytest.fixture
def holder(server, world, dial, value):
    """Makes the secret TOKEN for some hosts, and returns a Dialer in a sandbox that has it."""

    def make(*hosts, allow=("*",), value=value, **options):
        server.api.post("/secrets", json={"name": "TOKEN", "value": value, "hosts": hosts}).raise_for_status()
        client = dial(*allow, metadata={"hutch.secrets": "TOKEN"}, **options)
        client.placeholder = output(client.sandbox, "echo $TOKEN")
        client.token = {"X-Token": client.placeholder}
        return client

    return make


def tokens(world, header="X-Token"):
    return [each.headers[header] for each in world.requests]


def assert_never_sent(world, value):
    assert value not in "".join(f"{each.target} {each.headers} {each.body}" for each in world.requests)


# --- Keeping them


def test_the_life_of_a_secret(server, value):
    options = server.options
    made = Secret.create("My-Key", value, {"owner": "a"}, **options)
    assert (made.name, made.version, made.metadata) == ("my-key", 1, {"owner": "a"})
    assert made.secret_id.startswith("sec_")
    assert Secret.fill(made) == "${e2b.secrets.my-key}"
    for key in (made.secret_id, "my-key", "MY-KEY"):
        assert Secret.get_info(key, **options) == made
    with pytest.raises(SecretException, match="409"):
        Secret.create("my-KEY", "other", **options)

    second = Secret.update("my-key", "second", **options)
    third = Secret.update(made.secret_id, "third", {"b": "c"}, **options)
    assert [(each.version, each.metadata) for each in (second, third)] == [
        (2, {"owner": "a"}),
        (3, {"b": "c"}),
    ]
    assert (third.secret_id, third.created_at) == (made.secret_id, made.created_at)
    assert third.updated_at >= made.updated_at

    assert [Secret.destroy("my-key", **options) for _ in range(2)] == [True, False]
    assert not Secret.exists(made.secret_id, **options)
    with pytest.raises(SecretNotFoundException):
        Secret.update("my-key", "fourth", **options)


def test_the_list_comes_in_pages(server):
    made = {Secret.create(f"key{number}", "value", **server.options).secret_id for number in range(7)}
    paginator, pages = Secret.list(limit=3, **server.options), []
    while paginator.has_next:
        pages.append(paginator.next_items())
    assert [len(page) for page in pages] == [3, 3, 1]
    assert {each.secret_id for page in pages for each in page} == made


def test_no_route_returns_a_value(server, value):
    responses = [
        server.api.post("/secrets", json={"name": "key", "value": value, "hosts": ["a.test", "*.b.test"]}),
        server.api.post("/secrets/key", json={"value": value}),
        server.api.get("/secrets/key"),
        server.api.get("/secrets"),
        server.api.post("/secrets", json={"name": "key", "value": value}),
        server.api.post("/secrets", json={"name": "sec_reserved", "value": value}),
    ]
    assert [each.status_code for each in responses] == [201, 200, 200, 200, 409, 400]
    assert not any(value in each.text for each in responses)
    assert responses[2].json()["hosts"] == ["a.test", "*.b.test"]


def test_the_routes_need_a_key(server):
    for method, path in [("GET", ""), ("POST", ""), ("GET", "/a"), ("POST", "/a"), ("DELETE", "/a")]:
        assert_error(server.http.request(method, f"/secrets{path}", json={"name": "a", "value": "b"}), 401)


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"name": None}, "name"),
        ({"name": ""}, "name"),
        ({"name": "a}b"}, "name"),
        ({"name": "sec_mine"}, "sec_"),
        ({"name": "n" * 1000}, "name"),
        ({"value": None}, "value"),
        ({"value": 7}, "value"),
        ({"value": "v" * 200_000}, "value"),
        ({"hosts": "a.test"}, "hosts"),
        ({"hosts": ["https://a.test"]}, "https://a.test"),
        ({"metadata": {"a": 7}}, "metadata"),
    ],
    ids=lambda each: str(each)[:30],
)
def test_a_malformed_secret_is_a_400_that_names_the_fault(server, fields, word):
    assert_error(server.api.post("/secrets", json={"name": "key", "value": "value", **fields}), 400, word)
    assert server.api.get("/secrets").json() == []


def test_the_commands_set_list_use_and_remove(server, world, value):
    first, second = fresh(), fresh()

    def run():
        script = f'curl -sS -H "X-Token: $My_Token" https://{first}/ https://{second}/'
        return cli(server, "run", "--allow", "*", "--secret", "My_Token", "--", "sh", "-c", script)

    succeed(server, "secret", "set", "My_Token", "--host", first, "--host", second, input=f"{value}\n")
    listing = succeed(server, "secret", "ls")
    assert all(word in listing for word in ("my_token", first, second)) and value not in listing
    assert run().stdout == "hello" * 2

    # A new value without --host must not free the secret from its hosts.
    succeed(server, "secret", "set", "My_Token", input="rotated")
    assert server.api.get("/secrets/my_token").json()["hosts"] == [first, second]
    assert run().stdout == "hello" * 2
    assert tokens(world) == [value, value, "rotated", "rotated"]

    succeed(server, "secret", "rm", "My_Token")
    assert "my_token" not in succeed(server, "secret", "ls")
    for result in (run(), cli(server, "secret", "rm", "My_Token")):
        assert result.returncode != 0 and "my_token" in result.stderr.lower()


# --- Placeholders


def test_a_placeholder_is_swapped_in_headers_and_nowhere_else(world, holder, value):
    client = holder(name := fresh())
    mark = client.placeholder
    assert mark.startswith("hutch_secret_")
    assert output(client.sandbox, "echo $TOKEN", user="root") == mark
    kept = client.tls(name)
    for _ in range(2):
        headers = {"Authorization": f"Bearer {mark}", "Cookie": f"a={mark}; b={mark}"}
        assert kept.request("POST", f"/?key={mark}", headers, mark.encode()).status == 200
    for each in world.requests:
        assert (each.headers["Authorization"], each.headers["Cookie"]) == (
            f"Bearer {value}",
            f"a={value}; b={value}",
        )
        assert (each.target, each.body) == (f"/?key={mark}", mark.encode())


def test_a_placeholder_is_swapped_inside_basic_authentication(world, holder, value):
    client = holder(name := fresh())
    for login in ("me:$TOKEN", "$TOKEN:", "me:plain"):
        curl(client.sandbox, f'--user "{login}" https://{name}/')
    assert tokens(world, "Authorization") == [basic("me", value), basic(value, ""), basic("me", "plain")]


def test_git_clones_and_pushes_with_a_placeholder(world, holder):
    sandbox = holder(name := fresh(), value=world.git_password).sandbox
    script = (
        f"git clone -q https://x:$TOKEN@{name}/git/project && cd project && cat README &&"
        " head -c 3M /dev/urandom >large && git add large &&"
        " git -c user.name=a -c user.email=a@example.test commit -qm More && git push -q origin HEAD:pushed"
    )
    assert output(sandbox, script) == "hello from git"
    pushed = (world.folder / "git/project/refs/heads/pushed").read_text().strip()
    assert output(sandbox, "git -C project rev-parse HEAD") == pushed


def test_a_secret_goes_only_to_its_hosts(world, holder, value):
    name, untouched, read = fresh(), fresh(), fresh()
    client = holder(name, "*.second.test", allow=[name, "*.second.test", untouched, f"read:{read}"])
    assert client.tls(untouched).certificate == world.certificate()
    for target in (name, fresh("second"), untouched, read):
        client.tls(target).request(headers=client.token)
    assert tokens(world) == [value, value, client.placeholder, client.placeholder]

    world.forget()
    assert client.tls(name).request(headers={"Host": untouched, **client.token}).status == 403
    with pytest.raises(Failure, match="ACCESS_DENIED"):
        client.tcp(untouched, 443).start_tls(name)
    assert world.requests == []


def test_a_secret_allows_nothing(world, holder):
    client = holder(name := fresh(), allow=[])
    with pytest.raises(Failure, match="ACCESS_DENIED"):
        client.tls(name)
    assert world.queries == []


def test_a_secret_without_hosts_goes_wherever_the_sandbox_may(world, holder, value):
    client = holder()
    for target in (fresh(), fresh("second")):
        client.tls(target).request(headers=client.token)
    assert tokens(world) == [value, value]


@pytest.mark.parametrize("zone", ["example", "private"])
def test_a_secret_never_goes_over_plain_http(world, holder, value, zone):
    name = fresh(zone)
    client = holder(name, network={"rules": header_rule(name, {"X-Rule": Secret.fill("token")})})
    for port in (80, 8080):
        assert client.tcp(name, port).request(headers=client.token).status in (200, 403)
    assert_never_sent(world, value)


@pytest.mark.parametrize("zone", ["untrusted", "misnamed"])
def test_a_secret_never_goes_to_a_server_that_is_not_verified(world, holder, zone):
    client = holder(name := fresh(zone))
    with pytest.raises(Failure, match="INTERNAL_ERROR"):
        client.tls(name, verify=False).request(headers=client.token)
    assert world.requests == []


def test_a_value_with_a_line_end_is_not_sent(world, holder, value):
    client = holder(name := fresh(), value=f"{value}\r\nX-More: yes")
    refusal = client.tls(name).request(headers=client.token)
    assert (refusal.status, value in refusal.text) == (403, False)
    assert world.requests == []


def test_a_placeholder_is_of_no_use_to_a_sandbox_without_the_secret(world, holder, dial, value):
    owner = holder(name := fresh())
    stranger = dial(f"read:{name}")
    assert output(stranger.sandbox, "echo $TOKEN") == ""
    for text in (owner.placeholder, Secret.fill("token")):
        assert stranger.tls(name).request(headers={"X-Token": text}).status == 200
    assert_never_sent(world, value)


def test_two_secrets_keep_their_own_hosts(server, world, create):
    first, second = fresh(), fresh()
    for name, target in [("a", first), ("b", second)]:
        server.api.post("/secrets", json={"name": name, "value": f"value-{name}", "hosts": [target]})
    sandbox = create(network={"allow_out": ["*"]}, metadata={"hutch.secrets": "A, b"})
    a, b = output(sandbox, "echo $A $b").split()
    curl(sandbox, f'-H "X-Token: $A $b" https://{first}/ https://{second}/')
    assert tokens(world) == [f"value-a {b}", f"{a} value-b"]


def test_a_change_holds_at_once_even_on_an_open_connection(server, world, holder, value):
    name = fresh()
    client = holder(name, network={"rules": header_rule(name, {"X-Rule": Secret.fill("token")})})
    kept = client.tls(name)
    kept.request(headers=client.token)
    Secret.update("token", "rotated", **server.options)
    kept.request(headers=client.token)
    assert tokens(world) == tokens(world, "X-Rule") == [value, "rotated"]

    world.forget()
    Secret.destroy("token", **server.options)
    with contextlib.suppress(Failure):
        kept.request(headers=client.token)
    assert client.tls(name).request(headers=client.token).status in (200, 403)
    assert_never_sent(world, "rotated")


def test_new_hosts_hold_at_once(server, world, holder, value):
    old, new = fresh(), fresh()
    client = holder(old, network={"rules": header_rule(old, {"X-Rule": Secret.fill("token")})})
    server.api.post("/secrets/token", json={"value": value, "hosts": [new]}).raise_for_status()
    client.tls(old).request(headers=client.token)
    assert_never_sent(world, value)
    client.tls(new).request(headers=client.token)
    assert tokens(world)[-1] == value


# --- Rules


def test_a_rule_can_hold_a_secret(server, world, create, value):
    name = fresh()
    secret = Secret.create("api-key", value, **server.options)
    rules = header_rule(name, {"Authorization": f"Bearer {Secret.fill(secret)}"})
    sandbox = create(network={"allow_out": [name], "rules": rules})
    curl(sandbox, f"-H 'Authorization: mine' https://{name}/")
    assert tokens(world, "Authorization") == [f"Bearer {value}"]
    assert sandbox.get_info().network["rules"] == rules


def test_a_rule_with_a_randomized_placeholder_swaps_what_the_request_carries(server, world, dial, value):
    name = fresh()
    text = "Bearer " + Secret.fill(Secret.create("key", value, randomized_placeholder=True, **server.options))
    client = dial(name, network={"rules": header_rule(name, {"Authorization": text})})
    assert text not in server.api.get(f"/sandboxes/{client.id}").text
    kept = client.tls(name)
    for headers in ({"Authorization": text}, {}, {"X-Token": text}):
        kept.request(headers=headers)
    assert tokens(world, "Authorization") == [f"Bearer {value}", None, None]
    assert tokens(world)[-1] == text


def test_a_randomized_placeholder_is_the_only_way_to_its_secret(server, create, value):
    options = server.options
    made = Secret.create("api-key", value, randomized_placeholder=True, **options)
    assert made.randomized_placeholder and "api-key" not in made.placeholder
    Secret.update("api-key", "rotated", **options)
    assert Secret.get_info("api-key", **options).placeholder == made.placeholder
    assert Secret.get_info("api-key", include_placeholder=False, **options).placeholder is None
    with pytest.raises(SandboxException, match="400.*api-key"):
        create(network={"rules": header_rule("a.test", {"A": Secret.fill("api-key")})})


def test_a_secret_that_is_unknown_or_for_other_hosts_is_a_400(server, sandbox, value):
    server.api.post("/secrets", json={"name": "bound", "value": value, "hosts": ["a.test"]})
    for target, text, words in [
        ("a.test", Secret.fill("absent"), ["absent"]),
        ("b.test", Secret.fill("bound"), ["bound", "b.test"]),
        ("*.a.test", Secret.fill("bound"), ["*.a.test"]),
        ("a.test", "${e2b.secrets.bound", []),
    ]:
        network = {"rules": header_rule(target, {"A": text})}
        assert_error(
            server.api.post("/sandboxes", json={"templateID": "base", "network": network}), 400, *words
        )
        assert_error(server.api.put(f"/sandboxes/{sandbox.sandbox_id}/network", json=network), 400, *words)
    body = {"templateID": "base", "metadata": {"hutch.secrets": "bound,absent"}}
    assert_error(server.api.post("/sandboxes", json=body), 400, "absent")


# --- Echoes


def masked(value):
    return "<{0}|{0}>".format("*" * len(value))


@pytest.mark.parametrize("how", ["whole", "close", "gzip"])
def test_an_echo_in_a_body_is_masked(world, holder, value, how):
    client = holder(name := fresh())
    assert curl(client.sandbox, f'--compressed -H "X-Token: $TOKEN" https://{name}/leak?how={how}') == masked(
        value
    )
    assert tokens(world) == [value]


def test_chunk_borders_let_at_most_three_bytes_of_an_echo_through(holder, value):
    """So little is not held back, or any stream could stall on a letter that a value begins with."""
    client = holder(name := fresh())
    kept = client.tls(name)
    allowed = {value[:shown].ljust(len(value), "*") for shown in range(4)}
    for size in range(1, len(value) + 3):
        text = kept.request("GET", f"/leak?how=chunks&size={size}", client.token).text
        first, second = text.removeprefix("<").removesuffix(">").split("|")
        assert {first, second} <= allowed, size


def test_an_echo_in_a_header_or_of_a_rule_is_masked(server, world, dial, value):
    name = fresh()
    rules = header_rule(name, {"X-Token": Secret.fill(Secret.create("key", value, **server.options))})
    kept = dial(name, network={"rules": rules}).tls(name)
    assert kept.request("GET", "/leak?how=header").headers["x-seen"] == masked(value)
    assert kept.request("GET", "/leak").text == masked(value)


def test_an_echo_is_masked_across_a_wait(world, holder, value):
    client = holder(name := fresh())
    connection = client.tls(name)
    connection.send_request("GET", "/leak?how=halves", client.token)
    first = connection.receive_until(b"\r\n\r\n")
    world.go_on.set()
    assert (first + connection.receive_until(b">")).endswith(masked(value).encode())


def test_masking_changes_nothing_else_and_holds_back_no_event(world, holder, value):
    client = holder(name := fresh())
    kept = client.tls(name)
    near_misses = f"{value[:-1]} {value[1:]} {value[:5]}{value[:5]} {value[:-1]}".encode()
    for body in (os.urandom(1 << 20), near_misses):
        assert kept.request("POST", "/echo", client.token, body).body == body
    overlapping = f"{value[:5]}{value}".encode()
    assert kept.request("POST", "/echo", body=overlapping).text == value[:5] + "*" * len(value)

    kept.send_request("GET", "/events", client.token)
    assert b"second" not in kept.receive_until(b"data: first\n\n")


@pytest.mark.parametrize(("short", "expected"), [("abcde", "<abcde|abcde>"), ("abcdef", masked("abcdef"))])
def test_masking_begins_at_six_bytes(holder, short, expected):
    client = holder(name := fresh(), value=short)
    assert client.tls(name).request("GET", "/leak", client.token).text == expected


# --- Where a value never is


def files_with(texts, *places):
    patterns = [word for text in texts for word in ("-e", text)]
    command = ["grep", "--recursive", "--files-with-matches", "--fixed-strings", "--devices=skip", *patterns]
    result = subprocess.run(
        [*command, *places], env={**os.environ, "LC_ALL": "C"}, capture_output=True, text=True
    )
    assert result.returncode in (0, 1), result.stderr
    return result.stdout.splitlines()


def test_after_a_run_the_value_is_nowhere_to_be_found(server, world, holder):
    name, value = fresh(), world.git_password
    client = holder(name, value=value, network={"rules": header_rule(name, {"X-Rule": Secret.fill("token")})})
    sandbox = client.sandbox
    sandbox.commands.run(f"git clone https://x:$TOKEN@{name}/git/project")
    curl(sandbox, f'-H "X-Token: $TOKEN" --trace-ascii trace -o reply https://{name}/leak')
    client.tls(name).request("GET", "/leak", client.token)
    failed = attempt(sandbox, f'curl -f -H "X-Token: $TOKEN" -H "Host: {fresh()}" https://{name}/')
    assert tokens(world).count(value) == 2
    forms = [value, base64.b64encode(value.encode()).decode(), basic("x", value).split()[1]]

    # The placeholder is looked for in the same places, to show that the search can find something.
    pids = host.sandbox_pids(client.id)
    assert any(host.holds_in_memory(pid, [client.placeholder]) for pid in pids)
    assert not any(host.holds_in_memory(pid, forms) for pid in pids)

    root = Path(f"/proc/{host.agent_pid(client.id)}/root")
    written = [
        host.pool(server) / "sandboxes" / client.id,
        *(root / each for each in ("tmp", "run", "dev/shm", "etc")),
    ]
    assert files_with([client.placeholder], *written)
    assert files_with(forms, *written) == []

    kept = [entry for entry in server.state_dir.iterdir() if entry.name not in ("templates", "pool.img")]
    assert files_with([name], *kept)
    assert files_with(forms, *kept, server.log_path) == []

    said = [
        output(sandbox, "env; sudo env"),
        failed.stderr,
        succeed(server, "logs", client.id),
        server.api.get(f"/sandboxes/{client.id}").text,
        str(report(server, sandbox)),
    ]
    assert not any(form in text for form in forms for text in said)
