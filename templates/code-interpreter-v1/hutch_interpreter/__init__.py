"""The guest's side of E2B's code interpreter: a server, and the kernels that it starts.

A kernel reads requests from one pipe and writes the protocol's own lines to another, as lines.py says.
Its stdout and stderr are pipes to the server too. Jupyter's ZeroMQ sockets drop output that is not read
in time, and need threads and timers. A pipe makes its writer wait, and is cheap to save and restore.
"""
