#include "base/list.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/client/command.h"
#include "cli/client/console.h"
#include "cli/client/signals.h"
#include "cli/workspace/bundle.h"
#include "cli/workspace/census.h"
#include "cli/workspace/choice.h"
#include "cli/workspace/git_names.h"
#include "cli/workspace/write_back.h"

#include <sys/file.h>

#define REASONS_MAX 20

static const char usage[] =
    "usage: hutch apply [OPTION]... ID [PATH]...\n"
    "Writes the changes in a sandbox's workspace, or those at the given paths, back to its folder.\n"
    "Nothing is written if one of the files was changed outside. Commits come back as a bundle.\n\n"
    "      --dry-run           check and list, but write nothing\n"
    "      --bundle FILE       put the bundle there, and not among hutch's records\n"
    "      --force             overwrite what was changed outside\n" COMMON_USAGE;

enum {
    OPTION_DRY_RUN = OPTION_FIRST_OWN,
    OPTION_FORCE,
    OPTION_BUNDLE
};

struct apply {
    struct command command;
    char **words;            /* the id, and the paths */
    const char *bundle_path; /* optional */
    bool is_dry_run;
    bool wants_commits;
    struct remote_sandbox sandbox;
    struct workspace record;
    struct changes changes;
    struct application application;
};

/* The lock is the folder's, so that two calls for it take turns. What the other applied is then read. */
static int open_folder(struct apply *self, struct error *err)
{
    int r = workspace_load(&self->sandbox, &self->record, err);

    if (r == -ENOENT)
        return remote_sandbox_control(&self->sandbox, "GET", "", NULL, NULL, err)
                   ?: error_set(
                          err, r,
                          "sandbox %s has no workspace that you made on this machine: apply where \"hutch "
                          "run --workspace\" ran, as the same user, or use \"hutch diff --patch\"",
                          self->sandbox.id);
    if (r < 0 || (r = self->application.root_fd = workspace_open_folder(&self->record, err)) < 0)
        return r;
    if (path_passes_git(self->record.folder))
        return error_set(err, -EPERM, "%s is under a .git, where nothing is applied: use \"hutch cp\"",
                         self->record.folder);
    flock(self->application.root_fd, LOCK_EX);
    workspace_free(&self->record);
    if ((r = workspace_load(&self->sandbox, &self->record, err)) == 0)
        self->record.census = census_load(&self->sandbox);
    return r;
}

/* Returns how many there are of that kind. */
static size_t tell_reasons(const struct apply *self, unsigned kind, bool *ret_force_helps)
{
    size_t count = 0;

    *ret_force_helps = true;
    for (size_t i = 0; i < self->changes.count; i++) {
        const struct verdict *verdict = &self->application.verdicts[i];

        if (verdict->kind != kind)
            continue;
        *ret_force_helps &= verdict->force_helps;
        if (count++ < REASONS_MAX)
            cli_fail("%s %.300s: %s", kind == VERDICT_STOP ? "cannot apply" : "left out",
                     self->changes.items[i].path, verdict->reason);
    }
    if (count > REASONS_MAX)
        cli_fail("and %zu more", count - REASONS_MAX);
    return count;
}

/* The workspace's own .git changes with every `git status`, and is not worth a word. */
static void tell_of_other_gits(const struct apply *self)
{
    for (const struct change *change = self->changes.items;
         change < self->changes.items + self->changes.count; change++)
        if (self->wants_commits && path_passes_git(change->path) && !path_is_within(change->path, ".git")) {
            cli_fail("left out %.300s, and all else under a .git", change->path);
            return;
        }
}

/* As changes to the folder, which need not be what they were to the sandbox. */
static json_t *describe_applied(struct apply *self, struct buffer *lines)
{
    for (size_t i = 0; i < self->changes.count; i++) {
        self->changes.items[i].is_chosen = self->application.verdicts[i].kind == VERDICT_WRITE;
        self->changes.items[i].before.mode = self->application.verdicts[i].file.st.st_mode;
    }
    changes_format(&self->changes, SIZE_MAX, lines);
    return changes_describe(&self->changes);
}

