#include "monitor/monitor.h"

#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

/* It must still end the runner, which may have another uid. */
static int drop_capabilities(void)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    const struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {
        {1u << CAP_KILL, 1u << CAP_KILL, 0}};

    for (int capability = 0; capability < 64; capability++)
        if (prctl(PR_CAPBSET_DROP, capability) < 0 && errno != EINVAL)
            return -1;
    return (int)syscall(SYS_capset, &header, sets);
}

int withdraw(const struct plan *plan, struct error *err)
{
    const struct sock_fprog filter = {(unsigned short)(plan->filter.size / sizeof(struct sock_filter)),
                                      (struct sock_filter *)plan->filter.data};
    const char *path;

    for (struct cursor rest = plan->mounts; cursor_string(&rest, &path);) {
        if (umount2(path, MNT_DETACH | UMOUNT_NOFOLLOW) < 0 && errno != EINVAL)
            return error_errno(err, "take %s out of the jail", path);
        if (unlink(path) < 0)
            rmdir(path);
    }
    if (drop_capabilities() < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) < 0)
        return error_errno(err, "confine the monitor");
    return 0;
}
