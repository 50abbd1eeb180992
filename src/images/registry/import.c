/* Takes an image from an archive of an OCI layout, or from one that `docker save` wrote. */
#include "base/memory.h"
#include "base/text.h"
#include "images/registry/bundle.h"
#include "images/registry/candidates.h"
#include "images/registry/commands.h"
#include "images/registry/manifest.h"
#include "images/registry/store.h"

#include <stdio.h>

#define BLOBS_FOLDER "blobs/sha256/"
#define HEX_LENGTH (DIGEST_SIZE - sizeof DIGEST_PREFIX)

struct import {
    struct bundle bundle;
    const char *name; /* "" if none was given */
    json_t *result;
    struct bundle_file *layers[IMAGE_LAYERS_MAX];
    size_t count;
};

static void import_free(struct import *import)
{
    bundle_free(&import->bundle);
}

static int find_file(const struct bundle *bundle, const char *path, struct bundle_file **ret,
                     struct error *err)
{
    *ret = bundle_find(bundle, path);
    return *ret ? 0 : error_set(err, -ENOENT, "the archive lacks %.200s", path);
}

static int find_blob(const struct bundle *bundle, const char *digest, struct bundle_file **ret,
                     struct error *err)
{
    _auto_free_ char *path = xasprintf(BLOBS_FOLDER "%s", text_after(digest, DIGEST_PREFIX));

    return find_file(bundle, path, ret, err);
}

static int check_is_text(const struct bundle_file *file, struct error *err)
{
    if (file->text.size == 0)
        return error_set(err, -EINVAL, "%.200s is not JSON of at most %llu MiB", file->path,
                         DOCUMENT_SIZE_MAX / MIB);
    return 0;
}

static int load_document(void *bundle, const struct blob *blob, bool is_manifest, struct buffer *out,
                         struct error *err)
{
    struct bundle_file *file;

    if (find_blob(bundle, blob->digest, &file, err) < 0 || check_is_text(file, err) < 0)
        return err->code;
    buffer_add_cursor(out, buffer_cursor(&file->text));
    return 0;
}

static int read_layout(struct import *import, const json_t *descriptors, struct error *err)
{
    _auto_json_ json_t *candidates = json_array();
    const json_t *chosen;
    json_t *descriptor;
    size_t i;

    json_array_foreach (descriptors, i, descriptor) {
        const json_t *notes = json_object_get(descriptor, "annotations");
        /* Docker writes the whole name in the first, and only the tag in the second. */
        _auto_json_ json_t *names = json_pack("[ss]", order_text(notes, "io.containerd.image.name"),
                                              order_text(notes, "org.opencontainers.image.ref.name"));

        if (manifest_may_be_image(descriptor))
            candidates_add(candidates, order_text(descriptor, "digest"), names, descriptor);
    }
    if (candidates_choose(candidates, import->name, import->result, &chosen, err) < 0 ||
        manifest_resolve_descriptor(&(struct documents){load_document, &import->bundle}, chosen,
                                    import->result, err) < 0)
        return err->code;
    json_object_set(import->result, "digest", json_object_get(chosen, "digest"));

    const json_t *layers = json_object_get(import->result, "layers");
    for (i = 0; i < json_array_size(layers); i++)
        if (find_blob(&import->bundle, order_text(json_array_get(layers, i), "digest"), &import->layers[i],
                      err) < 0)
            return err->code;
    import->count = json_array_size(layers);
    return 0;
}

/* The digest in blobs/sha256/HEX, HEX.json, HEX.tar.gz or sha256:HEX. In HEX/layer.tar, HEX is something
 * else. */
static bool digest_in_path(const char *path, char ret[DIGEST_SIZE])
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *hex = text_after(name, DIGEST_PREFIX) ?: name;

    snprintf(ret, DIGEST_SIZE, DIGEST_PREFIX "%.*s", (int)HEX_LENGTH, hex);
    return strcspn(hex, ".") == HEX_LENGTH && digest_is_valid(ret);
}

static int check_against_path(const struct blob *found, const char *path, struct error *err)
{
    struct blob stated = {.size = found->size};

    return digest_in_path(path, stated.digest) ? blob_verify(found, &stated, err) : 0;
}

/* This form has no manifest with a digest, so the image goes by its configuration's, as in `docker images`.
 */
