#include "base/config.h"

#include "base/cpu.h"
#include "base/hosts.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <strings.h>

enum kind {
    FLAG,
    COUNT,
    CPUS,
    FACTOR,
    SIZE,
    DURATION,
    LISTEN,
    DOMAIN,
    URL,
    PATH,
    TIER,
    LEVEL,
    HOSTS, /* from here on, each has messages of its own */
    FEATURES,
    RESOLVERS,
    PROXY
};

struct setting {
    const char *name;
    enum kind kind;
    size_t offset;
    const char *initial; /* NULL: derived by config_finish(), or unset */
    const char *least;
    const char *most;
};

#define AT(field) offsetof(struct config, field)

static const struct setting settings[] = {
    {"server.listen", LISTEN, AT(listen), "127.0.0.1:3000", NULL, NULL},
    {"server.public_url", URL, AT(public_url), NULL, NULL, NULL},
    {"server.domain", DOMAIN, AT(domain), NULL, NULL, NULL},
    {"server.max_connections", COUNT, AT(max_connections), "8000", "1", "25000"},
    {"server.log_level", LEVEL, AT(log_level), "info", NULL, NULL},
    {"server.allow_plain_http", FLAG, AT(allow_plain_http), "false", NULL, NULL},
    {"tls.certificate", PATH, AT(tls_certificate), NULL, NULL, NULL},
    {"tls.key", PATH, AT(tls_key), NULL, NULL, NULL},
    {"sandbox.cpus", CPUS, AT(defaults.millicpus), NULL, "0.01", "4096"},
    {"sandbox.memory", SIZE, AT(defaults.memory), NULL, "16M", "16T"},
    {"sandbox.disk", SIZE, AT(defaults.disk), NULL, "16M", "16T"},
    {"sandbox.pids", COUNT, AT(defaults.pids), NULL, "32", "4000000"},
    {"sandbox.max_cpus", CPUS, AT(ceilings.millicpus), NULL, "0.01", "4096"},
    {"sandbox.max_memory", SIZE, AT(ceilings.memory), NULL, "16M", "16T"},
    {"sandbox.max_disk", SIZE, AT(ceilings.disk), NULL, "16M", "16T"},
    {"sandbox.max_pids", COUNT, AT(ceilings.pids), NULL, "32", "4000000"},
    {"sandbox.max_timeout", DURATION, AT(max_timeout_ms), "24h", "1s", "3650d"},
    {"sandbox.max_count", COUNT, AT(max_sandboxes), "4000", "1", "60000"},
    {"sandbox.hibernate_after", DURATION, AT(hibernate_after_ms), "5m", "0s", "3650d"},
    {"sandbox.paused_retention", DURATION, AT(paused_retention_ms), NULL, "1s", "36500d"},
    {"sandbox.max_checkpoints", COUNT, AT(max_checkpoints), "100", "0", "10000"},
    {"sandbox.host_folders", FLAG, AT(mounts_host_folders), "true", NULL, NULL},
    {"memory.reserve", SIZE, AT(memory_reserve), "256M", "0", "1024T"},
    {"memory.overcommit", FACTOR, AT(memory_overcommit), NULL, "0.001", "100000"},
    {"quota.sandboxes", COUNT, AT(quotas[QUOTA_SANDBOXES]), NULL, "1", "60000"},
    {"quota.cpus", CPUS, AT(quotas[QUOTA_MILLICPUS]), NULL, "0.01", "1000000"},
    {"quota.memory", SIZE, AT(quotas[QUOTA_MEMORY]), NULL, "16M", "1024T"},
    {"quota.disk", SIZE, AT(quotas[QUOTA_DISK]), NULL, "16M", "1024T"},
    {"quota.storage", SIZE, AT(quotas[QUOTA_STORAGE]), NULL, "1M", "1024T"},
    {"quota.lifetime", DURATION, AT(quotas[QUOTA_LIFETIME_MS]), NULL, "1s", "3650d"},
    {"quota.request_rate", COUNT, AT(quotas[QUOTA_REQUEST_RATE]), NULL, "1", "1000000"},
    {"audit.retention", DURATION, AT(audit.retention_ms), "90d", "1s", "36500d"},
    {"audit.max_size", SIZE, AT(audit.max_size), "4G", "64K", "1024T"},
    {"audit.output", SIZE, AT(audit.output_size), "16K", "0", "16M"},
    {"approvals.timeout", DURATION, AT(approval_timeout_ms), "5m", "1s", "24h"},
    {"audit.cell_output", SIZE, AT(audit.cell_output_size), "1M", "0", "16M"},
    {"audit.exec_rate", COUNT, AT(audit.exec_rate), "10000", "1", "1000000"},
    {"audit.uploads", SIZE, AT(audit.upload_size), "0", "0", "16M"},
    {"audit.changes", COUNT, AT(audit.changed_paths), "1000", "0", "10000"},
    {"audit.execs", FLAG, AT(audit.execs), "false", NULL, NULL},
    {"snapshot.retention", DURATION, AT(snapshot_retention_ms), NULL, "1s", "36500d"},
    {"snapshot.max_count", COUNT, AT(max_snapshots), "1000", "0", "100000"},
    {"snapshot.criu", PATH, AT(criu), "auto", NULL, NULL},
    {"snapshot.absent_cpu_features", FEATURES, AT(absent_cpu_features), NULL, NULL, NULL},
    {"volume.size", SIZE, AT(volume_size), NULL, "16M", "16T"},
    {"volume.max_size", SIZE, AT(max_volume_size), NULL, "16M", "16T"},
    {"volume.max_count", COUNT, AT(max_volumes), "1000", "0", "100000"},
    {"isolation.default", TIER, AT(default_isolation), "auto", NULL, NULL},
    {"isolation.minimum", TIER, AT(minimum_isolation), "container", NULL, NULL},
    {"isolation.first_uid", COUNT, AT(first_uid), "1610612736", "65536", "4294770688"},
    {"isolation.uid_ranges", COUNT, AT(uid_ranges), "8190", "2", "65534"},
    {"isolation.cgroup_parent", PATH, AT(cgroup_parent), NULL, NULL, NULL},
    {"isolation.hang_timeout", DURATION, AT(hang_timeout_ms), "2m", "1s", "24h"},
    {"microvm.emulate", FLAG, AT(emulate_microvm), "false", NULL, NULL},
    {"pool.gvisor", COUNT, AT(warm_gvisors), "2", "0", "1000"},
    {"pool.microvm", COUNT, AT(warm_microvms), "2", "0", "1000"},
    {"storage.headroom", SIZE, AT(storage_headroom), "4G", "256M", "16T"},
    {"storage.max_size", SIZE, AT(storage_max_size), NULL, "512M", "1024T"},
    {"pool.max_per_template", COUNT, AT(max_warm), "16", "0", "1000"},
    {"template.base_from", PATH, AT(base_from), NULL, NULL, NULL},
    {"template.base_image", PATH, AT(builds.base_image), "debian:bookworm-slim", NULL, NULL},
    {"template.max_size", SIZE, AT(builds.max_size), "32G", "1M", "16T"},
    {"template.max_files", COUNT, AT(builds.max_files), "2000000", "10", "1000000000"},
    {"template.max_count", COUNT, AT(builds.max_templates), "1000", "0", "100000"},
    {"template.ready_timeout", DURATION, AT(builds.ready_timeout_ms), "10m", "1s", "24h"},
    {"build.egress", HOSTS, AT(builds.egress), "public", NULL, NULL},
    {"build.disk", SIZE, AT(builds.disk), "16G", "16M", "16T"},
    {"build.timeout", DURATION, AT(builds.timeout_ms), "2h", "1s", "30d"},
    {"build.max_parallel", COUNT, AT(builds.max_parallel), "4", "1", "1000"},
    {"build.cache_retention", DURATION, AT(builds.cache_retention_ms), "7d", "1s", "3650d"},
    {"registry.mirror", URL, AT(builds.mirror), NULL, NULL, NULL},
    {"registry.insecure", HOSTS, AT(builds.insecure), NULL, NULL, NULL},
    {"cluster.node", PATH, AT(cluster.node), NULL, NULL, NULL},
    {"cluster.credentials", PATH, AT(cluster.credentials), NULL, NULL, NULL},
    {"cluster.api_server", URL, AT(cluster.api_server), NULL, NULL, NULL},
    {"cluster.service_account", PATH, AT(cluster.service_account),
     "/var/run/secrets/kubernetes.io/serviceaccount", NULL, NULL},
    {"cluster.registry", PATH, AT(cluster.registry), NULL, NULL, NULL},
    {"pod.namespace", PATH, AT(pod.namespace), NULL, NULL, NULL},
    {"pod.image", PATH, AT(pod.image), NULL, NULL, NULL},
    {"pod.pull_secret", PATH, AT(pod.pull_secret), NULL, NULL, NULL},
    {"pod.runtime_classes", PATH, AT(pod.runtime_classes), NULL, NULL, NULL},
    {"pod.max_resources", PATH, AT(pod.max_resources), NULL, NULL, NULL},
    {"pod.request_share", FACTOR, AT(pod.request_share), "0.25", "0.001", "1"},
    {"pod.start_timeout", DURATION, AT(pod.start_timeout_ms), "50s", "1s", "10m"},
    {"egress.default", HOSTS, AT(egress.fallback), "deny", NULL, NULL},
    {"egress.ceiling", HOSTS, AT(egress.ceiling), "public", NULL, NULL},
    {"egress.allow_private", HOSTS, AT(egress.allow_private), NULL, NULL, NULL},
    {"egress.resolver", RESOLVERS, AT(egress.resolvers), NULL, NULL, NULL},
    {"egress.extra_ca", PATH, AT(egress.extra_ca), NULL, NULL, NULL},
    {"egress.upstream_proxy", PROXY, AT(egress.upstream_proxy), NULL, NULL, NULL},
    {"egress.no_proxy", HOSTS, AT(egress.no_proxy), NULL, NULL, NULL},
    {"egress.learn_mirrors", FLAG, AT(egress.learn_mirrors), "true", NULL, NULL},
    {"egress.max_connections", COUNT, AT(egress.limits.connections), "256", "1", "8000"},
    {"egress.max_dns_rate", COUNT, AT(egress.limits.dns_rate), "500", "1", "100000"},
    {"egress.max_sent", SIZE, AT(egress.limits.sent), "10G", "1K", "1024T"},
};

