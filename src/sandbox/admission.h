/*
 * Whether a team's quotas and the host's memory leave room. Sandboxes count by their limits: the CPUs of
 * those that run, the memory and number of those that have processes, and the disks of all. Each refusal is
 * -EUSERS, but for the end of a lifetime.
 */
#pragma once

#include "sandbox/sandbox.h"

struct consumption {
    uint64_t used[QUOTA_DISK + 1];
    uint64_t paused;
};

struct host_memory {
    uint64_t total, available;
};

/* Before the process is confined. */
int admission_open(const struct config *config, struct error *err);
int read_host_memory(struct host_memory *ret, struct error *err);

struct consumption team_consumption(const char *team);
/*
 * For one that is to start or to run again. On success it counts as running until admission_end(), so that
 * others that come while it waits see it.
 */
int admission_begin(struct sandbox *sandbox, struct sandbox **ret_admitted, struct error *err);
void admission_end(struct sandbox **admitted);
#define _auto_admission_ _auto_(admission_end)

/* Whether a quota gave it, and not a full host. */
bool refusal_is_of_team(const struct error *err);
int admit_volume(const char *team, uint64_t size, struct error *err);
/* For bodies that are no sandbox yet. */
int check_host_has_memory(struct error *err);
/* NEVER if its team has no quota of lifetime. */
int64_t sandbox_life_ends_at_ms(const struct sandbox *sandbox);
