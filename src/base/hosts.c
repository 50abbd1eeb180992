#include "base/hosts.h"

#include "base/memory.h"
#include "base/presets.h"
#include "base/text.h"

#include <strings.h>

#define ENTRIES_MAX 8192
#define ENTRY_SIZE_MAX 1024
#define PRESET_DEPTH_MAX 4
#define NAME_LENGTH_MAX 253
#define LABEL_LENGTH_MAX 63
#define SEPARATORS ", \t\r\n"

static bool is_number(const char *label)
{
    const char *hex = text_after(label, "0x");

    return hex ? !hex[strspn(hex, "0123456789abcdef")] : !label[strspn(label, "0123456789")];
}

bool name_is_valid(const char *name)
{
    if (strlen(name) > NAME_LENGTH_MAX)
        return false;
    for (const char *label = name;; label++) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz0123456789-_");

        if (length == 0 || length > LABEL_LENGTH_MAX)
            return false;
        if (label[length] != '.')
            return !label[length] && !is_number(label);
        label += length;
    }
}

bool host_parse(const char *text, struct address *ret)
{
    _auto_free_ char *copy = xstrdup(text);
    char *end = copy + strcspn(copy, ":");

    if (end > copy && end[-1] == '.')
        memmove(end - 1, end, strlen(end) + 1);
    return address_parse(copy, ret) && (host_is_numeric(ret->host) || name_is_valid(ret->host));
}

const char *entry_for(const char *host, uint16_t port, char ret[AUTHORITY_SIZE])
{
    struct address address = {.port = port == 80 || port == 443 ? 0 : port};

    text_copy(address.host, sizeof address.host, host);
    return address_format(&address, ret);
}

void hosts_free(struct hosts *hosts)
{
    for (size_t i = 0; i < hosts->count; i++) {
        free(hosts->entries[i].name);
        free(hosts->entries[i].path);
    }
    free(hosts->entries);
    *hosts = (struct hosts){0};
}

static bool parse_port(struct cursor rest, uint16_t *ret)
{
    uint64_t port = 0;

    if (rest.size > 0 &&
        (!cursor_accept(&rest, ":") || !text_to_u64(rest, &port) || port < 1 || port > 65535))
        return false;
    *ret = (uint16_t)port;
    return true;
}

/* ADDRESS/BITS[:PORT] */
static bool parse_network(const char *text, struct host_entry *entry)
{
    struct cursor rest = cursor_of_string(text), address;
    uint64_t bits;

    if (!cursor_until(&rest, cursor_of_string("/"), &address))
        return false;

    _auto_free_ char *number = xmemdup(address.data, address.size);
    unsigned skipped = strchr(number, ':') ? 0 : IP_V4_PREFIX_BITS;
    if (!ip_parse(number, &entry->network) ||
        !text_to_u64(cursor_take(&rest, strcspn((const char *)rest.data, ":")), &bits) ||
        bits > IP_BITS - skipped)
        return false;
    entry->kind = ENTRY_NETWORK;
    entry->bits = bits == 0 ? 0 : (unsigned)bits + skipped;
    entry->is_ipv6 = skipped == 0 && !(bits >= IP_V4_PREFIX_BITS && ip_is_v4(&entry->network));
    return parse_port(rest, &entry->port);
}

static bool parse_target(const char *text, struct host_entry *entry)
{
    const char *below = text_after(text, "*.");
    struct address address = {0};

    if (strchr(text, '/'))
        return parse_network(text, entry);
    if (*text == '*' && !below) {
        entry->kind = ENTRY_BELOW;
        entry->name = xstrdup("");
        return parse_port(cursor_of_string(text + 1), &entry->port);
    }
    if (ip_parse(text, &entry->network) ||
        (host_parse(text, &address) && ip_parse(address.host, &entry->network))) {
        entry->kind = ENTRY_NETWORK;
        entry->bits = IP_BITS;
    } else if (host_parse(below ?: text, &address) && name_is_valid(address.host)) {
        entry->kind = below ? ENTRY_BELOW : ENTRY_NAME;
        entry->name = xstrdup(address.host);
    } else {
        return false;
    }
    entry->port = address.port;
    return true;
}

static bool parse_entry(const char *text, struct host_entry *entry)
{
    const char *read = text_after_nocase(text, "read:"), *post = text_after_nocase(text, "post:");

    entry->use = read ? USE_READ : post ? USE_POST : USE_FULL;
    if (!post)
        return parse_target(read ?: text, entry);

    size_t length = strcspn(post, "/");
    _auto_free_ char *target = xmemdup(post, length);
    entry->path = xstrdup(post + length);
    return *entry->path && !strpbrk(entry->path, SEPARATORS) && parse_target(target, entry);
}

static int explain_entry(const char *text, struct error *err)
{
    const char *cure = "write a name, *.name, an address, a CIDR range or a @preset, with an optional :PORT";

    if (strcspn(text, "/") > NAME_LENGTH_MAX)
        cure = "a name may have 253 bytes, and 63 between two dots";
    for (const char *c = text; *c; c++)
        if ((uint8_t)*c > 127)
            cure = "write an international name in its xn-- form";
    if (strstr(text, "://"))
        cure = "write the host alone, not a URL";
    return error_set(err, -EINVAL, "\"%.200s\" is not a host: %s", text, cure);
}

