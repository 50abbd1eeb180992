/* Many creates at the same moment, each timed from that moment. */
#include "measure_burst.h"

#include "base/memory.h"
#include "pace.h"

#include <pthread.h>

#define WIDTH 50
#define BURST_SETTLE_MS 500

struct lane {
    struct client client;
    struct trial trial;
    pthread_t thread;
    pthread_rwlock_t *gate;
    int result;
    struct error err;
};

static void *run_lane(void *argument)
{
    struct lane *lane = argument;

    pthread_rwlock_rdlock(lane->gate);
    pthread_rwlock_unlock(lane->gate);
    lane->result = trial_run(&lane->trial, &lane->err);
    return NULL;
}

/* The gate is a lock and not a barrier, because it must also open when a thread could not be made. */
static int release_together(struct lane *lanes, double *ret_start, struct error *err)
{
    pthread_rwlock_t gate = PTHREAD_RWLOCK_INITIALIZER;
    size_t started = 0;
    int r = 0;

    pthread_rwlock_wrlock(&gate);
    while (r == 0 && started < WIDTH) {
        lanes[started].gate = &gate;
        r = -pthread_create(&lanes[started].thread, NULL, run_lane, &lanes[started]);
        started += r == 0;
    }
    r = r < 0 ? error_system(err, r, "start a thread") : settle(BURST_SETTLE_MS, err);

    *ret_start = now_ms();
    pthread_rwlock_unlock(&gate);
    for (size_t i = 0; i < started; i++) {
        pthread_join(lanes[i].thread, NULL);
        if (r == 0 && (r = lanes[i].result) < 0)
            *err = lanes[i].err;
    }
    return r;
}

int burst_sample(const struct contender *contender, const struct bench *bench, struct samples *samples,
                 struct error *err)
{
    _auto_free_ struct lane *lanes = xcalloc(WIDTH, sizeof *lanes);
    double start = 0;
    int r = 0;

    for (size_t i = 0; i < WIDTH; i++)
        lanes[i].client = bench_client(bench);
    for (size_t i = 0; r == 0 && i < WIDTH; i++)
        r = trial_prepare(&lanes[i].trial, contender, bench, &lanes[i].client, err);
    if (r == 0)
        r = release_together(lanes, &start, err);

    for (size_t i = 0; i < WIDTH; i++) {
        if (r == 0 && samples)
            samples_add(samples, lanes[i].trial.ended_at - start);
        if (r == 0)
            r = trial_clean(&lanes[i].trial, err);
        trial_discard(&lanes[i].trial);
        client_close(&lanes[i].client);
    }
    return r;
}

int measure_burst(const struct bench *bench, struct report *report, struct error *err)
{
    _auto_samples_ struct samples ours = {0}, theirs = {0};
    size_t rounds = bench_count(bench, 10, 2);

    /* Round 0 warms up. */
    for (size_t round = 0; round <= rounds; round++)
        if (burst_sample(&contender_hutch, bench, round ? &ours : NULL, err) < 0 ||
            (!bench->alone && burst_sample(&contender_runc, bench, round ? &theirs : NULL, err) < 0))
            return err->code;

    report_comparison(report, &(struct comparison){"Create and `/bin/true`, 50 at once", &ours, "`runc run`",
                                                   &theirs, .bar = 0.35, .by_p99 = true});
    report_note(report, "burst: %zu rounds of each.", rounds);
    return 0;
}
