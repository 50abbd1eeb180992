#include "testing.h"

#include "audit/export/attributes.h"
#include "audit/export/otlp.h"
#include "audit/export/protobuf.h"
#include "audit/export/spans.h"
#include "audit/export/webhook.h"
#include "base/config.h"
#include "base/text.h"

#define TRACE "0123456789abcdef0123456789abcdef"
#define SPAN "00112233445566aa"
#define SECRET "whsec_hiddenAAAAAAAAAAAAAAAAAAAAAAAAAA"

static struct config config;
static struct error err;

/* With line feeds between them. */
static int load(const char *assignments)
{
    struct cursor rest = cursor_of_string(assignments), line;

    config_init(&config);
    while (cursor_field(&rest, '\n', &line)) {
        _auto_buffer_ struct buffer text = {0};

        buffer_add_cursor(&text, line);
        if (config_assign(&config, buffer_text(&text), &err) < 0)
            return err.code;
    }
    return config_finish(&config, &err);
}

static void settings_are_read_in_any_order_and_case(void **state)
{
    const struct receiver *all = config.export.receivers, *hook = &all[RECEIVER_FIRST_WEBHOOK];

    assert_int_equal(load("otlp.logs_url=http://loki?x=1\nOTLP.URL=HTTPS://Collector:4318/base/\n"
                          "otlp.header.A=old\notlp.header.a=new\nWebhook.Ops.Secret=" SECRET "\n"
                          "webhook.ops.url=http://[::1]\nwebhook.ops.events=Tripwire.*  approval.request,"),
                     0);
    assert_string_equal(all[RECEIVER_TRACES].secret.path, "/base/v1/traces");
    assert_true(all[RECEIVER_TRACES].address.tls);
    assert_string_equal(all[RECEIVER_LOGS].secret.path, "/?x=1");
    assert_same_bytes(cursor_of(all[RECEIVER_LOGS].secret.headers, all[RECEIVER_LOGS].secret.headers_size),
                      cursor_of("a\0new", 6));
    assert_string_equal(hook->name, "webhook.ops");
    assert_string_equal(hook->types, "tripwire,approval.request");
    assert_int_equal(hook->secret.keys[0].size, 24);
    assert_string_equal(hook[1].name, "");

    assert_int_equal(load("otlp.logs_url=\notlp.url=http://jaeger"), 0);
    assert_string_equal(all[RECEIVER_TRACES].address.host, "jaeger");
    assert_string_equal(all[RECEIVER_LOGS].address.host, "");
}

