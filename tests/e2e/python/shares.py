"""Sharing host folders as the CLI does, and as any user of the machine."""

import contextlib
import os
import socket
import struct

from travel import accepted

COPY_ON_WRITE, READ_ONLY, IN_PLACE = range(3)
ROOT = (0, 0, [])
# A uid, a gid and further groups.
ALICE = (41001, 42001, [42003, *range(43000, 43020)])
BOB = (41002, 42002, [])
TEAM_GROUP = 42003


@contextlib.contextmanager
def acting_as(caller):
    uid, gid, groups = caller
    before = os.getgroups()
    os.setgroups(groups)
    os.setegid(gid)
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(0)
        os.setgroups(before)


def door_of(server):
    return "/run/hutch-doors/" + accepted(server.api.get("/hutch/v1/server"))["share_door"]


def knock(server, caller=ALICE):
    path, door = door_of(server), socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with acting_as(caller):
        door.connect(path)
    return door


def hear(door):
    """Gives the share's id, or raises the refusal."""
    code, message, share = struct.unpack("i512s27sx", door.recv(1024))
    if code:
        raise OSError(-code, message.rstrip(b"\0").decode())
    return share.rstrip(b"\0").decode()


def offer(server, folder, mode=COPY_ON_WRITE, caller=ALICE):
    """The descriptor is opened by root, so that only the server's own checks stand in the way."""
    with knock(server, caller) as door, contextlib.ExitStack() as stack:
        descriptor = os.open(folder, os.O_PATH)
        stack.callback(os.close, descriptor)
        socket.send_fds(door, [struct.pack("II", 1, mode)], [descriptor])
        return hear(door)


def sharing(server, folder, mode=COPY_ON_WRITE, caller=ALICE, at="/workspace"):
    """The metadata of a create."""
    return {"hutch.shares": f"{offer(server, folder, mode, caller)}:{at}\n"}


def put(path, text="", owner=ALICE, mode=0o644):
    """Makes a file, or with no text a folder."""
    if text:
        path.write_text(text)
    else:
        path.mkdir()
    os.chown(path, *owner[:2])
    path.chmod(mode if text or mode != 0o644 else 0o755)
    return path


def fingerprint(folder):
    """All that could be changed about a tree."""

    def describe(path):
        status = path.lstat()
        return status.st_mode, status.st_uid, status.st_gid, status.st_size, status.st_ctime_ns

    return {path: describe(path) for path in [folder, *folder.rglob("*")]}


def diff(server, sandbox, **query):
    return accepted(server.api.get(f"/hutch/v1/sandboxes/{sandbox.sandbox_id}/diff", params=query))


def changes(server, sandbox, **query):
    found = diff(server, sandbox, path="/workspace", **query)["changes"]
    return {change["path"].removeprefix("/workspace/"): change["change"] for change in found}


def contents(server, sandbox, *paths, **body):
    """The mode and the bytes of each."""
    reply = server.api.post(
        f"/hutch/v1/sandboxes/{sandbox.sandbox_id}/diff/files", json={"paths": paths, **body}
    )
    assert reply.is_success, reply.text
    found, rest = [], reply.content
    while rest:
        line, _, rest = rest.partition(b"\n")
        mode, size = line.split()
        found.append((int(mode, 8), rest[: int(size)]))
        rest = rest[int(size) :]
    return found
