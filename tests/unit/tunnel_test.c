/* The side link as a monitor sees it, with the test as its hostile guest. */
#include "testing.h"

#include "guest/loop.h"
#include "guest/side/side_link.h"
#include "guest/side/tunnel.h"

#include <sys/socket.h>

#define FLOW 7

static int link_fds[2], flow_fds[2];

static int open_flow(void **state)
{
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, link_fds) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, flow_fds) < 0)
        return -1;
    side_open(link_fds[0]);
    tunnel_add(FLOW, flow_fds[0], (struct sockaddr_in){0});
    return 0;
}

static int close_flow(void **state)
{
    side_fall_quiet();
    tunnel_reset_all();
    side_speak_again(true);
    return close(link_fds[0]) | close(link_fds[1]) | close(flow_fds[1]);
}

static bool receive(uint8_t type, struct cursor payload)
{
    return tunnel_receive(&(struct frame){{type, 0, FLOW, (uint32_t)payload.size}, payload});
}

static void take_turn(void)
{
    tunnel_step();
    assert_int_equal(side_flush(), 0);
    loop_again();
    loop_wait();
}

static void an_order_has_these_bytes_and_may_grow(void **state)
{
    struct order order = {1, 2, 3, 4, true, false, {5}, cursor_of("T/", 3)};
    uint8_t bytes[34 + ENTROPY_SIZE + 7] = {
        [0] = 1, [8] = 2, [16] = 3, [24] = 4, [32] = 1, [34] = 5, [34 + ENTROPY_SIZE] = 3, 0, 0, 0, 'T', '/'};
    _auto_buffer_ struct buffer out = {0};

    order_encode(&out, &order);
    assert_same_bytes(buffer_cursor(&out), cursor_of(bytes, sizeof bytes));
    for (size_t size = 0; size < out.size; size++)
        assert_false(order_decode(cursor_of(out.data, size), &order));
    buffer_add_text(&out, "a later field");
    assert_true(order_decode(buffer_cursor(&out), &order));
}

static void bytes_arrive_whole_in_any_pieces_and_then_the_end(void **state)
{
    _auto_buffer_ struct buffer sent = {0}, seen = {0};
    ssize_t n;

    add_random(&sent, FLOW_WINDOW);
    for (struct cursor rest = buffer_cursor(&sent); rest.size > 0; take_turn())
        assert_true(receive(FRAME_DATA, cursor_take(&rest, random_below(20000))));
    assert_true(receive(FRAME_FINISH, (struct cursor){0}));
    for (int turn = 0; turn < 1000 && (n = read(flow_fds[1], buffer_reserve(&seen, 9999), 9999)) != 0;
         turn++, take_turn())
        buffer_commit(&seen, n > 0 ? (size_t)n : 0);
    assert_int_equal(n, 0);
    assert_same_bytes(buffer_cursor(&seen), buffer_cursor(&sent));
    assert_false(receive(FRAME_DATA, cursor_of_string("after the end")));
}

static void a_guest_cannot_send_beyond_its_window(void **state)
{
    static const uint8_t window[FLOW_WINDOW];

    assert_true(receive(FRAME_DATA, cursor_of(window, sizeof window)));
    assert_false(receive(FRAME_DATA, cursor_of(window, 1)));
}

static void a_guest_cannot_give_credit_that_was_never_spent(void **state)
{
    assert_false(receive(FRAME_CREDIT, cursor_of("\1\0", 2)));
    assert_false(receive(FRAME_CREDIT, cursor_of("\1\0\0\0", 4)));
    assert_false(receive(FRAME_END, (struct cursor){0}));
}

static void a_guest_that_asks_and_never_reads_is_found_out(void **state)
{
    static const uint8_t reply[DATAGRAM_SIZE_MAX];
    size_t sent = 0;

    for (; sent < 64 * MIB && side_flush() == 0; sent += sizeof reply)
        side_send(SIDE_DATAGRAM, 0, 0, cursor_of(reply, sizeof reply));
    assert_in_range(sent, 4 * MIB, 16 * MIB);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_order_has_these_bytes_and_may_grow),
        cmocka_unit_test_setup_teardown(bytes_arrive_whole_in_any_pieces_and_then_the_end, open_flow,
                                        close_flow),
        cmocka_unit_test_setup_teardown(a_guest_cannot_send_beyond_its_window, open_flow, close_flow),
        cmocka_unit_test_setup_teardown(a_guest_cannot_give_credit_that_was_never_spent, open_flow,
                                        close_flow),
        cmocka_unit_test_setup_teardown(a_guest_that_asks_and_never_reads_is_found_out, open_flow,
                                        close_flow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
