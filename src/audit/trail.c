#include "audit/trail.h"

#include "audit/expiry.h"
#include "audit/flood.h"
#include "audit/reserve.h"
#include "audit/tally.h"
#include "base/fiber.h"
#include "base/memory.h"

#define WAITING_SIZE_MAX (64 * MIB)
#define RETRY_MS 1000

struct entry {
    uint8_t is_owed;
    const char *due, *team, *draft;
    struct cursor output;
};

/* Entries: those that are being stored, and the later ones. The reserve has a copy of the first of them. */
static struct buffer batch, waiting;
static uint64_t recorded, stored;
static json_t *lost; /* for each team, how many found no room to wait */
static bool is_failing;
static struct waiters has_work = WAITERS_INIT(has_work), has_stored = WAITERS_INIT(has_stored);

static bool next_entry(struct cursor *rest, struct entry *ret)
{
    return cursor_u8(rest, &ret->is_owed) && cursor_string(rest, &ret->due) &&
           cursor_string(rest, &ret->team) && cursor_string(rest, &ret->draft) &&
           cursor_blob(rest, &ret->output);
}

/* Returns whether the reserve now has all of them. `before` counts the bytes that lie before them. */
static bool reserve_rest(const struct buffer *entries, size_t before)
{
    struct cursor rest = buffer_cursor(entries);

    if (reserve_size() < before)
        return false;
    cursor_take(&rest, reserve_size() - before);
    return rest.size == 0 || reserve_add(rest);
}

static void enqueue(const struct audit_event *event, bool is_owed)
{
    _auto_buffer_ struct buffer draft = {0};

    if (!is_owed)
        tally_event(event);
    audit_line_draft(event, &draft);
    buffer_add_u8(&waiting, is_owed);
    buffer_add_string(&waiting, event->due ?: "");
    buffer_add_string(&waiting, event->team);
    buffer_add_string(&waiting, buffer_text(&draft));
    buffer_add_blob(&waiting, event->output);
    if (is_failing)
        reserve_rest(&waiting, batch.size);
    recorded++;
    waiters_wake(&has_work);
}

/* While the file works, those who wait for it hold back the next. */
static bool has_room(void)
{
    return !is_failing || waiting.size < WAITING_SIZE_MAX;
}

void audit_owe(struct audit_event event)
{
    if (has_room())
        enqueue(&event, true);
    else
        json_decref(event.data);
}

void audit_record(struct audit_event event)
{
    if (has_room()) {
        enqueue(&event, false);
        return;
    }
    json_object_set_new(lost, event.team, json_integer(json_get_integer(lost, event.team) + 1));
    json_decref(event.data);
}

void audit_settle(void)
{
    for (uint64_t wanted = recorded; stored < wanted && !is_failing;)
        waiters_wait_always(&has_stored);
}

int audit_await_more(uint64_t *seen)
{
    int r = 0;

    while (*seen == stored && r == 0)
        r = waiters_wait(&has_stored);
    *seen = stored;
    return r;
}

int trail_append(const char *team, struct cursor draft, struct cursor output, struct error *err)
{
    _auto_buffer_ struct buffer line = {0};
    struct chain chain;

    if (chain_read(team, &chain, err) < 0)
        return err->code;
    audit_line_seal(draft, &chain, &line);
    chain.size += (int64_t)(line.size + output.size);
    return trail_add_row(team, chain.seq, buffer_text(&line), output, err) ?: chain_write(team, &chain, err);
}

static int append_batch(void *reserved_size, struct error *err)
{
    struct cursor rest = buffer_cursor(&batch);
    int r = reserve_mark_stored(*(size_t *)reserved_size, err);

    for (struct entry entry; r >= 0 && next_entry(&rest, &entry);) {
        r = entry.is_owed ? due_add(entry.due, entry.draft, err)
                          : trail_append(entry.team, cursor_of_string(entry.draft), entry.output, err);
        if (r >= 0 && !entry.is_owed && *entry.due)
            r = due_drop(entry.due, err);
    }
    return r;
}

