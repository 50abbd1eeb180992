#include "warden/cargo/packing.h"

#include "base/memory.h"
#include "base/text.h"
#include "tree/walk.h"

#include <fcntl.h>
#include <limits.h>
#include <sys/xattr.h>

#define EXTRA_NUMBER UINT64_MAX
#define KERNEL_ATTRIBUTE_MAX (64 * KIB) /* for a value, and for the list of names */

struct packer {
    const struct packing_order *order;
    FILE *out;
    struct buffer inodes, record;
    uint64_t size, most;
    uint8_t bytes[PACKING_PIECE_MAX];
    char names[KERNEL_ATTRIBUTE_MAX];
};

typedef int step_visitor(struct packer *packer, const struct walk *walk, enum walk_step step,
                         struct error *err);

static int walk_all(struct packer *packer, int folder_fd, step_visitor *visit, struct error *err)
{
    _auto_(walk_free) struct walk walk = {0};
    int step = walk_start_at(&walk, folder_fd, ".");

    while (step >= 0 && (step = walk_next(&walk)) > WALK_END) {
        if (walk.depth == 1 && text_equal(walk.name, packer->order->omitted ?: ""))
            continue;
        if (walk.depth > PACKING_DEPTH_MAX)
            return error_set(err, -ENOTRECOVERABLE, "it has folders more than %d deep", PACKING_DEPTH_MAX);
        if (fchdir(walk.folder_fd) < 0 || (step != WALK_FOLDER && lstat(walk.name, &walk.st) < 0))
            return error_errno(err, "look at a file");
        if (visit(packer, &walk, step, err) < 0)
            return err->code;
        if (step == WALK_FOLDER)
            step = walk_enter(&walk);
    }
    return step < 0 ? error_system(err, step, "read a folder") : 0;
}

static void add_inode(struct packer *packer, uint64_t number, unsigned kind)
{
    buffer_add(&packer->inodes, &(struct packed_inode){.number = number, .kind = (uint8_t)kind},
               sizeof(struct packed_inode));
}

static int note_inode(struct packer *packer, const struct walk *walk, enum walk_step step, struct error *err)
{
    if (step == WALK_FOLDER)
        add_inode(packer, walk->st.st_ino, INODE_FOLDER);
    else if (step == WALK_FILE)
        add_inode(packer, walk->st.st_ino,
                  (S_ISREG(walk->st.st_mode) ? INODE_REGULAR : INODE_OTHER) |
                      (walk->st.st_nlink > 1 ? INODE_HAS_MORE_NAMES : 0));
    return 0;
}

static int put(struct packer *packer, const void *data, size_t size, struct error *err)
{
    return fwrite(data, 1, size, packer->out) == size ? 0 : error_errno(err, "pass the files on");
}

static int put_inodes(struct packer *packer, struct error *err)
{
    struct packed_inode *inodes = (struct packed_inode *)packer->inodes.data;
    size_t count = packer->inodes.size / sizeof *inodes, kept = 0;
    _auto_buffer_ struct buffer table = {0};

    if (count > 0)
        qsort(inodes, count, sizeof *inodes, packed_inode_compare);
    for (size_t i = 0; i < count; i++)
        if (kept == 0 || inodes[i].number != inodes[kept - 1].number)
            inodes[kept++] = inodes[i];
    buffer_truncate(&packer->inodes, kept * sizeof *inodes);

    buffer_add_text(&table, PACKING_MAGIC);
    buffer_add_u64(&table, kept);
    for (size_t i = 0; i < kept; i++) {
        buffer_add_u64(&table, inodes[i].number);
        buffer_add_u8(&table, inodes[i].kind);
    }
    return put(packer, table.data, table.size, err);
}

static void begin_record(struct packer *packer, enum packing_step step, uint64_t number, const char *name)
{
    buffer_truncate(&packer->record, 0);
    buffer_add_u8(&packer->record, step);
    buffer_add_u64(&packer->record, number);
    buffer_add_string(&packer->record, name);
}

static int put_record(struct packer *packer, struct error *err)
{
    const uint32_t size = htole32((uint32_t)packer->record.size);

    if (packer->record.size > PACKING_RECORD_MAX)
        return error_set(err, -ENOTRECOVERABLE, "a file of it has too many extended attributes");
    return put(packer, &size, sizeof size, err) ?: put(packer, packer->record.data, packer->record.size, err);
}

static int read_attributes(struct packer *packer, const char *file, struct buffer *out)
{
    ssize_t size = llistxattr(file, packer->names, sizeof packer->names);
    const char *name;

    if (size < 0)
        return -1;
    for (struct cursor rest = cursor_of(packer->names, (size_t)size); cursor_string(&rest, &name);) {
        /* The rest of these are the labels of the host's security modules. */
        if (text_after(name, "security.") && !text_equal(name, "security.capability"))
            continue;
        /* It names an inode of this host. An empty one says that the file was copied up from an unknown. */
        size = text_equal(name, "trusted.overlay.origin")
                   ? 0
                   : lgetxattr(file, name, packer->bytes, KERNEL_ATTRIBUTE_MAX);
        if (size < 0)
            return -1;
        buffer_add_string(out, name);
        buffer_add_blob(out, cursor_of(packer->bytes, (size_t)size));
    }
    return 0;
}

