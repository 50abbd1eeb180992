#include "base/fiber.h"

#include "base/cleanup.h"
#include "base/log.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/mman.h>

/* gcc tells of ASan in the first way, and clang in the second. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || __has_feature(address_sanitizer)
#include <sanitizer/asan_interface.h>
/* Red zones make each frame several times as large. */
#define STACK_SIZE MIB
#else
#define STACK_SIZE (256 * KIB)
#define __sanitizer_start_switch_fiber(fake_stack, bottom, size)                                             \
    ((void)(fake_stack), (void)(bottom), (void)(size))
#define __sanitizer_finish_switch_fiber(fake_stack, bottom, size) ((void)(fake_stack))
#define __asan_unpoison_memory_region(address, size)
#endif

#define GUARD_SIZE (64 * KIB)
#define SPARE_STACKS_MAX 64
#define GROUP_TURNS_PER_ROUND 2

/* Boost.Context's switch, which has C linkage but no C header. */
struct transfer {
    void *context;
    void *data;
};
struct transfer jump_fcontext(void *to, void *data);
void *make_fcontext(void *stack_top, size_t size, void (*entry)(struct transfer));

/* Lives at the top of its own stack. */
struct fiber {
    struct list link; /* in `ready`, a waiters list or `spare` */
    void *context;
    char *mapping;
    void (*function)(void *);
    void *argument;
    struct task *task;
    struct fiber_group *group;
    struct event timer;
    int64_t deadline_ms;
    int wake_result;
    bool waiting_interruptibly;
    bool cancelled;
    bool finished;
};

static struct event_base *events;
static struct fiber *current;
static struct list ready = LIST_INIT(ready);
static struct list spare = LIST_INIT(spare);
static unsigned spare_count;
static struct {
    void *context;
    const void *stack;
    size_t stack_size;
} scheduler;

struct event_base *fiber_events(void)
{
    if (events)
        return events;

    struct event_config *config = event_config_new();
    if (config) {
        event_config_require_features(config, EV_FEATURE_ET | EV_FEATURE_EARLY_CLOSE);
        event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK | EVENT_BASE_FLAG_IGNORE_ENV);
        events = event_base_new_with_config(config);
        event_config_free(config);
    }
    if (!events) {
        log_error("cannot make the event loop: epoll is not available");
        abort();
    }
    return events;
}

struct fiber *fiber_current(void)
{
    return current;
}

static void suspend(void)
{
    void *fake_stack = NULL;

    __sanitizer_start_switch_fiber(current->finished ? NULL : &fake_stack, scheduler.stack,
                                   scheduler.stack_size);
    scheduler.context = jump_fcontext(scheduler.context, NULL).context;
    __sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
}

static void wake(struct fiber *fiber, int result)
{
    fiber->wake_result = result;
    fiber->waiting_interruptibly = false;
    list_remove(&fiber->link);
    list_append(&ready, &fiber->link);
}

static void on_timer(evutil_socket_t fd, short what, void *argument)
{
    struct fiber *fiber = argument;

    if (fiber->waiting_interruptibly)
        wake(fiber, -ETIMEDOUT);
}

static void enter(struct transfer from)
{
    __sanitizer_finish_switch_fiber(NULL, &scheduler.stack, &scheduler.stack_size);
    scheduler.context = from.context;
    current->function(current->argument);
    if (current->task) {
        current->task->fiber = NULL;
        waiters_wake(&current->task->finished);
    }
    current->finished = true;
    suspend();
}

