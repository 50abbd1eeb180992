#include "base/units.h"
#include "cli/cli.h"
#include "cli/client/client.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/table.h"

static const char usage[] = "usage: hutch usage [OPTION]...\n"
                            "Shows what your team holds, each beside its quota, and what it has used so far. "
                            "The server's own key sees every\n"
                            "team. Sandboxes count by their limits.\n\n" COMMON_USAGE;

static void add_amount(struct buffer *cell, const json_t *value, bool is_megabytes)
{
    char size[SIZE_TEXT_SIZE];

    if (is_megabytes)
        buffer_add_text(cell, units_format_size((uint64_t)(json_number_value(value) * MIB), size));
    else
        buffer_printf(cell, "%.10g", json_number_value(value));
}

/* "USED of QUOTA", or whichever of the two there is. */
static void add_cell(struct table *table, const json_t *team, const char *field, const char *unit)
{
    const json_t *used = json_object_get(json_object_get(team, "used"), field),
                 *quota = json_object_get(json_object_get(team, "quota"), field);
    _auto_buffer_ struct buffer cell = {0};

    if (used)
        add_amount(&cell, used, strstr(field, "MB"));
    if (json_is_number(quota)) {
        buffer_add_text(&cell, used ? " of " : "");
        add_amount(&cell, quota, strstr(field, "MB"));
        buffer_add_text(&cell, unit);
    }
    table_add(table, cell.size > 0 ? buffer_text(&cell) : "-");
}

static void add_total(struct table *table, const json_t *team, const char *field, double unit, int decimals)
{
    _auto_buffer_ struct buffer cell = {0};

    buffer_printf(&cell, "%.*f", decimals,
                  json_number_value(json_object_get(json_object_get(team, "total"), field)) / unit);
    table_add(table, buffer_text(&cell));
}

static int show_usage(struct command *command, struct error *err)
{
    static const char *const headings[] = {"TEAM",    "LIVE",      "PAUSED",    "CPUS",
                                           "MEMORY",  "DISK",      "LIFETIME",  "RATE",
                                           "CREATED", "CPU-HOURS", "GIB-HOURS", "STORAGE"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *teams = NULL;
    json_t *team;
    size_t i;

    if (endpoint_call(&command->server, "GET", "/hutch/v1/usage", NULL, &teams, err) < 0)
        return err->code;
    json_array_foreach (teams, i, team) {
        table_add(&table, reply_text(team, "id"));
        for (const char *const *field =
                 (const char *const[]){"sandboxes", "paused", "cpus", "memoryMB", "diskMB", NULL};
             *field; field++)
            add_cell(&table, team, *field, "");
        add_cell(&table, team, "lifetimeSeconds", " s");
        add_cell(&table, team, "requestsPerSecond", "/s");
        add_total(&table, team, "sandboxes", 1, 0);
        add_total(&table, team, "cpuSeconds", 3600, 2);
        add_total(&table, team, "memoryGiBSeconds", 3600, 2);
        add_cell(&table, team, "storageMB", "");
    }
    table_format(&table, &text);
    return command->json ? console_write_json(json_incref(teams), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

int command_usage(int argc, char **argv)
{
    struct command command = {.usage = usage};
    int status = command_only_common_options(&command, argc, argv);

    if (status != GO_ON)
        return status;
    return optind < argc ? cli_wrong_call(usage, "usage takes no argument")
                         : command_perform(&command, show_usage);
}
