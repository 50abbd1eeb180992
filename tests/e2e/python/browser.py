"""Debian's Chromium, signed in to the console."""

import contextlib
import os
import shutil
from pathlib import Path

from outside.client import succeed
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-background-networking", "--disable-component-update", "--disable-quic"]
# A folder, for whoever wants to look at the pages.
SCREENSHOTS = os.environ.get("HUTCH_SCREENSHOTS")

# The limit only turns a hang into a failure.
expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    assert (program := shutil.which("chromium")), "chromium is not on PATH"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET)


class Console:
    """Collects what no page may do: throw, open a dialog unasked, or load from elsewhere."""

    def __init__(self, context, server):
        self.page, self.server, self.faults = context.new_page(), server, []
        self.page.on("pageerror", lambda error: self.faults.append(str(error)))
        self.page.on("dialog", self.answer)
        self.page.on("request", self.note)

    def answer(self, dialog):
        if dialog.type != "confirm":
            self.faults.append(dialog.message)
        dialog.accept()

    def note(self, request):
        is_own = request.url.startswith((self.server.url, "data:", "blob:"))
        if request.frame == self.page.main_frame and not is_own:
            self.faults.append(request.url)

    def sign_in(self, *options, key=None):
        self.page.goto(succeed(self.server, "console", *options, key=key).strip())
        expect(self.page.get_by_role("button", name="Sign out")).to_be_visible()
        return self

    def go(self, *words):
        self.page.goto(f"{self.server.url}/#/{'/'.join(words)}")

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def enter(self, name):
        """By the keyboard, which need not wait for a button to hold still."""
        self.page.get_by_role("button", name=name, exact=True).first.press("Enter")

    def shows(self, text):
        expect(self.page.locator("body")).to_contain_text(text)

    def look(self, name):
        """At a phone's width too, where nothing may stick out."""
        usual = self.page.viewport_size
        for variant, size, scheme in [
            ("phone", {"width": 375, "height": 740}, "dark"),
            ("wide", usual, "light"),
        ]:
            self.page.set_viewport_size(size)
            assert self.page.evaluate("document.documentElement.scrollWidth") <= size["width"], name
            if SCREENSHOTS:
                self.page.emulate_media(color_scheme=scheme)
                self.page.wait_for_timeout(500)
                self.page.screenshot(path=Path(SCREENSHOTS) / f"{name}-{variant}.png", full_page=True)
