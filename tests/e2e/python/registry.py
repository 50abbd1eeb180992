"""Images, real registries on loopback to hold them, and fronts that stand in for those that misbehave."""

import base64
import contextlib
import gzip
import hashlib
import http.client
import io
import json
import os
import platform
import socket
import ssl
import subprocess
import tarfile
import threading
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

from harness import next_port, wait_for

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
INDEX = "application/vnd.oci.image.index.v1+json"
MANIFEST = "application/vnd.oci.image.manifest.v1+json"
CONFIG = "application/vnd.oci.image.config.v1+json"
LAYER = "application/vnd.oci.image.layer.v1.tar"
REF_NAME = "org.opencontainers.image.ref.name"


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, timeout=60, **options)
    assert done.returncode == 0, done.stderr.decode(errors="replace")
    return done.stdout


def digest_of(data):
    return "sha256:" + hashlib.sha256(data).hexdigest()


def basic(username, password):
    return "Basic " + base64.b64encode(f"{username}:{password}".encode()).decode()


def entry(name, content=b"", **fields):
    """One entry of a tar archive. The fields are those of TarInfo: mode, uid, gid, type, pax_headers..."""
    content = content.encode() if isinstance(content, str) else content
    info = tarfile.TarInfo(name)
    for field, value in {"size": len(content), **fields}.items():
        setattr(info, field, value)
    return info, content


def folder(name, mode=0o755, **fields):
    return entry(name, type=tarfile.DIRTYPE, mode=mode, **fields)


def symlink(name, target, **fields):
    return entry(name, type=tarfile.SYMTYPE, linkname=target, mode=0o777, **fields)


def hard_link(name, target, **fields):
    return entry(name, type=tarfile.LNKTYPE, linkname=target, **fields)


def tar(entries):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w") as archive:
        for info, content in entries:
            archive.addfile(info, io.BytesIO(content))
    return out.getvalue()


def compress(data, compression):
    if compression == "zstd":
        return run("zstd", "-1", input=data)
    return gzip.compress(data, 1, mtime=0) if compression == "gzip" else data


def busybox_entries():
    """A root filesystem with no bash, no sudo and no account but root's."""
    applets = [name for name in run("/bin/busybox", "--list").decode().split() if name != "busybox"]
    return [
        *map(folder, ["bin", "etc", "home"]),
        folder("root", 0o700),
        folder("tmp", 0o1777),
        entry("bin/busybox", Path("/bin/busybox").read_bytes(), mode=0o755),
        *(symlink(f"bin/{name}", "busybox") for name in applets),
        entry("etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"),
        entry("etc/group", "root:x:0:\n"),
    ]


