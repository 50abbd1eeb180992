"""Describes file trees, and has umoci say what an image's should be."""

import hashlib
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from registry import run


@dataclass
class Described:
    mode: str
    owner: tuple
    content: str | None  # a file's digest, or a link's text
    first_name: str  # of those that are hard links to one file
    xattrs: dict
    mtime: int | None


def describe_tree(root, *, times=True, folder_times=False):
    """Maps each path below the root to all that an image says of it."""
    described, first_names = {}, {}
    for path in sorted(Path(root).rglob("*")):
        name, status = str(path.relative_to(root)), path.lstat()
        is_folder = stat.S_ISDIR(status.st_mode)
        content = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
        if stat.S_ISREG(status.st_mode):
            content = hashlib.sha256(path.read_bytes()).hexdigest()
        described[name] = Described(
            stat.filemode(status.st_mode),
            (status.st_uid, status.st_gid),
            content,
            name if is_folder else first_names.setdefault((status.st_dev, status.st_ino), name),
            {key: os.getxattr(path, key) for key in os.listxattr(path, follow_symlinks=False)},
            status.st_mtime_ns if (folder_times if is_folder else times) else None,
        )
    return described


def umoci_unpack(layout_path, tag, bundle):
    """Returns the image's tree, which lies in the new folder `bundle`."""
    run("umoci", "unpack", "--image", f"{layout_path}:{tag}", bundle)
    return Path(bundle) / "rootfs"
