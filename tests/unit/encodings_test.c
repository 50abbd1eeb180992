#include "testing.h"

#include "base/address.h"
#include "base/base64.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"
#include "http/url.h"

#include <openssl/evp.h>

static void base64_agrees_with_openssl_and_decodes_back(void **state)
{
    for (size_t size = 0; size < 400; size++) {
        _auto_buffer_ struct buffer bytes = {0}, ours = {0}, back = {0};
        uint8_t theirs[600];

        add_random(&bytes, size);
        base64_encode(&ours, buffer_cursor(&bytes));
        assert_same_bytes(buffer_cursor(&ours),
                          cursor_of(theirs, (size_t)EVP_EncodeBlock(theirs, bytes.data, (int)size)));
        assert_true(base64_decode(&back, buffer_cursor(&ours)));
        assert_same_bytes(buffer_cursor(&back), buffer_cursor(&bytes));
    }
}

static void base64_takes_both_alphabets_and_nothing_else(void **state)
{
    _auto_buffer_ struct buffer out = {0};

    assert_true(base64_decode(&out, cursor_of_string("-_8")));
    assert_string_equal(buffer_text(&out), "\xFB\xFF");
    assert_false(base64_decode(&out, cursor_of_string("a")));
    assert_false(base64_decode(&out, cursor_of_string("ab cd")));
    assert_false(base64_decode(&out, cursor_of_string("ab=c")));
}

static void any_name_becomes_valid_json_and_comes_back(void **state)
{
    for (int round = 0; round < 20000; round++) {
        _auto_buffer_ struct buffer name = {0}, text = {0}, back = {0};

        /* The bytes of the escape range itself, of surrogates and of overlong forms. */
        add_random_from(&name, random_below(10), "a\xF4\x8F\xBA\xBB\x80\xBF\xED\xA0\xC0\xC3\xA9\xFF\xE0");
        text_add_bytes_as_unicode(&text, buffer_cursor(&name));
        _auto_json_ json_t *checked = json_string(buffer_text(&text));
        assert_non_null(checked);
        text_add_unicode_as_bytes(&back, buffer_cursor(&text));
        assert_same_bytes(buffer_cursor(&back), buffer_cursor(&name));
    }
}

static void only_a_real_nul_in_json_is_replaced(void **state)
{
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *value = NULL;
    struct error err;

    buffer_add_text(&text, "\"\\u0000 \\\\u0000 \\\\\\u0000\\u0000 \\u0001\"");
    json_replace_nuls(&text);
    assert_int_equal(json_parse(buffer_cursor(&text), &value, &err), 0);
    assert_string_equal(json_string_value(value), "\uFFFD \\u0000 \\\uFFFD\uFFFD \x01");
}

static void printable_text_cannot_drive_a_terminal(void **state)
{
    _auto_buffer_ struct buffer out = {0};

    text_add_printable(&out, cursor_of_string("a\x1b[2J\n\xC2\x9B\xFF\xC3\xA9"));
    assert_string_equal(buffer_text(&out), "a\\x1b[2J\\n\\u009b\\xff\xC3\xA9");
}

static void queries_round_trip(void **state)
{
    for (int round = 0; round < 2000; round++) {
        _auto_buffer_ struct buffer value = {0}, text = {0};
        _auto_(query_free) struct query query = {0};
        struct error err;

        add_random_from(&value, random_below(12), "a &=%+?#/2\xFF\n");
        buffer_add_text(&text, "x=1&&path=");
        url_encode(&text, buffer_text(&value));
        assert_int_equal(query_parse(buffer_cursor(&text), &query, &err), 0);
        assert_string_equal(query_get(&query, "path"), buffer_text(&value));
    }
}

static void a_query_cannot_hide_a_nul(void **state)
{
    struct query query = {0};
    struct error err;

    assert_int_equal(query_parse(cursor_of_string("path=a%00b"), &query, &err), -EINVAL);
    assert_contains(err.message, "path");
    assert_int_equal(query_parse(cursor_of_string("path=%4"), &query, &err), -EINVAL);
}

static void times_round_trip_and_stay_parsable(void **state)
{
    char text[RFC3339_SIZE];
    int64_t parsed;

    for (int round = 0; round < 2000; round++) {
        int64_t ms = (int64_t)random_below(8000000000000) - 4000000000000;

        rfc3339_format(ms, text);
        assert_true(rfc3339_parse(text, &parsed));
        assert_int_equal(parsed, ms);
    }
    rfc3339_format(INT64_MAX, text);
    assert_string_equal(text, "9999-12-31T23:59:59.999Z");
    assert_true(rfc3339_parse("1970-01-01T02:00:01.250999+02:00", &parsed));
    assert_int_equal(parsed, 1250);
    assert_false(rfc3339_parse("1970-13-01T00:00:00Z", &parsed));
    assert_false(rfc3339_parse("1970-01-01T00:00:00", &parsed));
}

static void deep_json_is_refused_but_brackets_in_strings_are_not(void **state)
{
    _auto_buffer_ struct buffer deep = {0}, quoted = {0};
    _auto_json_ json_t *value = NULL;
    struct error err;

    add_random_from(&deep, 100000, "[");
    assert_int_equal(json_parse(buffer_cursor(&deep), &value, &err), -EINVAL);
    assert_contains(err.message, "nested");
    buffer_printf(&quoted, "\"\\\"%s\"", buffer_text(&deep));
    assert_int_equal(json_parse(buffer_cursor(&quoted), &value, &err), 0);
}

static void nesting_does_not_hide_values_from_their_limit(void **state)
{
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *value = NULL;
    struct error err;

    for (int i = 0; i < 10001; i++)
        buffer_add_text(&text, i == 0 ? "[[[[[[[[[[[]]]]]]]]]]" : ",[[[[[[[[[[]]]]]]]]]]");
    buffer_add_text(&text, "]");
    assert_int_equal(json_parse(buffer_cursor(&text), &value, &err), -EINVAL);
    assert_contains(err.message, "100000 values");
}

static void addresses_hold_nothing_but_a_host_and_a_port(void **state)
{
    static const char *const wrong[] = {"",      ":80", "a:0",  "a:65536", "a,DNS:b", "a b",
                                        "[a]:1", "::1", "a..b", "a/b",     "$(x)"};
    char text[AUTHORITY_SIZE];
    struct address address;

    assert_true(address_parse_url("HTTPS://[::1]:8443/", &address));
    assert_true(address.tls);
    assert_string_equal(address_format(&address, text), "[::1]:8443");
    assert_false(address_parse_url("https://host/path", &address));
    for (size_t i = 0; i < ARRAY_SIZE(wrong); i++)
        assert_false(address_parse(wrong[i], &address));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(base64_agrees_with_openssl_and_decodes_back),
        cmocka_unit_test(base64_takes_both_alphabets_and_nothing_else),
        cmocka_unit_test(any_name_becomes_valid_json_and_comes_back),
        cmocka_unit_test(only_a_real_nul_in_json_is_replaced),
        cmocka_unit_test(printable_text_cannot_drive_a_terminal),
        cmocka_unit_test(queries_round_trip),
        cmocka_unit_test(a_query_cannot_hide_a_nul),
        cmocka_unit_test(times_round_trip_and_stay_parsable),
        cmocka_unit_test(deep_json_is_refused_but_brackets_in_strings_are_not),
        cmocka_unit_test(nesting_does_not_hide_values_from_their_limit),
        cmocka_unit_test(addresses_hold_nothing_but_a_host_and_a_port),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
