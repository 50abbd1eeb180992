#include "kube/client.h"

#include "base/memory.h"
#include "base/socket.h"
#include "base/text.h"

#include <inttypes.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>

#define CONNECT_MS 3000
#define CALL_MS 15000
#define REPLY_SIZE_MAX (64 * MIB)

int kube_dial(const struct cluster_config *config, struct buffer *ret_token, struct error *err)
{
    const struct addrinfo wanted = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV};
    struct addrinfo *address;
    char port[8];

    if (cluster_read_account(config, "token", ret_token, err) < 0)
        return err->code;
    snprintf(port, sizeof port, "%u", address_port(&config->api_server));
    if (getaddrinfo(config->api_server.host, port, &wanted, &address) != 0)
        return error_set(err, -EINVAL, "%s is no IP address", config->api_server.host);

    int fd = socket_begin_connect(address->ai_addr, address->ai_addrlen);
    freeaddrinfo(address);
    return fd < 0 ? error_system(err, fd, "connect") : fd;
}

int kube_read_account(const struct cluster_config *config, struct buffer *out, struct error *err)
{
    _auto_buffer_ struct buffer namespace = {0}, roots = {0};

    if (cluster_read_account(config, "namespace", &namespace, err) < 0 ||
        cluster_read_account(config, "ca.crt", &roots, err) < 0)
        return err->code;
    buffer_add_string(out, buffer_text(&namespace));
    buffer_add_blob(out, buffer_cursor(&roots));
    return 0;
}

int kube_open(const struct cluster_config *config, struct cursor *account, struct kube *ret,
              struct error *err)
{
    const char *name = "";
    struct cursor roots;

    *ret = (struct kube){.config = config, .dial = kube_dial};
    if (!cursor_string(account, &name) || !cursor_blob(account, &roots) || !*name ||
        name[strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-")] ||
        !text_copy(ret->namespace, sizeof ret->namespace, name))
        return error_set(err, -EINVAL, "%s/namespace must name a namespace, and \"%.100s\" does not",
                         config->service_account, name);
    return tls_context_for_roots(roots, "ca.crt of cluster.service_account", &ret->tls, err);
}

static int hand_socket_over(struct http_client *http, struct stream **ret, struct error *err)
{
    struct kube_stream *stream = container_of(http, struct kube_stream, http);

    *ret = &take_pointer(&stream->socket)->stream;
    return tls_connect(stream->kube->tls, http->server.host, ret, err);
}

/* A watch is silent for minutes, so nothing else would show that its path has been cut. */
static void notice_loss_soon(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){5}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){2}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){3}, sizeof(int));
}

static int connect_with_token(struct kube_stream *stream, struct buffer *fields, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(CONNECT_MS);
    _auto_(buffer_wipe) struct buffer token = {0};

    buffer_add_text(&token, "Bearer ");

    int fd = stream->kube->dial(stream->kube->config, &token, err);
    if (fd < 0)
        return fd;
    notice_loss_soon(fd);
    http_write_field(fields, "Authorization", buffer_text(&token));

    int r = socket_await_connect(fd, &stream->socket);
    return r < 0 ? error_system(err, r, "connect") : 0;
}

static int is_away(const struct kube *kube, struct error *err)
{
    char authority[AUTHORITY_SIZE];

    error_prepend(err, "the Kubernetes API at %s does not answer",
                  address_format(&kube->config->api_server, authority));
    return err->code = err->code == -ECANCELED ? -ECANCELED : -EINPROGRESS;
}

int kube_failure(int status, const json_t *details, struct error *err)
{
    int code = status == 404                    ? -ENOENT
               : status == 409                  ? -EEXIST
               : status == 410                  ? -ESTALE
               : status == 429 || status >= 500 ? -EINPROGRESS
                                                : -EIO;

    return error_set(err, code, "Kubernetes answers %d: %.400s", status, json_get_text(details, "message"));
}

int kube_parse(struct buffer *text, json_t **ret, struct error *err)
{
    /* A guest writes its container's termination message. */
    json_replace_nuls(text);
    return json_parse_long(buffer_cursor(text), ret, err);
}

