/* What egress reads of a guest's and a server's bytes. */
#include "testing.h"

#include "base/base64.h"
#include "egress/dns_message.h"
#include "egress/greeting.h"
#include "egress/masker.h"
#include "egress/stand_ins.h"
#include "wire/seal.h"

#include <openssl/ssl.h>
#include <stdio.h>

#define RECORD_HEAD_SIZE 5

static void add_hello(struct buffer *out, const char *name)
{
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(context);
    BIO *written = BIO_new(BIO_s_mem());
    char *bytes;

    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), written);
    if (name)
        SSL_set_tlsext_host_name(ssl, name);
    SSL_connect(ssl);

    long size = BIO_get_mem_data(written, &bytes);
    buffer_add(out, bytes, (size_t)size);
    SSL_free(ssl);
    SSL_CTX_free(context);
}

static void a_hello_gives_its_name_however_it_is_cut_into_records(void **state)
{
    _auto_buffer_ struct buffer hello = {0};
    struct greeting greeting;

    add_hello(&hello, "Api.Example.TEST");
    for (int round = 0; round < 100; round++) {
        _auto_buffer_ struct buffer records = {0};
        struct cursor rest = buffer_cursor(&hello);

        for (cursor_skip(&rest, RECORD_HEAD_SIZE); rest.size > 0;) {
            struct cursor piece = cursor_take(&rest, 1 + random_below(100));

            buffer_add(&records, hello.data, 3);
            buffer_add_be16(&records, (uint16_t)piece.size);
            buffer_add_cursor(&records, piece);
        }
        greeting_parse(cursor_of(records.data, random_below(records.size)), &greeting);
        assert_true(greeting.wants_more);
        assert_int_not_equal(greeting.protocol, PROTOCOL_TLS);
        greeting_parse(buffer_cursor(&records), &greeting);
        assert_int_equal(greeting.protocol, PROTOCOL_TLS);
        assert_false(greeting.wants_more);
        assert_string_equal(greeting.name, "api.example.test");
    }
}

static void a_hello_with_an_odd_name_agrees_with_no_host(void **state)
{
    _auto_buffer_ struct buffer unnamed = {0}, hello = {0};
    struct greeting greeting;

    add_hello(&unnamed, NULL);
    greeting_parse(buffer_cursor(&unnamed), &greeting);
    assert_int_equal(greeting.protocol, PROTOCOL_TLS);
    assert_false(greeting.has_name);

    unnamed.data[1] = 0;
    greeting_parse(buffer_cursor(&unnamed), &greeting);
    assert_int_equal(greeting.protocol, PROTOCOL_BROKEN_TLS);
    unnamed.data[1] = SSL3_VERSION_MAJOR;

    add_hello(&hello, "a.test~b.test");
    ((char *)memmem(hello.data, hello.size, "~b.test", 7))[0] = '\0';
    greeting_parse(buffer_cursor(&hello), &greeting);
    assert_true(greeting.has_name);
    assert_string_equal(greeting.name, "");

    for (int round = 0; round < 2000; round++) {
        damage(&hello);
        memcpy(hello.data, unnamed.data, 3);
        greeting_parse(buffer_cursor(&hello), &greeting);
        assert_true(greeting.protocol == PROTOCOL_TLS || greeting.protocol == PROTOCOL_BROKEN_TLS);
    }
}

static bool ends_as_http(const char *text)
{
    struct first_line line = {0};

    for (struct cursor rest = cursor_of_string(text); rest.size > 0;)
        first_line_follow(&line, cursor_take(&rest, 1 + random_below(3)));
    return line.state == LINE_IS_HTTP;
}

