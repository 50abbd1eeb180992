"""Any legal file name round-trips."""

import json
import random

import httpx
import pytest

from guest import output

FOLDER = "/tmp/names"
STRAY_BYTES = 0x10FE00
PIECES = [
    *" \t\n\r\x01\x7f\"'\\`$*?[]{}()<>|&;:#%+=~-.,a",
    *[
        "%22",
        "%2F",
        "%00",
        "..",
        "é",
        "e\u0301",
        "日本",
        "🐇",
        "\u202e",
        "\u2028",
        "\ufeff",
        "\ufffd",
        "\U0010ffff",
    ],
]
EDGES = ["-rf", "...", " ", "~", "a ", "x" * 255, "é" * 127]


def text_names(seed):
    generator = random.Random(seed)
    names = {"".join(generator.choices(PIECES, k=generator.randint(1, 12))) for _ in range(40)}
    return sorted((names | set(EDGES)) - {".", ".."}, key=str.encode)


def byte_names(seed):
    generator = random.Random(seed)
    alphabet = [byte for byte in range(1, 256) if byte != ord("/")]
    names = {bytes(generator.choices(alphabet, k=generator.randint(3, 40))) for _ in range(40)}
    overlong, surrogate, too_high, cut = b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"a\xe2\x82"
    return sorted(names | {overlong, surrogate, too_high, cut, b"\xff" * 255})


def as_listed(name):
    text = name.decode(errors="surrogateescape")
    return "".join(chr(STRAY_BYTES + (ord(c) & 255)) if "\udc80" <= c <= "\udcff" else c for c in text)


def names_inside(sandbox):
    script = f"import os; print(*(name.hex() for name in os.listdir(b'{FOLDER}')))"
    return sorted(map(bytes.fromhex, output(sandbox, script, shell=["python", "-c"]).split()))


def make_inside(sandbox, names):
    """Each file holds its own name."""
    script = (
        f"import os; os.mkdir('{FOLDER}'); os.chdir('{FOLDER}')\n"
        f"for name in map(bytes.fromhex, {json.dumps([name.hex() for name in names])}):\n"
        "    open(name, 'wb').write(name)"
    )
    sandbox.commands.run(script, shell=["python", "-c"])


@pytest.mark.parametrize("seed", range(3))
def test_text_names(sandbox, seed):
    names = text_names(seed)
    for index, name in enumerate(names):
        assert sandbox.files.write(f"{FOLDER}/{name}", name, use_octet_stream=index % 2 == 0).name == name
    assert names_inside(sandbox) == [name.encode() for name in names]
    assert [entry.name for entry in sandbox.files.list(FOLDER)] == names

    with httpx.Client() as anyone:
        for name in names:
            path = f"{FOLDER}/{name}"
            assert sandbox.files.read(path, format="bytes") == name.encode()
            assert anyone.get(sandbox.download_url(path)).content == name.encode()
            moved = sandbox.files.rename(path, f"/tmp/moved/{name}/{name}")
            assert (moved.name, moved.path) == (name, f"/tmp/moved/{name}/{name}")
            sandbox.files.remove(moved.path)
    assert output(sandbox, "find /tmp/names /tmp/moved -type f") == ""


@pytest.mark.parametrize("seed", range(3))
def test_names_that_are_not_utf8(sandbox, seed):
    names = byte_names(seed)
    make_inside(sandbox, names)
    assert sorted(entry.name for entry in sandbox.files.list(FOLDER)) == sorted(map(as_listed, names))

    for name in names:
        path = f"{FOLDER}/{as_listed(name)}"
        assert sandbox.files.read(path, format="bytes") == name
        sandbox.files.remove(path)
        assert not sandbox.files.exists(path)
        assert sandbox.files.write(path, "again").path == path
    assert names_inside(sandbox) == names


def test_a_name_that_looks_like_an_escape_stays_distinct(sandbox):
    names = [
        b"\xff",
        as_listed(b"\xff").encode(),
        chr(STRAY_BYTES + ord("/")).encode(),
        chr(STRAY_BYTES).encode(),
    ]
    make_inside(sandbox, names)
    read = [bytes(sandbox.files.read(entry.path, format="bytes")) for entry in sandbox.files.list(FOLDER)]
    assert sorted(read) == sorted(names)


def test_names_inside_a_multipart_body(sandbox):
    names = sorted(['say "hi"', "a;b=c", "100%", "a%41", "日本 🐇", "back\\slash", "it's"], key=str.encode)
    written = sandbox.files.write_files([{"path": f"{FOLDER}/{name}", "data": name} for name in names])
    assert [entry.name for entry in written] == names
    assert names_inside(sandbox) == [name.encode() for name in names]
