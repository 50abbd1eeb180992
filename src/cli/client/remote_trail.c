#include "cli/client/remote_trail.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "http/url.h"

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
