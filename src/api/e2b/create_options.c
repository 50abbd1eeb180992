#include "api/e2b/create_options.h"

#include "api/e2b/handlers.h"
#include "api/e2b/network_options.h"
#include "api/e2b/share_options.h"
#include "base/text.h"
#include "base/units.h"
#include "sandbox/oversight.h"
#include "sandbox/pod/pods.h"
#include "sandbox/travel.h"
#include "template/recipes.h"
#include "wire/share.h"

#include <inttypes.h>

/* The SDKs give up on a request after a minute. */
#define AWAIT_RECIPE_MS 45000
#define METADATA_SIZE_MAX (32 * KIB)
#define ENVS_SIZE_MAX (128 * KIB)
#define RETENTION_MAX_S (36500 * 86400LL)

/* The options that the SDKs have no field for. */
static const struct limit_option {
    const char *key;
    const char *ceiling;
    size_t offset;
    size_t ceiling_offset;
    uint64_t unit;
    uint64_t least;
} limit_options[] = {
#define AT(option, ceiling) offsetof(struct sandbox_options, option), offsetof(struct config, ceiling)
    {"hutch.cpus", "sandbox.max_cpus", AT(limits.millicpus, ceilings.millicpus), 1000, LEAST_MILLICPUS},
    {"hutch.memory_mb", "sandbox.max_memory", AT(limits.memory, ceilings.memory), MIB, LEAST_MEMORY},
    {"hutch.disk_mb", "sandbox.max_disk", AT(limits.disk, ceilings.disk), MIB, LEAST_DISK},
    {"hutch.pids", "sandbox.max_pids", AT(limits.pids, ceilings.pids), 1, LEAST_PIDS},
    {"hutch.checkpoints", "sandbox.max_checkpoints", AT(checkpoints, max_checkpoints), 1, 0},
    {"hutch.egress_connections", "egress.max_connections", AT(traffic.connections, egress.limits.connections),
     1, 1},
    {"hutch.egress_dns_rate", "egress.max_dns_rate", AT(traffic.dns_rate, egress.limits.dns_rate), 1, 1},
    {"hutch.egress_sent_mb", "egress.max_sent", AT(traffic.sent, egress.limits.sent), MIB, MIB},
};
enum {
    CPUS_OPTION,
    MEMORY_OPTION
};

/* A permission that is withheld asks for something, also where it is misspelt or in the wrong place. */
static bool asks_for_nothing(const char *key, json_t *value)
{
    bool is_permission = text_after_nocase(key, "allow") || text_after_nocase(key, "expose");

    return json_is_null(value) || (json_is_false(value) && !is_permission) ||
           (json_is_array(value) && json_array_size(value) == 0) ||
           (json_is_object(value) && json_object_size(value) == 0);
}

int refuse_other_fields(json_t *object, const char *prefix, const char *const *known, struct error *err)
{
    const char *key;
    json_t *value;

    json_object_foreach (object, key, value) {
        const char *const *name = known;

        while (*name && !text_equal(*name, key))
            name++;
        if (!*name && !asks_for_nothing(key, value))
            return error_set(err, -EINVAL,
                             "the option %s%.100s is not implemented in this version of hutch: leave it out",
                             prefix, key);
    }
    return 0;
}

int read_timeout(const struct config *config, const json_t *body, const char *field, int64_t default_s,
                 int64_t *ret_ms, struct error *err)
{
    int64_t most = (int64_t)(config->max_timeout_ms / 1000), seconds = MIN_OF(default_s, most);

    if (json_field_integer(body, field, 0, most, &seconds, err) < 0)
        return error_set(err, -EINVAL,
                         "%s must be a whole number of seconds from 0 to %" PRId64
                         ", the server's sandbox.max_timeout",
                         field, most);
    *ret_ms = seconds * 1000;
    return 0;
}

int read_retention(const json_t *body, struct retention *retention, struct error *err)
{
    return json_field_integer(body, "pausedRetentionSeconds", 1, RETENTION_MAX_S, &retention->seconds, err);
}