static void wrong_settings_are_refused_with_a_cure_and_no_secret(void **state)
{
    static const char *const cases[][2] = {
        {"otlp.url=hidden:4318", "must start with"},
        {"otlp.url=http://user:hidden@host", "header.Authorization"},
        {"otlp.url=http://host:0/hidden", "HOST:PORT"},
        {"otlp.url=http://host/hidden/v1/traces", "otlp.traces_url"},
        {"otlp.logs_url=http://host/hidden b", "encode"},
        {"otlp.logs_url=http://host/hidden\rX:y", "encode"},
        {"otpl.url=http://host/hidden", "the nearest is otlp.url"},
        {"otlp.headers=a=hidden", "a setting of its own"},
        {"otlp.header.A: hidden=", "header's name"},
        {"otlp.header.A=hidden\rB: c", "line break"},
        {"otlp.header.content-length=1", "itself"},
        {"otlp.header.A=hidden", "set otlp.url"},
        {"otlp.timeout=0", "100ms"},
        {"otlp.teams=a/b", "cannot name a team"},
        {"webhook.url=http://host/hidden", "[webhook.NAME]"},
        {"webhooks.a.url=http://host/hidden", "[webhook.NAME]"},
        {"webhook.a.secrte=hidden", "the nearest is webhook.a.secret"},
        {"webhook.a.whsec_hidden=", "on the same line"},
        {"hook.a.secret whsec_hidden=", "in the place of a name"},
        {"webhook.a.secret=whsec_hiddenAA", "24 to 64 bytes"},
        {"webhook.a.secret=" SECRET " " SECRET " " SECRET, "two secrets"},
        {"webhook.a.secret=" SECRET, "webhook.a.url is missing"},
        {"webhook.a.url=http://host/hidden", "webhook.a.secret is missing"},
        {"webhook.a.events=aproval.request", "the nearest is approval"},
        {"webhook.a.events=*.kill", "is no type"},
        {"webhook.a.teams=\nwebhook.b.teams=\nwebhook.c.teams=\nwebhook.d.teams=\nwebhook.e.teams=\n"
         "webhook.f.teams=\nwebhook.g.teams=\nwebhook.h.teams=\nwebhook.i.teams=",
         "webhook.i.teams: there may be 8"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_int_equal(load(cases[i][0]), -EINVAL);
        assert_contains(err.message, cases[i][1]);
        assert_null(strstr(err.message, "hidden"));
    }
}

static void a_traceparent_is_taken_as_the_standard_says(void **state)
{
    static const char *const cases[][2] = {
        {"00-" TRACE "-" SPAN "-01", "00-" TRACE "-" SPAN "-01"},
        {" \t00-" TRACE "-" SPAN "-00 ", "00-" TRACE "-" SPAN "-00"},
        {"cc-" TRACE "-" SPAN "-09-more\"", "00-" TRACE "-" SPAN "-09"},
        {"cc-" TRACE "-" SPAN "-01.more", ""},
        {"00-" TRACE "-" SPAN "-01-more", ""},
        {"ff-" TRACE "-" SPAN "-01", ""},
        {"00-" TRACE "-" SPAN "-0", ""},
        {"00-" TRACE "-00112233445566AA-01", ""},
        {"00-" TRACE "-0000000000000000-01", ""},
        {"00-00000000000000000000000000000000-" SPAN "-01", ""},
        {"", ""},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_(http_head_free) struct http_head request = {0};
        struct audit_call call;

        http_add_field(&request.fields, "TraceParent", cases[i][0]);
        audit_call_begin(&call, &request);
        assert_string_equal(call.traceparent, cases[i][1]);
    }
}

static void messages_of_every_length_are_read_back(void **state)
{
    static const size_t sizes[] = {0, 1, 124, 125, 126, 127, 128, 16380, 16381, 16382, 16384, 2097152};

    for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
        _auto_buffer_ struct buffer bytes = {0}, out = {0};
        struct cursor outer = {0}, inner = {0};
        uint64_t number = 0;

        add_random(&bytes, sizes[i]);
        protobuf_add_fixed64(&out, 1, 5);

        size_t begun = protobuf_begin(&out, 1);
        protobuf_add_bytes(&out, 2, buffer_cursor(&bytes));
        protobuf_end(&out, begun);
        protobuf_add_varint(&out, 300, UINT64_MAX - i);
        assert_true(protobuf_find_message(buffer_cursor(&out), 1, &outer));
        assert_true(protobuf_find_message(outer, 2, &inner));
        assert_same_bytes(inner, buffer_cursor(&bytes));
        assert_true(protobuf_find_varint(buffer_cursor(&out), 300, &number));
        assert_int_equal(number, UINT64_MAX - i);
    }
}

static void a_damaged_reply_is_read_within_its_bounds(void **state)
{
    for (int i = 0; i < 5000; i++) {
        _auto_buffer_ struct buffer reply = {0};
        struct cursor part = {0};

        buffer_add_text(&reply, "\x0a\x07\x12\x03why\x08\x05");
        assert_int_equal(otlp_count_rejected(buffer_cursor(&reply)), 5);
        add_random(&reply, random_below(20));
        damage(&reply);
        otlp_count_rejected(buffer_cursor(&reply));
        if (protobuf_find_message(buffer_cursor(&reply), 1, &part))
            assert_true(part.data + part.size <= reply.data + reply.size);
    }
}

