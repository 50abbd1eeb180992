#include "base/fiber.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/client/client.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/table.h"

#define POLL_MS 250
/* A cordon takes a moment to reach a gateway. */
#define CORDON_AWAITED_MS 3000

static const char usage[] = "usage: hutch node [OPTION]... ls | wait NAME\n"
                            "Lists the nodes of a fleet, with the operator's key. \"wait\" returns once all "
                            "sandboxes that can leave a\n"
                            "cordoned node have left it, and names those that stay, paused. If there are "
                            "any, it exits with 1.\n\n" COMMON_USAGE;

struct waiting {
    struct command command;
    const char *name;
};

static void add_row(struct table *table, const json_t *node)
{
    _auto_buffer_ struct buffer count = {0}, memory = {0}, tiers = {0};
    char size[SIZE_TEXT_SIZE];
    json_t *tier;
    size_t i;

    if (json_is_integer(json_object_get(node, "sandboxes"))) {
        buffer_printf(&count, "%lld", (long long)json_get_integer(node, "sandboxes"));
        buffer_add_text(&memory,
                        units_format_size((uint64_t)json_get_integer(node, "memoryAvailableMB") * MIB, size));
    }
    json_array_foreach (json_object_get(node, "tiers"), i, tier)
        buffer_printf(&tiers, "%s%s", i > 0 ? "," : "", json_string_value(tier) ?: "");

    const char *cells[] = {json_get_text(node, "id"),     json_get_text(node, "state"),
                           buffer_text(&count),           buffer_text(&memory),
                           buffer_text(&tiers),           json_get_text(node, "version"),
                           json_get_text(node, "trouble")};
    for (i = 0; i < ARRAY_SIZE(cells); i++)
        table_add(table, *cells[i] ? cells[i] : "-");
}

static int list_nodes(struct command *command, struct error *err)
{
    static const char *const headings[] = {"NODE",  "STATE",   "SANDBOXES", "FREE",
                                           "TIERS", "VERSION", "TROUBLE"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *nodes = NULL;

    if (endpoint_call(&command->server, "GET", "/hutch/v1/nodes", NULL, &nodes, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(nodes); i++)
        add_row(&table, json_array_get(nodes, i));
    table_format(&table, &text);
    return command->json ? console_write_json(json_incref(nodes), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int report(const struct command *command, json_t *node, struct error *err)
{
    json_t *staying = json_object_get(node, "staying"), *sandbox;
    size_t i;

    json_array_foreach (staying, i, sandbox)
        cli_fail("sandbox %s stays, since %s", json_get_text(sandbox, "id"),
                 json_get_text(sandbox, "reason"));
    if (command->json && console_write_json(json_incref(node), err) < 0)
        return err->code;
    return json_array_size(staying) > 0;
}

static int await_drain(struct command *command, struct error *err)
{
    const char *name = container_of(command, struct waiting, command)->name;

    for (int64_t since_ms = clock_monotonic_ms();; fiber_sleep(POLL_MS)) {
        _auto_json_ json_t *nodes = NULL;
        json_t *node = NULL;

        if (endpoint_call(&command->server, "GET", "/hutch/v1/nodes", NULL, &nodes, err) < 0)
            return err->code;
        for (size_t i = 0; i < json_array_size(nodes); i++)
            node = text_equal(json_get_text(json_array_get(nodes, i), "id"), name) ? json_array_get(nodes, i)
                                                                                   : node;
        if (!node)
            return error_set(err, -ENOENT, "node \"%.100s\" was not found: \"hutch node ls\" lists them",
                             name);
        if (text_equal(json_get_text(node, "state"), "drained"))
            return report(command, node, err);
        if (!json_is_true(json_object_get(node, "draining")) &&
            clock_monotonic_ms() - since_ms > CORDON_AWAITED_MS)
            return error_set(err, -ESTALE,
                             "node %.100s is not being drained: run \"kubectl cordon\" on it first", name);
        if (!*json_get_text(node, "trouble"))
            since_ms = json_is_true(json_object_get(node, "draining")) ? clock_monotonic_ms() : since_ms;
        else if (clock_monotonic_ms() - since_ms > 10 * CORDON_AWAITED_MS)
            return error_set(err, -EHOSTUNREACH, "cannot drain node %.100s: %.300s", name,
                             json_get_text(node, "trouble"));
    }
}

int command_node(int argc, char **argv)
{
    struct waiting waiting = {.command.usage = usage};
    int status = command_only_common_options(&waiting.command, argc, argv);

    if (status != GO_ON)
        return status;
    if (argc - optind == 1 && text_equal(argv[optind], "ls"))
        return command_perform(&waiting.command, list_nodes);
    if (argc - optind != 2 || !text_equal(argv[optind], "wait"))
        return cli_wrong_call(usage, "node takes ls, or wait and a node's name");
    waiting.name = argv[optind + 1];
    return command_perform(&waiting.command, await_drain);
}
