/* What /proc says of the server's processes and of those in its sandboxes. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <stdint.h>
#include <sys/types.h>

struct cpu_use {
    double server_ms;
    double sandboxes_ms;
    size_t sandbox_processes;
};

struct memory_use {
    double pss; /* in bytes */
    size_t processes;
};

struct process;

struct processes {
    struct process *all;
    size_t count;
};

/* How far the resident memory of the supervisor and its descendants has risen. A zeroed one can be freed. */
struct memory_watch {
    pid_t supervisor;
    struct processes at_start;
    uint64_t peak;      /* in bytes: the largest sum of the own peaks of processes that lived at once */
    const char *worker; /* the name of a process that a true figure must include */
    bool has_seen_worker;
};

/* In the clock ticks since boot by which /proc says when a process started. */
uint64_t process_clock_now(void);
/* Sums over those descendants of the supervisor that started at `since` or later. */
int memory_use_read(pid_t supervisor, uint64_t since, struct memory_use *ret, struct error *err);
/* Adds the command line of a descendant with that name in /proc. Each argument ends with a NUL. */
int descendant_arguments(pid_t supervisor, const char *name, struct buffer *out, struct error *err);
/* Sums over the supervisor and its living descendants. */
int cpu_use_read(pid_t supervisor, struct cpu_use *ret, struct error *err);
/* The most that `api` has had resident since it started, in bytes. */
int api_peak_memory(pid_t supervisor, uint64_t *ret, struct error *err);

/* Makes the kernel forget the peaks so far, that of api_peak_memory() too. */
int memory_watch_start(struct memory_watch *watch, pid_t supervisor, const char *worker, struct error *err);
int memory_watch_look(struct memory_watch *watch, struct error *err);
void memory_watch_free(struct memory_watch *watch);
