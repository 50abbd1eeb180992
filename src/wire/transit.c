#include "wire/transit.h"

#include "base/random.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <zstd.h>

#define MAGIC "hutch transit"
#define VERSION 1
#define SALT_SIZE 32
#define TAG_SIZE 16
#define COMPRESSION_LEVEL 1

#define CHUNK_IS_LAST (1U << 31)
#define CHUNK_IS_COMPRESSED (1U << 30)
#define CHUNK_SIZE_BITS (CHUNK_IS_COMPRESSED - 1)

/* With sound arguments, these libraries fail only for lack of memory. */
static void must(bool succeeded)
{
    if (!succeeded)
        abort();
}

static void hkdf(const struct transit_key *parent, struct cursor salt, const char *label,
                 struct transit_key *ret)
{
    EVP_KDF *function = EVP_KDF_fetch(NULL, "HKDF", NULL);
    EVP_KDF_CTX *derivation = EVP_KDF_CTX_new(function);
    const OSSL_PARAM inputs[] = {
        OSSL_PARAM_construct_utf8_string(OSSL_KDF_PARAM_DIGEST, (char *)"SHA256", 0),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_KEY, (void *)parent->bytes, sizeof parent->bytes),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_SALT, (void *)salt.data, salt.size),
        OSSL_PARAM_construct_octet_string(OSSL_KDF_PARAM_INFO, (void *)label, strlen(label) + 1),
        OSSL_PARAM_END};

    must(derivation && EVP_KDF_derive(derivation, ret->bytes, sizeof ret->bytes, inputs) > 0);
    EVP_KDF_CTX_free(derivation);
    EVP_KDF_free(function);
}

void transit_key_derive(const struct transit_key *parent, const char *purpose, struct transit_key *ret)
{
    hkdf(parent, cursor_of_string(MAGIC " key"), purpose, ret);
}

void transit_key_wipe(struct transit_key *key)
{
    explicit_bzero(key, sizeof *key);
}

/* The whole header is the salt, so none of it can be changed. */
static EVP_CIPHER_CTX *cipher_new(const struct transit_key *key, struct cursor header, const char *context,
                                  bool encrypts)
{
    _auto_(transit_key_wipe) struct transit_key own;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();

    hkdf(key, header, context, &own);
    must(cipher && EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, own.bytes, NULL, encrypts));
    return cipher;
}

/* In place. The tag follows the bytes. */
static bool run_cipher(EVP_CIPHER_CTX *cipher, uint64_t number, uint32_t head, uint8_t *bytes)
{
    const uint64_t nonce[2] = {htole64(number)};
    const uint32_t bound = htole32(head);
    bool encrypts = EVP_CIPHER_CTX_is_encrypting(cipher);
    int size = (int)(head & CHUNK_SIZE_BITS), written;

    return EVP_CipherInit_ex(cipher, NULL, NULL, NULL, (const uint8_t *)nonce, encrypts) &&
           EVP_CipherUpdate(cipher, NULL, &written, (const uint8_t *)&bound, sizeof bound) &&
           EVP_CipherUpdate(cipher, bytes, &written, bytes, size) &&
           (encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, bytes + size)) &&
           EVP_CipherFinal_ex(cipher, bytes, &written) &&
           (!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, bytes + size));
}

void transit_sealer_start(struct transit_sealer *sealer, const struct transit_key *key, const char *context,
                          struct transit_sink *sink)
{
    uint8_t salt[SALT_SIZE];

    *sealer = (struct transit_sealer){.sink = sink, .compressor = ZSTD_createCCtx()};
    must(sealer->compressor);
    random_bytes(salt, sizeof salt);
    buffer_add_text(&sealer->sealed, MAGIC);
    buffer_add_u8(&sealer->sealed, VERSION);
    buffer_add(&sealer->sealed, salt, sizeof salt);
    sealer->cipher = cipher_new(key, buffer_cursor(&sealer->sealed), context, true);
}

static int seal_chunk(struct transit_sealer *sealer, uint32_t flags, struct error *err)
{
    struct cursor plain = buffer_cursor(&sealer->plain);
    uint8_t *start = buffer_reserve(&sealer->sealed, sizeof flags + plain.size + TAG_SIZE),
            *bytes = start + sizeof flags;
    size_t size =
        ZSTD_compressCCtx(sealer->compressor, bytes, plain.size, plain.data, plain.size, COMPRESSION_LEVEL);

    /* It had no more room than the plain bytes take. */
    if (ZSTD_isError(size))
        memcpy(bytes, plain.data, size = plain.size);
    else
        flags |= CHUNK_IS_COMPRESSED;
    memcpy(start, &(uint32_t){htole32(flags | (uint32_t)size)}, sizeof flags);
    must(run_cipher(sealer->cipher, sealer->count++, flags | (uint32_t)size, bytes));
    buffer_commit(&sealer->sealed, sizeof flags + size + TAG_SIZE);

    int r = sealer->sink->write(sealer->sink, buffer_cursor(&sealer->sealed), err);
    buffer_truncate(&sealer->sealed, 0);
    buffer_truncate(&sealer->plain, 0);
    return r;
}

int transit_sealer_write(struct transit_sealer *sealer, struct cursor bytes, struct error *err)
{
    while (bytes.size > 0) {
        if (sealer->plain.size == TRANSIT_CHUNK_SIZE && seal_chunk(sealer, 0, err) < 0)
            return err->code;
        buffer_add_cursor(&sealer->plain, cursor_take(&bytes, TRANSIT_CHUNK_SIZE - sealer->plain.size));
    }
    return 0;
}

