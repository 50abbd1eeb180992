#include "base/base64.h"
#include "base/text.h"
#include "images/parcels/parcels.h"
#include "images/registry/blob.h"

static int was_changed(struct error *err)
{
    return error_set(err, -EBADMSG, "it was changed in the registry");
}

static int explain_failure(const struct web_reply *reply, struct error *err)
{
    if (reply->status == 404)
        return error_set(err, -ENOENT, "it is not in the registry");
    return err->code == -EBADMSG && reply->status / 100 == 2 ? was_changed(err) : (err->code = -EREMOTEIO);
}

int parcel_get_manifest(struct repository *repository, const json_t *order, json_t **ret, struct error *err)
{
    const char *name = order_text(order, "name");
    _auto_(web_reply_free) struct web_reply reply = {0};

    if (repository_get_manifest(repository, name, &reply, err) < 0)
        return explain_failure(&reply, err);

    const struct blob found = blob_of(buffer_cursor(&reply.body));
    return text_equal(found.digest, name) && json_parse_long(buffer_cursor(&reply.body), ret, err) == 0
               ? 0
               : was_changed(err);
}

struct download {
    struct web_sink sink;
    struct buffer *into;
};

static int keep(struct web_sink *sink, struct cursor bytes, struct error *err)
{
    buffer_add_cursor(((struct download *)sink)->into, bytes);
    return 0;
}

/* In the place of what the buffer held. Its seal is stronger than its digest, which is therefore not checked.
 */
static int download(struct repository *repository, const json_t *descriptor, struct buffer *into,
                    struct error *err)
{
    _auto_(web_reply_free) struct web_reply reply = {0};
    struct blob blob;

    if (blob_read_descriptor(descriptor, &blob, err) < 0 || blob.size > PARCEL_BLOB_SIZE)
        return was_changed(err);

    struct download download = {{.write = keep, .size = blob.size}, into};
    buffer_truncate(into, 0);
    return repository_get_blob(repository, blob.digest, &download.sink, &reply, err) < 0
               ? explain_failure(&reply, err)
               : 0;
}

int parcel_pull(struct repository *repository, const json_t *order, json_t *result, struct error *err)
{
    _auto_buffer_ struct buffer sealed = {0}, encoded = {0};
    _auto_json_ json_t *manifest = NULL;

    if (parcel_get_manifest(repository, order, &manifest, err) < 0 ||
        download(repository, json_object_get(manifest, "config"), &sealed, err) < 0)
        return err->code;
    base64_encode(&encoded, buffer_cursor(&sealed));
    json_object_set_new(result, "description", json_string(buffer_text(&encoded)));
    return 0;
}

struct joiner {
    struct source source;
    struct repository *repository;
    json_t *manifest;
    uint64_t next, end;
    struct buffer held;
};

static void joiner_free(struct joiner *joiner)
{
    json_decref(joiner->manifest);
    buffer_free(&joiner->held);
}

static int next_blob(struct source *source, struct cursor *ret, struct error *err)
{
    struct joiner *joiner = (struct joiner *)source;
    const json_t *blobs = json_object_get(joiner->manifest, "layers");

    if (joiner->next == joiner->end)
        return 0;
    if (download(joiner->repository, json_array_get(blobs, joiner->next++), &joiner->held, err) < 0)
        return err->code;
    *ret = buffer_cursor(&joiner->held);
    return 1;
}

int parcel_pull_part(struct repository *repository, const json_t *order, json_t *result, struct error *err)
{
    uint64_t first = order_number(order, "first");
    _auto_(joiner_free) struct joiner joiner = {.source = {next_blob},
                                                .repository = repository,
                                                .next = first,
                                                .end = first + order_number(order, "count")};
    _auto_(transit_opener_free) struct transit_opener opener = {0};
    _auto_(transit_key_wipe) struct transit_key key;
    struct fd_sink output = sink_of_fd(STDOUT_FILENO);
    struct cursor piece;
    int r;

    if (order_key(order, &key, err) < 0 || parcel_get_manifest(repository, order, &joiner.manifest, err) < 0)
        return err->code;
    transit_opener_start(&opener, &key, PART_CONTEXT, &joiner.source);
    while ((r = source_next(&opener.plain, &piece, err)) > 0)
        if (output.sink.write(&output.sink, piece, err) < 0)
            return err->code;
    return r;
}
