#include "base/list.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "http/url.h"

static const char usage[] = "usage: hutch quota OPTION... TEAM\n"
                            "Limits what a team's sandboxes may have together. A value may also be \"none\", "
                            "or \"default\" for the server's\n"
                            "[quota] setting. \"hutch usage\" shows them.\n\n"
                            "      --sandboxes N       that are running or frozen\n"
                            "      --cpus N            of those that are running\n"
                            "      --memory SIZE       of those that are running or frozen\n"
                            "      --disk SIZE         of all, and of its volumes\n"
                            "      --lifetime DURATION of each, from its create\n"
                            "      --request-rate N    a second\n"
                            "      --storage SIZE      of its snapshots and templates\n" COMMON_USAGE;

static bool parse_count(const char *text, uint64_t *ret)
{
    return text_to_u64(cursor_of_string(text), ret);
}

static const struct option options[] = {{"sandboxes", required_argument, NULL, OPTION_FIRST_OWN},
                                        {"cpus", required_argument, NULL, OPTION_FIRST_OWN},
                                        {"memory", required_argument, NULL, OPTION_FIRST_OWN},
                                        {"disk", required_argument, NULL, OPTION_FIRST_OWN},
                                        {"lifetime", required_argument, NULL, OPTION_FIRST_OWN},
                                        {"request-rate", required_argument, NULL, OPTION_FIRST_OWN},
                                        {"storage", required_argument, NULL, OPTION_FIRST_OWN},
                                        COMMON_OPTIONS};

/* In the order of the options. */
static const struct {
    const char *field, *example;
    bool (*parse)(const char *text, uint64_t *ret);
    double unit;
} quotas[] = {{"sandboxes", "20", parse_count, 1},
              {"cpus", "8", units_parse_thousandths, 1000},
              {"memoryMB", "16G", units_parse_size, MIB},
              {"diskMB", "100G", units_parse_size, MIB},
              {"lifetimeSeconds", "12h", units_parse_duration, 1000},
              {"requestsPerSecond", "100", parse_count, 1},
              {"storageMB", "100G", units_parse_size, MIB}};

struct quota_command {
    struct command command;
    const char *team;
    json_t *changes;
};

static int read_quota(json_t *changes, int index)
{
    uint64_t value = 0;
    bool is_none = strcasecmp(optarg, "none") == 0, is_default = strcasecmp(optarg, "default") == 0;

    if (!is_none && !is_default && (!quotas[index].parse(optarg, &value) || value == 0))
        return cli_wrong_call(usage,
                              "--%s is \"%s\", but must be a value above 0 such as %s, none or default",
                              options[index].name, optarg, quotas[index].example);
    json_object_set_new(changes, quotas[index].field,
                        is_none      ? json_null()
                        : is_default ? json_string("default")
                                     : json_real((double)value / quotas[index].unit));
    return GO_ON;
}

static int set_quotas(struct command *command, struct error *err)
{
    const struct quota_command *self = container_of(command, struct quota_command, command);
    _auto_buffer_ struct buffer target = {0};
    _auto_json_ json_t *team = NULL;

    buffer_add_text(&target, "/hutch/v1/teams/");
    url_encode(&target, self->team);
    buffer_add_text(&target, "/quota");
    if (endpoint_call(&command->server, "PATCH", buffer_text(&target), json_incref(self->changes), &team,
                      err) < 0)
        return err->code;
    return command->json ? console_write_json(json_incref(team), err) : 0;
}

int command_quota(int argc, char **argv)
{
    _auto_json_ json_t *changes = json_object();
    struct quota_command self = {.command.usage = usage, .changes = changes};
    int status = GO_ON, option, index = 0;

    while (status == GO_ON && (option = getopt_long(argc, argv, ":h", options, &index)) != -1)
        status = option == OPTION_FIRST_OWN ? read_quota(changes, index)
                                            : command_common_option(&self.command, option, argv);
    if (status != GO_ON)
        return status;
    if (argc - optind != 1 || !*argv[optind] || json_object_size(changes) == 0)
        return cli_wrong_call(usage, "quota needs a team and at least one quota, such as --sandboxes 20");
    self.team = argv[optind];
    return command_perform(&self.command, set_quotas);
}
