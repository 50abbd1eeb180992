"""The Python kernel: one thread, whose event loop also runs the tasks that cells leave behind."""

import asyncio
import contextlib
import gc
import os
import signal
import site
import sys
from collections.abc import Mapping
from typing import Any

from .. import lines
from .link import Cell, Link
from .messages import Translator
from .seeds import Seeds


def _set_env(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value.encode(errors="replace").decode()


class Runner:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._translator = Translator()
        self._seeds = Seeds()
        self._is_used = self._is_interruptible = False

        # ipykernel would load the debugger, which nothing here can reach.
        modules: dict[str, Any] = sys.modules
        modules["debugpy"] = None
        from .shell import make_kernel

        self._kernel = make_kernel(self._publish)
        self._shell = self._kernel.shell
        del modules["debugpy"]

    async def serve(self) -> None:
        await self._warm_up()
        self._link.send(lines.END)
        while not self._shell.exit_now and (cell := await self._next_cell()):
            await self._run(cell)
            if self._link.is_inherited():
                break
            if not self._shell.exit_now:
                self._link.send(lines.END)

    async def _warm_up(self) -> None:
        await self._kernel.do_execute("1 + 1", silent=False)
        self._shell.reset()
        signal.signal(signal.SIGINT, self._interrupt)
        # A collection would write to every object, and so unshare the memory of a saved image.
        gc.collect()
        gc.freeze()

    async def _next_cell(self) -> Cell | None:
        loop = asyncio.get_running_loop()
        readable = asyncio.Event()
        loop.add_reader(self._link.requests, readable.set)
        while not readable.is_set():
            # A cell may have cancelled all tasks.
            with contextlib.suppress(asyncio.CancelledError):
                await readable.wait()
        loop.remove_reader(self._link.requests)
        return self._link.receive()

    def _publish(self, kind: str, content: Mapping[str, Any]) -> None:
        if line := self._translator.line(kind, content):
            self._link.send(line)

    def _interrupt(self, *_: object) -> None:
        if self._is_interruptible:
            raise KeyboardInterrupt

    async def _run(self, cell: Cell) -> None:
        if not self._is_used:
            self._seeds.renew_keys()
        if not self._is_used or "E2B_SANDBOX_ID" in cell.sandbox_env:
            self._seeds.renew()
        self._is_used = True

        _set_env(cell.sandbox_env)
        shadowed = {name: os.environ.get(name) for name in cell.env}
        _set_env(cell.env)
        self._translator = Translator()
        self._shell._last_traceback = None
        self._kernel.execution_count = self._shell.execution_count
        try:
            try:
                self._is_interruptible = True
                self._link.send(lines.begin(self._shell.execution_count))
                reply = await self._kernel.do_execute(cell.code.removeprefix("\ufeff"), silent=False)
            finally:
                self._is_interruptible = False
        except BaseException as failure:
            # It came before or after the cell's own code, where IPython does not catch it.
            reply = {"status": "error", "ename": type(failure).__name__, "evalue": str(failure)}
        self._publish("execute_reply", reply)

        _set_env(shadowed)
        self._shell.history_manager.outputs.clear()
        for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
            with contextlib.suppress(Exception):
                if stream:
                    stream.flush()


def main() -> None:
    requests, replies, cwd = sys.argv[1:]
    del sys.argv[1:], sys.path[0]
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    runner = Runner(Link(int(requests), int(replies)))

    # As in Jupyter, the working folder comes after the standard library and before installed packages.
    os.chdir(cwd)
    packages = {site.getusersitepackages(), *site.getsitepackages()}
    sys.path.insert(next(i for i, folder in enumerate(sys.path) if folder in packages), "")

    serving = loop.create_task(runner.serve())
    serving.add_done_callback(lambda _: loop.stop())
    while not serving.done():
        # A cell's task can raise these through the loop, or stop it.
        with contextlib.suppress(KeyboardInterrupt, SystemExit):
            loop.run_forever()
    serving.result()
    # Threads that cells have started must not keep a kernel that has ended.
    os._exit(0)


main()
