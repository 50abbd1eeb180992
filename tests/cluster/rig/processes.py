"""Programs that run beside the tests, and never outlive them."""

import concurrent.futures
import signal
import subprocess

# The kernel sends the signal of a parent's death when the parent's thread ends, so one thread starts all.
_parent = concurrent.futures.ThreadPoolExecutor(1)


def run(*command, **options):
    """Returns what it printed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=120, **options)
    assert done.returncode == 0, f"{command[0]} failed: {done.stderr}"
    return done.stdout


class Daemon:
    def __init__(self, command, log_path, *, environment=None, privileges=(), fatal=signal.SIGKILL):
        """`privileges` are options of setpriv, and `fatal` is the signal that ends it at once."""
        self.log_path, self.fatal = log_path, fatal
        command = ["setpriv", *privileges, f"--pdeathsig={fatal.name}", *map(str, command)]
        with log_path.open("ab") as log:
            options = {"env": environment, "stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self.process = _parent.submit(
                subprocess.Popen, command, start_new_session=True, **options
            ).result()

    @property
    def pid(self):
        return self.process.pid

    @property
    def is_running(self):
        return self.process.poll() is None

    def check(self):
        assert self.is_running, (
            f"{self.log_path} ends with:\n{self.log_path.read_text(errors='replace')[-2000:]}"
        )
        return True

    def end(self):
        self.process.send_signal(self.fatal)
        return self.process.wait(120)
