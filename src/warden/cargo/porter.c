#include "warden/cargo/porter.h"

#include "base/file.h"
#include "base/text.h"
#include "warden/program.h"
#include "warden/stage.h"
#include "warden/syscall_filter.h"
#include "warden/transit_keys.h"
#include "wire/message.h"
#include "wire/transit.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NOTE_SIZE_MAX (32 * MIB)
#define PORTER_MEMORY (2 * GIB)

/* CAP_SYS_ADMIN is for an overlay's attributes. The filter leaves it nothing else. */
#define TO_PACK (1U << CAP_DAC_READ_SEARCH | 1U << CAP_SYS_ADMIN)
#define TO_UNPACK                                                                                            \
    (1U << CAP_CHOWN | 1U << CAP_DAC_OVERRIDE | 1U << CAP_FOWNER | 1U << CAP_FSETID | 1U << CAP_SETFCAP |    \
     1U << CAP_SYS_ADMIN)

static const char all_may[] = "read write close sendmsg brk munmap mremap madvise exit exit_group";
static const char sealer_may[] = "getrandom getpid futex";
static const char porters_may[] = "open openat fcntl lseek fstat lstat newfstatat fchdir";
static const char packer_may[] = "pread64 getdents64 readlink readlinkat llistxattr lgetxattr";
static const char unpacker_may[] =
    "fstatfs pwrite64 ftruncate chdir mkdirat mknodat symlinkat linkat renameat2 unlinkat "
    "lchown fchownat chmod fchmodat lsetxattr utimensat";

/* In a file, so that nothing that a worker forks or clones has it in its memory. */
static int key_fd = -1;

struct errand {
    const struct shipment *shipment;
    const struct packing_order *order; /* NULL: it is received */
    uid_t uid;
    int pipe[2];
    int note_fd;
};

struct report {
    struct error error;
    uint64_t size;
};

struct child {
    pid_t pid;
    int report_fd;
};

typedef int child_work(const struct errand *errand, int report_fd, uint64_t *ret_size, struct error *err);

int porters_prepare(const struct config *config, struct error *err)
{
    _auto_(transit_key_wipe) struct transit_key key = {0};

    if (!*config->cluster.node)
        return 0;
    if (transit_key_load(&config->cluster, TRANSIT_FOR_MEMORY, &key, err) < 0)
        return err->code;
    key_fd = memory_file(cursor_of(&key, sizeof key));
    return key_fd < 0 ? error_system(err, key_fd, "keep the transit key") : 0;
}

static int give_up_root(uid_t uid, uint32_t capabilities, const char *file_calls, const char *own_calls,
                        struct error *err)
{
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{capabilities, capabilities, 0}};
    _auto_buffer_ struct buffer program = {0};
    const pid_t worker = getppid();
    struct filter_builder filter;

    filter_begin(&filter, ENOSYS);
    filter_add(&filter, SCMP_ACT_ALLOW, all_may);
    filter_add(&filter, SCMP_ACT_ALLOW, file_calls);
    filter_add(&filter, SCMP_ACT_ALLOW, own_calls);
    filter_add_if(&filter, SCMP_ACT_ALLOW, "mmap", SCMP_A2(SCMP_CMP_MASKED_EQ, PROT_EXEC, 0));
    if (filter_finish(&filter, &program, err) < 0)
        return err->code;
    setrlimit(RLIMIT_DATA, &(struct rlimit){PORTER_MEMORY, PORTER_MEMORY});
    if (prctl(PR_SET_KEEPCAPS, 1) < 0 || setgroups(0, NULL) < 0 || setresgid(uid, uid, uid) < 0 ||
        setresuid(uid, uid, uid) < 0 || syscall(SYS_capset, &header, sets) < 0)
        return error_errno(err, "take the porter's rights");
    child_follow_parent(worker);
    if (prctl(PR_SET_DUMPABLE, 0) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        filter_install(&program) < 0)
        return error_errno(err, "install the porter's seccomp filter");
    return 0;
}

static int confine(const struct errand *errand, struct error *err)
{
    _auto_close_ int folder = mount_of(errand->shipment->folder, !errand->order);

    if (folder < 0 || fchdir(folder) < 0 || chroot(".") < 0)
        return error_errno(err, "shut the porter in");
    return give_up_root(errand->uid, errand->order ? TO_PACK : TO_UNPACK, porters_may,
                        errand->order ? packer_may : unpacker_may, err);
}

static int carry(const struct errand *errand, int report_fd, uint64_t *ret_size, struct error *err)
{
    const struct packing_order *order = errand->order;
    const int end = errand->pipe[order ? 1 : 0];

    prctl(PR_SET_NAME, "hutch-porter");
    fd_close_others((int[]){end, report_fd, order && order->extra_name ? order->extra_fd : -1}, 3);
    if (confine(errand, err) < 0)
        return err->code;

    _auto_close_ int top = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    FILE *stream = top < 0 ? NULL : fdopen(end, order ? "w" : "r");
    if (!stream)
        return error_errno(err, "open the porter's folder");

    int r = order ? folder_pack(top, order, stream, ret_size, err) : folder_unpack(stream, top, err);
    fclose(stream);
    return r;
}

/* It reads a guest's bytes, or those from another node, so it keeps nothing but the key and its two ends. */
static int become_sealer(const struct errand *errand, int report_fd, struct transit_key *ret,
                         struct error *err)
{
    if (pread(key_fd, ret, sizeof *ret, 0) != sizeof *ret)
        return error_set(err, -ENOSYS, "this server is no node of a fleet, and has no transit key");
    prctl(PR_SET_NAME, "hutch-sealer");
    fd_close_others(
        (int[]){errand->pipe[errand->order ? 0 : 1], errand->shipment->api_fd, errand->note_fd, report_fd},
        4);
    return give_up_root(errand->uid + 1, 0, "", sealer_may, err);
}