static int read_object(struct kube_stream *stream, json_t **ret, struct error *err)
{
    _auto_buffer_ struct buffer text = {0};

    if (http_client_read_all(&stream->http, REPLY_SIZE_MAX, &text, err) < 0 ||
        kube_parse(&text, ret, err) < 0)
        return err->code == -EMSGSIZE ? -EMSGSIZE : is_away(stream->kube, err);
    return 0;
}

int kube_stream_open(struct kube_stream *stream, struct kube *kube, const char *method, const char *path,
                     const json_t *body, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(CALL_MS);
    _auto_(buffer_wipe) struct buffer fields = {0}, text = {0};
    _auto_json_ json_t *details = NULL;
    int r;

    http_client_init(&stream->http, &kube->config->api_server);
    stream->http.dial = hand_socket_over;
    stream->kube = kube;
    http_write_field(&fields, "Accept", "application/json");
    http_write_field(&fields, "User-Agent", "hutch");
    if (body) {
        http_write_field(&fields, "Content-Type",
                         text_equal(method, "PATCH") ? "application/merge-patch+json" : "application/json");
        json_write(&text, body);
    }
    if (connect_with_token(stream, &fields, err) < 0 ||
        http_client_begin(&stream->http, method, path, buffer_cursor(&fields), (int64_t)text.size, err) < 0 ||
        ((r = http_write_last(&stream->http.writer, buffer_cursor(&text))) < 0 &&
         error_system(err, r, "send the request")) ||
        http_client_read_reply(&stream->http, err) < 0)
        return is_away(kube, err);
    if (stream->http.reply.status / 100 == 2)
        return 0;
    read_object(stream, &details, err);
    return kube_failure(stream->http.reply.status, details, err);
}

void kube_stream_close(struct kube_stream *stream)
{
    socket_free(&stream->socket);
    http_client_free(&stream->http);
}

int kube_call(struct kube *kube, const char *method, const char *path, json_t *body, json_t **ret,
              struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(CALL_MS);
    _auto_(kube_stream_close) struct kube_stream stream = {0};
    _auto_json_ json_t *taken = body;

    return kube_stream_open(&stream, kube, method, path, taken, err)
               ?: ret ? read_object(&stream, ret, err)
                      : 0;
}

char *kube_own_path(const struct kube *kube, const char *resource, const char *name)
{
    return xasprintf("/apis/" HUTCH_API_VERSION "/namespaces/%s/%s%s%s", kube->namespace, resource,
                     *name ? "/" : "", name);
}

int kube_own_put(struct kube *kube, const char *kind, const char *resource, const char *name, int64_t version,
                 json_t *spec, json_t **ret, struct error *err)
{
    _auto_free_ char *path = kube_own_path(kube, resource, version ? name : "");

    /* The list of who wrote which field would double its size. */
    return kube_call(kube, version ? "PUT" : "POST", path,
                     json_pack("{ss ss s{ss so* s[{}]} so}", "apiVersion", HUTCH_API_VERSION, "kind", kind,
                               "metadata", "name", name, "resourceVersion",
                               version ? json_sprintf("%" PRId64, version) : NULL, "managedFields", "spec",
                               spec),
                     ret, err);
}

int kube_own_delete(struct kube *kube, const char *resource, const char *name, int64_t version,
                    struct error *err)
{
    _auto_free_ char *path = kube_own_path(kube, resource, name);

    return kube_call(
        kube, "DELETE", path,
        json_pack("{s{so}}", "preconditions", "resourceVersion", json_sprintf("%" PRId64, version)), NULL,
        err);
}

const char *kube_name(const json_t *object)
{
    return json_get_text(json_object_get(object, "metadata"), "name");
}

int64_t kube_version(const json_t *object)
{
    const char *text = json_get_text(json_object_get(object, "metadata"), "resourceVersion");
    uint64_t version;

    return text_to_u64(cursor_of_string(text), &version) && version <= INT64_MAX ? (int64_t)version : 0;
}
