#include "processes.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "host.h"

#include <fcntl.h>
#include <time.h>

struct process {
    pid_t pid;
    pid_t parent;
    bool is_api;
    bool in_sandbox;
    uint64_t peak_memory;
};

struct processes {
    struct process *all;
    size_t count;
};

static void processes_free(struct processes *processes)
{
    free(processes->all);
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
        out->all = xrealloc(out->all, (out->count + 1) * sizeof *out->all);
        out->all[out->count++] = (struct process){
            .pid = (pid_t)pid,
            .parent = (pid_t)proc_number(status, "PPid:"),
            .is_api = cursor_equals(proc_field(status, "Name:"), "hutch-api"),
            .in_sandbox = is_in_inner_namespace(status),
            .peak_memory = proc_number(status, "VmHWM:") * KIB,
        };
    }
    return 0;
}

static void add_tree(const struct processes *processes, const struct process *root, struct cpu_use *use)
{
    struct timespec spent;
    clockid_t clock;

    /* This clock counts nanoseconds, where /proc's ticks would hide short wake-ups. */
    if (clock_getcpuclockid(root->pid, &clock) == 0 && clock_gettime(clock, &spent) == 0) {
        *(root->in_sandbox ? &use->sandboxes_ms : &use->server_ms) +=
            (double)spent.tv_sec * 1e3 + (double)spent.tv_nsec / 1e6;
        use->sandbox_processes += root->in_sandbox;
    }
    for (size_t i = 0; i < processes->count; i++)
        if (processes->all[i].parent == root->pid)
            add_tree(processes, &processes->all[i], use);
}

int cpu_use_read(pid_t supervisor, struct cpu_use *ret, struct error *err)
{
    _auto_(processes_free) struct processes processes = {0};

    if (list_processes(&processes, err) < 0)
        return err->code;
    for (size_t i = 0; i < processes.count; i++) {
        if (processes.all[i].pid == supervisor) {
            *ret = (struct cpu_use){0};
            add_tree(&processes, &processes.all[i], ret);
            return 0;
        }
    }
    return error_set(err, -ESRCH, "the server's process, %d, is gone", supervisor);
}

int api_peak_memory(pid_t supervisor, uint64_t *ret, struct error *err)
{
    _auto_(processes_free) struct processes processes = {0};

    if (list_processes(&processes, err) < 0)
        return err->code;
    for (size_t i = 0; i < processes.count; i++) {
        if (processes.all[i].parent == supervisor && processes.all[i].is_api) {
            *ret = processes.all[i].peak_memory;
            return 0;
        }
    }
    return error_set(err, -ESRCH, "the server's process, %d, has no child named hutch-api", supervisor);
}
