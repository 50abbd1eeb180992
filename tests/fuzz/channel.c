/* The guest channel: its frames as both ends read them, and the host's calls against an agent that may lie.
 */
#include "pieces.h"

#include "base/file.h"
#include "sandbox/channel_private.h"

#include <event2/event.h>
#include <fcntl.h>

static void add_hello(struct buffer *out, const uint8_t *nonce)
{
    _auto_buffer_ struct buffer hello = {0};

    buffer_add(&hello, nonce, FRAME_NONCE_SIZE);
    buffer_add_u32(&hello, CHANNEL_VERSION);
    frame_write(out, FRAME_HELLO, 0, 0, buffer_cursor(&hello));
}

static void add_frame(struct buffer *out, struct frame_header header, struct cursor payload)
{
    require(header.size == payload.size && header.size <= FRAME_PAYLOAD_MAX);
    frame_write(out, header.type, header.kind, header.call, payload);
}

/* A frame that is refused is in the account too, since all before it has been acted on. */
static bool read_as_host(struct pieces *input, struct buffer *account, const void *unused)
{
    _auto_(inbound_free) struct inbound inbound = {.nonce = "\xFF"
                                                            "123456789abcdef"};
    struct inbound_frame *frame;
    int r = 0;

    for (struct cursor piece; r == 0 && pieces_next(input, &piece);) {
        while ((r = inbound_next(&inbound, &piece, &frame)) > 0) {
            add_frame(account, frame->header, inbound_payload(frame));
            free(frame);
        }
        require(r < 0 || piece.size == 0);
    }
    buffer_add_u8(account, r == 0);
    return account->size > 1;
}

static bool read_as_agent(struct pieces *input, struct buffer *account, const void *unused)
{
    _auto_buffer_ struct buffer unread = {0};
    struct frame frame;
    int r = -EAGAIN;

    for (struct cursor piece; r == -EAGAIN && pieces_next(input, &piece);) {
        buffer_add_cursor(&unread, piece);
        struct cursor rest = buffer_cursor(&unread);
        while ((r = frame_parse(&rest, &frame)) == 0)
            add_frame(account, frame.header, frame.payload);
        buffer_drop_front(&unread, unread.size - rest.size);
    }
    buffer_add_u8(account, r == -EAGAIN);
    return account->size > 1;
}

static bool run_frames(struct cursor input)
{
    bool host_reads = same_however_cut(input, read_as_host, NULL);

    return same_however_cut(input, read_as_agent, NULL) && host_reads;
}

static void add_answers(struct buffer *out)
{
    frame_write(out, FRAME_DATA, DATA_STARTED, 1, LITERAL("\7\0\0\0run"));
    frame_write(out, FRAME_CREDIT, 0, 2, LITERAL("\5\0\0\0"));
    frame_write(out, FRAME_DATA, DATA_BYTES, 2, LITERAL("HTTP/1.1 200 OK"));
    frame_write(out, FRAME_FINISH, 0, 2, LITERAL(""));
    frame_write(out, FRAME_DATA, DATA_STDOUT, 9, LITERAL("a stray"));
    frame_write(out, FRAME_END, 0, 1, LITERAL("\2\0\0\0no such thing"));
}

static void sow_frames(void)
{
    struct buffer seed = {0};

    buffer_add(&seed, "\0\0", 2);
    add_hello(&seed, (const uint8_t *)"\xFF"
                                      "123456789abcdef");
    add_answers(&seed);
    sow_buffer(&seed);
}

struct scene {
    struct cursor input;
    unsigned losses;
};

static void note_loss(void *scene, const char *why)
{
    require(++((struct scene *)scene)->losses == 1);
}

static void receive_what_has_come(struct guest_call *call)
{
    struct guest_message message;
    struct error err;
    int r = 1;

    while (r > 0 && !guest_call_would_wait(call))
        r = guest_call_receive(call, &message, &err);
    require(call->allowance <= call->window);
    require(r >= -4095 && r != -ECANCELED && r != -ETIMEDOUT);
}

static void play_agent(void *argument)
{
    struct scene *scene = argument;
    _auto_pieces_ struct pieces input = pieces_cut(scene->input);
    _auto_buffer_ struct buffer hello = {0};
    int inward[2], outward[2];
    struct error err;

    require(pipe2(inward, O_NONBLOCK) == 0 && pipe2(outward, O_NONBLOCK) == 0);
    _auto_close_ int to_host = outward[1], from_host __attribute__((unused)) = inward[0];
    _auto_(channel_free) struct channel *channel =
        channel_new("fuzz", outward[0], inward[1], CHANNEL_NEW, note_loss, scene);
    _auto_call_ struct guest_call command = {0}, dial = {0};

    require(guest_call_open(&command, channel, GUEST_START, LITERAL(""), &err) == 0);
    require(guest_call_open(&dial, channel, GUEST_DIAL, LITERAL("\x50\0\0\0"), &err) == 0);
    require(guest_call_send(&dial, LITERAL("GET /"), &err) == 0);
    add_hello(&hello, channel->inbound.nonce);

    struct cursor piece = buffer_cursor(&hello);
    do {
        require(fd_write_all(to_host, piece.data, piece.size) == 0);
        event_base_loop(fiber_events(), EVLOOP_NONBLOCK);
        receive_what_has_come(&dial);
    } while (!scene->losses && pieces_next(&input, &piece));

    receive_what_has_come(&command);
    require(scene->losses ? !channel_is_busy(channel)
                          : command.outcome.code != -ESANDBOXGONE && dial.credit <= dial.window);
}

static bool run_calls(struct cursor input)
{
    struct scene scene = {.input = input};

    fiber_run(play_agent, &scene);
    return scene.losses == 0;
}

static void sow_calls(void)
{
    struct buffer seed = {0};

    add_answers(&seed);
    sow_buffer(&seed);
}

FUZZ_TARGET(channel, 5000, {'f', run_frames, sow_frames}, {'c', run_calls, sow_calls})
