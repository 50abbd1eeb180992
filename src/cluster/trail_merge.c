#include "cluster/trail_merge.h"

#include "audit/record.h"
#include "base/memory.h"

/* What is left of one node's page. */
struct strand {
    const struct trail_page *page;
    struct trail_place place; /* its `until` is the moment of the line */
    struct cursor rest, line;
    struct audit_line event;
    bool has_line, is_damaged;
};

static void advance(struct strand *strand, const struct trail_position *position)
{
    const struct trail_page *page = strand->page;

    strand->has_line = cursor_field(&strand->rest, '\n', &strand->line);
    strand->is_damaged = strand->has_line && !audit_line_read(strand->line, &strand->event);
    if (strand->has_line && !strand->is_damaged)
        strand->place.until = position_turn(position, strand->event.time_ms);
    else if (page->has_more)
        strand->place.until = position_turn(position, page->reached_ms);
    else
        strand->place.until = position->is_backwards ? MOMENT_MAX : position_turn(position, page->clock_ms);
}

/* Within a millisecond, reading backwards gives the reverse of reading forwards. */
static bool comes_first(const struct strand *strand, const struct strand *earlier_one, bool is_backwards)
{
    if (strand->place.until != earlier_one->place.until)
        return strand->place.until < earlier_one->place.until;
    return strand->has_line && (is_backwards || !earlier_one->has_line);
}

/* One without a line may have the next event on its next page. A damaged line has no time to wait for. */
static struct strand *next_strand(struct strand *strands, size_t count, bool is_backwards)
{
    struct strand *first = NULL;

    for (struct strand *strand = strands; strand < strands + count; strand++) {
        if (strand->is_damaged)
            return strand;
        if ((strand->has_line || strand->page->has_more) &&
            (!first || comes_first(strand, first, is_backwards)))
            first = strand;
    }
    return first;
}

/* An edited number must not lead a reader in a circle. */
static void pass(struct trail_place *place, int64_t seq, bool is_backwards)
{
    if (place->seq == 0 || (is_backwards ? seq < place->seq : seq > place->seq))
        place->seq = seq;
}

static void take_line(struct strand *strand, const struct trail_position *position, struct buffer *out)
{
    buffer_add_cursor(out, strand->line);
    buffer_add_text(out, "\n");
    if (!strand->is_damaged) {
        pass(&strand->place, strand->event.seq, position->is_backwards);
        strand->place.from = MAX_OF(strand->place.from, strand->place.until + 1);
    }
    advance(strand, position);
}

bool trail_merge(const struct trail_page *pages, size_t count, int64_t limit, struct trail_position *position,
                 struct buffer *out)
{
    _auto_free_ struct strand *strands = xcalloc(count + 1, sizeof *strands);
    const bool is_backwards = position->is_backwards;
    struct strand *next;

    for (size_t i = 0; i < count; i++) {
        strands[i] = (struct strand){
            .page = &pages[i], .place = position_get(position, pages[i].mark), .rest = pages[i].lines};
        /* What a node records from now on is not for a reader who goes back from here. */
        if (is_backwards && strands[i].place.from == 0)
            strands[i].place.from = position_turn(position, pages[i].clock_ms) + 1;
        advance(&strands[i], position);
    }
    /* A damaged line has no number either, so it cannot be left for the next page. */
    while ((next = next_strand(strands, count, is_backwards)) && next->has_line &&
           (limit-- > 0 || next->is_damaged))
        take_line(next, position, out);

    for (struct strand *strand = strands; strand < strands + count; strand++) {
        if (strand->has_line)
            pass(&strand->place, strand->event.seq + (is_backwards ? 1 : -1), is_backwards);
        else
            strand->place.seq = is_backwards ? strand->page->before : strand->page->after;
        /* Times within a chain can be a little out of order. */
        for (struct strand ahead = *strand; ahead.has_line;) {
            advance(&ahead, position);
            strand->place.until = MIN_OF(strand->place.until, ahead.place.until);
        }
        strand->place.is_fresh = true;
        strand->place.is_pinned = strand == next;
        *position_place(position, strand->page->mark) = strand->place;
    }
    return next;
}

void trail_note_ends(const struct trail_page *pages, size_t count, struct trail_position *ends)
{
    for (size_t i = 0; i < count; i++) {
        struct trail_place *place = position_place(ends, pages[i].mark);
        struct strand newest = {.page = &pages[i], .rest = pages[i].lines};

        advance(&newest, ends);
        place->seq = pages[i].after;
        place->from = newest.has_line || pages[i].has_more ? newest.place.until + 1 : 0;
        place->until = position_turn(ends, pages[i].clock_ms);
        place->is_fresh = true;
    }
}
