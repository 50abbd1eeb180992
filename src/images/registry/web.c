#include "images/registry/web.h"

#include "base/text.h"
#include "images/images.h"
#include "images/registry/transfer.h"

#include <poll.h>

#define REDIRECTS_MAX 10
#define RETRIES_MAX 4
#define FIRST_PAUSE_MS 100
#define RETRY_AFTER_MAX_S 30
/* A download that got this much further before it broke off starts its count of retries anew. */
#define HEADWAY (4 * MIB)

int web_open(const json_t *order, struct web *web, struct error *err)
{
    *web = (struct web){
        .curl = curl_easy_init(),
        .proxy = order_text(order, "proxy"),
        .roots = order_text(order, "roots"),
        .secrets = json_array(),
    };
    if (!web->curl)
        return error_set(err, -ENOMEM, "cannot start libcurl");
    return hosts_add_list(&web->insecure, order_text(order, "insecure"), NULL, err);
}

void web_close(struct web *web)
{
    curl_easy_cleanup(web->curl);
    hosts_free(&web->insecure);
    json_decref(web->secrets);
    *web = (struct web){0};
}

void web_reply_free(struct web_reply *reply)
{
    buffer_free(&reply->body);
    buffer_free(&reply->challenges);
    buffer_free(&reply->type);
    buffer_free(&reply->digest);
    buffer_free(&reply->location);
    reply->status = 0;
}

bool web_is_insecure(const struct web *web, const struct address *address)
{
    struct attempt attempt = {.port = address_port(address), .use = USE_SOME};

    if (!ip_parse(address->host, &attempt.ip))
        attempt.name = address->host;
    return hosts_match(&web->insecure, &attempt);
}

/* By libcurl's own parser, so that the host that is judged is the one that it will dial. */
static bool find_origin(const char *url, struct address *ret)
{
    CURLU *parsed = curl_url();
    char *scheme = NULL, *host = NULL, *port = NULL;
    _auto_buffer_ struct buffer base = {0};

    if (parsed && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
        !curl_url_get(parsed, CURLUPART_SCHEME, &scheme, 0) &&
        !curl_url_get(parsed, CURLUPART_HOST, &host, 0)) {
        curl_url_get(parsed, CURLUPART_PORT, &port, 0);
        buffer_printf(&base, "%s://%s%s%s", scheme, host, port ? ":" : "", port ?: "");
    }
    curl_free(scheme);
    curl_free(host);
    curl_free(port);
    curl_url_cleanup(parsed);
    return address_parse_url(buffer_text(&base), ret);
}

static bool is_same_origin(const struct address *a, const struct address *b)
{
    return a->tls == b->tls && address_port(a) == address_port(b) && text_equal(a->host, b->host);
}

int web_check_next(const struct web *web, const struct address *from, const char *url, struct address *ret,
                   struct error *err)
{
    char source[AUTHORITY_SIZE], target[AUTHORITY_SIZE];
    struct address next;

    address_format(from, source);
    if (!find_origin(url, &next))
        return error_set(err, -EINVAL, "%s points to something that is not an http or https URL", source);
    if (from->tls && !next.tls && !web_is_insecure(web, &next))
        return error_set(err, -EPERM, "%s points to plain HTTP at %s, which is not in registry.insecure",
                         source, address_format(&next, target));
    *ret = next;
    return 0;
}

int web_locate(const struct web *web, const char *url, const char *location, struct buffer *out,
               bool *ret_is_same_origin, struct error *err)
{
    CURLU *parsed = curl_url();
    struct address from = {0}, to;
    char *whole = NULL;

    if (parsed && *location && !curl_url_set(parsed, CURLUPART_URL, url, 0) &&
        !curl_url_set(parsed, CURLUPART_URL, location, 0))
        curl_url_get(parsed, CURLUPART_URL, &whole, 0);
    buffer_add_text(out, whole ?: "");
    curl_free(whole);
    curl_url_cleanup(parsed);
    find_origin(url, &from);

    int r = web_check_next(web, &from, buffer_text(out), &to, err);
    *ret_is_same_origin = r == 0 && is_same_origin(&from, &to);
    return r;
}

static void keep_headers(const struct web *web, struct web_reply *reply)
{
    const char *value;

    for (size_t i = 0; (value = transfer_header(web, "WWW-Authenticate", i)); i++)
        buffer_printf(&reply->challenges, "%s,", value);
    buffer_add_text(&reply->type, transfer_header(web, "Content-Type", 0) ?: "");
    buffer_add_text(&reply->digest, transfer_header(web, "Docker-Content-Digest", 0) ?: "");
    buffer_add_text(&reply->location, transfer_header(web, "Location", 0) ?: "");
}

