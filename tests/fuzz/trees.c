/* Trees on their way: our own stream of entries, tar archives, and the wildcards that choose from them. */
#include "fuzz.h"

#include "base/file.h"
#include "images/trees/tar.h"
#include "tree/match.h"
#include "tree/path.h"
#include "tree/stream.h"

#include <archive_entry.h>

struct checker {
    struct entry_sink sink;
    struct stream_writer writer;
};

static void require_clean(const char *path)
{
    _auto_free_ char *closed = xasprintf("%s/", path);

    require(*closed == '/' && !strstr(closed, "//") && !strstr(closed, "/./") && !strstr(closed, "/../"));
}

static int check_entry(struct entry_sink *sink, const struct tree_entry *entry, struct error *err)
{
    struct entry_sink *next = &((struct checker *)sink)->writer.sink;

    require_clean(entry->path);
    if (entry->type == ENTRY_HARD_LINK)
        require_clean(entry->link);
    require(!S_ISCHR(entry->type) && !S_ISBLK(entry->type) && entry->mode <= MODE_BITS);
    require(entry->uid <= TREE_ID_MAX && entry->gid <= TREE_ID_MAX);
    require(entry->size <= (entry->type == S_IFREG ? INT64_MAX : 0));
    /* An archive may describe its root, which no stream does. */
    return *entry->path ? next->take(next, entry, err) : 0;
}

/* Reads a stream or an archive, and adds its entries as a stream. */
static bool repack(struct cursor input, bool is_tar, struct buffer *out)
{
    _auto_close_ int from = memory_file(input), to = memory_file(LITERAL(""));
    struct checker checker = {.sink = {check_entry}};
    enum stream_shape shape;
    struct error err = {0};

    stream_writer_start(&checker.writer, to, STREAM_SEVERAL);
    int r = (is_tar ? tar_read(from, TAR_PLAIN, &checker.sink, &(struct tar_losses){0}, &err)
                    : stream_read_entries(from, &shape, &checker.sink, &err))
                ?: stream_writer_finish(&checker.writer, &err);
    stream_writer_free(&checker.writer);
    require(lseek(to, 0, SEEK_SET) == 0 && fd_read_all(to, GIB, out) == 0);
    return accepted(r, &err);
}

/* The same entries always give the same bytes, and no start of those passes for the whole. */
static bool repacks(struct cursor input, bool is_tar)
{
    _auto_buffer_ struct buffer once = {0}, twice = {0};

    if (!repack(input, is_tar, &once))
        return false;
    require(repack(buffer_cursor(&once), false, &twice));
    require(same_bytes(buffer_cursor(&once), buffer_cursor(&twice)));
    require(!repack(cursor_of(once.data, input.size * 31 % once.size), false, &twice));
    return true;
}

static bool run_stream(struct cursor input)
{
    return repacks(input, false);
}

/* No mutation would hit on a header's checksum, so the first two headers get theirs. */
static bool run_tar(struct cursor input)
{
    _auto_buffer_ struct buffer tar = {0};

    buffer_add_cursor(&tar, input);
    for (size_t start = 0; start + 512 <= tar.size && start <= 1024; start += 1024) {
        char *header = (char *)tar.data + start;
        unsigned sum = 0;

        if (!*header)
            break;
        memset(header + 148, ' ', 8);
        for (size_t i = 0; i < 512; i++)
            sum += (uint8_t)header[i];
        snprintf(header + 148, 7, "%06o", sum);
    }
    return repacks(buffer_cursor(&tar), true);
}

static void add_tar(struct buffer *out, mode_t type)
{
    struct archive *archive = archive_write_new();
    struct archive_entry *header = archive_entry_new();
    size_t size;

    archive_write_set_format_pax_restricted(archive);
    archive_write_set_bytes_per_block(archive, 0);
    archive_write_open_memory(archive, buffer_reserve(out, 4 * KIB), 4 * KIB, &size);
    archive_entry_set_pathname(header, "./a/../../b");
    archive_entry_set_mode(header, (type == ENTRY_HARD_LINK ? S_IFREG : type) | 04755);
    archive_entry_set_uid(header, 70000);
    if (type == S_IFREG) {
        archive_entry_set_size(header, 5);
        archive_entry_xattr_add_entry(header, "user.a", "b", 1);
    } else if (type == S_IFLNK) {
        archive_entry_set_symlink(header, "../c");
    } else if (type == ENTRY_HARD_LINK) {
        archive_entry_set_hardlink(header, "../c");
    }
    require(archive_write_header(archive, header) == ARCHIVE_OK);
    archive_write_data(archive, "hello", 5);
    archive_write_free(archive);
    archive_entry_free(header);
    buffer_commit(out, size);
}

static void sow_each_type(bool as_tar)
{
    static const mode_t types[] = {S_IFREG, S_IFDIR, S_IFLNK, S_IFCHR, ENTRY_HARD_LINK};

    for (size_t i = 0; i < ARRAY_SIZE(types); i++) {
        _auto_buffer_ struct buffer tar = {0}, stream = {0};

        add_tar(&tar, types[i]);
        require(repack(buffer_cursor(&tar), true, &stream));
        sow(buffer_cursor(as_tar ? &tar : &stream));
    }
}

static void sow_stream(void)
{
    sow_each_type(false);
}

static void sow_tar(void)
{
    sow_each_type(true);
}

/* A pattern, a NUL, and a path. A walk goes no further where nothing can match. */
static bool run_wildcards(struct cursor input)
{
    _auto_free_ char *first = take_text(&input), *second = take_text(&input);
    _auto_buffer_ struct buffer pattern = {0}, path = {0};

    path_add(&pattern, first);
    path_add(&path, second);
    require_clean(buffer_text(&path));
    if (match_path(buffer_text(&pattern), buffer_text(&path)) != MATCH_WHOLE)
        return false;
    for (; path.size > 0; path_go_up(&path))
        require(match_path(buffer_text(&pattern), buffer_text(&path)) != MATCH_NEVER);
    return true;
}

static void sow_wildcards(void)
{
    sow(LITERAL("src/**/[^x-z\\]]?*.\\c\0./src/a/../b/c/m\xC3\xA9in.c"));
}

FUZZ_TARGET(trees, 4000, {'s', run_stream, sow_stream}, {'t', run_tar, sow_tar},
            {'w', run_wildcards, sow_wildcards})
