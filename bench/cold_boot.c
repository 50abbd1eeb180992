#include "cold_boot.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "pace.h"
#include "peer.h"
#include "processes.h"
#include "wire/side.h"

#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>

#define QEMU_NAME "qemu-system-x86" /* as /proc shortens it */
/* As in src/warden/tiers/microvm/machine.c. A clone's arguments do not have it. */
#define KERNEL_LINE                                                                                          \
    "console=ttyS0 loglevel=1 panic=-1 reboot=t pci=off swiotlb=noforce no_timer_check cryptomgr.notests "   \
    "i8042.nokbd i8042.noaux transparent_hugepage=madvise nowatchdog"
#define ARGUMENTS_MAX 128
#define SOCKETS_MAX 4
#define PING_CALL 1
#define PATIENCE_MS 180000

struct machine {
    struct buffer arguments;
    int sockets[SOCKETS_MAX][2]; /* our end, and QEMU's */
    size_t socket_count;
    int side_fd; /* one of those */
    pid_t pid;
};

static void machine_stop(struct machine *machine)
{
    peer_stop(&machine->pid);
    for (size_t i = 0; i < machine->socket_count; i++) {
        close_fd(&machine->sockets[i][0]);
        close_fd(&machine->sockets[i][1]);
    }
    buffer_free(&machine->arguments);
}

/* An emulated guest hangs if it has to find the rate of the host's cycles itself. */
static double cycles_per_ms(void)
{
#ifdef __x86_64__
    double start = now_ms();
    uint64_t first = __builtin_ia32_rdtsc();

    usleep(100000);
    return (double)(__builtin_ia32_rdtsc() - first) / (now_ms() - start);
#else
    return 0;
#endif
}

int cold_boot_open(struct cold_boot *boot, const struct tier *tier, const struct bench *bench,
                   struct error *err)
{
    _auto_client_ struct client client = bench_client(bench);
    _auto_sandbox_ struct sandbox sandbox = {0};
    struct buffer *out = &boot->arguments;

    boot->state_dir = bench->state_dir;
    buffer_printf(out, "-kernel%c%s/tiers/microvm/kernel%c", 0, bench->state_dir, 0);
    buffer_printf(out, "-initrd%c%s/tiers/microvm/initramfs%c", 0, bench->state_dir, 0);
    buffer_printf(out, "-append%c" KERNEL_LINE, 0);
    if (tier_is_emulated(tier))
        buffer_printf(out, " mitigations=off tsc=reliable tsc_early_khz=%.0f", cycles_per_ms());
    buffer_add(out, "", 1);
    return tier_create(tier, &client, &sandbox, err)
               ?: descendant_arguments(bench->supervisor, QEMU_NAME, &boot->model, err);
}

void cold_boot_close(struct cold_boot *boot)
{
    buffer_free(&boot->model);
    buffer_free(&boot->arguments);
}

/* `device` is the option up to its descriptor. */
static int add_socket(struct machine *machine, struct cursor device, struct error *err)
{
    if (machine->socket_count == SOCKETS_MAX)
        return error_set(err, -E2BIG, "the server's QEMU has more than %d sockets", SOCKETS_MAX);

    int *ends = machine->sockets[machine->socket_count];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, "make a socket for QEMU");
    machine->socket_count++;
    fcntl(ends[1], F_SETFD, 0);
    if (cursor_equals(device, "socket,id=side"))
        machine->side_fd = ends[0];
    buffer_printf(&machine->arguments, "%.*s,fd=%d%c", (int)device.size, (const char *)device.data, ends[1],
                  0);
    return 0;
}

/* Leaves out what makes it a clone, and replaces the files and the sockets of its jail. */
static int adapt_arguments(struct machine *machine, const struct cold_boot *boot, const char *layer,
                           struct error *err)
{
    _auto_free_ char *template = xasprintf("%s/templates/base.img", boot->state_dir);

