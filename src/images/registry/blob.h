/* Bytes that are known by their digest. */
#pragma once

#include "base/cursor.h"
#include "base/image_name.h"
#include "base/json.h"

#include <openssl/evp.h>

/* For a manifest, an index or a configuration, all of which are read into memory. */
#define DOCUMENT_SIZE_MAX (4 * MIB)
#define SHORT_DIGEST_SIZE 13

struct blob {
    char digest[DIGEST_SIZE];
    uint64_t size;
};

/* Takes "digest" and "size" from a descriptor. */
int blob_read_descriptor(const json_t *descriptor, struct blob *ret, struct error *err);
struct blob blob_of(struct cursor bytes);
int blob_verify(const struct blob *found, const struct blob *wanted, struct error *err);
/* As Docker shows it. Returns `ret`. */
const char *blob_short_digest(const struct blob *blob, char ret[SHORT_DIGEST_SIZE]);

/* A zeroed one has seen no bytes. */
struct blob_hash {
    EVP_MD_CTX *context;
    uint64_t size;
};

void blob_hash_add(struct blob_hash *hash, struct cursor bytes);
struct blob blob_hash_finish(struct blob_hash *hash);
void blob_hash_free(struct blob_hash *hash);
