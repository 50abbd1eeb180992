"""A template's start command, its warm image and its pool."""

import host
import pytest
from e2b import wait_for_port, wait_for_process, wait_for_url
from harness import wait_for
from travel import accepted, post, snapshot

from guest import output

# Each run serves a number of its own, and only after a while.
SERVE = "head -c 8 /dev/urandom | od -An -tx8 >/dev/shm/run; sleep 0.2; exec httpd -f -p 8000 -h /dev/shm"
ASK = "wget -qO- 127.0.0.1:8000/run"


@pytest.fixture
def build(builder, busybox):
    return lambda *options: builder.run(
        "build", "app", "--image", busybox, "--start", SERVE, "--ready", ASK, *options
    )


def test_sandboxes_begin_with_it_running_and_it_runs_only_once(builder, build):
    build()
    first = builder.look("app", ASK)
    builder.restart()
    assert builder.look("app", ASK) == first
    assert (
        builder.look("app", "echo $A $E2B_TEMPLATE_ID", envs={"A": "b"})
        == f"b {builder.rows()['app']['templateID']}"
    )
    build()
    assert builder.look("app", ASK) != first


def test_it_runs_anew_where_the_image_does_not_fit(builder, build):
    build()
    runs = [builder.look("app", ASK), builder.look("app", ASK, metadata={"hutch.memory_mb": "64"})]
    with builder.server.create(template="app") as sandbox:
        runs.append(builder.look(snapshot(builder.server, sandbox, memory=False), ASK))
        sandbox.pause(keep_memory=False)
        accepted(post(builder.server, sandbox, "connect", timeout=60))
        runs.append(output(sandbox, ASK))
    assert len(set(runs)) == 4


def test_a_pool_holds_started_sandboxes_and_follows_the_tag(builder, build):
    server = builder.server
    build("--pool", 2)
    builder.wait_until_warm("app", 2)
    waiting = set(host.layers(server))
    with server.create(template="app", network={"allow_out": ["example.test"]}) as sandbox:
        first = output(sandbox, f"{ASK}; touch /used")
        assert sandbox.sandbox_id not in host.layers(server) and waiting <= set(host.layers(server))
        assert [row["sandboxID"] for row in server.api.get("/v2/sandboxes").json()] == [sandbox.sandbox_id]
        output(sandbox, "nslookup other.test; true")
        decisions = server.api.get(f"/hutch/v1/sandboxes/{sandbox.sandbox_id}/network").text
        assert f"hutch allow {sandbox.sandbox_id} other.test" in decisions
    assert builder.look("app", "ls /used 2>/dev/null; true") == ""
    build()
    assert builder.look("app", ASK) != first
    builder.wait_until_warm("app", 2)
    wait_for(lambda: not waiting & set(host.layers(server)), "the old version's pool to go")
    assert "pool.max_per_template" in builder.fail("pool", "app", 17)
    builder.run("pool", "app", 0)
    wait_for(lambda: not host.layers(server), "the pool to empty")


@pytest.mark.only("container")
def test_a_pool_works_where_memory_cannot_be_saved(builder, build):
    builder.restart({"snapshot.criu": "off"})
    assert "anew" in build("--pool", 1).stderr
    builder.wait_until_warm("app", 1)
    assert len({builder.look("app", ASK) for _ in range(3)}) == 3


def test_a_start_that_fails_or_never_gets_ready_fails_the_build(builder, build, busybox):
    build()
    said = builder.fail(
        "build", "app", "--image", busybox, "--start", "echo no port; exit 3", "--ready", "false"
    )
    assert "start command exited with code 3" in said and "no port" in said
    builder.restart({"template.ready_timeout": "3s"})
    said = builder.fail(
        "build", "app", "--image", busybox, "--start", "sleep 600", "--ready", "echo not yet; false"
    )
    assert "template.ready_timeout" in said and "not yet" in said
    assert builder.look("app", ASK)


def test_the_sdks_ready_commands_need_no_ss_or_pgrep_and_name_what_else_is_missing(builder, busybox):
    """On base, since busybox's shell finds pgrep without a file."""
    folder = builder.context(f"""
        FROM base
        COPY --from={busybox} /bin/busybox /bin/httpd
        RUN rm /usr/bin/ss /usr/bin/pgrep /usr/bin/curl
    """)
    start = "sleep 0.3; echo late; exec httpd -f -p 8000"
    for ready in wait_for_port(8000).get_cmd(), "ss -tuln | grep :8000", wait_for_process("httpd").get_cmd():
        assert "\nlate\n" in builder.run("build", "app", folder, "--start", start, "--ready", ready).stderr
    for ready in "curl localhost:8000", wait_for_url("http://localhost:8000").get_cmd():
        said = builder.fail("build", "app", folder, "--start", start, "--ready", ready)
        assert "the template lacks" in said and "curl: " in said


def test_it_is_inherited_and_can_be_taken_away(builder, build):
    build()
    builder.build("child", "FROM app\nENV A=b\n")
    assert builder.look("child", ASK)
    builder.build("child", "FROM app\nENV A=b\n", {}, "--start", "")
    assert builder.look("child", f"{ASK} || echo none") == "none"
