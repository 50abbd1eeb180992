/* SHA-256 in OCI's spelling, of bytes that come bit by bit. */
#pragma once

#include "base/cursor.h"

#include <openssl/evp.h>

#define DIGEST_PREFIX "sha256:"
#define DIGEST_HEX_SIZE 64

/* Zeroed, it has seen no bytes. */
struct running_digest {
    EVP_MD_CTX *context;
    uint64_t size;
    char text[sizeof DIGEST_PREFIX + DIGEST_HEX_SIZE];
};

void running_digest_add(struct running_digest *digest, struct cursor bytes);
/* Nothing can be added afterwards. */
const char *running_digest_text(struct running_digest *digest);
void running_digest_free(struct running_digest *digest);
