#include "testing.h"

#include "base/list.h"
#include "http/reader.h"

static const char two_requests[] =
    "POST /a?b HTTP/1.1\r\nHost: h \r\nEmpty:\r\nTransfer-Encoding: chunked\r\n\r\n"
    "3\r\nabc\r\n1;x=y\r\nd\r\n4\r\n\r\n\r\n\r\n0\r\nTrailer: t\r\n\r\n"
    "PUT /c HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\nxy";

/* Gives its bytes in pieces of random size. */
struct trickle {
    struct stream stream;
    struct cursor rest;
    size_t piece_max;
};

static ssize_t trickle_read(struct stream *stream, void *to, size_t size)
{
    struct trickle *trickle = container_of(stream, struct trickle, stream);
    size_t piece = 1 + random_below(trickle->piece_max);

    size = MIN_OF(MIN_OF(size, piece), trickle->rest.size);
    cursor_copy(&trickle->rest, to, size);
    return (ssize_t)size;
}

static const struct stream_operations operations = {.read = trickle_read};

/* Writes down every message as "[start|header=value|...|body]". */
static int transcribe(struct cursor bytes, llhttp_type_t type, size_t piece_max, struct buffer *out,
                      struct error *err)
{
    struct trickle trickle = {{&operations}, bytes, piece_max};
    _auto_(http_reader_free) struct http_reader reader;
    int r = 0;

    http_reader_init(&reader, &trickle.stream, type);
    while (r == 0 && http_await_message(&reader) > 0) {
        _auto_(http_head_free) struct http_head head = {0};
        struct cursor piece;

        if ((r = http_read_head(&reader, &head, err)) < 0)
            break;
        buffer_printf(out, "[%s %s|", head.method ?: "reply", buffer_text(&head.target));
        struct cursor fields = buffer_cursor(&head.fields);
        for (struct http_field field; http_next_field(&fields, &field);)
            buffer_printf(out, "%s=%s|", field.name, field.value);
        while ((r = http_read_body(&reader, &piece, err)) > 0)
            buffer_add_cursor(out, piece);
        buffer_add_text(out, "]");
    }
    return r;
}

static void requests_read_the_same_however_they_are_split(void **state)
{
    for (size_t round = 0; round < 3000; round++) {
        _auto_buffer_ struct buffer out = {0};
        struct error err;

        assert_int_equal(
            transcribe(cursor_of_string(two_requests), HTTP_REQUEST, 1 + round % 200, &out, &err), 0);
        assert_string_equal(buffer_text(&out),
                            "[POST /a?b|Host=h|Empty=|Transfer-Encoding=chunked|abcd\r\n\r\n]"
                            "[PUT /c|Host=h|Content-Length=2|xy]");
    }
}

static void whatever_two_parsers_could_read_differently_is_refused(void **state)
{
    static const char *const heads[] = {
        "A: b\r\n c\r\n",
        "A: b\nC: d\r\n",
        "A: b\rC: d\r\n",
        "A : b\r\n",
        ": b\r\n",
        "Content-Length: 1\r\nContent-Length: 2\r\n",
        "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n",
        "Content-Length: -1\r\n",
        "Content-Length: 99999999999999999999999\r\n",
        "Transfer-Encoding: gzip, chunked\r\n",
        "Transfer-Encoding: identity\r\n",
    };

    for (size_t i = 0; i < ARRAY_SIZE(heads) * 20; i++) {
        _auto_buffer_ struct buffer request = {0}, out = {0};
        struct error err;

        buffer_printf(&request, "POST / HTTP/1.1\r\nHost: h\r\n%s\r\n0\r\n\r\n", heads[i / 20]);
        if (transcribe(buffer_cursor(&request), HTTP_REQUEST, 1 + i % 20 * 9, &out, &err) != -EBADMSG ||
            out.size > 0)
            fail_msg("head %zu was read as %s", i / 20, buffer_text(&out));
    }
}

