#include "cli/workspace/patch.h"

#include "base/file.h"
#include "base/text.h"
#include "cli/workspace/host_tool.h"

#include <openssl/evp.h>
#include <openssl/sha.h>
#include <zlib.h>

#define FILE_SIZE_MAX (512 * MIB) /* git apply takes no patch of a gibibyte */
#define BINARY_LINE_SIZE 52

static void add_name(struct buffer *out, const char *prefix, const char *path)
{
    bool is_plain = true;

    for (const uint8_t *c = (const uint8_t *)path; *c; c++)
        is_plain &= *c > ' ' && *c < 0x7F && *c != '"' && *c != '\\';
    buffer_printf(out, "%s%s", is_plain ? "" : "\"", prefix);
    for (const uint8_t *c = (const uint8_t *)path; *c; c++)
        buffer_printf(out, *c < ' ' || *c >= 0x7F || *c == '"' || *c == '\\' ? "\\%03o" : "%c", *c);
    buffer_add_text(out, is_plain ? "" : "\"");
}

static void add_label(struct buffer *out, const char *mark, const char *prefix, const char *path,
                      const struct version *version)
{
    buffer_add_text(out, mark);
    add_name(out, version->mode ? prefix : "", version->mode ? path : "/dev/null");
    buffer_add_text(out, "\n");
}

/* git applies a binary patch only to the very bytes that it names. */
static void add_object_id(struct buffer *out, const struct version *version)
{
    uint8_t digest[SHA_DIGEST_LENGTH] = {0};
    char header[32], hex[2 * sizeof digest + 1];
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t header_size = (size_t)snprintf(header, sizeof header, "blob %zu", version->bytes.size) + 1;

    if (version->mode && (!context || !EVP_DigestInit(context, EVP_sha1()) ||
                          !EVP_DigestUpdate(context, header, header_size) ||
                          !EVP_DigestUpdate(context, version->bytes.data, version->bytes.size) ||
                          !EVP_DigestFinal(context, digest, NULL)))
        abort();
    EVP_MD_CTX_free(context);
    hex_format(cursor_of(digest, sizeof digest), hex);
    buffer_add_text(out, hex);
}

static void add_base85_line(struct buffer *out, struct cursor bytes)
{
    static const char digits[] =
        "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

    buffer_add_u8(out, (uint8_t)(bytes.size <= 26 ? 'A' + bytes.size - 1 : 'a' + bytes.size - 27));
    while (bytes.size > 0) {
        uint32_t value = 0;
        char group[5];

        cursor_copy(&bytes, &value, MIN_OF(bytes.size, sizeof value));
        value = be32toh(value);
        for (size_t i = sizeof group; i-- > 0; value /= 85)
            group[i] = digits[value % 85];
        buffer_add(out, group, sizeof group);
    }
    buffer_add_text(out, "\n");
}

static void add_literal(struct buffer *out, struct cursor bytes)
{
    _auto_buffer_ struct buffer packed = {0};
    uLongf size = compressBound(bytes.size);

    if (compress(buffer_reserve(&packed, size), &size, bytes.data, bytes.size) != Z_OK)
        abort();
    buffer_commit(&packed, size);
    buffer_printf(out, "literal %zu\n", bytes.size);
    for (struct cursor rest = buffer_cursor(&packed); rest.size > 0;)
        add_base85_line(out, cursor_take(&rest, BINARY_LINE_SIZE));
    buffer_add_text(out, "\n");
}

static size_t count_lines(struct cursor text)
{
    size_t count = 0;

    for (struct cursor line; cursor_field(&text, '\n', &line);)
        count++;
    return count;
}

static void add_all_lines(struct buffer *out, char mark, struct cursor text)
{
    for (struct cursor rest = text, line; cursor_field(&rest, '\n', &line);) {
        buffer_add_u8(out, (uint8_t)mark);
        buffer_add_cursor(out, line);
        buffer_add_text(out, "\n");
    }
    if (text.size > 0 && text.data[text.size - 1] != '\n')
        buffer_add_text(out, "\\ No newline at end of file\n");
}

static int add_compared_lines(struct buffer *out, struct cursor before, struct cursor after,
                              struct error *err)
{
    _auto_close_ int old_fd = memory_file(before), new_fd = memory_file(after),
                     result_fd = memory_file(cursor_of_string(""));
    _auto_buffer_ struct buffer result = {0};

