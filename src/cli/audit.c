#include "base/export_config.h"
#include "base/fiber.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/audit_verify.h"
#include "cli/client/console.h"
#include "cli/client/remote_trail.h"

#include <inttypes.h>

#define POLL_MS 250
#define VALUE_SHOWN_MAX 300

static const char usage[] =
    "usage: hutch audit [OPTION]... [ID] | verify | output NUMBER\n"
    "Prints the team's audit trail, or one sandbox's part of it. \"verify\" checks the chain of hashes and "
    "prints\n"
    "its head. \"output\" prints what is kept of the output that ended with that event.\n\n"
    "  -f, --follow            go on as events come\n"
    "      --since WHEN        a time such as 2030-01-31T12:00:00Z, a date, or a duration such as 2h\n"
    "      --type TYPE,...     such as process.start, or file for all of file.*\n"
    "      --node NODE         in a fleet, where each node has a chain of its own: only that one's\n"
    "      --head HEAD         for verify: one that it printed before, which the chain must still have\n"
    "      --team TEAM         another team's, with the server's own key\n" COMMON_USAGE;

enum {
    OPTION_SINCE = OPTION_FIRST_OWN,
    OPTION_TYPE,
    OPTION_NODE,
    OPTION_HEAD,
    OPTION_TEAM
};

struct audit {
    struct command command;
    struct remote_trail trail;
    struct buffer types;
    char since[RFC3339_SIZE];
    struct verification asked;
    uint64_t number;
    bool follow;
};

static void audit_free(struct audit *audit)
{
    remote_trail_free(&audit->trail);
    buffer_free(&audit->types);
    json_decref(audit->asked.kept);
}

static void add_value(struct buffer *out, const json_t *value)
{
    _auto_buffer_ struct buffer text = {0};

    json_write(&text, value);

    struct cursor rest = buffer_cursor(&text);
    text_add_printable(out, cursor_take(&rest, VALUE_SHOWN_MAX));
    if (rest.size > 0)
        buffer_printf(out, "... (%zu more bytes in --json)", rest.size);
}

static void add_readable(struct buffer *out, struct cursor line)
{
    _auto_json_ json_t *event = json_loadb((const char *)line.data, line.size, JSON_ALLOW_NUL, NULL);
    const char *name;
    json_t *value;

    event_add_name(event, out);
    for (const char *const *field = (const char *const[]){"time", "sandbox", "key", "type", NULL}; *field;
         field++) {
        buffer_add_text(out, " ");
        text_add_printable(out, cursor_of_string(json_string_value(json_object_get(event, *field)) ?: "-"));
    }
    json_object_foreach (json_object_get(event, "data"), name, value) {
        buffer_add_text(out, " ");
        text_add_printable(out, cursor_of_string(name));
        buffer_add_text(out, "=");
        add_value(out, value);
    }
}

/* Byte for byte, so that its hash holds. Only an edited one has anything to escape. */
static void add_exact(struct buffer *out, struct cursor line)
{
    for (uint8_t byte; cursor_u8(&line, &byte);)
        buffer_add_u8(out, byte >= ' ' && byte <= 0x7f ? byte : '?');
}

static int show_events(struct command *command, struct error *err)
{
    struct audit *audit = container_of(command, struct audit, command);
    bool has_shown = false;

    /* Silence would pass for "it never happened". A newer server may know the type, so this only warns. */
    if (event_types_check(buffer_text(&audit->types), err) < 0)
        cli_fail("--type: %s", err->message);
    for (int more = 1; more || (audit->follow && fiber_sleep(POLL_MS) == 0);) {
        _auto_buffer_ struct buffer text = {0};

        if ((more = remote_trail_read(&audit->trail, err)) < 0)
            return more;
        for (struct cursor rest = buffer_cursor(&audit->trail.lines), line;
             cursor_field(&rest, '\n', &line);) {
            (command->json ? add_exact : add_readable)(&text, line);
            buffer_add_text(&text, "\n");
        }
        if (text.size > 0 && console_write(STDOUT_FILENO, buffer_cursor(&text), err) < 0)
            return err->code;
        has_shown |= text.size > 0;
    }
    if (!has_shown && !audit->follow && !command->json)
        cli_fail("no event of the team matches; the server's own key reads another's with --team");
    return 0;
}

static int verify(struct command *command, struct error *err)
{
    return verify_trail(command, &container_of(command, struct audit, command)->asked, err);
}

