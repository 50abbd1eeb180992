/* A container's PID 1, known across restarts by its pid and its start time. */
#pragma once

#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

/* -ESRCH if there is no such process. */
int process_start_time(pid_t pid, uint64_t *ret_ticks);
int process_parent(pid_t pid, uint64_t *ret_pid);
/* Returns a pidfd; -ESRCH if it has been reaped, even if another process has its pid now. */
int agent_process_open(pid_t pid, uint64_t start_time, struct error *err);
void agent_process_kill(int pidfd);
/* The kernel ends every other process of the container first. */
int agent_process_await_exit(int pidfd, struct error *err);
