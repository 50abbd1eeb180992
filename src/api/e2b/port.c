/* HTTP and WebSocket to a server inside the sandbox. */
#include "api/console/sessions.h"
#include "api/e2b/handlers.h"
#include "api/failure.h"
#include "api/node/relayed.h"
#include "base/text.h"
#include "http/relay.h"
#include "http/tls.h"

#include <strings.h>

#define OWN_COOKIE_PREFIX "hutch"
#define KEY_DIGITS (API_KEY_SIZE - sizeof "e2b_")

static bool is_own_cookie(struct cursor cookie)
{
    cookie = cursor_trim(cookie);
    if (!cursor_accept(&cookie, "__Host-"))
        cursor_accept(&cookie, "__Secure-");
    return cursor_accept(&cookie, OWN_COOKIE_PREFIX);
}

static bool holds_own_secret(const struct request *request, struct cursor text)
{
    const char *secrets[] = {request->sandbox->access_token, request->sandbox->traffic_token, SESSION_PREFIX};
    struct cursor before;

    for (size_t i = 0; i < ARRAY_SIZE(secrets); i++)
        if (cursor_until(&text, cursor_of_string(secrets[i]), &before))
            return true;
    /* Each try costs a digest, and anybody may send these. Keys do not overlap, since hex has no _. */
    while (cursor_until(&text, cursor_of_string("e2b_"), &before))
        if (text.size >= KEY_DIGITS && !memchr(text.data, '_', KEY_DIGITS) &&
            key_by_secret(cursor_of(before.data + before.size, API_KEY_SIZE - 1)))
            return true;
    return false;
}

/* The sandbox's server may use X-API-Key or X-Access-Token for itself, so those go only if they look like
 * ours. */
static bool is_for_us(const struct request *request, const struct http_field *field)
{
    return text_after_nocase(field->name, "E2b-") || text_after_nocase(field->name, "Hutch-") ||
           (strcasecmp(field->name, "X-API-Key") == 0 && text_after(field->value, "e2b_")) ||
           (strcasecmp(field->name, "X-Access-Token") == 0 &&
            (request->is_on_own_host || strspn(field->value, "0123456789abcdef") == TOKEN_SIZE - 1)) ||
           strcasecmp(field->name, "X-Forwarded-Host") == 0 ||
           strcasecmp(field->name, "X-Forwarded-Proto") == 0 ||
           holds_own_secret(request, cursor_of_string(field->value));
}

static void add_foreign_cookies(const struct request *request, const char *header, struct buffer *fields)
{
    _auto_buffer_ struct buffer kept = {0};

    for (struct cursor list = cursor_of_string(header), cookie; cursor_field(&list, ';', &cookie);) {
        if (is_own_cookie(cookie) || holds_own_secret(request, cookie))
            continue;
        buffer_add_text(&kept, kept.size > 0 ? "; " : "");
        buffer_add_cursor(&kept, cursor_trim(cookie));
    }
    if (kept.size > 0)
        http_add_field(fields, "Cookie", buffer_text(&kept));
}

static void choose_fields(const struct request *request, const char *host, struct buffer *out)
{
    struct cursor fields = buffer_cursor(&request->http->request.fields);
    bool is_secure = client_has_tls(request) ||
                     (request->server->config.allow_plain_http && request->server->config.public_url.tls);

    for (struct http_field field; http_next_field(&fields, &field);) {
        if (strcasecmp(field.name, "Cookie") == 0)
            add_foreign_cookies(request, field.value, out);
        else if (!is_for_us(request, &field))
            http_add_field(out, field.name, field.value);
    }
    http_add_field(out, "X-Forwarded-Host", host);
    http_add_field(out, "X-Forwarded-Proto", is_secure ? "https" : "http");
}

/* On the API's own host, the guest must not set policy for that origin. */
static bool allow_reply_field(const struct http_field *field, void *argument)
{
    static const char *const origin_wide[] = {"Alt-Svc",
                                              "Cache-Control",
                                              "Clear-Site-Data",
                                              "Expires",
                                              "NEL",
                                              "Report-To",
                                              "Service-Worker-Allowed",
                                              "Strict-Transport-Security",
                                              "X-Content-Type-Options"};
    const struct request *request = argument;

    /* A gateway would take them for the node's. */
    if (request->http->connection->has_certificate && text_after_nocase(field->name, "Hutch-"))
        return false;
    for (size_t i = 0; request->is_on_own_host && i < ARRAY_SIZE(origin_wide); i++)
        if (strcasecmp(field->name, origin_wide[i]) == 0)
            return false;
    return strcasecmp(field->name, "Set-Cookie") != 0 || !is_own_cookie(cursor_of_string(field->value));
}

static void choose_host(const struct request *request, const char *asked, struct buffer *out)
{
    const char *mask =
        json_string_value(json_object_get(request->sandbox->options.network, "maskRequestHost"));
    struct cursor rest = cursor_of_string(mask && *mask ? mask : asked), before;

    while (mask && *mask && cursor_until(&rest, cursor_of_string("${PORT}"), &before)) {
        buffer_add_cursor(out, before);
        buffer_printf(out, "%u", request->port);
    }
    buffer_add_cursor(out, rest);
}

static bool speaks_tls(const struct request *request)
{
    json_t *port;
    size_t i;

    json_array_foreach (json_object_get(request->sandbox->options.network, "httpsPorts"), i, port)
        if (json_integer_value(port) == request->port)
            return true;
    return false;
}

/* The channel is the guest's already, so its certificate would prove nothing. */
static int connect_to_port(const struct request *request, struct stream **ret, struct error *err)
{
    static struct tls_context *unverified;
    int r = channel_dial(sandbox_channel(request->sandbox), request->port, ret, err);

    if (r == -ECONNREFUSED)
        return error_set(err, -EPORTCLOSED, "The sandbox is running but port is not open");
    if (r < 0 || !speaks_tls(request) ||
        (!unverified && (r = tls_context_for_client(false, &unverified, err)) < 0))
        return r;
    return tls_connect(unverified, "localhost", ret, err);
}

int handle_port(struct request *request, struct error *err)
{
    const char *asked_host = http_header(&request->http->request, "Host") ?: "localhost";
    _auto_buffer_ struct buffer fields = {0}, host = {0};
    _auto_(stream_free) struct stream *upstream = NULL;

    http_cancel_on_hangup(request->http);
    int r = connect_to_port(request, &upstream, err);
    if (r == 0) {
        choose_host(request, asked_host, &host);
        choose_fields(request, asked_host, &fields);
        if (request->is_on_own_host) {
            http_reply_add_header(request->http, "Content-Security-Policy", "sandbox");
            http_reply_add_header(request->http, "X-Content-Type-Options", "nosniff");
            /* A cache knows it by a URL that is also the console's, and every other sandbox's. */
            http_reply_add_header(request->http, "Cache-Control", "no-store");
            http_reply_add_header(request->http, "Vary", "E2b-Sandbox-Id, E2b-Sandbox-Port");
        }
        r = http_relay(request->http,
                       &(struct http_relay){.upstream = upstream,
                                            .host = buffer_text(&host),
                                            .fields = buffer_cursor(&fields),
                                            .allow_reply_field = allow_reply_field,
                                            .argument = request},
                       err);
    }
    if (r == 0 || r == -EPORTCLOSED || r == -ECANCELED || r == -EMFILE)
        return r;
    if (r == -ESANDBOXGONE)
        return error_set(err, r, "The sandbox was not found");
    error_prepend(err, "the sandbox's server on port %u gave no usable answer", request->port);
    return err->code = -EPORTCLOSED;
}