    for (struct cursor rest = buffer_cursor(&boot->model), word, head; cursor_field(&rest, 0, &word);) {
        if (cursor_equals(word, "-incoming")) {
            cursor_field(&rest, 0, &word);
        } else if (cursor_until(&word, cursor_of_string(",fd="), &head)) {
            if (add_socket(machine, head, err) < 0)
                return err->code;
        } else if (cursor_until(&word, cursor_of_string("filename="), &head)) {
            const char *file = cursor_accept(&word, "/template") ? template
                               : cursor_accept(&word, "/layer")  ? layer
                                                                 : "";

            buffer_printf(&machine->arguments, "%.*sfilename=%s%.*s%c", (int)head.size,
                          (const char *)head.data, file, (int)word.size, (const char *)word.data, 0);
        } else if (!cursor_equals(word, "-S")) {
            buffer_printf(&machine->arguments, "%.*s%c", (int)word.size, (const char *)word.data, 0);
        }
    }
    buffer_add(&machine->arguments, boot->arguments.data, boot->arguments.size);
    return machine->side_fd < 0 ? error_set(err, -EPROTO, "the server's QEMU has no side link") : 0;
}

static int machine_start(struct machine *machine, const struct scratch *scratch, struct error *err)
{
    const char *argv[ARGUMENTS_MAX + 1] = {0};
    size_t count = 0;

    for (struct cursor rest = buffer_cursor(&machine->arguments), word; cursor_field(&rest, 0, &word);) {
        if (count == ARGUMENTS_MAX)
            return error_set(err, -E2BIG, "the server's QEMU has more than %d arguments", ARGUMENTS_MAX);
        argv[count++] = (const char *)word.data;
    }

    int r = scratch_spawn(scratch, argv, &machine->pid, err);
    for (size_t i = 0; i < machine->socket_count; i++)
        close_fd(&machine->sockets[i][1]);
    return r;
}

/* The order waits in the socket until the agent opens its port. */
static int ping(int side_fd, const struct scratch *scratch, struct error *err)
{
    _auto_buffer_ struct buffer order = {0}, out = {0}, in = {0};
    struct frame frame;

    order_encode(&order, &(struct order){0});
    frame_write(&out, SIDE_ORDER, ORDER_PING, PING_CALL, buffer_cursor(&order));
    if (send(side_fd, out.data, out.size, MSG_NOSIGNAL) < 0)
        return scratch_blame(scratch, "QEMU", err);
    for (double deadline = now_ms() + PATIENCE_MS; now_ms() < deadline;) {
        if (check_interrupt(err) < 0)
            return err->code;
        if (poll(&(struct pollfd){side_fd, POLLIN, 0}, 1, 500) <= 0)
            continue;

        ssize_t n = read(side_fd, buffer_reserve(&in, KIB), KIB);
        if (n <= 0)
            return scratch_blame(scratch, "QEMU", err);
        buffer_commit(&in, (size_t)n);

        struct cursor rest = buffer_cursor(&in);
        int r = frame_parse(&rest, &frame);
        if (r == -EAGAIN)
            continue;
        if (r < 0 || frame.header.type != SIDE_DONE || frame.header.call != PING_CALL ||
            frame.payload.size > 0)
            return error_set(err, -EPROTO, "the agent of a cold guest gave a wrong answer to a ping");
        return 0;
    }
    return error_set(err, -ETIMEDOUT, "the agent of a cold guest does not answer");
}

/* The agent mounts nothing before it answers, so the disk stays blank. */
static int prepare(struct trial *trial, struct error *err)
{
    char path[SCRATCH_PATH_SIZE];
    _auto_close_ int fd =
        open(scratch_path(trial->scratch, "layer", path), O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

    unlink(trial->scratch->log);
    return fd < 0 || ftruncate(fd, (off_t)(DISK_SLOTS * DISK_SLOT_SIZE)) < 0
               ? error_errno(err, "make %s", path)
               : 0;
}

static int run(struct trial *trial, struct error *err)
{
    _auto_(machine_stop) struct machine machine = {.side_fd = -1};
    char layer[SCRATCH_PATH_SIZE];

    if (adapt_arguments(&machine, trial->contender->argument, scratch_path(trial->scratch, "layer", layer),
                        err) < 0 ||
        machine_start(&machine, trial->scratch, err) < 0 || ping(machine.side_fd, trial->scratch, err) < 0)
        return err->code;
    trial->ended_at = now_ms();
    return 0;
}

struct contender contender_cold_boot(const struct cold_boot *boot)
{
    return (struct contender){prepare, run, NULL, boot};
}
