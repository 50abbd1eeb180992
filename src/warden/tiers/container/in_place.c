#include "warden/tiers/container/in_place.h"

#include "base/file.h"
#include "warden/syscall_filter.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/xattr.h>

#define DEPTH_MAX 256
#define COVERS_MAX 1000
/* Newer than the oldest headers that we build with. */
#define ACCESS_REFER (1ULL << 13)
#define ACCESS_RESOLVE_UNIX (1ULL << 16)
#define ABI_WITH_RESOLVE_UNIX 9

static bool is_in_place(const struct attachment *attachment)
{
    return attachment->kind == ATTACH_SHARE && attachment->mode == SHARE_IN_PLACE;
}

bool launch_writes_in_place(const struct launch *launch)
{
    for (size_t i = 0; i < launch->attachment_count; i++)
        if (is_in_place(&launch->attachments[i]))
            return true;
    return false;
}

/* A write would take these rights from the file, but one through a mapping does not. */
static bool grants_rights(int folder_fd, const char *name, mode_t mode)
{
    if (!S_ISREG(mode) || !(mode & (S_ISUID | S_ISGID | 0111)))
        return false;
    if (mode & (S_ISUID | S_ISGID))
        return true;

    _auto_close_ int fd = openat(folder_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && (fgetxattr(fd, "security.capability", NULL, 0) >= 0 || errno == EOVERFLOW);
}

static int cover(int folder_fd, const char *name, int source_folder_fd, const char *source, unsigned *count)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};
    _auto_close_ int tree =
        open_tree(source_folder_fd, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);

    if (++*count > COVERS_MAX)
        return -E2BIG;
    return tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 ||
                   move_mount(tree, "", folder_fd, name, MOVE_MOUNT_F_EMPTY_PATH) < 0
               ? -errno
               : 0;
}

static int cover_within(int parent_fd, const char *name, unsigned depth, unsigned *count)
{
    _auto_(folder_close) DIR *folder = folder_open(parent_fd, name);

    if (!folder || depth > DEPTH_MAX)
        return folder ? -E2BIG : -errno;
    for (struct dirent *entry; (entry = folder_next(folder));) {
        int fd = dirfd(folder), r = 0;
        struct stat st;

        if (fstatat(fd, entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0)
            r = -errno;
        else if (S_ISDIR(st.st_mode))
            r = cover_within(fd, entry->d_name, depth + 1, count);
        else if (S_ISSOCK(st.st_mode) || S_ISFIFO(st.st_mode))
            r = cover(fd, entry->d_name, AT_FDCWD, "/dev/null", count);
        else if (grants_rights(fd, entry->d_name, st.st_mode))
            r = cover(fd, entry->d_name, fd, entry->d_name, count);
        /* It has gone meanwhile, or is another user's and closed to the sandbox too. */
        if (r < 0 && r != -ENOENT && r != -EACCES)
            return r;
    }
    return 0;
}

/* Where the kernel can, this also stops the sockets that the host makes later. */
static int forbid_outside_sockets(struct error *err)
{
    const uint64_t handled = ACCESS_RESOLVE_UNIX | ACCESS_REFER;

    if (syscall(SYS_landlock_create_ruleset, NULL, 0, LANDLOCK_CREATE_RULESET_VERSION) <
        ABI_WITH_RESOLVE_UNIX)
        return 0;

    _auto_close_ int rules = (int)syscall(SYS_landlock_create_ruleset, &handled, sizeof handled, 0);
    _auto_close_ int root = open("/", O_PATH | O_CLOEXEC);
    /* Any set of rules forbids moving a file to another folder, unless it says otherwise. */
    const struct landlock_path_beneath_attr moving = {.allowed_access = ACCESS_REFER, .parent_fd = root};
    if (rules < 0 || syscall(SYS_landlock_add_rule, rules, LANDLOCK_RULE_PATH_BENEATH, &moving, 0) < 0 ||
        syscall(SYS_landlock_restrict_self, rules, 0) < 0)
        return error_errno(err, "keep the container from the host's sockets");
    return 0;
}

static void refuse_mode_bit(struct filter_builder *filter, scmp_datum_t bit)
{
    static const struct {
        const char *name;
        unsigned mode, flags; /* which arguments; 0 if it has no flags */
    } calls[] = {{"chmod", 1, 0}, {"fchmod", 1, 0},  {"fchmodat", 2, 0}, {"fchmodat2", 2, 0}, {"creat", 1, 0},
                 {"mknod", 1, 0}, {"mknodat", 2, 0}, {"open", 2, 1},     {"openat", 3, 2}};
    static const scmp_datum_t creating[] = {O_CREAT, O_TMPFILE & ~O_DIRECTORY};

    for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
        const struct scmp_arg_cmp has_bit = {calls[i].mode, SCMP_CMP_MASKED_EQ, bit, bit};

        if (!calls[i].flags)
            filter_add_if(filter, SCMP_ACT_ERRNO(EPERM), calls[i].name, has_bit);
        for (size_t j = 0; calls[i].flags && j < ARRAY_SIZE(creating); j++)
            filter_add_if(filter, SCMP_ACT_ERRNO(EPERM), calls[i].name, has_bit,
                          SCMP_CMP(calls[i].flags, SCMP_CMP_MASKED_EQ, creating[j], creating[j]));
    }
}

/* nosuid holds only for our mount, and not for the host's. A filter cannot tell one folder from another. */
static int forbid_granting_rights(struct error *err)
{
    _auto_buffer_ struct buffer program = {0};
    struct filter_builder filter;

    filter_begin(&filter, 0);
    refuse_mode_bit(&filter, S_ISUID);
    refuse_mode_bit(&filter, S_ISGID);
    filter_add(&filter, SCMP_ACT_ERRNO(ENOSYS), "openat2"); /* Its mode is where a filter cannot read. */
    if (filter_finish(&filter, &program, err) < 0)
        return err->code;
    if (filter_install(&program) < 0 || prctl(PR_CAPBSET_DROP, CAP_SETFCAP) < 0)
        return error_errno(err, "keep the container from making setuid files");
    return 0;
}

int in_place_guard(const struct launch *launch, struct error *err)
{
    unsigned count = 0;

    if (!launch_writes_in_place(launch))
        return 0;
    for (const struct attachment *a = launch->attachments; a < launch->attachments + launch->attachment_count;
         a++) {
        int r = is_in_place(a) ? cover_within(AT_FDCWD, a->path, 0, &count) : 0;

        if (r == -E2BIG)
            return error_set(err, -ERANGE,
                             "the folder for %s is over %d levels deep, or has over %d sockets, FIFOs and "
                             "setuid files: share a smaller one, or not in place",
                             a->path, DEPTH_MAX, COVERS_MAX);
        if (r < 0)
            return error_system(err, r, "cover the sockets, FIFOs and setuid files in %s", a->path);
    }
    return forbid_outside_sockets(err) ?: forbid_granting_rights(err);
}
