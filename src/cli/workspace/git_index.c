#include "cli/workspace/git_index.h"

#define STAT_SIZE 40
#define SHA1_SIZE 20
#define SHA256_SIZE 32
#define FLAG_EXTENDED 0x4000
#define FLAGS_NAME_SIZE 0xFFF

/* Version 4 begins a name with how much to drop from the end of the one before. */
static bool drop_ending(struct cursor *in, struct buffer *path)
{
    size_t count = 0;

    for (uint8_t byte; count <= path->size && cursor_u8(in, &byte); count = (count + 1) << 7) {
        count |= byte & 0x7F;
        if (byte < 0x80 && count <= path->size) {
            buffer_truncate(path, path->size - count);
            return true;
        }
    }
    return false;
}

static bool read_entry(struct cursor *in, uint32_t version, size_t hash_size, struct buffer *path)
{
    size_t size_before = in->size;
    const char *name;
    uint16_t flags;

    if (version < 4)
        buffer_truncate(path, 0);
    if (!cursor_skip(in, STAT_SIZE + hash_size) || !cursor_be16(in, &flags) ||
        !cursor_skip(in, flags & FLAG_EXTENDED ? sizeof flags : 0) ||
        (version == 4 && !drop_ending(in, path)) || !cursor_string(in, &name))
        return false;
    buffer_add_text(path, name);
    return path->size > 0 && (flags & FLAGS_NAME_SIZE) == MIN_OF(path->size, FLAGS_NAME_SIZE) &&
           (version == 4 || cursor_skip(in, (8 - (size_before - in->size) % 8) % 8));
}

static json_t *read_paths(struct cursor in, size_t hash_size)
{
    _auto_json_ json_t *paths = json_object();
    _auto_buffer_ struct buffer path = {0};
    uint32_t version, count;

    if (!cursor_accept(&in, "DIRC") || !cursor_be32(&in, &version) || version < 2 || version > 4 ||
        !cursor_be32(&in, &count))
        return NULL;
    while (count-- > 0) {
        if (!read_entry(&in, version, hash_size, &path))
            return NULL;
        for (size_t i = 1; i <= path.size; i++)
            if (i == path.size || path.data[i] == '/')
                json_object_setn_new_nocheck(paths, buffer_text(&path), i, json_true());
    }
    return take_pointer(&paths);
}

/* The index does not say which hash it uses, but the sizes of its names add up with only one. */
json_t *git_index_paths(struct cursor index)
{
    return read_paths(index, SHA1_SIZE) ?: read_paths(index, SHA256_SIZE);
}
