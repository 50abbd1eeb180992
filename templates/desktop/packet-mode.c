/*
 * gVisor, as of July 2024, has no packet mode for terminals, and VTE opens none without it.
 * Where the kernel refuses that mode, this puts its "plain data" byte before what a master reads.
 */
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C library's own read, under its other name. */
ssize_t __read(int fd, void *data, size_t size);

static atomic_bool is_emulated;

static bool is_master(int fd)
{
    unsigned number;

    return syscall(SYS_ioctl, fd, TIOCGPTN, &number) == 0;
}

int ioctl(int fd, unsigned long request, ...)
{
    va_list arguments;

    va_start(arguments, request);
    int r = (int)syscall(SYS_ioctl, fd, request, va_arg(arguments, void *));
    va_end(arguments);
    if (r < 0 && errno == ENOTTY && request == TIOCPKT && is_master(fd)) {
        is_emulated = true;
        return 0;
    }
    return r;
}

ssize_t read(int fd, void *data, size_t size)
{
    char *packet = data;

    if (!is_emulated || size < 2 || !is_master(fd))
        return __read(fd, data, size);

    ssize_t count = __read(fd, packet + 1, size - 1);
    if (count <= 0)
        return count;
    packet[0] = TIOCPKT_DATA;
    return count + 1;
}
