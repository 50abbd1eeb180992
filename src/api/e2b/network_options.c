#include "api/e2b/network_options.h"

#include "api/e2b/create_options.h"
#include "api/e2b/handlers.h"
#include "api/recorder.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/audited.h"
#include "sandbox/lifecycle.h"
#include "sandbox/network.h"

#include <ctype.h>

#define INBOUND_FIELDS "allowPublicTraffic", "maskRequestHost", "httpsPorts", "exposeLocalhostPorts"
#define OUTBOUND_FIELDS "allowOut", "denyOut", "rules", "egressProxy"

static const char *const outbound_fields[] = {OUTBOUND_FIELDS, NULL};

static void copy_fields(const json_t *from, const char *const *names, json_t *to)
{
    for (; *names; names++) {
        json_t *value = json_object_get(from, *names);

        if (value && !json_is_null(value))
            json_object_set_new(to, *names, json_deep_copy(value));
        else
            json_object_del(to, *names);
    }
}

static int check_inbound(json_t *network, struct error *err)
{
    bool flag, expose_localhost = true;
    json_t *ports = NULL, *port;
    const char *mask = "";
    size_t i;

    if (json_field_bool(network, "allowPublicTraffic", &flag, err) < 0 ||
        json_field_bool(network, "exposeLocalhostPorts", &expose_localhost, err) < 0 ||
        json_field_string(network, "maskRequestHost", &mask, err) < 0 ||
        json_field_array(network, "httpsPorts", &ports, err) < 0)
        return err->code;
    if (!expose_localhost)
        return error_set(err, -EINVAL,
                         "network.exposeLocalhostPorts set to false is not implemented in this version of "
                         "hutch: leave it out");
    if (strlen(mask) >= HOST_SIZE || strpbrk(mask, " \t\r\n/"))
        return error_set(
            err, -EINVAL,
            "network.maskRequestHost must be a host with an optional port, such as localhost:${PORT}");
    if (json_array_size(ports) > 1024)
        return error_set(err, -EINVAL, "network.httpsPorts may have 1024 entries");
    json_array_foreach (ports, i, port)
        if (json_integer_value(port) < 1 || json_integer_value(port) > 65535)
            return error_set(err, -EINVAL, "network.httpsPorts must hold ports from 1 to 65535");
    return 0;
}

static int seal_proxy_password(const struct request *request, json_t *proxy, struct error *err)
{
    static const char *const known[] = {"address", "username", "password", "tls", NULL};
    static const char *const known_of_tls[] = {"enabled", "serverName", "caCert", NULL};
    const char *given = "", *password = "";
    _auto_buffer_ struct buffer sealed = {0};
    char authority[AUTHORITY_SIZE];
    struct address address;

    if (refuse_other_fields(proxy, "egressProxy.", known, err) < 0 ||
        refuse_other_fields(json_object_get(proxy, "tls"), "egressProxy.tls.", known_of_tls, err) < 0 ||
        json_field_string(proxy, "address", &given, err) < 0 ||
        json_field_string(proxy, "password", &password, err) < 0)
        return err->code;
    if (strlen(password) >= PROXY_LOGIN_SIZE)
        return error_set(err, -EINVAL, "egressProxy.password may have %d bytes", PROXY_LOGIN_SIZE - 1);
    /* A wrong address is reported with the rest of the policy. */
    if (*password && host_parse(given, &address)) {
        _auto_json_ json_t *terms =
            terms_of_proxy_password(request->team, address_format(&address, authority));

        if (seal(&request->server->seal_key, terms, cursor_of_string(password), &sealed, err) < 0)
            return err->code;
        json_object_set_new(proxy, "sealedPassword", json_string(buffer_text(&sealed)));
    }
    json_object_del(proxy, "password");
    return 0;
}

static int lower_rule_hosts(json_t *network, struct error *err)
{
    _auto_json_ json_t *lowered = json_object();
    json_t *rules = json_object_get(network, "rules"), *list;
    const char *host;

    json_object_foreach (rules, host, list) {
        _auto_free_ char *lower = xstrdup(host);

        for (char *c = lower; *c; c++)
            *c = (char)tolower((uint8_t)*c);
        if (json_object_get(lowered, lower))
            return error_set(err, -EINVAL, "rules has %.200s twice: put its rules in one list", lower);
        json_object_set(lowered, lower, list);
    }
    if (json_is_object(rules))
        json_object_set(network, "rules", lowered);
    return 0;
}

/* Changes options->network in place, and replaces allow_internet_access. */
static int read_outbound(const struct request *request, json_t *given, struct sandbox_options *options,
                         struct error *err)
{
    bool flag;

    if (json_array_size(json_object_get(given, "dnsServers")) > 0)
        return error_set(err, -EINVAL,
                         "dnsServers cannot be had, since hutch answers all DNS itself: leave it out");
    copy_fields(given, outbound_fields, options->network);
    json_decref(options->allow_internet_access);
    options->allow_internet_access =
        json_incref(json_object_get(request->body, "allow_internet_access") ?: json_null());
    return json_field_bool(request->body, "allow_internet_access", &flag, err)
               ?: seal_proxy_password(request, json_object_get(options->network, "egressProxy"), err)
               ?: lower_rule_hosts(options->network, err) ?: network_check(request->team, options, err);
}

int read_network(const struct request *request, struct sandbox_options *options, struct error *err)
{
    static const char *const inbound[] = {INBOUND_FIELDS, NULL};
    static const char *const known[] = {INBOUND_FIELDS, OUTBOUND_FIELDS, "dnsServers", NULL};
    json_t *given = NULL;

    if (json_field_object(request->body, "network", &given, err) < 0 ||
        refuse_other_fields(given, "network.", known, err) < 0 || check_inbound(given, err) < 0)
        return err->code;
    options->network = json_object();
    copy_fields(given, inbound, options->network);
    return read_outbound(request, given, options, err);
}

static int replace_outbound(struct sandbox_options *options, void *argument, struct error *err)
{
    const struct request *request = argument;

    return read_outbound(request, request->body, options, err);
}

int handle_update_network(struct request *request, struct error *err)
{
    static const char *const known[] = {OUTBOUND_FIELDS, "dnsServers", "allow_internet_access", NULL};

    if (request_read_json(request, err) < 0 || refuse_other_fields(request->body, "", known, err) < 0 ||
        sandbox_change_options(request->sandbox, replace_outbound, request, err) < 0)
        return err->code;
    json_write(&request->subject, json_object_get(request->body, "allowOut") ?: json_null());
    json_object_update_new(recorder_facts(request), sandbox_audit_terms(request->sandbox));
    return replied(http_reply_empty(request->http, 204));
}

static void hide_randomized_headers(json_t *rule)
{
    json_t *headers = json_object_get(json_object_get(rule, "transform"), "headers"), *value;
    const char *name;
    void *next;

    json_object_foreach_safe (headers, next, name, value)
        if (has_randomized_reference(json_string_value(value)))
            json_object_del(headers, name);
}

json_t *describe_network(const struct sandbox_options *options)
{
    json_t *network = json_deep_copy(options->network), *list, *rule;
    const char *host;
    size_t i;

    json_object_del(json_object_get(network, "egressProxy"), "sealedPassword");
    json_object_foreach (json_object_get(network, "rules"), host, list)
        json_array_foreach (list, i, rule)
            hide_randomized_headers(rule);
    return network;
}
