#include "warden/keeper.h"

#include "base/clock.h"
#include "warden/layer.h"

#define BUSY_TICK_MS 100
#define QUIET_TICK_MS 1000
/* Tidying moves data and commits, so it waits until the pool's use has stood still this long. */
#define TIDY_AFTER_MS 10000

/* Returns whether it has itself changed what is free. */
static bool tidy(const struct pool *pool)
{
    struct error err;

    layers_forget_deleted(pool);

    uint64_t largest = layers_largest_limit(pool);
    int r = pool_shrink(pool, MAX_OF(pool->headroom, largest), &err);
    if (r < 0)
        log_warn("%s", err.message);
    return r > 0;
}

void keeper_run(const struct pool *pool)
{
    int64_t changed_at_ms = clock_monotonic_ms();
    uint64_t free_before = 0;
    bool warned = false, tidied = false;

    for (;;) {
        struct error err;
        bool full = pool_make_room(pool, pool->headroom, &err) < 0;

        if (full && !warned)
            log_warn("%s", err.message);
        warned = full;

        uint64_t free = pool_free_space(pool);
        if (free != free_before) {
            changed_at_ms = clock_monotonic_ms();
            free_before = free;
            tidied = false;
        }

        int64_t still_ms = clock_monotonic_ms() - changed_at_ms;
        if (still_ms >= TIDY_AFTER_MS && !tidied) {
            if (tidy(pool))
                free_before = pool_free_space(pool);
            tidied = true;
        }
        usleep((still_ms < 2 * QUIET_TICK_MS ? BUSY_TICK_MS : QUIET_TICK_MS) * 1000);
    }
}
