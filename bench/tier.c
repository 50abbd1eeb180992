#include "tier.h"

#include "base/text.h"
#include "command.h"
#include "pace.h"
#include "processes.h"

#include <math.h>
#include <stdio.h>

#define EMULATED "-emulated"
/* Pools hold only sandboxes with the default limits, and this limit needs no boot of its own. */
#define OTHER_LIMIT ",\"hutch.pids\":\"1023\""
#define STILL_MS 200        /* longer than the server waits before a refill */
#define FIRST_STILL_MS 1500 /* longer than a first boot waits for the disk */
#define STILL_SHARE 0.6     /* of a core: a refill takes a whole one, and full pools take some too */
#define PATIENCE_MS 180000

const struct tier tier_default = {0};

static int await_stillness(const struct bench *bench, double ms, struct error *err)
{
    for (double deadline = now_ms() + PATIENCE_MS; now_ms() < deadline;) {
        struct cpu_use before, after;

        if (cpu_use_read(bench->supervisor, &before, err) < 0 || pause_for(ms, err) < 0 ||
            cpu_use_read(bench->supervisor, &after, err) < 0)
            return err->code;
        /* The sum falls when a process ends. */
        if (fabs(after.server_ms + after.sandboxes_ms - before.server_ms - before.sandboxes_ms) <
            STILL_SHARE * ms)
            return 0;
    }
    return error_set(err, -ETIMEDOUT, "the server does not come to rest");
}

int pools_await_full(const struct bench *bench, struct error *err)
{
    return await_stillness(bench, STILL_MS, err);
}

int tier_open(const struct bench *bench, const char *name, enum pool_use use, struct tier *ret,
              struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};
    struct tier tier = {0};

    snprintf(tier.options, sizeof tier.options, "\"metadata\":{\"hutch.isolation\":\"%s\"%s}", name,
             use == UNPOOLED ? OTHER_LIMIT : "");
    if (tier_create(&tier, &client, &sandbox, err) < 0 || command_run_true(&sandbox, NULL, err) < 0)
        return err->code;
    snprintf(tier.in_force, sizeof tier.in_force, "%s%s", name,
             strstr(sandbox.isolation, EMULATED) ? EMULATED : "");
    if (tier_check(&tier, &sandbox, err) < 0 || sandbox_kill(&sandbox, err) < 0)
        return err->code;
    *ret = tier;
    return await_stillness(bench, FIRST_STILL_MS, err);
}

bool tier_is_emulated(const struct tier *tier)
{
    return strstr(tier->in_force, EMULATED);
}

int tier_check(const struct tier *tier, const struct sandbox *sandbox, struct error *err)
{
    if (!tier->in_force[0] || text_equal(sandbox->isolation, tier->in_force))
        return 0;
    return error_set(err, -EPROTO, "%s is in the tier %s, not %s", sandbox->path, sandbox->isolation,
                     tier->in_force);
}

int tier_create(const struct tier *tier, struct client *client, struct sandbox *ret, struct error *err)
{
    return sandbox_create_with(client, tier->options, ret, err) ?: tier_check(tier, ret, err);
}

struct row_name tier_row(const struct tier *tier, const char *what)
{
    struct row_name name;

    snprintf(name.text, sizeof name.text, "%s: %s", tier->in_force, what);
    return name;
}
