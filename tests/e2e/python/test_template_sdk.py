"""E2B's template builder, as its Python SDK uses it."""

import os
import uuid

import httpx
import pytest
from e2b import (
    AsyncSandbox,
    AsyncTemplate,
    BuildException,
    SandboxException,
    Template,
    TemplateBuildStatus,
    TemplateNotFoundException,
    wait_for_file,
)
from harness import wait_for
from registry import Layout, Registry, entry, tar
from travel import accepted

from guest import output


@pytest.fixture(autouse=True)
def server(builder, monkeypatch):
    for name, value in builder.server.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(Template, "_logs_refresh_frequency", 0.02)
    return builder.server


@pytest.fixture
def create(server):
    """The builder ends these sandboxes."""
    return server.create


def on_base(context=None):
    return Template(file_context_path=context).from_base_image()


def build(template, name, **options):
    """Returns the lines of its log."""
    lines = []
    Template.build(template, name, on_build_logs=lambda entry: lines.append(entry.message), **options)
    return lines


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def failure_of(template, name):
    started = Template.build_in_background(template, name)
    return wait_for(lambda: Template.get_build_status(started).reason, "the build to fail")


def refusal(reply):
    assert reply.json()["code"] == reply.status_code
    return f"{reply.status_code} {reply.json()['message']}"


def test_copies_arrive_with_their_links_owners_and_modes(create, tmp_path):
    fill(tmp_path, dict.fromkeys(["one", "app/main.py", "app/é b.py", "app/deep/x.txt", "app/x.log"], "text"))
    fill(tmp_path, {".dockerignore": "**/*.log\n"})
    (tmp_path / "app/main.py").chmod(0o755)
    (tmp_path / "app/empty").mkdir()
    (tmp_path / "app/link").symlink_to("main.py")
    (tmp_path / "app/dangling").symlink_to("/nowhere")
    template = (
        on_base(tmp_path)
        .copy("one", "/out/renamed", user="root", mode=0o600, gzip=False)
        .copy("app", "/out/app")
        .copy(["app/*.py", "one"], "/out/some/", user="1234:5678")
        .copy("app/link", "/out/followed", resolve_symlinks=True)
        .copy("app/link", "/out/kept")
        .set_user("www-data:root")
        .copy("one", "at-home")
    )
    build(template, "copies")

    sandbox = create(template="copies")
    listing = output(sandbox, r"find /out -mindepth 1 -printf '%P: %y %u:%g %m %l\n'")
    assert sorted(map(str.strip, listing.splitlines())) == [
        "app/dangling: l user:user 777 /nowhere",
        "app/deep/x.txt: f user:user 644",
        "app/deep: d user:user 755",
        "app/empty: d user:user 755",
        "app/link: l user:user 777 main.py",
        "app/main.py: f user:user 755",
        "app/é b.py: f user:user 644",
        "app: d user:user 755",
        "followed: f user:user 755",
        "kept: l user:user 777 main.py",
        "renamed: f root:root 600",
        "some/main.py: f 1234:5678 755",
        "some/one: f 1234:5678 644",
        "some/é b.py: f 1234:5678 644",
        "some: d 1234:5678 755",
    ]
    assert output(sandbox, "cat /out/renamed /out/followed /var/www/at-home", user="root") == "text" * 3


def test_users_folders_and_variables_hold_in_steps_sandboxes_and_heirs(create):
    note = 'echo "$(whoami) $PWD $GREETING" >>/tmp/steps'
    template = (
        on_base()
        .run_cmd(f"{note} && chmod 666 /tmp/steps", user="root")
        .set_envs({"GREETING": "it's a secret", "TOOLS": "/opt:$PATH"})
        .set_user("carol")
        .set_workdir("/srv")
        .set_workdir("app")
        .run_cmd([note, "touch mine"])
    )
    assert "a secret" not in "".join(build(template, "parent", memory_mb=256, max_memory_mb=256))
    build(Template().from_template("parent").run_cmd(note), "heir")
    build(Template().from_template("parent"), "larger", memory_mb=512)
    assert Template.delete("parent")

    sandbox = create(template="heir")
    expected = "carol /srv/app it's a secret"
    sandbox.commands.run(note)
    assert sandbox.files.read("/tmp/steps").splitlines() == ["root /root ", *[expected] * 3]
    assert output(sandbox, "echo $TOOLS").startswith("/opt:/usr/local/sbin:")
    assert [each.get_info().memory_mb for each in (sandbox, create(template="larger"))] == [256, 512]


