#include "base/list.h"
#include "base/text.h"
#include "cli/client/console.h"
#include "cli/client/sandbox_command.h"
#include "cli/client/table.h"

static const char usage[] =
    "usage: hutch snapshot [OPTION]... ID | ls | rm SNAPSHOT...\n"
    "Saves a sandbox with its memory and processes, and prints the snapshot's id. The sandbox runs on.\n"
    "\"hutch rollback\" and \"hutch run --template\" take that id.\n\n"
    "      --name NAME[:TAG]   replaces an earlier snapshot of that name\n"
    "      --files-only        save only its files\n" COMMON_USAGE;

static json_t *with_id(json_t *snapshot)
{
    json_object_set(snapshot, "id", json_object_get(snapshot, "snapshotID"));
    return snapshot;
}

static int take_snapshot(struct sandbox_command *self, struct error *err)
{
    json_t *body =
        json_pack("{sb so*}", "memory", !self->files_only, "name", self->name ? json_text(self->name) : NULL);
    _auto_buffer_ struct buffer line = {0};
    _auto_json_ json_t *snapshot = NULL;

    if (remote_sandbox_control(&self->sandbox, "POST", "/snapshots", body, &snapshot, err) < 0)
        return err->code;
    text_add_printable(&line, cursor_of_string(reply_text(snapshot, "snapshotID")));
    buffer_add_text(&line, "\n");
    return self->command.json ? console_write_json(json_incref(with_id(snapshot)), err)
                              : console_write(STDOUT_FILENO, buffer_cursor(&line), err);
}

static int list_snapshots(struct command *command, struct error *err)
{
    static const char *const headings[] = {"SNAPSHOT", "SANDBOX", "HOLDS", "CREATED"};
    _auto_(table_free) struct table table = table_with(headings, ARRAY_SIZE(headings));
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *snapshots = NULL;
    json_t *snapshot;
    size_t i;

    if (endpoint_list(&command->server, "/snapshots", "", &snapshots, err) < 0)
        return err->code;
    json_array_foreach (snapshots, i, snapshot) {
        table_add(&table, reply_text(with_id(snapshot), "id"));
        table_add(&table, reply_text(snapshot, "sandboxID"));
        table_add(&table, json_is_true(json_object_get(snapshot, "memory")) ? "memory" : "files");
        table_add(&table, reply_text(snapshot, "createdAt"));
    }
    table_format(&table, &text);
    return command->json ? console_write_json(json_incref(snapshots), err)
                         : console_write(STDOUT_FILENO, buffer_cursor(&text), err);
}

static int remove_snapshots(struct command *command, struct error *err)
{
    return command_delete_each(command, "/templates/",
                               container_of(command, struct sandbox_command, command)->words + 1, err);
}

int command_snapshot(int argc, char **argv)
{
    static const struct option options[] = {
        {"name", required_argument, NULL, OPTION_NAME}, FILES_ONLY_OPTION, COMMON_OPTIONS};
    struct sandbox_command self = {.command.usage = usage};
    int status = sandbox_command_parse(&self, options, argc, argv);

    if (status != GO_ON)
        return status;

    bool is_ls = self.word_count > 0 && text_equal(self.words[0], "ls");
    bool is_rm = self.word_count > 0 && text_equal(self.words[0], "rm");
    if (is_rm ? self.word_count < 2 : self.word_count != 1)
        return cli_wrong_call(usage, "snapshot needs a sandbox's id, \"ls\" or \"rm SNAPSHOT\"");
    if (!is_ls && !is_rm)
        return sandbox_command_perform(&self, take_snapshot);
    if (self.name || self.files_only)
        return cli_wrong_call(usage, "--name and --files-only go with a sandbox's id");
    return command_perform(&self.command, is_ls ? list_snapshots : remove_snapshots);
}
