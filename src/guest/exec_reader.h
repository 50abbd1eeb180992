/*
 * Tells of each program that starts behind a gate: see wire/execution.h. The caller of execve stands still
 * meanwhile, so none is too brief to be seen, and nothing of it is in the process, to be saved or to hinder a
 * debugger. It is a process of its own: beside a container, or inside a microVM.
 */
#pragma once

/* Its working folder must be /proc. Returns when nobody listens, or `pidfd`, which may be -1, has ended. */
void exec_reader_run(int gate_fd, int out_fd, int pidfd);
