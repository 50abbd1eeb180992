/* What egress reads of a sandbox's traffic: DNS, the first bytes of a connection, secrets, and proxies'
 * replies. */
#include "pieces.h"

#include "base/hosts.h"
#include "egress/canaries.h"
#include "egress/dns_message.h"
#include "egress/greeting.h"
#include "egress/logins.h"
#include "egress/proxy.h"
#include "wire/egress.h"

#include <ares.h>
#include <arpa/nameser.h>
#include <strings.h>

/* c-ares is the second opinion on which name was asked for. */
static void require_same_name(struct cursor message, const char *name)
{
    char *expanded;
    long size;

    require(ares_expand_name(message.data + NS_HFIXEDSZ, message.data, (int)message.size, &expanded, &size) ==
            ARES_SUCCESS);
    require(strcasecmp(expanded, name) == 0);
    ares_free_string(expanded);
}

static bool run_dns(struct cursor input)
{
    _auto_buffer_ struct buffer reply = {0}, adopted = {0};
    struct dns_query query, echoed;

    if (!dns_query_parse(input, &query))
        return false;
    if (*query.name) {
        require(name_is_valid(query.name) && query.is_ordinary);
        require_same_name(input, query.name);
    }

    dns_reply_write(&reply, &query, ns_r_noerror, *query.name ? 0xC6120005 : 0);
    require(reply.size <= DNS_UDP_SIZE && !dns_query_parse(buffer_cursor(&reply), &echoed));
    require(dns_reply_adopt(&adopted, &query, buffer_cursor(&reply), DNS_UDP_SIZE));
    require(same_bytes(buffer_cursor(&adopted), buffer_cursor(&reply)));

    /* But for that one bit, a reply asks the same question. */
    buffer_truncate(&reply, 0);
    dns_reply_write_truncated(&reply, &query);
    reply.data[2] &= 0x7F;
    require(dns_query_parse(buffer_cursor(&reply), &echoed) && echoed.id == query.id);
    require(text_equal(echoed.name, query.name) && same_bytes(echoed.question, query.question));
    return *query.name;
}

static void sow_dns(void)
{
    sow(LITERAL("\x12\x34\1\0\0\1\0\0\0\0\0\1\3wWw\7example\3com\0\0\1\0\1"
                "\0\0\x29\x04\xD0\0\0\0\0\0\0"));
    sow(LITERAL("\0\0\0\0\0\1\0\0\0\0\0\0\5_http\4_tcp\3a-1\0\0\x21\0\1"));
}

static bool run_greeting(struct cursor input)
{
    _auto_pieces_ struct pieces pieces = pieces_cut(input);
    struct first_line whole_line = {0}, cut_line = {0};
    struct greeting whole, early;
    struct address address;

    greeting_parse(input, &whole);
    require(!*whole.name ||
            (whole.has_name && (host_is_numeric(whole.name) || host_parse(whole.name, &address))));

    first_line_follow(&whole_line, input);
    for (struct cursor piece; pieces_next(&pieces, &piece);)
        first_line_follow(&cut_line, piece);
    require(whole_line.state == cut_line.state);
    require(whole_line.state != LINE_IS_HTTP || whole.protocol == PROTOCOL_HTTP);

    /* A sandbox chooses how much has arrived. It must not have a hello judged by another name that way. */
    greeting_parse(cursor_of(input.data, (size_t)(pieces.chance >> 32) % (input.size + 1)), &early);
    if (!early.wants_more && (early.protocol == PROTOCOL_TLS || whole.protocol == PROTOCOL_TLS))
        require(early.protocol == whole.protocol && text_equal(early.name, whole.name));
    return *whole.name;
}

static void add_counted(struct buffer *out, struct cursor bytes)
{
    buffer_add_be16(out, (uint16_t)bytes.size);
    buffer_add_cursor(out, bytes);
}

