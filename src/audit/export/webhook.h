/* Events as messages by the Standard Webhooks specification. */
#pragma once

#include "base/buffer.h"
#include "base/export_config.h"
#include "wire/sha256.h"

/* The id is the event's hash. Its number would not do, since a power loss can give that to another. */
void webhook_write(struct cursor line, struct buffer *out, char ret_id[SHA256_HEX_SIZE]);
/* Adds the three headers, with a signature for each key. */
void webhook_sign(const struct signing_key keys[SIGNING_KEYS_MAX], const char *id, int64_t unix_s,
                  struct cursor body, struct buffer *head);
