#include "images/registry/manifest.h"

#include "base/text.h"
#include "base/units.h"
#include "images/images.h"

#include <sys/utsname.h>

#define INDEX_DEPTH_MAX 4
#define ENTRIES_TRIED_MAX 32

enum fit {
    FIT_NONE,
    FIT_UNSTATED, /* only its configuration can tell */
    FIT_VARIANT,  /* it may need a newer processor */
    FIT_EXACT
};

static const char *const configuration_types[] = {"application/vnd.oci.image.config.v1+json",
                                                  "application/vnd.docker.container.image.v1+json",
                                                  "application/octet-stream", NULL};
static const char *const layer_types[] = {"application/vnd.oci.image.layer.v1.tar",
                                          "application/vnd.oci.image.layer.nondistributable.v1.tar",
                                          "application/vnd.docker.image.rootfs.diff.tar",
                                          "application/vnd.docker.image.rootfs.foreign.diff.tar", NULL};
static const char *const manifest_types[] = {
    "", OCI_INDEX_TYPE, OCI_MANIFEST_TYPE, DOCKER_INDEX_TYPE, DOCKER_MANIFEST_TYPE, NULL};

static bool is_one_of(const char *text, const char *const *list)
{
    while (*list && !text_equal(text, *list))
        list++;
    return *list != NULL;
}

static bool is_layer_type(const char *type)
{
    static const char *const compressions[] = {"", "+gzip", ".gzip", "+zstd", ".zstd", NULL};

    for (const char *const *known = layer_types; *known; known++) {
        const char *rest = text_after(type, *known);

        if (rest && is_one_of(rest, compressions))
            return true;
    }
    return false;
}

/* As Go spells it. */
static const char *own_architecture(void)
{
    static struct utsname system;

    uname(&system);
    return text_equal(system.machine, "x86_64")    ? "amd64"
           : text_equal(system.machine, "aarch64") ? "arm64"
                                                   : system.machine;
}

static enum fit fit_of(const json_t *platform)
{
    static const char *const baselines[] = {"", "v1", "v8", NULL};

    if (!json_is_object(platform))
        return FIT_UNSTATED;
    if (!text_equal(order_text(platform, "os"), "linux") ||
        !text_equal(order_text(platform, "architecture"), own_architecture()))
        return FIT_NONE;
    return is_one_of(order_text(platform, "variant"), baselines) ? FIT_EXACT : FIT_VARIANT;
}

static void add_platform(struct buffer *list, const json_t *platform)
{
    const char *variant = order_text(platform, "variant");

    buffer_printf(list, "%s%.20s/%.20s%s%.20s", list->size > 0 ? ", " : "", order_text(platform, "os"),
                  order_text(platform, "architecture"), *variant ? "/" : "", variant);
}

static int refuse_platforms(const struct buffer *list, struct error *err)
{
    return error_set(err, -ENOEXEC, "this machine is linux/%s, and the image is only for %s",
                     own_architecture(), buffer_text(list));
}

bool manifest_may_be_image(const json_t *descriptor)
{
    const json_t *annotations = json_object_get(descriptor, "annotations");
    const char *artifact = order_text(descriptor, "artifactType");

    return is_one_of(order_text(descriptor, "mediaType"), manifest_types) &&
           (!*artifact || is_one_of(artifact, configuration_types)) &&
           !json_object_get(annotations, "vnd.docker.reference.type") &&
           !text_equal(order_text(json_object_get(descriptor, "platform"), "os"), "unknown");
}

int manifest_pick_platform(const json_t *descriptors, json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer others = {0};
    _auto_json_ json_t *picked = json_array();
    enum fit best = FIT_UNSTATED;
    json_t *descriptor;
    size_t i;

    json_array_foreach (descriptors, i, descriptor) {
        const json_t *platform = json_object_get(descriptor, "platform");
        enum fit fit = fit_of(platform);

        if (!manifest_may_be_image(descriptor))
            continue;
        if (fit == FIT_NONE)
            add_platform(&others, platform);
        if (fit > best)
            json_array_clear(picked);
        if (fit >= best)
            json_array_append(picked, descriptor);
        best = MAX_OF(best, fit);
    }
    if (json_array_size(picked) == 0)
        return others.size > 0 ? refuse_platforms(&others, err)
                               : error_set(err, -ENOEXEC, "its index lists no container image");
    *ret = take_pointer(&picked);
    return 0;
}

