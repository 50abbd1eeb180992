import contextlib
import itertools
import os
from pathlib import Path

import pytest
from harness import BASE, HUTCH, TIER, Server, add_tiers, copy_state, removing, running_copy, state_folder
from tiers import EVERY_TEST, runs_in
from travel import clear, delete_all

from wire import Envd

pytest_plugins = ["builds", "outside.fixtures", "oversight", "tree_programs", "workspaces"]


def pytest_sessionstart():
    if not (HUTCH and BASE):
        pytest.exit("HUTCH_BIN or HUTCH_BASE is not set: use scripts/test", returncode=2)
    if len(Path("/proc/net/route").read_text().splitlines()) > 1:
        pytest.exit("these tests need a network namespace with no way out: use scripts/test", returncode=2)


def belongs_in_this_run(item):
    if only := item.get_closest_marker("only"):
        return TIER in only.args
    return TIER == "container" or EVERY_TEST or runs_in(TIER, item.nodeid)


def pytest_collection_modifyitems(config, items):
    # The recipes are being built while the other tests run.
    waiting = {item.path for item in items if "recipe_server" in item.fixturenames}

    def portion_of(item):
        return "recipes" if item.path in waiting else "early" if item.path.name < "test_m" else "late"

    def runs(item):
        return belongs_in_this_run(item) and os.environ.get("HUTCH_PORTION", "") in ("", portion_of(item))

    config.hook.pytest_deselected(items=[item for item in items if not runs(item)])
    items[:] = sorted(filter(runs, items), key=lambda item: item.path in waiting)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        for value in getattr(item, "funcargs", {}).values():
            if isinstance(value, Server) and value.log_path.exists():
                report.sections.append(("end of the server's log", value.log[-2000:]))
    return report


@pytest.fixture(scope="session", autouse=True)
def shared_folder(tmp_path_factory):
    """scripts/test gives all its lanes one. A pytest that was started by hand makes its own."""
    if "HUTCH_SHARED" in os.environ:
        yield
        return
    os.environ["HUTCH_SHARED"] = str(tmp_path_factory.mktemp("run"))
    yield
    state_folder("end-run")


@pytest.fixture(scope="session")
def pristine_state(tmp_path_factory):
    """A state folder that has had its first start. Copying it is quicker than making another."""
    pristine = Path(state_folder("pristine"))
    if TIER == "container":
        yield pristine
        return
    with removing(Server(tmp_path_factory.mktemp("pristine") / "state")) as first:
        copy_state(pristine, first.state_dir)
        add_tiers(first.state_dir)
        first.start()
        if TIER == "microvm":
            first.create().kill()  # It boots here, once for all.
        first.end()
        state_folder("thin", first.state_dir)
        yield first.state_dir


@pytest.fixture(scope="session")
def server(pristine_state, tmp_path_factory):
    """The server that most tests share. The SDK finds it through the environment."""
    folder = tmp_path_factory.mktemp("shared")
    with running_copy(pristine_state, folder) as shared, pytest.MonkeyPatch.context() as patch:
        for name, value in shared.env.items():
            patch.setenv(name, value)
        yield shared


@pytest.fixture(scope="session")
def recipe_server(pristine_state, tmp_path_factory):
    """It has code-interpreter-v1 and desktop. The environment does not name it: pass its options."""
    with removing(
        Server(tmp_path_factory.mktemp("recipes") / "state", {"sandbox.hibernate_after": "0s"})
    ) as made:
        state_folder("copy-recipes", made.state_dir)
        add_tiers(made.state_dir)
        if TIER == "microvm":
            os.link(pristine_state / "templates/base.img", made.state_dir / "templates/base.img")
        yield made.start()


@pytest.fixture
def new_server(pristine_state, tmp_path):
    """Makes servers for one test alone, not yet started. Takes the arguments of Server after the folder."""
    numbers = itertools.count()

    def make(*arguments, **options):
        made = stack.enter_context(
            removing(Server(tmp_path / f"state{next(numbers)}", *arguments, **options))
        )
        copy_state(pristine_state, made.state_dir)
        return made

    with contextlib.ExitStack() as stack:
        yield make


@pytest.fixture
def start_server(state_folders):
    """Quicker than new_server, for one server at a time. Checks in the end that it leaves nothing behind."""

    def start(settings=None, **options):
        made = Server(state_folders[1], settings, ephemeral=False, **options)
        made.log_path.unlink(missing_ok=True)
        stack.callback(made.end)
        stack.callback(clear, made.start())
        return made

    with contextlib.ExitStack() as stack:
        yield start


@pytest.fixture
def tidy(server):
    """For tests that make copies, snapshots or volumes on a shared server."""
    delete_all(server)
    yield
    delete_all(server)


@pytest.fixture
def create(server):
    """Sandbox.create on the shared server, with a kill at the end of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(server.create(**options))


@pytest.fixture
def sandbox(create):
    return create()


@pytest.fixture
def envd(server, sandbox):
    return Envd(server, sandbox)


@pytest.fixture
def label():
    """Metadata that tells one test's sandboxes from all others."""
    return {"test": os.urandom(8).hex()}
