#include "sandbox/journal.h"

#include "base/memory.h"
#include "store/store.h"

#include <stdarg.h>
#include <stdio.h>

#define MESSAGE_SIZE_MAX 1024
#define FLUSH_AFTER_MS 200
#define PENDING_MAX 20000
#define TRIM_EVERY 1000

struct entry {
    struct sandbox *sandbox;
    char *message;
    bool trim_after;
};

struct batch {
    struct event_row *rows;
    struct entry *entries;
    size_t count;
    size_t capacity;
};

static struct batch pending;
static bool flush_planned;
static size_t dropped;

static void store_batch(struct batch *batch)
{
    struct error err;
    int r = store_add_events(batch->rows, batch->count, &err);

    for (struct entry *entry = batch->entries; entry < batch->entries + batch->count; entry++) {
        if (r == 0 && entry->trim_after)
            r = store_trim_events(entry->sandbox->id, &err);
        sandbox_unref(&entry->sandbox);
        free(entry->message);
    }
    if (r < 0)
        log_error("cannot store %zu log entries: %s", batch->count, err.message);
}

/* The database works in order, so a reader that comes after this sees earlier batches too. */
void journal_flush(void)
{
    struct batch batch = pending;

    pending = (struct batch){0};
    if (batch.count > 0)
        store_batch(&batch);
    free(batch.rows);
    free(batch.entries);
    if (dropped > 0)
        log_error("%zu log entries were dropped because the database was too slow", dropped);
    dropped = 0;
}

static void flush_soon(void *unused)
{
    while (pending.count > 0) {
        fiber_sleep(FLUSH_AFTER_MS);
        journal_flush();
    }
    flush_planned = false;
}

void journal_add(struct sandbox *sandbox, enum log_level level, const char *action, const char *actor,
                 const char *format, ...)
{
    char text[MESSAGE_SIZE_MAX];
    va_list arguments;

    if (sandbox->state == SANDBOX_GONE)
        return;
    if (pending.count == PENDING_MAX) {
        dropped++;
        return;
    }
    va_start(arguments, format);
    if (vsnprintf(text, sizeof text, format, arguments) >= (int)sizeof text)
        memcpy(text + sizeof text - sizeof "...", "...", sizeof "...");
    va_end(arguments);

    if (pending.count == pending.capacity) {
        pending.capacity = pending.capacity * 2 + 16;
        pending.rows = xrealloc(pending.rows, pending.capacity * sizeof *pending.rows);
        pending.entries = xrealloc(pending.entries, pending.capacity * sizeof *pending.entries);
    }

    char *message = xstrdup(text);
    pending.rows[pending.count] = (struct event_row){
        0, sandbox->team, sandbox->id, clock_unix_ms(), log_level_name(level), action, actor, message};
    pending.entries[pending.count++] =
        (struct entry){sandbox_ref(sandbox), message, ++sandbox->journal_entries % TRIM_EVERY == 0};
    if (!flush_planned)
        fiber_spawn(flush_soon, NULL);
    flush_planned = true;
}
