/* A tier's operations on a jail that runs, by way of its monitor. */
#pragma once

#include "warden/tier.h"
#include "wire/monitor.h"

int monitor_ask_by_id(const struct site *site, const char *id, enum monitor_request request,
                      struct error *err);

int jail_set_frozen(const struct site *site, const struct record *record, bool frozen, struct error *err);
int jail_watch_execs(const struct record *record, const struct launch *launch, int out_fd, struct error *err);
int jail_flush(const struct site *site, const struct record *record, struct error *err);
/* As a tier's `save`. Takes the reference, which the manifest keeps. */
int jail_save(const struct site *site, const struct record *record, const char *folder, json_t *details,
              struct error *err);
int jail_explain(const struct site *site, const struct record *record, struct error *err);
/* For the failure of a start from saved memory, which a retry would not mend. */
int jail_restore_failed(struct error *err);
