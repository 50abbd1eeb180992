#include "http/reader.h"

#include "base/memory.h"

#define INTERIM_REPLIES_MAX 16
#define SMALL_CAPACITY (8 * KIB)
#define FRUGAL_CAPACITY (32 * KIB)
#define LARGE_CAPACITY (256 * KIB)

static struct http_reader *reader_of(llhttp_t *parser)
{
    return parser->data;
}

static int on_url(llhttp_t *parser, const char *at, size_t size)
{
    buffer_add(&reader_of(parser)->head->target, at, size);
    return 0;
}

static int on_status(llhttp_t *parser, const char *at, size_t size)
{
    buffer_add(&reader_of(parser)->head->reason, at, size);
    return 0;
}

/* Trailers come through these three too, with no head to go to, and are dropped. */
static int on_field_bytes(llhttp_t *parser, const char *at, size_t size)
{
    if (reader_of(parser)->head)
        buffer_add(&reader_of(parser)->head->fields, at, size);
    return 0;
}

static int on_name_complete(llhttp_t *parser)
{
    struct http_reader *reader = reader_of(parser);

    if (reader->head) {
        buffer_add_u8(&reader->head->fields, 0);
        reader->value_start = reader->head->fields.size;
    }
    return 0;
}

static int on_value_complete(llhttp_t *parser)
{
    struct http_reader *reader = reader_of(parser);

    if (reader->head) {
        struct buffer *fields = &reader->head->fields;

        while (fields->size > reader->value_start && strchr(" \t", fields->data[fields->size - 1]))
            buffer_truncate(fields, fields->size - 1);
        buffer_add_u8(fields, 0);
    }
    return 0;
}

static int on_headers_complete(llhttp_t *parser)
{
    struct http_head *head = reader_of(parser)->head;
    bool is_request = parser->type == HTTP_REQUEST;

    head->method = is_request ? llhttp_method_name(parser->method) : NULL;
    head->status = parser->status_code;
    head->is_http_1_0 = parser->http_minor == 0;
    head->keep_alive = llhttp_should_keep_alive(parser);
    head->upgrade = parser->upgrade;
    if (parser->flags & F_CONTENT_LENGTH)
        head->body_length = (int64_t)MIN_OF(parser->content_length, (uint64_t)INT64_MAX);
    else
        head->body_length = is_request && !(parser->flags & F_TRANSFER_ENCODING) ? 0 : HTTP_LENGTH_UNKNOWN;
    reader_of(parser)->head = NULL;
    return HPE_PAUSED;
}

/* Chunks that arrived together are joined in place, over the framing between them. */
static int on_body(llhttp_t *parser, const char *at, size_t size)
{
    struct cursor *body = &reader_of(parser)->body;

    if (body->size == 0)
        body->data = (const uint8_t *)at;
    else
        memmove((uint8_t *)body->data + body->size, at, size);
    body->size += size;
    return 0;
}

static int on_message_complete(llhttp_t *parser)
{
    reader_of(parser)->body_done = true;
    return HPE_PAUSED;
}

static const llhttp_settings_t settings = {
    .on_url = on_url,
    .on_status = on_status,
    .on_header_field = on_field_bytes,
    .on_header_field_complete = on_name_complete,
    .on_header_value = on_field_bytes,
    .on_header_value_complete = on_value_complete,
    .on_headers_complete = on_headers_complete,
    .on_body = on_body,
    .on_message_complete = on_message_complete,
};

void http_reader_init(struct http_reader *reader, struct stream *stream, llhttp_type_t type)
{
    *reader = (struct http_reader){.stream = stream, .type = type, .body_done = true};
}

void http_reader_free(struct http_reader *reader)
{
    free(reader->bytes);
    reader->bytes = NULL;
    reader->capacity = 0;
    reader->unparsed = reader->body = (struct cursor){0};
}

/* Only a message that fills the small buffer gets the large one, so idle connections stay cheap. */
static int fill(struct http_reader *reader)
{
    size_t capacity = !reader->wants_more_room ? SMALL_CAPACITY
                      : reader->frugal         ? FRUGAL_CAPACITY
                                               : LARGE_CAPACITY;

    if (reader->capacity != capacity) {
        http_reader_free(reader);
        reader->bytes = xmalloc(capacity);
        reader->capacity = capacity;
    }

    ssize_t n = stream_read(reader->stream, reader->bytes, capacity);
    if (n <= 0)
        return (int)n;
    reader->wants_more_room |= (size_t)n == capacity;
    reader->unparsed = cursor_of(reader->bytes, (size_t)n);
    return 1;
}

static int parse(struct http_reader *reader, struct cursor *ret_parsed, struct error *err)
{
    const char *start = reader->unparsed.size > 0 ? (const char *)reader->unparsed.data : "";
    llhttp_errno_t result = llhttp_execute(&reader->parser, start, reader->unparsed.size);
    size_t parsed = reader->unparsed.size;

    if (result == HPE_PAUSED) {
        parsed = (size_t)(llhttp_get_error_pos(&reader->parser) - start);
        llhttp_resume(&reader->parser);
    } else if (result != HPE_OK) {
        return error_set(err, -EBADMSG, "malformed HTTP: %s", llhttp_get_error_reason(&reader->parser));
    }
    *ret_parsed = cursor_take(&reader->unparsed, parsed);
    return 0;
}

/* Older llhttp lets these through, and two parsers that read them differently can be played against each
 * other. */
