"""The presets, with the real installers against mirrors of our own."""

import json
import os
from urllib.parse import urlsplit

import pytest
from e2b import CommandExitException
from outside.client import decision, succeed
from outside.fixtures import environment
from outside.goods import APT, EXTRA_PYPI, NPM, PYPI
from outside.link import PRIVATE
from outside.names import fresh

from guest import attempt, output

PASSWORD = "mirror-password"
AS_NPM = {"User-Agent": "npm/9.2.0"}
INSTALLS = {
    "@pypi": (PYPI, "pip install pyhello"),
    "@npm": (NPM, "npm install -g jshello"),
    "@debian": (APT, "sudo apt-get update && sudo apt-get install -y debhello"),
}
OWN_PRESETS = """
[presets]
ours = git.example.test:443, *.api.example.test
npm = @host-npm, read:binaries.example.test
"""


def apt_config(folder, sources):
    """Returns a file for APT_CONFIG, by which apt knows no sources but these."""
    (folder / "parts").mkdir()
    for name, text in sources.items():
        (folder / "parts" / name).write_text(text)
    config = folder / "apt.conf"
    config.write_text(f'Dir::Etc::sourcelist "{os.devnull}";\nDir::Etc::sourceparts "{folder}/parts";\n')
    return config


@pytest.fixture(scope="module")
def server(start_shared, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirrors")
    (folder / "hutch.ini").write_text(OWN_PRESETS)
    variables = environment(
        PIP_INDEX_URL=f"https://me:{PASSWORD}@{PYPI}/simple",
        PIP_EXTRA_INDEX_URL=f"https://{EXTRA_PYPI}/simple",
        npm_config_registry=f"https://me:{PASSWORD}@{NPM}/",
        APT_CONFIG=apt_config(folder, {"ours.list": f"deb http://me:{PASSWORD}@{APT}/debian ./\n"}),
    )
    return start_shared(environment=variables, arguments=["--config", folder / "hutch.ini"])


def use_our_archive(sandbox, scheme="http"):
    sandbox.files.write(
        "/etc/apt/sources.list", f"deb [trusted=yes] {scheme}://{APT}/debian ./\n", user="root"
    )
    return sandbox


def presets(server):
    return server.api.get("/hutch/v1/server").json()["egress"]["presets"]


def hosts(server, preset):
    """Of a preset that may only read, or post to one path."""
    entries = presets(server)[preset].split(", ")
    assert all(entry.startswith(("read:", "post:")) for entry in entries), entries
    return {urlsplit(f"//{entry[5:]}").hostname for entry in entries}


def archives_of_base(server):
    """Always in the preset, since a sandbox keeps the sources of its template."""
    with server.create() as sandbox:
        sources = sandbox.files.read("/etc/apt/sources.list")
    return {urlsplit(line.split()[1]).hostname for line in sources.splitlines()}


# --- Installing


def test_pip_installs_plainly_and_in_a_venv(world, create):
    sandbox = create(network={"allow_out": ["@pypi"]})
    script = "pip install -q pyhello pyextra && pyhello && pyextra"
    assert output(sandbox, script) == "hello from pyhello\nhello from pyextra"
    script = "python -m venv v && v/bin/pip install -q --no-cache-dir pyhello && v/bin/pyhello"
    assert output(sandbox, script) == "hello from pyhello"
    assert world.names_asked == {PYPI, EXTRA_PYPI}
    assert not any("Authorization" in each.headers for each in world.requests)


def test_pip_installs_under_sudo(world, create):
    sandbox = create(network={"allow_out": ["@pypi"]})
    assert output(sandbox, "sudo pip install -q pyhello && pyhello") == "hello from pyhello"


def test_npm_installs_globally_and_audits_a_project(world, create):
    sandbox = create(network={"allow_out": ["@npm"]})
    assert output(sandbox, "npm install -g jshello >&2 && jshello") == "hello from jshello"
    sandbox.commands.run("mkdir project && cd project && npm init -y && npm install jshello")
    assert [each.target for each in world.requests if each.method == "POST"] == [
        "/-/npm/v1/security/advisories/bulk"
    ]
    assert not any("Authorization" in each.headers for each in world.requests)


def test_apt_installs(world, create):
    sandbox = use_our_archive(create(network={"allow_out": ["@debian"]}))
    assert output(sandbox, f"({INSTALLS['@debian'][1]}) >&2 && debhello") == "hello from debhello"
    assert world.names_asked == {APT}


def test_apt_trusts_opened_tls(world, create):
    sandbox = use_our_archive(create(network={"allow_out": [f"read:{APT}"]}), "https")
    assert output(sandbox, "sudo apt-get update >&2 && apt-cache search debhello") == "debhello - a"
    assert {each.server_name for each in world.requests} == {APT}


@pytest.mark.parametrize("preset", INSTALLS)
def test_a_first_install_explains_itself(server, world, sandbox, preset):
    host, command = INSTALLS[preset]
    with pytest.raises(CommandExitException) as caught:
        use_our_archive(sandbox).commands.run(command)
    assert host in str(caught.value)
    assert f"hutch allow {sandbox.sandbox_id} {preset}" in str(caught.value)
    assert "Retrying" not in caught.value.stderr
    assert (world.queries, world.connections) == ([], [])

    decision(server, sandbox, host=host, verdict="denied")
    assert json.loads(succeed(server, "net", sandbox.sandbox_id, "--suggest", "--json")) == [preset]


def test_the_cure_works_at_once(server, world, sandbox):
    assert attempt(sandbox, "pip install pyhello").exit_code == 1
    succeed(server, "allow", sandbox.sandbox_id, "@pypi")
    assert output(sandbox, "pip install -q pyhello && pyhello") == "hello from pyhello"


def test_publishing_is_refused(world, dial):
    client = dial(*INSTALLS)
    sandbox = client.sandbox
    sandbox.files.write("mine/package.json", json.dumps({"name": "mine", "version": "1.0.0"}))
    sandbox.files.write("mine/.npmrc", f"//{NPM}/:_authToken=any\n")
    result = attempt(sandbox, "npm publish", cwd="/home/user/mine")
    assert result.exit_code == 1 and "403" in result.stderr

    for scheme, host, method, path in [
        ("https", PYPI, "POST", "/legacy/"),
        ("https", PYPI, "POST", "/simple/"),
        ("https", NPM, "DELETE", "/jshello/-rev/1"),
        ("https", NPM, "POST", "/-/v1/login"),
        ("https", NPM, "POST", "/-/npm/v1/security/advisories/bulk/../../../../../mine"),
        ("http", APT, "PUT", "/debian/mine.deb"),
    ]:
        refusal = client.open(scheme, host).request(method, path, body=b"package")
        assert (refusal.status, host in refusal.text) == (403, True), (method, path)
    assert {each.method for each in world.requests} <= {"GET"}


def test_a_preset_opens_only_its_own_hosts(world, dial):
    client = dial("@pypi")
    assert client.tls(PYPI).request("GET", "/simple/pyhello/").status == 200
    assert [client.tls(NPM).request("GET", "/jshello", AS_NPM).status, client.status(APT)] == [403, 403]
    assert attempt(client.sandbox, f"curl https://{NPM}/jshello").exit_code != 0
    assert world.names_asked <= {PYPI}


# --- Learning


def test_a_mirrors_password_stays_outside(server, sandbox):
    seen = output(
        sandbox, "env; pip config list; npm config get registry; sudo grep -rsh example.test /etc /root; true"
    )
    assert f"https://{PYPI}/simple" in seen and f"https://{NPM}/" in seen
    for text in (seen, server.api.get("/hutch/v1/server").text, server.log):
        assert PASSWORD not in text


def test_the_server_lists_its_presets(server):
    assert [hosts(server, f"host-{tool}") for tool in ("pip", "npm", "apt")] == [
        {PYPI, EXTRA_PYPI},
        {NPM},
        {APT, *archives_of_base(server)},
    ]
    for name in "pypi npm debian github gitlab huggingface anthropic openai gemini openrouter ours".split():
        assert presets(server)[name], name


def test_the_operator_adds_and_changes_presets(world, dial):
    client = dial("@ours", "@npm")
    assert client.tls("git.example.test").request("POST").status == 200
    assert [client.status(host) for host in ("git.example.test", "v1.api.example.test")] == [403, 200]
    assert [client.tls("binaries.example.test").request(method).status for method in ("GET", "PUT")] == [
        200,
        403,
    ]
    assert client.tls(NPM).request("GET", "/jshello").status == 200


def test_mirrors_are_learned_from_files_and_a_private_one_must_be_listed(world, start_other, dial, tmp_path):
    pip, npm, apt = (fresh("private") for _ in range(3))
    (tmp_path / "pip.conf").write_text(f"[global]\r\nindex_url = https://{pip}:8443/simple\r\n")
    (tmp_path / "npmrc").write_text(f'; ours\nregistry = "https://{npm}/npm/"\n')
    stanza = f"Types: deb\nURIs: http://{apt}/debian\nSuites: stable\nComponents: main\n"
    sources = {"ours.sources": stanza, "old.list": f"# deb http://{fresh()}/debian stable main\n"}
    variables = environment(
        PIP_CONFIG_FILE=tmp_path / "pip.conf",
        NPM_CONFIG_USERCONFIG=tmp_path / "npmrc",
        APT_CONFIG=apt_config(tmp_path, sources),
    )
    company = start_other({"egress.allow_private": "@pypi"}, environment=variables)
    assert [hosts(company, f"host-{tool}") for tool in ("pip", "npm", "apt")] == [
        {pip},
        {npm},
        {apt, *archives_of_base(company)},
    ]

    client = dial("@pypi", "@npm", on=company)
    assert client.tls(pip, 8443).request().status == 200
    refusal = client.tls(npm).request(headers=AS_NPM)
    assert (refusal.status, "egress.allow_private" in refusal.text) == (403, True)
    assert world.connections == [(PRIVATE, 8443)]


def test_without_mirrors_the_defaults_of_base_are_learned(start_other, tmp_path):
    """Only the lists are looked at: these hosts are not ours."""
    plain = start_other(environment=environment(APT_CONFIG=apt_config(tmp_path, {})))
    with plain.create() as sandbox:
        script = "from pip._internal.models.index import PyPI; print(PyPI.netloc, PyPI.file_storage_domain)"
        assert hosts(plain, "host-pip") == set(output(sandbox, script, shell=["python", "-c"]).split())
        registry = output(sandbox, "npm config --no-update-notifier get registry")
        assert hosts(plain, "host-npm") == {urlsplit(registry).hostname}
    assert hosts(plain, "host-apt") == archives_of_base(plain)
