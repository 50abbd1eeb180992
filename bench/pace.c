#include "pace.h"

#include "base/file.h"

#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#define QUIET_POLLS 5

static atomic_bool interrupted;

double now_ms(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void on_interrupt(int number)
{
    interrupted = true;
}

void catch_interrupts(void)
{
    static const int numbers[] = {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM};
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};

    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        sigaction(numbers[i], &action, NULL);
}

bool is_interrupted(void)
{
    return interrupted;
}

int check_interrupt(struct error *err)
{
    return interrupted ? error_set(err, -EINTR, "interrupted") : 0;
}

int pause_for(double ms, struct error *err)
{
    double end = now_ms() + ms;

    while (!interrupted && (ms = end - now_ms()) > 0)
        usleep((useconds_t)(MIN_OF(ms, 500) * 1000));
    return check_interrupt(err);
}

/* The fourth field is "RUNNABLE/ALL", and counts the reader. */
static bool is_alone(void)
{
    _auto_buffer_ struct buffer text = {0};

    return file_read(AT_FDCWD, "/proc/loadavg", KIB, &text) == 0 && strstr(buffer_text(&text), " 1/");
}

int settle(double ms, struct error *err)
{
    double deadline = now_ms() + 4 * ms;
    int r = pause_for(ms, err);

    for (int quiet = 0; r == 0 && quiet < QUIET_POLLS && now_ms() < deadline;) {
        quiet = is_alone() ? quiet + 1 : 0;
        r = pause_for(1, err);
    }
    return r;
}
