#include "base/export_config.h"

#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"

#include <ctype.h>
#include <stdio.h>
#include <strings.h>

#define WEBHOOK "webhook."
#define NAME_SIZE_MAX 32
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-_"
#define KEY_PREFIX "whsec_"
#define KEY_SIZE_LEAST 24
#define USUAL_TIMEOUT_MS 15000
#define LONGEST_TIMEOUT_MS 300000

static const char *const otlp_settings[] = {
    "otlp.url", "otlp.traces_url", "otlp.logs_url", "otlp.header.NAME", "otlp.teams", "otlp.timeout", NULL};
static const char *const webhook_keys[] = {"url",   "secret",  "events", "header.NAME",
                                           "teams", "timeout", NULL};
static const char *const signal_paths[] = {[RECEIVER_TRACES] = "/v1/traces", [RECEIVER_LOGS] = "/v1/logs"};
/* The first words of events' types. A misspelt filter would stay silent for ever. */
static const char *const families[] = {"access",   "approval", "audit",  "cell",    "context", "exec",
                                       "export",   "file",     "key",    "limit",   "network", "process",
                                       "quota",    "rule",     "rules",  "sandbox", "secret",  "template",
                                       "terminal", "tripwire", "volume", NULL};
static const char *const own_headers[] = {"Connection",
                                          "Content-Encoding",
                                          "Content-Length",
                                          "Content-Type",
                                          "Expect",
                                          "Host",
                                          "Transfer-Encoding",
                                          "Upgrade",
                                          "User-Agent",
                                          "Webhook-Id",
                                          "Webhook-Signature",
                                          "Webhook-Timestamp",
                                          NULL};

static const char *nearest_of(const char *const *words, const char *word)
{
    const char *nearest = *words;

    while (*++words)
        if (text_distance(word, *words) < text_distance(word, nearest))
            nearest = *words;
    return nearest;
}

static char *in_lower_case(const char *text)
{
    char *copy = xstrdup(text);

    for (char *c = copy; *c; c++)
        *c = (char)tolower((uint8_t)*c);
    return copy;
}

