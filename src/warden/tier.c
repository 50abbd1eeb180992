#include "warden/tier.h"

#include "base/file.h"
#include "base/memory.h"
#include "warden/tiers/container/container.h"
#include "warden/tiers/gvisor/gvisor.h"
#include "warden/tiers/microvm/microvm.h"
#include "warden/tiers/pod/pod.h"

#define CHOICE_FILE "isolation"

static const struct tier *const tiers[ISOLATION_COUNT] = {
    [ISOLATION_CONTAINER] = &container_tier,
    [ISOLATION_MICROVM_EMULATED] = &emulated_microvm_tier,
    [ISOLATION_POD] = &pod_tier,
    [ISOLATION_GVISOR] = &gvisor_tier,
    [ISOLATION_MICROVM] = &microvm_tier,
};

int tier_find(enum isolation isolation, const struct tier **ret, struct error *err)
{
    if (isolation >= ISOLATION_COUNT || !tiers[isolation])
        return error_set(err, -EINVAL, "there is no tier named %s", isolation_name(isolation));
    *ret = tiers[isolation];
    return 0;
}

int tier_probe_saving(enum isolation isolation, const struct config *config, struct error *err)
{
    const struct tier *tier;

    return tier_find(isolation, &tier, err) ?: tier->probe_saving ? tier->probe_saving(config, err) : 0;
}

int tier_probe(enum isolation isolation, const struct config *config, const char *state_dir,
               struct error *err)
{
    const struct tier *tier;
    int r = tier_find(isolation, &tier, err);

    return r < 0 ? r : tier->probe(config, state_dir, err);
}

/* Stored, so that losing the stronger tier later is a refusal and not a quiet step down. */
static int resolve_auto(const struct state_folder *state, bool has_microvm, enum isolation *ret,
                        struct error *err)
{
    _auto_buffer_ struct buffer text = {0};
    int r = file_read(state->fd, CHOICE_FILE, KIB, &text);

    if (r == -ENOENT) {
        *ret = has_microvm ? ISOLATION_MICROVM : ISOLATION_CONTAINER;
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

static void probe_each(const struct site *site, struct api_handover *handover)
{
    for (enum isolation isolation = ISOLATION_CONTAINER; isolation < ISOLATION_COUNT; isolation++) {
        struct tier_standing *standing = &handover->tiers[isolation];

        if (tier_probe(isolation, site->config, site->state.path, &standing->refusal) < 0) {
            standing->memory_refusal = standing->refusal;
            continue;
        }
        standing->refusal.code = 0;
        if (tier_probe_saving(isolation, site->config, &standing->memory_refusal) == 0)
            standing->memory_refusal.code = 0;
        else if (isolation >= site->config->minimum_isolation && isolation != ISOLATION_POD)
            log_warn("memory cannot be saved, so a pause only freezes and snapshots hold only files: %s",
                     standing->memory_refusal.message);
    }
}

int tiers_survey(const struct site *site, struct api_handover *handover, struct error *err)
{
    const struct config *config = site->config;
    enum isolation chosen = config->default_isolation;

    probe_each(site, handover);
    if (chosen == ISOLATION_AUTO &&
        resolve_auto(&site->state, handover->tiers[ISOLATION_MICROVM].refusal.code == 0, &chosen, err) < 0)
        return err->code;
    handover->config.default_isolation = MAX_OF(chosen, config->minimum_isolation);

    const struct error *refusal = &handover->tiers[handover->config.default_isolation].refusal;
    if (refusal->code < 0)
        return error_set(err, refusal->code, "cannot honour isolation.%s, which is %s: %s",
                         chosen < config->minimum_isolation ? "minimum" : "default",
                         isolation_name(handover->config.default_isolation), refusal->message);
    return 0;
}
