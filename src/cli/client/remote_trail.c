#include "cli/client/remote_trail.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "fleet/headers.h"
#include "http/url.h"
#include "store/trail.h"
#include "wire/sha256.h"

#include <inttypes.h>

#define ROUTE "/hutch/v1/audit"
#define REPLY_SIZE_MAX (64 * MIB)

void remote_trail_free(struct remote_trail *trail)
{
    buffer_free(&trail->filters);
    buffer_free(&trail->after);
    buffer_free(&trail->missing);
    buffer_free(&trail->lines);
}

void remote_trail_filter(struct remote_trail *trail, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(&trail->filters, "&%s=", name);
    url_encode(&trail->filters, value);
}

void remote_trail_seek(struct remote_trail *trail, uint64_t seq)
{
    buffer_truncate(&trail->after, 0);
    buffer_printf(&trail->after, "%" PRIu64, seq);
}

int remote_trail_read(struct remote_trail *trail, struct error *err)
{
    const char *from = trail->after.size > 0 ? buffer_text(&trail->after) : "0";
    _auto_buffer_ struct buffer target = {0};
    _auto_call_ struct http_client *call = NULL;

    buffer_add_text(&target, ROUTE "?after=");
    url_encode(&target, from);
    buffer_add_text(&target, buffer_text(&trail->filters));
    buffer_truncate(&trail->lines, 0);
    if (endpoint_ask(trail->server, "GET", buffer_text(&target), NULL, &call, err) < 0 ||
        http_client_read_all(call, REPLY_SIZE_MAX, &trail->lines, err) < 0)
        return err->code;

    const char *next = http_header(&call->reply, "Hutch-After") ?: "";
    bool has_more = http_header_has_token(&call->reply, "Hutch-More", "true");
    if (!*next || (has_more && text_equal(next, from)))
        return error_set(err, -EPROTO, "the server does not number its audit trail: is it a hutch server?");
    buffer_truncate(&trail->after, 0);
    buffer_add_text(&trail->after, next);
    if (trail->missing.size == 0)
        buffer_add_text(&trail->missing, http_header(&call->reply, HEADER_PARTIAL) ?: "");
    return has_more;
}

void event_add_name(const json_t *event, struct buffer *out)
{
    const char *node = json_get_text(event, "node");

    text_add_printable(out, cursor_of_string(node));
    buffer_printf(out, "%s%" PRId64, *node ? ":" : "", json_get_integer(event, "seq"));
}

int remote_trail_get(const struct remote_trail *trail, const char *path, struct buffer *out,
                     struct error *err)
{
    _auto_free_ char *target =
        xasprintf(ROUTE "/%s?%s", path, buffer_text(&trail->filters) + (trail->filters.size > 0));
    _auto_call_ struct http_client *call = NULL;

    if (endpoint_ask(trail->server, "GET", target, NULL, &call, err) < 0)
        return err->code;
    return MIN_OF(0, http_client_read_all(call, REPLY_SIZE_MAX, out, err));
}

int remote_trail_read_all(struct remote_trail *trail, json_t *events, struct error *err)
{
    for (int more = 1; more;) {
        if ((more = remote_trail_read(trail, err)) < 0)
            return more;
        for (struct cursor rest = buffer_cursor(&trail->lines), line; cursor_field(&rest, '\n', &line);)
            if (json_array_append_new(
                    events, json_loadb((const char *)line.data, line.size, JSON_ALLOW_NUL, NULL)) < 0)
                return error_set(err, -EBADMSG,
                                 "an audit event has been edited: \"hutch audit verify\" says which");
    }
    return 0;
}

int remote_trail_read_output(const struct remote_trail *trail, const json_t *event, struct buffer *out,
                             struct error *err)
{
    const json_t *kept = json_object_get(json_object_get(event, "data"), "output");
    _auto_free_ char *path = xasprintf("outputs/%" PRId64, json_get_integer(event, "seq"));
    _auto_(remote_trail_free) struct remote_trail own = {.server = trail->server};
    char hash[CHAIN_HASH_SIZE];

    buffer_add_cursor(&own.filters, buffer_cursor(&trail->filters));
    remote_trail_filter(&own, "node", json_string_value(json_object_get(event, "node")));
    if (remote_trail_get(&own, path, out, err) < 0)
        return err->code;
    if (!text_equal(json_get_text(kept, "sha256"), sha256_hex(buffer_cursor(out), hash)))
        return error_set(err, -EBADMSG,
                         "the output of event %" PRId64 " has been edited: it does not have its hash",
                         json_get_integer(event, "seq"));
    return 0;
}
