/* The bodies of uploads: multipart forms and gzip. */
#include "pieces.h"

#include "http/gzip.h"
#include "http/multipart.h"

static int add_all(struct source *source, struct buffer *out, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = source_next(source, &piece, err)) > 0)
        buffer_add_cursor(out, piece);
    return r;
}

static bool read_form(struct pieces *input, struct buffer *account, const void *content_type)
{
    _auto_(multipart_free) struct multipart form = {0};
    struct error err = {0};
    int r = multipart_init(&form, content_type, &input->source, &err);

    while (r == 0 && (r = multipart_next_part(&form, &err)) > 0) {
        _auto_buffer_ struct buffer content = {0};

        r = add_all(&form.part, &content, &err);
        require(!holds(buffer_cursor(&content), buffer_cursor(&form.delimiter)));
        require(strlen(buffer_text(&form.filename)) == form.filename.size);
        buffer_add_blob(account, buffer_cursor(&form.name));
        buffer_add_blob(account, buffer_cursor(&form.filename));
        buffer_add_blob(account, buffer_cursor(&content));
    }
    return accepted(r, &err);
}

/* Content-Type, a NUL, and the body. */
static bool run_form(struct cursor input)
{
    _auto_free_ char *content_type = take_text(&input);

    return same_however_cut(input, read_form, content_type);
}

static void sow_form(void)
{
    sow(LITERAL("multipart/form-data; boundary=b\0"
                "--b\r\nContent-Disposition: form-data; name=\"file\"; filename=\"a\\\\b\\\"%0A%01.txt\"\r\n"
                "Content-Type: text/plain\r\n\r\none\r\n-\r\n--\r\n--b\r\n\r\ntwo\r\n--b--\r\n"));
    sow(LITERAL("multipart/form-data; charset=utf-8; BOUNDARY=\"--web\"\0"
                "preamble\r\n----web\r\ncontent-disposition: form-data; filename=\"%22\\\"; name=f\r\n\r\n"
                "\r\n----web--"));
}

/* Any content comes out as it went in. */
static bool run_content(struct cursor input)
{
    _auto_buffer_ struct buffer body = {0}, expected = {0}, account = {0};

    buffer_add_text(&body, "--b\r\nContent-Disposition: form-data; name=n\r\n\r\n");
    buffer_add_cursor(&body, input);
    buffer_add_text(&body, "\r\n--b--");
    buffer_add_blob(&expected, LITERAL("n"));
    buffer_add_blob(&expected, LITERAL(""));
    buffer_add_blob(&expected, input);
    if (holds(input, LITERAL("\r\n--b")))
        return false;

    _auto_pieces_ struct pieces pieces = pieces_cut(buffer_cursor(&body));
    require(read_form(&pieces, &account, "multipart/form-data; boundary=b"));
    require(same_bytes(buffer_cursor(&account), buffer_cursor(&expected)));
    return true;
}

static void sow_content(void)
{
    sow(LITERAL("--b\r\r\n\r\n-\r\n--\r\n--a\0\r"));
}

static bool read_gzip(struct pieces *input, struct buffer *account, const void *unused)
{
    _auto_(gunzip_free) struct gunzip gunzip;
    struct error err = {0};

    gunzip_init(&gunzip, &input->source);
    return accepted(add_all(&gunzip.source, account, &err), &err);
}

static bool run_gzip(struct cursor input)
{
    return same_however_cut(input, read_gzip, NULL);
}

static void add_member(struct buffer *out, struct cursor content)
{
    z_stream zlib = {.next_in = content.data, .avail_in = (uInt)content.size};

    require(deflateInit2(&zlib, Z_BEST_COMPRESSION, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY) ==
            Z_OK);
    zlib.next_out = buffer_reserve(out, zlib.avail_out = 4 * KIB);
    require(deflate(&zlib, Z_FINISH) == Z_STREAM_END);
    buffer_commit(out, zlib.total_out);
    deflateEnd(&zlib);
}

static void sow_gzip(void)
{
    static const uint8_t one_whole_piece[128 * KIB];
    struct buffer seed = {0};

    add_member(&seed, LITERAL("hello, hello, hello"));
    add_member(&seed, LITERAL(""));
    sow_buffer(&seed);
    add_member(&seed, cursor_of(one_whole_piece, sizeof one_whole_piece));
    sow_buffer(&seed);
}

FUZZ_TARGET(multipart, 5000, {'f', run_form, sow_form}, {'c', run_content, sow_content})
FUZZ_TARGET(gzip, 1000, {'g', run_gzip, sow_gzip})
