"""Starts the default Python kernel, and then serves: so /health answers only once that is warm."""

import asyncio
import gc
import signal
import sys

from . import kernel
from .http import Connection
from .routes import Interpreter

PORT = 49999


async def serve(port: int) -> None:
    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGCHLD, kernel.reap)
    interpreter = Interpreter()
    await interpreter.default_context("python").restart()
    server = await loop.create_server(lambda: Connection(interpreter.answer), "127.0.0.1", port, backlog=1024)
    # A collection would write to every object, and so unshare the memory of a saved image.
    gc.freeze()
    await server.serve_forever()


# Kernels would inherit it, were it ignored.
signal.signal(signal.SIGINT, signal.SIG_DFL)
asyncio.run(serve(int(sys.argv[1]) if len(sys.argv) > 1 else PORT))
