#include "base/file.h"
#include "base/text.h"
#include "guest/agent.h"
#include "guest/chores/chores.h"
#include "guest/microvm/machine.h"
#include "guest/side/steward.h"
#include "guest/spawn.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/random.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>

#define HOST_NAME "sandbox"
#define COMMANDS "/sys/fs/cgroup/commands"
#define OPEN_FILES_MAX 65536
#define FREEZE_TRIES 5000

/* Opened at the start, since the sandbox's root may do anything to its files. */
static int commands_fd = -1, random_fd = -1;

static uint64_t read_event(const char *file, const char *key)
{
    _auto_buffer_ struct buffer text = {0};
    uint64_t value = 0;

    file_read(commands_fd, file, KIB, &text);
    for (struct cursor rest = buffer_cursor(&text), line; cursor_field(&rest, '\n', &line);)
        if (cursor_accept(&line, key))
            text_to_u64(line, &value);
    return value;
}

static uint64_t count_memory_kills(void)
{
    return read_event("memory.events", "oom_kill ");
}

static int set_limits(const struct order *order, struct error *err)
{
    static struct order last;

    if (order->memory == last.memory && order->pids == last.pids)
        return 0;
    last = *order;

    int r = file_set(commands_fd, "memory.max", "%" PRIu64, order->memory)
                ?: file_set(commands_fd, "pids.max", "%" PRIu64, order->pids);
    return r < 0 ? error_system(err, r, "limit the commands") : limit_processes(order->pids, err);
}

/* What this reads is then in the memory that all clones share. */
static void warm_up(void)
{
    static const char arguments[] = "/bin/bash\0-l\0-c\0/bin/true";
    struct error ignored;
    struct child child;

    if (spawn(
            &(struct command){.user = "root", .cwd = "", .arguments = cursor_of(arguments, sizeof arguments)},
            &child, &ignored) < 0)
        return;
    waitpid(child.pid, NULL, 0);
    close(child.outputs[0]);
    close(child.outputs[1]);
}

static int begin(const struct order *order, struct error *err)
{
    if (disks_mount(order, err) < 0 || set_limits(order, err) < 0)
        return err->code;
    if (order->is_original)
        warm_up();
    return 0;
}

static int hold(struct error *err)
{
    file_set(commands_fd, "cgroup.freeze", "1");
    for (int try = 0; try < FREEZE_TRIES && !read_event("cgroup.events", "frozen "); try++)
        usleep(1000);
    sync();
    return 0;
}

static int reseed(const uint8_t entropy[ENTROPY_SIZE])
{
    struct {
        int bits, size;
        uint8_t bytes[ENTROPY_SIZE];
    } pool = {8 * ENTROPY_SIZE, ENTROPY_SIZE, {0}};

    memcpy(pool.bytes, entropy, ENTROPY_SIZE);
    return ioctl(random_fd, RNDADDENTROPY, &pool) < 0 ? -1 : ioctl(random_fd, RNDRESEEDCRNG);
}

/* The commands stand still until the clock and the randomness are this sandbox's own. */
static int wake(const struct order *order, struct error *err)
{
    const struct timespec now = {(time_t)(order->unix_ms / 1000), (long)(order->unix_ms % 1000) * 1000000};

    if (clock_settime(CLOCK_REALTIME, &now) < 0 || reseed(order->entropy) < 0)
        return error_errno(err, "set the microVM's clock and randomness");
    if (set_limits(order, err) < 0)
        return err->code;
    disks_fit(order->filesystem_size);
    file_set(commands_fd, "cgroup.freeze", "0");
    return 0;
}

/* As in a container on a large host, a program may reserve more memory than it can use. */
static int set_up_kernel(struct error *err)
{
    if (sethostname(HOST_NAME, strlen(HOST_NAME)) < 0 ||
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){OPEN_FILES_MAX, OPEN_FILES_MAX}) < 0 ||
        file_set(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "0") < 0 ||
        file_set(AT_FDCWD, "/proc/sys/vm/overcommit_memory", "1") < 0 ||
        file_set(AT_FDCWD, "/sys/fs/cgroup/cgroup.subtree_control", "+memory +pids") < 0 ||
        mkdir(COMMANDS, 0755) < 0 || (commands_fd = open(COMMANDS, O_PATH | O_CLOEXEC)) < 0 ||
        (duties.commands_cgroup_fd = openat(commands_fd, "cgroup.procs", O_WRONLY | O_CLOEXEC)) < 0 ||
        (random_fd = open("/dev/urandom", O_WRONLY | O_CLOEXEC)) < 0)
        return error_errno(err, "set up the microVM's kernel");
    duties.count_memory_kills = count_memory_kills;
    return 0;
}

static int capture_traffic(struct capture *capture, struct error *err)
{
    _auto_close_ int namespace_fd = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);

    return capture_add_routes(err) ?: capture_open_sockets(capture, err) ?: capture_steer(capture, namespace_fd, err);
}

int main(int argc, char **argv)
{
    struct steward steward = {.begin = begin, .hold = hold, .wake = wake};
    struct error err;

    if (getpid() != 1)
        return chore_run(argc, argv);
    if (devices_set_up(&err) == 0 && set_up_kernel(&err) == 0 && capture_traffic(&steward.capture, &err) == 0)
        return steward_run(&steward);
    dprintf(STDERR_FILENO, "hutch-agent: %s\n", err.message);
    sleep(1); /* The console would not get it out before the panic. */
    return EXIT_FAILURE;
}
