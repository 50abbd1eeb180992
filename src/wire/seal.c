#include "wire/seal.h"

#include "base/base64.h"
#include "base/random.h"
#include "http/certificate.h"

#include <openssl/kdf.h>

#define SEAL_VERSION 1
#define TAG_SIZE 16

/* No key is used twice, so the nonce can stay the same. */
static const uint8_t nonce[12];

static void key_free(EVP_PKEY **key)
{
    EVP_PKEY_free(*key);
}

static void derivation_free(EVP_PKEY_CTX **context)
{
    EVP_PKEY_CTX_free(*context);
}

static void cipher_free(EVP_CIPHER_CTX **context)
{
    EVP_CIPHER_CTX_free(*context);
}

static void key_wipe(struct seal_key *key)
{
    explicit_bzero(key, sizeof *key);
}

static EVP_PKEY *load_private(const struct seal_key *key)
{
    return EVP_PKEY_new_raw_private_key(EVP_PKEY_X25519, NULL, key->bytes, sizeof key->bytes);
}

int seal_key_public(const struct seal_key *private_key, struct seal_key *ret, struct error *err)
{
    _auto_(key_free) EVP_PKEY *key = load_private(private_key);

    return key && EVP_PKEY_get_raw_public_key(key, ret->bytes, &(size_t){sizeof ret->bytes})
               ? 0
               : openssl_error(err, "make a sealing key");
}

static bool agree(const struct seal_key *ours, const struct seal_key *theirs, const struct seal_key *salt,
                  struct seal_key *ret)
{
    static const uint8_t label[] = "hutch seal 1";
    _auto_(key_free) EVP_PKEY *own = load_private(ours);
    _auto_(key_free) EVP_PKEY *peer =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_X25519, NULL, theirs->bytes, sizeof theirs->bytes);
    _auto_(derivation_free) EVP_PKEY_CTX *exchange = own ? EVP_PKEY_CTX_new(own, NULL) : NULL;
    _auto_(derivation_free) EVP_PKEY_CTX *hkdf = EVP_PKEY_CTX_new_id(EVP_PKEY_HKDF, NULL);
    _auto_(key_wipe) struct seal_key shared;
    size_t size = sizeof shared.bytes;

    return peer && exchange && hkdf && EVP_PKEY_derive_init(exchange) > 0 &&
           EVP_PKEY_derive_set_peer(exchange, peer) > 0 &&
           EVP_PKEY_derive(exchange, shared.bytes, &size) > 0 && EVP_PKEY_derive_init(hkdf) > 0 &&
           EVP_PKEY_CTX_set_hkdf_md(hkdf, EVP_sha256()) > 0 &&
           EVP_PKEY_CTX_set1_hkdf_salt(hkdf, salt->bytes, sizeof salt->bytes) > 0 &&
           EVP_PKEY_CTX_set1_hkdf_key(hkdf, shared.bytes, sizeof shared.bytes) > 0 &&
           EVP_PKEY_CTX_add1_hkdf_info(hkdf, label, sizeof label - 1) > 0 &&
           EVP_PKEY_derive(hkdf, ret->bytes, &size) > 0;
}

static bool run_cipher(bool encrypt, const struct seal_key *key, const json_t *terms, struct cursor in,
                       uint8_t tag[TAG_SIZE], struct buffer *out)
{
    _auto_(cipher_free) EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    _auto_buffer_ struct buffer bound = {0};
    uint8_t *to = buffer_reserve(out, in.size);
    int size;

    json_write(&bound, terms);
    if (!cipher || !EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, key->bytes, nonce, encrypt) ||
        !EVP_CipherUpdate(cipher, NULL, &size, bound.data, (int)bound.size) ||
        (in.size > 0 && !EVP_CipherUpdate(cipher, to, &size, in.data, (int)in.size)) ||
        (!encrypt && !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_SET_TAG, TAG_SIZE, tag)) ||
        !EVP_CipherFinal_ex(cipher, to, &size) ||
        (encrypt && !EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_AEAD_GET_TAG, TAG_SIZE, tag)))
        return false;
    buffer_commit(out, in.size);
    return true;
}

int seal(const struct seal_key *public_key, const json_t *terms, struct cursor value, struct buffer *out,
         struct error *err)
{
    _auto_(key_wipe) struct seal_key passing, key;
    _auto_buffer_ struct buffer box = {0};
    struct seal_key passing_public;
    uint8_t tag[TAG_SIZE];

    random_bytes(&passing, sizeof passing);
    if (seal_key_public(&passing, &passing_public, err) < 0)
        return err->code;
    buffer_add_u8(&box, SEAL_VERSION);
    buffer_add(&box, &passing_public, sizeof passing_public);
    if (!agree(&passing, public_key, &passing_public, &key) ||
        !run_cipher(true, &key, terms, value, tag, &box))
        return openssl_error(err, "encrypt the value");
    buffer_add(&box, tag, sizeof tag);
    base64_encode(out, buffer_cursor(&box));
    return 0;
}

int unseal(const struct seal_key *private_key, const json_t *terms, const char *sealed, struct buffer *out,
           struct error *err)
{
    _auto_(key_wipe) struct seal_key key;
    _auto_buffer_ struct buffer box = {0};
    bool is_base64 = base64_decode(&box, cursor_of_string(sealed));
    struct cursor rest = buffer_cursor(&box), encrypted;
    struct seal_key passing_public;
    uint8_t version, tag[TAG_SIZE];

    if (is_base64 && cursor_u8(&rest, &version) && version == SEAL_VERSION &&
        cursor_copy(&rest, &passing_public, sizeof passing_public) && rest.size >= TAG_SIZE &&
        cursor_slice(&rest, rest.size - TAG_SIZE, &encrypted) && cursor_copy(&rest, tag, sizeof tag) &&
        agree(private_key, &passing_public, &passing_public, &key) &&
        run_cipher(false, &key, terms, encrypted, tag, out))
        return 0;
    ERR_clear_error();
    return error_set(err, -EBADMSG, "it was changed, or sealed under another egress-key: set it again");
}

json_t *terms_of_secret(const char *team, const char *name, json_t *hosts)
{
    return json_pack("[sssO?]", "secret", team, name, hosts);
}

json_t *terms_of_proxy_password(const char *team, const char *address)
{
    return json_pack("[sss]", "proxy", team, address);
}
