"""What a profile decides, with profiles of the user's own that run a shell in base."""

import json
import os

import pytest
from harness import hutch
from outside.link import PRIVATE
from outside.names import fresh

ASK = 'curl -sS -H "x-api-key: $ONE_KEY$TWO_KEY" "${HUTCH_PROVIDER_URL:-https://$HUTCH_PROVIDER.example.test}/v"'
PROFILE = {
    "version": 1,
    "command": ["sh", "-c"],
    "providers": {
        "one": {"key": "ONE_KEY", "host": "one.example.test", "urlVariable": "ONE_URL"},
        "two": {"key": "TWO_KEY", "host": "two.example.test"},
    },
}


@pytest.fixture(scope="module")
def server(start_shared):
    return start_shared({"egress.default": "public", "egress.allow_private": PRIVATE})


class User:
    def __init__(self, server, folder):
        self.project, self.profiles = folder / "project", folder / ".config/hutch/profiles"
        self.environment = server.env | {"HOME": str(folder), "PATH": os.environ["PATH"]}
        self.project.mkdir()
        self.profiles.mkdir(parents=True)
        self.save("mine", PROFILE)

    def save(self, name, profile):
        content = profile if isinstance(profile, bytes) else json.dumps(profile).encode()
        (self.profiles / f"{name}.json").write_bytes(content)

    def hutch(self, *arguments, input="", **variables):
        return hutch(*arguments, env=self.environment | variables, cwd=self.project, input=input)

    def run(self, script, *options, profile="mine", **variables):
        result = self.hutch("run", profile, ".", *options, "--", script, **variables)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def refusal(self, profile="mine", **variables):
        result = self.hutch("run", profile, ".", **variables)
        assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1), (
            result.stderr
        )
        assert self.hutch("ls", "--json").stdout.strip() == "[]"
        return result.stderr


@pytest.fixture
def user(server, world, tmp_path):
    yield (made := User(server, tmp_path))
    made.hutch("kill", "--all")
    for secret in server.api.get("/secrets").json():
        server.api.delete(f"/secrets/{secret['secretID']}").raise_for_status()


def sent(world):
    return [(request.headers["Host"], request.headers["x-api-key"]) for request in world.requests]


def test_only_the_first_provider_with_a_key_is_reached_and_gets_it(user, world):
    output = user.run(f"{ASK}; curl -s https://two.example.test; env", ONE_KEY=" first\r\n", TWO_KEY="second")
    user.run(ASK, TWO_KEY="second")

    assert "ONE_KEY=hutch_secret_" in output
    assert not [word for word in ("first", "second", "TWO_KEY") if word in output]
    assert sent(world) == [("one.example.test", "first"), ("two.example.test", "second")]


def test_a_key_given_with_env_becomes_a_placeholder_too(user, world):
    assert "first" not in user.run(f"{ASK}; env", "-e", "ONE_KEY=first")
    assert sent(world) == [("one.example.test", "first")]


def test_a_key_given_with_env_chooses_its_provider_and_no_other_gets_in(user, world):
    assert "second" not in user.run(f"{ASK}; env", "-e", "TWO_KEY=second", ONE_KEY="first")
    assert "second" not in user.run(f"{ASK}; env", "-e", "TWO_KEY=second", "-e", "ONE_KEY=first")
    assert sent(world) == [("two.example.test", "second"), ("one.example.test", "first")]


def test_a_given_key_replaces_no_secret_of_the_team(user, world):
    user.hutch("secret", "set", "ONE_KEY", "--host", "one.example.test", input="the-teams")
    user.run(ASK, ONE_KEY="my-own")
    user.run(ASK, ONE_KEY="my-own")
    user.run(ASK)

    assert [key for _, key in sent(world)] == ["my-own", "my-own", "the-teams"]
    assert len(json.loads(user.hutch("secret", "ls", "--json").stdout)) == 2


def test_a_secret_or_the_file_chooses_the_provider(user, world):
    user.hutch("secret", "set", "TWO_KEY", "--host", "two.example.test", input="stored")
    user.run(ASK, "--secret", "TWO_KEY", ONE_KEY="first")
    user.save("mine", PROFILE | {"provider": "two"})
    user.run(ASK, ONE_KEY="first", TWO_KEY="second")

    assert sent(world) == [("two.example.test", "stored"), ("two.example.test", "second")]


def test_a_changed_url_takes_the_place_of_the_host(user, world):
    host, other = f"{fresh()}:8443", fresh()
    script = (
        f"{ASK}; curl -s https://one.example.test; curl -H x-api-key:$ONE_KEY https://{other}; echo $ONE_URL"
    )
    output = user.run(script, "--allow", other, ONE_KEY="first", ONE_URL=f"https://{host}/proxy")

    assert output.endswith(f"https://{host}/proxy\n")
    assert (sent(world)[0], world.requests[0].target) == ((host, "first"), "/proxy/v")
    assert not [request for request in world.requests[1:] if request.headers["x-api-key"] == "first"]
    assert "one.example.test" not in world.names_asked