def test_a_dockerfile_is_built(create, tmp_path):
    fill(tmp_path, {"src/a.txt": "hello"})
    text = "FROM e2bdev/base\nARG WHO=world\nWORKDIR /app\nCOPY src .\nRUN echo $(whoami) $WHO >>a.txt\n"
    build(Template(file_context_path=tmp_path).from_dockerfile(text), "docker")
    assert output(create(template="docker"), "whoami; pwd; cat a.txt") == "user\n/app\nhelloroot world"


def test_a_private_image_without_bash_needs_its_password(server, create, tmp_path):
    layout = Layout(tmp_path / "layout")
    source = layout.tag("1", layout.busybox(config={"Env": ["PATH=/bin", "FROM_IMAGE=yes"]}))
    with Registry(tmp_path / "registry", login=("ann", "open sesame")) as registry:
        image = registry.push(source, "tiny:1")
        with pytest.raises(BuildException, match="the login was refused"):
            build(Template().from_image(image, "ann", "wrong"), "tiny")
        lines = build(Template().from_image(image, "ann", "open sesame").run_cmd("id -un >who"), "tiny")

    assert "sesame" not in "".join(lines) + server.log
    assert any(layout.tags["1"]["digest"] in line for line in lines)
    assert output(create(template="tiny"), "cat who; pwd; echo $FROM_IMAGE") == "user\n/home/user\nyes"


def test_only_steps_after_a_change_run_again(tmp_path):
    def ran(between=lambda template: template, **options):
        template = between(on_base(tmp_path).run_cmd("echo ran first")).copy("data", "data")
        lines = build(template.run_cmd("echo ran $(cat data)"), "cached", **options)
        return [line.split()[1] for line in lines if line.startswith("ran ")]

    fill(tmp_path, {"data": "old"})
    assert ran() == ["first", "old"]
    assert ran() == []
    fill(tmp_path, {"data": "new"})
    assert ran() == ["new"]
    assert ran(lambda template: template.skip_cache()) == ["new"]
    assert ran(skip_cache=True) == ["first", "new"]


def test_a_sandbox_begins_with_its_start_command_running(create):
    start = "echo $MARK $PWD $(whoami) >/tmp/start; touch /tmp/ready; exec sleep 4321"
    template = on_base().set_envs({"MARK": "set"}).set_workdir("/tmp")
    build(template.set_start_cmd(start, wait_for_file("/tmp/ready")), "started")
    assert output(create(template="started"), "cat start; pgrep -cf 'sleep 432[1]'") == "set /tmp user\n1"

    with pytest.raises(BuildException, match="(?s)start command.*no such luck"):
        build(on_base().set_start_cmd("echo no such luck; exit 3", "false"), "started")


def test_a_build_in_the_background_shows_its_log_and_ends_with_its_template():
    started = Template.build_in_background(on_base().run_cmd("echo so far; sleep 600"), "slow")
    wait_for(lambda: "so far" in Template.get_build_status(started).logs, "the step's output")
    status = Template.get_build_status(started)
    assert (status.status, status.build_id) == ("building", started.build_id)
    assert Template.get_build_status(started, logs_offset=len(status.logs) - 1).logs == ["so far"]
    assert Template.get_info("slow").build_status == "building"

    assert Template.delete("slow")
    with pytest.raises(BuildException, match="not found"):
        Template.get_build_status(started)


def test_a_long_log_arrives_whole_and_in_order(server):
    lines = build(on_base().run_cmd(r"seq 250; printf 'bad \377 byte'"), "talkative")
    assert [line for line in lines if line.isdigit()] == [str(number) for number in range(1, 251)]
    assert "bad \U0010feff byte" in lines

    path = f"/templates/talkative/builds/{Template.get_info('talkative').default_build.build_id}/logs"
    last = accepted(server.api.get(path, params={"direction": "backward", "limit": 1}))["logs"]
    assert [line["message"] for line in last] == ["done"]
    assert accepted(server.api.get(path, params={"level": "error"}))["logs"] == []


