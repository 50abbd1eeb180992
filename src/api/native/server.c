/* What the server says about itself. */
#include "api/native/handlers.h"

#include "base/embed.h"
#include "base/text.h"
#include "embedded_files.h"
#include "fleet/records.h"
#include "sandbox/admission.h"
#include "store/store.h"
#include "template/catalog.h"

struct cursor embedded_openapi(void);
EMBED_FILE(embedded_openapi, EMBEDDED_OPENAPI)

/* api starts only once the workers are there, and base too unless that is built from an image. */
int handle_health(struct request *request, struct error *err)
{
    _auto_template_ struct sandbox_template *base = NULL;

    if (fleet_is_member() && fleet_catch_up(0, err) < 0)
        return err->code;
    if (catalog_resolve(DEFAULT_TEAM, BASE_TEMPLATE, &base, err) < 0)
        return error_set(err, -EINPROGRESS,
                         "the base template is still being built: the server's log shows how far it is");
    return replied(http_reply_json(request->http, 200, json_pack("{ss}", "status", "ok")));
}

static json_t *describe_limits(const struct limits *limits)
{
    return json_pack("{sf sI sI sI}", "cpus", (double)limits->millicpus / 1000, "memory_mb",
                     (json_int_t)(limits->memory / MIB), "disk_mb", (json_int_t)(limits->disk / MIB), "pids",
                     (json_int_t)limits->pids);
}

static json_t *describe_egress(const struct egress_config *config)
{
    json_t *presets = json_object();

    for (struct cursor rest = cursor_of_string(config->presets), name, entries;
         preset_next(&rest, &name, &entries);)
        json_object_setn_new(presets, (const char *)name.data, name.size, json_bytes(entries));
    return json_pack("{so so so sI sI sI}", "default", json_text(config->fallback), "ceiling",
                     json_text(config->ceiling), "presets", presets, "max_connections",
                     (json_int_t)config->limits.connections, "max_dns_rate",
                     (json_int_t)config->limits.dns_rate, "max_sent_bytes", (json_int_t)config->limits.sent);
}

static json_int_t count_sandboxes(const struct request *request)
{
    json_int_t count = 0;

    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        count += key_permits(request->key, MAY_OPERATE) || text_equal(sandbox->team, request->team);
    return count;
}

static json_t *describe_host(void)
{
    struct host_memory memory;
    struct error ignored;

    if (read_host_memory(&memory, &ignored) < 0)
        return NULL;
    return json_pack("{sI sI sI}", "cpus", (json_int_t)sysconf(_SC_NPROCESSORS_ONLN), "memory_mb",
                     (json_int_t)(memory.total / MIB), "memory_available_mb",
                     (json_int_t)(memory.available / MIB));
}

static json_t *with_caller(const struct api_key *key, json_t *description)
{
    bool is_operator = key_permits(key, MAY_OPERATE);

    json_object_update_new(description,
                           json_pack("{s{ss ss so sb} so*}", "key", "id", key->id, "team", key->team,
                                     "scopes", permissions_encode(key->permissions), "is_operator",
                                     is_operator, "host", is_operator ? describe_host() : NULL));
    return description;
}

int handle_server(struct request *request, struct error *err)
{
    const struct config *config = &request->server->config;
    char url[AUTHORITY_SIZE + 8], domain[AUTHORITY_SIZE];
    json_t *available = json_array();

    for (enum isolation isolation = config->minimum_isolation; isolation < ISOLATION_COUNT; isolation++)
        if (tier_is_available(request->server, isolation))
            json_array_append_new(available, json_string(isolation_name(isolation)));

    return replied(http_reply_json(
        request->http, 200,
        with_caller(request->key,
                    json_pack("{ss ss ss s{ss ss so} so so sI sI sI so sb ss}", "version", HUTCH_VERSION,
                              "public_url", config_public_url(config, url), "domain",
                              address_format(&config->domain, domain), "isolation", "default",
                              isolation_name(config->default_isolation), "minimum",
                              isolation_name(config->minimum_isolation), "available", available, "defaults",
                              describe_limits(&config->defaults), "ceilings",
                              describe_limits(&config->ceilings), "max_timeout_s",
                              (json_int_t)(config->max_timeout_ms / 1000), "sandboxes",
                              count_sandboxes(request), "max_sandboxes", (json_int_t)config->max_sandboxes,
                              "egress", describe_egress(&config->egress), "saves_memory",
                              request->server->tiers[config->default_isolation].memory_refusal.code == 0,
                              "share_door", request->server->door))));
}

int handle_openapi(struct request *request, struct error *err)
{
    return replied(http_reply(request->http, 200, "application/json", embedded_openapi()));
}
