#include "audit/trail.h"

#include "audit/expiry.h"
#include "audit/flood.h"
#include "audit/tally.h"
#include "base/fiber.h"
#include "base/memory.h"

#define WAITING_SIZE_MAX (64 * MIB)
#define RETRY_MS 1000

/* Each a byte for whether it is only owed, the name of its due, a team, a draft and an output. */
static struct buffer waiting;
static uint64_t recorded, stored;
static json_t *lost; /* for each team, how many found no room to wait */
static bool is_failing;
static struct waiters has_work = WAITERS_INIT(has_work), has_stored = WAITERS_INIT(has_stored);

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

static int append_all(void *batch, struct error *err)
{
    struct cursor rest = buffer_cursor(batch), output;
    const char *due, *team, *draft;
    uint8_t is_owed;
    int r = 0;

    while (r >= 0 && cursor_u8(&rest, &is_owed) && cursor_string(&rest, &due) &&
           cursor_string(&rest, &team) && cursor_string(&rest, &draft) && cursor_blob(&rest, &output)) {
        r = is_owed ? due_add(due, draft, err) : trail_append(team, cursor_of_string(draft), output, err);
        if (r >= 0 && !is_owed && *due)
            r = due_drop(due, err);
    }
    return r;
}

static int list_dues(void *out, struct error *err)
{
    return due_list(out, err);
}

int audit_each_due(due_visit *visit, struct error *err)
{
    _auto_buffer_ struct buffer dues = {0};
    const char *name, *draft;

    if (trail_transact(false, list_dues, &dues, err) < 0)
        return err->code;
    for (struct cursor rest = buffer_cursor(&dues);
         cursor_string(&rest, &name) && cursor_string(&rest, &draft);) {
        _auto_free_ char *text = xasprintf("{%s}", draft);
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

static void store_patiently(struct buffer *batch)
{
    struct error err;

    while (trail_transact(false, append_all, batch, &err) < 0) {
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

        _auto_buffer_ struct buffer batch = waiting;
        uint64_t last = recorded;

        waiting = (struct buffer){0};
        store_patiently(&batch);
        stored = last;
        waiters_wake(&has_stored);
        own_up_to_losses();
    }
}

int audit_open(const char *path, const struct audit_config *config, struct error *err)
{
    if (trail_store_open(path, err) < 0)
        return err->code;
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
