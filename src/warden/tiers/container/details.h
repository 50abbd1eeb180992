/* What a container's record holds. The same is kept with its saved memory. */
#pragma once

#include "warden/tier.h"

#define BOOT_ID_SIZE 37
#define AGENT_NAME_SIZE 17

struct details {
    pid_t pid; /* 0 while it is being restored */
    uint64_t start_time;
    uid_t first_uid;
    uint64_t pipes[CHANNEL_ENDS]; /* inodes */
    char boot_id[BOOT_ID_SIZE];
    char agent[AGENT_NAME_SIZE]; /* a copy of its program is in the pool under this name */
};

/* Returns a reference. */
json_t *details_encode(const struct details *details);
struct details details_decode(const json_t *encoded);
/* Finds the start time itself. */
int details_record(const struct site *site, const char *id, struct details details, struct error *err);

/* Of the agent in this program. */
const char *agent_name(void);
