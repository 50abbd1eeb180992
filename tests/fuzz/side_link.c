/* The side link as a monitor reads it. What it dials is one of a pair of sockets, and the other end echoes.
 */
#include "pieces.h"

#include "base/file.h"
#include "guest/loop.h"
#include "guest/side/side_link.h"
#include "guest/side/tunnel.h"
#include "monitor/monitor.h"

#include <sys/socket.h>

#define SERVERS_MAX 16

static int servers[SERVERS_MAX];
static size_t server_count;

/* The linker puts these two in place of the system's, so no target can reach a network. */
int __wrap_socket(int family, int type, int protocol);
int __wrap_connect(int fd, const struct sockaddr *address, socklen_t size);

int __wrap_socket(int family, int type, int protocol)
{
    int pair[2];

    errno = EMFILE;
    if (server_count == SERVERS_MAX || socketpair(AF_UNIX, type, 0, pair) < 0)
        return -1;
    servers[server_count++] = pair[1];
    return pair[0];
}

int __wrap_connect(int fd, const struct sockaddr *address, socklen_t size)
{
    return 0;
}

static void echo(void)
{
    uint8_t bytes[4 * KIB];

    for (size_t i = 0; i < server_count; i++) {
        ssize_t n = read(servers[i], bytes, sizeof bytes);

        if (n == 0)
            shutdown(servers[i], SHUT_WR);
        else if (n > 0)
            send(servers[i], bytes, (size_t)n, MSG_NOSIGNAL);
    }
}

static int take_turn(int guest, struct buffer *answers)
{
    loop_again();
    loop_wait();

    int r = side_receive(exits_receive);
    exits_step();
    require(side_flush() == 0);
    echo();
    for (ssize_t n; (n = read(guest, buffer_reserve(answers, KIB), KIB)) > 0;)
        buffer_commit(answers, (size_t)n);
    return r;
}

static void require_sound_answers(struct cursor answers)
{
    for (struct frame frame; answers.size > 0;) {
        require(frame_parse(&answers, &frame) == 0);
        if (frame.header.type == SIDE_DATAGRAM)
            require(frame.header.call < QUERY_SLOTS && frame.payload.size <= DATAGRAM_SIZE_MAX);
        else
            require(frame.header.type >= FRAME_DATA && frame.header.type <= FRAME_CANCEL);
    }
}

static void forget_everything(void)
{
    side_fall_quiet();
    tunnel_reset_all();
    /* With no socket to be had, a query only ends the one before it. */
    size_t count = server_count;
    server_count = SERVERS_MAX;
    for (uint32_t slot = 0; slot < QUERY_SLOTS && count > 0; slot++)
        exits_receive(&(struct frame){.header = {.type = SIDE_DATAGRAM, .call = slot}});
    while (count > 0)
        close(servers[--count]);
    server_count = 0;
    side_speak_again(true);
}

static bool run_side_link(struct cursor input)
{
    static int link[2];
    _auto_pieces_ struct pieces pieces = pieces_cut(input);
    _auto_buffer_ struct buffer answers = {0};
    int r = 0;

    require(link[0] || socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, link) == 0);
    side_open(link[0]);
    take_turn(link[1], &answers);
    for (struct cursor piece; r == 0 && pieces_next(&pieces, &piece);) {
        require(fd_write_all(link[1], piece.data, piece.size) == 0);
        r = take_turn(link[1], &answers);
    }
    for (int i = 0; i < 2 && r == 0; i++)
        r = take_turn(link[1], &answers);
    require(r == 0 || r == -EBADMSG);
    require_sound_answers(buffer_cursor(&answers));
    forget_everything();
    return r == 0 && answers.size > 0;
}

static void sow_side_link(void)
{
    struct buffer seed = {0};

    frame_write(&seed, FRAME_OPEN, 0, 1, LITERAL("\1\2\0\xC0\x50\0\0\0"));
    frame_write(&seed, FRAME_DATA, 0, 1, LITERAL("GET / HTTP/1.0\r\n\r\n"));
    frame_write(&seed, FRAME_CREDIT, 0, 1, LITERAL("\0\0\0\0"));
    frame_write(&seed, FRAME_FINISH, 0, 1, LITERAL(""));
    frame_write(&seed, FRAME_OPEN, 0, 2, LITERAL("\1\2\0\xC0\xBB\1\0\0"));
    frame_write(&seed, FRAME_CANCEL, 0, 2, LITERAL(""));
    sow_buffer(&seed);
    frame_write(&seed, SIDE_DATAGRAM, 0, QUERY_SLOTS - 1, LITERAL("a query"));
    sow_buffer(&seed);
}

FUZZ_TARGET(side_link, 10000, {'s', run_side_link, sow_side_link})
