/*
 * Bytes that travel between nodes, compressed, encrypted and authenticated in chunks, so that memory is
 * bounded and nothing is handed on before it has been checked.
 *
 *   stream = "hutch transit", u8 version, 32 bytes of salt, chunk...
 *   chunk  = u32 size and flags, bytes, tag
 *
 * Each stream has a key of its own, by HKDF from the caller's key, the salt and a context that says what the
 * bytes are. A chunk is AES-256-GCM with its number as the nonce, and the last one says that it is.
 */
#pragma once

#include "http/source.h"

#include <openssl/types.h>

#define TRANSIT_CHUNK_SIZE (512 * KIB)

struct transit_key {
    uint8_t bytes[32];
};

/* What the fleet's transit-key is derived for. Only the warden has the first, and api only the second. */
#define TRANSIT_FOR_MEMORY "memory"
#define TRANSIT_FOR_PARCELS "parcels"

/* `parent` cannot be found from what this gives. */
void transit_key_derive(const struct transit_key *parent, const char *purpose, struct transit_key *ret);
void transit_key_wipe(struct transit_key *key);

struct transit_sink {
    int (*write)(struct transit_sink *sink, struct cursor bytes, struct error *err);
};

/* A zeroed one may be freed, and so may a zeroed opener. */
struct transit_sealer {
    struct transit_sink *sink;
    EVP_CIPHER_CTX *cipher;
    struct ZSTD_CCtx_s *compressor;
    uint64_t count;
    struct buffer plain, sealed;
};

void transit_sealer_start(struct transit_sealer *sealer, const struct transit_key *key, const char *context,
                          struct transit_sink *sink);
int transit_sealer_write(struct transit_sealer *sealer, struct cursor bytes, struct error *err);
/* A stream that lacks this does not open. */
int transit_sealer_finish(struct transit_sealer *sealer, struct error *err);
void transit_sealer_free(struct transit_sealer *sealer);

struct transit_opener {
    /*
     * Fails with -EBADMSG for bytes that were changed, moved, cut off, or sealed under another key or
     * context, and with -EPROTONOSUPPORT for a later version. They are whole only once it has given its end.
     */
    struct source plain;
    struct source *input;
    struct transit_key key;
    EVP_CIPHER_CTX *cipher;
    struct ZSTD_DCtx_s *expander;
    uint64_t count;
    bool has_ended;
    struct cursor arrived, unread;
    struct buffer context, chunk, expanded;
};

void transit_opener_start(struct transit_opener *opener, const struct transit_key *key, const char *context,
                          struct source *input);
/* Exactly that many of its plain bytes, which are otherwise the next that `plain` gives. */
int transit_opener_read(struct transit_opener *opener, void *to, size_t size, struct error *err);
void transit_opener_free(struct transit_opener *opener);

/* For what fits into memory. Both add to `out`. */
void transit_seal(const struct transit_key *key, const char *context, struct cursor plain,
                  struct buffer *out);
int transit_open(const struct transit_key *key, const char *context, struct cursor sealed, struct buffer *out,
                 struct error *err);

/* A blocking descriptor, which stays the caller's, as either end. */
struct fd_sink {
    struct transit_sink sink;
    int fd;
};

struct fd_source {
    struct source source;
    int fd;
    uint8_t bytes[64 * KIB];
};

struct fd_sink sink_of_fd(int fd);
void fd_source_start(struct fd_source *source, int fd);
