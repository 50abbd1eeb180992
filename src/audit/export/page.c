#include "audit/export/page.h"

#include "audit/reading.h"
#include "base/memory.h"
#include "base/random.h"

/* A row counts as its bytes and this much, so that one measure bounds both many small ones and few large. */
#define ROW_COST 256
#define PAGE_COST_MAX (512 * KIB)
#define SEARCH_COST_MAX MIB

struct scan {
    struct page *page;
    size_t cost;
    int result;
    struct error *err;
};

struct search {
    struct cursor run; /* empty: the create is wanted */
    size_t cost;
    struct buffer *found;
};

bool line_is_sound(struct cursor line, struct audit_line *ret)
{
    char hash[SHA256_HEX_SIZE];

    return audit_line_read(line, ret) && cursor_equals(ret->hash, sha256_hex(ret->hashed, hash));
}

bool type_starts_run(struct cursor type)
{
    return audit_type_is_among("process.start,process.attach,terminal.start,cell.execute", type);
}

bool type_ends_run(struct cursor type)
{
    return audit_type_is_among("process.end,process.detach,terminal.end,cell.end", type);
}

/* The first such field, without parsing the line. No text can pose as one, since its quotes are escaped. */
static struct cursor find_word(struct cursor line, const char *label)
{
    struct cursor before, word = {0};

    if (cursor_until(&line, cursor_of_string(label), &before) && cursor_accept(&line, "\""))
        cursor_until(&line, cursor_of_string("\""), &word);
    return word;
}

static bool is_wanted(const struct search *search, struct cursor line)
{
    struct audit_line record;

    if (!audit_line_read(line, &record))
        return false;
    if (search->run.size == 0)
        return cursor_equals(record.type, "sandbox.create");

    struct cursor run = type_starts_run(record.type) ? find_word(line, "\"run\":") : (struct cursor){0};
    return run.size == search->run.size && memcmp(run.data, search->run.data, run.size) == 0;
}

static bool search_on(const struct trail_row *row, void *argument)
{
    struct search *search = argument;

    search->cost += ROW_COST + row->line.size;
    if (is_wanted(search, row->line)) {
        buffer_add_cursor(search->found, row->line);
        return false;
    }
    /* Traffic can come before a create is recorded, but no other call can. So that one has expired. */
    if (search->run.size == 0 && memmem(row->line.data, row->line.size, CALL_FIELD, strlen(CALL_FIELD)))
        return false;
    return search->cost < SEARCH_COST_MAX;
}

static int add_context(struct scan *scan, struct entry *entry, struct cursor type)
{
    struct page *page = scan->page;
    struct cursor line = buffer_cursor(&entry->line), id = find_word(line, "\"sandbox\":");
    _auto_free_ char *sandbox = id.size > 0 ? xmemdup(id.data, id.size) : NULL;
    _auto_buffer_ struct buffer created = {0};
    struct search create = {.found = &created}, start = {.found = &entry->start};

    if (!sandbox)
        return 0;
    if (page->wants_creates && !json_object_get(page->creates, sandbox)) {
        if (trail_each_row(page->team, sandbox, 0, search_on, &create, scan->err) < 0)
            return scan->err->code;
        json_object_set_new(page->creates, sandbox,
                            created.size > 0 ? json_bytes(buffer_cursor(&created)) : json_null());
    }
    if (page->wants_starts && type_ends_run(type) && (start.run = find_word(line, "\"run\":")).size > 0 &&
        trail_each_row_before(page->team, sandbox, entry->seq, search_on, &start, scan->err) < 0)
        return scan->err->code;
    scan->cost += create.cost + start.cost;
    return 0;
}

static bool look_at(const struct trail_row *row, void *argument)
{
    struct scan *scan = argument;
    struct page *page = scan->page;
    struct audit_line record;
    bool is_readable = audit_line_read(row->line, &record);

    if (page->through == page->after)
        page->expired = row->seq - page->after - 1;
    page->through = row->seq;
    scan->cost += ROW_COST + row->line.size;
    /* No filter hides one whose type cannot be read. */
    if (!is_readable || !*page->types || audit_type_is_among(page->types, record.type)) {
        struct entry *entry = &page->entries[page->count++];

        entry->seq = row->seq;
        buffer_add_cursor(&entry->line, row->line);
        if (is_readable)
            scan->result = add_context(scan, entry, record.type);
    }
    return scan->result == 0 && page->count < PAGE_ENTRIES_MAX && scan->cost < PAGE_COST_MAX;
}

static int read_rows(void *argument, struct error *err)
{
    struct page *page = argument;
    struct scan scan = {.page = page, .err = err};

    return trail_each_row(page->team, NULL, page->after, look_at, &scan, err) ?: scan.result;
}

int page_read(struct page *page, struct error *err)
{
    page->through = page->after;
    page->creates = json_object();
    if (audit_read_in_turn(false, read_rows, page, err) < 0)
        return err->code;
    /* Somebody has deleted the end of the chain. */
    if (page->through == page->after) {
        page->expired = page->head - page->after;
        page->through = page->head;
    }
    return 0;
}

void page_make_probe(struct page *page)
{
    _auto_buffer_ struct buffer draft = {0};
    struct chain none = {.seq = -1};

    random_hex(none.hash, sizeof none.hash);
    audit_line_draft(&(struct audit_event){.team = page->team, .type = PROBE_TYPE, .actor = "server"},
                     &draft);
    audit_line_seal(buffer_cursor(&draft), &none, &page->entries[0].line);
    page->count = 1;
}

void page_free(struct page **page)
{
    if (!*page)
        return;
    for (size_t i = 0; i < (*page)->count; i++) {
        buffer_free(&(*page)->entries[i].line);
        buffer_free(&(*page)->entries[i].start);
    }
    json_decref((*page)->creates);
    free(take_pointer(page));
}
