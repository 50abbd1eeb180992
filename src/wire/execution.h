/* A program that was started in a sandbox, as one message on a SOCK_SEQPACKET socket. It only grows at the
 * end. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#define EXECUTION_ARGUMENTS_MAX (8 * KIB)
#define EXECUTION_SIZE_MAX (16 * KIB)

struct execution {
    uint64_t missed;     /* others that could not be told, since the last message */
    const char *program; /* empty if that is all that it says */
    uint32_t pid;        /* these two: as the sandbox counts them */
    uint32_t uid;
    struct cursor arguments; /* each followed by a NUL */
    bool lacks_arguments;    /* some or all */
};

bool execution_decode(struct cursor in, struct execution *ret);
/* Returns false, having added as much as fits, once the list is full. */
bool execution_add_argument(struct buffer *list, struct cursor argument);

struct execution_sender {
    int fd;
    uint64_t missed;
};

/* Never waits. What finds no room is counted, and the next message tells of it. `execution` may be NULL. */
void execution_send(struct execution_sender *sender, const struct execution *execution);

/* How the warden starts a container's agent as the reader of such a gate. */
#define EXEC_READER_NAME "hutch-execs"
enum {
    EXEC_READER_FD_GATE = 3,
    EXEC_READER_FD_OUT,
    EXEC_READER_FD_CONTAINER, /* a pidfd */
    EXEC_READER_FD_END
};

/* A fanotify group at which each exec of a file on its mounts waits. Both need CAP_SYS_ADMIN. */
int exec_gate_open(struct error *err);
int exec_gate_add_mount(int gate_fd, const char *path);
