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
    enum isolation isolation;
    const struct limits *limits;
    bool layer_is_new; /* the tier makes it, when that suits it best */
    const struct attachment *attachments;
    size_t attachment_count;
    bool is_unreserved;
    struct capture *ret_capture; /* optional; a tier may fill it, if it has a moment to spare */
};

struct tier {
    /* Whether this host can run it; if not, why and what would help. */
    int (*probe)(const struct config *config, const char *state_dir, struct error *err);
    /* Optional. Installs what that found missing. */
    int (*fix)(const char *state_dir, struct error *err);
    /* Optional, where saving memory needs more than running does: as those two. Before any worker starts. */
    int (*probe_saving)(const struct config *config, struct error *err);
    int (*fix_saving)(struct error *err);
    /* Optional. A file of the host's that the heavy lane needs, beside the system's programs. */
    const char *extra_host_path;
    /* Once in the supervisor, when the pool is there. */
    int (*equip)(const struct site *site, struct error *err);
    /* Once in each worker, which has its stage as root by then. Only the heavy lane saves, or starts a
     * kernel. */
    int (*prepare)(const struct site *site, bool for_saving, struct error *err);
    /* Writes the record before any guest code runs. The caller ends what a failure leaves. */
    int (*start)(const struct site *site, const struct launch *launch, int ret_channel[CHANNEL_ENDS],
                 struct error *err);
    /* -ESRCH if the sandbox is no longer running. */
    int (*reopen)(const struct site *site, const struct record *record, int ret_channel[CHANNEL_ENDS],
                  struct error *err);
    /* A new way for its traffic to reach egress. */
    int (*capture)(const struct site *site, const struct record *record, struct capture *ret,
                   struct error *err);
    /* Optional, where the host can see it: from now on, sends a struct execution for each program that
     * starts. */
    int (*watch_execs)(const struct record *record, const struct launch *launch, int out_fd,
                       struct error *err);
    int (*set_frozen)(const struct site *site, const struct record *record, bool frozen, struct error *err);
    /* Optional. Has the guest put its writes into the layer, and leaves it frozen. */
    int (*flush)(const struct site *site, const struct record *record, struct error *err);
    /* Writes a frozen sandbox's processes into an empty folder, and leaves them as they are. */
    int (*save)(const struct site *site, const struct record *record, const struct launch *launch,
                const char *folder, struct error *err);
    /* As `start`, from such a folder, on the layer that goes with it. */
    int (*restore)(const struct site *site, const struct launch *launch, const char *folder,
                   int ret_channel[CHANNEL_ENDS], struct error *err);
    /* Optional, and all three return 0 or -errno. What another host must have the same of, to restore. */
    int (*describe_runtime)(struct buffer *out);
    /* Where saved memory maps the file of the "agent" in its details: the way out and the way in for that. */
    int (*read_agent)(const char *name, struct buffer *out);
    int (*keep_agent)(const struct site *site, const char *name, struct cursor program);
    /* Optional. -EOWNERDEAD with the reason, if it knows why the guest has ended. */
    int (*explain)(const struct site *site, const struct record *record, struct error *err);
    /* Returns when no process of it is left. */
    int (*stop)(const struct site *site, const struct record *record, struct error *err);
};

int tier_find(enum isolation isolation, const struct tier **ret, struct error *err);
int tier_probe(enum isolation isolation, const struct config *config, const char *state_dir,
               struct error *err);
int tier_probe_saving(enum isolation isolation, const struct config *config, struct error *err);
/* Fills in which tiers there are and why not, settles "auto" once and stores it, and checks the default. */
int tiers_survey(const struct site *site, struct api_handover *handover, struct error *err);
