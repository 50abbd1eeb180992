#include "cluster/merge.h"

#include "base/memory.h"
#include "base/text.h"
#include "fleet/headers.h"
#include "http/relay.h"

#define READ_MS 20000
#define WRITE_MS 600000
#define NAMES_SHOWN_MAX 20

/* Whatever the number of nodes and of rounds, it is one request of its team's. */
static void name_counter(struct call *call, const char *node)
{
    bool is_first = call->own_fields_size == 0;

    call->own_fields_size = call->own_fields_size ?: call->fields.size;
    buffer_truncate(&call->fields, call->own_fields_size);
    http_add_field(&call->fields, HEADER_COUNTED_BY, is_first ? node : "-");
}

static void ask_as_client(struct node *node, const void *call, struct answer *ret)
{
    const struct question question = call_question(call);

    node_ask(node, &question, ret);
}

/* One node is asked alone, since each that refuses a key records that in its audit trail. */
static void gather_unless_refused(struct call *call, node_asker *ask, const void *argument,
                                  struct gathering *ret)
{
    _auto_choice_ struct choice all = choice_by_hash(call->team);
    int64_t within_ms = method_matches("GET", call->http->request.method) ? READ_MS : WRITE_MS;
    size_t lead = 0;

    while (lead < all.count && !all.items[lead].node->answers)
        lead++;
    name_counter(call, lead < all.count ? all.items[lead].node->name : "-");
    lead = MIN_OF(lead + 1, all.count);
    gather_with(&(struct choice){all.items, lead}, ask, argument, within_ms, ret);
    if (lead == all.count || ret->answers[lead - 1].head.status / 100 == 4)
        return;

    _auto_gathering_ struct gathering rest = {0};
    gather_with(&(struct choice){all.items + lead, all.count - lead}, ask, argument, within_ms, &rest);
    ret->answers = xrealloc(ret->answers, all.count * sizeof *ret->answers);
    memcpy(ret->answers + lead, rest.answers, rest.count * sizeof *ret->answers);
    ret->count = all.count;
    rest.count = 0;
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
    gather_unless_refused(call, ask ?: ask_as_client, ask ? argument : call, ret);

    fleet_has_no_node(err);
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
