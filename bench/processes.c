#include "processes.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "host.h"

#include <fcntl.h>
#include <stdio.h>
#include <time.h>

#define STAT_START_TIME_FIELD 20 /* counted from the one after the name */
#define RESET_PEAK "5"           /* for clear_refs */

struct process {
    pid_t pid;
    pid_t parent;
    char name[16];
    bool in_sandbox;
    uint64_t peak_memory;
};

static void processes_free(struct processes *processes)
{
    free(processes->all);
}

static void add_process(struct processes *out, const struct process *process)
{
    out->all = xrealloc(out->all, (out->count + 1) * sizeof *out->all);
    out->all[out->count++] = *process;
}

/* NSpid lists the pid in each namespace down from ours. */
static bool is_in_inner_namespace(const char *status)
{
    struct cursor pids = proc_field(status, "NSpid:");

    return pids.size > 0 && memchr(pids.data, '\t', pids.size);
}

static int list_processes(struct processes *out, struct error *err)
{
    _auto_(folder_close) DIR *proc = folder_open(AT_FDCWD, "/proc");

    if (!proc)
        return error_errno(err, "list /proc");
    for (struct dirent *entry; (entry = folder_next(proc));) {
        _auto_free_ char *path = xasprintf("%s/status", entry->d_name);
        _auto_buffer_ struct buffer text = {0};
        uint64_t pid;

        if (!text_to_u64(cursor_of_string(entry->d_name), &pid) ||
            file_read(dirfd(proc), path, MIB, &text) < 0)
            continue;

        const char *status = buffer_text(&text);
        struct cursor name = proc_field(status, "Name:");
        struct process process = {
            .pid = (pid_t)pid,
            .parent = (pid_t)proc_number(status, "PPid:"),
            .in_sandbox = is_in_inner_namespace(status),
            .peak_memory = proc_number(status, "VmHWM:") * KIB,
        };
        snprintf(process.name, sizeof process.name, "%.*s", (int)name.size, (const char *)name.data);
        add_process(out, &process);
    }
    return 0;
}

/* The supervisor and its living descendants. */
static int list_family(pid_t supervisor, struct processes *out, struct error *err)
{
    _auto_(processes_free) struct processes processes = {0};

    if (list_processes(&processes, err) < 0)
        return err->code;
    for (size_t i = 0; i < processes.count; i++)
        if (processes.all[i].pid == supervisor)
            add_process(out, &processes.all[i]);
    for (size_t parent = 0; parent < out->count; parent++)
        for (size_t i = 0; i < processes.count; i++)
            if (processes.all[i].parent == out->all[parent].pid)
                add_process(out, &processes.all[i]);
    return out->count > 0 ? 0 : error_set(err, -ESRCH, "the server's process, %d, is gone", supervisor);
}

int cpu_use_read(pid_t supervisor, struct cpu_use *ret, struct error *err)
{
    _auto_(processes_free) struct processes family = {0};

    if (list_family(supervisor, &family, err) < 0)
        return err->code;
    *ret = (struct cpu_use){0};
    for (size_t i = 0; i < family.count; i++) {
        const struct process *process = &family.all[i];
        struct timespec spent;
        clockid_t clock;

        /* This clock counts nanoseconds, where /proc's ticks would hide short wake-ups. */
        if (clock_getcpuclockid(process->pid, &clock) == 0 && clock_gettime(clock, &spent) == 0) {
            *(process->in_sandbox ? &ret->sandboxes_ms : &ret->server_ms) +=
                (double)spent.tv_sec * 1e3 + (double)spent.tv_nsec / 1e6;
            ret->sandbox_processes += process->in_sandbox;
        }
    }
    return 0;
}

static int read_about(pid_t pid, const char *file, struct buffer *out)
{
    _auto_free_ char *path = xasprintf("/proc/%d/%s", pid, file);

    return file_read(AT_FDCWD, path, MIB, out);
}

uint64_t process_clock_now(void)
{
    uint64_t per_second = (uint64_t)sysconf(_SC_CLK_TCK);
    struct timespec now;

    clock_gettime(CLOCK_BOOTTIME, &now);
    return (uint64_t)now.tv_sec * per_second + (uint64_t)now.tv_nsec * per_second / 1000000000;
}

