/*
 * A sandbox's packed files, as they arrive from another node. The unpacker really makes them, so it is shut
 * in, as its porter is: into a small filesystem in memory that is mounted nowhere. That needs root.
 */
#include "fuzz.h"

#include "base/file.h"
#include "tree/walk.h"
#include "warden/cargo/packing.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/xattr.h>

/* For its tree_empty(). */
#include "tree/remove.c" /* NOLINT(bugprone-suspicious-include) */

static int own_root = -1, own_folder = -1;

static int new_filesystem(void)
{
    _auto_close_ int recipe = fsopen("tmpfs", FSOPEN_CLOEXEC);

    require(geteuid() == 0 && recipe >= 0);
    require(fsconfig(recipe, FSCONFIG_SET_STRING, "size", "8m", 0) == 0 &&
            fsconfig(recipe, FSCONFIG_SET_STRING, "nr_inodes", "4096", 0) == 0 &&
            fsconfig(recipe, FSCONFIG_CMD_CREATE, NULL, NULL, 0) == 0);
    return fsmount(recipe, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NOEXEC);
}

static void shut_into(int folder)
{
    if (own_root < 0) {
        own_root = open("/", O_PATH | O_CLOEXEC);
        own_folder = open(".", O_PATH | O_CLOEXEC);
    }
    require(fchdir(folder) == 0 && chroot(".") == 0);
}

static void come_back(void)
{
    require(own_root < 0 || (fchdir(own_root) == 0 && chroot(".") == 0 && fchdir(own_folder) == 0));
}

/* The sanitizers call these before a report, for which the program and the corpus must be in reach. */
void __asan_on_error(void) __attribute__((alias("come_back")));
void __ubsan_on_report(void) __attribute__((alias("come_back")));

static bool unpack(struct cursor packed, int folder)
{
    FILE *in = fmemopen((void *)packed.data, packed.size, "r");
    struct error err = {0};

    require(in && tree_empty(folder, ".", &(struct budget){0}) == 0);
    shut_into(folder);
    int r = folder_unpack(in, folder, &err);
    come_back();
    fclose(in);
    return accepted(r, &err);
}

static bool pack(int folder, struct buffer *out)
{
    _auto_free_ char *bytes = NULL;
    size_t size;
    FILE *stream = open_memstream(&bytes, &size);
    struct error err = {0};

    shut_into(folder);
    int r = folder_pack(folder, &(struct packing_order){.most = UINT64_MAX}, stream, &(uint64_t){0}, &err);
    come_back();
    fclose(stream);
    buffer_add(out, bytes, size);
    return accepted(r, &err);
}

/* A sum, so the order of names does not count. */
static uint64_t fingerprint(int folder)
{
    _auto_(walk_free) struct walk walk = {0};
    int step = walk_start_at(&walk, folder, ".");
    uint64_t sum = 0;

    while (step >= 0 && (step = walk_next(&walk)) > WALK_END) {
        _auto_buffer_ struct buffer facts = {0};
        char start[64] = "";
        struct stat st;

        require(fstatat(walk.folder_fd, walk.name, &st, AT_SYMLINK_NOFOLLOW) == 0);
        _auto_close_ int fd = S_ISREG(st.st_mode) ? openat(walk.folder_fd, walk.name, O_RDONLY) : -1;
        (void)!(fd < 0 ? readlinkat(walk.folder_fd, walk.name, start, sizeof start)
                       : read(fd, start, sizeof start));
        buffer_printf(&facts, "%d %s %o %u %u %ju %jd %jd.%ld ", (int)walk.depth, walk.name, st.st_mode,
                      st.st_uid, st.st_gid, (uintmax_t)st.st_nlink, (intmax_t)st.st_size,
                      (intmax_t)st.st_mtim.tv_sec, st.st_mtim.tv_nsec);
        text_add_printable(&facts, cursor_of(start, sizeof start));
        sum += text_hash(buffer_text(&facts));
        if (step == WALK_FOLDER)
            step = walk_enter(&walk);
    }
    require(step == WALK_END);
    return sum;
}

/* The unpacker keeps those for itself. No guest chooses the names at the top. */
static bool has_staged_name(int top)
{
    _auto_(folder_close) DIR *folder = folder_open(top, ".");

    for (struct dirent *entry; (entry = folder_next(folder));)
        if (entry->d_name[0] == '#')
            return true;
    return false;
}

/* Whatever has arrived can move on, and is the same there. */
static bool run_cargo(struct cursor input)
{
    static int first, second;
    _auto_buffer_ struct buffer packed = {0};

    first = first ?: new_filesystem();
    second = second ?: new_filesystem();
    if (!unpack(input, first) || has_staged_name(first) || !pack(first, &packed))
        return false;
    require(unpack(buffer_cursor(&packed), second));
    require(fingerprint(first) == fingerprint(second));
    return true;
}

static void sow_cargo(void)
{
    _auto_close_ int top = new_filesystem();
    struct buffer seed = {0};

    require(mkdirat(top, "a", 0750) == 0 && file_create(top, "a/f", LITERAL("content"), 04755) == 0);
    _auto_close_ int file = openat(top, "a/f", O_RDONLY | O_CLOEXEC);
    require(fsetxattr(file, "trusted.overlay.opaque", "y", 1, 0) == 0 &&
            linkat(top, "a/f", top, "g", 0) == 0);
    require(symlinkat("a/f", top, "l") == 0 && mknodat(top, "a/whiteout", S_IFCHR, 0) == 0);
    /* Or the seed would differ from run to run. Reading renews no time of access that lies ahead. */
    for (const char *const *name = (const char *const[]){"a", "a/f", "a/whiteout", "l", NULL}; *name; name++)
        require(utimensat(top, *name, (struct timespec[]){{1LL << 33, 0}, {1, 2}}, AT_SYMLINK_NOFOLLOW) == 0);
    require(pack(top, &seed));
    sow_buffer(&seed);
}

FUZZ_TARGET(cargo, 2000, {'u', run_cargo, sow_cargo})