def test_a_provider_without_a_key_may_speak_plain_http(user):
    user.save("mine", PROFILE | {"providers": {"local": {"url": f"http://{PRIVATE}:8080"}}})
    assert user.run(ASK) == "hello"


def test_a_profile_that_allows_nothing_does_not_get_the_servers_default(user):
    user.save("mine", {"command": ["sh", "-c"]})
    assert "hello" not in user.run(f"curl -s https://{fresh()}; true")


def test_a_file_is_laid_over_the_shipped_profile_and_options_over_both(user, server):
    own = {
        "template": None,
        "command": ["sh", "-c"],
        "environment": {"A": "file", "B": "file"},
        "metadata": {"hutch.memory_mb": "300", "hutch.cpus": "1"},
        "providers": {"anthropic": None},
    }
    user.save("pi", b"\xef\xbb\xbf" + json.dumps(own, indent=2).replace("\n", "\r\n").encode())
    keys = {"ANTHROPIC_API_KEY": "first", "OPENAI_API_KEY": "second"}

    assert (
        user.run("echo $A $B", "-e", "B=option", "--memory", "200M", profile="pi", **keys) == "file option\n"
    )
    (sandbox,) = server.api.get("/v2/sandboxes").json()
    assert (sandbox["memoryMB"], sandbox["cpuCount"]) == (200, 1)
    assert sandbox["metadata"]["hutch.egress"] == "@pypi,@npm,@debian,api.openai.com:443"


@pytest.mark.parametrize("variables", [{}, {"XDG_CONFIG_HOME": ".config"}, {"HOME": "."}])
def test_no_profile_comes_from_the_project(user, variables):
    for folder in (".", ".hutch/profiles", ".config/hutch/profiles"):
        (user.project / folder).mkdir(parents=True, exist_ok=True)
        (user.project / folder / "pi.json").write_text('{"template": "base", "providers": null}')
    assert "pi needs an API key" in user.refusal("pi", **variables)


def test_an_unknown_profile_gets_the_names_of_the_known(user):
    result = user.hutch("run", "pie", ".")
    assert result.returncode != 0
    assert "claude, codex, opencode, pi, mine" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize(
    ("profile", "variable"),
    [("claude", "ANTHROPIC"), ("codex", "OPENAI"), ("opencode", "OPENROUTER"), ("pi", "GEMINI")],
)
def test_a_missing_key_is_named_before_anything_is_built(user, profile, variable):
    assert f"{variable}_API_KEY" in user.refusal(profile, **{f"{variable}_API_KEY": " "})
    assert [each["id"] for each in json.loads(user.hutch("template", "ls", "--json").stdout)] == ["base"]


def test_the_first_use_builds_the_template_and_says_why_that_failed(user):
    result = user.hutch("run", "codex", ".", OPENAI_API_KEY="first")

    # No mirror can be reached from here.
    assert (result.returncode, result.stdout) == (1, "")
    assert "building the template codex" in result.stderr
    assert "cannot build codex" in result.stderr
    assert user.hutch("ls", "--json").stdout.strip() == "[]"
    user.hutch("template", "rm", "codex", "agent-base")


@pytest.mark.parametrize("hosts", [[], ["--host", "two.example.test"]])
def test_a_stored_key_must_be_bound_to_the_provider(user, hosts):
    user.hutch("secret", "set", "ONE_KEY", *hosts, input="stored")
    assert "hutch secret set ONE_KEY --host one.example.test:443" in user.refusal()


@pytest.mark.parametrize(
    "url",
    ["http://a.example.test", "a.example.test", "https://me:pass@a.example.test", "https://*", "https://a,b"],
)
def test_a_bad_url_is_refused_before_the_key_is_stored(user, server, url):
    line = user.refusal(ONE_KEY="first", ONE_URL=url)
    assert ("ONE_URL must" in line, "pass" in line) == (True, False)
    assert server.api.get("/secrets").json() == []


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"{", "invalid JSON"),
        (b"[]", "a JSON object"),
        ("{}".encode("utf-16"), "save it as UTF-8"),
        ({}, '"command" is missing'),
        (PROFILE | {"version": 2}, '"version" must be 1'),
        (PROFILE | {"alow": []}, 'the nearest is "allow"'),
        (PROFILE | {"allow": "@pypi"}, "an array of strings"),
        (PROFILE | {"environment": {"A": 1}}, "an object of strings"),
        (PROFILE | {"provider": "three"}, "not among"),
        (PROFILE | {"providers": {"one": 1}}, 'needs a "host"'),
        (PROFILE | {"providers": {"one": {"key": "sk-123", "host": "a"}}}, "not the key itself"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(user, content, complaint):
    user.save("mine", content)
    line = user.refusal(ONE_KEY="first")
    assert str(user.profiles / "mine.json") in line
    assert complaint in line


@pytest.mark.parametrize("grant", ["PATH=token", "=token"])
def test_a_placeholder_needs_a_variable_that_can_be_spared(user, grant):
    user.hutch("secret", "set", "token", input="stored")
    result = user.hutch("run", "--secret", grant, "--", "true")
    assert (result.returncode, "variable" in result.stderr) == (1, True)
