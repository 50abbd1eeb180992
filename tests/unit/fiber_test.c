#include "testing.h"

#include "base/fiber.h"
#include "base/socket.h"
#include "base/thread.h"
#include "cli/client/signals.h"

#include <signal.h>
#include <sys/mman.h>

/* cmocka fails by longjmp, which must not leave a fiber. So fibers note what they see, and the test checks
 * it. */
static struct {
    int results[3];
    int64_t elapsed_ms;
} seen;

static void sleep_twice(void *unused)
{
    seen.results[0] = fiber_sleep(60000);
    seen.results[1] = fiber_sleep(60000);
}

static void stop_a_sleeper(void *unused)
{
    struct task sleeper = {0};

    task_start(&sleeper, sleep_twice, NULL);
    fiber_yield();
    task_stop(&sleeper);
    seen.results[2] = sleeper.fiber == NULL;
}

static void cancellation_fails_every_later_wait(void **state)
{
    fiber_run(stop_a_sleeper, NULL);
    assert_int_equal(seen.results[0], -ECANCELED);
    assert_int_equal(seen.results[1], -ECANCELED);
    assert_true(seen.results[2]);
}

static void sleep_under_a_deadline(void *unused)
{
    int64_t start_ms = clock_monotonic_ms();

    seen.results[0] = fiber_sleep(10);
    fiber_limit_time(20);
    seen.results[1] = fiber_sleep(60000);
    seen.elapsed_ms = clock_monotonic_ms() - start_ms;
}

static void an_outer_deadline_ends_an_inner_wait_and_never_early(void **state)
{
    fiber_run(sleep_under_a_deadline, NULL);
    assert_int_equal(seen.results[0], 0);
    assert_int_equal(seen.results[1], -ETIMEDOUT);
    assert_true(seen.elapsed_ms >= 30);
}

static void slow_job(void *result)
{
    usleep(20000);
    *(int *)result = 42;
}

static void call_while_cancelled(void *unused)
{
    static struct thread *thread;
    struct error err;
    int result = 0;

    fiber_cancel(fiber_current());
    if (thread_start(&thread, &err) == 0)
        thread_call(thread, slow_job, &result);
    seen.results[0] = result;
}

static void a_job_is_seen_through_even_when_cancelled(void **state)
{
    fiber_run(call_while_cancelled, NULL);
    assert_int_equal(seen.results[0], 42);
}

#define CROWD 100

static void count_turn(void *count)
{
    ++*(int *)count;
}

static void watch_a_crowd(void *unused)
{
    static struct fiber_group crowd;

    seen.results[0] = 0;
    for (int i = 0; i < CROWD; i++)
        fiber_spawn_in(&crowd, count_turn, &seen.results[0]);
    fiber_yield();
    seen.results[1] = seen.results[0];
    for (int i = 0; i < CROWD; i++)
        fiber_yield();
}

static void a_crowd_gets_few_turns_before_anybody_else_and_all_in_the_end(void **state)
{
    fiber_run(watch_a_crowd, NULL);
    assert_in_range(seen.results[1], 1, 2);
    assert_int_equal(seen.results[0], CROWD);
}

/* A peer that closes with bytes unread resets the connection. Its last words come in the same event. */
static struct socket *reset_after_last_words(void)
{
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0 || write(ends[0], "?", 1) != 1 ||
        write(ends[1], "no", 2) != 2 || close(ends[1]) < 0)
        abort();
    return socket_new(ends[0]);
}

static void meet_resets(void *unused)
{
    _auto_(socket_free) struct socket *reading = reset_after_last_words(), *waiting = NULL;
    char bytes[100];

    fiber_limit_time(20000);
    fiber_yield();
    seen.results[0] = (int)stream_read(&reading->stream, bytes, sizeof bytes);
    seen.results[1] = (int)stream_read(&reading->stream, bytes, sizeof bytes);

    fiber_set_deadline(NEVER);
    waiting = reset_after_last_words();
    socket_cancel_on_hangup(waiting, fiber_current());
    seen.results[2] = fiber_sleep(20000);
}

static void a_reset_is_noticed_behind_the_bytes_that_came_with_it(void **state)
{
    fiber_run(meet_resets, NULL);
    assert_int_equal(seen.results[0], 2);
    assert_int_equal(seen.results[1], -ECONNRESET);
    assert_int_equal(seen.results[2], -ECANCELED);
}

static void catch_twice(void *unused)
{
    signals_catch();
    signals_catch();
    raise(SIGWINCH);
    seen.results[0] = signals_wait();
}

/* `hutch run` does so when it first builds its template. */
static void signals_may_be_caught_a_second_time(void **state)
{
    alarm(60); /* The fault is an endless loop. */
    fiber_run(catch_twice, NULL);
    alarm(0);
    assert_int_equal(seen.results[0], SIGWINCH);
}

static void note_frame(void *place)
{
    *(char **)place = __builtin_frame_address(0);
}

/* More than are kept as spares, so that some stacks go back to the kernel. */
static char *frames[200];

static void run_many_at_once(void *unused)
{
    for (size_t i = 0; i < ARRAY_SIZE(frames); i++)
        fiber_spawn(note_frame, &frames[i]);
    fiber_yield();
}

/* A red zone that a fiber left behind would have ASan take the write for an overflow. */
static void what_is_mapped_in_the_place_of_a_stack_can_be_written(void **state)
{
    size_t page_size = (size_t)getpagesize(), written = 0;

    fiber_run(run_many_at_once, NULL);
    for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
        void *page = mmap(frames[i] - (uintptr_t)frames[i] % page_size, page_size, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);

        if (page == MAP_FAILED)
            continue;
        memset(page, 1, page_size);
        munmap(page, page_size);
        written++;
    }
    assert_true(written > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(cancellation_fails_every_later_wait),
        cmocka_unit_test(an_outer_deadline_ends_an_inner_wait_and_never_early),
        cmocka_unit_test(a_job_is_seen_through_even_when_cancelled),
        cmocka_unit_test(a_crowd_gets_few_turns_before_anybody_else_and_all_in_the_end),
        cmocka_unit_test(a_reset_is_noticed_behind_the_bytes_that_came_with_it),
        cmocka_unit_test(signals_may_be_caught_a_second_time),
        cmocka_unit_test(what_is_mapped_in_the_place_of_a_stack_can_be_written),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
