import io
import json
import os

import host
import pytest
from e2b import (
    AsyncVolume,
    Sandbox,
    Volume,
    VolumeException,
    VolumeNotFoundException,
    VolumePathNotFoundException,
)
from harness import MIB, TIER, wait_for
from outside.client import cli, succeed
from travel import accepted, fork, launch, numbers, post, prime, roll_back, sandbox_ids, snapshot

from guest import after, attempt, detach, output, wait_for_file
from wire import assert_error

pytestmark = pytest.mark.usefixtures("tidy")

USER = 1000


@pytest.fixture
def volume(server):
    return Volume.create("data")


@pytest.fixture
def mounted(create, volume):
    return create(volume_mounts={"/data": volume})


def content(server, volume, method, route, path, token=None, **options):
    headers = {"Authorization": f"Bearer {volume.token if token is None else token}".strip()}
    url = f"/volumecontent/{volume.volume_id}/{route}"
    return server.http.request(method, url, params={"path": path}, headers=headers, **options)


def create_with(server, mounts, template="base"):
    listed = [{"name": name, "path": path} for name, path in mounts]
    return server.api.post("/v2/sandboxes", json={"templateID": template, "volumeMounts": listed})


def test_the_life_of_a_volume(server, volume):
    assert [(each.volume_id, each.name) for each in Volume.list()] == [(volume.volume_id, "data")]
    assert "token" not in accepted(server.api.get("/volumes"))[0]
    assert_error(server.api.post("/volumes", json={"name": "data"}), 409, "data")
    volume.write_file("/note", "kept")
    assert Volume.connect(volume.volume_id).read_file("/note") == "kept"

    assert Volume.destroy(volume.volume_id) is True
    assert Volume.destroy(volume.volume_id) is False
    with pytest.raises(VolumeNotFoundException):
        Volume.get_info(volume.volume_id)
    assert content(server, volume, "GET", "file", "/note").status_code in (401, 404)
    wait_for(lambda: not host.pool_entries(server), "the volume to leave the pool")
    assert Volume.create("data").list("/") == []


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *(("name", name) for name in ("", "../up", "a b", "n" * 500, 7, None)),
        *(("sizeMB", size) for size in (0, -1, "1", 100 * 1024 + 1)),
    ],
    ids=lambda value: str(value)[:10],
)
def test_a_wrong_volume_is_refused_by_name(server, field, value):
    assert_error(server.api.post("/volumes", json={"name": "data", field: value}), 400, field)
    assert Volume.list() == []


# --- Content


def test_files_of_every_size_come_back_whole(volume):
    for size in (20 * MIB, 19_000, 0):
        data = os.urandom(size)
        assert volume.write_file("/é 雪&%41+", io.BytesIO(data), force=True).size == size
        assert volume.read_file("/é 雪&%41+", format="bytes") == data
    assert [entry.name for entry in volume.list("/")] == ["é 雪&%41+"]


def test_folders_and_metadata(volume):
    with pytest.raises(VolumePathNotFoundException):
        volume.make_dir("/a/b")
    assert volume.make_dir("/a/b", force=True).type == "directory"
    with pytest.raises(VolumeException):
        volume.make_dir("/a/b")
    plain = volume.write_file("/a/b/plain", "text")
    assert (plain.name, plain.path, plain.type, plain.size) == ("plain", "/a/b/plain", "file", 4)
    assert {(entry.uid, entry.gid) for entry in (plain, volume.get_info("/"), volume.get_info("/a"))} == {
        (USER, USER)
    }

    def owner_and_mode(entry):
        return entry.uid, entry.gid, entry.mode

    assert owner_and_mode(volume.write_file("/a/owned", "", uid=0, gid=7, mode=0o640)) == (0, 7, 0o640)
    assert owner_and_mode(volume.update_metadata("/a/owned", uid=5)) == (5, 7, 0o640)
    volume.update_metadata("/a/owned", mode=0o777)
    assert owner_and_mode(volume.get_info("/a/owned")) == (5, 7, 0o777)

    assert [entry.path for entry in volume.list("/")] == ["/a"]
    assert sorted(entry.path for entry in volume.list("/a", depth=2)) == ["/a/b", "/a/b/plain", "/a/owned"]
    volume.remove("/a")
    assert not volume.exists("/a")
    for call in (volume.read_file, volume.list, volume.get_info, volume.remove):
        with pytest.raises(VolumePathNotFoundException):
            call("/a")


