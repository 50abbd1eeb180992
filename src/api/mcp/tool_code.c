/* The tool that runs a cell in the code interpreter. Its reply is the guest's own writing. */
#include "api/mcp/obstacles.h"
#include "api/mcp/target.h"
#include "api/mcp/tools.h"
#include "api/request.h"
#include "base/base64.h"
#include "base/text.h"

#define LINE_SIZE_MAX (8 * MIB)
#define FIELDS_MAX 64

/*
 * One line of the reply, with null in the place of every nested value. Those are a table's or a chart's
 * data, which a model does not need and which can be far too large to parse.
 */
struct flat_line {
    struct buffer text;
    size_t depth, commas;
    bool in_string, is_escaped, is_too_large;
};

struct cell {
    struct job *job;
    struct flat_line line;
    size_t images_left_out, lines_left_out;
    bool has_ended;
};

static void flatten(struct flat_line *line, uint8_t c)
{
    bool is_kept = line->depth < 2;

    if (line->in_string) {
        line->in_string = line->is_escaped || c != '"';
        line->is_escaped = !line->is_escaped && c == '\\';
    } else if (c == '"') {
        line->in_string = true;
    } else if (c == '{' || c == '[') {
        is_kept = ++line->depth < 2;
        if (line->depth == 2 && !line->is_too_large)
            buffer_add_text(&line->text, "null");
    } else if ((c == '}' || c == ']') && line->depth > 0) {
        line->depth--;
    } else if (c == ',') {
        line->commas += is_kept;
    }
    line->is_too_large |= line->text.size > LINE_SIZE_MAX || line->commas > FIELDS_MAX;
    if (is_kept && !line->is_too_large)
        buffer_add_u8(&line->text, c);
}

static struct cursor field_of(const json_t *event, const char *name)
{
    const json_t *value = json_object_get(event, name);

    return cursor_of(json_string_value(value), json_string_length(value));
}

static int print_line(struct job *job, struct cursor text, struct error *err)
{
    return job_print(job, text, err) ?: text.size > 0 ? job_print(job, cursor_of_string("\n"), err) : 0;
}

static int take_result(struct cell *cell, const json_t *event, struct error *err)
{
    struct cursor picture =
        field_of(event, "png").size > 0 ? field_of(event, "png") : field_of(event, "jpeg");
    _auto_buffer_ struct buffer bytes = {0};

    if (picture.size > 0 && base64_decode(&bytes, cursor_trim(picture)) &&
        job_add_image(cell->job, buffer_cursor(&bytes)))
        return 0;
    cell->images_left_out += picture.size > 0;
    for (const char *const *form = (const char *const[]){"markdown", "text", "latex", "html", "svg", NULL};
         *form; form++)
        if (field_of(event, *form).size > 0)
            return print_line(cell->job, field_of(event, *form), err);
    return 0;
}

static int take_line(struct cell *cell, struct error *err)
{
    struct buffer text = cell->line.text;
    _auto_json_ json_t *event =
        cell->line.is_too_large ? NULL : json_loadb(buffer_text(&text), text.size, JSON_ALLOW_NUL, NULL);
    const char *type = json_get_text(event, "type");

    cell->lines_left_out += !event;
    buffer_truncate(&text, 0);
    cell->line = (struct flat_line){.text = text};
    cell->has_ended |= text_equal(type, "end_of_execution");
    if (text_equal(type, "stdout") || text_equal(type, "stderr"))
        return job_print(cell->job, field_of(event, "text"), err);
    if (text_equal(type, "result"))
        return take_result(cell, event, err);
    if (!text_equal(type, "error"))
        return 0;
    /* Only once, or a guest could make the remarks grow without end. */
    if (!cell->job->has_failed)
        remark_add(&cell->job->remarks, "the code failed with %.100s: %.500s", json_get_text(event, "name"),
                   json_get_text(event, "value"));
    cell->job->has_failed = true;
    return print_line(cell->job, field_of(event, "traceback"), err);
}

/* Hanging up interrupts the cell. */
static int execute(struct cell *cell, struct error *err)
{
    struct job *job = cell->job;
    const char *language = job_text(job, "language");
    _auto_inner_ struct inner inner = {0};
    struct cursor piece;

    int r = target_post(
        job, INTERPRETER_PORT, "/execute",
        json_pack("{ss ss*}", "code", job_text(job, "code"), "language", *language ? language : NULL), &inner,
        err);
    if (r < 0)
        return r;
    job->is_past_gate = true;

    _auto_(fiber_restore_deadline) int64_t outer =
        fiber_limit_time(job_number(job, "timeout", TIMEOUT_SECONDS_DEFAULT) * 1000);
    while ((r = http_read_body(&inner.reader, &piece, err)) > 0) {
        for (uint8_t c; cursor_u8(&piece, &c);) {
            if (c != '\n')
                flatten(&cell->line, c);
            else if (take_line(cell, err) < 0)
                return err->code;
        }
    }
    if (r == -ETIMEDOUT)
        return error_set(err, r, "it was interrupted at its timeout of %lld s. Variables stay",
                         (long long)job_number(job, "timeout", TIMEOUT_SECONDS_DEFAULT));
    if (r != -ECANCELED && !cell->has_ended)
        return error_set(err, -ECONNRESET,
                         "the interpreter stopped before the code ended: the sandbox may have been paused, "
                         "rolled back or killed");
    return r;
}

static int run_code(struct job *job, struct error *err)
{
    struct cell cell = {.job = job};

    buffer_add_text(&job->subject, job_text(job, "code"));

    int r = execute(&cell, err);
    buffer_free(&cell.line.text);
    if (r != -ECANCELED)
        obstacles_explain_denials(job, &job->remarks);
    if (cell.images_left_out > 0)
        remark_add(
            &job->remarks,
            "images left out: %zu. A result holds %d, of %llu MiB together: save them, and use read_file",
            cell.images_left_out, IMAGES_MAX, IMAGES_SIZE_MAX / MIB);
    if (cell.lines_left_out > 0)
        remark_add(&job->remarks, "values that were too large to show: %zu. Print a part of them",
                   cell.lines_left_out);
    if (r == 0 && !job->has_failed)
        remark_add(&job->remarks, "the code ran to its end");
    return r;
}

const struct tool run_code_tool = {
    .name = "run_code",
    .description =
        "Runs code in the sandbox as a notebook's cell: variables stay between calls, the value of the "
        "last expression is shown, and plots come back as images. The default template's Python has "
        "numpy, pandas, matplotlib, scipy and scikit-learn. Cells run as root, who owns the files they make.",
    .parameters = {{"code", PARAMETER_TEXT, true, "The cell's text", 0, 0},
                   {"language", PARAMETER_TEXT, false, "python (the default), javascript, typescript or bash",
                    0, 0},
                   TIMEOUT_PARAMETER,
                   WAIT_PARAMETER},
    .needs_sandbox = true,
    .work = run_code,
};