def test_a_failed_step_is_named_and_the_version_before_stays(create):
    good = on_base().run_cmd("echo 1 >version")
    build(good, "fragile")
    broken = good.run_cmd("echo 2 >version; printf 'out of %s\\n' cheese >&2; exit 7")
    with pytest.raises(BuildException, match=r"(?s)step 2 failed.*: .* 7\nout of cheese$"):
        build(broken, "fragile")
    assert failure_of(broken, "fragile").step == "2"
    assert output(create(template="fragile"), "cat version") == "1"
    assert [each.status for each in Template.list_builds("fragile").next_items()] == ["error"] * 2 + ["ready"]
    assert len(Template.list_builds("fragile", statuses=[TemplateBuildStatus.READY]).next_items()) == 1

    assert failure_of(Template().from_template("absent"), "never").step == "base"
    assert "'nobody2'" in failure_of(on_base().run_cmd("true", user="nobody2"), "never").message
    with pytest.raises(SandboxException, match="no build of it has succeeded"):
        create(template="never")


def test_tags_choose_among_builds(create):
    def version(name):
        return output(create(template=name), "echo $VERSION")

    first = Template.build(on_base().set_envs({"VERSION": "1"}), "app:v1", tags=["stable"])
    second = Template.build(on_base().set_envs({"VERSION": "2"}), "app")
    assert (sorted(first.tags), second.tags) == (["stable", "v1"], ["default"])
    assert [version(name) for name in ("app", "app:stable", f"app:{first.build_id}")] == ["2", "1", "1"]

    assert Template.assign_tags("app", ["stable", "v2"]).build_id == second.build_id
    assert version("app:stable") == "2"
    Template.remove_tags("app", "v2")
    tags = {tag.tag: tag.build_id for tag in Template.get_tags(first.template_id)}
    assert tags == {"v1": first.build_id, "stable": second.build_id, "default": second.build_id}
    assert [each.build_id for each in Template.list_builds("app", tags=["v1"]).next_items()] == [
        first.build_id
    ]

    assert Template.delete("app:v1")
    assert [Template.exists(name) for name in ("app", "app:stable", "app:v1")] == [True, True, False]


@pytest.mark.one_host("each node counts its own sandboxes of a template")
def test_templates_are_listed_with_their_sizes_and_deleted(create):
    small = Template.build(on_base(), "small", cpu_count=1, memory_mb=128, min_free_disk_mb=5000)
    usual = Template.build(on_base(), "usual", min_free_disk_mb=0, max_cpu_count=3, max_memory_mb=4096)
    sandbox = create(template=small.template_id)
    assert (sandbox.get_info().cpu_count, sandbox.get_info().memory_mb) == (1, 128)
    assert create(template="usual").files.write("room", "x" * 100_000)

    pages = Template.list(limit=1)
    (newer,), (older,) = pages.next_items(), pages.next_items()
    assert not pages.has_next
    assert (newer.template_id, older.template_id) == (usual.template_id, small.template_id)
    assert (older.cpu_count, older.memory_mb, older.disk_size_mb) == (1, 128, 5000)
    assert (newer.max_cpu_count, newer.max_memory_mb, older.max_cpu_count) == (3, 4096, None)
    info = Template.get_info("small")
    assert (info.build_count, info.spawn_count, info.default_build.build_id) == (1, 1, small.build_id)
    assert Template.get_info("base").is_default and not info.is_default

    assert [Template.delete("small"), Template.delete("small"), Template.exists("small")] == [
        True,
        False,
        False,
    ]
    with pytest.raises(TemplateNotFoundException):
        Template.get_info("small")
    assert output(sandbox, "echo still here") == "still here"


async def test_the_async_sdk_builds(tmp_path):
    fill(tmp_path, {"data": "awaited"})
    await AsyncTemplate.build(
        AsyncTemplate(file_context_path=tmp_path).from_base_image().copy("data", "."), "a"
    )
    async with await AsyncSandbox.create("a") as sandbox:
        assert await sandbox.files.read("data") == "awaited"


@pytest.fixture
def waiting(server):
    """The path of a build of the template t that has not been started."""
    requested = accepted(server.api.post("/v3/templates", json={"name": "t"}))
    return f"/templates/t/builds/{requested['buildID']}"


