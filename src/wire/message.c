#include "wire/message.h"

#include "base/cleanup.h"

#include <stdbool.h>
#include <string.h>
#include <sys/socket.h>

union control {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(MESSAGE_FDS_MAX * sizeof(int))];
};

static bool was_interrupted(ssize_t result)
{
    return result < 0 && errno == EINTR;
}

int message_send(int socket, const void *data, size_t size, const int *fds, size_t fd_count)
{
    struct iovec vector = {(void *)data, size};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};
    union control control = {0};

    if (fd_count > MESSAGE_FDS_MAX)
        return -EINVAL;
    if (fd_count > 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_SPACE(fd_count * sizeof(int));
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(fd_count * sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), fds, fd_count * sizeof(int));
    }

    ssize_t n;
    while (was_interrupted(n = sendmsg(socket, &message, MSG_NOSIGNAL)))
        ;
    return n < 0 ? -errno : 0;
}

int message_receive(int socket, void *ret, size_t size, int *ret_fds, size_t fd_count)
{
    struct iovec vector = {ret, size};
    union control control = {0};
    struct msghdr message = {.msg_iov = &vector, .msg_iovlen = 1};

    if (fd_count > MESSAGE_FDS_MAX)
        return -EINVAL;
    for (size_t i = 0; i < fd_count; i++)
        ret_fds[i] = -1;
    /* The kernel closes what does not fit. */
    if (fd_count > 0) {
        message.msg_control = &control;
        message.msg_controllen = CMSG_LEN(fd_count * sizeof(int));
    }

    ssize_t n;
    while (was_interrupted(n = recvmsg(socket, &message, MSG_CMSG_CLOEXEC)))
        ;
    if (n <= 0)
        return n < 0 ? -errno : -EPIPE;
    if (message.msg_controllen >= CMSG_LEN(sizeof(int)) && control.header.cmsg_type == SCM_RIGHTS)
        memcpy(ret_fds, control.bytes + CMSG_LEN(0),
               MIN_OF(control.header.cmsg_len - CMSG_LEN(0), fd_count * sizeof(int)));
    if ((size_t)n == size && !(message.msg_flags & MSG_TRUNC))
        return 0;
    for (size_t i = 0; i < fd_count; i++)
        close_fd(&ret_fds[i]);
    return -EBADMSG;
}