/* 0 if it is gone. */
static uint64_t start_time(pid_t pid)
{
    _auto_buffer_ struct buffer stat = {0};
    const char *at = read_about(pid, "stat", &stat) < 0 ? NULL : strrchr(buffer_text(&stat), ')');

    for (int field = 0; at && field < STAT_START_TIME_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

int memory_use_read(pid_t supervisor, uint64_t since, struct memory_use *ret, struct error *err)
{
    _auto_(processes_free) struct processes family = {0};

    if (list_family(supervisor, &family, err) < 0)
        return err->code;
    *ret = (struct memory_use){0};
    for (size_t i = 0; i < family.count; i++) {
        _auto_buffer_ struct buffer sums = {0};
        pid_t pid = family.all[i].pid;

        if (start_time(pid) < since)
            continue;

        int r = read_about(pid, "smaps_rollup", &sums);
        if (r == -ESRCH || r == -ENOENT)
            continue;
        if (r < 0)
            return error_system(err, r, "read the memory use of process %d", pid);
        ret->pss += (double)(proc_number(buffer_text(&sums), "Pss:") * KIB);
        ret->processes++;
    }
    return 0;
}

int descendant_arguments(pid_t supervisor, const char *name, struct buffer *out, struct error *err)
{
    _auto_(processes_free) struct processes family = {0};

    if (list_family(supervisor, &family, err) < 0)
        return err->code;
    for (size_t i = 0; i < family.count; i++)
        if (text_equal(family.all[i].name, name) && read_about(family.all[i].pid, "cmdline", out) == 0 &&
            out->size > 0)
            return 0;
    return error_set(err, -ESRCH, "the server has no process named %s", name);
}

int api_peak_memory(pid_t supervisor, uint64_t *ret, struct error *err)
{
    _auto_(processes_free) struct processes processes = {0};

    if (list_processes(&processes, err) < 0)
        return err->code;
    for (size_t i = 0; i < processes.count; i++) {
        if (processes.all[i].parent == supervisor && text_equal(processes.all[i].name, "hutch-api")) {
            *ret = processes.all[i].peak_memory;
            return 0;
        }
    }
    return error_set(err, -ESRCH, "the server's process, %d, has no child named hutch-api", supervisor);
}

int memory_watch_start(struct memory_watch *watch, pid_t supervisor, const char *worker, struct error *err)
{
    _auto_(processes_free) struct processes family = {0};

    *watch = (struct memory_watch){.supervisor = supervisor, .worker = worker};
    if (list_family(supervisor, &family, err) < 0)
        return err->code;
    for (size_t i = 0; i < family.count; i++) {
        _auto_free_ char *path = xasprintf("/proc/%d/clear_refs", family.all[i].pid);
        int r = file_set(AT_FDCWD, path, RESET_PEAK);

        if (r < 0 && r != -ESRCH && r != -ENOENT)
            return error_system(err, r, "reset the peak memory of process %d", family.all[i].pid);
    }
    return list_family(supervisor, &watch->at_start, err);
}

/* 0 for a process that has started since. */
static uint64_t memory_at_start(const struct memory_watch *watch, pid_t pid)
{
    for (size_t i = 0; i < watch->at_start.count; i++)
        if (watch->at_start.all[i].pid == pid)
            return watch->at_start.all[i].peak_memory;
    return 0;
}

int memory_watch_look(struct memory_watch *watch, struct error *err)
{
    _auto_(processes_free) struct processes family = {0};
    uint64_t growth = 0;

    if (list_family(watch->supervisor, &family, err) < 0)
        return err->code;
    for (size_t i = 0; i < family.count; i++) {
        const struct process *process = &family.all[i];
        uint64_t before = memory_at_start(watch, process->pid);

        growth += process->peak_memory > before ? process->peak_memory - before : 0;
        watch->has_seen_worker |= text_equal(process->name, watch->worker);
    }
    watch->peak = MAX_OF(watch->peak, growth);
    return 0;
}

void memory_watch_free(struct memory_watch *watch)
{
    processes_free(&watch->at_start);
}
