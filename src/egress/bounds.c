/* The operator's lists of hosts, read once. policy.c judges by them. */
#include "egress/policy.h"

#include "base/cluster_registry.h"
#include "base/memory.h"

static bool is_one_host(const struct host_entry *entry)
{
    return entry->kind == ENTRY_NAME || (entry->kind == ENTRY_NETWORK && entry->bits == IP_BITS);
}

static bool is_less_than_all(const struct host_entry *entry)
{
    return entry->kind == ENTRY_NETWORK ? entry->bits > 0 : *entry->name != '\0';
}

/* These lists open private addresses, which an entry that is too wide must not do by the way. */
static bool has_match(const struct hosts *hosts, const struct attempt *attempt,
                      bool (*counts)(const struct host_entry *entry))
{
    for (size_t i = 0; i < hosts->count; i++)
        if (counts(&hosts->entries[i]) && host_entry_matches(&hosts->entries[i], attempt))
            return true;
    return false;
}

static int read_fleets_registry(const struct config *config, struct hosts *ret, struct error *err)
{
    struct address address;
    char entry[AUTHORITY_SIZE];

    if (!*config->cluster.node)
        return 0;
    return cluster_registry_locate(&config->cluster, &address, err)
               ?: hosts_add(ret, address_format(&address, entry), NULL, err);
}

static int read_registries(const struct config *config, struct hosts *ret, struct error *err)
{
    struct address mirror = config->builds.mirror;
    char entry[AUTHORITY_SIZE];

    mirror.port = address_port(&mirror);
    return hosts_add_list(ret, config->builds.insecure, config->egress.presets, err)
               ?: *mirror.host ? hosts_add(ret, address_format(&mirror, entry), NULL, err)
                               : 0;
}

int bounds_init(struct bounds *bounds, const struct config *config, struct error *err)
{
    const struct egress_config *egress = &config->egress;
    int r;

    *bounds = (struct bounds){.config = config};
    if ((r = hosts_add_list(&bounds->ceiling, egress->ceiling, egress->presets, err)) < 0 ||
        (r = hosts_add_list(&bounds->allow_private, egress->allow_private, egress->presets, err)) < 0 ||
        (r = hosts_add_list(&bounds->no_proxy, egress->no_proxy, egress->presets, err)) < 0 ||
        (r = hosts_add_list(&bounds->mirrors, "@host-pip @host-npm @host-apt", egress->presets, err)) < 0 ||
        (r = read_registries(config, &bounds->registries, err)) < 0 ||
        (r = read_fleets_registry(config, &bounds->fleets_registry, err)) < 0)
        return r;
    for (struct cursor rest = cursor_of_string(egress->presets), name, its;
         r == 0 && preset_next(&rest, &name, &its);) {
        if (cursor_accept(&name, LEARNED_PREFIX))
            continue;
        bounds->presets = xrealloc(bounds->presets, (bounds->preset_count + 1) * sizeof(struct preset));

        struct preset *preset = &bounds->presets[bounds->preset_count++];
        *preset = (struct preset){.reference = xasprintf("@%.*s", (int)name.size, name.data)};
        r = hosts_add(&preset->hosts, preset->reference, egress->presets, err);
    }
    return r;
}

void bounds_free(struct bounds *bounds)
{
    hosts_free(&bounds->ceiling);
    rulebook_free(&bounds->rulebook);
    hosts_free(&bounds->allow_private);
    hosts_free(&bounds->no_proxy);
    hosts_free(&bounds->mirrors);
    hosts_free(&bounds->registries);
    hosts_free(&bounds->fleets_registry);
    for (size_t i = 0; i < bounds->preset_count; i++) {
        free(bounds->presets[i].reference);
        hosts_free(&bounds->presets[i].hosts);
    }
    free(bounds->presets);
}

bool bounds_have_mirror(const struct bounds *bounds, const struct attempt *attempt)
{
    return has_match(&bounds->mirrors, attempt, is_one_host);
}

bool bounds_have_registry(const struct bounds *bounds, const struct attempt *attempt, bool is_for_courier)
{
    return has_match(&bounds->registries, attempt, is_less_than_all) ||
           (is_for_courier && has_match(&bounds->fleets_registry, attempt, is_less_than_all));
}
