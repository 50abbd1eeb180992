/* Small values: URLs, queries, encodings, JSON, times, addresses, units and headers. */
#include "fuzz.h"

#include "audit/call.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/hosts.h"
#include "base/units.h"
#include "http/mcp.h"
#include "http/url.h"

#include "api/e2b/download.c" /* NOLINT(bugprone-suspicious-include): for its fit_range(). */

static bool run_query(struct cursor input)
{
    _auto_(query_free) struct query query = {0}, again = {0};
    _auto_buffer_ struct buffer encoded = {0};
    struct error err = {0};
    int64_t limit = 1;

    if (!accepted(query_parse(input, &query, &err), &err))
        return false;

    struct cursor pairs = buffer_cursor(&query.pairs);
    for (const char *name, *value; query_next(&pairs, &name, &value); buffer_add_text(&encoded, "&")) {
        url_encode(&encoded, name);
        buffer_add_text(&encoded, "=");
        url_encode(&encoded, value);
    }
    require(pairs.size == 0 && query_parse(buffer_cursor(&encoded), &again, &err) == 0);
    require(same_bytes(buffer_cursor(&query.pairs), buffer_cursor(&again.pairs)));
    accepted(query_get_integer(&query, "limit", 1, 100, &limit, &err), &err);
    require(limit >= 1 && limit <= 100);
    return true;
}

static void sow_query(void)
{
    sow(LITERAL("path=%2Ftmp%2fa+b%C3%A9&limit=100&&flag&=&metadata=a%3Db%26c"));
}

static bool run_base64(struct cursor input)
{
    _auto_buffer_ struct buffer encoded = {0}, decoded = {0}, other = {0};

    base64_encode(&encoded, input);
    require(encoded.size == base64_size(input.size) && base64_decode(&decoded, buffer_cursor(&encoded)));
    require(same_bytes(buffer_cursor(&decoded), input));

    bool is_base64 = base64_decode(&other, input);
    require(!is_base64 || other.size <= input.size * 3 / 4);
    return is_base64;
}

static void sow_base64(void)
{
    sow(LITERAL("QSBsaW5lIHRoYXQgaXMgbG9uZyBlbm91Z2ggZm9yIHZlY3RvcnM/Pw=="));
    sow(LITERAL("-_8"));
}

static bool run_unicode(struct cursor input)
{
    _auto_buffer_ struct buffer unicode = {0}, bytes = {0}, printable = {0};
    _auto_json_ json_t *string = json_bytes(input);

    text_add_bytes_as_unicode(&unicode, input);
    text_add_unicode_as_bytes(&bytes, buffer_cursor(&unicode));
    require(string && is_utf8(buffer_cursor(&unicode)) && same_bytes(buffer_cursor(&bytes), input));

    /* jansson is the second opinion. */
    _auto_json_ json_t *as_it_is = json_stringn((const char *)input.data, input.size);
    require(is_utf8(input) == (as_it_is != NULL));
    require(!as_it_is || is_utf8(text_start(input, input.size / 2)));

    text_add_printable(&printable, input);
    struct cursor shown = buffer_cursor(&printable);
    for (uint32_t c; utf8_next(&shown, &c);)
        require((c >= ' ' || c == '\t') && (c < 0x7F || c > 0x9F) && (c < 0x202A || c > 0x202E));
    require(shown.size == 0);
    return true;
}

static void sow_unicode(void)
{
    sow(LITERAL("a\xC3\xA9\xE2\x82\xAC\xF0\x9F\x90\x87\xF4\x8F\xBB\xBF\n\033"));
    sow(LITERAL("\xC0\x80\xED\xA0\x80\xFF\xC2\x9B"));
}

static size_t depth_of(json_t *value)
{
    size_t deepest = 0, i;
    const char *name;
    json_t *member;

    json_array_foreach (value, i, member) {
        size_t depth = depth_of(member);
        deepest = MAX_OF(deepest, depth);
    }
    json_object_foreach (value, name, member) {
        size_t depth = depth_of(member);
        deepest = MAX_OF(deepest, depth);
    }
    return deepest + (json_is_array(value) || json_is_object(value));
}

static bool run_json(struct cursor input)
{
    _auto_json_ json_t *value = NULL, *message = NULL, *failure = NULL;
    struct error err = {0};
    bool is_json = accepted(json_parse(input, &value, &err), &err);

    require((jsonrpc_parse(input, &message, &failure) == 0) == is_json);
    require_sound_json(is_json ? value : failure);
    require(depth_of(value) <= JSON_DEPTH_MAX);
    return is_json;
}

