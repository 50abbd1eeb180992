/* Folders of this machine for a sandbox that is about to be created. */
#pragma once

#include "cli/client/endpoint.h"
#include "wire/share.h"

/*
 * Offers the open folder to the server, and notes it in `metadata`, which then serves one create. `isolation`
 * is NULL for the server's default. -EOPNOTSUPP if it cannot be mounted, but may be copied.
 */
int share_folder(const struct endpoint *server, const char *isolation, int folder_fd, enum share_mode mode,
                 const char *guest_path, json_t *metadata, struct error *err);
