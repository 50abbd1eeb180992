/*
 * What an isolation tier provides. These run in the warden's workers and may block: to api they are messages,
 * which name no pid and no file. A tier keeps what it needs to find its sandbox again in the record's
 * details.
 */
#pragma once

#include "warden/record.h"
#include "wire/capture.h"

/* The guest channel, from the host's side. */
enum {
    CHANNEL_READ_END,
    CHANNEL_WRITE_END,
    CHANNEL_ENDS
};

struct launch {
    const char *id;
    const char *template_id;
    const struct limits *limits;
    bool layer_is_new; /* the tier makes it, when that suits it best */
    const struct attachment *attachments;
    size_t attachment_count;
};

struct tier {
    /* Whether this host can run it; if not, why and what would help. */
    int (*probe)(struct error *err);
    /* Whether it can save memory here; if not, why and what would help. Before any worker starts. */
    int (*probe_saving)(const struct config *config, struct error *err);
    /* Installs what that found missing. */
    int (*fix_saving)(struct error *err);
    /* The host's files that a worker which saves needs in its root. Ends with NULL. */
    const char *const *(*paths_for_saving)(void);
    /* Once in the supervisor, when the pool is there. */
    int (*equip)(const struct site *site, struct error *err);
    /* Once in each worker, which has its stage as root by then. */
    int (*prepare)(const struct site *site, bool for_saving, struct error *err);
    /* Writes the record before any guest code runs. On failure no process is left; the caller removes the
     * rest. */
    int (*start)(const struct site *site, const struct launch *launch, int ret_channel[CHANNEL_ENDS],
                 struct error *err);
    /* Work that `start` put off until after its answer. */
    void (*after_start)(void);
    /* -ESRCH if the sandbox is no longer running. */
    int (*reopen)(const struct site *site, const struct record *record, int ret_channel[CHANNEL_ENDS],
                  struct error *err);
    /* A new way for its traffic to reach egress. */
    int (*capture)(const struct site *site, const struct record *record, struct capture *ret,
                   struct error *err);
    int (*set_frozen)(const struct site *site, const struct record *record, bool frozen, struct error *err);
    /* Writes a frozen sandbox's processes into an empty folder, and leaves them as they are. */
    int (*save)(const struct site *site, const struct record *record, const struct launch *launch,
                const char *folder, struct error *err);
    /* As `start`, from such a folder, on the layer that goes with it. The caller ends what a failure leaves.
     */
    int (*restore)(const struct site *site, const struct launch *launch, const char *folder,
                   int ret_channel[CHANNEL_ENDS], struct error *err);
    /* Returns when no process of it is left. */
    int (*stop)(const struct site *site, const struct record *record, struct error *err);
};

/* -ENOSYS, naming it, if this build does not have it. */
int tier_find(enum isolation isolation, const struct tier **ret, struct error *err);
int tier_probe(enum isolation isolation, struct error *err);
int tier_probe_saving(enum isolation isolation, const struct config *config, struct error *err);
/* Settles "auto" once and stores it, and checks the default against the minimum and this host. */
int tier_choose_default(const struct site *site, enum isolation *ret, struct error *err);
