#include "warden/tiers/container/system_mounts.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "warden/embedded.h"
#include "warden/stage.h"
#include "warden/tiers/common/details.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#define SHARED "/container/shared"
#define TREES "/container/trees"
#define ROOT "/container/root"
#define BOOT_ID "/proc/sys/kernel/random/boot_id"
#define CPUS "/sys/devices/system/cpu"
#define BOOT_ID_SOURCE ROOT "/boot_id"
#define TERMINALS_MAX "128" /* the host has only a few thousand */
#define TTY_GROUP "5"

static const char *const folders[] = {
    "/container", SHARED, TREES, TREES "/dev", TREES "/proc", TREES "/sys", ROOT,
};

/* /sys shows the processors and nothing else. */
static const char *const shared_folders[] = {
    "dev",   "dev/pts", "dev/shm", "sys", "sys/devices", "sys/devices/system", "sys/devices/system/cpu",
    "empty",
};

static const struct {
    const char *path;
    unsigned major, minor;
} devices[] = {
    {"dev/null", 1, 3},   {"dev/zero", 1, 5},    {"dev/full", 1, 7},
    {"dev/random", 1, 8}, {"dev/urandom", 1, 9}, {"dev/tty", 5, 0},
};

static const struct {
    const char *path, *target;
} links[] = {
    {"dev/fd", "/proc/self/fd"},       {"dev/stdin", "/proc/self/fd/0"}, {"dev/stdout", "/proc/self/fd/1"},
    {"dev/stderr", "/proc/self/fd/2"}, {"dev/ptmx", "pts/ptmx"},
};

/* What tells about the host or its other tenants. The kernel already keeps the rest from all but real root.
 */
static const char *const masked[] = {
    "acpi",        "asound",     "bus",           "cmdline", "fs",   "interrupts", "irq",
    "kallsyms",    "kcore",      "key-users",     "keys",    "scsi", "modules",    "latency_stats",
    "sched_debug", "timer_list", "sysrq-trigger",
};

/* Those of `masked` that this kernel has, and what covers each. */
static struct {
    const char *name, *cover;
} masks[ARRAY_SIZE(masked)];
static size_t mask_count;

static int fill_shared(struct cursor agent, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(shared_folders); i++)
        if (mkdir(shared_folders[i], 0755) < 0)
            return error_errno(err, "make /%s for containers", shared_folders[i]);
    for (size_t i = 0; i < ARRAY_SIZE(devices); i++)
        if (mknod(devices[i].path, S_IFCHR, makedev(devices[i].major, devices[i].minor)) < 0 ||
            chmod(devices[i].path, 0666) < 0)
            return error_errno(err, "make /%s for containers", devices[i].path);
    for (size_t i = 0; i < ARRAY_SIZE(links); i++)
        if (symlink(links[i].target, links[i].path) < 0)
            return error_errno(err, "make /%s for containers", links[i].path);

    if (file_create(AT_FDCWD, SHARED GUEST_AGENT_PATH, agent, 0555) < 0)
        return error_errno(err, "write the agent for containers");
    return 0;
}

static void choose_masks(void)
{
    for (size_t i = 0; i < ARRAY_SIZE(masked); i++) {
        char path[64];
        struct stat st;

        snprintf(path, sizeof path, "/proc/%s", masked[i]);
        if (stat(path, &st) < 0)
            continue;
        masks[mask_count].name = masked[i];
        masks[mask_count++].cover = S_ISDIR(st.st_mode) ? SHARED "/empty" : SHARED "/dev/null";
    }
}

static int make_read_only(const char *path, unsigned flags)
{
    struct mount_attr attributes = {.attr_set = MOUNT_ATTR_RDONLY};

    return mount_setattr(AT_FDCWD, path, flags, &attributes, sizeof attributes);
}

static int make_shared(struct cursor agent, const char *cpus, struct error *err)
{
    _auto_close_ int cpus_fd = open_tree(AT_FDCWD, cpus, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    int r;

    if (cpus_fd < 0 || mount("hutch", SHARED, "tmpfs", MS_NOSUID, "mode=755,size=16m") < 0 ||
        chdir(SHARED) < 0)
        return error_errno(err, "mount the containers' shared files");
    if ((r = fill_shared(agent, err)) < 0)
        return r;
    if (move_mount(cpus_fd, "", AT_FDCWD, SHARED CPUS, MOVE_MOUNT_F_EMPTY_PATH) < 0 ||
        make_read_only(SHARED, AT_RECURSIVE) < 0 || chdir("/") < 0)
        return error_errno(err, "seal the containers' shared files");
    return 0;
}

int system_mounts_prepare(struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(folders); i++)
        if (mkdir(folders[i], 0755) < 0)
            return error_errno(err, "make %s in the worker's root", folders[i]);
    if (make_shared(embedded_agent(), STAGE_HOST_CPUS, err) < 0)
        return err->code;
    umount2(STAGE_HOST_CPUS, MNT_DETACH);
    choose_masks();
    return 0;
}

static int build_dev(uint64_t memory_limit, struct error *err)
{
    char options[80];

    /* The kernel cannot take memory back from a tmpfs by killing, so half stays for processes. */
    snprintf(options, sizeof options, "mode=1777,size=%" PRIu64 ",nr_inodes=%" PRIu64, memory_limit / 2,
             memory_limit / 16384);
    if (mount(SHARED "/dev", TREES "/dev", NULL, MS_BIND, NULL) < 0 ||
        mount("devpts", TREES "/dev/pts", "devpts", MS_NOSUID | MS_NOEXEC,
              "ptmxmode=0666,mode=0620,gid=" TTY_GROUP ",max=" TERMINALS_MAX) < 0 ||
        mount("shm", TREES "/dev/shm", "tmpfs", MS_NOSUID | MS_NODEV, options) < 0)
        return error_errno(err, "mount the container's /dev");
    return 0;
}

