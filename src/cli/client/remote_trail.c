#include "cli/client/remote_trail.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "http/url.h"
#include "store/trail.h"
#include "wire/sha256.h"

#include <inttypes.h>

#define ROUTE "/hutch/v1/audit"
#define REPLY_SIZE_MAX (64 * MIB)

void remote_trail_free(struct remote_trail *trail)
{
    buffer_free(&trail->filters);
    buffer_free(&trail->lines);
}

void remote_trail_filter(struct remote_trail *trail, const char *name, const char *value)
{
    if (!value)
        return;
    buffer_printf(&trail->filters, "&%s=", name);
    url_encode(&trail->filters, value);
}

int remote_trail_read(struct remote_trail *trail, struct error *err)
{
    _auto_free_ char *target =
        xasprintf(ROUTE "?after=%" PRIu64 "%s", trail->after, buffer_text(&trail->filters));
    _auto_call_ struct http_client *call = NULL;
    uint64_t before = trail->after;

    buffer_truncate(&trail->lines, 0);
    if (endpoint_ask(trail->server, "GET", target, NULL, &call, err) < 0 ||
        http_client_read_all(call, REPLY_SIZE_MAX, &trail->lines, err) < 0)
        return err->code;

    bool has_more = http_header_has_token(&call->reply, "Hutch-More", "true");
    if (!text_to_u64(cursor_of_string(http_header(&call->reply, "Hutch-After") ?: ""), &trail->after) ||
        (has_more && trail->after <= before))
        return error_set(err, -EPROTO, "the server does not number its audit trail: is it a hutch server?");
    return has_more;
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
    char hash[CHAIN_HASH_SIZE];

    if (remote_trail_get(trail, path, out, err) < 0)
        return err->code;
    if (!text_equal(json_get_text(kept, "sha256"), sha256_hex(buffer_cursor(out), hash)))
        return error_set(err, -EBADMSG,
                         "the output of event %" PRId64 " has been edited: it does not have its hash",
                         json_get_integer(event, "seq"));
    return 0;
}
