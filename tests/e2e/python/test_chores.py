"""The file work that the agent does for a build, and how it starts commands in images of any kind."""

import contextlib
import itertools
import os
import random
import shutil

import pytest
from registry import run
from tree_programs import CAP_NET_BIND_SERVICE
from trees import describe_tree

from wire import collect, encode, frame, started_pid

ACCOUNTS = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nann:x:1000:50::/:/bin/sh",
    "etc/group": "staff:x:50:\nops:x:1001:\n",
}


def make(root, files):
    """A name that ends in a slash is a folder, and a content that starts with "->" a symlink."""
    root.mkdir(exist_ok=True)
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.endswith("/"):
            path.mkdir(exist_ok=True)
        elif content.startswith("->"):
            path.symlink_to(content[2:])
        else:
            path.write_text(content)
    return root


def files_of(root):
    return {
        str(path.relative_to(root)): f"->{os.readlink(path)}" if path.is_symlink() else path.read_text()
        for path in root.rglob("*")
        if path.is_symlink() or path.is_file()
    }


def owner_and_mode(path):
    status = path.lstat()
    return status.st_uid, status.st_gid, status.st_mode & 0o7777


class Chain:
    """A template's layers. As in a server, they and the upper layer are on two filesystems."""

    def __init__(self, where, stack, programs, agent):
        self.where, self.stack, self.programs, self.agent = where, stack, programs, agent
        self.numbers = itertools.count()
        self.pool = self.mount("tmpfs", "size=64m")
        self.layers = [self.folder(where), self.folder(where)]

    def folder(self, parent):
        return make(parent / str(next(self.numbers)), {})

    def mount(self, kind, options):
        point = self.folder(self.where)
        run("mount", "-t", kind, "-o", options, "test", point)
        self.stack.callback(run, "umount", point)
        return point

    def overlay(self, layers, more=""):
        lower = ":".join(map(str, layers))
        return self.mount("overlay", f"redirect_dir=on,metacopy=off,index=off,xino=on,lowerdir={lower}{more}")

    def step(self, script):
        """Returns the paths in the new layer."""
        upper, layer = self.folder(self.pool), self.folder(self.where)
        with contextlib.ExitStack() as self.stack:
            sandbox = self.overlay(self.layers, f",upperdir={upper},workdir={self.folder(self.pool)}")
            run("bash", "-ec", script, cwd=sandbox)
        with contextlib.ExitStack() as self.stack:
            before, after = self.overlay(self.layers), self.overlay([upper, *self.layers])
            stream = self.programs.chore("pack-changes", before, after, agent=self.agent)
            printed = self.programs.chore("place-layer", layer, 1 << 30, 1000, input=stream)
            self.layers.insert(0, layer)
            built = self.overlay(self.layers)
            assert describe_tree(built, folder_times=True) == describe_tree(after, folder_times=True)
        paths = sorted(describe_tree(layer))
        assert int(printed.split()[1]) == len(paths)
        return paths


@pytest.fixture(params=["container", "gvisor"])
def chain(request, programs, tmp_path):
    with contextlib.ExitStack() as stack:
        yield Chain(tmp_path, stack, programs, request.param)


def test_a_layer_holds_all_changes_and_no_more(chain):
    names = [
        "same/a",
        "d/same",
        "d/edited",
        "d/owned",
        "d/marked",
        "gone/x/y",
        "anew/old",
        "to-file/x",
        "to-folder",
    ]
    make(chain.layers[0], {**dict.fromkeys(names, "one"), "link": "->a"})
    script = f"""
        touch -r d/edited time; printf two >d/edited; touch -r time d/edited; rm time
        chown 7:8 d/owned; setfattr -n user.a -v b d/marked; chmod 2750 d
        setfattr -n security.capability -v 0x{CAP_NET_BIND_SERVICE.hex()} d/owned
        rm -r gone anew to-file to-folder; mkdir anew to-folder; touch to-file; ln -sfn b link
        ln d/edited hard; mkfifo fifo; echo x | dd of=sparse bs=1M seek=3; truncate -s 5M sparse"""

    assert chain.step(script) == [
        *[
            "anew",
            "anew/old",
            "d",
            "d/edited",
            "d/marked",
            "d/owned",
            "fifo",
            "gone",
            "hard",
            "link",
            "sparse",
        ],
        *["to-file", "to-folder"],
    ]
    assert (chain.layers[0] / "sparse").stat().st_blocks * 512 < 1 << 20
    assert chain.step("cat d/same") == []
    assert chain.step("mkdir gone; touch anew/old") == ["anew", "anew/old", "gone"]


