#include "api/upload_url.h"

#include "api/access.h"
#include "api/node/relayed.h"
#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"

#include <openssl/hmac.h>
#include <openssl/sha.h>

#define VALID_FOR_S 3600
#define SIGNATURE_SIZE (2 * SHA256_DIGEST_LENGTH + 1)

static const char *sign(const struct request *request, const char *team, const char *name, int64_t expires_s,
                        char ret[SIGNATURE_SIZE])
{
    const char *key = request->server->api_key;
    _auto_buffer_ struct buffer text = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];

    buffer_printf(&text, "upload%c%s%c%s%c%lld", 0, team, 0, name, 0, (long long)expires_s);
    if (!HMAC(EVP_sha256(), key, (int)strlen(key), text.data, text.size, digest, NULL))
        abort();
    hex_format(cursor_of(digest, sizeof digest), ret);
    return ret;
}

/* The client has reached us under its Host, which public_url may not be. */
static char *origin_of(const struct request *request)
{
    const struct config *config = &request->server->config;
    const char *host = http_header(&request->http->request, "Host");
    char url[AUTHORITY_SIZE + 8];
    struct address address;

    if (!host || !address_parse(host, &address) || config->allow_plain_http)
        return xstrdup(config_public_url(config, url));
    return xasprintf("%s://%s", client_has_tls(request) ? "https" : "http", address_format(&address, url));
}

json_t *upload_url_make(const struct request *request, const char *name)
{
    int64_t expires_s = clock_unix_ms() / 1000 + VALID_FOR_S;
    _auto_free_ char *origin = origin_of(request);
    _auto_buffer_ struct buffer team = {0};
    char signature[SIGNATURE_SIZE];

    url_encode(&team, request->team);
    return json_sprintf("%s/hutch/v1/uploads/%s?team=%s&expires=%lld&signature=%s", origin, name,
                        buffer_text(&team), (long long)expires_s,
                        sign(request, request->team, name, expires_s, signature));
}

int upload_url_admit(struct request *request, struct error *err)
{
    const char *team = query_get(&request->query, "team") ?: "";
    char signature[SIGNATURE_SIZE];
    int64_t expires_s = 0;

    if (query_get_integer(&request->query, "expires", 0, INT64_MAX, &expires_s, err) < 0 ||
        expires_s < clock_unix_ms() / 1000 ||
        !secret_matches(query_get(&request->query, "signature"),
                        sign(request, team, buffer_text(&request->path_name), expires_s, signature)))
        return error_set(err, -EUNAUTHENTICATED,
                         "the upload's URL was changed or has expired: ask for another");
    request->team = team;
    request->actor = "signed-url";
    return 0;
}
