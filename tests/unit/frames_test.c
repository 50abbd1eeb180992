/* The channel's format. Agents outlive servers, so the bytes spelled out here may never change. */
#include "testing.h"

#include "sandbox/inbound.h"
#include "wire/guest.h"

static void a_frame_has_these_bytes(void **state)
{
    _auto_buffer_ struct buffer out = {0};

    frame_write(&out, FRAME_DATA, DATA_STDERR, 0x0102, cursor_of_string("hi"));
    assert_same_bytes(buffer_cursor(&out), cursor_of("\3\4\0\0\2\1\0\0\2\0\0\0hi\xA5", 15));
}

static void a_command_has_these_bytes_and_may_grow(void **state)
{
    static const char bytes[] = "r\0u\0c\0t\0"
                                "\2\0\0\0a\0"
                                "\0\0\0\0"
                                "\4\0\0\0K=v\0"
                                "\5\0\0\0\0\0\0\0"
                                "\x50\0\0\0"
                                "\x18\0\0\0"
                                "\1\0"
                                "n\0";
    struct command command = {"r", "u",  "c",   "t", cursor_of("a", 2), {0}, cursor_of("K=v", 4), 5, 80,
                              24,  true, false, "n"};
    _auto_buffer_ struct buffer out = {0};

    command_encode(&out, &command);
    assert_same_bytes(buffer_cursor(&out), cursor_of(bytes, sizeof bytes - 1));
    /* The last field came later, and an older server leaves it out. */
    for (size_t size = 0; size < out.size - 2; size++)
        assert_false(command_decode(cursor_of(out.data, size), &command));
    assert_true(command_decode(cursor_of(out.data, out.size - 2), &command));
    assert_string_equal(command.run, "");
    buffer_add_text(&out, "a later field");
    assert_true(command_decode(buffer_cursor(&out), &command));
    assert_int_equal(command.rows, 24);
}

static void padding_drops_a_frame_wherever_it_was_cut(void **state)
{
    _auto_buffer_ struct buffer payload = {0}, victim = {0};

    add_random(&payload, 300);
    frame_write(&victim, FRAME_DATA, DATA_BYTES, 7, buffer_cursor(&payload));
    for (size_t cut = 0; cut < victim.size; cut++) {
        _auto_buffer_ struct buffer stream = {0};
        struct frame frame;

        buffer_add(&stream, victim.data, cut);
        memset(buffer_reserve(&stream, FRAME_SIZE_MAX), 0, FRAME_SIZE_MAX);
        buffer_commit(&stream, FRAME_SIZE_MAX);
        frame_write(&stream, FRAME_HELLO, 0, 0, cursor_of_string("next"));

        struct cursor rest = buffer_cursor(&stream);
        assert_int_equal(frame_parse(&rest, &frame), 0);
        assert_int_equal(frame.header.type, FRAME_HELLO);
        assert_int_equal(rest.size, 0);
    }
}

static void add_hello(struct buffer *stream, const struct inbound *inbound)
{
    _auto_buffer_ struct buffer hello = {0};

    buffer_add(&hello, inbound->nonce, FRAME_NONCE_SIZE);
    buffer_add_u32(&hello, CHANNEL_VERSION);
    frame_write(stream, FRAME_HELLO, 0, 0, buffer_cursor(&hello));
}

/* Joins the payloads of the DATA frames. */
static int receive_in_pieces(struct inbound *inbound, struct cursor stream, struct buffer *out)
{
    struct inbound_frame *frame;
    int r = 0;

    while (stream.size > 0 && r == 0) {
        struct cursor piece = cursor_take(&stream, 1 + random_below(40));

        while ((r = inbound_next(inbound, &piece, &frame)) > 0) {
            if (frame->header.type == FRAME_DATA)
                buffer_add_cursor(out, inbound_payload(frame));
            free(frame);
        }
    }
    return r;
}

static void the_host_skips_stale_bytes_and_then_reads_any_split(void **state)
{
    for (int round = 0; round < 3000; round++) {
        _auto_buffer_ struct buffer stream = {0}, expected = {0}, out = {0};
        _auto_(inbound_free) struct inbound inbound;

        inbound_init(&inbound);
        add_random(&stream, random_below(50));
        buffer_add(&stream, inbound.nonce, random_below(FRAME_NONCE_SIZE - 4));
        add_hello(&stream, &inbound);
        for (size_t frames = random_below(6); frames > 0; frames--) {
            size_t size = random_below(60);

            add_random(&expected, size);
            frame_write(&stream, FRAME_DATA, DATA_BYTES, 1,
                        cursor_of(buffer_text(&expected) + expected.size - size, size));
        }
        assert_int_equal(receive_in_pieces(&inbound, buffer_cursor(&stream), &out), 0);
        assert_same_bytes(buffer_cursor(&out), buffer_cursor(&expected));
    }
}

static void damaged_entries_never_point_outside_their_frame(void **state)
{
    for (int round = 0; round < 20000; round++) {
        _auto_buffer_ struct buffer bytes = {0};
        struct file_entry entry = {.path = "/p", .owner = "o", .metadata = cursor_of("k\0v", 4)};

        file_entry_encode(&bytes, &entry);
        damage(&bytes);
        if (file_entry_decode(buffer_cursor(&bytes), &entry))
            assert_true(entry.metadata.data >= bytes.data &&
                        entry.metadata.data + entry.metadata.size <= bytes.data + bytes.size);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_frame_has_these_bytes),
        cmocka_unit_test(a_command_has_these_bytes_and_may_grow),
        cmocka_unit_test(padding_drops_a_frame_wherever_it_was_cut),
        cmocka_unit_test(the_host_skips_stale_bytes_and_then_reads_any_split),
        cmocka_unit_test(damaged_entries_never_point_outside_their_frame),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
