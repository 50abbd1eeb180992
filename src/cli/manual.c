/* The manual page, in roff. */
#include "base/config.h"
#include "base/text.h"
#include "cli/help_text.h"

#include <ctype.h>
#include <stdio.h>

static const char usage[] =
    "usage: hutch manual\n"
    "Prints the manual page, which \"meson install\" installs. To read it without that:\n\n"
    "  hutch manual | man -l -\n";

static const char beginning[] =
    ".TH HUTCH 1 \"\" \"hutch " HUTCH_VERSION "\"\n"
    ".ad l\n.nh\n"
    ".SH NAME\n"
    "hutch \\- disposable computers for AI agents, on your own machine\n"
    ".SH SYNOPSIS\n"
    "\\fBhutch\\fR \\fICOMMAND\\fR [\\fIOPTION\\fR]...\n"
    ".SH DESCRIPTION\n"
    "\\fBhutch serve\\fR runs a server of sandboxes, which E2B's SDKs and MCP clients can use.\n"
    "The commands that work on sandboxes are clients of its API, and so work from another machine too.\n"
    ".SH COMMANDS\n";

static const char ending[] =
    ".SH ENVIRONMENT\n"
    ".TP\n\\fBE2B_API_URL\\fR, \\fBE2B_SANDBOX_URL\\fR, \\fBE2B_API_KEY\\fR\n"
    "The server to use, and its key. \\fBhutch env\\fR prints them.\n"
    "Without them, commands use the server that runs from the default state folder.\n"
    ".SH FILES\n"
    ".TP\n\\fI" DEFAULT_STATE_DIR "\\fR\nThe default state folder.\n"
    ".SH EXIT STATUS\n"
    "0 when done, 1 after a failure, and 2 for a wrong call.\n"
    "\\fBrun\\fR and \\fBexec\\fR pass on the status of their command.\n";

/* roff would turn these into typographer's marks, which no shell takes. */
static void add_escaped(struct buffer *out, struct cursor text)
{
    static const char *const escapes[] = {['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq", ['`'] = "\\(ga",
                                          ['"'] = "\\(dq", ['~'] = "\\(ti", ['^'] = "\\(ha"};

    for (uint32_t c; utf8_next(&text, &c);) {
        if (c >= ARRAY_SIZE(escapes))
            buffer_printf(out, "\\[u%04X]", c);
        else if (escapes[c])
            buffer_add_text(out, escapes[c]);
        else
            buffer_add_u8(out, (uint8_t)c);
    }
}

/* The empty character keeps a leading dot from being a request. */
static void add_line(struct buffer *out, const char *text)
{
    buffer_add_text(out, "\\&");
    add_escaped(out, cursor_of_string(text));
    buffer_add_text(out, "\n");
}

/* What is typed as it stands is bold, and what stands for something is italic. */
static void add_syntax(struct buffer *out, const char *text)
{
    buffer_add_text(out, "\\&");
    while (*text) {
        size_t literal = strspn(text, "abcdefghijklmnopqrstuvwxyz-"), length = literal;

        while (!literal && isupper((uint8_t)text[length]))
            length++;
        buffer_add_text(out, literal ? "\\fB" : length ? "\\fI" : "");
        add_escaped(out, cursor_of(text, length ?: 1));
        buffer_add_text(out, length ? "\\fR" : "");
        text += length ?: 1;
    }
    buffer_add_text(out, "\n");
}

static int add_command(struct buffer *out, const struct subcommand *command, struct error *err)
{
    _auto_(help_text_free) struct help_text help = {0};
    json_t *item;
    size_t i;

    if (help_text_read(command, &help, err) < 0)
        return err->code;
    buffer_printf(out, ".SS %s\n", command->name);
    json_array_foreach (help.synopses, i, item) {
        buffer_printf(out, "%s\\fBhutch %s\\fR\n", i > 0 ? ".br\n" : "", command->name);
        add_syntax(out, json_string_value(item));
    }
    json_array_foreach (help.parts, i, item) {
        const char *term = json_get_text(item, "term"), *example = json_get_text(item, "example");

        buffer_add_text(out, *term ? ".TP\n" : *example ? ".IP\n" : ".PP\n");
        if (*term)
            add_syntax(out, term);
        add_line(out, *example ? example : json_get_text(item, "text"));
    }
    return 0;
}

int command_manual(int argc, char **argv)
{
    _auto_buffer_ struct buffer page = {0};
    struct error err;

    if (argc == 2 && (text_equal(argv[1], "--help") || text_equal(argv[1], "-h")))
        return fputs(usage, stdout) < 0;
    if (argc > 1)
        return cli_wrong_call(usage, "manual takes no argument");
    buffer_add_text(&page, beginning);
    for (size_t i = 0; i < subcommand_count; i++)
        if (subcommands[i].summary && add_command(&page, &subcommands[i], &err) < 0)
            return cli_fail("%s", err.message);
    buffer_add_text(&page, ending);
    return fputs(buffer_text(&page), stdout) < 0 || fflush(stdout) != 0 ? cli_fail("cannot print the manual")
                                                                        : EXIT_SUCCESS;
}
