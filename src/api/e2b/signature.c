#include "api/e2b/signature.h"

#include "api/access.h"
#include "base/base64.h"
#include "base/text.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

/* What comes before the token is hashed once, however many sandboxes are tried. */
struct verifier {
    EVP_MD_CTX *before_token;
    EVP_MD_CTX *trial;
    struct buffer after_token;
    struct buffer digest;
    int64_t expires_at;
};

static void verifier_free(struct verifier *verifier)
{
    EVP_MD_CTX_free(verifier->before_token);
    EVP_MD_CTX_free(verifier->trial);
    buffer_free(&verifier->after_token);
    buffer_free(&verifier->digest);
}

static int invalid(struct error *err)
{
    return error_set(err, -EUNAUTHENTICATED,
                     "invalid signature: the URL was changed, or its sandbox is gone");
}

static int verifier_init(struct verifier *verifier, const struct request *request, struct error *err)
{
    const struct query *query = &request->query;
    const char *signature = query_get(query, "signature"), *expiry = query_get(query, "signature_expiration");
    _auto_buffer_ struct buffer text = {0}, encoded = {0};

    if (!signature)
        return error_set(
            err, -EUNAUTHENTICATED,
            "missing signature: use a signed URL, or send the sandbox's routing headers and access token");
    /* A + that nobody escaped arrives as a space. */
    for (const char *c = text_after(signature, "v1_") ?: ""; *c; c++)
        buffer_add_u8(&encoded, *c == ' ' ? '+' : (uint8_t)*c);
    verifier->expires_at = INT64_MAX;
    if (!base64_decode(&verifier->digest, buffer_cursor(&encoded)) ||
        verifier->digest.size != SHA256_DIGEST_LENGTH ||
        query_get_integer(query, "signature_expiration", 0, INT64_MAX, &verifier->expires_at, err) < 0 ||
        strchr(query_get(query, "username") ?: "", ':') || (expiry && strlen(expiry) > 20))
        return invalid(err);

    buffer_printf(&text, "%s:%s:%s:", query_get(query, "path") ?: "",
                  text_equal(request->route->method, "GET") ? "read" : "write",
                  query_get(query, "username") ?: "");
    if (expiry)
        buffer_printf(&verifier->after_token, ":%s", expiry);
    verifier->before_token = EVP_MD_CTX_new();
    verifier->trial = EVP_MD_CTX_new();
    if (!verifier->before_token || !verifier->trial ||
        !EVP_DigestInit(verifier->before_token, EVP_sha256()) ||
        !EVP_DigestUpdate(verifier->before_token, text.data, text.size))
        return error_set(err, -EIO, "cannot check the signature: OpenSSL has no SHA-256");
    return 0;
}

static bool verifies(const struct verifier *verifier, const struct sandbox *sandbox)
{
    uint8_t digest[SHA256_DIGEST_LENGTH];

    return EVP_MD_CTX_copy_ex(verifier->trial, verifier->before_token) &&
           EVP_DigestUpdate(verifier->trial, sandbox->access_token, strlen(sandbox->access_token)) &&
           EVP_DigestUpdate(verifier->trial, buffer_text(&verifier->after_token),
                            verifier->after_token.size) &&
           EVP_DigestFinal_ex(verifier->trial, digest, NULL) &&
           CRYPTO_memcmp(digest, verifier->digest.data, sizeof digest) == 0;
}

int signature_check(const struct request *request, const struct sandbox *sandbox, struct error *err)
{
    _auto_(verifier_free) struct verifier verifier = {0};
    int r = verifier_init(&verifier, request, err);

    if (r < 0)
        return r;
    if (!verifies(&verifier, sandbox))
        return invalid(err);
    return verifier.expires_at < clock_unix_ms() / 1000
               ? error_set(err, -EUNAUTHENTICATED, "signature is already expired")
               : 0;
}

int signature_find_sandbox(const struct request *request, struct sandbox **ret, struct error *err)
{
    _auto_(verifier_free) struct verifier verifier = {0};
    int r = verifier_init(&verifier, request, err);

    if (r < 0)
        return r;
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age) {
        if (verifies(&verifier, sandbox)) {
            *ret = sandbox_ref(sandbox);
            return 0;
        }
    }
    return invalid(err);
}
