#include "egress/masker.h"

#define HELD_SIZE_MIN 4

void masker_free(struct masker *masker)
{
    buffer_wipe(&masker->values);
    buffer_free(&masker->window);
}

void masker_add(struct masker *masker, struct cursor value)
{
    struct cursor values = buffer_cursor(&masker->values), other;

    while (cursor_blob(&values, &other))
        if (other.size == value.size && memcmp(other.data, value.data, value.size) == 0)
            return;
    if (value.size >= MASKED_SIZE_MIN)
        buffer_add_blob(&masker->values, value);
}

/* All are found before any is overwritten, since one value may hold or overlap another. */
void masker_overwrite(const struct masker *masker, struct buffer *text)
{
    _auto_buffer_ struct buffer finds = {0};
    struct cursor values = buffer_cursor(&masker->values), value, before, rest;
    uint64_t start, size;

    while (cursor_blob(&values, &value)) {
        for (rest = buffer_cursor(text); cursor_until(&rest, value, &before);) {
            buffer_add_u64(&finds, text->size - rest.size - value.size);
            buffer_add_u64(&finds, value.size);
        }
    }
    for (rest = buffer_cursor(&finds); cursor_u64(&rest, &start) && cursor_u64(&rest, &size);)
        memset(text->data + start, '*', size);
}

/* The size of the longest end of the text that is the start of a value. */
static size_t unfinished_size(const struct masker *masker, struct cursor text)
{
    struct cursor values = buffer_cursor(&masker->values), value;
    size_t longest = 0;

    while (cursor_blob(&values, &value))
        for (size_t size = MIN_OF(value.size - 1, text.size); size > longest; size--)
            if (text.data[text.size - size] == value.data[0] &&
                memcmp(text.data + text.size - size, value.data, size) == 0)
                longest = size;
    return longest;
}

struct cursor masker_pass(struct masker *masker, struct cursor piece)
{
    struct buffer *window = &masker->window;

    if (masker->values.size == 0)
        return piece;
    buffer_drop_front(window, masker->spent);
    masker->given -= masker->spent;
    buffer_add_cursor(window, piece);
    masker_overwrite(masker, window);

    size_t unfinished = piece.size > 0 ? unfinished_size(masker, buffer_cursor(window)) : 0;
    size_t end = MAX_OF(masker->given, window->size - (unfinished >= HELD_SIZE_MIN ? unfinished : 0));
    struct cursor out = cursor_of(buffer_text(window), end);

    cursor_skip(&out, masker->given);
    masker->given = end;
    masker->spent = window->size - unfinished;
    return out;
}
