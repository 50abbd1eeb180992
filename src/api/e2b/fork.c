#include "api/e2b/create_options.h"
#include "api/e2b/describe.h"
#include "api/e2b/handlers.h"
#include "api/e2b/idempotency.h"
#include "api/failure.h"
#include "audit/flood.h"
#include "base/memory.h"
#include "base/text.h"
#include "sandbox/audited.h"
#include "sandbox/journal.h"
#include "sandbox/lifecycle.h"
#include "sandbox/shares.h"
#include "sandbox/travel.h"

#include <inttypes.h>

#define COUNT_MAX 100

struct child {
    const struct request *request;
    const struct snapshot *origin;
    int64_t timeout_ms;
    struct task task;
    json_t *result;
};

static void start_child(void *argument)
{
    struct child *child = argument;
    const struct snapshot *origin = child->origin;
    struct sandbox_options options = options_copy(&origin->options);
    struct error err;

    options.timeout_ms = child->timeout_ms;
    text_copy(options.fork_of, sizeof options.fork_of, origin->sandbox_id);
    json_decref(take_pointer(&options.decided));
    json_decref(take_pointer(&options.tripwire));
    text_copy(options.key, sizeof options.key, child->request->key->id);

    _auto_sandbox_ struct sandbox *sandbox =
        sandbox_new(origin->team, origin->from, origin->isolation, &options);
    if (sandbox_start(sandbox, origin, NULL, &err) < 0) {
        child->result = json_pack("{s{si so}}", "error", "code", status_of_error(&err), "message",
                                  json_text(err.message));
        audit_record_within_rate(
            (struct audit_event){.team = origin->team,
                                 .type = err.code == -EUSERS ? "limit.request" : "sandbox.create",
                                 .sandbox = origin->sandbox_id,
                                 .key = child->request->key->id,
                                 .actor = child->request->actor,
                                 .data = json_pack("{ss si so}", "fork_of", origin->sandbox_id, "status",
                                                   status_of_error(&err), "error", json_text(err.message))},
            1);
        return;
    }
    journal_add(sandbox, LOG_LEVEL_INFO, "sandbox.create", child->request->actor,
                "sandbox.create as a fork of %s", origin->sandbox_id);

    json_t *terms = sandbox_audit_terms(sandbox);
    json_object_set_new(terms, "fork_of", json_string(origin->sandbox_id));

    struct audit_event event = sandbox_event(sandbox, "sandbox.create", child->request->actor, terms);
    event.call = &child->request->call;
    audit_record(event);
    child->result = json_pack("{so}", "sandbox", describe_connection(child->request, sandbox));
}

static json_t *start_children(const struct child *pattern, size_t count)
{
    _auto_free_ struct child *children = xcalloc(count, sizeof *children);
    json_t *results = json_array();

    for (size_t i = 0; i < count; i++) {
        children[i] = *pattern;
        task_start(&children[i].task, start_child, &children[i]);
    }

    for (size_t i = 0; i < count; i++) {
        task_join_always(&children[i].task);
        json_array_append_new(results, children[i].result);
    }
    return results;
}

static int fork_sandbox(struct request *request, struct receipt_row *receipt, struct error *err)
{
    static const char *const known[] = {"count", "timeout", "memory", NULL};
    _auto_snapshot_ struct snapshot *origin = NULL;
    _auto_buffer_ struct buffer answer = {0};
    int64_t count = 1, timeout_ms;
    bool with_memory = true;

    if (refuse_other_fields(request->body, "", known, err) < 0 ||
        json_field_integer(request->body, "count", 1, COUNT_MAX, &count, err) < 0 ||
        json_field_bool(request->body, "memory", &with_memory, err) < 0 ||
        read_timeout(&request->server->config, request->body, "timeout", 15, &timeout_ms, err) < 0 ||
        shares_check_copying(request->sandbox->options.shares, err) < 0 ||
        sandbox_snapshot(request->sandbox, with_memory, false, &origin, err) < 0)
        return err->code;

    _auto_json_ json_t *results = start_children(
        &(struct child){.request = request, .origin = origin, .timeout_ms = timeout_ms}, (size_t)count);
    json_write(&answer, results);
    buffer_printf(&request->subject, "%" PRId64 " (%s)", count,
                  origin->has_memory ? "with memory" : "files only");
    if (receipt) {
        audit_settle(); /* The copies' events, which a repeat would not write. */
        receipt->answer = buffer_text(&answer);
        if (store_add_receipt(request->team, request->sandbox->id, receipt, err) < 0)
            log_error("%s", err->message);
    }
    return replied(http_reply(request->http, 201, "application/json", buffer_cursor(&answer)));
}

int handle_fork(struct request *request, struct error *err)
{
    return perform_once(request, fork_sandbox, err);
}
