"""Templates from Dockerfiles, and the life of a build."""

import signal
import subprocess

import host
import pytest
from builds import started_build
from harness import HUTCH, wait_for
from registry import compress, entry, tar

STAMP = "head -c 8 /dev/urandom | od -An -tx8"


def status_of(builder, path):
    return builder.server.api.get(path).json()


def wait_for_line(builder, path, line):
    wait_for(lambda: line in status_of(builder, path)["logs"], line)


def test_each_instruction_does_what_it_does_under_docker(builder, busybox):
    dockerfile = f"""
        ARG IMAGE={busybox}
        FROM $IMAGE AS maker
        ARG WORD=default
        RUN mkdir /out && echo $WORD >/out/word && chown 3:4 /out/word && ln /out/word /out/twin
        FROM maker AS unneeded
        RUN false
        FROM $IMAGE
        ENV GREETING="two words" PATH=/app/bin:$PATH
        WORKDIR /app
        COPY --from=maker /out/ made/
        COPY --chown=5:6 --chmod=640 *.txt ./
        COPY src bin
        ADD pack.tar.gz unpacked
        RUN rm /bin/vi && rm -r /home && mkdir /home && touch /home/new && chmod +x bin/tool
        RUN <<END
#!/bin/awk -f
BEGIN {{ print "script" >"/app/awk" }}
END
        COPY <<END note
$GREETING
END
        USER 9:10
        RUN ["sh", "-c", "id -u >/tmp/ran-as"]
    """
    files = {
        "a.txt": "a",
        "secret.txt": "s",
        ".dockerignore": "secret*\n",
        "src/tool": "#!/bin/sh\necho tool\n",
        "pack.tar.gz": compress(tar([entry("deep/file", "packed\n")]), "gzip"),
    }
    builder.build("all", dockerfile, files, "--build-arg", "WORD=given")
    seen = builder.look(
        "all",
        "pwd; ls . /home; tool; cat made/word note awk unpacked/deep/file /tmp/ran-as; echo [$WORD];"
        "stat -c '%u:%g %a %h' a.txt made/word; ls /bin/vi 2>/dev/null; id -g",
    )
    assert " ".join(seen.split()) == (
        "/app .: a.txt awk bin made note unpacked /home: new tool given two words script packed 9 []"
        " 5:6 640 1 3:4 644 2 10"
    )


def test_on_base_steps_run_as_root_and_sandboxes_as_user(builder):
    builder.build("mine", "FROM e2bdev/base\nRUN id -un >/built-as && rm /usr/bin/git\n")
    assert builder.look("mine", "cat /built-as; id -un; sudo id -un; command -v git; pwd").split() == [
        "root",
        "user",
        "root",
        "/home/user",
    ]


def test_only_what_changed_runs_again(builder, busybox):
    dockerfile = f"FROM {busybox}\nRUN {STAMP} >/first\nCOPY used /\nRUN {STAMP} >/second\n"

    def stamps(files, *options, text=dockerfile):
        builder.build("app", text, files, *options)
        return builder.look("app", "cat /first /second").split()

    first, second = stamps({"used": "1", "other": "1"})
    trees = builder.trees()
    assert stamps({"used": "1", "other": "2"}) == [first, second]
    as_saved = "\ufeff" + dockerfile.replace("RUN ", "run \\\n  # why\n").replace("\n", "\r\n")
    assert stamps({"used": "1"}, text=as_saved) == [first, second]
    builder.restart()
    assert stamps({"used": "1"}) == [first, second]
    assert builder.trees() == trees
    kept, renewed = stamps({"used": "2"})
    assert kept == first and renewed != second
    forced = stamps({"used": "2"}, "--no-cache")
    assert forced[0] != first
    assert stamps({"used": "1"}) not in ([first, second], forced)


