#include "cli/profile/provider.h"

#include "base/hosts.h"
#include "base/memory.h"
#include "base/text.h"
#include "cli/client/client.h"

#include <openssl/sha.h>
#include <strings.h>

/* Of a key's digest, in the name of its secret. */
#define DIGEST_BYTES 6

struct provider {
    const char *name;
    const char *variable; /* of its key; "" if it needs none */
    const json_t *fields;
    const char *url; /* NULL: the agent's own */
    struct address address;
    char entry[AUTHORITY_SIZE]; /* that address, as a policy has it */
};

struct choice {
    const struct endpoint *server;
    struct run_plan *plan;
    json_t *secrets; /* the team's */
};

/* What -e gave, else this process's. Empty if it is not set. */
static struct cursor given(const struct run_plan *plan, const char *variable)
{
    const char *value = json_string_value(json_object_get(plan->environment, variable)) ?: getenv(variable);

    return cursor_trim(cursor_of_string(value ?: ""));
}

static bool is_asked_for(const struct run_plan *plan, const char *variable)
{
    for (size_t i = 0; i < json_array_size(plan->secrets); i++) {
        struct cursor list = cursor_of_string(json_string_value(json_array_get(plan->secrets, i))), item;

        while (cursor_field(&list, ',', &item))
            if (cursor_accept(&item, variable) && (item.size == 0 || cursor_accept(&item, "=")))
                return true;
    }
    return false;
}

static const json_t *find_secret(const struct choice *choice, const char *name)
{
    for (size_t i = 0; i < json_array_size(choice->secrets); i++)
        if (strcasecmp(reply_text(json_array_get(choice->secrets, i), "name"), name) == 0)
            return json_array_get(choice->secrets, i);
    return NULL;
}

/* Why a provider would be chosen. The highest wins, and among equals the first. */
enum claim {
    CLAIM_NONE,
    CLAIM_STORED_KEY,
    CLAIM_EXPORTED_KEY,
    CLAIM_PASSED_KEY,
    CLAIM_ASKED_FOR
};

static enum claim claim_of(const struct choice *choice, const char *variable)
{
    if (*variable && is_asked_for(choice->plan, variable))
        return CLAIM_ASKED_FOR;
    if (!*variable || given(choice->plan, variable).size > 0)
        return json_object_get(choice->plan->environment, variable) ? CLAIM_PASSED_KEY : CLAIM_EXPORTED_KEY;
    return find_secret(choice, variable) ? CLAIM_STORED_KEY : CLAIM_NONE;
}

static int choose(const struct choice *choice, const char *profile_name, const json_t *profile,
                  struct provider *ret, struct error *err)
{
    const char *name, *only = json_get_text(profile, "provider");
    _auto_buffer_ struct buffer variables = {0};
    enum claim best = CLAIM_NONE;
    json_t *fields;

    json_object_foreach (json_object_get(profile, "providers"), name, fields) {
        const char *variable = json_get_text(fields, "key");

        if (*only && !text_equal(name, only))
            continue;
        buffer_printf(&variables, "%s%s", variables.size > 0 ? " or " : "", variable);
        if (claim_of(choice, variable) > best) {
            best = claim_of(choice, variable);
            *ret = (struct provider){.name = name, .variable = variable, .fields = fields};
        }
    }
    if (best == CLAIM_NONE)
        return error_set(
            err, -ENOKEY,
            "%s needs an API key: export %s, or keep it with \"hutch secret set NAME --host HOST\"",
            profile_name, buffer_text(&variables));
    return 0;
}

/* Its message leaves the URL out, which may hold a password. */
static int locate(struct provider *provider, const char *source, struct error *err)
{
    _auto_free_ char *origin = provider->url
                                   ? xstrdup(provider->url)
                                   : xasprintf("https://%s", json_get_text(provider->fields, "host"));
    char *authority = strstr(origin, "://");

    if (authority)
        authority[3 + strcspn(authority + 3, "/")] = '\0';
    if (!address_parse_url(origin, &provider->address))
        return error_set(err, -EINVAL, "%s must be like https://HOST[:PORT][/PATH], with no login", source);
    if (*provider->variable && !provider->address.tls)
        return error_set(err, -EINVAL, "%s must start with https://, since hutch sends a key only over TLS",
                         source);
    provider->address.port = address_port(&provider->address);
    address_format(&provider->address, provider->entry);
    return 0;
}