static int send_sealed(const struct errand *errand, int report_fd, uint64_t *unused, struct error *err)
{
    const struct shipment *shipment = errand->shipment;
    _auto_(transit_sealer_free) struct transit_sealer sealer = {0};
    _auto_buffer_ struct buffer note = {0};
    struct fd_sink out = sink_of_fd(shipment->api_fd);
    struct transit_key key;
    struct fd_source in;

    if (become_sealer(errand, report_fd, &key, err) < 0)
        return err->code;
    transit_sealer_start(&sealer, &key, shipment->kind, &out.sink);
    fd_source_start(&in, errand->pipe[0]);
    buffer_add_blob(&note, buffer_cursor(shipment->note));

    int r = 1;
    for (struct cursor piece = buffer_cursor(&note); r > 0;)
        r = transit_sealer_write(&sealer, piece, err) ?: source_next(&in.source, &piece, err);
    return r ?: transit_sealer_finish(&sealer, err);
}

static int pass_note(struct transit_opener *opener, int to_fd, struct error *err)
{
    _auto_buffer_ struct buffer note = {0};
    uint32_t size;

    if (transit_opener_read(opener, &size, sizeof size, err) < 0)
        return err->code;
    if ((size = le32toh(size)) > NOTE_SIZE_MAX)
        return error_set(err, -EBADMSG, "the parcel is damaged");
    if (transit_opener_read(opener, buffer_reserve(&note, size), size, err) < 0)
        return err->code;

    int r = fd_write_all(to_fd, note.data, size);
    return r < 0 ? error_system(err, r, "pass the bytes on") : 0;
}

static int receive_sealed(const struct errand *errand, int report_fd, uint64_t *unused, struct error *err)
{
    _auto_(transit_opener_free) struct transit_opener opener = {0};
    struct fd_sink out = sink_of_fd(errand->pipe[1]);
    struct transit_key key;
    struct fd_source in;
    struct cursor piece;

    if (become_sealer(errand, report_fd, &key, err) < 0)
        return err->code;
    fd_source_start(&in, errand->shipment->api_fd);
    transit_opener_start(&opener, &key, errand->shipment->kind, &in.source);

    int r = pass_note(&opener, errand->note_fd, err);
    while (r == 0 && (r = source_next(&opener.plain, &piece, err)) > 0)
        r = out.sink.write(&out.sink, piece, err);
    return r;
}

static struct child child_start(child_work *work, const struct errand *errand)
{
    const pid_t worker = getpid();
    int ends[2];

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return (struct child){-1, -1};

    const struct child child = {fork(), ends[0]};
    if (child.pid == 0) {
        struct report report = {0};

        child_follow_parent(worker);
        report.error.code = work(errand, ends[1], &report.size, &report.error);
        message_send(ends[1], &report, sizeof report, NULL, 0);
        _exit(EXIT_SUCCESS);
    }
    close(ends[1]);
    return child;
}

static struct report child_finish(struct child child)
{
    _auto_close_ int fd = child.report_fd;
    struct report report;

    if (child.pid < 0 || message_receive(fd, &report, sizeof report, NULL, 0) < 0)
        error_write(&report.error, -EIO, "a porter did not start or did not finish, as when memory runs out");
    report.error.message[sizeof report.error.message - 1] = '\0';
    if (child.pid > 0) {
        kill(child.pid, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(child.pid, NULL, 0));
    }
    return report;
}

static int run_errand(const struct site *site, struct errand *errand, uint64_t *ret_size, struct error *err)
{
    if (uid_range_claim(&site->uid_ranges, &errand->uid, err) < 0)
        return err->code;
    if (pipe2(errand->pipe, O_CLOEXEC) < 0) {
        uid_range_pass(&site->uid_ranges, errand->uid, 0);
        return error_errno(err, "make a pipe for the porter");
    }

    const struct child porter = child_start(carry, errand),
                       other = child_start(errand->order ? send_sealed : receive_sealed, errand);
    close(errand->pipe[0]);
    close(errand->pipe[1]);

    const struct report writer = child_finish(errand->order ? porter : other),
                        reader = child_finish(errand->order ? other : porter);
    uid_range_pass(&site->uid_ranges, errand->uid, 0);
    *ret_size = writer.size;
    /* The writer's failure is the cause of the reader's, unless it only found the reader gone. */
    *err = writer.error.code < 0 && (writer.error.code != -EPIPE || reader.error.code == 0) ? writer.error
                                                                                            : reader.error;
    return MIN_OF(err->code, 0);
}

int shipment_send(const struct site *site, const struct shipment *shipment, const struct packing_order *order,
                  uint64_t *ret_size, struct error *err)
{
    return run_errand(site, &(struct errand){.shipment = shipment, .order = order, .note_fd = -1}, ret_size,
                      err);
}

int shipment_receive(const struct site *site, const struct shipment *shipment, struct error *err)
{
    _auto_close_ int note_fd = memory_file((struct cursor){0});
    uint64_t unused;

    if (note_fd < 0)
        return error_system(err, note_fd, "make a file for the porter");
    if (run_errand(site, &(struct errand){.shipment = shipment, .note_fd = note_fd}, &unused, err) < 0)
        return err->code;

    int r = lseek(note_fd, 0, SEEK_SET) < 0 ? -errno : fd_read_all(note_fd, NOTE_SIZE_MAX, shipment->note);
    return r < 0 ? error_system(err, r, "read what came with the files") : 0;
}
