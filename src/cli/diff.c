#include "base/text.h"
#include "cli/client/console.h"
#include "cli/client/sandbox_command.h"
#include "cli/workspace/census.h"
#include "cli/workspace/contents.h"
#include "cli/workspace/patch.h"
#include "cli/workspace/verdict.h"
#include "http/url.h"

static const char usage[] =
    "usage: hutch diff [OPTION]... ID [SNAPSHOT]\n"
    "Lists the paths that a sandbox has added (A), modified (M) or deleted (D) since its template,\n"
    "or since a snapshot. If it has a workspace, lists those in the workspace.\n\n"
    "      --patch             print a unified diff of the text files; for a workspace, one for git apply\n"
    "      --root              look at all of the sandbox, though it has a workspace\n" COMMON_USAGE;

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
static int print_patch(struct cursor patch, struct error *err)
{
    _auto_buffer_ struct buffer shown = {0};

    if (!isatty(STDOUT_FILENO))
        return console_write(STDOUT_FILENO, patch, err);
    for (struct cursor rest = patch; rest.size > 0;) {
        size_t length = 0;
        uint8_t blank;

        while (length < rest.size && rest.data[length] != '\n' && rest.data[length] != '\t')
            length++;
        text_add_printable(&shown, cursor_take(&rest, length));
        if (cursor_u8(&rest, &blank))
            buffer_add_u8(&shown, blank);
    }
    return console_write(STDOUT_FILENO, buffer_cursor(&shown), err);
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
    if (self->patch) {
        text_add_unicode_as_bytes(&text, cursor_of_string(reply_text(diff, "patch")));
        return print_patch(buffer_cursor(&text), err);
    }
    format_changes(changes, &text);
    return console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int show_root(struct sandbox_command *self, struct error *err)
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

/* A mount has no older side than the folder as it is now. */
static void warn_of_outside_changes(const struct workspace *record, const struct changes *changes)
{
    struct error ignored;
    _auto_close_ int root_fd =
        record->folder && !record->baseline ? workspace_open_folder(record, &ignored) : -1;
    struct host_file file;

    for (const struct change *change = changes->items;
         root_fd >= 0 && change < changes->items + changes->count; change++)
        if (change->is_chosen && host_file_look(root_fd, change->path, &file, &ignored) == 0 &&
            was_changed_outside(record, change, &file))
            cli_fail("%.300s was changed outside too, and the patch would undo that", change->path);
}

static int show_workspace_patch(const struct sandbox_command *self, struct changes *changes,
                                struct error *err)
{
    _auto_buffer_ struct buffer patch = {0};

    if (contents_fetch(changes, SIDE_BEFORE, err) < 0 || contents_fetch(changes, SIDE_AFTER, err) < 0)
        return err->code;
    for (const struct change *change = changes->items; change < changes->items + changes->count; change++) {
        if (change->is_chosen && patch_add(change, &patch, err) < 0)
            return err->code;
        if (self->command.json)
            continue;
        if (print_patch(buffer_cursor(&patch), err) < 0)
            return err->code;
        buffer_truncate(&patch, 0);
    }
    if (!self->command.json)
        return 0;
    return console_write_json(json_pack("{so sb so}", "changes", changes_describe(changes), "truncated",
                                        changes->is_truncated, "patch", json_bytes(buffer_cursor(&patch))),
                              err);
}

static int show_workspace(const struct sandbox_command *self, const struct workspace *record,
                          struct error *err)
{
    _auto_changes_ struct changes changes = {0};
    _auto_buffer_ struct buffer lines = {0};
    int r = changes_list(&self->sandbox, record->baseline, &changes, err);

    if (r < 0)
        return r;
    changes_choose(&changes, "");
    if (self->patch) {
        r = show_workspace_patch(self, &changes, err);
        warn_of_outside_changes(record, &changes);
    } else if (self->command.json) {
        r = console_write_json(changes_describe(&changes), err);
    } else {
        changes_format(&changes, SIZE_MAX, &lines);
        r = console_write(STDOUT_FILENO, buffer_cursor(&lines), err);
    }
    return r == 0 && changes.is_truncated ? cli_fail("this is only a part: a diff stops after 100,000 paths")
                                          : r;
}

/* That needs no record, so it serves for a fork, and for other users too. */
static bool has_mounted_workspace(const struct remote_sandbox *sandbox)
{
    _auto_json_ json_t *description = NULL;
    const json_t *share;
    struct error ignored;
    size_t i;

    remote_sandbox_control(sandbox, "GET", "", NULL, &description, &ignored);
    json_array_foreach (json_object_get(description, "shares"), i, share)
        if (text_equal(reply_text(share, "path"), WORKSPACE_PATH) &&
            text_equal(reply_text(share, "mode"), "copy-on-write"))
            return true;
    return false;
}

static int show_diff(struct sandbox_command *self, struct error *err)
{
    _auto_workspace_ struct workspace record = {0};

    if (self->root || self->word_count > 1)
        return show_root(self, err);

    int r = workspace_load(&self->sandbox, &record, err);
    if (r < 0 && r != -ENOENT)
        return r;
    if (r == 0 && self->patch)
        record.census = census_load(&self->sandbox);
    return r == 0 || has_mounted_workspace(&self->sandbox) ? show_workspace(self, &record, err)
                                                           : show_root(self, err);
}

int command_diff(int argc, char **argv)
{
    static const struct option options[] = {
        {"patch", no_argument, NULL, OPTION_PATCH}, {"root", no_argument, NULL, OPTION_ROOT}, COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;
    /* An empty word is a variable that was not set, and does not mean the template. */
    return self.word_count == 1 || (self.word_count == 2 && *self.words[1])
               ? sandbox_command_perform(&self, show_diff)
               : cli_wrong_call(usage, "diff needs a sandbox's id, and at most one snapshot's");
}
