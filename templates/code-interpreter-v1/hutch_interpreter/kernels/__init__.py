"""What runs in the processes of the kernels that are written in Python."""
