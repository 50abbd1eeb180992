#include "monitor/monitor.h"

#include "base/file.h"

int plan_read(struct plan *ret, struct error *err)
{
    static struct buffer bytes;
    int r = fd_read_all(MONITOR_FD_PLAN, MIB, &bytes);
    struct cursor rest = buffer_cursor(&bytes);

    close(MONITOR_FD_PLAN);
    if (r < 0 || !cursor_copy(&rest, &ret->fixed, sizeof ret->fixed) ||
        !cursor_blob(&rest, &ret->arguments) || !cursor_blob(&rest, &ret->mounts) ||
        !cursor_blob(&rest, &ret->fixed.order.trees) || !cursor_blob(&rest, &ret->filter))
        return error_set(err, -EBADMSG, "the monitor cannot read its plan");
    return 0;
}
