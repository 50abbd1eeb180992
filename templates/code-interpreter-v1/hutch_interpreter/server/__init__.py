"""The HTTP server. It uses only the standard library, so no `pip install` can break it."""
