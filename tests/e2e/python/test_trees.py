"""What hutch-images does with trees, held against umoci."""

import bz2
import contextlib
import gzip
import json
import lzma
import os
import random
import tarfile

import pytest
from harness import MIB
from registry import Layout, compress, digest_of, entry, folder, hard_link, run, symlink, tar
from tree_programs import CAP_NET_BIND_SERVICE
from trees import describe_tree, umoci_unpack

NOT_UTF8 = os.fsdecode(b"caf\xe9")
DECOMPOSED = "cafe\u0301"


def xattrs(**values):
    return {
        "pax_headers": {
            f"SCHILY.xattr.{name.replace('_', '.')}": os.fsdecode(value) for name, value in values.items()
        }
    }


class Image:
    def __init__(self, where, layers, compression="gzip"):
        self.where, self.store, self.root = where, where / "store", where / "root"
        self.layout = Layout(where / "layout")
        image = self.layout.image(layers, compression=compression)
        self.layout.tag("it", image)
        manifest = self.layout.read(image)
        diff_ids = self.layout.read(manifest["config"])["rootfs"]["diff_ids"]
        self.layers = [
            {**layer, "diff_id": id} for layer, id in zip(manifest["layers"], diff_ids, strict=True)
        ]
        self.root.mkdir()
        self.store.mkdir()
        for layer in self.layers:
            self.blob(layer).write_bytes(self.layout.blob_path(layer).read_bytes())

    def blob(self, layer):
        return self.store / layer["digest"].replace(":", "-")

    def unpack(self, programs, **order):
        return programs.images("unpack", store=self.store, root=self.root, layers=self.layers, **order)

    def as_umoci_has_it(self):
        return umoci_unpack(self.layout.path, "it", self.where / "bundle")


EVERY_KIND = [
    folder("./", 0o751),
    folder("etc", 0o2750, uid=5, gid=6, mtime=1000, **xattrs(user_old=b"1")),
    entry("etc/plain", "text", mtime=1234.5),
    entry("etc/empty", mode=0),
    entry("etc/zeros", b"a" + bytes(300_000) + b"z" + bytes(200_000)),
    entry("su", "x", mode=0o6755, uid=65535, gid=7),
    entry(
        "ping", "x", mode=0o755, uid=3, **xattrs(security_capability=CAP_NET_BIND_SERVICE, user_a=b"\0\xff")
    ),
    hard_link("etc/ping", "ping"),
    symlink("link", "/etc/plain", uid=9, mtime=77),
    entry("fifo", type=tarfile.FIFOTYPE, mode=0o640, gid=4),
    *(entry(name, name.encode(errors="replace")) for name in [NOT_UTF8, DECOMPOSED, "caf\xe9", "n" * 255]),
    symlink("odd-link", f"{NOT_UTF8}/{DECOMPOSED}"),
    hard_link("odd-hard-link", DECOMPOSED),
]
STACKS = {
    "every kind": [
        EVERY_KIND,
        [folder("etc", 0o700, mtime=2000, **xattrs(user_new=b"2")), entry("etc/more")],
        [],
    ],
    "whiteouts": [
        [
            folder("a"),
            folder("a/b"),
            entry("a/b/c"),
            entry("a/kept"),
            entry("f"),
            symlink("l", "a"),
            entry("again"),
        ],
        [entry("a/.wh.b"), entry(".wh.f"), entry(".wh.l"), entry(".wh.none"), entry("no/.wh.x")],
        [entry("again", "new"), entry(".wh.again")],
    ],
    "opaque folders": [
        [entry(f"{top}/{name}") for top in "abc" for name in ["old", "sub/old"]],
        [folder("a"), entry("a/.wh..wh..opq"), entry("a/new"), entry("b/sub/new"), entry("b/.wh..wh..opq")],
    ],
    "an opaque root": [[entry("a/old"), entry("b")], [entry("a/new"), entry(".wh..wh..opq")]],
    "changes of type": [
        [
            entry("a/x"),
            entry("b"),
            entry("real/x"),
            symlink("c", "real"),
            entry("d/x"),
            symlink("e", "real/x"),
        ],
        [entry("a", "file"), folder("b"), folder("c"), entry("c/y"), symlink("d", "real"), entry("e", "own")],
    ],
    "hard links": [
        [entry("a", "1"), hard_link("b", "a"), entry("c", "2"), entry("d/x")],
        [entry("a", "3"), hard_link("c", "b"), hard_link("d", "/a")],
    ],
    "paths through links": [
        [
            folder("usr/lib"),
            symlink("lib", "usr/lib"),
            symlink("abs", "/usr"),
            symlink("dangling", "new/place"),
        ],
        [entry("lib/a"), entry("abs/lib/b"), entry("dangling/c"), hard_link("h", "lib/a")],
        [entry("lib/.wh.b")],
    ],
}


