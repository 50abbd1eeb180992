#include "cluster/merge.h"

#include "base/text.h"
#include "fleet/headers.h"
#include "http/relay.h"

#define READ_MS 20000
#define WRITE_MS 600000
#define NAMES_SHOWN_MAX 20

/* Whatever the number of nodes and of rounds, it is one request of its team's. */
static void name_counter(struct call *call)
{
    _auto_choice_ struct choice home = choice_of_home(call->team);
    bool is_first = call->own_fields_size == 0;

    call->own_fields_size = call->own_fields_size ?: call->fields.size;
    buffer_truncate(&call->fields, call->own_fields_size);
    http_add_field(&call->fields, HEADER_COUNTED_BY,
                   is_first && home.count > 0 ? home.items[0].node->name : "-");
}

int merge_gather(struct call *call, node_asker *ask, const void *argument, struct gathering *ret,
                 struct error *err)
{
    bool has_some = false;

    if (call_find_team(call, err) < 0)
        return err->code;
    /* One refusal will do, and a stranger must not be able to set all nodes to work. */
    if (!*call->team)
        return call_relay_home(call, err);
    name_counter(call);

    const struct question question = call_question(call);
    int64_t within_ms = text_equal(question.method, "GET") ? READ_MS : WRITE_MS;
    if (ask)
        gather_with(NULL, ask, argument, within_ms, ret);
    else
        gather(NULL, &question, within_ms, ret);

    error_write(err, -EHOSTUNREACH, "the fleet has no node: \"kubectl get pods\" shows why");
    for_each_answer (answer, ret) {
        if (answer->head.status / 100 == 4)
            return call_reply_with(call, answer);
        has_some |= answer->failure.code == 0;
        if (answer->failure.code < 0)
            *err = answer->failure;
    }
    return has_some ? 1 : (err->code = -EHOSTUNREACH);
}

void merge_note_partial(struct call *call, const struct gathering *gathering)
{
    _auto_buffer_ struct buffer names = {0};
    size_t count = 0;

    for_each_answer (answer, gathering)
        if (answer->failure.code < 0 && count++ < NAMES_SHOWN_MAX)
            buffer_printf(&names, "%s%s", count > 1 ? ", " : "", answer->node->name);
    if (count > NAMES_SHOWN_MAX)
        buffer_printf(&names, ", and %zu more", count - NAMES_SHOWN_MAX);
    if (count > 0)
        http_reply_add_header(call->http, HEADER_PARTIAL, buffer_text(&names));
}

void ask_with_target(const struct call *call, struct node *node, const char *target, struct answer *ret)
{
    struct question question = call_question(call);

    question.target = target;
    node_ask(node, &question, ret);
}

void target_without(const struct call *call, const char *const *names, struct buffer *out)
{
    struct cursor pairs = buffer_cursor(&call->query.pairs);

    buffer_add_cursor(out, call->http->path);
    buffer_add_text(out, "?");
    for (const char *name, *value; query_next(&pairs, &name, &value);) {
        const char *const *left_out = names;

        while (*left_out && !text_equal(*left_out, name))
            left_out++;
        if (*left_out)
            continue;
        url_encode(out, name);
        buffer_add_text(out, "=");
        url_encode(out, value);
        buffer_add_text(out, "&");
    }
}