static const char *const expected[] = {
    [FLAG] = "true or false",
    [COUNT] = "a whole number",
    [CPUS] = "a number of CPUs such as 2 or 0.5",
    [FACTOR] = "a factor such as 4 or 1.5",
    [SIZE] = "a size such as 512M or 2GiB",
    [DURATION] = "a duration such as 30s or 5m",
    [LISTEN] = "an address and port such as 127.0.0.1:3000 or [::]:3000",
    [DOMAIN] = "a host name with an optional port, such as sandboxes.example.com:3000",
    [URL] = "a URL with no path, such as https://hutch.example.com:3000",
    [PATH] = "a path",
    [TIER] = "auto, container, pod, gvisor or microvm",
    [LEVEL] = "debug, info, warn or error",
};

static bool parse_number(enum kind kind, const char *text, uint64_t *ret)
{
    switch (kind) {
    case CPUS:
    case FACTOR:
        return units_parse_thousandths(text, ret);
    case SIZE:
        return units_parse_size(text, ret);
    case DURATION:
        return units_parse_duration(text, ret);
    default:
        return text_to_u64(cursor_of_string(text), ret);
    }
}

static bool parse_in_range(const struct setting *setting, const char *text, uint64_t *ret)
{
    uint64_t value, least, most;

    if (!parse_number(setting->kind, text, &value) || !parse_number(setting->kind, setting->least, &least) ||
        !parse_number(setting->kind, setting->most, &most) || value < least || value > most)
        return false;
    *ret = value;
    return true;
}

