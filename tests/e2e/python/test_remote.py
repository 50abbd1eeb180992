"""TLS, and use from a second machine: a network namespace at the other end of a veth pair."""

import asyncio
import os
import ssl
import subprocess
import sys

import httpx
import pytest
from websockets.asyncio.client import connect

from guest import serve
from wire import dial

SERVER_ADDRESS, CLIENT_ADDRESS = "192.0.2.1", "192.0.2.2"

CLIENT_PROGRAM = """
import httpx
from e2b import Sandbox

with Sandbox.create() as sandbox:
    sandbox.files.write("in", "over the wire" * 100000)
    sandbox.commands.run("head -c 13 in | tr a-z A-Z >out")
    print(httpx.get(sandbox.download_url("out")).text)
"""


class Machine:
    """Has its own /etc/hosts and no DNS."""

    def __init__(self, holder, folder):
        self.enter = ["nsenter", "--target", str(holder.pid), "--net", "--mount"]
        self.folder = folder
        self.env = {"PATH": os.environ["PATH"]}
        files = {"hosts": "", "nsswitch.conf": "hosts: files\n", "resolv.conf": "nameserver 127.0.0.1\n"}
        for name, text in files.items():
            (folder / name).write_text(text)
            if os.path.exists(f"/etc/{name}"):
                self.run("mount", "--bind", folder / name, f"/etc/{name}")

    def attempt(self, *command):
        return subprocess.run(
            [*self.enter, *command], env=self.env, capture_output=True, text=True, timeout=60
        )

    def run(self, *command):
        result = self.attempt(*command)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def python(self, program):
        return self.run(sys.executable, "-c", program)

    def know(self, *hosts):
        names = " ".join(host.split(":")[0] for host in hosts)
        (self.folder / "hosts").write_text(f"{SERVER_ADDRESS} {names}\n")

    def trust(self, pem):
        (self.folder / "trusted.pem").write_text(pem)
        self.env["SSL_CERT_FILE"] = self.env["CURL_CA_BUNDLE"] = str(self.folder / "trusted.pem")


