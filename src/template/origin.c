/* What a stage starts from: a template, an image in a registry or an archive, or nothing. */
#include "template/builder.h"

#include "base/image_name.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/records.h"
#include "sandbox/template_transit.h"
#include "template/cache.h"
#include "template/image_details.h"
#include "template/recipes.h"
#include "template/storage.h"
#include "template/uploads.h"

#define NEW_FILES "/new"

bool is_base_image(const char *name)
{
    struct image_name parsed;
    struct error ignored;

    return image_name_parse(name, &parsed, &ignored) == 0 && text_equal(parsed.registry, DOCKER_HUB) &&
           text_equal(parsed.repository, "e2bdev/base") && !*parsed.digest;
}

static struct stage stage_on(struct sandbox_template *from)
{
    return (struct stage){.tree = template_ref(template_tree(from)),
                          .details = json_deep_copy(from->details)};
}

/* Its files and variables, and not its memory. */
static int stage_on_snapshot(struct snapshot *snapshot, struct stage *ret, struct error *err)
{
    *ret = stage_on(snapshot->from);
    ret->changes = snapshot_ref(snapshot);
    json_object_update_new(
        ret->details,
        json_pack("{so}", "env", json_copy(json_object_get(ret->details, "env")) ?: json_object()));
    json_object_update(json_object_get(ret->details, "env"), snapshot->options.envs);
    return stage_commit(ret, err);
}

int stage_from_template(struct builder *builder, const char *name, struct stage *ret, struct error *err)
{
    /* Each renewal of base starts from the first, or they would pile up. */
    _auto_template_ struct sandbox_template *from =
        text_equal(builder->build->template_id, BASE_TEMPLATE) ? template_by_id(BASE_TEMPLATE) : NULL;

    _auto_snapshot_ struct snapshot *snapshot = snapshot_find(builder->team, name);

    if (snapshot)
        return stage_on_snapshot(snapshot, ret, err);
    if (!from && (recipe_await(builder->team, name, err) < 0 ||
                  catalog_resolve(builder->team, name, &from, err) < 0)) {
        if (err->code == -ENOENT && fleet_is_member())
            build_say(builder->build, LOG_LEVEL_WARN,
                      "this build runs on node %s, and sees no snapshot on another",
                      this_server->config.cluster.node);
        return err->code;
    }
    if (template_tree(from)->is_absent)
        build_say(builder->build, LOG_LEVEL_INFO, "pulling %s from the fleet's registry", name);
    if (template_bring(from, err) < 0)
        return err->code;
    *ret = stage_on(from);
    return 0;
}

static int unpack(struct builder *builder, json_t *layers, const char *key, struct sandbox_template **ret,
                  struct error *err)
{
    _auto_template_ struct sandbox_template *tree = NULL;
    _auto_aide_ struct aide workshop = {0};
    _auto_json_ json_t *result = NULL;

    if (template_new_tree(NULL, &tree, err) < 0)
        return err->code;

    const struct attachment parts[] = {attach_store(builder->team),
                                       attach_part(tree->id, PART_FILES, NEW_FILES)};
    json_object_clear(builder->build->progress);
    if (workshop_start(&workshop, parts, ARRAY_SIZE(parts), err) < 0 ||
        tool_run(&workshop, "unpack",
                 json_pack("{ss ss sO}", "store", WORKSHOP_STORE, "root", NEW_FILES, "layers", layers),
                 &builder->listener, &result, err) < 0)
        return err->code;

    static struct lock keeping = LOCK_INIT(keeping);
    _auto_lock_ struct lock *turn = lock_take(&keeping);

    /* Another build of the same image was quicker, and may have cached steps on its tree. */
    if ((*ret = cache_find(key)))
        return 0;
    tree->size = (uint64_t)json_get_integer(result, "size");
    if (cache_keep(tree, key, err) < 0)
        return err->code;
    *ret = take_pointer(&tree);
    return 0;
}

/* By the digests of the unpacked layers, which `unpack` checks. */
static struct sandbox_template *find_tree(const struct builder *builder, const json_t *layers,
                                          char ret_key[CACHE_KEY_SIZE])
{
    json_t *parts = json_pack("[ss]", "layers", builder->team);

    for (size_t i = 0; i < json_array_size(layers); i++)
        json_array_append_new(parts, json_string(json_get_text(json_array_get(layers, i), "diff_id")));
    return cache_find(cache_key_of(parts, ret_key));
}

/* `found` is the result of a resolve or an import. With a `pull` order, the layers are still in the registry.
 */
static int make_image(struct builder *builder, struct aide *workshop, json_t *found, json_t *pull,
                      struct sandbox_template **ret, struct error *err)
{
    json_t *layers = json_object_get(found, "layers");
    _auto_json_ json_t *details = NULL;
    char key[CACHE_KEY_SIZE], id[UUID_SIZE];

    if (!json_is_array(layers) || !digest_is_valid(json_get_text(found, "digest")))
        return error_set(err, -EIO, "a helper program gave no layers or no digest for the image");
    if (details_from_config(json_object_get(found, "config"), &details, err) < 0)
        return err->code;
    json_object_update_new(
        details, json_pack("{so ss}", "image",
                           json_sprintf("%.500s", json_get_text(found, "reference")) ?: json_string(""),
                           "digest", json_get_text(found, "digest")));

