import contextlib
import os

import pytest
from harness import BASE, HUTCH, state_folder
from outside.world import World
from rig.control_plane import ControlPlane
from rig.fleet import Fleet
from rig.network import forwarding, require_isolation
from travel import delete_all


def pytest_sessionstart():
    if not (HUTCH and BASE):
        pytest.exit("HUTCH_BIN or HUTCH_BASE is not set: use scripts/test", returncode=2)
    require_isolation()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        for fleet in _fleets:
            report.sections += fleet.ends_of_logs()
    return report


_fleets = []


@contextlib.contextmanager
def running_fleet(control_plane, **options):
    with Fleet(control_plane, **options) as fleet:
        _fleets.append(fleet)
        try:
            yield fleet
        finally:
            _fleets.remove(fleet)
        assert fleet.refusals() == []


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
def control_plane(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("control-plane")) as running:
        yield running


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The test hosts, for a fleet that has `world.settings`."""
    with forwarding(), World(tmp_path_factory.mktemp("world")).running() as running:
        yield running


@pytest.fixture(scope="session")
def shared_fleet(control_plane):
    with running_fleet(control_plane) as running:
        yield running


@pytest.fixture
def fleet(shared_fleet):
    """Three nodes and two gateways. After the test its faults are undone, and its sandboxes killed."""
    yield shared_fleet
    shared_fleet.heal()
    delete_all(shared_fleet.gateway)


@pytest.fixture
def new_fleet(control_plane):
    """Starts fleets for one test alone. Takes the arguments of Fleet after the control plane."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(running_fleet(control_plane, **options))


@pytest.fixture(scope="module")
def new_shared_fleet(control_plane):
    """The same for a file's own fixture."""
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(running_fleet(control_plane, **options))
