"""Runs in a sandbox, and holds one of each thing that a copy must keep. Each line of stdin tries them all."""

import ctypes
import fcntl
import json
import mmap
import os
import queue
import select
import signal
import socket
import subprocess
import sys
import threading

libc = ctypes.CDLL(None)
libc.shmat.restype = ctypes.c_void_p
socket.setdefaulttimeout(10)
checks = {}


def keepsake(make):
    """Takes a generator that sets something up, and then yields whether it works as often as it is asked.

    Those that the arguments name are left out.
    """
    if make.__name__ not in sys.argv:
        checks[make.__name__] = steps = make()
        next(steps)


def relay(write, read):
    # One message is always on its way, so that a copy has to keep what is buffered.
    write(b"0")
    yield
    for turn in range(9):
        write(b"%d" % (turn + 1))
        yield read(1) == b"%d" % turn


def connection(family, address):
    listener = socket.socket(family)
    listener.bind(address)
    listener.listen()
    address = listener.getsockname()
    near = socket.socket(family)
    near.connect(address)
    far = listener.accept()[0]
    for works in relay(near.sendall, far.recv):
        with socket.socket(family) as newcomer:
            newcomer.connect(address)
            listener.accept()[0].close()
        yield works


@keepsake
def tcp():
    return connection(socket.AF_INET, ("127.0.0.1", 0))


@keepsake
def tcp6():
    return connection(socket.AF_INET6, ("::1", 0))


@keepsake
def unix_path():
    return connection(socket.AF_UNIX, "/tmp/keepsake.sock")


@keepsake
def unix_abstract():
    return connection(socket.AF_UNIX, "\0keepsake")


@keepsake
def pipe_through_a_child():
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    return relay(child.stdin.write, child.stdout.read)


@keepsake
def fifo():
    os.mkfifo("/tmp/keepsake.fifo")
    both = open("/tmp/keepsake.fifo", "r+b", buffering=0)
    return relay(both.write, both.read)


@keepsake
def thread():
    inward, outward = queue.Queue(), queue.Queue()

    def forward():
        while True:
            outward.put(inward.get())

    threading.Thread(target=forward, daemon=True).start()
    return relay(inward.put, lambda _: outward.get(timeout=10))


@keepsake
def open_file():
    return relay(open("/tmp/keepsake.log", "ab", buffering=0).write, open("/tmp/keepsake.log", "rb", 0).read)


@keepsake
def deleted_file():
    writer, reader = open("/tmp/keepsake.gone", "ab", buffering=0), open("/tmp/keepsake.gone", "rb", 0)
    writer.write(os.urandom(3 << 20))
    reader.seek(3 << 20)
    os.unlink("/tmp/keepsake.gone")
    for works in relay(writer.write, reader.read):
        yield works and not os.path.exists("/tmp/keepsake.gone")


@keepsake
def dev_shm():
    with open("/dev/shm/keepsake", "w+b") as file:
        file.truncate(4096)
        mapped = mmap.mmap(file.fileno(), 4096)
    return relay(mapped.write, open("/dev/shm/keepsake", "rb", 0).read)


@keepsake
def system_v_memory():
    address = libc.shmat(libc.shmget(4711, 4096, 0o1600), None, 0)
    ctypes.memmove(address, b"kept", 4)
    while True:
        yield ctypes.string_at(libc.shmat(libc.shmget(4711, 0, 0), None, 0), 4) == b"kept"


@keepsake
def epoll():
    event, poller = os.eventfd(0), select.epoll()
    poller.register(event, select.EPOLLIN)
    while True:
        os.eventfd_write(event, 7)
        yield poller.poll(10) == [(event, select.EPOLLIN)] and os.eventfd_read(event) == 7


@keepsake
def file_lock():
    held = open("/tmp/keepsake.lock", "w")
    fcntl.flock(held, fcntl.LOCK_EX)
    while True:
        yield subprocess.run(["flock", "--nonblock", held.name, "true"]).returncode == 1


@keepsake
def timer():
    signal.alarm(3600)
    while True:
        yield 3000 < signal.getitimer(signal.ITIMER_REAL)[0] <= 3600


def outcome(steps):
    try:
        return next(steps)
    except Exception as failure:
        return repr(failure)


print("ready", flush=True)
for line in sys.stdin:
    with open("/tmp/report", "w") as report:
        json.dump({name: outcome(steps) for name, steps in checks.items()}, report)
    os.rename(report.name, line.strip())