static const char *pass_for(const struct web_pass *pass, const struct address *origin)
{
    return pass && pass->authorization.size > 0 && is_same_origin(&pass->origin, origin)
               ? buffer_text(&pass->authorization)
               : NULL;
}

/* Redirects are followed here, since libcurl cannot judge each host anew. */
static int follow(struct web *web, const struct web_request *request, struct web_reply *reply,
                  struct error *err)
{
    _auto_buffer_ struct buffer url = {0};
    struct web_request hop = *request;
    struct address first, origin;
    char host[AUTHORITY_SIZE];

    if (!find_origin(request->url, &first))
        return error_set(err, -EINVAL, "the registry's address is not an http or https URL");
    origin = first;
    for (int i = 0; i <= REDIRECTS_MAX; i++) {
        bool is_home = is_same_origin(&origin, &first);
        const char *location = NULL;

        hop.authorization = is_home ? request->authorization : pass_for(request->pass, &origin);
        if (request->post && !is_home)
            return error_set(err, -EPERM, "%s redirects a login to another host",
                             address_format(&first, host));
        if (transfer_run(web, &hop, &origin, reply, err) < 0)
            return err->code;
        curl_easy_getinfo(web->curl, CURLINFO_REDIRECT_URL, &location);
        if (!location) {
            keep_headers(web, reply);
            reply->is_from_elsewhere = !is_home;
            return 0;
        }
        buffer_truncate(&url, 0);
        buffer_add_text(&url, location);
        hop.url = buffer_text(&url);
        if (web_check_next(web, &reply->origin, hop.url, &origin, err) < 0)
            return err->code;
    }
    return error_set(err, -ELOOP, "%s redirects more than %d times", address_format(&first, host),
                     REDIRECTS_MAX);
}

/* Returns -1 if it is not worth another try. */
static int pause_before_retry(const struct web *web, int r, const struct web_reply *reply, int retries)
{
    int backoff_ms = FIRST_PAUSE_MS;
    uint64_t wait_s;

    for (int i = 0; i < retries; i++)
        backoff_ms *= 3;
    if (retries == RETRIES_MAX)
        return -1;
    if (r == -ECONNREFUSED || r == -EPROTO)
        return retries == 0 ? backoff_ms : -1;
    if (r < 0)
        return r == -EAGAIN ? backoff_ms : -1;
    if (reply->status != 408 && reply->status != 429 && reply->status < 500)
        return -1;
    if (!text_to_u64(cursor_of_string(transfer_header(web, "Retry-After", 0) ?: ""), &wait_s))
        return backoff_ms;
    return wait_s <= RETRY_AFTER_MAX_S ? (int)wait_s * 1000 : -1;
}

int web_send(struct web *web, const struct web_request *request, struct web_reply *reply, struct error *err)
{
    for (int retries = 0;; retries++) {
        uint64_t before = request->sink ? request->sink->received : 0;
        int r = follow(web, request, reply, err);
        uint64_t gained = request->sink ? request->sink->received - before : 0;

        if (gained >= HEADWAY)
            retries = 0;

        int pause_ms = pause_before_retry(web, r, reply, retries);
        if (pause_ms < 0 || request->is_sent_once)
            return r;
        if (web->cancelled && *web->cancelled)
            return error_set(err, -ECANCELED, "cancelled");
        poll(NULL, 0, gained > 0 ? 0 : pause_ms);
    }
}

void web_add_secret(struct web *web, const char *secret)
{
    if (*secret)
        json_array_append_new(web->secrets, json_string_nocheck(secret));
}

static bool holds_secret(const struct web *web, const char *text)
{
    for (size_t i = 0; i < json_array_size(web->secrets); i++)
        if (strstr(text, json_string_value(json_array_get(web->secrets, i))))
            return true;
    return false;
}

int web_explain(const struct web *web, const struct web_reply *reply, struct error *err)
{
    /* Where registries and AWS, Docker Hub's token service and OAuth put it. */
    static const char *const fields[] = {"message", "details", "error_description"};
    _auto_json_ json_t *body = NULL;
    const char *said = "";
    char host[AUTHORITY_SIZE];

    json_parse(buffer_cursor(&reply->body), &body, err);
    for (size_t i = 0; i < ARRAY_SIZE(fields) && !*said; i++)
        said = order_text(json_array_get(json_object_get(body, "errors"), 0) ?: body, fields[i]);
    address_format(&reply->origin, host);
    if (!*said || holds_secret(web, said))
        return error_set(err, -EREMOTEIO, "%s answered %ld", host, reply->status);
    return error_set(err, -EREMOTEIO, "%s answered %ld (%.200s)", host, reply->status, said);
}
