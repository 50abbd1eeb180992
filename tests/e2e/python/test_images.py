"""Templates from images: registries, archives, and what becomes of them."""

import base64
import json
import os
import sqlite3
import tarfile
from concurrent.futures import ThreadPoolExecutor

import pytest
from e2b import PtySize
from harness import Server, removing, wait_for
from registry import (
    Front,
    Layout,
    Registry,
    TokenFront,
    entry,
    folder,
    hard_link,
    skopeo_copy,
    symlink,
)
from travel import fork, post, snapshot
from trees import describe_tree, umoci_unpack

from guest import output


@pytest.fixture
def layout(tmp_path):
    return Layout(tmp_path / "layout")


@pytest.fixture
def push(layout, open_registry, request):
    """Pushes busybox with further layers, and gives the image's name. No two tests' images share a tree."""

    def push_image(*layers, config=None, tag="latest"):
        own = [entry("own", os.urandom(8).hex())]
        source = layout.tag(tag, layout.busybox(*layers, own, config=config))
        return open_registry.push(source, f"{request.node.originalname.replace('_', '-')}:{tag}")

    return push_image


def through(front, image):
    return front.host + image[image.index("/") :]


TRICKY = [
    [
        folder("data", uid=5, gid=6, mode=0o2750),
        entry("data/gone", "x"),
        entry("data/old", "old"),
        folder("opaque"),
        entry("opaque/hidden", "x"),
        entry("bin/tool", "t", mode=0o4755, pax_headers={"SCHILY.xattr.user.note": "kept"}),
    ],
    [
        entry("data/.wh.gone"),
        entry("data/new", "new", uid=1234, gid=1234),
        hard_link("data/old", "data/new", uid=1234, gid=1234),
        entry("opaque/.wh..wh..opq"),
        entry("opaque/shown", "y"),
        symlink("outside", "/etc/hostname"),
    ],
]


def test_the_tree_is_umocis_and_the_digest_is_recorded(builder, layout, push, tmp_path):
    image, before = push(*TRICKY), builder.trees()
    builder.run("build", "tricky", "--image", image)
    (tree,) = builder.trees() - before
    assert describe_tree(tree) == describe_tree(umoci_unpack(layout.path, "latest", tmp_path / "bundle"))
    row = builder.rows()["tricky"]
    assert (row["image"], row["digest"]) == (image, layout.tags["latest"]["digest"])
    seen = builder.look("tricky", "ls /data /opaque; stat -c '%u %g %a' /data /data/old /bin/tool")
    assert seen.split() == "/data: new old /opaque: shown 5 6 2750 1234 1234 644 0 0 4755".split()


def test_an_image_without_bash_or_a_user_works(builder, busybox):
    builder.run("build", "tiny", "--image", busybox)
    with builder.server.create(template="tiny") as sandbox:
        assert output(sandbox, "echo $(id -u) $HOME $PATH $(hostname)") == "0 /root /bin sandbox"
        assert sandbox.files.write("note", "kept").path == "/root/note"
        terminal = sandbox.pty.create(PtySize(rows=24, cols=80))
        sandbox.pty.send_stdin(terminal.pid, b"exit 0\n")
        assert terminal.wait().exit_code == 0
        (copy,) = fork(builder.server, sandbox)
        assert output(copy, "cat note") == "kept"
        changes = builder.server.api.get(f"/hutch/v1/sandboxes/{copy.sandbox_id}/diff").json()["changes"]
        assert "/root/note" in [change["path"] for change in changes]
        assert sandbox.get_info().name == "tiny"


def test_the_images_settings_hold_at_run_time(builder, push):
    profile = [
        entry("etc/profile", "PATH=/bin\nfor s in /etc/profile.d/*.sh; do . $s; done\n"),
        folder("etc/profile.d"),
    ]
    config = {
        "Env": ["PATH=/opt/bin:/bin", "A=image", "B=image", "C=image"],
        "User": "1500:1600",
        "WorkingDir": "/not/yet",
    }
    builder.run("build", "set", "--image", push(profile, config=config))
    with builder.server.create(template="set", envs={"B": "create", "C": "create"}) as sandbox:
        seen = output(sandbox, "echo $(id -u) $(id -g) $PWD $PATH $A $B $C", envs={"C": "command"})
        assert seen == "1500 1600 /not/yet /opt/bin:/bin image create command"
        assert output(sandbox, "id -u", user="root") == "0"


