#include "template/cache.h"

#include "base/clock.h"
#include "base/text.h"
#include "sandbox/journal.h"
#include "sandbox/starter.h"
#include "sandbox/teams.h"
#include "sandbox/workshop.h"
#include "template/build.h"
#include "template/catalog_fleet.h"

#define SWEEP_EVERY_MS_MAX 3600000
/* An upload waits in the store until its build starts. */
#define FRESH_UPLOAD_S 3600

static int64_t retention_ms(void)
{
    return (int64_t)this_server->config.builds.cache_retention_ms;
}

/* Storing every use would make a cached build wait for the disk at each step. */
static bool is_worth_renewing(int64_t used_at_ms)
{
    return clock_unix_ms() - used_at_ms > retention_ms() / 16;
}

static struct sandbox_template *find(const char *key)
{
    list_for_each (struct sandbox_template, cached, &templates, link)
        if (text_equal(cached->cache_key, key))
            return template_ref(cached);
    return NULL;
}

struct sandbox_template *cache_find(const char *key)
{
    struct sandbox_template *cached = find(key);
    struct error ignored;

    if (cached && is_worth_renewing(cached->used_at_ms)) {
        cached->used_at_ms = clock_unix_ms();
        template_store(cached, false, &ignored);
    }
    return cached;
}

struct snapshot *cache_find_step(const char *key)
{
    struct snapshot *cached = snapshot_find(HIDDEN_TEAM, key);
    struct error ignored;

    if (cached && is_worth_renewing(cached->created_at_ms))
        snapshot_renew(cached, &ignored);
    return cached;
}

/* Gives up the cache's own reference. */
static void evict(struct sandbox_template *cached)
{
    struct error err;

    *cached->cache_key = '\0';
    if (template_store(cached, false, &err) < 0)
        log_error("%s", err.message);
    template_unref(&cached);
}

int cache_keep(struct sandbox_template *made, const char *key, struct error *err)
{
    made->used_at_ms = clock_unix_ms();
    if (template_keep(made, err) < 0)
        return err->code;

    _auto_template_ struct sandbox_template *old = find(key);
    text_copy(template_ref(made)->cache_key, CACHE_KEY_SIZE, key);
    if (old)
        evict(old);
    return template_store(made, false, err);
}

static bool is_old_step(const struct snapshot *snapshot, void *until_ms)
{
    return !snapshot->has_memory && snapshot->created_at_ms <= *(int64_t *)until_ms;
}

/* A tree that something else holds costs nothing, and may yet save a pull. */
static struct sandbox_template *find_unused(int64_t until_ms)
{
    list_for_each (struct sandbox_template, cached, &templates, link)
        if (*cached->cache_key && cached->used_at_ms <= until_ms && cached->references == 1)
            return cached;
    return NULL;
}

static int prune_store(const char *team, int64_t unused_ms, uint64_t *freed, struct error *err)
{
    const struct attachment store = attach_store(team);
    _auto_aide_ struct aide workshop = {0};
    _auto_json_ json_t *result = NULL;
    json_int_t unused_s = MAX_OF(unused_ms / 1000, builds_are_running(team) ? FRESH_UPLOAD_S : 0);

    if (workshop_start(&workshop, &store, 1, err) < 0 ||
        tool_run(&workshop, "prune", json_pack("{ss sI}", "store", WORKSHOP_STORE, "unused_s", unused_s),
                 NULL, &result, err) < 0)
        return err->code;
    *freed += (uint64_t)json_get_integer(result, "freed");
    return 0;
}

int cache_prune(int64_t unused_ms, struct pruned *ret, struct error *err)
{
    int64_t until_ms = clock_unix_ms() - unused_ms;
    uint64_t count_before, size_before, count, size;
    struct sandbox_template *unused;

    /* An entry that waits to be written holds its sandbox, and so that one's template. */
    journal_flush();
    templates_await_deletions(&count_before, &size_before);
    /* A create may have finished one after its tag had moved. */
    warm_images_sweep();
    ret->steps = snapshots_forget_hidden(is_old_step, &until_ms);
    while (templates_await_deletions(&count, &size), (unused = find_unused(until_ms)))
        evict(unused);
    ret->trees = count - count_before;
    ret->bytes = size - size_before;
    catalog_withdraw_unused(unused_ms);
    list_for_each (struct team, team, &teams, link)
        if (prune_store(team->name, unused_ms, &ret->bytes, err) < 0)
            return err->code;
    return 0;
}

static void sweep(void *unused)
{
    struct pruned pruned;
    struct error err;

    while (fiber_sleep(MIN_OF(retention_ms(), SWEEP_EVERY_MS_MAX)) == 0)
        if (cache_prune(retention_ms(), &pruned, &err) < 0)
            log_warn("cannot prune the build cache: %s", err.message);
}

void cache_open(void)
{
    fiber_spawn(sweep, NULL);
}