@pytest.mark.parametrize("name", STACKS)
def test_layers_apply_as_in_umoci(programs, tmp_path, name):
    image = Image(tmp_path, STACKS[name])
    result = image.unpack(programs).result

    options = {"folder_times": name == "every kind"}
    tree = describe_tree(image.root, **options)
    assert tree == describe_tree(image.as_umoci_has_it(), **options)
    files = {each.first_name for each in tree.values() if each.mode[0] == "-"}
    assert result == {"files": len(tree), "size": sum((image.root / file).stat().st_size for file in files)}


def random_layer(chance, kinds):
    """`kinds` follows roughly what the tree holds, so that the layer stays one that can be applied."""
    layer, own = [], set()
    for _ in range(25):
        parent = chance.choice(["", *(f"{path}/" for path, kind in kinds.items() if kind == "folder")])
        name = chance.choice("abcd")
        path = parent + name
        kind = chance.choice(["folder"] * 4 + ["file"] * 3 + ["link", "hard", "whiteout", "opaque"])
        fields = {"uid": chance.randrange(3), "gid": chance.randrange(3), "mtime": chance.randrange(9999)}
        files = [file for file in kinds if kinds[file] == "file" and not f"{file}/".startswith(f"{path}/")]
        if kind in ("whiteout", "opaque"):
            layer.append(entry(parent + (f".wh.{name}" if kind == "whiteout" else ".wh..wh..opq")))
            hidden = f"{path}/" if kind == "whiteout" else parent
            gone = [old for old in kinds if f"{old}/".startswith(hidden) and old not in own]
        elif kind == "hard" and not files:
            continue
        else:
            fields |= {} if kind == "link" else {"mode": chance.randrange(0o10000)}
            if kind == "folder":
                layer.append(folder(path, **fields, **xattrs(**{f"user_{chance.choice('xy')}": b"1"})))
            elif kind == "file":
                layer.append(entry(path, chance.randbytes(chance.randrange(2000)), **fields))
            elif kind == "link":
                layer.append(symlink(path, chance.choice(["..", "/a", "b/c"]), **fields))
            else:
                layer.append(hard_link(path, chance.choice(files)))
            gone = [old for old in kinds if old.startswith(f"{path}/") and kind != "folder"]
            kinds[path] = kind
            own |= {path[:end] for end in range(1, len(path) + 1, 2)}
        for old in gone:
            del kinds[old]
    return layer


@pytest.mark.parametrize("seed", range(8))
def test_random_layers_apply_as_in_umoci(programs, tmp_path, seed):
    chance, kinds = random.Random(seed), {}
    image = Image(tmp_path, [random_layer(chance, kinds) for _ in range(5)])
    assert image.unpack(programs).result
    assert describe_tree(image.root) == describe_tree(image.as_umoci_has_it())


@pytest.mark.parametrize("compression", ["", "gzip", "zstd"])
def test_each_compression_with_progress(programs, tmp_path, compression):
    content = random.Random(0).randbytes(2 * MIB + 1)
    unpadded = tar([entry("last", "abc")])[:515]
    image = Image(tmp_path, [[entry("big", content)], b"", unpadded], compression)
    answer = image.unpack(programs)

    assert answer.result == {"files": 2, "size": len(content) + 3}
    assert (image.root / "big").read_bytes() == content
    last = {each["item"]: (each["done"], each["total"]) for each in answer.all("progress")}
    assert list(last.values()) == [(layer["size"],) * 2 for layer in image.layers]


@pytest.mark.parametrize("format", ["gnu", "pax"])
def test_a_sparse_file_stays_sparse(programs, tmp_path, format):
    with open(tmp_path / "sparse", "wb") as file:
        file.seek(4 * MIB)
        file.write(b"middle")
        file.truncate(8 * MIB)
    image = Image(tmp_path, [run("tar", "-cS", f"--format={format}", "-C", tmp_path, "sparse")])

    assert image.unpack(programs).result["size"] == 8 * MIB
    assert (image.root / "sparse").read_bytes() == (tmp_path / "sparse").read_bytes()
    assert (image.root / "sparse").stat().st_blocks * 512 < MIB


