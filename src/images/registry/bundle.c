#include "images/registry/bundle.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "images/images.h"
#include "images/registry/store.h"

#include <archive.h>
#include <archive_entry.h>

#define ENTRIES_MAX 16384
#define PATH_LENGTH_MAX 512
#define LINKS_MAX 8
#define TEXTS_SIZE_MAX (32 * MIB)
/* Beside the image that is wanted, an archive may hold others. */
#define IMAGES_AT_MAX_SIZE 4
#define PROGRESS_EVERY_MS 250
#define BLOCK_SIZE (64 * KIB)

static void close_reader(struct archive **reader)
{
    archive_read_free(*reader);
}

static int explain(struct archive *reader, struct error *err)
{
    return error_set(err, -EBADMSG, "it is damaged, cut off or not a tar archive (%s)",
                     archive_error_string(reader) ?: "it ends too soon");
}

static int open_reader(const char *path, struct archive **reader, struct error *err)
{
    if (access(path, R_OK) < 0)
        return error_errno(err, "read it");
    *reader = archive_read_new();
    if (!*reader)
        return error_set(err, -ENOMEM, "cannot start libarchive");
    archive_read_support_format_tar(*reader);
    archive_read_support_filter_gzip(*reader);
    archive_read_support_filter_zstd(*reader);
    return archive_read_open_filename(*reader, path, BLOCK_SIZE) == ARCHIVE_OK ? 0 : explain(*reader, err);
}

/* Without empty parts, "." and "..". A relative path starts in the folder of `from`. */
static char *clean_path(const char *from, const char *path)
{
    _auto_free_ char *whole = xasprintf("%s/../%s", *path == '/' ? "" : from, path);
    struct cursor rest = cursor_of_string(whole), part;
    _auto_buffer_ struct buffer clean = {0};

    while (cursor_field(&rest, '/', &part)) {
        const char *text = buffer_text(&clean);

        if (cursor_equals(part, ".."))
            buffer_truncate(&clean, (size_t)((strrchr(text, '/') ?: text) - text));
        else if (part.size > 0 && !cursor_equals(part, "."))
            buffer_printf(&clean, "%s%.*s", clean.size > 0 ? "/" : "", (int)part.size, part.data);
    }
    return xstrdup(buffer_text(&clean));
}

/* Leaves `text` empty if the file does not start as an object or an array does. */
static int read_if_json(struct archive *reader, struct buffer *text, struct error *err)
{
    for (;;) {
        uint8_t bytes[4 * KIB];
        la_ssize_t n = archive_read_data(reader, bytes, sizeof bytes);

        if (n <= 0)
            return n < 0 ? explain(reader, err) : 0;
        if (text->size == 0 && (!bytes[0] || !strchr("{[ \t\r\n\xEF", bytes[0])))
            return 0;
        buffer_add(text, bytes, (size_t)n);
    }
}

static int list_entry(struct archive *reader, struct archive_entry *entry, struct bundle_file *file,
                      struct error *err)
{
    const char *path = archive_entry_pathname(entry) ?: "";
    const char *hard = archive_entry_hardlink(entry), *soft = archive_entry_symlink(entry);

    if (strlen(path) > PATH_LENGTH_MAX || strlen(hard ?: soft ?: "") > PATH_LENGTH_MAX)
        return error_set(err, -ENAMETOOLONG, "it holds a name of more than %d bytes", PATH_LENGTH_MAX);
    if (!hard && !soft && archive_entry_filetype(entry) != AE_IFREG)
        return 0;
    file->path = clean_path("", path);
    if (hard || soft) {
        file->target = hard ? clean_path("", hard) : clean_path(file->path, soft);
        return 0;
    }
    return file->size <= DOCUMENT_SIZE_MAX ? read_if_json(reader, &file->text, err) : 0;
}

