#include "egress/secrets.h"

#include "base/base64.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <strings.h>

/* Swapping must not turn a small head into a huge one. */
#define FIELDS_SIZE_MAX (256 * KIB)

struct making {
    const struct secrets *secrets;
    const struct attempt *attempt;
    struct outgoing *out;
    size_t swapped_size;
};

static void secret_free(struct secret *secret)
{
    free(secret->name);
    free(secret->reference);
    free(secret->placeholder);
    hosts_free(&secret->hosts);
    buffer_wipe(&secret->value);
}

static int open_secret(json_t *given, const char *team, const struct seal_key *key, struct secret *ret,
                       struct error *err)
{
    const char *name, *reference, *sealed, *placeholder = NULL;
    json_t *hosts, *host;
    size_t i;

    if (json_unpack(given, "{ss ss ss so s?s}", "name", &name, "reference", &reference, "sealed", &sealed,
                    "hosts", &hosts, "placeholder", &placeholder) < 0)
        return error_set(err, -EBADMSG, "its description is damaged");
    *ret = (struct secret){.name = xstrdup(name),
                           .reference = xstrdup(reference),
                           .placeholder = placeholder && *placeholder ? xstrdup(placeholder) : NULL};

    _auto_json_ json_t *terms = terms_of_secret(team, name, hosts);
    int r = unseal(key, terms, sealed, &ret->value, err);
    json_array_foreach (hosts, i, host)
        r = r ?: hosts_add(&ret->hosts, json_string_value(host) ?: "", NULL, err);
    return r < 0 || json_array_size(hosts) > 0 ? r : hosts_add_list(&ret->hosts, "public", NULL, err);
}

void secrets_read(json_t *sealed, const char *team, const struct seal_key *key, struct secrets *ret)
{
    struct error err;
    json_t *given;
    size_t i;

    *ret = (struct secrets){.items = xcalloc(json_array_size(sealed) + 1, sizeof(struct secret))};
    json_array_foreach (sealed, i, given) {
        struct secret secret = {0};

        if (open_secret(given, team, key, &secret, &err) == 0) {
            ret->items[ret->count++] = secret;
        } else {
            log_error("cannot open the secret %s: %s", secret.name ?: "", err.message);
            secret_free(&secret);
        }
    }
}

void secrets_free(struct secrets *secrets)
{
    for (size_t i = 0; i < secrets->count; i++)
        secret_free(&secrets->items[i]);
    free(secrets->items);
    *secrets = (struct secrets){0};
}

bool secrets_have_placeholder_for(const struct secrets *secrets, const struct attempt *attempt)
{
    for (size_t i = 0; i < secrets->count; i++)
        if (secrets->items[i].placeholder && hosts_match(&secrets->items[i].hosts, attempt))
            return true;
    return false;
}

void outgoing_free(struct outgoing *outgoing)
{
    buffer_wipe(&outgoing->fields);
    buffer_wipe(&outgoing->own_fields);
    buffer_free(&outgoing->used);
    masker_free(&outgoing->masker);
}

static int add_value(struct making *making, const struct secret *secret, struct buffer *to, struct error *err)
{
    struct buffer *used = &making->out->used;

    if ((making->swapped_size += secret->value.size) > FIELDS_SIZE_MAX)
        return error_set(err, -E2BIG, "with its secrets the request's headers are larger than %llu KiB",
                         FIELDS_SIZE_MAX / KIB);
    for (struct cursor list = buffer_cursor(used), name; used && cursor_field(&list, ',', &name);)
        if (cursor_equals(name, secret->name))
            used = NULL;
    if (used)
        buffer_printf(used, "%s%s", used->size > 0 ? "," : "", secret->name);
    buffer_add_cursor(to, buffer_cursor(&secret->value));
    return 0;
}

static const struct secret *accept_placeholder(const struct making *making, struct cursor *text)
{
    for (size_t i = 0; i < making->secrets->count; i++) {
        const struct secret *secret = &making->secrets->items[i];
        struct cursor rest = *text;

        if (secret->placeholder && cursor_accept(&rest, secret->placeholder) &&
            hosts_match(&secret->hosts, making->attempt)) {
            *text = rest;
            return secret;
        }
    }
    return NULL;
}

/* Returns how many it swapped, or -errno. */
static int swap_placeholders(struct making *making, struct cursor text, struct buffer *out, struct error *err)
{
    int count = 0;

    for (struct cursor before; cursor_until(&text, cursor_of_string(PLACEHOLDER_PREFIX), &before);) {
        const struct secret *secret = accept_placeholder(making, &text);

        buffer_add_cursor(out, before);
        if (!secret)
            buffer_add_text(out, PLACEHOLDER_PREFIX);
        else if (add_value(making, secret, out, err) < 0)
            return err->code;
        count += secret != NULL;
    }
    buffer_add_cursor(out, text);
    return count;
}

