#include "cli/client/publish.h"

#include "base/text.h"
#include "cli/cli.h"
#include "http/relay.h"

#include <netinet/in.h>
#include <strings.h>

#define CONNECTIONS_MAX 256
#define DATA_PLANE_PORT 49983
#define INTERPRETER_PORT 49999

static bool parse_port(struct cursor text, uint16_t *ret)
{
    uint64_t number;

    if (!text_to_u64(text, &number) || number > UINT16_MAX)
        return false;
    *ret = (uint16_t)number;
    return true;
}

bool publish_parse(const char *text, struct published_port *ret)
{
    struct cursor guest = cursor_of_string(text), local = guest;

    cursor_until(&guest, cursor_of_string(":"), &local);
    return parse_port(local, &ret->local_port) && parse_port(guest, &ret->guest_port) &&
           ret->guest_port != 0 && ret->guest_port != DATA_PLANE_PORT && ret->guest_port != INTERPRETER_PORT;
}

static bool names_loopback(const char *host)
{
    return text_equal(host, "localhost") || text_equal(host, "127.0.0.1") || text_equal(host, "::1");
}

/* The server adds that policy to keep a guest's pages off its own origin. Here they have one to themselves.
 */
static bool allow_reply_field(const struct http_field *field, void *argument)
{
    return strcasecmp(field->name, "Content-Security-Policy") != 0 || !text_equal(field->value, "sandbox");
}

static int relay(struct http_exchange *x, const struct published_port *port, struct error *err)
{
    const struct address *server = &port->sandbox.server->sandboxes;
    _auto_buffer_ struct buffer fields = {0}, own = {0};
    _auto_(http_client_free) struct http_client client = {0};
    char number[8], authority[AUTHORITY_SIZE];
    struct http_field field;

    for (struct cursor rest = buffer_cursor(&x->request.fields); http_next_field(&rest, &field);)
        if (!text_after_nocase(field.name, "E2b-"))
            http_add_field(&fields, field.name, field.value);
    snprintf(number, sizeof number, "%u", port->guest_port);
    http_add_field(&own, "E2b-Sandbox-Id", port->sandbox.id);
    http_add_field(&own, "E2b-Sandbox-Port", number);
    http_add_field(&own, "E2b-Traffic-Access-Token", port->sandbox.traffic_token);

    /* This only connects: the head that it prepares is never sent. */
    http_client_init(&client, server);
    if (http_client_begin(&client, "GET", "/", cursor_of_string(""), 0, err) < 0)
        return err->code;
    /* A guest's server likes to see the name that the browser uses, but a proxy on the way needs its own. */
    const char *host = host_is_numeric(server->host) || names_loopback(server->host)
                           ? http_header(&x->request, "Host")
                           : address_format(server, authority);
    return http_relay(x,
                      &(struct http_relay){.upstream = client.stream,
                                           .host = host,
                                           .fields = buffer_cursor(&fields),
                                           .own_fields = buffer_cursor(&own),
                                           .allow_reply_field = allow_reply_field},
                      err);
}

static void handle(struct http_exchange *x, void *port)
{
    struct address asked;
    struct error err;

    http_cancel_on_hangup(x);
    /* Any web page could otherwise reach it, through a name of its own that resolves to the loopback. */
    if (!address_parse(http_header(&x->request, "Host") ?: "", &asked) || !names_loopback(asked.host))
        http_reply_error(x, 403, "this port answers only to the names localhost and 127.0.0.1");
    else if (relay(x, port, &err) < 0 && x->status == 0)
        http_reply_error(x, 502, err.message);
}

int publish_listen(struct published_port *port, struct error *err)
{
    _auto_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(port->local_port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        bind(fd, (struct sockaddr *)&address, size) < 0 || listen(fd, SOMAXCONN) < 0 ||
        getsockname(fd, (struct sockaddr *)&address, &size) < 0)
        return error_set(err, -EADDRINUSE,
                         "cannot listen on port %u (%s): choose another with --publish LOCAL:%u",
                         port->local_port, strerror(errno), port->guest_port);
    port->local_port = ntohs(address.sin_port);
    port->server = (struct http_server){
        .listen_fd = take_fd(&fd), .max_connections = CONNECTIONS_MAX, .handle = handle, .argument = port};
    return 0;
}

static void serve(void *port)
{
    http_serve(&((struct published_port *)port)->server);
}

void publish_start(struct published_port *port, const struct remote_sandbox *sandbox)
{
    port->sandbox = *sandbox;
    task_start(&port->task, serve, port);
    cli_fail("port %u of the sandbox is at http://127.0.0.1:%u", port->guest_port, port->local_port);
}

void publish_stop(struct published_port *port)
{
    task_stop(&port->task);
}
