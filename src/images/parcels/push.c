/* What changes the registry. */
#include "base/base64.h"
#include "base/file.h"
#include "base/memory.h"
#include "images/parcels/parcels.h"
#include "images/registry/manifest.h"

#include <poll.h>

#define DESCRIPTION_TYPE "application/vnd.hutch.parcel.v1"
#define PART_TYPE "application/vnd.hutch.part.v1"
#define BYTES_HEADER "Content-Type: application/octet-stream"
#define UPLOADS "blobs/uploads/"
#define UPLOAD_TRIES 3
#define UPLOAD_PAUSE_MS 200

/* Fills the upload that the reply has opened, and then has the answer to that in the reply. */
static int fill_upload(struct repository *repository, struct cursor bytes, const struct blob *blob,
                       struct web_reply *reply, struct error *err)
{
    _auto_buffer_ struct buffer asked = {0}, url = {0};
    bool is_home;

    repository_add_url(repository, UPLOADS, &asked);
    if (web_locate(&repository->web, buffer_text(&asked), buffer_text(&reply->location), &url, &is_home,
                   err) < 0)
        return err->code;
    buffer_printf(&url, "%cdigest=%s", strchr(buffer_text(&url), '?') ? '&' : '?', blob->digest);

    const struct web_request request = {.url = buffer_text(&url),
                                        .method = "PUT",
                                        .headers = {BYTES_HEADER},
                                        .body = bytes,
                                        .is_sent_once = true};
    if (is_home)
        return repository_ask(repository, "", &request, reply, err);
    return web_send(&repository->web, &request, reply, err)
               ?: reply->status / 100 == 2 ? 0
                                           : web_explain(&repository->web, reply, err);
}

int registry_upload(struct repository *repository, const char *type, struct cursor bytes, json_t **ret,
                    struct error *err)
{
    const struct web_request opening = {.method = "POST", .headers = {BYTES_HEADER}};
    const struct blob blob = blob_of(bytes);
    _auto_(web_reply_free) struct web_reply reply = {0};

    for (int tries = 1;; tries++) {
        if (repository_ask(repository, UPLOADS, &opening, &reply, err) < 0)
            return err->code;
        if (fill_upload(repository, bytes, &blob, &reply, err) == 0)
            break;
        if (tries == UPLOAD_TRIES)
            return err->code;
        poll(NULL, 0, tries * UPLOAD_PAUSE_MS);
    }
    *ret = json_pack("{ss ss sI}", "mediaType", type, "digest", blob.digest, "size", (json_int_t)blob.size);
    return 0;
}

int registry_put_manifest(struct repository *repository, const char *tag, json_t *config, json_t *layers,
                          json_t *result, struct error *err)
{
    _auto_free_ char *path = xasprintf("manifests/%s", tag);
    _auto_(web_reply_free) struct web_reply reply = {0};
    _auto_buffer_ struct buffer text = {0};
    _auto_json_ json_t *manifest = json_pack("{si ss sO sO}", "schemaVersion", 2, "mediaType",
                                             OCI_MANIFEST_TYPE, "config", config, "layers", layers);
    json_write(&text, manifest);

    const struct web_request request = {
        .method = "PUT", .headers = {"Content-Type: " OCI_MANIFEST_TYPE}, .body = buffer_cursor(&text)};
    const struct blob blob = blob_of(request.body);
    json_object_set_new(result, "name", json_string(blob.digest));
    return repository_ask(repository, path, &request, &reply, err);
}

struct cutter {
    struct transit_sink sink;
    struct repository *repository;
    struct buffer held;
    json_t *blobs;
};

static void cutter_free(struct cutter *cutter)
{
    buffer_free(&cutter->held);
    json_decref(cutter->blobs);
}

static int upload_held(struct cutter *cutter, struct error *err)
{
    json_t *descriptor = NULL;

    if (registry_upload(cutter->repository, PART_TYPE, buffer_cursor(&cutter->held), &descriptor, err) < 0)
        return err->code;
    json_array_append_new(cutter->blobs, descriptor);
    buffer_truncate(&cutter->held, 0);
    return 0;
}