def test_a_file_is_overwritten_unless_force_is_false(volume):
    volume.write_file("/note", "first")
    with pytest.raises(VolumeException):
        volume.write_file("/note", "second", force=False)
    assert volume.read_file("/note") == "first"
    volume.write_file("/note", "3rd", force=True)
    assert volume.read_file("/note") == "3rd"


def test_content_needs_that_volumes_token(server, volume):
    volume.write_file("/note", "kept")
    routes = ["GET file", "PUT file", "GET dir", "POST dir", "GET path", "PATCH path", "DELETE path"]
    for token in ("", "wrong", volume.token[:-1], Volume.create("other").token):
        for route in routes:
            reply = content(server, volume, *route.split(), "/note", token, json={"mode": 0})
            assert reply.status_code == 401, (route, token)
            assert isinstance(reply.json()["code"], str)
    assert volume.read_file("/note") == "kept"
    assert server.http.get("/volumes", headers={"X-API-Key": volume.token}).status_code == 401


def test_content_is_served_so_that_no_browser_runs_it(server, volume):
    volume.write_file("/page.html", "<script>1</script>")
    headers = content(server, volume, "GET", "file", "/page.html").headers
    assert (headers["Content-Security-Policy"], headers["X-Content-Type-Options"]) == ("sandbox", "nosniff")


def test_content_routes_follow_symlinks_only_within_the_volume(server, volume, mounted):
    mounted.commands.run(
        "mkdir d; echo inside >d/note; ln -s d near; ln -s /etc absolute; ln -s ../../../../../etc up;"
        "ln -s loop loop; mkfifo fifo",
        cwd="/data",
    )
    assert volume.read_file("/near/note") == "inside\n"
    links = {entry.name: entry.target for entry in volume.list("/") if entry.type == "symlink"}
    assert links == {"near": "d", "absolute": "/etc", "up": "../../../../../etc", "loop": "loop"}
    for path in ("/absolute/passwd", "/up/passwd", "/../../../../etc/passwd", "/loop", "/fifo", "/d", "/d\0"):
        assert content(server, volume, "GET", "file", path).is_client_error, path
    for path in ("/absolute", "/up"):
        assert content(server, volume, "GET", "dir", path).is_client_error, path

    volume.remove("/near")
    assert volume.exists("/d/note")


async def test_the_async_sdk(server):
    volume = await AsyncVolume.create("data")
    await volume.write_file("/note", "kept")
    assert await volume.read_file("/note") == "kept"
    assert await AsyncVolume.destroy(volume.volume_id) is True


# --- Mounts


def test_sandboxes_share_a_volume_that_outlives_them(create, volume, mounted):
    other = create(volume_mounts={"/home/user/new/place": "data"})
    assert other.get_info().volume_mounts == [{"name": "data", "path": "/home/user/new/place"}]
    volume.write_file("/uploaded", "from outside")
    mounted.commands.run("echo more >>uploaded; sudo touch roots; sudo chown 12:34 roots", cwd="/data")
    assert other.files.read("new/place/uploaded") == "from outsidemore\n"
    assert output(other, "stat -c %u:%g . uploaded roots", cwd="new/place").split() == [
        f"{USER}:{USER}",
        f"{USER}:{USER}",
        "12:34",
    ]
    flags = output(mounted, "findmnt --noheadings --output OPTIONS /data").split(",")
    assert "nodev" in flags or TIER == "gvisor"  # whose own mount is not the host's

    for each in (mounted, other):
        each.kill()
    assert volume.get_info("/roots").uid == 12
    assert create(volume_mounts={"/srv": volume}).files.read("/srv/uploaded") == "from outsidemore\n"


