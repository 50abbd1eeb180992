"""A server for building templates, a registry beside it, and shorthands for the CLI."""

import contextlib
import itertools
import json
import os

import pytest
from harness import Server, copy_state, hutch, removing, wait_for
from registry import Layout, Registry

# A microVM would boot once more for another size of disk.
# Builds reserve no disk, and can write faster than a small pool grows.
SETTINGS = {"registry.insecure": "127.0.0.1", "build.disk": "4G", "storage.headroom": "2G"}


class Builder:
    """Runs `hutch template` against a server."""

    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.numbers = itertools.count()
        self.environment = {"PATH": os.environ["PATH"], "DOCKER_CONFIG": str(folder)}

    def attempt(self, *arguments, **options):
        return hutch("template", *arguments, env=self.environment | self.server.env, timeout=280, **options)

    def run(self, *arguments):
        done = self.attempt(*arguments)
        assert done.returncode == 0, done.stderr
        return done

    def fail(self, *arguments):
        """Returns what it said."""
        done = self.attempt(*arguments)
        assert done.returncode == 1, done.stderr
        return done.stderr

    def context(self, dockerfile, files=None):
        folder = self.folder / f"context{next(self.numbers)}"
        for name, content in {"Dockerfile": dockerfile, **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return folder

    def build(self, name, dockerfile, files=None, *options):
        """Returns the log."""
        return self.run("build", name, *options, self.context(dockerfile, files)).stderr

    def rows(self):
        return {row["id"]: row for row in json.loads(self.run("ls", "--json").stdout)}

    def trees(self):
        return {path for path in (self.server.state_dir / "templates").iterdir() if len(path.name) == 26}

    def look(self, template, command, **options):
        """What a command prints in a new sandbox."""
        with self.server.create(template=template, **options) as sandbox:
            return sandbox.commands.run(command).stdout.strip()

    def wait_until_warm(self, name, count):
        wait_for(lambda: self.rows()[name]["warm"] == count, f"{count} warm sandboxes", timeout=100)

    def restart(self, settings=None):
        self.server.stop()
        self.server.settings = self.usual_settings | (settings or {})
        self.server.start()

    def clear(self):
        for row in self.server.api.get("/v2/sandboxes").json():
            self.server.api.delete(f"/sandboxes/{row['sandboxID']}")
        for row in self.server.api.get("/snapshots").json():
            self.run("rm", row["snapshotID"])
        for row in self.server.api.get("/templates").json():
            self.run("rm", row["templateID"])


@pytest.fixture(scope="session")
def building_server(pristine_state, tmp_path_factory):
    with removing(Server(tmp_path_factory.mktemp("builds") / "state", SETTINGS, ephemeral=False)) as server:
        copy_state(pristine_state, server.state_dir)
        yield server.start()


@pytest.fixture
def builder(building_server, tmp_path):
    """Its server is shared, and is left with no template but base, and with its usual settings."""
    made = Builder(building_server, tmp_path)
    made.usual_settings = dict(building_server.settings)
    yield made
    if building_server.settings != made.usual_settings or building_server.process.poll() is not None:
        made.restart()
    made.clear()


@pytest.fixture(scope="session")
def open_registry(tmp_path_factory):
    with Registry(tmp_path_factory.mktemp("registry")) as registry:
        yield registry


@pytest.fixture(scope="session")
def busybox(open_registry, tmp_path_factory):
    """The name of an image that has no bash, no sudo and no account but root's."""
    layout = Layout(tmp_path_factory.mktemp("busybox") / "layout")
    return open_registry.push(layout.tag("busybox", layout.busybox()), "busybox:latest")


@contextlib.contextmanager
def started_build(builder, **order):
    """Gives the path of the build's status."""
    reply = builder.server.api.post("/hutch/v1/builds", json=order)
    assert reply.status_code == 202, reply.text
    yield "/templates/{templateID}/builds/{buildID}/status".format(**reply.json())
    builder.server.api.delete(f"/hutch/v1/builds/{reply.json()['buildID']}")
