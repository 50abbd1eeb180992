/* How a later warden finds a sandbox that an earlier one started. It is JSON in the pool, and only root's. */
#pragma once

#include "base/json.h"
#include "warden/site.h"

struct record {
    const char *id;
    enum isolation isolation;
    struct cgroup_home cgroup_home;
    json_t *details; /* the tier's own */
};

int record_write(const struct site *site, const struct record *record, struct error *err);
/* -ESRCH if there is none, or it is from before a reboot or from another copy of the state folder. */
int record_read(const struct site *site, const char *id, struct record *ret, struct error *err);
/* Held by work on its processes that may outlive the server. Waits, and returns a descriptor or -errno. */
int record_lock(const struct site *site, const char *id);
void record_remove(const struct site *site, const char *id);
void record_free(struct record *record);

struct cgroup record_cgroup(const struct site *site, const struct record *record);
