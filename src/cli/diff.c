#include "base/text.h"
#include "cli/client/console.h"
#include "cli/client/sandbox_command.h"
#include "http/url.h"

static const char usage[] =
    "usage: hutch diff [OPTION]... ID [SNAPSHOT]\n"
    "Lists the paths that a sandbox has added (A), modified (M) or deleted (D) since its template,\n"
    "or since a snapshot.\n\n"
    "      --patch             print a unified diff of the text files\n" COMMON_USAGE;

static void format_changes(const json_t *changes, struct buffer *out)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *entry = json_array_get(changes, i);
        const char *change = reply_text(entry, "change");
        _auto_buffer_ struct buffer path = {0};

        text_add_unicode_as_bytes(&path, cursor_of_string(reply_text(entry, "path")));
        buffer_add_text(out, text_equal(change, "added")     ? "A "
                             : text_equal(change, "deleted") ? "D "
                                                             : "M ");
        text_add_printable(out, buffer_cursor(&path));
        buffer_add_text(out, "\n");
    }
}

/* Byte for byte, so that it applies. Only a terminal is kept from the control characters in it. */
static void format_patch(const char *patch, struct buffer *out)
{
    _auto_buffer_ struct buffer bytes = {0};

    text_add_unicode_as_bytes(isatty(STDOUT_FILENO) ? &bytes : out, cursor_of_string(patch));
    for (struct cursor rest = buffer_cursor(&bytes); rest.size > 0;) {
        size_t length = 0;
        uint8_t blank;

        while (length < rest.size && rest.data[length] != '\n' && rest.data[length] != '\t')
            length++;
        text_add_printable(out, cursor_take(&rest, length));
        if (cursor_u8(&rest, &blank))
            buffer_add_u8(out, blank);
    }
}

static int print(const struct sandbox_command *self, json_t *diff, struct error *err)
{
    json_t *changes = json_object_get(diff, "changes");
    _auto_buffer_ struct buffer text = {0};

    if (!json_is_array(changes))
        return error_set(err, -EPROTO, "the server's reply holds no changes");
    if (self->command.json) {
        for (size_t i = 0; i < json_array_size(changes); i++)
            json_object_set(json_array_get(changes, i), "id",
                            json_object_get(json_array_get(changes, i), "path"));
        return console_write_json(json_incref(self->patch ? diff : changes), err);
    }
    if (self->patch)
        format_patch(reply_text(diff, "patch"), &text);
    else
        format_changes(changes, &text);
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int show_diff(struct sandbox_command *self, struct error *err)
{
    _auto_buffer_ struct buffer suffix = {0};
    _auto_json_ json_t *diff = NULL;

    buffer_printf(&suffix, "/diff?patch=%s&snapshot=", self->patch ? "true" : "false");
    url_encode(&suffix, self->word_count > 1 ? self->words[1] : "");
    if (remote_sandbox_call_native(&self->sandbox, "GET", buffer_text(&suffix), NULL, &diff, err) < 0 ||
        print(self, diff, err) < 0)
        return err->code;
    return json_is_true(json_object_get(diff, "truncated"))
               ? cli_fail("this is only a part: a diff stops after 100,000 paths or 16 MiB of patch")
               : EXIT_SUCCESS;
}

int command_diff(int argc, char **argv)
{
    static const struct option options[] = {{"patch", no_argument, NULL, OPTION_PATCH}, COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;
    /* An empty word is a variable that was not set, and does not mean the template. */
    return self.word_count == 1 || (self.word_count == 2 && *self.words[1])
               ? sandbox_command_perform(&self, show_diff)
               : cli_wrong_call(usage, "diff needs a sandbox's id, and at most one snapshot's");
}
