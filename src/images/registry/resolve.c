/* Finds what a name stands for, without its layers. */
#include "base/text.h"
#include "images/registry/commands.h"
#include "images/registry/manifest.h"
#include "images/registry/repository.h"

static int load_document(void *repository, const struct blob *blob, bool is_manifest, struct buffer *out,
                         struct error *err)
{
    _auto_(web_reply_free) struct web_reply reply = {0};
    int r = is_manifest ? repository_get_manifest(repository, blob->digest, &reply, err)
                        : repository_get_blob(repository, blob->digest, NULL, &reply, err);

    buffer_add_cursor(out, buffer_cursor(&reply.body));
    return r;
}

static int resolve(struct repository *repository, json_t *result, struct error *err)
{
    const struct image_name *image = &repository->image;
    _auto_(web_reply_free) struct web_reply reply = {0};

    if (repository_get_manifest(repository, *image->digest ? image->digest : image->tag, &reply, err) < 0)
        return err->code;

    const char *stated = *image->digest ? image->digest : buffer_text(&reply.digest);
    struct blob found = blob_of(buffer_cursor(&reply.body));
    if (digest_is_valid(stated) && !text_equal(stated, found.digest)) {
        /* There the digest leaves out the signature. */
        if (strstr(buffer_text(&reply.type), "manifest.v1+prettyjws"))
            return manifest_refuse_schema_1(err);
        return error_set(err, -EBADMSG, "its manifest: wrong digest: the bytes are %s, not %s", found.digest,
                         stated);
    }
    json_object_set_new(result, "digest", json_string(found.digest));
    return manifest_resolve(&(struct documents){load_document, repository}, buffer_cursor(&reply.body),
                            result, err);
}

int run_resolve(const json_t *order, json_t *result, struct error *err)
{
    _auto_(repository_close) struct repository repository = {0};
    int r = repository_open(order, &repository, err);

    if (r < 0)
        return r;
    do
        r = resolve(&repository, result, err);
    while (r < 0 && repository_fall_back(&repository, err));
    if (r < 0 ||
        manifest_check_layers(json_object_get(result, "layers"), order_number(order, "max_size"), err) < 0)
        return repository_blame(&repository, err);

    _auto_free_ char *reference = image_name_format(&repository.image);
    json_object_set_new(result, "reference", json_string(reference));
    return 0;
}