static int read_saved(struct import *import, const json_t *entries, struct error *err)
{
    _auto_json_ json_t *candidates = json_array();
    struct bundle_file *config;
    const json_t *chosen;
    json_t *entry;
    size_t i;

    json_array_foreach (entries, i, entry) {
        const char *path = order_text(entry, "Config");
        char digest[DIGEST_SIZE];

        candidates_add(candidates, digest_in_path(path, digest) ? digest : path,
                       json_object_get(entry, "RepoTags"), entry);
    }
    if (candidates_choose(candidates, import->name, import->result, &chosen, err) < 0 ||
        find_file(&import->bundle, order_text(chosen, "Config"), &config, err) < 0 ||
        check_is_text(config, err) < 0)
        return err->code;

    const json_t *paths = json_object_get(chosen, "Layers");
    struct blob found = blob_of(buffer_cursor(&config->text));
    if (check_against_path(&found, config->path, err) < 0) {
        error_prepend(err, "its configuration");
        return err->code;
    }
    if (manifest_read_configuration(buffer_cursor(&config->text), json_array_size(paths), import->result,
                                    err) < 0)
        return err->code;
    json_object_set_new(import->result, "digest", json_string(found.digest));
    for (i = 0; i < json_array_size(paths); i++)
        if (find_file(&import->bundle, json_string_value(json_array_get(paths, i)) ?: "", &import->layers[i],
                      err) < 0)
            return err->code;
    import->count = json_array_size(paths);
    return 0;
}

/* Leaves *ret alone if there is no such file. */
static int parse_file(const struct bundle *bundle, const char *path, json_t **ret, struct error *err)
{
    const struct bundle_file *file = bundle_find(bundle, path);

    if (!file || json_parse(buffer_cursor(&file->text), ret, err) == 0)
        return 0;
    error_prepend(err, "%s", path);
    return err->code;
}

/* Newer Docker writes both lists, but leaves the index empty for an image without a name. */
static int read_image(struct import *import, struct error *err)
{
    _auto_json_ json_t *index = NULL, *saved = NULL;

    if (parse_file(&import->bundle, "index.json", &index, err) < 0)
        return err->code;
    if (json_array_size(json_object_get(index, "manifests")) > 0)
        return read_layout(import, json_object_get(index, "manifests"), err);
    if (parse_file(&import->bundle, "manifest.json", &saved, err) < 0)
        return err->code;
    if (!saved)
        return error_set(err, -EINVAL,
                         "no index.json or manifest.json in it lists an image: make it with `docker save` or "
                         "`skopeo copy`");
    return read_saved(import, saved, err);
}

/* A compressed layer's diff_id is checked when it is unpacked. */
static int check_layer(const struct bundle_file *file, const json_t *layer, struct error *err)
{
    struct blob stated = {.size = file->size};

    if (json_object_get(layer, "digest"))
        return blob_read_descriptor(layer, &stated, err) ?: blob_verify(&file->blob, &stated, err);
    text_copy(stated.digest, sizeof stated.digest, order_text(layer, "diff_id"));
    if (!file->is_compressed)
        return blob_verify(&file->blob, &stated, err);

    /* Some tools name it after its diff_id. */
    char named[DIGEST_SIZE];
    return digest_in_path(file->path, named) && text_equal(named, stated.digest)
               ? 0
               : check_against_path(&file->blob, file->path, err);
}

static int accept_file(const struct bundle_file *file, void *context, struct error *err)
{
    struct import *import = context;

    for (size_t i = 0; i < import->count; i++) {
        if (import->layers[i] != file)
            continue;
        if (check_layer(file, json_array_get(json_object_get(import->result, "layers"), i), err) < 0) {
            error_prepend(err, "layer %zu", i + 1);
            return err->code;
        }
        manifest_set_layer(import->result, i, &file->blob);
    }
    return 0;
}

static int store_layers(struct import *import, int store_fd, uint64_t max_size, struct error *err)
{
    uint64_t total = 0;

    for (size_t i = 0; i < import->count; i++) {
        import->layers[i]->wanted = true;
        total += import->layers[i]->size;
    }
    if (manifest_check_size(total, max_size, err) < 0)
        return err->code;
    return bundle_store_wanted(&import->bundle, store_fd, accept_file, import, err);
}

int run_import(const json_t *order, json_t *result, struct error *err)
{
    _auto_(import_free) struct import import = {.name = order_text(order, "name"), .result = result};
    _auto_close_ int store_fd = store_open_folder(order, err);
    uint64_t max_size = order_number(order, "max_size");

    if (store_fd < 0)
        return store_fd;
    if (bundle_open(order_text(order, "file"), max_size, &import.bundle, err) < 0 ||
        read_image(&import, err) < 0 || store_layers(&import, store_fd, max_size, err) < 0) {
        error_prepend(err, "cannot import the archive");
        return error_make_printable(err);
    }
    return 0;
}
