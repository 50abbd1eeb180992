#include "wire/sha256.h"

#include "base/text.h"

#include <openssl/sha.h>
#include <stdlib.h>

const char *sha256_hex(struct cursor bytes, char ret[SHA256_HEX_SIZE])
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    if (!SHA256(bytes.data, bytes.size, digest))
        abort();
    hex_format(cursor_of(digest, sizeof digest), ret);
    return ret;
}
