#include "sandbox/history.h"

#include "base/text.h"
#include "sandbox/audited.h"
#include "sandbox/journal.h"
#include "sandbox/unheard.h"
#include "store/store.h"

#define PART "history"

/* Takes the entry. */
static void add_line(struct buffer *out, json_t *entry)
{
    json_write(out, entry);
    buffer_add_u8(out, '\n');
    json_decref(entry);
}

static void add_event(const struct event_row *row, void *out)
{
    add_line(out, json_pack("{ss sI ss ss ss so}", "is", "log", "at", (json_int_t)row->time_ms, "level",
                            row->level, "action", row->action, "actor", row->actor, "message",
                            json_text(row->message)));
}

static void add_decision(const struct decision_row *row, void *out)
{
    add_line(out, json_pack("{ss ss so sI ss so sI sI sI}", "is", "decision", "kind", row->kind, "host",
                            json_text(row->host), "port", (json_int_t)row->port, "cause", row->cause,
                            "reason", json_text(row->reason), "count", (json_int_t)row->count, "first",
                            (json_int_t)row->first_ms, "last", (json_int_t)row->last_ms));
}

/* The trail's visitors take no argument. */
static struct {
    struct lock turn;
    const char *sandbox_id;
    struct buffer *out;
} gathering = {.turn = LOCK_INIT(gathering.turn)};

static void add_due(struct audit_event event, int64_t since_ms)
{
    _auto_json_ json_t *data = event.data;

    if (text_equal(event.sandbox, gathering.sandbox_id) && unheard_can_await(event.type))
        add_line(gathering.out,
                 json_pack("{ss ss ss ss sO sI}", "is", "due", "type", event.type, "actor", event.actor,
                           "run", event.due, "data", data, "at", (json_int_t)since_ms));
}

static int add_dues(const char *sandbox_id, struct buffer *out, struct error *err)
{
    _auto_lock_ struct lock *turn = lock_take(&gathering.turn);

    gathering.sandbox_id = sandbox_id;
    gathering.out = out;
    audit_settle();
    return audit_each_due(add_due, err);
}

int history_send(const struct sandbox *sandbox, struct parcel *parcel, struct error *err)
{
    const struct event_query all = {.sandbox_id = sandbox->id, .until_ms = INT64_MAX, .limit = INT64_MAX};
    _auto_buffer_ struct buffer lines = {0};

    journal_flush();
    if (store_each_event(&all, add_event, &lines, err) < 0 ||
        store_each_decision(sandbox->team, sandbox->id, add_decision, &lines, err) < 0 ||
        add_dues(sandbox->id, &lines, err) < 0)
        return err->code;

    struct bytes_source source = source_of_bytes(buffer_cursor(&lines));
    return parcel_add(parcel, PART, &source.source, err);
}

static struct event_row event_of(const struct sandbox *sandbox, const json_t *entry)
{
    return (struct event_row){.team = sandbox->team,
                              .sandbox_id = sandbox->id,
                              .time_ms = json_get_integer(entry, "at"),
                              .level = json_get_text(entry, "level"),
                              .action = json_get_text(entry, "action"),
                              .actor = json_get_text(entry, "actor"),
                              .message = json_get_text(entry, "message")};
}

static struct decision_row decision_of(const json_t *entry)
{
    return (struct decision_row){.kind = json_get_text(entry, "kind"),
                                 .host = json_get_text(entry, "host"),
                                 .port = json_get_integer(entry, "port"),
                                 .cause = json_get_text(entry, "cause"),
                                 .reason = json_get_text(entry, "reason"),
                                 .count = json_get_integer(entry, "count"),
                                 .first_ms = json_get_integer(entry, "first"),
                                 .last_ms = json_get_integer(entry, "last")};
}

static void await_due(struct sandbox *sandbox, const json_t *entry)
{
    struct audit_event end =
        sandbox_event(sandbox, json_get_text(entry, "type"), json_get_text(entry, "actor"),
                      json_incref(json_object_get(entry, "data")));

    end.due = json_get_text(entry, "run");
    json_incref(end.data);
    audit_owe(end);
    unheard_await(sandbox, end, json_get_integer(entry, "at"), &(struct excerpt){0});
}

/* The old node has kept them within the limits. */
static void leave_as_it_is(struct decision_row *row)
{
}

static int store_entries(struct sandbox *sandbox, const json_t *entries, struct error *err)
{
    _auto_buffer_ struct buffer events = {0}, decisions = {0};

    for (size_t i = 0; i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        const char *kind = json_get_text(entry, "is");
        const struct event_row event = event_of(sandbox, entry);
        const struct decision_row decision = decision_of(entry);

        if (text_equal(kind, "log"))
            buffer_add(&events, &event, sizeof event);
        else if (text_equal(kind, "decision"))
            buffer_add(&decisions, &decision, sizeof decision);
        else if (text_equal(kind, "due"))
            await_due(sandbox, entry);
    }
    return store_add_events((struct event_row *)events.data, events.size / sizeof(struct event_row), err)
               ?: store_add_traffic(
                      &(struct traffic_report){.team = sandbox->team,
                                               .sandbox_id = sandbox->id,
                                               .sent_bytes = sandbox->sent_bytes,
                                               .decisions = (struct decision_row *)decisions.data,
                                               .count = decisions.size / sizeof(struct decision_row),
                                               .summarise = leave_as_it_is,
                                               .replaces_all = true},
                      err);
}

int history_receive(struct sandbox *sandbox, struct parcel *parcel, struct error *err)
{
    _auto_json_ json_t *entries = json_array();
    _auto_buffer_ struct buffer lines = {0};
    struct cursor piece, line;
    int r = parcel_read(parcel, PART, err);

    while (r >= 0 && (r = source_next(&parcel->part, &piece, err)) > 0)
        buffer_add_cursor(&lines, piece);
    if (r < 0)
        return r;
    for (struct cursor rest = buffer_cursor(&lines); cursor_field(&rest, '\n', &line);)
        if (json_array_append_new(entries, json_loadb((const char *)line.data, line.size, 0, NULL)) < 0)
            return error_set(err, -EBADMSG, "its log is damaged");
    return store_entries(sandbox, entries, err);
}