    _auto_template_ struct sandbox_template *tree = find_tree(builder, layers, key);
    json_object_set(pull, "layers", layers);
    if (!tree && pull && tool_run(workshop, "fetch", json_incref(pull), &builder->listener, NULL, err) < 0)
        return err->code;
    /* Archives are unpacked with no network and no password at hand. */
    aide_stop(workshop);
    if (!tree && unpack(builder, layers, key, &tree, err) < 0)
        return err->code;
    random_uuid(id);
    *ret = template_new(id, tree, take_pointer(&details));
    return 0;
}

static json_t *pull_order(const struct builder *builder, const char *reference, const struct image_name *name)
{
    const struct build_config *config = &this_server->config.builds;
    json_t *login = json_object_get(json_object_get(builder->order, "logins"), name->registry)
                        ?: json_object_get(builder->order, "fromImageRegistry");
    char authority[AUTHORITY_SIZE];

    return storage_bound_store(
        builder->team,
        order_with_route(json_pack("{ss ss sO* so*}", "image", reference, "store", WORKSHOP_STORE, "login",
                                   json_is_object(login) ? login : NULL, "mirror",
                                   *config->mirror.host
                                       ? json_sprintf("%s://%s", config->mirror.tls ? "https" : "http",
                                                      address_format(&config->mirror, authority))
                                       : NULL)));
}

static int pull_image(struct builder *builder, const char *reference, const struct image_name *name,
                      struct sandbox_template **ret, struct error *err)
{
    const struct attachment store = attach_store(builder->team);
    _auto_json_ json_t *order = pull_order(builder, reference, name), *found = NULL;
    _auto_aide_ struct aide workshop = {0};

    return workshop_start(&workshop, &store, 1, err) ?: workshop_connect(&workshop, builder->team, err)
               ?: tool_run(&workshop, "resolve", json_incref(order), &builder->listener, &found, err)
               ?: make_image(builder, &workshop, found, order, ret, err);
}

static int stage_on_image(struct builder *builder, struct sandbox_template *image, struct stage *ret,
                          struct error *err)
{
    build_say(builder->build, LOG_LEVEL_INFO, "the image's digest is %s", template_text(image, "digest"));
    *ret = stage_on(image);
    return stage_ensure_workdir(builder, ret, err);
}

int stage_from_image(struct builder *builder, const char *name, bool anew, struct stage *ret,
                     struct error *err)
{
    struct image_name parsed;
    char key[CACHE_KEY_SIZE];

    if (image_name_parse(name, &parsed, err) < 0)
        return err->code;

    _auto_free_ char *reference = image_name_format(&parsed);
    cache_key_of(json_pack("[sss]", "image", builder->team, reference), key);
    anew |= builder->ignores_cache || json_is_true(json_object_get(builder->order, "pull"));

    _auto_template_ struct sandbox_template *image = anew ? NULL : cache_find(key);
    int r = image ? 0 : pull_image(builder, reference, &parsed, &image, err) ?: cache_keep(image, key, err);

    return r == 0 && image ? stage_on_image(builder, image, ret, err) : r;
}

int stage_from_archive(struct builder *builder, struct stage *ret, struct error *err)
{
    const struct attachment store = attach_store(builder->team);
    _auto_template_ struct sandbox_template *image = NULL;
    _auto_aide_ struct aide workshop = {0};
    _auto_json_ json_t *found = NULL;
    char path[UPLOAD_PATH_SIZE];

    int r = upload_path(json_get_text(builder->order, "archive"), path, err) ?: workshop_start(&workshop, &store, 1, err)
               ?: tool_run(&workshop, "import", storage_bound_store(builder->team, json_pack("{ss ss ss}", "store", WORKSHOP_STORE, "file", path, "name", json_get_text(builder->order, "archiveName"))), &builder->listener, &found, err)
               ?: make_image(builder, &workshop, found, NULL, &image, err);
    return image ? stage_on_image(builder, image, ret, err) : r;
}

static int stage_from_nothing(struct builder *builder, struct stage *ret, struct error *err)
{
    _auto_json_ json_t *no_layers = json_array();
    char key[CACHE_KEY_SIZE];
    _auto_template_ struct sandbox_template *tree = find_tree(builder, no_layers, key);

    if (!tree && (template_new_tree(NULL, &tree, err) < 0 || cache_keep(tree, key, err) < 0))
        return err->code;
    *ret = stage_on(tree);
    return 0;
}

/* A template that is named after its image must not be built on itself the second time. */
static bool names_template(const struct builder *builder, const char *name)
{
    _auto_template_ struct sandbox_template *found = NULL;
    _auto_snapshot_ struct snapshot *snapshot = snapshot_find(builder->team, name);
    struct error ignored;

    /* Or any key of the operator's team could put something of its own in the place of base's image. */
    if (text_equal(builder->build->template_id, BASE_TEMPLATE))
        return text_equal(name, BASE_TEMPLATE);
    if (snapshot || text_equal(name, BASE_TEMPLATE))
        return true;
    if (catalog_resolve(builder->team, name, &found, &ignored) == 0)
        return !text_equal(template_text(found, "templateID"), builder->build->template_id);
    return recipe_exists(name) && !text_equal(name, json_get_text(builder->build->record, "name"));
}

int stage_from_name(struct builder *builder, const char *name, struct stage *ret, struct error *err)
{
    if (text_equal(name, "scratch"))
        return stage_from_nothing(builder, ret, err);
    if (is_base_image(name))
        name = BASE_TEMPLATE;
    if (!names_template(builder, name))
        return stage_from_image(builder, name, false, ret, err);
    build_say(builder->build, LOG_LEVEL_INFO, "%s is a template of this server's", name);
    return stage_from_template(builder, name, ret, err);
}