static void sow_greeting(void)
{
    _auto_buffer_ struct buffer body = {0}, hello = {0};

    buffer_add_cursor(&body, LITERAL("\3\3thirty-two bytes that are random\0"));
    add_counted(&body, LITERAL("\x13\x01\xC0\x2F"));
    buffer_add_cursor(&body, LITERAL("\1\0"));
    add_counted(&body, LITERAL("\0\0\0\x10\0\x0E\0\0\x0B"
                               "Example.com"
                               "\0\x2B\0\3\2\3\4"));
    buffer_add_cursor(&hello, LITERAL("\1\0"));
    add_counted(&hello, buffer_cursor(&body));
    for (size_t record_size = hello.size; record_size > 20; record_size /= 3) {
        struct buffer seed = {0};

        for (struct cursor rest = buffer_cursor(&hello); rest.size > 0;) {
            buffer_add_cursor(&seed, LITERAL("\x16\3\1"));
            add_counted(&seed, cursor_take(&rest, record_size));
        }
        sow_buffer(&seed);
    }
    sow(LITERAL("GET /a HTTP/1.1\r\nAccept: */*\r\nHost: example.com:8080\r\n\r\n"));
    sow(LITERAL("\r\nget\thttp://a/ http/1.0\r\nhost:[::1]\r\n"));
}

/* Two values and the text, with a NUL after each value. */
static bool run_masker(struct cursor input)
{
    _auto_free_ char *first = take_text(&input), *second = take_text(&input);
    _auto_(masker_free) struct masker masker = {0};
    _auto_pieces_ struct pieces pieces = pieces_cut(input);
    _auto_buffer_ struct buffer passed = {0};
    const char *values[] = {first, second};

    for (size_t i = 0; i < ARRAY_SIZE(values); i++) {
        /* No header can carry a line end, and stars could not be told from a mask. */
        if (strlen(values[i]) < MASKED_SIZE_MIN || strpbrk(values[i], "\r\n*"))
            return false;
        masker_add(&masker, cursor_of_string(values[i]));
    }
    for (struct cursor piece; pieces_next(&pieces, &piece);)
        buffer_add_cursor(&passed, masker_pass(&masker, piece));
    buffer_add_cursor(&passed, masker_pass(&masker, LITERAL("")));

    require(passed.size == input.size && !masker_holds_bytes(&masker));
    for (size_t i = 0; i < ARRAY_SIZE(values); i++)
        require(!holds(buffer_cursor(&passed), cursor_of_string(values[i])));
    for (size_t i = 0; i < input.size; i++)
        require(passed.data[i] == input.data[i] || passed.data[i] == '*');
    return true;
}

static void sow_masker(void)
{
    sow(LITERAL("secret\0secretsecre\0a secretsecret, a secre\nand a secret"));
}

#define CANARY "AKIA/Canary0123456789"

static bool finds_canary(struct pieces *input, struct buffer *account, const void *canaries)
{
    _auto_buffer_ struct buffer tail = {0}, rules = {0};

    for (struct cursor piece; pieces_next(input, &piece);)
        canaries_find(canaries, &tail, piece, &rules);
    return rules.size > 0;
}

static bool run_canaries(struct cursor input)
{
    static struct canaries canaries;

    if (canaries.longest == 0) {
        _auto_json_ json_t *list = json_pack("[[ss]]", "freeze canary KEY", CANARY);

        canaries_read(list, &canaries);
    }
    bool is_found = same_however_cut(input, finds_canary, &canaries);
    require(is_found || !holds(input, LITERAL(CANARY)));
    return is_found;
}

static void sow_canaries(void)
{
    sow(LITERAL("key=" CANARY "\n"));
    sow(LITERAL("?key=AKIA%2FCanary0123456789&"));
    sow(LITERAL("QUtJQS9DYW5hcnkw\r\nMTIzNDU2Nzg5"));
}

#define VALUE "sk-a-real-value"

static bool carries_value(const struct outgoing *outgoing)
{
    return outgoing->used.size > 0 || holds(buffer_cursor(&outgoing->fields), LITERAL(VALUE)) ||
           holds(buffer_cursor(&outgoing->own_fields), LITERAL(VALUE));
}

