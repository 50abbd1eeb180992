#include "cli/workspace/record.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/workspace/census.h"
#include "http/url.h"
#include "wire/sha256.h"

#include <fcntl.h>
#include <time.h>

#define RECORD_VERSION 1
#define RECORD_SIZE_MAX (256 * MIB)
#define PRUNE_AFTER_SECONDS (60 * 60)
#define PRUNED_AT_ONCE 8

void workspace_free(struct workspace *record)
{
    free(record->folder);
    free(record->baseline);
    json_decref(record->known);
    json_decref(record->census);
    *record = (struct workspace){0};
}

static bool is_private(const char *path)
{
    struct stat st;

    return lstat(path, &st) == 0 && S_ISDIR(st.st_mode) && st.st_uid == geteuid() && !(st.st_mode & 022);
}

/* With `sudo -E` the home is another user's, and must not get folders of root's. */
static bool lies_in_own_folder(const char *path)
{
    _auto_free_ char *above = xstrdup(path);
    struct stat st = {0};

    while (*above && stat(above, &st) < 0)
        *strrchr(above, '/') = '\0';
    return *above && (st.st_uid == geteuid() || st.st_uid == 0);
}

static char *accept_folder(const char *path, bool may_make)
{
    if (may_make && lies_in_own_folder(path))
        folder_make(path, 0700);
    return is_private(path) ? realpath(path, NULL) : NULL;
}

static char *find_beneath(const char *variable, const char *rest, bool may_make)
{
    const char *base = getenv(variable);
    _auto_free_ char *path = base && *base == '/' ? xasprintf("%s/%s", base, rest) : NULL;

    return path ? accept_folder(path, may_make) : NULL;
}

static const char *find_folder(bool may_make)
{
    static char *folder;
    _auto_free_ char *without_home = xasprintf("/var/tmp/hutch-workspaces-%u", geteuid());

    if (!folder)
        folder = find_beneath("XDG_STATE_HOME", "hutch/workspaces", may_make)
                     ?: find_beneath("HOME", ".local/state/hutch/workspaces", may_make) ?: accept_folder(without_home, may_make);
    return folder;
}

const char *workspaces_folder(struct error *err)
{
    const char *folder = find_folder(true);

    if (!folder)
        error_write(err, -EACCES,
                    "cannot keep a record of the workspace: set XDG_STATE_HOME to a folder of yours");
    return folder;
}

/* Another server, or another team's key, would say of a sandbox that lives that it is gone. */
static const char *name_asker(const struct endpoint *server, char ret[SHA256_HEX_SIZE])
{
    _auto_free_ char *asker = xasprintf("%s %u %s", server->api.host, server->api.port, server->key);

    return sha256_hex(cursor_of_string(asker), ret);
}

static int read_document(const char *id, json_t **ret, struct error *err)
{
    const char *folder = find_folder(false);
    _auto_buffer_ struct buffer text = {0};

    if (!folder)
        return error_set(err, -ENOENT, "there are no records of workspaces");

    _auto_free_ char *path = xasprintf("%s/%s.json", folder, id);
    int r = file_read(AT_FDCWD, path, RECORD_SIZE_MAX, &text);
    if (r < 0)
        return error_system(err, r, "read %s", path);
    if (json_parse_long(buffer_cursor(&text), ret, err) < 0 || *reply_text(*ret, "folder") != '/' ||
        !json_is_object(json_object_get(*ret, "known")))
        return error_set(err, -EINVAL, "%s is damaged: delete it, and fetch the files with \"hutch cp\"",
                         path);
    if (json_integer_value(json_object_get(*ret, "version")) > RECORD_VERSION)
        return error_set(err, -EINVAL, "%s was written by a newer hutch: use that", path);
    return 0;
}

int workspace_load(const struct remote_sandbox *sandbox, struct workspace *ret, struct error *err)
{
    _auto_json_ json_t *document = NULL;
    _auto_buffer_ struct buffer folder = {0};
    int r = read_document(sandbox->id, &document, err);

    if (r < 0)
        return r;
    text_add_unicode_as_bytes(&folder, cursor_of_string(reply_text(document, "folder")));
    *ret = (struct workspace){
        .folder = buffer_take_text(&folder),
        .inode = (ino_t)json_integer_value(json_object_get(document, "inode")),
        .began_ns = json_integer_value(json_object_get(document, "beganNs")),
        .baseline = *reply_text(document, "baseline") ? xstrdup(reply_text(document, "baseline")) : NULL,
        .known = json_incref(json_object_get(document, "known")),
    };
    return 0;
}