def test_a_failed_step_is_named_and_the_old_version_stays(builder, busybox):
    builder.build("app", f"FROM {busybox}\nRUN echo 1 >/version\n")
    broken = builder.context(
        f"FROM {busybox}\n\nRUN echo 2 >/version\nRUN seq 5000; printf 'wh\\033y' >&2; exit 7\n"
    )
    said = builder.fail("build", "app", broken)
    assert "step 3 failed (line 4: RUN seq" in said and "code 7" in said and "\x1b" not in said
    (build, _) = builder.server.api.get("/templates/app").json()["builds"]
    reason = status_of(builder, f"/templates/app/builds/{build['buildID']}/status")["reason"]
    assert reason["step"] == "3" and reason["message"].endswith("5000\nwh\x1by")
    assert builder.look("app", "cat /version") == "1"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("VOLUME /data", ["line 2", "VOLUME"]),
        ("COPY missing /", ["line 2", "missing"]),
        ("COPY --chown=nobody-here Dockerfile /", ["line 2", "nobody-here"]),
        ("USER ghost\nRUN true", ["line 3", "ghost"]),
    ],
)
def test_what_cannot_be_built_is_refused_with_its_line(builder, busybox, line, words):
    said = builder.fail("build", "app", builder.context(f"FROM {busybox}\n{line}\n"))
    assert all(word in said for word in words), said


def test_a_working_folder_that_a_step_removes_is_made_again(builder, busybox):
    steps = "WORKDIR /tmp/build\nRUN rm -r /tmp/*\nRUN pwd >/seen && rm -r /tmp/*\n"
    builder.build("app", f"FROM {busybox}\n{steps}")
    assert builder.look("app", "cat /seen; pwd").split() == ["/tmp/build", "/tmp/build"]


def test_templates_can_be_built_on_one_another_without_end(builder, busybox):
    builder.run("build", "level0", "--image", busybox)
    for level in range(1, 8):
        builder.build(
            f"level{level}", f"FROM level{level - 1}\nRUN touch /tmp/{level}; rm -f /tmp/{level - 2}\n"
        )
        builder.run("rm", f"level{level - 1}")
    builder.run("prune")
    assert builder.look("level7", "ls /tmp").split() == ["6", "7"]


def test_scratch_and_copies_from_an_image(builder, busybox):
    builder.build("bare", f"FROM scratch\nCOPY --from={busybox} /bin/busybox /bin/sh\n")
    assert builder.look("bare", "echo /bin/*") == "/bin/sh"


def test_no_process_of_a_step_lives_on_and_no_client_sees_it(builder, busybox):
    steps = (
        f"FROM {busybox}\nRUN sleep 600 & {STAMP}\nRUN ps | grep -c 'sleep 60[0]'; echo waiting; sleep 601\n"
    )
    with started_build(builder, name="app", dockerfile=steps) as path:
        wait_for_line(builder, path, "waiting")
        assert status_of(builder, path)["logs"][-2] == "0"
        assert (
            builder.server.api.get("/v2/sandboxes").json()
            == builder.server.api.get("/snapshots").json()
            == []
        )
    assert "cancelled" in status_of(builder, path)["reason"]["message"]
    wait_for(lambda: not host.layers(builder.server), "the step's sandbox to go")


def test_ctrl_c_cancels_the_build(builder, busybox):
    command = [
        HUTCH,
        "template",
        "build",
        "app",
        builder.context(f"FROM {busybox}\nRUN echo began; sleep 602\n"),
    ]
    with subprocess.Popen(command, env=builder.server.env, stderr=subprocess.PIPE, text=True) as client:
        assert "began\n" in client.stderr
        client.send_signal(signal.SIGINT)
        assert client.wait(30) == 128 + signal.SIGINT
    assert builder.server.api.get("/templates/app").json()["buildStatus"] == "error"


def test_a_crash_fails_the_build_and_leaves_nothing(builder, busybox):
    with started_build(
        builder, name="app", dockerfile=f"FROM {busybox}\nRUN echo began; sleep 603\n"
    ) as path:
        wait_for_line(builder, path, "began")
        builder.server.stop(signal.SIGKILL)
        builder.server.start()
        status = status_of(builder, path)
        assert (
            status["status"] == "error"
            and "stopped" in status["reason"]["message"]
            and "began" in status["logs"]
        )
        wait_for(lambda: not host.layers(builder.server), "the step's sandbox to go")


