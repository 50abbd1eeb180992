/* HTTP as the server reads it, and as a relay passes it on. */
#include "serving.h"

#include "api/e2b/rpc.h"
#include "base/fiber.h"
#include "http/envelope.h"
#include "http/relay.h"

static bool read_body(struct http_reader *reader, struct buffer *out)
{
    struct error err = {0};
    struct cursor piece;
    int r;

    while ((r = http_read_body(reader, &piece, &err)) > 0)
        buffer_add_cursor(out, piece);
    return accepted(r, &err);
}

static void require_sound_head(const struct http_head *head)
{
    struct cursor fields = buffer_cursor(&head->fields);

    require(strcspn(buffer_text(&head->target), " \r\n") == head->target.size);
    for (struct http_field field; http_next_field(&fields, &field);) {
        for (const char *c = field.name; *c || c == field.name; c++)
            require(http_is_token_character((uint8_t)*c));
        require(!strpbrk(field.value, "\r\n"));
    }
    require(fields.size == 0);
}

/* Adds what a relay must keep to `gist`, and the headers to `fields`. */
static bool read_message(struct http_reader *reader, struct buffer *gist, struct buffer *fields)
{
    _auto_(http_head_free) struct http_head head = {0};
    struct error err = {0};

    do {
        http_head_free(&head);
        if (!accepted(http_read_head(reader, &head, &err), &err))
            return false;
        require_sound_head(&head);
    } while (!head.method && head.status < 200 && head.status != 101);

    buffer_printf_string(gist, "%s %s %d", head.method ?: "", buffer_text(&head.target), head.status);
    if (fields)
        buffer_add_blob(fields, buffer_cursor(&head.fields));
    return read_body(reader, gist);
}

/* Those before a bad one have been acted on, so they count. */
static bool read_messages(struct pieces *input, struct buffer *account, const void *type)
{
    _auto_(http_reader_free) struct http_reader reader;
    size_t good_size = 0;

    http_reader_init(&reader, &input->stream, *(const llhttp_type_t *)type);
    while (http_await_message(&reader) > 0 && read_message(&reader, account, account))
        good_size = account->size;
    buffer_truncate(account, good_size);
    return good_size > 0;
}

static bool run_requests(struct cursor input)
{
    return same_however_cut(input, read_messages, &(llhttp_type_t){HTTP_REQUEST});
}

static bool run_replies(struct cursor input)
{
    return same_however_cut(input, read_messages, &(llhttp_type_t){HTTP_RESPONSE});
}

#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n5;a=b\r\nhello\r\n1\r\n!\r\n0\r\nTrailer: x\r\n\r\n"

static const char *const requests[] = {
    "GET /a?b=c HTTP/1.1\r\nHost: h\r\nConnection: keep-alive, X\r\nX: y \r\n\r\nHEAD / HTTP/1.0\r\n\r\n",
    "POST /files HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 5\r\n\r\nhello",
    "PUT /a HTTP/1.1\r\nHost: h\r\n" CHUNKED,
    "GET /ws HTTP/1.1\r\nHost: h\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\nping",
};
static const char *const replies[] = {
    "HTTP/1.0 200 OK\r\nContent-Type: text/plain; charset=utf-8\r\n\r\nuntil the end",
    "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 404 Not Found\r\nContent-Length: 2\r\n\r\nno",
    "HTTP/1.1 200 OK\r\n" CHUNKED "HTTP/1.1 304 \r\nContent-Length: 9\r\n\r\n",
    "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\npong",
};

static void sow_requests(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++)
        sow(cursor_of_string(requests[i]));
}

static void sow_replies(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(replies); i++)
        sow(cursor_of_string(replies[i]));
}

struct upstream {
    struct stream stream;
    struct pieces server;
    bool was_asked, is_head, is_relayed;
    int status;
};

/* The request goes out first, as when a server reads before it answers. */
static ssize_t read_upstream(struct stream *stream, void *to, size_t size)
{
    struct upstream *upstream = container_of(stream, struct upstream, stream);

    if (upstream->server.written.size == 0)
        fiber_yield();
    return stream_read(&upstream->server.stream, to, size);
}

static int write_upstream(struct stream *stream, const struct cursor *parts, size_t count)
{
    return stream_write_parts(&container_of(stream, struct upstream, stream)->server.stream, parts, count);
}

static int finish_upstream(struct stream *stream)
{
    return 0;
}

