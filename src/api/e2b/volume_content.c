/* A volume's files, by way of its aide. */
#include "api/e2b/create_options.h"
#include "api/e2b/files.h"
#include "api/e2b/handlers.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/volumes.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>

#define FIRST_USER 1000
#define LAST_ID 65535
#define DEPTH_MAX 1000

/* What a request asks for. */
struct wish {
    struct request *request;
    struct buffer path;
    struct settlement attributes;
    bool force;
};

static void wish_free(struct wish *wish)
{
    buffer_free(&wish->path);
}

static int read_attribute(const struct request *request, const char *name, int64_t most, uint32_t *ret,
                          struct error *err)
{
    int64_t value = *ret;
    int r = request->body ? json_field_integer(request->body, name, 0, most, &value, err)
                          : query_get_integer(&request->query, name, 0, most, &value, err);

    *ret = (uint32_t)value;
    return r;
}

static int read_wish(struct request *request, uint32_t owner, uint32_t mode, struct wish *ret,
                     struct error *err)
{
    const char *path = query_get(&request->query, "path"), *force = query_get(&request->query, "force");

    ret->request = request;
    if (!path)
        return error_set(err, -EINVAL, "the query parameter path is missing: name a path in the volume");
    buffer_add_text(&ret->path, *path == '/' ? "" : "/");
    text_add_unicode_as_bytes(&ret->path, cursor_of_string(path));
    ret->attributes = (struct settlement){buffer_text(&ret->path), owner, owner, mode};
    if (force && !units_parse_bool(force, &ret->force))
        return error_set(err, -EINVAL, "force must be true or false");
    return read_attribute(request, "uid", LAST_ID, &ret->attributes.uid, err)
               ?: read_attribute(request, "gid", LAST_ID, &ret->attributes.gid, err)
               ?: read_attribute(request, "mode", ALLPERMS, &ret->attributes.mode, err);
}

static int open_call(const struct wish *wish, struct guest_call *call, enum guest_operation operation,
                     struct file_request file, struct error *err)
{
    _auto_free_ char *owner = xasprintf(NUMERIC_USER "%u:%u", wish->attributes.uid, wish->attributes.gid);
    _auto_buffer_ struct buffer encoded = {0};

    file.user = owner;
    file.path = file.path ?: buffer_text(&wish->path);
    file_request_encode(&encoded, &file);
    return volume_call_open(wish->request->volume, call, operation, buffer_cursor(&encoded), err);
}

static json_t *describe(const struct file_entry *entry)
{
    const char *type = *entry->link_text      ? "symlink"
                       : S_ISDIR(entry->mode) ? "directory"
                       : S_ISREG(entry->mode) ? "file"
                                              : "unknown";

    return json_pack("{so ss so sI si sI sI so so so so*}", "name", json_text(path_last_name(entry->path)),
                     "type", type, "path", json_text(entry->path), "size", (json_int_t)entry->size, "mode",
                     (int)(entry->mode & ALLPERMS), "uid", (json_int_t)entry->uid, "gid",
                     (json_int_t)entry->gid, "atime", json_time((int64_t)entry->accessed_ms), "mtime",
                     json_time((int64_t)entry->modified_ms), "ctime", json_time((int64_t)entry->changed_ms),
                     "target", *entry->link_text ? json_text(entry->link_text) : NULL);
}

static int reply_with_entry(struct request *request, struct guest_call *call, int status, struct error *err)
{
    struct file_entry entry;

    return file_call_entry(call, &entry, err)
               ?: replied(http_reply_json(request->http, status, describe(&entry)));
}

/* Gives it its owner and mode, puts it on disk, and replies. */
static int settle(const struct wish *wish, int status, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    _auto_buffer_ struct buffer encoded = {0};

    settlement_encode(&encoded, &wish->attributes);
    return volume_call_open(wish->request->volume, &call, GUEST_SETTLE, buffer_cursor(&encoded), err)
               ?: reply_with_entry(wish->request, &call, status, err);
}

/* Returns its mode, 0 if it does not exist, or -errno. */
static int look_at(const struct wish *wish, const char *path, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    struct file_entry entry = {0};
    int r = open_call(wish, &call, GUEST_STAT, (struct file_request){.path = path}, err);

    if (r == 0 && (r = file_call_entry(&call, &entry, err)) == -ENOENT)
        return 0;
    return r ?: (int)(entry.mode & S_IFMT);
}

/* With `force`, parents are made, and what is there already will do if it is of that type. Returns as above.
 */
static int check_place(const struct wish *wish, mode_t type, struct error *err)
{
    const char *path = buffer_text(&wish->path);
    _auto_free_ char *parent = xasprintf("%s/..", path);
    int found = look_at(wish, path, err), above;

    if (found > 0 && ((mode_t)found != type || !wish->force))
        return error_set(err, -EEXIST, "path '%.300s' already exists%s", path,
                         (mode_t)found == type ? ": set force" : "");
    if (found == 0 && !wish->force && (above = look_at(wish, parent, err)) <= 0)
        return above
                   ?: error_set(err, -ENOENT, "the folder of '%.300s' does not exist: make it, or set force",
                                path);
    return found;
}

static int get_file(struct wish *wish, struct error *err)
{
    struct http_exchange *http = wish->request->http;
    _auto_call_ struct guest_call call = {0};
    struct guest_message first = {0};
    struct file_entry entry;
    int r;

    http_cancel_on_hangup(http);
    if ((r = open_call(wish, &call, GUEST_READ, (struct file_request){.length = UINT64_MAX}, err)) < 0 ||
        (r = file_call_entry(&call, &entry, err)) < 0)
        return r;

    int64_t size = (int64_t)entry.size;
    if ((r = guest_call_receive(&call, &first, err)) < 0)
        return r;
    http_reply_add_header(http, "Content-Security-Policy", "sandbox");
    http_reply_add_header(http, "X-Content-Type-Options", "nosniff");
    http_reply_start(http, 200, "application/octet-stream", size);
    return file_send_content(http, &call, first, r, err);
}

