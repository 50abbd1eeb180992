/* What a microVM needs of a template: the tree as a disk, and the site as a part of its initramfs. */
#include "base/file.h"
#include "base/memory.h"
#include "images/site/site.h"
#include "images/site/view.h"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/wait.h>

#define TOP_FOLDER "own-site"
#define CPIO_FILE "site.cpio"
#define DISK_FILE "disk.img"
#define NEW_DISK_FILE DISK_FILE ".new"
#define BLOCK_KIB 4

struct cpio {
    struct archive *archive;
    struct buffer bytes;
    int64_t count;
};

static void cpio_free(struct cpio *cpio)
{
    archive_write_free(cpio->archive);
    buffer_free(&cpio->bytes);
}

static la_ssize_t collect(struct archive *archive, void *bytes, const void *data, size_t size)
{
    buffer_add(bytes, data, size);
    return (la_ssize_t)size;
}

static int cpio_failure(const struct cpio *cpio, struct error *err)
{
    return error_set(err, -EIO, "cannot pack the site: %s",
                     archive_error_string(cpio->archive) ?: "no reason");
}

/* No time and no inode of the host goes in, so that the same content gives the same bytes. */
static int cpio_add(struct cpio *cpio, const char *name, const struct stat *status,
                    const struct buffer *content, struct error *err)
{
    struct archive_entry *entry = archive_entry_new();
    size_t size = S_ISREG(status->st_mode) ? content->size : 0;

    archive_entry_copy_pathname(entry, name);
    archive_entry_set_mode(entry, status->st_mode);
    archive_entry_set_uid(entry, status->st_uid);
    archive_entry_set_gid(entry, status->st_gid);
    archive_entry_set_ino(entry, ++cpio->count);
    archive_entry_set_nlink(entry, 1);
    archive_entry_set_size(entry, (la_int64_t)size);
    if (S_ISLNK(status->st_mode))
        archive_entry_copy_symlink(entry, buffer_text(content));

    bool ok = archive_write_header(cpio->archive, entry) >= ARCHIVE_WARN &&
              (size == 0 || archive_write_data(cpio->archive, content->data, size) == (la_ssize_t)size);
    archive_entry_free(entry);
    return ok ? 0 : cpio_failure(cpio, err);
}

static int read_content(const FTSENT *found, struct buffer *out)
{
    if (found->fts_info == FTS_F)
        return file_read(AT_FDCWD, found->fts_accpath, 2 * VIEW_FILE_SIZE_MAX, out);
    if (found->fts_info != FTS_SL)
        return found->fts_info == FTS_D ? 0 : -(found->fts_errno ?: EINVAL);

    ssize_t length = readlink(found->fts_accpath, (char *)buffer_reserve(out, PATH_MAX), PATH_MAX);
    if (length < 0)
        return -errno;
    buffer_commit(out, (size_t)length);
    return 0;
}

static int pack_site(const char *layer, struct cpio *cpio, struct error *err)
{
    _auto_(view_walk_end) struct view_walk walk = {0};
    const char *path;
    int r;

    if (archive_write_set_format_cpio_newc(cpio->archive) != ARCHIVE_OK ||
        archive_write_set_bytes_in_last_block(cpio->archive, 512) != ARCHIVE_OK ||
        archive_write_open(cpio->archive, &cpio->bytes, NULL, collect, NULL) != ARCHIVE_OK)
        return cpio_failure(cpio, err);
    if (view_walk_start(&walk, layer, err) < 0 ||
        cpio_add(cpio, TOP_FOLDER, &(struct stat){.st_mode = S_IFDIR | 0755}, &(struct buffer){0}, err) < 0)
        return err->code;
    for (FTSENT *found; (found = view_walk_next(&walk, &path));) {
        _auto_free_ char *name = xasprintf(TOP_FOLDER "/%s", path);
        _auto_buffer_ struct buffer content = {0};

        if (found->fts_info == FTS_DP)
            continue;
        if ((r = read_content(found, &content)) < 0)
            return error_system(err, r, "read /%s in the site", path);
        if (cpio_add(cpio, name, found->fts_statp, &content, err) < 0)
            return err->code;
    }
    return archive_write_close(cpio->archive) == ARCHIVE_OK ? 0 : cpio_failure(cpio, err);
}

