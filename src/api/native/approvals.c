/* What waits for a person: approvals, and sandboxes that a tripwire froze. The operator sees all teams'. */
#include "sandbox/approvals.h"

#include "api/e2b/create_options.h"
#include "api/native/handlers.h"
#include "api/recorder.h"
#include "base/text.h"
#include "sandbox/oversight.h"
#include "sandbox/tripwires.h"

#define SUBJECT_LISTED 1000

static bool may_see(const struct request *request, const struct sandbox *sandbox)
{
    return key_permits(request->key, MAY_OPERATE) || text_equal(sandbox->team, request->team);
}

static json_t *describe(const struct approval *approval, bool is_whole)
{
    json_t *description =
        json_pack("{ss ss ss so so}", "id", approval->id, "sandboxID", approval->sandbox->id, "team",
                  approval->sandbox->team, "createdAt", json_time(approval->asked_at_ms), "expiresAt",
                  json_time(approval->asked_at_ms + (int64_t)this_server->config.approval_timeout_ms));
    const char *subject = json_get_text(approval->question, "subject");
    size_t length = text_start(cursor_of_string(subject), is_whole ? SIZE_MAX : SUBJECT_LISTED).size;

    json_object_update_new(
        description,
        json_pack("{sO sO ss% sb sO*}", "kind", json_object_get(approval->question, "kind"), "rule",
                  json_object_get(approval->question, "rule"), "subject", subject, length, "subjectIsWhole",
                  !subject[length] && !json_object_get(approval->question, "subject_size"), "details",
                  is_whole ? approval->details : NULL));
    return description;
}

int handle_list_approvals(struct request *request, struct error *err)
{
    const char *sandbox = query_get(&request->query, "sandbox");
    json_t *list = json_array();

    list_for_each (struct approval, approval, &approvals, link)
        if (may_see(request, approval->sandbox) && (!sandbox || text_equal(sandbox, approval->sandbox->id)))
            json_array_append_new(list, describe(approval, false));
    return replied(http_reply_json(request->http, 200, list));
}

static struct approval *find(const struct request *request, struct error *err)
{
    struct approval *approval = approval_find(buffer_text(&request->path_name));

    if (approval && may_see(request, approval->sandbox))
        return approval;
    error_write(err, -ENOENT,
                "approval \"%.100s\" was not found: it may be decided or have lapsed; \"hutch approvals\" "
                "lists what waits",
                buffer_text(&request->path_name));
    return NULL;
}

int handle_get_approval(struct request *request, struct error *err)
{
    const struct approval *approval = find(request, err);

    return approval ? replied(http_reply_json(request->http, 200, describe(approval, true))) : err->code;
}

static int store_decisions(struct sandbox *sandbox, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&sandbox->turn);
    int r = oversight_store(sandbox, err);

    if (r < 0)
        error_prepend(err, "the decision holds only until the server restarts");
    return r;
}

static int decide(struct request *request, bool is_approved, struct error *err)
{
    const char *decision = is_approved ? "approve" : "deny";
    struct approval *approval;
    bool remember = false;

    if (request_read_json(request, err) < 0 ||
        refuse_other_fields(request->body, "", (const char *const[]){"remember", NULL}, err) < 0 ||
        json_field_bool(request->body, "remember", &remember, err) < 0 || !(approval = find(request, err)) ||
        (remember && approval_remember(approval, is_approved, err) < 0))
        return err->code;

    _auto_json_ json_t *answer = describe(approval, false);
    json_object_update_new(answer, json_pack("{ss sb}", "decision", decision, "remember", remember));
    request->sandbox = sandbox_ref(approval->sandbox);
    buffer_printf(&request->subject, "%s %s", decision, approval->id);
    json_object_update_new(recorder_facts(request), approval_facts(approval, decision));
    json_object_set_new(request->facts, "remember", json_boolean(remember));
    /* The action runs only when we wait, so its events follow this one. */
    approval_decide(approval, is_approved);
    recorder_outcome(request, NULL);
    return (remember ? store_decisions(request->sandbox, err) : 0)
               ?: replied(http_reply_json(request->http, 200, json_incref(answer)));
}

int handle_approve(struct request *request, struct error *err)
{
    return decide(request, true, err);
}

int handle_deny(struct request *request, struct error *err)
{
    return decide(request, false, err);
}

int handle_release(struct request *request, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = registry_find(buffer_text(&request->path_name));

    if (!sandbox || !may_see(request, sandbox))
        return error_set(err, -ENOENT, "sandbox \"%.100s\" was not found", buffer_text(&request->path_name));
    request->sandbox = take_pointer(&sandbox);
    return sandbox_release(request->sandbox, err) ?: replied(http_reply_empty(request->http, 204));
}
