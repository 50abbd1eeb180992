#include "sandbox/network.h"

#include "base/memory.h"
#include "base/text.h"
#include "sandbox/approvals.h"
#include "sandbox/egress_client.h"
#include "sandbox/lifecycle.h"
#include "sandbox/oversight.h"
#include "sandbox/vault.h"
#include "sandbox/warden_client.h"

#include <ctype.h>
#include <openssl/sha.h>
#include <stdio.h>

#define TAG_SIZE 25
/* Keeps the whole message within what egress parses. */
#define NETWORK_SIZE_MAX (200 * KIB)
#define SECRETS_OF_A_SANDBOX_MAX 64

static struct bounds bounds;

const struct bounds *network_bounds(void)
{
    return &bounds;
}

static const char *option(const struct sandbox_options *options, const char *key)
{
    return json_string_value(json_object_get(options->metadata, key));
}

/* Steps through hutch.secrets, where each is NAME or VARIABLE=NAME. */
static bool next_granted(struct cursor *list, char ret[SECRET_NAME_SIZE + 1],
                         char ret_variable[SECRET_NAME_SIZE + 1])
{
    for (struct cursor name, variable; cursor_field(list, ',', &name);) {
        if (!cursor_until(&name, cursor_of_string("="), &variable))
            variable = name;
        name = cursor_trim(name);
        variable = cursor_trim(variable);
        snprintf(ret_variable, SECRET_NAME_SIZE + 1, "%.*s", (int)variable.size, variable.data);
        snprintf(ret, SECRET_NAME_SIZE + 1, "%.*s", (int)name.size, name.data);
        if (*ret)
            return true;
    }
    return false;
}

static struct cursor granted(const struct sandbox_options *options)
{
    return cursor_of_string(option(options, "hutch.secrets") ?: "");
}

/* It is no secret, and works only in a sandbox that was granted that name. So it can outlive a new value. */
static const char *tag_of(const char *name, char ret[TAG_SIZE])
{
    uint8_t lower[SECRET_NAME_SIZE], digest[SHA256_DIGEST_LENGTH];
    size_t length = strnlen(name, sizeof lower);

    for (size_t i = 0; i < length; i++)
        lower[i] = (uint8_t)tolower((uint8_t)name[i]);
    SHA256(lower, length, digest);
    hex_format(cursor_of(digest, TAG_SIZE / 2), ret);
    return ret;
}

void network_add_placeholders(const struct sandbox_options *options, struct buffer *out)
{
    char name[SECRET_NAME_SIZE + 1], variable[SECRET_NAME_SIZE + 1], tag[TAG_SIZE];

    for (struct cursor list = granted(options); next_granted(&list, name, variable);) {
        for (char *dash = variable; (dash = strchr(dash, '-'));)
            *dash = '_';
        buffer_printf(out, "%s=" PLACEHOLDER_PREFIX "%s%c", variable, tag_of(name, tag), 0);
    }
}

static int read_policy(const struct sandbox_options *options, struct policy *ret, struct error *err)
{
    return policy_read(&bounds, options->network, !json_is_false(options->allow_internet_access),
                       option(options, "hutch.egress"), ret, err);
}

bool network_is_public_by_default(const struct sandbox_options *options)
{
    _auto_(policy_free) struct policy policy = {0};
    struct error ignored;

    return !option(options, "hutch.egress") && read_policy(options, &policy, &ignored) == 0 &&
           hosts_are_everything(&policy.fallback) && !hosts_are_everything(&policy.denied);
}

static bool could_go_to(const struct sealed_secret *secret, struct host_entry *rule_host)
{
    _auto_(hosts_free) struct hosts hosts = {0};
    struct host_entry on_any_port = *rule_host;
    struct error ignored;
    json_t *host;
    size_t i;

    on_any_port.port = 0;
    json_array_foreach (secret->hosts, i, host)
        hosts_add(&hosts, json_string_value(host) ?: "", NULL, &ignored);
    for (i = 0; i < hosts.count; i++) {
        hosts.entries[i].port = 0;
        if (hosts_cover(&(struct hosts){&on_any_port, 1}, &hosts.entries[i]))
            return true;
    }
    return json_array_size(secret->hosts) == 0 || hosts_cover(&hosts, &on_any_port);
}

static void add_secret(json_t *found, const struct sealed_secret *secret)
{
    if (secret && !json_object_get(found, secret->name))
        json_object_set_new(found, secret->name,
                            json_pack("{ss ss ss sO}", "name", secret->name, "reference", secret->reference,
                                      "sealed", secret->sealed, "hosts", secret->hosts));
}

/* These two add all that they can, and report the last fault. */
static int find_secrets_of_rules(const char *team, const struct rules *rules, json_t *found,
                                 struct error *err)
{
    char number[IP_TEXT_SIZE];
    json_t *headers, *value;
    const char *name;
    size_t i;
    int r = 0;

