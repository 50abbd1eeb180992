/* What the warden does to a sandbox, whatever its tier. Ids and limits have been checked by now. */
#pragma once

#include "warden/tier.h"

/* `memory_folder` may be NULL. On failure nothing is left but a layer that was there before. */
int lifecycle_start(const struct site *site, const struct tier *tier, const struct launch *launch,
                    const char *memory_folder, int ret_channel[CHANNEL_ENDS], struct error *err);
int lifecycle_reopen(const struct site *site, const char *id, int ret_channel[CHANNEL_ENDS],
                     struct error *err);
int lifecycle_capture(const struct site *site, const char *id, struct capture *ret, struct error *err);
int lifecycle_watch_execs(const struct site *site, const struct launch *launch, int *ret_fd,
                          struct error *err);
int lifecycle_set_frozen(const struct site *site, const char *id, bool frozen, struct error *err);
int lifecycle_flush(const struct site *site, const char *id, struct error *err);
int lifecycle_explain(const struct site *site, const char *id, struct error *err);
int lifecycle_measure(const struct site *site, const char *id, struct usage *ret, struct error *err);

/* The three steps of an end, in order. Each can be repeated. */
int lifecycle_end_processes(const struct site *site, const char *id, struct error *err);
int lifecycle_release(const struct site *site, const char *id, struct error *err);
int lifecycle_delete_layer(const struct site *site, const char *id, struct error *err);

/* Adds the id of every sandbox that has a layer or a record, each followed by a NUL; most twice. */
int lifecycle_list(const struct site *site, struct buffer *out, struct error *err);
