/* The tools that read a file and list a folder. */
#include "api/mcp/target.h"
#include "api/mcp/tools.h"
#include "api/request.h"
#include "base/base64.h"
#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>

#define OFFSET_MAX (1LL << 50)
#define SKIPPED_SIZE_MAX (256 * MIB)
#define DEPTH_MAX 8
/* More than a page can take, so that no character is cut where the reading stops. */
#define READ_SIZE (PAGE_SIZE_MAX + 4)

struct reading {
    struct inner inner;
    struct buffer bytes;
    uint64_t offset; /* of those in the file */
    bool has_all;
};

static void reading_free(struct reading *reading)
{
    inner_close(&reading->inner);
    buffer_free(&reading->bytes);
}

static int read_more_than(struct reading *reading, size_t size, struct error *err)
{
    while (!reading->has_all && reading->bytes.size <= size) {
        struct cursor piece;
        int r = http_read_body(&reading->inner.reader, &piece, err);

        if (r < 0)
            return r;
        if (r > 0)
            buffer_add_cursor(&reading->bytes, piece);
        reading->has_all = r == 0;
    }
    return 0;
}

static int skip_to_line(struct reading *reading, int64_t wanted, struct error *err)
{
    char line_end = text_line_end(buffer_cursor(&reading->bytes));
    int64_t line = 1;

    for (uint64_t skipped = 0; skipped < SKIPPED_SIZE_MAX;) {
        struct cursor rest = buffer_cursor(&reading->bytes), ignored;

        while (line < wanted && cursor_until(&rest, cursor_of(&line_end, 1), &ignored))
            line++;

        size_t size = reading->bytes.size - (line == wanted ? rest.size : 0);
        buffer_drop_front(&reading->bytes, size);
        reading->offset += size;
        skipped += size;
        if (line < wanted && reading->has_all)
            return error_set(err, -ERANGE, "there is no line %" PRId64 ": the file ends in line %" PRId64,
                             wanted, line);

        int r = read_more_than(reading, READ_SIZE, err);
        if (r < 0 || line == wanted)
            return r;
    }
    return error_set(err, -EFBIG,
                     "line %" PRId64 " is not within %llu MiB: use offset, or sed in run_command", wanted,
                     SKIPPED_SIZE_MAX / MIB);
}

static int show_image(struct job *job, struct reading *reading, struct error *err)
{
    if (read_more_than(reading, IMAGES_SIZE_MAX, err) < 0)
        return err->code;
    if (!job_add_image(job, buffer_cursor(&reading->bytes)))
        return error_set(err, -EFBIG, "the image is larger than %llu MiB: make a smaller copy, and read that",
                         IMAGES_SIZE_MAX / MIB);
    remark_add(&job->remarks, "an image of %zu bytes", reading->bytes.size);
    return 0;
}

static struct cursor first_lines(struct cursor bytes, int64_t count)
{
    char line_end = text_line_end(bytes);
    struct cursor rest = bytes, ignored;

    while (count > 0 && cursor_field(&rest, line_end, &ignored))
        count--;
    return cursor_take(&bytes, bytes.size - rest.size);
}

static void show_page(struct job *job, const struct reading *reading, bool as_base64)
{
    struct cursor wanted = first_lines(buffer_cursor(&reading->bytes), job_number(job, "lines", INT64_MAX));
    _auto_buffer_ struct buffer text = {0};
    size_t size = wanted.size;

    if (as_base64)
        base64_encode(&text, cursor_take(&wanted, PAGE_SIZE_MAX / 4 * 3));
    else
        readable_add(&text, &wanted, PAGE_SIZE_MAX);
    size -= wanted.size;
    transcript_add(&job->output, buffer_cursor(&text));
    if (!as_base64 && text.size != size)
        remark_add(&job->remarks, "control characters and bytes that are not UTF-8 are shown as \\xNN: "
                                  "base64=true gives the exact bytes");
    if (size < reading->bytes.size)
        remark_add(&job->remarks, "the file goes on: read_file with offset=%" PRIu64 " reads on",
                   reading->offset + size);
    else if (size == 0)
        remark_add(&job->remarks, reading->offset > 0 ? "the file ends here" : "the file is empty");
}