static void relay(struct http_exchange *x, void *argument)
{
    struct upstream *upstream = argument;
    const struct http_relay how = {
        .upstream = &upstream->stream, .host = "h", .fields = buffer_cursor(&x->request.fields)};
    struct error err = {0};

    upstream->was_asked = true;
    upstream->is_head = text_equal(x->request.method, "HEAD");
    upstream->is_relayed = accepted(http_relay(x, &how, &err), &err);
    upstream->status = x->status;
}

/* The other side reads that one message and no more, or else none. So no second one can hide in it. */
static void require_passed_on(llhttp_type_t type, struct cursor given, struct cursor passed)
{
    _auto_pieces_ struct pieces first = pieces_whole(given), second = pieces_whole(passed);
    _auto_buffer_ struct buffer of_first = {0}, of_second = {0};
    _auto_(http_reader_free) struct http_reader first_reader, second_reader;

    http_reader_init(&first_reader, &first.stream, type);
    http_reader_init(&second_reader, &second.stream, type);
    bool is_whole = read_message(&first_reader, &of_first, NULL);
    require(read_message(&second_reader, &of_second, NULL) == is_whole);
    require(!is_whole || same_bytes(buffer_cursor(&of_first), buffer_cursor(&of_second)));
    require(!is_whole || http_await_message(&second_reader) == 0);
}

/* A request, a NUL, and the reply. */
static bool run_relay(struct cursor input)
{
    static const struct stream_operations operations = {read_upstream, write_upstream, finish_upstream, NULL};
    struct cursor request = input;

    cursor_field(&input, '\0', &request);
    _auto_pieces_ struct pieces client = pieces_cut(request);
    struct upstream upstream = {.stream = {&operations}, .server = pieces_cut(input)};

    serve_one(&client, relay, &upstream);
    if (upstream.was_asked && upstream.status != 101)
        require_passed_on(HTTP_REQUEST, request, buffer_cursor(&upstream.server.written));
    if (upstream.is_relayed && upstream.status != 101 && !upstream.is_head)
        require_passed_on(HTTP_RESPONSE, input, buffer_cursor(&client.written));
    pieces_free(&upstream.server);
    return upstream.is_relayed;
}

static void sow_relay(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(requests); i++) {
        struct buffer seed = {0};

        buffer_add_string(&seed, requests[i]);
        buffer_add_text(&seed, replies[i]);
        sow_buffer(&seed);
    }
}

struct call {
    struct buffer *account;
    bool has_ended;
};

static void read_connect_stream(struct http_exchange *x, void *argument)
{
    _auto_(request_free) struct request request = {.http = x, .deadline_ms = NEVER};
    struct call *call = argument;
    struct error err = {0};
    int r = rpc_stream_begin(&request, &err) ?: 1;

    for (; r > 0; r = rpc_stream_read(&request, &err))
        rpc_stream_add(&request, json_incref(request.body));
    call->has_ended = accepted(r, &err);
    buffer_add_cursor(call->account, buffer_cursor(&request.frames));
}

static bool read_call(struct pieces *input, struct buffer *account, const void *unused)
{
    struct call call = {.account = account};
    struct envelope envelope;

    serve_one(input, read_connect_stream, &call);
    for (struct cursor echoed = buffer_cursor(account); echoed.size > 0;)
        require(envelope_parse(&echoed, MIB, &envelope) == 0 && cursor_accept(&envelope.message, "{"));
    return call.has_ended;
}

/* Connect-Timeout-Ms, a NUL, and the body. */
static bool run_connect(struct cursor input)
{
    _auto_free_ char *timeout = take_text(&input);
    _auto_buffer_ struct buffer request = {0};

    buffer_add_text(&request, "POST / HTTP/1.1\r\nHost: h\r\nContent-Type: " ENVELOPE_CONTENT_TYPE "\r\n");
    http_write_field(&request, "Connect-Timeout-Ms", timeout);
    buffer_printf(&request, "Content-Length: %zu\r\n\r\n", input.size);
    buffer_add_cursor(&request, input);
    return same_however_cut(buffer_cursor(&request), read_call, NULL);
}

static void sow_connect(void)
{
    struct buffer seed = {0};

    buffer_add_string(&seed, "60000");
    for (int i = 0; i < 3; i++) {
        size_t start = envelope_begin(&seed, 0);

        add_json(&seed, i == 0 ? "{'start':{'process':{'pid':7}}}" : i == 1 ? "" : "{'data':['aGk=',1.5]}");
        envelope_end(&seed, start);
    }
    sow_buffer(&seed);
}

FUZZ_TARGET(http, 4000, {'q', run_requests, sow_requests}, {'r', run_replies, sow_replies},
            {'p', run_relay, sow_relay})
FUZZ_TARGET(connect, 3000, {'c', run_connect, sow_connect})