static int parse_document(struct cursor text, const char *what, json_t **ret, struct error *err)
{
    if (json_parse(text, ret, err) == 0)
        return 0;
    error_prepend(err, "its %s", what);
    return err->code;
}

int manifest_read_configuration(struct cursor text, size_t count, json_t *result, struct error *err)
{
    _auto_json_ json_t *configuration = NULL, *layers = json_array();
    _auto_buffer_ struct buffer platform = {0};
    json_t *config = NULL;

    if (parse_document(text, "configuration", &configuration, err) < 0 ||
        json_field_object(configuration, "config", &config, err) < 0)
        return err->code;

    const json_t *rootfs = json_object_get(configuration, "rootfs");
    const json_t *diff_ids = json_object_get(rootfs, "diff_ids");
    if (!json_is_object(rootfs))
        return error_set(err, -ENOEXEC, "it is not a container image: its configuration has no rootfs");
    if (!is_one_of(order_text(rootfs, "type"), (const char *const[]){"", "layers", NULL}))
        return error_set(err, -ENOEXEC, "its rootfs is of the unknown type \"%.100s\"",
                         order_text(rootfs, "type"));
    if (fit_of(configuration) == FIT_NONE) {
        add_platform(&platform, configuration);
        return refuse_platforms(&platform, err);
    }
    if (count > IMAGE_LAYERS_MAX)
        return error_set(err, -EFBIG, "it has %zu layers, and the most is %d", count, IMAGE_LAYERS_MAX);
    if (json_array_size(diff_ids) != count)
        return error_set(err, -EINVAL, "its manifest lists %zu layers, and its configuration %zu", count,
                         json_array_size(diff_ids));
    for (size_t i = 0; i < count; i++) {
        const char *diff_id = json_string_value(json_array_get(diff_ids, i)) ?: "";

        if (!digest_is_valid(diff_id))
            return error_set(err, -EINVAL, "the diff_id \"%.80s\" is not a sha256 digest", diff_id);
        json_array_append_new(layers, json_pack("{ss}", "diff_id", diff_id));
    }
    json_object_set(result, "layers", layers);
    json_object_set_new(result, "config", config ? json_incref(config) : json_object());
    return 0;
}

void manifest_set_layer(json_t *result, size_t index, const struct blob *blob)
{
    json_t *layer = json_array_get(json_object_get(result, "layers"), index);

    json_object_set_new(layer, "digest", json_string(blob->digest));
    json_object_set_new(layer, "size", json_integer((json_int_t)blob->size));
}

int manifest_check_size(uint64_t total, uint64_t max_size, struct error *err)
{
    char found[SIZE_TEXT_SIZE], limit[SIZE_TEXT_SIZE];

    if (total > max_size)
        return error_set(err, -EFBIG, "its layers take %s, which is more than %s (template.max_size)",
                         units_format_size(total, found), units_format_size(max_size, limit));
    return 0;
}

int manifest_check_layers(const json_t *layers, uint64_t max_size, struct error *err)
{
    uint64_t total = 0;

    if (!json_is_array(layers) || json_array_size(layers) > IMAGE_LAYERS_MAX)
        return error_set(err, -EINVAL, "layers must be a list of at most %d", IMAGE_LAYERS_MAX);
    for (size_t i = 0; i < json_array_size(layers); i++) {
        struct blob blob;

        if (blob_read_descriptor(json_array_get(layers, i), &blob, err) < 0)
            return err->code;
        total += blob.size;
    }
    return manifest_check_size(total, max_size, err);
}

static int load(const struct documents *from, const json_t *descriptor, bool is_manifest, struct buffer *out,
                struct error *err)
{
    struct blob wanted;
    int r = blob_read_descriptor(descriptor, &wanted, err);

