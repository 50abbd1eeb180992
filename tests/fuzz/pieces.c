#include "pieces.h"

#include "base/list.h"

static struct cursor take(struct pieces *pieces, size_t most)
{
    if (pieces->chance == 0)
        return cursor_take(&pieces->rest, most);

    /* Mostly a few bytes, and now and then hundreds. */
    pieces->chance = pieces->chance * 6364136223846793005ULL + 1442695040888963406ULL;
    size_t size = 1 + (size_t)(pieces->chance >> 32) % (1U << (pieces->chance >> 61));
    return cursor_take(&pieces->rest, MIN_OF(size, most));
}

bool pieces_next(struct pieces *pieces, struct cursor *ret)
{
    struct cursor piece = take(pieces, SIZE_MAX);

    free(take_pointer(&pieces->last));
    if (piece.size == 0)
        return false;
    pieces->last = memcpy(xmalloc(piece.size), piece.data, piece.size);
    *ret = cursor_of(pieces->last, piece.size);
    return true;
}

static int next_of_source(struct source *source, struct cursor *ret, struct error *err)
{
    return pieces_next(container_of(source, struct pieces, source), ret);
}

static ssize_t read_stream(struct stream *stream, void *to, size_t size)
{
    struct cursor piece = take(container_of(stream, struct pieces, stream), size);

    size = piece.size;
    cursor_copy(&piece, to, size);
    return (ssize_t)size;
}

static int write_stream(struct stream *stream, const struct cursor *parts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        buffer_add_cursor(&container_of(stream, struct pieces, stream)->written, parts[i]);
    return 0;
}

static int finish_stream(struct stream *stream)
{
    return 0;
}

struct pieces pieces_whole(struct cursor input)
{
    static const struct stream_operations operations = {read_stream, write_stream, finish_stream, NULL};

    return (struct pieces){.source = {next_of_source}, .stream = {&operations}, .rest = input};
}

struct pieces pieces_cut(struct cursor input)
{
    struct pieces pieces = pieces_whole(input);

    for (size_t i = 0; i < input.size; i++)
        pieces.chance = pieces.chance * 131 + input.data[i];
    pieces.chance |= 1;
    return pieces;
}

void pieces_free(struct pieces *pieces)
{
    free(pieces->last);
    buffer_free(&pieces->written);
}

bool same_however_cut(struct cursor input, pieces_reader *read, const void *argument)
{
    _auto_pieces_ struct pieces whole = pieces_whole(input), cut = pieces_cut(input);
    _auto_buffer_ struct buffer of_whole = {0}, of_cut = {0};
    bool is_good = read(&whole, &of_whole, argument);

    require(read(&cut, &of_cut, argument) == is_good);
    require(!is_good || same_bytes(buffer_cursor(&of_whole), buffer_cursor(&of_cut)));
    return is_good;
}