def test_a_volume_has_a_quota_of_its_own(server, create):
    made = accepted(server.api.post("/volumes", json={"name": "small", "sizeMB": 64}))
    volume = Volume.connect(made["volumeID"])
    sandbox = create(volume_mounts={"/data": volume}, metadata={"hutch.disk_mb": "32"})
    sandbox.commands.run("head -c 64M /dev/urandom >/data/promised; sync /data/promised")
    assert "quota exceeded" in attempt(sandbox, "head -c 100M /dev/zero >/data/beyond", user="root").stderr
    sandbox.commands.run("rm /data/*; head -c 32M /dev/zero >own")

    assert content(server, volume, "PUT", "file", "/big", content=bytes(120 * MIB)).status_code == 507
    assert not volume.exists("/big")
    assert volume.write_file("/small", bytes(16 * MIB)).size == 16 * MIB


def test_a_volume_is_outside_snapshots_rollbacks_and_diffs(server, volume, mounted):
    prime(server, mounted).files.write("/data/note", "old")
    launch(mounted, "import os, time; os.chdir('/data'); print(1, flush=True); time.sleep(600)")
    full, files = snapshot(server, mounted), snapshot(server, mounted, memory=False)
    mounted.files.write("/data/note", "new")
    assert succeed(server, "diff", mounted.sandbox_id, full) == ""
    assert "/data" not in succeed(server, "diff", mounted.sandbox_id)

    roll_back(server, mounted, full)
    family = [mounted, Sandbox.create(full), Sandbox.create(files), *fork(server, mounted)]
    assert [numbers(server, each)[1] for each in family] == [1, 1, None, 1]
    for each in family:
        assert each.get_info().volume_mounts == [{"name": "data", "path": "/data"}]
        assert output(each, "echo -n + >>/data/note; stat -c %U /data/note") == "user"
    assert volume.read_file("/note") == "new++++"


@pytest.mark.one_host("snapshots and volumes stay on their nodes")
def test_only_a_copy_without_memory_can_have_other_volumes(server, volume, mounted):
    Volume.create("other").write_file("/note", "other")
    full, files = snapshot(server, mounted), snapshot(server, mounted, memory=False)
    for mounts in ([("other", "/data")], [("data", "/elsewhere")]):
        assert_error(create_with(server, mounts, full), 400, "volume")
    assert create_with(server, [("data", "/data")], full).status_code == 201
    assert Sandbox.create(files, volume_mounts={"/data": "other"}).files.read("/data/note") == "other"

    bare = Sandbox.create()
    assert post(server, bare, "rollback", snapshot=full).status_code in (400, 409)
    mounted.files.write("/data/note", "")
    roll_back(server, bare, full, memory=False)
    assert not bare.files.exists("/data/note")


def test_a_volume_cannot_be_deleted_while_a_sandbox_has_it(server, volume, mounted):
    saved, path = snapshot(server, mounted), f"/volumes/{volume.volume_id}"
    assert_error(server.api.delete(path), 409)
    mounted.pause(mode="filesystem")
    assert_error(server.api.delete(path), 409)
    mounted.connect().files.write("/data/note", "kept")
    assert volume.read_file("/note") == "kept"
    mounted.kill()
    assert server.api.delete(path).status_code == 204

    refusal = server.api.post("/v2/sandboxes", json={"templateID": saved})
    assert refusal.is_client_error
    assert "data" in refusal.json()["message"]


def test_eight_volumes_can_be_mounted_but_not_nine(server):
    mounts = [(Volume.create(f"v{number}").name, f"/mnt/{number}") for number in range(9)]
    assert_error(create_with(server, mounts), 400, "volumeMounts")
    (copy,) = fork(server, Sandbox.connect(accepted(create_with(server, mounts[:8]))["sandboxID"]))
    assert output(copy, "stat -c %d /mnt/* | sort -u | wc -l") == "8"