/* A host, and then headers' names and values, each followed by a NUL. */
static bool run_swaps(struct cursor input)
{
    struct host_entry only = {.kind = ENTRY_NAME, .name = "api.example.com"};
    struct secret secret = {"KEY", "key", "tag", {&only, 1}, {(uint8_t *)VALUE, strlen(VALUE), 0}};
    _auto_json_ json_t *rule = json_pack("{ss}", "X-Key", "Bearer ${e2b.secrets.key}");
    _auto_(http_head_free) struct http_head request = {0};
    bool is_forged = holds(input, LITERAL("sk-")), is_swapped = false;
    _auto_free_ char *host = take_text(&input);
    const struct attempt attempt = {.name = host, .port = 443};

    buffer_add_cursor(&request.fields, input);
    for (int i = 0; i < 4 && !is_forged; i++) {
        _auto_(outgoing_free) struct outgoing outgoing = {0};
        bool is_verified_tls = i & 1;
        struct error err = {0};

        if (!accepted(outgoing_make(&(struct secrets){&secret, 1}, i & 2 ? rule : NULL, &attempt,
                                    is_verified_tls, &request, &outgoing, &err),
                      &err))
            continue;
        require(!carries_value(&outgoing) || (is_verified_tls && text_equal(host, only.name)));
        is_swapped |= carries_value(&outgoing) && !(i & 2);
    }
    return is_swapped;
}

static void sow_swaps(void)
{
    sow(LITERAL("api.example.com\0x_key\0mine\0Authorization\0Bearer " PLACEHOLDER_PREFIX "tag\0"));
    sow(LITERAL("api.example.com\0Authorization\0basic dTpodXRjaF9zZWNyZXRfdGFn\0Accept-Encoding\0br\0"));
}

/* The host's logins, a NUL, and the target of a request to the mirror. */
static bool run_logins(struct cursor input)
{
    _auto_free_ char *lines = take_text(&input), *target = take_text(&input);
    const struct attempt attempt = {.name = "mirror.example", .port = 443, .use = USE_READ, .path = target};
    _auto_(outgoing_free) struct outgoing outgoing = {0};
    _auto_(logins_free) struct logins logins;

    logins_read(cursor_of_string(lines), &logins);
    for (size_t i = 0; i < logins.count; i++)
        require(!strpbrk(buffer_text(&logins.items[i].header), "\r\n"));
    logins_apply(&logins, &attempt, true, &(struct http_head){0}, &outgoing);
    if (outgoing.own_fields.size == 0)
        return false;
    target[strcspn(target, "?")] = '\0';
    require(logins_need_opened_tls(&logins, &attempt) && !strstr(target, "/.."));
    return true;
}

static void sow_logins(void)
{
    sow(LITERAL("https://mirror.example/npm/ token abcdefgh\nhttps://mirror.example escaped u%40:p%\n"
                "http://192.0.2.1:8080/a base64 dTpw\nhttps://b.example plain user\0/npm/a%2fb?c=.."));
}

/* What follows the proxy's own reply belongs to the tunnel. */
static bool open_tunnel(struct pieces *input, struct buffer *account, const void *proxy)
{
    struct error err = {0};
    int r = proxy_open_tunnel(proxy, &(struct address){"example.com", 443}, &input->stream, &err);

    buffer_add_blob(account, buffer_cursor(&input->written));
    buffer_add_cursor(account, input->rest);
    return accepted(r, &err);
}

static bool run_proxy(struct cursor input)
{
    const struct proxy proxy = {
        .is_socks = !starts_with(input, LITERAL("H")), .user = "user", .password = "password"};

    return same_however_cut(input, open_tunnel, &proxy);
}

static void sow_proxy(void)
{
    sow(LITERAL("\5\2\1\0\5\0\0\3\4host\1\2tunnel"));
    sow(LITERAL("\5\0\5\0\0\1\1\2\3\4\0\0"));
    sow(LITERAL("HTTP/1.1 200 Connection established\r\nVia: a\r\n\r\ntunnel"));
}

FUZZ_TARGET(dns, 20000, {'d', run_dns, sow_dns})
FUZZ_TARGET(greeting, 10000, {'g', run_greeting, sow_greeting})
FUZZ_TARGET(secrets, 5000, {'m', run_masker, sow_masker}, {'c', run_canaries, sow_canaries},
            {'s', run_swaps, sow_swaps}, {'l', run_logins, sow_logins}, {'p', run_proxy, sow_proxy})
