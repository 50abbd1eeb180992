/* A process in a sandbox, and the events that tell of it. */
#pragma once

#include "cli/client/client_stream.h"

#include <sys/ioctl.h>

struct input_source;

struct remote_process {
    const struct remote_sandbox *sandbox;
    uint32_t pid;
    struct client_stream events;

    /* The piece that remote_process_read() gave last. */
    struct buffer output;
    bool output_is_stderr;

    /* Once it has ended. */
    int status;                      /* as a shell gives it */
    char ending[ERROR_MESSAGE_SIZE]; /* in the server's words; empty after success */
};

#define _auto_process_ _auto_(remote_process_close)

/* Both fill a zeroed `process`. `request` is the protocol's StartRequest, whose reference is taken. */
int remote_process_start(struct remote_process *process, const struct remote_sandbox *sandbox,
                         json_t *request, struct error *err);
/* Its events begin with the output that the server has kept. */
int remote_process_replay(struct remote_process *process, const struct remote_sandbox *sandbox, uint32_t pid,
                          struct error *err);
/* Leaves it running. */
void remote_process_close(struct remote_process *process);

/* Returns 1 with a piece of output, 0 when it has ended, or -errno. */
int remote_process_read(struct remote_process *process, struct error *err);

/* SIGHUP, SIGINT or SIGTERM. */
int remote_process_signal(const struct remote_process *process, int signal, struct error *err);
int remote_process_resize(const struct remote_process *process, struct winsize size, struct error *err);
int remote_process_close_stdin(const struct remote_process *process, struct error *err);

/* Pieces of requests. */
json_t *remote_process_selector(uint32_t pid);
json_t *remote_process_pty(struct winsize size);

/* Runs a program to its end. Takes the reference to `arguments`. A failure carries what it printed. */
int remote_process_run_tool(const struct remote_sandbox *sandbox, const char *program, json_t *arguments,
                            struct error *err);
/* The same, for a program that says little until it has read all of `input`. */
int remote_process_feed_tool(const struct remote_sandbox *sandbox, const char *program, json_t *arguments,
                             struct input_source *input, struct error *err);