class Layout:
    """An OCI layout in a folder. What adds to it returns a descriptor, which tag() gives a name."""

    def __init__(self, path):
        self.path = Path(path)
        self.tags = {}
        (self.path / "blobs/sha256").mkdir(parents=True)
        (self.path / "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')

    def blob_path(self, descriptor):
        return self.path / "blobs" / descriptor["digest"].replace(":", "/")

    def read(self, descriptor):
        return json.loads(self.blob_path(descriptor).read_bytes())

    def blob(self, media_type, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        descriptor = {"mediaType": media_type, "digest": digest_of(data), "size": len(data)}
        self.blob_path(descriptor).write_bytes(data)
        return descriptor

    def image(self, layers, config=None, *, compression="gzip", architecture=ARCHITECTURE, system="linux"):
        """A layer is a list of entries, or the bytes of a tar. `config` holds Env, User and the like."""
        tars = [layer if isinstance(layer, bytes) else tar(layer) for layer in layers]
        media_type = f"{LAYER}+{compression}" if compression else LAYER
        where = {"architecture": architecture, "os": system}
        rootfs = {"type": "layers", "diff_ids": list(map(digest_of, tars))}
        manifest = {
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.blob(CONFIG, {**where, "config": config or {}, "rootfs": rootfs}),
            "layers": [self.blob(media_type, compress(data, compression)) for data in tars],
        }
        return {**self.blob(MANIFEST, manifest), "platform": where}

    def busybox(self, *more_layers, config=None):
        return self.image([busybox_entries(), *more_layers], {"Env": ["PATH=/bin"], **(config or {})})

    def index(self, images):
        return self.blob(INDEX, {"schemaVersion": 2, "mediaType": INDEX, "manifests": images})

    def tag(self, name, descriptor):
        """Returns what skopeo calls the image."""
        self.tags[name] = {**descriptor, "annotations": {REF_NAME: name}}
        index = {"schemaVersion": 2, "manifests": list(self.tags.values())}
        (self.path / "index.json").write_text(json.dumps(index))
        return f"oci:{self.path}:{name}"


def skopeo_copy(source, target, *options):
    environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    run("skopeo", "--insecure-policy", "copy", "--quiet", *options, source, target, env=environment)


def make_certificate(where, *names):
    """Returns the paths of a certificate and its key. It is its own root, for 127.0.0.1 and the names."""
    certificate, key = Path(where) / "certificate.pem", Path(where) / "key.pem"
    alternatives = ",".join(["subjectAltName=IP:127.0.0.1", *(f"DNS:{name}" for name in names)])
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=registry".split()
    run("openssl", *request, "-addext", alternatives, "-keyout", key, "-out", certificate)
    return certificate, key


class Registry:
    """docker-registry, for a `with`. Those in the same folder hold the same images.

    `login` is a user name and a password; `tls` is what make_certificate() returns.
    """

    def __init__(self, where, *, login=None, tls=None):
        self.folder, self.login, self.tls = Path(where), login, tls
        self.port = next_port()
        self.host = f"127.0.0.1:{self.port}"

    def __enter__(self):
        self.folder.mkdir(parents=True, exist_ok=True)
        own = self.folder / str(self.port)
        settings = {
            "version": "0.1",
            "storage": {"filesystem": {"rootdirectory": str(self.folder)}, "delete": {"enabled": True}},
            "http": {"addr": self.host},
        }
        if self.tls:
            settings["http"]["tls"] = {"certificate": str(self.tls[0]), "key": str(self.tls[1])}
        if self.login:
            own.with_suffix(".users").write_bytes(run("htpasswd", "-nbB", "-C4", *self.login))
            settings["auth"] = {"htpasswd": {"realm": "test", "path": str(own.with_suffix(".users"))}}
        own.with_suffix(".yml").write_text(json.dumps(settings))
        with own.with_suffix(".log").open("wb") as log:
            command = ["docker-registry", "serve", own.with_suffix(".yml")]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env={"PATH": os.environ["PATH"]})
        wait_for(lambda: self.process.poll() is not None or self._listens(), "the registry")
        assert self.process.poll() is None, own.with_suffix(".log").read_text()
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def push(self, source, name, *options):
        """Returns the image's full name. Without options, such as --format=v2s2, all digests are kept."""
        login = ["--dest-creds", ":".join(self.login)] if self.login else []
        options = ["--all", "--dest-tls-verify=false", *login, *(options or ["--preserve-digests"])]
        skopeo_copy(source, f"docker://{self.host}/{name}", *options)
        return f"{self.host}/{name}"


class Handler(BaseHTTPRequestHandler):
    """One request to a Mock."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(Seen(self.command, self.path, self.headers, self.body))
        self.server.answer(self)

    do_POST = do_CONNECT = do_GET

    def reply(self, status, body=b"", headers=None, *, cut_at=None):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {**(headers or {}), "Content-Length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body[:cut_at])
        self.close_connection |= cut_at is not None

    def log_message(self, *_):
        pass


@dataclass
class Seen:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes


class Mock(ThreadingHTTPServer):
    """A server, for a `with`, that keeps its `requests` and leaves each to answer(handler)."""

    def __init__(self, answer=None, *, tls=None):
        super().__init__(("127.0.0.1", next_port()), Handler)
        self.port = self.server_address[1]
        self.host = f"127.0.0.1:{self.port}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"
        self.requests = []
        if answer:
            self.answer = answer
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(*tls)
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.005], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def finish_request(self, *arguments):
        with contextlib.suppress(OSError):  # Clients hang up on what they dislike.
            super().finish_request(*arguments)

    def seen(self, part):
        return [request for request in self.requests if part in request.path]


class Front(Mock):
    """Relays to an open registry without TLS, except where it is told to misbehave."""

    def __init__(self, registry, *, tls=None):
        super().__init__(tls=tls)
        self.registry = registry
        self.rules = []
        self.lock = threading.Lock()

    def on(self, part, action, times=1 << 30):
        """The next requests whose path holds `part` go to action(handler, status, body, headers)."""
        self.rules.append({"part": part, "action": action, "times": times})

    def fail(self, part, status=503, **options):
        self.on(part, lambda handler, *_: handler.reply(status, b"", {"Retry-After": 0}), **options)

    def redirect(self, part, url, **options):
        self.on(
            part, lambda handler, *_: handler.reply(307, b"", {"Location": url + handler.path}), **options
        )

    def cut_off(self, part, **options):
        self.on(part, lambda handler, *reply: handler.reply(*reply, cut_at=len(reply[1]) // 2), **options)

    def corrupt(self, part, **options):
        def flip_a_bit(handler, status, body, headers):
            handler.reply(status, body[:-1] + bytes([body[-1] ^ 1]), headers)

        self.on(part, flip_a_bit, **options)

    def ask_registry(self, path, headers):
        with contextlib.closing(http.client.HTTPConnection(self.registry.host)) as connection:
            connection.request("GET", path, headers=headers)
            reply = connection.getresponse()
            kept = ["Content-Type", "Content-Range", "Docker-Content-Digest"]
            return (
                reply.status,
                reply.read(),
                {name: reply.headers[name] for name in kept if name in reply.headers},
            )

    def answer(self, handler):
        action = Handler.reply
        with self.lock:
            for rule in self.rules:
                if rule["part"] in handler.path and rule["times"] > 0:
                    rule["times"] -= 1
                    action = rule["action"]
                    break
        headers = {name: handler.headers[name] for name in ["Accept", "Range"] if name in handler.headers}
        action(handler, *self.ask_registry(handler.path, headers))


class TokenFront(Front):
    """Wants a token, as Docker Hub does. /token gives one for the login or identity token, if any is set."""

    def __init__(self, registry, *, login=None, identity_token=None, tls=None):
        super().__init__(registry, tls=tls)
        self.login, self.identity_token = login, identity_token
        self.realm = f"{self.url}/token"
        self.tokens = {}

    def give_token(self, handler):
        if handler.command == "POST":
            fields = parse_qs(handler.body.decode())
            wanted = {"grant_type": ["refresh_token"], "refresh_token": [self.identity_token]}
            allowed, key = all(fields.get(name) == value for name, value in wanted.items()), "access_token"
        elif self.login:
            fields = parse_qs(urlsplit(handler.path).query)
            allowed, key = handler.headers["Authorization"] == basic(*self.login), "token"
        else:
            fields = parse_qs(urlsplit(handler.path).query)
            allowed, key = not self.identity_token, "token"
        if not allowed or fields.get("service") != ["test, registry"]:
            return handler.reply(401, {"details": "incorrect username or password"})
        token = os.urandom(16).hex()
        self.tokens[f"Bearer {token}"] = fields["scope"]
        handler.reply(200, {key: token})

    def answer(self, handler):
        if handler.path.startswith("/token"):
            return self.give_token(handler)
        scope = f"repository:{handler.path.removeprefix('/v2/').rsplit('/', 2)[0]}:pull"
        if scope in self.tokens.get(handler.headers["Authorization"], []):
            return super().answer(handler)
        challenge = f'Bearer realm="{self.realm}",service="test, registry",scope="{scope}"'
        handler.reply(
            401, {"errors": [{"message": "authentication required"}]}, {"WWW-Authenticate": challenge}
        )


class Proxy(Mock):
    """Tunnels to the ports of loopback that `routes` gives for each HOST:PORT, and refuses all else."""

    def __init__(self, routes, refusal=403):
        super().__init__()
        self.routes, self.refusal = routes, refusal

    def answer(self, handler):
        def relay(source, target):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    target.sendall(data)
                target.shutdown(socket.SHUT_WR)

        handler.close_connection = True
        if handler.command != "CONNECT" or handler.path not in self.routes:
            return handler.reply(self.refusal, b"", {"Hutch-Reason": f"{handler.path} is off limits"})
        with socket.create_connection(("127.0.0.1", self.routes[handler.path])) as upstream:
            handler.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=relay, args=[upstream, handler.connection], daemon=True).start()
            relay(handler.connection, upstream)
