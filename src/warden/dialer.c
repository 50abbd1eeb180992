#include "warden/dialer.h"

#include "base/file.h"
#include "kube/client.h"
#include "wire/dialer.h"
#include "wire/message.h"

static int answer(const struct cluster_config *config, int link_fd)
{
    _auto_(buffer_wipe) struct buffer token = {0};
    struct error outcome = {0};
    _auto_close_ int connection = kube_dial(config, &token, &outcome);
    _auto_close_ int token_file = memory_file(buffer_cursor(&token));

    if (connection >= 0 && token_file < 0)
        error_write_system(&outcome, token_file, "hand the token on");
    return message_send(link_fd, &outcome, sizeof outcome,
                        (int[]){[DIALED_SOCKET] = connection, [DIALED_TOKEN] = token_file},
                        outcome.code < 0 ? 0 : DIALED_COUNT);
}

void dialer_run(const struct cluster_config *config, int link_fd)
{
    char request;

    while (message_receive(link_fd, &request, sizeof request, NULL, 0) == 0 && answer(config, link_fd) == 0)
        ;
    _exit(EXIT_SUCCESS);
}
