#include "resolver.h"

#include "base/buffer.h"

#include <arpa/inet.h>

#define DNS_PORT 53
#define HEADER_SIZE 12
#define TYPE_A_CLASS_IN 0x00010001
#define TTL_S 60

static bool make_reply(struct cursor query, in_addr_t address, struct buffer *out)
{
    struct cursor header;
    uint32_t type_and_class;
    uint8_t label_size;

    if (!cursor_slice(&query, HEADER_SIZE, &header))
        return false;

    struct cursor rest = query;
    do {
        if (!cursor_u8(&rest, &label_size) || !cursor_skip(&rest, label_size))
            return false;
    } while (label_size > 0);
    if (!cursor_be32(&rest, &type_and_class))
        return false;

    bool has_answer = type_and_class == TYPE_A_CLASS_IN;
    /* An authoritative reply with no error, then how many records each section has. */
    const uint8_t after_id[] = {0x85, 0x80, 0, 1, 0, has_answer, 0, 0, 0, 0};
    /* A pointer to the question's name, then the type, the class, the TTL and the data's size. */
    const uint8_t answer[] = {0xc0, HEADER_SIZE, 0, 1, 0, 1, 0, 0, 0, TTL_S, 0, sizeof address};

    buffer_add_cursor(out, cursor_take(&header, sizeof(uint16_t)));
    buffer_add(out, after_id, sizeof after_id);
    buffer_add_cursor(out, cursor_take(&query, query.size - rest.size));
    if (has_answer) {
        buffer_add(out, answer, sizeof answer);
        buffer_add(out, &address, sizeof address);
    }
    return true;
}

static void serve(int fd, const void *ipv4)
{
    for (;;) {
        _auto_buffer_ struct buffer reply = {0};
        struct sockaddr_in from;
        socklen_t from_size = sizeof from;
        uint8_t query[512];

        ssize_t size = recvfrom(fd, query, sizeof query, 0, (struct sockaddr *)&from, &from_size);
        if (size < 0)
            return;
        if (make_reply(cursor_of(query, (size_t)size), inet_addr(ipv4), &reply))
            sendto(fd, reply.data, reply.size, 0, (struct sockaddr *)&from, from_size);
    }
}

int resolver_start(pid_t *ret, const char *ipv4, struct error *err)
{
    return peer_start(ret, peer_listen(SOCK_DGRAM, ipv4, &(uint16_t){DNS_PORT}, err), serve, ipv4, err);
}
