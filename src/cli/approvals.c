#include "base/list.h"
#include "base/text.h"
#include "cli/client/client.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/table.h"
#include "http/url.h"

#define ROUTE "/hutch/v1/approvals"

static const char usage[] =
    "usage: hutch approvals [OPTION]... [show ID | approve ID | deny ID]\n"
    "Lists the actions that wait, shows one in full, or decides it. The last three take a key with the scope "
    "approve.\n\n"
    "      --remember          decide the same action for the rest of the sandbox's life\n"
    "      --sandbox ID        list only that sandbox's\n" COMMON_USAGE;

enum {
    OPTION_REMEMBER = OPTION_FIRST_OWN,
    OPTION_SANDBOX
};

struct approvals_command {
    struct command command;
    const char *action, *id, *sandbox;
    bool remember;
};

static void format_list(const json_t *approvals, struct buffer *out)
{
    static const char *const headings[] = {"ID", "SANDBOX", "TEAM", "KIND", "ACTION"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));

    for (size_t i = 0; i < json_array_size(approvals); i++) {
        const json_t *approval = json_array_get(approvals, i);
        _auto_buffer_ struct buffer action = {0};

        table_add(&table, reply_text(approval, "id"));
        table_add(&table, reply_text(approval, "sandboxID"));
        table_add(&table, reply_text(approval, "team"));
        table_add(&table, reply_text(approval, "kind"));
        buffer_printf(&action, "%s%s",
                      json_is_true(json_object_get(approval, "subjectIsWhole"))
                          ? ""
                          : "(only its start: see \"show\") ",
                      reply_text(approval, "subject"));
        table_add(&table, buffer_text(&action));
    }
    table_format(&table, out);
}

/* Each line of a value is marked, so that none can pass for a field. */
static void format_fields(json_t *object, struct buffer *out)
{
    const char *name;
    json_t *value;

    json_object_foreach (object, name, value) {
        _auto_buffer_ struct buffer text = {0};

        if (json_is_object(value))
            continue;
        if (json_is_string(value))
            buffer_add_text(&text, json_string_value(value));
        else
            json_write(&text, value);
        text_add_printable(out, cursor_of_string(name));
        buffer_add_text(out, ":");

        const char *lead = strchr(buffer_text(&text), '\n') ? "\n  | " : " ";
        for (struct cursor rest = buffer_cursor(&text), line; cursor_field(&rest, '\n', &line);) {
            buffer_add_text(out, lead);
            text_add_printable(out, line);
        }
        buffer_add_text(out, "\n");
    }
}

static int call(struct command *command, struct error *err)
{
    const struct approvals_command *self = container_of(command, struct approvals_command, command);
    bool decides = self->id && !text_equal(self->action, "show");
    _auto_buffer_ struct buffer target = {0}, text = {0};
    _auto_json_ json_t *reply = NULL;

    buffer_printf(&target, ROUTE "%s", self->id ? "/" : self->sandbox ? "?sandbox=" : "");
    url_encode(&target, self->id ?: self->sandbox ?: "");
    if (decides)
        buffer_printf(&target, "/%s", self->action);
    if (endpoint_call(&command->server, decides ? "POST" : "GET", buffer_text(&target),
                      decides ? json_pack("{sb}", "remember", self->remember) : NULL, &reply, err) < 0)
        return err->code;
    if (command->json)
        return console_write_json(json_incref(reply), err);
    if (!self->id) {
        format_list(reply, &text);
    } else if (!decides) {
        format_fields(reply, &text);
        format_fields(json_object_get(reply, "details"), &text);
    }
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

int command_approvals(int argc, char **argv)
{
    static const struct option options[] = {{"remember", no_argument, NULL, OPTION_REMEMBER},
                                            {"sandbox", required_argument, NULL, OPTION_SANDBOX},
                                            COMMON_OPTIONS};
    struct approvals_command self = {.command.usage = usage};

    for (int option, status; (option = getopt_long(argc, argv, ":h", options, NULL)) != -1;) {
        if (option == OPTION_REMEMBER)
            self.remember = true;
        else if (option == OPTION_SANDBOX)
            self.sandbox = optarg;
        else if ((status = command_common_option(&self.command, option, argv)) != GO_ON)
            return status;
    }
    self.action = optind < argc ? argv[optind++] : "ls";
    self.id = optind < argc ? argv[optind++] : NULL;

    bool decides = text_equal(self.action, "approve") || text_equal(self.action, "deny");
    if (optind < argc || (self.id ? !*self.id || !(decides || text_equal(self.action, "show"))
                                  : !text_equal(self.action, "ls")))
        return cli_wrong_call(usage,
                              "approvals takes nothing, or \"show\", \"approve\" or \"deny\" with one id");
    if ((self.remember && !decides) || (self.sandbox && self.id))
        return cli_wrong_call(usage,
                              "--remember goes with \"approve\" and \"deny\", and --sandbox with the list");
    return command_perform(&self.command, call);
}
