"""MCP's run_code, in the default template."""

import base64

import pytest
from mcp_clients import Bare, connect, find, job_in, use
from travel import accepted


@pytest.mark.parametrize("transport", ["stdio", "http"])
async def test_a_plot_comes_back_as_an_image_and_variables_stay(recipe_server, transport):
    async with connect(recipe_server, transport) as client:
        await use(client, "run_code", code="import matplotlib.pyplot as plt; sold = [1, 3, 2]")
        text, image = (await client.call_tool("run_code", {"code": "plt.plot(sold); sum(sold)"})).content
        assert text.text == "6\n[the code ran to its end]\n"
        assert (image.type, image.mime_type) == ("image", "image/png")
        assert base64.b64decode(image.data).endswith(b"IEND\xaeB`\x82")


def test_cells_tell_of_errors_limits_denials_and_approvals(recipe_server):
    session = Bare(recipe_server, template="code-interpreter-v1", metadata="hutch.rules=ask command *launch*")

    def run(code, **arguments):
        return session.use("run_code", code=code, **arguments)

    failed = run("kept = 7; print('a\\0b'); 1 / 0", fails=True)
    assert failed.startswith("a\\x00b\n")
    assert "[the code failed with ZeroDivisionError: division by zero]" in failed
    assert run("echo $((6 * 7))", language="bash").startswith("42\n")
    assert "cobol" in run("1", language="cobol", fails=True)
    assert "[40000 rows x 3 columns]" in run("import pandas; pandas.DataFrame([['\"{', 2, 3]] * 40000)")
    assert "too large to show" in run("'x' * 9_000_000")
    assert "offset=" in run("print('x' * 100_000)")

    pictures = "import PIL.Image\nfor _ in range(10): display(PIL.Image.new('RGB', (1, 1)))"
    text, *images = session.result("run_code", code=pictures)["content"]
    assert (len(images), "images left out: 2" in text["text"]) == (8, True)

    assert "interrupted at its timeout" in run("import time; time.sleep(600)", timeout=3, fails=True)
    denied = run("import urllib.request; urllib.request.urlopen('http://closed.test')", fails=True)
    assert "closed.test" in denied and "ask the user" in denied

    waiting = run("print('launch', kept)")
    approval = find(r"waiting for approval (\w+)", waiting)
    accepted(recipe_server.api.post(f"/hutch/v1/approvals/{approval}/approve"))
    assert session.use("get_output", job=job_in(waiting)).startswith("launch 7\n")
    session.end()
