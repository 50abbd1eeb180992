#include "cli/client/remote_files.h"

#include "base/memory.h"
#include "base/text.h"
#include "http/url.h"

void remote_entry_free(struct remote_entry *entry)
{
    buffer_free(&entry->name);
    buffer_free(&entry->path);
    buffer_free(&entry->link_text);
}

void remote_listing_free(struct remote_listing *listing)
{
    buffer_free(&listing->text);
}

static struct remote_entry read_entry(const json_t *object)
{
    struct remote_entry entry = {
        .is_symlink = json_is_true(json_object_get(object, "isSymlink")),
        .is_folder = text_equal(reply_text(object, "type"), "FILE_TYPE_DIRECTORY"),
        /* The type calls pipes and devices files too. */
        .is_file = text_after(reply_text(object, "permissions"), "-") != NULL,
        .permissions = (mode_t)(json_integer_value(json_object_get(object, "mode")) & 0777),
    };

    text_add_unicode_as_bytes(&entry.name, cursor_of_string(reply_text(object, "name")));
    text_add_unicode_as_bytes(&entry.path, cursor_of_string(reply_text(object, "path")));
    text_add_unicode_as_bytes(&entry.link_text, cursor_of_string(reply_text(object, "linkText")));
    return entry;
}

static json_t *path_request(const char *path)
{
    return json_pack("{so}", "path", json_text(path));
}

int remote_files_stat(const struct remote_sandbox *sandbox, const char *path, struct remote_entry *ret,
                      struct error *err)
{
    _auto_json_ json_t *reply = NULL;
    int r = remote_sandbox_call(sandbox, "/filesystem.Filesystem/Stat", path_request(path), &reply, err);

    if (r < 0)
        return r;
    *ret = read_entry(json_object_get(reply, "entry"));
    return 0;
}

int remote_files_make_absolute(const struct remote_sandbox *sandbox, const char *path, char **ret,
                               struct error *err)
{
    _auto_entry_ struct remote_entry home = {0};

    if (path[0] == '/') {
        *ret = xstrdup(path);
        return 0;
    }

    int r = remote_files_stat(sandbox, "~", &home, err);
    if (r < 0)
        return r;
    *ret = xasprintf("%s/%s", buffer_text(&home.path), text_equal(path, "~") ? "" : text_after(path, "~/") ?: path);
    return 0;
}

int remote_files_make_folder(const struct remote_sandbox *sandbox, const char *path, struct error *err)
{
    return remote_sandbox_call(sandbox, "/filesystem.Filesystem/MakeDir", path_request(path), NULL, err);
}

int remote_files_list(const struct remote_sandbox *sandbox, const char *path, size_t size_max,
                      struct remote_listing *listing, struct error *err)
{
    _auto_call_ struct http_client *call = NULL;
    int r;

    if ((r = remote_sandbox_ask(sandbox, "/filesystem.Filesystem/ListDir", path_request(path), &call, err)) <
            0 ||
        (r = http_client_read_all(call, size_max, &listing->text, err)) < 0)
        return r;
    listing->unread = buffer_cursor(&listing->text);
    if (!cursor_accept(&listing->unread, "{"))
        return error_set(err, -EPROTO, "the server's reply is not a listing");
    return 0;
}

/* Takes the next whole {...}, or all that is left of a broken one. */
static bool take_object(struct cursor *text, struct cursor *ret)
{
    struct cursor start = *text;
    bool in_string = false;
    size_t depth = 0;

    for (uint8_t c; cursor_u8(text, &c);) {
        if (in_string && c == '\\')
            cursor_skip(text, 1);
        else if (c == '"')
            in_string = !in_string;
        else if (!in_string && c == '{')
            depth++;
        else if (!in_string && c == '}' && depth > 0 && --depth == 0)
            break;
        if (depth == 0)
            start = *text;
    }
    *ret = cursor_take(&start, start.size - text->size);
    return ret->size > 0;
}

/* A large folder holds more values than json_parse() allows at once, so each entry is parsed alone. */
int remote_listing_next(struct remote_listing *listing, struct remote_entry *ret, struct error *err)
{
    _auto_json_ json_t *object = NULL;
    struct cursor text;

    if (!take_object(&listing->unread, &text))
        return 0;

    int r = json_parse(text, &object, err);
    if (r < 0)
        return r;
    *ret = read_entry(object);
    return 1;
}

static int begin_transfer(const struct remote_sandbox *sandbox, const char *path, bool writing,
                          struct http_client **ret, struct error *err)
{
    _auto_buffer_ struct buffer target = {0}, fields = {0};

    buffer_add_text(&target, "/files?path=");
    url_encode(&target, path);
    if (sandbox->user) {
        buffer_add_text(&target, "&username=");
        url_encode(&target, sandbox->user);
    }
    remote_sandbox_add_fields(sandbox, &fields);

    struct request request = {&sandbox->server->sandboxes, writing ? "POST" : "GET", buffer_text(&target),
                              buffer_cursor(&fields)};
    return writing ? client_begin(&request, "application/octet-stream", HTTP_LENGTH_UNKNOWN, ret, err)
                   : client_ask(&request, NULL, ret, err);
}

int remote_files_begin_read(const struct remote_sandbox *sandbox, const char *path, struct http_client **ret,
                            struct error *err)
{
    return begin_transfer(sandbox, path, false, ret, err);
}

int remote_files_begin_write(const struct remote_sandbox *sandbox, const char *path, struct http_client **ret,
                             struct error *err)
{
    return begin_transfer(sandbox, path, true, ret, err);
}

int remote_files_end_write(struct http_client *call, struct error *err)
{
    int r;

    if ((r = client_write(call, cursor_of_string(""), true, err)) < 0 ||
        (r = client_read_reply(call, err)) < 0)
        return r;
    return client_read_json(call, NULL, err);
}