static bool parse_value(const struct setting *setting, const char *text, void *field)
{
    struct address *address = field;

    switch (setting->kind) {
    case FLAG:
        return units_parse_bool(text, field);
    case LISTEN:
        return address_parse(text, address) && address->port != 0;
    case DOMAIN:
        return address_parse(text, address) && !host_is_numeric(address->host);
    case URL:
        return address_parse_url(text, address);
    case PATH:
        return text_copy(field, PATH_MAX, text);
    case TIER:
        return isolation_parse(text, field) && *(enum isolation *)field != ISOLATION_MICROVM_EMULATED;
    case LEVEL:
        return log_level_parse(text, field);
    default:
        return parse_in_range(setting, text, field);
    }
}

static int read_list_value(const struct setting *setting, const char *text, void *field, struct error *err)
{
    int r = setting->kind == HOSTS       ? host_list_read(text, field, err)
            : setting->kind == FEATURES  ? cpu_read_feature_list(text, field, err)
            : setting->kind == RESOLVERS ? resolvers_read(text, field, err)
                                         : proxy_read(text, field, err);

    if (r < 0)
        error_prepend(err, "%s", setting->name);
    return r;
}

static const char *key_of(const char *name)
{
    const char *dot = strrchr(name, '.');

    return dot ? dot + 1 : name;
}

