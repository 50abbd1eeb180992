/*
 * Fibers over one libevent loop. Waiting suspends only the caller. Cancellation and deadlines arrive as
 * ordinary errors from a wait, so cleanup always runs. Everything here belongs to the main thread.
 */
#pragma once

#include "base/clock.h"
#include "base/list.h"

struct event_base;
struct fiber;

/* Fibers waiting for something to change. They check their condition again when woken. */
struct waiters {
    struct list fibers;
};

#define WAITERS_INIT(name)                                                                                   \
    {                                                                                                        \
        LIST_INIT((name).fibers)                                                                             \
    }

/* For work that waits in the middle, and must not be interleaved with more of its kind. */
struct lock {
    bool held;
    struct waiters released;
};

#define LOCK_INIT(name)                                                                                      \
    {                                                                                                        \
        false, WAITERS_INIT((name).released)                                                                 \
    }
#define _auto_lock_ _auto_(lock_release)

/* A fiber that its starter must stop or join. Zeroed means not running. */
struct task {
    struct fiber *fiber;
    struct waiters finished;
};

/* Fibers that work for one party. Only a few of them run in each round, so many cannot crowd out others. */
struct fiber_group {
    uint64_t round;
    unsigned turns;
};

struct event_base *fiber_events(void);
/* Runs the loop until `main` returns. */
void fiber_run(void (*main)(void *), void *argument);
/* Starts a fiber that nobody waits for. It first runs when the caller waits. */
void fiber_spawn(void (*function)(void *), void *argument);
/* Those that it starts are in the group too. The group must outlast them all. */
void fiber_spawn_in(struct fiber_group *group, void (*function)(void *), void *argument);
struct fiber *fiber_current(void);

void task_start(struct task *task, void (*function)(void *), void *argument);
/* Returns 0 once it has ended, or the error of the caller's wait. */
int task_join(struct task *task);
/* The same, whatever happens to the caller. */
void task_join_always(struct task *task);
/* Cancels it and waits until it has ended. */
void task_stop(struct task *task);

/* From now on, each wait of that fiber fails with -ECANCELED. */
void fiber_cancel(struct fiber *fiber);
void fiber_clear_cancel(void);
/* Waits of this fiber fail with -ETIMEDOUT from this monotonic time on. Returns the deadline before. */
int64_t fiber_set_deadline(int64_t deadline_ms);
/* The same, counted from now, and never later than the deadline in force. */
int64_t fiber_limit_time(int64_t duration_ms);
/* For _auto_(): puts back the deadline that one of the two above returned. */
void fiber_restore_deadline(const int64_t *deadline_ms);

int fiber_sleep(int64_t duration_ms);
/* Lets the others, and the loop, have a turn. Outside a fiber it does nothing. */
void fiber_yield(void);

void waiters_init(struct waiters *waiters);
/* Returns 0 when woken, -ETIMEDOUT or -ECANCELED. */
int waiters_wait(struct waiters *waiters);
/* Ignores cancellation and deadline, for work that refers to the caller's stack or must be seen through. */
void waiters_wait_always(struct waiters *waiters);
void waiters_wake(struct waiters *waiters);

/* Neither can be cancelled. The second returns the lock. */
void lock_await_free(struct lock *lock);
struct lock *lock_take(struct lock *lock);
void lock_release(struct lock **lock);
