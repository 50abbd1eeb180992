/*
 * A container's processes, to a folder and back. Beside CRIU's images the folder holds hutch.json, with the
 * format's version and the container's details.
 */
#pragma once

#include "warden/tier.h"

/* It must be frozen, and stays so. */
int container_save(const struct site *site, const struct record *record, const struct launch *launch,
                   const char *folder, struct error *err);
int container_restore(const struct site *site, const struct launch *launch, const char *folder,
                      int ret_channel[CHANNEL_ENDS], struct error *err);
