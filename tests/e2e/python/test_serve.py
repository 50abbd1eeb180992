"""`hutch serve` and `hutch env`."""

import os
import re
import signal
import socket
import subprocess

import host
import pytest
from harness import BASE, HUTCH, Server, hutch, removing, state_folder, wait_for

from guest import assert_answers, output
from wire import dial, request_head, status_of


def refusal(server):
    """Returns what a server that must not start says."""
    result = subprocess.run(server.command(), capture_output=True, text=True, timeout=60)
    assert result.returncode in (1, 2), result.stderr
    return result.stderr


@pytest.fixture
def unborn(tmp_path):
    """A server whose state folder does not exist yet."""
    with removing(Server(tmp_path / "state", {"template.base_from": BASE})) as server:
        yield server


def test_env_prints_five_variables_for_a_shell(server):
    script = 'eval "$("$0" env --state-dir "$1")" && env'
    printed = subprocess.check_output(["/bin/sh", "-c", script, HUTCH, server.state_dir], env={}, text=True)
    variables = dict(line.split("=", 1) for line in printed.splitlines() if line.startswith("E2B_"))
    assert re.fullmatch("e2b_[0-9a-f]{40}", variables.pop("E2B_API_KEY"))
    assert variables == {
        "E2B_API_URL": server.url,
        "E2B_SANDBOX_URL": server.url,
        "E2B_VOLUME_API_URL": server.url,
        "E2B_DOMAIN": f"localhost:{server.port}",
    }


def test_env_without_a_server_prints_nothing_to_evaluate(pristine_state, tmp_path):
    for folder in (pristine_state, tmp_path / "absent"):
        result = hutch("env", "--state-dir", folder)
        assert (result.returncode, result.stdout) == (1, "")
        assert str(folder) in result.stderr and "hutch serve" in result.stderr


def test_the_start_names_the_tier_and_its_limit_but_not_the_key(server):
    assert "container" in server.log and "kernel" in server.log
    assert server.env["E2B_API_KEY"] not in server.log


@pytest.mark.parametrize(
    "arguments",
    [["serve", "--lisen", "x"], ["serve", "--listen"], ["serve", "x"], ["env", "x"]],
    ids=" ".join,
)
def test_a_wrong_call_is_status_2(tmp_path, arguments):
    result = hutch(arguments[0], "--state-dir", tmp_path / "state", *arguments[1:])
    assert result.returncode == 2
    assert arguments[1] in result.stderr


# --- Settings


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ("[sandbox]\n# note\nmemroy = 1G\n", 3, ["memroy", "sandbox.memory"]),
        ("[server]\nmemory = 1G\n", 2, ["sandbox.memory"]),
        ("\ufeff[sandbox]\r\n\r\nmemory = lots\r\n", 3, ["sandbox.memory", "lots", "512M"]),
        ("[sandbox]\nmax_count = 0\n", 2, ["sandbox.max_count"]),
        ("[sandbox]\ndisk = 1G\nDISK = 2G\n", 3, ["second time"]),
        ("[isolation]\ndefault = docker\n", 2, ["docker", "container"]),
        ("[sandbox\n", 1, []),
    ],
    ids=["misspelt", "wrong section", "bad value", "out of range", "twice", "bad tier", "bad line"],
)
def test_a_bad_config_file_stops_the_start(unborn, tmp_path, text, line, words):
    config = tmp_path / "hutch.ini"
    config.write_bytes(text.encode())
    unborn.arguments = ["--config", config]
    said = refusal(unborn)
    for word in [f"{config}:{line}", *words]:
        assert word in said
    assert not (unborn.state_dir / "pool.img").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--config", "/no/such.ini"], ["/no/such.ini"]),
        (["--set", "sandbox.max_cuont=3"], ["sandbox.max_count"]),
        (["--set", "sandbox.pids"], ["sandbox.pids"]),
        (["--set", "sandbox.memory=2G", "--set", "sandbox.max_memory=1G"], ["max_memory"]),
        (["--set", "tls.key=/no/such.pem"], ["tls.certificate"]),
        (["--set", "server.public_url=https://a.example/path"], ["server.public_url"]),
        (["--set", "template.base_from=/no/such/tree"], ["/no/such/tree"]),
    ],
    ids=lambda value: value[-1],
)
def test_a_bad_setting_stops_the_start(unborn, arguments, words):
    unborn.arguments = arguments
    said = refusal(unborn)
    for word in words:
        assert word in said


@pytest.mark.parametrize("setting", ["isolation.default", "isolation.minimum"])
def test_a_tier_that_cannot_be_had_stops_the_start(new_server, setting):
    assert "gvisor" in refusal(new_server({setting: "gvisor"}))