def test_swapped_folders_whose_files_were_made_in_one_tick(chain):
    base = chain.layers[0]
    for _ in range(200):
        for top in "abc":
            shutil.rmtree(base / top, ignore_errors=True)
        # Nothing may look at them meanwhile, or the kernel would take finer times.
        for name in "a", "a/sub", "b", "b/sub", "c":
            (base / name).mkdir()
        for name in "a/sub/f", "b/sub/f", "c/f":
            fd = os.open(base / name, os.O_WRONLY | os.O_CREAT)
            os.write(fd, name[0].encode())
            os.close(fd)
        if len({path.stat().st_ctime_ns for path in base.glob("*/**/*")}) == 1:
            break
    else:
        pytest.fail("the clock is too fine to make twins")

    assert chain.step("mv a old; mv b a; rm -r c; mv old/sub c; rmdir old") == [
        "a",
        "a/sub",
        "a/sub/f",
        "b",
        "c",
        "c/f",
    ]


def test_random_steps(chain):
    chance = random.Random(1)
    verbs = (
        ["mkdir -p A"] * 3 + ["echo $RANDOM >A"] * 3 + ["rm -r A", "mv -T A B", "ln -T A B", "chown -h 3 A"]
    )
    sizes = []
    for _ in range(6):
        lines = ["RANDOM=1; set +e"]
        for verb in chance.choices(verbs, k=25):
            for letter in " A", ">A", " B":
                verb = verb.replace(
                    letter, letter[0] + "/".join(chance.choices("xyz", k=chance.randint(1, 3)))
                )
            lines.append(verb)
        sizes.append(len(chain.step("\n".join([*lines, "true"]))))
    assert min(sizes) > 0


def test_a_stream_is_whole_or_refused(programs, tmp_path):
    source = make(tmp_path / "source", {"a/b": "content", "link": "->..", "z": "12"})
    stream = programs.chore("pack-changes", "", source)
    targets = (make(tmp_path / "targets" / str(number), {}) for number in itertools.count())
    (tmp_path / "targets").mkdir()

    assert programs.chore("place-layer", next(targets), 9, 4, input=stream) == b"9 4\n"
    assert "template.max_size" in programs.refusal("place-layer", next(targets), 8, 4, input=stream)
    assert "template.max_files" in programs.refusal("place-layer", next(targets), 9, 3, input=stream)
    for size in [*range(0, len(stream), 23), len(stream) - 1]:
        assert "cut off" in programs.refusal("place-layer", next(targets), 9, 4, input=stream[:size])
    chance = random.Random(0)
    for _ in range(60):
        changed = bytearray(stream)
        changed[chance.randrange(len(stream))] = chance.randrange(256)
        assert programs.try_chore("place-layer", next(targets), 9, 4, input=changed).returncode in (0, 1)

    target = next(targets)
    programs.chore("place-layer", target, 9, 4, input=stream.replace(b"/a/b\0", b"../b\0"))
    assert files_of(target)["b"] == "content"


CONTEXT = {
    **{
        name: name
        for name in ["a.txt", "b.txt", ".c.txt", "é.md", "!.md", "[x]", "src/m.py", "src/deep/n.py"]
    },
    **{
        "src/link": "->m.py",
        "to-file": "->/a.txt",
        "to-src": "->../../src",
        "dangling": "->none",
        "empty/": "",
    },
}
SRC = {"m.py": "src/m.py", "deep/n.py": "src/deep/n.py", "link": "->m.py"}


def under(folder, files):
    return {f"{folder}/{name}": content for name, content in files.items()}


@pytest.fixture
def copy(programs, tmp_path):
    context = make(tmp_path / "context", CONTEXT)

    def run_copy(sources, destination, owner="", mode="", *, options=(), how=programs.chore):
        stream = programs.chore("pack-copy", *options, context, *sources.split())
        return how("place-copy", destination, owner, mode, root=make(tmp_path / "box", {}), input=stream)

    return run_copy


