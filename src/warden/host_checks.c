#include "warden/host_checks.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/units.h"
#include "warden/program.h"
#include "warden/tier.h"

#include <fcntl.h>
#include <libgen.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#define ZFS_MAGIC 0x2FC12FC1
#define DISK_WANTED (2 * GIB)

struct findings {
    struct finding *items;
    size_t count;
};

_printf_(4, 5) static void report(struct findings *findings, const char *subject, enum finding_grade grade,
                                  const char *format, ...)
{
    struct finding *finding = &findings->items[findings->count];
    va_list arguments;

    if (++findings->count > FINDINGS_MAX)
        abort();
    finding->subject = subject;
    finding->grade = grade;
    va_start(arguments, format);
    vsnprintf(finding->text, sizeof finding->text, format, arguments);
    va_end(arguments);
}

static void check_kernel(struct findings *findings)
{
    struct utsname system = {0};

    uname(&system);
    if (strverscmp(system.release, "5.19") < 0)
        report(findings, "kernel", FINDING_PROBLEM,
               "Linux %s has no idmapped overlays: upgrade to 5.19 or later", system.release);
    else if (strverscmp(system.release, "6.7") < 0)
        report(findings, "kernel", FINDING_NOTE,
               "Linux %s works; from 6.7 on, creates and kills are much quicker", system.release);
    else
        report(findings, "kernel", FINDING_OK, "Linux %s", system.release);
}

static const struct config *default_config(void)
{
    static struct config config;

    config_init(&config);
    return &config;
}

static void check_tiers(struct findings *findings, const char *state_dir)
{
    struct error err;

    for (enum isolation isolation = ISOLATION_CONTAINER; isolation < ISOLATION_COUNT; isolation++) {
        if (isolation == ISOLATION_MICROVM_EMULATED || isolation == ISOLATION_POD)
            continue;
        if (tier_probe(isolation, default_config(), state_dir, &err) < 0)
            report(findings, isolation_name(isolation),
                   isolation == ISOLATION_CONTAINER ? FINDING_PROBLEM : FINDING_NOTE, "%s", err.message);
        else
            report(findings, isolation_name(isolation), FINDING_OK, "available%s",
                   isolation == ISOLATION_CONTAINER ? "; it shares this kernel" : "");
    }
}

static int probe_saving(struct error *err)
{
    return tier_probe_saving(ISOLATION_CONTAINER, default_config(), err);
}

static void check_saving(struct findings *findings)
{
    struct error err;

    if (probe_saving(&err) < 0)
        report(findings, "memory", FINDING_NOTE, "cannot be saved: %s", err.message);
    else
        report(findings, "memory", FINDING_OK, "can be saved, for forks, snapshots and hibernation");
}

static int fix_saving(struct error *err)
{
    const struct tier *tier;

    if (geteuid() != 0)
        return error_set(err, -EPERM, "--fix criu needs root: use sudo");
    if (probe_saving(err) == 0)
        return 0;
    return tier_find(ISOLATION_CONTAINER, &tier, err) ?: tier->fix_saving(err) ?: probe_saving(err);
}

static void check_cgroups(struct findings *findings)
{
    static struct config config;
    struct cgroup_home home;
    struct error err;

    if (cgroup_home_find(&config, "", &home, &err) < 0) {
        report(findings, "cgroups", FINDING_PROBLEM, "%s", err.message);
        return;
    }

    _auto_free_ char *path = xasprintf("/%s", home.paths[CONTROLLER_MEMORY]);
    const char *own = dirname(path);
    if (access(own, W_OK) < 0)
        report(findings, "cgroups", FINDING_PROBLEM,
               "%s is not writable (%s): in a container, run hutch privileged", own, strerror(errno));
    else
        report(findings, "cgroups", FINDING_OK, "v%d, beneath %s", home.is_v2 ? 2 : 1, own);
}

static void check_pool_support(struct findings *findings)
{
    _auto_close_ int btrfs = fsopen("btrfs", FSOPEN_CLOEXEC);
    _auto_close_ int loop = open("/dev/loop-control", O_RDWR | O_CLOEXEC);

    if (btrfs < 0 || loop < 0)
        report(findings, "storage", FINDING_PROBLEM,
               "the kernel has no %s: run \"hutch doctor --fix modules\"",
               btrfs < 0 ? "btrfs" : "loop devices");
    else
        report(findings, "storage", FINDING_OK, "btrfs on a loop device");
}