int bundle_open(const char *path, uint64_t max_size, struct bundle *bundle, struct error *err)
{
    _auto_(close_reader) struct archive *reader = NULL;
    uint64_t room = IMAGES_AT_MAX_SIZE * max_size + TEXTS_SIZE_MAX, texts_size = 0;
    struct archive_entry *entry;
    char limit[SIZE_TEXT_SIZE];

    bundle->path = path;
    bundle->files = xcalloc(ENTRIES_MAX, sizeof *bundle->files);
    if (open_reader(path, &reader, err) < 0)
        return err->code;
    for (int status; (status = archive_read_next_header(reader, &entry)) != ARCHIVE_EOF;) {
        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return explain(reader, err);
        if (bundle->count == ENTRIES_MAX)
            return error_set(err, -EFBIG, "it has more than %d entries, which no archive of images has",
                             ENTRIES_MAX);

        struct bundle_file *file = &bundle->files[bundle->count++];
        file->size = (uint64_t)archive_entry_size(entry);
        if (file->size > room)
            return error_set(err, -EFBIG, "it holds far more than %s (template.max_size)",
                             units_format_size(max_size, limit));
        room -= file->size;
        if (list_entry(reader, entry, file, err) < 0)
            return err->code;
        texts_size += file->text.size;
        if (texts_size > TEXTS_SIZE_MAX)
            return error_set(err, -EFBIG, "it holds more than %llu MiB of JSON", TEXTS_SIZE_MAX / MIB);
    }
    return 0;
}

void bundle_free(struct bundle *bundle)
{
    for (size_t i = 0; i < bundle->count; i++) {
        free(bundle->files[i].path);
        free(bundle->files[i].target);
        buffer_free(&bundle->files[i].text);
    }
    free(bundle->files);
    *bundle = (struct bundle){0};
}

/* As when tar unpacks, the last of a name counts. */
static struct bundle_file *find_entry(const struct bundle *bundle, const char *path)
{
    for (size_t i = bundle->count; i-- > 0;)
        if (bundle->files[i].path && text_equal(bundle->files[i].path, path))
            return &bundle->files[i];
    return NULL;
}

struct bundle_file *bundle_find(const struct bundle *bundle, const char *path)
{
    _auto_free_ char *clean = clean_path("", path);
    struct bundle_file *file = find_entry(bundle, clean);

    for (int links = 0; file && file->target; links++)
        file = links < LINKS_MAX ? find_entry(bundle, file->target) : NULL;
    return file;
}

static bool starts_compressed(struct cursor start)
{
    return cursor_accept(&start, "\x1F\x8B") || cursor_accept(&start, "\x28\xB5\x2F\xFD");
}

static int copy_file(struct archive *reader, const char *item, struct bundle_file *file,
                     struct store_draft *draft, struct error *err)
{
    _auto_(blob_hash_free) struct blob_hash hash = {0};
    uint8_t block[BLOCK_SIZE];
    int64_t told_ms = 0;

    for (la_ssize_t n; (n = archive_read_data(reader, block, sizeof block)) != 0;) {
        if (n < 0)
            return explain(reader, err);

        struct cursor bytes = cursor_of(block, (size_t)n);
        if (draft->size == 0)
            file->is_compressed = starts_compressed(bytes);
        if (store_draft_write(draft, bytes, err) < 0)
            return err->code;
        blob_hash_add(&hash, bytes);
        if (clock_monotonic_ms() - told_ms >= PROGRESS_EVERY_MS || draft->size == file->size) {
            tell_progress(item, draft->size, file->size);
            told_ms = clock_monotonic_ms();
        }
    }
    file->blob = blob_hash_finish(&hash);
    return 0;
}

int bundle_store_wanted(struct bundle *bundle, int store_fd,
                        int (*check)(const struct bundle_file *file, void *context, struct error *err),
                        void *context, struct error *err)
{
    _auto_(close_reader) struct archive *reader = NULL;
    size_t end = bundle->count, stored = 0;

    while (end > 0 && !bundle->files[end - 1].wanted)
        end--;
    if (open_reader(bundle->path, &reader, err) < 0)
        return err->code;
    for (size_t i = 0; i < end; i++) {
        _auto_(store_draft_drop) struct store_draft draft = {0};
        struct bundle_file *file = &bundle->files[i];
        struct archive_entry *entry;
        int status = archive_read_next_header(reader, &entry);

        if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
            return explain(reader, err);
        if (!file->wanted)
            continue;
        if ((uint64_t)archive_entry_size(entry) != file->size)
            return error_set(err, -ESTALE, "it changed while it was read");

        _auto_free_ char *item = xasprintf("layer %zu", ++stored);
        if (store_draft_begin(store_fd, file->size, &draft, err) < 0 ||
            copy_file(reader, item, file, &draft, err) < 0 || check(file, context, err) < 0 ||
            store_draft_keep_blob(&draft, &file->blob, err) < 0)
            return err->code;
    }
    return 0;
}
