"""A context runs one cell at a time, in the order of their coming, and outlives its kernels."""

import asyncio
import os
from collections.abc import Mapping

from .. import lines
from .kernel import Kernel, KernelEnded
from .languages import Language
from .transcript import Transcript

INTERRUPT_AGAIN_SECONDS = 5
# After this many, a cell that will not stop costs its kernel, but only if another cell is waiting.
INTERRUPTS_BEFORE_KILL = 4


def _new_id() -> str:
    digits = os.urandom(16).hex()
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-a{digits[17:20]}-{digits[20:]}"


class Context:
    def __init__(self, language: Language, cwd: str, sandbox_env: Mapping[str, str]) -> None:
        self.id = _new_id()
        self.language = language
        self.cwd = cwd
        self._sandbox_env = sandbox_env
        self._kernel: Kernel | None = None
        self._removal: KernelEnded | None = None
        self._turn = asyncio.Lock()
        self._queued: set[Transcript] = set()
        self._starting = asyncio.Lock()

    async def restart(self) -> None:
        self._end_kernel(KernelEnded("the context was restarted", "ContextRestarting"))
        await self._living_kernel()

    def remove(self) -> None:
        self._removal = KernelEnded("the context was removed", "ContextRemoved")
        self._end_kernel(self._removal)

    async def run(self, code: str, env: Mapping[str, str], transcript: Transcript) -> None:
        self._queued.add(transcript)
        async with self._turn:
            self._queued.remove(transcript)
            if transcript.connection.closed.done():
                return
            if self._kernel and self._kernel.ended:
                notice = f"hutch: {self._kernel.ended}. Its variables are gone: this is a fresh kernel.\n"
                transcript.add_output("stderr", notice.encode())
            try:
                await self._run_in_turn(code, env, transcript)
            except KernelEnded as ended:
                outlook = (
                    "" if self._removal else ". Its variables are gone: the next cell gets a fresh kernel"
                )
                transcript.add_line(lines.error(ended.name, f"{ended}{outlook}"))

    def _end_kernel(self, reason: KernelEnded) -> None:
        if self._kernel:
            self._kernel.end(reason)
            self._kernel = None

    async def _living_kernel(self) -> Kernel:
        async with self._starting:
            if self._removal:
                raise self._removal
            if self._kernel and not self._kernel.ended:
                return self._kernel
            self._kernel = None
            try:
                kernel = self._kernel = Kernel(self.language, self.cwd, self._sandbox_env)
            except (OSError, ValueError) as failure:
                raise KernelEnded(f"cannot start the {self.language.name} kernel: {failure}") from None
            try:
                await kernel.wait_until_ready()
            except KernelEnded:
                self._kernel = None
                raise
            return kernel

    async def _run_in_turn(self, code: str, env: Mapping[str, str], transcript: Transcript) -> None:
        kernel = await self._living_kernel()
        client_left = transcript.connection.closed
        if client_left.done():
            return
        idle = kernel.submit(code, env, self._sandbox_env, transcript)
        await asyncio.wait((idle, client_left), return_when=asyncio.FIRST_COMPLETED)
        if client_left.done():
            await self._stop_cell(kernel, idle)
        elif kernel.ended:
            # This client is told, so the next need not be.
            if self._kernel is kernel:
                self._kernel = None
            raise kernel.ended

    async def _stop_cell(self, kernel: Kernel, idle: asyncio.Future[None]) -> None:
        interrupts = 0
        while not idle.done():
            awaited = any(not waiter.connection.closed.done() for waiter in self._queued)
            if interrupts >= INTERRUPTS_BEFORE_KILL and awaited:
                name = self.language.name
                kernel.end(KernelEnded(f"the {name} kernel was killed, since an earlier cell would not stop"))
            else:
                kernel.interrupt()
                interrupts += 1
                await asyncio.wait((idle,), timeout=INTERRUPT_AGAIN_SECONDS)
