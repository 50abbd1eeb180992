"""How soon a page of the console is usable, with much to show against little. scripts/bench runs this."""

import http.client
import json
import os
import shutil
import statistics
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Page, sync_playwright

BAR = 2
FEW = 10
WARM_UP_ROUNDS = 2
SMALL = {"hutch.memory_mb": "64", "hutch.disk_mb": "64"}
# Notes when the first frame with a row of real content has been drawn.
WATCH = """window.usableAt = new Promise((resolve) => new MutationObserver((_, observer) => {
    if (!document.querySelector("tbody a, .timeline li")) return;
    observer.disconnect();
    requestAnimationFrame(() => setTimeout(() => resolve(performance.now())));
}).observe(document, { childList: true, subtree: true }));"""

own = threading.local()


def call(method: str, path: str, body: object = None, key: str = os.environ["E2B_API_KEY"]) -> Any:
    if not hasattr(own, "connection"):
        own.connection = http.client.HTTPConnection(urlsplit(os.environ["E2B_API_URL"]).netloc)
    own.connection.request(method, path, json.dumps(body or {}), {"X-API-Key": key})
    reply = own.connection.getresponse()
    text = reply.read()
    if reply.status >= 300:
        sys.exit(f"bench: {method} {path} gave {reply.status}: {text!r}")
    return json.loads(text or "null")


def repeat(count: int, work: Callable[[], Any]) -> list[Any]:
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(lambda _: work(), range(count)))


def make_team(name: str, sandboxes: int, events: int) -> tuple[str, str]:
    """Gives its key, and the id of its sandbox with that many events."""
    key = call("POST", "/hutch/v1/keys", {"team": name, "scopes": ["admin"]})["key"]
    order = {"templateID": "base", "timeout": 3600, "metadata": SMALL}
    sandbox = repeat(sandboxes, lambda: call("POST", "/v2/sandboxes", order, key))[0]["sandboxID"]
    # Each is a line of the timeline.
    allow = f"/hutch/v1/sandboxes/{sandbox}/network/allow"
    repeat(events - 1, lambda: call("POST", allow, {"entries": ["a.test"]}, key))
    return key, sandbox


def load(page: Page, place: str) -> float:
    page.goto("about:blank")
    page.goto(f"{os.environ['E2B_API_URL']}/#/{place}")
    return float(page.evaluate("window.usableAt"))


def compare(what: str, sides: list[tuple[Page, str]], rounds: int) -> bool:
    samples: list[list[float]] = [[], []]
    for _ in range(WARM_UP_ROUNDS + rounds):
        for taken, (page, place) in zip(samples, sides, strict=True):
            taken.append(load(page, place))
            page.goto("about:blank")
    much, little = (statistics.median(taken[WARM_UP_ROUNDS:]) for taken in samples)
    is_met = much <= BAR * little
    print(
        f"| {what} | {much:.0f} ms | | with {FEW} | {little:.0f} ms | | {much / little:.2f} | ≤ {BAR} |"
        f" {'met' if is_met else 'MISSED'} |"
    )
    return is_met


def main() -> int:
    sandboxes, events, rounds = (100, 2000, 3) if "--quick" in sys.argv else (2000, 100_000, 20)
    print(f"Making {sandboxes} sandboxes, and {events} events", file=sys.stderr)
    teams = [make_team("much", sandboxes, events), make_team("little", FEW, FEW)]

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        pages = [browser.new_page() for _ in teams]
        for page, (key, _) in zip(pages, teams, strict=True):
            page.add_init_script(WATCH)
            page.goto(call("POST", "/hutch/v1/console/links", key=key)["url"])
            page.evaluate("window.usableAt")

        print("| Measure | p50 | p99 | Against | p50 | p99 | Ratio | Bar | Result |")
        print("|---|--:|--:|---|--:|--:|--:|---|---|")
        timelines = [(page, f"sandboxes/{sandbox}") for page, (_, sandbox) in zip(pages, teams, strict=True)]
        outcomes = [
            compare(f"The overview of {sandboxes} sandboxes", [(page, "") for page in pages], rounds),
            compare(f"A timeline of {events} events", timelines, rounds),
        ]
    print(f"\nconsole: {rounds} loads of each in turns, by two teams of one server.")
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
