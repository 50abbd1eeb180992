/* A dial call, as a stream. */
#include "sandbox/channel.h"

#include "base/memory.h"

struct dial {
    struct stream stream;
    struct guest_call call;
    struct cursor unread;
};

static struct dial *dial_of(struct stream *stream)
{
    return container_of(stream, struct dial, stream);
}

static ssize_t dial_read(struct stream *stream, void *to, size_t size)
{
    struct dial *dial = dial_of(stream);

    while (dial->unread.size == 0) {
        struct guest_message message;
        struct error err;
        int r = guest_call_receive(&dial->call, &message, &err);

        if (r <= 0)
            return r;
        dial->unread = message.payload;
    }
    size = MIN_OF(size, dial->unread.size);
    cursor_copy(&dial->unread, to, size);
    return (ssize_t)size;
}

static int dial_write(struct stream *stream, const struct cursor *parts, size_t count)
{
    struct error err;
    int r = 0;

    for (size_t i = 0; i < count && r == 0; i++)
        r = guest_call_send(&dial_of(stream)->call, parts[i], &err);
    return r;
}

static int dial_finish(struct stream *stream)
{
    guest_call_finish(&dial_of(stream)->call);
    return 0;
}

static void dial_free(struct stream *stream)
{
    guest_call_close(&dial_of(stream)->call);
    free(dial_of(stream));
}

int channel_dial(struct channel *channel, uint16_t port, struct stream **ret, struct error *err)
{
    static const struct stream_operations operations = {dial_read, dial_write, dial_finish, dial_free};
    struct dial *dial = xcalloc(1, sizeof *dial);
    _auto_(stream_free) struct stream *stream = &dial->stream;
    uint32_t request = htole32(port);
    struct cursor ignored;
    int r;

    stream->operations = &operations;
    if ((r = guest_call_open(&dial->call, channel, GUEST_DIAL, cursor_of(&request, sizeof request), err)) <
            0 ||
        (r = guest_call_expect(&dial->call, DATA_STARTED, &ignored, err)) < 0)
        return r;
    *ret = take_pointer(&stream);
    return 0;
}
