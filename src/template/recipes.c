#include "template/recipes.h"

#include "base/embed.h"
#include "base/memory.h"
#include "base/text.h"
#include "embedded_files.h"
#include "sandbox/run.h"
#include "store/store.h"
#include "template/recipe_claims.h"
#include "template/uploads.h"

#define RETRY_BASE_MS 60000
#define LOOK_AGAIN_MS 200

/* As scripts/pack-recipes writes them. */
struct cursor embedded_recipes(void);
EMBED_FILE(embedded_recipes, EMBEDDED_RECIPES)

struct recipe {
    const char *name, *dockerfile;
    struct cursor context;
};

static bool next_recipe(struct cursor *rest, struct recipe *ret)
{
    const char *digits;
    uint64_t size;

    return cursor_string(rest, &ret->name) && cursor_string(rest, &ret->dockerfile) &&
           cursor_string(rest, &digits) && text_to_u64(cursor_of_string(digits), &size) &&
           cursor_slice(rest, size, &ret->context);
}

static bool find(const char *name, struct recipe *ret)
{
    for (struct cursor rest = embedded_recipes(); next_recipe(&rest, ret);)
        if (text_equal(ret->name, name))
            return true;
    return false;
}

bool recipe_exists(const char *name)
{
    return find(name, &(struct recipe){0});
}

void recipes_list(struct buffer *out)
{
    struct recipe recipe;

    for (struct cursor rest = embedded_recipes(); next_recipe(&rest, &recipe);)
        buffer_printf(out, "%s%s", out->size > 0 ? ", " : "", recipe.name);
}

int recipe_fill_order(const char *team, const char *name, json_t *order, struct error *err)
{
    _auto_free_ char *upload = xasprintf(RECIPE_UPLOAD_PREFIX "%s", name);
    struct recipe recipe;

    if (!find(name, &recipe))
        return error_set(err, -ENOENT, "there is no recipe for %s", name);
    recipe_claim_keep(team, name);
    json_object_update_new(order, json_pack("{ss ss}", "dockerfile", recipe.dockerfile, "context", upload));
    /* base is built for its updates, which no cache has. */
    if (text_equal(name, BASE_TEMPLATE))
        json_object_update_new(
            order, json_pack("{s{so} sb}", "args", "ORIGIN",
                             json_text(this_server->base_is_empty ? this_server->config.builds.base_image
                                                                  : BASE_TEMPLATE),
                             "force", true));

    struct bytes_source context = source_of_bytes(recipe.context);
    return upload_receive(team, upload, &context.source, err);
}

static bool is_built(const char *team, const char *name)
{
    const struct catalog_entry *entry = catalog_find(team, name);

    return entry && catalog_find_tag(entry, DEFAULT_TAG);
}

const struct build *recipe_build_under_way(const char *team, const char *name)
{
    const struct catalog_entry *entry = catalog_find(team, name);
    const struct build *latest = entry ? build_latest(entry->id) : NULL;

    return latest && json_object_get(latest->order, "recipe") && !latest->cancelled_because ? latest : NULL;
}

/* Leaves `ret_id` alone if another node has built it meanwhile. */
static int join_or_start(const char *team, const char *name, char ret_id[BUILD_ID_SIZE], struct error *err)
{
    static struct lock starting = LOCK_INIT(starting);
    _auto_lock_ struct lock *turn = lock_take(&starting);
    _auto_json_ json_t *tags = json_pack("[s]", DEFAULT_TAG), *limits = json_object(),
                       *order = json_pack("{ss}", "recipe", name);
    const struct build *latest = recipe_build_under_way(team, name);

    if (latest) {
        text_copy(ret_id, BUILD_ID_SIZE, latest->id);
        return 0;
    }
    if (is_built(team, name))
        return 0;

    int r = recipe_claim(team, name, err);
    if (r == 0 && !is_built(team, name))
        r = build_register(team, name, tags, limits, ret_id, err) ?: build_start(ret_id, order, err);
    if (r < 0 || !*ret_id)
        recipe_claim_release(team, name);
    return r;
}

static int join_or_await_other_node(const char *team, const char *name, char ret_id[BUILD_ID_SIZE],
                                    struct error *err)
{
    int r;

    while ((r = join_or_start(team, name, ret_id, err)) == -ERECIPECLAIMED)
        if (fiber_sleep(LOOK_AGAIN_MS) < 0)
            return err->code = -EINPROGRESS;
    return r;
}

int recipe_await(const char *team, const char *name, struct error *err)
{
    struct template_name wanted;
    const struct build *build;
    char id[BUILD_ID_SIZE] = "";

    if (template_name_parse(team, name, &wanted, err) < 0 || !text_equal(wanted.tag, DEFAULT_TAG) ||
        is_built(team, wanted.name) || !recipe_exists(wanted.name))
        return 0;
    /* All teams run base, so it is never built from the store of one that happens to ask for it. */
    if (join_or_await_other_node(text_equal(wanted.name, BASE_TEMPLATE) ? DEFAULT_TEAM : team, wanted.name,
                                 id, err) < 0)
        return err->code;
    while ((build = build_find(id)) && build->order)
        if (waiters_wait(&build_ended) < 0 && (build = build_find(id)) && build->order)
            return error_set(err, -EINPROGRESS,
                             "the template %s is being built for its first use, which takes a few minutes, "
                             "and is at %.150s: try again, or run \"hutch template build %s\" to follow it",
                             wanted.name, build->doing, wanted.name);
    if (build && build->status == BUILD_FAILED)
        return error_set(err, -ENOTRECOVERABLE,
                         "cannot build the template %s (\"hutch template build %s\" shows the log): %.300s",
                         wanted.name, wanted.name,
                         json_get_text(json_object_get(build->record, "reason"), "message"));
    return 0;
}

static void build_base(void *unused)
{
    struct error err;

    while (recipe_await(DEFAULT_TEAM, BASE_TEMPLATE, &err) < 0) {
        log_error("there is no base template yet; trying again in a minute");
        fiber_sleep(RETRY_BASE_MS);
    }
}

void recipes_open(void)
{
    if (this_server->base_is_empty)
        fiber_spawn(build_base, NULL);
}
