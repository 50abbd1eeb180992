#include "cli/client/input.h"

#include "base/base64.h"
#include "base/fiber.h"
#include "cli/client/console.h"

/* The server gives up on a request that stays silent. */
#define KEEPALIVE_MS 15000
#define END_OF_FILE_KEY "\x04"

struct feed {
    const struct remote_process *process;
    struct input_source *source;
    bool to_pty;
    struct client_stream stream; /* opened for the first bytes, since most commands get none */
    bool inside_line;
};

static int open_stream(struct feed *feed, struct error *err)
{
    int r =
        client_stream_open(&feed->stream, feed->process->sandbox, "/process.Process/StreamInput", "", err);
    if (r < 0)
        return r;

    json_t *start = json_pack("{s{so}}", "start", "process", remote_process_selector(feed->process->pid));
    return client_stream_send(&feed->stream, start, false, err);
}

static int send_bytes(struct feed *feed, struct cursor bytes, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r = feed->stream.call ? 0 : open_stream(feed, err);

    if (r < 0)
        return r;
    base64_encode(&text, bytes);
    feed->inside_line = bytes.data[bytes.size - 1] != '\n';

    json_t *data = json_pack("{s{s{so}}}", "data", "input", feed->to_pty ? "pty" : "stdin",
                             json_stringn_nocheck(buffer_text(&text), text.size));
    return client_stream_send(&feed->stream, data, false, err);
}

static int read_in_time(struct input_source *source, struct cursor *ret, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(KEEPALIVE_MS);

    return source->next(source, ret, err);
}

static int send_all(struct feed *feed, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = read_in_time(feed->source, &piece, err)) != 0) {
        if (r > 0)
            r = send_bytes(feed, piece, err);
        else if (r == -ETIMEDOUT)
            r = feed->stream.call
                    ? client_stream_send(&feed->stream, json_pack("{s{}}", "keepalive"), false, err)
                    : 0;
        if (r < 0)
            return r;
    }

    /* A terminal has no end, only a key for it. Inside a line, the first press just hands that line over. */
    const char *keys = feed->inside_line ? END_OF_FILE_KEY END_OF_FILE_KEY : END_OF_FILE_KEY;
    if (feed->to_pty && (r = send_bytes(feed, cursor_of_string(keys), err)) < 0)
        return r;
    return feed->stream.call ? client_stream_send(&feed->stream, NULL, true, err) : 0;
}

static int read_verdict(struct client_stream *stream, struct error *err)
{
    for (;;) {
        _auto_json_ json_t *message = NULL;
        int r = client_stream_receive(stream, &message, err);

        if (r <= 0)
            return r;
    }
}

/* The protocol has no code of its own for a closed stdin. Any other refusal would lose input unnoticed. */
static bool has_stopped_reading(const struct error *err)
{
    return err->code == -ENOENT || (err->code == -EREMOTEIO && strstr(err->message, " is closed"));
}

static int forward(const struct remote_process *process, struct input_source *source, bool to_pty,
                   struct error *err)
{
    struct feed feed = {.process = process, .source = source, .to_pty = to_pty};

    int r = send_all(&feed, err);
    /* When the server has answered early, the write that failed is only the symptom. */
    if (feed.stream.call && (r == 0 || feed.stream.call->reply.status == 200))
        r = read_verdict(&feed.stream, err);
    client_stream_close(&feed.stream);
    if (r == 0 && !to_pty)
        r = remote_process_close_stdin(process, err);
    return r < 0 && !has_stopped_reading(err) ? r : 0;
}

static int next_typed(struct input_source *source, struct cursor *ret, struct error *err)
{
    return console_read(ret, err);
}

int input_forward(const struct remote_process *process, bool to_pty, struct error *err)
{
    return forward(process, &(struct input_source){next_typed}, to_pty, err);
}

int input_feed(const struct remote_process *process, struct input_source *source, struct error *err)
{
    return forward(process, source, false, err);
}