int check_variable_names(json_t *envs, const char *field, struct error *err)
{
    const char *name;
    json_t *value;

    json_object_foreach (envs, name, value)
        if (!*name || strchr(name, '='))
            return error_set(
                err, -EINVAL,
                "%s has the name \"%.100s\", but a variable's name cannot be empty or hold \"=\"", field,
                name);
    return 0;
}

static int read_map(json_t *body, const char *field, size_t size_max, json_t **ret, struct error *err)
{
    char size_text[SIZE_TEXT_SIZE];
    json_t *map = NULL, *value;
    const char *key;
    size_t size = 0;
    int r = json_field_string_map(body, field, &map, err);

    if (r < 0)
        return r;
    json_object_foreach (map, key, value)
        size += strlen(key) + json_string_length(value) + 16;
    if (size > size_max)
        return error_set(err, -EINVAL, "%s is larger than %s", field, units_format_size(size_max, size_text));
    *ret = map ? json_incref(map) : json_object();
    return 0;
}

/* `thousandths` of the option's unit. */
static int set_limit(const struct config *config, const struct limit_option *option, const char *name,
                     uint64_t thousandths, struct sandbox_options *options, struct error *err)
{
    uint64_t least = option->least, most = *(const uint64_t *)((const char *)config + option->ceiling_offset),
             value;

    if (__builtin_mul_overflow(thousandths, option->unit, &value) || (value /= 1000) < least || value > most)
        return error_set(err, -EINVAL, "%s must be from %.10g to %.10g, the server's %s", name,
                         (double)least / (double)option->unit, (double)most / (double)option->unit,
                         option->ceiling);
    *(uint64_t *)((char *)options + option->offset) = value;
    return 0;
}

static int read_limit_field(const struct config *config, json_t *body, const char *field,
                            const struct limit_option *option, struct sandbox_options *options,
                            struct error *err)
{
    int64_t value = -1;
    int r = json_field_integer(body, field, 0, INT32_MAX, &value, err);

    if (r < 0 || value < 0)
        return r;
    if (json_object_get(options->metadata, option->key))
        return error_set(err, -EINVAL, "%s and the metadata key %s set the same limit: give one of them",
                         field, option->key);
    return set_limit(config, option, field, (uint64_t)value * 1000, options, err);
}

static int choose_isolation(const struct api_handover *server, const char *name, enum isolation *ret,
                            struct error *err)
{
    enum isolation asked;

    if (!isolation_parse(name, &asked))
        return error_set(err, -EINVAL,
                         "hutch.isolation is \"%.100s\", but must be container, gvisor, microvm or pod",
                         name);
    if (asked != ISOLATION_AUTO)
        *ret =
            asked == ISOLATION_MICROVM && server->config.emulate_microvm ? ISOLATION_MICROVM_EMULATED : asked;
    return 0;
}

static int check_isolation(const struct api_handover *server, const struct create_order *order,
                           struct error *err)
{
    const char *name = isolation_name(order->isolation);

    if (order->isolation < server->config.minimum_isolation)
        return error_set(err, -EINVAL,
                         "hutch.isolation is %s, which is weaker than the server's isolation.minimum, %s",
                         name, isolation_name(server->config.minimum_isolation));
    if (!tier_is_available(server, order->isolation))
        return error_set(err, -EINVAL, "hutch.isolation is %s, a tier that this %s: %.360s", name,
                         *server->config.cluster.node
                             ? "node does not have (\"hutch node ls\" shows each node's tiers)"
                             : "server does not have",
                         server->tiers[order->isolation].refusal.message);
    if (isolation_is_machine(order->isolation) && json_array_size(order->options.volumes) > 0)
        return error_set(
            err, -EINVAL,
            "the %s tier cannot have volumeMounts: leave them out, or set hutch.isolation to gvisor", name);
    return order->origin ? check_files_fit(order->origin, order->isolation, order->options.limits.disk, err)
                         : 0;
}

static int apply_metadata_option(const struct api_handover *server, const char *key, const char *text,
                                 struct create_order *order, struct error *err)
{
    uint64_t thousandths;