def test_builds_are_bounded_in_number_time_and_disk(builder, busybox):
    builder.restart({"build.max_parallel": 1, "build.disk": "32M"})
    with started_build(
        builder, name="slow", dockerfile=f"FROM {busybox}\nRUN echo began; sleep 604\n"
    ) as slow:
        wait_for_line(builder, slow, "began")
        with started_build(builder, name="next", image=busybox) as queued:
            wait_for(lambda: status_of(builder, queued)["logs"], "the next build to queue")
            assert status_of(builder, queued)["status"] == "waiting"
            builder.run("rm", "slow")
            wait_for(lambda: status_of(builder, queued)["status"] == "ready", "the next build")
    hog = builder.context(f"FROM {busybox}\nRUN head -c 64000000 /dev/urandom >/big\n")
    assert "build.disk" in builder.fail("build", "hog", hog)
    builder.restart({"build.timeout": "1s"})
    assert "build.timeout" in builder.fail(
        "build", "slow", builder.context(f"FROM {busybox}\nRUN sleep 605\n")
    )


def test_a_flood_of_output_is_cut_and_its_end_is_kept(builder, busybox):
    with started_build(builder, name="loud", dockerfile=f"FROM {busybox}\nRUN seq 2000000; exit 1\n") as path:
        reason = wait_for(lambda: status_of(builder, path).get("reason"), "the build's end")
        assert reason["message"].endswith("\n2000000")
        last = builder.server.api.get(path.replace("status", "logs?direction=backward&limit=2")).json()[
            "logs"
        ]
        assert "left out" in last[1]["message"]


def test_base_can_only_be_renewed_and_a_failure_leaves_it(builder, busybox):
    assert "own template" in builder.fail("build", "base", "--image", busybox)
    assert "own template" in builder.fail("rm", "base")
    assert "recipes" in builder.fail("build", "unheard-of")
    builder.restart({"build.egress": "deny"})
    assert "build.egress" in builder.fail("build", "base")
    assert builder.look("base", "id -un") == "user"


@pytest.mark.one_host("each node runs a start command once")
def test_a_template_is_built_and_run_in_any_tier(builder, busybox):
    """Short, since the other tiers run it too."""
    dockerfile = f"""
        FROM {busybox} AS maker
        RUN mkdir /out && echo made >/out/word && ln /out/word /out/twin && rm /bin/vi
        FROM maker
        COPY --from=maker --chown=3:4 /out /srv
        CMD {STAMP} >/srv/run; exec httpd -f -p 8000 -h /srv
        LABEL dev.hutch.ready="wget -qO- 127.0.0.1:8000/run"
    """
    builder.build("app", dockerfile, {}, "--pool", 1)
    builder.wait_until_warm("app", 1)
    look = "wget -qO- 127.0.0.1:8000/run; cat /srv/word; stat -c %u:%h /*/word; ls /bin/vi 2>&-; true"
    pooled, restored = (builder.look("app", look, metadata=size) for size in ({}, {"hutch.pids": "100"}))
    assert pooled == restored and pooled.endswith("made\n0:2\n3:2")
    in_container = builder.look("app", look, metadata={"hutch.isolation": "container"})
    assert in_container.endswith("made\n0:2\n3:2")


def test_a_snapshot_can_become_a_template(builder):
    sandbox = builder.server.create(envs={"A": "b"})
    sandbox.files.write("note", "kept")
    builder.build("app", f"FROM {sandbox.create_snapshot().snapshot_id}\n")
    assert builder.look("app", "echo $A $(cat note)") == "b kept"


def test_removing_a_tag_spares_the_build_of_another(builder, busybox):
    builder.run("build", "app:old", "--image", busybox)
    with started_build(
        builder, name="app:new", dockerfile=f"FROM {busybox}\nRUN echo began; sleep 606\n"
    ) as path:
        wait_for_line(builder, path, "began")
        builder.run("rm", "app:old")
        assert status_of(builder, path)["status"] == "building"
