#include "sandbox/volumes.h"
#include "api/e2b/create_options.h"
#include "api/e2b/handlers.h"
#include "base/text.h"

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static json_t *describe(const struct volume *volume, bool with_token)
{
    return json_pack("{ss ss sI ss*}", "volumeID", volume->id, "name", volume->name, "sizeMB",
                     (json_int_t)(volume->size / MIB), "token", with_token ? volume->token : NULL);
}

static int find(const struct request *request, const char *name, struct volume **ret, struct error *err)
{
    if (!(*ret = volume_find(request->team, name)))
        return error_set(err, -ENOENT, "volume \"%.128s\" was not found: \"hutch volume ls\" lists them",
                         name);
    return 0;
}

int handle_create_volume(struct request *request, struct error *err)
{
    static const char *const known[] = {"name", "sizeMB", NULL};
    const struct config *config = &request->server->config;
    int64_t size_mb = (int64_t)(config->volume_size / MIB);
    _auto_volume_ struct volume *volume = NULL;
    const char *name = "";

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_string(request->body, "name", &name, err) < 0)
        return err->code;
    if (json_field_integer(request->body, "sizeMB", LEAST_DISK / MIB,
                           (int64_t)(config->max_volume_size / MIB), &size_mb, err) < 0)
        return error_set(err, -EINVAL,
                         "sizeMB must be a whole number from %llu to %llu, the server's volume.max_size",
                         LEAST_DISK / MIB, config->max_volume_size / MIB);
    if (!*name || strlen(name) >= VOLUME_NAME_SIZE || name[strspn(name, NAME_CHARACTERS)])
        return error_set(err, -EINVAL, "a volume's name must be 1 to %d letters, digits, - and _",
                         VOLUME_NAME_SIZE - 1);
    return volume_make(request->team, name, (uint64_t)size_mb * MIB, &volume, err)
               ?: replied(http_reply_json(request->http, 201, describe(volume, true)));
}

int handle_list_volumes(struct request *request, struct error *err)
{
    json_t *list = json_array();

    list_for_each (struct volume, volume, &volumes, link)
        if (text_equal(volume->team, request->team))
            json_array_append_new(list, describe(volume, false));
    return replied(http_reply_json(request->http, 200, list));
}

int handle_get_volume(struct request *request, struct error *err)
{
    _auto_volume_ struct volume *volume = NULL;

    return find(request, buffer_text(&request->path_name), &volume, err)
               ?: replied(http_reply_json(request->http, 200, describe(volume, true)));
}

int handle_delete_volume(struct request *request, struct error *err)
{
    _auto_volume_ struct volume *volume = NULL;

    return find(request, buffer_text(&request->path_name), &volume, err) ?: volume_remove(volume, err)
               ?: replied(http_reply_empty(request->http, 204));
}

/* CRIU's options have no way to quote a colon, and the kernel's list of mounts escapes blanks. */
int read_mount_path(const char *given, json_t *others, struct buffer *out, struct error *err)
{
    bool is_plain = *given == '/' && !strpbrk(given, ":\\\t\n");

    for (struct cursor rest = cursor_of_string(given), part; cursor_field(&rest, '/', &part);) {
        is_plain &= !cursor_equals(part, "..");
        if (part.size > 0 && !cursor_equals(part, "."))
            buffer_printf(out, "/%.*s", (int)part.size, part.data);
    }

    const char *path = buffer_text(out);
    if (!is_plain || out->size == 0 || out->size >= ATTACHMENT_PATH_SIZE || path_is_within(path, "/dev") ||
        path_is_within(path, "/proc") || path_is_within(path, "/sys") || path_is_within(path, "/.hutch"))
        return error_set(err, -EINVAL,
                         "a volume cannot be mounted at \"%.200s\": give an absolute path of under %d bytes, "
                         "with no .. or colon, "
                         "outside of /dev, /proc, /sys and /.hutch",
                         given, ATTACHMENT_PATH_SIZE);
    for (size_t i = 0; i < json_array_size(others); i++) {
        const char *other = json_string_value(json_object_get(json_array_get(others, i), "path"));

        if (path_is_within(path, other) || path_is_within(other, path))
            return error_set(err, -EINVAL, "volumes cannot be mounted at both %.200s and %.200s", other,
                             path);
    }
    return 0;
}

static int compare_paths(json_t *mount, const char *path)
{
    return strcmp(json_string_value(json_object_get(mount, "path")), path);
}

int read_volume_mounts(const struct request *request, json_t *given, json_t **ret, struct error *err)
{
    _auto_json_ json_t *mounts = json_array();
    json_t *item;
    size_t i;

    if (json_array_size(given) > ATTACHMENTS_MAX)
        return error_set(err, -EINVAL, "volumeMounts may have %d entries", ATTACHMENTS_MAX);
    json_array_foreach (given, i, item) {
        const char *name = json_string_value(json_object_get(item, "name") ?: json_object_get(item, "id"));
        const char *path = json_string_value(json_object_get(item, "path"));
        _auto_volume_ struct volume *volume = NULL;
        _auto_buffer_ struct buffer plain = {0};
        size_t place = 0;

        if (!name || !path)
            return error_set(err, -EINVAL, "each of volumeMounts must have a name and a path");
        if (refuse_other_fields(item, "volumeMounts.", (const char *const[]){"name", "id", "path", NULL},
                                err) < 0)
            return err->code;
        if (!(volume = volume_find(request->team, name)))
            return error_set(err, -EINVAL,
                             "volumeMounts has \"%.128s\", which does not exist: run \"hutch volume create\"",
                             name);
        if (read_mount_path(path, mounts, &plain, err) < 0)
            return err->code;
        /* In one order, so that equal lists compare equal. */
        while (place < json_array_size(mounts) &&
               compare_paths(json_array_get(mounts, place), buffer_text(&plain)) < 0)
            place++;
        json_array_insert_new(
            mounts, place,
            json_pack("{ss ss ss}", "id", volume->id, "name", volume->name, "path", buffer_text(&plain)));
    }
    *ret = take_pointer(&mounts);
    return 0;
}
