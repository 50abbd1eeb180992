#include "egress/policy.h"

#include "base/memory.h"
#include "base/text.h"
#include "egress/address_class.h"
#include "http/certificate.h"

/* A cloud's or a CI service's list of ranges has a few thousand. */
#define LIST_SIZE_MAX 8192

static struct attempt used_for(const struct attempt *attempt, enum use use)
{
    struct attempt changed = *attempt;

    changed.use = use;
    return changed;
}

const struct preset *bounds_package_preset(const struct bounds *bounds, const struct attempt *attempt)
{
    const struct attempt reading = used_for(attempt, USE_READ), writing = used_for(attempt, USE_FULL);

    for (const struct preset *preset = bounds->presets; preset < bounds->presets + bounds->preset_count;
         preset++)
        if (hosts_match(&preset->hosts, &reading) && !hosts_match(&preset->hosts, &writing))
            return preset;
    return NULL;
}

static int read_list(const json_t *network, const char *field, const char *presets, struct hosts *ret,
                     struct error *err)
{
    json_t *list = NULL, *item;
    size_t i;

    if (json_field_array(network, field, &list, err) < 0)
        return err->code;
    if (json_array_size(list) > LIST_SIZE_MAX)
        return error_set(err, -EINVAL, "%s may have %d entries", field, LIST_SIZE_MAX);
    json_array_foreach (list, i, item) {
        if (!json_is_string(item))
            return error_set(err, -EINVAL, "%s must hold strings", field);
        if (hosts_add(ret, json_string_value(item), presets, err) < 0) {
            error_prepend(err, "%s", field);
            return err->code;
        }
    }
    return 0;
}

static int read_denied(const json_t *network, bool allow_internet, struct hosts *ret, struct error *err)
{
    int r = read_list(network, "denyOut", NULL, ret, err);
    json_t *item;
    size_t i;

    if (r < 0)
        return r;
    /* Up to the first preset, which adds none, there is an entry for each item. */
    json_array_foreach (json_object_get(network, "denyOut"), i, item)
        if (strchr(json_string_value(item), '@') || ret->entries[i].kind != ENTRY_NETWORK ||
            ret->entries[i].use != USE_FULL)
            return error_set(err, -EINVAL, "denyOut takes only addresses and CIDR ranges, not \"%.200s\"",
                             json_string_value(item));
    return allow_internet ? 0 : hosts_add_list(ret, "public", NULL, err);
}

static bool allows_by_name(const struct policy *policy)
{
    json_t *item;
    size_t i;

    json_array_foreach (json_object_get(policy->network, "allowOut"), i, item)
        if (strchr(json_string_value(item), '@'))
            return true;
    for (i = 0; i < policy->allowed.count; i++)
        if (policy->allowed.entries[i].kind != ENTRY_NETWORK || policy->allowed.entries[i].use != USE_FULL)
            return true;
    return false;
}

static bool take_ask(struct hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++) {
        struct host_entry *entry = &hosts->entries[i];

        if (entry->kind == ENTRY_NAME && entry->use == USE_FULL && !entry->port &&
            text_equal(entry->name, "ask")) {
            free(entry->name);
            *entry = hosts->entries[--hosts->count];
            return true;
        }
    }
    return false;
}

static int read_fallback(const struct egress_config *config, const char *own, struct policy *policy,
                         struct error *err)
{
    policy->fallback_name = own ? "hutch.egress" : "egress.default";
    if (hosts_add_list(&policy->fallback, own ?: config->fallback, config->presets, err) < 0) {
        error_prepend(err, "%s", policy->fallback_name);
        return err->code;
    }
    policy->asks = take_ask(&policy->fallback);
    policy->takes_default = !own || policy->asks;
    /* Whoever lists names means those names, and E2B would refuse the list without a denyOut. */
    if (!own && allows_by_name(policy) && hosts_are_everything(&policy->fallback))
        hosts_free(&policy->fallback);
    return 0;
}

static int read_proxy(const json_t *network, struct own_proxy *ret, struct error *err)
{
    json_t *proxy = NULL, *tls = NULL;
    const char *address = "";
    bool over_tls = false;

    if (json_field_object(network, "egressProxy", &proxy, err) < 0)
        return err->code;
    if (!proxy)
        return 0;
    if (json_field_string(proxy, "address", &address, err) < 0 ||
        json_field_string(proxy, "username", &ret->user, err) < 0 ||
        json_field_string(proxy, "sealedPassword", &ret->sealed_password, err) < 0 ||
        json_field_object(proxy, "tls", &tls, err) < 0 ||
        json_field_bool(tls, "enabled", &over_tls, err) < 0 ||
        json_field_string(tls, "serverName", &ret->server_name, err) < 0 ||
        json_field_string(tls, "caCert", &ret->roots, err) < 0) {
        error_prepend(err, "egressProxy");
        return err->code;
    }
    if (!host_parse(address, &ret->address) || !ret->address.port)
        return error_set(
            err, -EINVAL,
            "egressProxy.address must be HOST:PORT, such as proxy.example.com:1080, and not \"%.200s\"",
            strrchr(address, '@') ?: address); /* People put passwords before that. */
    if (ret->sealed_password && !(ret->user && *ret->user))
        return error_set(err, -EINVAL, "egressProxy has a password but no username");
    if (ret->user && strlen(ret->user) >= PROXY_LOGIN_SIZE)
        return error_set(err, -EINVAL, "egressProxy.username may have %d bytes", PROXY_LOGIN_SIZE - 1);
    if (!over_tls && (ret->server_name || ret->roots))
        return error_set(err, -EINVAL, "egressProxy.tls has settings but is not enabled");
    ret->address.tls = over_tls;
    return 0;
}

