#include "host.h"

#include "base/file.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/utsname.h>

struct cursor proc_field(const char *text, const char *key)
{
    for (struct cursor rest = cursor_of_string(text), line; cursor_field(&rest, '\n', &line);)
        if (cursor_accept(&line, key))
            return cursor_trim(line);
    return cursor_of_string("");
}

uint64_t proc_number(const char *text, const char *key)
{
    struct cursor field = proc_field(text, key);

    return field.size > 0 ? strtoull((const char *)field.data, NULL, 10) : 0;
}

/* Free pages that wait on each CPU's own list are missing from MemFree, and can be hundreds of MB. */
static double cpu_list_bytes(const char *zoneinfo)
{
    static const char key[] = " count:";
    uint64_t pages = 0;

    for (const char *at = zoneinfo; (at = strstr(at, key)); at++)
        pages += strtoull(at + strlen(key), NULL, 10);
    return (double)pages * (double)sysconf(_SC_PAGESIZE);
}

static double bytes_of(const struct buffer *meminfo, const char *key)
{
    return (double)(proc_number(buffer_text(meminfo), key) * KIB);
}

int host_memory_read(struct host_memory *ret, struct error *err)
{
    _auto_buffer_ struct buffer info = {0}, zones = {0};

    int r = file_read(AT_FDCWD, "/proc/meminfo", MIB, &info);
    if (r < 0 || (r = file_read(AT_FDCWD, "/proc/zoneinfo", 16 * MIB, &zones)) < 0)
        return error_system(err, r, "read the machine's memory use in /proc");

    double unused = bytes_of(&info, "MemFree:") + cpu_list_bytes(buffer_text(&zones));
    ret->file_cache = bytes_of(&info, "Active(file):") + bytes_of(&info, "Inactive(file):");
    ret->used = bytes_of(&info, "MemTotal:") - unused - ret->file_cache;
    ret->anonymous = bytes_of(&info, "AnonPages:");
    ret->slab = bytes_of(&info, "Slab:");
    return 0;
}

void host_describe(struct buffer *out)
{
    _auto_buffer_ struct buffer cpus = {0}, memory = {0};
    struct utsname system = {0};
    cpu_set_t usable = {0};
    double load = 0;

    file_read(AT_FDCWD, "/proc/cpuinfo", 16 * MIB, &cpus);
    file_read(AT_FDCWD, "/proc/meminfo", MIB, &memory);
    uname(&system);
    sched_getaffinity(0, sizeof usable, &usable);
    getloadavg(&load, 1);

    struct cursor model = proc_field(buffer_text(&cpus), "model name\t:");
    if (model.size == 0)
        model = cursor_of_string(system.machine);
    buffer_printf(out, "%d CPUs (%.*s), %.1f GiB of memory, Linux %s, cgroup %s, load %.2f at the start.",
                  CPU_COUNT(&usable), (int)model.size, (const char *)model.data,
                  bytes_of(&memory, "MemTotal:") / GIB, system.release,
                  access("/sys/fs/cgroup/cgroup.controllers", F_OK) == 0 ? "v2" : "v1", load);
}
