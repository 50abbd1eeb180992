#include "guest/gvisor/stand_ins.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "guest/loop.h"
#include "guest/process.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/sysinfo.h>

/* About the fastest that a sandbox can take memory, so the next look comes before it is far past its limit.
 */
#define BYTES_PER_MS (4 * MIB)
#define PAUSE_MS_LEAST 10
#define TIME_TO_DIE_MS 200

static uint64_t limit = UINT64_MAX, kills;

void memory_guard_set(uint64_t new_limit)
{
    limit = new_limit;
}

uint64_t memory_guard_kills(void)
{
    return kills;
}

static uint64_t resident_pages(uint64_t pid)
{
    _auto_buffer_ struct buffer text = {0};
    struct cursor field;
    uint64_t pages = 0;
    char path[40];

    snprintf(path, sizeof path, "/proc/%u/statm", (unsigned)pid);
    file_read(AT_FDCWD, path, KIB, &text);

    struct cursor rest = buffer_cursor(&text);
    cursor_field(&rest, ' ', &field); /* its size */
    if (cursor_field(&rest, ' ', &field))
        text_to_u64(field, &pages);
    return pages;
}

static void kill_largest(void)
{
    _auto_(folder_close) DIR *proc = folder_open(AT_FDCWD, "/proc");
    uint64_t pid, pages, victim = 0, most = 0;

    for (struct dirent *entry; proc && (entry = folder_next(proc));) {
        if (text_to_u64(cursor_of_string(entry->d_name), &pid) && pid > 1 &&
            (pages = resident_pages(pid)) > most) {
            most = pages;
            victim = pid;
        }
    }
    kills += victim > 0 && kill((pid_t)victim, SIGKILL) == 0;
}

/* Slower than sysinfo, but without the files that are mapped, which the host can take back. */
static uint64_t own_memory(void)
{
    _auto_buffer_ struct buffer text = {0};
    uint64_t kilobytes = 0;

    file_read(AT_FDCWD, "/proc/meminfo", 16 * KIB, &text);
    for (struct cursor rest = buffer_cursor(&text), line, number; cursor_field(&rest, '\n', &line);)
        if (cursor_accept(&line, "AnonPages:") && cursor_until(&line, cursor_of_string(" kB"), &number))
            text_to_u64(cursor_trim(number), &kilobytes);
    return kilobytes * KIB;
}

static bool has_running_command(void)
{
    list_for_each (struct process, process, &processes, link)
        if (!process->exited)
            return true;
    return false;
}

void memory_guard_step(void)
{
    static int64_t look_at_ms = NEVER;
    struct sysinfo info;

    if (look_at_ms == NEVER && has_running_command())
        look_at_ms = loop_now_ms() + PAUSE_MS_LEAST;
    if (loop_now_ms() >= look_at_ms && sysinfo(&info) == 0) {
        uint64_t used = (uint64_t)(info.totalram - info.freeram) * info.mem_unit;

        if (used > limit && (used = own_memory()) > limit)
            kill_largest();
        look_at_ms = info.procs <= 1 ? NEVER
                     : used > limit
                         ? loop_now_ms() + TIME_TO_DIE_MS
                         : loop_now_ms() + PAUSE_MS_LEAST + (int64_t)((limit - used) / BYTES_PER_MS);
    }
    loop_wake_at(look_at_ms);
}
