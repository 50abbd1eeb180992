/* The text is a1.FLOOR or b1.FLOOR, for after or before, and then _MARK.SEQ.FROM for each place. */
#include "cluster/trail_position.h"

#include "base/memory.h"
#include "base/text.h"

#include <inttypes.h>

/* The largest integer of JavaScript, with which a client asks a single server for its newest events too. */
#define FROM_THE_END 0x1FFFFFFFFFFFFFULL

void position_free(struct trail_position *position)
{
    free(position->places);
}

int64_t position_turn(const struct trail_position *position, int64_t ms)
{
    ms = MIN_OF(MAX_OF(ms, (int64_t)1), (int64_t)MOMENT_MAX - 1);
    return position->is_backwards ? MOMENT_MAX - ms : ms;
}

static struct trail_place *find(const struct trail_position *position, const char *mark)
{
    for (size_t i = 0; i < position->count; i++)
        if (text_equal(position->places[i].mark, mark))
            return &position->places[i];
    return NULL;
}

static struct trail_place *add(struct trail_position *position, struct trail_place place)
{
    position->places = xrealloc(position->places, (position->count + 1) * sizeof place);
    position->places[position->count] = place;
    return &position->places[position->count++];
}

struct trail_place position_get(const struct trail_position *position, const char *mark)
{
    const struct trail_place *own = find(position, mark);
    struct trail_place usual = {.from = position->floor};

    text_copy(usual.mark, sizeof usual.mark, mark);
    return own ? *own : usual;
}

struct trail_place *position_place(struct trail_position *position, const char *mark)
{
    return find(position, mark) ?: add(position, position_get(position, mark));
}

static bool is_spared_by(const struct trail_place *place, int64_t floor)
{
    return place->is_fresh ? !place->is_pinned && place->from <= floor && floor <= place->until
                           : place->seq == 0 && place->from == floor;
}

static size_t count_spared_by(const struct trail_position *position, int64_t floor)
{
    size_t count = 0;

    for (size_t i = 0; i < position->count; i++)
        count += is_spared_by(&position->places[i], floor);
    return count;
}

/* No node is set back behind where the page has ended, or a search that finds nothing would never end. */
static void raise_to_pinned(struct trail_position *position)
{
    int64_t reached = 0;

    for (size_t i = 0; i < position->count; i++)
        if (position->places[i].is_pinned)
            reached = position->places[i].until;
    for (size_t i = 0; i < position->count; i++)
        if (position->places[i].is_fresh && position->places[i].until >= reached)
            position->places[i].from = MAX_OF(position->places[i].from, reached);
}

void position_fold(struct trail_position *position, bool (*is_known)(const char *mark))
{
    size_t kept = 0;

    if (position->count <= PLACES_KEPT)
        return;
    raise_to_pinned(position);

    size_t most = count_spared_by(position, position->floor);
    for (size_t i = 0; i < position->count; i++) {
        const struct trail_place *place = &position->places[i];
        size_t count = place->is_fresh ? count_spared_by(position, place->until) : 0;

        if (count > most) {
            most = count;
            position->floor = place->until;
        }
    }
    for (size_t i = 0; i < position->count; i++) {
        const struct trail_place place = position->places[i];

        if (!is_spared_by(&place, position->floor) && (place.is_fresh || is_known(place.mark)))
            position->places[kept++] = place;
    }
    position->count = kept;
}

static const char *prefix_of(const struct trail_position *position)
{
    return position->is_backwards ? "b1." : "a1.";
}

static bool take_number(struct cursor *rest, char separator, int64_t most, int64_t *ret)
{
    struct cursor digits;
    uint64_t number;

    if (!cursor_field(rest, separator, &digits) || !text_to_u64(digits, &number) || number > (uint64_t)most)
        return false;
    *ret = (int64_t)number;
    return true;
}

bool position_parse(struct cursor text, struct trail_position *position)
{
    uint64_t number;

    if (text_to_u64(text, &number))
        return position->is_backwards ? number >= FROM_THE_END : number == 0;
    if (!cursor_accept(&text, prefix_of(position)) || !take_number(&text, '_', MOMENT_MAX, &position->floor))
        return false;
    while (text.size > 0) {
        struct trail_place place = {0};

        if (!cursor_copy(&text, place.mark, NODE_MARK_LENGTH) ||
            strspn(place.mark, "abcdefghijklmnopqrstuvwxyz234567") != NODE_MARK_LENGTH ||
            !cursor_accept(&text, ".") || !take_number(&text, '.', INT64_MAX - 1, &place.seq) ||
            !take_number(&text, '_', MOMENT_MAX, &place.from))
            return false;
        add(position, place);
    }
    return true;
}

void position_format(const struct trail_position *position, struct buffer *out)
{
    buffer_printf(out, "%s%" PRId64, prefix_of(position), position->floor);
    for (size_t i = 0; i < position->count; i++) {
        const struct trail_place *place = &position->places[i];

        if (place->seq != 0 || place->from != position->floor)
            buffer_printf(out, "_%s.%" PRId64 ".%" PRId64, place->mark, place->seq, place->from);
    }
}
