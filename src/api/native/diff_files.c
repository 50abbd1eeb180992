/* The bytes behind a diff, from a sandbox in any state. An aide reads them, so the guest has no say. */
#include "api/native/handlers.h"

#include "api/e2b/create_options.h"
#include "api/native/sides.h"
#include "base/text.h"
#include "sandbox/run.h"

#define PATHS_MAX 10000

/* Adds each as it is within its share, with a NUL. */
static int read_paths(const struct request *request, const json_t **ret_share, struct buffer *out,
                      struct error *err)
{
    json_t *paths = NULL;

    if (json_field_array(request->body, "paths", &paths, err) < 0)
        return err->code;
    if (json_array_size(paths) == 0 || json_array_size(paths) > PATHS_MAX)
        return error_set(err, -EINVAL, "paths must have from 1 to %d entries", PATHS_MAX);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));

        if (!path || *path != '/')
            return error_set(err, -EINVAL, "each of paths must be an absolute path");
        if (sides_check_path(request->sandbox, path, err) < 0)
            return err->code;

        const json_t *share = sides_find_share(request->sandbox, path);
        if (i > 0 && share != *ret_share)
            return error_set(err, -EINVAL,
                             "paths must all be in one shared folder, or all in none: ask for each in turn");
        *ret_share = share;
        text_add_unicode_as_bytes(out, cursor_of_string(path + strlen(json_get_text(share, "path"))));
        buffer_add_u8(out, 0);
    }
    return 0;
}

/* A failure after the first byte cuts the reply short. */
static int relay(struct request *request, struct run *run, struct error *err)
{
    struct cursor piece;
    int r;

    while ((r = source_next(&run->output, &piece, err)) > 0) {
        if (!request->http->status)
            http_reply_start(request->http, 200, "application/octet-stream", HTTP_LENGTH_UNKNOWN);
        if ((r = http_write(&request->http->reply, piece)) < 0)
            return replied(r);
    }
    if (r < 0 || run_finish(run, err) < 0)
        return aide_failed(err);
    return request->http->status ? replied(http_write_last(&request->http->reply, (struct cursor){0}))
                                 : guest_talks_nonsense(err);
}

int handle_diff_files(struct request *request, struct error *err)
{
    static const char *const known[] = {"paths", "snapshot", "before", NULL};
    _auto_(sides_free) struct sides sides = {0};
    _auto_buffer_ struct buffer paths = {0};
    _auto_run_ struct run run = {0};
    const char *snapshot_name = "";
    const json_t *share = NULL;
    bool before = false;

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_string(request->body, "snapshot", &snapshot_name, err) < 0 ||
        json_field_bool(request->body, "before", &before, err) < 0 ||
        read_paths(request, &share, &paths, err) < 0 || sides_take(&sides, request, snapshot_name, err) < 0)
        return err->code;
    buffer_printf(&request->subject, "%s and %zu more",
                  json_string_value(json_array_get(json_object_get(request->body, "paths"), 0)),
                  json_array_size(json_object_get(request->body, "paths")) - 1);

    struct bytes_source list = source_of_bytes(buffer_cursor(&paths));
    if (sides_mount(&sides, share, err) < 0 ||
        run_start_as_root(&run, sides.aide.channel,
                          json_pack("[sss]", CHORES, "send-files", before ? BEFORE : AFTER), err) < 0 ||
        run_feed(&run, &list.source, err) < 0)
        return aide_failed(err);
    return relay(request, &run, err);
}
