/* A process's messages, as the events of a Connect stream. */
#include "api/access.h"
#include "api/e2b/process.h"
#include "api/e2b/rpc.h"
#include "api/recorder.h"
#include "base/base64.h"
#include "base/text.h"
#include "base/units.h"
#include "http/envelope.h"
#include "sandbox/audited.h"
#include "sandbox/decisions.h"
#include "sandbox/journal.h"
#include "sandbox/metrics.h"

#include <ctype.h>
#include <signal.h>

#define KEEPALIVE "{\"event\":{\"keepalive\":{}}}"
/* The agent kills at the deadline; we wait a little longer, so that the answer comes after the deed. */
#define KILL_GRACE_MS 2000
#define SHELL_STATUS_FOR(signal) (128 + (signal))

struct following {
    struct request *request;
    bool is_starter;
    uint32_t pid;
    uint64_t memory_kills_before;
    int64_t since_ms;
    bool has_terminal;
};

/* Written by hand, because a JSON library is twenty times slower than the encoding itself. */
static void add_output(struct request *request, const char *stream_name, struct cursor bytes)
{
    struct buffer *out = &request->frames;
    size_t start = envelope_begin(out, 0);

    buffer_add_text(out, "{\"event\":{\"data\":{\"");
    buffer_add_text(out, stream_name);
    buffer_add_text(out, "\":\"");
    base64_encode(out, bytes);
    buffer_add_text(out, "\"}}}");
    envelope_end(out, start);
}

static uint64_t memory_kills(const struct sandbox *sandbox)
{
    return metrics_latest(sandbox) ? metrics_latest(sandbox)->usage.out_of_memory_kills : 0;
}

static bool ran_out_of_memory(const struct following *following, const struct command_exit *exit)
{
    struct sandbox *sandbox = following->request->sandbox;
    struct error err;

    if (exit->killed_on_request || exit->timed_out ||
        (exit->signal != SIGKILL && exit->code != SHELL_STATUS_FOR(SIGKILL)))
        return false;
    if (exit->out_of_memory)
        return true;
    if (metrics_refresh(sandbox, 0, &err) < 0)
        log_warn("%s", err.message);
    return memory_kills(sandbox) > following->memory_kills_before;
}

/* In Go's words, which E2B's CLI compares. */
static void describe_status(const struct command_exit *exit, struct buffer *out)
{
    const char *name = exit->signal ? sigdescr_np((int)exit->signal) : NULL;

    if (name)
        buffer_printf(out, "signal: %c%s", tolower(name[0]), name + 1);
    else if (exit->signal)
        buffer_printf(out, "signal: signal %u", exit->signal);
    else
        buffer_printf(out, "exit status %u", exit->code);
}

/* Python's exception shows only stderr, and JavaScript's only the error, so the denials go into both. */
static void explain_denials(const struct following *following, struct buffer *reason)
{
    _auto_buffer_ struct buffer lines = {0};

    decisions_explain_since(following->request->sandbox, following->since_ms,
                            following->has_terminal ? "\r\n" : "\n", &lines);
    if (lines.size == 0)
        return;
    add_output(following->request, following->has_terminal ? "pty" : "stderr", buffer_cursor(&lines));
    buffer_add_text(reason, "\n");
    buffer_add_cursor(reason, cursor_trim(buffer_cursor(&lines)));
}

static void audit_exit(const struct following *following, const struct command_exit *exit, bool out_of_memory)
{
    struct request *request = following->request;

    audit_describe_exit(exit, recorder_facts(request));
    recorder_end_run(request, NULL);
    if (!out_of_memory || !following->is_starter)
        return;
    json_object_set_new(recorder_facts(request), "run", json_string(request->run.id));
    recorder_event(request, "limit.memory");
}

