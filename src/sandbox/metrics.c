#include "sandbox/metrics.h"

#include "base/memory.h"
#include "sandbox/pod/pods.h"
#include "sandbox/warden_client.h"

#include <event2/event.h>

#define INTERVAL_S 5
#define BUSY_NS (INTERVAL_S * 5000000ULL) /* half a percent of one CPU */
#define SAMPLES_KEPT 720

const struct sample *metrics_latest(const struct sandbox *sandbox)
{
    return sandbox->metrics.count > 0 ? &sandbox->metrics.samples[sandbox->metrics.count - 1] : NULL;
}

void metrics_forget(struct sandbox *sandbox)
{
    sandbox->metrics.count = 0;
}

static void add_sample(struct sandbox *sandbox, const struct usage *usage)
{
    struct metrics *metrics = &sandbox->metrics;
    const struct sample *previous = metrics_latest(sandbox);
    struct sample sample = {.time_ms = clock_unix_ms(), .usage = *usage};
    int64_t elapsed_ms = sample.time_ms - (previous ? previous->time_ms : sandbox->started_at_ms);
    uint64_t used_ns = usage->cpu_ns - (previous ? MIN_OF(previous->usage.cpu_ns, usage->cpu_ns) : 0);
    double available_ns = (double)MAX_OF(elapsed_ms, 1) * 1000.0 * (double)sandbox->options.limits.millicpus;

    sample.cpu_percent = MIN_OF(100.0, (double)(int64_t)((double)used_ns / available_ns * 10000.0) / 100.0);
    metrics->samples = xrealloc(metrics->samples, (metrics->count + 1) * sizeof sample);
    if (metrics->count == SAMPLES_KEPT)
        memmove(metrics->samples, metrics->samples + 1, --metrics->count * sizeof sample);
    metrics->samples[metrics->count++] = sample;
}

int metrics_measure(const struct sandbox *sandbox, struct usage *ret, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call = WARDEN_CALL_NONE;

    if (sandbox->isolation == ISOLATION_POD) {
        pod_measure(sandbox, ret);
        return 0;
    }
    warden_send(&call, warden_request_for(WARDEN_MEASURE, sandbox->body));
    if (warden_wait(&call, err) < 0)
        return err->code;
    *ret = call.reply.usage;
    return 0;
}

int metrics_refresh(struct sandbox *sandbox, int64_t max_age_ms, struct error *err)
{
    const struct sample *latest = metrics_latest(sandbox);
    struct usage usage = {0};

    if (sandbox->state != SANDBOX_RUNNING || (latest && clock_unix_ms() - latest->time_ms < max_age_ms))
        return 0;
    if (metrics_measure(sandbox, &usage, err) < 0)
        return sandbox->state == SANDBOX_RUNNING && !sandbox->turn.held ? (err->code = -EIO) : 0;
    add_sample(sandbox, &usage);
    return 0;
}

static void sample_on_schedule(void *argument)
{
    _auto_sandbox_ struct sandbox *sandbox = argument;
    uint64_t cpu_before = metrics_latest(sandbox) ? metrics_latest(sandbox)->usage.cpu_ns : 0;
    struct error err;

    if (metrics_refresh(sandbox, 0, &err) < 0)
        log_warn("%s", err.message);
    else if (metrics_latest(sandbox) && metrics_latest(sandbox)->usage.cpu_ns >= cpu_before + BUSY_NS)
        metrics_watch(sandbox);
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    fiber_spawn(sample_on_schedule, sandbox_ref(argument));
}

void metrics_watch(struct sandbox *sandbox)
{
    struct metrics *metrics = &sandbox->metrics;

    if (!metrics->timer && !(metrics->timer = evtimer_new(fiber_events(), on_timer, sandbox)))
        abort();
    if (sandbox->state == SANDBOX_RUNNING && !evtimer_pending(metrics->timer, NULL))
        evtimer_add(metrics->timer, &(struct timeval){.tv_sec = INTERVAL_S});
}
