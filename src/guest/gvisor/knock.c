#include "guest/gvisor/stand_ins.h"

#include "guest/side/tunnel.h"

#include <sys/socket.h>

#define TIME_TO_ANSWER_US 30000

static int knockers[FLOWS_MAX];
static size_t knocker_count;

/* The client answers a SYN from its server with an ACK, and our new socket answers that with a valid reset.
 */
static void knock(int fd, struct sockaddr_in wanted)
{
    _auto_close_ int knocker = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in client;

    if (getpeername(fd, (struct sockaddr *)&client, &(socklen_t){sizeof client}) == 0 &&
        setsockopt(knocker, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(knocker, (struct sockaddr *)&wanted, sizeof wanted) == 0 &&
        connect(knocker, (struct sockaddr *)&client, sizeof client) < 0)
        knockers[knocker_count++] = take_fd(&knocker);
}

void reset_redirected_connections(void)
{
    tunnel_each(knock);
    if (knocker_count > 0)
        usleep(TIME_TO_ANSWER_US);
    while (knocker_count > 0)
        close(knockers[--knocker_count]);
}
