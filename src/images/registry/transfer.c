#include "images/registry/transfer.h"

#include "base/memory.h"
#include "base/text.h"
#include "images/registry/blob.h"

#include <inttypes.h>

#define CONNECT_TIMEOUT_S 30L
#define STALL_TIMEOUT_S 60L
#define STALL_BYTES_PER_S 128L

struct transfer {
    struct web *web;
    struct web_sink *sink;
    struct web_reply *reply;
    char host[AUTHORITY_SIZE];
    bool began;
    uint64_t repeated; /* what is yet to come of the bytes that the sink has had */
    char problem[CURL_ERROR_SIZE];
    struct error failure; /* of ours, inside a callback */
};

static const char *find_header(CURL *curl, const char *name, size_t index, unsigned part)
{
    struct curl_header *header;

    return curl_easy_header(curl, name, index, part, -1, &header) == CURLHE_OK ? header->value : NULL;
}

const char *transfer_header(const struct web *web, const char *name, size_t index)
{
    return find_header(web->curl, name, index, CURLH_HEADER);
}

static bool feeds_sink(struct transfer *t)
{
    curl_easy_getinfo(t->web->curl, CURLINFO_RESPONSE_CODE, &t->reply->status);
    return t->sink && (t->reply->status == 200 || t->reply->status == 206);
}

/* A server may ignore Range, and send it all again. */
static int find_start(struct transfer *t, struct error *err)
{
    struct cursor range = cursor_of_string(transfer_header(t->web, "Content-Range", 0) ?: ""), first;
    uint64_t start = 0;
    curl_off_t length = -1;

    curl_easy_getinfo(t->web->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    if (t->reply->status == 200 && length >= 0 && (uint64_t)length < t->sink->size)
        return error_set(err, -EBADMSG,
                         "wrong size: %s has fewer than the %" PRIu64 " bytes that were stated", t->host,
                         t->sink->size);
    if (t->reply->status == 206 && !(cursor_accept(&range, "bytes ") && cursor_field(&range, '-', &first) &&
                                     text_to_u64(first, &start) && start <= t->sink->received))
        return error_set(err, -EBADMSG, "%s sent another range than was asked for", t->host);
    t->repeated = t->sink->received - start;
    t->began = true;
    return 0;
}

static int take_body(struct transfer *t, struct cursor bytes, struct error *err)
{
    if (!feeds_sink(t)) {
        if (t->reply->body.size + bytes.size > DOCUMENT_SIZE_MAX)
            return error_set(err, -EMSGSIZE, "%s sent a reply of more than %llu MiB", t->host,
                             DOCUMENT_SIZE_MAX / MIB);
        buffer_add_cursor(&t->reply->body, bytes);
        return 0;
    }
    if (!t->began && find_start(t, err) < 0)
        return err->code;
    t->repeated -= cursor_take(&bytes, t->repeated).size;
    if (t->sink->received + bytes.size > t->sink->size)
        return error_set(err, -EBADMSG,
                         "wrong size: %s sent more than the %" PRIu64 " bytes that were stated", t->host,
                         t->sink->size);
    t->sink->received += bytes.size;
    return t->sink->write(t->sink, bytes, err);
}

static size_t on_body(char *data, size_t one, size_t size, void *context)
{
    struct transfer *t = context;

    return take_body(t, cursor_of(data, size), &t->failure) < 0 ? 0 : size;
}

static int on_tick(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
    const struct web *web = context;

    return web->cancelled && *web->cancelled;
}

static void set_route(struct web *web, const struct address *origin)
{
    CURL *curl = web->curl;
    bool verify = !web_is_insecure(web, origin);

    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_TIMEOUT_S);
    curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_S);
    /* Set even when empty, since libcurl would look in the environment. */
    curl_easy_setopt(curl, CURLOPT_PROXY, web->proxy);
    curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
    curl_easy_setopt(curl, CURLOPT_HTTPPROXYTUNNEL, (long)(*web->proxy != 0));
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYPEER, (long)verify);
    curl_easy_setopt(curl, CURLOPT_SSL_VERIFYHOST, verify ? 2L : 0L);
    if (*web->roots) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, web->roots);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

/* Returns the headers, which must outlive the transfer. */
static struct curl_slist *set_request(CURL *curl, const struct web_request *request)
{
    struct curl_slist *headers = NULL;

