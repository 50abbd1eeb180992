/* A command that the server itself runs in a sandbox or an aide. */
#pragma once

#include "base/json.h"
#include "http/source.h"
#include "sandbox/channel.h"

/* The agent's own program, which does chores on files in a sandbox that may have no other. */
#define CHORES "/proc/self/exe"

/* Zeroed means not running. Closing it leaves the process alone. */
struct run {
    struct source output; /* standard output, up to the exit */
    struct guest_call call;
    uint32_t pid;
    bool has_exited;
    struct command_exit exit;
    bool merges_outputs;
    /* Optional. Is given standard error, whose end is otherwise kept in `said`. */
    void (*hear)(struct run *run, struct cursor bytes);
    struct buffer said;
};

#define _auto_run_ _auto_(run_close)

/* Takes the reference to `arguments`, an array of strings. `command` has all else. */
int run_start(struct run *run, struct channel *channel, json_t *arguments, struct command command,
              struct error *err);
/* As root, in "/", with standard input open. */
int run_start_as_root(struct run *run, struct channel *channel, json_t *arguments, struct error *err);
/* Sends all of `input`, and closes standard input. A process that stops reading is no error here. */
int run_feed(struct run *run, struct source *input, struct error *err);
/* Waits for the exit, and drops what output is left. Any status but 0 is an error, with what it said. */
int run_finish(struct run *run, struct error *err);
/* After `to` has been fed the output of `from`. Whichever failed first is the cause. */
int run_finish_pipe(struct run *from, struct run *to, struct error *err);
/* "exited with code 1", or the like. Returns 0 if all went well. */
int run_judge_exit(const struct run *run, struct error *err);
void run_close(struct run *run);

/* Adds the bytes, and drops the oldest lines beyond `limit`. */
void keep_tail(struct buffer *tail, struct cursor bytes, size_t limit);

struct bytes_source {
    struct source source;
    struct cursor rest;
};

struct bytes_source source_of_bytes(struct cursor bytes);