    if (text_equal(key, "hutch.egress") || text_equal(key, "hutch.secrets"))
        return 0; /* They are checked with the network. */
    if (text_equal(key, RULES_OPTION))
        return own_rules_check(text, err);
    if (text_equal(key, SHARES_KEY) || text_equal(key, RUNTIME_CLASS_OPTION) ||
        text_equal(key, RESOURCES_OPTION))
        return 0;
    if (text_equal(key, "hutch.isolation"))
        return choose_isolation(server, text, &order->isolation, err);
    for (const struct limit_option *option = limit_options;
         option < limit_options + ARRAY_SIZE(limit_options); option++) {
        if (!text_equal(key, option->key))
            continue;
        if (!units_parse_thousandths(text, &thousandths) ||
            (option != &limit_options[CPUS_OPTION] && thousandths % 1000 != 0))
            return error_set(err, -EINVAL, "%s is \"%.100s\", but must be a %snumber", key, text,
                             option != &limit_options[CPUS_OPTION] ? "whole " : "");
        return set_limit(&server->config, option, key, thousandths, &order->options, err);
    }

    _auto_buffer_ struct buffer known = {0};
    for (size_t i = 0; i < ARRAY_SIZE(limit_options); i++)
        buffer_printf(&known, ", %s", limit_options[i].key);
    return error_set(err, -EINVAL,
                     "the metadata key %.100s is not an option of this version of hutch, which has "
                     "hutch.isolation, hutch.egress, hutch.secrets, hutch.rules, hutch.runtime_class, "
                     "hutch.resources%s",
                     key, buffer_text(&known));
}

static int check_template_ceilings(const struct create_order *order, struct error *err)
{
    const json_t *own = json_object_get(order->from->details, "limits");
    uint64_t millicpus = (uint64_t)json_get_integer(own, "max_millicpus"),
             memory = (uint64_t)json_get_integer(own, "max_memory");

    if (millicpus && order->options.limits.millicpus > millicpus)
        return error_set(err, -EINVAL,
                         "the template was built with a maxCpuCount of %" PRIu64 ": ask for no more",
                         millicpus / 1000);
    if (memory && order->options.limits.memory > memory)
        return error_set(err, -EINVAL, "the template was built with a maxMemoryMB of %llu: ask for no more",
                         memory / MIB);
    return 0;
}

static int read_limits(const struct api_handover *server, json_t *body, struct create_order *order,
                       struct error *err)
{
    const char *key;
    json_t *value;
    int r;

    json_object_foreach (order->options.metadata, key, value)
        if (text_after_nocase(key, "hutch.") &&
            (r = apply_metadata_option(server, key, json_string_value(value), order, err)) < 0)
            return r;
    if ((r = read_limit_field(&server->config, body, "cpuCount", &limit_options[CPUS_OPTION], &order->options,
                              err)) < 0)
        return r;
    return read_limit_field(&server->config, body, "memoryMB", &limit_options[MEMORY_OPTION], &order->options,
                            err)
               ?: check_template_ceilings(order, err);
}

static int read_lifecycle(json_t *body, struct sandbox_options *options, struct error *err)
{
    bool auto_pause = false, keep_memory = true;
    json_t *auto_resume = NULL;

    if (json_field_bool(body, "autoPause", &auto_pause, err) < 0 ||
        json_field_bool(body, "autoPauseMemory", &keep_memory, err) < 0 ||
        json_field_object(body, "autoResume", &auto_resume, err) < 0 ||
        json_field_bool(auto_resume, "enabled", &options->auto_resume, err) < 0)
        return err->code;
    if (options->auto_resume && !keep_memory)
        return error_set(
            err, -EINVAL,
            "autoResume needs the memory that autoPauseMemory set to false drops: leave one out");
    options->on_timeout = !auto_pause ? ON_TIMEOUT_KILL : keep_memory ? ON_TIMEOUT_FREEZE : ON_TIMEOUT_STOP;
    return 0;
}

