/* One microVM. */
#pragma once

#include "warden/tier.h"

/* What is fixed when a machine boots. */
struct shape {
    bool is_emulated;
    unsigned cpus;
    uint64_t memory; /* the limit of its commands; its RAM is a little more */
};

struct shape shape_for(const struct site *site, const struct launch *launch);
/* Returns a reference. */
json_t *shape_encode(struct shape shape);
struct shape shape_decode(const json_t *encoded);

/* With no folder of saved memory, it boots. `disk` is the path of its writable disk. */
int machine_start(const struct site *site, const struct launch *launch, struct shape shape, const char *disk,
                  const char *saved, int ret_channel[CHANNEL_ENDS], struct error *err);
