/* The call of `hutch run`. */
#pragma once

#include "cli/client/foreground.h"
#include "cli/client/publish.h"
#include "cli/run_plan.h"
#include "cli/workspace/folders.h"

#define PUBLISHED_PORTS_MAX 16

struct run_options {
    struct foreground foreground;
    struct run_plan plan;
    const char *profile; /* or NULL */
    json_t *volumes;
    struct folders folders;
    struct published_port ports[PUBLISHED_PORTS_MAX];
    size_t port_count;
    uint64_t timeout_seconds; /* 0: leased */
    bool keep;
    struct buffer texts[FOLDERS_MAX], hint; /* what the above point into */
};

/* Fills zeroed options. Returns GO_ON or an exit status. */
int run_options_parse(struct run_options *run, int argc, char **argv);
void run_options_free(struct run_options *run);
