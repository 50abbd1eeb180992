#include "tree/read.h"

#include "base/memory.h"
#include "tree/path.h"

#include <fcntl.h>
#include <limits.h>
#include <search.h>

#define BLOCK_SIZE (64 * KIB)
#define LINKED_SIZE_MAX (64 * MIB)

struct linked_file {
    dev_t device;
    ino_t inode;
    char path[];
};

struct open_file {
    int fd;
    const char *path;
    uint64_t offset, size;
    uint8_t block[BLOCK_SIZE];
};

void tree_reader_free(struct tree_reader *reader)
{
    tdestroy(take_pointer(&reader->linked), free);
    reader->linked_size = 0;
}

static int compare_files(const void *first, const void *second)
{
    const struct linked_file *a = first, *b = second;

    return (a->inode > b->inode) - (a->inode < b->inode) ?: (a->device > b->device) - (a->device < b->device);
}

/* Makes the entry a hard link if its file has been given before. */
static int find_earlier_name(struct tree_reader *reader, const struct stat *st, struct tree_entry *entry,
                             struct error *err)
{
    size_t path_size = strlen(entry->path) + 1;
    _auto_free_ struct linked_file *file = xmalloc(sizeof *file + path_size);

    file->device = st->st_dev;
    file->inode = st->st_ino;
    memcpy(file->path, entry->path, path_size);

    struct linked_file **found = tsearch(file, &reader->linked, compare_files);
    if (found && *found != file) {
        entry->type = ENTRY_HARD_LINK;
        entry->link = (*found)->path;
        return 0;
    }
    if (found)
        file = NULL;
    reader->linked_size += sizeof *file + path_size;
    if (!found || reader->linked_size > LINKED_SIZE_MAX)
        return error_set(err, -E2BIG, "the names of files with hard links take more than %llu MiB",
                         LINKED_SIZE_MAX / MIB);
    return 0;
}

static int read_block(struct open_file *file, size_t size, struct error *err)
{
    for (size_t done = 0; done < size;) {
        ssize_t n = pread(file->fd, file->block + done, size - done, (off_t)(file->offset + done));

        if (n < 0)
            return error_errno(err, "read '%s'", file->path);
        if (n == 0)
            return error_set(err, -ESTALE, "'%.300s' changed while it was read", file->path);
        done += (size_t)n;
    }
    return 0;
}

/* Blocks of zeros are left out, holes or not, so that the pieces depend on the content alone. */
static int next_piece(void *source, struct piece *ret, struct error *err)
{
    struct open_file *file = source;

    while (file->offset < file->size) {
        size_t size = MIN_OF(BLOCK_SIZE, file->size - file->offset);
        int r = read_block(file, size, err);

        if (r < 0)
            return r;
        *ret = (struct piece){file->offset, cursor_of(file->block, size)};
        file->offset += size;
        if (file->block[0] != 0 || memcmp(file->block, file->block + 1, size - 1) != 0)
            return 1;

        off_t data = lseek(file->fd, (off_t)file->offset, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        if (data > (off_t)file->offset)
            file->offset = (uint64_t)data / BLOCK_SIZE * BLOCK_SIZE;
    }
    return 0;
}

static int give_opened(struct tree_reader *reader, int dir_fd, const char *name, struct tree_entry entry,
                       struct error *err)
{
    _auto_close_ int fd = openat(dir_fd, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    _auto_buffer_ struct buffer attributes = {0};
    struct open_file file; /* Zeroing its block would cost more than reading most files. */
    int r = fd < 0 ? -errno : attributes_read(fd, &attributes);

    if (r < 0)
        return error_system(err, r, "read '%s'", entry.path);
    file.fd = fd;
    file.path = entry.path;
    file.offset = 0;
    file.size = entry.size;
    entry.attributes = buffer_cursor(&attributes);
    entry.next_piece = next_piece;
    entry.source = &file;
    return reader->sink->take(reader->sink, &entry, err);
}

bool tree_can_carry(const struct stat *st)
{
    return S_ISREG(st->st_mode) || S_ISDIR(st->st_mode) || S_ISLNK(st->st_mode) || S_ISFIFO(st->st_mode);
}

/* A kernel of the sandbox's own may have more ids than a template can hold. */
static uint32_t carried_id(const struct tree_reader *reader, uint32_t id)
{
    return reader->gives_all_to_root ? 0 : id > TREE_ID_MAX ? TREE_ID_NOBODY : id;
}

int tree_read_one(struct tree_reader *reader, int dir_fd, const char *name, const struct stat *st,
                  const char *path, struct error *err)
{
    struct tree_entry entry = {.path = path,
                               .type = st->st_mode & S_IFMT,
                               .mode = st->st_mode & MODE_BITS,
                               .uid = carried_id(reader, st->st_uid),
                               .gid = carried_id(reader, st->st_gid),
                               .mtime = st->st_mtim,
                               .link = ""};
    char link[PATH_MAX];

    if (!tree_can_carry(st))
        return 0;
    if (entry.type != S_IFDIR && st->st_nlink > 1 && find_earlier_name(reader, st, &entry, err) < 0)
        return err->code;
    if (entry.type == S_IFREG)
        entry.size = (uint64_t)st->st_size;
    if (entry.type == S_IFREG || entry.type == S_IFDIR)
        return give_opened(reader, dir_fd, name, entry, err);
    if (entry.type == S_IFLNK) {
        ssize_t size = readlinkat(dir_fd, name, link, sizeof link - 1);

        if (size < 0)
            return error_errno(err, "read the link '%s'", path);
        link[size] = '\0';
        entry.link = link;
    }
    return reader->sink->take(reader->sink, &entry, err);
}

int tree_next(struct walk *walk, struct error *err)
{
    int step = walk_next(walk);
    const char *path = buffer_text(&walk->path);

    if (step < 0)
        return error_system(err, step, "read the folder '%s'", path);
    if (step == WALK_END || step == WALK_LEFT)
        return step;
    if (walk->st.st_mode == 0)
        return error_errno(err, "look at '%s'", path);
    return path_check(path, err) ?: step;
}

int tree_enter(struct walk *walk, struct error *err)
{
    int r = walk_enter(walk);

    return r < 0 ? error_system(err, r, "read the folder '%s'", buffer_text(&walk->path)) : 0;
}

int tree_read_folder(struct tree_reader *reader, int dir_fd, const char *folder, struct error *err)
{
    _auto_(walk_free) struct walk walk = {0};
    int step = walk_start_at(&walk, dir_fd, folder), r;

    if (step < 0)
        return error_system(err, step, "read the folder '%s'", folder);
    while ((step = tree_next(&walk, err)) > WALK_END) {
        if (step == WALK_LEFT)
            continue;
        if ((r = tree_read_one(reader, walk.folder_fd, walk.name, &walk.st, buffer_text(&walk.path), err)) <
                0 ||
            (step == WALK_FOLDER && (r = tree_enter(&walk, err)) < 0))
            return r;
    }
    return step;
}
