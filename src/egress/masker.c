#include "egress/masker.h"

#define HELD_SIZE_MIN 4

void masker_free(struct masker *masker)
{
    buffer_wipe(&masker->values);
    buffer_wipe(&masker->window);
    buffer_wipe(&masker->starred);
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

static void overwrite_copy(const struct masker *masker, struct cursor text, struct buffer *copy)
{
    struct cursor values = buffer_cursor(&masker->values), value, before;

    while (cursor_blob(&values, &value))
        for (struct cursor rest = text; cursor_until(&rest, value, &before);)
            memset(copy->data + text.size - rest.size - value.size, '*', value.size);
}

void masker_overwrite(const struct masker *masker, struct buffer *text)
{
    _auto_(buffer_wipe) struct buffer original = {0};

    if (masker->values.size > 0)
        buffer_add_cursor(&original, buffer_cursor(text));
    overwrite_copy(masker, buffer_cursor(&original), text);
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
    buffer_drop_front(&masker->starred, masker->spent);
    masker->given -= masker->spent;
    buffer_add_cursor(window, piece);
    buffer_add_cursor(&masker->starred, piece);
    overwrite_copy(masker, buffer_cursor(window), &masker->starred);

    size_t unfinished = piece.size > 0 ? unfinished_size(masker, buffer_cursor(window)) : 0;
    size_t end = MAX_OF(masker->given, window->size - (unfinished >= HELD_SIZE_MIN ? unfinished : 0));
    struct cursor out = cursor_of(buffer_text(&masker->starred), end);

    cursor_skip(&out, masker->given);
    masker->given = end;
    masker->spent = window->size - unfinished;
    return out;
}
