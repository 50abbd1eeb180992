#include "audit/excerpt.h"

#include "audit/record.h"

void excerpt_free(struct excerpt *excerpt)
{
    buffer_free(&excerpt->start);
    buffer_free(&excerpt->end);
}

static struct cursor last_of(struct cursor bytes, size_t size)
{
    cursor_skip(&bytes, bytes.size - MIN_OF(bytes.size, size));
    return bytes;
}

void excerpt_add(struct excerpt *excerpt, struct cursor bytes, size_t limit)
{
    size_t half = limit / 2;

    excerpt->size += bytes.size;
    if (!excerpt->has_gap)
        buffer_add_cursor(&excerpt->start, cursor_take(&bytes, limit - half - excerpt->start.size));
    if (bytes.size >= half)
        buffer_truncate(&excerpt->end, 0);
    else if (excerpt->end.size > limit) /* Not at every byte. */
        buffer_drop_front(&excerpt->end, excerpt->end.size - half);
    buffer_add_cursor(&excerpt->end, last_of(bytes, half));
}

void excerpt_skip(struct excerpt *excerpt, uint64_t size)
{
    if (size == 0)
        return;
    excerpt->size += size;
    excerpt->has_gap = true;
    buffer_truncate(&excerpt->end, 0);
}

struct cursor excerpt_finish(struct excerpt *excerpt, size_t limit, json_t *data)
{
    char hash[CHAIN_HASH_SIZE];

    buffer_add_cursor(&excerpt->start, last_of(buffer_cursor(&excerpt->end), limit / 2));
    json_object_set_new(data, "output",
                        json_pack("{sI sI ss}", "size", (json_int_t)excerpt->size, "kept",
                                  (json_int_t)excerpt->start.size, "sha256",
                                  sha256_hex(buffer_cursor(&excerpt->start), hash)));
    return buffer_cursor(&excerpt->start);
}
