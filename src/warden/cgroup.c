#include "warden/cgroup.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <sys/stat.h>

#define CPU_PERIOD_US 100000
#define SETTLE_MS 10000
#define IS_KERNEL_THREAD 0x200000 /* PF_KTHREAD */

struct path {
    char text[CGROUP_PATH_SIZE + 96];
};

static struct path path_of(struct cgroup cgroup, enum controller controller, const char *file)
{
    struct path path;

    snprintf(path.text, sizeof path.text, "%s/%s/%s", cgroup.home->paths[controller], cgroup.id, file);
    return path;
}

static int set_number(struct cgroup cgroup, enum controller controller, const char *file, uint64_t value,
                      struct error *err)
{
    struct path path = path_of(cgroup, controller, file);
    int r = file_set(cgroup.host_root_fd, path.text, "%" PRIu64, value);

    return r < 0 ? error_system(err, r, "set /%s to %" PRIu64, path.text, value) : 0;
}

/* For files that only some kernels have. */
static int set_if_present(struct cgroup cgroup, enum controller controller, const char *file, uint64_t value,
                          struct error *err)
{
    int r = set_number(cgroup, controller, file, value, err);

    return r == -ENOENT || r == -EOPNOTSUPP ? 0 : r;
}

static int limit_memory(struct cgroup cgroup, uint64_t bytes, struct error *err)
{
    int r;

    if (cgroup.home->is_v2)
        return (r = set_number(cgroup, CONTROLLER_MEMORY, "memory.max", bytes, err)) < 0
                   ? r
                   : set_if_present(cgroup, CONTROLLER_MEMORY, "memory.swap.max", 0, err);
    if ((r = set_number(cgroup, CONTROLLER_MEMORY, "memory.limit_in_bytes", bytes, err)) < 0 ||
        (r = set_if_present(cgroup, CONTROLLER_MEMORY, "memory.memsw.limit_in_bytes", bytes, err)) < 0)
        return r;
    /* v1 counts socket buffers apart, and only if asked to. */
    return set_if_present(cgroup, CONTROLLER_MEMORY, "memory.kmem.tcp.limit_in_bytes", bytes, err);
}

static int set_limits(struct cgroup cgroup, const struct limits *limits, unsigned host_cpus,
                      struct error *err)
{
    int r;

    if ((r = limit_memory(cgroup, limits->memory, err)) < 0 ||
        (r = set_number(cgroup, CONTROLLER_PIDS, "pids.max", limits->pids, err)) < 0)
        return r;
    /* A quota of the whole machine could never bind. */
    if (limits->millicpus >= host_cpus * 1000ULL)
        return 0;
    r = set_number(cgroup, CONTROLLER_CPU, cgroup.home->is_v2 ? "cpu.max" : "cpu.cfs_quota_us",
                   limits->millicpus * CPU_PERIOD_US / 1000, err);
    /* v1 refuses a quota above its parent's, which then binds first. */
    return r == -EINVAL && !cgroup.home->is_v2 ? 0 : r;
}

int cgroup_create(const struct cgroups *cgroups, const char *id, const struct limits *limits,
                  struct cgroup_entrance *ret, struct error *err)
{
    struct cgroup cgroup = {cgroups->host_root_fd, &cgroups->home, id};

    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup_home_repeats(cgroup.home, i))
            continue;

        struct path folder = path_of(cgroup, i, "");
        if (mkdirat(cgroup.host_root_fd, folder.text, 0755) < 0)
            return error_errno(err, "make the cgroup /%s", folder.text);

        int fd = cgroup.home->is_v2
                     ? openat(cgroup.host_root_fd, folder.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC)
                     : openat(cgroup.host_root_fd, path_of(cgroup, i, "tasks").text, O_WRONLY | O_CLOEXEC);
        if (fd < 0)
            return error_errno(err, "open the cgroup /%s", folder.text);
        if (cgroup.home->is_v2)
            ret->clone_into_fd = fd;
        else
            ret->tasks_fds[ret->tasks_count++] = fd;
    }
    return set_limits(cgroup, limits, cgroups->host_cpus, err);
}

int cgroup_enter(const struct cgroup_entrance *entrance)
{
    for (size_t i = 0; i < entrance->tasks_count; i++)
        if (write(entrance->tasks_fds[i], "0", 1) < 0)
            return -errno;
    return 0;
}