static void a_reply_to_head_ends_with_its_head(void **state)
{
    const char *replies =
        "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 404 Not Found\r\nContent-Length: 9\r\n\r\n"
        "HTTP/1.1 204 No Content\r\n\r\n";
    struct trickle trickle = {{&operations}, cursor_of_string(replies), 50};
    _auto_(http_reader_free) struct http_reader reader;
    _auto_(http_head_free) struct http_head first = {0}, second = {0};
    struct cursor piece;
    struct error err;

    http_reader_init(&reader, &trickle.stream, HTTP_RESPONSE);
    assert_int_equal(http_read_final_head(&reader, true, &first, &err), 0);
    assert_int_equal(first.status, 404);
    assert_int_equal(http_read_body(&reader, &piece, &err), 0);
    assert_int_equal(http_read_final_head(&reader, false, &second, &err), 0);
    assert_int_equal(second.status, 204);
}

static void an_endless_head_is_refused(void **state)
{
    _auto_buffer_ struct buffer request = {0}, out = {0};
    struct error err;

    buffer_add_text(&request, "GET /");
    add_random_from(&request, MIB, "a");
    assert_int_equal(transcribe(buffer_cursor(&request), HTTP_REQUEST, 5000, &out, &err), -EMSGSIZE);
}

static int read_repeated(llhttp_type_t type, const char *line, size_t count)
{
    _auto_buffer_ struct buffer message = {0}, out = {0};
    struct error err;

    buffer_add_text(&message, type == HTTP_REQUEST ? "GET / HTTP/1.1\r\n" : "HTTP/1.1 204 OK\r\n");
    while (count-- > 0)
        buffer_printf(&message, "%s\r\n", line);
    buffer_add_text(&message, "\r\n");
    return transcribe(buffer_cursor(&message), type, 5000, &out, &err);
}

static void a_head_that_would_take_a_relay_long_is_refused(void **state)
{
    for (llhttp_type_t type = HTTP_REQUEST; type <= HTTP_RESPONSE; type++) {
        assert_int_equal(read_repeated(type, "A: b", HTTP_FIELDS_MAX), 0);
        assert_int_equal(read_repeated(type, "A: b", HTTP_FIELDS_MAX + 1), -EMSGSIZE);
        assert_int_equal(read_repeated(type, "connection: a,b,c,de", HTTP_CONNECTION_SIZE_MAX / 8), 0);
        assert_int_equal(read_repeated(type, "connection: a,b,c,de", HTTP_CONNECTION_SIZE_MAX / 8 + 1),
                         -EMSGSIZE);
    }
}

static void only_a_reply_with_no_length_may_end_with_the_connection(void **state)
{
    _auto_buffer_ struct buffer out = {0};
    struct error err;

    assert_int_equal(transcribe(cursor_of_string("HTTP/1.0 200 OK\r\n\r\nabc"), HTTP_RESPONSE, 4, &out, &err),
                     0);
    assert_string_equal(buffer_text(&out), "[reply |abc]");
    assert_int_equal(transcribe(cursor_of_string("HTTP/1.1 200 OK\r\nContent-Length: 4\r\n\r\nabc"),
                                HTTP_RESPONSE, 4, &out, &err),
                     -ECONNRESET);
    assert_int_equal(
        transcribe(cursor_of_string("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\na\r\n"),
                   HTTP_RESPONSE, 4, &out, &err),
        -ECONNRESET);
}

static void damaged_requests_are_read_or_refused_with_a_reason(void **state)
{
    for (int round = 0; round < 20000; round++) {
        _auto_buffer_ struct buffer bytes = {0}, out = {0};
        struct error err = {0};

        buffer_add_text(&bytes, two_requests);
        damage(&bytes);

        int r = transcribe(buffer_cursor(&bytes), HTTP_REQUEST, 64, &out, &err);
        assert_true(r == 0 || ((r == -EBADMSG || r == -ECONNRESET) && err.message[0]));
    }
}

static void a_value_cannot_start_another_header(void **state)
{
    _auto_buffer_ struct buffer out = {0};

    http_write_field(&out, "A", "b\r\nC: d");
    assert_string_equal(buffer_text(&out), "A: b  C: d\r\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(requests_read_the_same_however_they_are_split),
        cmocka_unit_test(whatever_two_parsers_could_read_differently_is_refused),
        cmocka_unit_test(a_reply_to_head_ends_with_its_head),
        cmocka_unit_test(an_endless_head_is_refused),
        cmocka_unit_test(a_head_that_would_take_a_relay_long_is_refused),
        cmocka_unit_test(only_a_reply_with_no_length_may_end_with_the_connection),
        cmocka_unit_test(damaged_requests_are_read_or_refused_with_a_reason),
        cmocka_unit_test(a_value_cannot_start_another_header),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
