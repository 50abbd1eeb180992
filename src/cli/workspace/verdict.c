#include "cli/workspace/verdict.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>

bool was_changed_outside(const struct workspace *record, const struct change *change,
                         const struct host_file *file)
{
    _auto_json_ json_t *key = json_text(change->path);
    const json_t *known = json_object_get(record->known, json_string_value(key));

    if (json_is_string(known))
        return !text_equal(json_string_value(known), file->fingerprint.text);
    if (record->baseline)
        return !text_equal(fingerprint_of(&change->before).text, file->fingerprint.text);
    /* A mount keeps no old bytes to compare with. But no program can set a file's change time. */
    const json_t *inode = json_object_get(record->census, change->path);
    if (!file->st.st_mode)
        return known || change->before.mode || inode;
    /* An old file may have come with a folder that was moved there. */
    if (inode && (ino_t)json_integer_value(inode) != file->st.st_ino)
        return true;
    return !change->before.mode || (!S_ISDIR(file->st.st_mode) && host_file_is_newer(file, record->began_ns));
}

static bool has_or_gets(const struct application *self, struct cursor folder, const char *name)
{
    _auto_free_ char *path = xasprintf("%.*s%s", (int)folder.size, folder.data, name);
    _auto_close_ int fd = host_open_parent(self->root_fd, path, false);
    const struct change *change = changes_find(self->changes, path);

    return (change && change->after.mode) || (fd >= 0 && faccessat(fd, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0);
}

/* By these git knows a repository's own folder under any name, and would obey the settings in it. */
static bool is_git_folder(const struct application *self, struct cursor folder, json_t *answers)
{
    const json_t *answer = json_object_getn(answers, (const char *)folder.data, folder.size);
    bool is_one = answer ? json_is_true(answer)
                         : has_or_gets(self, folder, "HEAD") &&
                               (has_or_gets(self, folder, "commondir") ||
                                (has_or_gets(self, folder, "refs") && has_or_gets(self, folder, "objects")));

    json_object_setn_new_nocheck(answers, (const char *)folder.data, folder.size, json_boolean(is_one));
    return is_one;
}

static const char *why_left_out(const struct application *self, const char *path, json_t *answers)
{
    _auto_free_ char *whole = xasprintf("%s/%s", self->record->folder[1] ? self->record->folder : "", path);
    struct error ignored;
    const char *records = workspaces_folder(&ignored);

    if (records && path_is_within(whole, records))
        return "hutch keeps its records of workspaces there";
    for (size_t size = 0; path[size]; size++)
        if ((size == 0 || path[size - 1] == '/') && is_git_folder(self, cursor_of(path, size), answers))
            return "its folder is a git repository's own";
    return NULL;
}

static const struct verdict *verdict_on(const struct application *self, const char *path, size_t size)
{
    _auto_free_ char *copy = xmemdup(path, size);
    const struct change *change = changes_find(self->changes, copy);

    return change ? &self->verdicts[change - self->changes->items] : NULL;
}

static const struct change *change_of(const struct application *self, const struct verdict *verdict)
{
    return &self->changes->items[verdict - self->verdicts];
}

/* A folder comes before its contents, so it has been judged. */
static bool will_have_its_folder(const struct application *self, const char *path,
                                 const struct host_file *file)
{
    for (const char *slash = path; (slash = strchr(slash, '/')); slash++) {
        const struct verdict *above = verdict_on(self, path, (size_t)(slash - path));

        if (above && (above->kind == VERDICT_WRITE || above->kind == VERDICT_STOP)
                ? !S_ISDIR(change_of(self, above)->after.mode)
                : (size_t)(slash - path) == file->obstacle_size)
            return false;
    }
    return true;
}

static void stop(struct verdict *verdict, const char *reason, bool force_helps)
{
    verdict->kind = VERDICT_STOP;
    verdict->reason = reason;
    verdict->force_helps = force_helps;
}

static bool may_write_beside(const struct application *self, const char *path)
{
    _auto_free_ char *nearest = xstrdup(path);

    for (;;) {
        _auto_close_ int fd = host_open_parent(self->root_fd, nearest, false);

        if (fd >= 0 || !strchr(nearest, '/'))
            return fd >= 0 && faccessat(fd, ".", W_OK | X_OK, 0) == 0;
        *strrchr(nearest, '/') = '\0';
    }
}

static const char *describe_conflict(const struct workspace *record, const struct change *change,
                                     const struct host_file *file)
{
    if (!file->st.st_mode)
        return "it was deleted outside since the sandbox began";
    /* As with the output of an earlier build, which git ignores. */
    if (record->baseline && !change->before.mode && !host_file_is_newer(file, record->began_ns))
        return "the folder has another, which was left out of the copy";
    return "it was changed outside since the sandbox began";
}

static int judge(const struct application *self, const struct change *change, struct verdict *verdict,
                 json_t *answers, struct error *err)
{
    const struct host_file *file = &verdict->file;

    if ((verdict->reason = why_left_out(self, change->path, answers))) {
        verdict->kind = VERDICT_LEAVE_OUT;
        return 0;
    }
    if (host_file_look(self->root_fd, change->path, &verdict->file, err) < 0)
        return err->code;
    if (text_equal(fingerprint_of(&change->after).text, file->fingerprint.text))
        return 0;
    if (change->after.mode && !will_have_its_folder(self, change->path, file))
        stop(verdict, "a symlink or a file stands where its folder should be", false);
    else if (!self->overwrites && was_changed_outside(self->record, change, file))
        stop(verdict, describe_conflict(self->record, change, file), true);
    else if (!may_write_beside(self, change->path))
        stop(verdict, "you may not write to its folder", false);
    else
        verdict->kind = VERDICT_WRITE;
    return 0;
}

static bool will_be_empty(const struct application *self, const char *path)
{
    _auto_close_ int parent_fd = host_open_parent(self->root_fd, path, false);
    _auto_(folder_close) DIR *folder = parent_fd < 0 ? NULL : folder_open(parent_fd, last_name_of(path));

    for (struct dirent *entry; folder && (entry = folder_next(folder));) {
        _auto_free_ char *inside = xasprintf("%s/%s", path, entry->d_name);
        const struct verdict *verdict = verdict_on(self, inside, strlen(inside));

        if (!verdict || verdict->kind != VERDICT_WRITE)
            return false;
    }
    return folder != NULL;
}

/* A folder may hold what the sandbox never saw, or what stays. That is not deleted with it. */
static void spare_full_folders(const struct application *self)
{
    for (size_t i = self->changes->count; i-- > 0;) {
        const struct change *change = &self->changes->items[i];
        struct verdict *verdict = &self->verdicts[i];

        if (verdict->kind != VERDICT_WRITE || !S_ISDIR(verdict->file.st.st_mode) ||
            will_be_empty(self, change->path))
            continue;
        if (change->after.mode)
            stop(verdict, "it would replace a folder that holds other files", false);
        else
            verdict->kind = VERDICT_NOTHING;
    }
}

int verdicts_reach(struct application *self, struct error *err)
{
    _auto_json_ json_t *answers = json_object();

    self->verdicts = xcalloc(self->changes->count + 1, sizeof *self->verdicts);
    for (size_t i = 0; i < self->changes->count; i++)
        if (self->changes->items[i].is_chosen &&
            judge(self, &self->changes->items[i], &self->verdicts[i], answers, err) < 0)
            return err->code;
    spare_full_folders(self);
    return 0;
}
