#include "api/e2b/describe.h"

#include "api/e2b/network_options.h"

static json_t *describe_basics(const struct sandbox *sandbox)
{
    return json_pack("{ss ss ss ss ss ss sI sI}", "sandboxID", sandbox->id, "templateID", sandbox->from->id,
                     "alias", sandbox->from->id, "clientID", "hutch", "envdVersion", ENVD_VERSION,
                     "isolation", isolation_name(sandbox->isolation), "cpuCount", cpu_count(sandbox),
                     "memoryMB", (json_int_t)(sandbox->options.limits.memory / MIB));
}

static json_t *with_access(json_t *description, const struct request *request, const struct sandbox *sandbox)
{
    char domain[AUTHORITY_SIZE];

    json_object_set_new(description, "envdAccessToken", json_string(sandbox->access_token));
    json_object_set_new(description, "domain",
                        json_string(address_format(&request->server->config.domain, domain)));
    return description;
}

json_t *describe_connection(const struct request *request, const struct sandbox *sandbox)
{
    json_t *description = with_access(describe_basics(sandbox), request, sandbox);
    bool is_guarded = json_is_false(json_object_get(sandbox->options.network, "allowPublicTraffic"));

    json_object_set_new(description, "trafficAccessToken",
                        is_guarded ? json_string(sandbox->traffic_token) : json_null());
    return description;
}

json_t *describe_listed(const struct sandbox *sandbox)
{
    json_t *description = describe_basics(sandbox);

    json_object_update_new(description, json_pack("{so so sI ss sO s[] sn sn}", "startedAt",
                                                  json_time(sandbox->started_at_ms), "endAt",
                                                  json_time(sandbox->end_at_ms), "diskSizeMB",
                                                  (json_int_t)(sandbox->options.limits.disk / MIB), "state",
                                                  sandbox_is_paused(sandbox) ? "paused" : "running",
                                                  "metadata", sandbox->options.metadata, "volumeMounts",
                                                  "pausedRetentionSeconds", "expiresAt"));
    return description;
}

json_t *describe_detail(const struct request *request, const struct sandbox *sandbox)
{
    const struct sandbox_options *options = &sandbox->options;
    json_t *description = with_access(describe_listed(sandbox), request, sandbox);

    json_object_update_new(description, json_pack("{sO so s{ss sb}}", "allowInternetAccess",
                                                  options->allow_internet_access, "network",
                                                  describe_network(options), "lifecycle", "onTimeout",
                                                  options->on_timeout == ON_TIMEOUT_KILL ? "kill" : "pause",
                                                  "autoResume", options->auto_resume));
    return description;
}
