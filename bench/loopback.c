#include "loopback.h"

#include "base/random.h"
#include "base/text.h"
#include "client.h"
#include "peer.h"

#include <stdio.h>
#include <sys/socket.h>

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

static void serve(int listener, const void *size)
{
    for (int fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        _auto_client_ struct client peer = {.fd = -1};

        client_adopt(&peer, fd, HTTP_REQUEST);
        while (answer(&peer, *(const uint64_t *)size) == 0)
            ;
    }
}

int loopback_start(struct loopback *ret, uint64_t size, struct error *err)
{
    *ret = (struct loopback){.address.host = "127.0.0.1"};

    int listener = peer_listen(SOCK_STREAM, ret->address.host, &ret->address.port, err);
    return peer_start(&ret->pid, listener, serve, &size, err);
}

void loopback_stop(struct loopback *loopback)
{
    peer_stop(&loopback->pid);
}