static char *take_stack(void)
{
    struct list *link = list_pop(&spare);

    if (link) {
        spare_count--;
        return container_of(link, struct fiber, link)->mapping;
    }

    char *mapping =
        mmap(NULL, GUARD_SIZE + STACK_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (mapping == MAP_FAILED || mprotect(mapping + GUARD_SIZE, STACK_SIZE, PROT_READ | PROT_WRITE) < 0) {
        log_error("cannot map a fiber's stack: raise vm.max_map_count or lower server.max_connections");
        abort();
    }
    return mapping;
}

static struct fiber *create(void (*function)(void *), void *argument)
{
    char *mapping = take_stack();
    struct fiber *fiber = (struct fiber *)(mapping + GUARD_SIZE + STACK_SIZE) - 1;

    *fiber =
        (struct fiber){.mapping = mapping, .function = function, .argument = argument, .deadline_ms = NEVER};
    fiber->group = current ? current->group : NULL;
    fiber->context = make_fcontext(fiber, STACK_SIZE - sizeof *fiber, enter);
    evtimer_assign(&fiber->timer, fiber_events(), on_timer, fiber);
    list_append(&ready, &fiber->link);
    return fiber;
}

static void resume(struct fiber *fiber)
{
    void *fake_stack = NULL;

    current = fiber;
    __sanitizer_start_switch_fiber(&fake_stack, fiber->mapping + GUARD_SIZE, STACK_SIZE);
    fiber->context = jump_fcontext(fiber->context, NULL).context;
    __sanitizer_finish_switch_fiber(fake_stack, NULL, NULL);
    current = NULL;

    if (!fiber->finished)
        return;
    /* Its last frames never return, and their red zones would outlast even an munmap. */
    __asan_unpoison_memory_region(fiber->mapping + GUARD_SIZE, STACK_SIZE);
    if (spare_count < SPARE_STACKS_MAX) {
        spare_count++;
        list_append(&spare, &fiber->link);
    } else {
        munmap(fiber->mapping, GUARD_SIZE + STACK_SIZE);
    }
}

static bool take_turn(struct fiber_group *group, uint64_t round)
{
    if (group->round != round)
        *group = (struct fiber_group){.round = round};
    return group->turns++ < GROUP_TURNS_PER_ROUND;
}

/* Those woken meanwhile wait for the next round, so the loop is never starved. */
static void run_ready_fibers(void)
{
    static struct list end_of_round;
    static uint64_t round;
    struct list passed_over = LIST_INIT(passed_over);

    round++;
    list_append(&ready, &end_of_round);
    for (struct list *link; (link = list_pop(&ready)) != &end_of_round;) {
        struct fiber *fiber = container_of(link, struct fiber, link);

        if (!fiber->group || take_turn(fiber->group, round))
            resume(fiber);
        else
            list_append(&passed_over, link);
    }
    struct list *first_woken = ready.next;
    for (struct list *link; (link = list_pop(&passed_over));)
        list_append(first_woken, link);
}

void fiber_run(void (*main)(void *), void *argument)
{
    static struct task task;

    task_start(&task, main, argument);
    for (run_ready_fibers(); task.fiber; run_ready_fibers())
        event_base_loop(events, list_empty(&ready) ? EVLOOP_ONCE : EVLOOP_ONCE | EVLOOP_NONBLOCK);
}

void fiber_spawn(void (*function)(void *), void *argument)
{
    create(function, argument);
}

void fiber_spawn_in(struct fiber_group *group, void (*function)(void *), void *argument)
{
    create(function, argument)->group = group;
}

void task_start(struct task *task, void (*function)(void *), void *argument)
{
    waiters_init(&task->finished);
    task->fiber = create(function, argument);
    task->fiber->task = task;
}

int task_join(struct task *task)
{
    int r = 0;

    while (task->fiber && r == 0)
        r = waiters_wait(&task->finished);
    return task->fiber ? r : 0;
}

void task_join_always(struct task *task)
{
    while (task->fiber)
        waiters_wait_always(&task->finished);
}

void task_stop(struct task *task)
{
    while (task->fiber) {
        fiber_cancel(task->fiber);
        waiters_wait_always(&task->finished);
    }
}

void fiber_cancel(struct fiber *fiber)
{
    fiber->cancelled = true;
    if (fiber->waiting_interruptibly)
        wake(fiber, -ECANCELED);
}

void fiber_clear_cancel(void)
{
    current->cancelled = false;
}

int64_t fiber_set_deadline(int64_t deadline_ms)
{
    int64_t before = current->deadline_ms;

    current->deadline_ms = deadline_ms;
    return before;
}

int64_t fiber_limit_time(int64_t duration_ms)
{
    int64_t deadline_ms = clock_monotonic_ms() + duration_ms;

    return fiber_set_deadline(MIN_OF(deadline_ms, current->deadline_ms));
}

void fiber_restore_deadline(const int64_t *deadline_ms)
{
    current->deadline_ms = *deadline_ms;
}

int fiber_sleep(int64_t duration_ms)
{
    _auto_(fiber_restore_deadline) int64_t outer = fiber_limit_time(duration_ms);
    struct waiters nobody;

    waiters_init(&nobody);
    int r = waiters_wait(&nobody);
    return r == -ETIMEDOUT && current->deadline_ms != outer ? 0 : r;
}

void fiber_yield(void)
{
    if (!current)
        return;
    list_append(&ready, &current->link);
    suspend();
}

void waiters_init(struct waiters *waiters)
{
    list_init(&waiters->fibers);
}

int waiters_wait(struct waiters *waiters)
{
    struct fiber *self = current;

    for (;;) {
        if (self->cancelled)
            return -ECANCELED;
        if (self->deadline_ms != NEVER) {
            int64_t left_ms = self->deadline_ms - clock_monotonic_ms();

            if (left_ms <= 0)
                return -ETIMEDOUT;
            evtimer_add(&self->timer, (&(struct timeval){left_ms / 1000, left_ms % 1000 * 1000}));
        }
        self->waiting_interruptibly = true;
        list_append(&waiters->fibers, &self->link);
        suspend();
        evtimer_del(&self->timer);
        /* libevent's coarse clock may ring early, so the deadline is checked again. */
        if (self->wake_result != -ETIMEDOUT)
            return self->wake_result;
    }
}

void waiters_wait_always(struct waiters *waiters)
{
    list_append(&waiters->fibers, &current->link);
    suspend();
}

void waiters_wake(struct waiters *waiters)
{
    for (struct list *link; (link = list_pop(&waiters->fibers));)
        wake(container_of(link, struct fiber, link), 0);
}

void lock_await_free(struct lock *lock)
{
    while (lock->held)
        waiters_wait_always(&lock->released);
}

struct lock *lock_take(struct lock *lock)
{
    lock_await_free(lock);
    lock->held = true;
    return lock;
}

void lock_release(struct lock **lock)
{
    if (!*lock)
        return;
    (*lock)->held = false;
    waiters_wake(&take_pointer(lock)->released);
}
