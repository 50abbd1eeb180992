#include "base/list.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/client/client.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/table.h"

static const char usage[] =
    "usage: hutch key create [OPTION]... | ls | revoke ID...\n"
    "Keeps API keys. \"create\" prints the key, which cannot be shown again.\n\n"
    "      --team TEAM         whose it is. A new name makes a team (default: your own)\n"
    "      --scope SCOPE,...   of run, approve, audit and admin (default: run)\n"
    "      --expires DURATION  such as 12h or 90d (default: never)\n"
    "      --name TEXT         a note for \"ls\"\n" COMMON_USAGE;

enum {
    OPTION_TEAM = OPTION_FIRST_OWN,
    OPTION_SCOPE,
    OPTION_EXPIRES,
    OPTION_KEY_NAME
};

struct key_command {
    struct command command;
    json_t *wish;
    char **ids; /* ends with NULL */
};

static struct key_command *key_command_of(struct command *command)
{
    return container_of(command, struct key_command, command);
}

static int create_key(struct command *command, struct error *err)
{
    _auto_buffer_ struct buffer line = {0};
    _auto_json_ json_t *key = NULL;

    if (endpoint_call(&command->server, "POST", "/hutch/v1/keys", json_incref(key_command_of(command)->wish),
                      &key, err) < 0)
        return err->code;
    text_add_printable(&line, cursor_of_string(reply_text(key, "key")));
    buffer_add_text(&line, "\n");
    return command->json ? console_write_json(json_incref(key), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&line), err);
}

static int list_keys(struct command *command, struct error *err)
{
    static const char *const headings[] = {"ID", "TEAM", "SCOPES", "STATE", "EXPIRES", "NAME"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *keys = NULL;
    json_t *key;
    size_t i;

    if (endpoint_call(&command->server, "GET", "/hutch/v1/keys", NULL, &keys, err) < 0)
        return err->code;
    json_array_foreach (keys, i, key) {
        _auto_buffer_ struct buffer scopes = {0};

        reply_join(json_object_get(key, "scopes"), "-", &scopes);
        table_add(&table, reply_text(key, "id"));
        table_add(&table, reply_text(key, "team"));
        table_add(&table, buffer_text(&scopes));
        table_add(&table, reply_text(key, "state"));
        table_add(&table, *reply_text(key, "expiresAt") ? reply_text(key, "expiresAt") : "never");
        table_add(&table, reply_text(key, "name"));
    }
    table_format(&table, &text);
    return command->json ? console_write_json(json_incref(keys), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int revoke_keys(struct command *command, struct error *err)
{
    return command_delete_each(command, "/hutch/v1/keys/", key_command_of(command)->ids, err);
}

static int read_option(struct key_command *self, int option, char **argv)
{
    uint64_t life_ms;

    if (option == OPTION_TEAM || option == OPTION_KEY_NAME) {
        json_object_set_new(self->wish, option == OPTION_TEAM ? "team" : "name", json_text(optarg));
    } else if (option == OPTION_SCOPE) {
        if (!json_object_get(self->wish, "scopes"))
            json_object_set_new(self->wish, "scopes", json_array());
        command_add_list(optarg, json_object_get(self->wish, "scopes"));
    } else if (option == OPTION_EXPIRES) {
        if (!units_parse_duration(optarg, &life_ms) || life_ms == 0)
            return cli_wrong_call(usage, "--expires is \"%s\", but must be a duration such as 12h or 90d",
                                  optarg);
        json_object_set_new(self->wish, "expiresInSeconds",
                            json_integer((json_int_t)((life_ms - 1) / 1000) + 1));
    } else {
        return command_common_option(&self->command, option, argv);
    }
    return GO_ON;
}

int command_key(int argc, char **argv)
{
    static const struct option options[] = {{"team", required_argument, NULL, OPTION_TEAM},
                                            {"scope", required_argument, NULL, OPTION_SCOPE},
                                            {"expires", required_argument, NULL, OPTION_EXPIRES},
                                            {"name", required_argument, NULL, OPTION_KEY_NAME},
                                            COMMON_OPTIONS};
    _auto_json_ json_t *wish = json_object();
    struct key_command self = {.command.usage = usage, .wish = wish};
    int status = GO_ON, option;

    while (status == GO_ON && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1)
        status = read_option(&self, option, argv);
    if (status != GO_ON)
        return status;

    const char *action = optind < argc ? argv[optind++] : "";
    self.ids = argv + optind;
    if (text_equal(action, "create") && optind == argc)
        return command_perform(&self.command, create_key);
    if (json_object_size(wish) > 0)
        return cli_wrong_call(usage, "--team, --scope, --expires and --name go with \"key create\"");
    if (text_equal(action, "ls") && optind == argc)
        return command_perform(&self.command, list_keys);
    if (!text_equal(action, "revoke") || optind == argc)
        return cli_wrong_call(usage, "key needs \"create\", \"ls\" or \"revoke ID\"");
    for (char **id = self.ids; *id; id++)
        if (text_after(*id, "e2b_"))
            return cli_wrong_call(usage,
                                  "revoke takes a key's id, which \"hutch key ls\" shows, and not the key");
    return command_perform(&self.command, revoke_keys);
}
