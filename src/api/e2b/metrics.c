#include "sandbox/metrics.h"
#include "api/e2b/describe.h"
#include "api/e2b/handlers.h"
#include "base/memory.h"
#include "base/text.h"

#define FRESH_MS 1000
#define IDS_MAX 100

static json_int_t disk_used(const struct sandbox *sandbox, const struct sample *sample)
{
    return (json_int_t)MIN_OF(sample->usage.disk, sandbox->options.limits.disk);
}

static json_t *describe_sample(const struct sandbox *sandbox, const struct sample *sample)
{
    return json_pack("{so sI sI sf sI sI sI sI sI}", "timestamp", json_time(sample->time_ms), "timestampUnix",
                     (json_int_t)(sample->time_ms / 1000), "cpuCount", cpu_count(sandbox), "cpuUsedPct",
                     sample->cpu_percent, "memUsed", (json_int_t)sample->usage.memory, "memTotal",
                     (json_int_t)sandbox->options.limits.memory, "memCache", (json_int_t)sample->usage.cache,
                     "diskUsed", disk_used(sandbox, sample), "diskTotal",
                     (json_int_t)sandbox->options.limits.disk);
}

int handle_metrics(struct request *request, struct error *err)
{
    struct sandbox *sandbox = request->sandbox;
    int64_t start = 0, end = INT64_MAX;

    if (query_get_integer(&request->query, "start", 0, INT64_MAX, &start, err) < 0 ||
        query_get_integer(&request->query, "end", 0, INT64_MAX, &end, err) < 0 ||
        metrics_refresh(sandbox, FRESH_MS, err) < 0)
        return err->code;
    metrics_watch(sandbox);

    json_t *samples = json_array();
    for (size_t i = 0; i < sandbox->metrics.count; i++) {
        const struct sample *sample = &sandbox->metrics.samples[i];

        if (sample->time_ms / 1000 >= start && sample->time_ms / 1000 <= end)
            json_array_append_new(samples, describe_sample(sandbox, sample));
    }
    return replied(http_reply_json(request->http, 200, samples));
}

int handle_latest_metrics(struct request *request, struct error *err)
{
    const char *ids = query_get(&request->query, "sandbox_ids");
    _auto_json_ json_t *by_id = json_object();
    int count = 0;

    if (!ids)
        return error_set(err, -EINVAL, "sandbox_ids is missing: name the sandboxes, separated by commas");
    for (struct cursor list = cursor_of_string(ids), field; cursor_field(&list, ',', &field);) {
        _auto_free_ char *id = xmemdup(field.data, field.size);
        _auto_sandbox_ struct sandbox *sandbox = registry_find(id);

        if (++count > IDS_MAX)
            return error_set(err, -EINVAL, "sandbox_ids may name %d sandboxes", IDS_MAX);
        if (!sandbox || !text_equal(sandbox->team, request->team))
            continue;
        if (metrics_refresh(sandbox, FRESH_MS, err) < 0)
            return err->code;
        if (metrics_latest(sandbox))
            json_object_set_new(by_id, id, describe_sample(sandbox, metrics_latest(sandbox)));
    }
    return replied(http_reply_json(request->http, 200, json_pack("{sO}", "sandboxes", by_id)));
}

int handle_envd_metrics(struct request *request, struct error *err)
{
    const struct sandbox *sandbox = request->sandbox;
    int r = metrics_refresh(request->sandbox, FRESH_MS, err);
    const struct sample *sample = metrics_latest(sandbox);

    if (r < 0)
        return r;
    if (!sample)
        return error_set(err, -ESANDBOXGONE, "The sandbox was not found");
    return replied(http_reply_json(
        request->http, 200,
        json_pack("{sI sI sf sI sI sI sI sI}", "ts", (json_int_t)(sample->time_ms / 1000), "cpu_count",
                  cpu_count(sandbox), "cpu_used_pct", sample->cpu_percent, "mem_total",
                  (json_int_t)sandbox->options.limits.memory, "mem_used", (json_int_t)sample->usage.memory,
                  "mem_cache", (json_int_t)sample->usage.cache, "disk_total",
                  (json_int_t)sandbox->options.limits.disk, "disk_used", disk_used(sandbox, sample))));
}
