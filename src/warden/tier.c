#include "warden/tier.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/tiers/container/container.h"

#define CHOICE_FILE "isolation"

static const struct tier *const tiers[ISOLATION_COUNT] = {
    [ISOLATION_CONTAINER] = &container_tier,
};

int tier_find(enum isolation isolation, const struct tier **ret, struct error *err)
{
    if (isolation >= ISOLATION_COUNT || !tiers[isolation])
        return error_set(err, -ENOSYS, "the %s tier is not built into this version of hutch",
                         isolation_name(isolation));
    *ret = tiers[isolation];
    return 0;
}

int tier_probe_saving(enum isolation isolation, const struct config *config, struct error *err)
{
    const struct tier *tier;

    return tier_find(isolation, &tier, err) ?: tier->probe_saving(config, err);
}

int tier_probe(enum isolation isolation, struct error *err)
{
    const struct tier *tier;
    int r = tier_find(isolation, &tier, err);

    return r < 0 ? r : tier->probe(err);
}

/* Stored, so that losing the stronger tier later is a refusal and not a quiet step down. */
static int resolve_auto(const struct state_folder *state, enum isolation *ret, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r = file_read(state->fd, CHOICE_FILE, KIB, &text);

    if (r == -ENOENT) {
        *ret = tier_probe(ISOLATION_MICROVM, err) == 0 ? ISOLATION_MICROVM : ISOLATION_CONTAINER;
        buffer_printf(&text, "%s\n", isolation_name(*ret));
        r = file_replace(state->fd, CHOICE_FILE, buffer_cursor(&text), 0644);
    }
    if (r < 0)
        return error_system(err, r, "use %s/%s", state->path, CHOICE_FILE);

    struct cursor word = cursor_trim(buffer_cursor(&text));
    _auto_free_ char *name = xmemdup(word.data, word.size);
    if (!isolation_parse(name, ret) || *ret == ISOLATION_AUTO)
        return error_set(err, -EINVAL, "%s/%s names no tier: delete it, or set isolation.default",
                         state->path, CHOICE_FILE);
    return 0;
}

int tier_choose_default(const struct site *site, enum isolation *ret, struct error *err)
{
    const struct config *config = site->config;
    enum isolation chosen = config->default_isolation;
    int r;

    if (chosen == ISOLATION_AUTO && (r = resolve_auto(&site->state, &chosen, err)) < 0)
        return r;
    if ((r = tier_probe(MAX_OF(chosen, config->minimum_isolation), err)) < 0) {
        error_prepend(err, "cannot honour isolation.%s",
                      chosen < config->minimum_isolation ? "minimum" : "default");
        return r;
    }
    *ret = MAX_OF(chosen, config->minimum_isolation);
    return 0;
}