    json_array_foreach (rules->headers, i, headers) {
        struct host_entry *host = &rules->hosts.entries[i];
        _auto_free_ char *shown = xasprintf("%s%s", host->kind == ENTRY_BELOW ? "*." : "",
                                            host->name ?: ip_format(&host->network, number));

        json_object_foreach (headers, name, value) {
            for (struct cursor rest = cursor_of_string(json_string_value(value)), before, reference;
                 next_secret_reference(&rest, &before, &reference);) {
                const struct sealed_secret *secret = vault_find_reference(team, reference);

                add_secret(found, secret);
                if (!secret)
                    r = error_set(
                        err, -EINVAL,
                        "the rule for %s refers to the secret %.*s, which does not exist: create it first",
                        shown, (int)MIN_OF(reference.size, (size_t)128), reference.data);
                else if (!could_go_to(secret, host))
                    r = error_set(err, -EINVAL,
                                  "the rule for %s refers to the secret %s, whose hosts do not include it",
                                  shown, secret->name);
            }
        }
    }
    return r;
}

static int find_granted_secrets(const char *team, const struct sandbox_options *options, json_t *found,
                                struct error *err)
{
    char name[SECRET_NAME_SIZE + 1], variable[SECRET_NAME_SIZE + 1], tag[TAG_SIZE];
    int r = 0;

    for (struct cursor list = granted(options); next_granted(&list, name, variable);) {
        const struct sealed_secret *secret = vault_find_reference(team, cursor_of_string(name));

        add_secret(found, secret);
        if (variable_is_needed(variable))
            r = error_set(err, -EINVAL,
                          "hutch.secrets would replace the variable %s: give the secret another name",
                          variable);
        else if (!*variable)
            r = error_set(err, -EINVAL, "hutch.secrets has no variable before \"=%s\": name one", name);
        else if (secret)
            json_object_set_new(json_object_get(found, secret->name), "placeholder",
                                json_string(tag_of(name, tag)));
        else if (vault_find(team, name))
            r = error_set(
                err, -EINVAL,
                "hutch.secrets takes names, and none of a secret with a randomized placeholder: not %s",
                name);
        else
            r = error_set(err, -EINVAL,
                          "hutch.secrets names %s, which does not exist: run \"hutch secret set %s\"", name,
                          name);
    }
    return r;
}

int network_check(const char *team, const struct sandbox_options *options, struct error *err)
{
    _auto_(policy_free) struct policy policy = {0};
    _auto_json_ json_t *secrets = json_object();

    if (json_dumpb(options->network, NULL, 0, JSON_COMPACT) > NETWORK_SIZE_MAX)
        return error_set(err, -EINVAL,
                         "a sandbox's network settings may have %llu KiB: use presets and wildcards",
                         NETWORK_SIZE_MAX / KIB);
    if (read_policy(options, &policy, err) < 0 || policy_check(&bounds, &policy, err) < 0 ||
        find_secrets_of_rules(team, &policy.rules, secrets, err) < 0 ||
        find_granted_secrets(team, options, secrets, err) < 0)
        return err->code;
    if (json_object_size(secrets) > SECRETS_OF_A_SANDBOX_MAX)
        return error_set(err, -EINVAL, "a sandbox may use %d secrets", SECRETS_OF_A_SANDBOX_MAX);
    return 0;
}

static bool may_use_secrets(const struct sandbox_options *options)
{
    return option(options, "hutch.secrets") ||
           json_object_size(json_object_get(options->network, "rules")) > 0;
}

static json_t *describe_secrets(const struct sandbox *sandbox)
{
    _auto_(rules_free) struct rules rules = {0};
    _auto_json_ json_t *found = json_object();
    json_t *list = json_array(), *secret;
    struct error ignored;
    const char *name;

    if (rules_read(sandbox->options.network, &rules, &ignored) == 0)
        find_secrets_of_rules(sandbox->team, &rules, found, &ignored);
    find_granted_secrets(sandbox->team, &sandbox->options, found, &ignored);
    json_object_foreach (found, name, secret)
        json_array_append(list, secret);
    return list;
}

static void send_policy(const struct sandbox *sandbox)
{
    const struct sandbox_options *options = &sandbox->options;
    const struct traffic_limits *limits = &options->traffic;

    egress_send(json_pack("{ss ss* ss ss sO sb ss* so s[III] sI ss* so sb}", "op", "policy", "role",
                          sandbox_is_hidden(sandbox) ? "build" : NULL, "id", sandbox->id, "team",
                          sandbox->team, "network", options->network, "allow_internet",
                          !json_is_false(options->allow_internet_access), "fallback",
                          option(options, "hutch.egress"), "secrets", describe_secrets(sandbox), "limits",
                          (json_int_t)limits->connections, (json_int_t)limits->dns_rate,
                          (json_int_t)limits->sent, "sent", (json_int_t)sandbox->sent_bytes, "rules",
                          option(options, RULES_OPTION), "canaries", oversight_describe_canaries(sandbox),
                          "stopped", options->tripwire != NULL),
                NULL);
}

