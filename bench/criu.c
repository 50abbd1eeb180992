#include "criu.h"

#include "base/file.h"
#include "base/memory.h"
#include "original.h"
#include "pace.h"
#include "peer.h"

#include <fcntl.h>
#include <stdio.h>

#define OWN_BUILD "/usr/local/lib/hutch/criu"
#define ARGUMENTS_MAX 32

const char *criu_program(void)
{
    return access(OWN_BUILD, X_OK) == 0 ? OWN_BUILD : "criu";
}

/* `step` is "dump" or "restore" with its own options, and ends with NULL. */
static int run(const struct scratch *scratch, const char *images, const char *const *step, struct error *err)
{
    const char *argv[ARGUMENTS_MAX + 1] = {criu_program(),
                                           "--no-default-config",
                                           "-v1",
                                           "--tcp-established",
                                           "--file-locks",
                                           "--manage-cgroups=ignore",
                                           "--network-lock=nftables",
                                           "--images-dir",
                                           images};
    char mounts[ORIGINAL_DEVICE_COUNT][64];
    size_t count = 0;

    while (argv[count])
        count++;
    /* A dump reads this as "mount point: key", and a restore as "key: source". */
    for (size_t i = 0; i < ORIGINAL_DEVICE_COUNT; i++) {
        const char *name = original_devices[i];

        snprintf(mounts[i], sizeof mounts[i], "--external=mnt[/dev/%s]:/dev/%s", name, name);
        argv[count++] = mounts[i];
    }
    while (*step && count < ARGUMENTS_MAX)
        argv[count++] = *step++;
    return scratch_run(scratch, argv, err);
}

static int check_copy(const struct scratch *scratch, pid_t copy, struct error *err)
{
    _auto_free_ char *network = xasprintf("--net=/proc/%d/ns/net", copy);

    if (scratch_run(scratch, (const char *[]){"nsenter", network, "bash", "-c", holder_check, NULL}, err) ==
        0)
        return 0;
    error_prepend(err, "CRIU's copy lacks the memory that was saved");
    return err->code;
}

static int time_copy(const struct scratch *scratch, pid_t original, const char *images, double *ret_ms,
                     struct error *err)
{
    _auto_free_ char *tree = xasprintf("--tree=%d", original), *pid_file = xasprintf("%s/pid", images);
    const char *dump[] = {"dump", tree, "--leave-running", NULL};
    const char *restore[] = {"restore",
                             "--restore-detached",
                             "--restore-sibling",
                             "--root",
                             scratch->rootfs,
                             "--pidfile",
                             pid_file,
                             NULL};
    uint64_t pid;

    double start = now_ms();
    if (run(scratch, images, dump, err) < 0 || run(scratch, images, restore, err) < 0)
        return err->code;
    *ret_ms = now_ms() - start;

    int r = file_read_u64(AT_FDCWD, pid_file, &pid);
    if (r < 0)
        return error_system(err, r, "read %s", pid_file);
    _auto_(peer_stop) pid_t copy = (pid_t)pid;
    return check_copy(scratch, copy, err);
}

int criu_time_copy(const struct scratch *scratch, pid_t original, double *ret_ms, struct error *err)
{
    /* On a disk, like the server's state. */
    _auto_free_ char *images = xasprintf("%s/hutch-bench.XXXXXX", getenv("TMPDIR") ?: "/var/tmp");
    struct error later;

    if (!mkdtemp(images))
        return error_errno(err, "make %s", images);

    int r = time_copy(scratch, original, images, ret_ms, err);
    int removed =
        scratch_run(scratch, (const char *[]){"rm", "-r", "--", images, NULL}, r < 0 ? &later : err);
    return r < 0 ? r : removed;
}
