#include "loopback.h"

#include "base/random.h"
#include "base/text.h"
#include "client.h"

#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define BLOCK_SIZE (256 * KIB) /* as much as an http_reader takes at once */

int write_filler(struct stream *to, uint64_t size)
{
    static uint8_t block[BLOCK_SIZE];
    static bool filled;
    int r = 0;

    if (!filled)
        random_bytes(block, sizeof block);
    filled = true;

    for (uint64_t sent = 0; r == 0 && sent < size; sent += sizeof block)
        r = stream_write(to, cursor_of(block, MIN_OF(sizeof block, size - sent)));
    return r;
}

static int answer(struct client *peer, uint64_t size)
{
    _auto_(http_head_free) struct http_head head = {0};
    struct cursor piece;
    struct error err;
    char reply[64];

    int r = http_read_head(&peer->reader, &head, &err);
    if (r < 0)
        return r;
    while ((r = http_read_body(&peer->reader, &piece, &err)) > 0)
        ;
    if (r < 0)
        return r;

    if (!text_equal(head.method, "GET"))
        size = 0;
    snprintf(reply, sizeof reply, "HTTP/1.1 200 OK\r\nContent-Length: %llu\r\n\r\n",
             (unsigned long long)size);
    r = stream_write(&peer->stream, cursor_of_string(reply));
    return r < 0 ? r : write_filler(&peer->stream, size);
}

static _Noreturn void serve(int listener, uint64_t size)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        _auto_client_ struct client peer = {.fd = -1};

        client_adopt(&peer, fd, HTTP_REQUEST);
        while (answer(&peer, size) == 0)
            ;
    }
    _exit(1);
}

int loopback_start(struct loopback *ret, uint64_t size, struct error *err)
{
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t address_size = sizeof address;

    _auto_close_ int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (listener < 0 || bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, 1) < 0 || getsockname(listener, (struct sockaddr *)&address, &address_size) < 0)
        return error_errno(err, "listen on loopback");

    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, "start the loopback peer");
    if (pid == 0)
        serve(listener, size);

    *ret = (struct loopback){.pid = pid, .address = {.host = "127.0.0.1", .port = ntohs(address.sin_port)}};
    return 0;
}

void loopback_stop(struct loopback *loopback)
{
    if (loopback->pid > 0) {
        kill(loopback->pid, SIGKILL);
        waitpid(loopback->pid, NULL, 0);
    }
    loopback->pid = 0;
}
