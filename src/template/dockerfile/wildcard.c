#include "template/dockerfile/wildcard.h"

#include "base/memory.h"
#include "base/text.h"

#define ANY_RUN UINT32_MAX
#define ANY_ONE (UINT32_MAX - 1)
#define NO_MATCH SIZE_MAX

/* Follows every way through the pattern at once, so that no pattern needs backtracking. */
struct matcher {
    uint32_t *items;
    size_t count;
    bool *reached; /* [i]: the text so far matches the first i items */
    size_t *budget;
};

static void matcher_free(struct matcher *m)
{
    free(m->items);
    free(m->reached);
}

static bool next_character(struct cursor *text, uint32_t *ret)
{
    uint8_t stray;

    if (utf8_next(text, ret))
        return true;
    if (!cursor_u8(text, &stray))
        return false;
    *ret = 0x110000U + stray;
    return true;
}

static struct matcher matcher_of(struct cursor pattern, size_t *budget)
{
    struct matcher m = {.items = xcalloc(pattern.size + 1, sizeof *m.items),
                        .reached = xcalloc(pattern.size + 1, sizeof *m.reached),
                        .budget = budget};

    for (uint32_t c; next_character(&pattern, &c); m.items[m.count++] = c) {
        if (c == '\\')
            next_character(&pattern, &c);
        else if (c == '*' || c == '?')
            c = c == '*' ? ANY_RUN : ANY_ONE;
    }
    return m;
}

/* Returns whether any way is left. */
static bool advance(struct matcher *m, uint32_t c)
{
    bool before = m->reached[0], any = false;

    m->reached[0] = false;
    for (size_t i = 0; i < m->count; i++) {
        bool was = m->reached[i + 1];

        m->reached[i + 1] = m->items[i] == ANY_RUN ? was || m->reached[i]
                                                   : before && (m->items[i] == ANY_ONE || m->items[i] == c);
        any |= m->reached[i + 1];
        before = was;
    }
    return any;
}

/* How many bytes at the start of `text` match. */
static size_t match_size(struct matcher *m, struct cursor text, bool longest)
{
    struct cursor rest = text;
    size_t found = NO_MATCH;
    uint32_t c;

    m->reached[0] = true;
    for (size_t i = 0; i < m->count; i++)
        m->reached[i + 1] = m->reached[i] && m->items[i] == ANY_RUN;
    do {
        if (m->reached[m->count])
            found = text.size - rest.size;
    } while (budget_spend(m->budget, m->count + 1) && (longest || found == NO_MATCH) &&
             next_character(&rest, &c) && advance(m, c));
    return found;
}

bool wildcard_trim_prefix(struct cursor *value, struct cursor pattern, bool longest, size_t *budget)
{
    _auto_(matcher_free) struct matcher m = matcher_of(pattern, budget);
    size_t size = match_size(&m, *value, longest);

    if (size != NO_MATCH)
        cursor_skip(value, size);
    return *budget > 0;
}

bool wildcard_trim_suffix(struct cursor *value, struct cursor pattern, bool longest, size_t *budget)
{
    _auto_(matcher_free) struct matcher m = matcher_of(pattern, budget);
    struct cursor rest = *value;
    size_t found = NO_MATCH;
    uint32_t c;

    do {
        if (match_size(&m, rest, true) == rest.size)
            found = rest.size;
    } while (*budget > 0 && (!longest || found == NO_MATCH) && next_character(&rest, &c));
    if (found != NO_MATCH)
        value->size -= found;
    return *budget > 0;
}

bool wildcard_replace(struct cursor value, struct cursor pattern, struct cursor replacement, bool all,
                      struct buffer *out, size_t *budget)
{
    _auto_(matcher_free) struct matcher m = matcher_of(pattern, budget);
    bool follows_match = false;

    while (*budget > 0) {
        size_t size = match_size(&m, value, true);
        struct cursor rest = value;
        uint32_t c;

        if (size != NO_MATCH && (size > 0 || !follows_match) && budget_spend(budget, replacement.size)) {
            buffer_add_cursor(out, replacement);
            cursor_skip(&value, size);
            follows_match = true;
            if (!all)
                break;
        } else if (next_character(&rest, &c)) {
            buffer_add_cursor(out, cursor_take(&value, value.size - rest.size));
            follows_match = false;
        } else {
            break;
        }
    }
    buffer_add_cursor(out, value);
    return *budget > 0;
}
