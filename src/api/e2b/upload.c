#include "api/e2b/files.h"
#include "api/e2b/handlers.h"
#include "api/recorder.h"
#include "base/text.h"
#include "http/gzip.h"
#include "http/multipart.h"

#include <ctype.h>

#define METADATA_HEADER_PREFIX "X-Metadata-"
#define METADATA_SIZE_MAX (4 * KIB)
#define METADATA_KEY_SIZE_MAX 246 /* 255 for an attribute's name, less "user.e2b." */
#define RESULTS_SIZE_MAX (8 * MIB)

struct upload {
    struct body_source body;
    struct request *request;
    struct buffer metadata;
    struct buffer results; /* the items of a JSON array */
    struct gunzip gunzip;
    struct multipart form;
};

static void upload_free(struct upload *upload)
{
    buffer_free(&upload->metadata);
    buffer_free(&upload->results);
    gunzip_free(&upload->gunzip);
    multipart_free(&upload->form);
}

static int read_metadata(const struct http_head *head, struct buffer *out, struct error *err)
{
    struct cursor fields = buffer_cursor(&head->fields);

    for (struct http_field field; http_next_field(&fields, &field);) {
        const char *key = text_after_nocase(field.name, METADATA_HEADER_PREFIX);

        if (!key)
            continue;
        if (!*key || strlen(key) > METADATA_KEY_SIZE_MAX)
            return error_set(err, -EINVAL, "a metadata key must have from 1 to %d characters",
                             METADATA_KEY_SIZE_MAX);
        for (; *key; key++)
            buffer_add_u8(out, (uint8_t)tolower((uint8_t)*key));
        buffer_add_u8(out, 0);
        buffer_add_string(out, field.value);
    }
    return out->size > METADATA_SIZE_MAX ? error_set(err, -EINVAL, "the file's metadata is larger than 4 KiB")
                                         : 0;
}

static int write_file(struct upload *upload, const char *name, struct source *content, struct error *err)
{
    _auto_call_ struct guest_call call = {0};
    _auto_buffer_ struct buffer path = {0};
    struct file_entry entry;
    struct cursor piece;

    /* The first piece comes before the file is truncated, so a body that is wrong from its start does no
     * harm. */
    int r = source_next(content, &piece, err);
    text_add_unicode_as_bytes(&path, cursor_of_string(name));
    if (r < 0 || file_call_open(upload->request, &call, GUEST_WRITE,
                                (struct file_request){.path = buffer_text(&path),
                                                      .metadata = buffer_cursor(&upload->metadata)},
                                err) < 0)
        return err->code;
    for (; r > 0; r = source_next(content, &piece, err)) {
        recorder_add_upload(upload->request, piece);
        if (guest_call_send(&call, piece, err) < 0)
            return err->code;
    }
    if (r < 0)
        return r;
    guest_call_finish(&call);
    if ((r = file_call_entry(&call, &entry, err)) < 0)
        return r;
    recorder_end_upload(upload->request, buffer_text(&path), upload->metadata.size > 0);

    _auto_json_ json_t *result = json_pack("{so so ss}", "name", json_text(path_last_name(entry.path)),
                                           "path", json_text(entry.path), "type", "file");
    if (entry.metadata.size > 0)
        json_object_set_new(result, "metadata", describe_file_metadata(entry.metadata));
    buffer_add_text(&upload->results, upload->results.size > 1 ? "," : "");
    json_write(&upload->results, result);
    return 0;
}

static int write_parts(struct upload *upload, const char *path, struct source *body, struct error *err)
{
    struct multipart *form = &upload->form;
    const struct request *request = upload->request;
    int r = multipart_init(form, http_header(&request->http->request, "Content-Type"), body, err);

    while (r >= 0 && (r = multipart_next_part(form, err)) > 0) {
        if (!text_equal(buffer_text(&form->name), "file"))
            continue;
        if (path && upload->results.size > 1)
            return error_set(
                err, -EINVAL,
                "several files were sent for the one path \"%.200s\": leave path out, and name each part",
                path);
        if (!path && form->filename.size == 0)
            return error_set(err, -EINVAL, "a part has no filename, and the query no path");
        if (upload->results.size > RESULTS_SIZE_MAX)
            return error_set(err, -EMSGSIZE,
                             "the names of one upload's files take more than %llu MiB: send them in several",
                             RESULTS_SIZE_MAX / MIB);
        r = write_file(upload, path ?: buffer_text(&form->filename), &form->part, err);
    }
    return r;
}

int handle_upload(struct request *request, struct error *err)
{
    const struct http_head *head = &request->http->request;
    const char *path = query_get(&request->query, "path"), *encoding = http_header(head, "Content-Encoding");
    _auto_(upload_free) struct upload upload = {.body = request_body(request), .request = request};
    struct source *body = &upload.body.source;
    int r = read_metadata(head, &upload.metadata, err);

    if (r < 0)
        return r;
    if (path && !*path)
        path = NULL;
    if (encoding && strcasecmp(encoding, "gzip") == 0) {
        gunzip_init(&upload.gunzip, body);
        body = &upload.gunzip.source;
    } else if (encoding && strcasecmp(encoding, "identity") != 0) {
        return error_set(err, -EINVAL, "Content-Encoding \"%.50s\" is not supported: use gzip", encoding);
    }

    http_cancel_on_hangup(request->http);
    buffer_add_text(&upload.results, "[");
    if (http_has_media_type(head, "multipart/form-data"))
        r = write_parts(&upload, path, body, err);
    else if (!http_has_media_type(head, "application/octet-stream"))
        r = error_set(err, -EINVAL, "Content-Type must be multipart/form-data or application/octet-stream");
    else
        r = path ? write_file(&upload, path, body, err)
                 : error_set(err, -EINVAL, "path is missing from the query: name the file to write");
    if (r < 0)
        return r;
    buffer_add_text(&upload.results, "]");
    return replied(http_reply(request->http, 200, "application/json", buffer_cursor(&upload.results)));
}
