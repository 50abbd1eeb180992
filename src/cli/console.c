#include "cli/client/console.h"

#include "base/list.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/command.h"

static const char usage[] =
    "usage: hutch console [OPTION]...\n"
    "Prints a link that signs a browser in to the web console, with your key's scopes. It works once, within "
    "5 minutes.\n\n"
    "      --team TEAM         with the server's own key: the team to look at\n" COMMON_USAGE;

struct console_command {
    struct command command;
    const char *team;
};

static int print_link(struct command *command, struct error *err)
{
    const char *team = container_of(command, struct console_command, command)->team;
    _auto_buffer_ struct buffer line = {0};
    _auto_json_ json_t *link = NULL;

    if (endpoint_call(&command->server, "POST", "/hutch/v1/console/links",
                      json_pack("{so*}", "team", team ? json_text(team) : NULL), &link, err) < 0)
        return err->code;
    text_add_printable(&line, cursor_of_string(reply_text(link, "url")));
    buffer_add_text(&line, "\n");
    return command->json ? console_write_json(json_incref(link), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&line), err);
}

int command_console(int argc, char **argv)
{
    static const struct option options[] = {{"team", required_argument, NULL, OPTION_FIRST_OWN},
                                            COMMON_OPTIONS};
    struct console_command self = {.command.usage = usage};

    for (int option, status; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == OPTION_FIRST_OWN)
            self.team = optarg;
        else if ((status = command_common_option(&self.command, option, argv)) != GO_ON)
            return status;
    }
    return optind < argc ? cli_wrong_call(usage, "console takes no argument")
                         : command_perform(&self.command, print_link);
}
