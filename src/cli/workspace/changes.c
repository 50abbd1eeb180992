#include "cli/workspace/changes.h"

#include "base/memory.h"
#include "base/text.h"
#include "cli/cli.h"
#include "cli/client/path.h"
#include "cli/workspace/contents.h"
#include "cli/workspace/git_names.h"
#include "http/url.h"

mode_t git_mode_of(mode_t mode)
{
    return S_ISREG(mode) ? S_IFREG | (mode & S_IXUSR ? 0755 : 0644) : mode & S_IFMT;
}

void changes_free(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free(changes->items[i].path);
    free(changes->items);
    spools_free(&changes->spools);
}

static int by_path(const void *first, const void *second)
{
    const uint8_t *a = (const uint8_t *)((const struct change *)first)->path;
    const uint8_t *b = (const uint8_t *)((const struct change *)second)->path;

    while (*a && *a == *b)
        a++, b++;
    return (*a == '/' ? 1 : *a ? *a + 1 : 0) - (*b == '/' ? 1 : *b ? *b + 1 : 0);
}

struct change *changes_find(const struct changes *changes, const char *path)
{
    const struct change key = {.path = (char *)path};

    return changes->count > 0 ? bsearch(&key, changes->items, changes->count, sizeof key, by_path) : NULL;
}

static bool has_plain_names(const char *path)
{
    for (;; path++) {
        _auto_free_ char *name = xmemdup(path, strcspn(path, "/"));

        if (!path_is_plain_name(name))
            return false;
        if (!*(path += strlen(name)))
            return true;
    }
}

/* A pipe, socket or device cannot come back, and so counts as nothing. */
static mode_t read_mode(const json_t *entry, const char *type_key, const char *mode_key)
{
    const char *type = json_string_value(json_object_get(entry, type_key)) ?: reply_text(entry, "type");
    mode_t permissions = (mode_t)json_integer_value(json_object_get(entry, mode_key)) & 0777;

    return text_equal(type, "file")        ? S_IFREG | permissions
           : text_equal(type, "directory") ? S_IFDIR | permissions
           : text_equal(type, "symlink")   ? S_IFLNK
                                           : 0;
}

static int add_listed(struct changes *changes, const json_t *entry, struct error *err)
{
    _auto_buffer_ struct buffer whole = {0};
    const char *kind = reply_text(entry, "change");
    struct change change = {
        .before.mode = text_equal(kind, "added") ? 0 : read_mode(entry, "oldType", "oldMode"),
        .after.mode = text_equal(kind, "deleted") ? 0 : read_mode(entry, "type", "mode"),
        .content_differs = !json_is_false(json_object_get(entry, "contentChanged")),
    };

    text_add_unicode_as_bytes(&whole, cursor_of_string(reply_text(entry, "path")));

    const char *path = text_after(buffer_text(&whole), WORKSPACE_PATH "/");
    if (!path)
        return 0;
    if (strlen(buffer_text(&whole)) != whole.size || !has_plain_names(path))
        return error_set(err, -EPROTO, "the server lists \"%.200s\", which is no path in the workspace",
                         path);
    if (git_mode_of(change.before.mode) == git_mode_of(change.after.mode) &&
        (!change.content_differs || !change.after.mode || S_ISDIR(change.after.mode)))
        return 0;
    change.path = xstrdup(path);
    changes->items[changes->count++] = change;
    return 0;
}

int changes_add_beneath(struct changes *changes, const char *folder, struct error *err)
{
    _auto_buffer_ struct buffer suffix = {0};
    _auto_json_ json_t *reply = NULL, *as_text = json_text(folder);
    size_t kept = 0;

    buffer_printf(&suffix, "/diff?path=" WORKSPACE_PATH "%s", *folder ? "/" : "");
    url_encode(&suffix, json_string_value(as_text));
    buffer_add_text(&suffix, "&snapshot=");
    url_encode(&suffix, changes->baseline ?: "");
    if (remote_sandbox_call_native(changes->sandbox, "GET", buffer_text(&suffix), NULL, &reply, err) < 0)
        return err->code;

    const json_t *listed = json_object_get(reply, "changes");
    if (!json_is_array(listed))
        return error_set(err, -EPROTO, "the server's reply holds no changes");
    changes->lacks_folder = json_is_true(json_object_get(reply, "folderMissing"));
    changes->is_truncated = json_is_true(json_object_get(reply, "truncated"));
    changes->items =
        xrealloc(changes->items, (changes->count + json_array_size(listed) + 1) * sizeof *changes->items);
    for (size_t i = 0; i < json_array_size(listed); i++)
        if (add_listed(changes, json_array_get(listed, i), err) < 0)
            return err->code;
    qsort(changes->items, changes->count, sizeof *changes->items, by_path);
    for (size_t i = 0; i < changes->count; i++)
        if (kept > 0 && by_path(&changes->items[kept - 1], &changes->items[i]) == 0)
            free(changes->items[i].path);
        else
            changes->items[kept++] = changes->items[i];
    changes->count = kept;
    return 0;
}

