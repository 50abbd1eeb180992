/* The host's end of the channel, against an agent that the test plays and that may lie. */
#include "testing.h"

#include "base/file.h"
#include "sandbox/channel.h"
#include "sandbox/watchdog.h"

#include <fcntl.h>

#define FIRST_CALL 1

struct scene {
    uint32_t version;
    struct buffer script; /* what the agent sends after its HELLO */
    bool agent_exits;

    const char *lost_because;
    size_t bytes_received;
    int result;
    struct error err;
};

static void note_loss(void *scene, const char *why)
{
    ((struct scene *)scene)->lost_because = why;
}

static void answer_hello(const struct scene *scene, int from_host, int to_host)
{
    _auto_buffer_ struct buffer hello = {0}, out = {0};
    uint8_t bytes[FRAME_HEADER_SIZE + FRAME_NONCE_SIZE];

    if (read(from_host, bytes, sizeof bytes) != sizeof bytes)
        abort();
    buffer_add(&hello, bytes + FRAME_HEADER_SIZE, FRAME_NONCE_SIZE);
    buffer_add_u32(&hello, scene->version);
    frame_write(&out, FRAME_HELLO, 0, 0, buffer_cursor(&hello));
    buffer_add_cursor(&out, buffer_cursor(&scene->script));
    if (fd_write_all(to_host, out.data, out.size) < 0)
        abort();
}

static void play(void *argument)
{
    struct scene *scene = argument;
    int inward[2], outward[2];

    if (pipe2(inward, O_NONBLOCK) < 0 || pipe2(outward, O_NONBLOCK) < 0 ||
        fcntl(outward[0], F_SETPIPE_SZ, (int)MIB) < 0)
        abort();

    _auto_close_ int from_host = inward[0], to_host = outward[1];
    _auto_(channel_free) struct channel *channel =
        channel_new("test", outward[0], inward[1], CHANNEL_NEW, note_loss, scene);
    _auto_call_ struct guest_call call = {0};
    struct guest_message message;

    guest_call_open(&call, channel, GUEST_READ, (struct cursor){0}, &scene->err);
    answer_hello(scene, from_host, to_host);
    if (scene->agent_exits)
        close_fd(&to_host);

    /* A client that reads nothing for now. */
    fiber_limit_time(30000);
    while (call.channel && waiters_wait(&call.changed) == 0)
        ;
    while ((scene->result = guest_call_receive(&call, &message, &scene->err)) > 0)
        scene->bytes_received += message.payload.size;
}

static void perform(struct scene *scene)
{
    scene->version = scene->version ?: CHANNEL_VERSION;
    fiber_run(play, scene);
    buffer_free(&scene->script);
}

static void add_data(struct scene *scene, uint32_t call, size_t size)
{
    static uint8_t zeros[FRAME_PAYLOAD_MAX];

    frame_write(&scene->script, FRAME_DATA, DATA_BYTES, call, cursor_of(zeros, size));
}

static void add_numbered(struct scene *scene, enum frame_type type, uint32_t number, const char *text)
{
    _auto_buffer_ struct buffer payload = {0};

    buffer_add_u32(&payload, number);
    buffer_add_text(&payload, text);
    frame_write(&scene->script, type, 0, FIRST_CALL, buffer_cursor(&payload));
}

static void assert_protocol_broken(struct scene *scene)
{
    perform(scene);
    assert_string_equal(scene->lost_because ?: "", "its agent broke the protocol");
    assert_int_equal(scene->result, -ESANDBOXGONE);
}

static void an_honest_answer_arrives_and_strays_are_dropped(void **state)
{
    struct scene scene = {0};

    add_data(&scene, FIRST_CALL, 1000);
    add_data(&scene, FIRST_CALL + 1, 77);
    add_numbered(&scene, FRAME_END, ENOENT, "no such thing");
    perform(&scene);
    assert_null(scene.lost_because);
    assert_int_equal(scene.bytes_received, 1000);
    assert_int_equal(scene.result, -ENOENT);
    assert_string_equal(scene.err.message, "no such thing");
}

static void data_beyond_the_window_is_not_kept(void **state)
{
    struct scene scene = {0};

    for (int i = 0; i < 9; i++)
        add_data(&scene, FIRST_CALL, CALL_WINDOW / 8);
    assert_protocol_broken(&scene);
    assert_in_range(scene.bytes_received, 1, CALL_WINDOW);
}

static void empty_frames_count_against_the_window_too(void **state)
{
    struct scene scene = {0};

    for (size_t i = 0; i <= CALL_WINDOW / frame_cost(0); i++)
        add_data(&scene, FIRST_CALL, 0);
    assert_protocol_broken(&scene);
}

static void malformed_frames_end_the_channel(void **state)
{
    struct scene oversized = {0}, untrailed = {0}, generous = {0}, unknown = {0},
                 future = {.version = CHANNEL_VERSION + 1};

    buffer_add(&oversized.script, "\3\1\0\0\1\0\0\0\xFF\xFF\xFF\xFF", FRAME_HEADER_SIZE);
    assert_protocol_broken(&oversized);
    add_data(&untrailed, FIRST_CALL, 5);
    untrailed.script.data[untrailed.script.size - 1] = 0;
    assert_protocol_broken(&untrailed);
    add_numbered(&generous, FRAME_CREDIT, 1, "");
    assert_protocol_broken(&generous);
    add_numbered(&unknown, FRAME_OPEN, 0, "");
    assert_protocol_broken(&unknown);
    assert_protocol_broken(&future);
}

static void the_guest_cannot_forge_our_own_errors(void **state)
{
    static const uint32_t forged[] = {ESANDBOXGONE, ECANCELED, ETIMEDOUT,    EREMOTE,   ENODATA,
                                      EINPROGRESS,  EUSERS,    EKEYREJECTED, 0x80000000};

    for (size_t i = 0; i < ARRAY_SIZE(forged); i++) {
        struct scene scene = {0};

        add_numbered(&scene, FRAME_END, forged[i], "");
        perform(&scene);
        assert_int_equal(scene.result, -EIO);
    }
}

static void what_came_before_the_agents_exit_is_delivered(void **state)
{
    struct scene scene = {.agent_exits = true};

    add_data(&scene, FIRST_CALL, 10);
    perform(&scene);
    assert_string_equal(scene.lost_because ?: "", "its agent has exited");
    assert_int_equal(scene.bytes_received, 10);
    assert_int_equal(scene.result, -ESANDBOXGONE);
}

static _Atomic int stuck_reports;

static void note_stuck(const char *sandbox_id)
{
    stuck_reports += strcmp(sandbox_id, "stuck") == 0 ? 1 : 100;
}

static void the_watchdog_names_a_guard_that_lasts_once(void **state)
{
    struct error err;

    assert_int_equal(watchdog_start(5, note_stuck, &err), 0);
    usleep(50000);
    watchdog_guard("stuck");
    for (int waited_ms = 0; stuck_reports == 0 && waited_ms < 30000; waited_ms++)
        usleep(1000);
    usleep(50000);
    watchdog_relax();
    assert_int_equal(stuck_reports, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_honest_answer_arrives_and_strays_are_dropped),
        cmocka_unit_test(data_beyond_the_window_is_not_kept),
        cmocka_unit_test(empty_frames_count_against_the_window_too),
        cmocka_unit_test(malformed_frames_end_the_channel),
        cmocka_unit_test(the_guest_cannot_forge_our_own_errors),
        cmocka_unit_test(what_came_before_the_agents_exit_is_delivered),
        cmocka_unit_test(the_watchdog_names_a_guard_that_lasts_once),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
