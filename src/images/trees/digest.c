#include "images/trees/digest.h"

#include "base/cleanup.h"

#include <stdio.h>

/* OpenSSL fails here only for want of memory. */
void running_digest_add(struct running_digest *digest, struct cursor bytes)
{
    if (!digest->context &&
        (!(digest->context = EVP_MD_CTX_new()) || !EVP_DigestInit_ex(digest->context, EVP_sha256(), NULL)))
        abort();
    if (!EVP_DigestUpdate(digest->context, bytes.data, bytes.size))
        abort();
    digest->size += bytes.size;
}

const char *running_digest_text(struct running_digest *digest)
{
    uint8_t sum[DIGEST_HEX_SIZE / 2];

    if (*digest->text)
        return digest->text;
    running_digest_add(digest, cursor_of_string(""));
    if (!EVP_DigestFinal_ex(digest->context, sum, NULL))
        abort();
    memcpy(digest->text, DIGEST_PREFIX, sizeof DIGEST_PREFIX);
    for (size_t i = 0; i < sizeof sum; i++)
        snprintf(digest->text + strlen(DIGEST_PREFIX) + 2 * i, 3, "%02x", sum[i]);
    return digest->text;
}

void running_digest_free(struct running_digest *digest)
{
    EVP_MD_CTX_free(take_pointer(&digest->context));
}
