#include "sandbox/watchdog.h"

#include "base/text.h"
#include "wire/warden.h"

#include <pthread.h>

/* Ticks and not time, so that a machine that was suspended blames nobody. */
#define TICKS_ALLOWED 4

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static char guarded[SANDBOX_ID_SIZE];
static unsigned ticks;
static unsigned tick_us;
static void (*report)(const char *sandbox_id);

void watchdog_guard(const char *sandbox_id)
{
    pthread_mutex_lock(&lock);
    text_copy(guarded, sizeof guarded, sandbox_id);
    ticks = 0;
    pthread_mutex_unlock(&lock);
}

void watchdog_relax(void)
{
    int saved = errno;

    watchdog_guard("");
    errno = saved;
}

static void *watch(void *unused)
{
    for (;;) {
        usleep(tick_us);
        pthread_mutex_lock(&lock);
        if (guarded[0] && ++ticks == TICKS_ALLOWED)
            report(guarded);
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

int watchdog_start(unsigned tick_ms, void (*on_stuck)(const char *sandbox_id), struct error *err)
{
    pthread_t id;

    tick_us = tick_ms * 1000;
    report = on_stuck;

    int r = pthread_create(&id, NULL, watch, NULL);
    if (r != 0)
        return error_system(err, -r, "start the watchdog");
    pthread_detach(id);
    return 0;
}
