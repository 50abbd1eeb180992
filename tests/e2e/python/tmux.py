"""A real terminal emulator."""

import re
import subprocess

from harness import wait_for


class Tmux:
    """One command, by default a shell, in a server of its own."""

    def __init__(self, folder, command="env PS1='outside> ' bash --norc", size=(150, 30), **options):
        self.socket = folder / "tmux"
        self("new-session", "-d", "-x", str(size[0]), "-y", str(size[1]), command, **options)

    def __call__(self, *arguments, check=True, **options):
        command = ["tmux", "-f", "/dev/null", "-S", self.socket, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=check, **options).stdout

    def enter(self, line):
        self("send-keys", "-l", line)
        self("send-keys", "Enter")

    def expect(self, pattern):
        return wait_for(lambda: re.search(pattern, self("capture-pane", "-peJ"), re.MULTILINE), pattern)
