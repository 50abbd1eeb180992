/* What registries and images hold: names, challenges, manifests, configurations, and apt's sources. */
#include "fuzz.h"

#include "images/images.h"
#include "images/registry/challenge.h"
#include "images/registry/manifest.h"
#include "images/site/marks.h"
#include "images/site/sources.h"
#include "template/image_details.h"

#include <inttypes.h>

#ifdef __aarch64__
#define OWN_ARCHITECTURE "arm64"
#else
#define OWN_ARCHITECTURE "amd64"
#endif

/* hutch-images has these three beside its main(). */
void tell(const char *format, ...)
{
}

const char *order_text(const json_t *order, const char *name)
{
    return json_get_text(order, name);
}

uint64_t order_number(const json_t *order, const char *name)
{
    return (uint64_t)json_get_integer(order, name);
}

static bool run_name(struct cursor input)
{
    _auto_free_ char *text = take_text(&input);
    struct image_name name, again;
    struct error err = {0};

    if (!accepted(image_name_parse(text, &name, &err), &err))
        return false;

    /* The parts go into a URL as they are, and the full form is what is stored. */
    _auto_free_ char *full = image_name_format(&name);
    require(!strpbrk(full, "?#%\\ \r\n") && !strstr(full, "/.") && !strstr(full, "//"));
    require(image_name_parse(full, &again, &err) == 0 && text_equal(name.registry, again.registry));
    require(text_equal(name.repository, again.repository) && text_equal(name.tag, again.tag));
    require(text_equal(name.digest, again.digest));
    return true;
}

static void sow_name(void)
{
    sow(LITERAL("alpine"));
    sow(LITERAL("docker://[::1]:5000/a__b/c--d.e:V1.0"));
    sow(LITERAL("index.docker.io/a@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"));
}

static bool run_challenge(struct cursor input)
{
    _auto_free_ char *header = take_text(&input);
    _auto_json_ json_t *parameters = challenge_find(cursor_of_string(header), "Bearer");
    _auto_buffer_ struct buffer quoted = {0};

    if (parameters)
        require_sound_json(parameters);

    /* No text can break out of a value. */
    buffer_add_text(&quoted, "Basic realm=b, Bearer realm=\"");
    for (const char *c = header; *c; c++)
        buffer_printf(&quoted, "%s%c", *c == '"' || *c == '\\' ? "\\" : "", *c);
    buffer_add_text(&quoted, "\"");
    _auto_json_ json_t *found = challenge_find(buffer_cursor(&quoted), "Bearer");
    _auto_json_ json_t *expected = json_pack("{so}", "realm", json_text(header));
    require(json_equal(found, expected));
    return parameters;
}

static void sow_challenge(void)
{
    sow(LITERAL(
        "Basic realm=\"a, \\\"b\", bearer Realm = \"https://a.example/token\",service=s, Other abc=="));
}

struct registry {
    struct buffer documents[4];
    size_t count;
};

static void registry_free(struct registry *registry)
{
    for (size_t i = 0; i < registry->count; i++)
        buffer_free(&registry->documents[i]);
}

/* No mutation would hit on a digest, so a ^ stands for the descriptor of the document before. */
static void add_document(struct registry *registry, struct cursor text)
{
    struct buffer *document = &registry->documents[registry->count];
    const struct blob blob = blob_of(registry->count > 0 ? buffer_cursor(document - 1) : LITERAL(""));

    for (struct cursor before; cursor_until(&text, LITERAL("^"), &before);) {
        buffer_add_cursor(document, before);
        buffer_printf(document, "\"digest\":\"%s\",\"size\":%" PRIu64, blob.digest, blob.size);
    }
    buffer_add_cursor(document, text);
    registry->count++;
}

static int load(void *context, const struct blob *blob, bool is_manifest, struct buffer *out,
                struct error *err)
{
    const struct registry *registry = context;

    require(digest_is_valid(blob->digest) && blob->size <= DOCUMENT_SIZE_MAX);
    for (size_t i = 0; i < registry->count; i++) {
        if (registry->documents[i].size == blob->size) {
            buffer_add_cursor(out, buffer_cursor(&registry->documents[i]));
            return 0;
        }
    }
    return error_set(err, -ENOENT, "the registry lacks it");
}

