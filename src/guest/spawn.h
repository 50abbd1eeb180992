/* Starts a command in a session of its own. */
#pragma once

#include "base/error.h"
#include "wire/guest.h"

#include <sys/types.h>

/* Our ends, all non-blocking, or -1. With a terminal, `input` and `outputs[0]` are both its master. */
struct child {
    pid_t pid;
    int input;
    int outputs[2];
};

/* A program that cannot be run is no error here: as in a shell, the child says why and exits 126 or 127. */
int spawn(const struct command *command, struct child *ret, struct error *err);
int terminal_resize(int fd, uint32_t columns, uint32_t rows);
