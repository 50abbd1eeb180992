/* Each job at ten times its usual size, against the usual. */
#include "base/memory.h"
#include "growth.h"
#include "pace.h"

#define FACTOR 10
/* What is too large for the processor's caches costs somewhat more apiece. */
#define BAR 15.0
/* The heap grows in steps. */
#define SLACK_MB 4.0
#define QUIET_MS 200

struct costs {
    struct samples ms, megabytes;
};

static void costs_free(struct costs *costs)
{
    samples_free(&costs->ms);
    samples_free(&costs->megabytes);
}

static void trial_free(struct trial *trial)
{
    memory_watch_free(&trial->memory);
}

int trial_begin(struct trial *trial, struct error *err)
{
    if (settle(QUIET_MS, err) < 0 ||
        memory_watch_start(&trial->memory, trial->bench->supervisor, "hutch-api", err) < 0)
        return err->code;
    trial->started_at = now_ms();
    return 0;
}

int trial_end(struct trial *trial, struct error *err)
{
    trial->ms = now_ms() - trial->started_at;
    return memory_watch_look(&trial->memory, err);
}

static int sample(const struct bench *bench, const struct growing_job *job, size_t size, struct costs *costs,
                  struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_(trial_free) struct trial trial = {.bench = bench};

    if (job->run(&trial, &client, size, err) < 0) {
        error_prepend(err, "%s %zu %s", job->verb, size, job->things);
        return err->code;
    }
    samples_add(&costs->ms, trial.ms);
    samples_add(&costs->megabytes, (double)trial.memory.peak / 1e6);
    return 0;
}

static int compare(const struct bench *bench, const struct growing_job *job, struct report *report,
                   struct error *err)
{
    _auto_(costs_free) struct costs usual = {0}, large = {0};
    size_t size = bench->quick ? job->usual_size / 5 : job->usual_size;

    for (size_t round = 0; round < bench_count(bench, 3, 1); round++)
        if (sample(bench, job, size, &usual, err) < 0 || sample(bench, job, FACTOR * size, &large, err) < 0)
            return err->code;

    _auto_free_ char *what = xasprintf("%s %zu %s", job->verb, FACTOR * size, job->things);
    _auto_free_ char *against = xasprintf("%zu", size);
    report_comparison(report, &(struct comparison){what, &large.ms, against, &usual.ms, .bar = BAR});
    /* The largest, since later rounds find the memory that the first has freed. */
    report_amount(report, "The memory that it adds", samples_percentile(&large.megabytes, 100), "MB",
                  BAR * samples_percentile(&usual.megabytes, 100) + SLACK_MB);
    return 0;
}

int measure_growth(const struct bench *bench, struct report *report, struct error *err)
{
    for (const struct growing_job *job = growing_jobs; job->run; job++)
        if (compare(bench, job, report, err) < 0)
            return err->code;
    report_note(
        report,
        "growth: %zu samples of each. Memory is the rise of the peaks of the server's processes and of "
        "those in sandboxes, and its bar is %g times that of the usual size, plus %g MB.",
        bench_count(bench, 3, 1), BAR, SLACK_MB);
    return 0;
}
