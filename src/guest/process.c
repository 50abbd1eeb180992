#include "guest/process.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "guest/agent.h"
#include "guest/loop.h"
#include "guest/spawn.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#define ENDED_KEPT 32
/* After `exec > >(tee log)`, a script's last lines come just after its exit. */
#define LAST_WORDS_MS 100
#define EXIT_LINGERS_MS 30000
#define TERMINAL_BUFFER_MAX (128 * KIB)

struct list processes = LIST_INIT(processes);
static int child_signals = -1;

int processes_init(void)
{
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    child_signals = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);
    sigaddset(&set, SIGPIPE);
    return child_signals < 0 || sigprocmask(SIG_BLOCK, &set, NULL) < 0 ? -errno : 0;
}

static bool has_open_output(const struct process *process)
{
    return process->outputs[0].fd >= 0 || process->outputs[1].fd >= 0;
}

static void forget_oldest_ended(void)
{
    unsigned ended = 0;

    list_for_each (struct process, process, &processes, link)
        ended += process->ended;
    list_for_each (struct process, process, &processes, link) {
        if (ended < ENDED_KEPT)
            return;
        if (!process->ended || process->holders > 0 || has_open_output(process))
            continue;
        list_remove(&process->link);
        output_free(&process->output);
        buffer_free(&process->request);
        free(process);
        ended--;
    }
}

static uint64_t memory_kills(void)
{
    return duties.count_memory_kills ? duties.count_memory_kills() : 0;
}

int process_start(struct cursor request, struct process **ret, struct error *err)
{
    _auto_buffer_ struct buffer copy = {0};
    struct command command;
    struct child child;

    buffer_add_cursor(&copy, request);
    if (!command_decode(buffer_cursor(&copy), &command))
        return malformed_request(err);

    int r = spawn(&command, &child, err);
    if (r < 0)
        return r;
    forget_oldest_ended();

    struct process *process = xmalloc(sizeof *process);
    *process = (struct process){
        .pid = child.pid,
        .request = copy,
        .command = command,
        .input = child.input,
        .outputs = {{child.outputs[0], command.has_terminal ? DATA_TERMINAL : DATA_STDOUT, 0},
                    {child.outputs[1], DATA_STDERR, 0}},
        .kill_at_ms = command.timeout_ms ? loop_now_ms() + (int64_t)command.timeout_ms : NEVER,
        .memory_kills_before = memory_kills(),
    };
    copy = (struct buffer){0};
    list_init(&process->listeners);
    list_append(&processes, &process->link);
    *ret = process;
    return 0;
}

static int find(const struct process_request *request, int64_t ended_within_ms, struct process **ret,
                struct error *err)
{
    struct process *found = NULL;

    list_for_each (struct process, process, &processes, link) {
        if (request->pid ? process->pid != (pid_t)request->pid
                         : !text_equal(process->command.tag, request->tag))
            continue;
        if (process->ended && clock_monotonic_ms() - process->ended_at_ms >= ended_within_ms)
            continue;
        if (!found || found->ended || !process->ended)
            found = process;
    }
    if (!found && request->pid)
        return error_set(err, -ESRCH, "process with pid %u not found", request->pid);
    if (!found)
        return error_set(err, -ESRCH, "process with tag '%s' not found", request->tag);
    *ret = found;
    return 0;
}

int process_find(struct cursor payload, struct process_request *ret_request, struct process **ret,
                 struct error *err)
{
    return process_request_decode(payload, ret_request) ? find(ret_request, 0, ret, err)
                                                        : malformed_request(err);
}

int process_find_to_follow(struct cursor payload, struct process_request *ret_request, struct process **ret,
                           struct error *err)
{
    if (!process_request_decode(payload, ret_request))
        return malformed_request(err);
    return find(ret_request, ret_request->replay ? NEVER : EXIT_LINGERS_MS, ret, err);
}

/* Job control and `timeout` put children in groups of their own. */
static void kill_session(pid_t session)
{
    _auto_(folder_close) DIR *proc = folder_open(AT_FDCWD, "/proc");
    uint64_t pid;

    for (struct dirent *entry; proc && (entry = folder_next(proc));) {
        if (!text_to_u64(cursor_of_string(entry->d_name), &pid) || getsid((pid_t)pid) != session)
            continue;

        pid_t group = getpgid((pid_t)pid);
        kill(group > 1 ? -group : (pid_t)pid, SIGKILL);
    }
}

void process_signal(struct process *process, int signal)
{
    kill(-process->pid, signal);
    if (signal == SIGKILL)
        kill_session(process->pid);
}

