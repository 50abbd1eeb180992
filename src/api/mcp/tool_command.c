/* The tools that run a program. */
#include "api/mcp/obstacles.h"
#include "api/mcp/target.h"
#include "api/mcp/tools.h"
#include "api/request.h"
#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/envelope.h"

#define MESSAGE_SIZE_MAX (4 * MIB)
#define GLOB_SIZE_MAX 1024
#define GLOBS_MAX 128
#define KILL_WITHIN_MS 5000
#define KILL_AGAIN_MS 200
/* A job's timeout counts from the start of its command, and the guest's from before any approval. So the
 * guest gets more, and kills only if the server is gone. */
#define GUESTS_GRACE_SECONDS 3600

struct run {
    struct job *job;
    struct inner inner;
    struct buffer received;
    struct cursor unread; /* within received */
    bool has_stdout;
    json_t *end;
};

static void run_free(struct run *run)
{
    inner_close(&run->inner);
    buffer_free(&run->received);
    json_decref(run->end);
}

/* Takes the reference to `arguments`. */
static int start(struct run *run, const char *program, json_t *arguments, struct error *err)
{
    const struct job *job = run->job;
    _auto_buffer_ struct buffer cwd = {0}, frame = {0}, fields = {0};

    target_add_path(job, job_text(job, "cwd"), &cwd);

    _auto_json_ json_t *message =
        json_pack("{s{ss so ss} ss sb}", "process", "cmd", program, "args", arguments, "cwd",
                  buffer_text(&cwd), "tag", job->id, "stdin", false);
    size_t begun_at = envelope_begin(&frame, 0);
    json_write(&frame, message);
    envelope_end(&frame, begun_at);
    buffer_printf(&fields, "Connect-Timeout-Ms: %lld\r\n",
                  (job_number(job, "timeout", TIMEOUT_SECONDS_DEFAULT) + GUESTS_GRACE_SECONDS) * 1000LL);
    return target_ask(job, ENVD_PORT,
                      (struct inner_request){"POST", "/process.Process/Start", buffer_cursor(&fields),
                                             ENVELOPE_CONTENT_TYPE, buffer_cursor(&frame)},
                      &run->inner, err);
}

/* Returns 1 with a message, 0 at the end, or -errno. */
static int receive(struct run *run, json_t **ret, struct error *err)
{
    struct envelope envelope;
    struct cursor piece;
    int r;

    while ((r = envelope_parse(&run->unread, MESSAGE_SIZE_MAX, &envelope)) == -EAGAIN) {
        if ((r = http_read_body(&run->inner.reader, &piece, err)) <= 0)
            return r ?: error_set(err, -ECONNRESET, "the command's output was cut short");
        buffer_drop_front(&run->received, run->received.size - run->unread.size);
        buffer_add_cursor(&run->received, piece);
        run->unread = buffer_cursor(&run->received);
    }
    if (r < 0)
        return error_set(err, r, "the command's output came in too large a piece");
    if (json_parse(envelope.message, ret, err) < 0)
        return err->code;
    if (!(envelope.flags & ENVELOPE_END_OF_STREAM))
        return 1;

    const json_t *failure = json_object_get(*ret, "error");
    return failure ? error_set(err, -EREMOTEIO, "%s", json_get_text(failure, "message")) : 0;
}

static int take_event(struct run *run, json_t *event, struct error *err)
{
    const json_t *data = json_object_get(event, "data");
    _auto_buffer_ struct buffer bytes = {0};

    if (json_object_get(event, "start")) {
        run->job->is_past_gate = true;
        fiber_limit_time(job_number(run->job, "timeout", TIMEOUT_SECONDS_DEFAULT) * 1000);
    }
    if (json_object_get(event, "end") && !run->end)
        run->end = json_incref(json_object_get(event, "end"));
    run->has_stdout |= json_object_get(data, "stdout") != NULL;
    base64_decode(&bytes, cursor_of_string(json_get_text(data, "stdout")));
    base64_decode(&bytes, cursor_of_string(json_get_text(data, "stderr")));
    return job_print(run->job, buffer_cursor(&bytes), err);
}

static int follow(struct run *run, struct error *err)
{
    for (;;) {
        _auto_json_ json_t *message = NULL;
        int r = receive(run, &message, err);

        if (r <= 0 || (r = take_event(run, json_object_get(message, "event"), err)) < 0)
            return r;
    }
}