def test_a_changed_upload_url_is_refused_and_a_cut_archive_fails_its_step(server, waiting):
    name = os.urandom(8).hex()
    link = accepted(server.api.get(f"/templates/t/files/{name}"))
    url, archive = httpx.URL(link["url"]), tar([entry("a", os.urandom(5000))])
    for changed in (
        url.copy_with(path=url.path + "0"),
        url.copy_set_param("team", "other"),
        url.copy_set_param("expires", int(url.params["expires"]) + 1),
        url.copy_set_param("signature", "0" * 64),
        url.copy_remove_param("signature"),
    ):
        assert server.http.put(changed, content=archive).status_code == 401
    assert server.http.get(url).status_code == 401
    assert not link["present"] and not accepted(server.api.get(f"/templates/t/files/{name}"))["present"]
    accepted(server.http.put(url, content=archive[:2000]))

    steps = [{"type": "COPY", "args": ["a", "/a"], "filesHash": name}]
    accepted(server.api.post(f"/v2{waiting}", json={"steps": steps}))
    assert refusal(server.api.post(f"/v2{waiting}", json={})).startswith("409 ")
    reason = wait_for(lambda: accepted(server.api.get(f"{waiting}/status")).get("reason"), "the failure")
    assert reason["step"] == "1"


def test_each_route_says_what_it_refuses(server, waiting):
    start, stranger = f"POST /v2{waiting}", f"/templates/t/builds/{uuid.uuid4()}"
    for call, body, status, words in [
        ("POST /v3/templates", {}, 400, "cannot name a template"),
        ("POST /v3/templates", {"name": "a b"}, 400, "cannot name a template"),
        ("POST /v3/templates", {"name": "base"}, 403, "server's own"),
        ("POST /v3/templates", {"name": "u", "tags": ["a:b"]}, 400, "cannot be a tag"),
        ("POST /v3/templates", {"name": "u", "cpuCount": 9999}, 400, "sandbox.max_cpus"),
        ("POST /v3/templates", {"name": "u", "memoryMB": "512"}, 400, "memoryMB must be a number"),
        ("POST /v3/templates", {"name": "u", "memoryMB": 256, "maxMemoryMB": 128}, 400, "at least"),
        ("POST /v3/templates", {"name": "u", "gpu": 1}, 400, "gpu"),
        ("GET /templates/u/files/abc", None, 404, "not found"),
        ("GET /templates/t/files/a.b", None, 400, "cannot name an upload"),
        (start, {"fromImage": "a", "fromTemplate": "b"}, 400, "exclude each other"),
        (start, {"steps": [{"type": "VOLUME", "args": ["/v"]}]}, 400, "step 1: the type"),
        (start, {"steps": [{"type": "RUN", "args": [1]}]}, 400, "strings"),
        (start, {"steps": [{"type": "ENV", "args": ["A", "1", "B"]}]}, 400, "lacks an argument"),
        (start, {"steps": [{"type": "COPY", "args": ["a", "b"]}]}, 400, "filesHash"),
        (start, {"startCmd": "x" * 70_000}, 400, "64 KiB"),
        (f"POST /v2{stranger}", {}, 404, "not found"),
        (f"GET {stranger}/status", None, 404, "not found"),
        (f"GET {waiting.replace('/t/', '/base/')}/logs", None, 404, "not found"),
        (f"GET {waiting}/status?logsOffset=-1", None, 400, "logsOffset"),
        (f"GET {waiting}/logs?level=loud", None, 400, "level"),
        (f"GET {waiting}/logs?direction=up", None, 400, "direction"),
        ("GET /templates/u/builds", None, 404, "not found"),
        ("GET /v2/templates?limit=0", None, 400, "limit"),
        ("GET /v2/templates?nextToken=x", None, 400, "nextToken"),
        ("GET /templates/t:v1", None, 400, "has a tag"),
        ("GET /templates/aliases/u", None, 404, "not found"),
        ("GET /templates/u/tags", None, 404, "not found"),
        ("POST /templates/tags", {"target": "t", "tags": []}, 400, "at least one tag"),
        ("POST /templates/tags", {"target": "t", "tags": ["a"]}, 404, "no build of it has succeeded"),
        ("DELETE /templates/tags", {"name": "t", "tags": ["default"]}, 400, "cannot be removed"),
        ("PATCH /v2/templates/t", {"public": "yes"}, 400, "public"),
        ("PATCH /templates/u", {"public": True}, 404, "not found"),
        ("DELETE /templates/base", None, 403, "server's own"),
        ("DELETE /templates/t:v1", None, 404, "not found"),
    ]:
        answer = refusal(server.api.request(*call.split(), json=body))
        assert answer.startswith(f"{status} ") and words in answer, call
        assert server.http.request(*call.split(), json=body).status_code == 401, call
    assert accepted(server.api.get(f"{waiting}/status"))["status"] == "waiting"
    assert not Template.exists("u")
