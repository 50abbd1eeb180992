/* The tools that change a file. */
#include "api/e2b/files.h"
#include "api/mcp/target.h"
#include "api/mcp/tools.h"
#include "base/base64.h"
#include "base/text.h"

#define EDITED_SIZE_MAX (4 * MIB)

static struct job *find_rival(const struct job *job)
{
    list_for_each (struct job, other, &jobs, link)
        if (!other->has_ended && other->path.size > 0 && text_equal(target_id(other), target_id(job)) &&
            text_equal(path_last_name(buffer_text(&other->path)), path_last_name(job_text(job, "path"))))
            return job_ref(other);
    return NULL;
}

/*
 * Models send several edits of one file at once, and each must see the one before. Only the guest knows which
 * paths are the same file, so all of the same last name take turns.
 */
static int take_turn(struct job *job, struct error *err)
{
    for (;;) {
        _auto_job_ struct job *rival = find_rival(job);

        if (!rival)
            break;
        if (job_await_end(rival) < 0)
            return error_set(err, -ECANCELED, "the job was stopped");
    }
    target_add_path(job, job_text(job, "path"), &job->path);
    return 0;
}

static int upload(struct job *job, struct cursor content, struct error *err)
{
    _auto_inner_ struct inner inner = {0};

    job->is_writing = true;
    return target_file(job, "POST", "", content, &inner, err);
}

static int write_file(struct job *job, struct error *err)
{
    struct cursor given = cursor_of_string(job_text(job, "content"));
    _auto_buffer_ struct buffer content = {0};

    if (!job_flag(job, "base64", false))
        buffer_add_cursor(&content, given);
    else if (!base64_decode(&content, cursor_trim(given)))
        return error_set(err, -EINVAL, "content is not base64: mend it, or leave base64 out");
    if (take_turn(job, err) < 0 || upload(job, buffer_cursor(&content), err) < 0)
        return err->code;
    remark_add(&job->remarks, "wrote %zu bytes to %s", content.size, buffer_text(&job->path));
    return 0;
}

const struct tool write_file_tool = {
    .name = "write_file",
    .description = "Writes a whole file in the sandbox, and makes the folders above it.",
    .parameters = {{"path", PARAMETER_TEXT, true, "The file, absolute or from the working folder", 0, 0},
                   {"content", PARAMETER_TEXT, true, "All that it is to hold", 0, 0},
                   {"base64", PARAMETER_FLAG, false, "Whether content is bytes in base64", 0, 0}},
    .needs_sandbox = true,
    .work = write_file,
};

/* Returns how many it replaced. It stops once the result is too large to be written. */
static size_t replace(struct cursor text, struct cursor old, struct cursor new, struct buffer *out)
{
    size_t count = 0;

    for (struct cursor before; out->size <= 2 * EDITED_SIZE_MAX && cursor_until(&text, old, &before);
         count++) {
        buffer_add_cursor(out, before);
        buffer_add_cursor(out, new);
    }
    buffer_add_cursor(out, text);
    return count;
}

static bool holds(struct cursor text, struct cursor part)
{
    struct cursor before;

    return cursor_until(&text, part, &before);
}

static void add_with_line_ends(const char *text, const char *line_end, struct buffer *out)
{
    for (struct cursor rest = cursor_of_string(text); rest.size > 0;)
        if (*line_end && (cursor_accept(&rest, "\r\n") || cursor_accept(&rest, "\n")))
            buffer_add_text(out, line_end);
        else
            buffer_add_cursor(out, cursor_take(&rest, 1));
}

/* A model writes line feeds whatever the file has. Returns what to put in their place, or "". */
static const char *line_end_for(struct cursor file, const char *old_text)
{
    if (strchr(old_text, '\n') && !strchr(old_text, '\r') && holds(file, cursor_of_string(old_text)))
        return "";
    return holds(file, cursor_of_string("\r\n")) ? "\r\n" : text_line_end(file) == '\r' ? "\r" : "";
}

static int download(const struct job *job, struct buffer *out, struct error *err)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(TIMEOUT_SECONDS_DEFAULT * 1000LL);
    _auto_inner_ struct inner inner = {0};
    int r = target_file(job, "GET", "", (struct cursor){0}, &inner, err)
                ?: inner_read_all(&inner, EDITED_SIZE_MAX, out, err);

    return r == -EMSGSIZE ? error_set(err, r, "the file is larger than %llu MiB: change it with run_command",
                                      EDITED_SIZE_MAX / MIB)
                          : r;
}

static int edit_file(struct job *job, struct error *err)
{
    _auto_buffer_ struct buffer before = {0}, after = {0}, old = {0}, new = {0};

    if (!*job_text(job, "old_text"))
        return error_set(err, -EINVAL, "old_text is empty: quote the text to replace, or use write_file");
    if (take_turn(job, err) < 0 || download(job, &before, err) < 0)
        return err->code;

    const char *line_end = line_end_for(buffer_cursor(&before), job_text(job, "old_text"));
    add_with_line_ends(job_text(job, "old_text"), line_end, &old);
    add_with_line_ends(job_text(job, "new_text"), line_end, &new);

    size_t count = replace(buffer_cursor(&before), buffer_cursor(&old), buffer_cursor(&new), &after);
    if (count == 0)
        return error_set(err, -ENOENT, "old_text is not in the file: read it again, and quote it exactly");
    if (count > 1 && !job_flag(job, "replace_all", false))
        return error_set(err, -EINVAL,
                         "old_text is in the file %zu times: quote more around it, or set replace_all",
                         count);
    if (after.size > 2 * EDITED_SIZE_MAX)
        return error_set(err, -EFBIG, "the file would grow past %llu MiB: change it with run_command",
                         2 * EDITED_SIZE_MAX / MIB);
    if (upload(job, buffer_cursor(&after), err) < 0)
        return err->code;
    remark_add(&job->remarks, "replaced %zu in %s", count, buffer_text(&job->path));
    return 0;
}

const struct tool edit_file_tool = {
    .name = "edit_file",
    .description =
        "Replaces a piece of text in a file in the sandbox. The rest of the file, and the kind of line "
        "ends that it has, stay as they are.",
    .parameters = {{"path", PARAMETER_TEXT, true, "The file, absolute or from the working folder", 0, 0},
                   {"old_text", PARAMETER_TEXT, true, "The exact text to replace, which must occur once", 0,
                    0},
                   {"new_text", PARAMETER_TEXT, true, "What to put in its place", 0, 0},
                   {"replace_all", PARAMETER_FLAG, false, "Replace it wherever it occurs", 0, 0}},
    .needs_sandbox = true,
    .work = edit_file,
};
