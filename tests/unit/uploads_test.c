/* The decoders of an upload's body: multipart and gzip. */
#include "testing.h"

#include "base/list.h"
#include "http/gzip.h"
#include "http/multipart.h"

#define FORM_TYPE "multipart/form-data; charset=utf-8; boundary=\"-b-\""

struct pieces {
    struct source source;
    struct cursor rest;
    size_t piece_max;
};

static int next_piece(struct source *source, struct cursor *ret, struct error *err)
{
    struct pieces *pieces = container_of(source, struct pieces, source);

    *ret = cursor_take(&pieces->rest, 1 + random_below(pieces->piece_max));
    return ret->size > 0;
}

static int drain(struct source *source, struct buffer *out, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = source_next(source, &piece, err)) > 0)
        buffer_add_cursor(out, piece);
    return r;
}

/* Writes down every part as "[filename]content". */
static int read_form(struct cursor body, size_t piece_max, struct buffer *out, struct error *err)
{
    struct pieces pieces = {{next_piece}, body, piece_max};
    _auto_(multipart_free) struct multipart form = {0};
    int r = multipart_init(&form, FORM_TYPE, &pieces.source, err);

    while (r >= 0 && (r = multipart_next_part(&form, err)) > 0) {
        buffer_printf(out, "[%s]", buffer_text(&form.filename));
        r = drain(&form.part, out, err);
    }
    return r;
}

static void add_part(struct buffer *body, const char *written_name, const char *content)
{
    buffer_printf(body,
                  "---b-\r\nContent-Type: a/b\r\ncontent-disposition: form-data; name=\"file\"; "
                  "filename=\"%s\"\r\n\r\n%s\r\n",
                  written_name, content);
}

static void content_that_resembles_the_boundary_survives_any_split(void **state)
{
    for (int round = 0; round < 20000; round++) {
        _auto_buffer_ struct buffer body = {0}, expected = {0}, out = {0};
        struct error err;

        for (size_t parts = random_below(4); parts > 0; parts--) {
            _auto_buffer_ struct buffer content = {0};

            for (size_t bits = random_below(5); bits > 0; bits--)
                buffer_printf(&content, "%.*s", (int)random_below(7), "\r\n---b");
            add_part(&body, "f", buffer_text(&content));
            buffer_printf(&expected, "[f]%s", buffer_text(&content));
        }
        buffer_add_text(&body, "---b---\r\n");
        assert_int_equal(read_form(buffer_cursor(&body), 1 + random_below(100), &out, &err), 0);
        assert_string_equal(buffer_text(&out), buffer_text(&expected));
    }
}

static void file_names_are_read_as_the_sdks_write_them(void **state)
{
    static const char *const cases[][2] = {
        {"a/b; c=d", "[a/b; c=d]"},
        {"say %22hi%22%0A", "[say \"hi\"\n]"},
        {"100%25 %20", "[100%25 %20]"},
        {"a\\\\b", "[a\\b]"},
        {"a\\b", "[a\\b]"},
        {"end\\", "[end\\]"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        _auto_buffer_ struct buffer body = {0}, out = {0};
        struct error err;

        add_part(&body, cases[i][0], "");
        buffer_add_text(&body, "---b---");
        assert_int_equal(read_form(buffer_cursor(&body), 1000, &out, &err), 0);
        assert_string_equal(buffer_text(&out), cases[i][1]);
    }
}

static void a_form_that_is_cut_short_is_never_a_success(void **state)
{
    _auto_buffer_ struct buffer body = {0};

    add_part(&body, "f", "content");
    buffer_add_text(&body, "---b---");
    for (size_t size = 0; size < body.size; size++) {
        _auto_buffer_ struct buffer out = {0};
        struct error err;

        assert_int_equal(read_form(cursor_of(body.data, size), 9, &out, &err), -EINVAL);
    }
}

static void add_gzip_member(struct buffer *out, struct cursor bytes)
{
    z_stream zlib = {.next_in = bytes.data, .avail_in = (uInt)bytes.size};
    size_t room = bytes.size * 2 + 100;

    assert_int_equal(deflateInit2(&zlib, 1, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
    zlib.next_out = buffer_reserve(out, room);
    zlib.avail_out = (uInt)room;
    assert_int_equal(deflate(&zlib, Z_FINISH), Z_STREAM_END);
    buffer_commit(out, zlib.total_out);
    deflateEnd(&zlib);
}

static int unpack(struct cursor packed, size_t piece_max, struct buffer *out)
{
    struct pieces pieces = {{next_piece}, packed, piece_max};
    _auto_(gunzip_free) struct gunzip gunzip;
    struct error err;

    gunzip_init(&gunzip, &pieces.source);
    return drain(&gunzip.source, out, &err);
}

static void gzip_members_unpack_whole_and_a_cut_one_fails(void **state)
{
    static const size_t sizes[] = {0, 1, 128 * KIB, 128 * KIB + 1, 700 * KIB};

    for (size_t i = 0; i < ARRAY_SIZE(sizes) * 3; i++) {
        _auto_buffer_ struct buffer plain = {0}, packed = {0}, out = {0};
        size_t size = sizes[i / 3];

        add_random_from(&plain, 2 * size, i % 2 ? "a" : "abcdef");
        add_gzip_member(&packed, cursor_of(buffer_text(&plain), size));
        add_gzip_member(&packed, cursor_of(buffer_text(&plain) + size, size));
        assert_int_equal(unpack(buffer_cursor(&packed), i % 3 ? MIB : 7, &out), 0);
        assert_same_bytes(buffer_cursor(&out), buffer_cursor(&plain));
        assert_int_equal(unpack(cursor_of(packed.data, packed.size - 1), MIB, &out), -EINVAL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(content_that_resembles_the_boundary_survives_any_split),
        cmocka_unit_test(file_names_are_read_as_the_sdks_write_them),
        cmocka_unit_test(a_form_that_is_cut_short_is_never_a_success),
        cmocka_unit_test(gzip_members_unpack_whole_and_a_cut_one_fails),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
