#include "warden/cargo/packing.h"

#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/btrfs_tree.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

/* The number of a deleted file is used up by making one and dropping it. Beyond so many, numbers change. */
#define SKIPS_MAX 200000
#define STAGED_NAME_SIZE 24

struct unpacker {
    FILE *in;
    int top_fd;
    struct buffer inodes, record, piece;
    unsigned depth;
};

struct facts {
    uint32_t mode, uid, gid;
    struct timespec times[2];
    struct cursor attributes;
};

static void unpacker_free(struct unpacker *self)
{
    buffer_free(&self->inodes);
    buffer_free(&self->record);
    buffer_free(&self->piece);
}

static int damaged(struct error *err)
{
    return error_set(err, -EBADMSG, "the packed files are damaged");
}

static bool take(struct unpacker *self, size_t size, struct buffer *into, struct cursor *ret)
{
    buffer_truncate(into, 0);
    buffer_commit(into, fread(buffer_reserve(into, size), 1, size, self->in));
    *ret = buffer_cursor(into);
    return into->size == size;
}

static bool take_size(struct unpacker *self, size_t most, uint32_t *ret)
{
    struct cursor bytes;

    return take(self, sizeof *ret, &self->piece, &bytes) && cursor_u32(&bytes, ret) && *ret <= most;
}

/* Until it gets its own name, a file lies at the top under its number. */
static const char *staged_name(uint64_t number, char ret[STAGED_NAME_SIZE])
{
    snprintf(ret, STAGED_NAME_SIZE, "#%" PRIu64, number);
    return ret;
}

static int skip_numbers(const struct unpacker *self, uint64_t count)
{
    for (; count > 0; count--) {
        _auto_close_ int fd = openat(self->top_fd, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);

        if (fd < 0)
            return -1;
    }
    return 0;
}

static int read_inodes(struct unpacker *self, struct error *err)
{
    uint64_t count, last = 0;
    struct cursor bytes;

    if (!take(self, strlen(PACKING_MAGIC) + sizeof count, &self->record, &bytes) ||
        !cursor_accept(&bytes, PACKING_MAGIC) || !cursor_u64(&bytes, &count))
        return damaged(err);
    for (; count > 0; count--) {
        struct packed_inode inode = {0};

        if (!take(self, sizeof inode.number + sizeof inode.kind, &self->record, &bytes) ||
            !cursor_u64(&bytes, &inode.number) || !cursor_u8(&bytes, &inode.kind) || inode.number <= last)
            return damaged(err);
        last = inode.number;
        buffer_add(&self->inodes, &inode, sizeof inode);
    }
    return 0;
}

/* Only these two kinds have numbers that programs remember. */
static int make_inodes(const struct unpacker *self, struct error *err)
{
    uint64_t skips_left = SKIPS_MAX;
    char name[STAGED_NAME_SIZE];
    struct packed_inode inode;
    struct statfs filesystem;
    struct stat newest;

    if (fstat(self->top_fd, &newest) < 0 || fstatfs(self->top_fd, &filesystem) < 0)
        return error_errno(err, "look at the new folder");
    /* Only there do numbers count up from the folder's own. */
    if (filesystem.f_type != BTRFS_SUPER_MAGIC || newest.st_ino != BTRFS_FIRST_FREE_OBJECTID)
        skips_left = 0;
    for (struct cursor rest = buffer_cursor(&self->inodes); cursor_copy(&rest, &inode, sizeof inode);) {
        uint64_t gap = inode.number - newest.st_ino - 1;

        if (inode.kind & INODE_OTHER)
            continue;
        if (gap > skips_left)
            gap = 0;
        skips_left -= gap;
        staged_name(inode.number, name);
        if (skip_numbers(self, gap) < 0 ||
            (inode.kind == INODE_FOLDER ? mkdirat(self->top_fd, name, 0700)
                                        : mknodat(self->top_fd, name, S_IFREG | 0600, 0)) < 0 ||
            fstatat(self->top_fd, name, &newest, AT_SYMLINK_NOFOLLOW) < 0)
            return error_errno(err, "make a file");
    }
    return 0;
}

static bool read_facts(struct cursor *record, struct facts *ret)
{
    if (!cursor_u32(record, &ret->mode) || !cursor_u32(record, &ret->uid) || !cursor_u32(record, &ret->gid))
        return false;
    for (size_t i = 0; i < ARRAY_SIZE(ret->times); i++) {
        uint64_t seconds;
        uint32_t nanoseconds;

        if (!cursor_u64(record, &seconds) || !cursor_u32(record, &nanoseconds))
            return false;
        ret->times[i] = (struct timespec){(time_t)seconds, nanoseconds};
    }
    return cursor_blob(record, &ret->attributes);
}

/* A change of owner drops setuid bits and capabilities, so it comes first. */
static int apply_facts(const char *file, struct facts facts, struct error *err)
{
    struct cursor value;

    if (lchown(file, facts.uid, facts.gid) < 0 ||
        (!S_ISLNK(facts.mode) && chmod(file, facts.mode & ALLPERMS) < 0))
        return error_errno(err, "set a file's owner and mode");
    for (const char *name; cursor_string(&facts.attributes, &name) && cursor_blob(&facts.attributes, &value);)
        if (lsetxattr(file, name, value.data, value.size, 0) < 0)
            return error_errno(err, "set a file's extended attributes");
    return utimensat(AT_FDCWD, file, facts.times, AT_SYMLINK_NOFOLLOW) < 0
               ? error_errno(err, "set a file's times")
               : 0;
}

