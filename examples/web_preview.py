"""Serves a page from a sandbox, at a URL that a browser can open, until you press Enter."""

import contextlib
import os
from urllib.parse import urlsplit

from e2b import Sandbox

PORT = 8000
PAGE = "<!doctype html><title>Preview</title><h1>Served from a sandbox</h1>\n"


def main() -> None:
    with Sandbox.create(timeout=3600) as sandbox:
        sandbox.files.write("site/index.html", PAGE)
        sandbox.commands.run(f"python3 -m http.server {PORT} --directory site", background=True, timeout=0)
        sandbox.commands.run(f"until curl --silent localhost:{PORT}; do sleep 0.05; done")

        scheme = urlsplit(os.environ["E2B_API_URL"]).scheme
        print(f"Open {scheme}://{sandbox.get_host(PORT)}/ and press Enter when you are done.", flush=True)
        with contextlib.suppress(EOFError, KeyboardInterrupt):
            input()


if __name__ == "__main__":
    main()