int policy_read(const struct bounds *bounds, json_t *network, bool allow_internet, const char *own_fallback,
                struct policy *ret, struct error *err)
{
    const struct egress_config *config = &bounds->config->egress;
    _auto_(policy_free) struct policy policy = {.network = json_incref(network)};

    if (read_list(network, "allowOut", config->presets, &policy.allowed, err) < 0 ||
        read_denied(network, allow_internet, &policy.denied, err) < 0 ||
        read_fallback(config, own_fallback, &policy, err) < 0 ||
        rules_read(network, &policy.rules, err) < 0 || read_proxy(network, &policy.proxy, err) < 0)
        return err->code;
    *ret = policy;
    policy = (struct policy){0};
    return 0;
}

void policy_free(struct policy *policy)
{
    json_decref(policy->network);
    hosts_free(&policy->allowed);
    hosts_free(&policy->denied);
    hosts_free(&policy->fallback);
    rules_free(&policy->rules);
    rulebook_free(&policy->rulebook);
    *policy = (struct policy){0};
}

int policy_take_role(struct policy *policy, const char *name, struct error *err)
{
    if (!name)
        return 0;
    policy->is_courier = text_equal(name, "courier");
    if (policy->is_courier || text_equal(name, "pull")) {
        policy->role = ROLE_PULL;
    } else if (text_equal(name, "build")) {
        policy->role = ROLE_BUILD;
        policy->fallback_name = "build.egress";
        policy->asks = policy->takes_default = false;
    } else {
        return error_set(err, -EINVAL, "there is no role \"%.100s\"", name);
    }
    return 0;
}

bool policy_reads_mirrors(const struct policy *policy)
{
    return policy->role == ROLE_BUILD && policy->fallback.count > 0 && !hosts_are_everything(&policy->denied);
}

static int check_ceiling(const struct bounds *bounds, const struct hosts *hosts, const char *field,
                         struct error *err)
{
    char number[IP_TEXT_SIZE];

    for (const struct host_entry *entry = hosts->entries; entry < hosts->entries + hosts->count; entry++)
        if (!hosts_cover(&bounds->ceiling, entry))
            return error_set(err, -EINVAL, "%s asks for more of %s%s than the server's egress.ceiling allows",
                             field, entry->kind == ENTRY_BELOW ? "*." : "",
                             entry->name
                                 ?: entry->bits ? ip_format(&entry->network, number)
                                                : "the internet");
    return 0;
}

int policy_check(const struct bounds *bounds, const struct policy *policy, struct error *err)
{
    const struct own_proxy *proxy = &policy->proxy;
    const struct attempt to_proxy = attempt_on(&proxy->address, USE_FULL);
    enum cause cause = *proxy->address.host ? bounds_judge(bounds, &to_proxy, NULL) : CAUSE_NONE;
    struct address name;

    if (cause != CAUSE_NONE)
        return error_set(err, -EINVAL, "egressProxy.address %s is not in the server's %s",
                         proxy->address.host,
                         cause == CAUSE_PRIVATE ? "egress.allow_private" : "egress.ceiling");
    if (proxy->roots && *proxy->roots &&
        (strlen(proxy->roots) > 32 * KIB ||
         certificates_read(cursor_of_string(proxy->roots), NULL, NULL) == 0))
        return error_set(err, -EINVAL,
                         "egressProxy.tls.caCert must be up to 32 KiB of certificates in PEM form");
    if (proxy->server_name && *proxy->server_name && !host_parse(proxy->server_name, &name))
        return error_set(err, -EINVAL, "egressProxy.tls.serverName must be a host name");
    return check_ceiling(bounds, &policy->allowed, "allowOut", err)
               ?: text_equal(policy->fallback_name, "hutch.egress")
                  ? check_ceiling(bounds, &policy->fallback, policy->fallback_name, err)
                  : 0;
}

/* By its name, or by its address in either of its forms. */
static bool lists(const struct hosts *hosts, const struct attempt *attempt, const struct ip *resolved)
{
    struct attempt by_number = *attempt;

    by_number.name = NULL;
    if (resolved)
        by_number.ip = *resolved;
    if (hosts_match(hosts, attempt) || (resolved && hosts_match(hosts, &by_number)))
        return true;
    by_number.ip = ip_unwrap(&by_number.ip);
    return (resolved || !attempt->name) && hosts_match(hosts, &by_number);
}

