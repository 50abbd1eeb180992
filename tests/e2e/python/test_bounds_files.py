"""The limits on the CLI's files, Dockerfiles and images, with a cap on memory and processor time."""

import json
import os
import subprocess

import pytest
from harness import HUTCH, KIB, MIB, caps
from registry import Layout, entry, tar
from test_bounds import Limit, assert_documented, assert_names
from test_pulls import PROGRAM, layout_entries

pytestmark = pytest.mark.memory
CAPS = caps(256 * MIB, 20)


class Desk:
    """Each method gives the message with which a program refused, or None."""

    def __init__(self, folder):
        self.folder = folder

    def write(self, name, content):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return self.folder / name

    def hutch(self, *arguments, next_complaint=None, environment=None):
        command = [*CAPS, HUTCH, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
        assert done.returncode in (0, 1, 2), done
        return None if done.returncode == 0 or (next_complaint or "\0") in done.stderr else done.stderr

    def alone(self, command, *arguments):
        """What passes the CLI's own checks then finds no server."""
        return self.hutch(
            command, "--state-dir", self.folder, *arguments, next_complaint="no server is running"
        )

    def dockerfile(self, text, ignored=""):
        self.write("Dockerfile", text)
        self.write(".dockerignore", ignored)
        return self.alone("template", "build", "t", self.folder)

    def instructions(self, text):
        return self.dockerfile("FROM base\n" + text)

    def ignored(self, text):
        return self.dockerfile("FROM base\nCOPY . /", text)

    def config(self, text):
        path = self.write("hutch.ini", text)
        return self.hutch("gateway", "--config", path, next_complaint="cluster.credentials is missing")

    def typed_secret(self, size):
        command = [*CAPS, HUTCH, "secret", "set", "S", "--state-dir", self.folder]
        ours, its = os.openpty()
        options = {"stdin": its, "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        with open(ours, "wb") as keyboard, open(its), subprocess.Popen(command, **options) as cli:
            assert cli.stderr.read(len("Value of S: ")) == "Value of S: "
            keyboard.write(b"a" * size + b"\n")
            keyboard.flush()
            said = cli.communicate(timeout=120)[1]
        return None if "no server is running" in said else said

    def archive(self, entries):
        (self.folder / "store").mkdir(exist_ok=True)
        order = {
            "store": self.folder / "store",
            "max_size": 1 << 30,
            "file": self.write("a.tar", tar(entries)),
        }
        environment = {"HUTCH_ORDER": json.dumps(order, default=str), "PATH": os.environ["PATH"]}
        done = subprocess.run([*CAPS, PROGRAM, "import"], env=environment, capture_output=True, timeout=120)
        assert done.returncode in (0, 1), done
        return json.loads(done.stderr.splitlines()[-1]).get("error")

    def image(self, layers=1, indexes=0, config=None, beside=()):
        layout = Layout(self.folder / os.urandom(8).hex())
        image = layout.image([[entry("a")]] * layers, config, compression=None)
        for _ in range(indexes):
            image = layout.index([image])
        layout.tag("t", image)
        return self.archive([*layout_entries(layout), *beside])


def lines(count, size):
    return "".join("#" * (size - 1) + "\n" for _ in range(count // size)) + "#" * (count % size)


def webhooks(count):
    secret = "whsec_" + "A" * 32
    return "".join(f"[webhook.w{n}]\nurl = https://w.test\nsecret = {secret}\n" for n in range(count))


def nested_presets(count):
    return "[presets]\np0 = a.test\n" + "".join(f"p{n} = @p{n - 1}\n" for n in range(1, count))


LIMITS = [
    Limit("A Dockerfile", "1 MiB", MIB, lambda d, n: d.instructions(lines(n - 10, 80))),
    Limit("A Dockerfile", "100", 100, lambda d, n: d.dockerfile("FROM base\n" * n)),
    Limit("A Dockerfile", "1,000", 1000, lambda d, n: d.instructions("USER a\n" * (n - 1))),
    Limit("A Dockerfile", "20,000", 20_000, lambda d, n: d.instructions("EXPOSE" + " 1" * (n - 1))),
    Limit("An instruction", "128 KiB", 128 * KIB, lambda d, n: d.instructions("RUN ".ljust(n, "a")), 1),
    Limit("An instruction", "16", 16, lambda d, n: d.instructions("USER " + "${a:-" * n + "b" + "}" * n)),
    Limit("A `.dockerignore`", "1 MiB", MIB, lambda d, n: d.ignored(lines(n, 80))),
    Limit("A `.dockerignore`", "32", 32, lambda d, n: d.ignored("a*" * n)),
    Limit("An image", "256", 256, lambda d, n: d.image(layers=n)),
    Limit("An image", "4", 4, lambda d, n: d.image(indexes=n)),
    Limit("An image", "4 MiB", 4 * MIB, lambda d, n: d.image(config={"A": "a" * n}), KIB),
    Limit("An archive of images", "512", 512, lambda d, n: d.image(beside=[entry("a" * n)])),
    Limit("An archive of images", "16,384", 16384, lambda d, n: d.image(beside=[entry("a")] * (n - 5))),
    Limit("`--publish`", "16", 16, lambda d, n: d.alone("run", *["--publish=0:80"] * n)),
    Limit(
        "Volumes and host folders",
        "8",
        8,
        lambda d, n: d.alone("run", *(f"--mount={d.folder}:/m{i}:ro" for i in range(n))),
    ),
    Limit("A secret that is typed at a terminal", "4,094", 4094, Desk.typed_secret),
    Limit("The config file", "1 MiB", MIB, lambda d, n: d.config(lines(n, 80))),
    Limit(
        "The config file",
        "8,190",
        8190,
        lambda d, n: d.config("[egress]\ndefault = a.test".ljust(n + 9, ",")),
    ),
    Limit("The config file", "4", 4, lambda d, n: d.config(nested_presets(n))),
    Limit("Resolvers", "8", 8, lambda d, n: d.config("[egress]\nresolver =" + " ::1" * n)),
    Limit("Resolvers", "8", 8, lambda d, n: d.config(webhooks(n))),
    Limit("An entry", "253", 253, lambda d, n: d.config("[egress]\ndefault = " + ("a." * 100).ljust(n, "a"))),
]


@pytest.mark.parametrize("limit", LIMITS, ids=lambda it: f"{it.what}: {it.figure}")
def test_a_limit_can_be_reached_and_is_named_when_passed(tmp_path, limit):
    assert_documented(limit.what, limit.figure)
    assert limit.attempt(Desk(tmp_path), limit.most - limit.overhead) is None
    assert_names(limit.attempt(Desk(tmp_path), limit.most + 1), limit.figure)


def test_cp_takes_folders_of_a_bounded_depth_both_ways(sandbox, tmp_path):
    assert_documented("Folders that `hutch cp` copies", "128")
    desk, there = Desk(tmp_path), f"{sandbox.sandbox_id}:d"
    deepest = desk.write("d/" * 128 + "f", "deep")
    assert desk.hutch("cp", tmp_path / "d", there) is None
    deepest.unlink()
    assert desk.hutch("cp", there, tmp_path) is None and deepest.read_text() == "deep"
    (deepest.parent / "d").mkdir()
    assert_names(desk.hutch("cp", tmp_path / "d", f"{there}2"), "128")


def test_a_profile_has_a_bounded_size(server, tmp_path):
    assert_documented("A profile", "256 KiB")
    desk, environment = Desk(tmp_path), os.environ | {"XDG_CONFIG_HOME": str(tmp_path)}

    def attempt(size):
        desk.write("hutch/profiles/own.json", "{}".ljust(size))
        return desk.hutch(
            "run", "own", tmp_path, next_complaint='"command" is missing', environment=environment
        )

    assert attempt(256 * KIB) is None
    assert_names(attempt(256 * KIB + 1), "256 KiB")