static bool is_printable(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

/* `below` is added to its path, unless it is empty. */
static int read_url(struct receiver *receiver, const char *text, const char *below, struct error *err)
{
    const char *authority = text_after_nocase(text, "https://") ?: text_after_nocase(text, "http://");

    receiver->address = (struct address){0};
    if (!*text)
        return 0;
    if (!authority)
        return error_set(err, -EINVAL, "the URL must start with https:// or http://");

    const char *path = authority + strcspn(authority, "/?");
    _auto_free_ char *origin = xmemdup(text, (size_t)(path - text));
    size_t length = strlen(path);

    if (strchr(origin, '@'))
        return error_set(err, -EINVAL, "the URL must hold no login: set header.Authorization instead");
    if (!address_parse_url(origin, &receiver->address))
        return error_set(err, -EINVAL, "the URL has no valid HOST or HOST:PORT");
    if (!is_printable(path) || strpbrk(path, " #"))
        return error_set(err, -EINVAL,
                         "the URL holds a space, a # or a character beyond ASCII: %%-encode it");
    if (*below && (strchr(path, '?') || strstr(path, below)))
        return error_set(err, -EINVAL,
                         "/v1/traces and /v1/logs are added to this URL: give a whole one as otlp.traces_url "
                         "or otlp.logs_url");
    if (*below && length > 0 && path[length - 1] == '/')
        length--;

    _auto_free_ char *target = xasprintf("%.*s%s", (int)length, path, below);
    if (snprintf(receiver->secret.path, sizeof receiver->secret.path, "%s%s", *target == '/' ? "" : "/",
                 target) >= (int)sizeof receiver->secret.path)
        return error_set(err, -EINVAL, "the URL's path is longer than %zu bytes",
                         sizeof receiver->secret.path - 1);
    return 0;
}

static int read_header(struct receiver *receiver, const char *name, const char *value, struct error *err)
{
    struct cursor before = cursor_of(receiver->secret.headers, receiver->secret.headers_size);
    _auto_(buffer_wipe) struct buffer all = {0};
    _auto_free_ char *lower = in_lower_case(name);
    const char *other, *its_value;

    if (!*name || lower[strspn(lower, NAME_CHARACTERS ".")])
        return error_set(err, -EINVAL,
                         "a header's name may hold only letters, digits, \"-\", \"_\" and \".\"");
    if (strcasecmp(name, nearest_of(own_headers, name)) == 0)
        return error_set(err, -EINVAL, "hutch sets the header %s itself", name);
    if (!is_printable(value))
        return error_set(err, -EINVAL, "the header %s holds a line break or a character beyond ASCII", name);

    while (cursor_string(&before, &other) && cursor_string(&before, &its_value))
        if (strcasecmp(other, name) != 0) {
            buffer_add_string(&all, other);
            buffer_add_string(&all, its_value);
        }
    buffer_add_string(&all, name);
    buffer_add_string(&all, value);
    if (all.size > sizeof receiver->secret.headers)
        return error_set(err, -EINVAL, "the headers are longer than %zu bytes together",
                         sizeof receiver->secret.headers);
    memcpy(receiver->secret.headers, all.data, all.size);
    receiver->secret.headers_size = all.size;
    return 0;
}

/* The next word of a list, to free(), or NULL. */
static char *take_word(const char **list)
{
    const char *word = *list + strspn(*list, ", \t");

    *list = word + strcspn(word, ", \t");
    return *word ? xmemdup(word, (size_t)(*list - word)) : NULL;
}

static int read_keys(struct receiver *receiver, const char *list, struct error *err)
{
    memset(receiver->secret.keys, 0, sizeof receiver->secret.keys);
    for (size_t i = 0;; i++) {
        _auto_(buffer_wipe) struct buffer bytes = {0};
        _auto_free_ char *word = take_word(&list);

        if (!word)
            return 0;
        if (i == SIGNING_KEYS_MAX)
            return error_set(err, -EINVAL, "there may be two secrets, an old one and a new");

        struct signing_key *key = &receiver->secret.keys[i];
        const char *encoded = text_after(word, KEY_PREFIX);
        if (!encoded || !base64_decode(&bytes, cursor_of_string(encoded)) || bytes.size < KEY_SIZE_LEAST ||
            bytes.size > sizeof key->bytes)
            return error_set(err, -EINVAL,
                             "a secret is whsec_ and 24 to 64 bytes in base64: make one with "
                             "\"echo whsec_$(openssl rand -base64 32)\"");
        memcpy(key->bytes, bytes.data, bytes.size);
        key->size = bytes.size;
    }
}

/* It takes off a closing ".*", which a type implies anyway. */
static int check_type(char *type, struct error *err)
{
    size_t length = strlen(type);

    if (length > 2 && text_equal(type + length - 2, ".*"))
        type[length -= 2] = '\0';
    if (type[strspn(type, NAME_CHARACTERS ".")] || type[length - 1] == '.')
        return error_set(
            err, -EINVAL,
            "\"%.60s\" is no type: write one such as approval.request or tripwire.*, or none for all", type);

    _auto_free_ char *family = xmemdup(type, strcspn(type, "."));
    if (!text_equal(family, nearest_of(families, family)))
        return error_set(err, -EINVAL, "no event's type starts with \"%.60s\": the nearest is %s", family,
                         nearest_of(families, family));
    return 0;
}

static int check_team(char *team, struct error *err)
{
    return team[strspn(team, NAME_CHARACTERS)] ? error_set(err, -EINVAL, "\"%.60s\" cannot name a team", team)
                                               : 0;
}

static int read_list(const char *text, int (*check)(char *word, struct error *err), char *ret, size_t size,
                     struct error *err)
{
    _auto_free_ char *lower = in_lower_case(text);
    _auto_buffer_ struct buffer words = {0};

    for (const char *rest = text_equal(lower, "*") ? "" : lower;;) {
        _auto_free_ char *word = take_word(&rest);

        if (!word)
            break;
        if (check(word, err) < 0)
            return err->code;
        buffer_printf(&words, "%s%s", words.size > 0 ? "," : "", word);
    }
    return text_copy(ret, size, buffer_text(&words))
               ? 0
               : error_set(err, -EINVAL, "the list is longer than %zu bytes", size - 1);
}

int event_types_check(const char *list, struct error *err)
{
    char types[sizeof((struct receiver){0}).types];

    return read_list(list, check_type, types, sizeof types, err);
}

/* The keys that mean the same for all. -ENOENT for any other. */
static int read_shared(struct receiver *receiver, const char *key, const char *value, struct error *err)
{
    const char *header = text_after_nocase(key, "header.");

    if (header)
        return read_header(receiver, header, value, err);
    if (text_after_nocase(key, "header"))
        return error_set(err, -EINVAL, "each header is a setting of its own, such as header.Authorization");
    if (strcasecmp(key, "teams") == 0)
        return read_list(value, check_team, receiver->teams, sizeof receiver->teams, err);
    if (strcasecmp(key, "timeout") != 0)
        return -ENOENT;
    if (!units_parse_duration(value, &receiver->timeout_ms) || receiver->timeout_ms < 100 ||
        receiver->timeout_ms > LONGEST_TIMEOUT_MS)
        return error_set(err, -EINVAL, "it must be a duration from 100ms to 5m");
    return 0;
}

static struct receiver *claim(struct receiver *receiver, const char *name)
{
    if (!*receiver->name) {
        text_copy(receiver->name, sizeof receiver->name, name);
        receiver->timeout_ms = USUAL_TIMEOUT_MS;
    }
    return receiver;
}

static int read_otlp(struct export_config *config, const char *key, const char *value, struct error *err)
{
    static const char *const names[] = {"otlp.traces", "otlp.logs"}, *const keys[] = {"traces_url",
                                                                                      "logs_url"};
    int r = 0;

    for (size_t i = 0; i < RECEIVER_FIRST_WEBHOOK && r == 0; i++) {
        struct receiver *receiver = claim(&config->receivers[i], names[i]);

        if (strcasecmp(key, keys[i]) == 0) {
            receiver->has_own_url = true;
            r = read_url(receiver, value, "", err);
        } else if (strcasecmp(key, "url") == 0) {
            r = receiver->has_own_url ? 0 : read_url(receiver, value, signal_paths[i], err);
        } else if (strcasecmp(key, keys[!i]) != 0) {
            r = read_shared(receiver, key, value, err);
        }
    }
    return r;
}

static int read_webhook(struct export_config *config, const char *name, const char *key, const char *value,
                        struct error *err)
{
    struct receiver *receiver = &config->receivers[RECEIVER_FIRST_WEBHOOK];

    while (*receiver->name && !text_equal(receiver->name, name))
        if (++receiver == config->receivers + RECEIVERS_MAX)
            return error_set(err, -EINVAL, "there may be %d webhooks", WEBHOOKS_MAX);
    claim(receiver, name);
    if (strcasecmp(key, "url") == 0)
        return read_url(receiver, value, "", err);
    if (strcasecmp(key, "secret") == 0)
        return read_keys(receiver, value, err);
    if (strcasecmp(key, "events") == 0)
        return read_list(value, check_type, receiver->types, sizeof receiver->types, err);
    return read_shared(receiver, key, value, err);
}

bool export_config_has(const char *name)
{
    _auto_free_ char *section = xmemdup(name, strcspn(name, "."));

    return text_after_nocase(name, "otlp.") || strstr(name, KEY_PREFIX) ||
           text_distance(section, "webhook") <= 2 ||
           text_distance(name, nearest_of(otlp_settings, name)) <= 2;
}

int export_config_set(struct export_config *config, const char *name, const char *value, struct error *err)
{
    _auto_free_ char *lower = in_lower_case(name);
    /* With a colon in place of its equals sign, a value ends up in the name. */
    int shown = (int)strspn(lower, NAME_CHARACTERS "."), r;
    const char *own = text_after(lower, WEBHOOK);
    size_t length = own ? strspn(own, NAME_CHARACTERS) : 0;

    /* It ends in an equals sign, so on a line of its own it reads as a name. */
    if (strstr(name, KEY_PREFIX))
        return error_set(err, -EINVAL,
                         "a secret stands in the place of a name: write \"secret = \" before it, with a new "
                         "and an old one on the same line");
    if (text_after(lower, "otlp.") || text_distance(name, nearest_of(otlp_settings, name)) <= 2) {
        r = text_after(lower, "otlp.") ? read_otlp(config, name + strlen("otlp."), value, err) : -ENOENT;
        if (r == -ENOENT)
            return error_set(err, -EINVAL, "unknown setting \"%.*s\": the nearest is %s", shown, name,
                             nearest_of(otlp_settings, name));
    } else if (length == 0 || length > NAME_SIZE_MAX || own[length] != '.') {
        return error_set(err, -EINVAL,
                         "unknown setting \"%.*s\": a webhook's are in a section [webhook.NAME], with a name "
                         "of up to %d letters, digits, - and _",
                         shown, name, NAME_SIZE_MAX);
    } else {
        _auto_free_ char *section = xmemdup(lower, strlen(WEBHOOK) + length);
        const char *key = name + strlen(section) + 1;

        if ((r = read_webhook(config, section, key, value, err)) == -ENOENT)
            return error_set(err, -EINVAL, "unknown setting \"%.*s\": the nearest is %s.%s", shown, name,
                             section, nearest_of(webhook_keys, key));
    }
    if (r < 0)
        error_prepend(err, "%.*s", shown, name);
    return r;
}

int export_config_check(const struct export_config *config, struct error *err)
{
    const struct receiver *traces = &config->receivers[RECEIVER_TRACES];

    if (*traces->name && !*traces->address.host && !*config->receivers[RECEIVER_LOGS].address.host)
        return error_set(err, -EINVAL, "[otlp] has no URL: set otlp.url, or take the section out");
    for (size_t i = RECEIVER_FIRST_WEBHOOK; i < RECEIVERS_MAX && *config->receivers[i].name; i++) {
        const struct receiver *webhook = &config->receivers[i];

        if (!*webhook->address.host)
            return error_set(err, -EINVAL, "%s.url is missing: set it, or take the section out",
                             webhook->name);
        if (webhook->secret.keys[0].size == 0)
            return error_set(err, -EINVAL,
                             "%s.secret is missing: make one with \"echo whsec_$(openssl rand -base64 32)\"",
                             webhook->name);
    }
    return 0;
}

void export_config_forget_secrets(struct export_config *config)
{
    for (size_t i = 0; i < RECEIVERS_MAX; i++)
        explicit_bzero(&config->receivers[i].secret, sizeof config->receivers[i].secret);
}