bool bounds_keep_closed(const struct bounds *bounds, const struct ip *ip)
{
    const struct ip plain = ip_unwrap(ip);
    struct ip advertised;

    /* Behind NAT, only the operator knows the host's public address. */
    return ip_is_special(ip) ||
           (ip_parse(bounds->config->public_url.host, &advertised) &&
            ip_in_network(&plain, &advertised, IP_BITS)) ||
           (bounds->is_own && (bounds->is_own(ip) || (!ip_is_v4(ip) && bounds->is_own(&plain))));
}

enum cause bounds_judge(const struct bounds *bounds, const struct attempt *attempt, const struct ip *resolved)
{
    const struct ip *ip = attempt->name ? resolved : &attempt->ip;

    if (ip && bounds_keep_closed(bounds, ip) && !lists(&bounds->allow_private, attempt, resolved))
        return CAUSE_PRIVATE;
    return hosts_match(&bounds->ceiling, attempt) ? CAUSE_NONE : CAUSE_CEILING;
}

static bool is_denied(const struct policy *policy, const struct attempt *attempt, const struct ip *resolved)
{
    const struct attempt any_use = used_for(attempt, USE_SOME);

    return attempt->port != 0 && lists(&policy->denied, &any_use, resolved) &&
           !lists(&policy->allowed, attempt, resolved);
}

static enum cause judge_by_lists(const struct bounds *bounds, const struct policy *policy,
                                 const struct attempt *attempt, const struct ip *resolved)
{
    const struct attempt any_use = used_for(attempt, USE_SOME);

    if (policy_reads_mirrors(policy) && bounds_have_mirror(bounds, attempt))
        return hosts_match(&bounds->ceiling, attempt) ? CAUSE_NONE : CAUSE_CEILING;

    enum cause cause = bounds_judge(bounds, attempt, resolved);
    if (cause != CAUSE_NONE || hosts_match(&policy->allowed, attempt))
        return cause;
    if (hosts_match(&policy->fallback, attempt) && !hosts_are_everything(&policy->denied))
        return is_denied(policy, attempt, resolved) ? CAUSE_DENY_OUT : CAUSE_NONE;
    if (hosts_match(&policy->allowed, &any_use) ||
        (hosts_match(&policy->fallback, &any_use) && !hosts_are_everything(&policy->denied)))
        return CAUSE_READ_ONLY;
    return CAUSE_NOT_ALLOWED;
}

struct rulebooks policy_rulebooks(const struct bounds *bounds, const struct policy *policy)
{
    return (struct rulebooks){{&bounds->rulebook, &policy->rulebook}};
}

/* The operator's rules about hosts add to the default, as asking does. Both give way to denyOut. */
static enum cause judge_unlisted(const struct bounds *bounds, const struct policy *policy,
                                 const struct attempt *attempt, const struct ip *resolved, bool is_approved)
{
    const struct rule *rule = first_host_rule(&bounds->rulebook, attempt, resolved);

    if (!policy->takes_default || hosts_are_everything(&policy->denied) || !(rule || policy->asks))
        return CAUSE_NOT_ALLOWED;
    if (is_denied(policy, attempt, resolved))
        return CAUSE_DENY_OUT;
    if (!rule)
        return is_approved ? CAUSE_NONE : CAUSE_UNAPPROVED;
    return lists(&rule->hosts, attempt, resolved) ? CAUSE_NONE : CAUSE_READ_ONLY;
}

static enum cause judge(const struct bounds *bounds, const struct policy *policy,
                        const struct attempt *attempt, const struct ip *resolved, bool is_approved)
{
    const struct attempt full_use = used_for(attempt, USE_FULL);

    /* Nobody looks at what goes through a tunnel. */
    if (policy->role == ROLE_PULL)
        return bounds_have_registry(bounds, &full_use, policy->is_courier)
                   ? CAUSE_NONE
                   : bounds_judge(bounds, &full_use, resolved);

    enum rule_action action = ruling(judge_host(policy_rulebooks(bounds, policy), attempt, resolved));
    if (action == RULE_DENY)
        return CAUSE_RULE;

    enum cause cause = judge_by_lists(bounds, policy, attempt, resolved);
    if (cause == CAUSE_NOT_ALLOWED)
        cause = judge_unlisted(bounds, policy, attempt, resolved, is_approved);
    return cause == CAUSE_NONE && action == RULE_ASK && !is_approved && policy->role == ROLE_SANDBOX
               ? CAUSE_UNAPPROVED
               : cause;
}

enum cause policy_judge(const struct bounds *bounds, const struct policy *policy,
                        const struct attempt *attempt, const struct ip *resolved)
{
    return judge(bounds, policy, attempt, resolved, false);
}

enum cause policy_judge_approved(const struct bounds *bounds, const struct policy *policy,
                                 const struct attempt *attempt, const struct ip *resolved)
{
    return judge(bounds, policy, attempt, resolved, true);
}

struct attempt attempt_on(const struct address *address, enum use use)
{
    struct attempt attempt = {.port = address->port, .use = use};

    if (!ip_parse(address->host, &attempt.ip))
        attempt.name = address->host;
    return attempt;
}