static int finish(const struct following *following, const struct command_exit *exit, struct error *err)
{
    struct request *request = following->request;
    _auto_buffer_ struct buffer status = {0}, reason = {0}, denials = {0};
    bool failed = exit->code != 0 || exit->signal != 0, out_of_memory = ran_out_of_memory(following, exit);
    char limit[SIZE_TEXT_SIZE];

    audit_exit(following, exit, out_of_memory);
    describe_status(exit, &status);
    buffer_add_cursor(&reason, buffer_cursor(&status));
    if (out_of_memory)
        buffer_printf(&reason,
                      " (out of memory: the sandbox's limit is %s; raise hutch.memory_mb, unless it was the "
                      "host that ran out)",
                      units_format_size(request->sandbox->options.limits.memory, limit));
    if (exit->timed_out)
        buffer_add_text(&reason, " (at the command's timeout)");
    if (following->is_starter)
        journal_add(request->sandbox, failed ? LOG_LEVEL_WARN : LOG_LEVEL_INFO, "process.exit", "guest",
                    "process.exit pid %u: %s", following->pid, buffer_text(&reason));
    if (failed && (!exit->killed_on_request || exit->timed_out))
        explain_denials(following, &denials);
    if (exit->timed_out && following->is_starter)
        return error_set(err, -ETIMEDOUT, "the command reached its timeout and was killed%s",
                         buffer_text(&denials));
    buffer_add_cursor(&reason, buffer_cursor(&denials));

    json_t *end = json_pack("{si sb ss}", "exitCode", exit->signal ? -1 : (int)exit->code, "exited",
                            !exit->signal, "status", buffer_text(&status));
    if (failed)
        json_object_set_new(end, "error", json_string(buffer_text(&reason)));
    rpc_stream_add(request, json_pack("{s{so}}", "event", "end", end));
    return rpc_stream_end(request, NULL);
}

/* A start that repeats an Idempotency-Key joins the first one's command, which has its own end. */
static void note_repeat(struct request *request, struct cursor announced)
{
    const char *run;

    if (!http_header(&request->http->request, "Idempotency-Key") || !cursor_string(&announced, &run) ||
        strlen(run) != strlen(request->run.id) || text_equal(run, request->run.id))
        return;
    json_object_set_new(recorder_facts(request), "repeat_of", json_text(run));
    request->run.end_type = "process.detach";
}

static int announce_start(struct following *following, struct guest_call *call, struct error *err)
{
    struct request *request = following->request;
    struct cursor payload;
    int r = guest_call_expect(call, DATA_STARTED, &payload, err);

    if (r < 0)
        return r;
    if (!cursor_u32(&payload, &following->pid))
        return guest_talks_nonsense(err);
    rpc_stream_add(request, json_pack("{s{s{sI}}}", "event", "start", "pid", (json_int_t)following->pid));
    json_object_set_new(recorder_facts(request), "pid", json_integer(following->pid));

    if (following->is_starter) {
        _auto_buffer_ struct buffer command = request->subject;

        note_repeat(request, payload);
        request->subject = (struct buffer){0};
        buffer_printf(&request->subject, "pid %u %s", following->pid, buffer_text(&command));
    }
    access_record(request, NULL);
    return 0;
}

int process_follow(struct request *request, struct guest_call *call, bool is_starter, struct error *err)
{
    struct following following = {request,         is_starter, 0, memory_kills(request->sandbox),
                                  clock_unix_ms(), false};
    struct guest_message message;
    struct command_exit exit;

    if (is_starter && request->deadline_ms != NEVER)
        fiber_set_deadline(request->deadline_ms += KILL_GRACE_MS);
    http_cancel_on_hangup(request->http);

    int r = announce_start(&following, call, err);
    while (r >= 0 && (r = rpc_stream_receive(request, call, KEEPALIVE, &message, err)) > 0) {
        following.has_terminal |= message.kind == DATA_TERMINAL;
        if (message.kind == DATA_EXITED && command_exit_decode(message.payload, &exit))
            return finish(&following, &exit, err);
        if (message.kind != DATA_STDOUT && message.kind != DATA_STDERR && message.kind != DATA_TERMINAL)
            break;
        add_output(request,
                   message.kind == DATA_STDOUT   ? "stdout"
                   : message.kind == DATA_STDERR ? "stderr"
                                                 : "pty",
                   message.payload);
        recorder_add_output(request, message.payload);
    }
    /* Unless the agent has refused it, the command runs on. */
    if (is_starter && !json_object_get(request->facts, "repeat_of") &&
        (following.pid || r == -ECANCELED || r == -ETIMEDOUT || r == -ESANDBOXGONE))
        recorder_leave_run(request);
    return r < 0 ? r : guest_talks_nonsense(err);
}
