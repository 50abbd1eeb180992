#include "base/list.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/workspace/record.h"

static const char usage[] = "usage: hutch kill [OPTION]... ID... | --all\n"
                            "Ends sandboxes, discards their files, and prints their ids.\n\n"
                            "  -a, --all               every sandbox\n" COMMON_USAGE;

struct kill {
    struct command command;
    bool all;
    char **ids; /* ends with NULL */
    json_t *killed;
    int status;
};

/* One that fails is reported, and does not spare the rest. */
static void kill_one(struct kill *kill, const char *id)
{
    struct remote_sandbox sandbox;
    struct error err;

    if (remote_sandbox_name(&kill->command.server, id, &sandbox, &err) == 0 &&
        workspace_kill(&sandbox, &err) == 0)
        json_array_append_new(kill->killed, json_pack("{ss}", "id", sandbox.id));
    else if (!kill->all || err.code != -ENOENT) /* It may have ended since it was listed. */
        kill->status = cli_fail("%s", err.message);
}

static int print_killed(const struct kill *kill, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    if (kill->command.json)
        return console_write_json(json_incref(kill->killed), err);
    for (size_t i = 0; i < json_array_size(kill->killed); i++)
        buffer_printf(&text, "%s\n", reply_text(json_array_get(kill->killed, i), "id"));
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int kill_sandboxes(struct command *command, struct error *err)
{
    struct kill *kill = container_of(command, struct kill, command);
    _auto_json_ json_t *listed = NULL;
    int r;

    if (kill->all && (r = endpoint_list(&command->server, "/v2/sandboxes", "", &listed, err)) < 0) {
        error_prepend(err, "cannot list sandboxes");
        return r;
    }
    for (size_t i = 0; i < json_array_size(listed); i++)
        kill_one(kill, reply_text(json_array_get(listed, i), "sandboxID"));
    for (char **id = kill->ids; *id; id++)
        kill_one(kill, *id);
    return (r = print_killed(kill, err)) < 0 ? r : kill->status;
}

int command_kill(int argc, char **argv)
{
    static const struct option options[] = {{"all", no_argument, NULL, 'a'}, COMMON_OPTIONS};
    _auto_json_ json_t *killed = json_array();
    struct kill kill = {.command.usage = usage, .killed = killed};

    for (int option, status; (option = getopt_long(argc, argv, ":ah", options, NULL)) != -1;) {
        if (option == 'a')
            kill.all = true;
        else if ((status = command_common_option(&kill.command, option, argv)) != GO_ON)
            return status;
    }
    if (kill.all == (optind < argc))
        return cli_wrong_call(usage, "kill needs either ids or --all");
    kill.ids = argv + optind;
    return command_perform(&kill.command, kill_sandboxes);
}