int transit_sealer_finish(struct transit_sealer *sealer, struct error *err)
{
    return seal_chunk(sealer, CHUNK_IS_LAST, err);
}

void transit_sealer_free(struct transit_sealer *sealer)
{
    EVP_CIPHER_CTX_free(take_pointer(&sealer->cipher));
    ZSTD_freeCCtx(take_pointer(&sealer->compressor));
    buffer_wipe(&sealer->plain);
    buffer_free(&sealer->sealed);
}

static int not_authentic(struct error *err)
{
    return error_set(err, -EBADMSG, "it was changed on its way, or sealed under another transit-key");
}

static int cut_off(struct error *err)
{
    return error_set(err, -EBADMSG, "it was changed or cut off on its way");
}

/* Returns 1 if there are bytes in `arrived`, and 0 at the end. */
static int await_input(struct transit_opener *opener, struct error *err)
{
    int r = 1;

    while (opener->arrived.size == 0 && r > 0)
        r = source_next(opener->input, &opener->arrived, err);
    return r;
}

/* Into `chunk`, in the place of what it held. */
static int gather(struct transit_opener *opener, size_t size, struct cursor *ret, struct error *err)
{
    buffer_truncate(&opener->chunk, 0);
    while (opener->chunk.size < size) {
        int r = await_input(opener, err);

        if (r <= 0)
            return r ?: cut_off(err);
        buffer_add_cursor(&opener->chunk, cursor_take(&opener->arrived, size - opener->chunk.size));
    }
    *ret = buffer_cursor(&opener->chunk);
    return 0;
}

static int read_header(struct transit_opener *opener, struct error *err)
{
    struct cursor header;
    uint8_t version;
    int r = gather(opener, strlen(MAGIC) + sizeof version + SALT_SIZE, &header, err);

    if (r < 0)
        return r;
    if (!cursor_accept(&header, MAGIC) || !cursor_u8(&header, &version) || version < VERSION)
        return not_authentic(err);
    if (version > VERSION)
        return error_set(err, -EPROTONOSUPPORT, "a later version of hutch has sealed it: upgrade this node");
    opener->cipher =
        cipher_new(&opener->key, buffer_cursor(&opener->chunk), buffer_text(&opener->context), false);
    return 0;
}

static int expand(struct transit_opener *opener, struct cursor *bytes, struct error *err)
{
    uint8_t *room = buffer_reserve(&opener->expanded, TRANSIT_CHUNK_SIZE);
    size_t size = ZSTD_decompressDCtx(opener->expander, room, TRANSIT_CHUNK_SIZE, bytes->data, bytes->size);

    if (ZSTD_isError(size))
        return not_authentic(err);
    *bytes = cursor_of(room, size);
    return 0;
}

static int open_chunk(struct transit_opener *opener, struct error *err)
{
    struct cursor bytes;
    uint32_t head;
    int r = (opener->cipher ? 0 : read_header(opener, err)) ?: gather(opener, sizeof head, &bytes, err);

    if (r < 0)
        return r;
    if (!cursor_u32(&bytes, &head) || (head & CHUNK_SIZE_BITS) > TRANSIT_CHUNK_SIZE)
        return not_authentic(err);
    if ((r = gather(opener, (head & CHUNK_SIZE_BITS) + TAG_SIZE, &bytes, err)) < 0)
        return r;
    if (!run_cipher(opener->cipher, opener->count++, head, opener->chunk.data))
        return not_authentic(err);
    bytes.size -= TAG_SIZE;
    if ((head & CHUNK_IS_COMPRESSED) && (r = expand(opener, &bytes, err)) < 0)
        return r;
    if ((head & CHUNK_IS_LAST) && (r = await_input(opener, err)) != 0)
        return r < 0 ? r : not_authentic(err);
    opener->has_ended = head & CHUNK_IS_LAST;
    opener->unread = bytes;
    return 0;
}

/* Returns 1 if there are bytes in `unread`, and 0 at the end. */
static int await_plain(struct transit_opener *opener, struct error *err)
{
    while (opener->unread.size == 0 && !opener->has_ended)
        if (open_chunk(opener, err) < 0)
            return err->code;
    return opener->unread.size > 0;
}

static int next_plain(struct source *source, struct cursor *ret, struct error *err)
{
    struct transit_opener *opener = (struct transit_opener *)source;
    int r = await_plain(opener, err);

    if (r > 0)
        *ret = cursor_take(&opener->unread, opener->unread.size);
    return r;
}

void transit_opener_start(struct transit_opener *opener, const struct transit_key *key, const char *context,
                          struct source *input)
{
    *opener = (struct transit_opener){
        .plain = {next_plain}, .input = input, .key = *key, .expander = ZSTD_createDCtx()};
    must(opener->expander);
    buffer_add_text(&opener->context, context);
}

int transit_opener_read(struct transit_opener *opener, void *to, size_t size, struct error *err)
{
    for (size_t done = 0, step; done < size; done += step) {
        int r = await_plain(opener, err);

        if (r <= 0)
            return r ?: cut_off(err);
        step = MIN_OF(size - done, opener->unread.size);
        cursor_copy(&opener->unread, (uint8_t *)to + done, step);
    }
    return 0;
}

void transit_opener_free(struct transit_opener *opener)
{
    transit_key_wipe(&opener->key);
    EVP_CIPHER_CTX_free(take_pointer(&opener->cipher));
    ZSTD_freeDCtx(take_pointer(&opener->expander));
    buffer_free(&opener->context);
    buffer_wipe(&opener->chunk);
    buffer_wipe(&opener->expanded);
}
