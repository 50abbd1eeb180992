"""The image that deploy/make-image makes, run as the chart says."""

import json
import os
from pathlib import Path

import pytest
from e2b import Template
from harness import state_folder, wait_for
from rig.containers import Image


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    assert os.environ.get("HUTCH_IMAGE"), "HUTCH_IMAGE is not set: use scripts/test cluster"
    folder = tmp_path_factory.mktemp("image")
    yield Image(os.environ["HUTCH_IMAGE"], folder / "root")
    state_folder("remove", folder)


@pytest.fixture(scope="module")
def contained(image, new_shared_fleet):
    settings = {"microvm.emulate": True, "pool.gvisor": 0, "pool.microvm": 0, "build.disk": "256M"}
    return new_shared_fleet(nodes=1, gateways=1, image=image, settings=settings)


def status_of(pid):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())


def test_base_is_the_one_that_it_was_made_from(contained):
    made_here = Path(state_folder("pristine")) / "templates/base.digest"
    assert (contained.nodes[0].state_dir / "templates/base.digest").read_text() == made_here.read_text()


def test_doctor_finds_no_problem(contained):
    findings = json.loads(contained.nodes[0].container.execute("hutch", "doctor", "--json"))
    assert findings and [finding for finding in findings if finding["status"] == "problem"] == []


@pytest.mark.parametrize("tier", ["container", "gvisor", "microvm"])
def test_a_sandbox_runs_and_is_forked_with_its_memory(contained, tier):
    metadata = {"hutch.isolation": tier, "hutch.memory_mb": "256", "hutch.cpus": "1"}
    with contained.gateway.create(metadata=metadata, request_timeout=200) as sandbox:
        started = sandbox.commands.run("sleep 600", background=True)
        (copy,) = sandbox.fork(request_timeout=200)
        with copy:
            assert copy.commands.run(f"cat /proc/{started.pid}/comm").stdout == "sleep\n"


def test_a_template_is_built(contained):
    Template.build(
        Template().from_template("base").run_cmd("echo built >~/mark"), "marked", **contained.gateway.options
    )
    with contained.gateway.create(template="marked") as sandbox:
        assert sandbox.files.read("mark") == "built\n"


def test_the_gateway_has_no_privileges_and_writes_nothing(contained):
    status = status_of(contained.gateway.pid)
    assert (status["Uid"].split(), int(status["CapPrm"], 16), status["NoNewPrivs"]) == (["65532"] * 4, 0, "1")
    assert os.statvfs(f"/proc/{contained.gateway.pid}/root").f_flag & os.ST_RDONLY


def test_as_the_first_process_it_leaves_no_zombies(contained):
    node = contained.nodes[0]
    for _ in range(3):
        contained.gateway.create().kill()
    wait_for(lambda: "Z" not in node.container.execute("ps", "-e", "-o", "state="), "all to be reaped")


def test_a_sandbox_outlasts_its_pod(contained):
    with contained.gateway.create() as sandbox:
        started = sandbox.commands.run("sleep 600", background=True)
        assert contained.nodes[0].stop() == 0
        contained.heal()
        assert sandbox.commands.run(f"cat /proc/{started.pid}/comm").stdout == "sleep\n"
