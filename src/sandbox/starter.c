#include "sandbox/starter.h"

#include "base/clock.h"
#include "base/log.h"
#include "sandbox/journal.h"
#include "sandbox/lifecycle.h"
#include "sandbox/run.h"
#include "sandbox/travel.h"

#define OUTPUT_KEPT (4 * KIB)
#define FIRST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 1000
/* With no ready command, one that fails at once still fails the start. */
#define SETTLING_MS 500
/* A resume or a rollback is waiting, and the sandbox is of use without it. */
#define AGAIN_WITHIN_MS 30000
#define EXIT_NOT_FOUND 127

bool template_has_start(const struct sandbox_template *from)
{
    return json_object_get(from->details, "start") || json_object_get(from->details, "ready");
}

/* With the template's variables alone, since it may be running before there is a sandbox. */
static int launch(struct run *run, const struct sandbox *sandbox, const char *which, struct error *err)
{
    const struct sandbox_template *from = sandbox->from;
    _auto_buffer_ struct buffer envs = {0};

    buffer_printf_string(&envs, "E2B_SANDBOX=true%cE2B_TEMPLATE_ID=%s", 0, template_text(from, "templateID"));
    add_template_envs(json_object_get(from->details, "env"), &envs);
    run->merges_outputs = true;
    if (run_start(run, sandbox->channel, json_incref(json_object_get(from->details, which)),
                  (struct command){.user = template_user(from),
                                   .cwd = template_text(from, "workdir"),
                                   .tag = which,
                                   .sandbox_envs = buffer_cursor(&envs)},
                  err) == 0)
        return 0;
    error_prepend(err, "cannot run the %s command", which);
    return err->code == -EUNKNOWNUSER ? (err->code = -ENOTRECOVERABLE) : err->code;
}

static int follow(struct run *run, struct buffer *output, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = source_next(&run->output, &piece, err)) > 0)
        keep_tail(output, piece, OUTPUT_KEPT);
    return r;
}

struct follower {
    struct run run;
    struct task task;
    struct buffer *output;
};

static void follow_start(void *argument)
{
    struct follower *follower = argument;
    struct error ignored;

    follow(&follower->run, follower->output, &ignored);
}

static void follower_stop(struct follower *follower)
{
    task_stop(&follower->task);
    run_close(&follower->run);
}

/* Returns 1 if it is ready. */
static int ask_if_ready(const struct sandbox *sandbox, struct buffer *output, struct error *err)
{
    _auto_run_ struct run ready = {0};
    _auto_buffer_ struct buffer printed = {0};

    if (!json_object_get(sandbox->from->details, "ready"))
        return fiber_sleep(SETTLING_MS) < 0 ? error_set(err, -ECANCELED, "the start was cancelled") : 1;

    int r = launch(&ready, sandbox, "ready", err) < 0 ? err->code : follow(&ready, &printed, err);
    /* A try that the timeout cut short says less than the one before it. */
    if (r == 0 || output->size == 0) {
        buffer_truncate(output, 0);
        buffer_add_cursor(output, buffer_cursor(&printed));
    }
    if (r < 0)
        return r;
    if (ready.exit.code == EXIT_NOT_FOUND)
        return error_set(
            err, -ENOTRECOVERABLE,
            "the ready command needs a program that the template lacks: install it, or use another");
    return run_judge_exit(&ready, err) == 0;
}

static int start_within(struct sandbox *sandbox, int64_t duration_ms, struct buffer *output,
                        struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(duration_ms);
    _auto_(follower_stop) struct follower start = {.output = output};
    _auto_buffer_ struct buffer of_ready = {0};
    int r;

    if (json_object_get(sandbox->from->details, "start")) {
        if (launch(&start.run, sandbox, "start", err) < 0)
            return err->code;
        task_start(&start.task, follow_start, &start);
    }
    for (int64_t pause_ms = FIRST_PAUSE_MS;; pause_ms = MIN_OF(pause_ms * 3 / 2, LONGEST_PAUSE_MS)) {
        r = ask_if_ready(sandbox, &of_ready, err);
        if (start.run.has_exited && run_judge_exit(&start.run, err) < 0) {
            const struct error how = *err;

            return error_set(err, -ENOTRECOVERABLE, "the start command %.100s", how.message);
        }
        if (r != 0 || (r = fiber_sleep(pause_ms)) < 0)
            break;
    }
    if (r > 0)
        return 0;
    keep_tail(output, buffer_cursor(&of_ready), OUTPUT_KEPT);
    if (r != -ETIMEDOUT)
        return r == -ECANCELED ? error_set(err, r, "the start was cancelled") : r;
    return error_set(err, -ENOTRECOVERABLE,
                     "the ready command did not succeed within %lld s (template.ready_timeout)",
                     (long long)duration_ms / 1000);
}

