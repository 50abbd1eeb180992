/* The tools that follow up on an earlier call. */
#include "api/mcp/report.h"
#include "api/mcp/tools.h"

#define OFFSET_MAX (1LL << 40)

static int get_output(struct call *call, json_t **ret, struct error *err)
{
    _auto_job_ struct job *job = NULL;
    int64_t offset = UNSEEN_OUTPUT;

    if (job_find(call->caller->session, json_get_text(call->arguments, "job"), &job, err) < 0 ||
        json_field_integer(call->arguments, "offset", 0, OFFSET_MAX, &offset, err) < 0)
        return err->code;
    if (offset == UNSEEN_OUTPUT && report_await(job, call_patience_ms(call)) < 0)
        return -ECANCELED;
    *ret = report_of_job(job, offset);
    return 0;
}

const struct tool get_output_tool = {
    .name = "get_output",
    .description =
        "Follows up on a job that an earlier result named. Waits for one that is still running or "
        "needs an approval, and gives its new output. With offset, reads output that was left out.",
    .parameters = {{"job", PARAMETER_TEXT, true, "The job's id", 0, 0},
                   {"offset", PARAMETER_NUMBER, false, "The byte of its output to read from", 0, OFFSET_MAX},
                   WAIT_PARAMETER},
    .only_reads = true,
    .answer = get_output,
};

static int stop_job(struct call *call, json_t **ret, struct error *err)
{
    _auto_job_ struct job *job = NULL;

    if (job_find(call->caller->session, json_get_text(call->arguments, "job"), &job, err) < 0)
        return err->code;
    job_cancel(job);
    if (report_await(job, call_patience_ms(call)) < 0)
        return -ECANCELED;
    *ret = report_of_job(job, UNSEEN_OUTPUT);
    /* That the job did not finish is what was asked for. */
    json_object_set_new(*ret, "isError", json_false());
    return 0;
}

const struct tool stop_job_tool = {
    .name = "stop_job",
    .description =
        "Kills a job's command, interrupts its code, or withdraws it from waiting for an approval.",
    .parameters = {{"job", PARAMETER_TEXT, true, "The job's id", 0, 0}},
    .answer = stop_job,
};