/* The right key in the wrong section is as near as a slip of two letters. */
static size_t distance_to(const struct setting *setting, const char *name)
{
    size_t whole = text_distance(name, setting->name);
    size_t key_alone = text_distance(key_of(name), key_of(setting->name)) + 2;

    return MIN_OF(whole, key_alone);
}

static const struct setting *nearest_setting(const char *name)
{
    const struct setting *nearest = settings;
    size_t least = SIZE_MAX;

    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        if (strcasecmp(name, settings[i].name) == 0)
            return &settings[i];
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++) {
        size_t distance = distance_to(&settings[i], name);

        if (distance < least) {
            least = distance;
            nearest = &settings[i];
        }
    }
    return nearest;
}

int config_set(struct config *config, const char *name, const char *value, struct error *err)
{
    const char *preset = text_after_nocase(name, "presets.");

    if (export_config_has(name))
        return export_config_set(&config->export, name, value, err);
    if (preset) {
        int r = preset_read(&config->egress, preset + (*preset == '@'), value, err);

        if (r < 0)
            error_prepend(err, "%s", name);
        return r;
    }

    const struct setting *nearest = nearest_setting(name);
    if (strcasecmp(name, nearest->name) != 0)
        return error_set(err, -EINVAL, "unknown setting \"%s\": the nearest is %s", name, nearest->name);

    if (nearest->kind >= HOSTS)
        return read_list_value(nearest, value, (char *)config + nearest->offset, err);
    if (parse_value(nearest, value, (char *)config + nearest->offset))
        return 0;
    if (nearest->least)
        return error_set(err, -EINVAL, "%s is \"%s\", but must be %s, from %s to %s", nearest->name, value,
                         expected[nearest->kind], nearest->least, nearest->most);
    return error_set(err, -EINVAL, "%s is \"%s\", but must be %s", nearest->name, value,
                     expected[nearest->kind]);
}

int config_assign(struct config *config, const char *assignment, struct error *err)
{
    struct cursor value = cursor_of_string(assignment), name;

    if (!cursor_until(&value, cursor_of_string("="), &name))
        return error_set(err, -EINVAL, "\"%s\" has no value: write SECTION.KEY=VALUE", assignment);
    name = cursor_trim(name);
    value = cursor_trim(value);

    _auto_free_ char *name_text = xmemdup(name.data, name.size);
    _auto_free_ char *value_text = xmemdup(value.data, value.size);
    return config_set(config, name_text, value_text, err);
}

void config_init(struct config *config)
{
    struct error err;

    memset(config, 0, sizeof *config);
    presets_init(config->egress.presets);
    for (size_t i = 0; i < ARRAY_SIZE(settings); i++)
        if (settings[i].initial && config_set(config, settings[i].name, settings[i].initial, &err) < 0)
            abort();
}

/* Whichever of the two the operator left out gives way to the other. */
static int settle_limit(const char *section, const char *key, uint64_t *usual, uint64_t *ceiling,
                        uint64_t initial_usual, uint64_t initial_ceiling, struct error *err)
{
    if (*ceiling == 0)
        *ceiling = MAX_OF(initial_ceiling, *usual);
    if (*usual == 0)
        *usual = MIN_OF(initial_usual, *ceiling);
    if (*usual > *ceiling)
        return error_set(err, -EINVAL, "%s.%s is above %s.max_%s: lower the one or raise the other", section,
                         key, section, key);
    return 0;
}