static int add_entry(struct hosts *hosts, const char *text, struct error *err)
{
    struct host_entry entry = {0};

    if (strcasecmp(text, "public") == 0 || strcasecmp(text, "deny") == 0)
        return error_set(err, -EINVAL,
                         "\"%s\" cannot be part of a list: there, 0.0.0.0/0 stands for everything", text);
    if (hosts->count == ENTRIES_MAX)
        return error_set(err, -EINVAL, "a list may have %d entries, those of its presets included",
                         ENTRIES_MAX);
    if (strlen(text) > ENTRY_SIZE_MAX)
        return error_set(err, -EINVAL, "\"%.100s\" is not a host: an entry may have %d bytes", text,
                         ENTRY_SIZE_MAX);
    if (!parse_entry(text, &entry)) {
        free(entry.name);
        free(entry.path);
        return explain_entry(text, err);
    }
    hosts->entries = xrealloc(hosts->entries, (hosts->count + 1) * sizeof entry);
    hosts->entries[hosts->count++] = entry;
    return 0;
}

/* NOLINTNEXTLINE(misc-no-recursion): PRESET_DEPTH_MAX bounds it. */
static int add_words(struct hosts *hosts, const char *words, const char *presets, int depth,
                     struct error *err)
{
    int r = 0;

    while (r == 0 && *(words += strspn(words, SEPARATORS))) {
        size_t length = strcspn(words, SEPARATORS);
        _auto_free_ char *word = xmemdup(words, length), *expansion = NULL;

        words += length;
        if (*word != '@')
            r = add_entry(hosts, word, err);
        else if (!preset_name_is_valid(word + 1))
            r = explain_entry(word, err);
        else if (depth == PRESET_DEPTH_MAX)
            r = error_set(err, -EINVAL, "the preset %s refers to itself, or is nested more than %d deep",
                          word, PRESET_DEPTH_MAX);
        else if (presets && (r = preset_find(presets, word + 1, &expansion, err)) == 0)
            r = add_words(hosts, expansion, presets, depth + 1, err);
    }
    return r;
}

int hosts_add(struct hosts *hosts, const char *entry, const char *presets, struct error *err)
{
    struct cursor trimmed = cursor_trim(cursor_of_string(entry));
    _auto_free_ char *word = xmemdup(trimmed.data, trimmed.size);

    return !*word || strpbrk(word, SEPARATORS) ? explain_entry(entry, err)
                                               : add_words(hosts, word, presets, 0, err);
}

int hosts_add_list(struct hosts *hosts, const char *list, const char *presets, struct error *err)
{
    struct cursor trimmed = cursor_trim(cursor_of_string(list));
    _auto_free_ char *words = xmemdup(trimmed.data, trimmed.size);

    if (strcasecmp(words, "deny") == 0)
        return 0;
    return add_words(hosts, strcasecmp(words, "public") == 0 ? "0.0.0.0/0" : words, presets, 0, err);
}

static bool is_below(const char *name, const char *parent)
{
    size_t length = strlen(name), parent_length = strlen(parent);

    return parent_length == 0 || (length > parent_length && name[length - parent_length - 1] == '.' &&
                                  text_equal(name + length - parent_length, parent));
}

static bool allows_use(const struct host_entry *entry, enum use use, const char *path)
{
    return entry->use == USE_FULL || use == USE_SOME ||
           (entry->use == use && (use != USE_POST || text_equal(entry->path, path)));
}

bool host_entry_matches(const struct host_entry *entry, const struct attempt *attempt)
{
    if ((entry->port && attempt->port && entry->port != attempt->port) ||
        !allows_use(entry, attempt->use, attempt->path))
        return false;
    if (entry->kind == ENTRY_NETWORK)
        return (entry->bits == 0 && !entry->is_ipv6) ||
               (!attempt->name && !(entry->is_ipv6 && ip_is_v4(&attempt->ip)) &&
                ip_in_network(&attempt->ip, &entry->network, entry->bits));
    return attempt->name && (entry->kind == ENTRY_NAME ? text_equal(attempt->name, entry->name)
                                                       : is_below(attempt->name, entry->name));
}

bool hosts_match(const struct hosts *hosts, const struct attempt *attempt)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (host_entry_matches(&hosts->entries[i], attempt))
            return true;
    return false;
}

static bool covers(const struct host_entry *wide, const struct host_entry *narrow)
{
    const struct attempt example = {narrow->name, narrow->network, narrow->port, narrow->use, narrow->path};

    if (wide->port && !narrow->port)
        return false;
    if (narrow->kind == ENTRY_BELOW && wide->kind != ENTRY_NETWORK) {
        _auto_free_ char *child = xasprintf("*.%s", narrow->name);

        return host_entry_matches(wide,
                                  &(struct attempt){child, {{0}}, narrow->port, narrow->use, narrow->path});
    }
    return host_entry_matches(wide, &example) &&
           (narrow->kind != ENTRY_NETWORK || wide->bits <= narrow->bits);
}

bool hosts_cover(const struct hosts *hosts, const struct host_entry *entry)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (covers(&hosts->entries[i], entry))
            return true;
    return false;
}

bool hosts_are_everything(const struct hosts *hosts)
{
    return hosts_cover(hosts, &(struct host_entry){.kind = ENTRY_NETWORK, .network = IP_V4(0, 0, 0, 0)});
}
