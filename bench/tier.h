/* Sandboxes in a chosen isolation tier, and the server's warm pools. */
#pragma once

#include "bench.h"
#include "sandbox.h"

struct tier {
    char options[96];  /* for sandbox_create_with() */
    char in_force[24]; /* as the server reports it, which tells of emulation; empty for any */
};

enum pool_use {
    POOLED,
    UNPOOLED
};

/* Whichever the server chooses. */
extern const struct tier tier_default;

/* Finds what the server gives for that name, by running a command there. Returns once the pools are full. */
int tier_open(const struct bench *bench, const char *name, enum pool_use use, struct tier *ret,
              struct error *err);
bool tier_is_emulated(const struct tier *tier);
/* Both fail if the sandbox is in another tier. */
int tier_check(const struct tier *tier, const struct sandbox *sandbox, struct error *err);
int tier_create(const struct tier *tier, struct client *client, struct sandbox *ret, struct error *err);

struct row_name {
    char text[128];
};

/* `what`, after the tier in force. */
struct row_name tier_row(const struct tier *tier, const char *what);

/* Waits until the server and its sandboxes use too little CPU for a refill to be going on. */
int pools_await_full(const struct bench *bench, struct error *err);
