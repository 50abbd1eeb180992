#include "cli/template/build.h"

#include "base/fiber.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/console.h"
#include "cli/client/signals.h"
#include "cli/template/interrupt.h"
#include "cli/template/logins.h"
#include "cli/template/progress.h"
#include "http/url.h"

#define POLL_MS 100
#define CANCEL_MS 10000

struct build {
    const struct command *command;
    const char *name;
    const json_t *started; /* the server's first reply */
    json_t *status;        /* its latest */
    struct progress progress;
    bool is_aside; /* standard output is another command's */
};

static bool has_status(const struct build *build, const char *status)
{
    return text_equal(reply_text(build->status, "status"), status);
}

static bool has_ended(const struct build *build)
{
    return has_status(build, "ready") || has_status(build, "error");
}

static int read_status(struct build *build, size_t offset, struct error *err)
{
    _auto_buffer_ struct buffer target = {0};

    buffer_add_text(&target, "/templates/");
    url_encode(&target, reply_text(build->started, "templateID"));
    buffer_add_text(&target, "/builds/");
    url_encode(&target, reply_text(build->started, "buildID"));
    buffer_printf(&target, "/status?logsOffset=%zu", offset);
    json_decref(take_pointer(&build->status));

    int r = endpoint_call(&build->command->server, "GET", buffer_text(&target), NULL, &build->status, err);
    if (r == 0 && !has_ended(build) && !has_status(build, "waiting") && !has_status(build, "building"))
        r = error_set(err, -EPROTO, "the server gave the unknown status \"%s\"",
                      reply_text(build->status, "status"));
    if (r < 0)
        error_prepend(err, "cannot follow the build of %s", build->name);
    return r;
}

static int show_status(struct build *build, const json_t *entries, struct error *err)
{
    _auto_buffer_ struct buffer lines = {0};

    for (size_t i = 0; i < json_array_size(entries); i++) {
        json_t *entry = json_array_get(entries, i);

        if (build->command->json && console_write_json(json_incref(entry), err) < 0)
            return err->code;
        /* The report at the end has the failure. */
        if (!build->command->json && !text_equal(reply_text(entry, "level"), "error"))
            progress_add_lines(&lines, reply_text(entry, "message"));
    }
    return progress_show(&build->progress, buffer_cursor(&lines),
                         has_ended(build) ? NULL : json_object_get(build->status, "progress"), err);
}

static int follow(void *argument, struct error *err)
{
    struct build *build = argument;

    for (size_t offset = 0;;) {
        int r = read_status(build, offset, err);
        const json_t *entries = json_object_get(build->status, "logEntries");

        if (r < 0 || (r = show_status(build, entries, err)) < 0)
            return r;
        offset += json_array_size(entries);
        if (json_array_size(entries) > 0)
            continue;
        if (has_ended(build))
            return 0;
        if ((r = fiber_sleep(POLL_MS)) < 0)
            return error_system(err, r, "wait for the build of %s", build->name);
    }
}

static int cancel(const struct build *build, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(CANCEL_MS);
    _auto_buffer_ struct buffer target = {0};

    buffer_add_text(&target, "/hutch/v1/builds/");
    url_encode(&target, reply_text(build->started, "buildID"));
    if (endpoint_call(&build->command->server, "DELETE", buffer_text(&target), NULL, NULL, err) < 0)
        cli_fail("cannot cancel the build of %s: %s", build->name, err->message);
    else
        cli_fail("the build of %s is cancelled", build->name);
    return EXIT_BY_SIGNAL + signals_last_ending();
}

static int report(const struct build *build, struct error *err)
{
    json_t *reason = json_object_get(build->status, "reason");
    bool is_ready = has_status(build, "ready");
    _auto_buffer_ struct buffer text = {0};
    int r = 0;

    if (build->command->json)
        r = console_write_json(json_pack("{ss ss ss ss sO* sO*}", "id", build->name, "templateID",
                                         reply_text(build->started, "templateID"), "buildID",
                                         reply_text(build->started, "buildID"), "status",
                                         reply_text(build->status, "status"), "digest",
                                         json_object_get(build->status, "digest"), "reason", reason),
                               err);
    if (r < 0 || (is_ready && (build->command->json || build->is_aside)))
        return r;

    buffer_add_text(&text, is_ready ? "" : "hutch: cannot build ");
    text_add_printable(&text, cursor_of_string(build->name));
    buffer_add_text(&text, is_ready ? "\n" : ": ");
    if (is_ready)
        return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
    progress_add_lines(&text, *reply_text(reason, "message") ? reply_text(reason, "message")
                                                             : "the server gave no reason");
    return console_write(STDERR_FILENO, buffer_cursor(&text), err) ?: EXIT_FAILURE;
}

static int start_and_follow(const struct command *command, json_t *request, bool is_aside, struct error *err)
{
    _auto_json_ json_t *started = NULL;
    int r;

    /* A signal must wait for the build's id, without which it could not be cancelled. */
    signals_catch();
    if ((r = endpoint_call(&command->server, "POST", "/hutch/v1/builds", json_incref(request), &started,
                           err)) < 0)
        return r;

    struct build build = {.command = command,
                          .name = reply_text(request, "name"),
                          .started = started,
                          .is_aside = is_aside,
                          .progress = progress_start(command->json)};
    r = interruptible(follow, &build, err);
    progress_clear(&build.progress);
    if (r == 0)
        r = report(&build, err);
    else if (signals_last_ending())
        r = has_ended(&build) ? EXIT_BY_SIGNAL + signals_last_ending() : cancel(&build, err);
    json_decref(build.status);
    return r;
}

int template_build(const struct command *command, json_t *request, const struct source *source,
                   struct error *err)
{
    _auto_json_ json_t *logins = logins_for(source->images);
    char upload_name[UPLOAD_NAME_SIZE];
    int r;

    if (json_object_size(logins) > 0)
        json_object_set(request, "logins", logins);
    if (source->upload.path) {
        if ((r = upload_send(&command->server, &source->upload, command->json, upload_name, err)) < 0)
            return r;
        json_object_set_new(request, source->field, json_string(upload_name));
    }
    return start_and_follow(command, request, false, err);
}

int template_build_aside(const struct endpoint *server, const char *name, struct error *err)
{
    _auto_json_ json_t *request = json_pack("{ss}", "name", name);
    int r = start_and_follow(&(struct command){.server = *server}, request, true, err);

    return r > 0 ? error_set(err, -ECANCELED, "nothing was run, for want of the template %s", name) : r;
}