void process_announce(const struct process *process, struct call *call)
{
    _auto_buffer_ struct buffer message = {0};

    buffer_add_u32(&message, (uint32_t)process->pid);
    buffer_add_string(&message, process->command.run);
    call_send(call, DATA_STARTED, buffer_cursor(&message));
}

int process_tell_exit(const struct process *process, struct call *call)
{
    _auto_buffer_ struct buffer message = {0};
    struct command_exit exit = process->exit;

    exit.ago_ms = (uint64_t)MAX_OF(0, clock_monotonic_ms() - process->ended_at_ms);
    command_exit_encode(&message, &exit);
    if (!call_can_send(call, message.size))
        return CALL_CONTINUES;
    call_send(call, DATA_EXITED, buffer_cursor(&message));
    return CALL_DONE;
}

struct process *process_hold(struct process *process)
{
    process->holders++;
    return process;
}

void process_drop(struct process **process)
{
    if (*process)
        (*process)->holders--;
    *process = NULL;
}

static void note_exit(struct process *process, int status)
{
    process->exited = true;
    process->exit.code = WIFEXITED(status) ? (uint32_t)WEXITSTATUS(status) : 0;
    process->exit.signal = WIFSIGNALED(status) ? (uint32_t)WTERMSIG(status) : 0;
    process->exit.out_of_memory = status != 0 && memory_kills() > process->memory_kills_before;
    process->cut_off_at_ms = loop_now_ms() + LAST_WORDS_MS;
    close_fd(&process->input);
}

/* A background child may keep the pipes open for ever, so the command ends with what is in them now. */
static void cut_off(struct process *process)
{
    process->is_cut_off = true;
    for (size_t i = 0; i < ARRAY_SIZE(process->outputs); i++) {
        struct process_output *output = &process->outputs[i];
        int size;

        if (output->fd >= 0 && output->kind == DATA_TERMINAL)
            output->left = TERMINAL_BUFFER_MAX; /* FIONREAD misses what is still on its way. */
        else if (output->fd >= 0 && ioctl(output->fd, FIONREAD, &size) == 0)
            output->left = (size_t)size;
    }
}

static void reap_children(void)
{
    struct signalfd_siginfo info;
    int status;

    if (!loop_ready(child_signals, POLLIN) || read(child_signals, &info, sizeof info) < 0)
        return;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        list_for_each (struct process, process, &processes, link)
            if (process->pid == pid && !process->exited)
                note_exit(process, status);
}

static bool has_room(struct process *process)
{
    list_for_each (struct listener, listener, &process->listeners, link)
        if (!output_has_room(&process->output, listener->position))
            return false;
    return true;
}

/* Closing the pipe would kill a background child with SIGPIPE. */
static void discard_output(struct process_output *output)
{
    char ignored[16 * KIB];
    ssize_t n = read(output->fd, ignored, sizeof ignored);

    if (n == 0 || (n < 0 && errno != EAGAIN))
        close_fd(&output->fd);
}

static void read_output(struct process *process, struct process_output *output)
{
    if (process->is_cut_off && output->left == 0) {
        if (loop_ready(output->fd, POLLIN))
            discard_output(output);
        return;
    }
    if (!has_room(process) || (!loop_ready(output->fd, POLLIN) && !process->is_cut_off))
        return;

    ssize_t n = output_read(&process->output, output->fd, output->kind,
                            process->is_cut_off ? output->left : SIZE_MAX);
    if (process->is_cut_off) {
        output->left = n > 0 ? output->left - (size_t)n : 0;
        loop_again();
    }
    if (n <= 0 && n != -EAGAIN)
        close_fd(&output->fd);
}

static void step(struct process *process)
{
    if (!process->exited && process->kill_at_ms != NEVER) {
        loop_wake_at(process->kill_at_ms);
        if (loop_now_ms() >= process->kill_at_ms) {
            process->kill_at_ms = NEVER;
            process->exit.timed_out = true;
            process_signal(process, SIGKILL);
        }
    }
    for (size_t i = 0; i < ARRAY_SIZE(process->outputs); i++)
        if (process->outputs[i].fd >= 0)
            read_output(process, &process->outputs[i]);

    if (process->exited && !process->is_cut_off) {
        loop_wake_at(process->cut_off_at_ms);
        if (!has_open_output(process) || loop_now_ms() >= process->cut_off_at_ms) {
            cut_off(process);
            loop_again();
        }
    }
    if (process->is_cut_off && !process->ended && !process->outputs[0].left && !process->outputs[1].left) {
        process->ended = true;
        process->ended_at_ms = clock_monotonic_ms();
    }
}

void processes_step(void)
{
    reap_children();
    list_for_each (struct process, process, &processes, link)
        step(process);
}