int changes_list(const struct remote_sandbox *sandbox, const char *baseline, struct changes *ret,
                 struct error *err)
{
    *ret = (struct changes){.sandbox = sandbox, .baseline = baseline};

    int r = changes_add_beneath(ret, "", err);
    if (r == -ENOENT && baseline && !remote_sandbox_is_gone(sandbox))
        return error_set(err, r,
                         "the snapshot %s, which the copy's changes are told from, was deleted: fetch the "
                         "files with \"hutch resume\" and \"hutch cp %s:" WORKSPACE_PATH " DIR\"",
                         baseline, sandbox->id);
    if (r == 0 && ret->lacks_folder)
        cli_fail("the server cannot reach the workspace's folder as it was shared, so all that the sandbox "
                 "wrote counts as added, and what it deleted is missing");
    return r;
}

void changes_add_unlisted(struct changes *changes, json_t *paths)
{
    size_t count = changes->count;
    const char *key;
    json_t *value;

    changes->items = xrealloc(changes->items, (count + json_object_size(paths) + 1) * sizeof *changes->items);
    json_object_foreach (paths, key, value) {
        _auto_buffer_ struct buffer path = {0};

        text_add_unicode_as_bytes(&path, cursor_of_string(key));
        if (has_plain_names(buffer_text(&path)) && !changes_find(changes, buffer_text(&path)))
            changes->items[count++] = (struct change){.path = buffer_take_text(&path)};
    }
    changes->count = count;
    qsort(changes->items, count, sizeof *changes->items, by_path);
}

size_t changes_choose(struct changes *changes, const char *path)
{
    size_t count = 0;

    for (size_t i = 0; i < changes->count; i++) {
        struct change *change = &changes->items[i];

        if ((!*path || path_is_within(change->path, path)) && !path_passes_git(change->path)) {
            change->is_chosen = true;
            count++;
        }
    }
    return count;
}

bool changes_move_refs(const struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++) {
        const char *path = text_after(changes->items[i].path, ".git/");

        if (path && S_ISREG(changes->items[i].after.mode) &&
            (text_after(path, "refs/heads/") || text_after(path, "refs/tags/") || text_equal(path, "HEAD") ||
             text_equal(path, "packed-refs") || text_after(path, "reftable/")))
            return true;
    }
    return false;
}

static bool is_only_folder(const struct change *change)
{
    return (S_ISDIR(change->before.mode) || !change->before.mode) &&
           (S_ISDIR(change->after.mode) || !change->after.mode);
}

static bool is_named(const struct changes *changes, size_t i)
{
    const struct change *change = &changes->items[i];

    return change->is_chosen && !(is_only_folder(change) && i + 1 < changes->count &&
                                  path_is_within(change[1].path, change->path));
}

void changes_format(const struct changes *changes, size_t most, struct buffer *out)
{
    size_t count = 0;

    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];

        if (!is_named(changes, i) || count++ >= most)
            continue;
        buffer_add_text(out, !change->before.mode ? "A " : !change->after.mode ? "D " : "M ");
        text_add_printable(out, cursor_of_string(change->path));
        buffer_add_text(out, is_only_folder(change) ? "/\n" : "\n");
    }
    if (count > most)
        buffer_printf(out, "and %s%zu more\n", changes->is_truncated ? "over " : "", count - most);
}

json_t *changes_describe(const struct changes *changes)
{
    json_t *list = json_array();

    for (size_t i = 0; i < changes->count; i++) {
        const struct change *change = &changes->items[i];
        mode_t mode = change->after.mode ?: change->before.mode;

        if (is_named(changes, i))
            json_array_append_new(list, json_pack("{so so ss ss}", "id", json_text(change->path), "path",
                                                  json_text(change->path), "change",
                                                  !change->before.mode  ? "added"
                                                  : !change->after.mode ? "deleted"
                                                                        : "modified",
                                                  "type",
                                                  S_ISDIR(mode)   ? "directory"
                                                  : S_ISLNK(mode) ? "symlink"
                                                                  : "file"));
    }
    return list;
}
