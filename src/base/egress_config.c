#include "base/egress_config.h"

#include "base/hosts.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>

static int check_list(const char *text, const char *presets, struct error *err)
{
    _auto_(hosts_free) struct hosts hosts = {0};

    return hosts_add_list(&hosts, text, presets, err);
}

int host_list_read(const char *text, char ret[HOST_LIST_SIZE], struct error *err)
{
    if (!text_copy(ret, HOST_LIST_SIZE, text))
        return error_set(err, -EINVAL, "the list is longer than %llu KiB: put parts of it in presets",
                         HOST_LIST_SIZE / KIB);
    return check_list(text, NULL, err);
}

int preset_read(struct egress_config *config, const char *name, const char *entries, struct error *err)
{
    return check_list(entries, NULL, err) ?: presets_set(config->presets, name, entries, err);
}

int resolvers_read(const char *text, struct resolvers *ret, struct error *err)
{
    *ret = (struct resolvers){0};
    while (*(text += strspn(text, ", "))) {
        _auto_free_ char *word = xmemdup(text, strcspn(text, ", "));
        struct address *server = &ret->servers[ret->count];

        if (ret->count == RESOLVERS_MAX)
            return error_set(err, -EINVAL, "there may be %d servers", RESOLVERS_MAX);
        if (host_is_numeric(word))
            text_copy(server->host, sizeof server->host, word);
        else if (!address_parse(word, server) || !host_is_numeric(server->host))
            return error_set(err, -EINVAL, "\"%s\" is not an address: write one such as 192.0.2.53:53", word);
        ret->count++;
        text += strlen(word);
    }
    return 0;
}

static bool read_login_part(struct cursor text, char ret[PROXY_LOGIN_SIZE])
{
    size_t length = 0;

    for (uint8_t c; cursor_u8(&text, &c); ret[length++] = (char)c) {
        char digits[3] = "";

        if (c == '%') {
            if (!cursor_copy(&text, digits, 2) || !isxdigit(digits[0]) || !isxdigit(digits[1]))
                return false;
            c = (uint8_t)strtol(digits, NULL, 16);
        }
        if (c == 0 || length == PROXY_LOGIN_SIZE - 1)
            return false;
    }
    return true;
}

/* The text may hold a password, so no message repeats it. */
int proxy_read(const char *text, struct proxy *ret, struct error *err)
{
    const char *socks = text_after_nocase(text, "socks5://") ?: text_after_nocase(text, "socks5h://");
    const char *secure = text_after_nocase(text, "https://");
    const char *rest = socks ?: secure ?: text_after_nocase(text, "http://");

    *ret = (struct proxy){.is_socks = socks != NULL};
    if (!*text)
        return 0;
    if (!rest)
        return error_set(err, -EINVAL, "the URL must start with http://, https:// or socks5://");

    const char *at = strrchr(rest, '@');
    struct cursor login = cursor_of(rest, at ? (size_t)(at - rest) : 0), user = {0};
    cursor_field(&login, ':', &user);
    if (!read_login_part(user, ret->user) || !read_login_part(login, ret->password))
        return error_set(err, -EINVAL,
                         "the user or password is too long or holds a bare %%: write that as %%25");

    _auto_free_ char *url = xasprintf("%s://%s", secure ? "https" : "http", at ? at + 1 : rest);
    if (!address_parse_url(url, &ret->address))
        return error_set(err, -EINVAL, "the URL must end in HOST:PORT, with no path");
    if (!ret->address.port)
        ret->address.port = socks ? 1080 : address_port(&ret->address);
    return 0;
}

int host_list_check(const struct egress_config *config, const char *setting, const char *list,
                    struct error *err)
{
    int r = check_list(list, config->presets, err);

    if (r < 0)
        error_prepend(err, "%s", setting);
    return r;
}

int egress_config_check(const struct egress_config *config, struct error *err)
{
    for (struct cursor rest = cursor_of_string(config->presets), name, its;
         preset_next(&rest, &name, &its);) {
        _auto_free_ char *reference = xasprintf("@%.*s", (int)name.size, name.data);

        if (check_list(reference, config->presets, err) < 0) {
            error_prepend(err, "presets.%s", reference + 1);
            return err->code;
        }
    }
    if (host_list_check(config, "egress.default", config->fallback, err) < 0 ||
        host_list_check(config, "egress.ceiling", config->ceiling, err) < 0 ||
        host_list_check(config, "egress.allow_private", config->allow_private, err) < 0)
        return err->code;
    return host_list_check(config, "egress.no_proxy", config->no_proxy, err);
}
