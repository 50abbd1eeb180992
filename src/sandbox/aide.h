/*
 * A sandbox of the server's own, in which no guest code ever runs. Its agent reads the file trees that guests
 * have written, so that neither root nor api has to.
 */
#pragma once

#include "sandbox/channel.h"
#include "sandbox/options.h"
#include "sandbox/template.h"
#include "wire/warden.h"

/* Zeroed means not running. It must stay in place while it runs. */
struct aide {
    char id[SANDBOX_ID_SIZE];
    struct channel *channel;
    bool is_lost;
    bool has_network;
};

/* A microVM can read only what lies on `from`, which may be NULL for the other tiers. */
int aide_start(struct aide *aide, enum isolation of_files, struct sandbox_template *from,
               const struct attachment *attachments, size_t count, struct error *err);
int aide_start_on(struct aide *aide, enum isolation isolation, const char *tree,
                  const struct attachment *attachments, size_t count, struct error *err);
void aide_stop(struct aide *aide);
/* Its end is no news of any client's sandbox. Returns the error's code. */
int aide_failed(struct error *err);

/* A new folder on the way to a volume or a share was made for the mount, and is no change of the sandbox's.
 */
bool leads_to_mount(const struct sandbox_options *options, const char *path);