void cgroup_entrance_close(struct cgroup_entrance *entrance)
{
    close_fd(&entrance->clone_into_fd);
    while (entrance->tasks_count > 0)
        close_fd(&entrance->tasks_fds[--entrance->tasks_count]);
}

/* Reads "key value" lines; a NULL key reads a file that holds only the value. Leaves *ret alone if absent. */
static int read_counter(struct cgroup cgroup, enum controller controller, const char *file, const char *key,
                        uint64_t *ret)
{
    _auto_buffer_ struct buffer text = {0};
    int r = file_read(cgroup.host_root_fd, path_of(cgroup, controller, file).text, MIB, &text);

    for (struct cursor lines = buffer_cursor(&text), line; r == 0 && cursor_field(&lines, '\n', &line);)
        if ((!key || (cursor_accept(&line, key) && cursor_accept(&line, " "))) && text_to_u64(line, ret))
            break;
    return r;
}

static int count_memory_kills(struct cgroup cgroup, uint64_t *ret)
{
    return read_counter(cgroup, CONTROLLER_MEMORY,
                        cgroup.home->is_v2 ? "memory.events" : "memory.oom_control", "oom_kill", ret);
}

int cgroup_lower_limits(const struct cgroups *cgroups, const char *id, const struct limits *limits,
                        struct error *err)
{
    struct cgroup cgroup = {cgroups->host_root_fd, &cgroups->home, id};
    uint64_t kills = 0;
    int r = set_limits(cgroup, limits, cgroups->host_cpus, err);

    /* v1 refuses a limit below what is in use, where v2 kills until it fits. */
    count_memory_kills(cgroup, &kills);
    if (r == -EBUSY || kills > 0)
        return error_set(err, -ENOTRECOVERABLE, "its processes need more than its memory limit");
    return r;
}

enum thread_state {
    THREAD_BUSY,
    THREAD_ASLEEP,
    THREAD_OF_KERNEL
};

static enum thread_state read_thread_state(int host_root_fd, uint64_t tid)
{
    _auto_free_ char *path = xasprintf("proc/%" PRIu64 "/task/%" PRIu64 "/stat", tid, tid);
    _auto_buffer_ struct buffer text = {0};
    struct cursor field = {0};
    uint64_t flags;

    /* From inside a pid namespace, the kernel's threads have no number. */
    if (tid == 0)
        return THREAD_OF_KERNEL;
    file_read(host_root_fd, path, 4 * KIB, &text);

    /* The name ends, and then come the state, five numbers and the flags. */
    const char *name_end = strrchr(buffer_text(&text), ')') ?: "";
    struct cursor rest = cursor_of_string(name_end);
    for (int i = 0; i < 8; i++)
        cursor_field(&rest, ' ', &field);
    if (text_to_u64(field, &flags) && flags & IS_KERNEL_THREAD)
        return THREAD_OF_KERNEL;
    return text_after(name_end, ") S") ? THREAD_ASLEEP : THREAD_BUSY;
}

/*
 * Before Linux 6.13, KVM puts a kernel thread in its user's cgroup, and v2 waits for ever for that to freeze.
 * A freeze wakes every other thread, so one that sleeps afterwards is frozen.
 */
static bool is_frozen_but_for_kernel_threads(struct cgroup cgroup)
{
    _auto_buffer_ struct buffer list = {0};
    uint64_t is_asked = 0, tid;
    bool has_kernel_thread = false;

    read_counter(cgroup, CONTROLLER_FREEZER, "cgroup.freeze", NULL, &is_asked);
    if (!is_asked)
        return false;
    file_read(cgroup.host_root_fd, path_of(cgroup, CONTROLLER_FREEZER, "cgroup.threads").text, 64 * MIB,
              &list);
    for (struct cursor rest = buffer_cursor(&list), line;
         cursor_field(&rest, '\n', &line) && text_to_u64(line, &tid);) {
        enum thread_state state = read_thread_state(cgroup.host_root_fd, tid);

        if (state == THREAD_BUSY)
            return false;
        has_kernel_thread |= state == THREAD_OF_KERNEL;
    }
    return has_kernel_thread;
}

bool cgroup_is_frozen(struct cgroup cgroup)
{
    _auto_buffer_ struct buffer state = {0};

    file_read(
        cgroup.host_root_fd,
        path_of(cgroup, CONTROLLER_FREEZER, cgroup.home->is_v2 ? "cgroup.events" : "freezer.state").text, KIB,
        &state);
    if (!cgroup.home->is_v2)
        return strstr(buffer_text(&state), "FROZEN");
    return strstr(buffer_text(&state), "frozen 1") || is_frozen_but_for_kernel_threads(cgroup);
}

