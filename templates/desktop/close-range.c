/* gVisor, as of July 2024, refuses a range that ends above INT_MAX. GLib then starts no program at all. */
#include <limits.h>
#include <sys/syscall.h>
#include <unistd.h>

int close_range(unsigned first, unsigned last, int flags)
{
    return (int)syscall(SYS_close_range, first, last > INT_MAX && first <= INT_MAX ? INT_MAX : last, flags);
}