/* `file` is NULL for one that is to have no attributes. */
static int add_facts(struct packer *packer, const char *file, const struct stat *st, struct error *err)
{
    const struct timespec times[] = {st->st_atim, st->st_mtim};
    _auto_buffer_ struct buffer attributes = {0};

    if (file && read_attributes(packer, file, &attributes) < 0)
        return error_errno(err, "read a file's extended attributes");
    buffer_add_u32(&packer->record, st->st_mode);
    buffer_add_u32(&packer->record, st->st_uid);
    buffer_add_u32(&packer->record, st->st_gid);
    for (size_t i = 0; i < ARRAY_SIZE(times); i++) {
        buffer_add_u64(&packer->record, (uint64_t)times[i].tv_sec);
        buffer_add_u32(&packer->record, (uint32_t)times[i].tv_nsec);
    }
    buffer_add_blob(&packer->record, buffer_cursor(&attributes));
    return 0;
}

static int put_range(struct packer *packer, int fd, off_t from, off_t to, struct error *err)
{
    if ((packer->size += (uint64_t)(to - from)) > packer->most)
        return error_set(err, -ENOTRECOVERABLE, "its files hold more than sandbox.max_disk allows");
    for (ssize_t n; from < to; from += n) {
        if ((n = pread(fd, packer->bytes, MIN_OF((size_t)(to - from), sizeof packer->bytes), from)) <= 0)
            return error_system(err, n < 0 ? -errno : -ESTALE, "read a file");

        const uint32_t size = htole32((uint32_t)n);
        const uint64_t offset = htole64((uint64_t)from);
        if (put(packer, &size, sizeof size, err) < 0 || put(packer, &offset, sizeof offset, err) < 0 ||
            put(packer, packer->bytes, (size_t)n, err) < 0)
            return err->code;
    }
    return 0;
}

static int put_content(struct packer *packer, int fd, struct error *err)
{
    for (off_t from, to = 0;
         (from = lseek(fd, to, SEEK_DATA)) >= 0 && (to = lseek(fd, from, SEEK_HOLE)) >= 0;)
        if (put_range(packer, fd, from, to, err) < 0)
            return err->code;
    return errno == ENXIO ? 0 : error_errno(err, "find a file's data");
}

/* `fd` is -1 unless it is regular. */
static int finish_file(struct packer *packer, int fd, const struct stat *st, const char *link,
                       struct error *err)
{
    buffer_add_u64(&packer->record, (uint64_t)st->st_size);
    buffer_add_string(&packer->record, link);
    return put_record(packer, err) ?: (fd < 0 ? 0 : put_content(packer, fd, err))
               ?: put(packer, &(uint32_t){0}, sizeof(uint32_t), err);
}

static int put_file(struct packer *packer, const char *name, const struct stat *st, struct error *err)
{
    _auto_close_ int fd = -1;
    char link[PATH_MAX] = "";

    if (S_ISBLK(st->st_mode) || (S_ISCHR(st->st_mode) && st->st_rdev != 0))
        return error_set(err, -ENOTRECOVERABLE, "it has a device among its files");
    if ((S_ISREG(st->st_mode) && (fd = open(name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC)) < 0) ||
        (S_ISLNK(st->st_mode) && readlink(name, link, sizeof link - 1) < 0))
        return error_errno(err, "read a file");
    begin_record(packer, STEP_FILE, st->st_ino, name);
    return add_facts(packer, name, st, err) ?: finish_file(packer, fd, st, link, err);
}

static int put_step(struct packer *packer, const struct walk *walk, enum walk_step step, struct error *err)
{
    struct packed_inode *inode = packed_inode_find(&packer->inodes, walk->st.st_ino);

    if (!inode)
        return error_set(err, -EIO, "the files changed while they were packed");
    if (step == WALK_FILE && !inode->was_met) {
        inode->was_met = true;
        return put_file(packer, walk->name, &walk->st, err);
    }
    begin_record(packer,
                 step == WALK_FILE     ? STEP_LINK
                 : step == WALK_FOLDER ? STEP_ENTER
                                       : STEP_LEAVE,
                 inode->number, walk->name);
    return (step == WALK_LEFT ? add_facts(packer, walk->name, &walk->st, err) : 0) ?: put_record(packer, err);
}

static int put_extra(struct packer *packer, struct error *err)
{
    const struct packing_order *order = packer->order;
    struct stat st;

    if (fstat(order->extra_fd, &st) < 0)
        return error_errno(err, "look at %s", order->extra_name);
    packer->most = UINT64_MAX;
    begin_record(packer, STEP_FILE, EXTRA_NUMBER, order->extra_name);
    return add_facts(packer, NULL, &st, err) ?: finish_file(packer, order->extra_fd, &st, "", err);
}

static int pack(struct packer *packer, int folder_fd, struct error *err)
{
    if (packer->order->extra_name)
        add_inode(packer, EXTRA_NUMBER, INODE_REGULAR);
    if (walk_all(packer, folder_fd, note_inode, err) < 0 || put_inodes(packer, err) < 0 ||
        walk_all(packer, folder_fd, put_step, err) < 0 ||
        (packer->order->extra_name && put_extra(packer, err) < 0))
        return err->code;
    begin_record(packer, STEP_END, 0, "");
    return put_record(packer, err) ?: fflush(packer->out) == 0 ? 0 : error_errno(err, "pass the files on");
}

int folder_pack(int folder_fd, const struct packing_order *order, FILE *out, uint64_t *ret_size,
                struct error *err)
{
    _auto_free_ struct packer *packer = xcalloc(1, sizeof *packer);

    packer->order = order;
    packer->out = out;
    packer->most = order->most;

    int r = pack(packer, folder_fd, err);
    *ret_size = packer->size;
    buffer_free(&packer->inodes);
    buffer_free(&packer->record);
    return r;
}
