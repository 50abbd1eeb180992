#include "http/aim.h"

#include "base/address.h"
#include "base/text.h"

#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789"

static bool parse_port(struct cursor text, uint16_t *ret)
{
    uint64_t port;

    if (!text_to_u64(text, &port) || port < 1 || port > 65535)
        return false;
    *ret = (uint16_t)port;
    return true;
}

/* PORT-ID.anything */
static bool aim_by_host(const char *header, const char *own_host, struct buffer *ret_id, uint16_t *ret_port)
{
    struct cursor rest, port, id;
    struct address host;

    if (!header || !address_parse(header, &host) || text_equal(host.host, own_host))
        return false;
    rest = cursor_of_string(host.host);
    if (!cursor_until(&rest, cursor_of_string("-"), &port) ||
        !cursor_until(&rest, cursor_of_string("."), &id) || id.size == 0 ||
        strspn((const char *)id.data, NAME_LETTERS) != id.size || !parse_port(port, ret_port))
        return false;
    buffer_add_cursor(ret_id, id);
    return true;
}

int aim_read(const struct http_exchange *x, const char *own_host, struct buffer *ret_id, uint16_t *ret_port,
             bool *ret_is_on_own_host, struct error *err)
{
    const struct http_head *head = &x->request;
    const char *id = http_header(head, "E2b-Sandbox-Id"), *port = http_header(head, "E2b-Sandbox-Port");

    *ret_is_on_own_host = !aim_by_host(http_header(head, "Host"), own_host, ret_id, ret_port);
    if (!*ret_is_on_own_host)
        return 0;
    if (!id && !port) {
        /* Nothing in a signed URL names its sandbox but the signature. */
        *ret_port = cursor_equals(x->path, "/files") ? ENVD_PORT : 0;
        return 0;
    }
    if (!id || !*id || !port || !parse_port(cursor_of_string(port), ret_port))
        return error_set(err, -EINVAL,
                         "E2b-Sandbox-Id must name a sandbox, and E2b-Sandbox-Port a port from 1 to 65535");
    buffer_add(ret_id, id, strnlen(id, 100));
    return 0;
}

bool path_matches(const char *pattern, struct cursor path, struct cursor *ret_id, struct cursor *ret_name,
                  struct cursor *ret_item)
{
    for (;;) {
        size_t length = strcspn(pattern, "{*");
        struct cursor literal = cursor_take(&path, length);

        if (literal.size != length || (length > 0 && memcmp(literal.data, pattern, length) != 0))
            return false;
        pattern += length;
        if (*pattern != '{')
            return *pattern == '*' || path.size == 0;

        struct cursor rest = path, *word = text_after(pattern, "{id}")     ? ret_id
                                           : text_after(pattern, "{name}") ? ret_name
                                                                           : ret_item;
        pattern += strcspn(pattern, "}") + 1;
        if (!cursor_field(&rest, '/', word) || word->size == 0)
            return false;
        cursor_skip(&path, word->size);
    }
}

bool method_matches(const char *wanted, const char *method)
{
    return !wanted || text_equal(wanted, method) || (text_equal(wanted, "GET") && text_equal(method, "HEAD"));
}