/* An export that is imported again gives the same template. */
static void require_same_after_export(const json_t *config)
{
    _auto_json_ json_t *details = NULL, *again = NULL;
    struct error err = {0};

    if (!accepted(details_from_config(config, &details, &err), &err))
        return;
    _auto_json_ json_t *exported = config_from_details(details);
    require(details_from_config(exported, &again, &err) == 0);
    if (!json_object_get(details, "limits"))
        json_object_set_new(details, "limits", json_object());
    require(json_equal(details, again));
}

/* Documents with a NUL between them. The last is the one that was asked for. */
static bool run_manifest(struct cursor input)
{
    _auto_(registry_free) struct registry registry = {0};
    _auto_json_ json_t *result = json_object();
    struct error err = {0};

    for (struct cursor text;
         registry.count < ARRAY_SIZE(registry.documents) && cursor_field(&input, 0, &text);)
        add_document(&registry, text);
    if (registry.count == 0 ||
        !accepted(manifest_resolve(&(struct documents){load, &registry},
                                   buffer_cursor(&registry.documents[registry.count - 1]), result, &err),
                  &err))
        return false;
    require(manifest_check_layers(json_object_get(result, "layers"), UINT64_MAX, &err) == 0);
    require_same_after_export(json_object_get(result, "config"));
    return true;
}

static void sow_manifest(void)
{
    for (int has_index = 0; has_index < 2; has_index++) {
        struct buffer seed = {0};

        add_json(&seed,
                 "{'os':'linux','architecture':'" OWN_ARCHITECTURE "','config':{'Env':['A=b'],'Cmd':['sh'],"
                 "'User':'u','Labels':{'dev.hutch.template':'{\\'start\\':[\\'a\\'],\\'limits\\':{}}'}},"
                 "'rootfs':{'diff_ids':['" DIGEST_PREFIX);
        buffer_printf_string(&seed, "%064d\"]}}", 0);
        add_json(&seed, "{'schemaVersion':2,'config':{'mediaType':'application/octet-stream',^},"
                        "'layers':[{'mediaType':'application/vnd.oci.image.layer.v1.tar+gzip',^}]}");
        if (has_index) {
            buffer_add_u8(&seed, 0);
            add_json(&seed, "{'manifests':[{'platform':{'os':'windows'}},{'artifactType':'a'},{^,'platform':"
                            "{'os':'linux','architecture':'" OWN_ARCHITECTURE "','variant':'v3'}}]}");
        }
        sow_buffer(&seed);
    }
}

/* A template that leaves this host has its own sources back, and none of the host's mirrors. */
static bool run_sources(struct cursor input)
{
    _auto_free_ char *text = take_text(&input);
    _auto_buffer_ struct buffer redirected = {0}, restored = {0}, stripped = {0}, twice = {0};
    _auto_json_ json_t *originals = json_object(), *learned = json_object();
    const struct cursor mirrors =
        LITERAL("debian http://mirror.test/debian/\nubuntu https://mirror.test/u\n");
    bool differs = sources_redirect(cursor_of_string(text), mirrors, originals, &redirected);

    sources_restore(buffer_cursor(&redirected), learned, &restored);
    sources_own_list(learned, text);
    if (!strstr(text, "mirror.test") && !strstr(text, "hutch-site"))
        require(differs ? !strstr(buffer_text(&restored), "mirror.test")
                        : text_equal(buffer_text(&restored), text));

    marks_strip(cursor_of_string(text), &stripped);
    require(!marks_strip(buffer_cursor(&stripped), &twice));
    marks_strip_settings(cursor_of_string(text), input, &twice);
    return differs;
}

static void sow_sources(void)
{
    sow(LITERAL("deb [a=b] http://deb.debian.org/debian/ stable main # http://deb.debian.org/debian\r\n"
                "URIs: https://de.archive.ubuntu.com/ubuntu\n[global]\n" MARK_BEGIN "\nindex = a\n" MARK_END
                "\nb = c\0b = c\n"));
}

FUZZ_TARGET(images, 2000, {'n', run_name, sow_name}, {'c', run_challenge, sow_challenge},
            {'m', run_manifest, sow_manifest}, {'s', run_sources, sow_sources})
