/*
 * A command starts where its start is in the trail, and is awaited where its end is, so those that overlapped
 * do again. Both results are read from the trail, so they were kept by the same rules.
 */
#include "cli/replay/replay.h"

#include "base/fiber.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/client/remote_process.h"
#include "cli/replay/likeness.h"

#include <inttypes.h>

#define PATIENCE_MS 30000
#define PATIENCE_FACTOR 10
#define STREAM_KEPT (64 * KIB)

struct run {
    struct list link;
    const json_t *start, *end; /* no end: the original is still running */
    struct remote_sandbox sandbox;
    struct remote_process process;
    int64_t since_ms;
    struct task reader;
    struct buffer streams[2];
    struct error failure;
};

static void run_free(struct run **pointer)
{
    struct run *run = take_pointer(pointer);

    if (!run)
        return;
    task_stop(&run->reader);
    list_remove(&run->link);
    remote_process_close(&run->process);
    buffer_free(&run->streams[0]);
    buffer_free(&run->streams[1]);
    free(run);
}

void replay_drop_runs(struct replay *replay)
{
    list_for_each (struct run, run, &replay->runs, link)
        run_free(&(struct run *){run});
}

static void read_to_end(void *argument)
{
    struct run *run = argument;
    struct error err;
    int r;

    while ((r = remote_process_read(&run->process, &err)) > 0)
        if (run->streams[run->process.output_is_stderr].size < STREAM_KEPT)
            buffer_add_cursor(&run->streams[run->process.output_is_stderr],
                              buffer_cursor(&run->process.output));
    if (r < 0)
        run->failure = err;
}

static const json_t *end_of(const struct replay *replay, const json_t *start)
{
    return json_object_get(replay->ends, json_get_text(data_of(start), "run"));
}

int replay_start(struct replay *replay, const json_t *event, struct error *err)
{
    const json_t *data = data_of(event), *end = end_of(replay, event);

    if (json_object_get(data_of(end), "repeat_of"))
        return 0;
    /* Rules and approvals come before the record. So it did start, and later steps may need it. */
    if (!end)
        replay_omit(replay, event, "it has no result to compare: it is still running");
    else if (!json_object_get(data_of(end), "pid"))
        return replay_omit(replay, event, "it is left out, since it did not start: %s",
                           json_get_text(data_of(end), "error"));
    if (json_is_true(json_object_get(data, "stdin")))
        replay_omit(replay, event, "its standard input was open, and input is not recorded");

    json_t *arguments = json_copy(json_object_get(data, "command"));
    json_t *program = json_incref(json_array_get(arguments, 0));
    json_array_remove(arguments, 0);

    _auto_(run_free) struct run *run = xmalloc(sizeof *run);
    *run = (struct run){
        .start = event, .end = end, .sandbox = replay->sandbox, .since_ms = clock_monotonic_ms()};
    run->sandbox.user = json_get_text(data, "user");
    list_append(&replay->runs, &run->link);
    replay->step_count++;

    int r = remote_process_start(&run->process, &run->sandbox,
                                 json_pack("{s{so? so? sO? so} sb}", "process", "cmd", program, "args",
                                           arguments, "cwd", json_object_get(data, "cwd"), "envs",
                                           replay_variables(replay, event), "stdin", false),
                                 err);
    if (r == -EREMOTEIO)
        return replay_differ(replay, event, "outcome", json_object(),
                             json_pack("{so}", "error", json_text(err->message)));
    if (r < 0)
        return r;
    task_start(&run->reader, read_to_end, run);
    run = NULL;
    return 0;
}

/* One that has ended already is no failure: its result will tell. */
static int send_signal(const struct run *run, const char *name, struct error *err)
{
    json_t *message = json_pack("{so so}", "process", remote_process_selector(run->process.pid), "signal",
                                json_sprintf("SIGNAL_SIG%s", name));
    int r = remote_sandbox_call(&run->sandbox, "/process.Process/SendSignal", message, NULL, err);

    return r == -ENOENT ? 0 : r;
}

