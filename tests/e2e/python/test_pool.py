"""The storage pool gives the host its room back, and can still use all that it keeps."""

import os
import signal

import host
from harness import MIB, wait_for
from travel import fork, numbers, prime, snapshot

from guest import detach, wait_for_file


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


def test_a_save_that_outruns_the_pools_growth_is_tried_again(new_server):
    server = new_server({"storage.headroom": "256M", "sandbox.disk": "500M"}).start()
    keeper = host.children(server)["hutch-keeper"]
    os.kill(keeper, signal.SIGSTOP)
    try:
        sandbox = prime(server, server.create())
        # A file that is deleted but open is saved with the memory, though it counts as none.
        detach(sandbox, "exec 3>gone; rm gone; head -c 420M /dev/zero >&3; touch written; exec sleep 600")
        wait_for_file(sandbox, "written")
        saved = snapshot(server, sandbox)
    finally:
        os.kill(keeper, signal.SIGCONT)
    assert "a second try" in server.log
    assert numbers(server, server.create(template=saved)) == numbers(server, sandbox) == (1, 1)