static void check_programs(struct findings *findings, const char *state_dir)
{
    _auto_free_ char *mkfs = program_find("mkfs.btrfs"), *mmdebstrap = program_find("mmdebstrap");
    _auto_free_ char *base = xasprintf("%s/templates/" BASE_TEMPLATE, state_dir);
    bool has_base = access(base, F_OK) == 0;

    if (mkfs && mmdebstrap)
        report(findings, "programs", FINDING_OK, "mkfs.btrfs and mmdebstrap");
    else
        report(findings, "programs", has_base || mkfs ? FINDING_NOTE : FINDING_PROBLEM,
               "%s: run \"hutch doctor --fix packages\"",
               mkfs ? "mmdebstrap is missing, so the first start pulls an image for base"
                    : "mkfs.btrfs, which the first start needs, is missing");
    if (geteuid() == 0)
        report(findings, "template", has_base ? FINDING_OK : FINDING_NOTE,
               has_base ? "base is ready" : "base is made at the first start");
}

static void check_state_disk(struct findings *findings, const char *state_dir)
{
    _auto_free_ char *copy = xstrdup(state_dir);
    char *existing = copy, size[SIZE_TEXT_SIZE];
    struct statfs fs;

    while (statfs(existing, &fs) < 0) {
        if (errno != ENOENT || strlen(existing) <= 1) {
            report(findings, "disk", FINDING_PROBLEM, "cannot look at %s: %s", existing, strerror(errno));
            return;
        }
        existing = dirname(existing);
    }

    uint64_t free = (uint64_t)fs.f_bavail * (uint64_t)fs.f_bsize;
    units_format_size(free, size);
    if (fs.f_type == OVERLAYFS_SUPER_MAGIC || fs.f_type == NFS_SUPER_MAGIC)
        report(
            findings, "disk", FINDING_PROBLEM,
            "%s is on overlayfs or NFS, which have no idmapped mounts: put --state-dir on ext4, XFS or btrfs",
            state_dir);
    else if (fs.f_type == ZFS_MAGIC)
        report(findings, "disk", FINDING_NOTE,
               "%s free for %s, but ZFS cannot reserve space: never let it fill up", size, state_dir);
    else if (free < DISK_WANTED)
        report(findings, "disk", FINDING_NOTE, "only %s free for %s: base and the smallest pool take 1.5 GiB",
               size, state_dir);
    else
        report(findings, "disk", FINDING_OK, "%s free for %s", size, state_dir);
}

static void check_server(struct findings *findings, const char *state_dir)
{
    struct local_server server;
    struct error err;

    if (local_server_find(state_dir, &server, &err) < 0)
        report(findings, "server", FINDING_NOTE, "%s", err.message);
    else
        report(findings, "server", FINDING_OK, "running at %s", server.public_url);
}

size_t host_check(const char *state_dir, struct finding ret[FINDINGS_MAX])
{
    struct findings findings = {ret, 0};

    check_kernel(&findings);
    if (geteuid() == 0) {
        check_tiers(&findings, state_dir);
        check_saving(&findings);
        check_cgroups(&findings);
        check_pool_support(&findings);
    } else {
        report(&findings, "root", FINDING_PROBLEM,
               "the server, and most of these checks, need root: use sudo");
    }
    check_programs(&findings, state_dir);
    check_state_disk(&findings, state_dir);
    check_server(&findings, state_dir);
    return findings.count;
}

static int fix_tier(enum isolation isolation, const char *state_dir, struct error *err)
{
    const struct tier *tier;

    if (geteuid() != 0)
        return error_set(err, -EPERM, "--fix %s needs root: use sudo", isolation_name(isolation));
    if (folder_make(state_dir, 0755) < 0)
        return error_errno(err, "make %s", state_dir);

    _auto_free_ char *absolute = realpath(state_dir, NULL);
    return tier_find(isolation, &tier, err) ?: tier->fix(absolute ?: state_dir, err);
}

int host_fix(const char *what, const char *state_dir, struct error *err)
{
    if (text_equal(what, "gvisor") || text_equal(what, "microvm"))
        return fix_tier(text_equal(what, "gvisor") ? ISOLATION_GVISOR : ISOLATION_MICROVM, state_dir, err);
    if (text_equal(what, "modules"))
        return program_run((const char *[]){"modprobe", "--all", "overlay", "btrfs", "loop", NULL}, err);
    if (text_equal(what, "criu"))
        return fix_saving(err);
    if (!text_equal(what, "packages"))
        return error_set(err, -EINVAL, "--fix takes " HOST_FIXES ", and not \"%s\"", what);

    int r = program_run((const char *[]){"apt-get", "update", NULL}, err);
    return r < 0 ? r
                 : program_run((const char *[]){"apt-get", "install", "--yes", "--no-install-recommends",
                                                "btrfs-progs", "mmdebstrap", NULL},
                               err);
}
