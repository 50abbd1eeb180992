#include "warden/tiers/container/vfork.h"

#include "base/text.h"
#include "warden/tiers/common/agent_process.h"

#include <linux/kcmp.h>
#include <sys/syscall.h>

#define TRIES 400
#define RUN_ON_US_MAX 5000

static bool has_vfork(struct cgroup cgroup)
{
    _auto_buffer_ struct buffer list = {0};
    uint64_t pid, parent;

    cgroup_list_processes(cgroup, &list);
    for (struct cursor rest = buffer_cursor(&list), line; cursor_field(&rest, '\n', &line);)
        if (text_to_u64(line, &pid) && process_parent((pid_t)pid, &parent) == 0 &&
            syscall(SYS_kcmp, (pid_t)pid, (pid_t)parent, KCMP_VM, 0, 0) == 0)
            return true;
    return false;
}

int freeze_between_vforks(struct cgroup cgroup, struct error *err)
{
    for (unsigned try = 1; has_vfork(cgroup); try++) {
        if (try == TRIES)
            return error_set(
                err, -ENOTRECOVERABLE,
                "a process shares its memory with its parent, as after a vfork: try again, or end it");
        if (cgroup_set_frozen(cgroup, false, err) < 0)
            return err->code;
        usleep(MIN_OF(100 * try, RUN_ON_US_MAX));
        if (cgroup_set_frozen(cgroup, true, err) < 0)
            return err->code;
    }
    return 0;
}