@pytest.mark.parametrize(
    ("sources", "destination", "there", "added"),
    [
        ("a.txt", "/x/y", {}, {"x/y": "a.txt"}),
        ("a.txt", "/x/y/", {}, {"x/y/a.txt": "a.txt"}),
        ("a.txt", "/x/.", {}, {"x/a.txt": "a.txt"}),
        ("../../a.txt", "/", {}, {"a.txt": "a.txt"}),
        ("a.txt", "/x", {"x/old": ""}, {"x/a.txt": "a.txt"}),
        ("a.*", "/x", {"x": "->/y", "y": "old"}, {"y": "a.txt"}),
        ("*.txt", "/x/", {}, under("x", {name: name for name in ["a.txt", "b.txt", ".c.txt"]})),
        (
            "[^a].txt [!é].md",
            "/x",
            {"x/": ""},
            under("x", {name: name for name in ["b.txt", "é.md", "!.md"]}),
        ),
        (r"?.md \[[v-y]]", "/", {}, {name: name for name in ["é.md", "!.md", "[x]"]}),
        ("src", "/x", {}, under("x", SRC)),
        ("a.txt *.none", "/x/", {}, under("x", {"a.txt": "a.txt"})),
        ("*.none", "/x/", {}, {}),
        ("src/**", "/x", {}, under("x", SRC)),
        ("to-src/", "/x", {}, under("x", SRC)),
        ("to-src/*", "/", {}, {"m.py": "src/m.py", "n.py": "src/deep/n.py", "link": "src/m.py"}),
        ("**/*.py", "/", {}, {"m.py": "src/m.py", "n.py": "src/deep/n.py"}),
        ("to-file", "/", {}, {"to-file": "a.txt"}),
        (
            "src",
            "/",
            {"deep": "->/lib", "lib/old": "", "m.py": "->lib/old"},
            {"lib/n.py": "src/deep/n.py", "m.py": "src/m.py", "link": "->m.py"},
        ),
    ],
)
def test_where_a_copy_goes(copy, tmp_path, sources, destination, there, added):
    box = make(tmp_path / "box", there)
    before = files_of(box)
    copy(sources, destination)
    assert files_of(box) == before | added


def test_a_copys_owners_modes_and_times(copy, tmp_path):
    box, context = make(tmp_path / "box", {**ACCOUNTS, "old/": ""}), tmp_path / "context"
    os.chown(context / "src/m.py", 4, 5)
    os.chmod(context / "src/m.py", 0o4711)
    os.chmod(context / "src", 0o700)
    os.chmod(box / "old", 0o1777)
    os.link(context / "src/m.py", context / "src/deep/hard")

    copy("src", "/kept")
    assert describe_tree(box / "kept", folder_times=True) == describe_tree(context / "src", folder_times=True)
    copy("src", "/old", "ann", "640")
    assert owner_and_mode(box / "old") == (0, 0, 0o1777)
    assert owner_and_mode(box / "old/deep") == owner_and_mode(box / "old/m.py") == (1000, 50, 0o640)
    for number, (owner, ids) in enumerate(
        {"77": (77, 77), "ann:ops": (1000, 1001), "3:staff": (3, 50)}.items()
    ):
        copy("empty", f"/{number}/new", owner)
        assert owner_and_mode(box / f"{number}") == owner_and_mode(box / f"{number}/new") == (*ids, 0o755)
    copy("src/m.py dangling", "/", options=["--as-root", "--keep-links"])
    assert owner_and_mode(box / "m.py") == (0, 0, 0o4711)
    assert os.readlink(box / "dangling") == "none"


