#include "cli/workspace/choice.h"

#include "base/text.h"
#include "cli/workspace/contents.h"
#include "cli/workspace/git_names.h"
#include "tree/path.h"

/* As `diff` prints it, or as either side would write it in full. Adds it as a string, "" for the workspace.
 */
static int read_path(const struct workspace *record, const char *given, struct buffer *paths,
                     struct error *err)
{
    const char *folder = record->folder[1] ? record->folder : "";
    _auto_buffer_ struct buffer whole = {0};

    buffer_add_text(&whole, *given == '/' ? "" : folder);
    path_add(&whole, given);

    const char *top = *given == '/' && !path_is_within(buffer_text(&whole), folder) ? WORKSPACE_PATH : folder;
    if (!*given || !path_is_within(buffer_text(&whole), top))
        return error_set(err, -EINVAL, "\"%s\" is not in the workspace: name a path as \"hutch diff\" does",
                         given);

    const char *path = buffer_text(&whole) + MIN_OF(strlen(top) + 1, whole.size);
    if (path_passes_git(path) && !text_equal(path, ".git"))
        return error_set(err, -EPERM,
                         "nothing under a .git is applied: name .git itself for a bundle of the commits");
    buffer_add_string(paths, path);
    return 0;
}

/* The server lists only what is beneath a path, so it and the way to it are taken to have changed. */
static int list_each(struct changes *changes, struct cursor paths, struct error *err)
{
    _auto_json_ json_t *ways = json_object();

    for (const char *path; cursor_string(&paths, &path);) {
        if (*path && changes_add_beneath(changes, path, err) < 0)
            return err->code;
        if (!*path || changes->is_truncated)
            return error_set(
                err, -E2BIG,
                "%s has too many changes to list: name the files and folders in it that you want",
                *path ? path : "the workspace");
        for (size_t size = 1; size <= strlen(path); size++) {
            _auto_json_ json_t *key =
                !path[size] || path[size] == '/' ? json_bytes(cursor_of(path, size)) : NULL;

            if (key)
                json_object_set_new(ways, json_string_value(key), json_true());
        }
    }
    changes_add_unlisted(changes, ways);
    changes->is_truncated = true;
    return 0;
}

/* A file may have become the folder that it needs. */
static void choose_way(struct changes *changes, const char *path)
{
    for (struct change *change = changes->items; change < changes->items + changes->count; change++)
        if (path_is_within(path, change->path) && !path_passes_git(change->path) &&
            (S_ISDIR(change->after.mode) || (!change->after.mode && !change->before.mode)))
            change->is_chosen = true;
}

static int choose(const struct application *self, const char *path, struct error *err)
{
    _auto_json_ json_t *key = json_text(path);
    struct host_file file;

    if (changes_choose(self->changes, path) > 0) {
        choose_way(self->changes, path);
        return 0;
    }
    if (!*path || text_equal(path, ".git") || json_object_get(self->record->known, json_string_value(key)))
        return 0;
    if (host_file_look(self->root_fd, path, &file, err) < 0)
        return err->code;
    return file.st.st_mode
               ? 0
               : error_set(err, -ENOENT,
                           "there is no \"%s\" in the workspace: \"hutch diff %s\" lists the changes", path,
                           self->changes->sandbox->id);
}

int choice_make(struct application *self, const struct remote_sandbox *sandbox, char *const *given,
                bool *ret_wants_commits, struct error *err)
{
    const struct workspace *record = self->record;
    _auto_buffer_ struct buffer paths = {0};
    const char *path;

    if (!*given)
        buffer_add_string(&paths, "");
    for (; *given; given++)
        if (read_path(record, *given, &paths, err) < 0)
            return err->code;
    if (changes_list(sandbox, record->baseline, self->changes, err) < 0 ||
        (self->changes->is_truncated && list_each(self->changes, buffer_cursor(&paths), err) < 0))
        return err->code;
    /* What was applied, and has since been taken back inside, no longer differs from the fresh copy. */
    if (record->baseline)
        changes_add_unlisted(self->changes, record->known);
    for (struct cursor rest = buffer_cursor(&paths); cursor_string(&rest, &path);) {
        *ret_wants_commits |= !*path || text_equal(path, ".git");
        if (choose(self, path, err) < 0)
            return err->code;
    }
    return contents_fetch(self->changes, SIDE_AFTER, err)
               ?: record->baseline || self->changes->is_truncated
                  ? contents_fetch(self->changes, SIDE_BEFORE, err)
                  : 0;
}