static void whatever_a_server_could_take_for_http_is_noticed(void **state)
{
    static const char *const http[] = {"GET / HTTP/1.1\r\n",
                                       "\r\n\r\nGET / HTTP/1.1\r\n",
                                       "get /x http/1.0\n",
                                       "FOO\t/\tHTTP/1.1\r\n",
                                       "PRI * HTTP/2.0\r\n",
                                       "A+B / HTTP/1.1\r\n",
                                       "GET http://b.test/ HTTP/1.1\r\n",
                                       "SSH-2.0-x / HTTP/1.1\r\n"};
    static const char *const other[] = {"SSH-2.0-OpenSSH_9.2 Debian\r\nGET / HTTP/1.1\r\n",
                                        "*1\r\n$4\r\nPING\r\n",
                                        "{\"say\": \"GET / HTTP/1.1\"}\n",
                                        "EHLO a.test\r\n",
                                        "OPTIONS rtsp://a.test RTSP/1.0\r\n",
                                        "ping"};
    struct greeting greeting;

    for (size_t i = 0; i < ARRAY_SIZE(http); i++) {
        greeting_parse(cursor_of_string(http[i]), &greeting);
        assert_int_equal(greeting.protocol, PROTOCOL_HTTP);
        assert_true(ends_as_http(http[i]));
    }
    for (size_t i = 0; i < ARRAY_SIZE(other); i++) {
        greeting_parse(cursor_of_string(other[i]), &greeting);
        assert_int_equal(greeting.protocol, PROTOCOL_OTHER);
        assert_false(greeting.wants_more || ends_as_http(other[i]));
    }
}

#define QUERY_HEAD "\x12\x34\x01\x00\x00\x01\x00\x00\x00\x00\x00\x00"
#define BYTES(literal) cursor_of(literal, sizeof(literal) - 1)

static void a_query_is_read_as_the_name_that_it_spells(void **state)
{
    _auto_buffer_ struct buffer reply = {0};
    struct dns_query query;

    assert_true(dns_query_parse(BYTES(QUERY_HEAD "\1A\4tEst\0\0\1\0\1"), &query));
    assert_string_equal(query.name, "a.test");
    dns_reply_write(&reply, &query, 0, 0xC6120102);
    assert_same_bytes(buffer_cursor(&reply), BYTES("\x12\x34\x81\x80\0\1\0\1\0\0\0\0\1A\4tEst\0\0\1\0\1"
                                                   "\xC0\x0C\0\1\0\1\0\0\0\x1E\0\4\xC6\x12\1\2"));
    assert_false(dns_query_parse(buffer_cursor(&reply), &query));

    assert_true(dns_query_parse(BYTES(QUERY_HEAD "\6a.test\0\0\1\0\1"), &query));
    assert_string_equal(query.name, "");
    assert_true(dns_query_parse(BYTES(QUERY_HEAD "\1a\6test\0x\0\0\1\0\1"), &query));
    assert_string_equal(query.name, "");
    assert_true(dns_query_parse(BYTES(QUERY_HEAD "\xC0\x0C\0\1\0\1"), &query));
    assert_false(query.is_ordinary);
}

static void no_query_gets_a_reply_too_large_for_udp(void **state)
{
    for (int round = 0; round < 20000; round++) {
        _auto_buffer_ struct buffer message = {0}, reply = {0};
        struct dns_query query;

        buffer_add_cursor(&message, BYTES(QUERY_HEAD));
        for (size_t labels = random_below(8), size; labels > 0; labels--) {
            buffer_add_u8(&message, (uint8_t)(size = 1 + random_below(64)));
            add_random_from(&message, size, "abC-");
        }
        buffer_add_cursor(&message, BYTES("\0\0\1\0\1"));
        if (random_below(2))
            damage(&message);
        if (!dns_query_parse(buffer_cursor(&message), &query))
            continue;
        dns_reply_write(&reply, &query, 0, 1);
        assert_true(reply.size <= DNS_UDP_SIZE);
        assert_int_equal(strspn(query.name, "abcdefghijklmnopqrstuvwxyz0123456789-_."), strlen(query.name));
    }
}

static void stand_ins_lead_back_to_their_names(void **state)
{
    _auto_(stand_ins_free) struct stand_ins stand_ins = {0};
    uint32_t kept = stand_ins_assign(&stand_ins, "kept.test");
    char name[32];

    for (int i = 0; i < 20000; i++) {
        snprintf(name, sizeof name, "n%d.test", i);

        uint32_t address = stand_ins_assign(&stand_ins, name);
        assert_true(is_stand_in(address) && could_stand_for(address, name));
        assert_string_equal(stand_ins_find(&stand_ins, address), name);
        if (i % 1000 == 0)
            assert_int_equal(stand_ins_assign(&stand_ins, "kept.test"), kept);
    }
    assert_true(json_object_size(stand_ins.names) <= 4096);
}