def test_copies_that_are_refused(programs, copy, tmp_path):
    box = make(tmp_path / "box", {**ACCOUNTS, "x/deep": "", "y/m.py/": ""})
    for pattern in "none", "[", "a.txt/x", "dangling":
        assert f"'{pattern}'" in programs.refusal("pack-copy", tmp_path / "context", "a.txt", pattern)
    programs.chore("pack-copy", tmp_path / "context", "/*" * 62)
    assert "62 levels" in programs.refusal("pack-copy", tmp_path / "context", "/*" * 63)
    assert "end '/new' with a slash" in copy("*.txt", "/new", how=programs.refusal)
    assert "'bob'" in copy("a.txt", "/new", "bob", how=programs.refusal)
    assert "'none'" in copy("a.txt", "/new", "ann:none", how=programs.refusal)
    assert "'u+x'" in copy("a.txt", "/new", "", "u+x", how=programs.refusal)
    assert not (box / "new").exists()
    assert "folder over the file '/x/deep'" in copy("src", "/x", how=programs.refusal)
    assert "file over the folder '/y/m.py'" in copy("src", "/y", how=programs.refusal)


def test_a_cache_key_follows_the_content_alone(programs, tmp_path):
    def key(root):
        return programs.chore("pack-copy", "--as-root", "--no-times", root, ".")

    one, other = make(tmp_path / "1", CONTEXT), make(tmp_path / "2", dict(reversed(CONTEXT.items())))
    (one / "a.txt").write_bytes(b"a.txt" + bytes(300_000))
    os.truncate(other / "a.txt", 300_005)
    os.chown(other / "b.txt", 1, 1)
    for root, names in (one, "xy"), (other, "yx"):
        for name in names:
            os.setxattr(root / "b.txt", f"user.{name}", b"1")
    assert key(one) == key(other)
    os.chmod(other / "b.txt", 0o755)
    assert key(one) != key(other)


def test_texts_and_working_folders(programs, tmp_path):
    box = make(tmp_path / "box", ACCOUNTS)
    programs.chore("place-text", "/bin/run", "ann", "755", "EOF", root=box, input=b"script")
    programs.chore("place-text", "/bin", "", "", "EOF", root=box)
    programs.chore("make-folder", "/bin/a/b", "ann", root=box)

    assert files_of(box / "bin") == {"run": "script", "EOF": ""}
    assert owner_and_mode(box / "bin/EOF") == (0, 0, 0o644)
    assert {owner_and_mode(box / "bin" / name) for name in ["run", "a", "a/b"]} == {(1000, 50, 0o755)}
    assert "Not a directory" in programs.refusal("make-folder", "/bin/run", "", root=box)


def test_users_are_added_once(programs, tmp_path):
    box = make(tmp_path / "box", {**ACCOUNTS, "etc/shadow": "", "etc/skel/.config/rc": "rc", "bin/bash": ""})
    os.chmod(box / "bin/bash", 0o755)
    for arguments in ["user", "sudo"], ["user", "sudo"], ["ann:web"], ["4242:7", "sudo"], ["root", "sudo"]:
        programs.chore("add-user", *arguments, root=box)

    assert files_of(box / "etc") == {
        "passwd": ACCOUNTS["etc/passwd"] + "\nuser:x:1001:1000::/home/user:/bin/bash\n",
        "group": ACCOUNTS["etc/group"] + "user:x:1000:\nweb:x:1002:\n",
        "shadow": "user:*:::::::\n",
        "skel/.config/rc": "rc",
        "sudoers.d/hutch-1001": '"user" ALL=(ALL:ALL) NOPASSWD: ALL\n',
    }
    home = {name: each.owner for name, each in describe_tree(box / "home").items()}
    assert home == dict.fromkeys(["user", "user/.config", "user/.config/rc"], (1001, 1000))
    assert "cannot add" in programs.refusal("add-user", "two\nlines", root=box)

    bare = make(tmp_path / "bare", {})
    programs.chore("add-user", "user", root=bare)
    assert files_of(bare) == {
        "etc/passwd": "root:*:0:0:root:/root:/bin/sh\nuser:*:1000:1000::/home/user:/bin/sh\n",
        "etc/group": "root:x:0:\nuser:x:1000:\n",
    }


