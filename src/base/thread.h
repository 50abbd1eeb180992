/* A thread that does blocking work for fibers, one job at a time, in order. */
#pragma once

#include "base/error.h"
#include "base/fiber.h"

struct thread;

struct job {
    void (*function)(void *);
    void *argument;
    struct list link;
    struct waiters waiters;
    bool done;
};

int thread_start(struct thread **ret, struct error *err);
/* The job must stay in place until job_wait() returns. */
void thread_submit(struct thread *thread, struct job *job, void (*function)(void *), void *argument);
/* Cannot be cancelled, since the job may point into the caller's stack. */
void job_wait(struct job *job);
void thread_call(struct thread *thread, void (*function)(void *), void *argument);
