/* What a sandbox's record holds. A container keeps the same with its saved memory. */
#pragma once

#include "warden/tier.h"

#define BOOT_ID_SIZE 37
#define FINGERPRINT_SIZE 17

struct details {
    pid_t pid; /* 0 while it is being restored */
    uint64_t start_time;
    uid_t first_uid;
    uint64_t pipes[CHANNEL_ENDS]; /* inodes */
    char boot_id[BOOT_ID_SIZE];
    char agent[FINGERPRINT_SIZE]; /* a copy of its program is in the pool under this name */
    json_t *own;                  /* borrowed: whatever else a tier needs, or NULL */
};

/* Returns a reference. */
json_t *details_encode(const struct details *details);
struct details details_decode(const json_t *encoded);
/* Finds the start time itself. */
int details_record(const struct site *site, const struct launch *launch, struct details details,
                   struct error *err);

/* Tells versions of our own files apart, and is no proof against anybody. */
const char *fingerprint(struct cursor bytes, char ret[FINGERPRINT_SIZE]);
/* Of the agent in this program. */
const char *agent_name(void);
