#include "api/e2b/describe.h"

#include "api/e2b/network_options.h"
#include "sandbox/lifecycle.h"
#include "sandbox/shares.h"

const char *template_id_of(const struct sandbox *sandbox)
{
    return json_string_value(sandbox->options.origin) ?: template_text(sandbox->from, "templateID");
}

const char *template_alias_of(const struct sandbox *sandbox)
{
    return json_string_value(sandbox->options.origin) ?: template_text(sandbox->from, "name");
}

static json_t *describe_basics(const struct sandbox *sandbox)
{
    return json_pack("{ss ss ss ss ss ss sI sI}", "sandboxID", sandbox->id, "templateID",
                     template_id_of(sandbox), "alias", template_alias_of(sandbox), "clientID", "hutch",
                     "envdVersion", ENVD_VERSION, "isolation", isolation_name(sandbox->isolation), "cpuCount",
                     cpu_count(sandbox), "memoryMB", (json_int_t)(sandbox->options.limits.memory / MIB));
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

static json_t *describe_volumes(const struct sandbox *sandbox)
{
    json_t *mounts = json_deep_copy(sandbox->options.volumes);

    for (size_t i = 0; i < json_array_size(mounts); i++)
        json_object_del(json_array_get(mounts, i), "id");
    return mounts;
}

static json_t *describe_pause(const struct sandbox *sandbox)
{
    int64_t retention_s = sandbox->options.retention.seconds, expires_at_ms = sandbox_expires_at_ms(sandbox);
    const char *mode = sandbox_has_kept_memory(sandbox) ? "full" : "filesystem";

    return json_pack("{ss ss* sb so? so? sO*}", "state", sandbox_is_paused(sandbox) ? "paused" : "running",
                     "pauseMode", sandbox_is_paused(sandbox) ? mode : NULL, "hibernated",
                     sandbox->state == SANDBOX_HIBERNATED || sandbox->state == SANDBOX_WAKING,
                     "pausedRetentionSeconds", retention_s ? json_integer(retention_s) : NULL, "expiresAt",
                     expires_at_ms != NEVER ? json_time(expires_at_ms) : NULL, "tripwire",
                     sandbox->options.tripwire);
}

/* A list gives back the very keys that were sent, since the SDKs' users compare them. */
static json_t *describe_metadata(const struct sandbox *sandbox, bool always_with_tier)
{
    json_t *metadata = json_copy(sandbox->options.metadata);

    if (always_with_tier || json_object_get(metadata, "hutch.isolation"))
        json_object_set_new(metadata, "hutch.isolation", json_string(isolation_name(sandbox->isolation)));
    return metadata;
}

json_t *describe_listed(const struct sandbox *sandbox)
{
    json_t *description = describe_basics(sandbox);

    json_object_update_new(description, describe_pause(sandbox));
    if (*sandbox->options.fork_of)
        json_object_set_new(description, "forkOf", json_string(sandbox->options.fork_of));
    json_object_update_new(
        description, json_pack("{so so sI so so}", "startedAt", json_time(sandbox->started_at_ms), "endAt",
                               json_time(sandbox->end_at_ms), "diskSizeMB",
                               (json_int_t)(sandbox->options.limits.disk / MIB), "metadata",
                               describe_metadata(sandbox, false), "volumeMounts", describe_volumes(sandbox)));
    if (sandbox->options.shares)
        json_object_set_new(description, "shares", shares_describe(sandbox->options.shares));
    return description;
}

json_t *describe_detail(const struct request *request, const struct sandbox *sandbox)
{
    const struct sandbox_options *options = &sandbox->options;
    json_t *description = with_access(describe_listed(sandbox), request, sandbox);

    json_object_set_new(description, "metadata", describe_metadata(sandbox, true));
    json_object_update_new(description, json_pack("{sO so s{ss sb}}", "allowInternetAccess",
                                                  options->allow_internet_access, "network",
                                                  describe_network(options), "lifecycle", "onTimeout",
                                                  options->on_timeout == ON_TIMEOUT_KILL ? "kill" : "pause",
                                                  "autoResume", options->auto_resume));
    return description;
}
