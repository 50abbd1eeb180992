#include "base/fiber.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/client/console.h"
#include "cli/client/signals.h"
#include "cli/run_options.h"
#include "cli/run_profile.h"
#include "cli/workspace/census.h"
#include "cli/workspace/farewell.h"

/* Without --timeout the deadline is short and renewed, so that a sandbox does not outlive a killed CLI. */
#define LEASE_SECONDS 30
#define KEPT_LEASE_SECONDS 300
#define RENEW_EVERY_MS 5000
#define GRACE_MS 2000

struct run {
    struct run_options options;
    struct remote_sandbox sandbox;
};

static uint64_t lifetime_seconds(const struct run_options *options)
{
    return options->timeout_seconds ?: options->keep ? KEPT_LEASE_SECONDS : LEASE_SECONDS;
}

/* A failure is left to the next round. If it lasts, the command's stream tells the user. */
static void renew_lease(void *argument)
{
    const struct run *run = argument;
    struct error ignored;

    while (fiber_sleep(RENEW_EVERY_MS) == 0) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(RENEW_EVERY_MS);

        remote_sandbox_set_timeout(&run->sandbox, lifetime_seconds(&run->options), &ignored);
    }
}

static void add_to_list(json_t *metadata, const char *key, const json_t *words)
{
    for (size_t i = 0; i < json_array_size(words); i++) {
        const char *list = reply_text(metadata, key);

        json_object_set_new(
            metadata, key,
            json_sprintf("%s%s%s", list, *list ? "," : "", json_string_value(json_array_get(words, i))));
    }
}

static json_t *describe_sandbox(const struct run_options *options)
{
    const struct run_plan *plan = &options->plan;
    json_t *settings =
        json_pack("{so sI sO sO* sO*}", "templateID", json_text(plan->template ?: "base"), "timeout",
                  (json_int_t)lifetime_seconds(options), "metadata", plan->metadata, "envVars",
                  json_object_size(plan->environment) > 0 ? plan->environment : NULL, "volumeMounts",
                  json_array_size(options->volumes) > 0 ? options->volumes : NULL);

    /* Whatever becomes of the CLI, the work must outlast the deadline. */
    if (folders_have_workspace(&options->folders))
        json_object_set_new(settings, "autoPause", json_true());
    /* What is published on the loopback is not meant for all who can reach the server. */
    if (options->port_count > 0)
        json_object_set_new(settings, "network", json_pack("{sb}", "allowPublicTraffic", false));
    return settings;
}

static int create_sandbox(struct run *run, struct error *err)
{
    struct run_options *options = &run->options;
    struct run_plan *plan = &options->plan;
    const struct command *command = &options->foreground.command;

    for (size_t i = 0; i < options->port_count; i++)
        if (publish_listen(&options->ports[i], err) < 0)
            return err->code;
    if (options->profile && run_profile_fill_plan(options->profile, command, plan, err) < 0)
        return err->code;
    add_to_list(plan->metadata, "hutch.egress", plan->allowed);
    add_to_list(plan->metadata, "hutch.secrets", plan->secrets);
    if (folders_share(&options->folders, &command->server, plan->metadata, err) < 0)
        return err->code;

    /* From here on a signal must not end us, or the sandbox would be left behind. */
    signals_catch();
    return remote_sandbox_create(&command->server, describe_sandbox(options), &run->sandbox, err);
}

static int run_command(struct run *run, struct error *err)
{
    struct run_options *options = &run->options;
    size_t count = json_array_size(options->plan.words);
    _auto_free_ char **words = xcalloc(count + 1, sizeof *words);
    _auto_buffer_ struct buffer bytes = {0};

    for (size_t i = 0; i < count; i++) {
        text_add_unicode_as_bytes(
            &bytes, cursor_of_string(json_string_value(json_array_get(options->plan.words, i))));
        buffer_add_u8(&bytes, 0);
    }
    for (size_t i = 0, at = 0; i < count; at += strlen(words[i++]) + 1)
        words[i] = (char *)bytes.data + at;
    options->foreground.words = words;
    options->foreground.grace_ms = options->keep ? 0 : GRACE_MS;

    for (size_t i = 0; i < options->port_count; i++)
        publish_start(&options->ports[i], &run->sandbox);
    if (folders_have_workspace(&options->folders) && !options->folders.record.baseline)
        census_start(&run->sandbox, &options->folders.record);

    int r = foreground_run(&options->foreground, &run->sandbox, err);
    for (size_t i = 0; i < options->port_count; i++)
        publish_stop(&options->ports[i]);
    return r;
}

static void discard_sandbox(const struct run *run)
{
    struct error err;

    if (workspace_kill(&run->sandbox, &err) < 0 && err.code != -ENOENT)
        cli_fail("%s%s", err.message,
                 remote_sandbox_is_paused(&run->sandbox) ? "" : "; it will stop at its deadline");
}

/* A copy is placed by a command, which a rule may hold like any other. */
static int settle_folders(struct run *run, struct error *err)
{
    struct task watch = {0};

    task_start(&watch, signals_abandon_start, fiber_current());

    int r = folders_settle(&run->options.folders, &run->sandbox, err);
    task_stop(&watch);
    fiber_clear_cancel();
    return r;
}

static int run_in_new_sandbox(struct command *command, struct error *err)
{
    struct run *run = container_of(command, struct run, options.foreground.command);
    struct run_options *options = &run->options;
    struct task renewal = {0};

    if (create_sandbox(run, err) < 0)
        return err->code;
    if (options->timeout_seconds == 0)
        task_start(&renewal, renew_lease, run);
    run->sandbox.user = options->foreground.user;

    int r = settle_folders(run, err);
    bool is_kept = options->keep && r == 0;
    if (is_kept)
        fprintf(stderr, "%s\n", run->sandbox.id);
    if (r == 0)
        r = run_command(run, err);
    else if (signals_last_ending())
        r = EXIT_BY_SIGNAL + signals_last_ending();
    task_stop(&renewal);
    if (r < 0 && !console_reader_left()) /* Now, so that what to do next is said last. */
        r = cli_fail("%s", err->message);

    if (folders_have_workspace(&options->folders) && options->foreground.may_have_run)
        workspace_farewell(&run->sandbox, &options->folders.record, is_kept, command->json);
    else if (!is_kept)
        discard_sandbox(run);
    return r;
}

int command_run(int argc, char **argv)
{
    struct run run = {0};
    struct error err;
    int status = run_options_parse(&run.options, argc, argv);

    if (status == GO_ON)
        status = folders_open(&run.options.folders, &err) < 0
                     ? cli_fail("%s", err.message)
                     : command_perform(&run.options.foreground.command, run_in_new_sandbox);
    run_options_free(&run.options);
    return status;
}
