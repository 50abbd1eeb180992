#include "fetch.h"

#include "base/memory.h"
#include "base/text.h"
#include "client_tls.h"
#include "http/certificate.h"
#include "pace.h"

#include <netdb.h>
#include <netinet/in.h>
#include <stdio.h>

#define GAP_MS 1 /* lets the last connection be torn down first */

struct job {
    struct address server;
    struct sockaddr_in dial;
    SSL_CTX *tls_context;
    uint64_t size;
};

static int resolve(const char *host, uint16_t port, struct sockaddr_in *ret, struct error *err)
{
    struct addrinfo hints = {.ai_family = AF_INET, .ai_socktype = SOCK_STREAM}, *found;

    int r = getaddrinfo(host, NULL, &hints, &found);
    if (r != 0)
        return error_set(err, -EHOSTUNREACH, "cannot resolve %s: %s", host, gai_strerror(r));
    memcpy(ret, found->ai_addr, sizeof *ret);
    ret->sin_port = htons(port);
    freeaddrinfo(found);
    return 0;
}

static int dial(const struct job *job, struct client *client, struct error *err)
{
    _auto_close_ int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);

    if (fd < 0 || connect(fd, (const struct sockaddr *)&job->dial, sizeof job->dial) < 0)
        return error_errno(err, "connect to %s", job->server.host);
    client_adopt(client, take_fd(&fd), HTTP_RESPONSE);
    return job->server.tls ? client_start_tls(client, job->tls_context, job->server.host, err) : 0;
}

static int time_fetch(const struct job *job, struct buffer *out, struct error *err)
{
    _auto_client_ struct client client = client_for(&job->server, NULL);
    _auto_free_ char *target = xasprintf("/%llu", (unsigned long long)job->size);
    struct request request = {.method = "GET", .target = target};

    double start = now_ms();
    if (dial(job, &client, err) < 0 || client_send(&client, &request, err) < 0 ||
        client_expect(&client, 200, err) < 0 || client_skip_body(&client, job->size, err) < 0)
        return err->code;
    buffer_printf(out, "%.0f\n", (now_ms() - start) * 1e6);
    return 0;
}

static int fetch_all(int argc, char **argv, struct buffer *out, struct error *err)
{
    _auto_ssl_context_ SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    struct job job = {.tls_context = context};
    uint64_t count;

    if (argc != 5 || !address_parse_url(argv[0], &job.server) ||
        !text_to_u64(cursor_of_string(argv[3]), &job.size) || !text_to_u64(cursor_of_string(argv[4]), &count))
        return error_set(err, -EINVAL, FETCH_OPTION " needs URL DIAL ROOTS SIZE COUNT");
    if (!context || !SSL_CTX_load_verify_file(context, argv[2]))
        return openssl_error(err, "read the roots to trust");
    if (resolve(argv[1], address_port(&job.server), &job.dial, err) < 0)
        return err->code;
    for (; count > 0; count--)
        if (pause_for(GAP_MS, err) < 0 || time_fetch(&job, out, err) < 0)
            return err->code;
    return 0;
}

int fetch_main(int argc, char **argv)
{
    /* Printed at the end, since output from a sandbox sets the server to work. */
    _auto_buffer_ struct buffer out = {0};
    struct error err;

    if (fetch_all(argc, argv, &out, &err) == 0)
        return fputs(buffer_text(&out), stdout) < 0;
    fprintf(stderr, "hutch-bench: %s\n", err.message);
    return 1;
}
