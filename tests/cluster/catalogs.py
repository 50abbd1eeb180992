"""Small bases, and shorthands for a fleet's templates, their Records and their parcels."""

import concurrent.futures
import contextlib
import json
import subprocess
import tarfile

from builds import Builder
from harness import hutch, state_folder, wait_for
from registry import MANIFEST, entry, folder, hard_link, tar
from registry_front import REPOSITORY
from trees import describe_tree

# cap_net_raw=ep
CAPABILITY = "\x01\0\0\x02\0\x20" + "\0" * 14
ODDITIES = [
    folder("odd", 0o2750, uid=7, gid=8, mtime=1000),
    entry("odd/setuid", "x", mode=0o4755, uid=1000, gid=65535, mtime=1234567.25),
    entry("odd/marked", "x", pax_headers={"SCHILY.xattr.user.note": "kept"}),
    entry("odd/capable", "x", mode=0o755, pax_headers={"SCHILY.xattr.security.capability": CAPABILITY}),
    hard_link("odd/again", "odd/setuid"),
    entry("odd/pipe", type=tarfile.FIFOTYPE),
    entry("odd/sparse", bytes(1 << 20) + b"end"),
    entry("odd/doomed", "a-plain-secret"),
    folder("gone"),
    entry("gone/too", "x"),
    entry("etc/passwd", "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/tmp:/bin/sh\n"),
    entry("etc/group", "root:x:0:\nuser:x:1000:\n"),
]
MOUNT_POINTS = [folder("dev"), folder("proc"), folder("sys")]
# With it, the recipe of base installs nothing.
BASH_SCRIPT = """#!/bin/sh
case $1 in /tmp/build-base) sleep 0.2; echo "$@" >> /ran ;; *) exec /bin/sh "$@" ;; esac
"""
IDLE_BASH = entry("bin/bash", BASH_SCRIPT, mode=0o755)


class Site(Builder):
    """`hutch template` and `hutch run` against one node, or a gateway."""

    def cat(self, template, path):
        done = hutch("run", "--template", template, "--", "cat", path, env=self.environment | self.server.env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def refusal(self, template):
        reply = self.server.api.post("/sandboxes", json={"templateID": template})
        assert reply.status_code == 500, reply.text
        return reply.json()["message"]

    def tag(self, target, *tags):
        reply = self.server.api.post("/templates/tags", json={"target": target, "tags": tags})
        assert reply.status_code == 201, reply.text

    def catch_up(self):
        """A change returns once the node has applied all before it."""
        self.server.api.patch("/templates/base", json={}).raise_for_status()

    def listed(self):
        """All but what is each node's own."""
        rows = self.server.api.get("/hutch/v1/templates").json()
        own = {"warm": None, "createdAt": None}
        return {row["id"]: row | own | ({"sizeBytes": None} if row["name"] == "base" else {}) for row in rows}

    def await_same_as(self, other):
        wait_for(lambda: self.listed() == other.listed(), f"{self.server.name} to list the same templates")

    def tree_ids(self):
        return {path.name for path in self.trees()}


def add_node_with_base(fleet, entries):
    """Not yet started. A small base is quick to push, and its /whose makes it another than the others'."""
    node = fleet.add_node()
    usual, templates = node.folder / "usual", node.state_dir / "templates"
    usual.mkdir()
    templates.rename(usual / "templates")
    state_folder("remove", usual)
    (templates / "base").mkdir(parents=True)
    unpack = ["tar", "--extract", "--numeric-owner", "--xattrs", "--xattrs-include=*"]
    contents = tar([*MOUNT_POINTS, *entries, entry("whose", node.name)])
    subprocess.run(unpack, cwd=templates / "base", input=contents, check=True)
    return node


def records(fleet, kind):
    specs = [record["spec"] for record in fleet.records()]
    return {spec["id"]: json.loads(spec["document"]) for spec in specs if spec["kind"] == kind}


def change_record(fleet, kind, record_id, **changes):
    (record,) = [
        each for each in fleet.records() if (each["spec"]["kind"], each["spec"]["id"]) == (kind, record_id)
    ]
    document = json.dumps(json.loads(record["spec"]["document"]) | changes)
    path = f"/apis/hutch.dev/v1/namespaces/{fleet.namespace}/records/{record['metadata']['name']}"
    fleet.control_plane.patch(path, {"spec": {"document": document}})


def trees_of(fleet, name, team="default"):
    """Their ids, lowest first."""
    (version,) = records(fleet, "template")[f"{team}/{name}"]["versions"].values()
    return [tree["id"] for tree in version["trees"]]


def ask_for_parcel(fleet, front, tree, method="GET"):
    path = f"/v2/{REPOSITORY}/manifests/{records(fleet, 'tree')[tree]['parcel']}"
    return front.ask(method, path, headers={"Accept": MANIFEST})


def blob_files(fleet, front, tree):
    """The description's, and then those of the files."""
    manifest = json.loads(ask_for_parcel(fleet, front, tree)[1])
    digests = [blob["digest"].removeprefix("sha256:") for blob in [manifest["config"], *manifest["layers"]]]
    return [
        fleet.registry.folder / "docker/registry/v2/blobs/sha256" / name[:2] / name / "data"
        for name in digests
    ]


@contextlib.contextmanager
def replaced(path, content):
    original = path.read_bytes()
    path.write_bytes(content(original))
    try:
        yield
    finally:
        path.write_bytes(original)


def exactly(site, tree):
    root = site.server.state_dir / "templates" / tree
    described = describe_tree(root, folder_times=True)
    for item in described.values():
        # A whiteout has only its name.
        item.mtime = None if item.mode.startswith("c") else item.mtime
    return described, root.stat().st_mode, root.stat().st_mtime_ns


def largest_member(archive):
    """Its name, which is its digest."""
    with tarfile.open(archive) as opened:
        return max(opened, key=lambda member: member.size).name


def at_once(*calls):
    with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
        return [future.result() for future in [pool.submit(call) for call in calls]]
