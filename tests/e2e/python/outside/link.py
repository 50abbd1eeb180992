"""A second network namespace, joined to the run's own by a veth pair."""

import contextlib
import ctypes
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

CLONE_NEWNET = 0x40000000

# hutch treats the documentation ranges as public.
WEB, SECOND, RESOLVER, PROXY = (f"203.0.113.{last}" for last in (10, 11, 53, 80))
SIX = "2001:db8::10"
PRIVATE = "10.99.0.10"
# These two are on the server's side of the link.
OWN = "203.0.113.1"
LOOPBACK = "127.0.0.2"


def _ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def _unshare():
    if ctypes.CDLL(None, use_errno=True).unshare(CLONE_NEWNET) != 0:
        raise OSError(ctypes.get_errno(), "cannot make a network namespace")
    return threading.get_native_id()


@contextlib.contextmanager
def far_side():
    """Yields a function that makes a call over there. Threads that the call starts stay there."""
    with ThreadPoolExecutor(1) as resident:

        def call(function, *arguments):
            return resident.submit(function, *arguments).result()

        _ip(f"link add name near type veth peer name far netns {call(_unshare)}")
        try:
            _ip(
                f"address add {OWN}/24 dev near",
                "address add 10.99.0.1/24 dev near",
                "address add 2001:db8::1/64 dev near nodad",
                "link set near up",
            )
            call(
                _ip,
                *(f"address add {address}/24 dev far" for address in (WEB, SECOND, RESOLVER, PROXY, PRIVATE)),
                f"address add {SIX}/64 dev far nodad",
                "link set lo up",
                "link set far up",
                # For the nodes of a fleet, which are beyond the near end.
                f"route add 10.77.0.0/16 via {OWN}",
                "route add fd77::/16 via 2001:db8::1",
            )
            yield call
        finally:
            _ip("link delete near")
