/* Where the other runtimes work, and running their programs. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <sys/types.h>

#define SCRATCH_PATH_SIZE 96

/* A tmpfs that only this process and its children see. A zeroed one is not open. */
struct scratch {
    char path[32];
    char rootfs[SCRATCH_PATH_SIZE]; /* a read-only view, so that no runtime can change the original */
    char log[SCRATCH_PATH_SIZE];
};

/* Call it before there are threads. */
int scratch_open(struct scratch *scratch, const char *rootfs, struct error *err);
void scratch_close(struct scratch *scratch);
/* For naming what is made in it. */
unsigned scratch_next_number(void);
/* Returns `ret`. */
const char *scratch_path(const struct scratch *scratch, const char *name, char ret[SCRATCH_PATH_SIZE]);

/* Starts a program, whose output goes to the log. */
int scratch_spawn(const struct scratch *scratch, const char *const *argv, pid_t *ret, struct error *err);
/* Fails with what the program wrote. */
int scratch_blame(const struct scratch *scratch, const char *program, struct error *err);
/* Runs a program to its end, and fails unless its status is 0. A subreaper reaps all children meanwhile. */
int scratch_run(const struct scratch *scratch, const char *const *argv, struct error *err);
/* Adds the first line that `PROGRAM --version` prints. */
int scratch_version(const struct scratch *scratch, const char *program, struct buffer *out,
                    struct error *err);
