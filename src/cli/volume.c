#include "base/list.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/table.h"

static const char usage[] =
    "usage: hutch volume create NAME [--size SIZE] | ls | rm NAME...\n"
    "Keeps folders that outlive sandboxes. \"hutch run --volume NAME:PATH\" mounts one.\n\n"
    "      --size SIZE         its quota, such as 500M or 20G (default: the server's "
    "volume.size)\n" COMMON_USAGE;

struct volume {
    struct command command;
    char **names;     /* ends with NULL */
    uint64_t size_mb; /* 0: the server's */
};

static struct volume *volume_of(struct command *command)
{
    return container_of(command, struct volume, command);
}

/* Without its token, which would end up in logs. */
static json_t *with_id(json_t *description)
{
    json_object_set(description, "id", json_object_get(description, "volumeID"));
    json_object_del(description, "token");
    return description;
}

static int create_volume(struct command *command, struct error *err)
{
    const struct volume *volume = volume_of(command);
    json_t *body = json_pack("{so so*}", "name", json_text(volume->names[0]), "sizeMB",
                             volume->size_mb ? json_integer((json_int_t)volume->size_mb) : NULL);
    _auto_json_ json_t *description = NULL;

    if (endpoint_call(&command->server, "POST", "/volumes", body, &description, err) < 0)
        return err->code;
    return command->json ? console_write_json(json_incref(with_id(description)), err) : 0;
}

static int list_volumes(struct command *command, struct error *err)
{
    static const char *const headings[] = {"NAME", "ID", "QUOTA"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *volumes = NULL;
    char size[SIZE_TEXT_SIZE];
    json_t *volume;
    size_t i;

    if (endpoint_call(&command->server, "GET", "/volumes", NULL, &volumes, err) < 0)
        return err->code;
    json_array_foreach (volumes, i, volume) {
        table_add(&table, reply_text(volume, "name"));
        table_add(&table, reply_text(with_id(volume), "id"));
        table_add(&table, units_format_size(
                              (uint64_t)json_integer_value(json_object_get(volume, "sizeMB")) * MIB, size));
    }
    table_format(&table, &text);
    return command->json ? console_write_json(json_incref(volumes), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int remove_volumes(struct command *command, struct error *err)
{
    return command_delete_each(command, "/volumes/", volume_of(command)->names, err);
}

int command_volume(int argc, char **argv)
{
    static const struct option options[] = {{"size", required_argument, NULL, OPTION_FIRST_OWN},
                                            COMMON_OPTIONS};
    struct volume volume = {.command.usage = usage};
    int status = GO_ON, option;

    while (status == GO_ON && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1)
        status = option == OPTION_FIRST_OWN
                     ? command_read_megabytes(&volume.command, "--size", optarg, &volume.size_mb)
                     : command_common_option(&volume.command, option, argv);
    if (status != GO_ON)
        return status;

    const char *action = optind < argc ? argv[optind++] : "";
    volume.names = argv + optind;
    if (text_equal(action, "create") && argc - optind == 1)
        return command_perform(&volume.command, create_volume);
    if (volume.size_mb)
        return cli_wrong_call(usage, "--size goes with \"volume create NAME\"");
    if (text_equal(action, "ls") && optind == argc)
        return command_perform(&volume.command, list_volumes);
    if (text_equal(action, "rm") && optind < argc)
        return command_perform(&volume.command, remove_volumes);
    return cli_wrong_call(usage, "volume needs \"create NAME\", \"ls\" or \"rm NAME\"");
}
