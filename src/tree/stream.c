#include "tree/stream.h"

#include "base/file.h"
#include "tree/path.h"

#define MAGIC "hutch entries 1\n"
#define PIECE_SIZE_MAX (128 * KIB)
#define HEADER_SIZE_MAX (ATTRIBUTES_SIZE_MAX + 16 * KIB)
#define NANOSECONDS 1000000000

static int flush(struct stream_writer *writer, size_t least, struct error *err)
{
    if (writer->pending.size < least)
        return 0;

    int r = fd_write_all(writer->fd, writer->pending.data, writer->pending.size);
    buffer_truncate(&writer->pending, 0);
    return r < 0 ? error_system(err, r, "send the files") : 0;
}

static int write_content(struct stream_writer *writer, const struct tree_entry *entry, struct error *err)
{
    struct piece piece;
    uint64_t end = 0;
    int r;

    while ((r = entry_next_piece(entry, &end, &piece, err)) > 0)
        while (piece.bytes.size > 0) {
            struct cursor bytes = cursor_take(&piece.bytes, PIECE_SIZE_MAX);

            buffer_add_u32(&writer->pending, (uint32_t)bytes.size);
            buffer_add_u64(&writer->pending, piece.offset);
            buffer_add_cursor(&writer->pending, bytes);
            piece.offset += bytes.size;
            if ((r = flush(writer, PIECE_SIZE_MAX, err)) < 0)
                return r;
        }
    buffer_add_u32(&writer->pending, 0);
    return r;
}

static int write_entry(struct entry_sink *sink, const struct tree_entry *entry, struct error *err)
{
    struct stream_writer *writer = (struct stream_writer *)sink;
    bool has_time = !writer->omits_times && entry->mtime.tv_nsec != UTIME_OMIT;
    _auto_buffer_ struct buffer header = {0};

    buffer_add_u32(&header, entry->type | entry->mode);
    buffer_add_u32(&header, entry->uid);
    buffer_add_u32(&header, entry->gid);
    buffer_add_u64(&header, has_time ? (uint64_t)entry->mtime.tv_sec : 0);
    buffer_add_u32(&header, has_time ? (uint32_t)entry->mtime.tv_nsec : NANOSECONDS);
    buffer_add_u64(&header, entry->size);
    buffer_add_string(&header, entry->path);
    buffer_add_string(&header, entry->link);
    buffer_add_cursor(&header, entry->attributes);
    buffer_add_blob(&writer->pending, buffer_cursor(&header));
    return (entry->type == S_IFREG ? write_content(writer, entry, err) : 0)
               ?: flush(writer, PIECE_SIZE_MAX, err);
}

void stream_writer_start(struct stream_writer *writer, int fd, enum stream_shape shape)
{
    writer->sink.take = write_entry;
    writer->fd = fd;
    buffer_add_text(&writer->pending, MAGIC);
    buffer_add_u8(&writer->pending, shape);
}

int stream_writer_finish(struct stream_writer *writer, struct error *err)
{
    buffer_add_u32(&writer->pending, 0);
    return flush(writer, 0, err);
}

void stream_writer_free(struct stream_writer *writer)
{
    buffer_free(&writer->pending);
}

struct stream_reader {
    int fd;
    struct buffer received;
    struct cursor unread;
    struct buffer header, path, link;
};

static void reader_free(struct stream_reader *reader)
{
    buffer_free(&reader->received);
    buffer_free(&reader->header);
    buffer_free(&reader->path);
    buffer_free(&reader->link);
}

static int malformed(struct error *err)
{
    return error_set(err, -EBADMSG, "the stream of files is malformed");
}

