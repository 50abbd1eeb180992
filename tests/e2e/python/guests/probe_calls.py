"""Runs in a sandbox. Prints, as JSON, the errno of system calls whose arguments make them do nothing."""

import ctypes
import errno
import json
import subprocess
import sys

libc = ctypes.CDLL(None, use_errno=True)
calls = json.loads(sys.argv[1])
source = "#include <sys/syscall.h>\n" + " ".join(f"SYS_{name}" for name in calls)
numbers = subprocess.check_output(["gcc", "-E", "-P", "-"], input=source, text=True).split()

answers = {}
for (name, arguments), number in zip(calls.items(), numbers, strict=True):
    padded = [int(number), *arguments, 0, 0, 0, 0, 0, 0][:7]
    failed = libc.syscall(*map(ctypes.c_long, padded)) < 0
    answers[name] = errno.errorcode[ctypes.get_errno()] if failed else "allowed"
print(json.dumps(answers))
