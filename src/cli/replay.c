#include "cli/replay/replay.h"

#include "base/fiber.h"
#include "base/text.h"
#include "cli/client/signals.h"
#include "cli/replay/order.h"
#include "cli/template/interrupt.h"

#define RENEW_EVERY_MS (REPLAY_LEASE_SECONDS * 1000 / 4)
#define KEPT_SECONDS 600

static const char usage[] =
    "usage: hutch replay [OPTION]... ID\n"
    "Does a sandbox's recorded uploads, file changes, commands and cells again in a fresh one like it, and "
    "shows\n"
    "where the results first differ. The exit status is 0 if none does.\n\n"
    "  -e, --env NAME=VALUE    the value of a variable that it had, since only names are recorded\n"
    "      --secrets           use the secrets that it used\n"
    "      --keep              leave the fresh sandbox for ten minutes, to be looked at\n" COMMON_USAGE;

enum {
    OPTION_SECRETS = OPTION_FIRST_OWN,
    OPTION_KEEP
};

static void replay_free(struct replay *replay)
{
    remote_trail_free(&replay->outputs);
    remote_trail_free(&replay->own_trail);
    json_decref(replay->variables);
    json_decref(replay->events);
    json_decref(replay->ends);
    json_decref(replay->own_events);
    json_decref(replay->written);
    json_decref(replay->omissions);
    json_decref(replay->difference);
}

/* A gap is the team's on one node, and does not say whose events it took. */
static int note_gaps_after(struct replay *replay, const json_t *event, struct error *err)
{
    _auto_(remote_trail_free) struct remote_trail trail = {.server = &replay->command.server};
    _auto_json_ json_t *gaps = json_array();
    json_t *gap;
    size_t i;

    remote_trail_seek(&trail, (uint64_t)json_get_integer(event, "seq"));
    remote_trail_filter(&trail, "node", json_string_value(json_object_get(event, "node")));
    remote_trail_filter(&trail, "type", "audit.gap");
    if (remote_trail_read_all(&trail, gaps, err) < 0)
        return err->code;
    json_array_foreach (gaps, i, gap)
        replay_omit(replay, gap, "the trail lost events of the team, and some may have been this sandbox's");
    return 0;
}

static int note_gaps(struct replay *replay, const json_t *create, struct error *err)
{
    _auto_json_ json_t *firsts = json_object();
    const char *node;
    json_t *event;
    size_t i;

    json_object_set(firsts, json_get_text(create, "node"), (json_t *)create);
    json_array_foreach (replay->events, i, event)
        if (!json_object_get(firsts, json_get_text(event, "node")))
            json_object_set(firsts, json_get_text(event, "node"), event);
    json_object_foreach (firsts, node, event)
        if (note_gaps_after(replay, event, err) < 0)
            return err->code;
    return 0;
}

static int read_record(struct replay *replay, const json_t **ret_create, struct error *err)
{
    _auto_(remote_trail_free) struct remote_trail trail = {.server = &replay->command.server};
    json_t *event;
    size_t i;

    remote_trail_filter(&trail, "sandbox", replay->original);
    remote_trail_filter(&trail, "type", replay_types);
    if (remote_trail_read_all(&trail, replay->events, err) < 0)
        return err->code;
    order_causes_first(replay->events);
    json_array_foreach (replay->events, i, event) {
        const char *type = json_get_text(event, "type");

        if (text_equal(type, "process.end") || text_equal(type, "process.detach") ||
            text_equal(type, "cell.end"))
            json_object_set(replay->ends, json_get_text(data_of(event), "run"), event);
        /* A fork that failed is told of under its source. */
        else if (text_equal(type, "sandbox.create") && !json_object_get(data_of(event), "error"))
            *ret_create = event;
    }
    if (!*ret_create && trail.missing.size > 0)
        return error_set(err, -EHOSTUNREACH, "its create may be on a node that does not answer: %.300s",
                         buffer_text(&trail.missing));
    if (!*ret_create)
        return error_set(err, -ENOENT,
                         "the team's audit trail has no create of it: check the id, or it has expired");
    if (trail.missing.size > 0)
        replay_omit(replay, *ret_create,
                    "if it has moved, steps may be missing from nodes that do not answer: %s",
                    buffer_text(&trail.missing));
    return note_gaps(replay, *ret_create, err);
}

static void renew_lease(void *sandbox)
{
    struct error ignored;

    while (fiber_sleep(RENEW_EVERY_MS) == 0)
        remote_sandbox_set_timeout(sandbox, REPLAY_LEASE_SECONDS, &ignored);
}

static int take_steps(void *argument, struct error *err)
{
    struct replay *replay = argument;
    struct task renewal = {0};

    task_start(&renewal, renew_lease, &replay->sandbox);

    int r = replay_steps(replay, err);
    task_stop(&renewal);
    replay_drop_runs(replay);
    return r;
}

static int perform(struct command *command, struct error *err)
{
    struct replay *replay = container_of(command, struct replay, command);
    const json_t *create = NULL;
    struct error cleanup;
    int r = read_record(replay, &create, err);

    /* From here on a signal must not end us, or the sandbox would be left behind. */
    signals_catch();
    if (r == 0)
        r = replay_create(replay, create, err)
                ?: signals_last_ending() ? 0
                                         : interruptible(take_steps, replay, err);
    if (*replay->sandbox.id &&
        (replay->keeps && r >= 0 ? remote_sandbox_set_timeout(&replay->sandbox, KEPT_SECONDS, &cleanup)
                                 : remote_sandbox_kill(&replay->sandbox, &cleanup)) < 0 &&
        cleanup.code != -ENOENT)
        cli_fail("%s; it will end at its deadline", cleanup.message);
    if (signals_last_ending())
        return EXIT_BY_SIGNAL + signals_last_ending();
    if (r < 0) {
        error_prepend(err, "cannot replay sandbox %.30s", replay->original);
        return r;
    }
    return replay_report(replay, err) ?: replay->difference ? EXIT_FAILURE : EXIT_SUCCESS;
}

int command_replay(int argc, char **argv)
{
    static const struct option options[] = {{"env", required_argument, NULL, 'e'},
                                            {"secrets", no_argument, NULL, OPTION_SECRETS},
                                            {"keep", no_argument, NULL, OPTION_KEEP},
                                            COMMON_OPTIONS};
    _auto_(replay_free) struct replay replay = {.command.usage = usage,
                                                .events = json_array(),
                                                .ends = json_object(),
                                                .own_events = json_array(),
                                                .written = json_object(),
                                                .omissions = json_array()};

    for (int option, status = GO_ON; (option = getopt_long(argc, argv, ":e:h", options, NULL)) != -1;) {
        if (option == OPTION_SECRETS)
            replay.uses_secrets = true;
        else if (option == OPTION_KEEP)
            replay.keeps = true;
        else if (option == 'e')
            status = command_add_pair(&replay.command, "--env", optarg, &replay.variables);
        else
            status = command_common_option(&replay.command, option, argv);
        if (status != GO_ON)
            return status;
    }
    if (argc - optind != 1)
        return cli_wrong_call(usage, "replay needs the id of one sandbox");
    replay.original = argv[optind];
    replay.outputs.server = replay.own_trail.server = &replay.command.server;
    list_init(&replay.runs);
    return command_perform(&replay.command, perform);
}