int replay_signal(struct replay *replay, const json_t *event, struct error *err)
{
    list_for_each (struct run, run, &replay->runs, link)
        if (run->end && json_get_integer(data_of(run->end), "pid") == json_get_integer(data_of(event), "pid"))
            return send_signal(run, json_get_text(data_of(event), "signal"), err);
    return replay_omit(replay, event,
                       "the signal is left out: it names a tag, or no replayed command that has ended");
}

static int64_t patience_for(const json_t *end)
{
    return PATIENCE_MS +
           PATIENCE_FACTOR * MIN_OF(json_get_integer(data_of(end), "duration_ms"), (int64_t)INT32_MAX);
}

/* The last of that type, with that pid if it is not 0. The server stores it before it tells us. */
static int find_own_end(struct replay *replay, const char *type, uint32_t pid, const json_t **ret,
                        struct error *err)
{
    if (remote_trail_read_all(&replay->own_trail, replay->own_events, err) < 0)
        return err->code;
    for (size_t i = json_array_size(replay->own_events); i-- > 0;) {
        *ret = json_array_get(replay->own_events, i);
        if (text_equal(json_get_text(*ret, "type"), type) && json_get_integer(data_of(*ret), "pid") == pid)
            return 0;
    }
    return error_set(err, -EIO,
                     "the audit trail lacks the result of the replayed step: see the server's log");
}

struct result {
    const json_t *data, *output;
    int64_t size, kept;
    struct buffer bytes;
};

static void result_free(struct result *result)
{
    buffer_free(&result->bytes);
}

static int result_read(const struct replay *replay, const json_t *end, struct result *ret, struct error *err)
{
    _auto_buffer_ struct buffer bytes = {0};

    ret->data = data_of(end);
    ret->output = json_object_get(ret->data, "output");
    ret->size = json_get_integer(ret->output, "size");
    ret->kept = json_get_integer(ret->output, "kept");
    if (ret->kept > 0 && remote_trail_read_output(&replay->outputs, end, &bytes, err) < 0)
        return err->code;
    if (text_equal(json_get_text(end, "type"), "cell.end"))
        cell_reply_as_text(buffer_cursor(&bytes), &ret->bytes);
    else
        buffer_add_cursor(&ret->bytes, buffer_cursor(&bytes));
    return 0;
}

static json_t *result_describe(const struct result *result)
{
    json_t *output = json_copy((json_t *)result->output) ?: json_object();

    json_object_set_new(output, "text", json_bytes(buffer_cursor(&result->bytes)));
    return json_pack("{sO* sO* sO* sO* so}", "exit_code", json_object_get(result->data, "exit_code"),
                     "signal", json_object_get(result->data, "signal"), "status",
                     json_object_get(result->data, "status"), "error", json_object_get(result->data, "error"),
                     "output", output);
}

static bool end_alike(const struct result *a, const struct result *b)
{
    static const char *const fields[] = {"exit_code", "signal", "status"};

    for (size_t i = 0; i < ARRAY_SIZE(fields); i++)
        if (json_get_integer(a->data, fields[i]) != json_get_integer(b->data, fields[i]))
            return false;
    return !json_object_get(b->data, "error");
}

/* `run` is NULL for a cell. */
static bool print_alike(struct replay *replay, const json_t *start, const struct run *run,
                        const struct result *a, const struct result *b)
{
    struct cursor of_a = buffer_cursor(&a->bytes), of_b = buffer_cursor(&b->bytes);
    bool are_whole = a->kept == a->size && b->kept == b->size;

    if (!run && are_whole)
        return of_a.size == of_b.size && is_start_and_end(of_a, of_b);
    if (!run && a->kept < a->size)
        return replay_omit(
                   replay, start,
                   "its output is not compared, since not all of it was kept: raise audit.cell_output") == 0;
    if (!run || a->size != b->size)
        return false;
    if (a->kept < a->size || b->kept < b->size)
        replay_omit(replay, start,
                    "only %" PRId64 " of the %" PRId64
                    " bytes of its output are compared: raise audit.output",
                    MIN_OF(a->kept, b->kept), a->size);
    return is_start_and_end(of_a, of_b) || is_start_and_end(of_b, of_a) ||
           (are_whole && a->size <= (int64_t)STREAM_KEPT &&
            is_mixture(of_a, buffer_cursor(&run->streams[0]), buffer_cursor(&run->streams[1])));
}

