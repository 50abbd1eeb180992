/*
 * A template as a plain image, for the pod tier: its tree, and the site above it. The image has no settings,
 * since some runtimes take its variables for requests, as of every GPU.
 */
#include "base/file.h"
#include "base/memory.h"
#include "images/parcels/parcels.h"
#include "images/registry/manifest.h"
#include "images/site/site.h"
#include "images/trees/trees.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#define LAYER_TYPE "application/vnd.oci.image.layer.v1.tar+gzip"
#define CONFIG_TYPE "application/vnd.oci.image.config.v1+json"
#define SITE_LAYER "/site-layer"

/* Gives {descriptor, diff_id}. */
static int push_layer(struct repository *repository, const json_t *order, const char *root, json_t **ret,
                      struct error *err)
{
    _auto_json_ json_t *diff_id = NULL;
    _auto_close_ int fd = trees_pack_layer(order, root, &diff_id, err);
    json_t *descriptor = NULL;
    struct stat st;
    void *bytes;

    if (fd < 0)
        return fd;
    if (fstat(fd, &st) < 0 ||
        (bytes = mmap(NULL, (size_t)st.st_size, PROT_READ, MAP_SHARED, fd, 0)) == MAP_FAILED)
        return error_errno(err, "read the packed layer");

    int r = registry_upload(repository, LAYER_TYPE, cursor_of(bytes, (size_t)st.st_size), &descriptor, err);
    munmap(bytes, (size_t)st.st_size);
    if (r == 0)
        *ret = json_pack("{so sO}", "descriptor", descriptor, "diff_id", diff_id);
    return r;
}

static bool registry_has(struct repository *repository, const json_t *layer)
{
    _auto_(web_reply_free) struct web_reply reply = {0};
    struct error ignored;
    struct blob blob;

    if (blob_read_descriptor(json_object_get(layer, "descriptor"), &blob, &ignored) < 0)
        return false;

    _auto_free_ char *path = xasprintf("blobs/%s", blob.digest);
    return repository_ask(repository, path, &(struct web_request){.method = "HEAD"}, &reply, &ignored) == 0;
}

/* Packing takes minutes for a large tree. What it came to is noted here, where the registry cannot change it.
 */
static int push_tree(struct repository *repository, const json_t *order, json_t **ret, struct error *err)
{
    _auto_free_ char *name = xasprintf("pod-layer-%s", order_text(order, "key"));
    _auto_close_ int store = open(order_text(order, "scratch"), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    _auto_buffer_ struct buffer note = {0};

    if (file_read(store, name, KIB, &note) == 0 && json_parse(buffer_cursor(&note), ret, err) == 0 &&
        registry_has(repository, *ret))
        return 0;
    json_decref(take_pointer(ret));
    if (push_layer(repository, order, order_text(order, "tree"), ret, err) < 0)
        return err->code;
    buffer_truncate(&note, 0);
    json_write(&note, *ret);
    file_replace(store, name, buffer_cursor(&note), 0600);
    return 0;
}

static int push_site(struct repository *repository, const json_t *order, json_t **ret, struct error *err)
{
    _auto_json_ json_t *furnishing = json_copy((json_t *)order), *ignored = json_object();

    json_object_set_new(furnishing, "into", json_string(SITE_LAYER));
    if (mkdir(SITE_LAYER, 0755) < 0)
        return error_errno(err, "make " SITE_LAYER);
    return site_furnish(furnishing, ignored, err) ?: push_layer(repository, order, SITE_LAYER, ret, err);
}

int pod_push_image(struct repository *repository, const json_t *order, json_t *result, struct error *err)
{
    _auto_json_ json_t *tree = NULL, *site = NULL, *descriptor = NULL;
    _auto_buffer_ struct buffer text = {0};

    if (push_tree(repository, order, &tree, err) < 0 || push_site(repository, order, &site, err) < 0)
        return err->code;

    _auto_json_ json_t *config = json_pack(
        "{ss ss s{} s{ss s[OO]}}", "architecture", OCI_ARCHITECTURE, "os", "linux", "config", "rootfs",
        "type", "layers", "diff_ids", json_object_get(tree, "diff_id"), json_object_get(site, "diff_id"));
    json_write(&text, config);
    if (registry_upload(repository, CONFIG_TYPE, buffer_cursor(&text), &descriptor, err) < 0)
        return err->code;

    _auto_json_ json_t *layers =
        json_pack("[OO]", json_object_get(tree, "descriptor"), json_object_get(site, "descriptor"));
    return registry_put_manifest(repository, order_text(order, "tag"), descriptor, layers, result, err);
}
