import gzip
import hashlib
import io
import random
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from e2b import AuthenticationException, FileNotFoundException, FileType, InvalidArgumentException
from harness import MIB

from guest import assert_answers, output
from wire import assert_error, assert_rpc_error

OCTETS = {"Content-Type": "application/octet-stream"}
UPLOAD_STYLES = {"multipart": {}, "octets": {"use_octet_stream": True}, "gzip": {"gzip": True}}


def digest(data):
    return hashlib.sha256(data).hexdigest()


def digest_inside(sandbox, path):
    return output(sandbox, f"sha256sum {path}").split()[0]


# --- Reading and writing


@pytest.mark.parametrize("style", UPLOAD_STYLES)
@pytest.mark.parametrize("size", [0, 1, 19_000, 65_536, 100_000_000])
def test_success_means_that_every_byte_is_there(sandbox, style, size):
    # Short repeats keep gzip quick; an odd length keeps misplaced blocks from matching.
    block = random.Random(size).randbytes(10_007)
    data = (block * (size // len(block) + 1))[:size]
    written = sandbox.files.write("data", data, **UPLOAD_STYLES[style])
    assert (written.name, written.path, written.type) == ("data", "/home/user/data", FileType.FILE)
    assert sandbox.files.get_info("data").size == size
    assert digest_inside(sandbox, "data") == digest(data)
    assert digest(sandbox.files.read("data", format="bytes", gzip=style == "gzip")) == digest(data)


def test_streams_in_both_directions(sandbox):
    data = random.Random(0).randbytes(5 * MIB)
    sandbox.files.write("from-file", io.BytesIO(data))
    sandbox.files.write("from-pieces", (data[at : at + 70_001] for at in range(0, len(data), 70_001)))
    for name in ("from-file", "from-pieces"):
        assert digest(b"".join(sandbox.files.read(name, format="stream"))) == digest(data)


def test_a_write_truncates_and_keeps_the_mode(sandbox):
    sandbox.commands.run("seq 1000 >script; chmod 750 script")
    sandbox.files.write("script", "short")
    assert sandbox.files.read("script") == "short"
    assert sandbox.files.get_info("script").mode == 0o750


def test_many_files_in_one_request(sandbox):
    files = {f"/tmp/tree/{n % 7}/{n}": random.Random(n).randbytes(n * 37) for n in range(200)}
    written = sandbox.files.write_files([{"path": path, "data": data} for path, data in files.items()])
    assert [entry.path for entry in written] == list(files)
    sums = output(sandbox, "sha256sum /tmp/tree/*/*").splitlines()
    assert sorted(sums) == sorted(f"{digest(data)}  {path}" for path, data in files.items())


def test_simultaneous_transfers_stay_apart(sandbox):
    def round_trip(seed):
        data = random.Random(seed).randbytes(MIB + seed)
        sandbox.files.write(f"new/folder/{seed}", data)
        return sandbox.files.read(f"new/folder/{seed}", format="bytes") == data

    with ThreadPoolExecutor(16) as threads:
        assert all(threads.map(round_trip, range(32)))


def test_content_that_resembles_the_boundary_in_any_split(sandbox, envd):
    data = b"\r\n--edg\r\n--\r\n\r--edge\n--edge\r\n--edg"
    head = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a/b"\r\n\r\n'
    body = head + data + b"\r\n--edge--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=edge"}
    for size in (1, 2, 3, 7):
        pieces = (body[at : at + size] for at in range(0, len(body), size))
        assert envd.request("POST", "/files", headers, content=pieces).status_code == 200
        assert sandbox.files.read("a/b", format="bytes") == data


@pytest.mark.parametrize("user", ["user", "root"])
def test_what_is_made_belongs_to_the_user(sandbox, user):
    sandbox.files.write("/opt/a/file", "", user=user)
    sandbox.files.make_dir("/opt/b/c", user=user)
    shown = output(sandbox, "cd /opt; stat -c %U:%G:%a . a a/file b b/c").split()
    assert shown == ["root:root:755", *(f"{user}:{user}:{mode}" for mode in (755, 644, 755, 755))]


def test_file_calls_have_the_powers_of_root(sandbox):
    assert sandbox.files.read("/etc/shadow").startswith("root:")


@pytest.mark.parametrize(
    ("path", "user", "expected"),
    [
        ("a", None, "/home/user/a"),
        ("~/a", None, "/home/user/a"),
        ("./b//../a", None, "/home/user/a"),
        ("~/a", "root", "/root/a"),
        ("../../../../tmp/a", None, "/tmp/a"),
    ],
)
def test_paths_resolve_against_home(sandbox, path, user, expected):
    assert sandbox.files.write(path, "here", user=user).path == expected
    assert output(sandbox, f"cat {expected}", user="root") == "here"


def test_links_resolve_inside_the_sandbox(sandbox, tmp_path):
    on_host = tmp_path / "note"
    on_host.write_text("host")
    sandbox.commands.run(f"mkdir -p {tmp_path} && ln -s {on_host} link")
    with pytest.raises(FileNotFoundException):
        sandbox.files.read("link")
    sandbox.files.write("link", "guest")
    assert output(sandbox, f"cat {on_host}") == "guest"
    assert on_host.read_text() == "host"


def test_a_file_that_misstates_its_size_is_read_whole(sandbox):
    assert sandbox.files.read("/proc/version") == sandbox.commands.run("cat /proc/version").stdout


def test_metadata_is_kept_as_extended_attributes(sandbox):
    assert sandbox.files.write("a", "", metadata={"Colour": "dark red"}).metadata == {"colour": "dark red"}
    assert sandbox.files.get_info("a").metadata == {"colour": "dark red"}
    read = "import os; print(os.getxattr('a', 'user.e2b.colour').decode())"
    assert output(sandbox, read, shell=["python", "-c"]) == "dark red"
    with pytest.raises(InvalidArgumentException):
        sandbox.files.write("b", "", metadata={"long": "x" * 5000})


@pytest.mark.parametrize(
    ("asked", "first", "last"),
    [("0-0", 0, 0), ("10-19", 10, 19), ("250-", 250, 255), ("-6", 250, 255), ("200-999", 200, 255)],
)
def test_a_range(sandbox, envd, asked, first, last):
    data = bytes(range(256))
    sandbox.files.write("data", data)
    reply = envd.download("data", {"Range": f"bytes={asked}"})
    assert (reply.status_code, reply.content) == (206, data[first : last + 1])
    assert reply.headers["Content-Range"] == f"bytes {first}-{last}/256"


def test_a_range_past_the_end_and_one_past_four_gibibytes(sandbox, envd):
    sandbox.commands.run("truncate -s 5G sparse && printf end >>sparse")
    assert sandbox.files.get_info("sparse").size == 5 * 2**30 + 3
    assert envd.download("sparse", {"Range": f"bytes={5 * 2**30}-"}).content == b"end"
    assert envd.download("sparse", {"Range": f"bytes={6 * 2**30}-"}).status_code == 416


def test_a_download_cannot_act_as_a_page_of_the_api(sandbox, envd):
    sandbox.files.write("page.html", "<p>hello")
    for reply in (envd.download("page.html"), httpx.get(sandbox.download_url("page.html"))):
        assert reply.headers["Content-Security-Policy"] == "sandbox"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


# --- Refusals


def test_errors_name_their_cause(sandbox):
    for call in (sandbox.files.read, sandbox.files.get_info, sandbox.files.list):
        with pytest.raises(FileNotFoundException, match="absent"):
            call("absent")
        with pytest.raises(AuthenticationException, match="stranger"):
            call("/tmp", user="stranger")
    with pytest.raises(FileNotFoundException, match="absent"):
        sandbox.files.rename("absent", "other")
    with pytest.raises(AuthenticationException, match="stranger"):
        sandbox.files.write("/tmp/a", "", user="stranger")
    with pytest.raises(InvalidArgumentException, match="/tmp"):
        sandbox.files.read("/tmp")
    with pytest.raises(InvalidArgumentException, match="/tmp"):
        sandbox.files.write("/tmp", "")
    for call in (sandbox.files.list, sandbox.files.make_dir):
        with pytest.raises(InvalidArgumentException, match="/etc/passwd"):
            call("/etc/passwd")


@pytest.mark.parametrize(
    "path",
    ["n" * 256, "d/" * 3000 + "f", "a\0b", "/etc/passwd/below", "loop", "fifo"],
    ids=lambda p: repr(p[:20]),
)
def test_an_impossible_path_is_the_callers_error(sandbox, envd, path):
    sandbox.commands.run("ln -s loop loop; mkfifo fifo")
    assert envd.download(path).is_client_error
    assert envd.request("POST", "/files", OCTETS, params={"path": path}, content=b"x").is_client_error
    assert not sandbox.files.exists("a")
    assert_answers(sandbox)


def test_a_damaged_upload_is_not_a_success(envd):
    def upload(headers, content, **params):
        return envd.request("POST", "/files", headers, content=content, params=params)

    packed = gzip.compress(random.Random(0).randbytes(100_000))
    as_gzip = {**OCTETS, "Content-Encoding": "gzip"}
    form = {"Content-Type": "multipart/form-data; boundary=edge"}
    part = b'--edge\r\nContent-Disposition: form-data; name="file"; filename="a"\r\n\r\nunfinished'

    assert_error(upload(OCTETS, b"x"), 400, "path")
    assert_error(upload(as_gzip, b"plain text", path="a"), 400, "gzip")
    assert_error(upload(as_gzip, packed[:-10], path="a"), 400, "gzip")
    assert_error(upload(as_gzip, packed[:-8] + bytes(8), path="a"), 400, "gzip")
    assert_error(upload(form, part), 400)
    assert_error(upload({"Content-Type": "multipart/form-data"}, part), 400, "boundary")
    assert upload({**OCTETS, "Content-Encoding": "br"}, b"x", path="a").status_code in (400, 415)


# --- Entries and folders


def test_an_entry(sandbox):
    sandbox.commands.run("printf hello >a; chmod 640 a; touch -d @1000000000.5 a; sudo chgrp root a")
    entry = sandbox.files.get_info("a")
    assert (entry.name, entry.path, entry.type, entry.size) == ("a", "/home/user/a", FileType.FILE, 5)
    assert (entry.mode, entry.permissions, entry.owner, entry.group) == (0o640, "-rw-r-----", "user", "root")
    assert entry.modified_time.timestamp() == 1000000000.5
    assert entry.symlink_target is None


def test_a_link_reports_where_it_leads(sandbox):
    sandbox.commands.run("mkdir folder; ln -s folder near; ln -s near far; ln -s nowhere broken")
    entry = sandbox.files.get_info("far")
    assert (entry.type, entry.symlink_target_type) == (FileType.SYMLINK, FileType.DIR)
    assert (entry.symlink_target, entry.mode) == ("/home/user/folder", 0o755)
    assert sandbox.files.get_info("broken").type == FileType.SYMLINK


def test_a_listing_is_sorted_depth_first_and_as_deep_as_asked(sandbox):
    sandbox.commands.run(
        "mkdir -p /tmp/t/b/c; cd /tmp/t; touch z b.x B .h b/c/d b/a; ln -s . b/up; ln -s t ../via"
    )

    def paths(root, depth):
        return [entry.path.removeprefix(f"{root}/") for entry in sandbox.files.list(root, depth)]

    assert paths("/tmp/t", 1) == paths("/tmp/via", 1) == [".h", "B", "b", "b.x", "z"]
    assert paths("/tmp/t", 2) == [".h", "B", "b", "b/a", "b/c", "b/up", "b.x", "z"]
    assert paths("/tmp/t", 50) == [".h", "B", "b", "b/a", "b/c", "b/c/d", "b/up", "b.x", "z"]


def test_a_large_listing_is_whole(sandbox):
    sandbox.commands.run("mkdir many; cd many; seq -w 20000 | xargs touch")
    assert [entry.name for entry in sandbox.files.list("many")] == [f"{n:05}" for n in range(1, 20001)]


def test_make_dir(sandbox, envd):
    assert sandbox.files.make_dir("a/b") is True
    assert sandbox.files.make_dir("a/b") is False
    assert sandbox.files.list("a/b") == []
    assert_rpc_error(envd.filesystem("MakeDir", {"path": "a"}), 409, "already_exists")


def test_rename_makes_parents_and_replaces(sandbox):
    sandbox.files.write_files([{"path": "a/file", "data": "new"}, {"path": "old", "data": "old"}])
    assert sandbox.files.rename("a", "b/c").path == "/home/user/b/c"
    assert sandbox.files.rename("b/c/file", "old").type == FileType.FILE
    assert sandbox.files.read("old") == "new"
    assert not sandbox.files.exists("a")


def test_a_folder_of_the_template_can_be_renamed(sandbox):
    names = [entry.name for entry in sandbox.files.list("/etc/apt")]
    sandbox.files.rename("/etc/apt", "/opt/apt")
    assert [entry.name for entry in sandbox.files.list("/opt/apt")] == names != []
    assert not sandbox.files.exists("/etc/apt")


def test_remove_is_recursive_and_follows_no_link(sandbox):
    sandbox.commands.run(
        "mkdir -p kept gone/a/b; touch kept/file gone/a/b/c; ln -s ~/kept gone/a/l; ln -s kept link"
    )
    for path in ("gone", "link", "never-there"):
        sandbox.files.remove(path)
        assert not sandbox.files.exists(path)
    assert sandbox.files.exists("kept/file")


def test_a_very_deep_tree_can_be_removed(sandbox):
    nest = "import os\nfor _ in range(3000):\n    os.mkdir('d')\n    os.chdir('d')"
    sandbox.commands.run(nest, shell=["python", "-c"])
    sandbox.files.remove("d")
    assert not sandbox.files.exists("d")


def test_sandboxes_share_no_changes(sandbox, create):
    neighbour = create()
    sandbox.files.write("/etc/passwd-", "changed")
    sandbox.files.write("/tmp/mine", "")
    sandbox.files.write("/dev/shm/mine", "")
    sandbox.files.remove("/usr/bin/make")
    for other in (neighbour, create()):
        other.commands.run(
            "! grep -s changed /etc/passwd- && ! ls /tmp/mine && ! ls /dev/shm/mine && make -v"
        )


# --- Signed URLs


def test_signed_urls_find_their_own_sandbox(create):
    path = "/tmp/a b+c&d=é%41.txt"
    sandboxes = [create() for _ in range(3)]
    for sandbox in sandboxes:
        assert (
            httpx.post(sandbox.upload_url(path), files={"file": sandbox.sandbox_id.encode()}).status_code
            == 200
        )
    for sandbox in sandboxes:
        assert sandbox.files.read(path) == sandbox.sandbox_id
        url = sandbox.download_url(path, use_signature_expiration=600)
        assert httpx.get(url).text == httpx.get(url.replace("%20", "+")).text == sandbox.sandbox_id


def test_a_signed_upload_belongs_to_the_user_it_names(sandbox):
    httpx.post(sandbox.upload_url("a", user="root"), content=b"x", headers=OCTETS).raise_for_status()
    assert sandbox.files.get_info("/root/a").owner == "root"


def test_a_signature_covers_path_user_operation_and_expiry(sandbox):
    sandbox.files.write_files([{"path": "/tmp/a", "data": "a"}, {"path": "/tmp/b", "data": "b"}])
    url = httpx.URL(sandbox.download_url("/tmp/a", use_signature_expiration=600))
    assert httpx.get(url).text == "a"
    for altered in (
        url.copy_set_param("path", "/tmp/b"),
        url.copy_set_param("username", "root"),
        url.copy_set_param("signature_expiration", int(time.time()) + 6000),
        url.copy_remove_param("signature_expiration"),
        url.copy_set_param("signature", url.params["signature"][:-1]),
        url.copy_set_param("signature", ""),
        sandbox.upload_url("/tmp/a"),
    ):
        assert_error(httpx.get(altered), 401)
    assert_error(httpx.post(url, files={"file": b"overwritten"}), 401)
    assert sandbox.files.read("/tmp/a") == "a"


def test_a_signed_upload_writes_only_its_path(sandbox):
    parts = [("file", ("/tmp/other", b"one")), ("file", ("/tmp/other", b"two"))]
    assert not httpx.post(sandbox.upload_url("/tmp/a"), files=parts).is_server_error
    assert not sandbox.files.exists("/tmp/other")


def test_a_signature_opens_nothing_but_files(sandbox, envd):
    query = httpx.URL(sandbox.download_url("/etc/passwd")).params
    assert envd.request("GET", "/envs", {"X-Access-Token": ""}, params=query).status_code == 401


def test_a_signed_url_ends_with_its_expiry_or_its_sandbox(sandbox):
    expired = sandbox.download_url("/etc/passwd", use_signature_expiration=-10)
    assert_error(httpx.get(expired), 401, "signature is already expired")
    lasting = sandbox.download_url("/etc/passwd")
    assert httpx.get(lasting).status_code == 200
    sandbox.kill()
    assert httpx.get(lasting).status_code in (401, 502)
