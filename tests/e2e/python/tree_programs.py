"""Runs hutch-images and the agents' chores with no more rights than a sandbox's root has."""

import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from harness import HUTCH

PROGRAMS = Path(HUTCH).parent / "src"
CAP_NET_BIND_SERVICE = bytes.fromhex("0100000200040000000000000000000000000000")


@dataclass
class Answer:
    output: bytes
    messages: list

    def all(self, kind):
        return [message[kind] for message in self.messages if kind in message]

    @property
    def result(self):
        assert "result" in self.messages[-1], self.messages
        return self.messages[-1]["result"]

    @property
    def error(self):
        return self.messages[-1]["error"]


class Programs:
    def __init__(self, namespace):
        self.namespace = namespace

    def run(self, *command, **options):
        command = ["nsenter", f"--user={self.namespace}", *map(str, command)]
        return subprocess.run(command, capture_output=True, timeout=60, **options)

    def images(self, command, **order):
        order = json.dumps({"max_size": 1 << 30, "max_files": 10_000, **order}, default=str)
        done = self.run(PROGRAMS / "hutch-images", command, env={**os.environ, "HUTCH_ORDER": order})
        answer = Answer(done.stdout, list(map(json.loads, done.stderr.splitlines())))
        assert done.returncode == len(answer.all("error"))
        return answer

    def try_chore(self, *arguments, root=None, input=b"", agent="container"):
        """With `root`, that folder stands for the sandbox."""
        program = PROGRAMS / f"{agent}-agent"
        if not root:
            return self.run("bash", "-c", 'exec -a /proc/self/exe "$@"', "", program, *arguments, input=input)
        shutil.copy(program, root / ".agent")
        try:
            return self.run("chroot", root, "/.agent", *arguments, input=input)
        finally:
            (root / ".agent").unlink()

    def chore(self, *arguments, **options):
        done = self.try_chore(*arguments, **options)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout

    def refusal(self, *arguments, **options):
        done = self.try_chore(*arguments, **options)
        assert (done.returncode, done.stderr.count(b"\n")) == (1, 1), done.stderr
        return done.stderr.decode()


@pytest.fixture(scope="session")
def programs():
    command = ["unshare", "--user", "sh", "-c", "echo; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        for name in "uid_map", "gid_map":
            Path(f"/proc/{holder.pid}/{name}").write_text("0 0 65536")
        yield Programs(f"/proc/{holder.pid}/ns/user")
