"""A pytest plugin that runs tests/e2e/python through a gateway in front of three nodes.

    pytest --noconftest -p conftest -p rig.suite tests/e2e/python

The fleet stands in for each server that tests share. No test is named here. One is left out if
  - it needs no shared server, so that it would never meet the gateway;
  - it is marked one_host, which says what it needs that only a single server has;
  - it starts a server of its own, or one that differs by more than settings; or
  - it asks for the server's host: its folder, processes, log or cgroups.
The last two show only as a test runs. What has failed by then counts.
"""

import collections
import contextlib
import inspect
import os
from pathlib import Path

import host
import pytest
from _pytest.runner import runtestprotocol
from builds import Builder
from harness import Server, state_folder, wait_for
from outside.link import OWN
from travel import delete_all, sandbox_ids

from .control_plane import ControlPlane
from .fleet import Fleet
from .members import children_of
from .network import forwarding

OWN_SERVER, HOST = "starts a server of its own", "looks at the server's host"
ONE_HOST = "is marked one_host"
SETTINGS = {"sandbox.disk": None, "build.disk": "4G", "storage.headroom": "2G"}
CLIENTS_SIDE = {"url", "port", "env", "options", "http", "api", "create"}
HOSTS_SIDE = {*dir(Server), *vars(Server("state"))} - CLIENTS_SIDE

left_out = collections.Counter()


def leave_out(reason):
    def stand_in(*_, **__):
        pytest.skip(reason)

    return stand_in


class Front:
    """As much of harness.Server as a client on another machine has."""

    host = "127.0.0.1"

    def __init__(self, fleet):
        self._gateway, self.members = fleet.gateway, fleet.nodes + fleet.gateways

    def __getattr__(self, name):
        if name in CLIENTS_SIDE:
            return getattr(self._gateway, name)
        if name in HOSTS_SIDE:
            pytest.skip(HOST)
        raise AttributeError(name)


class Stage:
    """One fleet serves all files in turn, since three nodes reserve much of the disk."""

    def __init__(self, fleet):
        self.fleet, self.front, self._settings = fleet, Front(fleet), {}
        self._usual = {node: dict(node.settings) for node in fleet.nodes}

    def clear(self):
        """What the end of a single server would take along."""
        for sandbox_id in sandbox_ids(self.front):
            self.front.api.post(f"/hutch/v1/sandboxes/{sandbox_id}/release")
        delete_all(self.front)

    def set_to(self, settings):
        if settings != self._settings:
            self.clear()
            for node in self.fleet.nodes:
                node.stop()
                node.settings = self._usual[node] | settings
            self._settings = settings
        self.fleet.heal()
        return self.front


# --- The rule


def processes_of(front):
    """Fixtures compare these before and after a test, since a restart would hide a crash."""
    return {member.name: [member.pid, *children_of(member.pid)] for member in front.members}


def agent_pid(sandbox_id):
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            is_first = host.parse_status((folder / "status").read_text())["NSpid"].endswith("\t1")
            if is_first and f"/{sandbox_id}" in (folder / "cgroup").read_text():
                return int(folder.name)
    raise AssertionError(f"sandbox {sandbox_id} has no agent")


def around_tests(function):
    """Fixtures may call it, but a test itself may not."""

    def guarded(*arguments):
        if os.environ["PYTEST_CURRENT_TEST"].endswith("(call)"):
            pytest.skip(HOST)
        return function(*arguments)

    return guarded


def pytest_configure():
    Server.launch = leave_out(OWN_SERVER)
    for name, function in inspect.getmembers(host, inspect.isfunction):
        if function.__module__ == "host" and name != "parse_status":
            setattr(host, name, leave_out(HOST))
    host.children, host.agent_pid = around_tests(processes_of), around_tests(agent_pid)


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    def obstacle(item):
        if {"new_server", "start_server"} & set(item.fixturenames):
            return OWN_SERVER
        if item.get_closest_marker("one_host"):
            return ONE_HOST
        return None if "stage" in item.fixturenames else "needs no shared server"

    left_out.update(filter(None, map(obstacle, items)))
    config.hook.pytest_deselected(items=list(filter(obstacle, items)))
    items[:] = [item for item in items if not obstacle(item)]


def reason_in(report):
    reason = report.skipped and report.longrepr[2].removeprefix("Skipped: ")
    return reason if reason in (OWN_SERVER, HOST) else None


def pytest_runtest_protocol(item, nextitem):
    *reports, teardown = runtestprotocol(item, log=False, nextitem=nextitem)
    if reason_in(teardown):
        teardown.outcome, teardown.longrepr = "passed", None
    if (reason := reason_in(reports[-1])) and teardown.passed:
        left_out[reason] += 1
        item.config.hook.pytest_deselected(items=[item])
        return True
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    for report in [*reports, teardown]:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and (stage := getattr(item, "funcargs", {}).get("stage")):
        report.sections += stage.fleet.ends_of_logs()
    return report


def pytest_terminal_summary(terminalreporter):
    for reason, count in left_out.items():
        terminalreporter.line(f"left out: {count} times a test {reason}")


# --- The fixtures that it replaces


@pytest.fixture(scope="session")
def stage(tmp_path_factory):
    with (
        forwarding(),
        ControlPlane(tmp_path_factory.mktemp("control-plane")) as control_plane,
        Fleet(control_plane, gateways=1, settings=SETTINGS, shares_loopback=True) as fleet,
    ):
        for node in fleet.nodes:
            node.machine.add_own_address(OWN)
        yield Stage(fleet)
        assert fleet.refusals() == []


@pytest.fixture(scope="module")
def server(stage):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in stage.front.env.items():
            patch.setenv(name, value)
        yield stage.set_to({})


@pytest.fixture(scope="session")
def recipe_server(stage):
    """A fleet of its own with one node, which brings the recipes along. Each further one would pull them."""
    settings = SETTINGS | {"sandbox.hibernate_after": "0s"}
    with Fleet(stage.fleet.control_plane, nodes=0, gateways=1, settings=settings) as fleet:
        node = fleet.add_node()
        state_folder("remove", node.state_dir)
        state_folder("copy-recipes", node.state_dir)
        fleet.heal()

        def are_shared():
            names = ("code-interpreter-v1", "desktop")
            return all(fleet.gateway.api.get(f"/templates/aliases/{name}").is_success for name in names)

        wait_for(are_shared, "the recipes to reach the registry", timeout=600)
        yield Front(fleet)


@pytest.fixture(scope="module")
def start_shared(stage, running_world):
    def start(settings=None, **options):
        if options:
            pytest.skip(OWN_SERVER)
        return stage.set_to(running_world.settings | (settings or {}))

    yield start
    stage.clear()


@pytest.fixture
def start_other():
    return leave_out(OWN_SERVER)


@pytest.fixture(scope="module")
def building_server(stage):
    return stage.set_to({})


@pytest.fixture
def builder(building_server, tmp_path):
    made = Builder(building_server, tmp_path)
    yield made
    made.clear()