def test_nothing_leaves_the_tree(programs, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "file").write_text("kept")
    before = describe_tree(outside)
    links = [symlink("up", "../outside"), symlink("abs", str(outside)), symlink("last", f"{outside}/file")]
    writes = [entry(name) for name in ["../outside/a", f"{outside}/b", "up/c", "abs/d", "last"]]
    removals = [entry("up/.wh.file"), entry("abs/.wh..wh..opq")]
    image = Image(tmp_path, [links, writes + removals, [hard_link("stolen", "abs/file")]])

    assert "hard link to '/abs/file'" in image.unpack(programs).error
    assert describe_tree(outside) == before
    assert sorted(os.listdir(image.root / "outside")) == ["a", "c"]
    assert sorted(os.listdir(f"{image.root}/{outside}")) == ["b", "d"]


def test_what_a_sandbox_cannot_have_is_told_once(programs, tmp_path):
    devices = [
        entry("null", type=tarfile.CHRTYPE),
        entry("disk", type=tarfile.BLKTYPE),
        hard_link("too", "null"),
    ]
    marks = xattrs(trusted_overlay_opaque=b"y", user_overlay_opaque=b"y", security_selinux=b"x")
    image = Image(
        tmp_path,
        [[entry("null"), entry("a", uid=70_000, gid=2)], [*devices, folder("b", gid=1 << 31, **marks)]],
    )
    answer = image.unpack(programs)

    tree = describe_tree(image.root)
    assert {name: (each.owner, each.xattrs) for name, each in tree.items()} == {
        "a": ((65534, 2), {}),
        "b": ((0, 65534), {}),
    }
    devices_line, owners_line = answer.all("log")
    assert "device" in devices_line and devices_line.endswith(": 3")
    assert "65534" in owners_line and owners_line.endswith(": 2")


@pytest.mark.parametrize(
    ("layer", "order", "words"),
    [
        ([entry("a", "12"), entry("b", "345")], {"max_size": 4}, "template.max_size"),
        ([entry("a"), entry("x/y/b")], {"max_files": 3}, "template.max_files"),
        ([entry("a"), entry("d/" * 256 + "b")], {}, "256 levels"),
        ([entry("a"), entry("a/b")], {}, "Not a directory"),
        ([symlink("a", "a"), entry("a/b")], {}, "/a"),
        ([entry("a"), entry("x/.wh...")], {}, "names no file"),
        ([entry("a"), symlink(".", "a")], {}, "root"),
        (tar([entry("a"), entry("c", bytes(5000))])[:2048], {}, "tar archive"),
        (tar([entry("a")])[:512] + b"no header" * 200, {}, "tar archive"),
    ],
    ids=range(9),
)
def test_a_bad_layer_is_refused_by_name(programs, tmp_path, layer, order, words):
    image = Image(tmp_path, [layer])
    error = image.unpack(programs, **order).error

    assert error.startswith("layer 1 (sha256:") and words in error
    names = {path.name for path in image.root.rglob("*")}
    assert "a" in names and "b" not in names
    assert image.blob(image.layers[0]).exists()


@pytest.mark.parametrize("damage", ["cut", "changed", "another"])
def test_a_damaged_blob_is_deleted(programs, tmp_path, damage):
    image = Image(tmp_path, [[entry("a", random.Random(0).randbytes(50_000))]])
    blob = image.blob(image.layers[0])
    data = blob.read_bytes()
    damaged = {"cut": data[:9000], "changed": data[:9000] + b"four" + data[9004:], "another": tar([])}
    blob.write_bytes(damaged[damage])

    assert "damaged" in image.unpack(programs).error
    assert not blob.exists()


def test_a_wrong_diff_id_is_the_images_fault(programs, tmp_path):
    image = Image(tmp_path, [[entry("a")]])
    image.layers[0]["diff_id"] = digest_of(b"other")

    assert "diff_id" in image.unpack(programs).error
    assert image.blob(image.layers[0]).exists()


@contextlib.contextmanager
def small_disk(where, mebibytes):
    run("mount", "-t", "tmpfs", "-o", f"size={mebibytes}m", "small", where)
    try:
        yield
    finally:
        run("umount", where)


def test_the_disk_keeps_its_reserve(programs, tmp_path):
    image = Image(tmp_path, [[entry("big", b"x" * 20 * MIB)]])
    with small_disk(image.root, 270):
        assert "less than 256 MiB free" in image.unpack(programs).error
        disk = os.statvfs(image.root)
        assert 256 * MIB <= disk.f_bavail * disk.f_frsize < 269 * MIB


