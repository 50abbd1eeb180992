#include "cli/client/client_stream.h"

#include "base/text.h"
#include "http/envelope.h"

#define MESSAGE_SIZE_MAX (16 * MIB)

int client_stream_open(struct client_stream *stream, const struct remote_sandbox *sandbox,
                       const char *procedure, const char *fields, struct error *err)
{
    _auto_buffer_ struct buffer all = {0};

    remote_sandbox_add_fields(sandbox, &all);
    buffer_add_text(&all, fields);

    struct request request = {&sandbox->server->sandboxes, "POST", procedure, buffer_cursor(&all)};
    return client_begin(&request, ENVELOPE_CONTENT_TYPE, HTTP_LENGTH_UNKNOWN, &stream->call, err);
}

void client_stream_close(struct client_stream *stream)
{
    client_end(&stream->call);
    buffer_free(&stream->received);
    stream->unread = (struct cursor){0};
}

int client_stream_send(struct client_stream *stream, json_t *message, bool last, struct error *err)
{
    _auto_buffer_ struct buffer frame = {0};

    if (message) {
        size_t begun_at = envelope_begin(&frame, 0);

        json_write(&frame, message);
        envelope_end(&frame, begun_at);
        json_decref(message);
    }
    return client_write(stream->call, buffer_cursor(&frame), last, err);
}

static int read_envelope(struct client_stream *stream, struct envelope *ret, struct error *err)
{
    int r;

    while ((r = envelope_parse(&stream->unread, MESSAGE_SIZE_MAX, ret)) == -EAGAIN) {
        struct cursor piece;

        if ((r = http_read_body(&stream->call->reader, &piece, err)) < 0)
            return r;
        if (r == 0)
            return error_set(err, -ECONNRESET, "the server's reply was cut short");
        buffer_drop_front(&stream->received, stream->received.size - stream->unread.size);
        buffer_add_cursor(&stream->received, piece);
        stream->unread = buffer_cursor(&stream->received);
    }
    return r < 0 ? error_set(err, r, "the server sent a message of over %llu MiB", MESSAGE_SIZE_MAX / MIB)
                 : 0;
}

int client_stream_receive(struct client_stream *stream, json_t **ret, struct error *err)
{
    _auto_json_ json_t *message = NULL;
    struct envelope envelope;
    int r;

    if (stream->call->reply.status == 0 && (r = client_read_reply(stream->call, err)) < 0)
        return r;
    if ((r = read_envelope(stream, &envelope, err)) < 0 ||
        (r = json_parse(envelope.message, &message, err)) < 0)
        return r;
    if (!(envelope.flags & ENVELOPE_END_OF_STREAM)) {
        *ret = take_pointer(&message);
        return 1;
    }

    const json_t *failure = json_object_get(message, "error");
    if (!failure)
        return 0;
    return error_set(err, text_equal(reply_text(failure, "code"), "not_found") ? -ENOENT : -EREMOTEIO, "%s",
                     reply_text(failure, "message"));
}