static void a_value_is_masked_wherever_the_stream_is_cut(void **state)
{
    static const char *const values[] = {"sk-abababc", "token-sk-abababc-long"};

    for (int round = 0; round < 5000; round++) {
        _auto_(masker_free) struct masker masker = {0};
        _auto_buffer_ struct buffer text = {0}, whole = {0}, out = {0};

        for (size_t i = 0; i < ARRAY_SIZE(values); i++)
            masker_add(&masker, cursor_of_string(values[i]));
        for (int i = 0; i < 8; i++) {
            const char *value = values[random_below(2)];

            buffer_add(&text, value, random_below(2) ? strlen(value) : random_below(strlen(value)));
            add_random_from(&text, random_below(4), "sk-ab\n");
        }
        buffer_add_cursor(&whole, buffer_cursor(&text));
        masker_overwrite(&masker, &whole);
        for (struct cursor rest = buffer_cursor(&text); rest.size > 0;)
            buffer_add_cursor(&out, masker_pass(&masker, cursor_take(&rest, 1 + random_below(12))));
        buffer_add_cursor(&out, masker_pass(&masker, (struct cursor){0}));

        assert_same_bytes(buffer_cursor(&out), buffer_cursor(&whole));
        assert_null(strstr(buffer_text(&out), values[0]));
    }
}

static size_t size_passed(const char *text)
{
    _auto_(masker_free) struct masker masker = {0};

    masker_add(&masker, cursor_of_string("sk-abababc"));
    return masker_pass(&masker, cursor_of_string(text)).size;
}

static void what_is_held_tells_nothing_of_a_value_and_ends_at_a_line(void **state)
{
    assert_int_equal(size_passed("a right guess: sk-abab"), size_passed("a wrong guess: sk-abaX"));
    assert_int_equal(size_passed("data: sk-abab\n\n"), strlen("data: sk-abab\n\n"));
}

static void a_sealed_value_opens_only_whole_and_on_its_terms(void **state)
{
    struct seal_key private_key = {{1, 2, 3}}, other_key = {{8}}, public_key;
    _auto_json_ json_t *hosts = json_pack("[s]", "a.test"), *anywhere = json_array();
    _auto_json_ json_t *terms = terms_of_secret("team", "name", hosts),
                       *wider = terms_of_secret("team", "name", anywhere),
                       *foreign = terms_of_secret("other", "name", hosts);
    _auto_buffer_ struct buffer sealed = {0}, box = {0}, value = {0};
    struct error err;

    assert_int_equal(seal_key_public(&private_key, &public_key, &err), 0);
    assert_int_equal(seal(&public_key, terms, cursor_of_string("the value"), &sealed, &err), 0);
    assert_true(base64_decode(&box, buffer_cursor(&sealed)));
    assert_null(memmem(box.data, box.size, "the value", 9));
    assert_int_equal(unseal(&other_key, terms, buffer_text(&sealed), &value, &err), -EBADMSG);
    assert_int_equal(unseal(&private_key, wider, buffer_text(&sealed), &value, &err), -EBADMSG);
    assert_int_equal(unseal(&private_key, foreign, buffer_text(&sealed), &value, &err), -EBADMSG);
    for (size_t i = 0; i < box.size; i++) {
        _auto_buffer_ struct buffer changed = {0};

        box.data[i] ^= 0x80;
        base64_encode(&changed, buffer_cursor(&box));
        box.data[i] ^= 0x80;
        assert_int_equal(unseal(&private_key, terms, buffer_text(&changed), &value, &err), -EBADMSG);
    }
    assert_int_equal(unseal(&private_key, terms, buffer_text(&sealed), &value, &err), 0);
    assert_true(cursor_equals(buffer_cursor(&value), "the value"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_hello_gives_its_name_however_it_is_cut_into_records),
        cmocka_unit_test(a_hello_with_an_odd_name_agrees_with_no_host),
        cmocka_unit_test(whatever_a_server_could_take_for_http_is_noticed),
        cmocka_unit_test(a_query_is_read_as_the_name_that_it_spells),
        cmocka_unit_test(no_query_gets_a_reply_too_large_for_udp),
        cmocka_unit_test(stand_ins_lead_back_to_their_names),
        cmocka_unit_test(a_value_is_masked_wherever_the_stream_is_cut),
        cmocka_unit_test(what_is_held_tells_nothing_of_a_value_and_ends_at_a_line),
        cmocka_unit_test(a_sealed_value_opens_only_whole_and_on_its_terms),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