static void a_long_value_is_cut_between_characters(void **state)
{
    for (int i = 0; i < 100; i++) {
        _auto_buffer_ struct buffer text = {0}, out = {0};
        struct cursor value = {0};
        uint32_t character;

        while (text.size < 5 * KIB)
            utf8_add(&text, (uint32_t[]){'a', 0xE9, 0x20AC, 0x1F407}[random_below(4)]);

        _auto_json_ json_t *flat = json_pack("{ss}", "key", buffer_text(&text));
        assert_int_equal(attributes_encode(&out, 9, flat), 0);
        assert_true(protobuf_find_message(buffer_cursor(&out), 9, &value) &&
                    protobuf_find_message(value, 2, &value) && protobuf_find_message(value, 1, &value));
        assert_in_range(value.size, 4 * KIB - 3, 4 * KIB);
        while (value.size > 0)
            assert_true(utf8_next(&value, &character));
    }
}

static void a_cells_start_and_end_share_a_span_that_has_the_starts_caller(void **state)
{
    _auto_json_ json_t *create = json_pack("{s{ss}}", "call", "traceparent", "00-" TRACE "-" SPAN "-01");
    _auto_json_ json_t *start =
        json_pack("{ss ss s{ss} s{ss}}", "type", "cell.execute", "sandbox", "s", "data", "run", "r", "call",
                  "traceparent", "00-" TRACE "-0000000000000007-01");
    _auto_json_ json_t *end =
        json_pack("{ss ss s{ss}}", "type", "cell.end", "sandbox", "s", "data", "run", "r");
    const struct place begun = place_of(start, create, NULL), ended = place_of(end, create, start);

    assert_false(begun.makes_span);
    assert_true(ended.makes_span);
    assert_memory_equal(&begun.own, &ended.own, sizeof begun.own);
    assert_memory_equal(ended.own.trace, "\x01\x23\x45\x67", 4);
    assert_memory_equal(ended.parent.span, "\0\0\0\0\0\0\0\7", 8);
}

static void a_line_that_was_tampered_with_is_still_sent(void **state)
{
    static struct page page = {.team = "t"};

    for (int i = 0; i < 500; i++) {
        _auto_buffer_ struct buffer message = {0};
        _auto_json_ json_t *parsed = NULL;
        struct buffer *line = &page.entries[0].line;
        struct batch logs = {.page = &page, .count = 1, .server = "url"}, traces = logs;
        struct audit_line record;
        char id[SHA256_HEX_SIZE];

        page_make_probe(&page);
        damage(line);
        buffer_truncate(line, strlen(buffer_text(line))); /* as the store reads it */
        otlp_write_logs(&logs);
        otlp_write_traces(&traces);
        assert_true(logs.body.size > line->size);
        webhook_write(buffer_cursor(line), &message, id);
        assert_int_equal(json_parse(buffer_cursor(&message), &parsed, &err), 0);
        assert_int_equal(strspn(id, "0123456789abcdef"), sizeof id - 1);
        if (!line_is_sound(buffer_cursor(line), &record))
            assert_string_equal(json_get_text(parsed, "type"), DAMAGED_TYPE);
        buffer_free(&logs.body);
        buffer_free(&traces.body);
    }
    buffer_free(&page.entries[0].line);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(settings_are_read_in_any_order_and_case),
        cmocka_unit_test(wrong_settings_are_refused_with_a_cure_and_no_secret),
        cmocka_unit_test(a_traceparent_is_taken_as_the_standard_says),
        cmocka_unit_test(messages_of_every_length_are_read_back),
        cmocka_unit_test(a_damaged_reply_is_read_within_its_bounds),
        cmocka_unit_test(a_long_value_is_cut_between_characters),
        cmocka_unit_test(a_cells_start_and_end_share_a_span_that_has_the_starts_caller),
        cmocka_unit_test(a_line_that_was_tampered_with_is_still_sent),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