/* Without hosts, the agent could send it to a package registry too. */
static int check_stored_key(const json_t *secret, const struct provider *provider, struct error *err)
{
    const json_t *entries = json_object_get(secret, "hosts");
    _auto_(hosts_free) struct hosts bound = {0}, wanted = {0};

    for (size_t i = 0; i < json_array_size(entries); i++)
        if (hosts_add(&bound, json_string_value(json_array_get(entries, i)) ?: "", NULL, err) < 0)
            return err->code;
    if (hosts_add(&wanted, provider->entry, NULL, err) < 0)
        return err->code;
    if (!hosts_cover(&bound, &wanted.entries[0]))
        return error_set(err, -EINVAL,
                         "the secret %s is not bound to %s: run \"hutch secret set %s --host %s\"",
                         provider->variable, provider->entry, provider->variable, provider->entry);
    return 0;
}

/* Its name comes from the key and the host, so that it replaces no secret of anybody else in the team. */
static int store_key(const struct choice *choice, const struct provider *provider, struct error *err)
{
    struct cursor key = given(choice->plan, provider->variable);
    _auto_(buffer_wipe) struct buffer both = {0};
    uint8_t digest[SHA256_DIGEST_LENGTH];
    char tag[2 * DIGEST_BYTES + 1];

    buffer_printf(&both, "%s %.*s", provider->entry, (int)key.size, key.data);
    SHA256(both.data, both.size, digest);
    hex_format(cursor_of(digest, DIGEST_BYTES), tag);

    _auto_free_ char *name = xasprintf("%s-%s", provider->variable, tag);
    if (!find_secret(choice, name)) {
        json_t *body =
            json_pack("{ss so s[s]}", "name", name, "value", json_bytes(key), "hosts", provider->entry);
        int r = endpoint_call(choice->server, "POST", "/secrets", body, NULL, err);

        if (r < 0 && r != -EEXIST) {
            error_prepend(err, "cannot have the server keep %s", provider->variable);
            return r;
        }
        cli_fail("the server now keeps %s for %s, until \"hutch secret rm %s\"", provider->variable,
                 provider->entry, name);
    }
    json_array_append_new(choice->plan->secrets, json_sprintf("%s=%s", provider->variable, name));
    return 0;
}

static int grant_key(const struct choice *choice, const struct provider *provider, struct error *err)
{
    enum claim claim = claim_of(choice, provider->variable);
    const json_t *stored = find_secret(choice, provider->variable);
    int r = 0;

    if (claim == CLAIM_EXPORTED_KEY || claim == CLAIM_PASSED_KEY)
        r = store_key(choice, provider, err);
    else if (claim == CLAIM_STORED_KEY && (r = check_stored_key(stored, provider, err)) == 0)
        json_array_append_new(choice->plan->secrets, json_string(provider->variable));
    json_object_del(choice->plan->environment, provider->variable);
    return r;
}

static void withhold_other_keys(const json_t *profile, const struct provider *chosen, json_t *environment)
{
    const char *name;
    json_t *fields;

    json_object_foreach (json_object_get(profile, "providers"), name, fields)
        if (json_object_del(environment, json_get_text(fields, "key")) == 0)
            cli_fail("%s is left out, since the provider is %s: pass a further key with --secret",
                     json_get_text(fields, "key"), chosen->name);
}

/* The templates' launchers read these. Many agents also read the provider's own variable. */
static void tell_agent(const struct provider *provider, json_t *environment)
{
    const char *url_variable = json_get_text(provider->fields, "urlVariable");

    json_object_set_new(environment, "HUTCH_PROVIDER", json_string(provider->name));
    if (provider->url)
        json_object_set_new(environment, "HUTCH_PROVIDER_URL", json_text(provider->url));
    if (provider->url && *url_variable)
        json_object_set_new(environment, url_variable, json_text(provider->url));
}

int provider_fill_plan(const char *profile_name, const json_t *profile, const struct endpoint *server,
                       struct run_plan *plan, struct error *err)
{
    _auto_json_ json_t *secrets = NULL;
    struct provider provider;

    if (json_object_size(json_object_get(profile, "providers")) == 0)
        return 0;
    if (endpoint_list(server, "/secrets", "", &secrets, err) < 0)
        return err->code;

    struct choice choice = {server, plan, secrets};
    if (choose(&choice, profile_name, profile, &provider, err) < 0)
        return err->code;

    const char *url_variable = json_get_text(provider.fields, "urlVariable");
    struct cursor text = given(plan, url_variable);
    _auto_free_ char *url = text.size > 0 ? xmemdup(text.data, text.size) : NULL;

    provider.url = url ?: json_string_value(json_object_get(provider.fields, "url"));
    if (locate(&provider, url ? url_variable : "the provider's address in the profile", err) < 0 ||
        (*provider.variable && grant_key(&choice, &provider, err) < 0))
        return err->code;
    withhold_other_keys(profile, &provider, plan->environment);
    json_array_append_new(plan->allowed, json_string(provider.entry));
    tell_agent(&provider, plan->environment);
    return 0;
}