static void sow_json_texts(void)
{
    sow_json("{'jsonrpc':'2.0','id':7,'params':['\\u00e9\\\\\\'[',-1.5e3,true,null,{}]}");
    sow_json("[[[[[[[[[[[[[[[[[[[[[[[[[[[[[[['\\\\u0000']]]]]]]]]]]]]]]]]]]]]]]]]]]]]]]");
}

static bool run_time(struct cursor input)
{
    _auto_free_ char *text = take_text(&input);
    char once[RFC3339_SIZE], twice[RFC3339_SIZE];
    uint64_t any = 0;
    int64_t ms, again;
    bool is_time = rfc3339_parse(text, &ms);

    cursor_u64(&input, &any);
    rfc3339_format(is_time ? ms : (int64_t)any, once);
    require(rfc3339_parse(once, &again));
    rfc3339_format(again, twice);
    require(text_equal(once, twice));
    require(!is_time || again == ms || text_after(once, "0001-") || text_after(once, "9999-"));
    return is_time;
}

static void sow_time(void)
{
    sow(LITERAL("2024-02-29T23:59:60.123456+05:30\0\xFF\xFF\xFF\xFF\xFF\xFF\xFF\x7F"));
    sow(LITERAL("1969-12-31T23:59:59.5Z"));
}

static bool run_address(struct cursor input)
{
    _auto_free_ char *text = take_text(&input);
    char authority[AUTHORITY_SIZE], number[IP_TEXT_SIZE];
    struct address address, again;
    struct ip ip, same;

    if (ip_parse(text, &ip)) {
        require(ip_parse(ip_format(&ip, number), &same) && ip_in_network(&ip, &same, IP_BITS));
        return true;
    }
    if (host_parse(text, &address))
        require(name_is_valid(address.host) != host_is_numeric(address.host));
    else if (!address_parse(text, &address) && !address_parse_url(text, &address))
        return false;
    require(address_parse(address_format(&address, authority), &again));
    require(text_equal(address.host, again.host) && address.port == again.port);
    return true;
}

static void sow_address(void)
{
    sow(LITERAL("API.Example.com.:443"));
    sow(LITERAL("https://[2001:db8::1]:8443/"));
    sow(LITERAL("::ffff:192.0.2.1"));
}

static bool run_units(struct cursor input)
{
    _auto_free_ char *text = take_text(&input), *padded = xasprintf("0%s", text);
    bool (*const readers[])(const char *, uint64_t *) = {units_parse_size, units_parse_duration,
                                                         units_parse_thousandths};
    char shown[SIZE_TEXT_SIZE];
    bool flag, is_any = units_parse_bool(text, &flag);

    for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
        uint64_t value, same;

        if (!readers[i](text, &value))
            continue;
        /* No unit makes a number smaller, so only an overflow could. */
        require(value >= strtoull(text, NULL, 10) && readers[i](padded, &same) && same == value);
        require(*units_format_size(value, shown));
        is_any = true;
    }
    return is_any;
}

static void sow_units(void)
{
    sow(LITERAL("16777215.999999 TiB"));
    sow(LITERAL("250ms"));
    sow(LITERAL("Yes"));
}

/* A header, a NUL, and the size of a file. */
static bool run_header(struct cursor input)
{
    _auto_free_ char *text = take_text(&input);
    struct range range = {0};
    struct span_name name;

    cursor_u64(&input, &range.total);
    if (fit_range(text, &range) && range.is_partial)
        require(range.length > 0 && range.first < range.total && range.length <= range.total - range.first);

    bool is_parent = traceparent_parse(text, &name);
    require(!is_parent || strspn(text + strspn(text, " \t"), "0123456789abcdef-") >= TRACEPARENT_SIZE - 1);
    return range.is_partial || is_parent;
}

static void sow_header(void)
{
    sow(LITERAL("bytes=5-18446744073709551615\0\x10\0\0\0\0\0\0\0"));
    sow(LITERAL("bytes=-7\0\xFF\xFF\xFF\xFF\xFF\xFF\xFF\xFF"));
    sow(LITERAL("00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"));
}

FUZZ_TARGET(urls, 20000, {'q', run_query, sow_query}, {'a', run_address, sow_address},
            {'h', run_header, sow_header})
FUZZ_TARGET(texts, 5000, {'b', run_base64, sow_base64}, {'u', run_unicode, sow_unicode},
            {'j', run_json, sow_json_texts}, {'t', run_time, sow_time}, {'n', run_units, sow_units})
