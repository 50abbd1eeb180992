/* Values that api can lock and only egress can unlock: X25519 with a key made for each, HKDF and AES-GCM. */
#pragma once

#include "base/json.h"

struct seal_key {
    uint8_t bytes[32];
};

/* Any 32 random bytes are a private key. */
int seal_key_public(const struct seal_key *private_key, struct seal_key *ret, struct error *err);

/*
 * `terms` is any JSON that says whose the value is and where it may go. It opens only under the same terms.
 * The sealed form is base64, and starts with its version.
 */
int seal(const struct seal_key *public_key, const json_t *terms, struct cursor value, struct buffer *out,
         struct error *err);
int unseal(const struct seal_key *private_key, const json_t *terms, const char *sealed, struct buffer *out,
           struct error *err);

/* Each returns a reference. */
json_t *terms_of_secret(const char *team, const char *name, json_t *hosts);
json_t *terms_of_proxy_password(const char *team, const char *address);
