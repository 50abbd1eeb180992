#include "wire/execution.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/fanotify.h>
#include <sys/socket.h>

bool execution_decode(struct cursor in, struct execution *ret)
{
    uint8_t lacks_arguments;

    if (in.size > EXECUTION_SIZE_MAX || !cursor_u64(&in, &ret->missed) ||
        !cursor_string(&in, &ret->program) || !cursor_u32(&in, &ret->pid) || !cursor_u32(&in, &ret->uid) ||
        !cursor_blob(&in, &ret->arguments) || !cursor_u8(&in, &lacks_arguments))
        return false;
    ret->lacks_arguments = lacks_arguments;
    return ret->missed <= UINT32_MAX;
}

bool execution_add_argument(struct buffer *list, struct cursor argument)
{
    if (list->size >= EXECUTION_ARGUMENTS_MAX)
        return false;
    buffer_add_cursor(list, cursor_take(&argument, EXECUTION_ARGUMENTS_MAX - 1 - list->size));
    buffer_add_u8(list, 0);
    return argument.size == 0;
}

void execution_send(struct execution_sender *sender, const struct execution *execution)
{
    const struct execution told = execution ? *execution : (struct execution){.program = ""};
    _auto_buffer_ struct buffer message = {0};

    buffer_add_u64(&message, MIN_OF(sender->missed, (uint64_t)UINT32_MAX));
    buffer_printf_string(&message, "%.*s", PATH_MAX, told.program);
    buffer_add_u32(&message, told.pid);
    buffer_add_u32(&message, told.uid);
    buffer_add_blob(&message, told.arguments);
    buffer_add_u8(&message, told.lacks_arguments);
    if (send(sender->fd, message.data, message.size, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0)
        sender->missed = 0;
    else if (execution)
        sender->missed++;
}

/* The queue needs no limit of its own: each of its events holds up a process. */
int exec_gate_open(struct error *err)
{
    int fd =
        fanotify_init(FAN_CLASS_CONTENT | FAN_CLOEXEC | FAN_NONBLOCK | FAN_UNLIMITED_QUEUE | FAN_REPORT_TID,
                      O_RDONLY | O_CLOEXEC);

    if (fd < 0 && (errno == ENOSYS || errno == EINVAL))
        return error_set(err, -ENOSYS, "the kernel needs CONFIG_FANOTIFY_ACCESS_PERMISSIONS");
    return fd < 0 ? error_errno(err, "use fanotify") : fd;
}

int exec_gate_add_mount(int gate_fd, const char *path)
{
    return fanotify_mark(gate_fd, FAN_MARK_ADD | FAN_MARK_MOUNT, FAN_OPEN_EXEC_PERM, AT_FDCWD, path) < 0
               ? -errno
               : 0;
}