static int read_template(const struct request *request, struct create_order *order, struct error *err)
{
    const char *name = "";
    int r = json_field_string(request->body, "templateID", &name, err);

    if (r < 0)
        return r;
    if (!*name)
        return error_set(err, -EINVAL, "templateID is missing: name a template, such as base");
    if (!(order->origin = snapshot_find(request->team, name))) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(AWAIT_RECIPE_MS);

        /* Not a 503, which the SDKs would repeat until their own timeout, and never show. */
        if (recipe_await(request->team, name, err) < 0)
            return err->code == -EINPROGRESS ? (err->code = -ESTALE) : err->code;
        if (catalog_resolve(request->team, name, &order->from, err) < 0)
            return err->code;
        order->options.limits = template_limits(order->from);
        return 0;
    }
    order->from = template_ref(order->origin->from);
    order->isolation = order->origin->isolation;
    order->options.limits = order->origin->options.limits;
    order->options.origin = snapshot_public_id(order->origin);
    return 0;
}

/* What the request does not say comes from the snapshot. */
static int read_inheritance(const struct request *request, struct create_order *order, struct error *err)
{
    const struct snapshot *origin = order->origin;
    struct sandbox_options *options = &order->options;
    json_t *mounts = NULL;

    if (json_field_array(request->body, "volumeMounts", &mounts, err) < 0 ||
        read_volume_mounts(request,
                           mounts
                               ?: origin ? origin->options.volumes
                                         : NULL,
                           &options->volumes, err) < 0 ||
        check_isolation(request->server, order, err) < 0 || read_shares(order, err) < 0 ||
        pod_read_wishes(order->from, order->isolation, options, err) < 0)
        return err->code;
    if (!origin)
        return 0;

    json_t *envs = json_copy(origin->options.envs);
    json_object_update_new(envs, options->envs);
    options->envs = envs;
    return origin->has_memory ? check_memory_fits(origin, options, order->isolation, err) : 0;
}

int create_order_parse(const struct request *request, int64_t default_timeout_s, struct create_order *ret,
                       struct error *err)
{
    /* `secure` asks for an access token, which every sandbox has. */
    static const char *const known[] = {"templateID",
                                        "timeout",
                                        "metadata",
                                        "envVars",
                                        "secure",
                                        "network",
                                        "allow_internet_access",
                                        "autoPause",
                                        "autoResume",
                                        "autoPauseMemory",
                                        "cpuCount",
                                        "memoryMB",
                                        "volumeMounts",
                                        "pausedRetentionSeconds",
                                        NULL};
    const struct api_handover *server = request->server;
    json_t *body = request->body;
    _auto_(create_order_free) struct create_order order = {.isolation = server->config.default_isolation,
                                                           .options.limits = server->config.defaults,
                                                           .options.traffic = server->config.egress.limits};
    struct sandbox_options *options = &order.options;

    /* An empty `mcp` still asks for the gateway. */
    if (json_is_object(json_object_get(body, "mcp")))
        return error_set(err, -EINVAL,
                         "the option mcp is not implemented in this version of hutch: leave it out");
    if (refuse_other_fields(body, "", known, err) < 0 || read_template(request, &order, err) < 0 ||
        read_timeout(&server->config, body, "timeout", default_timeout_s, &options->timeout_ms, err) < 0 ||
        read_map(body, "metadata", METADATA_SIZE_MAX, &options->metadata, err) < 0 ||
        read_map(body, "envVars", ENVS_SIZE_MAX, &options->envs, err) < 0 ||
        check_variable_names(options->envs, "envVars", err) < 0 ||
        read_limits(server, body, &order, err) < 0 || read_lifecycle(body, options, err) < 0 ||
        read_retention(body, &options->retention, err) < 0 || read_inheritance(request, &order, err) < 0 ||
        read_network(request, options, err) < 0)
        return err->code;
    *ret = order;
    order = (struct create_order){0};
    return 0;
}

void create_order_free(struct create_order *order)
{
    snapshot_unref(&order->origin);
    template_unref(&order->from);
    options_free(&order->options);
}
