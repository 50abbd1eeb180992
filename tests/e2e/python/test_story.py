"""What a user does first: upload a project, build it, test it, take the result."""

import io
import tarfile

import pytest
from e2b import CommandExitException, Sandbox

from guest import output

C_PROJECT = {
    "Makefile": "check: sum\n\t./sum 2 3 | grep -x 5\n\t@echo passed\nsum: sum.o add.o\n",
    "add.c": "int add(int a, int b) { return a + b; }\n",
    "sum.c": "#include <stdio.h>\n#include <stdlib.h>\nint add(int, int);\n"
    'int main(int n, char **v) { printf("%d\\n", add(atoi(v[1]), atoi(v[2]))); }\n',
}

PYTHON_PROJECT = {
    "shapes/__init__.py": "def area(width, height):\n    return width + height\n",
    "test_shapes.py": "import unittest, shapes\n"
    "class Area(unittest.TestCase):\n"
    "    def test_area(self):\n"
    "        self.assertEqual(shapes.area(2, 3), 6)\n",
}


def upload(sandbox, project):
    sandbox.files.write_files([{"path": f"project/{name}", "data": text} for name, text in project.items()])


def test_a_c_project_with_only_the_environment_set(server):
    streamed = []
    with Sandbox.create() as sandbox:
        upload(sandbox, C_PROJECT)
        sandbox.commands.run("make check", cwd="/home/user/project", on_stdout=streamed.append)
        sandbox.commands.run("tar -czf result.tgz -C project sum")
        archive = sandbox.files.read("result.tgz", format="bytes")

    assert "".join(streamed).endswith("5\npassed\n")
    with tarfile.open(fileobj=io.BytesIO(archive)) as result:
        assert result.extractfile("sum").read(4) == b"\x7fELF"
    assert not sandbox.is_running()


def test_a_python_project_fails_is_mended_and_passes(sandbox):
    upload(sandbox, PYTHON_PROJECT)
    sandbox.commands.run("python -m venv venv && venv/bin/pip --version")
    run_tests = "cd project && ../venv/bin/python -B -m unittest"

    with pytest.raises(CommandExitException, match="5 != 6"):
        sandbox.commands.run(run_tests)
    path = "project/shapes/__init__.py"
    sandbox.files.write(path, sandbox.files.read(path).replace("+", "*"))
    assert sandbox.commands.run(run_tests).stderr.endswith("OK\n")


def test_a_node_project(sandbox):
    upload(sandbox, {"package.json": '{"scripts": {"test": "node -p 6*7"}}'})
    assert output(sandbox, "cd project && npm --silent --offline test") == "42"


def test_git_through_the_sdk(sandbox):
    origin, clone = "/home/user/project", "/home/user/clone"
    upload(sandbox, C_PROJECT)
    sandbox.git.configure_user("Ada", "ada@example.com")
    sandbox.git.init(origin, initial_branch="main")
    assert not sandbox.git.status(origin).is_clean
    sandbox.git.add(origin)
    sandbox.git.commit(origin, "Add the sum")
    sandbox.git.clone(origin, clone)

    assert sandbox.git.branches(clone).current_branch == "main"
    assert sandbox.files.read(f"{clone}/add.c") == C_PROJECT["add.c"]


def test_the_base_template_has_its_tools_and_folders(sandbox):
    tools = "bash python pip node npm git curl gcc make ps pgrep ip ss sudo".split()
    assert len(output(sandbox, f"command -v {' '.join(tools)}").splitlines()) == len(tools)
    assert output(sandbox, "stat -c %U:%G /home/user") == "user:user"
    sandbox.commands.run("touch /code/a /usr/local/a /tmp/a /dev/shm/a")
