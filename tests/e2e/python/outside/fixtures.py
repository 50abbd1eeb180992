"""Each test file gets the world anew, so that its link and ports are gone for all other tests."""

import contextlib
import os

import pytest
from harness import TIER, Server, copy_state, state_folder

from .client import Dialer
from .world import World

# A pool reserves one sandbox's disk. A microVM of another size would have to boot.
SMALL_DISK = {} if TIER == "microvm" else {"sandbox.disk": "1G"}


def environment(**variables):
    """For a server that must learn nothing of this host's own mirrors."""
    kept = {
        name: value for name, value in os.environ.items() if not name.lower().startswith(("pip_", "npm_"))
    }
    nothing = {"PIP_CONFIG_FILE": os.devnull, "NPM_CONFIG_USERCONFIG": os.devnull}
    return kept | nothing | {name: str(value) for name, value in variables.items()}


@pytest.fixture(scope="module")
def running_world(tmp_path_factory):
    with World(tmp_path_factory.mktemp("world")).running() as world:
        yield world


@pytest.fixture
def world(running_world):
    """The test hosts, with nothing recorded yet."""
    running_world.forget()
    return running_world


@pytest.fixture(scope="session")
def state_folders(pristine_state, tmp_path_factory):
    """Two, which all servers here take turns in."""
    folders = [tmp_path_factory.mktemp("egress") / "state" for _ in range(2)]
    for folder in folders:
        copy_state(pristine_state, folder)
    yield folders
    for folder in folders:
        state_folder("remove", folder)


@contextlib.contextmanager
def starter(world, folder):
    def start(settings=None, **options):
        merged = SMALL_DISK | world.settings | (settings or {})
        made = Server(folder, {name: value for name, value in merged.items() if value is not None}, **options)
        made.log_path.unlink(missing_ok=True)
        stack.callback(made.end)
        return made.start()

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture(scope="module")
def start_shared(running_world, state_folders):
    """Starts a file's server, with the world's resolver and CA. Takes Server's arguments after the folder."""
    with starter(running_world, state_folders[0]) as start:
        yield start


@pytest.fixture
def start_other(running_world, state_folders):
    """The same for a second server, which ends with the test."""
    with starter(running_world, state_folders[1]) as start:
        yield start


@pytest.fixture
def dial(server, start_other):
    """Makes a sandbox with a Dialer in it. Takes entries for allowOut, and options for Sandbox.create."""

    def make(*entries, on=server, **options):
        if entries:
            options["network"] = {"allow_out": list(entries), **options.get("network", {})}
        return Dialer(on, stack.enter_context(on.create(**options)))

    # Asking for start_other has its server outlast these sandboxes.
    with contextlib.ExitStack() as stack:
        yield make
