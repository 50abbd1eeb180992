#include "base/fiber.h"
#include "base/memory.h"
#include "base/units.h"
#include "cli/client/foreground.h"
#include "cli/client/signals.h"

#include <inttypes.h>

/* Without --timeout the deadline is short and renewed, so that a sandbox does not outlive a killed CLI. */
#define LEASE_SECONDS 30
#define KEPT_LEASE_SECONDS 300
#define RENEW_EVERY_MS 5000
#define GRACE_MS 2000

static const char usage[] =
    "usage: hutch run [OPTION]... [--] [COMMAND [ARGUMENT]...]\n"
    "Runs a command, or a login shell, in a fresh sandbox, and kills the sandbox afterwards.\n\n"
    "      --template NAME     start from this template or snapshot (default: base)\n"
    "      --metadata KEY=VALUE\n"
    "                          label the sandbox, or set a hutch.* option\n"
    "      --allow HOST        let it reach a name, an address or a @preset; or \"public\"\n"
    "      --secret NAME       give it a placeholder for that secret, in the variable NAME\n"
    "      --volume NAME:PATH  mount a volume\n"
    "      --cpus N            such as 2 or 0.5\n"
    "      --memory SIZE       such as 512M or 2G\n"
    "      --disk SIZE\n"
    "      --timeout DURATION  kill the sandbox after this long, such as 90s or 2h\n"
    "      --keep              print its id on stderr and leave it running until --timeout,\n"
    "                          or for five minutes after the command\n" FOREGROUND_USAGE;

enum {
    OPTION_TEMPLATE = OPTION_FIRST_OWN,
    OPTION_METADATA,
    OPTION_ALLOW,
    OPTION_SECRET,
    OPTION_CPUS,
    OPTION_MEMORY,
    OPTION_DISK,
    OPTION_TIMEOUT,
    OPTION_VOLUME,
    OPTION_KEEP
};

struct run {
    struct foreground foreground;
    const char *template;
    json_t *metadata;
    json_t *volumes;
    uint64_t timeout_seconds; /* 0: leased */
    bool keep;
    struct remote_sandbox sandbox;
};

static int set_cpus(struct run *run, const char *text)
{
    uint64_t thousandths;

    if (!units_parse_thousandths(text, &thousandths) || thousandths == 0)
        return cli_wrong_call(usage, "--cpus takes a number such as 2 or 0.5, not \"%s\"", text);
    json_object_set_new(run->metadata, "hutch.cpus", json_text(text));
    return GO_ON;
}

static int set_size(struct run *run, const char *option, const char *key, const char *text)
{
    uint64_t megabytes;
    int status = command_read_megabytes(&run->foreground.command, option, text, &megabytes);

    if (status == GO_ON)
        json_object_set_new(run->metadata, key, json_sprintf("%" PRIu64, megabytes));
    return status;
}

static int add_to_list(struct run *run, const char *key, const char *word)
{
    _auto_free_ char *list =
        xasprintf("%s%s%s", reply_text(run->metadata, key), *reply_text(run->metadata, key) ? "," : "", word);

    json_object_set_new(run->metadata, key, json_text(list));
    return GO_ON;
}

static int add_volume(struct run *run, const char *text)
{
    const char *colon = strchr(text, ':');

    if (!colon || colon == text || colon[1] != '/')
        return cli_wrong_call(
            usage, "--volume takes a name and an absolute path, as in cache:/data, not \"%s\"", text);
    json_array_append_new(run->volumes,
                          json_pack("{so so}", "name", json_bytes(cursor_of(text, (size_t)(colon - text))),
                                    "path", json_text(colon + 1)));
    return GO_ON;
}

