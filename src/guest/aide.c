/* For an agent that was started to work on a volume, and runs no command. */
#include "guest/entry.h"
#include "guest/operations.h"

#include <fcntl.h>
#include <sys/stat.h>

/* From then on no symlink leads out of that folder. */
static int confine_open(struct call *call, struct cursor payload, struct error *err)
{
    const char *folder;

    if (!cursor_string(&payload, &folder))
        return malformed_request(err);
    if (chroot(folder) < 0 || chdir("/") < 0)
        return error_errno(err, "enter '%s'", folder);
    accounts_are_readable = false;
    return CALL_DONE;
}

static int settle_open(struct call *call, struct cursor payload, struct error *err)
{
    struct settlement wanted;
    struct stat st;

    if (!settlement_decode(payload, &wanted))
        return malformed_request(err);
    if (lstat(wanted.path, &st) < 0)
        return errno == ENOENT || errno == ENOTDIR
                   ? error_set(err, -ENOENT, "path '%s' does not exist", wanted.path)
                   : error_errno(err, "look at '%s'", wanted.path);
    if (((wanted.uid != UNCHANGED || wanted.gid != UNCHANGED) &&
         lchown(wanted.path, wanted.uid, wanted.gid) < 0) ||
        (wanted.mode != UNCHANGED && !S_ISLNK(st.st_mode) && chmod(wanted.path, wanted.mode) < 0))
        return error_errno(err, "set the owner and mode of '%s'", wanted.path);

    _auto_close_ int fd = S_ISREG(st.st_mode) || S_ISDIR(st.st_mode)
                              ? open(wanted.path, O_RDONLY | O_NONBLOCK | O_NOFOLLOW | O_CLOEXEC)
                              : -1;
    if (fd >= 0 && fsync(fd) < 0)
        return error_errno(err, "write '%s' to disk", wanted.path);
    return entry_send(call, wanted.path, err);
}

const struct operation confine_operation = {.state_size = sizeof(struct call), .open = confine_open};
const struct operation settle_operation = {.state_size = sizeof(struct call), .open = settle_open};
