#include "command.h"

#include "base/base64.h"
#include "base/json.h"
#include "base/text.h"
#include "http/envelope.h"
#include "pace.h"

/* A frame spelled like this is counted by its length. Any other is parsed, which is only slower. */
#define STDOUT_OPENING "{\"event\":{\"data\":{\"stdout\":\""
#define STDOUT_CLOSING "\"}}}"
#define OPENING_SIZE (sizeof STDOUT_OPENING - 1)
#define CLOSING_SIZE (sizeof STDOUT_CLOSING - 1)
#define PADDING_MAX 2

struct events {
    struct http_reader *reader;
    struct cursor piece;
    struct buffer message;
    struct buffer *stdout_text; /* if NULL, stdout is only counted */
    struct buffer stderr_text;
    struct command_result result;
    bool ended;
};

static void events_free(struct events *events)
{
    buffer_free(&events->message);
    buffer_free(&events->stderr_text);
}

int command_start(struct client *client, const struct sandbox *sandbox, const char *const *argv,
                  struct error *err)
{
    _auto_buffer_ struct buffer body = {0};
    json_t *arguments = json_array();

    for (size_t i = 1; argv[i]; i++)
        json_array_append_new(arguments, json_string(argv[i]));
    _auto_json_ json_t *start =
        json_pack("{s{ss so} sb}", "process", "cmd", argv[0], "args", arguments, "stdin", false);

    size_t begun_at = envelope_begin(&body, 0);
    json_write(&body, start);
    envelope_end(&body, begun_at);

    struct request request = {.method = "POST",
                              .target = "/process.Process/Start",
                              .fields = sandbox->fields,
                              .content_type = ENVELOPE_CONTENT_TYPE,
                              .body = buffer_cursor(&body)};
    return client_send(client, &request, err) < 0 ? err->code : client_expect(client, 200, err);
}

/* Moves on by `size` bytes, which are copied only if `to` is given. */
static int take(struct events *events, size_t size, struct buffer *to, struct error *err)
{
    while (size > 0) {
        int r = events->piece.size > 0 ? 1 : http_read_body(events->reader, &events->piece, err);
        if (r <= 0)
            return r < 0 ? r : error_set(err, -EPROTO, "a command's stream stops before its last frame");

        struct cursor part = cursor_take(&events->piece, size);
        if (to)
            buffer_add_cursor(to, part);
        size -= part.size;
    }
    return 0;
}

static int count_stdout(struct events *events, size_t encoded_size, struct error *err)
{
    struct buffer *tail = &events->message;

    buffer_truncate(tail, 0);
    if (take(events, encoded_size - PADDING_MAX, NULL, err) < 0 ||
        take(events, PADDING_MAX + CLOSING_SIZE, tail, err) < 0)
        return err->code;

    const char *text = buffer_text(tail);
    if (encoded_size % 4 != 0 || !text_equal(text + PADDING_MAX, STDOUT_CLOSING))
        return error_set(err, -EPROTO, "a stdout frame does not end as it began");
    events->result.stdout_size += encoded_size / 4 * 3 - (text[0] == '=') - (text[1] == '=');
    return 0;
}

static void decode_output(json_t *data, const char *name, struct buffer *to)
{
    const char *encoded = json_string_value(json_object_get(data, name));

    if (encoded)
        base64_decode(to, cursor_of_string(encoded));
}

static int apply_message(struct events *events, struct error *err)
{
    _auto_json_ json_t *message = NULL;
    _auto_buffer_ struct buffer output = {0}, shown = {0};

    if (json_parse(buffer_cursor(&events->message), &message, err) < 0)
        return err->code;
    if (json_object_get(message, "error"))
        return error_set(err, -EPROTO, "a command failed: %s", buffer_text(&events->message));

    json_t *event = json_object_get(message, "event"), *end = json_object_get(event, "end");
    decode_output(json_object_get(event, "data"), "stderr", &events->stderr_text);
    decode_output(json_object_get(event, "data"), "stdout", &output);
    events->result.stdout_size += output.size;
    if (events->stdout_text)
        buffer_add_cursor(events->stdout_text, buffer_cursor(&output));
    if (!end)
        return 0;

    events->result.ended_at = now_ms();
    events->ended = true;
    if (json_is_true(json_object_get(end, "exited")) &&
        json_integer_value(json_object_get(end, "exitCode")) == 0)
        return 0;
    text_add_printable(&shown, buffer_cursor(&events->stderr_text));
    return error_set(err, -EPROTO, "a command failed: %s %s", buffer_text(&events->message),
                     buffer_text(&shown));
}

static int read_frame(struct events *events, uint8_t *ret_flags, struct error *err)
{
    struct buffer *message = &events->message;
    uint32_t size = 0;

    buffer_truncate(message, 0);
    if (take(events, sizeof *ret_flags + sizeof size, message, err) < 0)
        return err->code;
    struct cursor header = buffer_cursor(message);
    cursor_u8(&header, ret_flags);
    cursor_be32(&header, &size);

    buffer_truncate(message, 0);
    if (take(events, MIN_OF(size, OPENING_SIZE), message, err) < 0)
        return err->code;
    if (!events->stdout_text && size >= OPENING_SIZE + PADDING_MAX + CLOSING_SIZE &&
        text_equal(buffer_text(message), STDOUT_OPENING))
        return count_stdout(events, size - OPENING_SIZE - CLOSING_SIZE, err);
    return take(events, size - message->size, message, err) < 0 ? err->code : apply_message(events, err);
}

static int read_events(struct client *client, struct buffer *stdout_text, struct command_result *ret,
                       struct error *err)
{
    _auto_(events_free) struct events events = {.reader = &client->reader, .stdout_text = stdout_text};

    for (uint8_t flags = 0; !(flags & ENVELOPE_END_OF_STREAM);)
        if (read_frame(&events, &flags, err) < 0)
            return err->code;
    if (client_read_body(client, &events.message, err) < 0)
        return err->code;
    if (!events.ended)
        return error_set(err, -EPROTO, "a command's stream has no end event");
    if (ret)
        *ret = events.result;
    return 0;
}

int command_wait(struct client *client, struct command_result *ret, struct error *err)
{
    return read_events(client, NULL, ret, err);
}

int command_run(const struct sandbox *sandbox, const char *const *argv, struct command_result *ret,
                struct error *err)
{
    int r = command_start(sandbox->client, sandbox, argv, err);

    return r < 0 ? r : command_wait(sandbox->client, ret, err);
}

int command_run_true(const struct sandbox *sandbox, struct command_result *ret, struct error *err)
{
    return command_run(sandbox, (const char *[]){"/bin/true", NULL}, ret, err);
}

int command_output(const struct sandbox *sandbox, const char *const *argv, struct buffer *stdout_text,
                   struct error *err)
{
    int r = command_start(sandbox->client, sandbox, argv, err);

    return r < 0 ? r : read_events(sandbox->client, stdout_text, NULL, err);
}
