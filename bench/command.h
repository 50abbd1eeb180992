/* A process in a sandbox, through the data plane's Start stream. */
#pragma once

#include "sandbox.h"

struct command_result {
    double ended_at;      /* when the end event arrived */
    uint64_t stdout_size; /* in decoded bytes */
};

/* `argv` ends with NULL and is run as it is, with no shell. The client is taken until command_wait(). */
int command_start(struct client *client, const struct sandbox *sandbox, const char *const *argv,
                  struct error *err);
/* Fails unless the process exits with 0. `ret` may be NULL. */
int command_wait(struct client *client, struct command_result *ret, struct error *err);

/* Both, on the sandbox's own client. */
int command_run(const struct sandbox *sandbox, const char *const *argv, struct command_result *ret,
                struct error *err);
int command_run_true(const struct sandbox *sandbox, struct command_result *ret, struct error *err);
int command_output(const struct sandbox *sandbox, const char *const *argv, struct buffer *stdout_text,
                   struct error *err);