def test_logins_come_from_dockers_settings(builder, layout, open_registry, push):
    image = push()
    with (
        Registry(open_registry.folder, login=("ann", "s3cret:pw")) as basic,
        TokenFront(open_registry, login=("ann", "s3cret:pw")) as token,
    ):
        for registry in (basic, token):
            assert "login" in builder.fail("build", "private", "--image", through(registry, image))
        login = {"auth": base64.b64encode(b"ann:s3cret:pw").decode()}
        (builder.folder / "config.json").write_text(
            json.dumps({"auths": {basic.host: login, token.host: login}})
        )
        for registry in (basic, token):
            builder.run("build", "private", "--image", through(registry, image))
    assert builder.look("private", "echo in") == "in"
    for stored in (builder.server.log_path, *(builder.server.state_dir / "api").iterdir()):
        assert b"s3cret" not in stored.read_bytes()


def test_layers_are_fetched_once_and_trees_are_shared(builder, layout, open_registry, push):
    first, second = push(tag="a"), push(tag="b")
    common = layout.read(layout.tags["a"])["layers"][0]["digest"]
    builder.run("prune")
    with Front(open_registry) as front:
        builder.run("build", "one", "--image", through(front, first))
        trees = builder.trees()
        builder.run("build", "twin", "--image", through(front, first))
        assert builder.trees() == trees
        builder.run("build", "two", "--image", through(front, second))
        assert len(front.seen(common)) == 1


def test_builds_of_one_image_at_once_share_its_tree(builder, push):
    image = push()
    builder.run("prune")
    before = builder.trees()
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: builder.run("build", name, "--image", image), "abc"))
    builder.run("prune")
    assert len(builder.trees() - before) == 1


@pytest.mark.parametrize(("mischief", "cause"), [("corrupt", "digest"), ("cut_off", "cut")])
def test_a_bad_download_fails_the_build_and_the_old_version_stays(
    builder, layout, open_registry, push, mischief, cause
):
    builder.run("build", "app", "--image", push([entry("version", "1")], tag="1"))
    newer, trees = push([entry("version", os.urandom(100_000))], tag="2"), builder.trees()
    with Front(open_registry) as front:
        getattr(front, mischief)(layout.read(layout.tags["2"])["layers"][1]["digest"])
        assert cause in builder.fail("build", "app", "--image", through(front, newer))
    assert builder.look("app", "cat /version") == "1"
    assert builder.trees() <= trees


def test_a_layer_past_a_limit_fails_the_build(builder, push):
    builder.restart({"template.max_size": "8M", "template.max_files": 1000})
    trees = builder.trees()
    assert "template.max_size" in builder.fail(
        "build", "a", "--image", push([entry("zeros", bytes(9 << 20))])
    )
    crowd = [entry(f"f{number}") for number in range(1000)]
    assert "template.max_files" in builder.fail("build", "a", "--image", push(crowd))
    wait_for(lambda: builder.trees() <= trees, "the unfinished trees to go")


def test_an_archive_cannot_touch_the_host(builder, push, tmp_path):
    victim = tmp_path / "victim"
    victim.mkdir()
    layer = [
        entry(f"../../../../../..{victim}/dots", "x"),
        entry(f"{victim}/absolute", "x"),
        symlink("link", str(victim)),
        entry("link/through", "x"),
        entry("disk", type=tarfile.BLKTYPE, devmajor=8, mode=0o666),
    ]
    builder.run("build", "odd", "--image", push(layer))
    assert list(victim.iterdir()) == []
    assert builder.look("odd", f"ls {victim} /disk 2>/dev/null; true").split()[1:] == [
        "absolute",
        "dots",
        "through",
    ]


def test_a_private_registry_or_redirect_needs_the_operators_word(builder, open_registry, push):
    image = push()
    with Front(open_registry) as front, Front(open_registry) as elsewhere:
        builder.restart({"registry.insecure": front.host})
        assert "egress.allow_private" in builder.fail("build", "a", "--image", through(elsewhere, image))
        front.redirect("/blobs/", elsewhere.url)
        assert "egress.allow_private" in builder.fail("build", "a", "--image", through(front, image))
        assert elsewhere.requests == []


def test_a_mirror_stands_in_for_docker_hub(builder, layout, open_registry):
    open_registry.push(layout.tag("a", layout.busybox([entry("from", "mirror")])), "library/alpine:3")
    # The ceiling keeps a fallback from being dialled.
    builder.restart(
        {
            "registry.mirror": f"http://{open_registry.host}",
            "registry.insecure": "deny",
            "egress.ceiling": "deny",
        }
    )
    builder.run("build", "alpine", "--image", "alpine:3")
    assert builder.look("alpine", "cat /from") == "mirror"