int starter_run(struct sandbox *sandbox, struct buffer *ret_output, struct error *err)
{
    return template_has_start(sandbox->from)
               ? start_within(sandbox, (int64_t)this_server->config.builds.ready_timeout_ms, ret_output, err)
               : 0;
}

void starter_run_again(struct sandbox *sandbox)
{
    int64_t within_ms = MIN_OF(AGAIN_WITHIN_MS, (int64_t)this_server->config.builds.ready_timeout_ms);
    _auto_buffer_ struct buffer output = {0};
    struct error err;

    if (template_has_start(sandbox->from) && start_within(sandbox, within_ms, &output, &err) < 0)
        journal_add(sandbox, LOG_LEVEL_WARN, "sandbox.start", "server", "%s: %s", err.message,
                    buffer_text(&output));
}

static int make_image(struct sandbox_template *from, enum isolation isolation, const char *key,
                      struct snapshot **ret, struct buffer *output, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = sandbox_new_hidden(from, isolation, template_limits(from));
    _auto_snapshot_ struct snapshot *image = NULL;
    struct error why;

    sandbox->start_output = output;
    if (sandbox_start(sandbox, NULL, NULL, err) < 0)
        return err->code;
    if (check_memory_can_be_saved(isolation, &why) < 0 ||
        sandbox_snapshot(sandbox, true, true, &image, &why) < 0 ||
        snapshot_keep_hidden(image, key, &why) < 0) {
        log_warn("each %s sandbox of %s runs the start command anew: %s", isolation_name(isolation),
                 template_text(from, "name"), why.message);
        /* Room may be there for the next create. */
        from->cannot_be_saved[isolation] = why.code != -ENOSPC;
    } else {
        *ret = take_pointer(&image);
    }
    sandbox_kill(sandbox, &why);
    return 0;
}

int warm_image_get(struct sandbox_template *from, enum isolation isolation, struct snapshot **ret,
                   struct buffer *ret_output, struct error *err)
{
    const struct limits limits = template_limits(from);
    char key[CACHE_KEY_SIZE];

    cache_key_of(json_pack("[ssIIII]", from->id, isolation_name(isolation), (json_int_t)limits.millicpus,
                           (json_int_t)limits.memory, (json_int_t)limits.disk, (json_int_t)limits.pids),
                 key);
    if ((*ret = snapshot_find(HIDDEN_TEAM, key)))
        return 0;

    _auto_lock_ struct lock *turn = lock_take(&from->warming);
    if ((*ret = snapshot_find(HIDDEN_TEAM, key)) || from->cannot_be_saved[isolation])
        return 0;
    return make_image(from, isolation, key, ret, ret_output, err);
}

struct snapshot *warm_image_for(const struct sandbox *sandbox)
{
    const struct limits own = template_limits(sandbox->from), *asked = &sandbox->options.limits;
    _auto_snapshot_ struct snapshot *image = NULL;
    _auto_buffer_ struct buffer output = {0};
    struct error err;

    if (!template_has_start(sandbox->from) || sandbox->from->offers == 0 ||
        json_array_size(sandbox->options.volumes) > 0 || sandbox->options.shares ||
        asked->memory < own.memory || check_memory_can_be_saved(sandbox->isolation, &err) < 0)
        return NULL;
    if (warm_image_get(sandbox->from, sandbox->isolation, &image, &output, &err) < 0)
        log_warn("cannot make a warm image of %s: %s", template_text(sandbox->from, "name"), err.message);
    if (!image || check_memory_fits(image, &sandbox->options, sandbox->isolation, &err) < 0 ||
        check_files_fit(image, sandbox->isolation, asked->disk, &err) < 0)
        return NULL;
    return take_pointer(&image);
}

static bool is_of_untagged(const struct snapshot *snapshot, void *unused)
{
    return snapshot->has_memory && snapshot->from->offers == 0;
}

void warm_images_sweep(void)
{
    snapshots_forget_hidden(is_of_untagged, NULL);
}