def test_welcome_touches_only_what_differs(programs, tmp_path):
    files = {
        "usr/local/bin/tool": "",
        "usr/local/etc": "->/etc",
        "home/user/a/b": "",
        "home/user/etc": "->/etc",
    }
    box = make(tmp_path / "box", {**files, "etc/passwd": "user:x:5:6::/home/user:\n"})
    programs.chore("welcome", root=box)

    assert {owner_and_mode(box / name) for name in ["code", "usr/local", "usr/local/bin"]} == {(0, 0, 0o777)}
    assert owner_and_mode(box / "usr/local/bin/tool") == (0, 0, 0o644)
    assert owner_and_mode(box / "etc") == (0, 0, 0o755)
    assert {each.owner for each in describe_tree(box / "home").values()} == {(5, 6)}
    changed = {path: path.lstat().st_ctime_ns for path in box.rglob("*")}
    programs.chore("welcome", root=box)
    assert {path: path.lstat().st_ctime_ns for path in box.rglob("*")} == changed
    programs.chore("welcome", root=make(tmp_path / "bare", {}))


def start(envd, program, *arguments, user="root", input=None, envs=None):
    message = {"process": {"cmd": program, "args": arguments, "envs": envs or {}}, "stdin": bool(input)}
    with envd.stream(f"/process.Process/Start?username={user}", frame(message)) as frames:
        if input:
            given = {"process": {"pid": started_pid(frames)}, "input": {"stdin": encode(input)}}
            assert envd.process("SendInput", given).is_success
        return collect(frames)


@pytest.mark.only("container", "gvisor", "microvm")
def test_chores_in_a_sandbox(sandbox, envd):
    def as_root(script):
        return sandbox.commands.run(script, user="root").stdout

    as_root("mkdir -p /from/sub; cd /from; echo text >sub/a; ln sub/a b; ln -s b c; chmod 4750 b")
    packed = start(envd, "/proc/self/exe", "pack-changes", "", "/from")
    assert (packed.exit_code, packed.stderr) == (0, b"")
    assert start(envd, "/proc/self/exe", "pack-copy", "/", "from").stdout == packed.stdout
    for chore in ["add-user", "Ann.b", "sudo"], ["make-folder", "/work/here", "Ann.b"], ["welcome"]:
        done = start(envd, "/proc/self/exe", *chore)
        assert (done.exit_code, done.stderr) == (0, b"")
    assert as_root("stat -c %U /work /home/Ann.b/.profile") == "Ann.b\nAnn.b\n"
    assert "NOPASSWD: ALL" in as_root("sudo -l -U Ann.b")

    placing = start(envd, "/proc/self/exe", "place-copy", "/to", "user", "", input=packed.stdout)
    assert (placing.exit_code, placing.stderr) == (0, b"")
    assert as_root("cd /to; cat c; stat -c '%U %a %h' sub/a") == "text\nuser 4750 2\n"


def test_users_as_docker_takes_them(envd):
    def identity(user):
        return (
            start(envd, "/bin/sh", "-c", "echo $(id -u) $(id -G) $HOME $PWD", user=user)
            .stdout.decode()
            .strip()
        )

    start(envd, "/bin/sh", "-c", "groupadd -g 77 crew && usermod -G crew user")
    assert identity("user") == identity("1000") == "1000 1000 77 /home/user /home/user"
    assert identity("user:crew") == identity("1000:77") == "1000 77 /home/user /home/user"
    assert identity("4242") == "4242 0 / /"
    assert identity("4242:9") == "4242 9 / /"
    assert "'none'" in start(envd, "/bin/true", user="user:none").error["message"]
    assert "'70000'" in start(envd, "/bin/true", user="70000").error["message"]


def test_the_shell_that_the_image_has(envd):
    def shell_says(script, *options):
        return start(envd, "/bin/bash", *options, "-c", script, envs={"PATH": "/opt:/usr/bin"}).stdout

    assert shell_says("echo $HUTCH_PATH; touch /etc/profile.d/00-hutch.sh", "-l") == b"\n"
    assert shell_says("echo $HUTCH_PATH", "-l") == b"/opt:/usr/bin\n"
    assert shell_says("echo $HUTCH_PATH$0; mv /bin/bash /opt") == b"/bin/bash\n"
    assert shell_says("echo $0; rm /opt/bash") == b"bash\n"
    assert shell_says("echo $0; rm /bin/sh") == b"/bin/sh\n"
    done = start(envd, "/bin/bash", "-c", "true")
    assert done.exit_code == 127 and b"no shell" in done.stderr
