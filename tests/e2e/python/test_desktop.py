"""The desktop, through e2b-desktop."""

import io
import socket
from urllib.parse import urlsplit

import pytest
from e2b_desktop import Sandbox
from harness import wait_for
from PIL import Image
from websockets.sync.client import connect


@pytest.fixture(scope="module")
def desktop(recipe_server):
    with Sandbox.create(**recipe_server.options) as sandbox:
        until(sandbox, "xdotool search --onlyvisible --class xfce4-panel")
        yield sandbox


def until(desktop, condition):
    desktop.commands.run(f"until {condition}; do sleep .1; done")


def test_a_program_is_launched_clicked_typed_into_and_seen(desktop):
    def is_red():
        red, green, _ = Image.open(io.BytesIO(desktop.screenshot())).convert("RGB").getpixel((400, 300))
        return red > 150 > 2 * green

    middle = tuple(side // 2 for side in desktop.get_screen_size())
    assert middle == (512, 384) and not is_red()
    desktop.launch("xfce4-terminal")
    until(desktop, "xdotool getactivewindow getwindowname | grep user@")
    desktop.left_click(*middle)
    assert desktop.get_cursor_position() == middle
    desktop.write("tput setab 1; clear", delay_in_ms=10)
    desktop.press("enter")
    wait_for(is_red, "the terminal to turn red")


def test_the_live_view_comes_through_the_relay(recipe_server, desktop):
    desktop.stream.start(require_auth=True)
    address = urlsplit(desktop.stream.get_url())
    page = recipe_server.http.get(address.path, headers={"Host": address.netloc})
    assert page.status_code == 200 and "noVNC" in page.text
    link = socket.create_connection(("127.0.0.1", recipe_server.port))
    with connect(f"ws://{address.netloc}/websockify", sock=link) as view:
        assert view.recv(30).startswith(b"RFB 003")
    desktop.stream.stop()