int workspace_save(const struct remote_sandbox *sandbox, const struct workspace *record, struct error *err)
{
    const char *folder = workspaces_folder(err);
    _auto_buffer_ struct buffer text = {0};
    char asker[SHA256_HEX_SIZE];

    if (!folder)
        return err->code;

    _auto_json_ json_t *document =
        json_pack("{si so sI sI ss* ss sO}", "version", RECORD_VERSION, "folder", json_text(record->folder),
                  "inode", (json_int_t)record->inode, "beganNs", (json_int_t)record->began_ns, "baseline",
                  record->baseline, "asker", name_asker(sandbox->server, asker), "known", record->known);
    _auto_free_ char *name = xasprintf("%s.json", sandbox->id);
    _auto_close_ int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    json_write(&text, document);

    int r = fd < 0 ? -errno : file_replace(fd, name, buffer_cursor(&text), 0600);
    return r < 0 ? error_system(err, r, "write %s/%s", folder, name) : 0;
}

void workspace_forget(const struct remote_sandbox *sandbox)
{
    _auto_workspace_ struct workspace record = {0};
    _auto_buffer_ struct buffer target = {0};
    struct error err;

    if (workspace_load(sandbox, &record, &err) < 0)
        return;
    if (record.baseline) {
        buffer_add_text(&target, "/templates/");
        url_encode(&target, record.baseline);
        if (endpoint_call(sandbox->server, "DELETE", buffer_text(&target), NULL, NULL, &err) < 0 &&
            err.code != -ENOENT)
            return;
    }

    _auto_free_ char *path = xasprintf("%s/%s.json", find_folder(false), sandbox->id);
    census_forget(sandbox);
    unlink(path);
}

int workspace_kill(const struct remote_sandbox *sandbox, struct error *err)
{
    int r = remote_sandbox_kill(sandbox, err);

    if (r == 0)
        workspace_forget(sandbox);
    return r;
}

static void prune(const struct endpoint *server, const char *id)
{
    _auto_json_ json_t *document = NULL;
    struct remote_sandbox sandbox;
    char asker[SHA256_HEX_SIZE];
    struct error ignored;

    if (remote_sandbox_name(server, id, &sandbox, &ignored) == 0 &&
        read_document(id, &document, &ignored) == 0 &&
        text_equal(reply_text(document, "asker"), name_asker(server, asker)) &&
        remote_sandbox_is_gone(&sandbox))
        workspace_forget(&sandbox);
}

void workspaces_prune(const struct endpoint *server)
{
    const char *path = find_folder(false);
    _auto_(folder_close) DIR *folder = path ? folder_open(AT_FDCWD, path) : NULL;
    int left = PRUNED_AT_ONCE;

    for (struct dirent *entry; folder && left > 0 && (entry = folder_next(folder));) {
        const char *ending = strchrnul(entry->d_name, '.');
        _auto_free_ char *id = xmemdup(entry->d_name, (size_t)(ending - entry->d_name));
        struct stat st;

        if (!text_equal(ending, ".json") || fstatat(dirfd(folder), entry->d_name, &st, 0) < 0 ||
            st.st_mtime > time(NULL) - PRUNE_AFTER_SECONDS)
            continue;
        utimensat(dirfd(folder), entry->d_name, NULL, 0); /* So that the others get their turn. */
        prune(server, id);
        left--;
    }
}

int workspace_open_folder(const struct workspace *record, struct error *err)
{
    _auto_close_ int fd = open(record->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    struct stat st;

    if (fd < 0 || fstat(fd, &st) < 0)
        return error_errno(err, "open %s, where the workspace came from", record->folder);
    if (st.st_ino != record->inode)
        return error_set(err, -ESTALE,
                         "%s is no longer the folder that the workspace came from: move that back, or use "
                         "\"hutch diff --patch\"",
                         record->folder);
    return take_fd(&fd);
}
