#include "sandbox/approvals.h"

#include "audit/flood.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/text.h"
#include "fleet/ids.h"
#include "sandbox/audited.h"

#define WAITING_OF_A_SANDBOX_MAX 32
#define WAITING_OF_A_TEAM_MAX 1000
#define REMEMBERED_MAX 1000
#define SUBJECT_SHOWN 200

struct list approvals = LIST_INIT(approvals);

struct approval *approval_find(const char *id)
{
    list_for_each (struct approval, approval, &approvals, link)
        if (text_equal(approval->id, id))
            return approval;
    return NULL;
}

json_t *approval_facts(const struct approval *approval, const char *decision)
{
    json_t *facts = json_pack("{ss ss*}", "approval", approval->id, "decision", decision);

    json_object_update(facts, approval->question);
    return facts;
}

static void settle(struct approval *approval, const char *refusal)
{
    list_remove(&approval->link);
    approval->refusal = refusal;
    waiters_wake(&approval->settled);
}

static void lapse(struct approval *approval, const char *why)
{
    json_t *facts = approval_facts(approval, "deny");

    json_object_set_new(facts, "reason", json_string(why));
    audit_record_within_rate(sandbox_event(approval->sandbox, "approval.lapse", "server", facts), 1);
    settle(approval, why);
}

void approval_decide(struct approval *approval, bool is_approved)
{
    settle(approval, is_approved ? NULL : "it was denied");
}

int approval_remember(const struct approval *approval, bool is_approved, struct error *err)
{
    struct sandbox_options *options = &approval->sandbox->options;

    if (json_object_size(options->decided) >= REMEMBERED_MAX)
        return error_set(err, -EALREADY,
                         "sandbox \"%s\" has its most of %d lasting decisions: decide this one once",
                         approval->sandbox->id, REMEMBERED_MAX);
    if (!options->decided)
        options->decided = json_object();
    json_object_set_new(options->decided, approval->digest, json_boolean(is_approved));
    /* Equal ones that are approved for life still wait, since the approver may not have meant two now. */
    list_for_each (struct approval, other, &approvals, link)
        if (other != approval && !is_approved && text_equal(other->digest, approval->digest))
            lapse(other, "it was denied for the life of this sandbox");
    return 0;
}

void approvals_withdraw(const struct sandbox *sandbox, const char *why)
{
    list_for_each (struct approval, approval, &approvals, link)
        if (!sandbox || approval->sandbox == sandbox)
            lapse(approval, why);
}

/* Programs open several connections at once, which is one question. Two equal requests are two. */
static struct approval *find_shared(const struct question *question, const char *digest)
{
    list_for_each (struct approval, approval, &approvals, link)
        if (text_equal(question->kind, "host") && text_equal(approval->digest, digest))
            return approval;
    return NULL;
}

static bool has_room(const struct sandbox *sandbox)
{
    size_t of_sandbox = 0, of_team = 0;

    list_for_each (struct approval, approval, &approvals, link) {
        of_sandbox += approval->sandbox == sandbox;
        of_team += text_equal(approval->sandbox->team, sandbox->team);
    }
    return of_sandbox < WAITING_OF_A_SANDBOX_MAX && of_team < WAITING_OF_A_TEAM_MAX;
}

static struct approval *add(struct sandbox *sandbox, const struct question *question, const char *digest)
{
    struct approval *approval = xmalloc(sizeof *approval);

    *approval = (struct approval){
        .sandbox = sandbox_ref(sandbox),
        .question = json_pack("{ss so}", "kind", question->kind, "rule", json_text(question->rule)),
        .details = json_incref(question->details),
        .asked_at_ms = clock_unix_ms(),
        .deadline_ms = clock_monotonic_ms() + (int64_t)this_server->config.approval_timeout_ms};
    audit_set_text(approval->question, "subject", question->subject);
    random_name(approval->id, sizeof approval->id);
    id_add_mark(approval->id, this_server->config.cluster.node);
    text_copy(approval->digest, sizeof approval->digest, digest);
    waiters_init(&approval->settled);
    list_append(&approvals, &approval->link);
    audit_record_within_rate(
        sandbox_event(sandbox, "approval.request", question->actor, approval_facts(approval, NULL)), 1);
    return approval;
}

static void leave(struct approval **pointer)
{
    struct approval *approval = *pointer;

    if (--approval->waiter_count > 0)
        return;
    if (!list_empty(&approval->link))
        lapse(approval, "its client gave up");
    sandbox_unref(&approval->sandbox);
    json_decref(approval->question);
    json_decref(approval->details);
    free(approval);
}

static int wait_until_settled(struct approval *approval)
{
    _auto_(fiber_restore_deadline) int64_t outer =
        fiber_limit_time(approval->deadline_ms - clock_monotonic_ms());
    int r = 0;

    while (r == 0 && !list_empty(&approval->link))
        r = waiters_wait(&approval->settled);
    if (r == -ETIMEDOUT && !list_empty(&approval->link) && outer > approval->deadline_ms)
        lapse(approval, "nobody answered within approvals.timeout");
    return r == -ECANCELED || !list_empty(&approval->link) ? r : 0;
}

int approval_await(struct sandbox *sandbox, const struct question *question, struct error *err)
{
    _auto_buffer_ struct buffer identity = {0};
    int shown = (int)text_start(question->subject, SUBJECT_SHOWN).size;
    char digest[SHA256_HEX_SIZE];

    buffer_printf_string(&identity, "%s %s", sandbox->id, question->kind);
    buffer_add_cursor(&identity, question->identity);

    const json_t *decided =
        json_object_get(sandbox->options.decided, sha256_hex(buffer_cursor(&identity), digest));
    if (decided)
        return json_is_true(decided)
                   ? 0
                   : error_set(err, -EPERM, "\"%.*s\" was denied for the life of this sandbox", shown,
                               question->subject.data);
    if (sandbox->state != SANDBOX_RUNNING || sandbox->options.tripwire)
        return error_set(err, -EPERM, "\"%.*s\" needs an approval, but the sandbox is not running", shown,
                         question->subject.data);

    struct approval *shared = find_shared(question, digest);
    if (!shared && !has_room(sandbox))
        return error_set(err, -EPERM,
                         "\"%.*s\" needs an approval, but a sandbox may have %d waiting and a team %d: see "
                         "\"hutch approvals\"",
                         shown, question->subject.data, WAITING_OF_A_SANDBOX_MAX, WAITING_OF_A_TEAM_MAX);

    _auto_(leave) struct approval *approval = shared ?: add(sandbox, question, digest);
    approval->waiter_count++;

    int r = wait_until_settled(approval);
    if (r < 0)
        return error_set(err, r,
                         "\"%.*s\" still waited for an approval at the call's timeout: give it more time, "
                         "and see \"hutch approvals\"",
                         shown, question->subject.data);
    if (approval->refusal)
        return error_set(err, -EPERM, "\"%.*s\" needs an approval by the rule \"%.150s\", and %s", shown,
                         question->subject.data, json_get_text(approval->question, "rule"),
                         approval->refusal);
    return 0;
}