static int fill(struct unpacker *self, int fd, struct error *err)
{
    struct cursor bytes;
    uint64_t offset;

    for (uint32_t size; take_size(self, PACKING_PIECE_MAX, &size);) {
        if (size == 0)
            return 0;
        if (!take(self, sizeof offset + size, &self->piece, &bytes) || !cursor_u64(&bytes, &offset))
            break;
        for (ssize_t n; bytes.size > 0; cursor_skip(&bytes, (size_t)n), offset += (uint64_t)n)
            if ((n = pwrite(fd, bytes.data, bytes.size, (off_t)offset)) < 0)
                return error_errno(err, "write a file");
    }
    return damaged(err);
}

static int give_name(const struct unpacker *self, const struct packed_inode *inode, const char *name,
                     struct error *err)
{
    char staged[STAGED_NAME_SIZE];

    staged_name(inode->number, staged);
    if ((inode->kind & INODE_HAS_MORE_NAMES
             ? linkat(self->top_fd, staged, AT_FDCWD, name, 0)
             : renameat2(self->top_fd, staged, AT_FDCWD, name, RENAME_NOREPLACE)) < 0)
        return error_errno(err, "name a file");
    return 0;
}

static int place_file(struct unpacker *self, const struct packed_inode *inode, const char *name,
                      struct cursor record, struct error *err)
{
    char staged[STAGED_NAME_SIZE];
    _auto_close_ int fd = -1;
    struct facts facts;
    const char *link;
    uint64_t size;
    int r;

    if (!read_facts(&record, &facts) || !cursor_u64(&record, &size) || !cursor_string(&record, &link))
        return damaged(err);
    staged_name(inode->number, staged);
    if (S_ISREG(facts.mode))
        r = (fd = openat(self->top_fd, staged, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC)) < 0
                ? -1
                : ftruncate(fd, (off_t)size);
    else if (S_ISLNK(facts.mode))
        r = symlinkat(link, self->top_fd, staged);
    else
        r = mknodat(self->top_fd, staged, facts.mode & S_IFMT, 0); /* As a device, it is a whiteout. */
    if (r < 0)
        return error_errno(err, "make a file");
    return fill(self, fd, err) ?: give_name(self, inode, name, err) ?: apply_facts(name, facts, err);
}

static int enter(struct unpacker *self, const struct packed_inode *inode, const char *name, struct error *err)
{
    if (inode->kind != INODE_FOLDER || ++self->depth > PACKING_DEPTH_MAX)
        return damaged(err);
    return give_name(self, inode, name, err) ?: chdir(name) < 0 ? error_errno(err, "enter a folder") : 0;
}

static int leave(struct unpacker *self, const char *name, struct cursor record, struct error *err)
{
    struct facts facts;

    if (self->depth-- == 0 || !read_facts(&record, &facts))
        return damaged(err);
    return chdir("..") < 0 ? error_errno(err, "leave a folder") : apply_facts(name, facts, err);
}

static bool is_one_name(const char *name)
{
    return *name && !strchr(name, '/') && !text_equal(name, ".") && !text_equal(name, "..");
}

/* Returns 1, or 0 at the end. */
static int take_step(struct unpacker *self, struct error *err)
{
    struct cursor record;
    const char *name;
    uint64_t number;
    uint32_t size;
    uint8_t step;

    if (!take_size(self, PACKING_RECORD_MAX, &size) || !take(self, size, &self->record, &record) ||
        !cursor_u8(&record, &step) || !cursor_u64(&record, &number) || !cursor_string(&record, &name))
        return damaged(err);
    if (step == STEP_END)
        return self->depth == 0 ? 0 : damaged(err);

    const struct packed_inode *inode = packed_inode_find(&self->inodes, number);
    if (!inode || !is_one_name(name))
        return damaged(err);
    switch (step) {
    case STEP_FILE:
        return place_file(self, inode, name, record, err) ?: 1;
    case STEP_LINK:
        return give_name(self, inode, name, err) ?: 1;
    case STEP_ENTER:
        return enter(self, inode, name, err) ?: 1;
    case STEP_LEAVE:
        return leave(self, name, record, err) ?: 1;
    default:
        return damaged(err);
    }
}

static int drop_staged_names(const struct unpacker *self, struct error *err)
{
    char name[STAGED_NAME_SIZE];
    struct packed_inode inode;

    for (struct cursor rest = buffer_cursor(&self->inodes); cursor_copy(&rest, &inode, sizeof inode);)
        if ((inode.kind & INODE_HAS_MORE_NAMES) &&
            unlinkat(self->top_fd, staged_name(inode.number, name), 0) < 0)
            return error_errno(err, "name a file");
    return 0;
}

int folder_unpack(FILE *in, int folder_fd, struct error *err)
{
    _auto_(unpacker_free) struct unpacker self = {.in = in, .top_fd = folder_fd};
    int r;

    if (fchdir(folder_fd) < 0)
        return error_errno(err, "enter the new folder");
    if (read_inodes(&self, err) < 0 || make_inodes(&self, err) < 0)
        return err->code;
    while ((r = take_step(&self, err)) > 0)
        ;
    return r ?: drop_staged_names(&self, err);
}
