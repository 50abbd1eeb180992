/*
 * A sandbox's files and memory, on their way between nodes. They are sealed under a key that api lacks, so
 * CRIU reads no image that a warden has not written. The request has been checked by now.
 */
#pragma once

#include "warden/tier.h"

/* For the four operations that pack and unpack. A failed one leaves nothing. */
int cargo_handle(const struct site *site, const struct warden_request *request, int api_fd,
                 uint64_t *ret_size, struct error *err);
