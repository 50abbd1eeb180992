/* Root's small part of the pod tier: a jail for the outlet. api has the pod itself, in sandbox/pod. */
#include "warden/tiers/pod/pod.h"

#include "warden/embedded.h"
#include "warden/tiers/common/first_process.h"
#include "warden/tiers/jail/jail.h"

#define OUTLET_MEMORY (256 * MIB)

static int probe(const struct config *config, const char *state_dir, struct error *err)
{
    if (!*config->pod.namespace)
        return error_set(err, -ENOSYS, "it is for a fleet on Kubernetes, and off until pod.namespace is set");
    if (config->audit.execs)
        return error_set(err, -ENOSYS, "audit.execs is set, and a pod's programs cannot be watched");
    return 0;
}

static int probe_saving(const struct config *config, struct error *err)
{
    return error_set(err, -ENOSYS, "the pod tier cannot save memory");
}

static int equip(const struct site *site, struct error *err)
{
    return 0;
}

static int prepare(const struct site *site, bool for_saving, struct error *err)
{
    return jails_prepare(err);
}

static int start(const struct site *site, const struct launch *launch, int ret_channel[CHANNEL_ENDS],
                 struct error *err)
{
    _auto_(jail_close) struct jail jail = {0};

    if (jail_open(&jail, site, launch, err) < 0)
        return err->code;
    jail_add_device(&jail, "null", false);
    jail.monitor = embedded_pod_outlet();
    jail.is_outlet = true;
    jail.limits.memory = OUTLET_MEMORY;
    return jail_start(&jail, site, ret_channel, err);
}

static int reopen(const struct site *site, const struct record *record, int ret_channel[CHANNEL_ENDS],
                  struct error *err)
{
    return error_set(err, -ESRCH, "an outlet ends with its link");
}

/* api stops feeding it instead. On cgroup v1 a frozen process would keep the node's own pod from ending. */
static int set_frozen(const struct site *site, const struct record *record, bool frozen, struct error *err)
{
    return 0;
}

const struct tier pod_tier = {
    .probe = probe,
    .probe_saving = probe_saving,
    .equip = equip,
    .prepare = prepare,
    .start = start,
    .reopen = reopen,
    .capture = first_process_capture,
    .set_frozen = set_frozen,
    .stop = first_process_stop,
};