    if (old_fd < 0 || new_fd < 0 || result_fd < 0)
        return error_errno(err, "make a file in memory");

    const struct host_tool diff = {
        .words = (const char *const[]){"diff", "-a", "-u", "/dev/fd/3", "/dev/fd/4", NULL},
        .fds = {[1] = result_fd, [3] = old_fd, [4] = new_fd},
        .highest_success = 1};
    if (host_tool_run(&diff, err) < 0)
        return err->code;
    if (lseek(result_fd, 0, SEEK_SET) < 0 || fd_read_all(result_fd, 4 * FILE_SIZE_MAX, &result) < 0)
        return error_set(err, -EIO, "cannot read what diff printed");

    struct cursor hunks = buffer_cursor(&result), labels;
    if (!cursor_until(&hunks, cursor_of_string("\n@@"), &labels))
        return error_set(err, -EIO, "diff found no lines that differ");
    buffer_add_text(out, "@@");
    buffer_add_cursor(out, hunks);
    return 0;
}

static int add_hunks(struct buffer *out, struct cursor before, struct cursor after, struct error *err)
{
    if (before.size > 0 && after.size > 0)
        return add_compared_lines(out, before, after, err);
    buffer_printf(out, "@@ -%d,%zu +%d,%zu @@\n", before.size > 0, count_lines(before), after.size > 0,
                  count_lines(after));
    add_all_lines(out, '-', before);
    add_all_lines(out, '+', after);
    return 0;
}

static bool is_binary(struct cursor bytes)
{
    return memchr(bytes.data, 0, bytes.size) != NULL;
}

static int add_file(const char *path, const struct version *before, const struct version *after,
                    struct buffer *out, struct error *err)
{
    mode_t old_mode = git_mode_of(before->mode), new_mode = git_mode_of(after->mode);
    bool has_same_bytes = before->bytes.size == after->bytes.size &&
                          memcmp(before->bytes.data, after->bytes.data, after->bytes.size) == 0;

    if (has_same_bytes && old_mode == new_mode)
        return 0;
    buffer_add_text(out, "diff --git ");
    add_name(out, "a/", path);
    buffer_add_text(out, " ");
    add_name(out, "b/", path);
    if (!old_mode || !new_mode)
        buffer_printf(out, "\n%s file mode %o", old_mode ? "deleted" : "new", old_mode ?: new_mode);
    else if (old_mode != new_mode)
        buffer_printf(out, "\nold mode %o\nnew mode %o", old_mode, new_mode);
    buffer_add_text(out, "\n");
    if (has_same_bytes && old_mode && new_mode)
        return 0;

    buffer_add_text(out, "index ");
    add_object_id(out, before);
    buffer_add_text(out, "..");
    add_object_id(out, after);
    if (old_mode == new_mode)
        buffer_printf(out, " %o", new_mode);
    buffer_add_text(out, "\n");
    if (has_same_bytes)
        return 0;
    if (is_binary(before->bytes) || is_binary(after->bytes)) {
        buffer_add_text(out, "GIT binary patch\n");
        add_literal(out, after->bytes);
        add_literal(out, before->bytes);
        return 0;
    }
    add_label(out, "--- ", "a/", path, before);
    add_label(out, "+++ ", "b/", path, after);
    return add_hunks(out, before->bytes, after->bytes, err);
}

int patch_add(const struct change *change, struct buffer *out, struct error *err)
{
    const struct version nothing = {.bytes = cursor_of_string("")};
    const struct version *before = S_ISDIR(change->before.mode) ? &nothing : &change->before;
    const struct version *after = S_ISDIR(change->after.mode) ? &nothing : &change->after;
    const char *path = change->path;
    int r;

    if (before->bytes.size > FILE_SIZE_MAX || after->bytes.size > FILE_SIZE_MAX)
        r = error_set(err, -EFBIG, "it is larger than %llu MiB: use \"hutch apply\"", FILE_SIZE_MAX / MIB);
    else if (before->mode && after->mode && S_ISLNK(before->mode) != S_ISLNK(after->mode))
        r = add_file(path, before, &nothing, out, err) ?: add_file(path, &nothing, after, out, err);
    else
        r = add_file(path, before, after, out, err);
    if (r < 0)
        error_prepend(err, "cannot make a patch for %.200s", path);
    return r;
}