static int take_option(struct run *run, int option, char **argv)
{
    switch (option) {
    case OPTION_TEMPLATE:
        run->template = optarg;
        return GO_ON;
    case OPTION_METADATA:
        return command_add_pair(&run->foreground.command, "--metadata", optarg, &run->metadata);
    case OPTION_ALLOW:
        return add_to_list(run, "hutch.egress", optarg);
    case OPTION_SECRET:
        return add_to_list(run, "hutch.secrets", optarg);
    case OPTION_CPUS:
        return set_cpus(run, optarg);
    case OPTION_MEMORY:
        return set_size(run, "--memory", "hutch.memory_mb", optarg);
    case OPTION_DISK:
        return set_size(run, "--disk", "hutch.disk_mb", optarg);
    case OPTION_TIMEOUT:
        return command_read_timeout(&run->foreground.command, optarg, &run->timeout_seconds);
    case OPTION_VOLUME:
        return add_volume(run, optarg);
    case OPTION_KEEP:
        run->keep = true;
        return GO_ON;
    default:
        return foreground_option(&run->foreground, option, argv);
    }
}

static uint64_t lifetime_seconds(const struct run *run)
{
    return run->timeout_seconds ?: run->keep ? KEPT_LEASE_SECONDS : LEASE_SECONDS;
}

/* A failure is left to the next round. If it lasts, the command's stream tells the user. */
static void renew_lease(void *argument)
{
    const struct run *run = argument;
    struct error ignored;

    while (fiber_sleep(RENEW_EVERY_MS) == 0) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(RENEW_EVERY_MS);

        remote_sandbox_set_timeout(&run->sandbox, lifetime_seconds(run), &ignored);
    }
}

static int run_in_new_sandbox(struct command *command, struct error *err)
{
    struct run *run = container_of(command, struct run, foreground.command);
    struct task renewal = {0};
    struct error cleanup;
    json_t *settings = json_pack("{so sI sO sO* sO*}", "templateID", json_text(run->template), "timeout",
                                 (json_int_t)lifetime_seconds(run), "metadata", run->metadata, "envVars",
                                 run->foreground.environment, "volumeMounts",
                                 json_array_size(run->volumes) > 0 ? run->volumes : NULL);

    /* From here on a signal must not end us, or the sandbox would be left behind. */
    signals_catch();
    int r = remote_sandbox_create(&command->server, settings, &run->sandbox, err);
    if (r < 0)
        return r;
    if (run->keep)
        fprintf(stderr, "%s\n", run->sandbox.id);
    else
        run->foreground.grace_ms = GRACE_MS;

    if (run->timeout_seconds == 0)
        task_start(&renewal, renew_lease, run);
    r = foreground_run(&run->foreground, &run->sandbox, err);
    task_stop(&renewal);

    if (!run->keep && remote_sandbox_kill(&run->sandbox, &cleanup) < 0 && cleanup.code != -ENOENT)
        cli_fail("%s; it will end at its deadline", cleanup.message);
    return r;
}

int command_run(int argc, char **argv)
{
    static const struct option options[] = {
        {"template", required_argument, NULL, OPTION_TEMPLATE},
        {"metadata", required_argument, NULL, OPTION_METADATA},
        {"allow", required_argument, NULL, OPTION_ALLOW},
        {"secret", required_argument, NULL, OPTION_SECRET},
        {"cpus", required_argument, NULL, OPTION_CPUS},
        {"memory", required_argument, NULL, OPTION_MEMORY},
        {"disk", required_argument, NULL, OPTION_DISK},
        {"timeout", required_argument, NULL, OPTION_TIMEOUT},
        {"volume", required_argument, NULL, OPTION_VOLUME},
        {"keep", no_argument, NULL, OPTION_KEEP},
        FOREGROUND_OPTIONS,
    };
    struct run run = {.foreground.command.usage = usage,
                      .template = "base",
                      .metadata = json_object(),
                      .volumes = json_array()};
    int status = GO_ON, option;

    while (status == GO_ON &&
           (option = getopt_long(argc, argv, FOREGROUND_SHORT_OPTIONS, options, NULL)) != -1)
        status = take_option(&run, option, argv);
    run.foreground.words = argv + optind;
    if (status == GO_ON)
        status = command_perform(&run.foreground.command, run_in_new_sandbox);
    json_decref(run.foreground.environment);
    json_decref(run.metadata);
    json_decref(run.volumes);
    return status;
}
