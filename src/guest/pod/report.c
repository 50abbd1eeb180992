#include "guest/pod/report.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>
#include <signal.h>

/* A runtime mounts the container's own cgroups here, of either version. */
#define CGROUP "/sys/fs/cgroup/"

/* The number on the line that starts with `key`, or 0. */
static uint64_t read_number(const char *path, const char *key)
{
    _auto_buffer_ struct buffer text = {0};
    uint64_t value = 0;

    file_read(AT_FDCWD, path, 16 * KIB, &text);
    for (struct cursor rest = buffer_cursor(&text), line; cursor_field(&rest, '\n', &line);)
        if (cursor_accept(&line, key))
            text_to_u64(line, &value);
    return value;
}

uint64_t report_memory_kills(void)
{
    return read_number(CGROUP "memory.events", "oom_kill ")
               ?: read_number(CGROUP "memory/memory.oom_control", "oom_kill ");
}

static void add_usage(struct buffer *out)
{
    uint64_t cache = read_number(CGROUP "memory.stat", "file ")
                         ?: read_number(CGROUP "memory/memory.stat", "total_cache ");
    uint64_t memory =
        read_number(CGROUP "memory.current", "") ?: read_number(CGROUP "memory/memory.usage_in_bytes", "");
    uint64_t cpu_ns = 1000 * read_number(CGROUP "cpu.stat", "usage_usec ");

    buffer_add_u64(out, cpu_ns ?: read_number(CGROUP "cpuacct/cpuacct.usage", ""));
    buffer_add_u64(out, memory - MIN_OF(cache, memory));
    buffer_add_u64(out, cache);
}

static int report_open(struct call *call, struct cursor request, struct error *err)
{
    static uint8_t was_halted;
    _auto_buffer_ struct buffer usage = {0};
    uint8_t is_halted;

    if (!cursor_u8(&request, &is_halted))
        return malformed_request(err);
    if (is_halted || was_halted)
        kill(-1, is_halted ? SIGSTOP : SIGCONT);
    was_halted = is_halted;
    add_usage(&usage);
    call_send(call, DATA_BYTES, buffer_cursor(&usage));
    return CALL_DONE;
}

const struct operation report_operation = {.state_size = sizeof(struct call), .open = report_open};