static void tell_of_bundle(const struct apply *self, const char *path, const json_t *refs)
{
    _auto_buffer_ struct buffer names = {0}, words = {0};
    bool has_branches = false;

    buffer_add_text(&words, "'");
    for (const char *c = path; *c; c++)
        buffer_printf(&words, *c == '\'' ? "'\\%c'" : "%c", *c);
    buffer_add_text(&words, "'");
    for (size_t i = 0; i < json_array_size(refs); i++) {
        const char *name = json_string_value(json_array_get(refs, i));

        has_branches |= text_after(name, "refs/heads/") != NULL;
        if (text_equal(name, "HEAD"))
            buffer_printf(&words, " HEAD:refs/remotes/hutch-%s/detached", self->sandbox.id);
    }
    if (has_branches)
        buffer_printf(&words, " 'refs/heads/*:refs/remotes/hutch-%s/*'", self->sandbox.id);
    else if (!strstr(buffer_text(&words), " HEAD:"))
        buffer_add_text(&words, " --tags");
    reply_join(refs, "", &names);
    cli_fail("the commits (%.200s) are in a bundle: git fetch %s", buffer_text(&names), buffer_text(&words));
}

static int finish(struct apply *self, struct error *err)
{
    _auto_buffer_ struct buffer lines = {0};
    _auto_json_ json_t *applied = describe_applied(self, &lines), *refs = NULL;
    _auto_free_ char *bundle = self->bundle_path
                                   ? xstrdup(self->bundle_path)
                                   : xasprintf("%s/%s.bundle", workspaces_folder(err), self->sandbox.id);
    int status = EXIT_SUCCESS;

    if (!self->command.json && console_write(STDOUT_FILENO, buffer_cursor(&lines), err) < 0)
        return err->code;
    if (self->wants_commits && !self->is_dry_run && changes_move_refs(&self->changes) &&
        bundle_make(&self->changes, &self->record, self->application.root_fd, bundle, &refs, err) < 0)
        status = cli_fail("the files are applied, but the commits cannot be fetched: %s", err->message);
    if (self->command.json)
        return console_write_json(json_pack("{ss so sO so* sO*}", "id", self->sandbox.id, "folder",
                                            json_text(self->record.folder), "changes", applied, "bundle",
                                            refs ? json_text(bundle) : NULL, "refs", refs),
                                  err)
                   ?: status;
    if (refs)
        tell_of_bundle(self, bundle, refs);
    else if (lines.size == 0 && status == EXIT_SUCCESS)
        cli_fail("there is nothing to apply to %s", self->record.folder);
    return status;
}

static int apply_changes(struct command *command, struct error *err)
{
    struct apply *self = container_of(command, struct apply, command);
    struct error unsaved;
    bool force_helps;

    if (remote_sandbox_name(&command->server, self->words[0], &self->sandbox, err) < 0 ||
        open_folder(self, err) < 0 ||
        choice_make(&self->application, &self->sandbox, self->words + 1, &self->wants_commits, err) < 0 ||
        verdicts_reach(&self->application, err) < 0)
        return err->code;
    if (tell_reasons(self, VERDICT_STOP, &force_helps) > 0)
        return cli_fail("nothing was applied: name the other paths%s",
                        force_helps ? ", or overwrite these with --force" : ", or mend these");
    tell_reasons(self, VERDICT_LEAVE_OUT, &force_helps);
    tell_of_other_gits(self);
    if (self->is_dry_run)
        return finish(self, err);

    signals_hold();
    int r = write_back(&self->application, err);
    if (workspace_save(&self->sandbox, &self->record, &unsaved) < 0)
        cli_fail("%s", unsaved.message);
    signals_release();
    return r ?: finish(self, err);
}

int command_apply(int argc, char **argv)
{
    static const struct option options[] = {{"dry-run", no_argument, NULL, OPTION_DRY_RUN},
                                            {"force", no_argument, NULL, OPTION_FORCE},
                                            {"bundle", required_argument, NULL, OPTION_BUNDLE},
                                            COMMON_OPTIONS};
    struct apply self = {.command.usage = usage, .application = {&self.record, -1, &self.changes}};
    int status = GO_ON, option;

    while (status == GO_ON && (option = getopt_long(argc, argv, ":h", options, NULL)) != -1)
        if (option == OPTION_DRY_RUN)
            self.is_dry_run = true;
        else if (option == OPTION_BUNDLE)
            self.bundle_path = optarg;
        else if (option == OPTION_FORCE)
            self.application.overwrites = true;
        else
            status = command_common_option(&self.command, option, argv);
    self.words = argv + optind;
    if (status == GO_ON)
        status = *self.words ? command_perform(&self.command, apply_changes)
                             : cli_wrong_call(usage, "apply needs a sandbox's id");
    free(self.application.verdicts);
    close_fd(&self.application.root_fd);
    changes_free(&self.changes);
    workspace_free(&self.record);
    return status;
}