static int check_line_ends(struct cursor bytes, uint8_t *previous, struct error *err)
{
    for (uint8_t c; cursor_u8(&bytes, &c); *previous = c) {
        if (*previous == '\n' && (c == ' ' || c == '\t'))
            return error_set(err, -EBADMSG, "malformed HTTP: a header is folded over two lines");
        if ((c == '\n') != (*previous == '\r'))
            return error_set(err, -EBADMSG, "malformed HTTP: a line does not end in CRLF");
    }
    return 0;
}

static int check_head(const struct http_reader *reader, const struct http_head *head, struct error *err)
{
    struct cursor fields = buffer_cursor(&head->fields);
    size_t count = 0, connection_size = 0;

    if (reader->parser.http_major != 1)
        return error_set(err, -EBADMSG, "HTTP/%d is not served: use HTTP/1.1", reader->parser.http_major);
    for (struct http_field field; http_next_field(&fields, &field);) {
        if (++count > HTTP_FIELDS_MAX)
            return error_set(err, -EMSGSIZE, "there are more than %d headers", HTTP_FIELDS_MAX);
        if (strcasecmp(field.name, "Connection") == 0 &&
            (connection_size += strlen(field.value)) > HTTP_CONNECTION_SIZE_MAX)
            return error_set(err, -EMSGSIZE, "the header Connection is larger than %llu KiB",
                             HTTP_CONNECTION_SIZE_MAX / KIB);
        if (!*field.name || strchr(field.name, ' '))
            return error_set(err, -EBADMSG, "malformed HTTP: a header's name is empty or holds a space");
        if (strcasecmp(field.name, "Transfer-Encoding") == 0 && strcasecmp(field.value, "chunked") != 0)
            return error_set(err, -EBADMSG, "Transfer-Encoding \"%s\" is not supported: use chunked",
                             field.value);
    }
    return 0;
}

int http_await_message(struct http_reader *reader)
{
    reader->wants_more_room = reader->frugal = false;
    return reader->unparsed.size > 0 ? 1 : fill(reader);
}

int http_read_head(struct http_reader *reader, struct http_head *ret, struct error *err)
{
    _auto_(http_head_free) struct http_head head = {0};
    struct cursor parsed;
    uint8_t previous = 0;
    int r = 0;

    llhttp_init(&reader->parser, reader->type, &settings);
    reader->parser.data = reader;
    reader->head = &head;
    reader->body = (struct cursor){0};
    reader->body_done = false;

    for (size_t size = 0; reader->head && r >= 0;) {
        if (reader->unparsed.size == 0 && (r = fill(reader)) <= 0)
            r = error_system(err, r < 0 ? r : -ECONNRESET, "read the HTTP head");
        else if ((r = parse(reader, &parsed, err)) < 0 || (r = check_line_ends(parsed, &previous, err)) < 0)
            break;
        else if ((size += parsed.size) > HTTP_HEAD_SIZE_MAX)
            r = error_set(err, -EMSGSIZE, "the URL and headers are larger than %llu KiB",
                          HTTP_HEAD_SIZE_MAX / KIB);
    }
    reader->head = NULL;
    if (r < 0 || (r = check_head(reader, &head, err)) < 0)
        return r;

    if (head.body_length == 0 || head.status / 100 == 1 || head.status == 204 || head.status == 304)
        reader->body_done = true;
    *ret = head;
    head = (struct http_head){0};
    return 0;
}

int http_read_final_head(struct http_reader *reader, bool answers_head, struct http_head *ret,
                         struct error *err)
{
    for (int i = 0; i < INTERIM_REPLIES_MAX; i++) {
        int r = http_read_head(reader, ret, err);

        if (r < 0)
            return r;
        if (ret->status >= 200 || ret->status == 101) {
            reader->body_done |= answers_head;
            return 0;
        }
        http_head_free(ret);
    }
    return error_set(err, -EBADMSG, "the server sends only interim replies");
}

int http_read_body(struct http_reader *reader, struct cursor *ret, struct error *err)
{
    while (reader->body.size == 0) {
        struct cursor parsed;

        if (reader->body_done)
            return 0;

        int r = reader->unparsed.size > 0 ? 1 : fill(reader);
        if (r == 0) {
            llhttp_finish(&reader->parser);
            if (reader->body_done)
                return 0;
            return error_set(err, -ECONNRESET, "the connection closed before the end of the HTTP body");
        }
        if (r < 0)
            return error_system(err, r, "read the HTTP body");
        r = parse(reader, &parsed, err);
        if (r < 0) {
            reader->body.size = 0;
            return r;
        }
    }
    *ret = cursor_take(&reader->body, reader->body.size);
    return 1;
}

bool http_body_is_read(const struct http_reader *reader)
{
    return reader->body_done && reader->body.size == 0;
}

bool http_body_ends_with_close(const struct http_reader *reader)
{
    return !reader->body_done && llhttp_message_needs_eof(&reader->parser);
}

/* llhttp only counts such a body down, and ends it at the last byte, which it must therefore see. */
uint64_t http_body_may_bypass(const struct http_reader *reader)
{
    bool is_counted = (reader->parser.flags & (F_CONTENT_LENGTH | F_TRANSFER_ENCODING)) == F_CONTENT_LENGTH;

    if (!is_counted || reader->body_done || reader->body.size > 0 || reader->unparsed.size > 0)
        return 0;
    return MAX_OF(reader->parser.content_length, (uint64_t)1) - 1;
}

void http_body_bypassed(struct http_reader *reader, uint64_t size)
{
    reader->parser.content_length -= size;
}