static int compare(struct replay *replay, const json_t *start, const struct run *run, struct error *err)
{
    _auto_(result_free) struct result recorded = {0}, replayed = {0};
    const json_t *own = NULL;

    if (find_own_end(replay, run ? "process.end" : "cell.end", run ? run->process.pid : 0, &own, err) < 0 ||
        result_read(replay, end_of(replay, start), &recorded, err) < 0 ||
        result_read(replay, own, &replayed, err) < 0)
        return err->code;

    const char *what = !end_alike(&recorded, &replayed)                         ? "exit"
                       : !print_alike(replay, start, run, &recorded, &replayed) ? "output"
                                                                                : NULL;
    return what ? replay_differ(replay, start, what, result_describe(&recorded), result_describe(&replayed))
                : 0;
}

/* One that overstays is killed, which is what its timeout did, or else shows in its result. */
static int await_run(struct run *run, struct error *err)
{
    bool timed_out = json_is_true(json_object_get(data_of(run->end), "timed_out"));
    int64_t outer =
        fiber_set_deadline(timed_out ? run->since_ms + json_get_integer(data_of(run->start), "timeout_ms")
                                     : clock_monotonic_ms() + patience_for(run->end));
    int r = task_join(&run->reader);

    fiber_set_deadline(outer);
    if (r == -ETIMEDOUT && send_signal(run, "KILL", err) < 0)
        return err->code;
    if (task_join(&run->reader) < 0)
        return error_set(err, -ECANCELED, "it was interrupted");
    *err = run->failure;
    return err->code;
}

static struct run *find_run(struct replay *replay, const json_t *end)
{
    list_for_each (struct run, run, &replay->runs, link)
        if (run->end == end)
            return run;
    return NULL;
}

int replay_end(struct replay *replay, const json_t *event, struct error *err)
{
    _auto_(run_free) struct run *run = find_run(replay, event);
    const char *failure = json_string_value(json_object_get(data_of(event), "error"));

    if (!run)
        return 0;
    if (!failure)
        return await_run(run, err) ?: compare(replay, run->start, run, err);
    replay_omit(replay, run->start, "it has no result to compare: %s", failure);
    return send_signal(run, "KILL", err);
}

static int execute(const struct replay *replay, json_t *body, int64_t patience_ms, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(patience_ms);
    _auto_buffer_ struct buffer fields = {0};
    _auto_call_ struct http_client *call = NULL;
    struct cursor piece;

    http_write_field(&fields, "E2b-Sandbox-Id", replay->sandbox.id);
    http_write_field(&fields, "E2b-Sandbox-Port", "49999");
    http_write_field(&fields, "X-Access-Token", replay->sandbox.token);

    int r = client_ask(
        &(struct request){&replay->command.server.sandboxes, "POST", "/execute", buffer_cursor(&fields)},
        body, &call, err);
    while (r >= 0 && (r = http_read_body(&call->reader, &piece, err)) > 0)
        ;
    return r;
}

int replay_cell(struct replay *replay, const json_t *event, struct error *err)
{
    const json_t *data = data_of(event), *end = end_of(replay, event);
    const char *context = json_string_value(json_object_get(data, "context"));

    if (json_get_integer(data_of(end), "status") != 200)
        return replay_omit(replay, event, "it is left out, since it did not run to its end: %s",
                           json_string_value(json_object_get(data_of(end), "error"))
                               ?: end ? "it was refused"
                                      : "it is still running");
    if (json_object_get(data, "code_size"))
        return replay_omit(replay, event, "it is left out, since only the start of its code is recorded");
    if (context && !text_equal(context, "default"))
        return replay_omit(replay, event, "it is left out, since its context %s is not replayed", context);
    replay->step_count++;

    int r = execute(replay,
                    json_pack("{sO? sO* ss* so}", "code", json_object_get(data, "code"), "language",
                              json_object_get(data, "language"), "context_id", context, "env_vars",
                              replay_variables(replay, event)),
                    patience_for(end), err);
    if (r == -ETIMEDOUT || r == -EREMOTEIO || r == -EEXIST)
        return replay_differ(replay, event, "outcome", json_object(),
                             json_pack("{so}", "error", json_text(err->message)));
    return r < 0 ? r : compare(replay, event, NULL, err);
}
