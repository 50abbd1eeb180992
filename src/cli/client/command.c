#include "cli/client/command.h"

#include "base/fiber.h"
#include "base/units.h"
#include "cli/client/console.h"
#include "http/url.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

struct performance {
    struct command *command;
    int (*work)(struct command *command, struct error *err);
    int status;
};

int command_common_option(struct command *command, int option, char **argv)
{
    switch (option) {
    case OPTION_STATE_DIR:
        command->state_dir = optarg;
        return GO_ON;
    case OPTION_JSON:
        command->json = true;
        return GO_ON;
    case 'h':
        fputs(command->usage, stdout);
        return EXIT_SUCCESS;
    default:
        return cli_bad_option(command->usage, option, argv);
    }
}

int command_only_common_options(struct command *command, int argc, char **argv)
{
    static const struct option options[] = {COMMON_OPTIONS};
    int status = GO_ON, option;

    while (status == GO_ON && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1)
        status = command_common_option(command, option, argv);
    return status;
}

void command_add_list(const char *words, json_t *list)
{
    if (!*words)
        json_array_append_new(list, json_string(""));
    for (struct cursor rest = cursor_of_string(words), word; cursor_field(&rest, ',', &word);)
        json_array_append_new(list, json_bytes(cursor_trim(word)));
}

int command_add_pair(const struct command *command, const char *option, const char *pair, json_t **map)
{
    struct cursor value = cursor_of_string(pair), key;

    if (!cursor_until(&value, cursor_of_string("="), &key) || key.size == 0)
        return cli_wrong_call(command->usage, "%s takes KEY=VALUE, not \"%s\"", option, pair);

    _auto_json_ json_t *name = json_bytes(key);
    if (!*map)
        *map = json_object();
    json_object_set_new(*map, json_string_value(name), json_bytes(value));
    return GO_ON;
}

/* A connection must not get the number of a closed standard stream, and then be read or printed to. */
static void fill_standard_streams(void)
{
    int fd;

    do
        fd = open("/dev/null", O_RDWR);
    while (fd >= 0 && fd <= STDERR_FILENO);
    close_fd(&fd);
}

static void perform(void *argument)
{
    struct performance *performance = argument;
    struct command *command = performance->command;
    struct error err;

    int r = endpoint_find(command->state_dir, &command->server, &err);
    if (r >= 0)
        r = performance->work(command, &err);

    if (r >= 0)
        performance->status = r;
    else if (console_reader_left())
        performance->status = EXIT_BY_SIGNAL + SIGPIPE;
    else
        performance->status = cli_fail("%s", err.message);
}

int command_perform(struct command *command, int (*work)(struct command *command, struct error *err))
{
    struct performance performance = {.command = command, .work = work};

    fill_standard_streams();
    signal(SIGPIPE, SIG_IGN);
    fiber_run(perform, &performance);
    return performance.status;
}

static uint64_t divide_up(uint64_t value, uint64_t unit)
{
    return value / unit + (value % unit != 0);
}

int command_read_timeout(const struct command *command, const char *text, uint64_t *ret_seconds)
{
    uint64_t ms;

    if (!units_parse_duration(text, &ms) || ms == 0)
        return cli_wrong_call(command->usage, "--timeout takes a duration such as 90s or 2h, not \"%s\"",
                              text);
    *ret_seconds = divide_up(ms, 1000);
    return GO_ON;
}

int command_read_megabytes(const struct command *command, const char *option, const char *text, uint64_t *ret)
{
    uint64_t bytes;

    if (!units_parse_size(text, &bytes) || bytes < MIB)
        return cli_wrong_call(command->usage, "%s takes a size such as 512M or 2G, not \"%s\"", option, text);
    *ret = divide_up(bytes, MIB);
    return GO_ON;
}

int command_delete_each(const struct command *command, const char *route, char *const *names,
                        struct error *err)
{
    _auto_json_ json_t *deleted = json_array();
    int status = EXIT_SUCCESS;

    for (; *names; names++) {
        _auto_buffer_ struct buffer target = {0};

        buffer_add_text(&target, route);
        url_encode(&target, *names);
        if (!**names)
            status = cli_fail("an empty name stands for nothing to delete");
        else if (endpoint_call(&command->server, "DELETE", buffer_text(&target), NULL, NULL, err) < 0)
            status = cli_fail("%s", err->message);
        else
            json_array_append_new(deleted, json_pack("{so}", "id", json_text(*names)));
    }
    return (command->json ? console_write_json(json_incref(deleted), err) : 0) ?: status;
}
