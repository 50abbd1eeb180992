#include "api/e2b/files.h"

#include "api/e2b/envd.h"
#include "api/gate.h"
#include "api/recorder.h"
#include "base/text.h"

#include <sys/stat.h>

int file_call_open(struct request *request, struct guest_call *call, enum guest_operation operation,
                   struct file_request file, struct error *err)
{
    _auto_buffer_ struct buffer user = {0}, encoded = {0};
    int r = envd_user(request, &user, err);

    if (r < 0)
        return r;
    file.user = buffer_text(&user);
    if (file.path && !*file.path)
        file.path = template_text(request->sandbox->from, "workdir");
    file_request_encode(&encoded, &file);
    if (file.path)
        recorder_note_path(request, file.user, file.path);
    if (file.path && request->subject.size < KIB)
        buffer_printf(&request->subject, "%s%.*s", request->subject.size ? ", " : "", (int)KIB, file.path);
    return gate_file_call(request, operation, &file, err)
               ?: guest_call_open(call, sandbox_channel(request->sandbox), operation, buffer_cursor(&encoded),
                                  err);
}

int file_call_open_at(struct request *request, struct guest_call *call, enum guest_operation operation,
                      const char *path_field, struct file_request file, struct error *err)
{
    _auto_buffer_ struct buffer path = {0};
    int r = envd_bytes_field(request->body, path_field, &path, err);

    file.path = buffer_text(&path);
    return r < 0 ? r : file_call_open(request, call, operation, file, err);
}

int file_call_entry(struct guest_call *call, struct file_entry *ret, struct error *err)
{
    struct cursor message;
    int r = guest_call_expect(call, DATA_ENTRY, &message, err);

    return r < 0 || file_entry_decode(message, ret) ? r : guest_talks_nonsense(err);
}

int file_send_content(struct http_exchange *http, struct guest_call *call, struct guest_message message,
                      int r, struct error *err)
{
    struct http_writer *reply = &http->reply;

    for (; r > 0 && !reply->mute; r = guest_call_receive(call, &message, err)) {
        if (reply->remaining != HTTP_LENGTH_UNKNOWN && message.payload.size >= (uint64_t)reply->remaining)
            return replied(http_write_last(reply, cursor_take(&message.payload, (size_t)reply->remaining)));
        if (http_write(reply, message.payload) < 0)
            return error_set(err, -ECANCELED, "the client has stopped reading");
    }
    return r < 0 ? r : replied(http_write_last(reply, (struct cursor){0}));
}

const char *path_last_name(const char *path)
{
    const char *slash = strrchr(path, '/');

    return slash && slash[1] ? slash + 1 : path;
}

json_t *describe_file_metadata(struct cursor metadata)
{
    json_t *description = json_object();

    for (const char *name, *value; cursor_string(&metadata, &name) && cursor_string(&metadata, &value);) {
        _auto_buffer_ struct buffer key = {0};

        text_add_bytes_as_unicode(&key, cursor_of_string(name));
        json_object_set_new(description, buffer_text(&key), json_text(value));
    }
    return description;
}

static json_t *describe_permissions(uint32_t mode)
{
    char text[] = "-rwxrwxrwx";

    text[0] = "?pc?d?b?-?l?s???"[(mode & S_IFMT) >> 12];
    for (int i = 0; i < 9; i++)
        if (!(mode & (S_IRUSR >> i)))
            text[1 + i] = '-';
    return json_string(text);
}

json_t *describe_entry(struct cursor message)
{
    struct file_entry entry;

    if (!file_entry_decode(message, &entry))
        return NULL;

    /* The SDKs drop an entry of no known type, so a pipe or socket is called a file. */
    const char *type = S_ISDIR(entry.mode)   ? "FILE_TYPE_DIRECTORY"
                       : S_ISLNK(entry.mode) ? "FILE_TYPE_SYMLINK"
                                             : "FILE_TYPE_FILE";
    json_t *description =
        json_pack("{so ss so so si so so so so}", "name", json_text(path_last_name(entry.path)), "type", type,
                  "path", json_text(entry.path), "size", json_sprintf("%llu", (unsigned long long)entry.size),
                  "mode", (int)(entry.mode & ACCESSPERMS), "permissions", describe_permissions(entry.mode),
                  "owner", json_text(entry.owner), "group", json_text(entry.group), "modifiedTime",
                  json_time((int64_t)entry.modified_ms));
    if (*entry.link_text)
        json_object_update_new(description, json_pack("{sb so so}", "isSymlink", true, "symlinkTarget",
                                                      json_text(entry.link_target), "linkText",
                                                      json_text(entry.link_text)));
    if (entry.metadata.size > 0)
        json_object_set_new(description, "metadata", describe_file_metadata(entry.metadata));
    return description;
}