static int list_dues(void *out, struct error *err)
{
    return due_list(out, err);
}

/* What came from the reserve counts too, since the disk may still be too full to store it. */
static int find_dues(json_t *drafts, struct error *err)
{
    _auto_buffer_ struct buffer dues = {0}, unstored = {0};
    struct entry entry;

    buffer_add_cursor(&unstored, buffer_cursor(&batch));
    buffer_add_cursor(&unstored, buffer_cursor(&waiting));
    if (trail_transact(false, list_dues, &dues, err) < 0)
        return err->code;
    for (struct cursor rest = buffer_cursor(&dues);
         cursor_string(&rest, &entry.due) && cursor_string(&rest, &entry.draft);)
        json_object_set_new(drafts, entry.due, json_string_nocheck(entry.draft));
    for (struct cursor rest = buffer_cursor(&unstored); next_entry(&rest, &entry);) {
        if (entry.is_owed)
            json_object_set_new(drafts, entry.due, json_string_nocheck(entry.draft));
        else
            json_object_del(drafts, entry.due);
    }
    return 0;
}

int audit_each_due(due_visit *visit, struct error *err)
{
    _auto_json_ json_t *drafts = json_object();
    const char *name;
    json_t *draft;

    if (find_dues(drafts, err) < 0)
        return err->code;
    json_object_foreach (drafts, name, draft) {
        _auto_free_ char *text = xasprintf("{%s}", json_string_value(draft));
        _auto_json_ json_t *fields = json_loads(text, 0, NULL);
        int64_t since_ms;

        if (rfc3339_parse(json_get_text(fields, "time"), &since_ms))
            visit((struct audit_event){.team = json_get_text(fields, "team"),
                                       .type = json_get_text(fields, "type"),
                                       .sandbox = json_get_text(fields, "sandbox"),
                                       .key = json_string_value(json_object_get(fields, "key")),
                                       .actor = json_get_text(fields, "actor"),
                                       .data = json_incref(json_object_get(fields, "data")),
                                       .due = name},
                  since_ms);
    }
    return 0;
}

static int store_batch(struct error *err)
{
    size_t reserved_size = MIN_OF(reserve_size(), batch.size);

    if (trail_transact(false, append_batch, &reserved_size, err) < 0)
        return err->code;
    reserve_drop(reserved_size);
    buffer_free(&batch);
    return 0;
}

static void store_patiently(void)
{
    struct error err;

    while (store_batch(&err) < 0) {
        if (reserve_rest(&batch, 0))
            reserve_rest(&waiting, batch.size);
        if (!is_failing)
            log_error("%s; its events wait in memory", err.message);
        is_failing = true;
        waiters_wake(&has_stored);
        fiber_sleep(RETRY_MS);
    }
    if (is_failing)
        log_info("the audit trail is being written again");
    is_failing = false;
}

static void own_up_to_losses(void)
{
    const char *team;
    json_t *count;

    json_object_foreach (lost, team, count)
        enqueue(&(struct audit_event){.team = team,
                                      .type = "audit.gap",
                                      .actor = "server",
                                      .data = json_pack("{sO}", "events", count)},
                false);
    json_object_clear(lost);
}

static void write_for_ever(void *unused)
{
    for (;;) {
        while (waiting.size == 0)
            waiters_wait_always(&has_work);

        uint64_t last = recorded;

        batch = waiting;
        waiting = (struct buffer){0};
        store_patiently();
        stored = last;
        waiters_wake(&has_stored);
        own_up_to_losses();
    }
}

int audit_open(const char *path, const char *reserve_path, const struct audit_config *config,
               struct error *err)
{
    if (trail_store_open(path, err) < 0 || reserve_open(reserve_path, &waiting, err) < 0)
        return err->code;
    recorded += waiting.size > 0;
    lost = json_object();
    fiber_spawn(write_for_ever, NULL);
    floods_open(config);
    expiry_open(config);
    return 0;
}

void audit_close(void)
{
    floods_summarise(NULL);
    audit_settle();
    trail_store_close();
}
