#include "monitor/monitor.h"

#include "base/file.h"
#include "base/text.h"
#include "monitor/microvm/ram.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define QEMU_UID 1
#define RAM_FILE "ram"
#define STATE_FILE "devices"
#define STATE_SIZE_MAX MIB
#define REPLY_SIZE_MAX (64 * KIB)
#define REPLY_MS 120000

/* The only way to save all but the RAM. It needs no Xen, and what it writes can be read as a migration. */
#define SAVE_DEVICES                                                                                         \
    "xen-save-devices-state\",\"arguments\":{\"live\":false,\"filename\":\"/" STATE_FILE "\"}"

static int control_fd = -1, state_fd = -1;
static struct ram ram = {.origin_fd = -1};
static bool is_halted = true;

/* `command` is what follows the opening quote of its name. Events come between the replies, and are skipped.
 */
static int ask(const char *command, struct error *err)
{
    _auto_buffer_ struct buffer request = {0}, replies = {0}, shown = {0};
    struct cursor rest, line;

    buffer_printf(&request, "{\"execute\":\"%s}\n", command);
    if (fd_write_all(control_fd, request.data, request.size) < 0)
        return children_explain(err);
    while (replies.size < REPLY_SIZE_MAX && poll(&(struct pollfd){control_fd, POLLIN, 0}, 1, REPLY_MS) > 0) {
        ssize_t n = read(control_fd, buffer_reserve(&replies, KIB), KIB);

        if (n <= 0)
            return children_explain(err);
        buffer_commit(&replies, (size_t)n);
        for (rest = buffer_cursor(&replies); cursor_until(&rest, cursor_of_string("\n"), &line);) {
            if (cursor_accept(&line, "{\"return\""))
                return 0;
            if (cursor_accept(&line, "{\"error\": ")) {
                text_add_printable(&shown, cursor_take(&line, 300));
                return error_set(err, -EIO, "QEMU says: %s", buffer_text(&shown));
            }
        }
    }
    return error_set(err, -EIO, "QEMU does not answer");
}

/* Huge pages would make each clone copy two megabytes for every byte that it changes. */
static int confine_qemu(void)
{
    if (setenv("LD_PRELOAD", JAIL_RAM_SHIM, 1) < 0 || unshare(CLONE_NEWNET) < 0 ||
        prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        setresgid(QEMU_UID, QEMU_UID, QEMU_UID) < 0)
        return -1;
    return setresuid(QEMU_UID, QEMU_UID, QEMU_UID);
}

static int open_files(const struct plan *plan, struct error *err)
{
    if ((state_fd = open("/" STATE_FILE, O_RDONLY | O_CREAT | O_CLOEXEC, 0600)) < 0 ||
        fchown(state_fd, QEMU_UID, QEMU_UID) < 0)
        return error_errno(err, "make a file for the microVM's devices");
    if (plan->fixed.is_restore && (ram.origin_fd = open(JAIL_SAVED "/" RAM_FILE, O_RDONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "read the saved microVM");
    return 0;
}

/* QEMU takes a migration from a pipe, and not from a file. Sets errno. */
static int pipe_saved_devices(void)
{
    _auto_buffer_ struct buffer state = {0};
    int ends[2];

    if (file_read(AT_FDCWD, JAIL_SAVED "/" STATE_FILE, STATE_SIZE_MAX, &state) < 0 ||
        pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return -1;

    _auto_close_ int read_end = ends[0], write_end = ends[1];
    fcntl(write_end, F_SETPIPE_SZ, (int)state.size);
    return fd_write_all(write_end, state.data, state.size) < 0 ? -1 : take_fd(&read_end);
}

static pid_t start_qemu(const struct plan *plan, int channel_fd, int side_fd, int address_fd,
                        struct error *err)
{
    _auto_close_ int blank = memory_file((struct cursor){0}),
                     devices = plan->fixed.is_restore ? pipe_saved_devices() : -1;
    int control[2];

    if ((plan->fixed.is_restore && devices < 0) || ftruncate(blank, (off_t)ram.size) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, control) < 0)
        return error_errno(err, "prepare for QEMU");
    control_fd = control[0];

    _auto_close_ int its_control = control[1], its_channel = channel_fd, its_side = side_fd,
                     its_address = address_fd;
    const int fds[RUNNER_FD_END] = {-1,
                                    LOG,
                                    LOG,
                                    its_channel,
                                    its_side,
                                    its_control,
                                    plan->fixed.is_restore ? ram.origin_fd : blank,
                                    its_address,
                                    devices};
    return child_start(plan->arguments, fds, RUNNER_FD_END, confine_qemu, err);
}

int runner_start(const struct plan *plan, int channel_fd, int side_fd, struct error *err)
{
    int address[2];

    ram.size = plan->fixed.ram_size;
    if (open_files(plan, err) < 0)
        return err->code;
    if (pipe2(address, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, "make a pipe");

    _auto_close_ int address_fd = address[0];
    pid_t pid = start_qemu(plan, channel_fd, side_fd, address[1], err);
    if (pid < 0 || ask("qmp_capabilities\"", err) < 0)
        return err->code;
    if (read(address_fd, &ram.address, sizeof ram.address) != sizeof ram.address)
        return error_set(err, -EIO,
                         "this QEMU maps its RAM in a way that hutch does not know: upgrade hutch");
    return ram_open(&ram, pid, err);
}

int runner_save(int folder_fd, struct error *err)
{
    _auto_close_ int ram_fd = openat(folder_fd, RAM_FILE, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    _auto_buffer_ struct buffer state = {0};

    if (ram_fd < 0)
        return error_errno(err, "make a file for the microVM's memory");
    is_halted = true;
    if (ask("stop\"", err) < 0 || ask(SAVE_DEVICES, err) < 0)
        return err->code;

    int r = lseek(state_fd, 0, SEEK_SET) < 0 ? -errno : fd_read_all(state_fd, STATE_SIZE_MAX, &state) ?: file_create(folder_fd, STATE_FILE, buffer_cursor(&state), 0600);
    return r < 0 ? error_system(err, r, "write the state of the microVM's devices")
                 : ram_save(&ram, ram_fd, err);
}

int runner_go_on(struct error *err)
{
    bool was_halted = is_halted;

    is_halted = false;
    return was_halted ? ask("cont\"", err) : 0;
}

int runner_watch_execs(int out_fd, struct error *err)
{
    close(out_fd);
    return error_set(err, -ENOSYS, "only a microVM's own agent can see its programs");
}

void runner_step(void)
{
}
