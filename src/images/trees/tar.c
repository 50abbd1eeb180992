#include "images/trees/tar.h"

#include "images/images.h"
#include "tree/path.h"

#include <archive_entry.h>
#include <inttypes.h>
#include <locale.h>

#define READING "read the tar archive"

void tar_free(struct archive **archive)
{
    archive_free(take_pointer(archive));
}

int tar_error(struct archive *archive, const char *action, struct error *err)
{
    return error_set(err, -EBADMSG, "cannot %s: %s", action,
                     !archive ? "libarchive lacks gzip, bzip2, xz or zstd"
                              : archive_error_string(archive) ?: "it is damaged");
}

struct archive *tar_new_reader(enum tar_compression compression)
{
    _auto_(tar_free) struct archive *archive = archive_read_new();

    if (!archive)
        abort();
    if (compression == TAR_ANY_COMPRESSION && (archive_read_support_filter_gzip(archive) != ARCHIVE_OK ||
                                               archive_read_support_filter_bzip2(archive) != ARCHIVE_OK ||
                                               archive_read_support_filter_xz(archive) != ARCHIVE_OK ||
                                               archive_read_support_filter_zstd(archive) != ARCHIVE_OK))
        return NULL;
    archive_read_support_format_empty(archive);
    return take_pointer(&archive);
}

static bool open_tar(int fd, enum tar_compression compression, struct archive **ret)
{
    /* In a UTF-8 locale, libarchive would normalise names. Here it warns, and hands over their bytes. */
    setlocale(LC_CTYPE, "C");
    *ret = tar_new_reader(compression);
    return *ret && archive_read_support_format_tar(*ret) == ARCHIVE_OK &&
           archive_read_open_fd(*ret, fd, TAR_READ_SIZE) == ARCHIVE_OK;
}

static int next_header(struct archive *archive, struct archive_entry **ret)
{
    int status = archive_read_next_header(archive, ret);

    return status == ARCHIVE_WARN && strstr(archive_error_string(archive) ?: "", "be converted") ? ARCHIVE_OK
                                                                                                 : status;
}

bool tar_is_archive(int fd)
{
    _auto_(tar_free) struct archive *archive = NULL;
    struct archive_entry *header;
    bool is_archive =
        open_tar(fd, TAR_ANY_COMPRESSION, &archive) && next_header(archive, &header) == ARCHIVE_OK;

    return lseek(fd, 0, SEEK_SET) == 0 && is_archive;
}

static int next_piece(void *source, struct piece *ret, struct error *err)
{
    const void *data;
    la_int64_t offset;
    size_t size;
    int status = archive_read_data_block(source, &data, &size, &offset);

    if (status != ARCHIVE_OK)
        return status == ARCHIVE_EOF ? 0 : tar_error(source, READING, err);
    *ret = (struct piece){(uint64_t)offset, cursor_of(data, size)};
    return 1;
}

static void read_owner(struct archive_entry *header, struct tree_entry *entry, struct tar_losses *losses)
{
    uint64_t uid = (uint64_t)archive_entry_uid(header), gid = (uint64_t)archive_entry_gid(header);

    entry->uid = uid > TREE_ID_MAX ? TREE_ID_NOBODY : (uid_t)uid;
    entry->gid = gid > TREE_ID_MAX ? TREE_ID_NOBODY : (gid_t)gid;
    losses->owners += uid > TREE_ID_MAX || gid > TREE_ID_MAX;
}

static void read_attributes(struct archive_entry *header, struct buffer *out)
{
    const char *name;
    const void *value;
    size_t size;

    archive_entry_xattr_reset(header);
    while (archive_entry_xattr_next(header, &name, &value, &size) == ARCHIVE_OK)
        if (attribute_is_kept(name)) {
            buffer_add_string(out, name);
            buffer_add_blob(out, cursor_of(value, size));
        }
}

static int give(struct archive *archive, struct archive_entry *header, struct entry_sink *sink,
                struct tar_losses *losses, struct error *err)
{
    _auto_buffer_ struct buffer path = {0}, link = {0}, attributes = {0};
    struct tree_entry entry = {.type = archive_entry_filetype(header),
                               .mode = archive_entry_perm(header) & MODE_BITS,
                               .mtime = {archive_entry_mtime(header), archive_entry_mtime_nsec(header)},
                               .next_piece = next_piece,
                               .source = archive};

    if (archive_entry_hardlink(header)) {
        entry.type = ENTRY_HARD_LINK;
        path_add(&link, archive_entry_hardlink(header));
    } else if (entry.type == S_IFLNK) {
        buffer_add_text(&link, archive_entry_symlink(header) ?: "");
    } else if (entry.type == S_IFREG) {
        entry.size = (uint64_t)archive_entry_size(header);
    } else if (entry.type != S_IFDIR && entry.type != S_IFIFO) {
        entry.type = ENTRY_DELETION;
        losses->devices++;
    }
    path_add(&path, archive_entry_pathname(header) ?: "");
    read_owner(header, &entry, losses);
    read_attributes(header, &attributes);
    entry.path = buffer_text(&path);
    entry.link = buffer_text(&link);
    entry.attributes = buffer_cursor(&attributes);
    if (attributes.size > ATTRIBUTES_SIZE_MAX)
        return error_set(err, -E2BIG, "the extended attributes of '%.300s' take more than %llu KiB",
                         entry.path, ATTRIBUTES_SIZE_MAX / KIB);
    return path_check(entry.path, err) ?: sink->take(sink, &entry, err);
}

int tar_read(int fd, enum tar_compression compression, struct entry_sink *sink, struct tar_losses *losses,
             struct error *err)
{
    _auto_(tar_free) struct archive *archive = NULL;
    struct archive_entry *header;
    int status;

    if (!open_tar(fd, compression, &archive))
        return tar_error(archive, READING, err);
    while ((status = next_header(archive, &header)) == ARCHIVE_OK) {
        int r = give(archive, header, sink, losses, err);

        if (r < 0)
            return r;
    }
    return status == ARCHIVE_EOF ? 0 : tar_error(archive, READING, err);
}

void tar_tell_losses(const struct tar_losses *losses)
{
    if (losses->devices > 0)
        tell("device nodes left out, since a sandbox has its own: %" PRIu64, losses->devices);
    if (losses->owners > 0)
        tell("files whose user or group is above %d, and has become %d: %" PRIu64, TREE_ID_MAX,
             TREE_ID_NOBODY, losses->owners);
}