static int ask_freezer(struct cgroup cgroup, bool frozen)
{
    if (cgroup.home->is_v2)
        return file_set(cgroup.host_root_fd, path_of(cgroup, CONTROLLER_FREEZER, "cgroup.freeze").text, "%d",
                        frozen);
    return file_set(cgroup.host_root_fd, path_of(cgroup, CONTROLLER_FREEZER, "freezer.state").text,
                    frozen ? "FROZEN" : "THAWED");
}

int cgroup_set_frozen(struct cgroup cgroup, bool frozen, struct error *err)
{
    int64_t give_up_ms = clock_monotonic_ms() + SETTLE_MS;

    for (useconds_t pause = 50;; pause = MIN_OF(pause * 2, 20000u)) {
        int r = ask_freezer(cgroup, frozen);

        if (r < 0)
            return error_system(err, r, "%s %s", frozen ? "freeze" : "thaw", cgroup.id);
        if (!frozen || cgroup_is_frozen(cgroup))
            return 0;
        if (clock_monotonic_ms() > give_up_ms) {
            ask_freezer(cgroup, false);
            return error_set(err, -EBUSY, "cannot freeze %s: a process is stuck in the kernel; try again",
                             cgroup.id);
        }
        usleep(pause);
    }
}

char *cgroup_freezer_path(struct cgroup cgroup)
{
    return xasprintf("/%s/%s", cgroup.home->paths[CONTROLLER_FREEZER], cgroup.id);
}

void cgroup_list_processes(struct cgroup cgroup, struct buffer *out)
{
    file_read(cgroup.host_root_fd, path_of(cgroup, CONTROLLER_FREEZER, "cgroup.procs").text, 64 * MIB, out);
}

/* While they are frozen, none can end and pass its number on, or start another. */
void cgroup_kill_all(struct cgroup cgroup)
{
    _auto_buffer_ struct buffer list = {0};
    struct error ignored;
    uint64_t pid;

    if (cgroup_set_frozen(cgroup, true, &ignored) == -ENOENT)
        return;
    cgroup_list_processes(cgroup, &list);
    for (struct cursor rest = buffer_cursor(&list), line; cursor_field(&rest, '\n', &line);)
        if (text_to_u64(line, &pid) && pid > 1)
            kill((pid_t)pid, SIGKILL);
    cgroup_set_frozen(cgroup, false, &ignored);
}

int cgroup_measure(struct cgroup cgroup, struct usage *ret, struct error *err)
{
    bool v2 = cgroup.home->is_v2;
    uint64_t cpu = 0, charged = 0, active = 0, inactive = 0;
    int r;

    if ((r = read_counter(cgroup, CONTROLLER_CPUACCT, v2 ? "cpu.stat" : "cpuacct.usage",
                          v2 ? "usage_usec" : NULL, &cpu)) < 0 ||
        (r = read_counter(cgroup, CONTROLLER_MEMORY, v2 ? "memory.current" : "memory.usage_in_bytes", NULL,
                          &charged)) < 0 ||
        (r = read_counter(cgroup, CONTROLLER_MEMORY, "memory.stat", "active_file", &active)) < 0 ||
        (r = read_counter(cgroup, CONTROLLER_MEMORY, "memory.stat", "inactive_file", &inactive)) < 0 ||
        (r = count_memory_kills(cgroup, &ret->out_of_memory_kills)) < 0)
        return error_system(err, r, "read the usage of %s", cgroup.id);

    ret->cpu_ns = v2 ? cpu * 1000 : cpu;
    ret->cache = MIN_OF(active + inactive, charged);
    ret->memory = charged - ret->cache;
    return 0;
}

int cgroup_remove(struct cgroup cgroup, struct error *err)
{
    int64_t give_up_ms = clock_monotonic_ms() + SETTLE_MS;

    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        if (cgroup_home_repeats(cgroup.home, i))
            continue;

        struct path folder = path_of(cgroup, i, "");
        /* A dead process leaves its cgroup a moment after its parent is told. */
        while (unlinkat(cgroup.host_root_fd, folder.text, AT_REMOVEDIR) < 0 && errno != ENOENT) {
            if (errno != EBUSY || clock_monotonic_ms() > give_up_ms)
                return error_errno(err, "remove the cgroup /%s", folder.text);
            usleep(500);
        }
    }
    return 0;
}
