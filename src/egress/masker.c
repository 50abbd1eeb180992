#include "egress/masker.h"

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
    if (value.size < MASKED_SIZE_MIN)
        return;
    buffer_add_blob(&masker->values, value);
    masker->longest = MAX_OF(masker->longest, value.size);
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

struct cursor masker_pass(struct masker *masker, struct cursor piece)
{
    struct buffer *window = &masker->window;

    if (masker->values.size == 0)
        return piece;

    size_t spent = window->size - MIN_OF(window->size, masker->longest - 1);
    buffer_drop_front(window, spent);
    buffer_drop_front(&masker->starred, spent);
    masker->given -= spent;
    buffer_add_cursor(window, piece);
    buffer_add_cursor(&masker->starred, piece);
    overwrite_copy(masker, buffer_cursor(window), &masker->starred);

    size_t end = window->size;
    while (piece.size > 0 && end > masker->given && window->size - end < masker->longest - 1 &&
           window->data[end - 1] != '\n' && window->data[end - 1] != '\r')
        end--;

    struct cursor out = cursor_of(buffer_text(&masker->starred), end);
    cursor_skip(&out, masker->given);
    masker->given = end;
    return out;
}

bool masker_holds_bytes(const struct masker *masker)
{
    return masker->given < masker->window.size;
}
