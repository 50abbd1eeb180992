#include "base/thread.h"

#include "base/memory.h"

#include <event2/event.h>
#include <pthread.h>
#include <signal.h>
#include <sys/eventfd.h>

struct thread {
    pthread_mutex_t lock;
    pthread_cond_t submitted;
    struct list pending;
    struct list finished;
    int finished_fd;
    struct event *finished_event;
};

static void *work(void *argument)
{
    struct thread *thread = argument;

    for (;;) {
        struct list *link;

        pthread_mutex_lock(&thread->lock);
        while (!(link = list_pop(&thread->pending)))
            pthread_cond_wait(&thread->submitted, &thread->lock);
        pthread_mutex_unlock(&thread->lock);

        struct job *job = container_of(link, struct job, link);
        job->function(job->argument);

        pthread_mutex_lock(&thread->lock);
        list_append(&thread->finished, link);
        pthread_mutex_unlock(&thread->lock);
        eventfd_write(thread->finished_fd, 1);
    }
    return NULL;
}

static void on_finished(evutil_socket_t fd, short what, void *argument)
{
    struct thread *thread = argument;
    eventfd_t count;

    eventfd_read(fd, &count);
    pthread_mutex_lock(&thread->lock);
    for (struct list *link; (link = list_pop(&thread->finished));) {
        struct job *job = container_of(link, struct job, link);

        job->done = true;
        waiters_wake(&job->waiters);
    }
    pthread_mutex_unlock(&thread->lock);
}

int thread_start(struct thread **ret, struct error *err)
{
    _auto_close_ int fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    if (fd < 0)
        return error_errno(err, "make an eventfd for a thread");

    _auto_free_ struct thread *thread = xmalloc(sizeof *thread);
    *thread = (struct thread){
        .lock = PTHREAD_MUTEX_INITIALIZER, .submitted = PTHREAD_COND_INITIALIZER, .finished_fd = fd};
    list_init(&thread->pending);
    list_init(&thread->finished);

    sigset_t all, before;
    pthread_t id;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int r = pthread_create(&id, NULL, work, thread);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (r != 0)
        return error_system(err, -r, "start a thread");
    pthread_detach(id);

    thread->finished_event =
        event_new(fiber_events(), take_fd(&fd), EV_READ | EV_PERSIST, on_finished, thread);
    if (!thread->finished_event || event_add(thread->finished_event, NULL) < 0)
        abort();
    *ret = take_pointer(&thread);
    return 0;
}

void thread_submit(struct thread *thread, struct job *job, void (*function)(void *), void *argument)
{
    *job = (struct job){.function = function, .argument = argument};
    waiters_init(&job->waiters);
    pthread_mutex_lock(&thread->lock);
    list_append(&thread->pending, &job->link);
    pthread_mutex_unlock(&thread->lock);
    pthread_cond_signal(&thread->submitted);
}

void job_wait(struct job *job)
{
    while (!job->done)
        waiters_wait_always(&job->waiters);
}

void thread_call(struct thread *thread, void (*function)(void *), void *argument)
{
    struct job job;

    thread_submit(thread, &job, function, argument);
    job_wait(&job);
}
