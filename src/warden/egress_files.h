/* The keys and certificates that egress works with, and what sandboxes need to know of it. */
#pragma once

#include "base/buffer.h"
#include "warden/site.h"
#include "wire/seal.h"

/* Made at the first start. */
int egress_key_load(const struct site *site, struct seal_key *ret, struct error *err);
/* As PEM, and nothing but certificates. */
int egress_extra_roots_load(const struct config *config, struct buffer *out, struct error *err);
/* What follows a struct egress_handover. */
int egress_pems_load(const struct site *site, struct buffer *out, struct error *err);

/* Once, at the start: renews the layer that lies over `base` and the workshop's files, and learns the package
 * presets and the logins for them. */
int egress_furnish(const struct site *site, char presets[PRESETS_SIZE], struct error *err);
/* Borrowed. Only egress reads it, so that no process that we fork has a login in its memory. */
int egress_logins_fd(void);
