"""Runs in a sandbox, as root. "make" leaves one of each kind of change, and "list" describes them all."""

import contextlib
import hashlib
import json
import os
import shutil
import socket
import stat
import struct
import sys

HOME = "/srv/belongings"
REPLACED, RENAMED, DELETED, CHANGED = "/usr/share/doc", "/usr/share/moved", "/etc/motd", "/etc/issue"
DEPTH = 60
# gVisor makes up inode numbers, and shows times of its own clock until it reads them from the disk anew.
IS_GVISOR = os.environ["HUTCH_ISOLATION"] == "gvisor"


def write(path, data=b"x"):
    with open(path, "wb") as file:
        file.write(data)


def make():
    shutil.rmtree(REPLACED)
    os.mkdir(REPLACED)
    write(f"{REPLACED}/only")
    os.rename("/usr/share/common-licenses", RENAMED)
    os.unlink(DELETED)
    os.chmod(CHANGED, 0o600)

    os.mkdir(HOME)
    os.chdir(HOME)
    for number in range(20):
        write(f"gap{number}")
    write("random", os.urandom(700_000))
    for number in range(20):
        os.unlink(f"gap{number}")
    write(b"\xff\n odd")
    write("#257")
    with open("sparse", "wb") as file:
        file.seek(1 << 30)
        file.write(b"middle")
        file.truncate(1 << 31)
    os.mkdir("private", 0o700)
    os.link("random", "private/twin")
    os.symlink("/nowhere", "link")
    os.lchown("link", 12, 34)
    write("setuid")
    os.chown("setuid", 1000, 65534)
    os.chmod("setuid", 0o6751)
    os.utime("setuid", ns=(1_000_000_001, 2_000_000_002))
    # gVisor keeps these in its memory, or has none.
    with contextlib.suppress(OSError):
        os.mkfifo("fifo")
        os.link("fifo", "private/fifo")
        socket.socket(socket.AF_UNIX).bind("socket")
    for path, name, value in [
        ("random", "user.note", b"\0\1"),
        ("private", "user.empty", b""),
        ("setuid", "security.capability", struct.pack("<5I", 0x02000001, 1 << 10, 0, 0, 0)),
    ]:
        with contextlib.suppress(OSError):
            os.setxattr(path, name, value)
    for _ in range(DEPTH):
        os.mkdir("d" * 100)
        os.chdir("d" * 100)
    write("deep")


def describe(name, is_own):
    facts = os.lstat(name)
    row = {"mode": oct(facts.st_mode), "owner": [facts.st_uid, facts.st_gid], "time": facts.st_mtime_ns}
    with contextlib.suppress(OSError):
        row["attributes"] = {key: os.getxattr(name, key).hex() for key in os.listxattr(name)}
    if not stat.S_ISDIR(facts.st_mode):
        # A node's templates share their files, so the links of those vary.
        row |= {"size": facts.st_size, "links": is_own and facts.st_nlink}
    if IS_GVISOR and name != "setuid":
        del row["time"]
    if stat.S_ISLNK(facts.st_mode):
        row["target"] = os.readlink(name)
    elif name == "sparse":
        with open(name, "rb") as file:
            file.seek(1 << 30)
            row |= {"content": file.read(6).hex(), "is_sparse": facts.st_blocks < 1000}
    elif stat.S_ISREG(facts.st_mode):
        with open(name, "rb") as file:
            row["content"] = hashlib.sha256(file.read()).hexdigest()
    if is_own and not IS_GVISOR and (stat.S_ISREG(facts.st_mode) or stat.S_ISDIR(facts.st_mode)):
        row["number"] = facts.st_ino
    return row


def describe_folder(prefix, is_own):
    rows = {}
    for name in sorted(os.listdir()):
        rows[f"{prefix}/{name[:8]}"] = describe(name, is_own)
        if stat.S_ISDIR(os.lstat(name).st_mode):
            os.chdir(name)
            rows |= describe_folder(f"{prefix}/{name[:8]}", is_own)
            os.chdir("..")
    return rows


def list_all():
    rows = {CHANGED: describe(CHANGED, is_own=False)}
    rows["gone"] = [not os.path.lexists(path) for path in (DELETED, "/usr/share/common-licenses")]
    for folder in (HOME, REPLACED, RENAMED):
        os.chdir(folder)
        rows |= describe_folder(folder, folder == HOME)
    print(json.dumps(rows))


{"make": make, "list": list_all}[sys.argv[1]]()