def test_extract_knows_no_whiteouts(programs, tmp_path):
    (tmp_path / "upload").write_bytes(gzip.compress(tar([entry("a", "1"), entry(".wh.a"), entry("../b")])))
    root = tmp_path / "root"
    root.mkdir()

    refused = programs.images("extract", file=tmp_path / "upload", root=root, max_files=1)
    assert "template.max_files" in refused.error
    (root / "a").unlink()
    assert programs.images("extract", file=tmp_path / "upload", root=root).result == {"size": 1, "files": 3}
    assert sorted(os.listdir(root)) == [".wh.a", "a", "b"]


def test_add_opens_archives_by_their_content(programs, tmp_path):
    context, sandbox = tmp_path / "context", tmp_path / "sandbox"
    (context / "folder").mkdir(parents=True)
    sandbox.mkdir()
    packers = [bytes, gzip.compress, bz2.compress, lzma.compress, lambda data: compress(data, "zstd")]
    for number, pack in enumerate(packers):
        inside = [
            folder(".", 0o700),
            entry(f"in/{number}", "x", uid=7),
            hard_link(f"in/h{number}", f"in/{number}"),
        ]
        (context / f"archive{number}").write_bytes(pack(tar(inside)))
    plain = {"text.tar": b"text", "text.gz": gzip.compress(b"text"), "empty": b"", "zeros": bytes(10240)}
    for name, content in {**plain, "folder/nested.tar": tar([entry("no")])}.items():
        (context / name).write_bytes(content)
        os.chown(context / name, 5, 5)

    stream = programs.images("pack-add", root=context, sources=["*"]).output
    programs.chore("place-copy", "/to/", "", "", root=sandbox, input=stream)
    tree = describe_tree(sandbox / "to")
    assert {name: each.owner[0] for name, each in tree.items()} == {
        **dict.fromkeys([*plain, "nested.tar", "in"], 0),
        **{f"in/{start}{number}": 7 for start in ["", "h"] for number in range(5)},
    }
    assert tree["in/h3"].first_name == "in/3"
    assert (sandbox / "to").stat().st_mode & 0o777 == 0o755

    stream = programs.images("pack-add", root=context, sources=["archive1"], no_times=True).output
    programs.chore("place-copy", "/no-slash", "", "", root=sandbox, input=stream)
    assert (sandbox / "no-slash/in/1").stat().st_mtime > 0
    assert "template.max_size" in programs.images("pack-add", root=context, sources=["*"], max_size=3).error


def test_skopeo_and_umoci_take_an_export(programs, tmp_path):
    image = Image(tmp_path, [EVERY_KIND])
    assert image.unpack(programs).result
    scratch, config = tmp_path / "scratch", {"Env": ["A=b"], "WorkingDir": "/etc"}
    scratch.mkdir()
    order = {
        "root": image.root,
        "scratch": scratch,
        "name": "mine",
        "config": config,
        "history_comment": "why",
    }
    answer = programs.images("export", **order)
    assert answer.result and not os.listdir(scratch)
    (tmp_path / "archive").write_bytes(answer.output)

    name = f"oci-archive:{tmp_path}/archive:mine"
    seen = json.loads(run("skopeo", "inspect", "--config", name))
    assert (seen["config"], seen["history"][0]["comment"]) == (config, "why")
    run("skopeo", "--insecure-policy", "copy", name, f"oci:{tmp_path}/copy:mine")
    unpacked = umoci_unpack(tmp_path / "copy", "mine", tmp_path / "bundle")
    assert describe_tree(unpacked, folder_times=True) == describe_tree(image.root, folder_times=True)
    assert unpacked.stat().st_mode & 0o777 == 0o751

    assert "template.max_files" in programs.images("export", **order, max_files=2).error
    with small_disk(scratch, 200):
        assert "less than 256 MiB free" in programs.images("export", **order).error


def test_clear_goes_to_any_depth_and_follows_no_link(programs, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    (tmp_path / "kept").write_text("")
    (tmp_path / "b/link").symlink_to(tmp_path)
    here = os.open(tmp_path / "a", os.O_RDONLY)
    for _ in range(2100):
        os.mkdir("d", 0, dir_fd=here)
        here, parent = os.open("d", os.O_RDONLY, dir_fd=here), here
        os.close(parent)
    os.close(here)

    assert programs.images("clear", roots=[tmp_path / "a", tmp_path / "b"]).result == {}
    assert sorted(describe_tree(tmp_path)) == ["a", "b", "kept"]
