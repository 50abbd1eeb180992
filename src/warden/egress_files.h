/* The keys and certificates that egress works with, and what sandboxes need to know of it. */
#pragma once

#include "base/buffer.h"
#include "warden/site.h"
#include "wire/seal.h"

/* Made at the first start. */
int egress_key_load(const struct state_folder *state, struct seal_key *ret, struct error *err);
/* As PEM, and nothing but certificates. */
int egress_extra_roots_load(const struct config *config, struct buffer *out, struct error *err);
/* What follows a struct egress_handover. */
int egress_pems_load(const struct site *site, struct buffer *out, struct error *err);

/* Brings the layer that lies over `base` up to date, and learns the package presets. */
int egress_furnish(const struct site *site, char presets[PRESETS_SIZE], struct error *err);
