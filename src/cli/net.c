#include "base/clock.h"
#include "base/list.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/remote_sandbox.h"
#include "cli/client/table.h"

#include <stdio.h>
#include <time.h>

static const char usage[] =
    "usage: hutch net [OPTION]... ID\n"
    "Lists what a sandbox tried to reach, and what came of it. Equal decisions share a line.\n\n"
    "      --suggest           print the smallest policy that covers it all, as --allow takes "
    "it\n" COMMON_USAGE;

struct net {
    struct command command;
    const char *id;
    bool suggest;
};

static void add_row(struct table *table, const json_t *decision)
{
    struct address address = {.port = (uint16_t)json_integer_value(json_object_get(decision, "port"))};
    char text[AUTHORITY_SIZE] = "";
    struct tm local;
    int64_t ms;

    if (rfc3339_parse(reply_text(decision, "last_at"), &ms) && localtime_r(&(time_t){ms / 1000}, &local))
        strftime(text, sizeof text, "%T", &local);
    table_add(table, text);
    table_add(table, reply_text(decision, "kind"));
    snprintf(address.host, sizeof address.host, "%s", reply_text(decision, "host"));
    table_add(table, address_format(&address, text));
    table_add(table, reply_text(decision, "verdict"));
    snprintf(text, sizeof text, "%" JSON_INTEGER_FORMAT,
             json_integer_value(json_object_get(decision, "count")));
    table_add(table, text);
    table_add(table, reply_text(decision, "reason"));
}

static void format_decisions(const json_t *decisions, struct buffer *out)
{
    static const char *const headings[] = {"LAST", "KIND", "HOST", "VERDICT", "COUNT", "REASON"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));

    for (size_t i = 0; i < json_array_size(decisions); i++)
        add_row(&table, json_array_get(decisions, i));
    table_format(&table, out);
}

static int show_network(struct command *command, struct error *err)
{
    const struct net *net = container_of(command, struct net, command);
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *log = NULL;
    struct remote_sandbox sandbox;

    if (remote_sandbox_name(&command->server, net->id, &sandbox, err) < 0 ||
        remote_sandbox_call_native(&sandbox, "GET", "/network", NULL, &log, err) < 0)
        return err->code;

    json_t *list = json_object_get(log, net->suggest ? "suggested" : "decisions");
    if (!json_is_array(list))
        return error_set(err, -EPROTO, "the server's reply holds no decisions: is it a hutch server?");
    if (command->json)
        return console_write_json(json_incref(list), err);
    if (net->suggest) {
        reply_join(list, "deny", &text);
        buffer_add_text(&text, "\n");
    } else {
        format_decisions(list, &text);
    }
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

int command_net(int argc, char **argv)
{
    static const struct option options[] = {{"suggest", no_argument, NULL, OPTION_FIRST_OWN}, COMMON_OPTIONS};
    struct net net = {.command.usage = usage};

    for (int option, status; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == OPTION_FIRST_OWN)
            net.suggest = true;
        else if ((status = command_common_option(&net.command, option, argv)) != GO_ON)
            return status;
    }
    if (argc - optind != 1)
        return cli_wrong_call(usage, "net needs the id of one sandbox");
    net.id = argv[optind];
    return command_perform(&net.command, show_network);
}
