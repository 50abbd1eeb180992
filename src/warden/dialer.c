#include "warden/dialer.h"

#include "base/file.h"
#include "base/socket.h"
#include "kube/client.h"
#include "wire/dialer.h"
#include "wire/message.h"
#include "wire/pod.h"

#include <netinet/in.h>

static int dial_pod(const struct config *config, uint32_t address, struct error *err)
{
    const struct sockaddr_in porter = {
        .sin_family = AF_INET, .sin_port = htons(PORTER_PORT), .sin_addr = {htonl(address)}};
    int fd = *config->pod.namespace ? socket_begin_connect((const struct sockaddr *)&porter, sizeof porter)
                                    : -EPERM;

    return fd < 0 ? error_system(err, fd, "connect to its pod") : fd;
}

static int answer(const struct config *config, uint32_t pod, int link_fd)
{
    _auto_(buffer_wipe) struct buffer token = {0};
    struct error outcome = {0};
    _auto_close_ int connection =
        pod ? dial_pod(config, pod, &outcome) : kube_dial(&config->cluster, &token, &outcome);
    _auto_close_ int token_file = memory_file(buffer_cursor(&token));

    if (connection >= 0 && token_file < 0)
        error_write_system(&outcome, token_file, "hand the token on");
    return message_send(link_fd, &outcome, sizeof outcome,
                        (int[]){[DIALED_SOCKET] = connection, [DIALED_TOKEN] = token_file},
                        outcome.code < 0 ? 0 : DIALED_COUNT);
}

void dialer_run(const struct config *config, int link_fd)
{
    uint32_t request;

    while (message_receive(link_fd, &request, sizeof request, NULL, 0) == 0 &&
           answer(config, request, link_fd) == 0)
        ;
    _exit(EXIT_SUCCESS);
}