def test_a_config_file_in_any_spelling_and_flags_above_it(new_server, tmp_path):
    config = tmp_path / "hutch.ini"
    lines = [
        "\ufeff; mine",
        "[SandBox]",
        "MEMORY = 256 MiB",
        "  Disk=0.5g",
        "cpus = 4",
        "max_timeout = 5m # short",
    ]
    config.write_bytes("\r\n".join([*lines, "[server]", "listen = 127.0.0.1:1"]).encode())
    server = new_server({"sandbox.cpus": "1"}, arguments=["--config", config]).start()

    path = f"/sandboxes/{server.create().sandbox_id}"
    detail = server.api.get(path).json()
    assert (detail["memoryMB"], detail["diskSizeMB"], detail["cpuCount"]) == (256, 512, 1)
    statuses = [
        server.api.post(f"{path}/timeout", json={"timeout": seconds}).status_code for seconds in (300, 301)
    ]
    assert statuses == [204, 400]


# --- Sharing a host


def test_a_port_in_use_is_named(unborn):
    with socket.create_server(("127.0.0.1", unborn.port)):
        said = refusal(unborn)
    assert str(unborn.port) in said and "in use" in said


def test_a_second_server_on_the_same_folder_is_refused(server, sandbox):
    pid = server.pid
    assert str(server.state_dir) in refusal(Server(server.state_dir))
    assert server.pid == pid == server.process.pid
    assert hutch("env", "--state-dir", server.state_dir).returncode == 0
    assert_answers(sandbox)


def test_two_servers_side_by_side(server, sandbox, new_server):
    other = new_server().start()
    theirs = other.create()
    assert other.api.get(f"/sandboxes/{sandbox.sandbox_id}").status_code == 404
    assert server.api.get(f"/sandboxes/{theirs.sandbox_id}").status_code == 404
    assert output(theirs, "cat /proc/self/uid_map") != output(sandbox, "cat /proc/self/uid_map")

    assert other.stop(signal.SIGINT) == 0
    assert_answers(sandbox)


def test_a_moved_state_folder_keeps_its_key_and_sandboxes_on_disk(new_server, tmp_path):
    server = new_server(ephemeral=False).start()
    key, ca, sandbox = server.env["E2B_API_KEY"], server.ca(), server.create()
    sandbox.files.write("note", "kept")
    sandbox.pause(mode="filesystem")
    assert server.stop() == 0
    wait_for(lambda: not host.loop_devices(server.state_dir), "the pool to be released")

    # A copy and a delete, as between two disks, so that the pool is a new file.
    old, server.state_dir = server.state_dir, tmp_path / "new place, é"
    server.state_dir.mkdir()
    for entry in old.iterdir():
        how = "--link" if entry.name == "templates" else "--sparse=always"
        subprocess.run(["cp", "-a", how, entry, server.state_dir], check=True)
    state_folder("remove", old)
    server.start()
    assert (server.env["E2B_API_KEY"], server.ca()) == (key, ca)
    assert output(sandbox.connect(), "echo $(cat note) $(stat -c %U note)") == "kept user"
    assert_answers(server.create())


def test_the_connection_limit_delays_and_does_not_drop(new_server):
    server = new_server({"server.max_connections": "4"}).start()
    held = [dial(server) for _ in range(4)]
    with dial(server) as waiting:
        waiting.sendall(request_head("GET", "/health", {}))
        for connection in held:
            connection.close()
        assert status_of(waiting.recv(100)) // 100 == 2


@pytest.mark.timeout(240)
def test_an_interrupted_first_start_resumes(unborn, server):
    def copying_has_begun():
        assert unborn.process.poll() is None, unborn.log
        templates = unborn.state_dir / "templates"
        return any(templates.glob("*/usr/*")) or any(templates.glob("*/*/usr/*"))

    for how, moment in [
        (signal.SIGKILL, (unborn.state_dir / "pool.img").exists),
        (signal.SIGKILL, copying_has_begun),
        (signal.SIGTERM, copying_has_begun),
    ]:
        unborn.launch()
        wait_for(moment, "the first start to get under way")
        unborn.stop(how)

    unborn.start()
    assert unborn.env["E2B_API_KEY"] != server.env["E2B_API_KEY"]
    # Each server has a CA of its own, whose signature varies in length.
    files = "find /usr /etc/apt /var/lib -type f ! -name hutch.crt -printf '%p %s %m %U\\n'"
    inventory = f"{files} | sort | sha256sum"
    with server.create() as whole:
        assert output(unborn.create(), inventory, user="root") == output(whole, inventory, user="root")
    assert len(os.listdir(unborn.state_dir / "templates")) == len(os.listdir(server.state_dir / "templates"))