@pytest.mark.parametrize("kind", ["oci", "oci-archive", "docker-archive"])
def test_archives_work_offline(builder, layout, tmp_path, kind):
    source = layout.tag("a", layout.busybox([entry("kind", kind)]))
    if kind != "oci":
        skopeo_copy(source, source := f"{kind}:{tmp_path}/image.tar")
    builder.run("build", "offline", "--image", source)
    assert builder.look("offline", "cat /kind") == kind


def test_an_export_is_an_image_and_the_same_template(builder, busybox, tmp_path):
    dockerfile = f"FROM {busybox}\nRUN rm /bin/vi; echo 1 >/made\nENV A=b\nUSER 7\nCMD touch /tmp/started\n"
    builder.build("there", dockerfile, {}, "--memory", "300M")
    builder.run("export", "there", tmp_path / "there.tar")
    skopeo_copy(f"oci-archive:{tmp_path}/there.tar", f"oci:{tmp_path}/copy:a")
    files = describe_tree(umoci_unpack(tmp_path / "copy", "a", tmp_path / "bundle"))
    assert "made" in files and "bin/vi" not in files
    assert not [name for name in files if "hutch" in name or "etc/ssl" in name or "resolv" in name]
    builder.run("build", "back", "--image", f"oci-archive:{tmp_path}/there.tar")
    with builder.server.create(template="back") as sandbox:
        assert output(sandbox, "echo $A $(id -u) $(cat /made) $(ls /tmp)") == "b 7 1 started"
        assert sandbox.get_info().memory_mb == 300


def test_files_last_while_anything_needs_them_and_no_longer(builder, push):
    server = builder.server
    builder.run("prune")
    trees = builder.trees()
    builder.build("app", f"FROM {push()}\nRUN echo 1 >/version\n")
    running, paused = server.create(template="app"), server.create(template="app")
    saved = snapshot(server, running)
    paused.pause(keep_memory=False)
    builder.run("rm", "app")
    builder.run("prune")
    builder.restart()
    assert server.api.post("/v2/sandboxes", json={"templateID": "app"}).status_code == 404
    assert post(server, paused, "connect", timeout=60).is_success
    for sandbox in (running, paused, server.create(template=saved)):
        assert output(sandbox, "cat /version") == "1"
    builder.clear()
    # The survey of an earlier test's sandbox may have kept a tree through the first prune.
    wait_for(lambda: builder.run("prune") and builder.trees() <= trees, "the trees to go")
    assert not [path for store in server.state_dir.glob("templates/*.store") for path in store.iterdir()]


def test_a_database_from_before_templates_opens_whole(builder, busybox):
    server = builder.server
    builder.run("prune")
    sandbox = server.create()
    sandbox.files.write("kept", "yes")
    saved = snapshot(server, sandbox, name="older")
    server.stop()
    with sqlite3.connect(server.state_dir / "api/hutch.db") as database:
        tables = ["template_versions", "templates", "builds", "build_lines", "teams", "api_keys"]
        tables += ["settings", "mcp_sessions", "fleet_records"]
        database.executescript("".join(f"DROP TABLE {name};" for name in tables) + "PRAGMA user_version = 3")
    database.close()
    server.start()
    assert output(sandbox, "cat kept") == builder.look(saved, "cat kept") == "yes"
    assert "snapshot" in builder.fail("build", "older", "--image", busybox)
    builder.run("build", "newer", "--image", busybox)
    assert post(server, sandbox, "snapshots", name="newer").status_code == 400


@pytest.mark.only("container")
def test_base_comes_from_an_image_where_mmdebstrap_is_missing(layout, open_registry, tmp_path):
    """The image is a stand-in for Debian's, since there is no mirror here to install from."""
    script = '#!/bin/sh\necho "$@" >>/ran\n'
    bash = entry("bin/bash", script, mode=0o755)
    accounts = entry("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n")
    image = open_registry.push(layout.tag("a", layout.busybox([bash, accounts])), "debian:stand-in")
    hide = [
        "unshare",
        "--mount",
        "sh",
        "-c",
        'mount --bind /dev/null "$(command -v mmdebstrap)" && exec "$@"',
        "sh",
    ]
    settings = {"template.base_image": image, "registry.insecure": "127.0.0.1"}
    with (
        removing(Server(tmp_path / "state", settings, wrapper=hide)) as server,
        server.start().create() as sandbox,
    ):
        assert sandbox.files.read("/ran") == "/tmp/build-base --within\n"
        assert sandbox.commands.run("id -un; echo $LANG", shell=["/bin/sh", "-c"]).stdout == "user\nC.UTF-8\n"
        assert "building the template base" in server.log
        assert server.api.get(f"/hutch/v1/sandboxes/{sandbox.sandbox_id}/diff?patch=true").is_success