    for (size_t i = 0; i < ARRAY_SIZE(request->headers) && request->headers[i]; i++)
        headers = curl_slist_append(headers, request->headers[i]);
    if (request->authorization) {
        _auto_free_ char *line = xasprintf("Authorization: %s", request->authorization);

        headers = curl_slist_append(headers, line);
    }
    if (request->sink && request->sink->received > 0) {
        _auto_free_ char *range = xasprintf("%" PRIu64 "-", request->sink->received);

        curl_easy_setopt(curl, CURLOPT_RANGE, range);
    }
    if (request->post)
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->post);
    if (request->method && strcmp(request->method, "HEAD") == 0) {
        curl_easy_setopt(curl, CURLOPT_NOBODY, 1L);
    } else if (request->method) {
        curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body.size);
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS,
                         request->body.size ? (const char *)request->body.data : "");
        curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, (long)(256 * KIB));
    }
    if (request->aws.scope) {
        curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, request->aws.scope);
        curl_easy_setopt(curl, CURLOPT_USERNAME, request->aws.key_id);
        curl_easy_setopt(curl, CURLOPT_PASSWORD, request->aws.key);
    }
    curl_easy_setopt(curl, CURLOPT_URL, request->url);
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "hutch/" HUTCH_VERSION);
    curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    return headers;
}

static int explain_refusal(const struct transfer *t, long status, struct error *err)
{
    const char *reason = find_header(t->web->curl, "Hutch-Reason", 0, CURLH_CONNECT);
    int code = status < 500 ? -EPERM : -ECONNREFUSED;

    return reason ? error_set(err, code, "%s", reason)
                  : error_set(err, code, "the proxy answered %ld for %s", status, t->host);
}

/* libcurl's own words may quote a URL, and so a password. They are used only for TLS, where they cannot. */
static int explain(const struct transfer *t, CURLcode code, struct error *err)
{
    switch (code) {
    case CURLE_ABORTED_BY_CALLBACK:
        return error_set(err, -ECANCELED, "cancelled");
    case CURLE_PEER_FAILED_VERIFICATION:
        return error_set(
            err, -EKEYREJECTED,
            "the certificate of %s is not trusted (%s): have the host trust its CA, or add it to "
            "registry.insecure",
            t->host, t->problem);
    case CURLE_SSL_CONNECT_ERROR:
        return error_set(
            err, -EPROTO,
            "cannot speak TLS with %s (%s): if it serves plain HTTP, add it to registry.insecure", t->host,
            t->problem);
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_CONNECT:
        return error_set(err, -ECONNREFUSED, "cannot reach %s%s: %s", *t->web->proxy ? "the proxy for " : "",
                         t->host, curl_easy_strerror(code));
    case CURLE_OPERATION_TIMEDOUT:
        return t->reply->status ? error_set(err, -EAGAIN, "the download from %s stalled", t->host)
                                : error_set(err, -ECONNREFUSED, "%s did not answer in time", t->host);
    case CURLE_PARTIAL_FILE:
    case CURLE_GOT_NOTHING:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
        if (t->began)
            return error_set(err, -EAGAIN,
                             "the download from %s was cut off after %" PRIu64 " of %" PRIu64 " bytes",
                             t->host, t->sink->received, t->sink->size);
        return error_set(err, -EAGAIN, "the reply from %s was cut off", t->host);
    default:
        return error_set(err, -EIO, "the request to %s failed: %s", t->host, curl_easy_strerror(code));
    }
}

int transfer_run(struct web *web, const struct web_request *request, const struct address *origin,
                 struct web_reply *reply, struct error *err)
{
    struct transfer t = {.web = web, .sink = request->sink, .reply = reply};
    CURL *curl = web->curl;
    long tunnel_status = 0;

    web_reply_free(reply);
    reply->origin = *origin;
    address_format(origin, t.host);
    curl_easy_reset(curl);
    set_route(web, origin);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_body);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, &t);
    curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_tick);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, web);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, t.problem);

    struct curl_slist *headers = set_request(curl, request);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, NULL);
    curl_slist_free_all(headers);

    if (t.failure.code < 0) {
        *err = t.failure;
        return err->code;
    }
    curl_easy_getinfo(curl, CURLINFO_HTTP_CONNECTCODE, &tunnel_status);
    if (tunnel_status >= 300)
        return explain_refusal(&t, tunnel_status, err);
    /* The stated size says whether it is whole, whatever the server's framing does. */
    if (feeds_sink(&t))
        code = t.sink->received == t.sink->size ? CURLE_OK : code ?: CURLE_PARTIAL_FILE;
    return code == CURLE_OK ? 0 : explain(&t, code, err);
}
