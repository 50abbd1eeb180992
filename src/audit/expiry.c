#include "audit/expiry.h"

#include "audit/trail.h"
#include "base/fiber.h"

#define SWEEP_EVERY_MS_MAX 10000
/* Requests wait while it works. */
#define EVENTS_PER_TURN 2000

struct sweep {
    const struct audit_config *config;
    const char *team;
    int64_t until_ms, most_size, size_left;
    int64_t through, count;
    char hash[CHAIN_HASH_SIZE];
    bool for_size;
};

static bool take_if_due(const struct trail_row *row, void *argument)
{
    struct sweep *sweep = argument;
    struct audit_line record;

    /* A damaged one is evidence. */
    if (!audit_line_read(row->line, &record) ||
        (record.time_ms > sweep->until_ms && sweep->size_left <= sweep->most_size))
        return false;
    sweep->for_size = record.time_ms > sweep->until_ms;
    sweep->through = row->seq;
    sweep->size_left -= row->size;
    cursor_copy(&record.hash, sweep->hash, sizeof sweep->hash - 1);
    return ++sweep->count < EVENTS_PER_TURN;
}

static int take_turn(void *argument, struct error *err)
{
    struct sweep *sweep = argument;
    int64_t max_size = (int64_t)sweep->config->max_size;
    _auto_buffer_ struct buffer draft = {0};
    struct chain chain;

    if (chain_read(sweep->team, &chain, err) < 0)
        return err->code;
    sweep->size_left = chain.size;
    /* With room to spare, or the record of this would itself call for the next. */
    sweep->most_size = chain.size > max_size ? max_size - max_size / 16 : max_size;
    if (trail_each_row(sweep->team, NULL, 0, take_if_due, sweep, err) < 0)
        return err->code;
    if (sweep->count == 0)
        return 0;

    chain.size = sweep->size_left;
    audit_line_draft(
        &(struct audit_event){.team = sweep->team,
                              .type = EXPIRY_TYPE,
                              .actor = "server",
                              .data = json_pack("{sI ss ss}", "through", (json_int_t)sweep->through, "hash",
                                                sweep->hash, "setting",
                                                sweep->for_size ? "audit.max_size" : "audit.retention")},
        &draft);
    return trail_drop_rows(sweep->team, sweep->through, err) ?: chain_write(sweep->team, &chain, err)
        ?: trail_append(sweep->team, buffer_cursor(&draft), (struct cursor){0}, err);
}

static int list_teams(void *out, struct error *err)
{
    return chain_list_teams(out, err);
}

static int sweep_all(const struct audit_config *config, struct error *err)
{
    int64_t until_ms = clock_unix_ms() - (int64_t)config->retention_ms;
    _auto_buffer_ struct buffer teams = {0};
    struct sweep sweep;
    const char *team;

    if (trail_transact(false, list_teams, &teams, err) < 0)
        return err->code;
    for (struct cursor rest = buffer_cursor(&teams); cursor_string(&rest, &team);) {
        do {
            sweep = (struct sweep){.config = config, .team = team, .until_ms = until_ms};
            if (trail_transact(false, take_turn, &sweep, err) < 0)
                return err->code;
        } while (sweep.count == EVENTS_PER_TURN);
        if (sweep.for_size)
            log_warn("the oldest audit events of team %s are deleted before their time: raise audit.max_size",
                     team);
    }
    return 0;
}

static void sweep_for_ever(void *argument)
{
    const struct audit_config *config = argument;
    struct error err;

    do {
        if (sweep_all(config, &err) < 0)
            log_warn("cannot expire audit events: %s", err.message);
    } while (fiber_sleep(MIN_OF((int64_t)config->retention_ms, SWEEP_EVERY_MS_MAX)) == 0);
}

void expiry_open(const struct audit_config *config)
{
    fiber_spawn(sweep_for_ever, (void *)config);
}
