#include "egress/logins.h"

#include "base/base64.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>

/* A % that starts no escape stands for itself, as it does for pip. */
static void add_unescaped(struct buffer *out, struct cursor text)
{
    for (uint8_t c; cursor_u8(&text, &c); buffer_add_u8(out, c)) {
        struct cursor rest = text;
        char digits[3] = "";

        if (c == '%' && cursor_copy(&rest, digits, 2) && isxdigit((uint8_t)digits[0]) &&
            isxdigit((uint8_t)digits[1])) {
            c = (uint8_t)strtol(digits, NULL, 16);
            text = rest;
        }
    }
}

static bool read_place(struct cursor url, struct login *login)
{
    bool is_tls = cursor_accept(&url, "https://");
    struct cursor authority;

    if ((!is_tls && !cursor_accept(&url, "http://")) || !cursor_field(&url, '/', &authority))
        return false;

    _auto_free_ char *host = xmemdup(authority.data, authority.size);
    if (!host_parse(host, &login->address))
        return false;
    login->address.tls = is_tls;
    login->address.port = address_port(&login->address);
    while (url.size > 0 && url.data[url.size - 1] == '/')
        url.size--;
    login->path = xasprintf("%s%.*s", url.size > 0 ? "/" : "", (int)url.size, url.data);
    return true;
}

static bool read_credential(struct cursor kind, struct cursor value, struct login *login)
{
    _auto_(buffer_wipe) struct buffer pair = {0}, encoded = {0};

    if (cursor_equals(kind, "token")) {
        buffer_printf(&login->header, "Bearer %.*s", (int)value.size, value.data);
        buffer_add_blob(&login->hidden, value);
        for (uint8_t c; cursor_u8(&value, &c);)
            if (iscntrl(c))
                return false;
        return true;
    }
    if (cursor_equals(kind, "escaped"))
        add_unescaped(&pair, value);
    else if (cursor_equals(kind, "plain"))
        buffer_add_cursor(&pair, value);
    else if (!cursor_equals(kind, "base64") || !base64_decode(&pair, value))
        return false;
    if (!strchr(buffer_text(&pair), ':'))
        buffer_add_u8(&pair, ':');
    base64_encode(&encoded, buffer_cursor(&pair));
    buffer_printf(&login->header, "Basic %s", buffer_text(&encoded));
    buffer_add_blob(&login->hidden, buffer_cursor(&encoded));

    /* A user without a password is a token. */
    struct cursor password = buffer_cursor(&pair), user = {0};
    cursor_field(&password, ':', &user);
    buffer_add_blob(&login->hidden, password.size > 0 ? password : user);
    return true;
}

static void login_free(struct login *login)
{
    free(login->path);
    buffer_wipe(&login->header);
    buffer_wipe(&login->hidden);
}

void logins_read(struct cursor lines, struct logins *ret)
{
    *ret = (struct logins){0};
    for (struct cursor line, url, kind; cursor_field(&lines, '\n', &line);) {
        struct login login = {0};

        if (cursor_field(&line, ' ', &url) && read_place(url, &login) && cursor_field(&line, ' ', &kind) &&
            line.size > 0 && read_credential(kind, line, &login)) {
            ret->items = xrealloc(ret->items, (ret->count + 1) * sizeof login);
            ret->items[ret->count++] = login;
        } else {
            log_warn("builds go without the host's login for %s, which cannot be read: check its settings",
                     login.path ? login.address.host : "a mirror");
            login_free(&login);
        }
    }
}

void logins_free(struct logins *logins)
{
    for (size_t i = 0; i < logins->count; i++)
        login_free(&logins->items[i]);
    free(logins->items);
    *logins = (struct logins){0};
}

static bool is_for_host(const struct login *login, const struct attempt *attempt)
{
    struct ip ip;

    if (attempt->name)
        return text_equal(login->address.host, attempt->name);
    return ip_parse(login->address.host, &ip) && ip_in_network(&attempt->ip, &ip, IP_BITS);
}

static bool is_for_server(const struct login *login, const struct attempt *attempt, bool is_tls)
{
    return login->address.tls == is_tls && login->address.port == attempt->port &&
           is_for_host(login, attempt);
}

bool logins_need_opened_tls(const struct logins *logins, const struct attempt *attempt)
{
    for (size_t i = 0; i < logins->count; i++)
        if (is_for_server(&logins->items[i], attempt, true))
            return true;
    return false;
}

/* A server behind a proxy of its own may undo escapes twice. */
static bool could_climb(const char *target)
{
    _auto_buffer_ struct buffer once = {0}, twice = {0};

    add_unescaped(&once, cursor_of(target, strcspn(target, "?")));
    add_unescaped(&twice, buffer_cursor(&once));
    return strlen(buffer_text(&twice)) != twice.size || strstr(buffer_text(&twice), "/..") ||
           strstr(buffer_text(&twice), "\\..");
}

static bool is_for_request(const struct login *login, const char *target, const char *host_header)
{
    const char *rest = text_after(target, login->path);
    struct address asked;

    return rest && (!*rest || *rest == '/' || *rest == '?') && !could_climb(target) &&
           (!host_header || (host_parse(host_header, &asked) && text_equal(asked.host, login->address.host)));
}

void logins_apply(const struct logins *logins, const struct attempt *attempt, bool is_tls,
                  const struct http_head *request, struct outgoing *outgoing)
{
    const struct login *closest = NULL;

    for (size_t i = 0; i < logins->count; i++) {
        const struct login *login = &logins->items[i];

        if (!is_for_host(login, attempt))
            continue;
        for (struct cursor rest = buffer_cursor(&login->hidden), value; cursor_blob(&rest, &value);)
            masker_add(&outgoing->masker, value);
        if (attempt->use == USE_READ && is_for_server(login, attempt, is_tls) &&
            is_for_request(login, attempt->path, http_header(request, "Host")) &&
            (!closest || strlen(login->path) > strlen(closest->path)))
            closest = login;
    }
    if (closest && !http_header(request, "Authorization"))
        http_add_field(&outgoing->own_fields, "Authorization", buffer_text(&closest->header));
}
