"""How each language's kernel is started and spoken to."""

import glob
import json
import os
import re
import shlex
import sys
from collections.abc import Mapping

from .. import lines
from .http import Refusal

ROOT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
KERNELSPEC_FOLDERS = ("/root/.local/share/jupyter", "/usr/local/share/jupyter", "/usr/share/jupyter")
ALIASES = {"js": "javascript", "ts": "typescript"}


class Language:
    """Its kernel starts in ROOT, so that no file of the user's stands in for one of its modules.

    The program is given the descriptors for requests and for lines, and the folder to move to.
    """

    # Sent to the kernel along with SIGINT.
    interrupt_request = b""

    def __init__(self, name: str, *program: str) -> None:
        self.name = name
        self.program = program

    def check(self, code: str, env: Mapping[str, str]) -> None:
        """Refuses a cell that the kernel could not be given."""

    def request(self, code: str, env: Mapping[str, str], sandbox_env: Mapping[str, str | None]) -> bytes:
        """`env` holds for this cell. `sandbox_env` is what has changed since the last; None unsets."""
        return lines.encode({"code": code, "env": env, "sandbox_env": sandbox_env})


class Node(Language):
    interrupt_request = lines.encode({"interrupt": True})

    def __init__(self, name: str) -> None:
        # Breaking off a callback leaves the stack of async hooks uneven, which Node would die of.
        super().__init__(name, "node", "--no-force-async-hooks-checks", f"{ROOT}/node/kernel.mjs", name)


class Bash(Language):
    """Bash reads no JSON, so a request is one command line for it."""

    _NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)

    def __init__(self) -> None:
        super().__init__("bash", "bash", f"{ROOT}/kernel.bash")

    def check(self, code: str, env: Mapping[str, str]) -> None:
        if "\0" in code:
            raise Refusal(400, "cannot run a cell that holds a NUL in bash")
        for name in env:
            if not self._NAME.fullmatch(name):
                raise Refusal(400, f"cannot set {name!r} in bash: use letters, digits and _ in its name")

    def request(self, code: str, env: Mapping[str, str], sandbox_env: Mapping[str, str | None]) -> bytes:
        changes = "".join(
            f"unset {name}; " if value is None else f"export {name}={shlex.quote(value)}; "
            for name, value in sandbox_env.items()
            if self._NAME.fullmatch(name)
        )
        assignments = "".join(f"{name}={shlex.quote(value)} " for name, value in env.items())
        cell = shlex.quote(code.removeprefix("\ufeff").replace("\r\n", "\n"))
        # Not in a function, where `declare` would make variables that end with the cell.
        run = f"{assignments}. {ROOT}/cell.bash </dev/null 2>&62 61>&- 62>&-"
        return f"__cell_begin; {changes}__cell_code={cell}; {run}\n".encode(errors="replace")


_BUILT_IN = {
    language.name: language
    for language in (
        Language("python", sys.executable, "-m", "hutch_interpreter.kernels.python"),
        Node("javascript"),
        Node("typescript"),
        Bash(),
    )
}


def _kernelspecs() -> dict[str, str]:
    """The files of the installed Jupyter kernels, by their language."""
    found: dict[str, str] = {}
    for folder in KERNELSPEC_FOLDERS:
        for path in sorted(glob.glob(f"{folder}/kernels/*/kernel.json")):
            try:
                with open(path, encoding="utf-8-sig") as file:
                    found.setdefault(json.load(file)["language"].lower(), path)
            except (OSError, ValueError, LookupError, TypeError, AttributeError) as failure:
                print(f"cannot read the kernel in {path}: {failure!r}", file=sys.stderr)
    return found


def canonical_name(name: str | None) -> str:
    name = (name or "").strip().lower() or "python"
    return ALIASES.get(name, name)


def find(name: str) -> Language:
    if name in _BUILT_IN:
        return _BUILT_IN[name]
    specs = _kernelspecs()
    if name in specs:
        return Language(name, sys.executable, "-m", "hutch_interpreter.kernels.bridge", specs[name])
    cure = (
        "create the sandbox from the template code-interpreter-r-java"
        if name in ("r", "java")
        else "install a Jupyter kernel for it"
    )
    installed = ", ".join(sorted({*_BUILT_IN, *specs}))
    raise Refusal(404, f"the language {name} is not installed: {cure}, or use one of {installed}")
