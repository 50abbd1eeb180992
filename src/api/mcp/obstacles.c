#include "api/mcp/obstacles.h"

#include "api/e2b/files.h"
#include "api/mcp/target.h"
#include "base/text.h"
#include "sandbox/approvals.h"
#include "sandbox/decisions.h"

/* An approval holds only the start of a very long subject. */
#define SUBJECT_COMPARED (64 * KIB)
#define OUTPUT_SEARCHED (4 * KIB)

/* A connection does not say which process opened it, so it counts for every command that is running. */
static bool holds(const struct approval *approval, const struct job *job)
{
    const char *kind = json_get_text(approval->question, "kind"),
               *subject = json_get_text(approval->question, "subject");

    if (job->has_ended || approval->asked_at_ms < job->since_ms ||
        !text_equal(approval->sandbox->id, target_id(job)))
        return false;
    if (text_equal(kind, "host") || text_equal(kind, "http"))
        return job->is_past_gate;
    if (text_equal(kind, "write"))
        return job->is_writing &&
               text_equal(path_last_name(subject), path_last_name(buffer_text(&job->path)));
    return !job->is_past_gate && job->subject.size > 0 &&
           strncmp(subject, buffer_text(&job->subject), SUBJECT_COMPARED) == 0;
}

bool obstacles_have_news(const struct job *job)
{
    list_for_each (struct approval, approval, &approvals, link)
        if (holds(approval, job) && !ids_hold(job->approvals, approval->id))
            return true;
    return false;
}

bool obstacles_explain_approvals(struct job *job, struct buffer *out)
{
    bool is_held = false;

    list_for_each (struct approval, approval, &approvals, link) {
        const json_t *question = approval->question;

        if (!holds(approval, job))
            continue;
        is_held = true;
        if (!ids_hold(job->approvals, approval->id))
            json_array_append_new(job->approvals, json_string(approval->id));
        remark_add(
            out,
            "waiting for approval %s: the rule \"%.200s\" holds the %s \"%.300s\". Tell the user, who can "
            "run \"hutch approvals approve %s\" outside the sandbox. With no answer in %lld s it is denied",
            approval->id, json_get_text(question, "rule"), json_get_text(question, "kind"),
            json_get_text(question, "subject"), approval->id,
            (long long)(approval->deadline_ms - clock_monotonic_ms()) / 1000);
    }
    return is_held;
}

static bool ends_with_line(const struct job *job, struct cursor line)
{
    struct cursor end = buffer_cursor(&job->output.kept), before;

    cursor_skip(&end, end.size - MIN_OF(end.size, OUTPUT_SEARCHED));
    return cursor_until(&end, line, &before);
}

/* A command that fails is told by the route that ran it. One that ignores the failure is not. */
void obstacles_explain_denials(const struct job *job, struct buffer *out)
{
    _auto_sandbox_ struct sandbox *sandbox = job->is_past_gate ? registry_find(target_id(job)) : NULL;
    _auto_buffer_ struct buffer lines = {0};

    if (sandbox)
        decisions_explain_since(sandbox, job->since_ms, "\n", &lines);
    for (struct cursor rest = buffer_cursor(&lines), line; cursor_field(&rest, '\n', &line);)
        if (!ends_with_line(job, line))
            remark_add(out, "%.*s", (int)line.size, line.data);
    if (lines.size > 0)
        remark_add(out,
                   "no tool changes what this sandbox may reach. If you need a host that was denied, ask "
                   "the user to allow it, from outside the sandbox");
}