static int read_file(struct job *job, struct error *err)
{
    _auto_(reading_free) struct reading reading = {.offset = (uint64_t)job_number(job, "offset", 0)};
    _auto_free_ char *range = xasprintf("Range: bytes=%" PRIu64 "-\r\n", reading.offset);
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(TIMEOUT_SECONDS_DEFAULT * 1000LL);
    bool as_base64 = job_flag(job, "base64", false);

    if (target_file(job, "GET", reading.offset > 0 ? range : "", (struct cursor){0}, &reading.inner, err) <
            0 ||
        read_more_than(&reading, READ_SIZE, err) < 0)
        return err->code;
    if (!as_base64 && reading.offset == 0 && image_type(buffer_cursor(&reading.bytes)))
        return show_image(job, &reading, err);
    if (skip_to_line(&reading, job_number(job, "line", 1), err) < 0)
        return err->code;
    show_page(job, &reading, as_base64);
    return 0;
}

const struct tool read_file_tool = {
    .name = "read_file",
    .description =
        "Reads a file in the sandbox, a page at a time. A PNG, JPEG, GIF or WebP comes as an image.",
    .parameters = {{"path", PARAMETER_TEXT, true, "The file, absolute or from the working folder", 0, 0},
                   {"line", PARAMETER_NUMBER, false, "The first line to show, counted from 1", 1, INT32_MAX},
                   {"lines", PARAMETER_NUMBER, false, "The most lines to show", 1, INT32_MAX},
                   {"offset", PARAMETER_NUMBER, false, "The byte to start at, as an earlier page gave it", 0,
                    OFFSET_MAX},
                   {"base64", PARAMETER_FLAG, false, "Give the bytes in base64", 0, 0}},
    .needs_sandbox = true,
    .only_reads = true,
    .work = read_file,
};

static int compare_paths(const void *a, const void *b)
{
    return strcmp(json_get_text(*(json_t *const *)a, "path"), json_get_text(*(json_t *const *)b, "path"));
}

static void add_entry(const json_t *entry, struct buffer *out)
{
    buffer_printf(out, "%s %10s ", json_get_text(entry, "permissions"), json_get_text(entry, "size"));
    text_add_printable(out, cursor_of_string(json_get_text(entry, "path")));
    if (*json_get_text(entry, "linkText")) {
        buffer_add_text(out, " -> ");
        text_add_printable(out, cursor_of_string(json_get_text(entry, "linkText")));
    } else if (text_equal(json_get_text(entry, "type"), "FILE_TYPE_DIRECTORY")) {
        buffer_add_text(out, "/");
    }
    buffer_add_text(out, "\n");
}

static int list_files(struct job *job, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(TIMEOUT_SECONDS_DEFAULT * 1000LL);
    _auto_buffer_ struct buffer path = {0}, text = {0};
    _auto_inner_ struct inner inner = {0};
    _auto_json_ json_t *listing = NULL;

    target_add_path(job, job_text(job, "path"), &path);

    int r = target_post(job, ENVD_PORT, "/filesystem.Filesystem/ListDir",
                        json_pack("{ss sI}", "path", buffer_text(&path), "depth",
                                  (json_int_t)job_number(job, "depth", 1)),
                        &inner, err)
                ?: inner_read_json(&inner, &listing, err);
    if (r == -EMSGSIZE)
        return error_set(err, r, "there are too many entries to list: lower depth, or use search_files");
    if (r < 0)
        return r;

    const json_t *entries = json_object_get(listing, "entries");
    size_t count = json_array_size(entries);
    _auto_free_ json_t **sorted = xcalloc(count + 1, sizeof(json_t *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = json_array_get(entries, i);
    qsort(sorted, count, sizeof(json_t *), compare_paths);
    for (size_t i = 0; i < count; i++)
        add_entry(sorted[i], &text);
    if (count == 0)
        remark_add(&job->remarks, "the folder is empty");
    return job_print(job, buffer_cursor(&text), err);
}

const struct tool list_files_tool = {
    .name = "list_files",
    .description = "Lists a folder in the sandbox: the permissions, size in bytes and path of each entry.",
    .parameters = {{"path", PARAMETER_TEXT, false, "The folder. Default: the working folder", 0, 0},
                   {"depth", PARAMETER_NUMBER, false, "How many levels to list. Default: 1", 1, DEPTH_MAX}},
    .needs_sandbox = true,
    .only_reads = true,
    .work = list_files,
};