static int capture_traffic(const char *body, struct capture *ret, struct error *err)
{
    _auto_(warden_call_close) struct warden_call call;

    warden_send(&call, warden_request_for(WARDEN_CAPTURE, body));
    if (warden_wait(&call, err) < 0 || warden_check_fds(&call, CAPTURE_FD_COUNT, err) < 0)
        return err->code;
    for (int i = 0; i < CAPTURE_FD_COUNT; i++)
        ret->fds[i] = take_fd(&call.fds[i]);
    return 0;
}

int network_attach(struct sandbox *sandbox, struct capture made, struct error *err)
{
    _auto_(capture_close) struct capture capture = made;

    if (capture.fds[CAPTURE_FD_COUNT - 1] < 0) {
        capture_close(&capture);
        if (capture_traffic(sandbox->body, &capture, err) < 0)
            return err->code;
    }
    /* The policy says how much it has sent, and the last of that is reported after a drop. */
    if (sandbox->was_detached)
        egress_sync(sandbox->id, &(struct error){0});
    send_policy(sandbox);
    egress_send(json_pack("{ss ss}", "op", "capture", "id", sandbox->id), &capture);
    sandbox->egress_generation = egress_generation();
    return 0;
}

int network_attach_puller(const char *body, const char *team, struct error *err)
{
    _auto_(capture_close) struct capture capture = CAPTURE_NONE;

    if (capture_traffic(body, &capture, err) < 0)
        return err->code;
    egress_send(json_pack("{ss ss ss ss s{} sb ss s[] s[III] si}", "op", "policy", "role",
                          *team ? "pull" : "courier", "id", body, "team", team, "network", "allow_internet",
                          true, "fallback", "deny", "secrets", "limits", (json_int_t)INT64_MAX,
                          (json_int_t)INT64_MAX, (json_int_t)INT64_MAX, "sent", 0),
                NULL);
    egress_send(json_pack("{ss ss}", "op", "capture", "id", body), &capture);
    return 0;
}

void network_detach_puller(const char *body)
{
    egress_send(json_pack("{ss ss}", "op", "drop", "id", body), NULL);
}

static bool is_attached(const struct sandbox *sandbox)
{
    return sandbox->egress_generation == egress_generation();
}

void network_detach(struct sandbox *sandbox)
{
    approvals_withdraw(sandbox, "the sandbox's processes have ended");
    if (is_attached(sandbox)) {
        egress_send(json_pack("{ss ss}", "op", "drop", "id", sandbox->id), NULL);
        sandbox->was_detached = true;
    }
    sandbox->egress_generation = 0;
}

int network_apply(struct sandbox *sandbox, struct error *err)
{
    if (!is_attached(sandbox))
        return 0;
    send_policy(sandbox);
    return egress_sync(sandbox->id, err);
}

int network_refresh_secrets(const char *team, struct error *err)
{
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        if (is_attached(sandbox) && text_equal(sandbox->team, team) && may_use_secrets(&sandbox->options))
            send_policy(sandbox);
    return egress_sync("", err);
}

static void send_rules(void)
{
    egress_send(json_pack("{ss ss}", "op", "rules", "text", operators_rules_text()), NULL);
}

int network_refresh_rules(struct error *err)
{
    send_rules();
    list_for_each (struct sandbox, sandbox, &sandboxes, by_age)
        if (is_attached(sandbox))
            send_policy(sandbox);
    return egress_sync("", err);
}

static void attach_all(void *unused)
{
    _auto_buffer_ struct buffer ids = {0};
    struct error err;
    const char *id;

    registry_list_ids(&ids);
    for (struct cursor rest = buffer_cursor(&ids); cursor_string(&rest, &id);) {
        _auto_sandbox_ struct sandbox *sandbox = registry_find_even_starting(id);
        _auto_lock_ struct lock *turn = sandbox ? lock_take(&sandbox->turn) : NULL;

        if (sandbox && sandbox->channel && !is_attached(sandbox) &&
            network_attach(sandbox, CAPTURE_NONE, &err) < 0)
            log_error("sandbox %s has no network: %s", id, err.message);
    }
}

int network_open(const struct api_handover *server, struct error *err)
{
    return bounds_init(&bounds, &server->config, err) ?: vault_open(&server->seal_key, err)
               ?: egress_connect(API_FD_EGRESS_DOOR, send_rules, attach_all, err);
}
