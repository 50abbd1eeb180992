/* All that a tenant which pulls images can reach: an HTTP proxy that takes only CONNECT. */
#include "egress/connection.h"

#include "base/text.h"
#include "egress/pump.h"
#include "http/server.h"

#define REQUEST_MS 10000

static bool is_to_proxy(const struct connection *connection)
{
    struct address proxy;

    if (!address_parse_url(PULL_PROXY_URL, &proxy))
        abort();

    const struct attempt wanted = attempt_on(&proxy, USE_FULL);
    return connection->attempt.port == wanted.port &&
           ip_in_network(&connection->attempt.ip, &wanted.ip, IP_BITS);
}

static bool read_destination(struct connection *connection)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(REQUEST_MS);
    _auto_(http_head_free) struct http_head request = {0};
    struct address to;
    struct error err;

    http_reader_init(&connection->guest.reader, connection->guest.stream, HTTP_REQUEST);
    if (http_read_head(&connection->guest.reader, &request, &err) < 0)
        return verdict_set(&connection->verdict, CAUSE_UNSUPPORTED, "%s", err.message);
    if (!text_equal(request.method, "CONNECT") || !host_parse(buffer_text(&request.target), &to) || !to.port)
        return verdict_set(&connection->verdict, CAUSE_UNSUPPORTED,
                           "the proxy for pulls takes only CONNECT HOST:PORT");
    text_copy(connection->name, sizeof connection->name, to.host);
    connection->attempt = attempt_on(&to, USE_FULL);
    connection->attempt.name = connection->attempt.name ? connection->name : NULL;
    return true;
}

static void refuse(struct connection *connection)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(REQUEST_MS);
    _auto_buffer_ struct buffer reply = {0};

    buffer_printf(&reply, "HTTP/1.1 %s\r\nContent-Length: 0\r\nConnection: close\r\n",
                  connection->verdict.cause == CAUSE_UNREACHABLE ? "502 Bad Gateway" : "403 Forbidden");
    http_write_field(&reply, PULL_REASON_HEADER, connection->verdict.reason);
    buffer_add_text(&reply, "\r\n");
    if (stream_write(connection->guest.stream, buffer_cursor(&reply)) == 0)
        http_linger(&connection->guest);
}

void connection_serve_pull(struct connection *connection)
{
    _auto_(pump_stop) struct pump inward = {0};

    if (connection->is_cut || !is_to_proxy(connection)) {
        connection_cut(connection);
        return;
    }
    if (!read_destination(connection) || !connection_judge(connection, USE_FULL, NULL) ||
        !connection_dial(connection)) {
        if (!connection->is_cut)
            refuse(connection);
        return;
    }
    connection->is_judged = connection->is_relayed = true;

    struct cursor early = connection->guest.reader.unparsed;
    if (stream_write(connection->guest.stream, cursor_of_string("HTTP/1.1 200 OK\r\n\r\n")) < 0 ||
        (early.size > 0 && stream_write(connection->outer, early) < 0))
        return;
    pump_start_inward(&inward, connection);
    pump_outward(connection, &inward);
}