static int perform(const struct wish *wish, enum guest_operation operation, struct error *err)
{
    _auto_call_ struct guest_call call = {0};

    return open_call(wish, &call, operation, (struct file_request){0}, err)
               ?: guest_call_await_end(&call, err);
}

static int write_body(const struct wish *wish, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    struct cursor piece;
    int r = open_call(wish, &call, GUEST_WRITE, (struct file_request){0}, err);

    while (r >= 0 && (r = http_request_read(wish->request->http, &piece, err)) > 0)
        r = guest_call_send(&call, piece, err);
    if (r < 0)
        return r;
    guest_call_finish(&call);
    return guest_call_await_end(&call, err);
}

static int put_file(struct wish *wish, struct error *err)
{
    int found = check_place(wish, S_IFREG, err);
    struct error ignored;

    if (found < 0)
        return found;
    if (write_body(wish, err) == 0)
        return settle(wish, 201, err);
    /* Part of a new file would only use up the quota, and be in the way of the next try. */
    if (found == 0)
        perform(wish, GUEST_REMOVE, &ignored);
    return err->code;
}

static int list_folder(struct wish *wish, struct error *err)
{
    struct http_exchange *http = wish->request->http;
    _auto_call_ struct guest_call call = {0};
    _auto_buffer_ struct buffer text = {0};
    struct guest_message message;
    struct file_entry entry;
    int64_t depth = 1;
    int r;

    if ((r = query_get_integer(&wish->request->query, "depth", 0, DEPTH_MAX, &depth, err)) < 0 ||
        (r = open_call(wish, &call, GUEST_LIST_DIR,
                       (struct file_request){.depth = (uint32_t)MAX_OF(depth, 1)}, err)) < 0)
        return r;
    buffer_add_text(&text, "[");
    for (bool is_first = true; (r = guest_call_receive(&call, &message, err)) > 0; is_first = false) {
        if (!file_entry_decode(message.payload, &entry))
            return guest_talks_nonsense(err);

        _auto_json_ json_t *description = describe(&entry);
        buffer_add_text(&text, is_first ? "" : ",");
        json_write(&text, description);
        if (text.size < 64 * KIB)
            continue;
        if (!http->status)
            http_reply_start(http, 200, "application/json", HTTP_LENGTH_UNKNOWN);
        if (http_write(&http->reply, buffer_cursor(&text)) < 0)
            return error_set(err, -ECANCELED, "the client has stopped reading");
        buffer_truncate(&text, 0);
    }
    buffer_add_text(&text, "]");
    return r
               ?: replied(http->status ? http_write_last(&http->reply, buffer_cursor(&text))
                                       : http_reply(http, 200, "application/json", buffer_cursor(&text)));
}

static int make_folder(struct wish *wish, struct error *err)
{
    int found = check_place(wish, S_IFDIR, err);

    if (found > 0)
        wish->attributes = (struct settlement){wish->attributes.path, UNCHANGED, UNCHANGED, UNCHANGED};
    return found < 0 ? found : (found == 0 ? perform(wish, GUEST_MAKE_DIR, err) : 0) ?: settle(wish, 201, err);
}

static int get_path(struct wish *wish, struct error *err)
{
    _auto_call_ struct guest_call call = {0};

    return open_call(wish, &call, GUEST_STAT, (struct file_request){0}, err)
               ?: reply_with_entry(wish->request, &call, 200, err);
}

static int patch_path(struct wish *wish, struct error *err)
{
    return settle(wish, 200, err);
}

static int delete_path(struct wish *wish, struct error *err)
{
    int found = look_at(wish, NULL, err);

    if (found == 0)
        return error_set(err, -ENOENT, "path '%.300s' does not exist", buffer_text(&wish->path));
    return found < 0 ? found : perform(wish, GUEST_REMOVE, err) ?: replied(http_reply_empty(wish->request->http, 204));
}

static int serve(struct request *request, int (*work)(struct wish *wish, struct error *err), uint32_t owner,
                 uint32_t mode, struct error *err)
{
    _auto_(wish_free) struct wish wish = {0};

    return read_wish(request, owner, mode, &wish, err) < 0 || work(&wish, err) < 0 ? aide_failed(err) : 0;
}

int handle_volume_get_file(struct request *request, struct error *err)
{
    return serve(request, get_file, 0, 0, err);
}

int handle_volume_put_file(struct request *request, struct error *err)
{
    return serve(request, put_file, FIRST_USER, 0644, err);
}

int handle_volume_list(struct request *request, struct error *err)
{
    return serve(request, list_folder, 0, 0, err);
}

int handle_volume_make_dir(struct request *request, struct error *err)
{
    return serve(request, make_folder, FIRST_USER, 0755, err);
}

int handle_volume_stat(struct request *request, struct error *err)
{
    return serve(request, get_path, 0, 0, err);
}

int handle_volume_patch(struct request *request, struct error *err)
{
    return request_read_json(request, err) ?: refuse_other_fields(request->body, "", (const char *const[]){"uid", "gid", "mode", NULL}, err)
               ?: serve(request, patch_path, UNCHANGED, UNCHANGED, err);
}

int handle_volume_delete(struct request *request, struct error *err)
{
    return serve(request, delete_path, 0, 0, err);
}
