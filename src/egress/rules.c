#include "egress/rules.h"

#include "base/text.h"
#include "http/head.h"

#include <ctype.h>
#include <strings.h>

#define RULES_MAX 256
#define HEADERS_MAX 64
#define VALUE_SIZE_MAX (8 * KIB)
#define REFERENCE_START "${e2b.secrets."

bool next_secret_reference(struct cursor *value, struct cursor *ret_before, struct cursor *ret_reference)
{
    struct cursor rest = *value;

    if (!cursor_until(&rest, cursor_of_string(REFERENCE_START), ret_before) ||
        !cursor_until(&rest, cursor_of_string("}"), ret_reference))
        return false;
    *value = rest;
    return true;
}

bool has_randomized_reference(const char *value)
{
    return strstr(value, REFERENCE_START RANDOMIZED_REFERENCE) != NULL;
}

static int check_name(const char *name, struct error *err)
{
    static const char *const framing[] = {"Connection", "Content-Length", "Expect",
                                          "Host",       "Keep-Alive",     "TE",
                                          "Trailer",    "Upgrade",        "Transfer-Encoding"};
    size_t length = 0;

    while (http_is_token_character((uint8_t)name[length]))
        length++;
    if (length == 0 || length > 256 || name[length])
        return error_set(err, -EINVAL, "\"%.100s\" is not a header's name", name);
    for (size_t i = 0; i < ARRAY_SIZE(framing); i++)
        if (strcasecmp(name, framing[i]) == 0)
            return error_set(err, -EINVAL, "a rule cannot set %s", name);
    return 0;
}

/* It may be a credential, so no message repeats it. */
static int check_value(const char *name, const char *value, struct error *err)
{
    struct cursor rest = cursor_of_string(value), before, reference;

    if (rest.size > VALUE_SIZE_MAX)
        return error_set(err, -EINVAL, "the value of %s is longer than %llu KiB", name, VALUE_SIZE_MAX / KIB);
    for (const char *c = value; *c; c++)
        if (iscntrl((uint8_t)*c) && *c != '\t')
            return error_set(err, -EINVAL, "the value of %s holds a line end or another control character",
                             name);
    if (strstr(value, "${e2b.identity."))
        return error_set(err, -EINVAL,
                         "%s uses an identity token, which is not implemented in this version of hutch",
                         name);
    for (bool more = true; more;) {
        if (!(more = next_secret_reference(&rest, &before, &reference)))
            before = rest;
        if (cursor_until(&before, cursor_of_string("${e2b."), &reference))
            return error_set(err, -EINVAL,
                             "the value of %s has a broken reference: write " REFERENCE_START "NAME}", name);
    }
    return 0;
}

static void remove_header(json_t *headers, const char *name)
{
    const char *other;
    json_t *value;
    void *next;

    json_object_foreach_safe (headers, next, other, value)
        if (strcasecmp(other, name) == 0)
            json_object_del(headers, other);
}

static bool has_only(const json_t *object, const char *name)
{
    return json_is_object(object) && json_object_size(object) == (json_object_get(object, name) != NULL);
}

static int add_headers(const json_t *rule, json_t *all, struct error *err)
{
    json_t *transform = NULL, *headers = NULL, *value;
    const char *name;

    if (!has_only(rule, "transform") || json_field_object(rule, "transform", &transform, err) < 0 ||
        (transform && !has_only(transform, "headers")))
        return error_set(err, -EINVAL, "each rule must be {\"transform\": {\"headers\": {...}}}");
    if (json_field_string_map(transform, "headers", &headers, err) < 0)
        return err->code;
    json_object_foreach (headers, name, value) {
        if (check_name(name, err) < 0 || check_value(name, json_string_value(value), err) < 0)
            return err->code;
        remove_header(all, name);
        json_object_set(all, name, value);
        if (json_object_size(all) > HEADERS_MAX)
            return error_set(err, -EINVAL, "a host's rules may set %d headers", HEADERS_MAX);
    }
    return 0;
}

static int add_host(struct rules *rules, const char *host, const json_t *list, struct error *err)
{
    json_t *headers = json_object(), *rule;
    size_t i, count = rules->hosts.count;

    json_array_append_new(rules->headers, headers);
    if (hosts_add(&rules->hosts, host, NULL, err) < 0)
        return err->code;

    const struct host_entry *entry = rules->hosts.count > count ? &rules->hosts.entries[count] : NULL;
    if (!entry || entry->use != USE_FULL ||
        (entry->kind == ENTRY_NETWORK ? entry->bits != IP_BITS : !*entry->name))
        return error_set(err, -EINVAL, "a rule is for one host, or for *.NAME");
    if (!json_is_array(list) || json_array_size(list) > HEADERS_MAX)
        return error_set(err, -EINVAL, "a host's rules must be an array of up to %d", HEADERS_MAX);
    json_array_foreach (list, i, rule)
        if (add_headers(rule, headers, err) < 0)
            return err->code;
    return 0;
}

int rules_read(const json_t *network, struct rules *ret, struct error *err)
{
    json_t *by_host = NULL, *list;
    const char *host;

    if (json_field_object(network, "rules", &by_host, err) < 0)
        return err->code;
    if (json_object_size(by_host) > RULES_MAX)
        return error_set(err, -EINVAL, "rules may have %d hosts", RULES_MAX);
    ret->headers = json_array();
    json_object_foreach (by_host, host, list) {
        if (add_host(ret, host, list, err) < 0) {
            error_prepend(err, "rules[\"%.100s\"]", host);
            return err->code;
        }
    }
    return 0;
}

void rules_free(struct rules *rules)
{
    hosts_free(&rules->hosts);
    json_decref(rules->headers);
    rules->headers = NULL;
}

/* An exact host first, then the longest wildcard; one with a port before one without. */
static size_t closeness(const struct host_entry *entry)
{
    return 2 * (entry->kind == ENTRY_BELOW ? strlen(entry->name) : HOST_SIZE) + (entry->port != 0);
}

json_t *rules_find(const struct rules *rules, const struct attempt *attempt)
{
    const struct host_entry *entries = rules->hosts.entries, *best = NULL;

    for (size_t i = 0; i < rules->hosts.count; i++)
        if (host_entry_matches(&entries[i], attempt) && (!best || closeness(&entries[i]) > closeness(best)))
            best = &entries[i];
    return best ? json_array_get(rules->headers, (size_t)(best - entries)) : NULL;
}
