import asyncio
import random

import pytest
from e2b import (
    AsyncSandbox,
    CommandExitException,
    FileNotFoundException,
    FilesystemEventType,
    PtySize,
    SandboxQuery,
    TimeoutException,
)
from harness import MIB

from guest import after


@pytest.fixture
async def sandbox(server):
    async with await AsyncSandbox.create() as made:
        yield made


async def read_until(queue, text):
    seen = b""
    while text not in seen:
        seen += await asyncio.wait_for(queue.get(), 30)


async def test_upload_build_test_and_download(sandbox):
    await sandbox.files.write_files(
        [
            {"path": "app/main.c", "data": '#include <stdio.h>\nint main(void) { puts("ok"); }\n'},
            {"path": "app/Makefile", "data": "check: main\n\t./main | tee report\n"},
        ]
    )
    streamed = []
    await sandbox.commands.run("make --silent check", cwd="/home/user/app", on_stdout=streamed.append)
    assert "".join(streamed) == await sandbox.files.read("app/report") == "ok\n"


async def test_the_life_of_a_sandbox(server, label):
    sandbox = await AsyncSandbox.create(metadata=label, envs={"A": "b"})
    (listed,) = await AsyncSandbox.list(SandboxQuery(metadata=label)).next_items()
    assert listed.sandbox_id == sandbox.sandbox_id
    await sandbox.set_timeout(900)
    assert (await sandbox.get_info()).end_at > listed.end_at

    assert await sandbox.pause() is True
    again = await AsyncSandbox.connect(sandbox.sandbox_id)
    assert (await again.commands.run("echo $A")).stdout == "b\n"
    assert await sandbox.kill() is True
    assert not await again.is_running()


async def test_many_sandboxes_at_once(server):
    async def visit(number):
        async with await AsyncSandbox.create() as sandbox:
            await sandbox.files.write("number", str(number))
            return int((await sandbox.commands.run("cat number")).stdout)

    assert await asyncio.gather(*map(visit, range(20))) == list(range(20))


async def test_failures(sandbox):
    with pytest.raises(CommandExitException, match="oops"):
        await sandbox.commands.run("echo oops >&2; false")
    with pytest.raises(TimeoutException):
        await sandbox.commands.run("sleep 600", timeout=1)
    with pytest.raises(FileNotFoundException):
        await sandbox.files.read("absent")


async def test_streamed_input_is_a_conversation(sandbox):
    replies = asyncio.Queue()
    handle = await sandbox.commands.run(
        "cat", background=True, stdin=True, on_stdout=lambda text: replies.put_nowait(text.encode())
    )
    async with sandbox.commands.stream_input(handle.pid) as stream:
        for word in (b"one", b"two"):
            await stream.send(word)
            await read_until(replies, word)
    await sandbox.commands.close_stdin(handle.pid)
    assert (await handle.wait()).stdout == "onetwo"


async def test_reconnecting_to_a_command(sandbox):
    first = await sandbox.commands.run(f"{after('go')}; echo late", background=True)
    await first.disconnect()
    second = await sandbox.commands.connect(first.pid)
    await sandbox.files.write("go", "")
    assert (await second.wait()).stdout == "late\n"


async def test_a_terminal(sandbox):
    screen = asyncio.Queue()
    terminal = await sandbox.pty.create(PtySize(rows=24, cols=80), screen.put_nowait)
    await sandbox.pty.resize(terminal.pid, PtySize(rows=31, cols=99))
    await sandbox.pty.send_stdin(terminal.pid, b"stty size; exit\n")
    await read_until(screen, b"31 99")
    assert (await terminal.wait()).exit_code == 0


@pytest.mark.parametrize("gzip", [False, True])
async def test_files_stream_both_ways(sandbox, gzip):
    pieces = [random.Random(seed).randbytes(MIB + seed) for seed in range(4)]

    async def source():
        for piece in pieces:
            yield piece

    await sandbox.files.write("data", source(), gzip=gzip)
    stream = await sandbox.files.read("data", format="stream", gzip=gzip)
    assert b"".join([piece async for piece in stream]) == b"".join(pieces)


async def test_a_watch_streams_events_and_ends_with_its_sandbox(sandbox):
    events, endings = asyncio.Queue(), asyncio.Queue()
    await sandbox.files.make_dir("watched/below")
    await sandbox.files.watch_dir("watched", events.put_nowait, endings.put_nowait, recursive=True)
    await sandbox.files.write("watched/below/a", "")
    event = await asyncio.wait_for(events.get(), 30)
    assert (event.name, event.type) == ("below/a", FilesystemEventType.CREATE)

    await sandbox.kill()
    assert isinstance(await asyncio.wait_for(endings.get(), 30), TimeoutException)