static int send_kill(const struct job *job, struct error *err)
{
    _auto_inner_ struct inner inner = {0};

    return target_post(job, ENVD_PORT, "/process.Process/SendSignal",
                       json_pack("{s{ss} ss}", "process", "tag", job->id, "signal", "SIGNAL_SIGKILL"), &inner,
                       err);
}

/* A command outlives its stream, so hanging up is not enough. One that has started is heard to its end. */
static void kill_command(struct run *run)
{
    struct error err;
    int r;

    fiber_clear_cancel();
    fiber_set_deadline(clock_monotonic_ms() + KILL_WITHIN_MS);
    if (!run->job->is_past_gate)
        inner_abandon(&run->inner);
    /* The team may be at its rate of requests. */
    while ((r = send_kill(run->job, &err)) == -EAGAIN && fiber_sleep(KILL_AGAIN_MS) == 0)
        ;
    if (r == 0 && run->job->is_past_gate)
        follow(run, &err);
    if (r < 0 && r != -ENOENT)
        remark_add(&run->job->remarks, "its command could not be killed, and may still run: %s", err.message);
}

/* Takes the reference to `arguments`. */
static int run_program(struct run *run, const char *program, json_t *arguments, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_set_deadline(NEVER);
    int r = start(run, program, arguments, err) ?: follow(run, err);

    if (r == -ECANCELED || r == -ETIMEDOUT || r == -EMSGSIZE)
        kill_command(run);
    obstacles_explain_denials(run->job, &run->job->remarks);
    if (r == -ETIMEDOUT)
        return error_set(err, r, "it was killed at its timeout of %lld s",
                         (long long)job_number(run->job, "timeout", TIMEOUT_SECONDS_DEFAULT));
    return r;
}

static int run_command(struct job *job, struct error *err)
{
    _auto_(run_free) struct run run = {.job = job};

    buffer_add_text(&job->subject, job_text(job, "command"));

    int r = run_program(&run, "/bin/bash", json_pack("[sss]", "-l", "-c", job_text(job, "command")), err);
    if (r < 0)
        return r;

    /* Lines after the first repeat what stderr has. */
    const char *failure = json_get_text(run.end, "error");
    job->has_failed = *failure;
    if (*failure)
        remark_add(&job->remarks, "%.*s", (int)strcspn(failure, "\n"), failure);
    else
        remark_add(&job->remarks, "%s", json_get_text(run.end, "status"));
    return 0;
}

const struct tool run_command_tool = {
    .name = "run_command",
    .description = "Runs a Bash command in the sandbox, and gives its stdout and stderr together, with its "
                   "exit status. Each "
                   "call has a fresh shell and no input. A long command goes on as a job: see get_output. To "
                   "leave a server "
                   "running, end the command with & and send its output to a file.",
    .parameters = {{"command", PARAMETER_TEXT, true, "The command line or script", 0, 0},
                   {"cwd", PARAMETER_TEXT, false, "The folder to run it in", 0, 0},
                   TIMEOUT_PARAMETER,
                   WAIT_PARAMETER},
    .needs_sandbox = true,
    .work = run_command,
};

static void add_words(json_t *list, const char *const *words)
{
    for (; *words; words++)
        json_array_append_new(list, json_string(*words));
}

static void add_name_test(json_t *tests, const char *glob)
{
    const char *relative = text_after(glob, "./") ?: glob, *names = text_after(relative, "**/") ?: relative;
    bool is_of_paths = strchr(names, '/');
    _auto_buffer_ struct buffer wanted = {0};

    /* In find's paths a * crosses slashes, and also stands for no folder at all. */
    buffer_add_text(&wanted, is_of_paths && *names != '/' ? "*/" : "");
    for (struct cursor rest = cursor_of_string(*names ? names : "*"); rest.size > 0;)
        buffer_add_cursor(&wanted,
                          cursor_accept(&rest, "**/") ? cursor_of_string("*") : cursor_take(&rest, 1));
    if (json_array_size(tests) > 0)
        add_words(tests, (const char *const[]){"-o", NULL});
    add_words(tests, (const char *const[]){is_of_paths ? "-path" : "-name", buffer_text(&wanted), NULL});
}

/* find knows no {a,b}. Adds a glob for each choice in the first such group, and says whether there was one.
 */
