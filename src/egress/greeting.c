#include "egress/greeting.h"

#include "base/hosts.h"
#include "base/memory.h"
#include "base/text.h"
#include "http/head.h"

#include <ctype.h>
#include <openssl/err.h>
#include <openssl/ssl.h>

#define VERSION_START " HTTP/"

struct hello {
    struct greeting *greeting;
    bool is_whole;
};

void first_line_follow(struct first_line *line, struct cursor bytes)
{
    for (uint8_t c; line->state < LINE_IS_HTTP && cursor_u8(&bytes, &c);) {
        /* Lenient servers take any blank for a space, and skip empty lines. */
        bool is_blank = isspace(c), is_token = http_is_token_character(c);

        if (line->state == LINE_NOT_BEGUN && is_blank)
            continue;
        if (c == '\n' || (line->state != LINE_AFTER_METHOD && !is_token && !is_blank)) {
            line->state = LINE_IS_OTHER;
        } else if (is_blank) {
            *line = (struct first_line){LINE_AFTER_METHOD, 1};
        } else if (line->state != LINE_AFTER_METHOD) {
            line->state = LINE_IN_METHOD;
        } else {
            line->matched = toupper(c) == VERSION_START[line->matched] ? line->matched + 1 : 0;
            if (line->matched == strlen(VERSION_START))
                line->state = LINE_IS_HTTP;
        }
    }
}

static void set_name(struct greeting *greeting, struct cursor text)
{
    _auto_free_ char *copy = xmemdup(text.data, text.size);
    struct address address;

    greeting->has_name = true;
    if (strlen(copy) == text.size && host_parse(copy, &address))
        text_copy(greeting->name, sizeof greeting->name, address.host);
}

static int on_hello(SSL *ssl, int *ret_alert, void *unused)
{
    struct hello *hello = SSL_get_app_data(ssl);
    struct cursor extension, name;
    uint16_t list_size, name_size;
    uint8_t type;

    hello->is_whole = true;
    if (!SSL_client_hello_get0_ext(ssl, TLSEXT_TYPE_server_name, &extension.data, &extension.size))
        return SSL_CLIENT_HELLO_RETRY;
    /* Exactly one, or the server might read another than we do. */
    hello->greeting->has_name = true;
    if (cursor_be16(&extension, &list_size) && list_size == extension.size && cursor_u8(&extension, &type) &&
        type == TLSEXT_NAMETYPE_host_name && cursor_be16(&extension, &name_size) &&
        cursor_slice(&extension, name_size, &name) && extension.size == 0)
        set_name(hello->greeting, name);
    return SSL_CLIENT_HELLO_RETRY;
}

/* OpenSSL joins the records and checks the hello, and is stopped before it answers. */
static void parse_hello(struct cursor bytes, struct greeting *greeting)
{
    static SSL_CTX *context;
    struct hello hello = {.greeting = greeting};

    if (!context && (context = SSL_CTX_new(TLS_server_method())))
        SSL_CTX_set_client_hello_cb(context, on_hello, NULL);

    SSL *ssl = context ? SSL_new(context) : NULL;
    BIO *in = BIO_new_mem_buf(bytes.data, (int)bytes.size), *out = BIO_new(BIO_s_null());
    if (!ssl || !in || !out)
        abort();
    BIO_set_mem_eof_return(in, -1);
    SSL_set_bio(ssl, in, out);
    SSL_set_app_data(ssl, &hello);
    ERR_clear_error();
    greeting->wants_more = SSL_get_error(ssl, SSL_accept(ssl)) == SSL_ERROR_WANT_READ;
    greeting->protocol = hello.is_whole ? PROTOCOL_TLS : PROTOCOL_BROKEN_TLS;
    SSL_free(ssl);
    ERR_clear_error();
}

static void find_host(struct cursor bytes, struct greeting *greeting)
{
    for (struct cursor line; !greeting->has_name && cursor_until(&bytes, cursor_of_string("\r\n"), &line);)
        if (cursor_accept(&line, "Host:") || cursor_accept(&line, "host:"))
            set_name(greeting, cursor_trim(line));
}

/* Some servers ignore a record's version, so a hello counts whatever that says. */
static bool could_be_tls(struct cursor bytes)
{
    uint8_t type = 0, major = SSL3_VERSION_MAJOR, message = SSL3_MT_CLIENT_HELLO;

    if (cursor_u8(&bytes, &type) && cursor_u8(&bytes, &major) && cursor_skip(&bytes, 3))
        cursor_u8(&bytes, &message);
    return (type >= SSL3_RT_CHANGE_CIPHER_SPEC && type <= SSL3_RT_APPLICATION_DATA &&
            major == SSL3_VERSION_MAJOR) ||
           (type == SSL3_RT_HANDSHAKE && message == SSL3_MT_CLIENT_HELLO);
}

void greeting_parse(struct cursor bytes, struct greeting *ret)
{
    struct cursor rest = bytes;
    struct first_line line = {0};

    *ret = (struct greeting){.wants_more = bytes.size == 0};
    if (bytes.size == 0)
        return;
    if (could_be_tls(bytes)) {
        parse_hello(bytes, ret);
        return;
    }

    size_t capitals = 0;
    while (capitals < bytes.size && isupper(bytes.data[capitals]))
        capitals++;
    cursor_skip(&rest, capitals);
    first_line_follow(&line, bytes);
    if (line.state == LINE_IS_HTTP ||
        (line.state != LINE_IS_OTHER && capitals > 0 && cursor_accept(&rest, " /"))) {
        ret->protocol = PROTOCOL_HTTP;
        find_host(bytes, ret);
    } else {
        ret->wants_more =
            capitals > 0 && capitals <= strlen("PROPPATCH") && (rest.size == 0 || cursor_equals(rest, " "));
    }
}
