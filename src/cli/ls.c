#include "base/clock.h"
#include "base/list.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/table.h"
#include "http/url.h"

#include <inttypes.h>

static const char usage[] = "usage: hutch ls [OPTION]...\n"
                            "Lists sandboxes, newest first.\n\n"
                            "      --metadata KEY=VALUE\n"
                            "                          only those with this label; may be repeated\n"
                            "      --state STATE       only those that are running, or paused\n" COMMON_USAGE;

enum {
    OPTION_METADATA = OPTION_FIRST_OWN,
    OPTION_STATE
};

struct ls {
    struct command command;
    json_t *metadata;
    const char *state;
};

static void add_encoded_twice(struct buffer *out, const char *text)
{
    _auto_buffer_ struct buffer once = {0};

    url_encode(&once, text);
    url_encode(out, buffer_text(&once));
}

/* The metadata filter is a query within the query, and the SDKs encode its parts twice. */
static void add_filters(const struct ls *ls, struct buffer *query)
{
    _auto_buffer_ struct buffer pairs = {0};
    const char *key;
    json_t *value;

    json_object_foreach (ls->metadata, key, value) {
        buffer_add_text(&pairs, pairs.size > 0 ? "&" : "");
        add_encoded_twice(&pairs, key);
        buffer_add_text(&pairs, "=");
        add_encoded_twice(&pairs, json_string_value(value));
    }
    if (pairs.size > 0) {
        buffer_add_text(query, "&metadata=");
        url_encode(query, buffer_text(&pairs));
    }
    if (ls->state) {
        buffer_add_text(query, "&state=");
        url_encode(query, ls->state);
    }
}

/* In its two largest units. */
static void add_duration(struct table *table, int64_t ms)
{
    int64_t seconds = MAX_OF(ms, 0) / 1000, minutes = seconds / 60, hours = minutes / 60;
    char text[48];

    if (minutes == 0)
        snprintf(text, sizeof text, "%" PRId64 "s", seconds);
    else if (hours == 0)
        snprintf(text, sizeof text, "%" PRId64 "m%02" PRId64 "s", minutes, seconds % 60);
    else if (hours < 24)
        snprintf(text, sizeof text, "%" PRId64 "h%02" PRId64 "m", hours, minutes % 60);
    else
        snprintf(text, sizeof text, "%" PRId64 "d%02" PRId64 "h", hours / 24, hours % 24);
    table_add(table, text);
}

static void add_row(struct table *table, const json_t *sandbox, int64_t now_ms)
{
    const char *alias = reply_text(sandbox, "alias"), *state = reply_text(sandbox, "state");
    /* cpuCount is whole, so a fraction shows only in what was asked for. */
    const char *asked_cpus = reply_text(json_object_get(sandbox, "metadata"), "hutch.cpus");
    uint64_t memory = (uint64_t)json_integer_value(json_object_get(sandbox, "memoryMB")) * MIB;
    char text[SIZE_TEXT_SIZE];
    int64_t ms;

    table_add(table, reply_text(sandbox, "sandboxID"));
    table_add(table, *alias ? alias : reply_text(sandbox, "templateID"));
    table_add(table, json_object_get(sandbox, "tripwire") ? "tripped" : state);
    table_add(table, reply_text(sandbox, "isolation"));
    snprintf(text, sizeof text, "%g", json_number_value(json_object_get(sandbox, "cpuCount")));
    table_add(table, *asked_cpus ? asked_cpus : text);
    table_add(table, units_format_size(memory, text));
    if (rfc3339_parse(reply_text(sandbox, "startedAt"), &ms))
        add_duration(table, now_ms - ms);
    else
        table_add(table, "");
    if (text_equal(state, "running") && rfc3339_parse(reply_text(sandbox, "endAt"), &ms))
        add_duration(table, ms - now_ms);
    else
        table_add(table, "");
}

static int print_table(const json_t *sandboxes, struct error *err)
{
    static const char *const headings[] = {"ID",   "TEMPLATE", "STATE", "ISOLATION",
                                           "CPUS", "MEMORY",   "AGE",   "LEFT"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));
    _auto_buffer_ struct buffer text = {0};
    int64_t now_ms = clock_unix_ms();

    for (size_t i = 0; i < json_array_size(sandboxes); i++)
        add_row(&table, json_array_get(sandboxes, i), now_ms);
    table_format(&table, &text);
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int print_json(json_t *sandboxes, struct error *err)
{
    json_t *sandbox;
    size_t i;

    json_array_foreach (sandboxes, i, sandbox)
        json_object_set(sandbox, "id", json_object_get(sandbox, "sandboxID"));
    return console_write_json(json_incref(sandboxes), err);
}

static int list_sandboxes(struct command *command, struct error *err)
{
    _auto_buffer_ struct buffer query = {0};
    _auto_json_ json_t *sandboxes = NULL;

    add_filters(container_of(command, struct ls, command), &query);

    int r = endpoint_list(&command->server, "/v2/sandboxes", buffer_text(&query), &sandboxes, err);
    if (r < 0) {
        error_prepend(err, "cannot list sandboxes");
        return r;
    }
    return command->json ? print_json(sandboxes, err) : print_table(sandboxes, err);
}

int command_ls(int argc, char **argv)
{
    static const struct option options[] = {
        {"metadata", required_argument, NULL, OPTION_METADATA},
        {"state", required_argument, NULL, OPTION_STATE},
        COMMON_OPTIONS,
    };
    struct ls ls = {.command.usage = usage};
    int status = GO_ON, option;

    while (status == GO_ON && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1) {
        if (option == OPTION_METADATA)
            status = command_add_pair(&ls.command, "--metadata", optarg, &ls.metadata);
        else if (option != OPTION_STATE)
            status = command_common_option(&ls.command, option, argv);
        else if (text_equal(optarg, "running") || text_equal(optarg, "paused"))
            ls.state = optarg;
        else
            status = cli_wrong_call(usage, "--state takes running or paused, not \"%s\"", optarg);
    }
    if (status == GO_ON && optind < argc)
        status = cli_wrong_call(usage, "ls takes only options, not \"%s\"", argv[optind]);
    if (status == GO_ON)
        status = command_perform(&ls.command, list_sandboxes);
    json_decref(ls.metadata);
    return status;
}