static bool spell_out(const char *glob, json_t *globs)
{
    for (const char *open = strchr(glob, '{'); open; open = strchr(open + 1, '{')) {
        size_t length = strcspn(open + 1, "{}");
        const char *close = open + 1 + length;

        if (*close != '}' || !memchr(open + 1, ',', length))
            continue;
        for (const char *choice = open + 1; choice <= close; choice += length + 1) {
            length = strcspn(choice, ",}");
            json_array_append_new(
                globs, json_sprintf("%.*s%.*s%s", (int)(open - glob), glob, (int)length, choice, close + 1));
        }
        return true;
    }
    return false;
}

static int add_name_tests(json_t *tests, const char *glob, struct error *err)
{
    _auto_json_ json_t *globs = json_pack("[s]", glob);

    if (strlen(glob) > GLOB_SIZE_MAX)
        return error_set(err, -EINVAL, "glob is longer than %d bytes: search in parts", GLOB_SIZE_MAX);
    for (size_t i = 0; i < json_array_size(globs); i++) {
        const char *next = json_string_value(json_array_get(globs, i));

        if (json_array_size(globs) > GLOBS_MAX)
            return error_set(err, -EINVAL, "glob has too many choices in braces, over %d: search in parts",
                             GLOBS_MAX);
        if (!spell_out(next, globs))
            add_name_test(tests, next);
    }
    return 0;
}

/* No shell reads these, so the model's text stays text. They are all options that BusyBox has too. */
static json_t *search_arguments(const struct job *job, json_t *name_tests)
{
    const char *path = job_text(job, "path"), *pattern = job_text(job, "pattern");
    _auto_free_ char *start = *path == '/' ? xstrdup(path) : xasprintf(".%s%s", *path ? "/" : "", path);
    json_t *arguments = json_array();

    add_words(arguments,
              (const char *const[]){"-H", start, "-name", ".git", "-prune", "-o", "-type", "f", "(", NULL});
    json_array_extend(arguments, name_tests);
    if (*pattern)
        add_words(arguments, (const char *const[]){")", "-exec", "grep",
                                                   job_flag(job, "ignore_case", false) ? "-HnIEi" : "-HnIE",
                                                   "-e", pattern, "--", "{}", "+", NULL});
    else
        add_words(arguments, (const char *const[]){")", "-print", NULL});
    return arguments;
}

static int search_files(struct job *job, struct error *err)
{
    _auto_(run_free) struct run run = {.job = job};
    _auto_json_ json_t *name_tests = json_array();

    if (!*job_text(job, "pattern") && !*job_text(job, "glob"))
        return error_set(err, -EINVAL, "there is nothing to search for: give pattern, glob or both");
    if (add_name_tests(name_tests, job_text(job, "glob"), err) < 0)
        return err->code;

    json_t *arguments = search_arguments(job, name_tests);
    buffer_add_text(&job->subject, "find");
    for (size_t i = 0; i < json_array_size(arguments); i++)
        buffer_printf(&job->subject, " %s", json_string_value(json_array_get(arguments, i)));

    int r = run_program(&run, "find", arguments, err);
    /* The status is the same for no match and for a failure. */
    job->has_failed = !run.has_stdout && transcript_size(&job->output) > 0;
    if (r == 0 && transcript_size(&job->output) == 0)
        remark_add(&job->remarks, "nothing was found");
    if (r == 0 && strstr(job_text(job, "pattern"), "\\d"))
        remark_add(&job->remarks, "grep -E does not take \\d for a digit: write [0-9]");
    return r;
}

const struct tool search_files_tool = {
    .name = "search_files",
    .description = "Searches the sandbox's files by content, by name or both. With pattern it gives "
                   "PATH:LINE:TEXT for each match, and otherwise the paths. It skips .git and binary files.",
    .parameters = {{"pattern", PARAMETER_TEXT, false, "An extended regular expression, as for grep -E", 0, 0},
                   {"glob", PARAMETER_TEXT, false, "Which files, such as *.{c,h} or src/**/test_*.py", 0, 0},
                   {"path", PARAMETER_TEXT, false,
                    "The folder or file to search. Default: the working folder", 0, 0},
                   {"ignore_case", PARAMETER_FLAG, false, "Whether pattern ignores case", 0, 0}},
    .needs_sandbox = true,
    .only_reads = true,
    .work = search_files,
};