    if (r == 0 && wanted.size > DOCUMENT_SIZE_MAX)
        r = error_set(err, -EFBIG, "it is larger than %llu MiB", DOCUMENT_SIZE_MAX / MIB);
    if (r == 0)
        r = from->load(from->context, &wanted, is_manifest, out, err);
    if (r == 0) {
        struct blob found = blob_of(buffer_cursor(out));

        r = blob_verify(&found, &wanted, err);
    }
    if (r < 0)
        error_prepend(err, "its %s", is_manifest ? "manifest" : "configuration");
    return r;
}

static int read_image(const struct documents *from, const json_t *manifest, json_t *result, struct error *err)
{
    const json_t *config = json_object_get(manifest, "config"), *layers = json_object_get(manifest, "layers");
    const char *artifact = order_text(manifest, "artifactType");
    const char *kind = *artifact ? artifact : order_text(config ?: manifest, "mediaType");
    _auto_buffer_ struct buffer text = {0};

    if (!is_one_of(kind, configuration_types))
        return error_set(err, -ENOEXEC, "it is not a container image: its type is \"%.100s\"", kind);
    if (load(from, config, false, &text, err) < 0 ||
        manifest_read_configuration(buffer_cursor(&text), json_array_size(layers), result, err) < 0)
        return err->code;
    for (size_t i = 0; i < json_array_size(layers); i++) {
        const json_t *layer = json_array_get(layers, i);
        const char *type = order_text(layer, "mediaType");
        struct blob blob;

        if (!is_layer_type(type))
            return error_set(err, -ENOEXEC, "layer %zu is not a tar archive: its type is \"%.100s\"", i + 1,
                             type);
        if (blob_read_descriptor(layer, &blob, err) < 0)
            return err->code;
        manifest_set_layer(result, i, &blob);
    }
    return 0;
}

int manifest_refuse_schema_1(struct error *err)
{
    return error_set(err, -ENOEXEC,
                     "its manifest is in Docker's obsolete schema 1: push it again with a current tool");
}

struct search {
    const struct documents *from;
    json_t *result;
    int entries_left;
};

static int search_entry(struct search *search, const json_t *descriptor, int depth, struct error *err);

static int search_document(struct search *search, struct cursor text, int depth, struct error *err)
{
    _auto_json_ json_t *document = NULL, *picked = NULL;

    if (depth > INDEX_DEPTH_MAX)
        return error_set(err, -ELOOP, "its indexes are nested more than %d deep", INDEX_DEPTH_MAX);
    if (parse_document(text, "manifest", &document, err) < 0)
        return err->code;
    if (order_number(document, "schemaVersion") == 1)
        return manifest_refuse_schema_1(err);

    const json_t *entries = json_object_get(document, "manifests");
    if (!entries)
        return read_image(search->from, document, search->result, err);
    /* Other tools might take it for the other, and one digest would stand for two images. */
    if (json_object_get(document, "layers"))
        return error_set(err, -EINVAL, "its manifest is both an index and an image");
    if (manifest_pick_platform(entries, &picked, err) < 0)
        return err->code;

    /* An entry that states no platform may turn out to be for another. */
    int r = -ENOEXEC;
    for (size_t i = 0; r == -ENOEXEC && i < json_array_size(picked); i++)
        r = search_entry(search, json_array_get(picked, i), depth + 1, err);
    return r;
}

static int search_entry(struct search *search, const json_t *descriptor, int depth, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    if (search->entries_left-- == 0)
        return error_set(err, -ELOOP, "none of the first %d entries of its indexes is for this machine",
                         ENTRIES_TRIED_MAX);
    return load(search->from, descriptor, true, &text, err)
               ?: search_document(search, buffer_cursor(&text), depth, err);
}

int manifest_resolve(const struct documents *from, struct cursor manifest, json_t *result, struct error *err)
{
    return search_document(&(struct search){from, result, ENTRIES_TRIED_MAX}, manifest, 0, err);
}

int manifest_resolve_descriptor(const struct documents *from, const json_t *descriptor, json_t *result,
                                struct error *err)
{
    return search_entry(&(struct search){from, result, ENTRIES_TRIED_MAX}, descriptor, 0, err);
}

int error_make_printable(struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    text_add_printable(&text, cursor_of_string(err->message));
    return error_set(err, err->code, "%s", buffer_text(&text));
}
