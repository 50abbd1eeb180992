/* A tier's operations, for a sandbox whose first process on the host holds its channel and its network. */
#pragma once

#include "warden/tier.h"

/* Returns a pidfd; -ESRCH if it is gone. */
int first_process_open(const struct record *record, struct error *err);
int first_process_reopen(const struct site *site, const struct record *record, int ret_channel[CHANNEL_ENDS],
                         struct error *err);
int first_process_capture(const struct site *site, const struct record *record, struct capture *ret,
                          struct error *err);
int first_process_set_frozen(const struct site *site, const struct record *record, bool frozen,
                             struct error *err);
int first_process_stop(const struct site *site, const struct record *record, struct error *err);