static int cut(struct transit_sink *sink, struct cursor bytes, struct error *err)
{
    struct cutter *cutter = (struct cutter *)sink;

    if (cutter->held.size + bytes.size > PARCEL_BLOB_SIZE && upload_held(cutter, err) < 0)
        return err->code;
    buffer_add_cursor(&cutter->held, bytes);
    return 0;
}

int parcel_push_part(struct repository *repository, const json_t *order, json_t *result, struct error *err)
{
    _auto_(cutter_free) struct cutter cutter = {
        .sink = {cut}, .repository = repository, .blobs = json_array()};
    _auto_(transit_sealer_free) struct transit_sealer sealer = {0};
    _auto_(transit_key_wipe) struct transit_key key;
    struct fd_source input;
    struct cursor piece;
    int r;

    if (order_key(order, &key, err) < 0)
        return err->code;
    fd_source_start(&input, STDIN_FILENO);
    transit_sealer_start(&sealer, &key, PART_CONTEXT, &cutter.sink);
    while ((r = source_next(&input.source, &piece, err)) > 0)
        if (transit_sealer_write(&sealer, piece, err) < 0)
            return err->code;
    if (r < 0 || transit_sealer_finish(&sealer, err) < 0 || upload_held(&cutter, err) < 0)
        return err->code;
    json_object_set(result, "blobs", cutter.blobs);
    return 0;
}

static int read_contents(json_t **ret, struct buffer *ret_description, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r = fd_read_all(STDIN_FILENO, 2 * DOCUMENT_SIZE_MAX, &text);

    if (r < 0)
        return error_system(err, r, "read the list of the parcel's parts");
    if (json_parse_long(buffer_cursor(&text), ret, err) < 0)
        return err->code;
    return base64_decode(ret_description, cursor_of_string(order_text(*ret, "description")))
               ? 0
               : error_set(err, -EINVAL, "the parcel's description is not in base64");
}

/* It has a tag only because registries collect manifests that have none. */
int parcel_push(struct repository *repository, const json_t *order, json_t *result, struct error *err)
{
    _auto_buffer_ struct buffer description = {0};
    _auto_json_ json_t *contents = NULL, *config = NULL;

    if (read_contents(&contents, &description, err) < 0 ||
        registry_upload(repository, DESCRIPTION_TYPE, buffer_cursor(&description), &config, err) < 0)
        return err->code;

    return registry_put_manifest(repository, order_text(order, "tag"), config,
                                 json_object_get(contents, "blobs"), result, err);
}

static int delete_one(struct repository *repository, const char *kind, const char *digest, struct error *err)
{
    _auto_free_ char *path = xasprintf("%s/%s", kind, digest);
    _auto_(web_reply_free) struct web_reply reply = {0};

    if (repository_ask(repository, path, &(struct web_request){.method = "DELETE"}, &reply, err) == 0 ||
        reply.status == 404)
        return 0;
    if (reply.status == 405)
        error_prepend(err, "the registry must be set to allow deleting");
    return err->code;
}

/* The description has the parts' keys, so it goes at once where the registry lets single blobs be deleted. */
int parcel_remove(struct repository *repository, const json_t *order, json_t *result, struct error *err)
{
    _auto_json_ json_t *manifest = NULL;
    struct error ignored;
    struct blob config;

    /* Registries differ in what they call the right to delete, and some refuse a word that is not theirs. */
    repository->takes_named_actions = true;

    int r = parcel_get_manifest(repository, order, &manifest, err);
    if (r < 0 && r != -EBADMSG)
        return r == -ENOENT ? 0 : r;
    if (delete_one(repository, "manifests", order_text(order, "name"), err) < 0)
        return err->code;
    if (blob_read_descriptor(json_object_get(manifest, "config"), &config, &ignored) == 0)
        delete_one(repository, "blobs", config.digest, &ignored);
    return 0;
}
