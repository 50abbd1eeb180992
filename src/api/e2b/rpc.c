#include "api/e2b/rpc.h"

#include "base/text.h"
#include "http/envelope.h"

#define MESSAGE_SIZE_MAX (16 * MIB)
#define WORTH_WRITING (128 * KIB)
#define KEEPALIVE_DEFAULT_S 90
#define HEADER_NUMBER_MAX 9999999999ULL /* Connect allows ten digits */

static uint64_t header_number(const struct request *request, const char *name)
{
    const char *text = http_header(&request->http->request, name);
    uint64_t value;

    return text && text_to_u64(cursor_of_string(text), &value) ? MIN_OF(value, HEADER_NUMBER_MAX) : 0;
}

static int begin(struct request *request, const char *media_type, struct error *err)
{
    const struct http_head *head = &request->http->request;
    const char *timeout = http_header(head, "Connect-Timeout-Ms"),
               *encoding = http_header(head, "Content-Encoding");
    uint64_t timeout_ms = header_number(request, "Connect-Timeout-Ms"), ignored;

    if (!http_has_media_type(head, media_type))
        return error_set(err, -EMEDIUMTYPE, "Content-Type must be %s here", media_type);
    if (encoding && !text_equal(encoding, "identity"))
        return error_set(err, -ENOSYS, "compressed messages are not supported: leave Content-Encoding out");
    if (timeout && !text_to_u64(cursor_of_string(timeout), &ignored))
        return error_set(err, -EINVAL, "Connect-Timeout-Ms must be a whole number of milliseconds");
    if (timeout_ms > 0)
        request->deadline_ms = clock_monotonic_ms() + (int64_t)timeout_ms;
    fiber_set_deadline(request->deadline_ms);
    return 0;
}

int rpc_begin(struct request *request, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r;

    if ((r = begin(request, "application/json", err)) < 0 ||
        (r = http_request_read_all(request->http, MESSAGE_SIZE_MAX, &text, err)) < 0)
        return r;
    /* The guest may never answer. */
    http_cancel_on_hangup(request->http);
    return request_parse_json(request, buffer_cursor(&text), err);
}

int rpc_stream_read(struct request *request, struct error *err)
{
    for (;;) {
        struct cursor rest = buffer_cursor(&request->unparsed), piece;
        struct envelope envelope;

        cursor_skip(&rest, request->unparsed_used);
        int r = envelope_parse(&rest, MESSAGE_SIZE_MAX, &envelope);
        if (r == -EMSGSIZE)
            return error_set(err, r, "a frame of the request is larger than 16 MiB");
        if (r == 0 && envelope.flags != 0)
            return error_set(err, -EINVAL,
                             "a frame of the request has the flags %u: compression is not supported",
                             envelope.flags);
        if (r == 0) {
            request->unparsed_used = request->unparsed.size - rest.size;
            return (r = request_parse_json(request, envelope.message, err)) < 0 ? r : 1;
        }

        buffer_drop_front(&request->unparsed, request->unparsed_used);
        request->unparsed_used = 0;
        if ((r = http_request_read(request->http, &piece, err)) == 0 && request->unparsed.size > 0)
            return error_set(err, -EINVAL, "the request ends in the middle of a frame");
        if (r <= 0 || (r = http_request_hold(request->http, request->unparsed.size + piece.size, err)) < 0)
            return r;
        buffer_add_cursor(&request->unparsed, piece);
    }
}

int rpc_stream_begin(struct request *request, struct error *err)
{
    int r;

    if ((r = begin(request, ENVELOPE_CONTENT_TYPE, err)) < 0 || (r = rpc_stream_read(request, err)) < 0)
        return r;
    return r > 0 ? 0 : error_set(err, -EINVAL, "the request holds no frame");
}

int rpc_reply(struct request *request, json_t *message)
{
    return replied(http_reply_json(request->http, 200, message));
}

static int write_frames(struct request *request, const char *content_type, bool last, struct error *err)
{
    struct http_exchange *http = request->http;

    if (!http->status)
        http_reply_start(http, 200, content_type, HTTP_LENGTH_UNKNOWN);

    int r = (last ? http_write_last : http_write)(&http->reply, buffer_cursor(&request->frames));
    buffer_truncate(&request->frames, 0);
    /* Part of a frame may be out, so nothing more can be said. */
    return r < 0 ? error_set(err, -ECANCELED, "the client has stopped reading") : 0;
}

int rpc_reply_list(struct request *request, const char *field, struct guest_call *call, enum guest_data kind,
                   json_t *(*describe)(struct cursor message), struct error *err)
{
    struct buffer *out = &request->frames;
    struct guest_message message;
    int r;

    buffer_printf(out, "{\"%s\":[", field);
    for (bool first = true; (r = guest_call_receive(call, &message, err)) > 0; first = false) {
        _auto_json_ json_t *item = message.kind == kind ? describe(message.payload) : NULL;

        if (!item)
            return guest_talks_nonsense(err);
        buffer_add_text(out, first ? "" : ",");
        json_write(out, item);
        if (out->size >= WORTH_WRITING && (r = write_frames(request, "application/json", false, err)) < 0)
            return r;
    }
    if (r < 0)
        return r;
    buffer_add_text(out, "]}");
    if (request->http->status)
        return write_frames(request, NULL, true, err);
    return replied(http_reply(request->http, 200, "application/json", buffer_cursor(out)));
}

static void add_frame(struct request *request, uint8_t flags, json_t *message)
{
    size_t start = envelope_begin(&request->frames, flags);

    json_write(&request->frames, message);
    json_decref(message);
    envelope_end(&request->frames, start);
}

void rpc_stream_add(struct request *request, json_t *message)
{
    add_frame(request, 0, message);
}

int rpc_stream_receive(struct request *request, struct guest_call *call, const char *keepalive,
                       struct guest_message *ret, struct error *err)
{
    for (;;) {
        int r = 0;

        if (request->frames.size >= (guest_call_would_wait(call) ? 1 : WORTH_WRITING) &&
            (r = write_frames(request, ENVELOPE_CONTENT_TYPE, false, err)) < 0)
            return r;
        if (clock_monotonic_ms() >= request->deadline_ms)
            return error_set(err, -ETIMEDOUT, "the stream reached its timeout");
        if (!guest_call_would_wait(call))
            return guest_call_receive(call, ret, err);

        int64_t outer = fiber_limit_time(
            (int64_t)(header_number(request, "Keepalive-Ping-Interval") ?: KEEPALIVE_DEFAULT_S) * 1000);
        r = guest_call_receive(call, ret, err);
        fiber_set_deadline(outer);
        if (r != -ETIMEDOUT)
            return r;

        /* Not before the stream's first message, which the SDKs take for its start. */
        if (request->http->status && clock_monotonic_ms() < request->deadline_ms) {
            size_t start = envelope_begin(&request->frames, 0);

            buffer_add_text(&request->frames, keepalive);
            envelope_end(&request->frames, start);
        }
    }
}

int rpc_stream_end(struct request *request, json_t *failure)
{
    struct error ignored;

    add_frame(request, ENVELOPE_END_OF_STREAM, failure ? json_pack("{so}", "error", failure) : json_object());
    return replied(write_frames(request, ENVELOPE_CONTENT_TYPE, true, &ignored));
}