@pytest.fixture
def machine(tmp_path):
    command = ["unshare", "--net", "--mount", "sh", "-c", "echo; exec cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        subprocess.run(f"ip link add near type veth peer name far netns {holder.pid}".split(), check=True)
        try:
            subprocess.run(f"ip address add {SERVER_ADDRESS}/30 dev near".split(), check=True)
            subprocess.run("ip link set near up".split(), check=True)
            made = Machine(holder, tmp_path)
            made.run("sh", "-c", f"ip address add {CLIENT_ADDRESS}/30 dev far && ip link set far up")
            yield made
        finally:
            subprocess.run("ip link delete near".split(), check=True)


@pytest.fixture
def publish(new_server, machine):
    """Starts a server at a public URL, and gives the machine what `hutch env` prints."""

    def start(origin, domain=None, settings=None):
        server = new_server(settings, host="0.0.0.0")
        server.settings["server.public_url"] = f"{origin}:{server.port}"
        if domain:
            server.settings["server.domain"] = f"{domain}:{server.port}"
        machine.env.update(server.start().env)
        return server

    return start


def trusting(server):
    context = ssl.create_default_context(cadata=server.ca())
    # The default of Python 3.13 and later.
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    return context


def make_certificate(folder, name):
    key, certificate = folder / f"{name}.key", folder / f"{name}.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test".split()
    extensions = ["-addext", f"subjectAltName=IP:{SERVER_ADDRESS}", "-addext", "basicConstraints=CA:FALSE"]
    subprocess.run(
        [*command, *extensions, "-keyout", key, "-out", certificate], check=True, capture_output=True
    )
    return {"tls.certificate": certificate, "tls.key": key}


def test_tls_and_plain_http_share_the_port(server, sandbox):
    assert "PRIVATE" not in server.ca()
    with httpx.Client(verify=trusting(server), headers=server.api.headers) as client:
        for origin in ("https://127.0.0.1", "https://localhost", "http://127.0.0.1"):
            assert client.get(f"{origin}:{server.port}/sandboxes/{sandbox.sandbox_id}").status_code == 200


def test_the_local_ca_certifies_no_foreign_name(server):
    for name in ("example.com", "evillocalhost", "localhost.example.com"):
        with dial(server) as connection, pytest.raises(ssl.SSLError):
            trusting(server).wrap_socket(connection, server_hostname=name)


def test_a_websocket_over_tls(server, sandbox):
    # Not the threaded client, which uses one OpenSSL connection from two threads at once.
    async def echo(message):
        url = f"wss://{sandbox.get_host(8000)}/"
        async with connect(url, sock=dial(server), ssl=trusting(server)) as websocket:
            await websocket.send(message)
            return await asyncio.wait_for(websocket.recv(), 30)

    serve(sandbox)
    assert asyncio.run(echo(bytes(500_000))) == bytes(500_000)


def test_no_session_ticket_follows_the_handshake(server):
    with trusting(server).wrap_socket(dial(server), server_hostname="localhost") as connection:
        connection.sendall(b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert connection.recv(10) == b"HTTP/1.1 2"
        assert (connection.version(), connection.session.has_ticket) == ("TLSv1.3", False)


def test_by_default_nothing_listens_beyond_loopback(server, machine):
    assert machine.attempt("curl", f"http://{SERVER_ADDRESS}:{server.port}/health").returncode == 7


def test_plain_http_where_the_operator_chose_it(publish, machine):
    publish(f"http://{SERVER_ADDRESS}")
    assert machine.python(CLIENT_PROGRAM) == "OVER THE WIRE"


def test_plain_http_behind_a_proxy_that_ends_tls(publish, machine):
    server = publish("https://hutch.test", settings={"server.allow_plain_http": "true"})
    key = f"X-API-Key: {server.env['E2B_API_KEY']}"
    assert machine.run("curl", "-H", key, f"http://{SERVER_ADDRESS}:{server.port}/v2/sandboxes") == "[]"


def test_tls_by_address_with_no_dns(publish, machine):
    server = publish(f"https://{SERVER_ADDRESS}")
    url = f"https://{SERVER_ADDRESS}:{server.port}"
    assert [server.env[f"E2B_{name}_URL"] for name in ("API", "SANDBOX", "VOLUME_API")] == [url] * 3
    assert machine.attempt("curl", f"{url}/health").returncode == 60

    machine.trust(server.ca())
    assert machine.python(CLIENT_PROGRAM) == "OVER THE WIRE"

    sandbox = server.create()
    serve(sandbox)
    routed = ["-H", f"E2b-Sandbox-Id: {sandbox.sandbox_id}", "-H", "E2b-Sandbox-Port: 8000", "-d", "hello"]
    assert machine.run("curl", *routed, f"{url}/echo") == "hello"

    plain = f"http://{SERVER_ADDRESS}:{server.port}"
    status_only = ["curl", "-o", "/dev/null", "-w", "%{http_code}"]
    assert (
        machine.run(*status_only, "-H", f"X-API-Key: {server.env['E2B_API_KEY']}", f"{plain}/v2/sandboxes")
        == "403"
    )
    assert machine.run(*status_only, *routed, f"{plain}/echo") == "403"


def test_https_and_get_host(publish, machine):
    server = publish("https://hutch.test", "boxes.test")
    assert server.env["E2B_DOMAIN"] == f"boxes.test:{server.port}"
    sandbox = server.create()
    serve(sandbox)
    assert sandbox.get_host(8000) == f"8000-{sandbox.sandbox_id}.boxes.test:{server.port}"
    machine.know("hutch.test", sandbox.get_host(8000), sandbox.get_host(49983))
    machine.trust(server.ca())

    # The SDK is left with only what the API tells it, so commands go by host name too.
    del machine.env["E2B_SANDBOX_URL"], machine.env["E2B_DOMAIN"]
    program = (
        "import httpx, e2b\n"
        f"sandbox = e2b.Sandbox.connect('{sandbox.sandbox_id}', domain='localhost')\n"
        "sandbox.commands.run('printf signed >note')\n"
        "print(httpx.get(sandbox.download_url('note')).text)\n"
        "print(httpx.post(f'https://{sandbox.get_host(8000)}/echo', content=b'relayed').text)"
    )
    assert machine.python(program).split() == ["signed", "relayed"]


def test_a_given_certificate(publish, machine, tmp_path):
    settings = make_certificate(tmp_path, "given")
    publish(f"https://{SERVER_ADDRESS}", settings=settings)
    machine.trust(settings["tls.certificate"].read_text())
    assert machine.python(CLIENT_PROGRAM) == "OVER THE WIRE"


@pytest.mark.parametrize("fault", ["missing", "mismatched"])
def test_an_unusable_key_stops_the_start(new_server, tmp_path, fault):
    key = tmp_path / "absent.key" if fault == "missing" else make_certificate(tmp_path, "other")["tls.key"]
    server = new_server({**make_certificate(tmp_path, "given"), "tls.key": key})
    result = subprocess.run(server.command(), capture_output=True, text=True, timeout=60)
    assert result.returncode == 1
    assert "key" in result.stderr


def test_listening_on_ipv6(new_server):
    server = new_server(host="[::]").start()
    with httpx.Client(verify=trusting(server)) as client:
        assert client.get(f"https://[::1]:{server.port}/health").is_success
