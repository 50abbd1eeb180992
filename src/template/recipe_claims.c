#include "template/recipe_claims.h"

#include "base/memory.h"
#include "base/text.h"
#include "fleet/records.h"
#include "template/recipes.h"

#define KIND "recipe"
#define LASTS_MS 60000
#define RENEW_EVERY_MS 15000

/* {node, until_ms} by TEAM/NAME. */
static json_t *claims;

static int apply(const char *id, json_t *claim, struct error *err)
{
    if (claim)
        json_object_set(claims, id, claim);
    else
        json_object_del(claims, id);
    return 0;
}

void recipe_claims_open(void)
{
    claims = json_object();
    fleet_follow(KIND, apply);
}

static bool is_ours(const json_t *claim)
{
    return claim && text_equal(json_get_text(claim, "node"), this_server->config.cluster.node);
}

int recipe_claim(const char *team, const char *name, struct error *err)
{
    _auto_free_ char *id = xasprintf("%s/%s", team, name);
    int r = fleet_is_member() ? -ESTALE : 0;

    while (r == -ESTALE) {
        const json_t *claim = json_object_get(claims, id);
        int64_t left_ms = json_get_integer(claim, "until_ms") - clock_unix_ms();

        if (is_ours(claim) && left_ms > LASTS_MS - RENEW_EVERY_MS / 2)
            return 0;
        if (!is_ours(claim) && left_ms > 0)
            return error_set(err, -ERECIPECLAIMED,
                             "the template %s is being built for its first use on node %s, which takes a few "
                             "minutes: try again",
                             name, json_get_text(claim, "node"));
        r = fleet_put(KIND, id,
                      json_pack("{ss sI}", "node", this_server->config.cluster.node, "until_ms",
                                (json_int_t)clock_unix_ms() + LASTS_MS),
                      err);
    }
    return r;
}

void recipe_claim_release(const char *team, const char *name)
{
    _auto_free_ char *id = xasprintf("%s/%s", team, name);
    struct error ignored;

    if (is_ours(json_object_get(claims, id)))
        fleet_delete(KIND, id, &ignored);
}

static void keep(void *argument)
{
    _auto_json_ json_t *recipe = argument;
    const char *team = json_get_text(recipe, "team"), *name = json_get_text(recipe, "name");
    struct error ignored;

    while (recipe_build_under_way(team, name)) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(RENEW_EVERY_MS);

        recipe_claim(team, name, &ignored);
        while (recipe_build_under_way(team, name) && waiters_wait(&build_ended) == 0)
            ;
    }
    recipe_claim_release(team, name);
}

void recipe_claim_keep(const char *team, const char *name)
{
    if (fleet_is_member())
        fiber_spawn(keep, json_pack("{ss ss}", "team", team, "name", name));
}
