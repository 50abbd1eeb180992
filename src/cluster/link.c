#include "cluster/link.h"

#include "base/memory.h"
#include "base/text.h"
#include "cluster/status.h"
#include "fleet/headers.h"

#define CONNECT_MS 3000
#define HANDSHAKE_MS 10000
#define ANSWER_SIZE_MAX (64 * MIB)

static struct tls_context *towards_nodes;

void links_open(struct tls_context *tls)
{
    towards_nodes = tls;
}

static void link_free(struct link *link)
{
    list_remove(&link->in_node);
    http_reader_free(&link->reader);
    stream_free(&link->stream);
    free(link);
}

static int connect_socket(const struct node *node, struct socket **ret, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(CONNECT_MS);
    struct sockaddr_storage address;
    socklen_t size = ip_to_sockaddr(&node->ip, node->port, &address);

    if (!node->port)
        return error_set(err, -EHOSTUNREACH,
                         *node->pod ? "its pod has no address yet" : "it has no pod of hutch");

    int r = socket_connect_to((const struct sockaddr *)&address, size, ret);
    return r < 0 ? error_system(err, r, "connect") : 0;
}

static int dial(struct link *link, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(HANDSHAKE_MS);

    if (connect_socket(link->node, &link->socket, err) < 0)
        return err->code;
    link->stream = &link->socket->stream;
    list_append(&link->node->busy_links, &link->in_node);
    if (tls_connect(towards_nodes, NODE_IDENTITY, &link->stream, err) < 0)
        return err->code;
    link->node->heard_at_ms = clock_monotonic_ms();
    http_reader_init(&link->reader, link->stream, HTTP_RESPONSE);
    return 0;
}

int link_take(struct node *node, struct link **ret, struct error *err)
{
    /* The newest, so that the others grow old and are closed. */
    while (!list_empty(&node->idle_links)) {
        struct link *link = container_of(node->idle_links.previous, struct link, in_node);

        if (link->socket->hung_up) {
            link_free(link);
            continue;
        }
        list_remove(&link->in_node);
        list_append(&node->busy_links, &link->in_node);
        link->is_reusable = false;
        *ret = link;
        return 0;
    }

    struct link *link = xcalloc(1, sizeof *link);
    link->node = node;
    list_init(&link->in_node);
    if (dial(link, err) < 0) {
        link_free(link);
        return err->code = err->code == -ECANCELED ? -ECANCELED : -EHOSTUNREACH;
    }
    *ret = link;
    return 0;
}

void link_release(struct link **pointer)
{
    struct link *link = take_pointer(pointer);

    if (link && link->is_reusable && !link->socket->hung_up) {
        link->idle_since_ms = clock_monotonic_ms();
        list_remove(&link->in_node);
        list_append(&link->node->idle_links, &link->in_node);
    } else if (link) {
        link_free(link);
    }
}

void links_trim(struct node *node, int64_t idle_ms)
{
    list_for_each (struct link, link, &node->idle_links, in_node)
        if (clock_monotonic_ms() - link->idle_since_ms >= idle_ms)
            link_free(link);
}

void links_cut(struct node *node)
{
    links_trim(node, 0);
    list_for_each (struct link, link, &node->busy_links, in_node)
        socket_reset(link->socket);
}

static int send_question(struct link *link, const struct question *question, struct error *err)
{
    _auto_(http_writer_free) struct http_writer writer = {.stream = link->stream};
    _auto_buffer_ struct buffer fields = {0};

    buffer_printf(&writer.head, "%s %s HTTP/1.1\r\n", question->method, question->target);
    http_write_field(&writer.head, "Host", question->host ?: NODE_IDENTITY);
    buffer_add_cursor(&fields, question->fields);
    revision_add_field(&fields);

    struct cursor rest = buffer_cursor(&fields);
    for (struct http_field field; http_next_field(&rest, &field);)
        http_write_field(&writer.head, field.name, field.value);
    http_writer_end_head(&writer, (int64_t)question->body.size, false);

    int r = http_write_last(&writer, question->body);
    return r < 0 ? error_system(err, r, "send the request") : 0;
}

static int read_answer(struct link *link, struct answer *answer, struct error *err)
{
    struct cursor piece;
    int r = http_read_head(&link->reader, &answer->head, err);

    while (r >= 0 && (r = http_read_body(&link->reader, &piece, err)) > 0) {
        if (answer->body.size + piece.size > ANSWER_SIZE_MAX)
            return error_set(err, -EMSGSIZE, "its answer is larger than %llu bytes", ANSWER_SIZE_MAX);
        buffer_add_cursor(&answer->body, piece);
    }
    link->is_reusable = r == 0 && answer->head.keep_alive;
    return r;
}

int node_ask(struct node *node, const struct question *question, struct answer *ret)
{
    _auto_link_ struct link *link = NULL;
    struct error *err = &ret->failure, ignored;

    *ret = (struct answer){.node = node};
    if (link_take(node, &link, err) < 0 || send_question(link, question, err) < 0 ||
        read_answer(link, ret, err) < 0) {
        ret->head.status = 0;
        error_prepend(err, "node %s does not answer", node->name);
        return err->code = -EHOSTUNREACH;
    }
    revision_note(node, &ret->head);
    if (http_has_media_type(&ret->head, "application/json"))
        json_parse_long(buffer_cursor(&ret->body), &ret->json, &ignored);
    if (ret->head.status / 100 == 2)
        return 0;
    return error_set(err, ret->head.status == 404 ? -ENOENT : -EREMOTEIO, "node %.64s answers %d: %.400s",
                     node->name, ret->head.status, json_get_text(ret->json, "message"));
}

int node_call(struct node *node, const char *method, const char *path, json_t *body, struct answer *ret)
{
    _auto_free_ char *target = xasprintf(NODE_ROUTE "/%s", path);
    _auto_(buffer_wipe) struct buffer text = {0};

    if (body)
        json_write(&text, body);
    json_decref(body);
    return node_ask(
        node, &(struct question){.method = method, .target = target, .body = buffer_cursor(&text)}, ret);
}

void answer_free(struct answer *answer)
{
    http_head_free(&answer->head);
    buffer_free(&answer->body);
    json_decref(take_pointer(&answer->json));
}