static int swap_in_field(struct making *making, const struct http_field *field, struct buffer *out,
                         struct error *err)
{
    const char *basic = text_after_nocase(field->value, "Basic ");
    _auto_(buffer_wipe) struct buffer login = {0}, swapped = {0}, encoded = {0};
    int count = 0;

    if (basic && base64_decode(&login, cursor_trim(cursor_of_string(basic))))
        count = swap_placeholders(making, buffer_cursor(&login), &swapped, err);
    if (count == 0)
        count = swap_placeholders(making, cursor_of_string(field->value), out, err);
    else if (count > 0)
        base64_encode(&encoded, buffer_cursor(&swapped));
    if (encoded.size > 0) {
        buffer_printf(out, "Basic %s", buffer_text(&encoded));
        masker_add(&making->out->masker, buffer_cursor(&encoded));
    }
    return MIN_OF(count, 0);
}

static int fill_references(struct making *making, struct cursor value, struct buffer *out, struct error *err)
{
    for (struct cursor before, reference; next_secret_reference(&value, &before, &reference);) {
        const struct secret *secret = making->secrets->items, *end = secret + making->secrets->count;

        while (secret < end &&
               !(strlen(secret->reference) == reference.size &&
                 strncasecmp(secret->reference, (const char *)reference.data, reference.size) == 0))
            secret++;
        if (secret == end)
            return error_set(err, -ENOENT, "a rule needs the secret %.*s, which is gone: set it again",
                             cursor_accept(&reference, RANDOMIZED_REFERENCE) ? 0 : (int)reference.size,
                             reference.data);
        if (!hosts_match(&secret->hosts, making->attempt))
            return error_set(err, -EPERM, "a rule needs the secret %s, whose hosts do not include this one",
                             secret->name);
        buffer_add_cursor(out, before);
        if (add_value(making, secret, out, err) < 0)
            return err->code;
    }
    buffer_add_cursor(out, value);
    return 0;
}

static int add_field(struct buffer *fields, const char *name, const struct buffer *value, struct error *err)
{
    for (size_t i = 0; i < value->size; i++)
        if (iscntrl(value->data[i]) && value->data[i] != '\t')
            return error_set(err, -EINVAL,
                             "a secret for %.100s holds a line end or another control character", name);
    http_add_field(fields, name, buffer_text(value));
    return 0;
}

static bool is_ruled(json_t *rule, const char *name)
{
    const char *other;
    json_t *value;

    json_object_foreach (rule, other, value)
        if (http_names_are_alike(name, other))
            return true;
    return false;
}

static int apply_rule(struct making *making, json_t *rule, bool is_verified_tls,
                      const struct http_head *request, struct error *err)
{
    const char *name;
    json_t *given;

    json_object_foreach (rule, name, given) {
        const char *text = json_string_value(given);
        struct cursor value = cursor_trim(cursor_of_string(text)), rest = value, before, reference;
        _auto_(buffer_wipe) struct buffer filled = {0};

        if ((!is_verified_tls && next_secret_reference(&rest, &before, &reference)) ||
            (has_randomized_reference(text) && !cursor_equals(value, http_header(request, name) ?: "")))
            continue;
        if (fill_references(making, value, &filled, err) < 0 ||
            add_field(&making->out->own_fields, name, &filled, err) < 0)
            return err->code;
    }
    return 0;
}

int outgoing_make(const struct secrets *secrets, json_t *rule, const struct attempt *attempt,
                  bool is_verified_tls, const struct http_head *request, struct outgoing *ret,
                  struct error *err)
{
    static const struct secrets none;
    struct making making = {is_verified_tls ? secrets : &none, attempt, ret, 0};
    struct cursor fields = buffer_cursor(&request->fields);
    bool hides_login = ret->masker.values.size > 0;
    int r = apply_rule(&making, rule, is_verified_tls, request, err);

    /* Also those that this request does not carry: a server may hand back what it was sent before. */
    for (size_t i = 0; i < secrets->count; i++)
        if (hosts_match(&secrets->items[i].hosts, attempt))
            masker_add(&ret->masker, buffer_cursor(&secrets->items[i].value));

    bool wants_plain_reply = (hides_login || (is_verified_tls && ret->masker.values.size > 0)) &&
                             !is_ruled(rule, "Accept-Encoding");
    if (wants_plain_reply)
        http_add_field(&ret->own_fields, "Accept-Encoding", "identity");
    for (struct http_field field; r == 0 && http_next_field(&fields, &field);) {
        _auto_(buffer_wipe) struct buffer value = {0};

        if (!is_ruled(rule, field.name) &&
            !(wants_plain_reply && http_names_are_alike(field.name, "Accept-Encoding")))
            r = swap_in_field(&making, &field, &value, err)
                    ?: add_field(&ret->fields, field.name, &value, err);
    }
    return r;
}
