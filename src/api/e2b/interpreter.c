/* The code interpreter's port. Each request ends here, and is written anew for the server in the sandbox. */
#include "api/access.h"
#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "api/gate.h"
#include "api/recorder.h"
#include "audit/record.h"
#include "base/clock.h"
#include "base/text.h"
#include "sandbox/decisions.h"
#include "sandbox/travel.h"

#define BODY_SIZE_MAX (16 * MIB)

struct upstream {
    struct stream *stream;
    struct http_writer writer;
    struct http_reader reader;
    struct http_head reply;
};

static void upstream_free(struct upstream *upstream)
{
    http_head_free(&upstream->reply);
    http_reader_free(&upstream->reader);
    http_writer_free(&upstream->writer);
    stream_free(&upstream->stream);
}

static int read_body(struct request *request, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    return http_request_read_all(request->http, BODY_SIZE_MAX, &text, err)
               ?: request_parse_json(request, buffer_cursor(&text), err);
}

/* That server may have started before the sandbox did, so it is told the variables each time. */
static void write_body(const struct request *request, struct buffer *out)
{
    _auto_buffer_ struct buffer envs = {0};

    sandbox_add_envs(request->sandbox, &envs);
    json_object_set_new(request->body, "sandbox_env_vars", envd_describe_envs(buffer_cursor(&envs)));
    json_write(out, request->body);
}

static int ask(const struct request *request, struct upstream *upstream, struct error *err)
{
    struct http_exchange *http = request->http;
    _auto_buffer_ struct buffer body = {0};
    int r = channel_dial(sandbox_channel(request->sandbox), INTERPRETER_PORT, &upstream->stream, err);

    if (r == -ECONNREFUSED) {
        /* The JavaScript SDK shows the status line alone. */
        http->reason = "No Interpreter (use the template code-interpreter-v1)";
        return error_set(err, -ESTALE,
                         "no code interpreter is running in this sandbox: create one from the template "
                         "code-interpreter-v1, or from one built on it");
    }
    if (r < 0)
        return r;
    if (request->body)
        write_body(request, &body);
    upstream->writer.stream = upstream->stream;
    buffer_printf(
        &upstream->writer.head,
        "%s %.*s HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Type: application/json\r\n",
        text_equal(http->request.method, "HEAD") ? "GET" : http->request.method, (int)http->path.size,
        http->path.data);
    http_writer_end_head(&upstream->writer, (int64_t)body.size, false);
    http_reader_init(&upstream->reader, upstream->stream, HTTP_RESPONSE);
    if ((r = http_write_last(&upstream->writer, buffer_cursor(&body))) < 0)
        return error_system(err, r, "write to the interpreter");
    return http_read_head(&upstream->reader, &upstream->reply, err);
}

/* pip hides why it was refused, and `!pip` is no error of its cell. So every cell is told of its denials. */
static void explain_denials(struct sandbox *sandbox, int64_t since_ms, struct buffer *out)
{
    _auto_buffer_ struct buffer lines = {0};

    decisions_explain_since(sandbox, since_ms, "\n", &lines);
    if (lines.size == 0)
        return;

    _auto_json_ json_t *event =
        json_pack("{ss so so}", "type", "stderr", "text", json_text(buffer_text(&lines)), "timestamp",
                  json_time(clock_unix_ms()));
    json_write(out, event);
    buffer_add_text(out, "\n");
}

/* Nothing of the guest's head is passed on but its status. */
static int pass_reply_on(struct request *request, struct upstream *upstream, int64_t cell_start_ms,
                         struct error *err)
{
    struct http_exchange *http = request->http;
    _auto_buffer_ struct buffer last = {0};
    const char *type = http_has_media_type(&upstream->reply, "application/json")
                           ? "application/json"
                           : "text/plain; charset=utf-8";
    int status = upstream->reply.status, r;
    struct cursor piece;

    if (status != 200 && (status < 400 || status > 599))
        return guest_talks_nonsense(err);
    http_reply_add_header(http, "Content-Security-Policy", "sandbox");
    http_reply_add_header(http, "X-Content-Type-Options", "nosniff");
    http_reply_start(http, status, type, HTTP_LENGTH_UNKNOWN);
    /* The SDKs' short timeout is for the head alone. */
    for (piece = (struct cursor){0}, r = 1; r > 0; r = http_read_body(&upstream->reader, &piece, err)) {
        recorder_add_output(request, piece);
        if (http_write(&http->reply, piece) < 0)
            return error_set(err, -ECANCELED, "the client has stopped reading");
    }
    if (r < 0)
        return r;
    json_object_set_new(recorder_facts(request), "status", json_integer(status));
    recorder_end_run(request, NULL);
    if (status == 200 && cell_start_ms != NEVER)
        explain_denials(request->sandbox, cell_start_ms, &last);
    return replied(http_write_last(&http->reply, buffer_cursor(&last)));
}

/* When the client leaves, the connection closes, on which the interpreter interrupts the cell. */
static int relay(struct request *request, int64_t cell_start_ms, struct error *err)
{
    _auto_(upstream_free) struct upstream upstream = {0};

    http_cancel_on_hangup(request->http);

    int r = ask(request, &upstream, err) ?: pass_reply_on(request, &upstream, cell_start_ms, err);
    if (r == 0 || r == -ESTALE || r == -ECANCELED || r == -EMFILE)
        return r;
    if (r == -ESANDBOXGONE || !sandbox_channel(request->sandbox))
        return error_set(err, -ESANDBOXGONE, "The sandbox was not found");
    error_prepend(err, "the sandbox's interpreter gave no usable answer");
    return err->code = -EIO;
}

int handle_execute(struct request *request, struct error *err)
{
    const char *code = NULL, *language = NULL, *context = NULL;

    if (read_body(request, err) < 0 || json_field_string(request->body, "code", &code, err) < 0 ||
        json_field_string(request->body, "language", &language, err) < 0 ||
        json_field_string(request->body, "context_id", &context, err) < 0)
        return err->code;
    if (!code)
        return error_set(err, -EINVAL, "code is missing: send the cell's text");
    buffer_printf(&request->subject, "in %.100s: %.*s", context ?: language ?: "python", (int)KIB, code);
    audit_set_text(recorder_facts(request), "code", cursor_of_string(code));
    audit_set_text(request->facts, context ? "context" : "language", cursor_of_string(context ?: language ?: "python"));
    if (gate_cell(request, code, err) < 0)
        return err->code;
    json_object_set_new(request->facts, "variables",
                        audit_names_of(json_object_get(request->body, "env_vars")));
    recorder_begin_run(request, "cell.execute", "cell.end");
    if (sandbox_checkpoint(request->sandbox, err) < 0)
        return err->code;
    access_record(request, NULL);
    return relay(request, clock_unix_ms(), err);
}

int handle_interpreter(struct request *request, struct error *err)
{
    buffer_printf(&request->subject, "%.100s", buffer_text(&request->path_name));
    return (text_equal(request->http->request.method, "POST") ? read_body(request, err) : 0)
               ?: relay(request, NEVER, err);
}