@pytest.mark.parametrize(
    "paths",
    ["relative", "/", "/a/../b", "/proc/x", "/dev/x", "/etc/passwd", "/bin/x", "/a /a", "/a /a/b", "/a/b /a"],
)
def test_a_wrong_place_is_refused(server, volume, paths):
    Volume.create("other")
    assert_error(create_with(server, zip(["data", "other"], paths.split(), strict=False)), 400)
    assert sandbox_ids(server) == set()
    assert Volume.destroy(volume.volume_id) is True


def test_an_unknown_volume_is_named(server):
    reply = create_with(server, [("no-such-volume", "/data")])
    assert reply.status_code in (400, 404)
    assert "no-such-volume" in reply.json()["message"]


@pytest.mark.one_host("snapshots and volumes stay on their nodes")
def test_a_place_that_the_sandbox_made_a_symlink_is_refused(server, volume, sandbox):
    sandbox.commands.run("ln -s /etc place")
    saved = snapshot(server, sandbox, memory=False)
    assert_error(create_with(server, [("data", "/home/user/place")], saved), 400, "/home/user/place")


def test_the_cli_makes_lists_mounts_and_removes_volumes(server):
    succeed(server, "volume", "create", "cache", "--size", "32M")
    (entry,) = json.loads(succeed(server, "volume", "ls", "--json"))
    assert Volume.get_info(entry["id"]).name == "cache"
    assert "cache" in succeed(server, "volume", "ls")

    def run(command):
        return cli(server, "run", "--volume", "cache:/home/user/.cache", "sh", "-c", command, input="")

    assert "quota exceeded" in run("echo kept >.cache/note; head -c 100M /dev/zero >.cache/hog").stderr
    assert run("cat .cache/note").stdout == "kept\n"
    succeed(server, "volume", "rm", "cache")
    assert Volume.list() == []
    assert cli(server, "volume", "rm", "cache").returncode == 1


def test_the_operators_limits_hold_and_volumes_outlive_a_crash(start_server):
    server = start_server({"volume.size": "32M", "volume.max_size": "64M", "volume.max_count": 1})
    assert_error(server.api.post("/volumes", json={"name": "data", "sizeMB": 65}), 400, "sizeMB")
    volume = Volume.create("data", **server.options)
    sandbox = server.create(volume_mounts={"/data": volume})
    sandbox.files.write("/data/note", "kept")
    host.crash(server, "supervisor")

    assert_error(server.api.post("/volumes", json={"name": "second"}), 429, "volume.max_count")
    assert_error(server.api.delete(f"/volumes/{volume.volume_id}"), 409)
    assert content(server, volume, "GET", "file", "/note").text == "kept"
    assert "quota exceeded" in attempt(sandbox, "head -c 60M /dev/zero >/data/hog").stderr


def test_a_snapshot_finds_a_volume_that_was_made_again(server):
    first = Volume.create("again", **server.options)
    with server.create(volume_mounts={"/data": "again"}) as source:
        saved = snapshot(server, prime(server, source))
    Volume.destroy(first.volume_id, **server.options)
    assert_error(server.api.post("/v2/sandboxes", json={"templateID": saved}), 400, "again")
    Volume.create("again", **server.options)
    assert numbers(server, server.create(template=saved)) == (1, 1)


def test_an_open_file_may_grow_after_the_memory_is_saved(server):
    Volume.create("logs", **server.options)
    source = server.create(volume_mounts={"/data": "logs"})
    source.files.write("/data/log", "one\n")
    detach(source, "exec 5</data/log; read -u 5; touch ready; " + after("go") + "; cat <&5 >rest; touch end")
    wait_for_file(source, "ready")
    saved = snapshot(server, source)
    source.commands.run("echo two >>/data/log")
    copy = server.create(template=saved)
    copy.files.write("go", "")
    wait_for_file(copy, "end")
    assert copy.files.read("rest") == "two\n"
