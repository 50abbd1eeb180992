#include "audit/reading.h"

#include "audit/trail.h"
#include "base/clock.h"
#include "base/fiber.h"

#include <strings.h>

/* Requests wait while a page is read. */
#define EVENTS_LOOKED_AT_MAX 5000
#define SIZE_LOOKED_AT_MAX (2 * MIB)

struct scan {
    struct audit_page *page;
    int64_t looked_at, found;
    size_t size;
};

int audit_read_in_turn(bool synced, int (*work)(void *argument, struct error *err), void *argument,
                       struct error *err)
{
    static struct lock reading = LOCK_INIT(reading);
    _auto_lock_ struct lock *turn = lock_take(&reading);

    audit_settle();
    return trail_transact(synced, work, argument, err);
}

bool audit_type_is_among(const char *types, struct cursor type)
{
    struct cursor rest = cursor_of_string(types), wanted;

    while (cursor_field(&rest, ',', &wanted)) {
        wanted = cursor_trim(wanted);
        if (wanted.size > 2 && memcmp(wanted.data + wanted.size - 2, ".*", 2) == 0)
            wanted.size -= 2;
        if (cursor_equals(wanted, "*") ||
            (wanted.size <= type.size &&
             strncasecmp((const char *)wanted.data, (const char *)type.data, wanted.size) == 0 &&
             (wanted.size == type.size || type.data[wanted.size] == '.')))
            return true;
    }
    return false;
}

static bool matches(struct audit_page *page, struct cursor line)
{
    struct audit_line record;

    /* No filter hides a damaged one. */
    if (!audit_line_read(line, &record))
        return true;
    page->reached_ms = record.time_ms;
    return record.time_ms >= page->since_ms &&
           (!page->types || audit_type_is_among(page->types, record.type));
}

static bool look_at(const struct trail_row *row, void *argument)
{
    struct scan *scan = argument;
    struct audit_page *page = scan->page;

    page->has_more = scan->found == page->limit || scan->looked_at++ == EVENTS_LOOKED_AT_MAX ||
                     scan->size >= SIZE_LOOKED_AT_MAX;
    if (page->has_more)
        return false;
    *(page->before ? &page->before : &page->after) = row->seq;
    scan->size += row->line.size;
    if (matches(page, row->line)) {
        buffer_add_cursor(&page->lines, row->line);
        buffer_add_text(&page->lines, "\n");
        scan->found++;
    }
    return true;
}

static bool note_time(const struct trail_row *row, void *ret_ms)
{
    struct audit_line record;

    if (audit_line_read(row->line, &record))
        *(int64_t *)ret_ms = record.time_ms;
    return false;
}

/* By halving, which spares every event an index. */
static int skip_to_time(struct audit_page *page, struct error *err)
{
    struct chain chain;

    if (chain_read(page->team, &chain, err) < 0)
        return err->code;
    for (int64_t last = chain.seq; page->after < last;) {
        int64_t middle = page->after + (last - page->after) / 2, next_ms = NEVER;

        if (trail_each_row(page->team, NULL, middle, note_time, &next_ms, err) < 0)
            return err->code;
        if (next_ms < page->since_ms)
            page->after = middle + 1;
        else
            last = middle;
    }
    return 0;
}

static int read_backwards(struct audit_page *page, struct error *err)
{
    struct chain chain;

    if (chain_read(page->team, &chain, err) < 0)
        return err->code;
    page->after = MIN_OF(chain.seq, page->before - 1);
    page->before = page->after + 1;
    return trail_each_row_before(page->team, page->sandbox, page->before, look_at,
                                 &(struct scan){.page = page}, err);
}

static int read_page(void *argument, struct error *err)
{
    struct audit_page *page = argument;

    if (page->before)
        return read_backwards(page, err);
    if (page->since_ms > 0 && page->after == 0 && skip_to_time(page, err) < 0)
        return err->code;
    return trail_each_row(page->team, page->sandbox, page->after, look_at, &(struct scan){.page = page}, err);
}

int audit_read_page(struct audit_page *page, struct error *err)
{
    return audit_read_in_turn(false, read_page, page, err);
}

struct lookup {
    const char *team;
    int64_t seq;
    void *ret;
};

static int read_head(void *argument, struct error *err)
{
    const struct lookup *lookup = argument;

    /* Only a commit that has written something is synced. */
    return chain_read(lookup->team, lookup->ret, err) ?: chain_write(lookup->team, lookup->ret, err);
}

int audit_read_head(const char *team, struct chain *ret, struct error *err)
{
    return audit_read_in_turn(true, read_head, &(struct lookup){.team = team, .ret = ret}, err);
}

static int read_output(void *argument, struct error *err)
{
    const struct lookup *lookup = argument;

    return trail_read_output(lookup->team, lookup->seq, lookup->ret, err);
}

int audit_read_output(const char *team, int64_t seq, struct buffer *out, struct error *err)
{
    return audit_read_in_turn(false, read_output, &(struct lookup){team, seq, out}, err);
}
