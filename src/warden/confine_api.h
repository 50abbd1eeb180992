#pragma once

#include "base/buffer.h"
#include "wire/warden.h"

/* In the new api process, still as root: reads what the supervisor handed over. */
int api_handover_read(struct api_handover *ret, struct buffer *ret_pem, struct error *err);
/* Leaves it with its own uid, no capabilities, no network, its data folder as the root, and a short list of
 * system calls. */
int confine_api(uid_t uid, struct error *err);
