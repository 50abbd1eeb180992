#include "images/registry/blob.h"

#include "base/text.h"

#include <inttypes.h>
#include <openssl/sha.h>
#include <stdio.h>

/* Small enough that no sum of sizes overflows. */
#define BLOB_SIZE_MAX (1LL << 50)

int blob_read_descriptor(const json_t *descriptor, struct blob *ret, struct error *err)
{
    const char *digest = json_string_value(json_object_get(descriptor, "digest")) ?: "";
    int64_t size = -1;

    if (!digest_is_valid(digest))
        return error_set(err, -EINVAL, "\"%.80s\" is not a sha256 digest", digest);
    if (json_field_integer(descriptor, "size", 0, BLOB_SIZE_MAX, &size, err) < 0 || size < 0)
        return error_set(err, -EINVAL, "%s has no valid size", digest);
    text_copy(ret->digest, sizeof ret->digest, digest);
    ret->size = (uint64_t)size;
    return 0;
}

struct blob blob_of(struct cursor bytes)
{
    struct blob_hash hash = {0};

    blob_hash_add(&hash, bytes);
    return blob_hash_finish(&hash);
}

int blob_verify(const struct blob *found, const struct blob *wanted, struct error *err)
{
    if (!text_equal(found->digest, wanted->digest))
        return error_set(err, -EBADMSG, "wrong digest: the bytes are %s, not %s", found->digest,
                         wanted->digest);
    if (found->size != wanted->size)
        return error_set(err, -EBADMSG, "wrong size: %s has %" PRIu64 " bytes, not %" PRIu64, found->digest,
                         found->size, wanted->size);
    return 0;
}

const char *blob_short_digest(const struct blob *blob, char ret[SHORT_DIGEST_SIZE])
{
    memcpy(ret, blob->digest + strlen(DIGEST_PREFIX), SHORT_DIGEST_SIZE - 1);
    ret[SHORT_DIGEST_SIZE - 1] = 0;
    return ret;
}

/* These calls fail only for lack of memory. */
static EVP_MD_CTX *context_of(struct blob_hash *hash)
{
    if (!hash->context &&
        !((hash->context = EVP_MD_CTX_new()) && EVP_DigestInit_ex(hash->context, EVP_sha256(), NULL)))
        abort();
    return hash->context;
}

void blob_hash_add(struct blob_hash *hash, struct cursor bytes)
{
    if (!EVP_DigestUpdate(context_of(hash), bytes.data, bytes.size))
        abort();
    hash->size += bytes.size;
}

struct blob blob_hash_finish(struct blob_hash *hash)
{
    struct blob blob = {DIGEST_PREFIX, hash->size};
    uint8_t sum[SHA256_DIGEST_LENGTH];

    if (!EVP_DigestFinal_ex(context_of(hash), sum, NULL))
        abort();
    for (size_t i = 0; i < sizeof sum; i++)
        snprintf(blob.digest + strlen(DIGEST_PREFIX) + 2 * i, 3, "%02x", sum[i]);
    blob_hash_free(hash);
    return blob;
}

void blob_hash_free(struct blob_hash *hash)
{
    EVP_MD_CTX_free(take_pointer(&hash->context));
}