/* The bytes last until the next call. */
static int receive(struct stream_reader *reader, size_t size, struct cursor *ret, struct error *err)
{
    while (!cursor_slice(&reader->unread, size, ret)) {
        buffer_drop_front(&reader->received, reader->received.size - reader->unread.size);

        ssize_t n = read(reader->fd, buffer_reserve(&reader->received, PIECE_SIZE_MAX), PIECE_SIZE_MAX);
        if (n < 0)
            return error_errno(err, "receive the files");
        if (n == 0)
            return error_set(err, -EPIPE, "the stream of files was cut off");
        buffer_commit(&reader->received, (size_t)n);
        reader->unread = buffer_cursor(&reader->received);
    }
    return 0;
}

/* Returns the size that comes next, or -errno. */
static int receive_size(struct stream_reader *reader, uint32_t most, struct error *err)
{
    struct cursor bytes;
    uint32_t size;
    int r = receive(reader, sizeof size, &bytes, err);

    return r < 0 ? r : cursor_u32(&bytes, &size) && size <= most ? (int)size : malformed(err);
}

static int next_piece(void *source, struct piece *ret, struct error *err)
{
    int r = receive_size(source, PIECE_SIZE_MAX, err);

    if (r <= 0 || (r = receive(source, sizeof ret->offset + (size_t)r, &ret->bytes, err)) < 0)
        return r;
    return cursor_u64(&ret->bytes, &ret->offset) ? 1 : malformed(err);
}

static bool is_known_type(mode_t type)
{
    return type == S_IFREG || type == S_IFDIR || type == S_IFLNK || type == S_IFIFO ||
           type == ENTRY_DELETION || type == ENTRY_HARD_LINK;
}

static const char *clean(struct buffer *room, const char *path)
{
    buffer_truncate(room, 0);
    path_add(room, path);
    return buffer_text(room);
}

static bool decode_header(struct stream_reader *reader, struct tree_entry *ret)
{
    struct cursor in = buffer_cursor(&reader->header);
    uint32_t mode, nanoseconds;
    uint64_t seconds;

    if (!cursor_u32(&in, &mode) || !cursor_u32(&in, &ret->uid) || !cursor_u32(&in, &ret->gid) ||
        !cursor_u64(&in, &seconds) || !cursor_u32(&in, &nanoseconds) || !cursor_u64(&in, &ret->size) ||
        !cursor_string(&in, &ret->path) || !cursor_string(&in, &ret->link))
        return false;
    ret->attributes = in;
    ret->type = mode & S_IFMT;
    ret->mode = mode & MODE_BITS;
    ret->mtime = (struct timespec){(time_t)seconds, nanoseconds < NANOSECONDS ? nanoseconds : UTIME_OMIT};
    ret->path = clean(&reader->path, ret->path);
    if (ret->type == ENTRY_HARD_LINK)
        ret->link = clean(&reader->link, ret->link);
    return *ret->path && is_known_type(ret->type) && ret->uid <= TREE_ID_MAX && ret->gid <= TREE_ID_MAX &&
           ret->size <= (ret->type == S_IFREG ? INT64_MAX : 0);
}

int stream_read_entries(int fd, enum stream_shape *ret_shape, struct entry_sink *sink, struct error *err)
{
    _auto_(reader_free) struct stream_reader reader = {.fd = fd};
    struct cursor bytes;
    uint8_t shape;
    int r = receive(&reader, strlen(MAGIC) + sizeof shape, &bytes, err);

    if (r < 0)
        return r;
    if (!cursor_accept(&bytes, MAGIC) || !cursor_u8(&bytes, &shape) || shape > STREAM_SEVERAL)
        return malformed(err);
    *ret_shape = shape;
    while ((r = receive_size(&reader, HEADER_SIZE_MAX, err)) > 0) {
        struct tree_entry entry = {.next_piece = next_piece, .source = &reader};

        if ((r = receive(&reader, (size_t)r, &bytes, err)) < 0)
            return r;
        buffer_truncate(&reader.header, 0);
        buffer_add_cursor(&reader.header, bytes);
        if ((r = decode_header(&reader, &entry) ? sink->take(sink, &entry, err) : malformed(err)) < 0)
            return r;
    }
    return r;
}