/* On a filesystem of its own, which no path in the container leads to. */
static int write_boot_id(const char *boot_id)
{
    _auto_free_ char *line = xasprintf("%s\n", boot_id);

    if (mount("hutch", ROOT, "tmpfs", MS_NOSUID | MS_NODEV, "size=4k") < 0)
        return -1;
    return file_create(AT_FDCWD, BOOT_ID_SOURCE, cursor_of_string(line), 0444);
}

static int build_proc(uint64_t memory_limit, const char *boot_id, struct error *err)
{
    if (mount("proc", TREES "/proc", "proc", MS_NOSUID | MS_NODEV | MS_NOEXEC, NULL) < 0 ||
        chdir(TREES "/proc") < 0)
        return error_errno(err, "mount the container's /proc");

    int r = file_set(AT_FDCWD, "sys/net/ipv4/ip_unprivileged_port_start", "0");
    if (r < 0)
        return error_system(err, r, "open the container's low ports to its users");
    /* System V segments outlive a killed hog too. Older kernels let only real root set this. */
    file_set(AT_FDCWD, "sys/kernel/shmall", "%" PRIu64, memory_limit / 4 / (uint64_t)getpagesize());
    if (mount("sys", "sys", NULL, MS_BIND, NULL) < 0 || write_boot_id(boot_id) < 0 ||
        mount(BOOT_ID_SOURCE, TREES BOOT_ID, NULL, MS_BIND, NULL) < 0 ||
        make_read_only("sys", AT_RECURSIVE) < 0)
        return error_errno(err, "make the container's /proc/sys read-only");
    for (size_t i = 0; i < mask_count; i++)
        if (mount(masks[i].cover, masks[i].name, NULL, MS_BIND, NULL) < 0)
            return error_errno(err, "mask the container's /proc/%s", masks[i].name);
    return 0;
}

int system_mounts_build(uint64_t memory_limit, const char *boot_id, struct error *err)
{
    int r;

    if ((r = build_dev(memory_limit, err)) < 0 || (r = build_proc(memory_limit, boot_id, err)) < 0)
        return r;
    return mount(SHARED "/sys", TREES "/sys", NULL, MS_BIND | MS_REC, NULL) < 0
               ? error_errno(err, "mount the container's /sys")
               : 0;
}

int system_mounts_enter(int root_fd, struct error *err)
{
    static const char *const trees[] = {"dev", "proc", "sys"};

    if (move_mount(root_fd, "", AT_FDCWD, ROOT, MOVE_MOUNT_F_EMPTY_PATH) < 0 || chdir(TREES) < 0)
        return error_errno(err, "mount the container's root");
    /* move_mount follows no symlink here, whatever the template has under these names. */
    for (size_t i = 0; i < ARRAY_SIZE(trees); i++)
        if (move_mount(AT_FDCWD, trees[i], root_fd, trees[i], 0) < 0)
            return error_errno(err, "mount /%s, which must be a folder in the template", trees[i]);
    if (fchdir(root_fd) < 0 || pivot_here() < 0)
        return error_errno(err, "enter the container's root");
    return 0;
}

void system_mounts_each_external(external_visitor *visit, void *argument)
{
    visit("/dev", "dev", SHARED "/dev", argument);
    visit("/sys", "sys", TREES "/sys", argument);
    visit(CPUS, "cpus", SHARED CPUS, argument);
    visit(BOOT_ID, "boot_id", BOOT_ID_SOURCE, argument);
    for (size_t i = 0; i < mask_count; i++) {
        _auto_free_ char *path = xasprintf("/proc/%s", masks[i].name);

        visit(path, masks[i].name, masks[i].cover, argument);
    }
}

/* A restore brings back the masks that were saved, so this kernel must have those files and no more. */
int system_mounts_describe(struct buffer *out)
{
    buffer_add_text(out, "a kernel whose /proc has");
    for (size_t i = 0; i < mask_count; i++)
        buffer_printf(out, " %s", masks[i].name);
    return 0;
}

int system_mounts_read_agent(const char *name, struct buffer *out)
{
    _auto_free_ char *path = xasprintf(STAGE_POOL "/agents/%s", name);

    return file_read(AT_FDCWD, path, 16 * MIB, out);
}

int system_mounts_stand_in(const char *boot_id, const char *agent, struct error *err)
{
    _auto_buffer_ struct buffer program = {0};

    if (write_boot_id(boot_id) < 0)
        return error_errno(err, "write the copy's boot id");
    if (!text_equal(agent, agent_name())) {
        int r = system_mounts_read_agent(agent, &program);

        if (r < 0)
            return error_system(err, r, "read the agent that the memory was saved with");
        if (make_shared(buffer_cursor(&program), SHARED CPUS, err) < 0)
            return err->code;
    }
    /* From inside a user namespace, CRIU could not take it without the mount below. */
    return mount(SHARED "/sys", TREES "/sys", NULL, MS_BIND, NULL) < 0
               ? error_errno(err, "mount the copy's /sys")
               : 0;
}
