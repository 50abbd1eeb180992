"""The storage pool gives the host its room back, and can still use all that it keeps."""

import fcntl
import os
import signal
from concurrent.futures import ThreadPoolExecutor

import host
from harness import MIB, wait_for
from travel import fork, launch, numbers, prime, snapshot


def test_a_pool_that_was_large_shrinks_and_still_takes_files_and_memory(new_server):
    server = new_server({"storage.headroom": "4G", "sandbox.disk": "256M"}).start()
    # btrfs sets a tenth of the pool aside for it, which is as much as the whole pool will be.
    content = os.urandom(12 * MIB)
    with (host.pool(server) / "kept").open("wb") as file:
        file.write(content)
        os.fsync(file.fileno())
    server.stop()
    server.settings["storage.headroom"] = "256M"
    server.start()

    image = server.state_dir / "pool.img"
    wait_for(lambda: image.stat().st_size <= 768 * MIB, "the pool to shrink", timeout=90)
    assert (host.pool(server) / "kept").read_bytes() == content
    sandbox = prime(server, server.create())
    sandbox.commands.run("fallocate -l 200M large && mkdir many && cd many && seq 3000 | xargs touch")
    assert numbers(server, fork(server, sandbox)[0]) == (1, 1)


def test_a_save_whose_room_was_taken_is_tried_again(new_server):
    server = new_server({"sandbox.disk": "256M"}).start()
    sandbox = prime(server, server.create())
    launch(sandbox, "import time; held = b'x' * (48 << 20); print(1, flush=True); time.sleep(600)")
    pool, keeper = host.pool(server), host.children(server)["hutch-keeper"]
    # The keeper would soon make up for it. The save waits for this lock once it has found its room.
    os.kill(keeper, signal.SIGSTOP)
    try:
        with ThreadPoolExecutor() as threads, (pool / "records" / sandbox.sandbox_id).open() as record:
            fcntl.flock(record, fcntl.LOCK_EX)
            saving = threads.submit(snapshot, server, sandbox)
            wait_for(lambda: host.is_frozen(sandbox.sandbox_id), "the save to begin")
            with (pool / "filler").open("wb") as filler:
                room = os.fstatvfs(filler.fileno())
                os.posix_fallocate(filler.fileno(), 0, room.f_bavail * room.f_frsize - 32 * MIB)
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert numbers(server, server.create(template=saving.result())) == numbers(server, sandbox) == (1, 1)
    assert "a second try" in server.log
