#include "egress/asking.h"

struct question {
    struct list link;
    json_int_t serial;
    const struct connection *connection;
    struct verdict verdict;
    bool is_moot;
    struct waiters answered;
};

static struct list unanswered = LIST_INIT(unanswered);

bool connection_ask(struct connection *connection, const char *kind, const char *subject, const char *rule,
                    json_t *details)
{
    static json_int_t last_serial;
    struct egress_link *link = &connection->tenant->egress->link;
    struct question question = {
        .serial = ++last_serial, .connection = connection, .answered = WAITERS_INIT(question.answered)};
    int r = 0;

    list_append(&unanswered, &question.link);
    egress_link_send(link,
                     json_pack("{ss ss sI ss so so so}", "op", "ask", "id", connection->tenant->id, "serial",
                               question.serial, "kind", kind, "subject", json_text(subject), "rule",
                               json_text(rule), "details", details),
                     NULL);
    socket_cancel_on_hangup(connection->guest.socket, fiber_current());
    socket_read_ahead(connection->guest.socket, true);
    while (r == 0 && !list_empty(&question.link))
        r = waiters_wait(&question.answered);
    socket_read_ahead(connection->guest.socket, false);
    socket_cancel_on_hangup(connection->guest.socket, NULL);
    list_remove(&question.link);
    if (r < 0 || question.is_moot)
        egress_link_send(link, json_pack("{ss sI}", "op", "withdraw", "serial", question.serial), NULL);
    if (r < 0) {
        return verdict_set(
            &connection->verdict, CAUSE_UNAPPROVED,
            "%.300s waited for an approval, and its client gave up: see \"hutch approvals\" while it waits",
            subject);
    }
    connection->verdict = question.verdict;
    return question.verdict.cause == CAUSE_NONE && !question.is_moot;
}

void asking_give_up(const struct connection *connection)
{
    list_for_each (struct question, question, &unanswered, link) {
        if (question->connection != connection)
            continue;
        question->is_moot = true;
        list_remove(&question->link);
        waiters_wake(&question->answered);
    }
}

void asking_take_answer(const json_t *message)
{
    const char *refusal = json_get_text(message, "refusal");

    list_for_each (struct question, question, &unanswered, link) {
        if (question->serial != json_get_integer(message, "serial"))
            continue;
        verdict_set(&question->verdict, *refusal ? CAUSE_UNAPPROVED : CAUSE_NONE, "%s", refusal);
        list_remove(&question->link);
        waiters_wake(&question->answered);
        return;
    }
}
