#include "audit/call.h"

#include "base/clock.h"

#include <inttypes.h>
#include <stdio.h>

bool hex_read(struct cursor *digits, uint8_t *ret, size_t size)
{
    for (size_t i = 0; i < 2 * size; i++) {
        uint8_t c;

        if (!cursor_u8(digits, &c) || !((c >= '0' && c <= '9') || (c >= 'a' && c <= 'f')))
            return false;
        c -= c <= '9' ? '0' : 'a' - 10;
        ret[i / 2] = (uint8_t)(i % 2 ? ret[i / 2] | c : c << 4);
    }
    return true;
}

bool traceparent_parse(const char *text, struct span_name *ret)
{
    static const struct span_name zeros;
    struct cursor rest = cursor_trim(cursor_of_string(text));
    struct span_name name;
    uint8_t version, flags;

    if (!hex_read(&rest, &version, 1) || version == 0xff || !cursor_accept(&rest, "-") ||
        !hex_read(&rest, name.trace, sizeof name.trace) || !cursor_accept(&rest, "-") ||
        !hex_read(&rest, name.span, sizeof name.span) || !cursor_accept(&rest, "-") ||
        !hex_read(&rest, &flags, 1))
        return false;
    /* A later version may have more fields. */
    if ((rest.size > 0 && (version == 0 || !cursor_accept(&rest, "-"))) ||
        memcmp(name.trace, zeros.trace, sizeof name.trace) == 0 ||
        memcmp(name.span, zeros.span, sizeof name.span) == 0)
        return false;
    *ret = name;
    return true;
}

void audit_call_begin(struct audit_call *call, const struct http_head *request)
{
    const char *header = http_header(request, "traceparent");
    struct span_name ignored;

    *call = (struct audit_call){.since_ms = clock_monotonic_ms()};
    if (header && http_header_count(request, "traceparent") == 1 && traceparent_parse(header, &ignored))
        snprintf(call->traceparent, sizeof call->traceparent, "00%.53s", strchr(header, '-'));
}

void audit_call_draft(const struct audit_call *call, struct buffer *out)
{
    buffer_printf(out, CALL_FIELD "\"ms\":%" PRId64, clock_monotonic_ms() - call->since_ms);
    if (*call->traceparent)
        buffer_printf(out, ",\"traceparent\":\"%s\"", call->traceparent);
    buffer_add_text(out, "}");
}
