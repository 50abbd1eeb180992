#include "base/list.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/remote_sandbox.h"

static const char usage[] = "usage: hutch allow [OPTION]... ID HOST...\n"
                            "Lets a sandbox reach more, at once, and prints all that its allowOut then has.\n"
                            "A HOST is a name, *.name, an address or a range, each with an optional :PORT, "
                            "or a @preset.\n\n" COMMON_USAGE;

struct allow {
    struct command command;
    char **words; /* the id, and the hosts; ends with NULL */
};

static int allow_hosts(struct command *command, struct error *err)
{
    const struct allow *allow = container_of(command, struct allow, command);
    _auto_json_ json_t *entries = json_array(), *reply = NULL;
    _auto_buffer_ struct buffer text = {0};
    struct remote_sandbox sandbox;

    for (char **word = allow->words + 1; *word; word++)
        command_add_list(*word, entries);
    if (remote_sandbox_name(&command->server, allow->words[0], &sandbox, err) < 0 ||
        remote_sandbox_call_native(&sandbox, "POST", "/network/allow", json_pack("{sO}", "entries", entries),
                                   &reply, err) < 0)
        return err->code;
    if (command->json)
        return console_write_json(json_incref(reply), err);
    reply_join(json_object_get(reply, "allow_out"), "", &text);
    buffer_add_text(&text, "\n");
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

int command_allow(int argc, char **argv)
{
    struct allow allow = {.command.usage = usage};
    int status = command_only_common_options(&allow.command, argc, argv);

    if (status != GO_ON)
        return status;
    if (argc - optind < 2)
        return cli_wrong_call(usage, "allow needs the id of a sandbox, and at least one host");
    allow.words = argv + optind;
    return command_perform(&allow.command, allow_hosts);
}
