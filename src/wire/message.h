/* Messages with descriptors, over SOCK_SEQPACKET. */
#pragma once

#include <stddef.h>

#define MESSAGE_FDS_MAX 8

/* One message with descriptors. Both return 0 or -errno. */
int message_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count);
/* -EPIPE at the end, -EBADMSG for a wrong size. Fills `ret_fds` up with -1. Surplus descriptors are closed.
 */
int message_receive(int socket, void *ret, size_t size, int *ret_fds, size_t fd_count);
