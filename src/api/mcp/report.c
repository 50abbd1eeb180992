#include "api/mcp/report.h"

#include "api/mcp/obstacles.h"

#define LOOK_EVERY_MS 100

int report_await(struct job *job, int64_t wait_ms)
{
    int64_t end_ms = clock_monotonic_ms() + wait_ms;

    while (!job->has_ended && !obstacles_have_news(job) && clock_monotonic_ms() < end_ms) {
        _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(LOOK_EVERY_MS);

        if (job_await_end(job) == -ECANCELED)
            return -ECANCELED;
    }
    return 0;
}

json_t *report_of_text(const struct buffer *text, bool is_error)
{
    /* A file's name is already as the API gives and takes it, and must not be escaped again. */
    json_t *string = json_stringn(buffer_text(text), text->size) ?: json_bytes(buffer_cursor(text));

    return json_pack("{s[{ss so}] sb}", "content", "type", "text", "text", string, "isError", is_error);
}

static void explain_delay(struct job *job, struct buffer *out)
{
    if (obstacles_explain_approvals(job, out))
        remark_add(out,
                   "job %s goes on by itself once that is approved, so do not send it again. get_output with "
                   "job=\"%s\" waits for it, and stop_job withdraws it",
                   job->id, job->id);
    else
        remark_add(out,
                   "job %s is still running: get_output with job=\"%s\" waits for more, and stop_job ends it",
                   job->id, job->id);
}

json_t *report_of_job(struct job *job, int64_t offset)
{
    _auto_buffer_ struct buffer text = {0}, denials = {0};

    /* First, since the job may end meanwhile. */
    if (!job->has_ended)
        obstacles_explain_denials(job, &denials);
    if (offset != UNSEEN_OUTPUT) {
        transcript_show_page(&job->output, (uint64_t)offset, job->id, &text);
    } else {
        transcript_show_ends(&job->output, job->shown, job->id, &text);
        job->shown = transcript_size(&job->output);
    }

    const struct buffer *remarks = job->has_ended ? &job->remarks : &denials;
    if (text.size > 0 && remarks->size > 0 && text.data[text.size - 1] != '\n')
        buffer_add_text(&text, "\n");
    buffer_add_cursor(&text, buffer_cursor(remarks));
    if (!job->has_ended)
        explain_delay(job, &text);
    if (text.size == 0)
        remark_add(&text, "there is no more output");

    json_t *result = report_of_text(&text, job->has_ended && job->has_failed);
    if (job->has_ended && !job->end_was_reported) {
        json_array_extend(json_object_get(result, "content"), job->images);
        json_array_clear(job->images);
        job->images_size = 0;
        job->end_was_reported = true;
    }
    return result;
}
