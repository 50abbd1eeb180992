#include "sandbox/held_traffic.h"

#include "base/memory.h"
#include "base/text.h"
#include "sandbox/approvals.h"
#include "sandbox/egress_client.h"

struct held {
    struct list link;
    json_t *message;
    struct fiber *fiber; /* once it runs */
    bool is_withdrawn;
};

static struct list all_held = LIST_INIT(all_held);

static int await_decision(const json_t *message, struct error *err)
{
    _auto_sandbox_ struct sandbox *sandbox = registry_find(json_get_text(message, "id"));
    struct cursor subject = cursor_of_string(json_get_text(message, "subject"));

    if (!sandbox)
        return error_set(err, -EPERM, "nothing can be approved while the sandbox starts: try again");
    return approval_await(
        sandbox,
        &(struct question){.kind = text_equal(json_get_text(message, "kind"), "host") ? "host" : "http",
                           .subject = subject,
                           .rule = json_get_text(message, "rule"),
                           .details = json_object_get(message, "details"),
                           .identity = subject,
                           .actor = "egress"},
        err);
}

static void hold(void *argument)
{
    _auto_free_ struct held *held = argument;
    _auto_json_ json_t *message = held->message;
    struct error err;

    held->fiber = fiber_current();

    int r = held->is_withdrawn ? 0 : await_decision(message, &err);
    /* A new egress counts its questions from the start, and must not get an old one's answer. */
    if (!held->is_withdrawn)
        egress_send(json_pack("{ss sI so*}", "op", "answer", "serial",
                              (json_int_t)json_get_integer(message, "serial"), "refusal",
                              r < 0 ? json_text(err.message) : NULL),
                    NULL);
    list_remove(&held->link);
}

void held_traffic_add(json_t *message)
{
    struct held *held = xcalloc(1, sizeof *held);

    held->message = json_incref(message);
    list_append(&all_held, &held->link);
    fiber_spawn(hold, held);
}

static void withdraw(struct held *held)
{
    held->is_withdrawn = true;
    if (held->fiber)
        fiber_cancel(held->fiber);
}

void held_traffic_withdraw(const json_t *message)
{
    list_for_each (struct held, held, &all_held, link)
        if (json_get_integer(held->message, "serial") == json_get_integer(message, "serial"))
            withdraw(held);
}

void held_traffic_withdraw_all(void)
{
    list_for_each (struct held, held, &all_held, link)
        withdraw(held);
}