static int write_cpio(const char *layer, int into, json_t *result, struct error *err)
{
    _auto_(cpio_free) struct cpio cpio = {.archive = archive_write_new()};
    _auto_buffer_ struct buffer before = {0};

    if (pack_site(layer, &cpio, err) < 0)
        return err->code;

    bool changed = file_read(into, CPIO_FILE, cpio.bytes.size, &before) < 0 ||
                   before.size != cpio.bytes.size ||
                   memcmp(buffer_text(&before), buffer_text(&cpio.bytes), before.size) != 0;
    int r = changed ? file_replace(into, CPIO_FILE, buffer_cursor(&cpio.bytes), 0644) : 0;
    json_object_set_new(result, "changed", json_boolean(changed));
    return r < 0 ? error_system(err, r, "write " CPIO_FILE) : 0;
}

/* By lengths, since the host may store files in fewer blocks than ext4 will. The disk's file is sparse. */
static int measure(const char *tree, uint64_t *ret_kib, uint64_t *ret_inodes, struct error *err)
{
    _auto_(view_walk_end) struct view_walk walk = {0};
    const char *path;

    if (view_walk_start(&walk, tree, err) < 0)
        return err->code;
    for (FTSENT *found; (found = view_walk_next(&walk, &path));) {
        if (found->fts_info == FTS_DP)
            continue;
        *ret_inodes += 1;
        *ret_kib += BLOCK_KIB + (found->fts_info == FTS_F ? (uint64_t)found->fts_statp->st_size / KIB : 0);
    }
    return 0;
}

/* With the settings that are built into it, on any host. */
static int run_mke2fs(char *const *argv, struct error *err)
{
    char *const variables[] = {"LC_ALL=C", "MKE2FS_CONFIG=/nonexistent", NULL};
    _auto_close_ int output = memory_file((struct cursor){0});
    _auto_buffer_ struct buffer said = {0};
    posix_spawn_file_actions_t actions;
    int status = 0;
    pid_t pid;

    if (output < 0)
        return error_system(err, output, "run mke2fs");
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output, STDERR_FILENO);

    int failure = posix_spawn(&pid, argv[0], &actions, NULL, argv, variables);
    posix_spawn_file_actions_destroy(&actions);
    if (failure != 0)
        return error_set(err, -failure, "cannot run %s (%s): run \"sudo hutch doctor --fix microvm\"",
                         argv[0], strerror(failure));
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return error_errno(err, "wait for mke2fs");
    if (status == 0)
        return 0;
    lseek(output, 0, SEEK_SET);
    fd_read_all(output, MIB, &said);

    struct cursor reason = cursor_trim(buffer_cursor(&said));
    return error_set(err, -EIO, "cannot make the template's disk for microVMs: mke2fs failed: %.*s",
                     (int)reason.size, reason.data);
}

static int make_disk(const char *tree, const char *folder, int into, struct error *err)
{
    uint64_t kib = 0, inodes = 0;

    unlinkat(into, NEW_DISK_FILE, 0);
    if (measure(tree, &kib, &inodes, err) < 0)
        return err->code;

    _auto_free_ char *path = xasprintf("%s/" NEW_DISK_FILE, folder);
    _auto_free_ char *count = xasprintf("%" PRIu64, inodes + 1000);
    _auto_free_ char *size = xasprintf("%lluk", kib * 5 / 4 + 16 * KIB);
    _auto_close_ int disk = openat(into, NEW_DISK_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (disk < 0)
        return error_errno(err, "make %s", path);

    int r = run_mke2fs((char *[]){"/usr/sbin/mke2fs", "-q", "-F", "-t", "ext4", "-b", "4096", "-m", "0", "-O",
                                  "^has_journal,^resize_inode,^metadata_csum", "-N", count, "-d",
                                  (char *)tree, path, size, NULL},
                       err);
    if (r == 0 && (fchmod(disk, 0644) < 0 || fsync(disk) < 0 ||
                   renameat(into, NEW_DISK_FILE, into, DISK_FILE) < 0 || fsync(into) < 0))
        r = error_errno(err, "store the template's disk for microVMs");
    if (r < 0)
        unlinkat(into, NEW_DISK_FILE, 0);
    return r;
}

int site_machine(const json_t *order, json_t *result, struct error *err)
{
    const char *folder = order_text(order, "into");
    _auto_close_ int into = view_open(folder, err);

    if (into < 0)
        return into;
    if (flock(into, LOCK_EX) < 0)
        return error_errno(err, "lock %s", folder);
    if (write_cpio(order_text(order, "site_layer"), into, result, err) < 0)
        return err->code;
    if (!json_is_true(json_object_get(order, "with_disk")) || faccessat(into, DISK_FILE, F_OK, 0) == 0)
        return 0;
    return make_disk(order_text(order, "tree"), folder, into, err);
}