static int show_output(struct command *command, struct error *err)
{
    struct audit *audit = container_of(command, struct audit, command);
    _auto_buffer_ struct buffer output = {0}, text = {0};
    size_t filters_size = audit->trail.filters.size;

    remote_trail_seek(&audit->trail, audit->number - 1);
    remote_trail_filter(&audit->trail, "node", audit->asked.node);
    remote_trail_filter(&audit->trail, "limit", "1");
    if (remote_trail_read(&audit->trail, err) < 0)
        return err->code;
    buffer_truncate(&audit->trail.filters, filters_size);

    _auto_json_ json_t *event = json_loads(buffer_text(&audit->trail.lines), JSON_ALLOW_NUL, NULL);
    const json_t *kept = json_object_get(json_object_get(event, "data"), "output");
    if ((uint64_t)json_get_integer(event, "seq") != audit->number)
        return error_set(err, -ENOENT, "no output is kept with event \"%" PRIu64 "\"", audit->number);
    if (remote_trail_read_output(&audit->trail, event, &output, err) < 0)
        return err->code;
    if (command->json)
        return console_write_json(json_pack("{so}", "output", json_bytes(buffer_cursor(&output))), err);
    if (json_get_integer(kept, "size") > (int64_t)output.size)
        cli_fail("these are the start and the end of %" PRId64 " bytes", json_get_integer(kept, "size"));
    if (!isatty(STDOUT_FILENO))
        return console_write(STDOUT_FILENO, buffer_cursor(&output), err);
    for (struct cursor rest = buffer_cursor(&output), line; cursor_field(&rest, '\n', &line);) {
        text_add_printable(&text, line);
        buffer_add_text(&text, "\n");
    }
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static bool read_since(const char *text, char ret[RFC3339_SIZE])
{
    _auto_free_ char *midnight = xasprintf("%sT00:00:00Z", text);
    uint64_t ago_ms;
    int64_t ms;

    if (units_parse_duration(text, &ago_ms))
        ms = clock_unix_ms() - (int64_t)MIN_OF(ago_ms, (uint64_t)clock_unix_ms());
    else if (!rfc3339_parse(text, &ms) && !rfc3339_parse(midnight, &ms))
        return false;
    rfc3339_format(ms, ret);
    return true;
}

/* As event_add_name() writes it. */
static bool read_event_name(struct audit *audit, char *name)
{
    char *colon = name ? strchr(name, ':') : NULL;

    if (colon) {
        *colon = '\0';
        audit->asked.node = name;
        name = colon + 1;
    }
    return name && text_to_u64(cursor_of_string(name), &audit->number) && audit->number > 0;
}

static int read_option(struct audit *audit, int option, char **argv)
{
    if (option == 'f')
        audit->follow = true;
    else if (option == OPTION_TYPE)
        buffer_printf(&audit->types, "%s%s", audit->types.size > 0 ? "," : "", optarg);
    else if (option == OPTION_TEAM)
        audit->asked.team = optarg;
    else if (option == OPTION_NODE)
        audit->asked.node = optarg;
    else if (option == OPTION_SINCE)
        return read_since(optarg, audit->since)
                   ? GO_ON
                   : cli_wrong_call(usage, "--since takes a time such as 2030-01-31T12:00:00Z, a date, or a "
                                           "duration such as 2h");
    else if (option == OPTION_HEAD)
        return verification_add_heads(&audit->asked, optarg)
                   ? GO_ON
                   : cli_wrong_call(usage,
                                    "--head takes a number, a colon and a hash, as verify prints them");
    else
        return command_common_option(&audit->command, option, argv);
    return GO_ON;
}

int command_audit(int argc, char **argv)
{
    static const struct option options[] = {{"follow", no_argument, NULL, 'f'},
                                            {"since", required_argument, NULL, OPTION_SINCE},
                                            {"type", required_argument, NULL, OPTION_TYPE},
                                            {"node", required_argument, NULL, OPTION_NODE},
                                            {"head", required_argument, NULL, OPTION_HEAD},
                                            {"team", required_argument, NULL, OPTION_TEAM},
                                            COMMON_OPTIONS};
    _auto_(audit_free) struct audit audit = {.command.usage = usage};

    for (int option, status; (option = getopt_long(argc, argv, ":fh", options, NULL)) != -1;)
        if ((status = read_option(&audit, option, argv)) != GO_ON)
            return status;

    const char *word = argv[optind];
    bool verifies = word && text_equal(word, "verify"), outputs = word && text_equal(word, "output");
    if (argc - optind > 1 + outputs || (audit.asked.kept && !verifies))
        return cli_wrong_call(usage, "audit takes one sandbox at most, and --head only with verify");
    if ((verifies || outputs) && (audit.follow || *audit.since || audit.types.size > 0))
        return cli_wrong_call(usage, "%s takes no --follow, --since or --type", word);
    if (outputs && !read_event_name(&audit, argv[optind + 1]))
        return cli_wrong_call(usage, "output needs the number of an event, which starts its line");

    audit.trail.server = &audit.command.server;
    remote_trail_filter(&audit.trail, "team", audit.asked.team);
    if (verifies || outputs)
        return command_perform(&audit.command, verifies ? verify : show_output);
    remote_trail_filter(&audit.trail, "node", audit.asked.node);
    remote_trail_filter(&audit.trail, "sandbox", word);
    remote_trail_filter(&audit.trail, "since", *audit.since ? audit.since : NULL);
    remote_trail_filter(&audit.trail, "type", audit.types.size > 0 ? buffer_text(&audit.types) : NULL);
    return command_perform(&audit.command, show_events);
}