static void derive_addresses(struct config *config)
{
    if (!config->public_url.host[0]) {
        config->public_url = config->listen;
        if (text_equal(config->listen.host, "0.0.0.0") || text_equal(config->listen.host, "::"))
            text_copy(config->public_url.host, HOST_SIZE, "127.0.0.1");
    }
    if (!config->domain.host[0]) {
        config->domain = config->public_url;
        if (host_is_numeric(config->domain.host))
            text_copy(config->domain.host, HOST_SIZE, "localhost");
    }
}

int config_finish(struct config *config, struct error *err)
{
    struct limits *usual = &config->defaults, *most = &config->ceilings;
    const char *mirror = config->builds.mirror.host;

    if (settle_limit("sandbox", "cpus", &usual->millicpus, &most->millicpus, 2000, 8000, err) < 0 ||
        settle_limit("sandbox", "memory", &usual->memory, &most->memory, 2 * GIB, 8 * GIB, err) < 0 ||
        settle_limit("sandbox", "disk", &usual->disk, &most->disk, 4 * GIB, 32 * GIB, err) < 0 ||
        settle_limit("sandbox", "pids", &usual->pids, &most->pids, 1024, 4096, err) < 0 ||
        settle_limit("volume", "size", &config->volume_size, &config->max_volume_size, 10 * GIB, 100 * GIB,
                     err) < 0)
        return err->code;

    if (!config->tls_certificate[0] != !config->tls_key[0])
        return error_set(err, -EINVAL,
                         "tls.certificate and tls.key go together: set both, or neither for a local CA");
    /* egress reads it as an entry of a policy. */
    if (*mirror && !host_is_numeric(mirror) && !name_is_valid(mirror))
        return error_set(err, -EINVAL,
                         "registry.mirror has \"%s\", which is neither a host's name nor an address", mirror);
    if (config->first_uid % 65536 != 0)
        return error_set(err, -EINVAL, "isolation.first_uid must be a multiple of 65536");
    if (config->first_uid / 65536 + config->uid_ranges > 65535)
        return error_set(err, -EINVAL, "isolation.uid_ranges reaches past the last uid: lower it to %" PRIu64,
                         65535 - config->first_uid / 65536);
    if (config->default_isolation == ISOLATION_MICROVM && config->emulate_microvm)
        config->default_isolation = ISOLATION_MICROVM_EMULATED;
    if (config->default_isolation != ISOLATION_AUTO && config->default_isolation < config->minimum_isolation)
        return error_set(
            err, -EINVAL, "isolation.default (%s) is weaker than isolation.minimum (%s): change one",
            isolation_name(config->default_isolation), isolation_name(config->minimum_isolation));
    derive_addresses(config);
    if (*config->cluster.node && cluster_config_finish(&config->cluster, err) < 0)
        return err->code;
    if (pod_config_check(&config->pod, &config->cluster, err) < 0)
        return err->code;
    if (egress_config_check(&config->egress, err) < 0 || export_config_check(&config->export, err) < 0 ||
        host_list_check(&config->egress, "build.egress", config->builds.egress, err) < 0)
        return err->code;
    return host_list_check(&config->egress, "registry.insecure", config->builds.insecure, err);
}

const char *config_public_url(const struct config *config, char ret[AUTHORITY_SIZE + 8])
{
    char authority[AUTHORITY_SIZE];

    snprintf(ret, AUTHORITY_SIZE + 8, "%s://%s", config->public_url.tls ? "https" : "http",
             address_format(&config->public_url, authority));
    return ret;
}

int config_check_connection(const struct config *config, bool is_tls, bool is_loopback, struct error *err)
{
    char url[AUTHORITY_SIZE + 8];

    if (is_tls || is_loopback || !config->public_url.tls || config->allow_plain_http)
        return 0;
    return error_set(err, -EACCES, "plain HTTP is served over loopback only: use %s",
                     config_public_url(config, url));
}
