#include "warden/tiers/container/in_place.h"

#include "base/file.h"
#include "warden/shares/folder.h"
#include "warden/syscall_filter.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/landlock.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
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

struct search {
    const struct attachment *share;
    unsigned covers;
    bool is_as_user;
};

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

static int clone_of(int folder_fd, const char *name)
{
    return open_tree(folder_fd, name, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_SYMLINK_NOFOLLOW);
}

static int empty_folder(void)
{
    _auto_close_ int context = fsopen("tmpfs", FSOPEN_CLOEXEC);

    return context < 0 || fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0
               ? -1
               : fsmount(context, FSMOUNT_CLOEXEC, 0);
}

/* Takes the mount, which may be -1 with errno set. */
static int cover(struct search *search, int folder_fd, const char *name, int tree_fd)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};
    _auto_close_ int tree = tree_fd;

    if (++search->covers > COVERS_MAX)
        return -E2BIG;
    return tree < 0 || mount_setattr(tree, "", AT_EMPTY_PATH, &attributes, sizeof attributes) < 0 ||
                   move_mount(tree, "", folder_fd, name, MOVE_MOUNT_F_EMPTY_PATH) < 0
               ? -errno
               : 0;
}

/* With all of the caller's groups, and with our capabilities as before. */
static int search_as_user(struct search *search, bool is_as_user)
{
    gid_t groups[SHARE_GROUPS_MAX];

    for (size_t i = 0; i < ARRAY_SIZE(groups); i++)
        groups[i] = SHARE_FIRST_SPARE_GID + (gid_t)i;
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP) < 0 ||
        setgroups(is_as_user ? ARRAY_SIZE(groups) : 0, groups) < 0)
        return -errno;
    setfsgid(is_as_user ? search->share->gid : 0);
    setfsuid(is_as_user ? search->share->uid : 0);
    search->is_as_user = is_as_user;
    return prctl(PR_SET_SECUREBITS, 0) < 0 ? -errno : 0;
}

static bool can_enter(int parent_fd, const char *name)
{
    return faccessat(parent_fd, name, X_OK, AT_EACCESS | AT_SYMLINK_NOFOLLOW) == 0;
}

static int cover_folder(struct search *search, int parent_fd, const char *name, unsigned depth);

static int cover_within(struct search *search, int parent_fd, const char *name, unsigned depth)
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
            r = cover_folder(search, fd, entry->d_name, depth + 1);
        else if (S_ISSOCK(st.st_mode) || S_ISFIFO(st.st_mode))
            r = cover(search, fd, entry->d_name, clone_of(AT_FDCWD, "/dev/null"));
        else if (grants_rights(fd, entry->d_name, st.st_mode))
            r = cover(search, fd, entry->d_name, clone_of(fd, entry->d_name));
        if (r < 0 && r != -ENOENT)
            return r;
    }
    return 0;
}

/*
 * No capability counts on a folder of a foreign owner or group, so the sandbox's user may get in where its
 * root cannot. A folder that can be entered but not listed is covered whole.
 */
static int cover_folder(struct search *search, int parent_fd, const char *name, unsigned depth)
{
    int r = cover_within(search, parent_fd, name, depth);

    if (r == -EACCES && !search->is_as_user) {
        r = search_as_user(search, true) ?: cover_within(search, parent_fd, name, depth);
        if (r == -EACCES && can_enter(parent_fd, name))
            r = cover(search, parent_fd, name, empty_folder());
        r = search_as_user(search, false) ?: r;
    }
    if (r != -EACCES)
        return r;
    return can_enter(parent_fd, name) ? cover(search, parent_fd, name, empty_folder()) : 0;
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
    struct search search = {0};

    if (!launch_writes_in_place(launch))
        return 0;
    for (const struct attachment *a = launch->attachments; a < launch->attachments + launch->attachment_count;
         a++) {
        search.share = a;

        int r = is_in_place(a) ? cover_folder(&search, AT_FDCWD, a->path, 0) : 0;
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
